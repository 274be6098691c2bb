// Allocations that lie in host memory because their device had no room. They belong to that
// device's account, but its ledger is not charged for them.
#pragma once

#include "tracker/refusal.h"

namespace vramshim {

// For each such block, under its thread cache's lock.
void note_spilled_block(Account& account, const Allocation& block, StreamId stream);
void note_spilled_block_ended(Account& account, const Allocation& block, StreamId stream,
                              Ending ending);

// Counts it, and tells the user of the first. Call under no lock.
void report_spill(const Refusal& avoided);

// Who spilled, in whole message lines. It waits for no lock.
std::string spill_sites_text(const Account& account);

}  // namespace vramshim
