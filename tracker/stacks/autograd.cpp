#include "tracker/stacks/autograd.h"

#include <pthread.h>

#include <boost/intrusive/list.hpp>

#include "base/loaded_object.h"
#include "base/loader.h"
#include "base/mutex.h"
#include "base/reentrancy_guard.h"
#include "base/stack_room.h"
#include "tracker/stacks/stacks.h"
#include "tracker/stacks/unwinder.h"

namespace vramshim {
namespace {

// torch::autograd::Engine's.
constexpr const char* execute_name =
    "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_"
    "EEbbbS7_";
constexpr const char* thread_main_name =
    "_ZN5torch8autograd6Engine11thread_mainERKSt10shared_ptrINS0_9GraphTaskEE";

// Returned as a std::vector is. One is only ever passed through.
struct Tensors {
  Tensors(const Tensors&);
  void* words[3];
};

using Execute = Tensors (*)(void*, void*, void*, bool, bool, bool, void*);
constinit Execute real_execute = nullptr;
constinit uintptr_t engine_loop = 0;
constinit std::atomic<bool> is_watching = false;
constinit std::atomic<StackId> only_waiting_stack = no_stack;

// A caller runs the engine's loop too, but its first backward() decides this before it does.
bool is_engines_thread() {
  static constinit thread_local std::optional<bool> known;
  if (!known) {
    const auto calls = unwind_in_detail(1024);
    known = std::ranges::count(calls, engine_loop, &NativeCall::function) > 0;
  }
  return *known;
}

class WaitingCaller : public boost::intrusive::list_base_hook<> {
 public:
  WaitingCaller() {
    if (!is_watching) return;
    const ReentrancyGuard inside;
    make_stack_room([&] {
      try {
        // A pass within a pass, as checkpointing makes, has the outer one's caller.
        if (is_engines_thread()) return;
        stack_ = capture_stack({Role::piece});
      } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it waits all the same
      }
      change_list([&](List& list) { list.push_back(*this); });
    });
  }
  WaitingCaller(const WaitingCaller&) = delete;
  ~WaitingCaller() {
    if (is_watching && is_linked()) {
      change_list([&](List& list) { list.erase(list.iterator_to(*this)); });
    }
  }

 private:
  using List = boost::intrusive::list<WaitingCaller>;

  static void change_list(FunctionRef<void(List&)> change) {
    static constinit Mutex mutex;
    static union Lasting {
      List list{};
      ~Lasting() {}
    } waiting;
    const Lock lock(mutex);
    change(waiting.list);
    only_waiting_stack = waiting.list.size() == 1 ? waiting.list.front().stack_ : no_stack;
  }

  StackId stack_ = no_stack;
};

Tensors execute(void* engine, void* roots, void* gradients, bool keeps_graph, bool creates_graph,
                bool accumulates, void* outputs) {
  const WaitingCaller waiting;
  return real_execute(engine, roots, gradients, keeps_graph, creates_graph, accumulates, outputs);
}

}  // namespace

// Not by an export, which would stand in the way of programs that are not profiled too.
void watch_backward_passes() {
  static constinit std::atomic<bool> has_tried = false;
  static constexpr std::array sonames{"libtorch_cpu.so"};
  static constinit VendorLibrary torch({sonames});
  if (has_tried.exchange(true)) return;
  real_execute = reinterpret_cast<Execute>(torch.next_function(execute_name));
  engine_loop = reinterpret_cast<uintptr_t>(torch.own_function(thread_main_name));
  if (real_execute == nullptr || engine_loop == 0) return;
  pthread_atfork(nullptr, nullptr, [] { is_watching = false; });
  is_watching = true;
  for_each_loaded_object([](const dl_phdr_info& object) {
    if (file_name_of(object.dlpi_name) != "libtorch_python.so") return;
    const DynamicSymbols symbols(object);
    symbols.for_each_binding([&](const DynamicSymbols::Binding& binding) {
      if (binding.name == execute_name) symbols.rebind(binding, reinterpret_cast<void*>(&execute));
    });
  });
}

StackId stack_of_backward_call() {
  const StackId stack = only_waiting_stack.load(std::memory_order_acquire);
  return stack != no_stack && is_engines_thread() ? stack : no_stack;
}

}  // namespace vramshim
