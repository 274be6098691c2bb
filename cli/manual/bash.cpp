// Completion for bash. It does not need the bash-completion package.
#include <fmt/core.h>

#include <array>

#include "base/wording.h"
#include "cli/manual/outline.h"

namespace vramshim::manual {
namespace {

constexpr const char* bash_functions = R"sh(
# _vramshim_offer KIND WORD...: those that begin with $typed, and whatever KIND names.
_vramshim_offer() {
  local word words=("${@:2}")
  case $1 in
    files) mapfile -t COMPREPLY < <(compgen -f -- "$typed") && compopt -o filenames -o default ;;
    folders) compopt -o dirnames ;;
    users) mapfile -t COMPREPLY < <(compgen -u -- "$typed") ;;
    groups) mapfile -t -O "${#words[@]}" words < <(_vramshim_groups) ;;
    programs) mapfile -t COMPREPLY < <(compgen -c -- "$typed") && compopt -o filenames ;;
  esac
  for word in "${words[@]}"; do
    [[ $word == "$typed"* ]] && COMPREPLY+=("$word")
  done
  # Bash replaces only what follows the last '=' or ':'.
  [[ $typed == *[=:]* ]] && COMPREPLY=("${COMPREPLY[@]#"${typed%"$replaced"}"}")
  return 0
}

# Sets $given to the words up to the cursor. COMP_WORDS is split at '=' and ':' too.
_vramshim_words() {
  local line=" ${COMP_LINE:0:COMP_POINT}" index piece
  for ((index = 0; index <= COMP_CWORD; index++)); do
    [[ $line == [[:space:]]* ]] && given+=('')
    line=${line#"${line%%[![:space:]]*}"}
    piece=${line:0:${#COMP_WORDS[index]}}
    given[-1]+=$piece
    line=${line:${#piece}}
  done
}

_vramshim() {
  local replaced=$2 given=() typed word offer=() count=0 flags_ended=
  COMPREPLY=()
  _vramshim_words
  typed=${given[-1]#[\"\']}
  if ((${#given[@]} == 2)) || [[ ${given[1]} == help ]]; then
    _vramshim_describe ''
    _vramshim_offer "${offer[@]}"
    return
  fi

  local command=${given[1]}
  for word in "${given[@]:2:${#given[@]}-3}"; do
    if ((${#offer[@]})); then
      offer=()
    elif [[ -z $flags_ended && $word == -- ]]; then
      flags_ended=1
    elif [[ -z $flags_ended && $word == -?* ]]; then
      _vramshim_describe "$command $word"
    else
      _vramshim_describe "$command $((++count))"
      if [[ ${offer[0]-} == programs ]]; then # the rest of the line is the program's
        compopt -o default
        return
      fi
      offer=()
    fi
  done

  if ((${#offer[@]})); then
    : # the value of the flag before
  elif [[ -z $flags_ended && $typed == --*=* ]]; then
    _vramshim_describe "$command ${typed%%=*}"
    typed=${typed#*=}
  elif [[ -z $flags_ended && $typed == -* ]]; then
    _vramshim_describe "$command"
  else
    _vramshim_describe "$command $((count + 1))"
  fi
  ((${#offer[@]} == 0)) || _vramshim_offer "${offer[@]}"
}

complete -F _vramshim vramshim
)sh";

std::string bash_case(const std::string& pattern, Offer offer, std::vector<std::string> words) {
  constexpr std::array kinds{"nothing", "files", "folders", "users", "groups", "programs"};
  words.insert(words.begin(), kinds[static_cast<size_t>(offer)]);
  return fmt::format("    {}) offer=({}) ;;\n", pattern, joined(words, " "));
}

std::string bash_cases(const Command& command) {
  std::string cases;
  std::vector<std::string> names{"--help"};
  for (const Parameter& flag : command.flags) {
    names.push_back(flag.names.back());
    if (flag.value.empty()) continue;
    for (const std::string& name : flag.names) {
      cases += bash_case(fmt::format("'{} {}'", command.name, name), flag.offer, flag.words);
    }
  }
  for (size_t index = 0; const Parameter& argument : command.arguments) {
    ++index;
    cases += bash_case(argument.repeats ? fmt::format("'{} '[0-9]*", command.name)
                                        : fmt::format("'{} {}'", command.name, index),
                       argument.offer, argument.words);
  }
  return bash_case(command.name, Offer::nothing, names) + cases;
}

}  // namespace

std::string bash_completion(const Outline& outline) {
  std::vector<std::string> names{"--help", "--version"};
  std::string cases;
  for (const Command& command : outline.commands) {
    names.push_back(command.name);
    cases += bash_cases(command);
  }
  return fmt::format(R"sh(# shellcheck shell=bash
# Written by: vramshim completion bash

_vramshim_groups() {{ {}; }}

# Sets $offer for a command, for its flag's value, or for its argument of that number.
_vramshim_describe() {{
  case $1 in
{}{}  esac
}}
{})sh",
                     list_groups, bash_case("''", Offer::nothing, names), cases, bash_functions);
}

}  // namespace vramshim::manual
