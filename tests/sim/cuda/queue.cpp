// Carries out the streams' work. Each busy stream has a worker thread to itself.
#include <pthread.h>

#include <algorithm>
#include <csignal>

#include "lock.h"
#include "pool.h"
#include "stream.h"

namespace gpusim {
namespace {

// Idle workers leave, so that they cannot keep a process alive after its last thread.
constexpr std::chrono::milliseconds kWorkerPatience{200};

auto& unattended = *new std::list<std::shared_ptr<Stream>>;
auto& stream_ready = *new std::condition_variable;
size_t idle_workers = 0;

void drain(const std::shared_ptr<Stream>& stream) {
  while (!stream->queue.empty()) {
    const Stream::Step& step = stream->queue.front();
    wait_for(step.after);
    if (step.work) step.work();
    stream->queue.pop_front();
    ++stream->completed;
    stream->advanced.notify_all();
  }
  stream->context->busy_streams.erase(stream);
}

void* worker(void*) {
  pthread_setname_np(pthread_self(), "gpusim");
  std::unique_lock lock(driver_lock);
  this_thread().is_worker = true;
  while (stream_ready.wait_for(lock, kWorkerPatience, [] { return !unattended.empty(); })) {
    const auto stream = std::move(unattended.front());
    unattended.pop_front();
    --idle_workers;
    drain(stream);
    ++idle_workers;
  }
  --idle_workers;
  return nullptr;
}

void start_worker() {
  sigset_t all, before;  // the program's signals are not for our threads
  sigfillset(&all);
  sigdelset(&all, SIGSEGV);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  if (pthread_create(&thread, nullptr, worker, nullptr) != 0) fatal("cannot start a worker thread");
  pthread_detach(thread);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  ++idle_workers;
}

// The legacy stream and the blocking streams of a context wait for each other.
void add_implied(const Stream& stream, Points& after) {
  Context& context = *stream.context;
  std::erase_if(context.barrier, [](const Point& point) { return point.reached(); });
  after.insert(after.end(), context.barrier.begin(), context.barrier.end());
  if (stream.is_legacy()) {
    for (const auto& other : context.busy_streams) {
      if (other->is_blocking() && !other->is_legacy()) after.push_back(other->tail());
    }
  } else if (stream.is_blocking() && context.legacy_stream &&
             !context.legacy_stream->queue.empty()) {
    after.push_back(context.legacy_stream->tail());
  }
}

}  // namespace

bool Point::reached() const { return stream->completed >= position; }

bool all_reached(const Points& points) {
  return std::all_of(points.begin(), points.end(),
                     [](const Point& point) { return point.reached(); });
}

Point enqueue(Stream& stream, Start start, Work work, Points after) {
  add_implied(stream, after);
  const bool idle = stream.queue.empty();
  if (idle && start == Start::kAtOnceIfIdle && all_reached(after)) {
    if (work) work();
    return stream.tail();
  }
  stream.queue.push_back({std::move(after), std::move(work)});
  ++stream.submitted;
  if (idle) {
    stream.context->busy_streams.insert(stream.shared_from_this());
    unattended.push_back(stream.shared_from_this());
    if (idle_workers < unattended.size()) start_worker();
    stream_ready.notify_one();
  }
  return stream.tail();
}

Points all_work(const Context& context) {
  Points points = context.barrier;
  for (const auto& stream : context.busy_streams) points.push_back(stream->tail());
  return points;
}

Points all_work(Stream& stream) {
  Points points{stream.tail()};
  if (stream.is_legacy()) add_implied(stream, points);
  return points;
}

void wait_for(const Points& points) {
  for (const Point& point : points) {
    std::unique_lock lock(driver_lock, std::adopt_lock);
    point.stream->advanced.wait(lock, [&] { return point.reached(); });
    lock.release();
  }
}

void synchronize_with(const Points& points) {
  wait_for(points);
  trim_pools_to_threshold();
}

}  // namespace gpusim
