// A device for the model test. It reuses addresses at once, and its streams have work that
// finishes only when told to, or waited for.
#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>

#include "pool/fast_free.h"
#include "pool/fast_hit.h"
#include "pool/fast_pass.h"
#include "pool/sizing.h"
#include "tests/unit/host_memory.h"

namespace vramshim::fake {

constexpr Status injected_failure = 999;
constexpr size_t streams = 3;
constexpr Quirks quirks{.rounding = cuda_rounding, .pool_joins_frees = true};

// How much work each stream has been given, or has done.
using Progress = std::array<uint64_t, streams>;

inline Stream stream_at(size_t index) { return Stream(reinterpret_cast<void*>(index * 8)); }

enum class CallType { memory, wait, event };

struct Allocation {
  size_t size = 0;
  const vramshim::Context* owner = nullptr;
  Kind kind = Kind::device;
  bool is_on_host = false;
};

struct Device {
  static constexpr size_t total = 96 * MiB;

  std::map<Address, Allocation> allocations;
  size_t held = 0;
  size_t in_vendor_pool = 0;
  size_t on_host = 0;
  Pool* pool = nullptr;
  Pool* spill_pool = nullptr;
  // Called at the start of each call. False makes it fail.
  std::function<bool(const vramshim::Context&, CallType)> on_call = [](auto&, auto) {
    return true;
  };
  const char* misuse = nullptr;

  Status allocate(const Context& owner, Kind kind, size_t bytes, Address& base,
                  bool is_on_host = false) {
    const host_memory::Plenty plenty;
    if (!on_call(owner, CallType::memory)) return injected_failure;
    const size_t size = is_on_host ? bytes : cuda_rounding.up(bytes);
    if (!is_on_host && held + size > total) return out_of_memory;
    base = GiB;
    for (const auto& [start, allocation] : allocations) {
      if (base + size <= start) break;
      base = start + allocation.size;
    }
    allocations[base] = {size, &owner, kind, is_on_host};
    (is_on_host ? on_host : held) += size;
    if (kind == Kind::vendor_pool) in_vendor_pool += size;
    return success;
  }

  auto release(std::map<Address, Allocation>::iterator allocation) {
    (allocation->second.is_on_host ? on_host : held) -= allocation->second.size;
    if (allocation->second.kind == Kind::vendor_pool) in_vendor_pool -= allocation->second.size;
    return allocations.erase(allocation);
  }
};

class Context final : public vramshim::Context {
 public:
  Context(Device& device, ContextLock& lock, ContextId id)
      : vramshim::Context(fake::quirks, lock, id), device_(device) {}

  Progress queued{};
  Progress done{};
  int readings = 0;
  Context* peer = nullptr;
  bool needs_events_to_wait = false;

  bool wait_may_end_early() override { return needs_events_to_wait; }
  bool all_others(FunctionRef<bool(vramshim::Context&)> holds) override {
    return peer == nullptr || holds(*peer);
  }

  Status evict(Address base, Kind /*kind*/) override {
    const host_memory::Plenty plenty;
    if (!device_.on_call(*this, CallType::memory)) return injected_failure;
    const auto found = device_.allocations.find(base);
    if (found == device_.allocations.end() || found->second.owner != this) {
      device_.misuse = "a free of what the context does not have";
      return invalid_value;
    }
    done = queued;
    device_.release(found);
    return success;
  }

  Status spill(const Request& request, AllocResult& result, Refusal& /*refusal*/) override {
    if (!request.may_spill) return out_of_memory;
    const auto obtain = [&](size_t bytes, AllocResult& made) {
      return device_.allocate(*this, Kind::device, bytes, made.base, true);
    };
    return device_.spill_pool->allocate(spill_request(request, *this, obtain), result);
  }
  Account* device_account() override { return &device_.pool->account; }

  std::optional<DeviceMemory> memory() override {
    return DeviceMemory{Device::total - device_.held, Device::total};
  }
  size_t vendor_reserved(bool /*on_host*/) override { return ++readings, device_.in_vendor_pool; }
  Status free_to_vendor_pool(Address base, StreamId /*stream*/) override {
    device_.release(device_.allocations.find(base));
    return success;
  }

  struct Mark {
    Context* context = nullptr;
    Progress work{};
    uint32_t generation = 0;
  };

  Status record_event(void*& event, void* stream) override {
    Progress work{};
    const auto index = reinterpret_cast<size_t>(stream) / 8;
    work[index] = queued[index];
    return record(event, work);
  }
  Status record_all(void*& event) { return record(event, queued); }

  // Work gets on a little with each query, so that a loop which polls comes to an end. The answer
  // is as it was when the call began.
  Status query_event(void* event) override {
    const host_memory::Plenty plenty;
    const Mark mark = *static_cast<Mark*>(event);
    if (mark.generation != generation()) device_.misuse = "a query of an ended context's event";
    bool is_done = true;
    for (size_t stream = 0; stream < streams; ++stream) {
      if (done[stream] >= mark.work[stream]) continue;
      is_done = false;
      ++done[stream];
    }
    if (!device_.on_call(*this, CallType::event)) return injected_failure;
    return is_done ? success : not_ready;
  }

  bool fence_all_streams(Fence& fence) override {
    for (size_t stream = 0; stream < streams; ++stream) {
      const auto record = [&](void*& event) {
        return record_event(event, stream_at(stream).handle);
      };
      if (!fence.add_event(*this, record)) return false;
    }
    return true;
  }

  bool is_idle() override {
    const bool was_idle = done == queued;
    for (size_t stream = 0; stream < streams; ++stream)
      done[stream] = std::min(done[stream] + 1, queued[stream]);
    return was_idle;
  }
  bool can_evict_without_waiting(Kind /*kind*/) override { return is_idle(); }

  Status synchronize() override {
    const host_memory::Plenty plenty;
    if (!device_.on_call(*this, CallType::wait)) return injected_failure;
    done = queued;
    return success;
  }

  void destroy() {
    done = queued;
    for (auto next = device_.allocations.begin(); next != device_.allocations.end();) {
      next = next->second.owner == this ? device_.release(next) : std::next(next);
    }
    note_destroyed();
  }

 private:
  Status record(void*& event, Progress work) {
    const host_memory::Plenty plenty;
    if (event == nullptr) event = &events_.emplace_back(Mark{this, {}, generation()});
    Mark& mark = *static_cast<Mark*>(event);
    if (mark.generation != generation()) device_.misuse = "a use of an ended context's event";
    if (!device_.on_call(*this, CallType::event)) return injected_failure;
    mark.work = work;
    return success;
  }

  Device& device_;
  std::deque<Mark> events_;
};

struct Api {
  static constexpr Rounding rounding = cuda_rounding;
  static inline thread_local Context* current = nullptr;

  static Status wait() { return current->synchronize(); }
  static Status record(vramshim::Context& context, void*& event, void* stream) {
    return context.record_event(event, stream);
  }
  static Status record_all(vramshim::Context& /*context*/, void*& event) {
    return current->record_all(event);
  }
  static Status query(void* event) {
    return static_cast<Context::Mark*>(event)->context->query_event(event);
  }
  static Status guarded(Status no_memory, const auto& work) try {
    return work();
  } catch (const std::bad_alloc&) {
    return no_memory;
  }
};
struct Fast : FastHit<Api>, FastFree<Api> {};
using Pass = FastPass<cuda_rounding>;

}  // namespace vramshim::fake
