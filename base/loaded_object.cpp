#include "base/loaded_object.h"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <new>

#include "base/units.h"

namespace vramshim {

// No exception may cross glibc's frame, whose clean-up belongs to another unwinder than ours.
void for_each_loaded_object(FunctionRef<void(const dl_phdr_info&)> visit) {
  const auto step = [](dl_phdr_info* object, size_t /*size*/, void* erased) {
    try {
      (*static_cast<decltype(visit)*>(erased))(*object);
      return 0;
    } catch (const std::bad_alloc&) {
      return 1;
    }
  };
  if (dl_iterate_phdr(step, &visit) != 0) throw std::bad_alloc();
}

HashedName::HashedName(const char* name) : text(name) {
  for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
}

DynamicSymbols::DynamicSymbols(const dl_phdr_info& object)
    : base_(object.dlpi_addr), segments_(object.dlpi_phdr, object.dlpi_phnum) {
  std::array<uintptr_t, DT_JMPREL + 1> tags{};
  uintptr_t gnu_hash = 0;
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (const auto* entry = reinterpret_cast<const Elf64_Dyn*>(base_ + segment.p_vaddr);
         entry->d_tag != DT_NULL; ++entry) {
      if (static_cast<size_t>(entry->d_tag) < tags.size()) tags[entry->d_tag] = entry->d_un.d_val;
      if (entry->d_tag == DT_GNU_HASH) gnu_hash = entry->d_un.d_val;
    }
  }
  // The loader adds the base to these only where it can write to them.
  const auto at = [&](uintptr_t value) {
    const auto* as_it_is = reinterpret_cast<const void*>(value);
    const bool is_address = value == 0 || segment_with(as_it_is, PT_LOAD) != nullptr;
    return is_address ? as_it_is : reinterpret_cast<const void*>(base_ + value);
  };
  const auto relocations = [&](int start, int bytes) {
    return std::span(static_cast<const Elf64_Rela*>(at(tags[start])),
                     tags[start] == 0 ? 0 : tags[bytes] / sizeof(Elf64_Rela));
  };
  symbols_ = static_cast<const Elf64_Sym*>(at(tags[DT_SYMTAB]));
  names_ = static_cast<const char*>(at(tags[DT_STRTAB]));
  gnu_hash_ = static_cast<const uint32_t*>(at(gnu_hash));
  old_hash_ = static_cast<const uint32_t*>(at(tags[DT_HASH]));
  data_relocations_ = relocations(DT_RELA, DT_RELASZ);
  call_relocations_ = relocations(DT_JMPREL, DT_PLTRELSZ);
}

const Elf64_Phdr* DynamicSymbols::segment_with(const void* address, uint32_t type) const {
  for (const Elf64_Phdr& segment : segments_) {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - base_ - segment.p_vaddr;
    if (segment.p_type == type && offset < segment.p_memsz) return &segment;
  }
  return nullptr;
}

void* DynamicSymbols::definition(const HashedName& name, bool only_variable) const {
  const auto address_if_it = [&](uint32_t index) {
    const Elf64_Sym& symbol = symbols_[index];
    const bool is_it = (!only_variable || ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT) &&
                       symbol.st_shndx != SHN_UNDEF &&
                       std::strcmp(names_ + symbol.st_name, name.text) == 0;
    return is_it ? reinterpret_cast<void*>(base_ + symbol.st_value) : nullptr;
  };
  if (gnu_hash_ != nullptr && gnu_hash_[0] > 0) {
    // A header, a Bloom filter of 64-bit words, the buckets, and a hash for each symbol.
    const uint32_t bucket_count = gnu_hash_[0];
    const uint32_t first_symbol = gnu_hash_[1];
    const uint32_t filter_words = gnu_hash_[2];
    const auto* filter = reinterpret_cast<const uint64_t*>(gnu_hash_ + 4);
    const uint64_t bits = 1ULL << name.hash % 64 | 1ULL << (name.hash >> gnu_hash_[3]) % 64;
    if ((filter[name.hash / 64 & (filter_words - 1)] & bits) != bits) return nullptr;
    const auto* buckets = reinterpret_cast<const uint32_t*>(filter + filter_words);
    for (uint32_t index = buckets[name.hash % bucket_count]; index != 0; ++index) {
      const uint32_t hash = buckets[bucket_count + index - first_symbol];
      if (void* found = (hash ^ name.hash) <= 1 ? address_if_it(index) : nullptr) return found;
      if (hash % 2 == 1) break;  // the last of its bucket
    }
  } else if (old_hash_ != nullptr && old_hash_[0] > 0) {
    uint32_t hash = 0;
    for (const char letter : std::string_view(name.text)) {
      hash = (hash << 4) + static_cast<unsigned char>(letter);
      hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    const uint32_t* buckets = old_hash_ + 2;
    const uint32_t* chains = buckets + old_hash_[0];
    for (uint32_t index = buckets[hash % old_hash_[0]]; index != 0; index = chains[index]) {
      if (void* found = address_if_it(index)) return found;
    }
  }
  return nullptr;
}

void DynamicSymbols::for_each_binding(FunctionRef<void(const Binding&)> visit) const {
  for (const auto relocations : {data_relocations_, call_relocations_}) {
    for (const Elf64_Rela& relocation : relocations) {
      const size_t index = ELF64_R_SYM(relocation.r_info);
      if (index == 0 || relocation.r_offset % sizeof(void*) != 0) continue;
      visit({names_ + symbols_[index].st_name, ELF64_ST_TYPE(symbols_[index].st_info),
             reinterpret_cast<void**>(base_ + relocation.r_offset)});
    }
  }
}

bool DynamicSymbols::imports(std::string_view name) const {
  bool found = false;
  for_each_binding([&](const Binding& binding) { found |= binding.name == name; });
  return found;
}

void DynamicSymbols::rebind(const Binding& binding, void* address) const {
  const Elf64_Phdr* home = segment_with(binding.slot, PT_LOAD);
  if (home == nullptr || (home->p_flags & PF_W) == 0) return;
  const size_t page_size = getpagesize();
  const uintptr_t page = round_down(reinterpret_cast<uintptr_t>(binding.slot), page_size);
  // The loader has made this segment read-only, but for a last page that it shares.
  const Elf64_Phdr* relro = segment_with(binding.slot, PT_GNU_RELRO);
  const bool is_sealed =
      relro != nullptr && page + page_size <= base_ + relro->p_vaddr + relro->p_memsz;
  auto* start = reinterpret_cast<void*>(page);
  if (is_sealed && mprotect(start, page_size, PROT_READ | PROT_WRITE) != 0) return;
  *binding.slot = address;
  if (is_sealed) mprotect(start, page_size, PROT_READ);
}

}  // namespace vramshim
