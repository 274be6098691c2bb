#include "shim/core/reports.h"

#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "base/log.h"
#include "base/run.h"
#include "shim/core/route.h"
#include "tracker/group/membership.h"
#include "tracker/refusal.h"
#include "tracker/summary.h"

namespace vramshim {

ReportFile place_of(const std::string& pattern) {
  static const ReportFile* const place = [] {
    const std::unique_ptr<char, void (*)(void*)> folder(getcwd(nullptr, 0), std::free);
    return new ReportFile{{}, folder ? folder.get() : ".", join_run()};
  }();
  return {pattern, place->folder, place->run_start};
}

void write_exit_report(const Knobs& knobs, int status) {
  std::vector<const Account*> accounts = active_accounts();
  // Counters that were erased just now cannot be counted again without a lock.
  std::erase_if(accounts, [](const Account* account) {
    return account->ledger.membership() != nullptr && account->ledger.membership()->was_erased();
  });
  if (accounts.empty()) return;
  route->finish(accounts);
  bool refused = false;
  bool launcher_summarises = true;
  for (const Account* account : accounts) {
    const Membership* membership = account->ledger.membership();
    refused |= account->stats.refusals > 0;
    launcher_summarises &= membership != nullptr && membership->launcher_summarises();
  }
  using enum StatsTarget;
  if (knobs.stats != automatic || refused || launcher_rank().value_or(0) == 0) {
    const bool is_elsewhere =
        knobs.stats == file ? write_summary(place_of(knobs.stats_path), accounts, this_process())
                            : knobs.stats == off || launcher_summarises;
    write_whole(STDERR_FILENO,
                fatal_refusal_text(status) + (is_elsewhere ? "" : summary_text(accounts)) +
                    (logs(LogLevel::warn) ? route->summary_end(accounts, true) : ""));
  }
  for (const Account* account : accounts) {
    if (const Membership* membership = account->ledger.membership()) membership->note_reported();
  }
}

void print_summary_so_far() {
  route->examine(second);
  const std::vector<const Account*> accounts = active_accounts();
  write_whole(STDERR_FILENO, summary_text(accounts) + route->summary_end(accounts, false));
}

}  // namespace vramshim
