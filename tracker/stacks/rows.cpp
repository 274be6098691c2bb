#include "tracker/stacks/rows.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>

namespace vramshim {
namespace {

using SiteShares = std::span<SiteShare>;

Row row_of(std::span<const SiteShare> shares, std::vector<size_t> partings) {
  Row row{shares.front().site, {}, 0, std::move(partings), false, {}};
  for (const SiteShare& share : shares) {
    row.site = std::min(row.site, share.site);
    row.held += share.held;
    row.weight += share.weight;
    row.sites.push_back(share.site);
    row.has_several_callers |= share.frames != shares.front().frames;
  }
  return row;
}

// The runs of sorted shares that have the same frame at `position`, and weigh `large` together.
std::vector<SiteShares> large_callers(SiteShares shares, size_t position, uint64_t large) {
  const auto caller = [position](const SiteShare& share) {
    return position < share.frames.size() ? std::optional(share.frames[position]) : std::nullopt;
  };
  std::vector<SiteShares> found;
  for (auto first = shares.begin(), end = first; first != shares.end(); first = end) {
    uint64_t weight = 0;
    while (end != shares.end() && caller(*end) == caller(*first)) weight += end++->weight;
    if (weight >= large) found.emplace_back(first, end);
  }
  return found;
}

void add_rows(SiteShares shares, size_t position, uint64_t large,
              const std::vector<size_t>& partings, std::vector<Row>& rows) {
  std::vector<SiteShares> callers = large_callers(shares, position, large);
  while (callers.size() == 1 && position < callers.front().front().frames.size()) {
    callers = large_callers(callers.front(), ++position, large);
  }
  if (callers.size() < 2) return rows.push_back(row_of(shares, partings));

  std::vector<SiteShare> rest;
  auto next = shares.begin();
  for (const SiteShares caller : callers) {
    std::vector<size_t> deeper = partings;
    if (position < caller.front().frames.size()) deeper.push_back(position);
    add_rows(caller, position + 1, large, deeper, rows);
    rest.insert(rest.end(), next, caller.begin());
    next = caller.end();
  }
  rest.insert(rest.end(), next, shares.end());
  if (!rest.empty()) rows.push_back(row_of(rest, partings));
}

}  // namespace

std::vector<Row> rows_of(std::vector<SiteShare> shares, uint64_t parts) {
  uint64_t total = 0;
  std::map<std::pair<std::vector<uint32_t>, uint32_t>, std::vector<SiteShare>> alike;
  for (SiteShare& share : shares) {
    total += share.weight;
    std::vector<uint32_t> shown = share.frames;
    shown.resize(std::min(share.depth, shown.size()));
    alike[{std::move(shown), share.group}].push_back(std::move(share));
  }
  const uint64_t large = parts > 0 ? total / parts + 1 : UINT64_MAX;
  std::vector<Row> rows;
  for (auto& [shown, same] : alike) {
    std::ranges::sort(same, {}, &SiteShare::frames);
    add_rows(same, shown.first.size(), large, {}, rows);
  }
  std::ranges::sort(rows, {}, [](const Row& row) { return std::pair(~row.weight, row.site); });
  return rows;
}

}  // namespace vramshim
