#include "cli/run/library.h"

#include <fmt/core.h>

#include <filesystem>

#include "cli/command.h"

namespace vramshim {
namespace {

namespace fs = std::filesystem;

constexpr const char* library_name = "libvramshim.so";

void prepend(const char* variable, const std::string& entry) {
  const char* rest = std::getenv(variable);
  setenv(variable, (rest != nullptr && *rest != '\0' ? entry + ":" + rest : entry).c_str(), 1);
}

}  // namespace

std::string find_library() {
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  const fs::path installed = (folder / VRAMSHIM_LIBDIR_FROM_BINDIR).lexically_normal();
  for (const fs::path& place : {folder, installed}) {
    if (fs::exists(place / library_name)) return place / library_name;
  }
  throw CommandError(
      fmt::format("cannot find {} in {} or {}", library_name, folder.string(), installed.string()));
}

void preload_library(const std::string& path) {
  if (path.find_first_of(":;") != std::string::npos) {
    throw CommandError(
        fmt::format("the loader cannot preload a path with ':' or ';' in it: {}", path));
  }
  // LD_PRELOAD is split at spaces too, but the search path is not.
  const bool has_space = path.find(' ') != std::string::npos;
  if (has_space) prepend("LD_LIBRARY_PATH", fs::path(path).parent_path());
  prepend("LD_PRELOAD", has_space ? library_name : path);
}

}  // namespace vramshim
