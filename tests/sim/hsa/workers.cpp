#include "workers.h"

#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <csignal>

#include "../control.h"
#include "entry.h"
#include "lock.h"

namespace sim {
namespace {

struct Workers {
  std::deque<Job> jobs;
  sem_t posted{};
  int idle = 0;
  int busy = 0;
  unsigned generation = 0;
};

Job take(std::deque<Job>& jobs) {
  Job job = std::move(jobs.front());
  jobs.pop_front();
  return job;
}

void* work(void* /*unused*/) {
  pthread_setname_np(pthread_self(), "gpusim");
  auto& workers = forever<Workers>();
  for (;;) {
    if (sem_wait(&workers.posted) != 0) continue;
    Job job;
    {
      const Hold hold(Lock::kWorkers);
      job = take(workers.jobs);
    }
    job();
    const Hold hold(Lock::kWorkers);
    ++workers.idle;
    --workers.busy;
  }
}

void start_thread() {
  // The program's own threads receive its signals; faults stay deliverable.
  sigset_t blocked;
  sigset_t before;
  sigfillset(&blocked);
  for (const int fault : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  pthread_t thread;
  if (pthread_create(&thread, nullptr, work, nullptr) != 0) die("cannot start a thread");
  pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void start_locked(Job job) {
  auto& workers = forever<Workers>();
  if (workers.generation != fork_generation()) {
    workers.generation = fork_generation();
    workers.jobs.clear();
    workers.idle = workers.busy = 0;
    sem_init(&workers.posted, 0, 0);
  }
  workers.jobs.push_back(std::move(job));
  ++workers.busy;
  if (workers.idle > 0) {
    --workers.idle;
  } else {
    start_thread();
  }
  sem_post(&workers.posted);
}

bool is_at_rest() {
  const Hold hold(Lock::kWorkers);
  const auto& workers = forever<Workers>();
  return workers.busy == 0 || workers.generation != fork_generation();
}

}  // namespace

void run_in_background(Job job) {
  const Hold hold(Lock::kWorkers);
  start_locked(std::move(job));
}

void Lane::post(Job job) {
  const Hold hold(Lock::kWorkers);
  jobs_.push_back(std::move(job));
  if (running_in_ == fork_generation()) return;
  running_in_ = fork_generation();
  start_locked([this] { drain(); });
}

void Lane::drain() {
  for (;;) {
    Job job;
    {
      const Hold hold(Lock::kWorkers);
      if (jobs_.empty()) {
        running_in_ = 0;
        return;
      }
      job = take(jobs_);
    }
    job();
  }
}

}  // namespace sim

void gpusim_await_rest(int milliseconds) {
  while (!sim::is_at_rest() && milliseconds-- > 0) usleep(1000);
}
