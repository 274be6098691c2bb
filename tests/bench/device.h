// The device, and the blocks that a workload holds on it.
#pragma once

#include <string>

#include "allocator.h"

// Ends the process with one line on stderr.
[[noreturn]] void fail(const std::string& reason);
[[noreturn]] void fail_call(const char* call, int code);

inline void check(int code, const char* call) {
  if (code != 0) fail_call(call, code);
}

// Opens device 0. `name` is "plain" or "ordered" for the driver's calls, or the path of a peer.
void open_allocator(const std::string& name);
void make_context_current();
CUstream new_stream();

inline Allocator allocator;

struct Block {
  CUdeviceptr address = 0;
  size_t bytes = 0;

  void allocate(size_t size, CUstream stream) {
    bytes = size;
    check(allocator.allocate(&address, size, stream), "an allocation");
  }

  void free(CUstream stream) {
    check(allocator.free(address, bytes, stream), "a free");
    address = 0;
  }
};
