"""Asks the simulated driver for its own counts; see tests/sim/control.h."""

import ctypes


class Counters(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64) for name in ("allocations", "frees", "bytes", "peak_bytes")]


def print_counters():
    counters = Counters()
    ctypes.CDLL("libcuda.so.1").gpusim_read_counters(0, ctypes.byref(counters))
    print(f"# driver_allocations={counters.allocations}")
    print(f"# driver_peak_bytes={counters.peak_bytes}")
