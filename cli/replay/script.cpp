#include "cli/replay/script.h"

#include <fmt/core.h>
#include <unistd.h>

#include <unordered_map>

#include "cli/command.h"
#include "pool/sizing.h"

namespace vramshim::replay {
namespace {

constexpr uint64_t most_events = 100'000'000;
constexpr uint64_t most_live_allocations = 2'000'000;
constexpr uint64_t most_live_bytes = uint64_t{1} << Step::size_bits;
static_assert(sizeof(Step) == 16 && most_live_allocations < 1 << Step::slot_bits);

Rounding rounding_of(const DeviceIdentity& device) {
  if (device.is_host()) return {.small_step = static_cast<size_t>(sysconf(_SC_PAGESIZE))};
  return device.api == "hip" ? hip_rounding : cuda_rounding;
}

class ScriptWriter {
 public:
  ScriptWriter(const std::string& path, const DeviceIdentity& device) : path_(path) {
    script.device = device;
    script.rounding = rounding_of(device);
  }

  void add(const trace::Event& event) {
    using Type = trace::Event::Type;
    if (event.type == Type::spill) return;
    if (event.type == Type::ledger || event.type == Type::refusal) script.recorded_cap = event.cap;
    script.has_own_cache |= event.role == Role::segment;
    // Its sub-allocator may mend a segment's refusal, and tells us if it cannot.
    if (event.type == Type::refusal && event.role != Role::segment) add_refusal(event);
    if (event.type == Type::refusal || event.type == Type::ledger || event.bytes == 0) return;
    if (event.role != Role::segment) {
      needed_ += event.type == Type::allocation ? event.bytes : -event.bytes;
      script.peak_without_own_cache = std::max(script.peak_without_own_cache, needed_);
    }
    if (event.role == Role::piece) return;
    if (event.type == Type::allocation) {
      add_allocation(event);
    } else {
      add_free(event);
    }
  }

  Script script;

 private:
  struct Live {
    uint64_t bytes;
    uint32_t slot;
    Kind kind;
  };

  void add_allocation(const trace::Event& event) {
    if (event.bytes >= most_live_bytes - live_bytes_ || live_.size() == most_live_allocations) {
      throw CommandError(fmt::format(
          "{} has more live at once than replay takes: {} allocations, or {}, on a device", path_,
          most_live_allocations, format_size(most_live_bytes)));
    }
    if (free_slots_.empty()) free_slots_.push_back(script.slots++);
    const uint32_t slot = free_slots_.back();
    free_slots_.pop_back();
    live_.insert({event.address, {event.bytes, slot, event.kind}});
    add_step(event, event.bytes, slot);

    ++script.allocations;
    script.peak_live = std::max(script.peak_live, live_bytes_ += event.bytes);
    script.peak_used = std::max(script.peak_used, used_bytes_ += charge_for(event));
    if (event.kind == Kind::vendor_pool) {
      script.peak_in_vendor_pool = std::max(script.peak_in_vendor_pool, in_vendor_ += event.bytes);
    }
    script.has_stream_ordered |= event.kind == Kind::stream_ordered;
    if (!first_thread_) first_thread_ = event.thread;
    script.has_several_threads |= event.thread != first_thread_;
  }

  // An address can be given out again just before its free is traced, so two may be live.
  void add_free(const trace::Event& event) {
    const auto [first, last] = live_.equal_range(event.address);
    const auto found = std::find_if(first, last, [&](const auto& entry) {
      return entry.second.bytes == event.bytes && entry.second.kind == event.kind;
    });
    if (found == last) return;
    add_step(event, 0, found->second.slot);
    free_slots_.push_back(found->second.slot);
    live_.erase(found);
    live_bytes_ -= event.bytes;
    used_bytes_ -= charge_for(event);
    if (event.kind == Kind::vendor_pool) in_vendor_ -= event.bytes;
  }

  void add_refusal(const trace::Event& event) {
    ++script.refusals;
    if (event.bytes == 0) {
      ++script.refusals_without_size;
      return;
    }
    if (event.refuser == Refuser::suballocator) return;
    // PyTorch takes 20 MiB for anything of middling size.
    const uint64_t charge = event.role == Role::piece
                                ? round_up(std::max(event.bytes, 20 * MiB), 2 * MiB)
                                : charge_for(event);
    const uint64_t needed = plus_or_max(used_bytes_, charge);
    const Refused refused{event.bytes,    needed,        event.time, event.refuser == Refuser::cap,
                          event.not_ours, event.by_peers};
    if (needed <= script.device.total_bytes) {
      if (!script.hardest || needed > script.hardest->used_with_it) script.hardest = refused;
    } else if (!script.hopeless || needed < script.hopeless->used_with_it) {
      script.hopeless = refused;
    }
  }

  uint64_t charge_for(const trace::Event& event) const { return script.rounding.up(event.bytes); }

  // Past 65,535 streams on a device, some are taken for one another.
  void add_step(const trace::Event& event, uint64_t bytes, uint32_t slot) {
    uint16_t stream = default_stream;
    if (event.stream != default_stream) {
      if (streams_.size() == UINT16_MAX) streams_.clear();
      stream = streams_.try_emplace(event.stream, streams_.size() + 1).first->second;
    }
    script.steps.push_back({bytes, static_cast<uint64_t>(event.kind), stream, slot,
                            static_cast<uint64_t>(event.time / millisecond)});
  }

  const std::string& path_;
  std::unordered_multimap<Address, Live> live_;
  std::unordered_map<StreamId, uint16_t> streams_;
  std::vector<uint32_t> free_slots_;
  std::optional<uint32_t> first_thread_;
  uint64_t live_bytes_ = 0;
  uint64_t used_bytes_ = 0;
  uint64_t in_vendor_ = 0;
  uint64_t needed_ = 0;  // live, but for segments
};

}  // namespace

Recording read_recording(const std::string& path) {
  std::deque<ScriptWriter> writers;
  uint64_t events = 0;
  Nanoseconds duration = 0;
  bool may_size_itself = false;
  const trace::Tables tables =
      trace::read(path, [&](const trace::Tables& known, const trace::Event& event) {
        using enum trace::Event::Type;
        duration = event.time;
        if (event.type == summary) {
          throw CommandError(
              fmt::format("{} reached its limit and was summed up, but replay needs every call: "
                          "record a shorter run, or without --trace-limit",
                          path));
        }
        if (!event.has_device()) return;
        may_size_itself |=
            known.asked_for_free_memory && (event.type == allocation || event.type == refusal);
        if (event.type != ledger && event.role != Role::piece && ++events > most_events) {
          throw CommandError(fmt::format(
              "{} has more than the {} million events that replay takes; record a shorter run",
              path, most_events / 1'000'000));
        }
        while (writers.size() <= event.device) {
          writers.emplace_back(path, known.devices[writers.size()]);
        }
        writers[event.device].add(event);
      });

  Recording recording{tables.process,
                      duration,
                      1,
                      tables.is_finished && !tables.is_cut_off && !tables.was_stopped,
                      tables.has_file({"-packages/jax", "/xla_"}),
                      may_size_itself,
                      {}};
  for (ScriptWriter& writer : writers) {
    Script& script = writer.script;
    if (!script.has_own_cache && script.peak_in_vendor_pool == 0 &&
        tables.has_file({"/libc10", "/libtorch", "-packages/torch/", "/cupy/cuda/"})) {
      script.has_own_cache = true;
      script.peak_without_own_cache = 0;
    }
    if (script.allocations + script.refusals > 0) recording.scripts.push_back(std::move(script));
  }
  std::ranges::sort(recording.scripts, {}, [](const Script& script) {
    return std::tuple(script.device.is_host(), script.device.api, script.device.index);
  });
  return recording;
}

}  // namespace vramshim::replay
