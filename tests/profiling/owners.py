"""Allocates from known lines, on the CUDA driver: owners.py SCENARIO [ARGUMENT...]

Tests find a line by the comment at its end.
"""

import ctypes
import sys
import threading

MIB = 1 << 20
cuda = ctypes.CDLL("libcuda.so.1")  # its calls release the interpreter's lock
context = ctypes.c_void_p()


def take(mib, library=cuda):
    pointer, size = ctypes.c_uint64(), ctypes.c_size_t(mib * MIB)
    assert cuda.cuCtxSetCurrent(context) == 0
    assert library.cuMemAlloc_v2(ctypes.byref(pointer), size) == 0  # take
    return pointer


class Tensor:
    def __init__(self, mib):
        take(mib)  # init


def batches():
    yield take(3)  # generator


def places():
    for _ in range(3):
        Tensor(5)  # tensor
    worker = threading.Thread(target=take, args=(4,))
    worker.start()
    worker.join()
    next(batches())  # next
    take(2, ctypes.PyDLL("libcuda.so.1"))  # locked
    take(1)  # last


def through_c(plugin):
    def inner():
        take(1)  # inner

    ctypes.CDLL(plugin).first_relay(ctypes.CFUNCTYPE(None)(inner))  # outer


def cells():
    """Short-lived code objects, which are given one another's addresses."""
    for line in range(1, 4):
        exec(compile("\n" * (line - 1) + "take(1)", "cell", "exec"))


def names():
    for mib, name in enumerate(["größe", "模型", "🙂\x1b[2J", "raw\udcff"], 1):
        exec(compile(f"take({mib})", name, "exec"))


def framework():
    source = "def down(n): return down(n - 1) if n else cuda.cuMemAlloc_v2(pointer, 1024)"
    package = {"cuda": cuda, "pointer": ctypes.byref(ctypes.c_uint64())}
    exec(compile(source, "/env/site-packages/deep.py", "exec"), package)
    package["down"](100)  # framework


def foreign_thread(plugin):
    """A thread that Python never sees."""
    libc, thread = ctypes.CDLL(None), ctypes.c_ulong()
    assert libc.pthread_create(ctypes.byref(thread), None, ctypes.CDLL(plugin).once, context) == 0
    assert libc.pthread_join(thread, None) == 0


def daemons(plugin):
    """Threads that go on allocating, without the lock, while the interpreter ends."""
    forever = ctypes.CDLL(plugin).forever
    for _ in range(3):
        threading.Thread(target=lambda: forever(context), daemon=True).start()
    take(1)


def numba_thread():
    import numba.cuda

    def load():
        kept.append(numba.cuda.device_array(MIB))  # numba

    kept = []
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(kept))
    worker = threading.Thread(target=load)
    worker.start()
    worker.join()


assert cuda.cuInit(0) == 0
assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
globals()[sys.argv[1]](*sys.argv[2:])  # main
