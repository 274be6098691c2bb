#include "tracker/shortage.h"

#include <fmt/core.h>

#include "base/units.h"

namespace vramshim {

// When memory is full, the last request would fit if almost anything were smaller. So a cause is
// named only if it also accounts for a good part of the memory.
Verdict verdict_on(const Shortage& shortage) {
  const auto [pieces, idle, rest] = shortage.split;
  const uint64_t needed = plus_or_max(pieces, shortage.asked);
  if (shortage.refuser == Refuser::suballocator) {
    return idle >= shortage.asked && idle >= pieces / 9 ? Verdict::fragmentation
                                                        : Verdict::too_many_pieces;
  }
  const uint64_t outside = plus_or_max(rest, shortage.by_others);
  if (plus_or_max(needed, outside) <= shortage.capacity && idle >= shortage.capacity / 10) {
    return Verdict::fragmentation;
  }
  return needed <= shortage.capacity && outside >= shortage.capacity / 5 ? Verdict::outside
                                                                         : Verdict::too_many_pieces;
}

std::string_view piece_noun(std::string_view owner) {
  return owner == pytorch_name ? "tensor" : "piece";
}

std::string split_phrase(std::string_view owner, const Split& split) {
  return fmt::format("{0} in live {1}s, {2} idle in {3}'s cache, {4} outside {3}",
                     format_size(split.pieces), piece_noun(owner), format_size(split.idle), owner,
                     format_size(split.rest));
}

std::string verdict_phrase(std::string_view owner, const Shortage& shortage) {
  const Split& split = shortage.split;
  const Verdict verdict = verdict_on(shortage);
  if (verdict == Verdict::fragmentation) {
    const bool can_expand = owner == pytorch_name && shortage.has_fixed_segments;
    return fmt::format("fragmentation: {} is idle, but in parts that cannot serve this request{}",
                       format_size(split.idle),
                       can_expand ? ". Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True" : "");
  }
  if (verdict == Verdict::outside) {
    return fmt::format("memory outside {}: {} in this process and {} in others, of {}", owner,
                       format_size(split.rest), format_size(shortage.by_others),
                       format_size(shortage.capacity));
  }
  if (shortage.asked > shortage.capacity) {
    return fmt::format("this one {} is larger than the {} that there is", piece_noun(owner),
                       format_size(shortage.capacity));
  }
  const uint64_t needed = plus_or_max(split.pieces, shortage.asked);
  const std::string start = fmt::format("too many live {}s: ", piece_noun(owner));
  if (shortage.refuser == Refuser::suballocator) {
    return start + fmt::format("with this one they take {}, and {} has a limit of its own",
                               format_size(needed), owner);
  }
  return start + (needed > shortage.capacity
                      ? fmt::format("with this one they take {}, and there is only {}",
                                    format_size(needed), format_size(shortage.capacity))
                      : fmt::format("they fill {} of {}", format_size(split.pieces),
                                    format_size(shortage.capacity)));
}

}  // namespace vramshim
