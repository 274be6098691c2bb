// Thrust allocates and frees temporary storage inside each algorithm.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>
#include <thrust/tabulate.h>

#include "passes.h"

struct Scramble {
  __host__ __device__ unsigned operator()(unsigned i) const { return (i + 1) * 2654435761U; }
};

int main() {
  time_passes([](unsigned pass) {
    thrust::device_vector<unsigned> keys(1'000'000 + 50'000 * (pass % 4));
    thrust::tabulate(keys.begin(), keys.end(), Scramble{});
    thrust::sort(keys.begin(), keys.end());
    // The sum of the smaller half is only right if the sort was.
    return thrust::reduce(keys.begin(), keys.begin() + keys.size() / 2);
  });
}
