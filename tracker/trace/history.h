// Any number of events in bounded memory. The peak, the first and last refusal and the totals stay
// exact, and the rest gets coarser as time goes on. A report is made from this, and a trace that
// reaches its limit is replaced by it.
#pragma once

#include <deque>
#include <map>

#include "tracker/trace/spans.h"

namespace vramshim::trace {

// A refusal that the program was told of.
struct Failure {
  Level when;
  uint64_t asked = 0;
  Kind kind = Kind::device;
  uint32_t stack = 0;
  Refuser refuser = Refuser::driver;
  std::optional<uint64_t> not_ours{};
  uint64_t by_peers = 0;
  uint32_t thread = 0;
  // What that thread was granted until the next refusal.
  uint64_t later_grants = 0;
  uint64_t largest_later_grant = 0;

  // `refusals_before` is the count at the span's start.
  bool lies_in(const Span& span, uint64_t refusals_before) const {
    return refusals_before < when.refusals && when.refusals <= span.end.refusals;
  }
};

// All the ranges of one name.
struct PhaseTotal {
  uint64_t count = 0;
  uint64_t time = 0;
  std::vector<uint64_t> peaks;  // live bytes, by device
};

struct Spills {
  uint64_t peak = 0;
  std::map<uint32_t, Held> by_stack;  // all that each has spilled
};

struct DeviceSummary {
  std::vector<Span> spans;
  std::vector<Failure> failures;  // by time; at most 200, always with the first and the last
  Spills spills;
};

struct Summary {
  std::vector<DeviceSummary> devices;
  std::map<uint32_t, PhaseTotal> phases;  // by name
};

// For each device.
struct Grain {
  size_t most_spans = 0;
  size_t least_spans = 0;  // outranks the next
  size_t most_changes = 0;
};

class DeviceHistory {
 public:
  explicit DeviceHistory(Grain grain) : grain_(grain), coarsen_at_(grain.most_changes) {}

  // These are false if more is freed than was allocated.
  bool add(const Event& event);
  bool add(const Span& span);
  void add(const Failure& failure);
  void add(const Spills& earlier) { summary_.spills = earlier; }

  // Starts anew from what is held now, which becomes the baseline.
  void forget_past(Nanoseconds time);
  const std::vector<Held>& baseline() const { return baseline_; }  // by stack
  const Level& first_level() const { return first_level_; }

  const Level& level() const { return level_; }
  // The most that was live since the last call.
  uint64_t take_recent_peak() { return std::exchange(recent_peak_, level_.live()); }
  const DeviceSummary& summary();

 private:
  Held& held_by(uint32_t stack);
  void allocate(const Event& event);
  bool free(const Event& event);
  void refuse(const Event& event);
  void close_span();
  void coarsen();
  void merge_spans();
  bool share_a_span(Nanoseconds earlier, Nanoseconds later) const {
    return (earlier - start_) >> width_bits_ == (later - start_) >> width_bits_;
  }

  Grain grain_;
  DeviceSummary summary_;
  SpanBuilder open_;
  Level level_;
  Level first_level_;
  std::vector<Held> held_;
  std::vector<Held> baseline_;
  Nanoseconds start_ = 0;
  int width_bits_ = 0;  // a span covers 2 to this power nanoseconds
  size_t changes_ = 0;
  size_t coarsen_at_;
  uint64_t recent_peak_ = 0;
  uint64_t failure_stride_ = 1;  // every so many are kept
  bool was_segment_refused_ = false;
};

class History {
 public:
  explicit History(Grain grain) : grain_(grain) {}

  bool add(const Event& event);
  void add_phases(const std::map<uint32_t, PhaseTotal>& earlier) { phases_ = earlier; }
  void forget_past(Nanoseconds time);

  DeviceHistory& device(size_t number);
  size_t devices() const { return devices_.size(); }
  // With the time of those that are still open, but not their count.
  const std::map<uint32_t, PhaseTotal>& phases(Nanoseconds until);

 private:
  struct OpenPhase {
    uint32_t name;
    Nanoseconds counted_until;
  };

  void update_phase_peaks();

  Grain grain_;
  std::deque<DeviceHistory> devices_;
  Nanoseconds start_ = 0;
  std::map<uint64_t, OpenPhase> open_phases_;
  std::map<uint32_t, PhaseTotal> phases_;
};

}  // namespace vramshim::trace
