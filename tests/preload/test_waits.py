"""A free keeps its wait, and an allocation that fits adds none."""

import pytest

from harness import MIB, OK, OUT_OF_MEMORY, steps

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


@pytest.mark.parametrize(
    ("size", "limit"), [(4000 * MIB, "none"), (1000 * MIB, "1GiB")], ids=["device", "cap"]
)
def test_on_cuda_the_cache_makes_room_without_waiting_for_the_device(cuda, size, limit):
    run = cuda.same(["waits", "allocate-while-device-waits", size], LIMIT=limit)
    assert run["before.bytes"] > 100 * MIB
    assert (run["alloc"], run["timed_out"], run.messages) == (OK, 0, [])


@pytest.mark.parametrize(("held", "asked"), [([400, 400], 500), ([600], 700)], ids=str)
def test_under_a_cap_the_vendors_pool_reuses_a_busy_streams_frees_without_a_wait(cuda, held, asked):
    taken = [f"async a{i} {size * MIB} s" for i, size in enumerate(held)]
    frees = [f"free-async a{i} s" for i in range(len(held))]
    then = [f"async b {asked * MIB} s", "done waited s", "let-go s", "wait s", "driver end"]
    command = ["ordering/ordering", "stream s", *taken, "hold s", *frees, *then]
    run = cuda.shimmed(command, LIMIT="1GiB")
    assert (run["b"], run["waited"]) == (OK, 0)
    assert run["end.peak"] <= 1024 * MIB


def test_a_driver_without_stream_ordered_frees_still_gets_the_cache_back(cuda):
    command = ["waits", "allocate-while-device-waits", 4000 * MIB, 100]
    run = cuda.shimmed(command, env={"GPUSIM_CUDA_VERSION": 11010})
    assert (run["alloc"], run["timed_out"], run.messages) == (OK, 1, [])


def test_on_hip_a_long_wait_for_the_cache_is_explained_and_the_setting_avoids_it(hip6):
    command = ["waits", "allocate-while-device-waits", 4000 * MIB, 5600]
    (line,) = hip6.shimmed(command).messages
    assert "waited 5 s for cached memory" in line
    assert "VRAMSHIM_POOL=off" in line
    assert hip6.same(command, POOL="off")["timed_out"] == 0


def test_after_a_failed_wait_the_block_goes_to_the_driver(cuda):
    script = steps(f"alloc a {MIB}", f"fail cuCtxSynchronize 1 {LAUNCH_FAILED}", "free a")
    run = cuda.same(script + ["driver end"])
    assert (run["end.frees"], run["end.bytes"]) == (1, 0)
    assert run.device()["reserved_bytes"] == 0


def test_after_a_failed_wait_a_piece_does_not_take_its_chunk_to_the_driver(cuda):
    script = steps(f"alloc a {MIB}", f"alloc b {MIB}", f"fail cuCtxSynchronize 1 {LAUNCH_FAILED}")
    run = cuda.same([*script, "free a", "driver end", "free b"], POOL="arena")
    assert run["end.frees"] == 0


def test_an_ordered_free_of_plain_memory_leaves_hip_6s_last_error(hip6):
    script = ["stream s", f"alloc a {MIB}", f"async b {MIB} s"]
    for name in "ab":
        script += [f"alloc huge {1 << 50}", f"free-async {name} s", f"last-error after-{name}"]
    for knobs in ({}, {"ASYNC": "pool"}):
        run = hip6.same(["ordering/ordering", *script], **knobs)
        assert run["after-a"] == OUT_OF_MEMORY
        assert (run["after-b"] == OK) == (hip6.name == "hip6")  # from 7 no success clears it


def test_a_free_on_a_failed_device_returns_the_drivers_error(cuda):
    failures = [f"fail {name} 1 {LAUNCH_FAILED}" for name in ("cuCtxSynchronize", "cuMemFree_v2")]
    run = cuda.same(steps(f"alloc a {MIB}", failures, "free a", f"alloc b {MIB}"))
    assert run["a.free"] == LAUNCH_FAILED
    assert run["b.address"] != run["a.address"]


def test_a_block_is_safe_from_a_wait_that_another_threads_wait_cut_short(hip):
    assert hip.shimmed(["hip_only", "free-after-overlapping-wait"])["reused_early"] == 0


def test_the_pool_stands_aside_where_that_protection_would_be_slow_or_leak(hip):
    def driver_allocations(streams, pairs):
        run = hip.shimmed(["hip_only", "pairs-beside-streams", streams, pairs])
        assert run.device()["misses"]["pool_off"] == run["end.allocations"] - 1
        return run["end.allocations"]

    is_affected = hip.name == "hip"
    assert driver_allocations(2, 100) == 1
    assert driver_allocations(64, 100) == (100 if is_affected else 1)
    assert (driver_allocations(3, 13_000) > 100) == is_affected
