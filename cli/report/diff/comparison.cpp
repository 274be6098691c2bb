#include "cli/report/diff/comparison.h"

#include "cli/report/site_list.h"

namespace vramshim::report {

std::string change_phrase(int64_t bytes) {
  return (bytes < 0 ? "-" : "+") + format_size(static_cast<size_t>(std::abs(bytes)));
}

std::string Comparison::Part::headline() const {
  if (old_peak == new_peak) return fmt::format("{}: {}, as before", title, format_size(new_peak));
  const auto change = static_cast<int64_t>(new_peak - old_peak);
  const std::string share = old_peak == 0
                                ? ""
                                : fmt::format(", {:+.1f}%", 100 * static_cast<double>(change) /
                                                                static_cast<double>(old_peak));
  return fmt::format("{}: {} to {} ({}{})", title, format_size(old_peak), format_size(new_peak),
                     change_phrase(change), share);
}

std::vector<std::vector<std::string>> frames_of_pairs(const Comparison& comparison,
                                                      std::span<const SitePair> pairs,
                                                      const Style& style) {
  std::vector<std::vector<std::string>> frames(pairs.size());
  for (const bool is_new : {false, true}) {
    Lines unused;
    const SiteList list(is_new ? comparison.after : comparison.before, style, unused);
    // All weigh the same here, and each is told from the others.
    std::vector<uint32_t> sites;
    std::vector<size_t> places;
    for (size_t index = 0; index < pairs.size(); ++index) {
      const SitePair& pair = pairs[index];
      if (pair.new_site.has_value() != is_new) continue;
      sites.push_back(pair.new_site.value_or(pair.old_site.value_or(0)));
      places.push_back(index);
    }
    auto told_apart = list.frames_told_apart(sites);
    for (size_t index = 0; index < places.size(); ++index)
      frames[places[index]] = std::move(told_apart[index]);
  }
  return frames;
}

std::string pairs_text(const Comparison& comparison, std::span<const SitePair> pairs,
                       const Style& style) {
  const auto shown = pairs.first(std::min(pairs.size(), style.top));
  const auto frames = frames_of_pairs(comparison, shown, style);
  Lines lines;
  for (size_t index = 0; index < shown.size(); ++index) {
    const SitePair& pair = shown[index];
    lines.add_stack(fmt::format("  {:>10}  {:>9} to {:<9}", change_phrase(pair.change()),
                                pair.old_site ? format_size(pair.old_held.bytes) : "nothing",
                                pair.new_site ? format_size(pair.new_held.bytes) : "nothing"),
                    frames[index]);
  }
  int64_t rest = 0;
  for (const SitePair& pair : pairs.subspan(shown.size())) rest += pair.change();
  if (shown.size() < pairs.size()) {
    lines.add("  {:>10}  {} (see --top)", change_phrase(rest),
              counted(pairs.size() - shown.size(), "more site"));
  }
  return lines.text();
}

}  // namespace vramshim::report
