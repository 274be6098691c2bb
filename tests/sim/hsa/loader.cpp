// Loads code objects far enough to name their kernels and to hold their variables.
#include <elf.h>
#include <hsa/hsa_ven_amd_loader.h>

#include <span>

#include "entry.h"
#include "kernels.h"
#include "metadata.h"

namespace sim {
namespace {

using Bytes = std::vector<uint8_t>;

struct Symbol {
  bool is_kernel;
  uint64_t address;
  uint32_t size;
  Kernel kernel;
};

struct Executable {
  std::vector<Bytes> images;
  std::map<std::string, Symbol> symbols;
};

template <class T>
std::span<const T> table(const Bytes& file, size_t offset, size_t count) {
  return {reinterpret_cast<const T*>(file.data() + offset), count};
}

ArgumentOffsets read_notes(const Bytes& file, const Elf64_Phdr& segment) {
  constexpr uint32_t kMetadataNote = 32;
  const auto padded = [](size_t size) { return (size + 3) / 4 * 4; };
  for (size_t at = segment.p_offset; at < segment.p_offset + segment.p_filesz;) {
    const Elf64_Nhdr& note = table<Elf64_Nhdr>(file, at, 1)[0];
    at += sizeof note + padded(note.n_namesz);
    if (note.n_type == kMetadataNote) return read_argument_offsets(&file[at]);
    at += padded(note.n_descsz);
  }
  return {};
}

void load(Executable& executable, const Bytes& file) {
  const Elf64_Ehdr& header = table<Elf64_Ehdr>(file, 0, 1)[0];
  Bytes& image = executable.images.emplace_back();
  ArgumentOffsets offsets;
  for (const auto& segment : table<Elf64_Phdr>(file, header.e_phoff, header.e_phnum)) {
    if (segment.p_type == PT_NOTE) offsets.merge(read_notes(file, segment));
    if (segment.p_type != PT_LOAD) continue;
    image.resize(std::max(image.size(), segment.p_vaddr + segment.p_memsz));
    std::memcpy(image.data() + segment.p_vaddr, file.data() + segment.p_offset, segment.p_filesz);
  }
  const auto sections = table<Elf64_Shdr>(file, header.e_shoff, header.e_shnum);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM) continue;
    const char* names = table<char>(file, sections[section.sh_link].sh_offset, 0).data();
    const size_t count = section.sh_size / sizeof(Elf64_Sym);
    for (const Elf64_Sym& found : table<Elf64_Sym>(file, section.sh_offset, count)) {
      if (ELF64_ST_TYPE(found.st_info) != STT_OBJECT || found.st_shndx == SHN_UNDEF) continue;
      const std::string name = names + found.st_name;
      const uint8_t* data = image.data() + found.st_value;
      Symbol& symbol = executable.symbols[name];
      symbol = {offsets.contains(name), address_of(data), static_cast<uint32_t>(found.st_size), {}};
      if (!symbol.is_kernel) continue;
      symbol.kernel = {{}, name, offsets[name]};
      std::memcpy(symbol.kernel.descriptor, data, sizeof symbol.kernel.descriptor);
    }
  }
}

hsa_status_t query_host_address(const void* device_address, const void** out) {
  *out = device_address;
  return HSA_STATUS_SUCCESS;
}

}  // namespace
}  // namespace sim

using namespace sim;

hsa_status_t hsa_system_get_major_extension_table(uint16_t extension, uint16_t, size_t size,
                                                  void* out) {
  SIM_ENTER();
  if (extension != HSA_EXTENSION_AMD_LOADER) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  hsa_ven_amd_loader_1_00_pfn_t functions{};
  functions.hsa_ven_amd_loader_query_host_address = query_host_address;
  std::memcpy(out, &functions, std::min(size, sizeof functions));
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_code_object_reader_create_from_memory(const void* data, size_t size,
                                                       hsa_code_object_reader_t* out) {
  SIM_ENTER();
  const auto* start = static_cast<const uint8_t*>(data);
  if (size < sizeof(Elf64_Ehdr) || std::memcmp(start, ELFMAG, SELFMAG) != 0) {
    return HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
  }
  return put(out, address_of(new Bytes(start, start + size)));
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t reader) {
  SIM_ENTER();
  delete from_handle<Bytes>(reader);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_create_alt(hsa_profile_t, hsa_default_float_rounding_mode_t,
                                       const char*, hsa_executable_t* out) {
  SIM_ENTER();
  return put(out, address_of(new Executable));
}

hsa_status_t hsa_executable_destroy(hsa_executable_t executable) {
  SIM_ENTER();
  delete from_handle<Executable>(executable);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t executable, hsa_agent_t,
                                                   hsa_code_object_reader_t reader, const char*,
                                                   hsa_loaded_code_object_t* out) {
  SIM_ENTER();
  load(*from_handle<Executable>(executable), *from_handle<Bytes>(reader));
  if (out != nullptr) out->handle = executable.handle;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t executable, const char* name,
                                               const hsa_agent_t*, hsa_executable_symbol_t* out) {
  SIM_ENTER();
  const auto& symbols = from_handle<Executable>(executable)->symbols;
  const auto found = symbols.find(name);
  if (found == symbols.end()) return HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
  return put(out, address_of(&found->second));
}

hsa_status_t hsa_executable_iterate_symbols(hsa_executable_t executable,
                                            hsa_status_t (*visit)(hsa_executable_t,
                                                                  hsa_executable_symbol_t, void*),
                                            void* data) {
  SIM_ENTER();
  for (const auto& [name, symbol] : from_handle<Executable>(executable)->symbols) {
    const hsa_status_t status = visit(executable, {address_of(&symbol)}, data);
    if (status != HSA_STATUS_SUCCESS) return status;
  }
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t handle,
                                            hsa_executable_symbol_info_t key, void* out) {
  SIM_ENTER();
  const Symbol& symbol = *from_handle<Symbol>(handle);
  switch (key) {
    case HSA_EXECUTABLE_SYMBOL_INFO_TYPE:
      return put(out, symbol.is_kernel ? HSA_SYMBOL_KIND_KERNEL : HSA_SYMBOL_KIND_VARIABLE);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT:
      return put(out, address_of(&symbol.kernel));
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS:
      return put(out, symbol.address);
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE:
      return put(out, symbol.size);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK:
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_IS_CONST:
      return put(out, false);
    default:
      return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}
