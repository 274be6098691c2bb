// Writes the trace. Each of these does nothing unless a trace was started and can be written.
#pragma once

#include "tracker/refusal.h"
#include "tracker/report_file.h"

namespace vramshim {

// Call once, under no lock. The file is made at the first event.
void start_trace(const ReportFile& place, size_t limit);

// These are called under a thread cache's spin lock, so one allocation's events come in order. The
// driver may give an address out again just before its free is traced.
void trace_allocation(const Account& account, const Allocation& allocation, StreamId stream);
void trace_free(const Account& account, const Allocation& allocation, StreamId stream,
                Ending ending);
// The ledger's reserved bytes, or its cap, may have changed. Called under the pool's locks.
void trace_ledger(const Account& account);

// Called under the account's lock for pieces. `bytes` is 0 if only its spilled bytes have changed.
void trace_spill(const Account& account, size_t bytes, StackId site);

void trace_refusal(const Refusal& refusal);

// The program asked how much memory is free. Only the first time is noted, and this may come before
// `start_trace`.
void trace_free_memory_query();

// A notebook's cell has this file.
void trace_cell(const std::string& file, int number);

// How the program names a range when it ends it.
struct PhaseKey {
  const void* domain = nullptr;
  std::optional<uint64_t> range{};  // without one, it is the latest that this thread began

  bool operator==(const PhaseKey&) const = default;
};
void trace_phase_begin(std::string_view name, PhaseKey key);
void trace_phase_end(PhaseKey key);

// At exit. It must not hang on a lock; later events may be lost.
void finish_trace(int status);

}  // namespace vramshim
