// Look-up, contexts, processes and the test controls.
#include <dlfcn.h>
#include <unistd.h>

#include "check.h"

// Stands in for a preloaded hook: the program comes first in the search order.
CUresult cuCtxGetFlags(unsigned* flags) {
  *flags = 0;
  return CUDA_ERROR_UNKNOWN;
}

static void* look_up(const char* name, int version, int flags) {
  void* address = &address;
  OK(cuGetProcAddress(name, &address, version, flags, NULL));
  return address;
}

static void* own(const char* name) { return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name); }

CASE(look_up_follows_version_and_flag) {
  const int per_thread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
  CHECK(look_up("cuCtxCreate", 11030, 0) == own("cuCtxCreate_v2"));
  CHECK(look_up("cuCtxCreate", 13000, per_thread) == own("cuCtxCreate_v4"));
  CHECK(look_up("cuMemAllocAsync", 12000, per_thread) == own("cuMemAllocAsync_ptsz"));
  CHECK(look_up("cuCtxGetFlags", 12000, 0) == own("cuCtxGetFlags"));
  CHECK(own("cuCtxGetFlags") != (void*)cuCtxGetFlags);
  CHECK(!look_up("cuMemAllocAsync", 11000, 0) && !look_up("", 12000, 0));
  FAILS(cuCtxSynchronize(), NOT_INITIALIZED);
}

CASE(an_older_driver_lacks_newer_functions) {
  setenv("GPUSIM_CUDA_VERSION", "12020", 1);
  CHECK(!look_up("cuCtxRecordEvent", 12020, 0));
  CUresult (*record)(CUcontext, CUevent) = own("cuCtxRecordEvent");
  FAILS(record(use_device(0), NULL), NOT_SUPPORTED);
}

CASE(failures_are_injected_and_calls_counted) {
  use_device(0);
  CUdeviceptr address;
  gpusim_fail("cuMemAlloc_v2", 1, 1, CUDA_ERROR_UNKNOWN);
  allocate(1);
  FAILS(cuMemAlloc(&address, 1), UNKNOWN);
  allocate(1);
  EQUAL(gpusim_calls("cuMemAlloc_v2"), 3);
  EQUAL(counters(0).allocations, 2);
}

CASE(a_reset_frees_all_but_stream_ordered_memory) {
  const CUcontext context = use_device(0);
  CUdeviceptr plain = allocate(4 * MIB), ordered;
  OK(cuMemAllocAsync(&ordered, 32 * MIB, NULL));
  OK(cuDevicePrimaryCtxReset(0));
  EQUAL(counters(0).bytes, 32 * MIB);
  FAILS(cuMemAlloc(&plain, 1), CONTEXT_IS_DESTROYED);
  CHECK(use_device(0) == context);
  FAILS(cuMemFree(plain), INVALID_VALUE);
  OK(cuMemFree(ordered));
}

CASE(another_process_reads_exported_memory) {
  int channel[2];
  CUipcMemHandle handle;
  CUdeviceptr address;
  EQUAL(pipe(channel), 0);
  const pid_t child = fork();
  use_device(0);
  if (child == 0) {
    close(channel[1]);
    EQUAL(read(channel[0], &handle, sizeof handle), sizeof handle);
    OK(cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    EQUAL(first_word(address), 7);
    OK(cuMemsetD32(address, 8, 1));
    OK(cuIpcCloseMemHandle(address));
    return;
  }
  allocate(100);
  address = allocate(100);
  OK(cuMemsetD32(address, 7, 1));
  OK(cuIpcGetMemHandle(&handle, address + 40));
  EQUAL(write(channel[1], &handle, sizeof handle), sizeof handle);
  expect_success_of(child);
  EQUAL(first_word(address), 8);
}

CASE(a_forked_child_is_not_initialised) {
  use_device(0);
  const pid_t child = fork();
  if (child == 0) {
    FAILS(cuCtxSynchronize(), NOT_INITIALIZED);
    FAILS(cuInit(0), NOT_INITIALIZED);
    _exit(0);
  }
  expect_success_of(child);
}

CASE(exit_does_not_wait_for_work) {
  use_device(0);
  hold(NULL);
  FAILS(cuStreamQuery(NULL), NOT_READY);
}
