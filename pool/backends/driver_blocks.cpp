#include "pool/backends/driver_blocks.h"

#include "pool/attempt.h"

namespace vramshim {

bool DriverBlocks::plan(Attempt& attempt) {
  const Request& request = attempt.request;
  const Rounding& rounding = pool_.policy.rounding;
  const bool is_pitched = request.kind == Kind::pitched;
  attempt.plan = {
      .needed = rounding.up(request.bytes),
      .least_asked = (is_pitched ? rounding : rounding.of_requests()).up(request.bytes)};
  if (!is_pitched && !is_host_memory(request.kind)) pad(request, attempt.plan);
  return true;
}

void DriverBlocks::pad(const Request& request, Plan& plan) {
  const Rounding& rounding = pool_.policy.rounding;
  const size_t slack = pool_.spare_slack();
  Padded padded;
  const auto consider = [&](Bins& bins) {
    const Block* below = bins.largest_in(least_outgrown_by(request.bytes), request.bytes);
    if (below == nullptr) return;
    const Padded next =
        pad_growing_request(request.bytes, below->growth, slack, rounding.of_requests());
    if (next.growth > padded.growth) padded = next;
  };
  BlockPool& block_pool =
      pool_.cache_for(request).block_pool(*this, *request.context, request.shape);
  consider(*block_pool.idle);
  if (StreamCache* own = block_pool.find_stream_cache(request.stream)) consider(own->bins);
  const size_t most = std::min(pool_.account.ledger.room(), plus_or_max(plan.needed, slack));
  const size_t wanted = std::min(rounding.up(padded.size), rounding.down(most));
  if (wanted > pool_.device_room()) return;  // the last of a device is not spent on a guess
  plan.size = std::max(plan.needed, wanted);
  plan.asked = std::min(std::max(plan.least_asked, padded.size), plan.size);
  plan.growth = padded.growth;
}

}  // namespace vramshim
