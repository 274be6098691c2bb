// Turns events into the records of one file, each relative to the one before.
#pragma once

#include "tracker/trace/definitions.h"
#include "tracker/trace/history.h"

namespace vramshim::trace {

// It throws what RecordWriter throws.
class Encoder {
 public:
  RecordWriter records;

  void add(const Event& event);
  // Before any event. A summary event follows it.
  void add_summary(History& history, Nanoseconds until);

 private:
  template <class... Fields>
  void add_on_device(RecordType type, const Event& event, Fields... fields);
  Body timed(const Event& event);
  void add_changes(RecordType type, const std::vector<Change>& changes);

  StackDefinitions stacks_;

  // Of the event before.
  Nanoseconds time_ = 0;
  uint64_t thread_ = 0;
  size_t device_ = 0;
  StreamId stream_ = default_stream;
  Address address_ = 0;
};

}  // namespace vramshim::trace
