#include "cli/report/report.h"

#include <fmt/core.h>

#include "base/text.h"
#include "cli/command.h"
#include "cli/report/analyse.h"
#include "cli/report/files.h"
#include "cli/report/json.h"
#include "cli/report/page/page.h"
#include "cli/report/perfetto.h"
#include "cli/report/pprof.h"
#include "cli/report/statistics.h"
#include "cli/report/thresholds.h"
#include "cli/report/words.h"

namespace vramshim::report {
namespace {

struct Output {
  std::string_view flag;
  std::string path;
  std::string (*render)(const Profile&);
};

size_t count_or_all(std::string_view flag, const std::string& given) {
  if (lowercase(unwrapped(given)) == "all") return unlimited;
  const std::optional<int> count = parse_count(given);
  if (!count) throw CommandError(fmt::format("{} is '{}': give a number, or 'all'", flag, given));
  return *count == 0 ? unlimited : static_cast<size_t>(*count);
}

std::vector<Output> checked_outputs(const Options& options) {
  std::vector<Output> outputs;
  if (options.html) outputs.push_back({"--html", *options.html, render_page});
  if (options.pprof) outputs.push_back({"--pprof", *options.pprof, render_pprof});
  if (options.perfetto) outputs.push_back({"--perfetto", *options.perfetto, render_perfetto});
  std::vector<std::string> inputs = options.inputs;
  inputs.insert(inputs.end(), options.suppressions.begin(), options.suppressions.end());
  for (const Output& output : outputs) {
    check_output(output.flag, output.path, inputs);
    if (options.json && is_standard_output(output.path)) {
      throw CommandError(fmt::format("--json and {} both go to the standard output", output.flag));
    }
    for (const Output& earlier : std::span(std::as_const(outputs).data(), &output)) {
      if (!is_same_file(earlier.path, output.path)) continue;
      throw CommandError(
          fmt::format("{} and {} both name '{}'", earlier.flag, output.flag, earlier.path));
    }
  }
  return outputs;
}

void require_trace(const Options& options) {
  for (const auto& [flag, value] : {std::pair("--html", options.html),
                                    {"--pprof", options.pprof},
                                    {"--perfetto", options.perfetto},
                                    {"--from", options.from},
                                    {"--to", options.to},
                                    {"--max-peak", options.max_peak},
                                    {"--max-leak", options.max_leak}}) {
    if (!value) continue;
    throw CommandError(
        fmt::format("{} needs a trace, and statistics files hold only totals: "
                    "record one with `vramshim record -- PROGRAM`",
                    flag));
  }
}

TimeRange range_of(const Options& options) {
  TimeRange range;
  if (options.from) range.from.emplace("--from", *options.from);
  if (options.to) range.to.emplace("--to", *options.to);
  return range;
}

}  // namespace

Style SharedOptions::style() const {
  return {.top = count_or_all("--top", top),
          .depth = count_or_all("--depth", depth.value_or("3")),
          .splits_rows = !depth,
          .libraries = libraries};
}

void run(const Options& options) {
  // All before the long work, so that a slip costs no wait.
  const Style style = options.style();
  const TimeRange range = range_of(options);
  const Thresholds thresholds{read_size_limit("--max-peak", options.max_peak),
                              read_size_limit("--max-leak", options.max_leak)};
  Suppressions suppressions(options.suppressions);
  const Inputs inputs = sort_inputs(options.inputs);
  const std::vector<Output> outputs = checked_outputs(options);
  if (options.inputs.empty()) throw CommandError("no file: vramshim report [flags] FILE...");
  if (inputs.traces.empty()) require_trace(options);
  std::vector<Statistics> statistics(inputs.statistics.size());
  std::ranges::transform(inputs.statistics, statistics.begin(), read_statistics);

  Profile profile = analyse({inputs.traces, options.binary_folders, suppressions, range,
                             options.html.has_value(), options.perfetto.has_value()});
  add_note(profile.notes, "These patterns of --suppress match nothing: {}.", suppressions.unused());
  // Files first: a reader such as `head` may end us while we print.
  for (const Output& output : outputs) write_output(output.path, output.render(profile));
  if (options.json) {
    print_output(render_json(profile, statistics));
  } else if (std::ranges::none_of(outputs, is_standard_output, &Output::path)) {
    std::vector<std::string> parts;
    if (!inputs.traces.empty()) parts.push_back(render_text(profile, style));
    if (!statistics.empty()) parts.push_back(statistics_text(statistics, style.top));
    print_output(joined(parts, "\n"));
  }
  enforce(thresholds, profile, style);
}

}  // namespace vramshim::report
