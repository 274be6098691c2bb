#include "cli/group/kept_tallies.h"

#include <map>
#include <nlohmann/json.hpp>

#include "base/text.h"

namespace vramshim {
namespace {

constexpr std::string_view kept_prefix = "# kept ";

constexpr std::array<std::pair<const char*, uint64_t Counts::*>, 4> kept_counts{
    {{"allocations", &Counts::allocations},
     {"misses", &Counts::misses},
     {"refusals", &Counts::refusals},
     {"spills", &Counts::spills}}};

// Texts are compared as they are written.
auto tally_key(const Tally& tally) {
  return std::tuple(tally.board, tally.user, printable(tally.device.api),
                    printable(tally.device.uuid));
}

Tally tally_from(const nlohmann::json& json) {
  Tally tally{.board = json.at("board"), .user = json.at("user"), .device = {}, .counts = {}};
  tally.device = {json.at("api"), json.at("index"), json.at("uuid"), {}, json.at("total_bytes")};
  for (const auto& [name, count] : kept_counts) tally.counts.*count = json.at(name);
  return tally;
}

}  // namespace

std::string tallies_as_comments(const std::vector<Tally>& tallies) {
  std::string text;
  for (const Tally& tally : tallies) {
    const auto [board, user, api, uuid] = tally_key(tally);
    nlohmann::json json{{"board", board},
                        {"user", user},
                        {"api", api},
                        {"uuid", uuid},
                        {"index", tally.device.index},
                        {"total_bytes", tally.device.total_bytes}};
    for (const auto& [name, count] : kept_counts) json[name] = tally.counts.*count;
    text += std::string(kept_prefix) + json.dump() + "\n";
  }
  return text;
}

std::vector<Tally> tallies_in_comments(std::istream& metrics) {
  std::vector<Tally> tallies;
  for (std::string line; std::getline(metrics, line);) {
    if (!line.starts_with(kept_prefix)) continue;
    try {
      tallies.push_back(tally_from(nlohmann::json::parse(line.substr(kept_prefix.size()))));
    } catch (const nlohmann::json::exception&) {  // NOLINT(bugprone-empty-catch): it starts anew
    }
  }
  return tallies;
}

std::vector<Tally> carried_on(const std::vector<Tally>& earlier,
                              const std::vector<Tally>& present) {
  std::map<decltype(tally_key(Tally{})), Tally> by_key;
  for (const Tally& tally : present) by_key.emplace(tally_key(tally), tally);
  for (Tally tally : earlier) {
    const auto same = by_key.find(tally_key(tally));
    if (tally.board != 0 && same != by_key.end()) {
      Counts& counts = same->second.counts;
      for (const auto& [name, count] : kept_counts) {
        counts.*count = std::max(counts.*count, tally.counts.*count);
      }
      continue;
    }
    tally.board = 0;
    const auto [sum, is_first] = by_key.emplace(tally_key(tally), tally);
    if (!is_first) sum->second.counts += tally.counts;
  }
  std::vector<Tally> tallies;
  tallies.reserve(by_key.size());
  for (const auto& [key, tally] : by_key) tallies.push_back(tally);
  return tallies;
}

}  // namespace vramshim
