// All that the pool needs of a vendor: one context on one device.
#pragma once

#include <array>
#include <atomic>
#include <boost/intrusive/list.hpp>
#include <optional>

#include "base/function_ref.h"
#include "base/mutex.h"
#include "base/spin_lock.h"
#include "pool/context_lock.h"
#include "pool/locks.h"
#include "pool/quirks.h"
#include "pool/stream.h"

namespace vramshim {

// A vendor's own code. Both vendors agree on the numbers of these.
using Status = int;
constexpr Status success = 0;
constexpr Status invalid_value = 1;
constexpr Status out_of_memory = 2;
constexpr Status not_initialised = 3;
constexpr Status not_ready = 600;
constexpr Status not_supported = 801;

using Call = FunctionRef<Status()>;

struct DeviceMemory {
  size_t free = 0;
  size_t total = 0;
};

// What a free does about contexts other than the one that allocated the memory.
enum class OtherContexts { ignored, fenced, awaited };

// What the vendor answers when it is asked which context is current.
using ContextId = uintptr_t;
constexpr ContextId no_context = 0;
constexpr ContextId never_current = UINTPTR_MAX;

class Account;
class Context;
class Fence;
class LentEvents;
struct AllocResult;
struct Refusal;
struct Request;
struct SpareEvents;
struct StreamUseHook
    : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
};

// The fast path records an event after it has cached the block, and with no lock. Meanwhile nobody
// else may use the handle, even if the block is taken again and the event becomes a spare.
enum class Recording : uint8_t { done, under_way, failed };

// Events are reused and never freed.
struct Event {
  Context* context = nullptr;
  SpareEvents* home = nullptr;
  const LentEvents* lender = nullptr;  // only while it is a whole fence, and no mark
  void* handle = nullptr;
  Event* next = nullptr;
  uint64_t mark = 0;        // if not 0, nothing was recorded: it stands for all the context's work
  uint32_t generation = 0;  // of the context
  uint32_t uses = 0;
  std::atomic<Recording> recording = Recording::done;
};

// One thread slot's, so that threads do not contend for them.
struct alignas(cache_line) SpareEvents {
  SpinLock lock;  // nothing is called under it
  Event* first GUARDED_BY(lock) = nullptr;
};

// Never destroyed: it stands for the next context at the same address too.
class Context {
 public:
  Context(const Quirks& quirks, ContextLock& device_lock, ContextId id = never_current)
      : quirks(quirks), lock(device_lock), id(id) {}
  virtual ~Context();

  const Quirks& quirks;
  // The callers of the evictions and event calls hold it. The other methods take it themselves.
  ContextLock& lock;
  const ContextId id;
  std::atomic<bool> is_alive = true;

  // Gives back a cached block, in a way that no capture objects to.
  virtual Status evict(Address base, Kind kind) UNDER_NO_LOCK = 0;
  // The same for an idle block, without waiting for running work if the vendor has a way.
  virtual Status evict_beside_work(Address base, Kind kind, size_t /*bytes*/) UNDER_NO_LOCK {
    return evict(base, kind);
  }
  virtual std::optional<DeviceMemory> memory() UNDER_NO_LOCK = 0;

  // Creates the event if `event` is null.
  virtual Status record_event(void*& event, void* stream) UNDER_NO_LOCK = 0;
  // In a mode that no capture objects to.
  virtual Status query_event(void* event) UNDER_NO_LOCK = 0;
  // Extends `fence` over all work queued so far. False if that cannot be done without waiting.
  virtual bool fence_all_streams(Fence& fence) UNDER_NO_LOCK = 0;

  // Whether all work was done at some moment during the call. Neither waits for any, and both are
  // false during a capture.
  virtual bool is_idle() UNDER_NO_LOCK { return true; }
  virtual bool can_evict_without_waiting(Kind /*kind*/) UNDER_NO_LOCK { return true; }

  // Null if the stream is not valid.
  virtual Context* context_of(Stream /*stream*/) UNDER_NO_LOCK { return this; }
  virtual bool is_capturing(Stream /*stream*/) UNDER_NO_LOCK { return false; }
  // Leaves the vendor's last error as a call that succeeds would.
  virtual void note_success() UNDER_NO_LOCK {}
  virtual OtherContexts other_contexts_rule(Kind /*kind*/) { return OtherContexts::ignored; }
  // Visits the vendor's other live contexts, while `holds`.
  virtual bool all_others(FunctionRef<bool(Context&)> /*holds*/) { return true; }
  virtual bool wait_may_end_early() { return false; }
  // Whether one more fence_all_streams, to make up for that, is worth what it costs.
  virtual bool can_afford_fence() { return true; }

  // The vendor's own pools and graphs on this device, or its pools on the host.
  virtual size_t vendor_reserved(bool /*on_host*/) UNDER_NO_LOCK { return 0; }
  // Null stands for the memory of graphs.
  virtual size_t vendor_idle(void* /*vendor_pool*/) UNDER_NO_LOCK { return 0; }
  virtual Status free_to_vendor_pool(Address /*base*/, StreamId /*stream*/) UNDER_NO_LOCK {
    return success;
  }
  // Makes the program's own free of such memory.
  virtual Status pass_free_to_vendor_pool(Address /*base*/, bool /*on_host*/,
                                          Call call) UNDER_NO_LOCK {
    return call();
  }
  virtual void trim_vendor_pools(bool /*on_host*/) UNDER_NO_LOCK {}
  // What to charge for this process's contexts and modules on the device, or for the pinned memory
  // that it has spilled to.
  virtual size_t overhead(bool /*on_host*/) UNDER_NO_LOCK { return 0; }

  // The last step before a device's refusal: serves the request from host memory, or adds to the
  // refusal why it did not.
  virtual Status spill(const Request& /*request*/, AllocResult& /*result*/,
                       Refusal& /*refusal*/) UNDER_NO_LOCK {
    return out_of_memory;
  }
  // Needed only if it spills.
  virtual Account* device_account() { return nullptr; }

  // Waits for all work queued so far.
  Status wait() UNDER_NO_LOCK {
    const auto use = lock.use();
    const uint64_t marks = marks_;
    const Status status = synchronize();
    if (status == success) note_waited(marks);
    return status;
  }

  // Its events are gone and its work is over.
  void note_destroyed();
  // For a vendor whose events would outlive that. The caller is about to end the context.
  void destroy_spare_events(FunctionRef<void(void* event)> destroy) UNDER_NO_LOCK;
  uint32_t generation() const { return generation_; }

 private:
  friend class Fence;
  friend class LentEvents;
  friend class StreamUse;

  virtual Status synchronize() = 0;
  void note_waited(uint64_t marks);
  Event* take_event();
  static void recycle(Event* event);

  std::atomic<uint64_t> marks_ = 0;
  std::atomic<uint64_t> waited_marks_ = 0;
  std::atomic<uint32_t> generation_ = 0;
  std::array<SpareEvents, thread_slots> spare_events_;
  Event placeholder_{.context = this, .mark = UINT64_MAX};  // shared, and never changed
  Mutex uses_mutex_;  // also keeps their streams alive while events are recorded on them
  boost::intrusive::list<StreamUseHook, boost::intrusive::constant_time_size<false>> open_uses_
      GUARDED_BY(uses_mutex_);
};

}  // namespace vramshim
