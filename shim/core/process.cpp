#include "shim/core/process.h"

#include <pthread.h>
#include <unistd.h>
#include <unwind.h>

#include <cstdlib>
#include <memory>

#include "base/errno_guard.h"
#include "base/inherited.h"
#include "base/log.h"
#include "base/process_knobs.h"
#include "base/run.h"
#include "shim/core/background.h"
#include "shim/core/bypass.h"
#include "shim/core/helper.h"
#include "shim/core/hook.h"
#include "shim/core/onlookers.h"
#include "shim/core/reports.h"
#include "shim/core/route.h"
#include "tracker/group/membership.h"
#include "tracker/stacks/python.h"
#include "tracker/stacks/stacks.h"
#include "tracker/trace/writer.h"

namespace vramshim::process {
namespace {

constinit std::atomic<const KnobReading*> fixed_reading = nullptr;
constinit std::atomic<bool> is_forked_child = false;
constinit std::atomic<pid_t> gpu_user = 0;
constinit pid_t loaded_into = 0;

void anchor_paths(const Knobs& knobs) {
  if (knobs.stats == StatsTarget::file || !knobs.trace_path.empty() ||
      knobs.group.find('/') != std::string::npos) {
    place_of({});
  }
  if (const auto named = ReportFile::descriptor_named(knobs.stats_path))
    remember_descriptor(*named);
}

void adopt_log_level_and_warn_if_disabled(const Knobs& knobs) {
  set_log_level(knobs.log);
  static constinit std::atomic<bool> warned = false;
  if (knobs.disable && knobs.has_cap() && !warned.exchange(true)) {
    log(LogLevel::warn, "VRAMSHIM_DISABLE is set, so the cap is not enforced");
  }
}

// The program goes on, or ends, whether or not this could be done.
void if_memory_allows(const auto& step) {
  const ErrnoGuard errno_guard;
  guarded(false, [&] { return step(), true; });
}

// Makes no driver call and takes none of our locks.
void report(int status, void* /*unused*/) {
  if (gpu_user != getpid()) return;
  if_memory_allows([status] {
    finish_trace(status);
    write_exit_report(knobs(), status);
  });
  if_memory_allows(publish_at_exit);
  if_memory_allows(Membership::leave);
}

// Our unwinder is a private copy, which sets itself up when it starts its first walk. The walk that
// ends a cancelled thread is started by glibc's copy, and ours would abort in the middle of it.
void set_up_unwinder() {
  _Unwind_Backtrace([](_Unwind_Context*, void*) { return _URC_END_OF_STACK; }, nullptr);
}

[[gnu::constructor]] void at_load() {
  loaded_into = getpid();
  set_up_unwinder();
  if (any_variable_starts_with({knob_prefix, hami_variable})) {
    if_memory_allows(remember_cap_variables);
  }
  if (any_variable_starts_with({"VRAMSHIM_STATS", "VRAMSHIM_TRACE", "VRAMSHIM_GROUP"})) {
    if_memory_allows([] { anchor_paths(read_knobs(environ).knobs); });
  }
}

// A handler registered now runs after the destructors of all other libraries, which may still free.
[[gnu::destructor]] void at_unload() {
  if (!was_reached) if_memory_allows([] { warn_if_bypassed(loaded_into != getpid()); });
  if (on_exit(report, nullptr) != 0) report(0, nullptr);
}

}  // namespace

bool start() {
  if (is_forked_child) return false;
  [[maybe_unused]] static const bool started = [] {
    auto reading = std::make_unique<const KnobReading>(read_process_knobs());
    adopt_log_level_and_warn_if_disabled(reading->knobs);
    anchor_paths(reading->knobs);
    if (!reading->knobs.trace_path.empty()) {
      start_trace(place_of(reading->knobs.trace_path), reading->knobs.trace_limit);
    }
    fixed_reading = reading.release();
    if (knobs().check != Check::off) route = make_checker();
    was_reached = true;
    is_active = !knobs().disable;
    return true;
  }();
  return is_active;
}

bool has_started() { return fixed_reading != nullptr; }

const Knobs& knobs() { return fixed_reading.load()->knobs; }

bool hands_out_hooks() try {
  if (fixed_reading != nullptr) return !knobs().disable;
  Knobs so_far = read_knobs(environ).knobs;
  if (so_far.disable) so_far = read_process_knobs().knobs;  // a policy's cap overrules it
  adopt_log_level_and_warn_if_disabled(so_far);
  return !so_far.disable;
} catch (const std::bad_alloc&) {
  return true;  // a hook passes its calls on if we turn out to be disabled
}

void announce() {
  static constinit std::atomic<bool> announced = false;
  if (announced) return;
  const KnobReading& reading = *fixed_reading;
  const auto warnings = reading.fresh_warnings();
  if (announced.exchange(true)) return;
  for (const auto& [knob, message] : reading.bad_values) {
    log(LogLevel::warn, "{}; {}", message,
        knob->is_cap ? "what it caps is refused until it is corrected" : "using the default");
  }
  for (const std::string& warning : warnings) log(LogLevel::warn, "{}", warning);
}

void before_allocation() {
  enum class Stage { untouched, starting, started };
  static constinit std::atomic<Stage> stage = Stage::untouched;
  if (stage == Stage::started) [[likely]] {
    return;
  }
  if (Stage seen = Stage::untouched; stage.compare_exchange_strong(seen, Stage::starting)) {
    try {
      announce();
      if (knobs().stack_depth > 0) start_stacks(knobs().stack_depth);
      if ((knobs().retry > 0 || knobs().spill) && knobs().stack_depth == 0) start_python();
    } catch (const std::bad_alloc&) {
      stage = Stage::untouched;
      throw;
    }
    stand_down_at_fork_and_exit();
    start_helper_if_needed(knobs());
    stage = Stage::started;
  }
  // Not for ever: the thread that is starting may need the loader's lock, and we may hold it.
  const Nanoseconds deadline = now() + (knobs().stack_depth > 0 ? 200 * millisecond : 0);
  while (stage != Stage::started && now() < deadline) sleep_for(100 * microsecond);
}

void note_gpu_use() {
  if (gpu_user.exchange(getpid()) != 0) return;
  pthread_atfork(nullptr, nullptr, [] {
    is_forked_child = true;
    ReentrancyGuard::stay_outside();
    is_active = false;
  });
}

}  // namespace vramshim::process
