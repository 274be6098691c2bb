// Call stacks, each stored once and never freed.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "tracker/account.h"
#include "tracker/stacks/plumbing.h"

namespace vramshim {

// A file that was loaded when a stack was first seen.
struct Module {
  std::string path;
  std::string build_id;  // raw bytes; empty if it has none
  uint64_t file_size = 0;
  Nanoseconds modified = 0;
  ModuleRole role = ModuleRole::library;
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

struct Stack {
  std::vector<Frame> frames;  // innermost first, without our own
  Role role = Role::plain;
  std::string_view owner;  // the sub-allocator's name
};

// What a stack is taken for. `Role::direct` is granted only to PyTorch's own call.
struct StackUse {
  Role role = Role::plain;
  const char* owner = "";  // lasts for ever
};

// Call once, under no lock.
void start_stacks(int depth);

bool stacks_are_on();
// True if stacks are on, and none so far was new while PyTorch was loaded.
bool stacks_rule_out_pytorch();

// no_stack if stacks are off, or host memory is out. Call under no lock.
StackId capture_stack(StackUse use = {});
// For a sub-allocator. There is room for these even if stacks are off, or at their limit.
StackId frameless_stack(StackUse use);

// These take no lock.
const Stack& stack_numbered(StackId stack);
Role role_of(StackId stack);

// Whether PyTorch's own code made the call, for a tensor or for one of its caches.
bool is_from_pytorch(const Stack& stack);

// What is not known is empty.
struct NamedCall {
  std::string function;
  std::string library;
  std::string file;
  int line = 0;
};

// Innermost first. With `as_shown`, only the user's own, if the stack has any.
std::vector<NamedCall> calls_of(StackId stack, bool as_shown);

// Whole message lines, empty if there is nothing to say. They take none of our locks.
std::string stack_text(StackId stack);
std::string holders_text(std::span<const Holder> holders);

}  // namespace vramshim
