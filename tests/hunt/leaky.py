"""A numba script with a leak, for the hunt in docs/profiling.md.

The tests find its lines by their comments.
"""

import numpy
from numba import cuda

MIB = 1 << 20
history = []


def step():
    cuda.device_array(96 * MIB, numpy.uint8)  # the victim


def save():
    history.append(cuda.device_array(32 * MIB, numpy.uint8))  # the leak


grid = cuda.device_array(256 * MIB, numpy.uint8)  # the grid
for _ in range(40):
    step()  # steps
    save()  # saves
