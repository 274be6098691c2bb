// Memory that is not a plain pointer: mappings, arrays, modules and contexts.
#include <unistd.h>

#include "check.h"

static const CUmemLocation kDevice1 = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = 1};

static CUmemGenericAllocationHandle create(size_t size, CUmemAllocationHandleType sharing) {
  const CUmemAllocationProp properties = {
      .type = CU_MEM_ALLOCATION_TYPE_PINNED, .requestedHandleTypes = sharing, .location = kDevice1};
  CUmemGenericAllocationHandle handle;
  OK(cuMemCreate(&handle, size, &properties, 0));
  return handle;
}

static CUdeviceptr map_pair(CUmemGenericAllocationHandle first,
                            CUmemGenericAllocationHandle second) {
  CUdeviceptr address;
  OK(cuMemAddressReserve(&address, 8 * MIB, 0, 0, 0));
  OK(cuMemMap(address, 2 * MIB, 0, first, 0));
  FAILS(cuMemMap(address, 2 * MIB, 0, second, 0), INVALID_VALUE);
  OK(cuMemMap(address + 2 * MIB, 2 * MIB, 0, second, 0));
  FAILS(cuMemsetD8(address, 0, 1), INVALID_VALUE);
  OK(cuMemSetAccess(address, 4 * MIB,
                    &(CUmemAccessDesc){kDevice1, CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1));
  return address;
}

CASE(physical_memory_lasts_until_unmapped_and_released) {
  OK(cuInit(0));
  CUmemGenericAllocationHandle first = create(2 * MIB, 0), second = create(2 * MIB, 0), again;
  use_device(1);
  const CUdeviceptr address = map_pair(first, second);
  OK(cuMemRelease(first));
  OK(cuMemRelease(second));
  OK(cuMemsetD32(address, 4, MIB));
  EQUAL(first_word(address + 3 * MIB), 4);
  FAILS(cuMemsetD32(address, 4, MIB + 1), INVALID_VALUE);
  OK(cuMemRetainAllocationHandle(&again, (void*)(address + 5)));
  EQUAL(again, first);
  OK(cuMemUnmap(address, 4 * MIB));
  EQUAL(counters(1).bytes, 2 * MIB);
  OK(cuMemRelease(again));
  EQUAL(counters(1).bytes, 0);
  OK(cuMemAddressFree(address, 8 * MIB));
}

CASE(an_imported_handle_shares_its_bytes_and_its_charge) {
  use_device(1);
  const CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
  CUmemGenericAllocationHandle own = create(2 * MIB, type), imported;
  int file;
  OK(cuMemExportToShareableHandle(&file, own, type, 0));
  OK(cuMemImportFromShareableHandle(&imported, (void*)(intptr_t)file, type));
  close(file);
  const CUdeviceptr address = map_pair(own, imported);
  OK(cuMemsetD32(address, 6, 1));
  EQUAL(first_word(address + 2 * MIB), 6);
  EQUAL(counters(1).bytes, 2 * MIB);
}

CASE(arrays_modules_and_contexts_take_memory) {
  setenv("GPUSIM_CONTEXT_BYTES", "67108864", 1);
  use_device(0);
  const CUDA_ARRAY3D_DESCRIPTOR shape = {4096, 4096, 0, CU_AD_FORMAT_FLOAT, 1, 0};
  const char* ptx = ".version 7.0\n.target sm_80\n.global .align 1 .b8 table[33554432];\n";
  CUarray array;
  CUmipmappedArray mipmap;
  CUmodule module;
  size_t free_bytes;
  OK(cuArray3DCreate(&array, &shape));
  OK(cuMipmappedArrayCreate(&mipmap, &shape, 2));
  OK(cuModuleLoadData(&module, ptx));
  EQUAL(counters(0).bytes, (64 + 80) * MIB);
  FAILS(cuModuleLoadData(&module, ptx), OUT_OF_MEMORY);
  OK(cuArrayDestroy(array));
  OK(cuModuleLoadData(&module, ptx));
  OK(cuDevicePrimaryCtxReset(0));
  use_device(0);
  OK(cuMemGetInfo(&free_bytes, NULL));
  EQUAL(free_bytes, DEVICE_SIZE - 64 * MIB);
}
