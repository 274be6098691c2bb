// Each of CUDA's calls that takes memory.
#include <cuda.h>
#include <stdio.h>
#include <sys/mman.h>

#include "coverage.h"

// cuda.h hides these behind macros, or has dropped them.
#undef cuGraphInstantiate
CUresult cuMemAllocAsync_ptsz(void**, size_t, CUstream);
CUresult cuMemAllocFromPoolAsync_ptsz(void**, size_t, CUmemoryPool, CUstream);
CUresult cuMemFreeAsync_ptsz(void*, CUstream);
CUresult cuCtxCreate_v2(CUcontext*, unsigned, CUdevice);
CUresult cuGraphInstantiate_v2(CUgraphExec*, CUgraph, CUgraphNode*, char*, size_t);

const int api = VRAMSHIM_CUDA;

#define ALLOCATE(name) static int name(void** out, size_t bytes)
#define FREE(name) static int name(void* memory)

ALLOCATE(pitched) {
  size_t pitch = 0;
  return gpu_alloc_pitched(out, &pitch, 64 * KIB, bytes / (64 * KIB));
}

ALLOCATE(managed) { return cuMemAllocManaged((CUdeviceptr*)out, bytes, CU_MEM_ATTACH_GLOBAL); }

ALLOCATE(array) {
  CUDA_ARRAY_DESCRIPTOR shape = {8192, bytes / 8192 / 16, CU_AD_FORMAT_FLOAT, 4};
  return cuArrayCreate((CUarray*)out, &shape);
}

ALLOCATE(array_3d) {
  CUDA_ARRAY3D_DESCRIPTOR shape = {512, 512, bytes / MIB, CU_AD_FORMAT_HALF, 2, 0};
  return cuArray3DCreate((CUarray*)out, &shape);
}

FREE(free_array) { return cuArrayDestroy(memory); }

// Two levels, whose layers together take 1 KiB less than 2 MiB.
ALLOCATE(mipmap) {
  CUDA_ARRAY3D_DESCRIPTOR shape = {
      2048, 819, bytes / (2 * MIB), CU_AD_FORMAT_UNSIGNED_INT8, 1, CUDA_ARRAY3D_LAYERED};
  return cuMipmappedArrayCreate((CUmipmappedArray*)out, &shape, 2);
}

FREE(free_mipmap) { return cuMipmappedArrayDestroy(memory); }

ALLOCATE(vmm) { return vmm_create(out, bytes, 0); }

ALLOCATE(async) { return pool_allocate(out, bytes, NULL); }
ALLOCATE(async_per_thread) { return cuMemAllocAsync_ptsz(out, bytes, the_stream()); }
ALLOCATE(from_pool) {
  void* pool = NULL;
  int code = default_pool(&pool, 0);
  return code ? code : pool_allocate(out, bytes, pool);
}
ALLOCATE(from_pool_per_thread) {
  void* pool = NULL;
  CHECK(default_pool(&pool, 0));
  return cuMemAllocFromPoolAsync_ptsz(out, bytes, pool, the_stream());
}
FREE(free_per_thread) { return cuMemFreeAsync_ptsz(memory, the_stream()); }

ALLOCATE(pinned) { return cuMemHostAlloc(out, bytes, 0); }
ALLOCATE(pinned_old) { return cuMemAllocHost(out, bytes); }
ALLOCATE(pinned_mapped) { return cuMemHostAlloc(out, bytes, CU_MEMHOSTALLOC_DEVICEMAP); }
ALLOCATE(pinned_portable) {
  return cuMemHostAlloc(out, bytes, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_WRITECOMBINED);
}
FREE(free_pinned) { return cuMemFreeHost(memory); }

ALLOCATE(registered) {
  *out =
      mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(*out != MAP_FAILED);
  return cuMemHostRegister(*out, bytes, 0);
}
FREE(unregister) { return cuMemHostUnregister(memory); }

const struct path paths[] = {
    {"plain", gpu_alloc, gpu_free},
    {"pitched", pitched, gpu_free},
    {"managed", managed, gpu_free},
    {"array", array, free_array},
    {"array_3d", array_3d, free_array},
    {"mipmap", mipmap, free_mipmap},
    {"vmm", vmm, vmm_release},
    {"async", async, pool_free},
    {"async_per_thread", async_per_thread, free_per_thread},
    {"from_pool", from_pool, pool_free},
    {"from_pool_per_thread", from_pool_per_thread, free_per_thread},
    {"pinned", pinned, free_pinned},
    {"pinned_old", pinned_old, free_pinned},
    {"registered", registered, unregister},
    {0},
};

const struct path queried_paths[] = {
    {"plain", gpu_alloc, gpu_free},
    {"managed", managed, gpu_free},
    {"pinned", pinned, free_pinned},
    {"pinned_old", pinned_old, free_pinned},
    {"pinned_mapped", pinned_mapped, free_pinned},
    {"pinned_portable", pinned_portable, free_pinned},
    {0},
};

static const char* ptx(size_t bytes) {
  static char text[96];
  snprintf(text, sizeof text, ".version 7.0\n.global .b8 table[%zu];\n", bytes);
  return text;
}

static const char* ptx_file(size_t bytes) {
  FILE* file = fopen("table.ptx", "w");
  REQUIRE(file && fputs(ptx(bytes), file) >= 0 && fclose(file) == 0);
  return "table.ptx";
}

ALLOCATE(module) { return cuModuleLoadData((CUmodule*)out, ptx(bytes)); }
ALLOCATE(module_ex) { return cuModuleLoadDataEx((CUmodule*)out, ptx(bytes), 0, NULL, NULL); }
ALLOCATE(module_fat) { return cuModuleLoadFatBinary((CUmodule*)out, ptx(bytes)); }
ALLOCATE(module_file) { return cuModuleLoad((CUmodule*)out, ptx_file(bytes)); }
FREE(unload_module) { return cuModuleUnload(memory); }

ALLOCATE(library) {
  return cuLibraryLoadData((CUlibrary*)out, ptx(bytes), NULL, NULL, 0, NULL, NULL, 0);
}
ALLOCATE(library_file) {
  return cuLibraryLoadFromFile((CUlibrary*)out, ptx_file(bytes), NULL, NULL, 0, NULL, NULL, 0);
}
FREE(unload_library) { return cuLibraryUnload(memory); }

// Its size is GPUSIM_CONTEXT_BYTES.
ALLOCATE(context) {
  (void)bytes;
  CUresult code = cuCtxCreate_v2((CUcontext*)out, 0, 0);
  if (!code) CHECK(cuCtxPopCurrent((CUcontext*)out));
  return code;
}
FREE(destroy_context) { return cuCtxDestroy(memory); }

// The simulator's graphs take no room, so it is told to run out once.
static CUgraph graph_that_fails_once(const char* function) {
  CUgraph graph = NULL;
  CHECK(cuGraphCreate(&graph, 0));
  gpusim_fail(function, 0, 1, GPU_OUT_OF_MEMORY);
  return graph;
}
ALLOCATE(graph) {
  (void)bytes;
  return cuGraphInstantiate_v2((CUgraphExec*)out, graph_that_fails_once("cuGraphInstantiate_v2"),
                               NULL, NULL, 0);
}
ALLOCATE(graph_with_flags) {
  (void)bytes;
  return cuGraphInstantiateWithFlags((CUgraphExec*)out,
                                     graph_that_fails_once("cuGraphInstantiateWithFlags"), 0);
}
FREE(destroy_graph) { return cuGraphExecDestroy(memory); }

const struct path unserved_paths[] = {
    {"module", module, unload_module},
    {"module_ex", module_ex, unload_module},
    {"module_fat", module_fat, unload_module},
    {"module_file", module_file, unload_module},
    {"library", library, unload_library},
    {"library_file", library_file, unload_library},
    {"context", context, destroy_context},
    {"graph", graph, destroy_graph},
    {"graph_with_flags", graph_with_flags, destroy_graph},
    {0},
};
