// Shows a text that keeps changing on the whole terminal, and lets the user scroll it.
#pragma once

#include <string>

#include "base/clock.h"
#include "base/function_ref.h"

namespace vramshim {

// `text` gives printable lines, and is asked again after each `interval`. Returns true once the
// user has quit, or false at once if ncurses has no description of the terminal.
bool page_live(FunctionRef<std::string()> text, Nanoseconds interval);

}  // namespace vramshim
