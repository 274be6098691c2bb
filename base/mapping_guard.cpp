#include "base/mapping_guard.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>

#include "base/errno_guard.h"

namespace vramshim {

struct GuardedMapping {
  std::atomic<bool> is_taken = false;
  std::atomic<uintptr_t> start = 0;
  std::atomic<size_t> bytes = 0;  // set last, and cleared first
  pid_t process = 0;              // a forked child may have other memory there
  MappingGuard::Repair repair = nullptr;
  void* owner = nullptr;
  bool* was_replaced = nullptr;
};

namespace {

// A trace, a group and a user's cap need one each. Others are mapped for a moment.
constinit std::array<GuardedMapping, 16> guarded_mappings;
constinit struct sigaction previous_action{};

bool recover_from_fault(void* address) {
  const ErrnoGuard errno_guard;
  for (const GuardedMapping& mapping : guarded_mappings) {
    const size_t bytes = mapping.bytes;
    const uintptr_t start = mapping.start;
    if (reinterpret_cast<uintptr_t>(address) - start >= bytes || mapping.process != getpid())
      continue;
    if (mapping.repair != nullptr && mapping.repair(mapping.owner, address)) return true;
    __atomic_store_n(mapping.was_replaced, true, __ATOMIC_RELAXED);
    return mmap(reinterpret_cast<void*>(start), bytes, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) != MAP_FAILED;
  }
  return false;
}

// Does what the kernel would have done.
void pass_to_previous(int signal, siginfo_t* details, void* context) {
  const struct sigaction& action = previous_action;
  const bool will_recur =
      details->si_code > 0 && details->si_code != BUS_MCEERR_AO && details->si_code != SI_KERNEL;
  if (action.sa_handler == SIG_IGN && !will_recur) return;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN) {
    std::signal(signal, SIG_DFL);
    if (!will_recur) raise(signal);
    return;
  }
  if ((action.sa_flags & SA_RESETHAND) != 0) std::signal(signal, SIG_DFL);
  sigset_t mask = action.sa_mask;
  if ((action.sa_flags & SA_NODEFER) == 0) sigaddset(&mask, signal);
  pthread_sigmask(SIG_BLOCK, &mask, nullptr);
  if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(signal, details, context);
  } else {
    action.sa_handler(signal);
  }
}

void on_bus_error(int signal, siginfo_t* details, void* context) {
  if (details->si_code == BUS_ADRERR && recover_from_fault(details->si_addr)) return;
  pass_to_previous(signal, details, context);
}

bool install_bus_handler() {
  sigaction(SIGBUS, nullptr, &previous_action);
  const bool is_handled =
      previous_action.sa_handler != SIG_DFL && previous_action.sa_handler != SIG_IGN;
  struct sigaction ours{};
  ours.sa_sigaction = on_bus_error;
  // Not deferred, since the file may be cut again during a repair.
  ours.sa_flags = SA_SIGINFO | SA_NODEFER |
                  ((is_handled ? previous_action.sa_flags : ~0) & (SA_ONSTACK | SA_RESTART));
  return sigaction(SIGBUS, &ours, nullptr) == 0;
}

}  // namespace

MappingGuard::MappingGuard(void* start, size_t bytes, Repair repair, void* owner) {
  [[maybe_unused]] static const bool is_installed = install_bus_handler();
  for (GuardedMapping& slot : guarded_mappings) {
    if (slot.is_taken.exchange(true)) continue;
    slot.start = reinterpret_cast<uintptr_t>(start);
    slot.process = getpid();
    slot.repair = repair;
    slot.owner = owner;
    slot.was_replaced = &was_replaced_;
    slot.bytes = bytes;
    slot_ = &slot;
    return;
  }
}

BusErrorsUnblocked::BusErrorsUnblocked() {
  sigset_t bus_error;
  sigemptyset(&bus_error);
  sigaddset(&bus_error, SIGBUS);
  pthread_sigmask(SIG_UNBLOCK, &bus_error, &before_);
}

void MappingGuard::stand_down() {
  if (slot_ == nullptr) return;
  slot_->bytes = 0;
  slot_->is_taken = false;
  slot_ = nullptr;
}

}  // namespace vramshim
