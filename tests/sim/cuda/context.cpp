// The lifetime of contexts, and each thread's stack of them.
#include "context.h"

#include <pthread.h>

#include "stream.h"

#if CUDA_VERSION < 12050
struct CUctxCreateParams;
#endif

namespace gpusim {
namespace {

auto& primaries = *new std::map<int, Context*>;
auto& destroyed = *new std::vector<Context*>;
auto& known = *new std::set<CUcontext>;

Context* new_context() {
  auto* context = new Context;
  known.insert(context->handle());
  return context;
}

Context* from_handle(CUcontext handle) {
  return known.contains(handle) ? reinterpret_cast<Context*>(handle) : nullptr;
}

CUresult activate(Context& context) {
  static const size_t overhead = setting("GPUSIM_CONTEXT_BYTES", 0);
  context.overhead = Charge::take(context.device, overhead, Use::kOverhead);
  REQUIRE(context.overhead, OUT_OF_MEMORY);
  context.alive = true;
  context.id = next_id();
  return CUDA_SUCCESS;
}

void deactivate(Context& context) {
  while (!context.busy_streams.empty()) wait_for(all_work(context));
  if (!context.alive) return;
  context.alive = false;
  destroy_streams(context);
  destroy_events(context);
  destroy_allocations(context);
  destroy_arrays(context);
  destroy_modules(context);
  context.barrier.clear();
  context.peers.clear();
  context.overhead.reset();
  if (!context.primary) destroyed.push_back(&context);
}

CUresult find_primary(CUdevice device, Context*& context) {
  REQUIRE(is_device(device), INVALID_DEVICE);
  Context*& primary = primaries[device];
  if (primary == nullptr) {
    primary = new_context();
    primary->device = device;
    primary->primary = true;
  }
  context = primary;
  return CUDA_SUCCESS;
}

CUresult retain_primary(CUcontext* handle, CUdevice device) {
  REQUIRE(handle, INVALID_VALUE);
  Context* context;
  TRY(find_primary(device, context));
  if (!context->alive) TRY(activate(*context));
  ++context->references;
  *handle = context->handle();
  return CUDA_SUCCESS;
}

CUresult release_primary(CUdevice device) {
  Context* context;
  TRY(find_primary(device, context));
  REQUIRE(context->references > 0, INVALID_CONTEXT);
  // Waiting lets go of the lock, and another thread may retain meanwhile.
  while (context->references == 1 && !context->busy_streams.empty()) wait_for(all_work(*context));
  if (--context->references == 0) deactivate(*context);
  return CUDA_SUCCESS;
}

// References survive a reset, but the context is unusable until the next retain.
CUresult reset_primary(CUdevice device) {
  Context* context;
  TRY(find_primary(device, context));
  deactivate(*context);
  context->flags = 0;
  return CUDA_SUCCESS;
}

CUresult get_primary_state(CUdevice device, unsigned* flags, int* active) {
  Context* context;
  TRY(find_primary(device, context));
  REQUIRE(flags && active, INVALID_VALUE);
  *flags = context->flags;
  *active = context->alive;
  return CUDA_SUCCESS;
}

CUresult set_primary_flags(CUdevice device, unsigned flags) {
  Context* context;
  TRY(find_primary(device, context));
  REQUIRE(flags <= CU_CTX_FLAGS_MASK, INVALID_VALUE);
  context->flags = flags;
  return CUDA_SUCCESS;
}

CUresult create(CUcontext* handle, unsigned flags, CUdevice device) {
  REQUIRE(handle && flags <= CU_CTX_FLAGS_MASK, INVALID_VALUE);
  REQUIRE(is_device(device), INVALID_DEVICE);
  if (destroyed.empty()) destroyed.push_back(new_context());
  Context* context = destroyed.back();
  context->device = device;
  context->flags = flags;
  context->references = 1;
  TRY(activate(*context));
  destroyed.pop_back();
  this_thread().stack.push_back(context);
  *handle = context->handle();
  return CUDA_SUCCESS;
}

CUresult create_v3(CUcontext* handle, CUexecAffinityParam*, int affinities, unsigned flags,
                   CUdevice device) {
  REQUIRE(affinities == 0, UNSUPPORTED_EXEC_AFFINITY);
  return create(handle, flags, device);
}

CUresult create_v4(CUcontext* handle, CUctxCreateParams*, unsigned flags, CUdevice device) {
  return create(handle, flags, device);
}

CUresult destroy_context(CUcontext handle) {
  REQUIRE(handle, INVALID_VALUE);
  Context* context = from_handle(handle);
  REQUIRE(context && context->alive && !context->primary, INVALID_CONTEXT);
  deactivate(*context);
  auto& stack = this_thread().stack;
  if (!stack.empty() && stack.back() == context) stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult attach(CUcontext* handle, unsigned flags) {
  REQUIRE(handle && flags == 0, INVALID_VALUE);
  Context* context;
  TRY(current_context(context));
  ++context->references;
  *handle = context->handle();
  return CUDA_SUCCESS;
}

CUresult detach(CUcontext handle) {
  Context* context;
  TRY(current_context(context));
  REQUIRE(context->handle() == handle, INVALID_CONTEXT);
  if (context->primary) return release_primary(context->device);
  return --context->references == 0 ? destroy_context(handle) : CUDA_SUCCESS;
}

CUresult push(CUcontext handle) {
  REQUIRE(handle, INVALID_VALUE);
  REQUIRE(from_handle(handle), INVALID_CONTEXT);
  this_thread().stack.push_back(from_handle(handle));
  return CUDA_SUCCESS;
}

CUresult pop(CUcontext* handle) {
  auto& stack = this_thread().stack;
  REQUIRE(!stack.empty(), INVALID_CONTEXT);
  put(handle, stack.back()->handle());
  stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult set_current(CUcontext handle) {
  REQUIRE(handle == nullptr || from_handle(handle), INVALID_CONTEXT);
  pop(nullptr);
  return handle == nullptr ? CUDA_SUCCESS : push(handle);
}

CUresult get_current(CUcontext* handle) {
  REQUIRE(handle, INVALID_VALUE);
  const auto& stack = this_thread().stack;
  *handle = stack.empty() ? nullptr : stack.back()->handle();
  return CUDA_SUCCESS;
}

}  // namespace

// A key, since the main thread's thread_local objects die before static destructors call us.
Thread& this_thread() {
  static const pthread_key_t key = [] {
    pthread_key_t created;
    pthread_key_create(&created, [](void* thread) { delete static_cast<Thread*>(thread); });
    return created;
  }();
  auto* thread = static_cast<Thread*>(pthread_getspecific(key));
  if (thread == nullptr) {
    thread = new Thread;
    thread->id = next_id();
    pthread_setspecific(key, thread);
  }
  return *thread;
}

uint64_t next_id() {
  static uint64_t last = 0;
  return ++last;
}

CUresult current_context(Context*& context) { return find_context(nullptr, context); }

CUresult find_context(CUcontext handle, Context*& context) {
  if (handle == nullptr) get_current(&handle);
  context = from_handle(handle);
  REQUIRE(context, INVALID_CONTEXT);
  REQUIRE(context->alive, CONTEXT_IS_DESTROYED);
  return CUDA_SUCCESS;
}

EXPORT(cuDevicePrimaryCtxRetain, 7000, retain_primary, 2);
EXPORT(cuDevicePrimaryCtxRelease, 7000, release_primary, 1);
EXPORT(cuDevicePrimaryCtxRelease_v2, 11000, release_primary, 1);
EXPORT(cuDevicePrimaryCtxReset, 7000, reset_primary, 1);
EXPORT(cuDevicePrimaryCtxReset_v2, 11000, reset_primary, 1);
EXPORT(cuDevicePrimaryCtxGetState, 7000, get_primary_state, 3);
EXPORT(cuDevicePrimaryCtxSetFlags, 7000, set_primary_flags, 2);
EXPORT(cuDevicePrimaryCtxSetFlags_v2, 11000, set_primary_flags, 2);
EXPORT(cuCtxCreate, 2000, create, 3);
EXPORT(cuCtxCreate_v2, 3020, create, 3);
EXPORT(cuCtxCreate_v3, 11040, create_v3, 5);
EXPORT(cuCtxCreate_v4, 12050, create_v4, 4);
EXPORT(cuCtxDestroy, 2000, destroy_context, 1);
EXPORT(cuCtxDestroy_v2, 4000, destroy_context, 1);
EXPORT(cuCtxAttach, 2000, attach, 2);
EXPORT(cuCtxDetach, 2000, detach, 1);
EXPORT(cuCtxPushCurrent, 2000, push, 1);
EXPORT(cuCtxPushCurrent_v2, 4000, push, 1);
EXPORT(cuCtxPopCurrent, 2000, pop, 1);
EXPORT(cuCtxPopCurrent_v2, 4000, pop, 1);
EXPORT(cuCtxSetCurrent, 4000, set_current, 1);
EXPORT(cuCtxGetCurrent, 4000, get_current, 1);

}  // namespace gpusim
