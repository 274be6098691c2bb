// Threads, each on its own stream. A round is a stretch of time, so that all work throughout it.
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <vector>

#include "device.h"
#include "workload.h"

namespace {

using Batch = std::array<Block, 16>;

void allocate_batch(Batch& batch, CUstream stream) {
  for (size_t i = 0; i < batch.size(); ++i) batch[i].allocate(size_t{1024} << (i % 4), stream);
}

void free_batch(Batch& batch, CUstream stream) {
  for (Block& block : batch) block.free(stream);
}

// Batches on their way from one thread to the next.
struct Queue {
  std::array<Batch, 32> batches;
  alignas(128) std::atomic<size_t> pushed = 0;
  alignas(128) std::atomic<size_t> popped = 0;

  bool allocate(CUstream stream) {
    if (pushed - popped == batches.size()) return false;
    allocate_batch(batches[pushed % batches.size()], stream);
    ++pushed;
    return true;
  }

  bool free(CUstream stream) {
    if (pushed == popped) return false;
    free_batch(batches[popped % batches.size()], stream);
    ++popped;
    return true;
  }
};

class Threads : public Workload {
 public:
  Threads(size_t count, bool hands_off) : workers_(count) {
    pthread_barrier_init(&barrier_, nullptr, count + 1);
    for (size_t i = 0; i < count; ++i) {
      Worker& worker = workers_[i];
      worker.team = this;
      if (hands_off) worker.outbox = &workers_[(i + 1) % count].inbox;
      check(pthread_create(&worker.thread, nullptr, work, &worker), "pthread_create");
    }
  }

  ~Threads() override {
    is_finished_ = true;
    meet();
    for (Worker& worker : workers_) {
      pthread_join(worker.thread, nullptr);
      while (worker.inbox.free(worker.stream)) {
      }
    }
    pthread_barrier_destroy(&barrier_);
  }

  size_t round() override {
    is_running_ = true;
    meet();
    usleep(20'000);
    is_running_ = false;
    meet();
    size_t batches = 0;
    for (const Worker& worker : workers_) batches += worker.batches;
    return batches * Batch().size();
  }

  size_t warm_rounds() const override { return 2; }

 private:
  struct Worker {
    Threads* team = nullptr;
    pthread_t thread{};
    CUstream stream = new_stream();
    size_t batches = 0;       // allocated or freed in the last round
    Queue* outbox = nullptr;  // null if it frees its own blocks
    Queue inbox;

    size_t step() {
      if (outbox == nullptr) {
        Batch batch;
        allocate_batch(batch, stream);
        free_batch(batch, stream);
        return 2;
      }
      const size_t allocated = outbox->allocate(stream), freed = inbox.free(stream);
      if (allocated + freed == 0) sched_yield();
      return allocated + freed;
    }
  };

  static void* work(void* argument) {
    Worker& worker = *static_cast<Worker*>(argument);
    Threads& team = *worker.team;
    make_context_current();
    for (team.meet(); !team.is_finished_; team.meet()) {
      worker.batches = 0;
      do {
        worker.batches += worker.step();
      } while (team.is_running_);
      team.meet();
    }
    return nullptr;
  }

  void meet() { pthread_barrier_wait(&barrier_); }

  std::vector<Worker> workers_;
  pthread_barrier_t barrier_{};
  std::atomic<bool> is_running_ = false, is_finished_ = false;
};

}  // namespace

std::unique_ptr<Workload> make_threads(size_t count, bool hands_off) {
  return std::make_unique<Threads>(count, hands_off);
}
