// Runs every check, or the one that is named. The checks that need a second process are here.
#include "selfcheck.h"

#include <hsa/hsa.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

namespace {

constexpr char kImporter[] = "--import";

template <class Body>
int status_of_child(Body body) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    alarm(20);
    body();
    std::exit(0);
  }
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child);
  return status;
}

void import_from_stdin() {
  hipIpcMemHandle_t handle{};
  CHECK(read(STDIN_FILENO, &handle, sizeof handle) == sizeof handle);
  void* block = nullptr;
  OK(hipIpcOpenMemHandle(&block, handle, is_rocm5() ? 0 : 1));  // hipIpcMemLazyEnablePeerAccess
  CHECK(read_back(block, kMiB) == pattern(kMiB));
  OK(hipMemset(block, 4, kMiB));
  OK(hipDeviceSynchronize());
  OK(hipIpcCloseMemHandle(block));
}

void ipc() {
  char* block = device_bytes(kMiB);
  OK(hipMemcpy(block, pattern(kMiB).data(), kMiB, hipMemcpyHostToDevice));
  hipIpcMemHandle_t handle{};
  OK(hipIpcGetMemHandle(&handle, block));
  int ends[2];
  CHECK(pipe(ends) == 0 && write(ends[1], &handle, sizeof handle) == sizeof handle);
  const int status = status_of_child([&] {
    dup2(ends[0], STDIN_FILENO);
    CHECK(execl("/proc/self/exe", "selfcheck", kImporter, nullptr) == 0);
  });
  CHECK(status == 0);
  CHECK(read_back(block, kMiB) == Bytes(kMiB, 4));
  OK(hipFree(block));
}

void fork_and_exit() {
  hipStream_t stream = new_stream();
  char* block = device_bytes(100);
  OK(hipMemsetAsync(block, 1, 100, stream));
  OK(hipStreamSynchronize(stream));
  CHECK(status_of_child([] {}) == 0);
  Gate gate(stream);
  OK(hipMemsetAsync(block, 2, 100, stream));
  CHECK(status_of_child([] {}) == 0);
  gate.open();
  OK(hipStreamSynchronize(stream));
  CHECK(read_back(block, 100) == Bytes(100, 2));
  OK(hipFree(block));
  OK(hipStreamDestroy(stream));
}

void freed_memory_faults() {
  char* block = device_bytes(kMiB);
  const auto touch = [block](bool by_device) {
    const int status = status_of_child([=] {
      for (const int fault : {SIGSEGV, SIGABRT}) std::signal(fault, std::_Exit);
      close(STDERR_FILENO);
      if (by_device) {
        hsa_memory_copy(block, "x", 1);
      } else {
        *static_cast<volatile char*>(block) = 1;
      }
      std::_Exit(0);
    });
    return WEXITSTATUS(status);
  };
  CHECK(touch(false) == 0 && touch(true) == 0);
  OK(hipFree(block));
  CHECK(touch(false) == SIGSEGV && touch(true) == SIGABRT);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1 && std::strcmp(argv[1], kImporter) == 0) {
    import_from_stdin();
    return 0;
  }
  const std::vector<Check> process_checks{
      {"ipc", ipc}, {"fork_and_exit", fork_and_exit}, {"freed_memory_faults", freed_memory_faults}};
  OK(hipFree(device_bytes(1)));  // lets HIP make its own allocations first
  int ran = 0;
  for (const auto& checks : {copy_checks(), stream_checks(), process_checks, memory_checks()}) {
    for (const Check& check : checks) {
      if (argc > 1 && std::strcmp(argv[1], check.name) != 0) continue;
      std::fprintf(stderr, "%s\n", check.name);
      check.run();
      ++ran;
    }
  }
  CHECK(ran > 0);
}
