"""Which requests the cache serves and when it gives memory back, as the simulator counts it."""

import pytest

from harness import DEVICE_BYTES, GIB, KIB, MIB, OK, OUT_OF_MEMORY, steps

FIVE_PERCENT = DEVICE_BYTES // 20


def hold(count, size, name="b"):
    return [f"alloc {name}{i} {size}" for i in range(count)]


def release(count, name="b"):
    return [f"free {name}{i}" for i in range(count)]


def test_ten_thousand_pairs_of_one_size_make_one_driver_allocation(gpu):
    script = steps(f"pairs {3 * MIB} 10000", "driver end")
    assert gpu.native(script)["end.allocations"] == 10000
    assert gpu.shimmed(script)["end.allocations"] == 1


def test_reused_blocks_are_distinct_aligned_and_usable(gpu):
    sizes = [1, 511, 513, 4 * KIB, MIB + 1]
    allocs = [f"alloc b{i} {size}" for i, size in enumerate(sizes)]
    uses = [f"touch b{i}" for i in range(5)]
    run = gpu.same(steps(allocs, release(5), allocs, uses, "driver end"))
    addresses = {run[f"b{i}.address"] for i in range(5)}
    assert len(addresses) == 5
    assert all(address % (512 if gpu.api == "cuda" else 4096) == 0 for address in addresses)
    assert all(run[f"b{i}.works"] for i in range(5))
    assert run["end.allocations"] == 5


def test_a_block_never_moves_to_another_device(gpu):
    run = gpu.shimmed(
        steps(f"pairs {MIB} 5", "driver first", "use 1", f"pairs {MIB} 5", "driver second")
    )
    assert (run["first.allocations"], run["second.allocations"]) == (1, 1)


def test_a_request_takes_the_smallest_idle_block_that_fits(any_gpu):
    sizes = [14 * MIB, 10 * MIB, 6 * MIB]
    allocs = [f"alloc b{i} {size}" for i, size in enumerate(sizes)]
    run = any_gpu.shimmed(steps(allocs, release(3), f"alloc a {8 * MIB}"))
    assert run["a.address"] == run["b1.address"]


@pytest.mark.parametrize(("size", "allocations"), [(8 * MIB, 1), (6 * MIB, 2)])
def test_an_idle_block_serves_requests_down_to_half_its_size(any_gpu, size, allocations):
    run = any_gpu.shimmed(steps(f"pairs {16 * MIB} 1", f"alloc a {size}", "driver end"))
    assert run["end.allocations"] == allocations


def test_a_miss_just_above_an_idle_block_leaves_room_to_grow(any_gpu):
    run = any_gpu.shimmed(steps([f"pairs {n * MIB} 1" for n in (38, 40, 44, 50)], "driver end"))
    assert run["end.allocations"] == 2


@pytest.mark.parametrize(("limit", "budget"), [("none", DEVICE_BYTES), ("1GiB", GIB)])
def test_slack_in_live_blocks_stays_under_one_percent(any_gpu, limit, budget):
    script = steps(hold(20, 8 * MIB), release(20), hold(20, 4 * MIB, "a"), "driver end")
    run = any_gpu.shimmed(script, LIMIT=limit)
    hits = 40 - run["end.allocations"]
    assert 0 < hits * 4 * MIB <= budget // 100


def test_pitched_blocks_are_reused_only_for_the_same_shape(gpu):
    run = gpu.same(
        steps(
            [
                "pitched a 1000 64",
                "free a",
                "pitched b 1000 64",
                "touch b",
                "free b",
                "driver same",
            ],
            ["pitched c 2048 32", "touch c", "free c", "driver other"],
            [f"alloc plain {1024 * 64}", "free plain", "driver plain"],
            ["pitched d 512 128", "driver after_plain"],
        )
    )
    counts = [run[f"{label}.allocations"] for label in ("same", "other", "plain", "after_plain")]
    assert counts == [1, 2, 3, 4]


def test_3d_blocks_are_reused_only_for_the_same_shape(hip):
    run = hip.same(["hip_only", "volumes"])
    shapes = ["first", "same", "deeper", "wider"]
    assert [run[f"{shape}.memset"] for shape in shapes] == [OK] * 4
    assert [run[f"{shape}.allocations"] for shape in shapes] == [2, 2, 3, 4]


def test_freeing_everything_returns_all_but_five_percent_of_the_device(gpu):
    run = gpu.shimmed(steps(hold(20, 102 * MIB), release(20), "sleep 50", "driver end"))
    assert 0 < run["end.bytes"] <= FIVE_PERCENT


def test_the_oldest_idle_blocks_are_evicted_first(any_gpu):
    script = steps(hold(4, 10 * MIB), release(4), hold(2, 10 * MIB, "a"), "driver end")
    run = any_gpu.shimmed(script, CACHE="20MiB")
    assert (run["end.allocations"], run["end.frees"]) == (4, 2)
    assert {run["a0.address"], run["a1.address"]} == {run["b2.address"], run["b3.address"]}


def test_the_allowance_grows_for_blocks_that_are_wanted_again(any_gpu):
    cycle = hold(10, 100 * MIB) + release(10)
    run = any_gpu.shimmed(steps(cycle * 2, "driver warm", cycle * 3, "driver end"))
    assert run["end.allocations"] == run["warm.allocations"]


def test_the_allowance_ignores_a_size_wanted_long_after_its_eviction(any_gpu):
    cycle = hold(10, 100 * MIB) + release(10)
    run = any_gpu.shimmed(steps(cycle, "sleep 2200", cycle, "driver end"))
    assert run["end.bytes"] <= FIVE_PERCENT


def test_the_allowance_shrinks_when_blocks_go_unused(any_gpu):
    cycle = hold(10, 100 * MIB) + release(10)
    small_work = [f"pairs {KIB} 5000", "sleep 250"] * 44  # blocks count as unused after 10 s
    run = any_gpu.shimmed(steps(cycle * 3, "driver grown", small_work, "driver end"))
    assert run["end.bytes"] < run["grown.bytes"]


def test_the_cache_never_passes_three_times_the_peak_use(any_gpu):
    # Pitched blocks of 4 MiB, each of its own shape, so that none serves another.
    shapes = [[f"pitched a {4 * KIB - i} 1024", "free a"] for i in range(40)]
    run = any_gpu.shimmed(steps(*shapes * 3, "driver end"))
    assert run["end.bytes"] <= 3 * 4 * MIB + 64 * MIB


def test_a_free_restores_the_headroom(gpu):
    # 3% of the device is left free, and the cache has room for all three blocks.
    script = steps(
        f"alloc big {3792 * MIB}", hold(3, 60 * MIB), release(3), "driver end", "info end"
    )
    run = gpu.shimmed(script)
    assert run["end.frees"] == 2
    assert DEVICE_BYTES - run["end.bytes"] >= FIVE_PERCENT


def test_a_full_device_takes_its_memory_back_from_the_cache(gpu):
    script = steps(
        hold(6, 512 * MIB),
        release(6),
        [f"alloc all {DEVICE_BYTES * 99 // 100}", "last-error error", "touch all"],
        [f"alloc more {GIB}", "last-error refusal"],
    )
    run = gpu.same(script, CACHE="max")
    assert (run["all"], run["error"], run["more"]) == (OK, OK, OUT_OF_MEMORY)


def test_room_to_grow_is_given_up_when_only_the_exact_size_fits(any_gpu):
    script = steps(f"alloc big {4014 * MIB}", f"pairs {38 * MIB} 1", f"alloc a {40 * MIB}")
    run = any_gpu.shimmed(script + [f"alloc b {40 * MIB}"], HEADROOM="0")
    assert (run["a"], run["b"]) == (OK, OK)


def test_an_exported_block_is_really_freed(gpu):
    script = steps(f"alloc a {MIB}", "export a", "free a", "driver freed", f"alloc b {MIB}")
    run = gpu.shimmed(script + ["driver end"])
    assert (run["freed.frees"], run["freed.bytes"], run["end.allocations"]) == (1, 0, 2)
    assert run.device()["misses"]["exported"] == 1


def test_under_pressure_one_large_block_goes_before_many_small_ones(any_gpu):
    small = [f"s{n}" for n in range(8)]
    run = any_gpu.shimmed(
        steps(
            [f"alloc {name} {2 * MIB}" for name in small],
            f"alloc large {48 * MIB}",
            [f"free {name}" for name in [*small, "large"]],
            f"alloc other {12 * MIB}",
        ),
        LIMIT="64MiB",
        CACHE="max",
    )
    assert (run.device()["driver_frees"], run.device()["cached_bytes"]) == (1, 16 * MIB)
