// Contexts, and what the driver remembers about each thread.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include "api.h"
#include "device.h"

namespace gpusim {

struct Stream;

// A place in a stream's queue: reached once the work before it is done.
struct Point {
  std::shared_ptr<Stream> stream;
  uint64_t position = 0;
  bool reached() const;
};
using Points = std::vector<Point>;

// Never deleted: a destroyed context stays current to other threads, and its address comes back.
struct Context {
  int device = 0;
  bool primary = false;
  bool alive = false;
  int references = 0;
  unsigned flags = 0;
  uint64_t id = 0;
  std::unique_ptr<Charge> overhead;
  std::shared_ptr<Stream> legacy_stream;
  std::map<uint64_t, std::shared_ptr<Stream>> per_thread_streams;
  std::set<std::shared_ptr<Stream>> busy_streams;
  Points barrier;  // from cuCtxWaitEvent: all later work waits for it
  std::set<uint64_t> peers;

  CUcontext handle() { return reinterpret_cast<CUcontext>(this); }
};

struct Thread {
  uint64_t id = 0;
  bool is_worker = false;
  CUstream null_stream = nullptr;  // what stream 0 means in the call under way
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  std::vector<Context*> stack;
};

Thread& this_thread();
uint64_t next_id();

CUresult current_context(Context*& context);
CUresult find_context(CUcontext handle, Context*& context);  // null means the current one

// What dies with a context. Each is defined beside the objects that it destroys.
void destroy_streams(Context& context);
void destroy_events(const Context& context);
void destroy_allocations(const Context& context);
void destroy_arrays(const Context& context);
void destroy_modules(const Context& context);

}  // namespace gpusim
