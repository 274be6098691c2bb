#include "cli/run/launch.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "base/knobs.h"
#include "base/text.h"

namespace vramshim {
namespace {

namespace fs = std::filesystem;

constexpr const char* library_name = "libvramshim.so";

fs::path find_library() {
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  const fs::path installed = (folder / VRAMSHIM_LIBDIR_FROM_BINDIR).lexically_normal();
  for (const fs::path& place : {folder, installed}) {
    if (fs::exists(place / library_name)) return place / library_name;
  }
  throw CommandError(
      fmt::format("cannot find {} in {} or {}", library_name, folder.string(), installed.string()));
}

void prepend(const char* variable, const std::string& entry) {
  const char* rest = std::getenv(variable);
  setenv(variable, (rest != nullptr && *rest != '\0' ? entry + ":" + rest : entry).c_str(), 1);
}

void preload(const fs::path& library) {
  const std::string path = library.string();
  if (path.find_first_of(":;") != std::string::npos) {
    throw CommandError(
        fmt::format("the loader cannot preload a path with ':' or ';' in it: {}", path));
  }
  // LD_PRELOAD is split at spaces too, but the search path is not.
  const bool has_space = path.find(' ') != std::string::npos;
  if (has_space) prepend("LD_LIBRARY_PATH", library.parent_path().string());
  prepend("LD_PRELOAD", has_space ? library_name : path);
}

// So that it stays put when the program starts others in other folders.
void anchor_stats_path(const std::string& pattern) {
  if (pattern.starts_with('/')) return;
  std::string anchored;
  for (const char letter : fs::current_path().string())
    anchored.append(letter == '%' ? 2 : 1, letter);
  setenv("VRAMSHIM_STATS", (anchored + "/" + pattern).c_str(), 1);
}

}  // namespace

void launch(std::vector<std::string> command) {
  const KnobReading reading = read_knobs(environ);
  if (!reading.bad_values.empty()) throw CommandError(reading.bad_values.front().message);
  // Now, since the program may run for a long time before it allocates.
  for (const std::string& warning : reading.warnings)
    fmt::print(stderr, "vramshim: {}\n", printable(warning));
  if (reading.knobs.stats == StatsTarget::file) anchor_stats_path(reading.knobs.stats_path);
  preload(find_library());

  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  execvp(arguments.front(), arguments.data());
  const int error = errno;
  throw CommandError(fmt::format("cannot run '{}': {}", command.front(), std::strerror(error)),
                     error == ENOENT ? 127 : 126);
}

}  // namespace vramshim
