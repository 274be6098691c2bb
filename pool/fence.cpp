#include "pool/fence.h"

#include "base/reentrancy_guard.h"

namespace vramshim {

void Fence::absorb(Fence other) {
  while (other.first_ != nullptr) push(std::exchange(other.first_, other.first_->next));
}

bool Fence::add_event(Context& context, FunctionRef<Status(void*&)> record) {
  push(context.take_event());
  if (record(first_->handle) == success) return true;
  drop_first();
  return false;
}

void Fence::add_stream(Context& context, void* stream) {
  if (!add_event(context, [&](void*& event) { return context.record_event(event, stream); })) {
    add_mark(context);
  }
}

void Fence::add_context(Context& context) {
  const auto use = context.lock.try_use();
  if (!use || !context.fence_all_streams(*this)) add_mark(context);
}

void Fence::add_mark(Context& context) {
  push(context.take_event());
  first_->mark = ++context.marks_;
}

void Fence::fill_in() {
  if (!is_placeholder()) return;
  Fence marks;
  for_each_context([&](Context& context) { marks.add_mark(context); });
  *this = std::move(marks);
}

bool Fence::poll() {
  for (bool may_record = true; !is_empty();) {
    Poll step(*this);
    step.ask(may_record);
    if (!step.apply(*this)) return false;
  }
  return true;
}

Fence::Poll::~Poll() { Fence(in_its_place_).clear(); }

void Fence::Poll::ask(bool& may_record) {
  Context& context = *event_->context;
  const auto use = context.lock.try_use();
  if (!use) return;
  if (generation_ != context.generation_) {
    answer_ = success;
  } else if (mark_ == 0) {
    if (recording_ == Recording::under_way) return;
    answer_ = recording_ == Recording::done ? context.query_event(handle_) : invalid_value;
  } else if (Fence recorded;
             mark_ <= context.waited_marks_ ||
             (std::exchange(may_record, false) && context.fence_all_streams(recorded))) {
    answer_ = success;
    in_its_place_ = std::exchange(recorded.first_, nullptr);
  }
}

bool Fence::Poll::apply(Fence& fence, LentEvents* lender) {
  if (answer_ == success && lender != nullptr && lender->is_lender_of(fence)) {
    lender->clear(fence);
  } else if (answer_ == success) {
    fence.drop_first();
    fence.absorb(Fence(std::exchange(in_its_place_, nullptr)));
  } else if (answer_ != not_ready) {
    event_->mark = ++event_->context->marks_;
    event_->lender = nullptr;
  }
  return answer_ == success;
}

Context* Fence::stuck_on() const {
  return first_ != nullptr && first_->mark != 0 ? first_->context : nullptr;
}

void Fence::for_each_context(FunctionRef<void(Context&)> visit) const {
  for (const Event* event = first_; event != nullptr; event = event->next) visit(*event->context);
  if (is_placeholder())
    first_->context->all_others([&](Context& other) { return visit(other), true; });
}

bool Fence::is_within(const Context& context) const {
  for (const Event* event = first_; event != nullptr; event = event->next) {
    if (event->context != &context) return false;
  }
  return !is_placeholder();
}

Event* LentEvents::add(Context& context) try {
  const ReentrancyGuard inside;  // the fast path comes here without one
  if (!spare_.is_empty()) spare_.drop_first();
  Event* event = context.take_event();
  event->next = nullptr;
  event->lender = this;
  return event;
} catch (const std::bad_alloc&) {
  return nullptr;
}

}  // namespace vramshim
