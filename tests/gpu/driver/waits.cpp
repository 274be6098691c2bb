// Which running work each kind of free waits for.
#include "device.h"

namespace {

// Runs slow work in `busy`, and meanwhile calls `release` in `caller`.
void observe(const std::string& key, SlowWork::Kind kind, CUcontext busy, CUcontext caller,
             const std::function<CUresult()>& release) {
  MUST(cuCtxSetCurrent(busy));
  const SlowWork work(kind);
  MUST(cuCtxSetCurrent(caller));
  const CUresult code = release();
  const bool waited = work.finished();
  MUST(cuCtxSetCurrent(busy));
  MUST(code);
  fact(key + (kind == SlowWork::kKernel ? ", behind a kernel" : ", behind a host function"),
       waited ? "waits" : "returns at once");
}

void one_device(SlowWork::Kind kind) {
  CUcontext context = use_device();
  const auto watch_free = [&](const std::string& key, CUdeviceptr block) {
    observe(key, kind, context, context, [&] { return cuMemFree(block); });
  };
  // The first shares a page of the driver's with the second, which is then the last one in it.
  const CUdeviceptr small[] = {allocate(4 * KiB), allocate(4 * KiB)};
  watch_free("4 KiB with a neighbour", small[0]);
  watch_free("4 KiB alone", small[1]);
  watch_free("64 MiB", allocate(64 * MiB));

  CUdeviceptr ordered = 0;
  MUST(cuMemAllocAsync(&ordered, 4 * MiB, nullptr));
  MUST(cuStreamSynchronize(nullptr));
  watch_free("stream-ordered pointer", ordered);

  void* host = nullptr;
  MUST(cuMemHostAlloc(&host, 4 * MiB, 0));
  observe("pinned", kind, context, context, [&] { return cuMemFreeHost(host); });
}

void two_devices(SlowWork::Kind kind, const std::string& access) {
  CUcontext other = use_device(1);
  CUcontext owner = use_device(0);
  const CUdeviceptr blocks[] = {allocate(64 * MiB), allocate(64 * MiB)};
  observe("owner busy, other device current" + access, kind, owner, other,
          [&] { return cuMemFree(blocks[0]); });
  observe("other device busy" + access, kind, other, owner, [&] { return cuMemFree(blocks[1]); });
}

}  // namespace

CASE(waits) {
  use_device();
  one_device(SlowWork::kHostFunction);
  if (SlowWork::kernels_run()) one_device(SlowWork::kKernel);
}

CASE(peer_waits) {
  CUcontext owner = use_device();
  int devices = 0;
  MUST(cuDeviceGetCount(&devices));
  fact("devices", devices);
  if (devices < 2) return;
  const auto kind = SlowWork::kernels_run() ? SlowWork::kKernel : SlowWork::kHostFunction;
  two_devices(kind, "");
  use_device(1);
  const CUresult code = cuCtxEnablePeerAccess(owner, 0);
  fact("enabling peer access", code);
  if (code == CUDA_SUCCESS) two_devices(kind, ", with peer access");
}
