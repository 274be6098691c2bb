// Allocations from many places in a deep tree of calls, as in a large program.
#include <array>
#include <utility>
#include <vector>

#include "device.h"
#include "random.h"
#include "workload.h"

namespace {

constexpr size_t call_depth = 19;  // and `allocate` makes 20 frames
constexpr size_t functions_per_depth = 16;

struct Site {
  std::array<uint8_t, call_depth> path{};  // which function it calls at each depth
  size_t bytes = 0;
  CUstream stream = nullptr;
};

using Call = void (*)(const Site&, Block&);
using Calls = std::array<Call, functions_per_depth>;
extern const std::array<Calls, call_depth> call_tree;

template <size_t Depth, size_t Function>
void descend(const Site& site, Block& block) {
  if constexpr (Depth + 1 == call_depth) {
    block.allocate(site.bytes, site.stream);
  } else {
    call_tree[Depth + 1][site.path[Depth + 1]](site, block);
  }
  asm volatile("" : : "r"(Function));  // neither a tail call nor the same code as its siblings
}

template <size_t Depth, size_t... Function>
constexpr Calls calls_at(std::index_sequence<Function...> /*unused*/) {
  return {descend<Depth, Function>...};
}

template <size_t... Depth>
constexpr std::array<Calls, call_depth> calls_by_depth(std::index_sequence<Depth...> /*unused*/) {
  return {calls_at<Depth>(std::make_index_sequence<functions_per_depth>())...};
}

const std::array<Calls, call_depth> call_tree =
    calls_by_depth(std::make_index_sequence<call_depth>());

// Half of the blocks are freed at once, and the others replace a random one of those that stay.
class Sites : public Workload {
 public:
  explicit Sites(size_t count) : sites_(count), kept_(2 * count) {
    const std::array streams{new_stream(), new_stream()};
    for (size_t i = 0; i < count; ++i) {
      // A site shares its outer calls with an earlier one.
      Site& site = sites_[i] = sites_[random_.below(i)];
      for (size_t depth = random_.below(call_depth - 3); depth < call_depth; ++depth) {
        site.path[depth] = random_.below(functions_per_depth);
      }
      site.bytes = random_.size() << (random_.below(16) == 0 ? 8 : 0);
      site.stream = streams[i % streams.size()];
    }
  }

  void fill() override {
    for (size_t i = 0; i < kept_.size(); ++i) allocate(kept_[i], sites_[i % sites_.size()]);
  }

  size_t round() override {
    for (size_t n = 0; n < steps; ++n) {
      Held& kept = kept_[random_.below(kept_.size())];
      kept.block.free(kept.stream);
      allocate(kept, sites_[random_.below(sites_.size())]);

      Held scratch;  // mostly from the first few sites
      allocate(scratch, sites_[random_.below(random_.below(random_.below(sites_.size())))]);
      scratch.block.free(scratch.stream);
    }
    return 4 * steps;
  }

  size_t warm_rounds() const override { return 3 + 10 * kept_.size() / steps; }

 private:
  static constexpr size_t steps = 50;

  struct Held {
    Block block;
    CUstream stream = nullptr;
  };

  // Marked as the outermost frame, as _start is, so that the harness adds nothing to a stack.
  [[gnu::noinline]] static void allocate(Held& held, const Site& site) {
#ifdef __aarch64__
    asm volatile(".cfi_undefined x30" : : : "memory");
#else
    asm volatile(".cfi_undefined rip" : : : "memory");
#endif
    call_tree[0][site.path[0]](site, held.block);
    held.stream = site.stream;
  }

  std::vector<Site> sites_;
  std::vector<Held> kept_;
  Random random_;
};

}  // namespace

std::unique_ptr<Workload> make_sites(size_t count) { return std::make_unique<Sites>(count); }
