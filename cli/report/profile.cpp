#include "cli/report/profile.h"

namespace vramshim {

std::vector<uint32_t> Profile::own_frames(uint32_t site) const {
  std::vector<uint32_t> frames = sites[site].frames;
  if (locations[frames[sites[site].own]].is_own) {
    std::erase_if(frames, [&](uint32_t frame) { return !locations[frame].is_own; });
  }
  return frames;
}

std::optional<Shortage> Profile::shortage_at(const Memory& memory, const Failure& failure) const {
  const Role role = sites[failure.site].role;
  if (!is_piece(role)) return std::nullopt;
  const bool by_cap = failure.refuser == Refuser::cap;
  return Shortage{.split = failure.when.split(),
                  .asked = failure.asked,
                  .refuser = failure.refuser,
                  .capacity = by_cap ? failure.when.cap : memory.device.total_bytes,
                  .by_others = by_cap ? failure.by_peers : failure.not_ours.value_or(0),
                  .has_fixed_segments = role == Role::piece && failure.kind != Kind::vmm};
}

uint64_t Profile::Memory::capacity() const {
  return std::min<uint64_t>(timeline.back().cap,
                            device.total_bytes > 0 ? device.total_bytes : unlimited);
}

std::optional<Nanoseconds> Profile::Memory::full_at() const {
  if (total.growth.bytes == 0 || is_out_of_memory() || capacity() == unlimited) return std::nullopt;
  const double minutes = static_cast<double>(minus_or_zero(capacity(), latest_high)) /
                         static_cast<double>(total.growth.bytes);
  constexpr double ten_years = 10.0 * 365 * 24 * 60;
  if (minutes > ten_years) return std::nullopt;
  return grew_until + static_cast<Nanoseconds>(minutes * 60 * second);
}

}  // namespace vramshim
