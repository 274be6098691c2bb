"""A free keeps its wait, and an allocation that fits adds none."""

import pytest

from harness import MIB, OK, steps

LAUNCH_FAILED = 719


def test_a_free_waits_for_work_on_a_non_blocking_stream(gpu):
    command = ["waits", "free-while-busy", "cuMemFree" if gpu.api == "cuda" else "hipFree"]
    assert gpu.native(command)["done"] == gpu.shimmed(command)["done"] == 1


@pytest.mark.parametrize("function", ["hipHostFree", "hipFreeHost", "hipFreeAsync"])
def test_hips_other_frees_keep_their_wait(hip, function):
    command = ["waits", "free-while-busy", function]
    native, run = hip.native(command), hip.shimmed(command)
    assert run.observed == native.observed
    assert run["done"] == native["done"]


def test_a_block_freed_on_a_busy_stream_is_not_reused_early(gpu):
    function = "cuMemFreeAsync" if gpu.api == "cuda" else "hipFreeAsync"
    run = gpu.same(["waits", "allocate-after-free-on-busy-stream", function])
    assert (run["free"], run["reused_early"]) == (OK, 0)


def test_a_free_waits_for_the_owning_device_and_no_other(gpu):
    run = gpu.same(["waits", "free-from-other-device"])
    assert (run["owner_done"], run["other_done"], run["current"]) == (1, 0, 1)


@pytest.mark.parametrize(
    ("size", "limit"), [(3800 * MIB, "none"), (800 * MIB, "1GiB")], ids=["headroom", "cap"]
)
def test_an_allocation_that_fits_does_not_wait_for_the_device(gpu, size, limit):
    run = gpu.shimmed(["waits", "allocate-while-device-waits", size], LIMIT=limit)
    assert run["before.bytes"] > 100 * MIB
    assert (run["alloc"], run["timed_out"]) == (OK, 0)


def test_after_a_failed_wait_the_block_goes_to_the_driver(cuda):
    script = steps(f"alloc a {MIB}", f"fail cuCtxSynchronize 1 {LAUNCH_FAILED}", "free a")
    run = cuda.same(script + ["driver end"])
    assert (run["end.frees"], run["end.bytes"]) == (1, 0)
    assert run.device()["reserved_bytes"] == 0


def test_a_free_on_a_failed_device_returns_the_drivers_error(cuda):
    failures = [f"fail {name} 1 {LAUNCH_FAILED}" for name in ("cuCtxSynchronize", "cuMemFree_v2")]
    run = cuda.same(steps(f"alloc a {MIB}", failures, "free a", f"alloc b {MIB}"))
    assert run["a.free"] == LAUNCH_FAILED
    assert run["b.address"] != run["a.address"]


def test_a_block_is_safe_from_a_wait_that_another_threads_wait_cut_short(hip):
    assert hip.shimmed(["hip_only", "free-after-overlapping-wait"])["reused_early"] == 0
