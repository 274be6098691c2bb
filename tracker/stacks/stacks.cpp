#include "tracker/stacks/stacks.h"

namespace vramshim {

void start_stacks(int) {}
StackId capture_stack() { return no_stack; }
std::span<const Frame> frames_of(StackId) { return {}; }
void note_held(const Account&, StackId, size_t) {}
void note_released(const Account&, StackId, size_t, Ending) {}
std::string stack_text(StackId) { return {}; }
std::string holders_text(const Account&, bool) { return {}; }

}  // namespace vramshim
