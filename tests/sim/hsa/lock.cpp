#include "lock.h"

#include <pthread.h>

namespace sim {
namespace {

struct Mutex {
  pthread_mutex_t raw = PTHREAD_MUTEX_INITIALIZER;
};

constinit Mutex mutexes[static_cast<int>(Lock::kCount)];
unsigned generation = 1;

void lock_all() {
  for (Mutex& mutex : mutexes) pthread_mutex_lock(&mutex.raw);
}

void unlock_all() {
  for (Mutex& mutex : mutexes) pthread_mutex_unlock(&mutex.raw);
}

__attribute__((constructor)) void prepare_for_forks() {
  pthread_atfork(lock_all, unlock_all, [] {
    ++generation;
    unlock_all();
  });
}

}  // namespace

Hold::Hold(Lock lock) : lock_(lock) { pthread_mutex_lock(&mutexes[static_cast<int>(lock)].raw); }

Hold::~Hold() { pthread_mutex_unlock(&mutexes[static_cast<int>(lock_)].raw); }

unsigned fork_generation() { return generation; }

}  // namespace sim
