#include "cli/report/perfetto.h"

#include <protozero/pbf_writer.hpp>

#include "base/text.h"
#include "cli/report/words.h"
#include "tracker/summary.h"

namespace vramshim::report {
namespace {

// The field numbers are those of perfetto_trace.proto.
class PerfettoWriter {
 public:
  explicit PerfettoWriter(const Profile& profile) : profile_(profile) {}

  std::string render() {
    for (size_t index = 0; index < profile_.processes.size(); ++index) {
      const Profile::Process& process = profile_.processes[index];
      start_ =
          process.start - std::ranges::min(profile_.processes, {}, &Profile::Process::start).start;
      process_track_ = add_process_track(process, index);
      for (const Profile::Memory& memory : profile_.memories) {
        if (memory.process == index) add_memory(memory);
      }
      add_slices(process.slices);
    }
    return bytes_;
  }

 private:
  using Writer = protozero::pbf_writer;
  enum EventType { slice_begin = 1, slice_end = 2, instant = 3, counter = 4 };

  void add_packet(FunctionRef<void(Writer&)> fill) {
    enum { packet_field = 1, sequence_field = 10 };
    Writer packet(root_, packet_field);
    packet.add_uint32(sequence_field, 1);
    fill(packet);
  }

  uint64_t add_track(FunctionRef<void(Writer&)> fill) {
    enum { descriptor_field = 60, uuid_field = 1 };
    add_packet([&](Writer& packet) {
      Writer track(packet, descriptor_field);
      track.add_uint64(uuid_field, ++tracks_);
      fill(track);
    });
    return tracks_;
  }

  // Ranks on different hosts may share a PID, and Perfetto would take them for one process.
  uint64_t add_process_track(const Profile::Process& process, size_t index) {
    enum { process_field = 3, pid_field = 1, name_field = 6 };
    const bool is_shared =
        std::ranges::count(profile_.processes, process.pid, &Profile::Process::pid) > 1;
    return add_track([&](Writer& track) {
      Writer descriptor(track, process_field);
      descriptor.add_int32(pid_field,
                           is_shared ? INT32_MAX - static_cast<int>(index) : process.pid);
      descriptor.add_string(name_field,
                            printable(process.label + ": " + command_phrase(process.command)));
    });
  }

  uint64_t add_child_track(const std::string& name, bool is_counter) {
    enum { name_field = 2, parent_field = 5, counter_field = 8, unit_field = 3, size_in_bytes = 3 };
    return add_track([&](Writer& track) {
      track.add_string(name_field, printable(name));
      track.add_uint64(parent_field, process_track_);
      if (is_counter) Writer(track, counter_field).add_enum(unit_field, size_in_bytes);
    });
  }

  void add_event(uint64_t track, Nanoseconds time, EventType type, const std::string& name,
                 uint64_t value = 0) {
    enum {
      time_field = 8,
      event_field = 11,
      type_field = 9,
      track_field = 11,
      name_field = 23,
      value_field = 30
    };
    add_packet([&](Writer& packet) {
      packet.add_uint64(time_field, start_ + time);
      Writer event(packet, event_field);
      event.add_enum(type_field, type);
      event.add_uint64(track_field, track);
      if (type == counter) event.add_uint64(value_field, value);
      if (!name.empty()) event.add_string(name_field, printable(name));
    });
  }

  void add_memory(const Profile::Memory& memory) {
    const std::string device = device_label(memory.device);
    const auto add_counter = [&](const std::string& name, uint64_t Profile::Sample::* figure) {
      uint64_t track = 0;
      uint64_t last = unlimited;
      for (const Profile::Sample& sample : memory.timeline) {
        if (std::exchange(last, sample.*figure) == sample.*figure || last == unlimited) continue;
        if (track == 0) track = add_child_track(fmt::format("{}: {}", device, name), true);
        add_event(track, sample.time, counter, "", last);
      }
    };
    add_counter("live", &Profile::Sample::live);
    add_counter("cached", &Profile::Sample::cached);
    if (std::ranges::any_of(memory.timeline, &Profile::Sample::overhead)) {
      add_counter("overhead", &Profile::Sample::overhead);
    }
    if (memory.peak_spilled > 0) add_counter("spilled", &Profile::Sample::spilled);
    add_counter("cap", &Profile::Sample::cap);
    if (!memory.suballocator.empty()) {
      add_counter(fmt::format("{}s", piece_noun(memory.suballocator)), &Profile::Sample::pieces);
      add_counter("idle in " + memory.suballocator, &Profile::Sample::idle);
    }
    if (memory.failures.empty()) return;
    const uint64_t track = add_child_track(device + ": refusals", false);
    for (const Profile::Failure& failure : memory.failures) {
      add_event(track, failure.when.time, instant, "refused " + asked_phrase(failure.asked));
    }
  }

  // The slices of one track must nest, and a program's ranges need not.
  void add_slices(std::vector<Profile::Slice> slices) {
    struct Lane {
      uint64_t track;
      std::vector<Nanoseconds> open_ends;
    };
    const auto close_until = [&](Lane& lane, Nanoseconds time) {
      for (; !lane.open_ends.empty() && lane.open_ends.back() <= time; lane.open_ends.pop_back()) {
        add_event(lane.track, lane.open_ends.back(), slice_end, "");
      }
    };
    std::ranges::sort(
        slices, {}, [](const Profile::Slice& slice) { return std::pair(slice.begin, -slice.end); });
    std::map<uint32_t, std::vector<Lane>> lanes_by_thread;
    for (const Profile::Slice& slice : slices) {
      std::vector<Lane>& lanes = lanes_by_thread[slice.thread];
      auto lane = std::ranges::find_if(lanes, [&](Lane& each) {
        close_until(each, slice.begin);
        return each.open_ends.empty() || slice.end <= each.open_ends.back();
      });
      if (lane == lanes.end()) {
        const std::string more = lanes.empty() ? "" : fmt::format(" ({})", lanes.size() + 1);
        lane = lanes.insert(
            lane,
            {add_child_track(fmt::format("phases of thread {}{}", slice.thread, more), false), {}});
      }
      add_event(lane->track, slice.begin, slice_begin, slice.name);
      lane->open_ends.push_back(slice.end);
    }
    for (auto& [thread, lanes] : lanes_by_thread) {
      for (Lane& lane : lanes) close_until(lane, INT64_MAX);
    }
  }

  const Profile& profile_;
  std::string bytes_;
  Writer root_{bytes_};
  uint64_t tracks_ = 0;
  uint64_t process_track_ = 0;
  Nanoseconds start_ = 0;  // of this process, since that of the first
};

}  // namespace

std::string render_perfetto(const Profile& profile) { return PerfettoWriter(profile).render(); }

}  // namespace vramshim::report
