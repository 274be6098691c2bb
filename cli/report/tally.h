// Follows one device through its events, in one pass and constant time for each.
#pragma once

#include <tsl/robin_map.h>

#include "cli/report/profile.h"
#include "cli/report/timeline.h"

namespace vramshim::report {

class Tally {
 public:
  explicit Tally(size_t most_samples) : timeline_(most_samples) {}

  // False if the event frees what was not allocated.
  bool count(const trace::Event& event);
  bool is_used() const { return !holders_.empty() || refusals_ > 0; }

  // Its sites are still the trace's stacks.
  Profile::Memory finish();

 private:
  // Rather than copy every holder at each new peak or refusal, we count those moments. A holder
  // that finds the count has risen since it last changed knows that it held then what it holds now.
  struct Holder {
    Profile::SiteUse use;
    Profile::Held live;
    uint64_t peaks_seen = 0;
    uint64_t refusals_seen = 0;
  };

  Holder& holder_of(uint32_t stack);
  void catch_up(Holder& holder) const;
  void refuse(const trace::Event& event);
  Profile::Sample sample_at(Nanoseconds time) const;

  std::vector<Holder> holders_;
  tsl::robin_map<uint32_t, uint32_t> holder_by_stack_;
  Timeline timeline_;
  uint64_t allocations_ = 0;
  uint64_t live_ = 0;
  uint64_t reserved_ = 0;
  uint64_t cap_ = unlimited;
  Profile::Sample peak_;
  uint64_t peaks_ = 0;
  uint64_t refusals_ = 0;
  uint64_t failure_stride_ = 1;  // every so many refusals are kept
  std::vector<Profile::Failure> failures_;
  Profile::Failure last_failure_;
};

}  // namespace vramshim::report
