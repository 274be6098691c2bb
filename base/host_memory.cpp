#include "base/host_memory.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/run.h"
#include "base/text.h"
#include "base/units.h"

namespace vramshim {
namespace {

struct CgroupFiles {
  const char* root;
  const char* limit;
  const char* usage;
  const char* stat_prefix;  // of the figures in memory.stat that include its descendants
};
constexpr CgroupFiles version_1{"/sys/fs/cgroup/memory", "/memory.limit_in_bytes",
                                "/memory.usage_in_bytes", "total_"};
constexpr CgroupFiles version_2{"/sys/fs/cgroup", "/memory.max", "/memory.current", ""};

struct Cgroup {
  const CgroupFiles& files;
  std::string folder;
  size_t limit;
};

std::string read_in(const std::string& folder, const char* file) {
  return read_proc_file((folder + file).c_str());
}

// The number after `name`, on the line that begins with it.
std::optional<size_t> figure_in(const std::string& text, const std::string& name) {
  const size_t at = ("\n" + text).find("\n" + name);
  if (at == std::string::npos) return std::nullopt;
  return std::strtoull(text.c_str() + at + name.size(), nullptr, 10);
}

size_t machine_memory() {
  return static_cast<size_t>(sysconf(_SC_PAGESIZE)) * sysconf(_SC_PHYS_PAGES);
}

// Up to the root, which in a container is often the container's own cgroup.
std::vector<Cgroup> limiting_cgroups() {
  std::vector<Cgroup> found;
  for (const std::string& line : split(read_proc_file("/proc/self/cgroup"), "\n")) {
    const bool is_version_2 = line.starts_with("0::");
    if (!is_version_2 && line.find(":memory:") == std::string::npos) continue;
    const CgroupFiles& files = is_version_2 ? version_2 : version_1;
    for (std::string path = line.substr(std::min(line.find('/'), line.size()));;
         path.erase(path.rfind('/'))) {
      const size_t limit = parse_size(read_in(files.root + path, files.limit)).value_or(unlimited);
      if (limit < machine_memory()) found.push_back({files, files.root + path, limit});
      if (path.find('/') == std::string::npos) break;
    }
  }
  return found;
}

// The kernel drops cached files before it kills.
size_t room_in(const Cgroup& cgroup) {
  const std::string stat = read_in(cgroup.folder, "/memory.stat");
  const std::string prefix = cgroup.files.stat_prefix;
  const size_t file_cache = figure_in(stat, prefix + "inactive_file ").value_or(0) +
                            figure_in(stat, prefix + "active_file ").value_or(0);
  const size_t usage = parse_size(read_in(cgroup.folder, cgroup.files.usage)).value_or(0);
  return minus_or_zero(cgroup.limit, minus_or_zero(usage, file_cache));
}

size_t margin_of(size_t total) { return std::clamp(total / 20, 128 * MiB, 4 * GiB); }

}  // namespace

size_t usable_host_memory() {
  size_t usable = machine_memory();
  for (const Cgroup& cgroup : limiting_cgroups()) usable = std::min(usable, cgroup.limit);
  return usable;
}

std::string host_memory_shortage(size_t bytes) {
  for (const Cgroup& cgroup : limiting_cgroups()) {
    const size_t room = room_in(cgroup);
    if (bytes <= minus_or_zero(room, margin_of(cgroup.limit))) continue;
    return fmt::format("the cgroup's limit of {} leaves {}, and {} must stay free",
                       format_size(cgroup.limit), format_size(room),
                       format_size(margin_of(cgroup.limit)));
  }
  const auto kibibytes = figure_in(read_proc_file("/proc/meminfo"), "MemAvailable:");
  if (!kibibytes) return "/proc/meminfo does not say how much host memory is available";
  const size_t margin = margin_of(machine_memory());
  if (bytes <= minus_or_zero(*kibibytes * KiB, margin)) return {};
  return fmt::format("the host has {} available, and {} must stay free",
                     format_size(*kibibytes * KiB), format_size(margin));
}

}  // namespace vramshim
