// The page is fixed HTML around one piece of JSON, which web/*.js draw.
#include "cli/report/page/page.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/text.h"
#include "base/wording.h"
#include "cli/report/page/embedded.h"
#include "cli/report/page/fold.h"

namespace vramshim {
namespace {

using Json = nlohmann::json;

constexpr size_t most_page_bytes = 9'500'000;
constexpr size_t most_text_bytes = 400;
constexpr size_t most_frames = 256;
constexpr size_t most_notes = 50;

// How much of the profile goes into the page. A `detail` of 1 fits whatever the names are.
struct Limits {
  Limits(size_t detail, size_t all_memories)
      : memories(std::min(all_memories, std::clamp<size_t>(detail / 8, 1, 512))),
        sites(std::clamp<size_t>(detail / std::max<size_t>(memories, 1), 1, 2000)),
        samples(std::max<size_t>(8 * sites, 64)) {}

  size_t memories;
  size_t sites;  // this and the next are for each memory
  size_t samples;
};

std::string shown(std::string_view text) {
  return printable(shortened(text, most_text_bytes * 3 / 4, most_text_bytes / 4));
}

Json or_null(uint64_t bytes) { return bytes == unlimited ? Json() : Json(bytes); }

Json sample_row(const Profile::Sample& sample) {
  return {sample.time,   sample.live, sample.cached,  or_null(sample.cap),
          sample.pieces, sample.idle, sample.overhead};
}

Json figures_row(Json site, const Profile::Figures& figures) {
  return {std::move(site),          figures.at_peak.bytes,    figures.at_peak.count,
          figures.at_failure.bytes, figures.at_failure.count, figures.leaked.bytes,
          figures.leaked.count,     figures.allocated.bytes,  figures.allocated.count,
          figures.growth.bytes};
}

// Lists only the sites and locations that the page refers to, and numbers them anew.
class PageData {
 public:
  PageData(const Profile& profile, size_t detail)
      : profile_(profile), limits_(detail, profile.memories.size()) {}

  Json build() && {
    Json data = {{"memories", Json::array()}, {"sums", Json::array()}, {"notes", notes()}};
    for (size_t i = 0; i < limits_.memories; ++i) {
      data["memories"].push_back(memory(profile_.memories[i]));
    }
    for (const bool is_host : {false, true}) {
      size_t count = 0;
      uint64_t refusals = 0;
      for (const Profile::Memory& each : profile_.memories) {
        if (each.device.is_host() != is_host) continue;
        ++count;
        refusals += each.refusals;
      }
      if (count < 2) continue;
      const Profile::Merged& merged = is_host ? profile_.pinned : profile_.devices;
      Json& sum =
          data["sums"].emplace_back(holders(merged.total, fold_sites(merged.sites, limits_.sites)));
      sum["isHost"] = is_host;
      sum["count"] = count;
      sum["refusals"] = refusals;
    }
    data["command"] = profile_.processes.empty() ? "" : command_of(profile_.processes.front());
    data["sites"] = std::move(sites_);
    data["locations"] = std::move(locations_);
    return data;
  }

 private:
  static std::string command_of(const Profile::Process& process) {
    return shown(joined(process.command, " "));
  }

  Json notes() const {
    Json list = Json::array();
    const size_t count = profile_.notes.size();
    for (size_t i = 0; i < std::min(count, most_notes); ++i) list += shown(profile_.notes[i]);
    if (count > most_notes) list += fmt::format("{} more notes are left out.", count - most_notes);
    if (limits_.memories < profile_.memories.size()) {
      list += fmt::format("Only the worst {} of {} devices are listed; the sums cover them all.",
                          limits_.memories, profile_.memories.size());
    }
    return list;
  }

  Json memory(const Profile::Memory& memory) {
    const Profile::Process& process = profile_.processes[memory.process];
    const FoldedSites folded = fold_sites(memory.sites, limits_.sites);
    Json view = holders(memory.total, folded);
    view["process"] = shown(process.label);
    view["host"] = shown(process.host);
    view["command"] = command_of(process);
    view["start"] = process.start / millisecond;
    view["from"] = process.from;
    view["to"] = process.to;
    view["duration"] = process.duration;
    view["suballocator"] = shown(memory.suballocator);
    view["pieceNoun"] = piece_noun(memory.suballocator);
    view["hasRecovered"] = memory.has_recovered;
    view["fullAt"] = memory.full_at() ? Json(*memory.full_at()) : Json();
    view["isFinished"] = process.is_finished;
    view["isHost"] = memory.device.is_host();
    view["api"] = shown(memory.device.api);
    view["index"] = memory.device.index;
    view["name"] = shown(memory.device.name);
    view["deviceBytes"] = memory.device.total_bytes;
    view["peak"] = sample_row(memory.peak);
    view["refusals"] = memory.refusals;
    view["timeline"] = view["failures"] = Json::array();
    for (const auto& sample : thin_timeline(memory.timeline, limits_.samples)) {
      view["timeline"].push_back(sample_row(sample));
    }
    for (const auto& failure : thin_failures(memory.failures, limits_.sites)) {
      view["failures"].push_back({sample_row(failure.when), failure.asked, site(failure.site),
                                  failure.refuser, or_null(failure.not_ours.value_or(unlimited))});
    }
    const auto shortage = memory.failures.empty()
                              ? std::nullopt
                              : profile_.shortage_at(memory, memory.failures.back());
    view["verdict"] = shortage ? shown(verdict_phrase(memory.suballocator, *shortage)) : "";
    view["peakSpilled"] = memory.peak_spilled;
    view["spills"] = view["phases"] = view["moments"] = Json::array();
    for (const Profile::SiteUse& use : memory.spill_sites) {
      if (view["spills"].size() < limits_.sites)
        view["spills"].push_back({site(use.site), use.spilled.bytes, use.spilled.count});
    }
    for (const Profile::Phase& phase : memory.phases) {
      if (view["phases"].size() < limits_.sites)
        view["phases"].push_back({shown(phase.name), phase.peak, phase.count, phase.time});
    }
    const size_t stretches =
        std::clamp<size_t>(64 * limits_.sites / (folded.kept.size() + 1), 4, 512);
    for (const auto& moment :
         thin_moments(memory.moments, folded.kept, std::min(stretches, limits_.samples))) {
      Json changes = Json::array();
      for (const auto& [row, allocated, freed] : moment.changes) {
        changes.push_back({row, allocated.bytes, allocated.count, freed.bytes, freed.count});
      }
      view["moments"].push_back({moment.time, moment.live, std::move(changes)});
    }
    return view;
  }

  Json holders(const Profile::Figures& total, const FoldedSites& folded) {
    Json rows = Json::array();
    for (const auto& use : folded.kept) rows.push_back(figures_row(site(use.site), use));
    if (folded.rest_count > 0) rows.push_back(figures_row(nullptr, folded.rest));
    return {{"total", figures_row(nullptr, total)},
            {"rows", std::move(rows)},
            {"folded", folded.rest_count}};
  }

  size_t site(uint32_t index) {
    const auto [entry, is_new] = site_numbers_.try_emplace(index, sites_.size());
    if (is_new) {
      const Profile::Site& site = profile_.sites[index];
      Json frames = Json::array();
      for (size_t i = 0; i < std::min(site.frames.size(), most_frames); ++i) {
        frames.push_back(location(site.frames[i]));
      }
      sites_.push_back({location(site.frames[site.own]), std::move(frames)});
    }
    return entry->second;
  }

  size_t location(uint32_t index) {
    const auto [entry, is_new] = location_numbers_.try_emplace(index, locations_.size());
    if (is_new) {
      const Profile::Location& place = profile_.locations[index];
      locations_.push_back({shown(place.function), shown(place.file), place.line,
                            shown(place.library), place.is_inlined, place.is_own});
    }
    return entry->second;
  }

  const Profile& profile_;
  Limits limits_;
  Json sites_ = Json::array();
  Json locations_ = Json::array();
  std::unordered_map<uint32_t, size_t> site_numbers_;
  std::unordered_map<uint32_t, size_t> location_numbers_;
};

// Inside a script element only a '<' can end the text, and JSON has one only within strings.
std::string page_around(const Json& data) {
  std::string page = html_before_profile;
  for (const char letter : data.dump(-1, ' ', false, Json::error_handler_t::replace)) {
    page += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  return page += html_after_profile;
}

}  // namespace

std::string render_page(const Profile& profile) {
  for (size_t detail = 16384;;) {
    std::string page = page_around(PageData(profile, detail).build());
    if (page.size() <= most_page_bytes || detail == 1) return page;
    detail = std::max<size_t>(detail / (page.size() / most_page_bytes + 1), 1);
  }
}

}  // namespace vramshim
