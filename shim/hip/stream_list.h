// The streams that an event on HIP's null stream does not cover.
#pragma once

#include <algorithm>
#include <mutex>
#include <vector>

#include "shim/core/driver.h"

namespace vramshim::hip {

class StreamList {
 public:
  void add(const DeviceContext* context, void* stream) {
    const std::lock_guard lock(mutex_);
    streams_.push_back({context, stream});
  }

  // While the runtime waits for the stream's work, it can be neither fenced nor ignored.
  Status destroy(void* stream, Call vendor_call) {
    std::unique_lock lock(mutex_);
    if (std::erase_if(streams_, [&](const Entry& entry) { return entry.stream == stream; }) == 0) {
      lock.unlock();
      return vendor_call();
    }
    ++being_destroyed_;
    lock.unlock();
    const Status status = vendor_call();
    lock.lock();
    --being_destroyed_;
    return status;
  }

  void forget(const DeviceContext* context) {
    const std::lock_guard lock(mutex_);
    std::erase_if(streams_, [&](const Entry& entry) { return entry.context == context; });
  }

  bool fence_each(const DeviceContext* context, FunctionRef<bool(void*)> fence) {
    const std::lock_guard lock(mutex_);
    return being_destroyed_ == 0 && std::ranges::all_of(streams_, [&](const Entry& entry) {
             return entry.context != context || fence(entry.stream);
           });
  }

 private:
  struct Entry {
    const DeviceContext* context;
    void* stream;
  };

  std::mutex mutex_;  // guards these, and keeps streams alive while events are recorded on them
  std::vector<Entry> streams_;
  int being_destroyed_ = 0;
};

}  // namespace vramshim::hip
