"""What a task or a notebook does with its GPU. Sizes are in MiB."""

from ctypes import CDLL, byref, c_size_t, c_void_p

cuda, context = CDLL("libcuda.so.1"), c_void_p()
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
blocks: list[c_void_p] = []


def total() -> int:
    free, whole = c_size_t(), c_size_t()
    assert cuda.cuMemGetInfo_v2(byref(free), byref(whole)) == 0
    return whole.value >> 20


def allocate(size: int) -> bool:
    block = c_void_p()
    if cuda.cuMemAlloc_v2(byref(block), c_size_t(size << 20)) != 0:
        return False
    blocks.append(block)
    return True


def free() -> bool:
    return bool(cuda.cuMemFree_v2(blocks.pop()) == 0)
