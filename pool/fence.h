// The device work that must finish before a freed block may be reused.
#pragma once

#include "pool/context.h"

namespace vramshim {

class Fence {
 public:
  Fence() = default;
  Fence(Fence&& other) noexcept : first_(std::exchange(other.first_, nullptr)) {}
  Fence& operator=(Fence&& other) noexcept {
    clear();
    first_ = std::exchange(other.first_, nullptr);
    return *this;
  }
  ~Fence() { clear(); }

  bool is_empty() const { return first_ == nullptr; }
  [[gnu::always_inline]] void clear() {
    while (first_ != nullptr) drop_first();
  }
  void absorb(Fence other);

  // `record` records the event it is given, creating it first if it is null.
  bool add_event(Context& context, FunctionRef<Status(void*& event)> record) UNDER_NO_LOCK;

  // These make event calls. If one fails, they add a mark.
  void add_stream(Context& context, void* stream) UNDER_NO_LOCK;
  void add_context(Context& context) UNDER_NO_LOCK;

  // Covers all the context's work so far with no driver call. Polling turns it into events.
  void add_mark(Context& context);

  // For a free that has no host memory for an event, and cannot wait. It stands for all the work of
  // all the vendor's contexts, and `fill_in` must turn it into marks before it is polled.
  static Fence placeholder(Context& context) { return Fence(&context.placeholder_); }
  void fill_in();

  // Makes event calls, but never waits. True once all the work is done.
  bool poll() UNDER_NO_LOCK;

  // One step of a poll, in three parts. Only `ask` calls the driver, so the owner of a fence that
  // a lock guards can let go of the lock meanwhile.
  class Poll {
   public:
    explicit Poll(const Fence& fence) : event_(fence.first_) {}
    Poll(const Poll&) = delete;
    ~Poll();
    // `may_record` is used up by turning a mark into events: those might always fail.
    void ask(bool& may_record) UNDER_NO_LOCK;
    bool is_about(const Fence& fence) const {
      return fence.first_ == event_ && event_->uses == uses_ && event_->mark == mark_;
    }
    // True if the fence has got further. An event that `lender` lent goes back to it.
    bool apply(Fence& fence, LentEvents* lender = nullptr);

   private:
    Event* event_;
    const Recording recording_ = event_->recording;
    void* const handle_ = recording_ == Recording::done ? event_->handle : nullptr;
    const uint64_t mark_ = event_->mark;
    const uint32_t generation_ = event_->generation;
    const uint32_t uses_ = event_->uses;
    Status answer_ = not_ready;
    Event* in_its_place_ = nullptr;
  };

  const Event* first() const { return first_; }
  const LentEvents* lender() const { return is_empty() ? nullptr : first_->lender; }

  // After a poll: the context that only a wait can show to be done, if that is what holds it up.
  Context* stuck_on() const;

  bool is_within(const Context& context) const;
  void for_each_context(FunctionRef<void(Context&)> visit) const;

 private:
  friend class LentEvents;

  explicit Fence(Event* first) : first_(first) {}
  bool is_placeholder() const { return !is_empty() && first_ == &first_->context->placeholder_; }
  void push(Event* event) { event->next = std::exchange(first_, event); }
  void drop_first() { Context::recycle(std::exchange(first_, first_->next)); }

  Event* first_ = nullptr;
};

// The events that a thread cache keeps for the fast path, in one context. Its lock guards them. A
// pending block borrows one, and live and idle blocks hold none.
class LentEvents {
 public:
  // Null if host memory is out. It is then passed to `attach` or `restore`.
  [[gnu::always_inline]] Event* lend(Context& context) {
    Event* event = spare_.first_;
    if (event == nullptr || event->recording != Recording::done) [[unlikely]] {
      return add(context);
    }
    spare_.first_ = std::exchange(event->next, nullptr);
    return event;
  }
  static void attach(Event* event, Fence& empty) { empty.first_ = event; }
  void restore(Event* event) {
    ++event->uses;
    spare_.push(event);
  }

  bool is_lender_of(const Fence& fence) const { return fence.lender() == this; }
  [[gnu::always_inline]] void clear(Fence& fence) {
    is_lender_of(fence) ? restore(std::exchange(fence.first_, nullptr)) : fence.clear();
  }
  void return_to_context() { spare_.clear(); }

 private:
  Event* add(Context& context);

  Fence spare_;
};

}  // namespace vramshim
