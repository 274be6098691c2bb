"""Prints what the driver says about device 0, as facts. Runs as a process of its own."""

import ctypes
import sys
from pathlib import Path

COMPUTE_MODE, CAPABILITY_MAJOR, CAPABILITY_MINOR = 20, 75, 76


def main() -> None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        sys.exit(f"no driver is installed ({error})")

    def call(function: str, *arguments: object) -> None:
        if code := driver[function](*arguments):
            sys.exit(f"the driver's {function} gave error {code}")

    def integer(function: str, *arguments: int) -> int:
        value = ctypes.c_int()
        call(function, ctypes.byref(value), *arguments)
        return value.value

    call("cuInit", 0)
    device = integer("cuDeviceGet", 0)
    name = ctypes.create_string_buffer(256)
    memory = ctypes.c_size_t()
    call("cuDeviceGetName", name, len(name), device)
    call("cuDeviceTotalMem_v2", ctypes.byref(memory), device)
    major = integer("cuDeviceGetAttribute", CAPABILITY_MAJOR, device)
    minor = integer("cuDeviceGetAttribute", CAPABILITY_MINOR, device)
    maps = Path("/proc/self/maps").read_text().splitlines()

    print("name:", name.value.decode())
    print("bytes:", memory.value)
    print("devices:", integer("cuDeviceGetCount"))
    print(f"architecture: sm_{major}{minor}")
    print("compute mode:", integer("cuDeviceGetAttribute", COMPUTE_MODE, device))
    print("driver version:", integer("cuDriverGetVersion"))
    print("driver:", next(line.split(None, 5)[5] for line in maps if "/libcuda.so" in line))
    print("simulated:", "yes" if hasattr(driver, "gpusim_read_counters") else "no")


if __name__ == "__main__":
    main()
