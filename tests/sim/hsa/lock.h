// The simulator's locks. None is taken under another, the caller's code never runs under one, and
// fork() takes them all so that a child finds them free.
#pragma once

namespace sim {

enum class Lock {
  kEntries,  // the table of call counts and injected failures
  kMemory,   // heaps, allocations and mappings
  kSignals,  // each signal's watchers, and the spare signals
  kWorkers,  // job lists; the one exception: it may be taken under kSignals
  kCount
};

class Hold {
 public:
  explicit Hold(Lock lock);
  ~Hold();
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;

 private:
  Lock lock_;
};

// Changes in the child of a fork, where the parent's threads are gone.
unsigned fork_generation();

// The one T, never destroyed: HIP calls HSA from its exit handlers.
template <class T>
T& forever() {
  static T& object = *new T();
  return object;
}

}  // namespace sim
