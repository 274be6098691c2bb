// One interface for everything that is measured.
#pragma once

#include <cuda.h>

// Both return 0, or the vendor's error code.
struct Allocator {
  int (*allocate)(CUdeviceptr* address, size_t bytes, CUstream stream);
  int (*free)(CUdeviceptr address, size_t bytes, CUstream stream);
};

// A peer is a shared object that exports this, so callgrind can tell its work from the loop's.
extern "C" [[gnu::visibility("default")]] void open_peer(Allocator* allocator);
