// Follows one trace through its events, in one pass and bounded memory.
#pragma once

#include <unordered_map>

#include "cli/report/profile.h"
#include "cli/report/timeline.h"

namespace vramshim::report {

class Tally {
 public:
  struct Settings {
    trace::Grain grain;
    size_t most_samples = 0;
    size_t most_slices = 0;
    Nanoseconds from = 0;
    Nanoseconds to = INT64_MAX;
  };

  explicit Tally(const Settings& settings) : history(settings.grain), settings_(settings) {}

  // False if the event frees what was not allocated.
  bool count(const trace::Tables& tables, const trace::Event& event);
  void finish();

  // Of the whole trace, and of the part that was counted.
  Nanoseconds duration() const { return duration_; }
  Nanoseconds end() const { return std::min(duration_, settings_.to); }
  std::vector<Profile::Sample> timeline(size_t device) { return timeline_of(device).samples(); }

  trace::History history;
  std::optional<int> exit_status;
  std::optional<Nanoseconds> summed_until;
  std::vector<Profile::Slice> slices;
  bool has_more_slices = false;

 private:
  Timeline& timeline_of(size_t device);
  void begin_range();
  bool add_summary(const trace::Summary& summary);
  void add_slice(const trace::Tables& tables, const trace::Event& event);

  const Settings settings_;
  bool is_in_range_ = settings_.from == 0;
  Nanoseconds duration_ = 0;
  std::vector<Timeline> timelines_;
  std::unordered_map<uint64_t, Profile::Slice> open_slices_;
};

Profile::Sample sample_of(const trace::Level& level);

}  // namespace vramshim::report
