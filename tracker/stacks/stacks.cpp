#include "tracker/stacks/stacks.h"

#include <alloca.h>

#include <algorithm>
#include <vector>

#include "base/errno_guard.h"
#include "base/loaded_object.h"
#include "base/log.h"
#include "base/mutex.h"
#include "base/stack_room.h"
#include "base/text.h"
#include "tracker/shortage.h"
#include "tracker/stacks/autograd.h"
#include "tracker/stacks/digest_table.h"
#include "tracker/stacks/modules.h"
#include "tracker/stacks/python.h"
#include "tracker/stacks/sightings.h"
#include "tracker/stacks/unwinder.h"

namespace vramshim {
namespace {

constexpr size_t most_native_frames = size_t{2} * most_stack_depth;

// Under Python, a piece keeps only these. They reach from the allocator to the operator that was
// called, and a tensor is too cheap for the hundred more that lie between the interpreter's frames.
constexpr size_t native_frames_of_piece = 36;

struct StackStore {
  Mutex mutex;  // guards writing to the rest. Only memory is allocated under it
  DigestTable<StackId, 1 << 14> by_frames;
  StackId count = 0;
  std::atomic<const Stack*> stacks[last_stack + 1]{};
  std::atomic<Role> roles[last_stack + 1]{};  // apart, so that a hit touches little memory
};

struct Unwinding {
  size_t depth = 0;
  const Module* own_module = nullptr;
  std::atomic<size_t> own_frames = 0;  // the most that a stack has had; unwound on top of `depth`
  std::atomic<bool> has_seen_pytorch = false;
  Sightings sightings;
};

constinit StackStore stack_store;
constinit std::atomic<Unwinding*> unwinding = nullptr;

bool is_in(const Frame& frame, ModuleRole role) {
  return frame.module != nullptr && frame.module->role == role;
}

// The interpreter's native frames give way to the Python frames that they run. No more native
// frames are looked at than `most_native`, since no more are in the sighting.
std::vector<Frame> frames_with_python(const Module* own_module, size_t most_native) {
  const std::vector<NativeCall> native = unwind_in_detail(most_native_frames);
  const std::vector<PythonCall> python = python_calls(native);
  std::vector<Frame> frames;
  auto next = python.begin();
  for (const NativeCall& call : native) {
    if (is_on_spare_stack(call.stack_pointer)) continue;  // ours, and out of order
    for (; next != python.end() && next->place != 0 && next->place < call.stack_pointer; ++next) {
      frames.push_back({.python = next->line});
    }
    const Frame frame = native_frame(call.returns_to);
    if (frame.module == own_module) continue;
    if (most_native-- == 0) break;
    if (!is_in(frame, ModuleRole::interpreter)) frames.push_back(frame);
  }
  for (; next != python.end(); ++next) frames.push_back({.python = next->line});
  return frames;
}

// However deep a framework's calls go, the lines of the user's own Python stay.
void cut_to_depth(std::vector<Frame>& frames, size_t depth) {
  for (size_t at = frames.size(); frames.size() > depth && --at > 0;) {
    const Frame& frame = frames[at];
    const bool is_users = frame.python != nullptr
                              ? !is_installed_python(frame.python->file)
                              : frame.module != nullptr && at < depth &&
                                    !is_installed_binary(frame.module->path, frame.module->role);
    if (!is_users) frames.erase(frames.begin() + static_cast<ptrdiff_t>(at));
  }
  frames.resize(std::min(frames.size(), depth));
}

StackId store_stack(const Stack& stack, size_t most) {
  Digest key;
  key.add(static_cast<uint64_t>(stack.role)).add(stack.owner);
  for (const Frame& frame : stack.frames) {
    key.add_address(frame.module).add(frame.address).add_address(frame.python);
  }
  StackStore& store = stack_store;
  const Lock lock(store.mutex);
  if (store.count >= most && store.by_frames.find(key) == nullptr) return no_stack;
  return store.by_frames.find_or_add(key, [&] {
    store.stacks[store.count + 1] = new Stack(stack);
    store.roles[store.count + 1] = stack.role;
    return ++store.count;
  });
}

bool is_called_by(const std::vector<Frame>& frames,
                  std::initializer_list<std::string_view> libraries) {
  const auto caller = std::ranges::find_if(
      frames, [](const Frame& frame) { return !is_in(frame, ModuleRole::runtime); });
  return caller != frames.end() && caller->module != nullptr &&
         is_library_among(caller->module->path, libraries);
}

// Nothing if the next try will see more: our own frames crowded out the program's, or the program
// has loaded Python meanwhile.
[[gnu::noinline]] std::optional<StackId> first_sighting(Unwinding& state, StackUse use,
                                                        StackId waiting, std::span<void*> addresses,
                                                        bool may_be_crowded_out, bool has_python) {
  // Even those that are cut off: the unwinder has met them, so their unloading must be noticed.
  Stack stack{{}, use.role, use.owner};
  std::vector<Frame>& frames = stack.frames;
  frames.reserve(addresses.size());
  for (void* address : addresses) {
    frames.push_back(native_frame(reinterpret_cast<uintptr_t>(address)));
  }
  const size_t own =
      std::erase_if(frames, [&](const Frame& frame) { return frame.module == state.own_module; });
  const auto is_interpreters = [](const Frame& frame) {
    return is_in(frame, ModuleRole::interpreter);
  };
  if (!has_python && std::ranges::any_of(frames, is_interpreters) && start_python(true)) {
    return std::nullopt;
  }
  if (may_be_crowded_out && frames.size() < state.depth) {
    state.own_frames = std::max(own, state.own_frames.load());
    return std::nullopt;
  }
  if (!state.has_seen_pytorch) {
    for_each_loaded_object([&](const dl_phdr_info& object) {
      if (file_name_of(object.dlpi_name).starts_with("libc10_")) state.has_seen_pytorch = true;
    });
  }
  if (is_called_by(frames, {"libc10_cuda", "libc10_hip"})) {
    watch_backward_passes();
    if (use.role == Role::direct) stack.owner = pytorch_name;
  } else if (use.role == Role::direct) {
    stack.role = Role::plain;
  }
  if (has_python) frames = frames_with_python(state.own_module, frames.size());
  std::ranges::copy(stack_numbered(waiting).frames, std::back_inserter(frames));
  cut_to_depth(frames, state.depth);
  return store_stack(stack, most_stacks);
}

[[gnu::noinline]] void warn_of_too_many_stacks() {
  static constinit std::atomic<bool> warned = false;
  if (warned.exchange(true)) return;
  log(LogLevel::warn,
      "too many different call stacks (the limit is {}): new ones are not recorded. A smaller "
      "VRAMSHIM_STACKS makes fewer",
      most_stacks);
}

}  // namespace

void start_stacks(int depth) {
  const ErrnoGuard errno_guard;
  if (depth <= 0 || !start_unwinder()) return;
  start_modules();
  auto* state = new Unwinding;
  state->depth = std::min(depth, most_stack_depth);
  state->own_module = native_frame(reinterpret_cast<uintptr_t>(&start_stacks) + 1).module;
  unwinding = state;
  start_python();
}

bool stacks_are_on() { return unwinding != nullptr; }

bool stacks_rule_out_pytorch() {
  const Unwinding* state = unwinding;
  return state != nullptr && !state->has_seen_pytorch;
}

// Flattened, since each frame of ours is one more to unwind.
[[gnu::flatten]] StackId capture_stack(StackUse use) try {
  Unwinding* state = unwinding.load(std::memory_order_acquire);
  if (state == nullptr) return no_stack;

  const ErrnoGuard errno_guard;
  const StackId waiting = stack_of_backward_call();
  for (;;) {
    const std::optional<uint32_t> era = module_era();
    Digest sighting;
    sighting.add(era.value_or(0) | uint64_t{waiting} << 32 | uint64_t(use.role) << 60);
    if (use.role == Role::piece) sighting.add_address(use.owner);
    const bool has_python = digest_python_calls(sighting);
    const bool is_short = use.role == Role::piece && (has_python || waiting != no_stack);
    // An interpreter may take any number of frames to reach its first line.
    const size_t wanted = is_short ? native_frames_of_piece
                          : has_python
                              ? most_native_frames
                              : std::min(state->depth + state->own_frames, most_native_frames);
    // No more than is wanted, for a coroutine whose stack cannot be told from its thread's.
    auto* const buffer = static_cast<void**>(alloca(wanted * sizeof(void*)));
    const auto addresses = unwind({buffer, wanted}, era == 0U);
    sighting.add_addresses(addresses);
    if (const auto seen = era ? state->sightings.find(sighting) : std::nullopt) return *seen;

    const bool is_cut = !is_short && addresses.size() == wanted && wanted < most_native_frames;
    const std::optional<StackId> stack =
        first_sighting(*state, use, waiting, addresses, is_cut, has_python);
    if (!stack) continue;
    if (stack == no_stack) warn_of_too_many_stacks();
    if (era) state->sightings.add(sighting, *stack);
    return *stack;
  }
} catch (const std::bad_alloc&) {
  return no_stack;
}

StackId frameless_stack(StackUse use) { return store_stack({{}, use.role, use.owner}, last_stack); }

const Stack& stack_numbered(StackId stack) {
  static constinit const Stack none;
  const Stack* found = stack_store.stacks[stack];
  return found != nullptr ? *found : none;
}

bool is_from_pytorch(const Stack& stack) {
  return stack.owner == pytorch_name ||
         is_called_by(stack.frames, {"libtorch_cuda", "libtorch_hip"});
}

Role role_of(StackId stack) { return stack_store.roles[stack].load(std::memory_order_relaxed); }

}  // namespace vramshim
