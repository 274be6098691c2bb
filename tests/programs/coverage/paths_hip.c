// Each of HIP's calls that takes memory.
#include <hip/hip_runtime_api.h>
#include <sys/mman.h>

#include "coverage.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

const int api = VRAMSHIM_HIP;

#define ALLOCATE(name) static int name(void** out, size_t bytes)
#define FREE(name) static int name(void* memory)

ALLOCATE(ext_default) { return hipExtMallocWithFlags(out, bytes, hipDeviceMallocDefault); }
ALLOCATE(ext_fine) { return hipExtMallocWithFlags(out, bytes, hipDeviceMallocFinegrained); }

ALLOCATE(pitched) {
  size_t pitch = 0;
  return hipMallocPitch(out, &pitch, 64 * KIB, bytes / (64 * KIB));
}

ALLOCATE(pitched_driver) {
  size_t pitch = 0;
  return hipMemAllocPitch(out, &pitch, 64 * KIB, bytes / (64 * KIB), 4);
}

ALLOCATE(volume) {
  hipPitchedPtr made = {0};
  hipError_t code = hipMalloc3D(&made, (hipExtent){1024, 1024, bytes / MIB});
  *out = made.ptr;
  return code;
}

ALLOCATE(managed) { return hipMallocManaged(out, bytes, hipMemAttachGlobal); }

static const hipChannelFormatDesc four_floats = {32, 32, 32, 32, hipChannelFormatKindFloat};

ALLOCATE(array) {
  return hipMallocArray((hipArray_t*)out, &four_floats, 8192, bytes / 8192 / 16, 0);
}

ALLOCATE(array_3d) {
  return hipMalloc3DArray((hipArray_t*)out, &four_floats, (hipExtent){256, 256, bytes / MIB}, 0);
}

FREE(free_array) { return hipFreeArray(memory); }

ALLOCATE(array_driver) {
  HIP_ARRAY_DESCRIPTOR shape = {8192, bytes / 8192 / 16, HIP_AD_FORMAT_FLOAT, 4};
  return hipArrayCreate((hipArray_t*)out, &shape);
}

ALLOCATE(array_3d_driver) {
  HIP_ARRAY3D_DESCRIPTOR shape = {512, 512, bytes / MIB, HIP_AD_FORMAT_HALF, 2, 0};
  return hipArray3DCreate((hipArray_t*)out, &shape);
}

FREE(destroy_array) { return hipArrayDestroy(memory); }

ALLOCATE(mipmap) {
  return hipMallocMipmappedArray((hipMipmappedArray_t*)out, &four_floats,
                                 (hipExtent){8192, bytes / 8192 / 16, 0}, 1, 0);
}

FREE(free_mipmap) { return hipFreeMipmappedArray(memory); }

ALLOCATE(mipmap_driver) {
  HIP_ARRAY3D_DESCRIPTOR shape = {8192, bytes / 8192 / 16, 0, HIP_AD_FORMAT_FLOAT, 4, 0};
  return hipMipmappedArrayCreate((hipMipmappedArray_t*)out, &shape, 1);
}

FREE(destroy_mipmap) { return hipMipmappedArrayDestroy(memory); }

ALLOCATE(vmm) { return vmm_create(out, bytes, 0); }

ALLOCATE(async) { return pool_allocate(out, bytes, NULL); }

ALLOCATE(from_pool) {
  void* pool = NULL;
  int code = default_pool(&pool, 0);
  return code ? code : pool_allocate(out, bytes, pool);
}

ALLOCATE(pinned) { return hipHostMalloc(out, bytes, 0); }
ALLOCATE(pinned_mapped) { return hipHostMalloc(out, bytes, hipHostMallocMapped); }
ALLOCATE(pinned_portable) {
  return hipHostMalloc(out, bytes, hipHostMallocPortable | hipHostMallocNonCoherent);
}
ALLOCATE(pinned_old) { return hipMallocHost(out, bytes); }
ALLOCATE(pinned_alloc) { return hipHostAlloc(out, bytes, 0); }
ALLOCATE(pinned_driver) { return hipMemAllocHost(out, bytes); }
FREE(free_pinned) { return hipHostFree(memory); }
FREE(free_pinned_old) { return hipFreeHost(memory); }

ALLOCATE(registered) {
  *out =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(*out != MAP_FAILED);
  return hipHostRegister(*out, bytes, 0);
}
FREE(unregister) { return hipHostUnregister(memory); }

const struct path paths[] = {
    {"plain", gpu_alloc, gpu_free},
    {"ext_default", ext_default, gpu_free},
    {"ext_fine", ext_fine, gpu_free},
    {"pitched", pitched, gpu_free},
    {"pitched_driver", pitched_driver, gpu_free},
    {"volume", volume, gpu_free},
    {"managed", managed, gpu_free},
    {"array", array, free_array},
    {"array_3d", array_3d, free_array},
    {"array_driver", array_driver, destroy_array},
    {"array_3d_driver", array_3d_driver, destroy_array},
    {"mipmap", mipmap, free_mipmap},
    {"mipmap_driver", mipmap_driver, destroy_mipmap},
    {"vmm", vmm, vmm_release},
    {"async", async, pool_free},
    {"from_pool", from_pool, pool_free},
    {"pinned", pinned, free_pinned},
    {"pinned_old", pinned_old, free_pinned_old},
    {"pinned_alloc", pinned_alloc, free_pinned},
    {"pinned_driver", pinned_driver, free_pinned},
    {"registered", registered, unregister},
    {0},
};

const struct path queried_paths[] = {
    {"plain", gpu_alloc, gpu_free},
    {"ext_default", ext_default, gpu_free},
    {"ext_fine", ext_fine, gpu_free},
    {"managed", managed, gpu_free},
    {"pinned", pinned, free_pinned},
    {"pinned_old", pinned_old, free_pinned_old},
    {"pinned_mapped", pinned_mapped, free_pinned},
    {"pinned_portable", pinned_portable, free_pinned},
    {0},
};

// These need failing_hip.c, since the simulator gives graphs and code no room on the device.
ALLOCATE(graph) {
  (void)bytes;
  hipGraph_t empty = NULL;
  CHECK(hipGraphCreate(&empty, 0));
  gpusim_fail("hipGraphInstantiate", 0, 1, hipErrorOutOfMemory);
  return hipGraphInstantiate((hipGraphExec_t*)out, empty, NULL, NULL, 0);
}
FREE(destroy_graph) { return hipGraphExecDestroy(memory); }

// A code object that does not fit gets this code. The second attempt meets the null image.
ALLOCATE(module) {
  (void)bytes;
  gpusim_fail("hipModuleLoadData", 0, 1, hipErrorNoBinaryForGpu);
  return hipModuleLoadData((hipModule_t*)out, NULL);
}
FREE(unload_module) { return hipModuleUnload(memory); }

const struct path unserved_paths[] = {
    {"graph", graph, destroy_graph},
    {"module", module, unload_module},
    {0},
};
