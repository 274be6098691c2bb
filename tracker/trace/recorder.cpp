#include "tracker/trace/recorder.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

#include "base/errno_guard.h"
#include "base/log.h"

namespace vramshim::trace {
namespace {

uint32_t kernel_thread_id() {
  static constinit thread_local uint32_t id = 0;
  if (id == 0) [[unlikely]] {
    id = syscall(SYS_gettid);
  }
  return id;
}

// The old file and the new one are on the disk together for a moment. These are shares of the
// limit.
size_t most_for_file(size_t limit) { return limit / 20 * 12; }
size_t full_at(size_t limit) { return limit / 20 * 11; }
size_t most_for_summary(size_t limit) { return limit / 20 * 8; }

}  // namespace

Recorder::Recorder(ReportFile place, size_t limit, const std::atomic<bool>& was_asked)
    : place_(std::move(place)), limit_(limit), was_asked_(was_asked) {
  if (limit == unlimited) return;
  // A change takes some 20 bytes. This leaves room for several devices, and for the stacks.
  history_.emplace(Grain{.most_spans = std::min<size_t>(limit / (8 * KiB), 512),
                         .least_spans = 4,
                         .most_changes = std::min<size_t>(limit / 400, 200'000)});
  file_->records.set_most_bytes(most_for_file(limit));
}

void Recorder::add(Event::Type type, const Account& account, const Allocation& allocation,
                   StreamId stream) {
  write({.type = type,
         .device = device_number(account),
         .kind = allocation.kind,
         .stack = allocation.stack,
         .stream = stream,
         .address = allocation.base,
         .bytes = allocation.requested});
}

void Recorder::add(const Refusal& refusal) {
  write({.type = Event::Type::refusal,
         .device = device_number(*refusal.account),
         .kind = refusal.kind,
         .refuser = refusal.refuser,
         .stack = refusal.stack,
         .stream = refusal.stream,
         .bytes = refusal.asked,
         .not_ours = refusal.not_ours,
         .by_peers = refusal.by_peers,
         .cap = refusal.account->ledger.cap()});
}

void Recorder::add_spill(const Account& account, size_t bytes, StackId site) {
  write({.type = Event::Type::spill,
         .device = device_number(account),
         .stack = site,
         .bytes = bytes,
         .spilled = account.spilled});
}

// A device enters the trace with its first allocation or refusal, or by holding memory. Only the
// first two make the file.
void Recorder::add_ledger(const Account& account) {
  const size_t device = find_device(account);
  if (device == devices_.size()) {
    if (has_begun_ && account.ledger.reserved() > 0) add_device(account);
  } else if (devices_[device].reserved != account.ledger.reserved() ||
             devices_[device].overhead != account.ledger.overhead() ||
             devices_[device].cap != account.ledger.cap()) {
    write_ledger(device);
  }
}

void Recorder::add_exit(int status) {
  while (!open_phases_.empty()) end_phase(std::prev(open_phases_.end()));
  if (has_begun_) write({.type = Event::Type::exit, .status = status});
}

void Recorder::add_free_memory_query() {
  if (has_begun_) file_->records.add(RecordType::free_memory_query, "");
}

void Recorder::add_cell(const std::string& file, int number) {
  cells_.emplace_back(file, number);
  if (has_begun_) file_->records.add(RecordType::cell, Body().text(file).number(number));
}

// Some programs put a step's number in the name.
uint32_t Recorder::phase_name(std::string_view name) {
  constexpr size_t longest = 200;
  name = name.substr(0, longest);
  const size_t most_names = std::min<size_t>(limit_ / (8 * KiB), 10'000);
  if (names_.size() >= most_names && !name_numbers_.contains(name)) name = "(other names)";
  if (const auto known = name_numbers_.find(name); known != name_numbers_.end())
    return known->second;
  names_.push_back(&name_numbers_.emplace(name, names_.size()).first->first);
  if (has_begun_) file_->records.add(RecordType::phase_name, Body().text(name));
  return names_.size() - 1;
}

Event Recorder::begin_of(const OpenPhase& phase) const {
  return {.type = Event::Type::phase_begin,
          .time = time_,
          .thread = phase.thread,
          .phase = phase.number,
          .name = phase.name};
}

void Recorder::begin_phase(std::string_view name, PhaseKey key) {
  if (open_phases_.size() == most_open_phases) end_phase(open_phases_.begin());
  const OpenPhase phase{++phases_begun_, phase_name(name), kernel_thread_id(), key};
  if (has_begun_) write(begin_of(phase));
  open_phases_.push_back(phase);
}

void Recorder::end_phase(PhaseKey key) {
  const auto found =
      std::find_if(open_phases_.rbegin(), open_phases_.rend(), [&](const auto& open) {
        return open.key == key && (key.range || open.thread == kernel_thread_id());
      });
  if (found != open_phases_.rend()) end_phase(std::prev(found.base()));
}

void Recorder::end_phase(std::vector<OpenPhase>::iterator phase) {
  if (has_begun_) write({.type = Event::Type::phase_end, .phase = phase->number});
  open_phases_.erase(phase);
}

size_t Recorder::find_device(const Account& account) const {
  return std::ranges::find(devices_, &account, &Device::account) - devices_.begin();
}

uint32_t Recorder::device_number(const Account& account) {
  const size_t device = find_device(account);
  if (device == devices_.size()) [[unlikely]] {
    add_device(account);
  }
  return device;
}

void Recorder::write_definitions(RecordWriter& records) const {
  define_process(records, wall_start_, place_.run_start);
  if (was_asked_) records.add(RecordType::free_memory_query, "");
  for (const Device& device : devices_) define_device(records, device.account->device);
  for (const auto& [file, number] : cells_) {
    records.add(RecordType::cell, Body().text(file).number(number));
  }
  for (const std::string* name : names_) records.add(RecordType::phase_name, Body().text(*name));
}

void Recorder::add_device(const Account& account) {
  if (!std::exchange(has_begun_, true)) {
    const ErrnoGuard errno_guard;
    file_->records.create(place_);
    write_definitions(file_->records);
    for (const OpenPhase& phase : open_phases_) write(begin_of(phase));
    log(LogLevel::info, "writing the trace to '{}'", path());
  }
  define_device(file_->records, account.device);
  devices_.push_back({&account});
  write_ledger(devices_.size() - 1);
}

void Recorder::write_ledger(uint32_t device) {
  auto& [account, reserved, overhead, cap] = devices_[device];
  reserved = account->ledger.reserved();
  overhead = account->ledger.overhead();
  cap = account->ledger.cap();
  write({.type = Event::Type::ledger,
         .device = device,
         .reserved = reserved,
         .overhead = overhead,
         .cap = cap});
}

void Recorder::write(Event event) {
  if (history_ && file_->records.size() > full_at(limit_)) replace_file();
  event.time = time_ = std::max(now() - start_, time_);
  if (event.thread == 0) event.thread = kernel_thread_id();
  file_->add(event);
  if (!history_) return;
  event.role = role_of(event.stack);
  history_->add(event);
}

void Recorder::replace_file() {
  const ErrnoGuard errno_guard;
  auto next = std::make_unique<Encoder>();
  next->records.set_most_bytes(most_for_summary(limit_));
  next->records.replace(file_->records, [&] {
    write_definitions(next->records);
    next->add_summary(*history_, time_);
    next->add({.type = Event::Type::summary, .time = time_});
    for (const OpenPhase& phase : open_phases_) next->add(begin_of(phase));
  });
  next->records.set_most_bytes(most_for_file(limit_));
  file_ = std::move(next);
}

}  // namespace vramshim::trace
