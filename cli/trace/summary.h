// Reads the summary with which a trace begins once it has reached its limit.
#pragma once

#include "cli/trace/fields.h"
#include "cli/trace/reader.h"

namespace vramshim::trace {

// It throws Damage.
class SummaryDecoder {
 public:
  explicit SummaryDecoder(Tables& tables) : tables_(tables) {}

  // Returns about how much memory that took.
  size_t add(RecordType type, Fields fields);
  // No time in it may be later than this.
  Nanoseconds latest() const { return latest_; }

 private:
  DeviceSummary& device(Fields& fields);
  Level level(Fields& fields);
  uint32_t stack(Fields& fields) const;
  void add_changes(std::vector<Change>& changes, Fields& fields) const;
  void add_span(Fields& fields);
  void add_failure(Fields& fields);
  void add_phase(Fields& fields);
  void add_spills(Fields& fields);

  Tables& tables_;
  Span next_;
  Nanoseconds latest_ = 0;
};

}  // namespace vramshim::trace
