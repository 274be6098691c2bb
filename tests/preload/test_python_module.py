"""The module in python/, in programs that call each vendor through ctypes."""

import sys
import textwrap
from pathlib import Path

import pytest

from harness import CLI, DEPS, DEVICE_BYTES, GIB, MIB, ROOT, execute

PYTHON = Path(sys.executable)
MODULE = {"PYTHONPATH": ROOT / "python", "PYTHONDONTWRITEBYTECODE": 1}
START = {
    "cuda": """
        gpu, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        gpu.cuInit(0), gpu.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        gpu.cuCtxSetCurrent(context)
        malloc, pin, free, fill = (
            gpu.cuMemAlloc_v2, gpu.cuMemHostAlloc, gpu.cuMemFree_v2, gpu.cuMemsetD8_v2)
    """,
    "hip": """
        ctypes.CDLL("libamdhip64.so.5", ctypes.RTLD_GLOBAL)
        gpu = ctypes.CDLL(None)
        malloc, pin, free = gpu.hipMalloc, gpu.hipHostMalloc, gpu.hipFree
    """,
}
PRELUDE = """
    import ctypes, os, vramshim
    def allocate(function, size):
        pointer = ctypes.c_void_p()
        assert function(ctypes.byref(pointer), ctypes.c_size_t(size), 0) == 0
        return pointer
    def attempt(function, *arguments, **keywords):
        try:
            print(function(*arguments, **keywords), flush=True)
        except Exception as error:
            print(type(error).__name__, error, flush=True)
"""
EVERY_FUNCTION = """
    print(vramshim.is_active(), flush=True)
    for name in ("device_stats", "stream_stats", "pinned_stats", "release_cache", "check_now"):
        attempt(getattr(vramshim, name))
"""


def program(*parts, python=PYTHON):
    return [python, "-c", "".join(textwrap.dedent(part) for part in (PRELUDE, *parts))]


@pytest.mark.parametrize("gpu", ["cuda", "hip"], indirect=True)
def test_it_reads_the_figures_and_releases_the_cache_of_either_vendor(gpu):
    script = f"""
        held, pinned = allocate(malloc, {8 * MIB}), allocate(pin, {2 * MIB})
        free(allocate(malloc, {4 * MIB}))
        for name, value in vramshim.device_stats()._asdict().items():
            print(f"{{name}}={{value}}")
        print(f"stream={{vramshim.stream_stats().used_bytes}}")
        print(f"pinned={{vramshim.pinned_stats().used_bytes}}")
        print(f"no_cap={{int(vramshim.pinned_stats().limit_bytes is None)}}")
        print(f"device={{vramshim.release_cache(0, api='{gpu.api.upper()}')}}")
        free(held)
        print(f"all={{vramshim.release_cache()}}")
        print(f"left={{vramshim.device_stats(0).reserved_bytes}}")
    """
    facts = gpu.shimmed(program(START[gpu.api], script), MODULE, LIMIT="1GiB").facts
    assert GIB < facts.pop("device_free_bytes") <= DEVICE_BYTES - 12 * MIB
    assert facts == {
        "used_bytes": 8 * MIB,
        "idle_bytes": 4 * MIB,
        "largest_free_bytes": 4 * MIB,
        "unassigned_bytes": 4 * MIB,
        "reserved_bytes": 12 * MIB,
        "limit_bytes": GIB,
        "device_total_bytes": DEVICE_BYTES,
        "stream": 8 * MIB,
        "pinned": 2 * MIB,
        "no_cap": 1,
        "device": 4 * MIB,
        "all": 8 * MIB,
        "left": 0,
    }


@pytest.mark.parametrize("version", ["3.9", "3.15"])
def test_without_the_shim_every_function_says_how_to_start_under_it(version):
    python = DEPS / f"python{version}/bin/python3"
    if not python.exists():
        pytest.skip(f"scripts/setup installs Python {version} from conda-forge")
    lines = execute(program(EVERY_FUNCTION, python=python), MODULE).observed
    advice = "this process is not under vramshim: start it with `vramshim run -- PROGRAM`"
    assert lines == ["False"] + [f"NotActiveError {advice}"] * 5


def test_a_disabled_shim_and_a_forked_child_are_not_active(cuda):
    fork = f"allocate(malloc, {MIB})\nif os.fork(): os.wait(), os._exit(0)\n"
    for run in (
        cuda.shimmed(program(START["cuda"], EVERY_FUNCTION), MODULE, DISABLE=1),
        cuda.shimmed(program(START["cuda"], fork, EVERY_FUNCTION), MODULE),
    ):
        assert run.observed[0] == "False" and len(run.observed) == 6
        assert all("NotActiveError vramshim is loaded but" in line for line in run.observed[1:])


def test_asking_before_the_gpu_is_used_changes_nothing_for_a_forked_worker(cuda):
    early = "attempt(vramshim.is_active), attempt(vramshim.device_stats)\n"
    fork = "if os.fork(): os.wait(), os._exit(0)\n"
    late = f"allocate(malloc, {MIB})\nprint(vramshim.device_stats().limit_bytes)\n"
    run = cuda.shimmed(program(early, fork, START["cuda"], late), MODULE, LIMIT="1GiB")
    assert run.observed == [
        "True",
        "Error this process has no device 0, or has not started using the GPU yet",
        str(GIB),
    ]


def test_a_knob_can_still_be_set_after_asking_whether_it_is_active(cuda):
    early = "if vramshim.is_active(): os.environ['VRAMSHIM_LIMIT'] = '1GiB'\n"
    late = f"allocate(malloc, {MIB})\nprint(vramshim.device_stats().limit_bytes)\n"
    assert cuda.shimmed(program(early, START["cuda"], late), MODULE).observed == [str(GIB)]


def test_bad_arguments_are_named(cuda):
    script = """
        for device in (7, -1, 2**32, "0"):
            attempt(vramshim.device_stats, device)
        attempt(vramshim.device_stats, api="rocm")
        attempt(vramshim.release_cache, api="cuda")
        attempt(vramshim.check_now)
    """
    assert cuda.shimmed(program(START["cuda"], script), MODULE).observed == [
        "Error this process has no device 7, or has not started using the GPU yet",
        "ValueError -1 is not the index of a device",
        "ValueError 4294967296 is not the index of a device",
        "TypeError 'str' object cannot be interpreted as an integer",
        "ValueError api is 'rocm', but must be 'cuda' or 'hip'",
        "ValueError give a device beside api, or neither to release every cache",
        "Error the check is off: start the program with `vramshim check -- PROGRAM`",
    ]


def test_check_now_counts_the_blocks_that_are_newly_damaged(cuda):
    script = """
        block = allocate(malloc, 1000)
        attempt(vramshim.check_now)
        fill(block, 0, ctypes.c_size_t(1001))
        attempt(vramshim.check_now), attempt(vramshim.check_now)
    """
    run = cuda.native([CLI, "check", "--", *program(START["cuda"], script)], MODULE, code=3)
    assert run.observed == ["0", "1", "0"]
