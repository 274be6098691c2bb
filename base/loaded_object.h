// The program and its libraries as the loader has laid them out in memory.
#pragma once

#include <link.h>

#include <span>
#include <string_view>

#include "base/function_ref.h"

namespace vramshim {

// In the order of loading, under the loader's lock. `visit` may throw a bad_alloc.
void for_each_loaded_object(FunctionRef<void(const dl_phdr_info&)> visit);

// Computed once for a name that is looked up in many objects.
struct HashedName {
  HashedName() = default;
  explicit HashedName(const char* name);

  const char* text = nullptr;
  uint32_t hash = 5381;
};

// One object's dynamic symbols. Nothing here allocates or calls the loader.
class DynamicSymbols {
 public:
  explicit DynamicSymbols(const dl_phdr_info& object);

  // Null unless this object exports a variable of that name.
  void* variable(const HashedName& name) const { return definition(name, true); }
  bool defines(const char* name) const { return definition(HashedName(name), false) != nullptr; }
  bool imports(std::string_view name) const;

  // A place where the loader has stored, or will store, the address of a symbol.
  struct Binding {
    std::string_view name;
    int type;  // STT_FUNC, STT_OBJECT or STT_NOTYPE, as the object was linked
    void** slot;
  };
  void for_each_binding(FunctionRef<void(const Binding&)> visit) const;
  void rebind(const Binding& binding, void* address) const;

 private:
  void* definition(const HashedName& name, bool only_variable) const;
  const Elf64_Phdr* segment_with(const void* address, uint32_t type) const;

  uintptr_t base_;
  std::span<const Elf64_Phdr> segments_;
  const Elf64_Sym* symbols_ = nullptr;
  const char* names_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* old_hash_ = nullptr;
  std::span<const Elf64_Rela> data_relocations_;
  std::span<const Elf64_Rela> call_relocations_;
};

}  // namespace vramshim
