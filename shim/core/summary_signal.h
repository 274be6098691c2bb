// The signal that asks for the summary. Its handler only wakes the helper thread.
#pragma once

namespace vramshim {

// A handler that the program has set is still called.
void listen_for_summary_signal(int signal);

// True once for each time that it has come.
bool take_summary_request();

}  // namespace vramshim
