"""NVIDIA's Python bindings, which find each driver function with cuGetProcAddress."""

import numpy
import simulator
from cuda.bindings import driver

MIB = 1 << 20


def call(function, *arguments):
    code, *values = function(*arguments)
    if code != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{function.__name__} gave {code!r}")
    return values[-1] if values else None


def try_block(size):
    code, block = driver.cuMemAlloc(size)
    if code == driver.CUresult.CUDA_SUCCESS:
        call(driver.cuMemFree, block)
    return int(code)


call(driver.cuInit, 0)
call(driver.cuCtxSetCurrent, call(driver.cuDevicePrimaryCtxRetain, call(driver.cuDeviceGet, 0)))

total = 0
host = numpy.empty(100_000, numpy.uint32)
for step in range(200):
    block = call(driver.cuMemAlloc, host.nbytes)
    call(driver.cuMemsetD32, block, step, host.size)
    call(driver.cuMemcpyDtoH, host, block, host.nbytes)
    call(driver.cuMemFree, block)
    total += int(host.sum())
print(f"sum={total}")
print(f"total_memory={call(driver.cuMemGetInfo)}")

print(f"first_600_mib={try_block(600 * MIB)}")
print(f"second_600_mib={try_block(600 * MIB)}")
print(f"two_gib={try_block(2048 * MIB)}")
simulator.print_counters()
