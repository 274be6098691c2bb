// The model, in every mode: undisturbed, with trouble at random, and with trouble at each chance in
// turn.
#include "tests/unit/model.h"
#include "tests/unit/catch.h"

namespace {

using namespace vramshim;
using fake::Action;
using fake::Mode;
using fake::Model;
using fake::Trouble;

// One that spills has a low cap, so that it often must.
#define FOR_EVERY_MODE(mode)                                                                   \
  Mode mode{GENERATE(PoolMode::blocks, PoolMode::arena, PoolMode::off), GENERATE(true, false), \
            GENERATE(as<size_t>{}, unlimited, 63 * MiB, 23 * MiB)};                            \
  if (mode.pool == PoolMode::off && !mode.free_waits) return;                                  \
  if (mode.cap == 23 * MiB) mode.spill = 40 * MiB;                                             \
  CAPTURE(mode.pool, mode.free_waits, mode.cap)

constexpr size_t short_run = 50;
const std::string nothing;

void check_model(Mode mode, const Trouble& trouble, size_t steps) {
  Model model(mode, trouble);
  CHECK(model.run(steps) == nothing);
  CHECK(model.granted > steps / 8);
  CHECK(model.refused > 0);
  CHECK((model.spills() > 0) == (mode.spill > 0));
  CHECK(model.fast_calls > steps / 50);
  CHECK((model.hits() > model.granted / 10) == (mode.pool != PoolMode::off));
}

// `trouble_at` gives the trouble that happens when it is told that its turn has come.
void check_each_call_in_turn(Mode mode, const auto& trouble_at) {
  size_t turn = 0;
  for (size_t calls = 1; turn < calls; ++turn) {
    calls = 0;
    const std::string wrong =
        Model(mode, trouble_at([&] { return calls++ == turn; })).run(short_run);
    if (!wrong.empty()) FAIL(wrong << ", with trouble at call " << turn);
  }
  CHECK(turn > short_run / 4);
}

}  // namespace

TEST_CASE("the pool keeps its invariants through random steps", "[model]") {
  FOR_EVERY_MODE(mode);
  check_model(mode, {}, 100'000);
}

TEST_CASE("so it does when calls fail and host memory runs out at random", "[model]") {
  FOR_EVERY_MODE(mode);
  std::mt19937 random(2);  // NOLINT(cert-msc51-cpp): a failure must be repeatable
  check_model(mode, {.fails_call = [&] { return random() % 16 == 0; }}, 20'000);
  const auto left = [&] {
    return random() % 3 == 0 ? std::optional<size_t>(random() % 4) : std::nullopt;
  };
  check_model(mode, {.host_allocations_left = left}, 5'000);
}

TEST_CASE("so it does when a second thread acts at random inside the driver's calls", "[model]") {
  FOR_EVERY_MODE(mode);
  std::mt19937 random(3);  // NOLINT(cert-msc51-cpp): likewise
  const auto interruption = [&]() -> std::optional<Action> {
    const auto action = static_cast<Action>(random() % static_cast<unsigned>(Action::count));
    const unsigned rarity = action == Action::take_cached ? 1 : action < Action::reclaim ? 2 : 40;
    return random() % rarity == 0 ? std::optional(action) : std::nullopt;
  };
  check_model(mode, {.interruption = interruption}, 5'000);
}

TEST_CASE("so it does when each call of the driver fails in turn", "[model]") {
  FOR_EVERY_MODE(mode);
  check_each_call_in_turn(mode,
                          [](auto is_its_turn) { return Trouble{.fails_call = is_its_turn}; });
}

TEST_CASE("so it does when a second thread does each thing inside each call in turn", "[model]") {
  FOR_EVERY_MODE(mode);
  for (unsigned action = 0; action < static_cast<unsigned>(Action::count); ++action) {
    CAPTURE(action);
    check_each_call_in_turn(mode, [&](auto is_its_turn) {
      return Trouble{.interruption = [=] {
        return is_its_turn() ? std::optional(Action(action)) : std::nullopt;
      }};
    });
  }
}

TEST_CASE("so it does when each host allocation fails in turn", "[model]") {
  FOR_EVERY_MODE(mode);
  size_t turn = 0;
  for (bool has_failed = true; has_failed; ++turn) {
    const Model* running = nullptr;
    // The call in which one fails can have no more, and later calls have plenty.
    const size_t failures_before = host_memory::failures;
    const auto left = [&] {
      return host_memory::failures > failures_before
                 ? std::nullopt
                 : std::optional(turn - running->host_allocations);
    };
    Model model(mode, {.host_allocations_left = left});
    running = &model;
    const std::string wrong = model.run(short_run);
    if (!wrong.empty()) FAIL(wrong << ", after " << turn << " host allocations");
    has_failed = host_memory::failures > failures_before;
  }
  CHECK(turn > 5);
}

// The fake device's work gets on with each query and not with time, so a sleep would be wasted.
extern "C" int nanosleep(const timespec* /*duration*/, timespec* /*left*/) { return sched_yield(); }
