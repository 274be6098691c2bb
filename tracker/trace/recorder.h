// What a trace must know of the process, and the file that it goes into. With a limit, a file that
// is full is replaced by one that begins with a summary of it.
#pragma once

#include <memory>

#include "tracker/trace/encoder.h"
#include "tracker/trace/writer.h"

namespace vramshim::trace {

// For one thread at a time. It throws a WriteError or bad_alloc, and may then only be closed.
class Recorder {
 public:
  // `was_asked` says whether the program has asked how much memory is free.
  Recorder(ReportFile place, size_t limit, const std::atomic<bool>& was_asked);

  void add(Event::Type type, const Account& account, const Allocation& allocation, StreamId stream);
  void add(const Refusal& refusal);
  void add_spill(const Account& account, size_t bytes, StackId site);
  void add_ledger(const Account& account);
  void add_exit(int status);

  // None of these makes a file. They are noted when it is made.
  void add_free_memory_query();
  void add_cell(const std::string& file, int number);
  void begin_phase(std::string_view name, PhaseKey key);
  void end_phase(PhaseKey key);

  bool close(RecordType last) { return file_->records.close(last); }

  bool has_begun() const { return has_begun_; }
  const std::string& path() const { return file_->records.path(); }

 private:
  struct Device {
    const Account* account = nullptr;
    size_t reserved = 0;
    size_t overhead = 0;
    size_t cap = 0;
  };
  struct OpenPhase {
    uint64_t number;
    uint32_t name;
    uint32_t thread;
    PhaseKey key;
  };

  size_t find_device(const Account& account) const;
  uint32_t device_number(const Account& account);
  void add_device(const Account& account);
  void write_ledger(uint32_t device);
  uint32_t phase_name(std::string_view name);
  void end_phase(std::vector<OpenPhase>::iterator phase);
  void write(Event event);
  void write_definitions(RecordWriter& records) const;
  Event begin_of(const OpenPhase& phase) const;
  void replace_file();

  const ReportFile place_;
  const size_t limit_;
  const std::atomic<bool>& was_asked_;
  const Nanoseconds wall_start_ = now(CLOCK_REALTIME);
  const Nanoseconds start_ = now();
  Nanoseconds time_ = 0;  // of the last event
  bool has_begun_ = false;
  std::unique_ptr<Encoder> file_ = std::make_unique<Encoder>();
  std::optional<History> history_;  // only with a limit

  std::vector<Device> devices_;
  std::vector<std::pair<std::string, int>> cells_;
  std::map<std::string, uint32_t, std::less<>> name_numbers_;
  std::vector<const std::string*> names_;
  std::vector<OpenPhase> open_phases_;
  uint64_t phases_begun_ = 0;
};

}  // namespace vramshim::trace
