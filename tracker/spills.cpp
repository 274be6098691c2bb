#include "tracker/spills.h"

#include "base/log.h"
#include "base/mutex.h"
#include "tracker/stacks/stacks.h"
#include "tracker/suballocator.h"
#include "tracker/summary.h"
#include "tracker/trace/writer.h"

namespace vramshim {
namespace {

// The counters may lie in a group's file and be erased, so they are set and not summed.
void set_spilled(Account& account, size_t bytes) {
  Usage& usage = account.stats.usage.front();
  usage.spilled.set(account.spilled = bytes);
  usage.peak_spilled.raise_to(bytes);
  trace_spill(account, 0, no_stack);
}

}  // namespace

void note_spilled_block(Account& account, const Allocation& block, StreamId stream) {
  const Lock lock(account.pieces_lock);
  set_spilled(account, account.spilled + block.requested);
  trace_allocation(account, block, stream);
  account.holdings.back().add(block.stack, block.requested);
  note_segment_begun(account, block);
}

void note_spilled_block_ended(Account& account, const Allocation& block, StreamId stream,
                              Ending ending) {
  const Lock lock(account.pieces_lock);
  trace_free(account, block, stream, ending);
  set_spilled(account, account.spilled - block.requested);
  account.holdings.back().remove(block.stack, block.requested, ending);
  note_segment_ended(account, block, ending);
}

void report_spill(const Refusal& avoided) try {
  Account& account = *avoided.account;
  // A segment's own stack has no frames. This one names the line that made its owner grow.
  const StackId site = role_of(avoided.stack) == Role::segment ? capture_stack() : avoided.stack;
  {
    const Lock lock(account.pieces_lock);
    account.stats.usage.front().spills += 1;
    if (site != no_stack) account.spill_sites.add(site, avoided.asked);
    trace_spill(account, avoided.asked, site);
  }
  static constinit std::atomic<bool> has_told = false;
  log(has_told.exchange(true) ? LogLevel::info : LogLevel::warn,
      "spilled {} to host memory, as {} has no room ({}{} in use, {}); kernels now read it over "
      "the bus, which is much slower",
      format_size(avoided.asked), device_label(account.device),
      avoided.refuser == Refuser::driver ? "the driver is out of memory; " : "",
      format_size(account.in_use()), cap_phrase(account));
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the program has its memory
}

std::string spill_sites_text(const Account& account) {
  const std::string sites = holders_text(Holdings::sum({&account.spill_sites, 1}, false));
  if (sites.empty()) return {};
  return message_line(fmt::format("spilled from {}, in all:", device_label(account.device))) +
         sites;
}

}  // namespace vramshim
