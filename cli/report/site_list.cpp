#include "cli/report/site_list.h"

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "cli/report/names.h"

namespace vramshim::report {
namespace {

uint64_t weight_of(const Held& held, SiteList::Figure figure) {
  return figure == &Profile::Figures::allocated ? held.count : held.bytes;
}

}  // namespace

SiteList::SiteList(const Profile& profile, const Style& style, Lines& lines)
    : profile_(profile), style_(style), lines_(lines) {
  std::error_code ignored;
  working_folder_ = std::filesystem::current_path(ignored) / "";
}

std::vector<uint32_t> SiteList::shown_frames(uint32_t site, size_t depth) const {
  const std::vector<uint32_t>& frames = profile_.sites[site].frames;
  const size_t own = profile_.sites[site].own;
  const bool shows_all = style_.libraries || !profile_.locations[frames[own]].is_own;
  // Else a library's frames would use up the depth before the user's own began.
  size_t shown_from_own = 0;
  std::vector<uint32_t> shown;
  for (size_t index = 0; index < frames.size() && shown_from_own < depth; ++index) {
    if (!shows_all && !profile_.locations[frames[index]].is_own) continue;
    shown.push_back(frames[index]);
    if (index >= own) ++shown_from_own;
  }
  return shown;
}

std::string library_of(const Profile& profile, const Profile::Site& site) {
  if (is_piece(site.role)) return site.suballocator;
  const std::vector<uint32_t>& frames = site.frames;
  const Profile::Location& caller = profile.locations[frames.front()];
  if (caller.is_python) return caller.library;
  for (const uint32_t frame : frames) {
    const Profile::Location& location = profile.locations[frame];
    if (!location.is_python) continue;
    // An operator or a compiled function goes from the user's line straight into the binary.
    if (location.is_own) break;
    return fmt::format("{} ({})", location.library, caller.library);
  }
  return caller.library;
}

std::string SiteList::describe(const Profile::Location& location) const {
  std::string text = location.is_python ? location.function : short_name(location.function);
  if (!location.file.empty()) {
    std::string_view file = location.file;
    if (working_folder_.size() > 1 && file.starts_with(working_folder_)) {
      file.remove_prefix(working_folder_.size());
    }
    text += "  " + source_phrase(file, location.line);
  } else if (location.address != 0 && !text.starts_with(location.library + "+0x")) {
    text += fmt::format("  {}+{:#x}", location.library, location.address);
  }
  return location.is_inlined ? text + " (inlined)" : text;
}

std::vector<std::string> SiteList::frames_of(uint32_t site,
                                             std::span<const size_t> partings) const {
  const std::vector<uint32_t> frames = shown_frames(site, unlimited);
  std::vector<std::string> texts;
  const auto add = [&](size_t position) {
    texts.push_back(describe(profile_.locations[frames[position]]));
  };
  const size_t depth = shown_frames(site, style_.depth).size();
  size_t next = 0;
  while (next < depth) add(next++);
  for (const size_t parting : partings) {
    if (parting == next + 1) add(next);
    if (parting > next + 1) texts.emplace_back("...");
    add(parting);
    next = parting + 1;
  }
  // A sub-allocator is named above the list, and nearly every row would repeat it.
  const Profile::Location& first = profile_.locations[frames.front()];
  const std::string library = library_of(profile_, profile_.sites[site]);
  if (first.is_own && library != first.library && !is_piece(profile_.sites[site].role)) {
    texts.front() += ", through " + library;
  }
  return texts;
}

SiteShare SiteList::share_of(uint32_t site, Held held, uint64_t weight) const {
  return {site,
          held,
          weight,
          shown_frames(site, unlimited),
          shown_frames(site, style_.depth).size(),
          static_cast<uint32_t>(stable_hash(library_of(profile_, profile_.sites[site])))};
}

std::vector<std::vector<std::string>> SiteList::frames_told_apart(
    std::span<const uint32_t> sites) const {
  std::vector<SiteShare> shares;
  for (const uint32_t site : sites) shares.push_back(share_of(site, {}, 1));
  std::map<uint32_t, std::vector<size_t>> partings;
  for (const Row& row : rows_of(std::move(shares), style_.splits_rows ? unlimited : 0)) {
    for (const uint32_t site : row.sites) partings[site] = row.partings;
  }
  std::vector<std::vector<std::string>> frames;
  for (const uint32_t site : sites) frames.push_back(frames_of(site, partings[site]));
  return frames;
}

void SiteList::add_sites(Uses uses, Figure figure) {
  std::vector<SiteShare> shares;
  Held total;
  for (const Profile::SiteUse& use : uses) {
    const Held& held = use.*figure;
    if (held.count > 0) shares.push_back(share_of(use.site, held, weight_of(held, figure)));
    total += held;
  }
  const std::vector<Row> rows = rows_of(std::move(shares), style_.splits_rows ? usual_parts : 0);

  const size_t digits = std::to_string(total.count).size();
  const auto figures = [&](const Held& held) {
    const double share = static_cast<double>(weight_of(held, figure)) /
                         static_cast<double>(std::max<uint64_t>(weight_of(total, figure), 1));
    const std::string start =
        fmt::format("  {:>3.0f}% {:>9}", 100 * share, format_size(held.bytes));
    return figure == &Profile::Figures::growth
               ? start + " a minute"
               : fmt::format("{} in {:<{}}", start, held.count, digits);
  };
  Held rest;
  for (size_t index = 0; index < rows.size(); ++index) {
    const Row& row = rows[index];
    if (index >= style_.top) {
      rest += row.held;
      continue;
    }
    std::vector<std::string> frames = frames_of(row.site, row.partings);
    if (row.has_several_callers) frames.emplace_back("several callers (see --depth)");
    lines_.add_stack(figures(row.held), frames);
  }
  if (rest.count == 0) return;
  lines_.add("{}  {} (see --top)", figures(rest), counted(rows.size() - style_.top, "more site"));
}

void SiteList::add_libraries(Uses uses) {
  std::map<std::string, Profile::Figures> by_name;
  for (const Profile::SiteUse& use : uses)
    by_name[library_of(profile_, profile_.sites[use.site])] += use;
  if (by_name.size() < 2) return;
  std::vector<std::pair<std::string, Profile::Figures>> libraries(by_name.begin(), by_name.end());
  std::ranges::sort(libraries, {}, [](const auto& library) {
    return std::pair(~library.second.at_peak.bytes, std::string_view(library.first));
  });
  if (libraries.size() - 1 > style_.top) {
    for (size_t index = style_.top + 1; index < libraries.size(); ++index) {
      libraries[style_.top].second += libraries[index].second;
    }
    libraries[style_.top].first = counted(libraries.size() - style_.top, "other");
    libraries.resize(style_.top + 1);
  }
  std::vector<std::vector<std::string>> rows{{"", "at the peak", "not freed", "allocations"}};
  for (const auto& [name, figures] : libraries) {
    rows.push_back({name, format_size(figures.at_peak.bytes), format_size(figures.leaked.bytes),
                    std::to_string(figures.allocated.count)});
  }
  lines_.gap();
  lines_.add("By library:");
  lines_.add_table(rows, 1);
}

}  // namespace vramshim::report
