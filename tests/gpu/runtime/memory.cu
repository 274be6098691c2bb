// Everyday use of the CUDA runtime, with real kernels: the shim must change nothing that these
// print. Linked once with the static runtime and once with the shared one.
#include <atomic>
#include <thread>
#include <vector>

#include "../facts.h"

namespace {

using Count = unsigned long long;

__global__ void fill(unsigned* words, size_t count, unsigned value) {
  for (size_t i = threadIdx.x; i < count; i += blockDim.x) words[i] = value;
}

// Adds to `total` how many words hold `value`, after idling for `cycles`.
__global__ void count_equal(const unsigned* words, size_t count, unsigned value, Count* total,
                            long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
  Count equal = 0;
  for (size_t i = threadIdx.x; i < count; i += blockDim.x) equal += words[i] == value;
  atomicAdd(total, equal);
}

// A counter on the device, of the words that kernels found intact.
class Tally {
 public:
  Tally() {
    MUST(cudaMalloc(&total_, sizeof(Count)));
    MUST(cudaMemset(total_, 0, sizeof(Count)));
    MUST(cudaDeviceSynchronize());
  }

  void fill_and_count(unsigned* words, size_t count, unsigned value, cudaStream_t stream = nullptr,
                      long long cycles = 0) const {
    fill<<<1, 1024, 0, stream>>>(words, count, value);
    count_equal<<<1, 1024, 0, stream>>>(words, count, value, total_, cycles);
    MUST(cudaGetLastError());
  }

  void report() {
    Count total = 0;
    MUST(cudaDeviceSynchronize());
    MUST(cudaMemcpy(&total, total_, sizeof total, cudaMemcpyDeviceToHost));
    MUST(cudaFree(total_));
    fact("intact words", total);
    fact("last error", cudaGetLastError());
  }

 private:
  Count* total_ = nullptr;
};

cudaStream_t new_stream() {
  cudaStream_t stream;
  MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

}  // namespace

CASE(reuse) {
  Tally tally;
  for (unsigned round = 0; round < 100; ++round) {
    const size_t count = (round % 2 ? 1000 : 400'000) + 64 * (round % 5);
    unsigned* words;
    MUST(cudaMalloc(&words, 4 * count));
    tally.fill_and_count(words, count, round);
    MUST(cudaFree(words));
  }
  tally.report();
}

CASE(pitched) {
  Tally tally;
  for (unsigned round = 0; round < 4; ++round) {
    unsigned* words;
    size_t pitch;
    MUST(cudaMallocPitch(&words, &pitch, 1000 + 500 * (round % 2), 100));
    fact("pitch in round " + std::to_string(round), pitch);
    tally.fill_and_count(words, pitch * 100 / 4, round);
    MUST(cudaFree(words));

    cudaPitchedPtr volume;
    const cudaExtent extent = make_cudaExtent(400, 20, 10);
    MUST(cudaMalloc3D(&volume, extent));
    MUST(cudaMemset3D(volume, 1, extent));
    MUST(cudaFree(volume.ptr));
  }
  tally.report();
}

CASE(pinned_and_managed) {
  Tally tally;
  for (unsigned round = 0; round < 6; ++round) {
    unsigned* words;
    MUST(cudaHostAlloc(&words, 64 * KiB, round % 2 ? cudaHostAllocMapped : cudaHostAllocDefault));
    tally.fill_and_count(words, 16 * KiB, round);
    MUST(cudaFreeHost(words));
    MUST(cudaMallocManaged(&words, 64 * KiB));
    tally.fill_and_count(words, 16 * KiB, round);
    MUST(cudaFree(words));
  }
  tally.report();
}

// Each block is freed while a kernel has yet to read it, and its size is asked for again at once
// on another stream. Reuse before that kernel is done would lose words.
CASE(no_early_reuse) {
  Tally tally;
  const cudaStream_t streams[] = {new_stream(), new_stream()};
  for (unsigned round = 0; round < 16; ++round) {
    const cudaStream_t stream = streams[round % 2];
    const bool ordered = round >= 8;
    unsigned* words;
    MUST(ordered ? cudaMallocAsync(&words, 4 * MiB, stream) : cudaMalloc(&words, 4 * MiB));
    tally.fill_and_count(words, MiB, round, stream, 20'000'000);
    MUST(ordered ? cudaFreeAsync(words, stream) : cudaFree(words));
  }
  tally.report();
}

CASE(threads) {
  Tally tally;
  std::atomic<int> failures{0};
  std::vector<std::thread> threads;
  for (unsigned id = 0; id < 8; ++id) {
    threads.emplace_back([&, id] {
      try {
        const cudaStream_t stream = id % 2 ? new_stream() : cudaStreamPerThread;
        for (unsigned round = 0; round < 100; ++round) {
          const size_t count = 4096 << (round % 4);
          unsigned* words;
          MUST(cudaMallocAsync(&words, 4 * count, stream));
          tally.fill_and_count(words, count, 1000 * id + round, stream);
          MUST(cudaFreeAsync(words, stream));
        }
        MUST(cudaStreamSynchronize(stream));
      } catch (const std::exception&) {
        ++failures;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  MUST(failures.load());
  tally.report();
}

CASE(graph) {
  Tally tally;
  const cudaStream_t stream = new_stream();
  unsigned* words;
  MUST(cudaMallocAsync(&words, MiB, stream));
  MUST(cudaFreeAsync(words, stream));

  cudaGraph_t graph;
  cudaGraphExec_t executable;
  MUST(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  MUST(cudaMallocAsync(&words, MiB, stream));
  tally.fill_and_count(words, MiB / 4, 42, stream);
  MUST(cudaFreeAsync(words, stream));
  MUST(cudaStreamEndCapture(stream, &graph));
  MUST(cudaGraphInstantiateWithFlags(&executable, graph, 0));

  for (unsigned replay = 0; replay < 10; ++replay) {
    // Loses its words if the graph was given a block that the pool hands out again.
    MUST(cudaMallocAsync(&words, MiB, stream));
    fill<<<1, 1024, 0, stream>>>(words, MiB / 4, replay);
    MUST(cudaGraphLaunch(executable, stream));
    unsigned word = 0;
    MUST(cudaMemcpyAsync(&word, words, sizeof word, cudaMemcpyDeviceToHost, stream));
    MUST(cudaFreeAsync(words, stream));
    MUST(cudaStreamSynchronize(stream));
    fact("bystander in replay " + std::to_string(replay), word);
  }
  MUST(cudaGraphExecDestroy(executable));
  MUST(cudaGraphDestroy(graph));
  tally.report();
}

CASE(reset) {
  unsigned* words;
  MUST(cudaMalloc(&words, 4 * MiB));
  MUST(cudaFree(words));
  MUST(cudaDeviceReset());
  Tally tally;
  MUST(cudaMalloc(&words, 4 * MiB));
  tally.fill_and_count(words, MiB, 1);
  MUST(cudaFree(words));
  tally.report();
}

CASE(time_runtime) {
  for (const size_t size : {64 * KiB, 16 * MiB}) {
    time_call("100 x cudaMalloc, kernel, cudaFree of " + size_name(size), [&] {
      for (unsigned round = 0; round < 100; ++round) {
        unsigned* words;
        MUST(cudaMalloc(&words, size));
        fill<<<1, 1024>>>(words, 1024, round);
        MUST(cudaFree(words));
      }
      MUST(cudaDeviceSynchronize());
    });
  }
}
