// Sites are alike if their functions and files are. Where several are, as two lines of one
// function, they are aligned in their order, as a diff of the source would, by what they allocate
// and call. Those left over have changed places.
#include "cli/report/diff/match.h"

#include <map>

#include "base/text.h"
#include "tracker/stacks/function_names.h"

namespace vramshim::report {
namespace {

struct OwnSite {
  uint32_t site = 0;
  uint64_t site_bytes = 0;
  Profile::Figures figures;
  std::vector<uint64_t> names;  // innermost first
  std::vector<uint64_t> lines;  // outermost first
  uint64_t callees = 0;         // what it calls in libraries
  bool is_paired = false;

  uint64_t usual_size() const {
    return figures.allocated.bytes / std::max<uint64_t>(figures.allocated.count, 1);
  }
};

// Without what a rebuild, another checkout or another run of a notebook would change.
uint64_t lasting_name(const Profile::Location& location) {
  const bool is_offset = location.function.starts_with(location.library + "+0x");
  const std::string_view file =
      location.file.starts_with("Cell ") ? "Cell" : file_name_of(location.file);
  return stable_hash(is_offset ? "" : short_name(location.function)) * 31 + stable_hash(file);
}

std::vector<OwnSite> own_sites(MemoryOfRun run) {
  const Profile& profile = run.profile;
  std::vector<uint64_t> names(profile.locations.size());
  std::ranges::transform(profile.locations, names.begin(), lasting_name);
  std::map<std::vector<uint32_t>, OwnSite> by_frames;
  for (const Profile::SiteUse& use : run.merged.sites) {
    const auto [entry, is_new] = by_frames.try_emplace(profile.own_frames(use.site));
    OwnSite& own = entry->second;
    own.figures += use;
    const Profile::Site& site = profile.sites[use.site];
    uint64_t callees = 0;
    for (size_t at = 0; at < site.own; ++at) callees = callees * 31 + names[site.frames[at]];
    own.callees = std::max(own.callees, callees);
    if (!is_new && use.at_peak.bytes <= own.site_bytes) continue;
    own.site = use.site;
    own.site_bytes = use.at_peak.bytes;
  }
  std::vector<OwnSite> sites;
  for (auto& [frames, own] : by_frames) {
    for (const uint32_t frame : frames) {
      const Profile::Location& location = profile.locations[frame];
      own.names.push_back(names[frame]);
      own.lines.push_back(location.line + location.address);
    }
    std::ranges::reverse(own.lines);
    sites.push_back(std::move(own));
  }
  std::ranges::sort(sites, {}, &OwnSite::lines);
  return sites;
}

int likeness(const OwnSite& before, const OwnSite& after) {
  return (before.usual_size() == after.usual_size() ? 16 : 0) +
         (before.callees == after.callees ? 4 : 0) +
         (before.figures.allocated.count == after.figures.allocated.count ? 2 : 0) +
         (before.lines == after.lines ? 1 : 0);
}

struct AlikeSites {
  std::vector<OwnSite*> before;
  std::vector<OwnSite*> after;

  static void pair(OwnSite& old, OwnSite& now, std::vector<SitePair>& pairs) {
    old.is_paired = now.is_paired = true;
    pairs.push_back({old.site, now.site, old.figures.at_peak, now.figures.at_peak});
  }

  // The pairs that are most alike in all, and of which none crosses another.
  void align(std::vector<SitePair>& pairs) const {
    if (before.size() * after.size() > 1'000'000) return;
    std::vector best(before.size() + 1, std::vector<int>(after.size() + 1));
    const auto if_paired = [&](size_t left, size_t right) {
      return best[left + 1][right + 1] + 1 + likeness(*before[left], *after[right]);
    };
    for (size_t left = before.size(); left-- > 0;) {
      for (size_t right = after.size(); right-- > 0;) {
        best[left][right] =
            std::max({if_paired(left, right), best[left + 1][right], best[left][right + 1]});
      }
    }
    for (size_t left = 0, right = 0; left < before.size() && right < after.size();) {
      if (best[left][right] == if_paired(left, right)) {
        pair(*before[left++], *after[right++], pairs);
      } else {
        ++(best[left][right] == best[left + 1][right] ? left : right);
      }
    }
  }

  void pair_up(std::vector<SitePair>& pairs) const {
    align(pairs);
    // Among very many, a site is compared only with those near its own place.
    const size_t reach = std::max<size_t>(200'000 / std::max<size_t>(before.size(), 1), 1);
    std::vector<std::tuple<int, size_t, uint32_t, uint32_t>> candidates;
    for (size_t left = 0; left < before.size(); ++left) {
      for (size_t right = minus_or_zero(left, reach); right < std::min(after.size(), left + reach);
           ++right) {
        candidates.emplace_back(-likeness(*before[left], *after[right]),
                                std::max(left, right) - std::min(left, right), left, right);
      }
    }
    std::ranges::sort(candidates);
    for (const auto& [unlikeness, distance, left, right] : candidates) {
      if (!before[left]->is_paired && !after[right]->is_paired) {
        pair(*before[left], *after[right], pairs);
      }
    }
  }
};

}  // namespace

std::vector<SitePair> changed_sites(MemoryOfRun before, MemoryOfRun after) {
  std::vector<OwnSite> old_sites = own_sites(before);
  std::vector<OwnSite> new_sites = own_sites(after);
  std::vector<SitePair> pairs;
  // Then by fewer frames, for a caller that was renamed, added or inlined.
  for (const size_t depth : {unlimited, size_t{3}, size_t{2}, size_t{1}}) {
    std::map<std::vector<uint64_t>, AlikeSites> alike;
    const auto sort_in = [&](std::vector<OwnSite>& sites,
                             std::vector<OwnSite*> AlikeSites::* side) {
      for (OwnSite& site : sites) {
        if (site.is_paired) continue;
        std::vector<uint64_t> names = site.names;
        names.resize(std::min(depth, names.size()));
        // One wrapper may be under everything, so its name alone shows nothing.
        if (depth == 1) names.push_back(site.usual_size());
        (alike[names].*side).push_back(&site);
      }
    };
    sort_in(old_sites, &AlikeSites::before);
    sort_in(new_sites, &AlikeSites::after);
    for (const auto& [names, sites] : alike) sites.pair_up(pairs);
  }
  for (const OwnSite& site : old_sites) {
    if (!site.is_paired) pairs.push_back({site.site, {}, site.figures.at_peak, {}});
  }
  for (const OwnSite& site : new_sites) {
    if (!site.is_paired) pairs.push_back({{}, site.site, {}, site.figures.at_peak});
  }
  std::erase_if(pairs, [](const SitePair& pair) { return pair.change() == 0; });
  std::ranges::sort(pairs, {}, [](const SitePair& pair) {
    return std::tuple(-std::abs(pair.change()), -pair.change(), pair.new_site, pair.old_site);
  });
  return pairs;
}

}  // namespace vramshim::report
