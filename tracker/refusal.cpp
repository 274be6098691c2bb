#include "tracker/refusal.h"

#include <unistd.h>

#include <set>

#include "base/log.h"
#include "base/run.h"
#include "base/text.h"
#include "tracker/group/membership.h"
#include "tracker/stacks/stacks.h"
#include "tracker/suballocator.h"
#include "tracker/summary.h"
#include "tracker/trace/writer.h"

namespace vramshim {
namespace {

std::string under_heading(const std::string& heading, const std::string& lines) {
  return lines.empty() ? "" : heading + lines;
}

const char* peers_label(const Membership* membership) {
  return membership != nullptr && membership->is_of_user() ? "other processes" : "other members";
}

std::string headline(const Refusal& refusal) {
  const Account& account = *refusal.account;
  const std::string who = refusal.refuser == Refuser::suballocator
                              ? fmt::format("{} ", stack_numbered(refusal.stack).owner)
                              : "";
  return message_line(fmt::format(
      "{}refused {} on {}: {}{} in use{}, {}{}", who, asked_phrase(refusal.asked),
      device_label(account.device),
      refusal.refuser == Refuser::driver ? "the driver is out of memory; " : "",
      format_size(account.in_use()),
      refusal.by_peers == 0 ? ""
                            : fmt::format(" here and {} by {}", format_size(refusal.by_peers),
                                          peers_label(account.ledger.tightest_membership())),
      cap_phrase(account), refusal.cause.empty() ? "" : "; " + refusal.cause));
}

std::string peer_rows(const Membership& membership) {
  constexpr size_t most_shown = 5;
  std::vector<std::pair<size_t, const GroupEntry*>> peers;
  membership.for_each_peer([&](const GroupEntry& peer) {
    const size_t in_use = minus_or_zero(peer.reserved, peer.cached());
    if (in_use > 0) peers.emplace_back(in_use, &peer);
  });
  std::ranges::sort(peers, std::greater());
  std::string text;
  for (const auto& [bytes, peer] : std::span(peers).first(std::min(peers.size(), most_shown))) {
    text += summary_row(text.empty() ? peers_label(&membership) : "",
                        fmt::format("{} in pid {}{}: {:.60}", format_size(bytes), peer->pid,
                                    peer->rank < 0 ? "" : fmt::format(", rank {}", peer->rank),
                                    load_text(peer->command)));
  }
  if (peers.size() <= most_shown) return text;
  return text + summary_row("", fmt::format("and {} more", peers.size() - most_shown));
}

std::string suballocator_rows(const Refusal& refusal, std::span<const Holder> holders) {
  const Account& account = *refusal.account;
  const Stack& stack = stack_numbered(refusal.stack);
  Split split;
  if (stack.role == Role::direct) {
    for (const Holder& holder : holders) {
      if (role_of(holder.stack) == Role::direct) split.pieces += holder.bytes;
    }
    split.idle = minus_or_zero(account.ledger.vendor_reserved(),
                               account.stats.live_bytes(Kind::vendor_pool));
  } else {
    split = {account.stats.suballocated(), account.stats.suballocator_idle()};
  }
  split.rest =
      minus_or_zero(account.in_use() + account.totals().spilled, split.pieces + split.idle);
  const bool by_cap = refusal.refuser == Refuser::cap;
  const Shortage shortage{
      .split = split,
      .asked = refusal.asked,
      .refuser = refusal.refuser,
      .capacity = by_cap ? account.ledger.cap() : account.device.total_bytes,
      .by_others = by_cap ? refusal.by_peers : refusal.not_ours.value_or(0),
      .has_fixed_segments = stack.role == Role::piece && refusal.kind != Kind::vmm};
  return summary_row("why", verdict_phrase(stack.owner, shortage)) +
         summary_row("use", split_phrase(stack.owner, split));
}

// How things stood at a refusal. Names are looked up only when it is shown, since that is slow.
class Explanation {
 public:
  explicit Explanation(const Refusal& refusal) : stack_(refusal.stack), rows_(headline(refusal)) {
    const Account& account = *refusal.account;
    if (stacks_are_on()) holders_ = Holdings::sum(account.holdings, false);
    if (is_piece(role_of(stack_))) {
      rows_ += suballocator_rows(refusal, holders_);
    } else if (account.in_use() > 0) {
      rows_ += summary_row("use by kind", use_by_kind(account));
    }
    if (refusal.not_ours &&
        (refusal.refuser == Refuser::driver || role_of(stack_) == Role::plain)) {
      rows_ += summary_row("not ours", fmt::format("{} of the device's {}",  //
                                                   format_size(*refusal.not_ours),
                                                   format_size(account.device.total_bytes)));
    }
    if (const size_t spilled = account.totals().spilled) {
      rows_ += summary_row("spilled", format_size(spilled) + " in host memory");
    }
    if (!refusal.remedy.empty()) rows_ += summary_row("to go on", refusal.remedy);
    if (const Membership* membership = account.ledger.tightest_membership())
      rows_ += peer_rows(*membership);
    holds_any_ = account.totals().live + account.totals().spilled > 0;
  }

  std::string text() const {
    if (stacks_are_on()) {
      return rows_ + under_heading(summary_row("asked by", ""), stack_text(stack_)) +
             under_heading(summary_row("held by", ""), holders_text(holders_));
    }
    // The advice is the same for a whole job.
    static constinit std::atomic<bool> has_advised = false;
    if (!holds_any_ || launcher_rank().value_or(0) != 0 || has_advised.exchange(true)) return rows_;
    return rows_ +
           summary_row("who holds it", "run with VRAMSHIM_STACKS=on, or under vramshim record");
  }

 private:
  StackId stack_;
  std::string rows_;
  std::vector<Holder> holders_;
  bool holds_any_ = false;
};

uint64_t grants_on(const Account& account) {
  return account.totals().allocations + account.totals().spills + account.pieces_made;
}

// A program may abort right after any refusal, so one that tells something new is explained at
// once. But some are refused thousands of times, and go on.
class ExplainedRefusals {
 public:
  static ExplainedRefusals& get() {
    static auto* const all = new ExplainedRefusals;
    return *all;
  }

  // Empty if it is kept for the exit instead.
  std::optional<Explanation> add(const Refusal& refusal) {
    Explanation explanation(refusal);
    const bool has_stack = !stack_numbered(refusal.stack).frames.empty();
    const std::pair<bool, uint64_t> site(has_stack, has_stack ? refusal.stack : refusal.asked);
    const uint64_t grants = grants_on(*refusal.account);

    const std::lock_guard lock(mutex_);
    const bool went_on = refusal.account != account_ || grants != grants_;
    const bool is_repeat = !went_on && site == last_site_;
    account_ = refusal.account;
    grants_ = grants;
    last_site_ = site;
    went_on_since_shown_ |= went_on;
    const bool is_new = sites_.size() < most_sites && (has_stack || went_on_since_shown_) &&
                        sites_.insert(site).second;
    const bool is_due = went_on_since_shown_ && now() >= shown_at_ + pause_;
    if (!is_new && !is_due) {
      if (!is_repeat || unshown_) unshown_ = std::move(explanation);
      return std::nullopt;
    }
    if (!is_new) pause_ = std::min(2 * pause_, 600 * second);
    shown_at_ = now();
    went_on_since_shown_ = false;
    unshown_.reset();
    return explanation;
  }

  std::string text_at_exit(int status) {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !unshown_ || status == 0) return {};
    return message_line("the last refusal before the exit:") + unshown_->text();
  }

 private:
  static constexpr size_t most_sites = 3;

  std::mutex mutex_;  // guards the rest. Only memory is allocated under it
  std::set<std::pair<bool, uint64_t>> sites_;
  std::pair<bool, uint64_t> last_site_;
  const Account* account_ = nullptr;
  uint64_t grants_ = 0;
  bool went_on_since_shown_ = false;
  Nanoseconds shown_at_ = 0;
  Nanoseconds pause_ = 10 * second;
  std::optional<Explanation> unshown_;
};

}  // namespace

void report_refusal(Refusal refusal) {
  Account& account = *refusal.account;
  if (const Membership* membership = account.ledger.tightest_membership()) {
    refusal.by_peers = membership->peers().in_use;
  }
  Suballocator* owner = Suballocator::asking(account, refusal.kind);
  if (owner == nullptr) return report_final_refusal(refusal);
  refusal.stack = owner->segment_stack;
  trace_refusal(refusal);
  owner->note_segment_refused(refusal);
  if (logs(LogLevel::info)) write_whole(STDERR_FILENO, headline(refusal));
}

void report_final_refusal(const Refusal& refusal) {
  trace_refusal(refusal);
  refusal.account->last_refusal_stack = refusal.stack;
  // Without stacks we could add nothing to the sub-allocator's own message.
  if (!logs(LogLevel::warn) || (refusal.refuser == Refuser::suballocator && !stacks_are_on()))
    return;
  if (const auto explanation =
          refusal.will_spill ? std::nullopt : ExplainedRefusals::get().add(refusal)) {
    write_whole(STDERR_FILENO, explanation->text());
  } else if (logs(LogLevel::info)) {
    write_whole(STDERR_FILENO, headline(refusal));
  }
}

std::string fatal_refusal_text(int exit_status) {
  return ExplainedRefusals::get().text_at_exit(exit_status);
}

std::string owners_text(const Account& account, bool at_exit) {
  if (!stacks_are_on()) return {};
  const std::string device = device_label(account.device);
  std::vector<Holder> holders = Holdings::sum(account.holdings, at_exit);
  if (at_exit) {
    // Python need not free its tensors before it ends, and PyTorch keeps some of its own.
    std::erase_if(holders, [](const Holder& holder) {
      return is_from_pytorch(stack_numbered(holder.stack));
    });
    return under_heading(message_line(fmt::format("never freed on {}:", device)),
                         holders_text(holders));
  }
  return under_heading(message_line(fmt::format("the last refusal on {} was asked by:", device)),
                       stack_text(account.last_refusal_stack)) +
         under_heading(message_line(fmt::format("allocated now on {}:", device)),
                       holders_text(holders));
}

}  // namespace vramshim
