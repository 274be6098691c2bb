"""numba's device arrays. numba finds each driver function with dlsym on the driver's handle."""

import numpy
import simulator
from numba import cuda
from numba.cuda.cudadrv.driver import CudaAPIError

MIB = 1 << 20


def try_array(size):
    try:
        cuda.device_array(size, numpy.uint8)
    except CudaAPIError as error:
        return error.code
    return 0


total = 0
for step in range(200):
    total += int(cuda.to_device(numpy.full(100_000, step)).copy_to_host().sum())
print(f"sum={total}")
print(f"total_memory={cuda.current_context().get_memory_info().total}")

# numba defers its frees. When the second of these is refused, it frees the first and tries again.
print(f"first_600_mib={try_array(600 * MIB)}")
print(f"second_600_mib={try_array(600 * MIB)}")
print(f"two_gib={try_array(2048 * MIB)}")
simulator.print_counters()
