// Sharing between processes. An exported allocation moves, in place, onto a memory file, which
// other processes open through /proc.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include "extensions.h"

#include <cstdio>

#include "entry.h"
#include "heaps.h"
#include "lock.h"

namespace sim {
namespace {

struct Ticket {
  pid_t process;
  int file;
  uint64_t inode;  // tells a stale ticket from the descriptor's next use
  uint64_t size;
  uint64_t pool;
};
static_assert(sizeof(Ticket) == sizeof(hsa_amd_ipc_memory_t));

uint64_t inode_of(int file) {
  struct stat status{};
  return fstat(file, &status) == 0 ? status.st_ino : 0;
}

int move_to_file(char* start, size_t size) {
  static const char blank[kPage] = {};
  const int file = memfd_create("gpusim-ipc", MFD_CLOEXEC);
  if (file < 0 || ftruncate(file, static_cast<off_t>(size)) != 0) die("cannot make a memory file");
  wait_for_accesses();
  for (size_t offset = 0; offset < size; offset += kPage) {
    if (std::memcmp(start + offset, blank, kPage) == 0) continue;
    if (pwrite(file, start + offset, kPage, static_cast<off_t>(offset)) != kPage) {
      die("cannot fill a memory file");
    }
  }
  if (mmap(start, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED) {
    die("cannot map a memory file");
  }
  return file;
}

}  // namespace
}  // namespace sim

using namespace sim;

hsa_status_t hsa_amd_ipc_memory_create(void* pointer, size_t size, hsa_amd_ipc_memory_t* out) {
  SIM_ENTER();
  const Hold hold(Lock::kMemory);
  const auto found = allocations().find(static_cast<char*>(pointer));
  if (found == allocations().end()) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  Allocation& allocation = found->second;
  const size_t rounded = round_to_pages(allocation.size);
  if (allocation.imported || round_to_pages(size) != rounded) {
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  if (allocation.file < 0) allocation.file = move_to_file(found->first, rounded);
  return put(out, Ticket{getpid(), allocation.file, inode_of(allocation.file), allocation.size,
                         allocation.pool.handle()});
}

hsa_status_t hsa_amd_ipc_memory_attach(const hsa_amd_ipc_memory_t* handle, size_t, uint32_t,
                                       const hsa_agent_t*, void** out) {
  SIM_ENTER();
  Ticket ticket{};
  std::memcpy(&ticket, handle, sizeof ticket);
  char path[64];
  std::snprintf(path, sizeof path, "/proc/%d/fd/%d", ticket.process, ticket.file);
  struct stat status{};
  if (stat(path, &status) != 0 || status.st_ino != ticket.inode) {
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  const int file = open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  void* start = mmap(nullptr, ticket.size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  close(file);
  if (start == MAP_FAILED) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  const Hold hold(Lock::kMemory);
  allocations().emplace(static_cast<char*>(start),
                        Allocation{ticket.size, Pool::of(ticket.pool), true});
  *out = start;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_ipc_memory_detach(void* pointer) {
  SIM_ENTER();
  const Hold hold(Lock::kMemory);
  const auto found = allocations().find(static_cast<char*>(pointer));
  if (found == allocations().end() || !found->second.imported) {
    return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
  munmap(pointer, found->second.size);
  allocations().erase(found);
  return HSA_STATUS_SUCCESS;
}
