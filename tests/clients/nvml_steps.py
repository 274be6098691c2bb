"""Runs each argument as a step, with the real nvidia-ml-py and the CUDA driver. Sizes are in MiB.

A step is the name of a function here and its arguments, as in "alloc a 100".
"""

import os
import subprocess
import sys
import threading
import time
from ctypes import CDLL, CFUNCTYPE, byref, c_char_p, c_int, c_size_t, c_uint64, c_void_p
from functools import cache
from pathlib import Path

import pynvml

MIB = 1 << 20
things = {}


@cache
def driver():
    return CDLL("libcuda.so.1")


def say(label, **facts):
    for key, value in facts.items():
        print(f"{label}.{key}={int(value)}", flush=True)


def past_our_dlsym(handle, name):
    look_up = CDLL("libdl.so.2").dlsym
    look_up.restype = c_void_p
    address = look_up(c_void_p(handle), name.encode())
    return CFUNCTYPE(c_int, c_void_p, c_void_p)(address)


def init():
    assert driver().cuInit(0) == 0


def start(device=0):
    init()
    things["context"] = c_void_p()
    assert driver().cuDevicePrimaryCtxRetain(byref(things["context"]), device) == 0
    assert driver().cuCtxSetCurrent(things["context"]) == 0


def stop():
    assert driver().cuDevicePrimaryCtxRelease_v2(0) == 0


def alloc(name, size, function="cuMemAlloc_v2", *more):
    things[name] = c_uint64()
    say(name, code=driver()[function](byref(things[name]), c_size_t(int(size * MIB)), *more))


def managed(name, size):
    alloc(name, size, "cuMemAllocManaged", 1)


def ordered(name, size):
    alloc(name, size, "cuMemAllocAsync", None)


def free(name):
    assert driver().cuMemFree_v2(things.pop(name)) == 0


def pairs(size, count, growth=0):
    block = c_uint64()
    assert driver().cuCtxSetCurrent(things["context"]) == 0
    for turn in range(count):
        assert driver().cuMemAlloc_v2(byref(block), c_size_t((size + growth * turn) * MIB)) == 0
        assert driver().cuMemFree_v2(block) == 0


def image(size):
    return c_char_p(f".version 8.0\n.global .b8 table[{size * MIB - 1000}];".encode())


def load(name, size):
    things[name] = c_void_p()
    assert driver().cuModuleLoadData(byref(things[name]), image(size)) == 0


def library(size):
    options = (None, None, 0)
    assert driver().cuLibraryLoadData(byref(c_void_p()), image(size), *options, *options) == 0


def load_unseen(size):
    """As the driver does by itself at a kernel's first launch."""
    function = past_our_dlsym(driver()._handle, "cuModuleLoadData")
    assert function(byref(c_void_p()), image(size)) == 0


def unload(name):
    assert driver().cuModuleUnload(things.pop(name)) == 0


def cuda_figures():
    free_bytes, total = c_size_t(), c_size_t()
    assert driver().cuMemGetInfo_v2(byref(free_bytes), byref(total)) == 0
    return {"free": free_bytes.value, "total": total.value}


def cuda(label):
    say(label, **cuda_figures())


def await_free(size):
    deadline = time.monotonic() + 20
    while cuda_figures()["free"] != size * MIB:
        assert time.monotonic() < deadline, cuda_figures()
        time.sleep(0.01)


def crowd(label):
    """Reads the overhead again and again while other threads allocate and free."""
    done = threading.Event()

    def churn():
        while not done.is_set():
            pairs(50, 5)

    threads = [threading.Thread(target=churn) for _ in range(3)]
    for thread in threads:
        thread.start()
    for _ in range(40):
        load("code", 2)
        cuda_figures()
        unload("code")
    done.set()
    for thread in threads:
        thread.join()
    listings(label)


def nvml(label, index=0, instance=None):
    pynvml.nvmlInit()
    device = pynvml.nvmlDeviceGetHandleByIndex(index)
    if instance is not None:
        device = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(device, instance)
    old = pynvml.nvmlDeviceGetMemoryInfo(device)
    new = pynvml.nvmlDeviceGetMemoryInfo(device, pynvml.nvmlMemory_v2)
    linked = pynvml.c_nvmlMemory_t()
    CDLL("libnvidia-ml.so.1", os.RTLD_GLOBAL)
    assert past_our_dlsym(None, "nvmlDeviceGetMemoryInfo")(device, byref(linked)) == 0
    assert bytes(linked) == bytes(old)
    assert (old.total, old.free, old.used) == (new.total, new.free, new.used + new.reserved)
    assert new.total == new.free + new.used + new.reserved
    say(label, total=new.total, free=new.free, used=new.used, reserved=new.reserved)
    pynvml.nvmlShutdown()


def misuse(label):
    found = CDLL("libnvidia-ml.so.1")
    device, memory = c_void_p(), pynvml.c_nvmlMemory_v2_t()
    say(label, unstarted=found.nvmlDeviceGetMemoryInfo(device, byref(memory)))
    assert found.nvmlInit_v2() == found.nvmlDeviceGetHandleByIndex_v2(0, byref(device)) == 0
    say(
        label,
        no_device=found.nvmlDeviceGetMemoryInfo(None, byref(memory)),
        no_output=found.nvmlDeviceGetMemoryInfo_v2(device, None),
        no_version=found.nvmlDeviceGetMemoryInfo_v2(device, byref(memory)),
        written=any(bytes(memory)),
    )


def listings(label):
    say(label, listings=CDLL("libnvidia-ml.so.1").gpusim_nvml_listings())


def footprint(label):
    maps = Path("/proc/self/maps").read_text()
    threads = len(os.listdir("/proc/self/task"))
    say(label, cuda="libcuda" in maps, nvml="libnvidia-ml" in maps, threads=threads)


def setenv(name, value):
    os.environ[name] = str(value)


def run(words):
    subprocess.run(words, check=True)


def main(script):
    """The step "spawn" runs those up to "end" in a new process; "run", as a command."""
    for step in script:
        name, *words = step.split()
        if name in ("spawn", "run"):
            inner = list(iter(script.__next__, "end"))
            run([sys.executable, __file__, *inner] if name == "spawn" else inner)
        else:
            globals()[name](*(number_or_word(word) for word in words))


def number_or_word(word):
    if word.isdigit():
        return int(word)
    return float(word) if word.replace(".", "", 1).isdigit() else word


main(iter(sys.argv[1:]))
