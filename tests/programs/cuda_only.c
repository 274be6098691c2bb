// What only the CUDA driver has: versioned look-ups, and contexts that a program makes itself.
#include <cuda.h>
#include <dlfcn.h>

#include "common/device.h"

// cuda.h hides these behind macros, or has dropped them.
#undef cuGetProcAddress
#undef cuDevicePrimaryCtxReset
#undef cuDevicePrimaryCtxRelease
CUresult cuGetProcAddress(const char*, void**, int, cuuint64_t);
CUresult cuCtxCreate_v2(CUcontext*, unsigned, CUdevice);
CUresult cuDevicePrimaryCtxReset(CUdevice);
CUresult cuDevicePrimaryCtxRelease(CUdevice);

typedef CUresult (*get_v1)(const char*, void**, int, cuuint64_t);
typedef CUresult (*get_v2)(const char*, void**, int, cuuint64_t, int*);

// Prints which of the driver's exports the answer is, as its place in this list.
static void ask(get_v2 get, const char* name, int version, int flags) {
  static const char* const exports[] = {
      "cuGetProcAddress",
      "cuGetProcAddress_v2",
      "cuMemAlloc",
      "cuMemAlloc_v2",
      "cuMemFreeAsync",
      "cuMemFreeAsync_ptsz",
      "cuStreamBeginCapture_v2",
      "cuStreamBeginCapture_v2_ptsz",
      "cuDevicePrimaryCtxReset",
      "cuDevicePrimaryCtxReset_v2",
      "cuCtxSynchronize",
      "cuCtxSynchronize_v2",
  };
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* function = NULL;
  int status = -1, place = -1;
  int code = get(name, &function, version, flags, &status);
  for (int i = 0; function && i < (int)COUNT(exports); i++) {
    if (dlsym(driver, exports[i]) == function) place = i;
  }
  say(code, "%s.%d.%d.code", name, version, flags);
  say(status, "%s.%d.%d.status", name, version, flags);
  say(function != NULL, "%s.%d.%d.found", name, version, flags);
  say(place, "%s.%d.%d.export", name, version, flags);
}

static void look_ups(char** arguments) {
  (void)arguments;
  const char* const names[] = {"cuGetProcAddress",
                               "cuMemAlloc",
                               "cuMemFreeAsync",
                               "cuStreamBeginCapture",
                               "cuDevicePrimaryCtxReset",
                               "cuCtxSynchronize",
                               "cuMemAlloc_v2",
                               "cuMemAllocNothing",
                               ""};
  const int versions[] = {2000, 3020, 10010, 11030, 12000, 13000, 99000};
  get_v2 get = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
  REQUIRE(get);
  for (size_t n = 0; n < COUNT(names); n++) {
    for (size_t v = 0; v < COUNT(versions); v++) {
      ask(get, names[n], versions[v], CU_GET_PROC_ADDRESS_DEFAULT);
      ask(get, names[n], versions[v], CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    }
  }
  void* function = NULL;
  say(get("cuMemAlloc", NULL, 12000, 0, NULL), "null_output");
  say(get(NULL, &function, 12000, 0, NULL), "null_name");
  say(cuGetProcAddress("cuMemAllocNothing", &function, 11030, 0), "old_abi_unknown");
}

// VERSION. Finds the look-up through itself, as the runtime does, and allocates through that.
static void look_up_through_itself(char** arguments) {
  int version = (int)number(arguments[0]);
  void *get = NULL, *alloc = NULL, *pointer = NULL;
  CHECK(cuGetProcAddress("cuGetProcAddress", &get, version, 0));
  int status = -1;
  if (version >= 12000) {
    CHECK(((get_v2)get)("cuMemAlloc", &alloc, version, 0, &status));
  } else {
    CHECK(((get_v1)get)("cuMemAlloc", &alloc, version, 0));
  }
  say(status, "status");
  start_device(0);
  note(((CUresult(*)(void**, size_t))alloc)(&pointer, 2 * GIB), "two_gib");
}

static CUcontext open_context(bool primary) {
  CUcontext context = NULL;
  CHECK(primary ? cuDevicePrimaryCtxRetain(&context, 0) : cuCtxCreate_v2(&context, 0, 0));
  CHECK(cuCtxSetCurrent(context));
  return context;
}

// HOW the context ends. It then holds one live and one idle block.
static void end_context(char** arguments) {
  const char* how = arguments[0];
  CHECK(cuInit(0));
  CUcontext context = open_context(!is(how, "destroy"));
  void* stale = must_alloc(600 * MIB);
  churn(100 * MIB, 1);
  if (is(how, "destroy")) CHECK(cuCtxDestroy(context));
  if (is(how, "release")) CHECK(cuDevicePrimaryCtxRelease(0));
  if (is(how, "release_v2")) CHECK(cuDevicePrimaryCtxRelease_v2(0));
  if (is(how, "reset")) CHECK(cuDevicePrimaryCtxReset(0));
  if (is(how, "reset_v2")) CHECK(cuDevicePrimaryCtxReset_v2(0));
  say((long long)driver_counters(0).bytes, "driver_bytes");

  open_context(!is(how, "destroy"));
  say(gpu_free(stale), "stale_free");
  say(holds_data(must_alloc(100 * MIB), 100 * MIB), "same_size_works");
  say(holds_data(must_alloc(900 * MIB), 900 * MIB), "rest_works");
}

static void release_one_of_two_retains(char** arguments) {
  (void)arguments;
  CHECK(cuInit(0));
  open_context(true);
  open_context(true);
  void* kept = must_alloc(600 * MIB);
  CHECK(cuDevicePrimaryCtxRelease_v2(0));
  say(holds_data(kept, 600 * MIB), "works");
  void* more = NULL;
  note(gpu_alloc(&more, 600 * MIB), "more");
  say(gpu_free(kept), "free");
}

static void two_contexts(char** arguments) {
  (void)arguments;
  CHECK(cuInit(0));
  CUcontext first = open_context(false);
  churn(100 * MIB, 1);
  open_context(false);
  void* buffer = must_alloc(100 * MIB);
  say(holds_data(must_alloc(900 * MIB), 900 * MIB), "rest_works");
  CHECK(cuCtxDestroy(first));
  say(holds_data(buffer, 100 * MIB), "outlives_other_context");
}

static void null_info_outputs(char** arguments) {
  (void)arguments;
  start_device(0);
  size_t free_bytes = 0, total = 0;
  say(cuMemGetInfo(NULL, NULL), "neither");
  say(cuMemGetInfo(&free_bytes, NULL), "only_free");
  say(cuMemGetInfo(NULL, &total), "only_total");
  note(free_bytes, "free");
  note(total, "total");
}

static void bad_pitch_arguments(char** arguments) {
  (void)arguments;
  start_device(0);
  CUdeviceptr pointer = 0;
  size_t pitch = 0;
  CHECK(cuMemAllocPitch(&pointer, &pitch, 100, 10, 4));
  CHECK(cuMemFree(pointer));
  say(cuMemAllocPitch(&pointer, &pitch, 100, 10, 3), "element_size");
  say(cuMemAllocPitch(&pointer, NULL, 100, 10, 4), "null_pitch");
}

int main(int argc, char** argv) {
  (void)argc;
  static const struct scenario scenarios[] = {
      {"look-ups", look_ups},
      {"look-up-through-itself", look_up_through_itself},
      {"end-context", end_context},
      {"release-one-of-two-retains", release_one_of_two_retains},
      {"two-contexts", two_contexts},
      {"null-info-outputs", null_info_outputs},
      {"bad-pitch-arguments", bad_pitch_arguments},
  };
  return run_scenario(argv, scenarios, COUNT(scenarios));
}
