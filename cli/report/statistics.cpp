#include "cli/report/statistics.h"

#include <algorithm>
#include <set>

#include "cli/report/statistics_file.h"
#include "cli/report/words.h"
#include "tracker/summary.h"

namespace vramshim::report {
namespace {

struct StatisticsRow {
  const Statistics* process;
  const Statistics::Entry* entry;
};

std::vector<std::string> cells(const std::string& label, const std::string& host,
                               const std::string& device, const std::string& cap,
                               const Statistics::Entry& entry) {
  return {label,
          host,
          device,
          format_size(entry.peak),
          format_size(minus_or_zero(entry.peak_reserved, entry.overhead_at_peak)),
          format_size(entry.overhead_at_peak),
          cap,
          std::to_string(entry.refusals),
          format_size(entry.leaked),
          std::to_string(entry.allocations),
          std::to_string(entry.cache_hits)};
}

// `rows` has the worst first.
void add_statistics_table(Lines& lines, const std::vector<StatisticsRow>& rows, size_t top) {
  if (rows.empty()) return;
  std::vector<std::vector<std::string>> table{{"", "", "", "peak", "with cache", "overhead", "cap",
                                               "refusals", "not freed", "allocations", "hits"}};
  Statistics::Entry sum;
  std::vector<uint64_t> peaks;
  for (const auto& [process, entry] : rows) {
    if (peaks.size() < top) {
      table.push_back(cells(process->label, process->host, device_label(entry->device),
                            format_cap(entry->cap), *entry));
    }
    peaks.push_back(entry->peak);
    sum.peak += entry->peak;
    sum.peak_reserved += entry->peak_reserved;
    sum.overhead_at_peak += entry->overhead_at_peak;
    sum.peak_spilled += entry->peak_spilled;
    sum.leaked += entry->leaked;
    sum.allocations += entry->allocations;
    sum.cache_hits += entry->cache_hits;
    sum.refusals += entry->refusals;
  }
  if (rows.size() > 1) table.push_back(cells(fmt::format("all {}", rows.size()), "", "", "", sum));
  if (sum.overhead_at_peak == 0) {
    const auto column = std::ranges::find(table.front(), "overhead") - table.front().begin();
    for (auto& row : table) row.erase(row.begin() + column);
  }
  lines.gap();
  lines.add_table(table, 3);
  if (sum.peak_spilled > 0) {
    lines.add("  Spilled to host memory, each at its most: {}.", format_size(sum.peak_spilled));
  }
  if (rows.size() == 1) return;
  std::ranges::sort(peaks);
  lines.add("  Peaks: least {}, median {}, most {}.{}", format_size(peaks.front()),
            format_size(peaks[(peaks.size() - 1) / 2]), format_size(peaks.back()),
            rows.size() > top ? fmt::format(" {} not shown (see --top).", rows.size() - top) : "");
}

// A rank that is killed writes no statistics, and it may well be the one that ran out.
void add_missing_ranks(Lines& lines, const std::vector<Statistics>& processes) {
  std::set<int> ranks;
  for (const Statistics& process : processes) {
    if (process.rank) ranks.insert(*process.rank);
  }
  if (ranks.size() < 2) return;
  std::vector<std::string> gaps;
  int64_t next = 0;
  for (const int rank : ranks) {
    if (rank == next + 1) gaps.push_back(std::to_string(next));
    if (rank > next + 1) gaps.push_back(fmt::format("{}-{}", next, rank - 1));
    next = int64_t{rank} + 1;
  }
  std::vector<std::string> notes;
  add_note(notes, "No file for rank {}. A process that is killed, or uses no GPU, writes none.",
           gaps);
  for (const std::string& note : notes) lines.add("Note: {}", note);
}

}  // namespace

std::string statistics_text(std::vector<Statistics> processes, size_t top) {
  label_processes(processes);
  std::vector<StatisticsRow> rows;
  for (const Statistics& process : processes) {
    for (const Statistics::Entry& entry : process.entries) rows.push_back({&process, &entry});
  }
  std::ranges::sort(rows, {}, [](const StatisticsRow& row) {
    return std::tuple(badness(row.entry->refusals, row.entry->device.is_host(), row.entry->peak),
                      row.process->rank, row.process->pid, row.entry->device.index);
  });

  const Statistics& worst = rows.empty() ? processes.front() : *rows.front().process;
  Lines lines;
  lines.add("{}", command_phrase(worst.command));
  lines.add(
      "Statistics of {}{}",
      processes.size() > 1 ? fmt::format("{} processes; the worst is ", processes.size()) : "",
      process_phrase(worst));
  add_missing_ranks(lines, processes);
  if (rows.empty()) lines.add("No GPU memory was asked for.");
  for (const bool is_pinned : {false, true}) {
    std::vector<StatisticsRow> part = rows;
    std::erase_if(part, [&](const auto& row) { return row.entry->device.is_host() != is_pinned; });
    add_statistics_table(lines, part, top);
  }
  return lines.text();
}

}  // namespace vramshim::report
