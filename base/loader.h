// The real dynamic loader, reached past our own dlsym.
#pragma once

#include <atomic>
#include <span>
#include <string_view>

// For code that runs while a sanitizer is still starting: it may not touch shadow memory.
#if defined(__clang__)
#define VRAMSHIM_BEFORE_SANITIZERS \
  __attribute__((no_sanitize("address", "thread", "undefined"), disable_sanitizer_instrumentation))
#else
#define VRAMSHIM_BEFORE_SANITIZERS __attribute__((no_sanitize("address", "thread", "undefined")))
#endif

namespace vramshim {

using Dlsym = void* (*)(void* handle, const char* name);

Dlsym libc_dlsym();
// A later interposer's dlsym, or else libc's.
Dlsym next_dlsym();

// For libraries and functions that may be missing. A failure does not show in the program's
// dlerror. The library is local, so that its symbols replace none of the program's.
void* load_privately(const char* soname);
void* find_symbol(void* library, const char* name);

template <class Pointer>
bool find_symbol(Pointer& pointer, void* library, const char* name) {
  pointer = reinterpret_cast<Pointer>(find_symbol(library, name));
  return pointer != nullptr;
}

// The first after ours in the global scope, or null.
void* next_definition(const char* name);
bool is_variable(void* address);
const char* file_with(void* address);

// Whether the library that holds `address`, or one that it needs, names a call that unmaps GPU
// memory. If not, it is a tracer or the like, and cannot take the memory from behind a block.
bool may_unmap_gpu_memory(void* address);

// Whether the library that holds `address` exports it as `name`.
bool is_exported_as(void* address, const char* name);

// In any namespace.
bool is_file_loaded(std::string_view name_start);

// A vendor's library, found once the program has loaded it. We never load one.
class VendorLibrary {
 public:
  struct Names {
    std::span<const char* const> sonames;
    const char* marker = nullptr;  // if no soname matches, it is whichever loaded file defines this
  };

  constexpr explicit VendorLibrary(Names names) : sonames_(names.sonames), marker_(names.marker) {}

  // Throws a bad_alloc if that cannot be told now. The other two then give null.
  bool is_loaded() { return handle() != nullptr; }
  void* own_function(const char* name);

  // What the program would have bound to without us: a later interposer's, or the library's own.
  void* next_function(const char* name);
  void* handle();  // null if it is not loaded

 private:
  std::span<const char* const> sonames_;
  const char* marker_;
  std::atomic<void*> handle_ = nullptr;
};

}  // namespace vramshim
