// An ordinary GPU program, for HIP or for CUDA's driver API. Like many, it allocates its buffers
// anew for each frame, and falls back to a smaller plan if a large buffer is refused.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#ifdef __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
typedef void* Buffer;
enum { kOutOfMemory = hipErrorOutOfMemory };
#define gpu_allocate hipMalloc
#define gpu_free hipFree
#define gpu_upload hipMemcpyHtoD
#define gpu_download hipMemcpyDtoH
#define gpu_memory hipMemGetInfo
#define gpu_name hipDeviceGetName
static int gpu_open(void) { return hipSetDevice(0); }
#else
#include <cuda.h>
typedef CUdeviceptr Buffer;
enum { kOutOfMemory = CUDA_ERROR_OUT_OF_MEMORY };
#define gpu_allocate cuMemAlloc
#define gpu_free cuMemFree
#define gpu_upload cuMemcpyHtoD
#define gpu_download cuMemcpyDtoH
#define gpu_memory cuMemGetInfo
#define gpu_name cuDeviceGetName
static int gpu_open(void) {
  CUcontext context = NULL;
  CUresult code = cuInit(0);
  if (code == CUDA_SUCCESS) code = cuDevicePrimaryCtxRetain(&context, 0);
  if (code == CUDA_SUCCESS) code = cuCtxSetCurrent(context);
  return (int)code;
}
#endif

enum { kFrames = 300, kSamples = 1024 };
static const size_t kMiB = 1 << 20;

#define CHECK(call) check((int)(call), #call)
static void check(int code, const char* call) {
  if (code == 0) return;
  fprintf(stderr, "%s failed with error %d\n", call, code);
  exit(1);
}

static unsigned process_frame(unsigned frame) {
  Buffer image;
  Buffer scratch;
  CHECK(gpu_allocate(&image, 24 * kMiB));
  CHECK(gpu_allocate(&scratch, (4 + 2 * (frame % 3)) * kMiB));

  unsigned samples[kSamples];
  for (unsigned i = 0; i < kSamples; ++i) samples[i] = frame * i;
  CHECK(gpu_upload(image, samples, sizeof samples));
  memset(samples, 0, sizeof samples);
  CHECK(gpu_download(samples, image, sizeof samples));

  CHECK(gpu_free(scratch));
  CHECK(gpu_free(image));
  unsigned sum = 0;
  for (unsigned i = 0; i < kSamples; ++i) sum += samples[i];
  return sum;
}

static void allocate_batch(void) {
  for (size_t size = 1024; size > 0; size /= 4) {
    Buffer batch;
    const int code = (int)gpu_allocate(&batch, size * kMiB);
    printf("batch buffer of %zu MiB: %s\n", size, code == kOutOfMemory ? "out of memory" : "ok");
    if (code == kOutOfMemory) continue;
    CHECK(code);
    CHECK(gpu_free(batch));
    return;
  }
}

static double milliseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return 1e3 * (double)now.tv_sec + 1e-6 * (double)now.tv_nsec;
}

// usage: frames [--device | --time]
int main(int argc, char** argv) {
  const char* option = argc > 1 ? argv[1] : "";
  setvbuf(stdout, NULL, _IOLBF, 0);
  CHECK(gpu_open());
  if (strcmp(option, "--device") == 0) {
    char name[256];
    CHECK(gpu_name(name, sizeof name, 0));
    puts(name);
    return 0;
  }

  size_t available = 0;
  size_t total = 0;
  CHECK(gpu_memory(&available, &total));
  printf("device memory: %zu MiB\n", total / kMiB);

  const double start = milliseconds();
  unsigned checksum = 0;
  for (unsigned frame = 0; frame < kFrames; ++frame) checksum += process_frame(frame);
  printf("%d frames, checksum %08x\n", kFrames, checksum);
  if (strcmp(option, "--time") == 0) printf("the frames took %.1f ms\n", milliseconds() - start);

  allocate_batch();
  return 0;
}
