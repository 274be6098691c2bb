#include <array>
#include <random>

#include "tests/unit/catch.h"
#include "tracker/trace/format.h"

using namespace vramshim;

TEST_CASE("both ways to write a number give the same bytes") {
  std::mt19937_64 random(4);
  for (int bits = 0; bits < 64; ++bits) {
    const uint64_t power = uint64_t{1} << bits;
    for (const uint64_t number : {power - 1, power, power | random() % power}) {
      std::array<char, trace::longest_number> plain{};
      std::array<char, trace::longest_number> quick{};
      CHECK(trace::put_unpredictable_number(quick.data(), number) - quick.data() ==
            trace::put_number(plain.data(), number) - plain.data());
      CHECK(quick == plain);
    }
  }
}
