#include "tracker/stacks/callers.h"

#include <link.h>

#include <algorithm>
#include <optional>

#include "base/errno_guard.h"
#include "base/loaded_object.h"
#include "base/mutex.h"
#include "tracker/stacks/python.h"
#include "tracker/stacks/symbol_table.h"
#include "tracker/stacks/unwinder.h"

namespace vramshim {
namespace {

struct KnownCache {
  std::string_view path_part;
  std::string_view function_part;
  int attempts;
};

// The same libraries also allocate with their caches switched off, and then ask only once.
constexpr KnownCache known_caches[] = {
    {"/libc10_cuda.so", "22DeviceCachingAllocator", 2},
    {"/libc10_hip.so", "22DeviceCachingAllocator", 2},
    {"/cupy/cuda/memory.", "22SingleDeviceMemoryPool_", 3},  // the last follows a gc.collect()
    {"/cupy/cuda/pinned_memory.", "16PinnedMemoryPool_", 2},
};

// Enough to pass our own frames, the vendor's runtime and CuPy's calls through Python.
constexpr size_t frames_searched = 48;

struct CacheCode {
  CodeRange range;  // in this process
  CallingCache cache;
};

struct LoadedCaches {
  Mutex mutex;  // guards the rest. Only memory is allocated under it
  unsigned long long loader_changes GUARDED_BY(mutex) = 0;
  std::vector<CacheCode> code GUARDED_BY(mutex);
};

struct Scan {
  unsigned long long loader_changes = 0;
  bool has_changed = false;
  bool ran_out_of_memory = false;
  std::vector<CacheCode> code{};

  void add(const dl_phdr_info& library, const KnownCache& cache) {
    CallingCache found{.is_pytorch = cache.path_part.starts_with("/libc10")};
    found.reports_tensors =
        found.is_pytorch && DynamicSymbols(library).imports(VRAMSHIM_PYTORCH_REPORT);
    const auto add_range = [&](uint64_t start, uint64_t end, int attempts) {
      found.attempts = attempts;
      code.push_back({{library.dlpi_addr + start, library.dlpi_addr + end}, found});
    };
    const std::vector<CodeRange> functions = find_functions(library.dlpi_name, cache.function_part);
    for (const auto [start, end] : functions) add_range(start, end, cache.attempts);
    if (!functions.empty()) return;
    // In a stripped library any code may be the cache's.
    found.is_pytorch &= !found.reports_tensors || pytorch_has_its_cache_on();
    for (const Elf64_Phdr& segment : std::span(library.dlpi_phdr, library.dlpi_phnum)) {
      if (segment.p_type == PT_LOAD)
        add_range(segment.p_vaddr, segment.p_vaddr + segment.p_memsz, 1);
    }
  }

  // Stops at the first library unless one has been loaded or unloaded since the last scan.
  static int visit(dl_phdr_info* library, size_t /*size*/, void* erased) {
    Scan& scan = *static_cast<Scan*>(erased);
    const unsigned long long changes = library->dlpi_adds + library->dlpi_subs;
    scan.has_changed |= std::exchange(scan.loader_changes, changes) != changes;
    if (!scan.has_changed) return 1;
    const std::string_view path = library->dlpi_name;
    try {
      for (const KnownCache& cache : known_caches) {
        if (path.find(cache.path_part) != path.npos) scan.add(*library, cache);
      }
    } catch (const std::bad_alloc&) {
      scan.ran_out_of_memory = true;
    }
    return 0;
  }
};

}  // namespace

bool pytorch_has_its_cache_on() {
  const char* setting = std::getenv("PYTORCH_NO_CUDA_MEMORY_CACHING");
  return setting == nullptr || setting == std::string_view("0");
}

std::optional<CallingCache> calling_cache() try {
  static auto* const loaded = new LoadedCaches;
  const ErrnoGuard errno_guard;
  Lock lock(loaded->mutex);
  Scan scan{loaded->loader_changes};
  lock.unlock();
  dl_iterate_phdr(Scan::visit, &scan);
  lock.lock();
  if (scan.loader_changes > loaded->loader_changes && !scan.ran_out_of_memory) {
    loaded->loader_changes = scan.loader_changes;
    loaded->code = std::move(scan.code);
  }
  if (loaded->code.empty()) return std::nullopt;
  lock.unlock();

  const std::vector<NativeCall> calls = unwind_in_detail(frames_searched);
  lock.lock();
  for (const NativeCall& call : calls) {
    for (const auto& [range, cache] : loaded->code) {
      if (range.start < call.returns_to && call.returns_to <= range.end) return cache;
    }
  }
  return std::nullopt;
} catch (const std::bad_alloc&) {
  return std::nullopt;
}

int attempts_of_caller() {
  if (const auto cache = calling_cache()) return cache->attempts;
  // numba keeps no cache, but defers its frees.
  return python_is_running("_attempt_allocation", "/cudadrv/driver.py") ? 2 : 1;
}

}  // namespace vramshim
