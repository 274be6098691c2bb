#include <algorithm>

#include "base/log.h"
#include "base/wording.h"
#include "tracker/group/membership.h"
#include "tracker/summary.h"

namespace vramshim {
namespace {

// Of the allocations that the pool could have served.
std::string hit_phrase(const Account& account) {
  const uint64_t allocations = minus_or_zero(
      account.totals().allocations, account.stats.misses[static_cast<size_t>(Miss::never_pooled)]);
  if (allocations == 0) return "none";
  // Rounded down, so that 100% means all.
  const uint64_t per_mille = account.cache_hits() * 1000 / allocations;
  return fmt::format(
      "{}.{}% of {}", per_mille / 10, per_mille % 10,
      counted(allocations,
              allocations == account.totals().allocations ? "allocation" : "poolable allocation"));
}

void add_item(std::string& list, std::string_view amount, std::string name) {
  std::ranges::replace(name, '_', ' ');
  list += fmt::format("{}{} {}", list.empty() ? "" : ", ", amount, name);
}

std::string miss_phrase(const Account& account) {
  std::string list;
  for (size_t reason = 0; reason < miss_names.size(); ++reason) {
    const uint64_t count = account.stats.misses[reason];
    if (count > 0) add_item(list, std::to_string(count), miss_names[reason]);
  }
  return list.empty() ? "none" : list;
}

// Empty if all allocations were of the usual kind.
std::string kind_phrase(const Account& account) {
  const auto kinds = account.totals_by_kind();
  const Kind usual = account.device.is_host() ? Kind::pinned : Kind::device;
  std::string list;
  if (kinds[static_cast<size_t>(usual)].allocations >= account.totals().allocations) return list;
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    const auto [live, allocations] = kinds[kind];
    if (allocations == 0) continue;
    add_item(list, std::to_string(allocations), kind_names[kind]);
    if (live > 0) list += fmt::format(" ({} still allocated)", format_size(live));
  }
  return list;
}

const char* overhead_purpose(const Account& account) {
  return account.device.is_host() ? "spilled from devices" : "for contexts and modules";
}

std::string peak_phrase(const Account& account) {
  const Ledger& ledger = account.ledger;
  const size_t used = account.stats.peak_used;
  const size_t overhead = ledger.overhead_at_peak();
  if (overhead == 0) {
    return fmt::format("{} in use, {} with the cache", format_size(used),
                       format_size(ledger.peak_reserved()));
  }
  // The most may have been in use at another moment, with less overhead.
  const size_t with_cache = std::max(used, minus_or_zero(ledger.peak_reserved(), overhead));
  return fmt::format("{} in use, {} with the cache, {} with overhead", format_size(used),
                     format_size(with_cache), format_size(ledger.peak_reserved()));
}

// A runtime may end its context as the program exits, and that must not hide a leak.
std::string live_phrase(const Account& account) {
  const Totals totals = account.totals();
  std::string list;
  if (totals.live_allocations() > 0) {
    add_item(list, format_size(totals.live),
             "in " + counted(totals.live_allocations(), "allocation"));
  }
  if (totals.spilled > 0) add_item(list, format_size(totals.spilled), "spilled");
  if (account.stats.abandoned_allocations > 0) {
    add_item(list, format_size(account.stats.abandoned_bytes),
             "in " + counted(account.stats.abandoned_allocations, "allocation") +
                 " when a context ended");
  }
  if (list.empty()) return "nothing";
  const Stats& stats = account.stats;
  if (stats.pytorch.segments > 0) {
    return fmt::format("{}; {} of that is PyTorch's cache, with {} of tensors in it", list,
                       format_size(stats.pytorch.segments), format_size(stats.pytorch.pieces));
  }
  if (stats.suballocator_idle() == 0) return list;
  return fmt::format("{}; {} of that is idle in the program's own allocators", list,
                     format_size(stats.suballocator_idle()));
}

std::string job_cap_phrase(const Account& account) {
  const Ledger& ledger = account.ledger;
  const auto phrase = [](size_t cap, const std::string& scope) {
    return fmt::format("{} for {}", cap == unlimited ? "no cap" : "cap " + format_size(cap), scope);
  };
  if (account.group.empty()) {
    return ledger.own_cap() != unlimited ? phrase(ledger.own_cap(), "this process") : "no cap";
  }
  const Membership* membership = ledger.membership();  // none in the sum of a whole group
  const size_t own_cap = membership != nullptr ? ledger.own_cap() : account.stats.own_cap - 1;
  std::string shared =
      phrase(membership != nullptr ? membership->cap() : ledger.cap(), "group " + account.group);
  if (own_cap == unlimited) return shared;
  if (membership != nullptr) return phrase(own_cap, "this process, ") + shared;
  if (account.device.is_host()) return fmt::format("cap {} per process", format_size(own_cap));
  return phrase(own_cap, "one process, ") + shared;
}

}  // namespace

std::string device_label(const DeviceIdentity& device) {
  return device.is_host() ? fmt::format("{} pinned host memory", device.api)
                          : fmt::format("{} device {}", device.api, device.index);
}

std::string asked_phrase(size_t bytes) {
  return bytes > 0 ? format_size(bytes) : "memory for a module, graph or context";
}

std::string cap_phrase(const Account& account) {
  const UserCap* user = account.ledger.user_cap();
  if (user == nullptr || user->bytes == unlimited) return job_cap_phrase(account);
  const bool job_has_cap = account.ledger.own_cap() != unlimited || !account.group.empty();
  return fmt::format("{}cap {} for {}", job_has_cap ? job_cap_phrase(account) + ", " : "",
                     format_size(user->bytes), user->scope);
}

std::string use_by_kind(const Account& account) {
  const auto kinds = account.totals_by_kind();
  std::string list;
  const auto add = [&](size_t bytes, const char* name) {
    if (bytes > 0) add_item(list, format_size(bytes), name);
  };
  for (size_t kind = 0; kind < kinds.size(); ++kind) add(kinds[kind].live, kind_names[kind]);
  const Totals totals = account.totals();
  add(minus_or_zero(totals.used, totals.live), "lost to rounding");
  add(minus_or_zero(account.ledger.vendor_reserved(),
                    kinds[static_cast<size_t>(Kind::vendor_pool)].live),
      "more in the vendor's pools and graphs");
  add(account.ledger.overhead(), overhead_purpose(account));
  return list;
}

std::string summary_row(std::string_view label, std::string_view value) {
  return message_line(value.empty() ? fmt::format("  {}", label)
                                    : fmt::format("  {:<17}{}", label, value));
}

std::string summary_text(Accounts accounts) {
  std::string text;
  const auto row = [&](std::string_view label, const std::string& value) {
    text += summary_row(label, value);
  };
  for (const Account* account : accounts) {
    const DeviceIdentity& device = account->device;
    text += message_line(device_label(device) + (device.name.empty() ? "" : ", " + device.name));
    row("peak", peak_phrase(*account) + "; " + cap_phrase(*account));
    const Ledger& ledger = account->ledger;
    if (const size_t overhead = std::max(ledger.overhead(), ledger.overhead_at_peak())) {
      row("overhead", format_size(overhead) + " " + overhead_purpose(*account));
    }
    if (const Totals totals = account->totals(); totals.spills > 0) {
      row("spilled",
          fmt::format("{} at most in host memory, by {}; {} still there",
                      format_size(totals.peak_spilled), counted(totals.spills, "allocation"),
                      format_size(totals.spilled)));
    }
    row("cache hits", hit_phrase(*account));
    row("misses", miss_phrase(*account));
    if (const auto kinds = kind_phrase(*account); !kinds.empty()) row("kinds", kinds);
    row("time in driver",
        fmt::format("{} for {} and {}",
                    format_duration(static_cast<Nanoseconds>(account->stats.driver_nanoseconds)),
                    counted(account->stats.driver_allocations, "allocation"),
                    counted(account->stats.driver_frees, "free")));
    row("refusals", std::to_string(account->stats.refusals));
    if (account->stats.refusals > 0) {
      row("last refusal",
          fmt::format("{} asked, with {} in use{}", asked_phrase(account->stats.last_refusal_asked),
                      format_size(account->stats.last_refusal_in_use),
                      account->group.empty() ? "" : " by that process"));
    }
    row("still allocated", live_phrase(*account));
  }
  return text;
}

}  // namespace vramshim
