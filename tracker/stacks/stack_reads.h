// How libunwind reads a stack that may hold wild pointers.
//
// Its own way is to write each doubtful address into a pipe. The program may close that pipe and
// use the numbers again, and then its files are read and written. So we take that part over.
#pragma once

namespace vramshim {

// Starts the library too. False if it is not the libunwind that we know.
bool take_over_stack_reads(void* libunwind);

// Set while this thread is in libunwind for us: the frame that called it. The program's own calls
// go libunwind's way.
struct StackReads {
  const void* caller_frame = nullptr;
  const void* readable_page = nullptr;
};
inline constinit thread_local StackReads stack_reads;

}  // namespace vramshim
