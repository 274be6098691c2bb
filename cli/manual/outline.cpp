#include "cli/manual/outline.h"

#include <map>
#include <sstream>

#include "base/knobs.h"
#include "base/wording.h"
#include "cli/manual/tasks.h"

namespace vramshim::manual {
namespace {

// Of "auto, stderr, off or a path", the first three. What stands in brackets is only an example.
std::vector<std::string> fixed_words(std::string_view forms) {
  std::string plain;
  bool in_brackets = false;
  for (const char letter : forms) {
    if (letter == '(' || letter == ')') {
      in_brackets = letter == '(';
    } else if (!in_brackets) {
      plain += letter;
    }
  }
  if (const size_t last = plain.find(" or "); last != std::string::npos) {
    plain.replace(last, 3, ",");
  }
  std::vector<std::string> words;
  std::istringstream list(plain);
  for (std::string form; std::getline(list >> std::ws, form, ',');) {
    if (form.find_first_of(" +") == std::string::npos) words.push_back(form);
  }
  return words;
}

}  // namespace

std::string Parameter::term() const {
  return joined(names, ", ") + (names.empty() || value.empty() ? "" : " ") + value;
}

std::string Parameter::summary() const {
  const std::vector<std::string> all = paragraphs(meaning);
  if (all.empty()) return "";
  const std::string sentence = all.front().substr(0, all.front().find(". "));
  return sentence.ends_with('.') ? sentence.substr(0, sentence.size() - 1) : sentence;
}

std::string Command::usage() const {
  std::string line = "vramshim " + name + (flags.empty() ? "" : " [FLAGS]");
  if (is_launcher(name)) return line + " -- PROGRAM [ARGUMENTS...]";
  for (const Parameter& argument : arguments) {
    const std::string word = argument.value + (argument.repeats ? "..." : "");
    line += argument.is_required ? " " + word : " [" + word + "]";
  }
  return line;
}

void classify(Parameter& parameter) {
  using enum Offer;
  const std::map<std::string, Offer> offers{
      {"FILE", files},     {"TRACE", files}, {"OLD", files},    {"NEW", files},
      {"FOLDER", folders}, {"USER", users},  {"GROUP", groups}, {"PROGRAM", programs}};
  if (const auto found = offers.find(parameter.value); found != offers.end()) {
    parameter.offer = found->second;
  }
  // These take several words, which together are one thing.
  if (parameter.value == "SIZE" || parameter.value == "PROGRAM") parameter.repeats = false;
  if (parameter.value == "SHELL") parameter.words = {"bash", "zsh", "fish"};
  if (parameter.task.empty()) return;
  for (const KnobSpec& knob : knob_table()) {
    if (knob.flag() != parameter.names.back()) continue;
    if (!parameter.value.empty()) parameter.words = fixed_words(knob.forms);
    if (knob.name == "GROUP") parameter.offer = groups;
  }
}

void read_footer(Command& command, const std::string& footer) {
  constexpr std::string_view mark = "Example: ";
  std::string prose;
  std::istringstream lines(footer);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(mark)) {
      command.examples.push_back(line.substr(mark.size()));
    } else {
      prose += line + "\n";
    }
  }
  command.notes = paragraphs(prose);
}

std::vector<std::string> paragraphs(const std::string& text) {
  std::vector<std::string> found;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines >> std::ws, line);) {
    if (found.empty() || found.back().ends_with('.')) {
      found.push_back(line);
    } else {
      found.back() += " " + line;
    }
  }
  return found;
}

}  // namespace vramshim::manual
