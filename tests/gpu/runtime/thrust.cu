// Thrust allocates and frees temporary storage inside each algorithm.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>

#include <vector>

#include "../facts.h"

namespace {

thrust::device_vector<unsigned> scrambled(size_t count) {
  std::vector<unsigned> keys(count);
  for (size_t i = 0; i < count; ++i) keys[i] = static_cast<unsigned>(i + 1) * 2654435761U;
  return thrust::device_vector<unsigned>(keys.begin(), keys.end());
}

// The sum of the smaller half, which is only right if the sort was.
unsigned sort_a_copy(const thrust::device_vector<unsigned>& input) {
  thrust::device_vector<unsigned> keys = input;
  thrust::sort(keys.begin(), keys.end());
  return thrust::reduce(keys.begin(), keys.begin() + keys.size() / 2);
}

}  // namespace

CASE(sort) {
  for (size_t round = 0; round < 10; ++round) {
    fact("round " + std::to_string(round), sort_a_copy(scrambled(500'000 + 10'000 * round)));
  }
}

CASE(time_thrust) {
  for (const size_t count : {100'000, 1'000'000, 10'000'000}) {
    const auto input = scrambled(count);
    time_call("copy, sort and reduce " + std::to_string(count), [&] { sort_a_copy(input); });
  }
}
