"""Forks users of one simulated device, stops and kills them, and prints what the device says."""

import contextlib
import os
import random
import signal
import time
from ctypes import CDLL, byref, c_size_t, c_uint64, c_void_p

from simulator import Counters

MIB = 1 << 20
cuda = CDLL("libcuda.so.1")


def open_device():
    context = c_void_p()
    assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert cuda.cuCtxSetCurrent(context) == 0


def allocate(mib):
    pointer = c_uint64()
    return pointer if cuda.cuMemAlloc_v2(byref(pointer), c_size_t(mib * MIB)) == 0 else None


def counters():
    found = Counters()
    cuda.gpusim_read_shared(1, byref(found))
    return found


def fork(work):
    """Returns once the child has called the function that `work` is given."""
    waiting, ready = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            open_device()
            work(lambda: os.write(ready, b"."))
        finally:
            os._exit(1)
    os.close(ready)
    assert os.read(waiting, 1)
    os.close(waiting)
    return pid


def kill(pid):
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


def churn(ready):
    ready()
    while True:
        if block := allocate(40):
            cuda.cuMemFree_v2(block)


def hold(ready):
    assert allocate(60)
    ready()
    signal.pause()


def await_empty():
    deadline = time.monotonic() + 20
    while counters().bytes != 0 and time.monotonic() < deadline:
        time.sleep(0.005)
    return counters().bytes


os.environ["CUDA_VISIBLE_DEVICES"] = "1,0"
random.seed(1)
with contextlib.ExitStack() as stopped:
    for turn in range(12):
        children = [fork(churn) for _ in range(3)]
        time.sleep(random.random() / 200)
        if turn == 0:
            os.kill(children[-1], signal.SIGSTOP)
            stopped.callback(kill, children.pop())
        for child in children:
            kill(child)
print(f"left={await_empty()}\npeak={counters().peak_bytes}")

holder = fork(hold)
open_device()
print(f"held={counters().bytes}\nfits_beside={int(bool(allocate(60)))}")
kill(holder)
print(f"just_after={counters().bytes}\nlater={await_empty()}\nfits={int(bool(allocate(60)))}")
