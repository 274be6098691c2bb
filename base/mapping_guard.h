// Anyone can cut a file short while we have it mapped, and our next access is then a SIGBUS.
#pragma once

#include <csignal>
#include <cstddef>

namespace vramshim {

// Catches the faults in one shared mapping, while it lives. The handler is installed with the first
// guard and never again, and passes every other SIGBUS to the one that it found.
class MappingGuard {
 public:
  // Runs in the handler. True if the access can now succeed.
  using Repair = bool (*)(void* owner, void* address);

  // If there is no repair, or it fails, private zeros take the place of the whole mapping.
  MappingGuard(void* start, size_t bytes, Repair repair = nullptr, void* owner = nullptr);
  MappingGuard(const MappingGuard&) = delete;
  ~MappingGuard() { stand_down(); }

  void stand_down();
  bool was_replaced() const { return __atomic_load_n(&was_replaced_, __ATOMIC_RELAXED); }

 private:
  bool was_replaced_ = false;
  struct GuardedMapping* slot_ = nullptr;
};

// A fault is fatal to a thread that blocks SIGBUS. While one of these lives, this thread does not.
class BusErrorsUnblocked {
 public:
  BusErrorsUnblocked();
  BusErrorsUnblocked(const BusErrorsUnblocked&) = delete;
  ~BusErrorsUnblocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_;
};

}  // namespace vramshim
