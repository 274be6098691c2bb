#include "shim/core/background.h"

#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/errno_guard.h"
#include "base/log.h"
#include "base/mapping_guard.h"
#include "base/reentrancy_guard.h"
#include "shim/core/process.h"
#include "tracker/group/membership.h"

namespace vramshim {
namespace {

struct ListedPool {
  Pool& pool;
  Context* device;
  const ListedPool* next;
};
constinit std::atomic<const ListedPool*> newest_listed = nullptr;

constinit std::atomic<int> pauses = 0;
constinit std::atomic<int> threads_working = 0;
constinit std::atomic<nlink_t> own_threads = 0;

void pause_background(Nanoseconds patience) {
  if (!process::is_active) return;  // a forked child has no thread of ours
  ++pauses;
  for (const Nanoseconds deadline = now() + patience; threads_working > 0 && now() < deadline;) {
    sleep_for(100 * microsecond);
  }
}

void resume_background() {
  if (!process::is_active) return;
  --pauses;
  Membership::doorbell().ring();
}

void* run_background(void* run) {
  pthread_setname_np(pthread_self(), "vramshim");
  const ReentrancyGuard inside;
  const BusErrorsUnblocked unblocked;
  ++own_threads;
  reinterpret_cast<void (*)()>(run)();
  --own_threads;
  return nullptr;
}

}  // namespace

void list_for_background(Pool& pool, Context* device) {
  auto* listed = new ListedPool{pool, device, newest_listed};
  while (!newest_listed.compare_exchange_weak(listed->next, listed)) {
  }
}

void for_each_listed_pool(FunctionRef<void(Pool&, Context*)> visit) {
  for (const ListedPool* listed = newest_listed; listed != nullptr; listed = listed->next) {
    visit(listed->pool, listed->device);
  }
}

void stand_down_at_fork_and_exit() {
  std::atexit([] { pause_background(second); });
  pthread_atfork([] { pause_background(50 * millisecond); }, resume_background, nullptr);
}

bool start_background_thread(void (*run)()) {
  const ErrnoGuard errno_guard;
  sigset_t all_signals;
  sigset_t program_mask;
  sigfillset(&all_signals);
  pthread_sigmask(SIG_SETMASK, &all_signals, &program_mask);
  pthread_t thread{};
  const int error = pthread_create(&thread, nullptr, run_background, reinterpret_cast<void*>(run));
  pthread_sigmask(SIG_SETMASK, &program_mask, nullptr);
  if (error == 0) return pthread_detach(thread) == 0;

  static constinit std::atomic<bool> warned = false;
  if (warned.exchange(true)) return false;
  log(LogLevel::warn, "cannot start a thread ({}): idle blocks will stay while the program sleeps",
      std::strerror(error));
  return false;
}

// It opens nothing, since a program may count on the number that its next descriptor gets.
bool program_has_ended() {
  const nlink_t ours = own_threads;
  // The folder has two links of its own, and one for the main thread even once that has ended.
  struct stat tasks{};
  if (stat("/proc/self/task", &tasks) != 0 || tasks.st_nlink != ours + 3) return false;
  char first = 0;
  return readlink("/proc/self/exe", &first, 1) < 0 && errno == ENOENT && own_threads == ours;
}

BackgroundWork::BackgroundWork() { ++threads_working; }
BackgroundWork::~BackgroundWork() { --threads_working; }
BackgroundWork::operator bool() const { return pauses == 0; }

}  // namespace vramshim
