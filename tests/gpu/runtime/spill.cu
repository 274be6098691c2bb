// Real kernels over memory that has spilled to the host. A small cap brings that about.
#include <cuda_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include "../facts.h"

namespace {

using Word = unsigned;
using Sum = unsigned long long;

// scripts/gpu_check/spill.py knows their product.
constexpr size_t kBlocks = 20;
constexpr size_t kBytes = 64 * MiB;
constexpr size_t kWords = kBytes / sizeof(Word);

__global__ void step(Word* words, size_t count) {
  for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x)
    words[at] = words[at] * 3 + static_cast<Word>(at);
}

__global__ void add_up(const Word* words, size_t count, Sum* sum) {
  Sum own = 0;
  for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x)
    own += words[at];
  atomicAdd(sum, own);
}

__global__ void count_in(float* cells) { atomicAdd(cells + threadIdx.x % 4, 1.0F); }

void launch_step(void* block, cudaStream_t stream = nullptr) {
  step<<<2048, 256, 0, stream>>>(static_cast<Word*>(block), kWords);
  MUST(cudaGetLastError());
}

long long checksum(const std::vector<void*>& blocks) {
  Sum sum = 0;
  MUST(cudaDeviceSynchronize());
  Sum* on_device = nullptr;
  MUST(cudaMalloc(&on_device, sizeof sum));
  MUST(cudaMemset(on_device, 0, sizeof sum));
  for (void* block : blocks) add_up<<<2048, 256>>>(static_cast<Word*>(block), kWords, on_device);
  MUST(cudaMemcpy(&sum, on_device, sizeof sum, cudaMemcpyDeviceToHost));
  MUST(cudaFree(on_device));
  return static_cast<long long>(sum >> 1);
}

// Asked from outside, since under the shim the device shows only the cap.
long long mebibytes_on_device() {
  char bus[32];
  MUST(cudaDeviceGetPCIBusId(bus, sizeof bus, 0));
  const std::string query = std::string("env -u LD_PRELOAD nvidia-smi --id=") + bus +
                            " --query-gpu=memory.used --format=csv,noheader,nounits";
  FILE* answer = popen(query.c_str(), "r");
  long long used = 0;
  MUST(answer == nullptr || fscanf(answer, "%lld", &used) != 1);
  pclose(answer);
  return used;
}

long long microseconds_for(const Step& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  MUST(cudaDeviceSynchronize());
  return (std::chrono::steady_clock::now() - start) / std::chrono::microseconds(1);
}

// Loads the kernels, whose memory is not the blocks'.
long long start_counting() {
  Word* word = nullptr;
  MUST(cudaMalloc(&word, 16));
  step<<<1, 1>>>(word, 1);
  count_in<<<1, 1>>>(reinterpret_cast<float*>(word));
  MUST(cudaFree(word));
  checksum({});
  return mebibytes_on_device();
}

void sweep(cudaError_t (*allocate)(void**)) {
  const long long before = start_counting();
  std::vector<void*> blocks(kBlocks);
  fact("us to allocate", microseconds_for([&] {
         for (void*& block : blocks) MUST(allocate(&block));
       }));
  for (void* block : blocks) MUST(cudaMemset(block, 1, kBytes));
  std::vector<long long> times(15);
  for (long long& time : times) {
    time = microseconds_for([&] {
      for (void* block : blocks) launch_step(block);
    });
  }
  std::sort(times.begin(), times.end());
  fact("us for a sweep", times[times.size() / 2]);
  fact("MiB on the device", mebibytes_on_device() - before);
  fact("checksum", checksum(blocks));
}

}  // namespace

CASE(sweep) {
  sweep([](void** block) { return cudaMalloc(block, kBytes); });
}

CASE(managed_sweep) {
  sweep([](void** block) { return cudaMallocManaged(block, kBytes); });
}

// Every kind of allocation, and every kind of access, under a cap that holds none of the blocks.
CASE(accesses) {
  const long long before = start_counting();
  cudaStream_t stream = nullptr;
  MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  void *plain = nullptr, *pitched = nullptr, *ordered = nullptr;
  size_t pitch = 0;
  MUST(cudaMalloc(&plain, kBytes));
  MUST(cudaMallocPitch(&pitched, &pitch, 4000, kBytes / 4096));
  MUST(cudaMallocAsync(&ordered, kBytes, stream));
  fact("pitch", static_cast<long long>(pitch));
  const auto after = [&](const std::string& access) {
    fact("checksum after " + access, checksum({plain, pitched, ordered}));
    fact("MiB on the device after " + access, mebibytes_on_device() - before);
  };
  MUST(cudaStreamSynchronize(stream));
  for (void* block : {plain, pitched, ordered}) MUST(cudaMemset(block, 7, kBytes));
  after("fills");
  const std::vector<Word> host(kWords, 5);
  MUST(cudaMemcpy(plain, host.data(), kBytes, cudaMemcpyHostToDevice));
  MUST(cudaMemcpy2D(pitched, pitch, plain, 4000, 4000, 1000, cudaMemcpyDeviceToDevice));
  MUST(cudaDeviceSynchronize());
  MUST(cudaMemcpyAsync(ordered, pitched, kBytes, cudaMemcpyDeviceToDevice, stream));
  after("copies");
  MUST(cudaMemset(plain, 0, 16));
  count_in<<<64, 256>>>(static_cast<float*>(plain));
  after("atomics");
  const pid_t child = fork();
  if (child == 0) _exit(0);
  waitpid(child, nullptr, 0);
  for (void* block : {plain, pitched, ordered}) launch_step(block);
  after("a fork and kernels");
  MUST(cudaFreeAsync(ordered, stream));
  MUST(cudaFree(pitched));
  MUST(cudaFree(plain));
  MUST(cudaStreamSynchronize(stream));
}

#if CUDART_VERSION >= 13000
const cudaMemLocation kHost{cudaMemLocationTypeHost, 0}, kDevice{cudaMemLocationTypeDevice, 0};
#define PREFETCH_FLAGS 0,
#else
constexpr int kHost = cudaCpuDeviceId, kDevice = 0;
#define PREFETCH_FLAGS
#endif

// Without the shim: a block that is made as it makes one, and moved while kernels write it.
CASE(move) {
  const long long before = start_counting();
  cudaStream_t streams[2];
  for (auto& stream : streams) MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  long long sums[2];
  for (const bool moves : {false, true}) {
    void* block = nullptr;
    MUST(cudaMallocManaged(&block, kBytes));
    MUST(cudaMemAdvise(block, kBytes, cudaMemAdviseSetPreferredLocation, kHost));
    MUST(cudaMemAdvise(block, kBytes, cudaMemAdviseSetAccessedBy, kDevice));
    std::fill_n(static_cast<Word*>(block), kWords, 1);
    for (int round = 0; round < 100; ++round) launch_step(block, streams[0]);
    if (moves) {
      usleep(20'000);
      MUST(cudaMemAdvise(block, kBytes, cudaMemAdviseSetPreferredLocation, kDevice));
      fact("kernels were running", cudaStreamQuery(streams[0]) == cudaErrorNotReady);
      MUST(cudaMemPrefetchAsync(block, kBytes, kDevice, PREFETCH_FLAGS streams[1]));
    }
    sums[moves] = checksum({block});
    const std::string name = moves ? "moved" : "left";
    fact("MiB on the device, " + name, mebibytes_on_device() - before);
    fact("us for a kernel, " + name, microseconds_for([&] { launch_step(block); }));
    MUST(cudaFree(block));
  }
  fact("the data is right", sums[0] == sums[1]);
}
