#include "pool/context.h"

namespace vramshim {

Context::~Context() {
  for (SpareEvents& spare : spare_events_) {
    while (spare.first != nullptr) delete std::exchange(spare.first, spare.first->next);
  }
}

void Context::note_waited(uint64_t marks) {
  uint64_t waited = waited_marks_;
  while (waited < marks && !waited_marks_.compare_exchange_weak(waited, marks)) {
  }
}

void Context::note_destroyed() {
  ++generation_;
  note_waited(marks_);
}

void Context::destroy_spare_events(FunctionRef<void(void*)> destroy) {
  for (SpareEvents& spare : spare_events_) {
    spare.lock.lock();
    Event* next = std::exchange(spare.first, nullptr);
    spare.lock.unlock();
    while (next != nullptr) {
      Event* event = std::exchange(next, next->next);
      void* handle = std::exchange(event->handle, nullptr);
      if (handle != nullptr && event->generation == generation_) destroy(handle);
      recycle(event);
    }
  }
}

Event* Context::take_event() {
  SpareEvents& spare = spare_events_[thread_slot()];
  spare.lock.lock();
  Event** link = &spare.first;
  while (*link != nullptr && (*link)->recording == Recording::under_way) link = &(*link)->next;
  Event* event = *link;
  if (event != nullptr) *link = event->next;
  spare.lock.unlock();
  if (event == nullptr) event = new Event{.context = this, .home = &spare};
  event->recording.store(Recording::done, std::memory_order_relaxed);
  const uint32_t generation = generation_;
  if (std::exchange(event->generation, generation) != generation) event->handle = nullptr;
  return event;
}

void Context::recycle(Event* event) {
  if (event == &event->context->placeholder_) return;
  event->mark = 0;
  event->lender = nullptr;
  ++event->uses;
  SpareEvents& spare = *event->home;
  spare.lock.lock();
  event->next = std::exchange(spare.first, event);
  spare.lock.unlock();
}

}  // namespace vramshim
