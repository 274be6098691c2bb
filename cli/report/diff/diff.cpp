#include "cli/report/diff/diff.h"

#include <unistd.h>

#include <filesystem>

#include "cli/command.h"
#include "cli/report/analyse.h"
#include "cli/report/diff/comparison.h"
#include "cli/report/files.h"
#include "cli/report/thresholds.h"
#include "cli/report/words.h"

namespace vramshim::report {
namespace {

Amount read_increase(const std::optional<std::string>& given) {
  const std::string text(unwrapped(given.value_or("")));
  if (!text.ends_with('%')) {
    if (const auto bytes = given ? parse_size(text) : unlimited) return {.bytes = *bytes};
  } else if (text.find_first_not_of("+0123456789. %") == std::string::npos) {
    char* end = nullptr;
    const double percent = std::strtod(text.c_str(), &end);
    if (end != text.c_str() && unwrapped(end) == "%" && percent < 1e6) return {.percent = percent};
  }
  throw CommandError(fmt::format(
      "--max-increase '{:.200}' is not valid: give a size (0, 64MiB) or a percentage (5%)", text));
}

std::vector<std::string> traces_of(const std::string& run) {
  std::vector<std::string> paths{run};
  if (std::filesystem::is_directory(run)) {
    paths.clear();
    for (const auto& entry : std::filesystem::directory_iterator(run)) {
      if (entry.path().extension() == ".trace") paths.push_back(entry.path());
    }
    std::ranges::sort(paths);
    if (paths.empty())
      throw CommandError(fmt::format("the folder '{}' has no file named *.trace", run));
  }
  const Inputs inputs = sort_inputs(paths);
  if (!inputs.statistics.empty()) {
    throw CommandError(fmt::format(
        "'{}' is JSON, and diff needs traces: record them with `vramshim record -- PROGRAM`",
        inputs.statistics.front()));
  }
  return inputs.traces;
}

void describe_run(Comparison& comparison, std::string_view title, const std::string& name,
                  const Profile& profile) {
  const Profile::Process& first = profile.processes.front();
  const size_t count = profile.processes.size();
  comparison.heading.push_back(fmt::format(
      "{}: {}, {}{}: {}", title, name, date_phrase(first.start),
      count > 1 ? fmt::format(", {} processes", count) : "", command_phrase(first.command)));
  for (const std::string& note : profile.notes) comparison.heading.push_back("Note: " + note);
  if (std::ranges::any_of(profile.memories, &Profile::Memory::is_out_of_memory)) {
    comparison.heading.push_back(fmt::format(
        "Note: The {} run ran out of memory, so it needs more than its peak.", lowercase(title)));
  }
}

void add_part(Comparison& comparison, std::string title, Profile::Merged Profile::* which) {
  const Profile& before = comparison.before;
  const Profile& after = comparison.after;
  Comparison::Part part{std::move(title), (before.*which).total.at_peak.bytes,
                        (after.*which).total.at_peak.bytes, 0,
                        changed_sites({before, before.*which}, {after, after.*which})};
  std::erase_if(part.pairs, [&](const SitePair& pair) {
    const bool is_suppressed = (pair.old_site && before.sites[*pair.old_site].is_suppressed) ||
                               (pair.new_site && after.sites[*pair.new_site].is_suppressed);
    if (is_suppressed) part.suppressed += pair.change();
    return is_suppressed;
  });
  if (comparison.parts.empty() || !part.pairs.empty()) comparison.parts.push_back(std::move(part));
}

std::string comparison_text(const Comparison& comparison, const Style& style) {
  std::string text;
  for (const std::string& line : comparison.heading) text += printable(line) + "\n";
  for (const Comparison::Part& part : comparison.parts) {
    text += "\n" + part.headline() + "\n" + pairs_text(comparison, part.pairs, style);
    if (part.suppressed != 0)
      text += fmt::format("  {:>10}  suppressed\n", change_phrase(part.suppressed));
  }
  return text;
}

void enforce_increase(const Comparison& comparison, const Amount& most,
                      const DiffOptions& options) {
  const Comparison::Part& part = comparison.parts.front();
  const int64_t increase = static_cast<int64_t>(part.new_peak - part.old_peak) - part.suppressed;
  if (increase <= 0 || static_cast<size_t>(increase) <= most.of(part.old_peak)) return;
  std::vector<SitePair> risen = part.pairs;
  std::erase_if(risen, [](const SitePair& pair) { return pair.change() < 0; });
  write_whole(STDERR_FILENO,
              "To blame for --max-increase:\n" + pairs_text(comparison, risen, options.style()));
  throw CommandError(fmt::format("the peak rose by {}, which exceeds --max-increase {}",
                                 format_size(increase), options.max_increase.value_or("")),
                     limit_passed_exit_code);
}

}  // namespace

void run_diff(const DiffOptions& options) {
  const Style style = options.style();
  const Amount most_increase = read_increase(options.max_increase);
  Suppressions suppressions(options.suppressions);
  const std::vector<std::string> old_traces = traces_of(options.old_run);
  const std::vector<std::string> new_traces = traces_of(options.new_run);
  if (options.html) check_output("--html", *options.html, options.suppressions);

  Comparison comparison;
  comparison.before = analyse({old_traces, options.binary_folders, suppressions});
  comparison.after = analyse({new_traces, options.binary_folders, suppressions});
  add_note(comparison.after.notes, "These patterns of --suppress match nothing: {}.",
           suppressions.unused());
  describe_run(comparison, "Old", options.old_run, comparison.before);
  describe_run(comparison, "New", options.new_run, comparison.after);
  add_part(comparison, "Peak on the devices", &Profile::devices);
  add_part(comparison, "Peak of pinned host memory", &Profile::pinned);

  if (options.html) write_output(*options.html, comparison_page(comparison, style));
  if (!is_standard_output(options.html)) print_output(comparison_text(comparison, style));
  enforce_increase(comparison, most_increase, options);
  if (options.max_increase) require_whole_run("--max-increase", comparison.after);
}

}  // namespace vramshim::report
