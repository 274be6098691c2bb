#include "cli/report/page/fold.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <span>
#include <unordered_map>

namespace vramshim {
namespace {

using Figures = Profile::Figures;

constexpr std::array<uint64_t (*)(const Figures&), 6> rankings{
    [](const Figures& site) { return site.at_peak.bytes; },
    [](const Figures& site) { return site.at_failure.bytes; },
    [](const Figures& site) { return site.leaked.bytes; },
    [](const Figures& site) { return site.growth.bytes; },
    [](const Figures& site) { return site.allocated.count; },
    [](const Figures& site) { return site.allocated.bytes; },
};

// Each site's best place in any ranking in which it has a figure.
std::vector<size_t> best_places(const std::vector<Profile::SiteUse>& sites, size_t most) {
  std::vector<size_t> places(sites.size(), SIZE_MAX);
  std::vector<size_t> order(sites.size());
  std::iota(order.begin(), order.end(), 0);
  for (const auto figure : rankings) {
    const auto of_site = [&](size_t site) { return figure(sites[site]); };
    std::ranges::sort(order, std::greater(), of_site);
    for (size_t place = 0; place < most && of_site(order[place]) > 0; ++place) {
      places[order[place]] = std::min(places[order[place]], place);
    }
  }
  return places;
}

}  // namespace

FoldedSites fold_sites(const std::vector<Profile::SiteUse>& sites, size_t most) {
  if (sites.size() <= most) return {sites, {}, 0};
  const std::vector<size_t> places = best_places(sites, most);
  std::vector<size_t> order(sites.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t site) { return std::pair(places[site], site); });

  FoldedSites folded;
  for (const size_t index : order) {
    const Profile::SiteUse& site = sites[index];
    if (folded.kept.size() < most) {
      folded.kept.push_back(site);
      continue;
    }
    folded.rest += site;
    ++folded.rest_count;
  }
  return folded;
}

std::vector<Profile::Sample> thin_timeline(const std::vector<Profile::Sample>& samples,
                                           size_t stretches) {
  if (samples.size() <= stretches) return samples;
  const size_t length = (samples.size() + stretches - 1) / stretches;
  std::vector<Profile::Sample> kept;
  for (std::span rest(samples.data(), samples.size() - 1); !rest.empty();) {
    const auto stretch = rest.first(std::min(length, rest.size()));
    kept.push_back(*std::ranges::max_element(stretch, {}, &Profile::Sample::live));
    rest = rest.subspan(stretch.size());
  }
  kept.push_back(samples.back());
  return kept;
}

std::vector<Profile::Moment> thin_moments(const std::vector<Profile::Moment>& moments,
                                          const std::vector<Profile::SiteUse>& kept,
                                          size_t stretches) {
  std::unordered_map<uint32_t, uint32_t> places;
  for (const Profile::SiteUse& use : kept) places.emplace(use.site, places.size());
  const size_t length = std::max<size_t>((moments.size() + stretches - 1) / stretches, 1);
  std::vector<Profile::Moment> thinned;
  std::map<uint32_t, Profile::SiteChange> changes;
  for (size_t index = 0; index < moments.size(); ++index) {
    const Profile::Moment& moment = moments[index];
    for (const Profile::SiteChange& change : moment.changes) {
      const auto place = places.find(change.site);
      Profile::SiteChange& sum = changes[place != places.end() ? place->second : kept.size()];
      sum.allocated += change.allocated;
      sum.freed += change.freed;
    }
    const auto rest = std::span(moments).subspan(index / length * length);
    const auto stretch = rest.first(std::min(length, rest.size()));
    if (&moment != &*std::ranges::max_element(stretch, {}, &Profile::Moment::live) &&
        &moment != &moments.back())
      continue;
    Profile::Moment& added = thinned.emplace_back(Profile::Moment{moment.time, moment.live, {}});
    for (const auto& [place, sum] : std::exchange(changes, {}))
      added.changes.push_back({place, sum.allocated, sum.freed});
  }
  return thinned;
}

std::vector<Profile::Failure> thin_failures(const std::vector<Profile::Failure>& failures,
                                            size_t earliest) {
  std::vector<Profile::Failure> kept = failures;
  if (kept.size() > earliest + 1) {
    kept.resize(earliest);
    kept.push_back(failures.back());
  }
  return kept;
}

}  // namespace vramshim
