// Prints the page of a made-up profile: of a job, or of a size, that a test could not record.
//
//     sample_page RANKS SITES [NAME]
//
// Each rank has one device. Site N, from 1, holds N MiB at the peak and allocates SITES + 1 - N
// times; the odd ones leak. Rank 0 is refused once. NAME begins every text of the program's.
#include <fmt/core.h>

#include "cli/report/page/page.h"

using namespace vramshim;

namespace {

void add_figures(Profile::Figures& sum, const Profile::Figures& part) {
  sum.at_peak += part.at_peak;
  sum.at_failure += part.at_failure;
  sum.leaked += part.leaked;
  sum.allocated += part.allocated;
}

// main calls `even` and `odd`, which call the sites.
void add_sites(Profile& profile, uint32_t count, const std::string& name) {
  for (const char* function : {"main", "even", "odd"}) {
    profile.locations.push_back({name + function, name + "main.cpp", 7, name + "app"});
  }
  for (uint32_t number = 1; number <= count; ++number) {
    profile.locations.push_back({fmt::format("{}site{}", name, number),
                                 fmt::format("{}/src/part{}.cpp", name, number), 10, name + "lib"});
    profile.sites.push_back({{number + 2, 1 + number % 2, 0}});
  }
}

Profile::Memory memory_of(uint32_t rank, uint32_t sites, const std::string& name) {
  Profile::Memory memory;
  memory.process = rank;
  memory.device = {"cuda", 0, name, name + "GPU", 80 * GiB};
  for (uint32_t number = sites; number > 0; --number) {
    Profile::SiteUse& use = memory.sites.emplace_back();
    use.site = number - 1;
    use.at_peak = {number * MiB, 1};
    if (rank == 0) use.at_failure = use.at_peak;
    if (number % 2 == 1) use.leaked = use.at_peak;
    use.allocated.count = sites + 1 - number;
    use.allocated.bytes = use.allocated.count * use.at_peak.bytes;
    add_figures(memory.total, use);
  }
  const uint64_t peak = memory.total.at_peak.bytes;
  for (Nanoseconds step = 1; step <= 2000; ++step) {
    const uint64_t live = peak * step / 2000;
    memory.timeline.push_back({step * millisecond, live, (peak - live) / 8, peak + MiB});
  }
  memory.peak = memory.timeline.back();
  if (rank == 0) {
    memory.refusals = 1;
    memory.failures.push_back({memory.peak, 2 * MiB, Kind::device, 0, 0, Refuser::cap, {}});
  }
  return memory;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) return 2;
  const uint32_t ranks = parse_count(argv[1]).value_or(0);
  const uint32_t sites = parse_count(argv[2]).value_or(0);
  const std::string name = argc > 3 ? argv[3] : "";
  Profile profile;
  add_sites(profile, sites, name);
  if (!name.empty()) profile.notes.push_back(name);
  for (uint32_t rank = 0; rank < ranks; ++rank) {
    Profile::Process& process = profile.processes.emplace_back();
    process.host = name + "node";
    process.command = {name + "app"};
    process.label = fmt::format("rank {}", rank);
    process.duration = process.to = 3 * second;
    process.is_finished = true;
    const Profile::Memory& memory = profile.memories.emplace_back(memory_of(rank, sites, name));
    add_figures(profile.devices.total, memory.total);
    profile.devices.sites.resize(sites);
    for (size_t i = 0; i < sites; ++i) {
      profile.devices.sites[i].site = memory.sites[i].site;
      add_figures(profile.devices.sites[i], memory.sites[i]);
    }
  }
  fmt::print("{}", render_page(profile));
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
