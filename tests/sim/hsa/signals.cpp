#include "signals.h"

#include <hsa/amd_hsa_signal.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>
#include "extensions.h"

#include <climits>
#include <ctime>
#include <vector>

#include "entry.h"
#include "lock.h"

namespace sim {
namespace {

constexpr uint64_t kSecond = 1'000'000'000;

struct Condition {
  hsa_signal_condition_t kind;
  int64_t operand;

  bool holds(int64_t value) const {
    if (kind == HSA_SIGNAL_CONDITION_EQ) return value == operand;
    if (kind == HSA_SIGNAL_CONDITION_NE) return value != operand;
    return kind == HSA_SIGNAL_CONDITION_LT ? value < operand : value >= operand;
  }
};

struct Watcher {
  Condition condition;
  Lane* lane;
  Job job;
};

struct Signal {
  amd_signal_t abi{};                // first: a handle points at it
  std::atomic<uint32_t> changes{0};  // the futex word
  std::atomic<int> sleepers{0};
  std::vector<Watcher> watchers;  // each fires once
  Watcher doorbell{};             // fires at every change

  int64_t value() const { return __atomic_load_n(&abi.value, __ATOMIC_ACQUIRE); }
};

// Signals are recycled, never freed: their owner may destroy one that a waiter still reads.
struct Signals {
  std::deque<Signal> all;
  std::vector<Signal*> spare;
};

Signal& get(hsa_signal_t signal) { return *from_handle<Signal>(signal); }

hsa_signal_t create(int64_t value) {
  const Hold hold(Lock::kSignals);
  auto& signals = forever<Signals>();
  if (signals.spare.empty()) signals.spare.push_back(&signals.all.emplace_back());
  Signal* signal = signals.spare.back();
  signals.spare.pop_back();
  signal->abi.kind = AMD_SIGNAL_KIND_USER;
  __atomic_store_n(&signal->abi.value, value, __ATOMIC_RELEASE);
  return {address_of(signal)};
}

void fire_locked(Signal& signal) {
  std::erase_if(signal.watchers, [&](Watcher& watcher) {
    if (!watcher.condition.holds(signal.value())) return false;
    watcher.lane->post(std::move(watcher.job));
    return true;
  });
}

enum class Change { kStore, kAdd };

void change(Signal& signal, Change how, int64_t operand) {
  {
    const Hold hold(Lock::kSignals);
    const int64_t value = how == Change::kAdd ? signal.value() + operand : operand;
    __atomic_store_n(&signal.abi.value, value, __ATOMIC_RELEASE);
    if (signal.doorbell.lane != nullptr) signal.doorbell.lane->post(signal.doorbell.job);
    fire_locked(signal);
  }
  ++signal.changes;
  if (signal.sleepers > 0) syscall(SYS_futex, &signal.changes, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void watch(Signal& signal, Watcher watcher) {
  const Hold hold(Lock::kSignals);
  signal.watchers.push_back(std::move(watcher));
  fire_locked(signal);
}

int64_t wait(Signal& signal, Condition condition, uint64_t timeout) {
  for (const uint64_t start = now();;) {
    const uint32_t seen = signal.changes;
    const int64_t value = signal.value();
    const uint64_t waited = now() - start;
    if (condition.holds(value) || waited >= timeout) return value;
    const timespec nap{0, static_cast<long>(std::min(timeout - waited, kSecond - 1))};
    ++signal.sleepers;
    syscall(SYS_futex, &signal.changes, FUTEX_WAIT_PRIVATE, seen, &nap);
    --signal.sleepers;
  }
}

// Handlers run in order, one at a time, as in ROCr. The exception is one that fires before its
// signal is zero, which is how HIP runs a program's callback: it gets a thread of its own, so that
// a callback that blocks holds up no other stream.
void add_handler(Signal& signal, Condition condition, hsa_amd_signal_handler handler, void* arg) {
  static Lane& lane = *new Lane;
  const Job call = [=, &signal] {
    if (handler(signal.value(), arg)) add_handler(signal, condition, handler, arg);
  };
  const Job call_aside = [call] { run_in_background(call); };
  watch(signal, {condition, &lane, condition.holds(1) ? call_aside : call});
}

template <class Times>
hsa_status_t read_times(hsa_signal_t signal, Times* times) {
  times->start = __atomic_load_n(&get(signal).abi.start_ts, __ATOMIC_RELAXED);
  times->end = __atomic_load_n(&get(signal).abi.end_ts, __ATOMIC_RELAXED);
  return HSA_STATUS_SUCCESS;
}

}  // namespace

uint64_t now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

hsa_signal_t create_doorbell(Lane& lane, Job job) {
  const hsa_signal_t signal = create(0);
  const Hold hold(Lock::kSignals);
  get(signal).doorbell = {{}, &lane, std::move(job)};
  return signal;
}

void destroy_signal(hsa_signal_t signal) {
  const Hold hold(Lock::kSignals);
  get(signal).watchers.clear();
  get(signal).doorbell = {};
  forever<Signals>().spare.push_back(&get(signal));
}

void wait_for_zero(hsa_signal_t signal) {
  wait(get(signal), {HSA_SIGNAL_CONDITION_EQ, 0}, UINT64_MAX);
}

void post_at_zero(hsa_signal_t signal, Lane& lane, Job job) {
  watch(get(signal), {{HSA_SIGNAL_CONDITION_EQ, 0}, &lane, std::move(job)});
}

void complete(hsa_signal_t signal, uint64_t started) {
  if (signal.handle == 0) return;
  __atomic_store_n(&get(signal).abi.start_ts, started, __ATOMIC_RELAXED);
  __atomic_store_n(&get(signal).abi.end_ts, now(), __ATOMIC_RELAXED);
  change(get(signal), Change::kAdd, -1);
}

}  // namespace sim

using namespace sim;

hsa_status_t hsa_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t*,
                               hsa_signal_t* signal) {
  SIM_ENTER();
  return put(signal, create(value));
}

hsa_status_t hsa_amd_signal_create(hsa_signal_value_t value, uint32_t, const hsa_agent_t*, uint64_t,
                                   hsa_signal_t* signal) {
  SIM_ENTER();
  return put(signal, create(value));
}

hsa_status_t hsa_signal_destroy(hsa_signal_t signal) {
  SIM_ENTER();
  if (signal.handle == 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  destroy_signal(signal);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_signal_value_pointer(hsa_signal_t signal, volatile hsa_signal_value_t** out) {
  SIM_ENTER();
  *out = &get(signal).abi.value;
  return HSA_STATUS_SUCCESS;
}

hsa_signal_value_t hsa_signal_load_relaxed(hsa_signal_t signal) {
  SIM_COUNT();
  return get(signal).value();
}

void hsa_signal_silent_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  SIM_COUNT();
  __atomic_store_n(&get(signal).abi.value, value, __ATOMIC_RELEASE);
}

void hsa_signal_store_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  SIM_COUNT();
  change(get(signal), Change::kStore, value);
}

void hsa_signal_store_screlease(hsa_signal_t signal, hsa_signal_value_t value) {
  SIM_COUNT();
  change(get(signal), Change::kStore, value);
}

void hsa_signal_add_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  SIM_COUNT();
  change(get(signal), Change::kAdd, value);
}

void hsa_signal_subtract_relaxed(hsa_signal_t signal, hsa_signal_value_t value) {
  SIM_COUNT();
  change(get(signal), Change::kAdd, -value);
}

hsa_signal_value_t hsa_signal_wait_scacquire(hsa_signal_t signal, hsa_signal_condition_t kind,
                                             hsa_signal_value_t operand, uint64_t timeout,
                                             hsa_wait_state_t) {
  SIM_COUNT();
  return wait(get(signal), {kind, operand}, timeout);
}

hsa_status_t hsa_amd_signal_async_handler(hsa_signal_t signal, hsa_signal_condition_t kind,
                                          hsa_signal_value_t operand,
                                          hsa_amd_signal_handler handler, void* arg) {
  SIM_ENTER();
  add_handler(get(signal), {kind, operand}, handler, arg);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_profiling_get_dispatch_time(hsa_agent_t, hsa_signal_t signal,
                                                 hsa_amd_profiling_dispatch_time_t* times) {
  SIM_ENTER();
  return read_times(signal, times);
}

hsa_status_t hsa_amd_profiling_get_async_copy_time(hsa_signal_t signal,
                                                   hsa_amd_profiling_async_copy_time_t* times) {
  SIM_ENTER();
  return read_times(signal, times);
}
