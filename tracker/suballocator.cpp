#include "tracker/suballocator.h"

#include "base/log.h"
#include "tracker/stacks/callers.h"
#include "tracker/stacks/digest_table.h"
#include "tracker/stacks/stacks.h"
#include "tracker/trace/writer.h"

namespace vramshim {
namespace {

Suballocated& usage_of(Account& account, std::string_view owner) {
  return owner == pytorch_name ? account.stats.pytorch : account.stats.other_suballocators;
}

// Stacks are never freed, and are told apart by this address.
const char* lasting_name(std::string_view name) {
  static DigestTable<std::string, 16> names;
  return names.find_or_add(Digest().add(name), [&] { return std::string(name); }).c_str();
}

void warn_of_unknown_pytorch() {
  static constinit std::atomic<bool> warned = false;
  if (!stacks_are_on() || warned.exchange(true)) return;
  log(LogLevel::warn,
      "this version of PyTorch does not report its tensors in a way that is known, so stacks name "
      "the lines that grew its cache");
}

}  // namespace

Suballocator::Suballocator(Account& account, std::string_view name)
    : account(account),
      usage(usage_of(account, name)),
      segment_stack(frameless_stack({Role::segment, lasting_name(name)})),
      owner_(lasting_name(name)),
      frameless_piece_stack_(frameless_stack({Role::piece, owner_})) {}

Suballocator* Suballocator::named(Account& account, std::string_view name) {
  static DigestTable<Suballocator*, 64> all;
  static constinit std::atomic<size_t> count = 0;
  const Digest key = Digest().add_address(&account).add(name);
  if (Suballocator* const* known = all.find(key)) return *known;
  if (name != pytorch_name && ++count > most_suballocators) return nullptr;
  return all.find_or_add(key, [&] { return new Suballocator(account, name); });
}

Suballocator* Suballocator::asking(Account& account, Kind kind) {
  if (growing != nullptr && &growing->account == &account) return growing;
  if (account.device.is_host() || (kind != Kind::device && kind != Kind::vmm)) return nullptr;
  if (stacks_rule_out_pytorch()) return nullptr;
  const std::optional<CallingCache> cache = calling_cache();
  if (!cache || !cache->is_pytorch) return nullptr;
  if (cache->reports_tensors) return named(account, pytorch_name);
  warn_of_unknown_pytorch();
  return nullptr;
}

[[gnu::always_inline]] inline StackId Suballocator::piece_stack() const {
  const StackId stack = capture_stack({Role::piece, owner_});
  return stack != no_stack ? stack : frameless_piece_stack_;
}

bool Suballocator::add_piece(Address address, size_t bytes) {
  const Allocation piece{.base = address, .requested = bytes, .stack = piece_stack()};
  const Lock lock(account.pieces_lock);
  if (!pieces_.try_emplace(address, Piece{bytes, piece.stack}).second) return false;
  usage.pieces += bytes;
  account.pieces_made += 1;
  account.holdings.back().add(piece.stack, bytes);
  trace_allocation(account, piece, default_stream);
  return true;
}

bool Suballocator::remove_piece(Address address) {
  const Lock lock(account.pieces_lock);
  const auto found = pieces_.find(address);
  if (found == pieces_.end()) return false;
  const auto [bytes, stack] = found->second;
  pieces_.erase(found);
  usage.pieces.set(minus_or_zero(usage.pieces, bytes));
  account.holdings.back().remove(stack, bytes, Ending::freed);
  trace_free(account, {.base = address, .requested = bytes, .stack = stack}, default_stream,
             Ending::freed);
  return true;
}

void Suballocator::note_segment_refused(const Refusal& refusal) {
  const Lock lock(refusal_mutex_);
  segment_refusal_ = refusal;
  segment_refused_at_ = now();
}

void Suballocator::refuse_piece(size_t bytes) {
  Refusal refusal{.account = &account, .refuser = Refuser::suballocator};
  {
    // An older one was mended, by a retry that the fast path may have served unseen.
    const Lock lock(refusal_mutex_);
    if (now() - std::exchange(segment_refused_at_, 0) < 2 * second) refusal = segment_refusal_;
  }
  refusal.asked = bytes;
  refusal.stack = piece_stack();
  if (account.has_mapped_segments) refusal.kind = Kind::vmm;
  report_final_refusal(refusal);
}

// A walk up the stack would cost a plain hit too much. PyTorch's report of the tensor names those.
StackId stack_of_request(Account& account, Kind kind, bool is_profiled) {
  if (!is_profiled && kind != Kind::vmm && Suballocator::growing == nullptr) return no_stack;
  const bool is_ordered = kind == Kind::stream_ordered || kind == Kind::vendor_pool;
  const StackId stack = capture_stack({is_ordered ? Role::direct : Role::plain});
  const Suballocator* owner = Suballocator::asking(account, kind);
  return owner != nullptr ? owner->segment_stack : stack;
}

void note_graph_allocation(Account& account, Address address, size_t bytes) {
  if (role_of(capture_stack({Role::direct})) != Role::direct) return;
  Suballocator::named(account, pytorch_name)->add_piece(address, bytes);
}

void note_graph_free(Account& account, Address address) {
  if (account.pieces_made > 0 && account.stats.pytorch.segments == 0) {
    Suballocator::named(account, pytorch_name)->remove_piece(address);
  }
}

void note_segment_begun(Account& account, const Allocation& block) {
  if (role_of(block.stack) != Role::segment) return;
  usage_of(account, stack_numbered(block.stack).owner).segments.add_shared(block.requested);
  if (block.kind == Kind::vmm) account.has_mapped_segments = true;
}

// PyTorch's context ends only with the process, whose summary should still tell its cache apart.
void note_segment_ended(Account& account, const Allocation& block, Ending ending) {
  if (role_of(block.stack) != Role::segment) return;
  const std::string_view owner = stack_numbered(block.stack).owner;
  if (ending == Ending::abandoned && owner == pytorch_name) return;
  Counter& segments = usage_of(account, owner).segments;
  segments.add_shared(0 - std::min<uint64_t>(segments, block.requested));
}

}  // namespace vramshim
