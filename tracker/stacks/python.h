// This thread's Python frames, read from the interpreter's memory. They cannot change while the
// thread is in a native call, so its lock is not needed, and nothing of Python's is written.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "tracker/stacks/digest_table.h"
#include "tracker/stacks/stacks.h"
#include "tracker/stacks/unwinder.h"

namespace vramshim {

// Looks for a CPython, unless one has been found, and warns if stacks are on and its layout is not
// known. True if this call has made its frames readable. It takes the loader's lock.
bool start_python(bool may_be_local = false);

// Whether the thread is inside that function of a file whose path ends so.
bool python_is_running(std::string_view function, std::string_view path_end);

// Adds all that python_calls depends on. False if the thread has no Python frames.
bool digest_python_calls(Digest& digest);

struct PythonCall {
  const PythonLine* line = nullptr;
  uintptr_t place = 0;  // on the native stack, within the frame that evaluates it; 0 if unknown
};

// Innermost first, as `native` is.
std::vector<PythonCall> python_calls(std::span<const NativeCall> native);

}  // namespace vramshim
