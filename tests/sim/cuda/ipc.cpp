// Sharing device memory with another process, which maps the exporter's memory file.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

#include "allocation.h"
#include "stream.h"

namespace gpusim {
namespace {

constexpr uint64_t kMagic = 0x67707573696d4950;

struct Ticket {
  uint64_t magic;
  int64_t process, file, offset;
  uint64_t size, buffer_id;
};
static_assert(sizeof(Ticket) <= sizeof(CUipcMemHandle));

struct Import {
  using Key = std::tuple<uint64_t, int64_t, uint64_t>;  // context, process, buffer
  Key key;
  void* pages = nullptr;
  size_t length = 0;
  CUdeviceptr address = 0;
  int opens = 1;
  ~Import();
};

auto& imports = *new std::map<Import::Key, Import*>;

Import::~Import() {
  munmap(pages, length);
  imports.erase(key);
}

// An interior pointer gives the handle of the whole allocation, with no error.
CUresult get_handle(CUipcMemHandle* handle, CUdeviceptr address) {
  Context* context;
  TRY(current_context(context));
  const auto allocation = allocation_around(address);
  REQUIRE(handle && allocation && allocation->kind == Allocation::kDevice, INVALID_VALUE);
  Range& range = *allocation->range;
  range.touched = true;
  const Ticket ticket{kMagic,       getpid(),         range.file,
                      range.offset, allocation->size, allocation->buffer_id};
  *handle = {};
  std::memcpy(handle, &ticket, sizeof ticket);
  return CUDA_SUCCESS;
}

CUresult import_memory(const Ticket& ticket, const Import::Key& key, Context& context) {
  char path[64];
  std::snprintf(path, sizeof path, "/proc/%d/fd/%d", static_cast<int>(ticket.process),
                static_cast<int>(ticket.file));
  auto range = take_device_range(ticket.size);
  REQUIRE(range, OUT_OF_MEMORY);
  const int file = open(path, O_RDWR | O_CLOEXEC);
  REQUIRE(file >= 0, INVALID_HANDLE);
  const off_t lead = ticket.offset % sysconf(_SC_PAGESIZE);
  void* pages = mmap(nullptr, lead + ticket.size, PROT_READ | PROT_WRITE, MAP_SHARED, file,
                     ticket.offset - lead);
  close(file);
  REQUIRE(pages != MAP_FAILED, MAP_FAILED);

  const auto allocation = new_allocation(Allocation::kImported, std::move(range), ticket.size);
  imports[key] = new Import{key, pages, lead + ticket.size, allocation->base};
  allocation->backing = std::shared_ptr<Import>(imports[key]);
  allocation->data = static_cast<char*>(pages) + lead;
  allocation->context = &context;
  allocation->device = context.device;
  publish(allocation);
  return CUDA_SUCCESS;
}

CUresult open_handle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  Context* context;
  TRY(current_context(context));
  Ticket ticket;
  std::memcpy(&ticket, &handle, sizeof ticket);
  REQUIRE(address && flags <= CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS && ticket.magic == kMagic,
          INVALID_VALUE);
  REQUIRE(ticket.process != getpid(), INVALID_CONTEXT);
  const Import::Key key{context->id, ticket.process, ticket.buffer_id};
  if (imports.contains(key)) {
    ++imports[key]->opens;
  } else {
    TRY(import_memory(ticket, key, *context));
  }
  *address = imports[key]->address;
  return CUDA_SUCCESS;
}

CUresult close_handle(CUdeviceptr address) {
  Context* context;
  TRY(current_context(context));
  const auto allocation = allocation_at(address);
  REQUIRE(allocation && allocation->kind == Allocation::kImported, INVALID_VALUE);
  wait_for(all_work(*allocation->context));
  REQUIRE(allocation->state == Allocation::kLive, INVALID_VALUE);
  if (--static_cast<Import*>(allocation->backing.get())->opens == 0) {
    withdraw(*allocation);
    allocation->release();
  }
  return CUDA_SUCCESS;
}

// The descriptor is the caller's to close. It is no dma-buf: no other driver could import it.
CUresult get_range_handle(void* handle, CUdeviceptr address, size_t size, CUmemRangeHandleType type,
                          unsigned long long flags) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const auto allocation = allocation_around(address);
  REQUIRE(handle && allocation && type == CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD && flags <= 1,
          INVALID_VALUE);
  REQUIRE(allocation->kind == Allocation::kDevice || allocation->kind == Allocation::kMapped,
          INVALID_VALUE);
  REQUIRE(size > 0 && size % page == 0 && address % page == 0, INVALID_VALUE);
  REQUIRE(size <= round_up(allocation->base + allocation->size, page) - address, INVALID_VALUE);
  const int file = memfd_create("gpusim-dma-buf", MFD_CLOEXEC);
  REQUIRE(file >= 0, OPERATING_SYSTEM);
  *static_cast<int*>(handle) = file;
  return CUDA_SUCCESS;
}

}  // namespace

EXPORT(cuIpcGetMemHandle, 4010, get_handle, 2);
EXPORT(cuIpcOpenMemHandle, 4010, open_handle, 3);
EXPORT(cuIpcOpenMemHandle_v2, 11000, open_handle, 3);
EXPORT(cuIpcCloseMemHandle, 4010, close_handle, 1);
EXPORT(cuMemGetHandleForAddressRange, 11070, get_range_handle, 5);

}  // namespace gpusim
