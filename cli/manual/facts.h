// What the man page says of each command that its flags cannot: exit statuses and files.
#pragma once

#include <array>
#include <string_view>

namespace vramshim::manual {

struct Fact {
  std::string_view commands;  // with spaces between them
  std::string_view term;
  std::string_view meaning;
};

constexpr std::array exit_statuses{
    Fact{"run record", "The program's",
         "If a signal killed the program, the same signal kills vramshim."},
    Fact{"check", "The program's", "If that is not 0, or if no fault was found."},
    Fact{"report diff replay top limit trim metrics completion", "0", "Success."},
    Fact{"doctor", "0", "A test allocation was intercepted, and there is no problem."},
    Fact{"report diff replay completion", "1", "Standard output cannot be written."},
    Fact{"top metrics", "1",
         "A group is damaged, or was named and is not running, or the output cannot be written."},
    Fact{"limit", "1", "The group is not running, or cannot be changed."},
    Fact{"trim", "1", "The group is not running, or a process did not answer in time."},
    Fact{"doctor", "1", "There is a line marked PROBLEM."},
    Fact{"run record check", "2",
         "A bad flag or value, or the library is missing. The program is not started."},
    Fact{"report diff replay", "2",
         "A bad flag or value, or a file that cannot be read or written."},
    Fact{"top limit trim metrics completion", "2", "A bad flag or value."},
    Fact{"doctor", "2", "A bad flag, or there is no such program."},
    Fact{"check", "3", "The program succeeded, but one of the job's processes had a fault."},
    Fact{"report diff", "3",
         "A --max flag's bound was passed. Or one was given, and the run died of a lack of memory "
         "or its trace ended early."},
    Fact{"doctor", "3", "There is no problem, but no GPU to test on."},
    Fact{"run record check", "126", "The program cannot be run."},
    Fact{"run record check", "127", "The program was not found."},
};

constexpr std::array files_used{
    Fact{"run record check doctor", "libvramshim.so",
         "The library. It is looked for beside the command, and then in the library folder of the "
         "command's installation."},
    Fact{"run record check doctor top limit trim metrics", "/dev/shm/vramshim.UID.NAME",
         "The cap and the figures that the processes of the group NAME share."},
    Fact{"run record check doctor", "/etc/vramshim.toml",
         "The machine's policy: defaults for the knobs, and each user's cap."},
    Fact{"metrics", "share/vramshim/alerts.yml",
         "Alert rules for Prometheus, under the installation's prefix."},
    Fact{"top trim metrics", "System V shared memory",
         "One segment for each user, in which that user's processes publish their figures. ipcs -m "
         "lists it."},
    Fact{"record report diff replay", "vramshim.PID.trace",
         "A trace, under the name that record gives it in the current folder. Children and ranks "
         "write their own beside it."},
    Fact{"report diff", "/usr/lib/debug", "Debug files for the program's binaries."},
    Fact{"doctor", "/etc/ld.so.preload", "Read for libraries that take the same functions."},
    Fact{"completion", "share/bash-completion, share/zsh, share/fish",
         "Where an installation has the same scripts, under its prefix."},
};

}  // namespace vramshim::manual
