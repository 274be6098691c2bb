// The man page, written from the command's own flags and the knob table. The build installs it.
#pragma once

#include <fmt/core.h>

#include <CLI/CLI.hpp>

#include "base/knobs.h"

namespace vramshim::manual {

constexpr const char* opening = R"(.SH SYNOPSIS
.B vramshim
.I COMMAND
.RI [ FLAGS "] [" ARGUMENTS ]
.br
.B LD_PRELOAD=libvramshim.so VRAMSHIM_LIMIT=8GiB
.I PROGRAM
.SH DESCRIPTION
The library, preloaded into a program, serves its GPU allocations from a cache, holds them under
a cap, and prints a summary at exit.
Past the cap, the program gets the vendor's own out-of-memory error.
The command runs programs under the library, and reads what it records.
.PP
The cap is cooperative, and no security boundary: a program can drop the preload.
.SH COMMANDS
)";

constexpr const char* before_knobs = R"(.SH ENVIRONMENT
The library reads these at the program's first GPU call.
The first of each one's values is its default.
Every unit of size is binary.
A mistyped cap refuses every allocation.
)";

constexpr const char* closing = R"(.SH SEE ALSO
.BR ld.so (8),
and the manual in
.I share/doc/vramshim
under the prefix of the installation.
)";

// Each line starts with an empty character, so that roff takes none for a request.
inline std::string text(std::string_view plain, std::string_view between_lines = "\n") {
  std::string roff = "\\&";
  for (const char letter : plain) {
    if (letter == '\n') {
      roff.append(between_lines).append("\\&");
    } else if (letter == '\\') {
      roff += "\\e";
    } else {
      roff.append(letter == '-' ? "\\" : "") += letter;
    }
  }
  return roff;
}

inline void print_entry(std::string_view term, std::string_view meaning) {
  fmt::print(".TP\n\\fB{}\\fR\n{}\n", text(term), text(meaning));
}

inline bool is_knob_flag(const CLI::Option& option) {
  return std::ranges::any_of(knob_table(), [&](const KnobSpec& knob) {
    return option.get_description().starts_with(knob.meaning);
  });
}

inline void print_command(const CLI::App& command, const std::string& name) {
  fmt::print(".SS {}\n{}\n", text(name), text(command.get_description()));
  std::string knob_flags;
  for (const CLI::Option* option : command.get_options()) {
    if (option == command.get_help_ptr() || option->get_group().empty()) continue;
    if (is_knob_flag(*option)) {
      knob_flags += (knob_flags.empty() ? "" : ", ") + option->get_name();
      continue;
    }
    const bool takes_value = option->nonpositional() && option->get_items_expected_max() > 0;
    print_entry(option->get_name(!option->nonpositional(), option->nonpositional()) +
                    (takes_value ? " " + option->get_type_name() : ""),
                option->get_description());
  }
  if (!knob_flags.empty()) fmt::print(".PP\nSee ENVIRONMENT for\n{}.\n", text(knob_flags));
  if (const std::string footer = command.get_footer(); !footer.empty()) {
    fmt::print(".PP\n{}\n", text(footer, "\n.br\n"));
  }
}

inline void print_commands(const CLI::App& parent, const std::string& prefix) {
  for (const CLI::App* command : parent.get_subcommands({})) {
    if (command->get_group().empty()) continue;
    print_command(*command, prefix + " " + command->get_name());
    print_commands(*command, prefix + " " + command->get_name());
  }
}

inline void print_page(const CLI::App& app) {
  fmt::print(".TH VRAMSHIM 1 \"\" \"vramshim {}\"\n.ad l\n.nh\n.SH NAME\nvramshim \\- {}\n{}",
             VRAMSHIM_VERSION, app.get_description(), opening);
  print_commands(app, "vramshim");
  fmt::print("{}", before_knobs);
  for (const KnobSpec& knob : knob_table()) {
    print_entry(knob.variable(), fmt::format("{}.\nValues: {}.", knob.meaning, knob.forms));
  }
  fmt::print("{}", closing);
}

}  // namespace vramshim::manual

namespace vramshim {

inline void add_manual_command(CLI::App& app) {
  app.add_subcommand("manual")->group("")->callback([&app] { manual::print_page(app); });
}

}  // namespace vramshim
