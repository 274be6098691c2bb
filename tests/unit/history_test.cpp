#include "tracker/trace/history.h"

#include <random>

#include "tests/unit/catch.h"
#include "tracker/shortage.h"
#include "tracker/stacks/function_names.h"

using namespace vramshim;

namespace {

using HeldByStack = std::map<uint32_t, uint64_t>;

void apply_changes(HeldByStack& held, const std::vector<trace::Change>& changes) {
  for (const trace::Change& change : changes) {
    held[change.stack] += change.allocated.bytes - change.freed.bytes;
    if (held[change.stack] == 0) held.erase(change.stack);
  }
}

}  // namespace

TEST_CASE("a history of few spans keeps the peak, the refusals and the end exact") {
  using Type = trace::Event::Type;
  const unsigned seed = GENERATE(range(0U, 12U));
  std::mt19937 random(seed);
  trace::DeviceHistory history({.most_spans = 16, .least_spans = 4, .most_changes = 100});
  std::vector<trace::Event> live;
  HeldByStack held, at_peak, at_first, at_last;
  uint64_t sum = 0, peak = 0, refusals = 0;
  Nanoseconds time = 0;
  for (int step = 0; step < 3000; ++step) {
    time += random() % 3 == 0 ? 0 : static_cast<Nanoseconds>(random() % 1000);
    trace::Event event{
        .time = time, .stack = static_cast<uint32_t>(random() % 20), .bytes = 1 + random() % 99};
    if (random() % (seed % 2 == 0 ? 5 : 500) == 0) {
      event.type = Type::refusal;
      if (refusals++ == 0) at_first = held;
      at_last = held;
    } else if (live.empty() || random() % 2 == 0) {
      live.push_back(event);
      held[event.stack] += event.bytes;
      sum += event.bytes;
      if (sum > peak) std::tie(peak, at_peak) = std::pair(sum, held);
    } else {
      std::swap(live[random() % live.size()], live.back());
      event = {
          .type = Type::free, .time = time, .stack = live.back().stack, .bytes = live.back().bytes};
      live.pop_back();
      sum -= event.bytes;
      held[event.stack] -= event.bytes;
      if (held[event.stack] == 0) held.erase(event.stack);
    }
    REQUIRE(history.add(event));
  }

  const auto& [spans, failures, spills] = history.summary();
  CHECK(spans.size() <= 16);
  CHECK(failures.size() <= 200);
  CHECK((failures.front().when.refusals == 1 && failures.back().when.refusals == refusals));
  HeldByStack replayed;
  std::optional<HeldByStack> peak_seen, first_seen, last_seen;
  for (const trace::Span& span : spans) {
    apply_changes(replayed, span.rise);
    if (!peak_seen && span.high.live() == peak) peak_seen = replayed;
    apply_changes(replayed, span.fall);
    if (!first_seen && span.end.refusals >= 1) first_seen = replayed;
    if (!last_seen && span.end.refusals == refusals) last_seen = replayed;
  }
  CHECK(
      (peak_seen == at_peak && first_seen == at_first && last_seen == at_last && replayed == held));
}

TEST_CASE("a cause of a shortage is named only if it accounts for a good part of the memory") {
  const auto verdict = [](Split split, uint64_t asked, uint64_t by_others = 0) {
    return verdict_on({split, asked, Refuser::cap, 1000, by_others});
  };
  CHECK(verdict({970, 25, 0}, 20) == Verdict::too_many_pieces);
  CHECK(verdict({940, 0, 50}, 20) == Verdict::too_many_pieces);
  CHECK(verdict({600, 390, 0}, 100) == Verdict::fragmentation);
  CHECK(verdict({600, 390, 0}, 500) == Verdict::too_many_pieces);
  CHECK(verdict({300, 0, 650}, 100) == Verdict::outside);
  CHECK(verdict({300, 150, 0}, 200, 540) == Verdict::outside);
  CHECK(verdict({300, 0, 650}, 800) == Verdict::too_many_pieces);
}

TEST_CASE("both forms of Rust's names are shown as plain paths") {
  CHECK(demangled("_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.42") ==
        "core::ptr::drop_in_place");
  CHECK(demangled(
            "_ZN49_$LT$app..Grid$LT$T$GT$$u20$as$u20$app..Clone$GT$5clone17h0123456789abcdefE") ==
        "app::Grid::clone");
  CHECK(demangled("_RINvCs1234_3app4growfEB2_") == "app::grow");
  CHECK(!is_rust_symbol("_ZN4core4stepEv"));
  CHECK(demangled("_ZN4core4stepEv") == "core::step()");
}
