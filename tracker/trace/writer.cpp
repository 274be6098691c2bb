#include "tracker/trace/writer.h"

#include <pthread.h>

#include <mutex>

#include "base/errno_guard.h"
#include "base/log.h"
#include "base/mutex.h"
#include "base/spin_lock.h"
#include "tracker/trace/recorder.h"

namespace vramshim {
namespace {

// Guards the recorder. It comes after all our other locks; the file grows under it.
constinit SpinLock recorder_lock;
constinit std::atomic<trace::Recorder*> current_recorder = nullptr;
// NVML may be asked before there is a recorder.
constinit std::atomic<bool> was_asked_for_free_memory = false;

[[gnu::cold]] void give_up_tracing(trace::Recorder& recorder, const char* cause) {
  const ErrnoGuard errno_guard;
  current_recorder = nullptr;
  recorder.close(trace::RecordType::stopped);
  log(LogLevel::warn, "cannot write the trace '{}': {}; the program goes on without it",
      recorder.path(), cause);
}

template <class Step>
void with_recorder(const Step& step) {
  if (current_recorder.load(std::memory_order_relaxed) == nullptr) return;
  const Lock lock(recorder_lock);
  trace::Recorder* recorder = current_recorder;
  try {
    if (recorder != nullptr) step(*recorder);
  } catch (const std::exception& error) {
    give_up_tracing(*recorder, error.what());
  }
}

// A child forked before the first event is still free to write a trace of its own.
void leave_trace_to_parent() {
  const std::unique_lock lock(recorder_lock, std::try_to_lock);
  const trace::Recorder* recorder = current_recorder;
  if (!lock || (recorder != nullptr && recorder->has_begun())) current_recorder = nullptr;
}

}  // namespace

void start_trace(const ReportFile& place, size_t limit) {
  pthread_atfork(nullptr, nullptr, leave_trace_to_parent);
  current_recorder = new trace::Recorder(place, limit, was_asked_for_free_memory);
}

void trace_allocation(const Account& account, const Allocation& allocation, StreamId stream) {
  with_recorder([&](trace::Recorder& recorder) {
    recorder.add(trace::Event::Type::allocation, account, allocation, stream);
  });
}

void trace_free(const Account& account, const Allocation& allocation, StreamId stream,
                Ending ending) {
  const auto type =
      ending == Ending::freed ? trace::Event::Type::free : trace::Event::Type::abandonment;
  with_recorder(
      [&](trace::Recorder& recorder) { recorder.add(type, account, allocation, stream); });
}

void trace_ledger(const Account& account) {
  with_recorder([&](trace::Recorder& recorder) { recorder.add_ledger(account); });
}

void trace_spill(const Account& account, size_t bytes, StackId site) {
  with_recorder([&](trace::Recorder& recorder) { recorder.add_spill(account, bytes, site); });
}

void trace_refusal(const Refusal& refusal) {
  with_recorder([&](trace::Recorder& recorder) { recorder.add(refusal); });
}

void trace_free_memory_query() {
  if (was_asked_for_free_memory || was_asked_for_free_memory.exchange(true)) return;
  with_recorder([](trace::Recorder& recorder) { recorder.add_free_memory_query(); });
}

void trace_cell(const std::string& file, int number) {
  with_recorder([&](trace::Recorder& recorder) { recorder.add_cell(file, number); });
}

void trace_phase_begin(std::string_view name, PhaseKey key) {
  with_recorder([&](trace::Recorder& recorder) { recorder.begin_phase(name, key); });
}

void trace_phase_end(PhaseKey key) {
  with_recorder([&](trace::Recorder& recorder) { recorder.end_phase(key); });
}

void finish_trace(int status) {
  // From here on no thread takes the lock anew, so only a holder that a signal interrupted keeps
  // it.
  trace::Recorder* recorder = current_recorder.exchange(nullptr);
  if (recorder == nullptr) return;
  const ErrnoGuard errno_guard;
  for (int tries = 0; tries < 200; ++tries) {
    if (const std::unique_lock lock(recorder_lock, std::try_to_lock); lock) {
      try {
        recorder->add_exit(status);
      } catch (const std::exception& error) {
        return give_up_tracing(*recorder, error.what());
      }
      if (recorder->close(trace::RecordType::finished)) return;
      return log(LogLevel::warn, "cannot write the trace '{}': {}", recorder->path(),
                 trace::cut_short);
    }
    sleep_for(millisecond);
  }
}

}  // namespace vramshim
