// Four small buffers, exported and read by a process that runs without the shim.
#include <unistd.h>

#include <cstdio>

#include "device.h"

CASE(ipc) {
  use_device();
  MUST(cuMemFree(allocate(256)));
  CUdeviceptr blocks[4];
  CUipcMemHandle handles[4];
  for (unsigned i = 0; i < 4; ++i) {
    blocks[i] = allocate(256);
    MUST(cuMemsetD32(blocks[i], i + 1, 64));
    const CUresult code = cuIpcGetMemHandle(&handles[i], blocks[i]);
    fact("export " + std::to_string(i), code);
    if (code != CUDA_SUCCESS) return;
  }
  MUST(cuCtxSynchronize());

  const std::string command =
      "env -u LD_PRELOAD /proc/" + std::to_string(getpid()) + "/exe ipc_reader";
  FILE* reader = popen(command.c_str(), "w");
  MUST(reader == nullptr);
  std::fwrite(handles, sizeof handles, 1, reader);
  fact("reader's status", pclose(reader));
  for (const CUdeviceptr block : blocks) MUST(cuMemFree(block));
}

CASE(ipc_reader) {
  use_device();
  CUipcMemHandle handle;
  for (int i = 0; std::fread(&handle, sizeof handle, 1, stdin) == 1; ++i) {
    CUdeviceptr block = 0;
    MUST(cuIpcOpenMemHandle(&block, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    fact("buffer " + std::to_string(i), read_word(block));
    MUST(cuIpcCloseMemHandle(block));
  }
}
