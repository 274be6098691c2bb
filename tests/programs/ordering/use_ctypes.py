"""Uses the C API from Python, on the CUDA driver: use_ctypes.py BYTES"""

import sys
from ctypes import CDLL, byref, c_size_t, c_uint64, c_void_p

CUDA, USED, LIMIT = 0, 0, 5

cuda, shim = CDLL("libcuda.so.1"), CDLL(None)
context, pointer, freed = c_void_p(), c_uint64(), c_uint64()
stats = (c_uint64 * 16)()

assert cuda.cuInit(0) == 0
assert cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
assert cuda.cuCtxSetCurrent(context) == 0
assert cuda.cuMemAlloc_v2(byref(pointer), c_size_t(int(sys.argv[1]))) == 0
assert shim.vramshim_device_stats(CUDA, 0, stats) == 0
assert cuda.cuMemFree_v2(pointer) == 0
assert shim.vramshim_release_all(byref(freed)) == 0
print(f"used={stats[USED]}\nlimit={stats[LIMIT]}\nfreed={freed.value}")
