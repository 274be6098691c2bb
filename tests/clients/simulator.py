"""Asks the simulated driver for its own counts; see tests/sim/control.h."""

import ctypes

PINNED_HOST = -1


class Counters(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64) for name in ("allocations", "frees", "bytes", "peak_bytes")]


def read_counters(device=0):
    counters = Counters()
    ctypes.CDLL("libcuda.so.1").gpusim_read_counters(device, ctypes.byref(counters))
    return counters


def held_bytes(device=0):
    return read_counters(device).bytes


def print_counters():
    counters = read_counters()
    print(f"# driver_allocations={counters.allocations}")
    print(f"# driver_peak_bytes={counters.peak_bytes}")
    resident, peak = ctypes.c_uint64(), ctypes.c_uint64()
    ctypes.CDLL("libcuda.so.1").gpusim_read_resident(0, ctypes.byref(resident), ctypes.byref(peak))
    print(f"# peak_resident={peak.value}")
