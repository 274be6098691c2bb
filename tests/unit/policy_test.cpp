#include "pool/cache_limit.h"
#include "pool/sizing.h"
#include "shim/core/array_size.h"
#include "tests/unit/catch.h"

using namespace vramshim;

namespace {

constexpr Fit one_gib{GiB, GiB, GiB};

}  // namespace

TEST_CASE("rounding never overflows") {
  CHECK(cuda_rounding.up(1) == 512);
  CHECK(cuda_rounding.up(MiB + 1) == 2 * MiB);
  CHECK(cuda_rounding.up(SIZE_MAX) == SIZE_MAX);
  CHECK(cuda_rounding.down(2 * MiB - 1) == MiB);
}

TEST_CASE("the allowance grows only by a block that is missed at once") {
  CacheLimit allowance(std::nullopt, 20 * GiB);
  allowance.note_given_back(GiB, Miss::evicted, 100 * second);
  CHECK(allowance.explain_miss(one_gib, 10 * GiB, 103 * second) == Miss::evicted);
  CHECK(allowance.bytes(10 * GiB) == GiB);

  allowance.note_given_back(GiB, Miss::evicted, 104 * second);
  CHECK(allowance.explain_miss(one_gib, 10 * GiB, 105 * second) == Miss::evicted);
  CHECK(allowance.bytes(10 * GiB) == 2 * GiB);
  CHECK(allowance.explain_miss(one_gib, 10 * GiB, 105 * second) == Miss::new_size);
  CHECK(allowance.bytes(MiB) == 67 * MiB);
}

TEST_CASE("a growing buffer is padded more each time, within the slack") {
  const auto padded = [](uint8_t growth, size_t slack) {
    return pad_growing_request(128 * MiB, growth, slack, cuda_rounding).size;
  };
  CHECK(padded(0, GiB) == 160 * MiB);
  CHECK(padded(1, GiB) == 192 * MiB);
  CHECK(padded(3, GiB) == 256 * MiB);
  CHECK(padded(3, 11 * MiB) == 138 * MiB);
  CHECK(least_outgrown_by(160 * MiB) == 128 * MiB);
  CHECK(least_outgrown_by(160 * MiB + 1) > 128 * MiB);
}

TEST_CASE("an array's size counts its levels and layers") {
  CHECK(array_bytes({1024, 0, 0, 32}) == 4096);
  CHECK(array_bytes({4, 4, 0, 8, 0, 100}) == 16 + 4 + 1);
  CHECK(array_bytes({4, 4, 6, 8, 0x01, 3}) == size_t{6} * 21);
  CHECK(array_bytes({4, 4, 4, 8, 0, 3}) == 64 + 8 + 1);
  CHECK(array_bytes({1024, 1024, 0, 32, 0x40}) == 0);
  CHECK(array_bytes({SIZE_MAX, SIZE_MAX, 2, 128, 0, 9}) > SIZE_MAX / 16);
}

TEST_CASE("HIP is charged in large steps and asked in pages") {
  CHECK(hip_rounding.up(MiB - 1) == MiB);
  CHECK(hip_rounding.up(MiB + 1) == 2 * MiB);
  CHECK(hip_rounding.up(2 * MiB + 4 * KiB) == 4 * MiB);
  CHECK(hip_rounding.of_requests().up(2 * MiB + 1) == 2 * MiB + 4 * KiB);
  CHECK(cuda_rounding.of_requests().up(2 * MiB + 1) == 4 * MiB);
}

TEST_CASE("a chunk takes little of what its request leaves, unless it is a share") {
  const auto wanted = [](std::optional<Amount> grow, size_t available) {
    return ArenaGrowth{std::nullopt, grow}.wanted(false, 3 * GiB, 0, 100 * MiB, available);
  };
  CHECK(wanted(std::nullopt, 80 * GiB) == 1500 * MiB);
  CHECK(wanted(std::nullopt, 900 * MiB) == 200 * MiB);
  CHECK(wanted(std::nullopt, 50 * MiB) == 100 * MiB);
  CHECK(wanted(Amount{.bytes = 500 * MiB}, 900 * MiB) == 500 * MiB);
  CHECK(wanted(Amount{.bytes = 600 * MiB}, 900 * MiB) == 200 * MiB);
  CHECK(wanted(Amount{.percent = 100}, 900 * MiB) == 900 * MiB);
}
