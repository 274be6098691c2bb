#include "base/loader.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <new>
#include <string>
#include <vector>

#include "base/errno_guard.h"
#include "base/loaded_object.h"
#include "base/run.h"

namespace vramshim {
namespace {

#if defined(__aarch64__)
constexpr const char* first_glibc_version = "GLIBC_2.17";
#else
constexpr const char* first_glibc_version = "GLIBC_2.2.5";
#endif

// A failed look-up of ours must not show in the program's dlerror.
void* quietly(void* result) {
  if (result == nullptr) dlerror();
  return result;
}

// A shortage of memory must not pass for a missing library, which would be remembered.
void* open_library(const char* name, int flags) {
  const ErrnoGuard errno_guard;
  errno = 0;
  void* library = dlopen(name, flags);
  const bool lacked_memory = errno == ENOMEM;
  if (quietly(library) == nullptr && lacked_memory) throw std::bad_alloc();
  return library;
}

void* open_if_loaded(const char* name) { return open_library(name, RTLD_LAZY | RTLD_NOLOAD); }

void* open_definer_of(const char* symbol) {
  std::vector<std::string> files;
  for_each_loaded_object([&](const dl_phdr_info& object) { files.emplace_back(object.dlpi_name); });
  for (const std::string& file : files) {
    void* object = open_if_loaded(file.c_str());
    if (object == nullptr) continue;
    void* address = quietly(libc_dlsym()(object, symbol));
    dlclose(object);
    Dl_info definer{};
    if (address != nullptr && !is_variable(address) && dladdr(address, &definer) != 0) {
      return open_if_loaded(definer.dli_fname);
    }
  }
  return nullptr;
}

}  // namespace

VRAMSHIM_BEFORE_SANITIZERS Dlsym libc_dlsym() {
  static Dlsym cached = nullptr;
  Dlsym found = __atomic_load_n(&cached, __ATOMIC_RELAXED);
  if (found == nullptr) {
    // Every later glibc keeps the first version too.
    found = reinterpret_cast<Dlsym>(dlvsym(RTLD_NEXT, "dlsym", first_glibc_version));
    __atomic_store_n(&cached, found, __ATOMIC_RELAXED);
  }
  return found;
}

VRAMSHIM_BEFORE_SANITIZERS Dlsym next_dlsym() {
  static Dlsym cached = nullptr;
  Dlsym found = __atomic_load_n(&cached, __ATOMIC_RELAXED);
  if (found == nullptr) {
    found = reinterpret_cast<Dlsym>(libc_dlsym()(RTLD_NEXT, "dlsym"));
    __atomic_store_n(&cached, found, __ATOMIC_RELAXED);
  }
  return found;
}

void* load_privately(const char* soname) {
  if (void* library = open_library(soname, RTLD_NOW | RTLD_LOCAL)) return library;
  // The wheel and the tarball bring copies, for systems that have none.
  return open_library(("$ORIGIN/vramshim/" + std::string(soname)).c_str(), RTLD_NOW | RTLD_LOCAL);
}

void* find_symbol(void* library, const char* name) { return quietly(next_dlsym()(library, name)); }

bool is_variable(void* address) {
  Dl_info place{};
  void* symbol = nullptr;
  return dladdr1(address, &place, &symbol, RTLD_DL_SYMENT) != 0 && symbol != nullptr &&
         ELF64_ST_TYPE(static_cast<Elf64_Sym*>(symbol)->st_info) == STT_OBJECT;
}

void* next_definition(const char* name) { return quietly(libc_dlsym()(RTLD_NEXT, name)); }

const char* file_with(void* address) {
  Dl_info place{};
  return dladdr(address, &place) != 0 ? place.dli_fname : "an unknown file";
}

namespace {

bool names_unmap(const link_map& library) {
  bool found = false;
  for_each_loaded_object([&](const dl_phdr_info& object) {
    if (object.dlpi_name != library.l_name) return;
    for (const auto& segment : std::span(object.dlpi_phdr, object.dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_R) == 0) continue;
      const std::string_view bytes(reinterpret_cast<char*>(object.dlpi_addr + segment.p_vaddr),
                                   segment.p_filesz);
      found |= bytes.find("MemUnmap") != bytes.npos || bytes.find("vmem_unmap") != bytes.npos;
    }
  });
  return found;
}

// All that it needs, apart from the vendors' own libraries.
void add_dependencies(const link_map& library, std::vector<const link_map*>& found) {
  const char* names = nullptr;
  for (const auto* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) names = reinterpret_cast<const char*>(entry->d_un.d_ptr);
  }
  for (const auto* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != DT_NEEDED) continue;
    const char* soname = names + entry->d_un.d_val;
    const std::string_view name = soname;
    const bool is_vendors = name.starts_with("libcuda") || name.starts_with("libamdhip64") ||
                            name.starts_with("libhsa-runtime64");
    void* handle = is_vendors ? nullptr : open_if_loaded(soname);
    if (handle == nullptr) continue;
    const link_map* needed = nullptr;
    dlinfo(handle, RTLD_DI_LINKMAP, &needed);
    dlclose(handle);
    if (needed != nullptr && std::ranges::count(found, needed) == 0) found.push_back(needed);
  }
}

}  // namespace

bool may_unmap_gpu_memory(void* address) {
  Dl_info place{};
  link_map* library = nullptr;
  if (dladdr1(address, &place, reinterpret_cast<void**>(&library), RTLD_DL_LINKMAP) == 0) {
    return true;
  }
  std::vector<const link_map*> libraries{library};
  for (size_t i = 0; i < libraries.size(); ++i) {
    if (names_unmap(*libraries[i])) return true;
    add_dependencies(*libraries[i], libraries);
  }
  return false;
}

// dladdr gives only one of the names that an address may have.
bool is_exported_as(void* address, const char* name) {
  Dl_info place{};
  void* library = dladdr(address, &place) != 0 ? open_if_loaded(place.dli_fname) : nullptr;
  if (library == nullptr) return false;
  const bool matches = quietly(libc_dlsym()(library, name)) == address;
  dlclose(library);
  return matches;
}

bool is_file_loaded(std::string_view name_start) {
  bool found = false;
  const auto consider = [&](std::string_view path) {
    found |= path.substr(path.rfind('/') + 1).starts_with(name_start);
  };
  unsigned long long listed = 0;
  unsigned long long ever_loaded = 0;
  for_each_loaded_object([&](const dl_phdr_info& object) {
    consider(object.dlpi_name);
    ever_loaded = object.dlpi_adds;
    ++listed;
  });
  if (found || listed == ever_loaded) return found;

  // The loader lists only our namespace. The kernel lists all, but takes a tenth of a millisecond.
  const std::string maps = read_proc_file("/proc/self/maps");
  for (size_t at = 0, end = 0; (end = maps.find('\n', at)) != std::string::npos; at = end + 1) {
    consider(std::string_view(maps).substr(at, end - at));
  }
  return found;
}

void* VendorLibrary::handle() {
  void* found = handle_.load();
  for (const char* soname : sonames_) {
    if (found == nullptr) found = open_if_loaded(soname);
  }
  if (found == nullptr && marker_ != nullptr) found = open_definer_of(marker_);
  if (found != nullptr) handle_ = found;
  return found;
}

void* VendorLibrary::own_function(const char* name) try {
  void* library = handle();
  return library == nullptr ? nullptr : quietly(libc_dlsym()(library, name));
} catch (const std::bad_alloc&) {
  return nullptr;
}

void* VendorLibrary::next_function(const char* name) {
  void* next = next_definition(name);
  return next != nullptr && !is_variable(next) ? next : own_function(name);
}

}  // namespace vramshim
