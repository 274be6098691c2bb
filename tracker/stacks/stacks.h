// Call stacks, each stored once and never freed.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "tracker/account.h"

namespace vramshim {

// A file that was loaded when a stack was first seen.
struct Module {
  std::string path;
  std::string build_id;  // raw bytes; empty if it has none
  uint64_t file_size = 0;
  Nanoseconds modified = 0;
};

struct PythonLine {
  std::string file;
  std::string function;
  int line = 0;
};

// Python's if `python` is set. Else `address` lies within the call, and is the module's own ELF
// address; or, with no module, the address in the process.
struct Frame {
  const Module* module = nullptr;
  uint64_t address = 0;
  const PythonLine* python = nullptr;
};

// Call once, under no lock.
void start_stacks(int depth);

bool stacks_are_on();

// no_stack if stacks are off, or host memory is out. Call under no lock.
StackId capture_stack();

// Innermost first, without our own frames. Takes no lock.
std::span<const Frame> frames_of(StackId stack);

// Whole message lines, empty if there is nothing to say. They take none of our locks.
std::string stack_text(StackId stack);
// With `at_exit`, what was abandoned with a context counts as held.
std::string holders_text(const Account& account, bool at_exit);

}  // namespace vramshim
