#include "tracker/stacks/spare_stack.h"

#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>

#include "base/units.h"

namespace vramshim {
namespace {

constexpr size_t spare_stack_bytes = 8 * MiB;

struct Errand {
  FunctionRef<std::string()> make_text;
  std::string text{};
  volatile bool is_started = false;
};

// makecontext passes no pointers.
constinit thread_local Errand* current_errand = nullptr;

void run_errand() {
  try {
    current_errand->text = current_errand->make_text();
  } catch (const std::bad_alloc&) {
    current_errand->text.clear();
  }
}

// Not by swapcontext, at which AddressSanitizer prints a warning.
void run_errand_on(void* stack) {
  ucontext_t home;
  ucontext_t away;
  getcontext(&away);
  away.uc_stack = {.ss_sp = stack, .ss_flags = 0, .ss_size = spare_stack_bytes};
  away.uc_link = &home;
  sigfillset(&away.uc_sigmask);
  makecontext(&away, run_errand, 0);
  getcontext(&home);
  if (current_errand->is_started) return;
  current_errand->is_started = true;
  setcontext(&away);
}

}  // namespace

std::string with_spare_stack(FunctionRef<std::string()> make_text) {
  void* stack = mmap(nullptr, spare_stack_bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stack == MAP_FAILED) return {};
  mprotect(stack, getpagesize(), PROT_NONE);
  Errand errand{make_text};
  current_errand = &errand;
  run_errand_on(stack);
  current_errand = nullptr;
  munmap(stack, spare_stack_bytes);
  return std::move(errand.text);
}

}  // namespace vramshim
