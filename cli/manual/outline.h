// What the command line offers, apart from its parser. The help, the man page and the shells'
// completions are all written from this.
#pragma once

#include <string>
#include <vector>

namespace vramshim::manual {

// What a shell can offer for a value, beside its fixed words.
enum class Offer { nothing, files, folders, users, groups, programs };

// A flag, or a positional argument.
struct Parameter {
  std::vector<std::string> names;  // "-o" and "--output"; none for an argument
  std::string value;               // its placeholder; empty for a flag that takes none
  std::string meaning;
  std::string task;  // the title in tasks.h, for the flags of `run`
  std::vector<std::string> words;
  Offer offer = Offer::nothing;
  bool is_required = false;
  bool repeats = false;

  std::string term() const;     // "-o, --output FILE"
  std::string summary() const;  // the meaning's first sentence, on one line
};

struct Command {
  std::string name;
  std::string summary;
  std::vector<Parameter> arguments;
  std::vector<Parameter> flags;
  std::vector<std::string> notes;
  std::vector<std::string> examples;

  std::string usage() const;
};

struct Outline {
  std::string summary;
  std::vector<Command> commands;
};

// Fills in what follows from a parameter's names and placeholder.
void classify(Parameter& parameter);
// Divides a command's footer into notes and examples.
void read_footer(Command& command, const std::string& footer);
// A line break stands only after a full stop. Any other is where the source happened to wrap.
std::vector<std::string> paragraphs(const std::string& text);

std::string overview_help(const Outline& outline);
std::string command_help(const Command& command);
std::string man_page(const Outline& outline);
std::string bash_completion(const Outline& outline);
std::string zsh_completion(const Outline& outline);
std::string fish_completion(const Outline& outline);

// A shell pipeline that prints the names of the running groups.
constexpr const char* list_groups =
    "command vramshim metrics 2>/dev/null | "
    R"sh(sed -n 's/^vramshim_group_up{group="\([^"]*\)".*/\1/p')sh";

}  // namespace vramshim::manual
