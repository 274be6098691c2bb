// Allocation, pointer queries and strictness.
#include "check.h"

CASE(memory_is_finite_rounded_and_reused) {
  use_device(1);
  CUdeviceptr small = allocate(1), large = allocate(MIB + 1), refused;
  size_t free_bytes;
  OK(cuMemGetInfo(&free_bytes, NULL));
  EQUAL(free_bytes, DEVICE_SIZE - 512 - 2 * MIB);
  EQUAL(counters(0).bytes, 0);
  FAILS(cuMemAlloc(&refused, DEVICE_SIZE - 2 * MIB), OUT_OF_MEMORY);
  FAILS(cuMemAlloc(&refused, SIZE_MAX), OUT_OF_MEMORY);
  FAILS(cuMemFree(large + 512), INVALID_VALUE);
  OK(cuMemFree(small));
  FAILS(cuMemFree(small), INVALID_VALUE);
  OK(cuMemFree(large));
  EQUAL(allocate(DEVICE_SIZE), large);
}

CASE(pointers_are_known_to_their_last_byte) {
  use_device(0);
  CUdeviceptr address = allocate(100), base;
  size_t size;
  unsigned long long first, second;
  OK(cuMemGetAddressRange(&base, &size, address + 99));
  CHECK(base == address && size == 100);
  FAILS(cuMemGetAddressRange(&base, &size, address + 100), NOT_FOUND);
  FAILS(cuMemsetD8(address, 0, 101), INVALID_VALUE);
  OK(cuPointerGetAttribute(&first, CU_POINTER_ATTRIBUTE_BUFFER_ID, address));
  OK(cuMemFree(address));
  FAILS(cuPointerGetAttribute(&second, CU_POINTER_ATTRIBUTE_BUFFER_ID, address), INVALID_VALUE);
  OK(cuPointerGetAttribute(&second, CU_POINTER_ATTRIBUTE_BUFFER_ID, allocate(100)));
  CHECK(first != second);
}

CASE(pitched_rows_reach_pinned_memory) {
  use_device(0);
  CUdeviceptr address;
  size_t pitch;
  unsigned short* host;
  OK(cuMemAllocPitch(&address, &pitch, 6, 3, 4));
  OK(cuMemAllocHost((void**)&host, 18));
  OK(cuMemsetD2D16(address, pitch, 0x102, 3, 3));
  OK(cuMemsetD16(address + 2 * pitch + 4, 0x304, 1));
  OK(cuMemcpy2D(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                 .srcDevice = address,
                                 .srcPitch = pitch,
                                 .dstMemoryType = CU_MEMORYTYPE_HOST,
                                 .dstHost = host,
                                 .dstPitch = 6,
                                 .WidthInBytes = 6,
                                 .Height = 3}));
  CHECK(host[0] == 0x102 && host[7] == 0x102 && host[8] == 0x304);
  EQUAL(counters(GPUSIM_PINNED_HOST).bytes, 4096);
}

CASE(a_free_waits_for_the_owning_context) {
  use_device(0);
  const CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  const CUdeviceptr address = allocate(4);
  release_soon(hold(stream));
  use_device(1);
  hold(NULL);
  OK(cuCtxSetCurrent(NULL));
  OK(cuMemFree(address));
  OK(cuStreamQuery(stream));
}

CASE(stream_ordered_memory_passes_between_streams) {
  use_device(0);
  const CUstream busy = new_stream(CU_STREAM_NON_BLOCKING),
                 other = new_stream(CU_STREAM_NON_BLOCKING);
  CUdeviceptr first, second;
  sem_t* gate = hold(busy);
  OK(cuMemAllocAsync(&first, 192 * MIB, busy));
  OK(cuMemFreeAsync(first, busy));
  OK(cuMemAllocAsync(&second, 192 * MIB, busy));
  EQUAL(second, first);
  OK(cuMemFreeAsync(second, busy));
  OK(cuMemAllocAsync(&second, 192 * MIB, other));
  FAILS(cuStreamQuery(other), NOT_READY);
  OK(cuMemFreeAsync(second, other));
  sem_post(gate);
  OK(cuCtxSynchronize());
  EQUAL(counters(0).bytes, 0);
}

CASE(a_pool_keeps_its_threshold_until_trimmed_or_needed) {
  use_device(0);
  CUmemoryPool pool;
  CUdeviceptr address;
  cuuint64_t bytes = 64 * MIB;
  OK(cuMemPoolCreate(&pool, &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                              .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}}));
  OK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &bytes));
  OK(cuMemAllocFromPoolAsync(&address, 100 * MIB, pool, NULL));
  OK(cuMemFreeAsync(address, NULL));
  OK(cuStreamSynchronize(NULL));
  EQUAL(counters(0).bytes, 64 * MIB);
  OK(cuMemPoolTrimTo(pool, 32 * MIB));
  OK(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes));
  EQUAL(bytes, 32 * MIB);
  allocate(DEVICE_SIZE);
}

FATAL_CASE(use_after_free_aborts_though_the_address_is_reused, "gpusim: use after free") {
  use_device(0);
  const CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  const CUdeviceptr address = allocate(4);
  sem_t* gate = hold(stream);
  OK(cuMemsetD32Async(address, 1, 1, stream));
  OK(cuMemFreeAsync(address, NULL));
  EQUAL(allocate(4), address);
  sem_post(gate);
  cuStreamSynchronize(stream);
}

FATAL_CASE(use_ahead_of_the_allocating_stream_aborts, "gpusim: use before") {
  use_device(0);
  const CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
  CUdeviceptr address;
  hold(stream);
  OK(cuMemAllocAsync(&address, 4, stream));
  first_word(address);
}

FATAL_CASE(use_of_freed_pinned_memory_aborts, "gpusim: use of freed") {
  use_device(0);
  void* host;
  OK(cuMemAllocHost(&host, 4));
  OK(cuMemFreeHost(host));
  cuMemcpyDtoH(host, allocate(4), 4);
}
