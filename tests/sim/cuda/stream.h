// Streams: queues of work that worker threads carry out in order.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>

#include "context.h"

namespace gpusim {

struct Capture;

// Runs with the lock held. Only a host function lets go of it.
using Work = std::function<void()>;

// For each stream of a capture, how many of its nodes lie behind us.
using Progress = std::map<uint64_t, uint64_t>;

struct Stream : std::enable_shared_from_this<Stream> {
  struct Step {
    Points after;
    Work work;
  };

  Context* context = nullptr;
  uint64_t id = next_id();
  unsigned flags = 0;
  int priority = 0;

  std::list<Step> queue;  // the first step is the one under way
  uint64_t submitted = 0, completed = 0;
  std::condition_variable advanced;

  std::shared_ptr<Capture> capture;
  Progress captured;

  bool is_legacy() const { return context->legacy_stream.get() == this; }
  bool is_blocking() const { return (flags & CU_STREAM_NON_BLOCKING) == 0; }
  Point tail() { return {shared_from_this(), submitted}; }
};

CUresult find_stream(CUstream handle, std::shared_ptr<Stream>& stream);

enum class Start {
  kOnWorker,
  kAtOnceIfIdle,  // on the calling thread, if nothing is in its way
};

// Queues `work`, which may be empty, behind `after` and behind whatever the stream implies.
Point enqueue(Stream& stream, Start start, Work work, Points after = {});

Points all_work(const Context& context);
Points all_work(Stream& stream);  // for the legacy stream, that of blocking streams too
bool all_reached(const Points& points);

// Both let go of the lock. The second is the program's own wait, at which pools shed memory.
void wait_for(const Points& points);
void synchronize_with(const Points& points);

}  // namespace gpusim
