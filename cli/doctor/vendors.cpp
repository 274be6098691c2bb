// Each vendor is probed without the library and then with it, so that a fault is laid at the right
// door.
#include "cli/doctor/checks.h"
#include "cli/doctor/elf_facts.h"
#include "cli/doctor/probe.h"

namespace vramshim {
namespace {

struct Api {
  const char* name;
  const char* library;
  const char* hook;
};

std::string explained(const std::string& failure, const ProbeResult& result) {
  return result.last_words.empty() ? failure : fmt::format("{}: {}", failure, result.last_words);
}

void list_facts(Findings& findings, Finding kind, const ProbeResult& result, const char* name) {
  for (auto [it, end] = result.facts.equal_range(name); it != end; ++it) {
    findings.add(kind, "{}", it->second);
  }
}

ProbeResult probe_alone(Findings& findings, const Api& api, Nanoseconds timeout) {
  using enum Finding;
  ProbeResult alone = run_probe(api.name, std::nullopt, timeout);
  list_facts(findings, fact, alone, "library");
  list_facts(findings, note, alone, "unloadable");
  list_facts(findings, note, alone, "remark");
  list_facts(findings, fact, alone, "device");
  if (!alone.failure.empty()) {
    // A login node has the libraries and no device, and is not ill.
    findings.add(alone.timed_out || alone.facts.contains("device") ? problem : note,
                 "not usable, even without vramshim: {}", explained(alone.failure, alone));
  } else if (!alone.facts.contains("found")) {
    findings.add(fact, "found no usable {}", api.library);
  }
  return alone;
}

void check_cap_sizes(Findings& findings, const Cap& limit, const ProbeResult& result) {
  if (!limit.numbering.empty()) return;  // its indices are those of the `run` above us
  int index = 0;
  for (auto [it, end] = result.facts.equal_range("total"); it != end; ++it, ++index) {
    const size_t total = parse_size(it->second).value_or(0);
    if (const size_t cap = limit.bytes(index, total); cap != unlimited && cap > total) {
      findings.add(Finding::note, "the cap of {} is more than device {} has, so it limits nothing",
                   format_size(cap), index);
    }
  }
}

void check_capped_devices(Findings& findings, const Cap& limit, size_t devices) {
  const auto absent = limit.by_device.lower_bound(static_cast<int>(devices));
  if (absent == limit.by_device.end()) return;
  findings.section("Caps");
  findings.add(Finding::problem,
               "LIMIT names device {}, but the visible devices count from 0 and end at {}",
               absent->first, devices - 1);
}

bool is_intercepted(Findings& findings, const Api& api, const std::filesystem::path& library,
                    Nanoseconds timeout) {
  const ProbeResult result = run_probe(api.name, library, timeout);
  const auto elf = read_elf(library);
  if (!result.failure.empty() && result.last_words.find("for this user (") != std::string::npos) {
    findings.add(Finding::note, "{}", explained("your cap has no room for a test", result));
    return false;
  }
  std::string failure;
  if (!result.failure.empty()) {
    failure = explained("with vramshim, " + result.failure, result);
  } else if (!result.facts.contains("preloaded")) {
    failure = explained("the library was not loaded", result);
  } else if (elf && !elf->exports.contains(api.hook)) {
    failure = fmt::format("the library was built without {}", api.name);
  } else if (!result.facts.contains("intercepted")) {
    failure = "a test allocation did not reach vramshim";
  } else if (!result.facts.contains("capped")) {
    failure = "a test allocation passed the cap";
  }
  if (failure.empty()) {
    findings.add(Finding::ok, "a test allocation was intercepted, and one past a test cap refused");
  } else {
    findings.add(Finding::problem, "{}", failure);
  }
  return failure.empty();
}

}  // namespace

bool check_vendors(Findings& findings, const MaybePath& library, const Cap& limit,
                   Nanoseconds timeout) {
  bool intercepted = false;
  size_t most_devices = 0;
  for (const Api& api :
       {Api{"CUDA", "libcuda.so.1", "cuMemAlloc_v2"}, Api{"HIP", "libamdhip64.so", "hipMalloc"}}) {
    findings.section(api.name);
    const ProbeResult alone = probe_alone(findings, api, timeout);
    check_cap_sizes(findings, limit, alone);
    most_devices = std::max(most_devices, alone.facts.count("device"));
    if (alone.facts.contains("allocated") && library) {
      intercepted |= is_intercepted(findings, api, *library, timeout);
    }
  }
  if (most_devices > 0 && limit.numbering.empty())
    check_capped_devices(findings, limit, most_devices);
  return intercepted;
}

}  // namespace vramshim
