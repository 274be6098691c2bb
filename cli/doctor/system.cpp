// What vramshim needs from its installation and from the machine.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "cli/command.h"
#include "cli/doctor/checks.h"
#include "cli/run/library.h"
#include "tracker/group/view.h"

namespace vramshim {
namespace {

// 0, or the error that a group's file would meet.
int try_shared_memory() {
  constexpr size_t bytes = MiB;
  std::string name = "/dev/shm/doctor-of-vramshim-XXXXXX";
  const int file = mkstemp(name.data());
  if (file < 0) return errno;
  unlink(name.c_str());
  int error = posix_fallocate(file, 0, bytes);
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (mapping != MAP_FAILED) {
    munmap(mapping, bytes);
  } else if (error == 0) {
    error = errno;
  }
  close(file);
  return error;
}

// Joining would make the file, so one that is not there yet is judged by its folder.
void check_group(Findings& findings, const GroupName& name) {
  try {
    view_group(GroupFile(name, GroupFile::Access::write));
    findings.add(Finding::ok, "the group's file {} is sound", name.path());
  } catch (const NoSuchGroup&) {
    const std::string folder = std::filesystem::path(name.path()).parent_path();
    if (!name.is_shared() || access(folder.c_str(), W_OK) == 0) return;
    findings.add(Finding::problem,
                 "the group's file cannot be made in {}: {}; allocations are refused", folder,
                 std::strerror(errno));
  } catch (const GroupError& error) {
    std::error_code ignored;
    if (name.is_shared() && std::filesystem::file_size(name.path(), ignored) == 0) return;
    findings.add(Finding::problem, "{}; allocations are refused", error.what());
  }
}

}  // namespace

MaybePath check_library(Findings& findings) {
  findings.section("vramshim " VRAMSHIM_VERSION);
  try {
    std::filesystem::path library = find_library();
    findings.add(Finding::ok, "library: {}", library.string());
    return library;
  } catch (const CommandError& error) {
    findings.add(Finding::problem, "{}", error.what());
    return std::nullopt;
  }
}

// A lack is a problem only for one whose knobs ask for what it prevents.
void check_system(Findings& findings, const Knobs& knobs) {
  using enum Finding;
  findings.section("System");
  void* unwinder = dlopen("libunwind.so.8", RTLD_LAZY);
  if (unwinder != nullptr && dlsym(unwinder, "unw_backtrace") != nullptr) {
    findings.add(ok, "libunwind is there to record call stacks");
  } else {
    findings.add(knobs.stack_depth > 0 ? problem : note, "call stacks need libunwind: {}",
                 dlerror());
  }

  if (!knobs.group.empty()) check_group(findings, {knobs.group, geteuid()});

  if (const int error = try_shared_memory(); error == 0) {
    findings.add(ok, "/dev/shm can hold a cap that processes share");
  } else {
    const bool is_needed = !knobs.group.empty() && knobs.group.find('/') == std::string::npos;
    findings.add(is_needed ? problem : note,
                 "a cap that processes share needs /dev/shm, or a path as its group: {}",
                 std::strerror(error));
  }
}

}  // namespace vramshim
