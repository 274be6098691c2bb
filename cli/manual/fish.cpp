// Completion for fish.
#include <fmt/core.h>

#include <array>

#include "base/wording.h"
#include "cli/manual/outline.h"

namespace vramshim::manual {
namespace {

constexpr const char* fish_functions = R"sh(
function __vramshim_is
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"
end

# Prints the arguments that have been typed, and with `program` all that follows the first.
function __vramshim_arguments
    set -l words (commandline -opc)
    set -l command $words[2]
    set -e words[1..2]
    while set -q words[1]
        if test "$words[1]" = --
            string join \n -- $words[2..]
            return
        else if string match -q -- '-?*' $words[1]
            __vramshim_takes_value $command $words[1]; and set -e words[1]
        else if test "$argv[1]" = program
            string join \n -- $words
            return
        else
            printf '%s\n' $words[1]
        end
        set -e words[1]
    end
end

function __vramshim_has_arguments
    test (count (__vramshim_arguments)) -eq $argv[1]
end

function __vramshim_program
    set -l typed (string escape -- (__vramshim_arguments program)) (commandline -ct)
    complete -C "$typed"
end

complete -c vramshim -f
)sh";

std::string fish_word(const std::string& text) {
  std::string quoted = "'";
  for (const char letter : text) {
    if (letter == '\'' || letter == '\\') quoted += '\\';
    quoted += letter;
  }
  return quoted + "'";
}

std::string fish_offers(const Parameter& parameter) {
  constexpr std::array functions{"",
                                 "",
                                 "(__fish_complete_directories)",
                                 "(__fish_complete_users)",
                                 "(__vramshim_groups)",
                                 "(__vramshim_program)"};
  std::vector<std::string> words = parameter.words;
  if (const char* function = functions[static_cast<size_t>(parameter.offer)]; *function != '\0') {
    words.emplace_back(function);
  }
  return (parameter.offer == Offer::files ? " -F" : " -f") +
         (words.empty() ? "" : " -a " + fish_word(joined(words, " ")));
}

std::string fish_lines(const Command& command) {
  std::string lines = fmt::format(
      "\ncomplete -c vramshim -n '__vramshim_is \"\"; or __vramshim_is help' -a {} -d {}\n",
      command.name, fish_word(command.summary));
  const auto add = [&](const std::string& condition, const std::string& rest) {
    lines += fmt::format("complete -c vramshim -n '__vramshim_is {}{}'{}\n", command.name,
                         condition.empty() ? "" : "; and " + condition, rest);
  };
  const auto after = [](size_t count) { return fmt::format("__vramshim_has_arguments {}", count); };

  std::string flags_apply;
  for (size_t index = 0; const Parameter& argument : command.arguments) {
    const bool is_program = argument.offer == Offer::programs;
    if (is_program) flags_apply = after(0);
    add(is_program || argument.repeats ? "" : after(index), fish_offers(argument));
    ++index;
  }
  add(flags_apply, " -l help -d 'List the flags'");
  for (const Parameter& flag : command.flags) {
    std::string rest;
    for (const std::string& name : flag.names) {
      rest += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
    }
    if (!flag.value.empty()) rest += " -r" + fish_offers(flag);
    add(flags_apply, rest + " -d " + fish_word(flag.summary()));
  }
  return lines;
}

}  // namespace

std::string fish_completion(const Outline& outline) {
  std::string valued;
  std::string lines;
  for (const Command& command : outline.commands) {
    lines += fish_lines(command);
    for (const Parameter& flag : command.flags) {
      if (flag.value.empty()) continue;
      for (const std::string& name : flag.names) valued += " \\\n        " + command.name + name;
    }
  }
  return fmt::format(R"sh(# Written by: vramshim completion fish

function __vramshim_groups
    {}
end

function __vramshim_takes_value
    contains -- "$argv[1]$argv[2]"{}
end
{}{})sh",
                     list_groups, valued, fish_functions, lines);
}

}  // namespace vramshim::manual
