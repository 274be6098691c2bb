// Allocation, accounting and the controls in control.h.
#include <cstring>

#include "selfcheck.h"

namespace {

size_t free_memory() {
  size_t free = 0;
  size_t total = 0;
  OK(hipMemGetInfo(&free, &total));
  return free;
}

void devices() {
  int count = 0;
  OK(hipGetDeviceCount(&count));
  CHECK(count == 2);
  hipUUID uuids[2];
  for (int device = 0; device < 2; ++device) OK(hipDeviceGetUuid(&uuids[device], device));
  CHECK(std::memcmp(&uuids[0], &uuids[1], sizeof uuids[0]) != 0);
}

void accounting() {
  const gpusim_counters before = counters(0);
  const gpusim_counters other = counters(1);
  const size_t free = free_memory();
  char* small = device_bytes(1);
  char* large = device_bytes(kMiB);
  CHECK(counters(0).allocations == before.allocations + 2);
  CHECK(counters(0).bytes == before.bytes + kMiB + 4096);
  CHECK(counters(1).bytes == other.bytes);
  OK(hipFree(small));
  CHECK(free_memory() == free - kMiB);
  hipPointerAttribute_t attributes{};
  OK(hipPointerGetAttributes(&attributes, large + 100));
  CHECK(attributes.device == 0 && attributes.devicePointer == large + 100);
  OK(hipFree(large));
  CHECK(counters(0).bytes == before.bytes && counters(0).frees == before.frees + 2);
  CHECK(counters(0).peak_bytes >= before.bytes + kMiB + 4096);
}

void fill_the_device() {
  constexpr size_t kStep = 256 * kMiB;
  size_t total = 0;
  OK(hipDeviceTotalMem(&total, 0));
  // Not from hipMemGetInfo: 5.2 answers it from a count of its own, which misses some memory.
  const size_t expected = (total - counters(0).bytes) / kStep;
  std::vector<void*> blocks;
  for (void* block = nullptr; hipMalloc(&block, kStep) == hipSuccess;) blocks.push_back(block);
  CHECK(hipGetLastError() == hipErrorOutOfMemory);
  CHECK(blocks.size() == expected && free_memory() <= kStep);
  for (void* block : blocks) OK(hipFree(block));
}

// Freeing every other one would pass Linux's limit on mappings if each gap took one.
void many_allocations() {
  std::vector<char*> blocks(100'000);
  const uint64_t before = counters(0).bytes;
  for (char*& block : blocks) block = device_bytes(100);
  CHECK(counters(0).bytes == before + blocks.size() * 4096);
  for (size_t first : {0, 1}) {
    for (size_t i = first; i < blocks.size(); i += 2) OK(hipFree(blocks[i]));
  }
  CHECK(counters(0).bytes == before);
}

void injected_failures() {
  const char* name = "hsa_amd_memory_pool_allocate";
  const uint64_t calls = gpusim_calls(name);
  gpusim_fail(name, 1, 1, 0x1008);  // out of resources
  void* blocks[3] = {};
  OK(hipMalloc(&blocks[0], 100));
  CHECK(hipMalloc(&blocks[1], 100) == hipErrorOutOfMemory);
  OK(hipMalloc(&blocks[2], 100));
  CHECK(gpusim_calls(name) == calls + 3);
  for (void* block : blocks) OK(hipFree(block));
}

void check_holds_data(void* block) {
  OK(hipMemset(block, 7, kMiB));
  OK(hipDeviceSynchronize());
  CHECK(read_back(block, kMiB) == Bytes(kMiB, 7));
}

void other_kinds() {
  void* block = nullptr;
  const uint64_t on_device = counters(0).bytes;
  OK(hipExtMallocWithFlags(&block, kMiB, hipDeviceMallocFinegrained));
  CHECK(counters(0).bytes == on_device + kMiB);
  check_holds_data(block);
  OK(hipFree(block));

  const uint64_t pinned = counters(GPUSIM_PINNED_HOST).bytes;
  OK(hipHostMalloc(&block, kMiB, 0));
  CHECK(counters(GPUSIM_PINNED_HOST).bytes == pinned + kMiB);
  check_holds_data(block);
  OK(hipHostFree(block));

  OK(hipMallocManaged(&block, kMiB, hipMemAttachGlobal));
  check_holds_data(block);
  CHECK(static_cast<char*>(block)[kMiB - 1] == 7);
  OK(hipFree(block));

  Bytes host(kMiB);
  OK(hipHostRegister(host.data(), kMiB, 0));
  OK(hipHostGetDevicePointer(&block, host.data(), 0));
  check_holds_data(block);
  OK(hipHostUnregister(host.data()));
  CHECK(host == Bytes(kMiB, 7));
}

void stream_ordered() {
  hipStream_t stream = new_stream();
  void* block = nullptr;
  OK(hipMallocAsync(&block, kMiB, stream));
  check_holds_data(block);
  OK(hipFreeAsync(block, stream));
  OK(hipStreamSynchronize(stream));
  // 5.2 never returns from destroying a stream while its pool caches a block.
  hipMemPool_t pool = nullptr;
  OK(hipDeviceGetDefaultMemPool(&pool, 0));
  OK(hipMemPoolTrimTo(pool, 0));
  OK(hipStreamDestroy(stream));
}

void virtual_memory() {
  if (is_rocm5()) return;  // 5.2 has these functions, but nothing behind them
  // hipMemAllocationProp as ROCm 6 lays it out: type, handle type, location.
  alignas(8) const int properties[8] = {hipMemAllocationTypePinned, 0, hipMemLocationTypeDevice, 0};
  const uint64_t before = counters(0).bytes;
  hipMemGenericAllocationHandle_t handle{};
  OK(hipMemCreate(&handle, kMiB, reinterpret_cast<const hipMemAllocationProp*>(properties), 0));
  CHECK(counters(0).bytes == before + kMiB);
  void* range = nullptr;
  OK(hipMemAddressReserve(&range, kMiB, 0, nullptr, 0));
  OK(hipMemMap(range, kMiB, 0, handle, 0));
  const hipMemAccessDesc access{{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite};
  OK(hipMemSetAccess(range, kMiB, &access, 1));
  check_holds_data(range);
  OK(hipMemUnmap(range, kMiB));
  OK(hipMemRelease(handle));
  OK(hipMemAddressFree(range, kMiB));
  CHECK(counters(0).bytes == before);
}

void reset() {
  OK(hipSetDevice(1));
  check_holds_data(device_bytes(64 * kMiB));
  const uint64_t before = counters(1).bytes;
  OK(hipDeviceReset());
  // 5.2 forgets the allocations without freeing them.
  CHECK((counters(1).bytes <= before - 64 * kMiB) == (rocm_version() >= 50700000));
  char* block = device_bytes(kMiB);
  check_holds_data(block);
  OK(hipFree(block));
  OK(hipSetDevice(0));
}

}  // namespace

std::vector<Check> memory_checks() {
  return {{"devices", devices},
          {"accounting", accounting},
          {"fill_the_device", fill_the_device},
          {"many_allocations", many_allocations},
          {"injected_failures", injected_failures},
          {"other_kinds", other_kinds},
          {"stream_ordered", stream_ordered},
          {"virtual_memory", virtual_memory},
          {"reset", reset}};
}
