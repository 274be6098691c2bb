// Completion for zsh, as a file on $fpath or to be sourced.
#include <fmt/core.h>

#include <array>

#include "base/text.h"
#include "base/wording.h"
#include "cli/manual/outline.h"
#include "cli/shell_word.h"

namespace vramshim::manual {
namespace {

constexpr const char* zsh_script = R"sh(#compdef vramshim
# Written by: vramshim completion zsh

_vramshim_groups() {{
  local -a groups=(${{(f)"$({})"}})
  compadd "$@" -a groups
}}

_vramshim() {{
  if ((CURRENT == 2)) || [[ $words[2] == help ]]; then
    local -a subcommands=(
{}    )
    _describe command subcommands
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}

if [[ $funcstack[1] == _vramshim ]]; then _vramshim "$@"; else compdef _vramshim vramshim; fi
)sh";

std::string zsh_escaped(const std::string& text) {
  std::string escaped;
  for (const char letter : text) {
    if (std::string_view("[]:\\").find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

// The ":message:action" that _arguments takes for a value.
std::string zsh_value(const Parameter& parameter) {
  constexpr std::array functions{"",       "_files",           "_files -/",
                                 "_users", "_vramshim_groups", "_command_names -e"};
  std::string action = functions[static_cast<size_t>(parameter.offer)];
  if (!parameter.words.empty()) {
    const std::string words = "(" + joined(parameter.words, " ") + ")";
    action = action.empty()
                 ? words
                 : fmt::format(R"({{_alternative "words\:value\:{}" "names\:name\:{}"}})", words,
                               action);
  }
  return fmt::format(":{}:{}", zsh_escaped(lowercase(parameter.value)),
                     action.empty() ? " " : action);
}

std::string zsh_case(const Command& command) {
  std::vector<std::string> specs{"--help[List the flags]"};
  for (const Parameter& flag : command.flags) {
    const bool takes_value = !flag.value.empty();
    for (const std::string& name : flag.names) {
      const char* joint = !takes_value ? "" : name.starts_with("--") ? "=" : "+";
      specs.push_back(fmt::format("{}{}{}[{}]{}", flag.repeats ? "*" : "", name, joint,
                                  zsh_escaped(flag.summary()), takes_value ? zsh_value(flag) : ""));
    }
  }
  for (const Parameter& argument : command.arguments) {
    if (argument.offer == Offer::programs) {
      specs.push_back("(-)" + zsh_value(argument));
      specs.emplace_back("*::arguments:_normal");
    } else {
      specs.push_back((argument.repeats ? "*" : "") + zsh_value(argument));
    }
  }
  std::string text = fmt::format("    {})\n      _arguments -S", command.name);
  for (const std::string& spec : specs) text += " \\\n        " + shell_word(spec);
  return text + " ;;\n";
}

}  // namespace

std::string zsh_completion(const Outline& outline) {
  std::string commands;
  std::string cases;
  for (const Command& command : outline.commands) {
    commands += "      " + shell_word(command.name + ":" + command.summary) + "\n";
    cases += zsh_case(command);
  }
  return fmt::format(fmt::runtime(zsh_script), list_groups, commands, cases);
}

}  // namespace vramshim::manual
