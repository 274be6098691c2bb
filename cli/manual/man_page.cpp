// The man page. The build installs it.
#include <fmt/core.h>

#include <span>

#include "base/knobs.h"
#include "base/wording.h"
#include "cli/manual/facts.h"
#include "cli/manual/outline.h"
#include "cli/manual/tasks.h"

namespace vramshim::manual {
namespace {

constexpr const char* description = R"(.SH DESCRIPTION
vramshim is a library that is preloaded into a program.
It serves the program's GPU allocations from a cache, holds them under a cap, and prints a summary
at exit.
Past the cap, the program gets the vendor's own out-of-memory error.
The command runs programs under the library, and reads what it records.
.PP
The cap is cooperative, and no security boundary: a program can drop the preload.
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

// Begins with an empty character, so that roff does not take the line for a request.
std::string roff(std::string_view plain) {
  std::string line = "\\&";
  for (const char letter : plain) {
    if (letter == '\\') {
      line += "\\e";
    } else {
      line.append(letter == '-' ? "\\" : "") += letter;
    }
  }
  return line;
}

std::string entry(std::string_view term, std::string_view meaning) {
  return fmt::format(".TP\n\\fB{}\\fR\n{}\n", roff(term),
                     roff(joined(paragraphs(std::string(meaning)), " ")));
}

std::string block(std::string_view heading, const std::string& body) {
  return body.empty() ? "" : fmt::format(".PP\n{}:\n.RS 2\n{}.RE\n", roff(heading), body);
}

std::string typed_line(std::string_view line) { return fmt::format(".nf\n{}\n.fi\n", roff(line)); }

std::string entries_for(const Command& command, std::span<const Fact> facts) {
  std::string entries;
  for (const Fact& fact : facts) {
    if (fmt::format(" {} ", fact.commands).find(" " + command.name + " ") == std::string::npos) {
      continue;
    }
    entries += entry(fact.term, fact.meaning);
  }
  return entries;
}

std::string entries_for_task(const Command& command, std::string_view task) {
  std::string entries;
  for (const Parameter& flag : command.flags) {
    if (flag.task == task) entries += entry(flag.term(), flag.meaning);
  }
  return entries;
}

std::string section(const Command& command) {
  std::string text = fmt::format(".SS vramshim {}\n\\fB{}\\fR\n.PP\n{}.\n", command.name,
                                 roff(command.usage()), roff(command.summary));
  for (const std::string& note : command.notes) {
    if (!note.starts_with("Exits with")) text += roff(note) + "\n";  // those are listed below
  }
  for (const Parameter& argument : command.arguments) {
    text += entry(argument.term(), argument.meaning);
  }
  text += entries_for_task(command, "");
  if (command.name == "run") {
    for (const Task& task : tasks) {
      text += block(task.title, typed_line(task.example) + entries_for_task(command, task.title));
    }
  }
  std::string examples;
  for (const std::string& example : command.examples) examples += typed_line(example);
  return text + block("Example", examples) +
         block("Exit status", entries_for(command, exit_statuses)) +
         block("Files", entries_for(command, files_used));
}

}  // namespace

std::string man_page(const Outline& outline) {
  std::string page = fmt::format(
      ".TH VRAMSHIM 1 \"\" \"vramshim {}\"\n.ad l\n.nh\n.SH NAME\nvramshim \\- {}\n.SH SYNOPSIS\n",
      VRAMSHIM_VERSION, outline.summary);
  for (const Command& command : outline.commands) page += typed_line(command.usage());
  page += ".PP\n" + typed_line("LD_PRELOAD=libvramshim.so VRAMSHIM_LIMIT=8GiB PROGRAM");
  page.append(description) += ".SH COMMANDS\n";
  for (const Command& command : outline.commands) page += section(command);
  page += before_knobs;
  for (const KnobSpec& knob : knob_table()) {
    page += entry(knob.variable(), fmt::format("{}. Values: {}.", knob.meaning, knob.forms));
  }
  page +=
      entry("VRAMSHIM_POLICY", "A further policy file, beside /etc/vramshim.toml. It has no flag.");
  return page + closing;
}

}  // namespace vramshim::manual
