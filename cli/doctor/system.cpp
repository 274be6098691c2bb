// What vramshim needs from its installation and from the machine.
#include <dlfcn.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/job.h"
#include "base/policy/in_force.h"
#include "cli/command.h"
#include "cli/doctor/checks.h"
#include "cli/run/library.h"
#include "tracker/group/lifetime.h"
#include "tracker/group/view.h"

namespace vramshim {
namespace {

// Makes a group beside `name`, as a job would, and removes it. Throws a GroupError.
void try_making_group(GroupName name) {
  name.name = fmt::format("{}doctor-{}", name.name.substr(0, name.name.rfind('/') + 1), getpid());
  const auto file = enter_group(name, GroupFile::Access::create);
  if (name.is_shared()) unlink(name.path().c_str());
  leave_group(*file);
}

// Joining would make the file, so one that is not there yet is judged by its folder.
void check_group(Findings& findings, const GroupName& name) {
  try {
    try {
      view_group(GroupFile(name, GroupFile::Access::write));
      findings.add(Finding::ok, "the group's file {} is sound", name.path());
    } catch (const NoSuchGroup&) {
      if (name.is_shared()) try_making_group(name);
    }
  } catch (const GroupUnavailable& error) {
    if (!name.is_shared()) return;  // the check of /dev/shm says so
    findings.add(Finding::problem, "{}; each process is capped by itself", error.what());
  } catch (const GroupError& error) {
    std::error_code ignored;
    if (name.is_shared() && std::filesystem::file_size(name.path(), ignored) == 0) return;
    findings.add(Finding::problem, "{}; allocations are refused", error.what());
  }
}

void check_job(Findings& findings, const Knobs& knobs) {
  if (is_home_of(knobs.group_home, knobs.group) && knobs.group_home != home_of(knobs.group) &&
      Descriptor(borrow_group_file(knobs.group)) < 0) {
    findings.add(Finding::problem,
                 "this is another user or another /dev/shm than that of the vramshim run above, "
                 "which does not answer; a program here would get a second cap");
  }
  if (!JobMark::inherited() && !JobMark().set()) {
    findings.add(Finding::note,
                 "vramshim run cannot mark its job (ulimit -H -x is not unlimited), so a program "
                 "that is started without the VRAMSHIM_ variables loses the cap");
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

  check_job(findings, knobs);
  if (!knobs.group.empty()) check_group(findings, {knobs.group, geteuid()});
  const bool has_user_cap = !policy_in_force().caps.empty();
  if (has_user_cap) check_group(findings, GroupName::of_user(geteuid()));

  try {
    try_making_group({"", geteuid()});
    findings.add(ok, "/dev/shm can hold a cap that processes share");
  } catch (const GroupError& error) {
    const bool is_needed =
        has_user_cap || (!knobs.group.empty() && knobs.group.find('/') == std::string::npos);
    findings.add(is_needed ? problem : note,
                 "/dev/shm cannot hold a group, so each process is capped by itself unless its "
                 "group is a path elsewhere: {}",
                 error.what());
  }
}

}  // namespace vramshim
