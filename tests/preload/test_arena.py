"""The arena: POOL=arena, RESERVE and GROW."""

import os
import re
from pathlib import Path

import pytest

import workloads
from harness import DEVICE_BYTES, GIB, KIB, MIB, OK, OUT_OF_MEMORY
from test_stream_order import script

UNIT = 64 * MIB
TWELVE_UNITS = {"GPUSIM_MEMORY": 12 * UNIT}


def test_a_reserve_is_one_chunk_taken_at_first_use(gpu):
    run = gpu.shimmed(
        script(
            "driver start", "alloc a 1", f"alloc b {GIB // 2}", "free a", "free b", "driver end"
        ),
        RESERVE="1GiB",
    )
    assert run["start.bytes"] == 0
    assert (run["end.allocations"], run["end.frees"], run["end.bytes"]) == (1, 0, GIB)


@pytest.mark.parametrize(("share", "limit"), [(50, "none"), (100, "none"), (100, "1GiB")])
def test_a_share_is_of_the_free_memory_under_the_cap_less_headroom(gpu, share, limit):
    run = gpu.shimmed(
        script("stats start 0", "alloc a 1", "driver end"),
        RESERVE=f"{share}%",
        HEADROOM="256MiB",
        LIMIT=limit,
    )
    available = GIB if limit != "none" else run["start.device_free"] - 256 * MIB
    assert (run["a"], run["end.allocations"]) == (OK, 1)
    assert 0 <= available * share // 100 - run["end.bytes"] < 2 * MIB


def test_a_share_is_worked_out_again_at_each_growth(any_gpu):
    sizes = {"a": 400 * MIB, "b": 200 * MIB, "c": 120 * MIB}
    steps = [step for n, size in sizes.items() for step in (f"alloc {n} {size}", f"chunk {n}")]
    run = any_gpu.shimmed(script(*steps), GROW="50%", LIMIT="1GiB")
    assert [run[f"{name}.chunk_bytes"] // MIB for name in sizes] == [512, 256, 128]


@pytest.mark.parametrize(
    "knobs", [{"RESERVE": "8GiB"}, {"RESERVE": "2GiB", "LIMIT": "1GiB"}], ids=["device", "cap"]
)
def test_a_reserve_that_does_not_fit_fails_the_allocation_and_says_why(gpu, knobs):
    run = gpu.shimmed(script("alloc a 1", "alloc b 1", "driver end"), **knobs)
    assert (run["a"], run["b"], run["end.bytes"]) == (OUT_OF_MEMORY, OUT_OF_MEMORY, 0)
    assert len(run.said("VRAMSHIM_RESERVE")) == len(run.headlines) == 1


def test_later_chunks_follow_grow_and_shrink_near_the_cap(gpu):
    sizes = {"a": 60 * MIB, "b": 60 * MIB, "large": 300 * MIB, "c": 80 * MIB}
    steps = [step for n, size in sizes.items() for step in (f"alloc {n} {size}", f"chunk {n}")]
    run = gpu.shimmed(script(*steps), RESERVE="64MiB", GROW="128MiB", LIMIT="592MiB")
    assert [run[f"{name}.chunk_bytes"] // MIB for name in sizes] == [64, 128, 300, 80]


def test_a_chunk_shrinks_to_what_the_device_leaves(gpu):
    command = script(f"alloc a {8 * UNIT}", f"alloc b {UNIT // 4}", "chunk b")
    run = gpu.shimmed(command, TWELVE_UNITS, GROW=f"{8 * UNIT}B")
    assert run["b"] == OK
    assert UNIT // 4 < run["b.chunk_bytes"] <= 4 * UNIT


def test_without_grow_chunks_are_few_and_their_overhead_bounded(any_gpu):
    count, size = 400, 4 * MIB
    steps = [step for n in range(count) for step in (f"alloc a {size}", f"driver {n}")]
    run = any_gpu.shimmed(script(*steps), POOL="arena")
    assert run[f"{count - 1}.allocations"] <= 15
    assert all(run[f"{n}.bytes"] <= 2 * (n + 1) * size + 32 * MIB for n in range(count))


def test_a_request_takes_the_best_fit_and_freed_neighbours_merge(gpu):
    sizes = {"wide": 16, "p": 2, "narrow": 8, "q": 2}
    run = gpu.shimmed(
        script(
            *(f"alloc {name} {size * MIB}" for name, size in sizes.items()),
            *("free wide", "free narrow", f"alloc fit {6 * MIB}", "stats holes 0"),
            *("free fit", "free q", "free p", "stats merged 0", f"alloc all {UNIT}", "driver end"),
        ),
        RESERVE=f"{UNIT}B",
    )
    assert 0 <= run["fit.address"] - run["narrow.address"] <= 2 * MIB
    assert (run["holes.idle"], run["holes.largest"]) == (54 * MIB, 36 * MIB)
    assert (run["merged.largest"], run["all"], run["end.allocations"]) == (UNIT, OK, 1)


def test_adjacent_chunks_never_merge(gpu):
    run = gpu.shimmed(
        script(
            *(f"alloc a {UNIT}", f"alloc b {UNIT}", "free a", "free b", "stats idle 0"),
            *(f"alloc both {2 * UNIT}", "chunk both"),
        ),
        GROW=f"{UNIT}B",
    )
    assert abs(run["a.address"] - run["b.address"]) == UNIT
    assert (run["idle.idle"], run["idle.largest"]) == (2 * UNIT, UNIT)
    assert run["both.chunk_bytes"] == 2 * UNIT


def test_pieces_keep_the_vendors_alignment(gpu):
    sizes = [1, 3, 513, 4 * KIB + 1, MIB + 1, 7, 3 * MIB - 1, 1]
    steps = [f"alloc {n} {size}" for n, size in enumerate(sizes)]
    run = gpu.shimmed(script(*steps, "driver end"), POOL="arena")
    alignment = 512 if gpu.api == "cuda" else 4 * KIB
    assert {run[f"{n}.address"] % alignment for n in range(len(sizes))} == {0}
    assert run["end.allocations"] == 1


def test_a_stream_keeps_what_was_freed_on_it_above_the_devices_lists(gpu):
    run = gpu.shimmed(
        script(
            *("stream s", f"async a {UNIT} s", "stream-stats live s", "free-async a s"),
            *("stream-stats stream s", "stats device 0"),
        ),
        RESERVE="1GiB",
        ASYNC="pool",
    )
    assert (run["live.used"], run["live.idle"]) == (UNIT, 0)
    assert (run["stream.used"], run["stream.idle"]) == (0, UNIT)
    assert (run["device.unassigned"], run["device.idle"]) == (GIB - UNIT, GIB)


def test_on_a_full_device_pieces_held_by_different_streams_merge(gpu):
    run = gpu.shimmed(
        script(
            *("stream s", "stream t", f"async a {4 * UNIT} s", f"async b {4 * UNIT} t"),
            *(f"alloc keeps-the-chunk {3 * UNIT}", "hold t 50", "free-async a s"),
            *("free-async b t", f"async both {8 * UNIT} s", "done waited t"),
        ),
        TWELVE_UNITS,
        RESERVE=f"{11 * UNIT}B",
        ASYNC="pool",
    )
    assert (run["both"], run["waited"]) == (OK, 1)
    assert run["both.address"] == min(run["a.address"], run["b.address"])


def test_free_chunks_are_returned_for_a_request_larger_than_any(gpu):
    steps = [step for n in (4, 8, 10) for step in (f"alloc {n} {n * UNIT}", f"free {n}")]
    run = gpu.shimmed(script(*steps, "last-error error"), TWELVE_UNITS, POOL="arena")
    assert (run["4"], run["8"], run["10"], run["error"], run.messages) == (OK, OK, OK, OK, [])
    assert run.device()["driver_frees"] == 2


def test_the_whole_device_can_be_had_after_a_smaller_reserve(gpu):
    whole = 10 * UNIT if gpu.name == "hip" else 12 * UNIT  # HIP 5.2 never grants a whole device
    command = script("alloc a 1", "free a", f"alloc whole {whole}")
    run = gpu.shimmed(command, TWELVE_UNITS, RESERVE=f"{4 * UNIT}B")
    assert (run["whole"], run.device()["driver_frees"]) == (OK, 1)


@pytest.mark.parametrize("limit", ["none", "2GiB"])
def test_reported_free_memory_counts_the_arenas_free_bytes(gpu, limit):
    command = script("info start", f"alloc a {UNIT}", "info live", "free a", "info end")
    run = gpu.shimmed(command, RESERVE="1GiB", LIMIT=limit)
    assert run["live.free"] + UNIT == run["start.free"] == run["end.free"] <= DEVICE_BYTES
    assert run.device()["cached_bytes"] == GIB


def test_the_debug_log_has_the_map_of_chunks(any_gpu):
    command = script(f"alloc a {16 * MIB}", "chunk a")
    run = any_gpu.shimmed(command, RESERVE="64MiB", LOG="debug")
    (line,) = run.said(f"chunk at {run['a.chunk']:#x}")
    assert re.findall(r"\[(\d+)\S* MiB (\w+)]", line) == [("16", "live"), ("48", "free")]


def test_exporting_a_piece_fails_and_names_the_knob(gpu):
    run = gpu.shimmed(script("alloc a 1", "alloc b 1", "export a", "export b"), POOL="arena")
    assert OK not in (run["a.export"], run["b.export"])
    assert run.said("VRAMSHIM_POOL")


def test_a_piece_freed_during_a_capture_is_parked_until_it_ends(gpu):
    run = gpu.shimmed(
        script(
            *("stream s", f"alloc a {UNIT}", f"alloc b {MIB}", "driver before", "capture s 2"),
            *("free a", "set b 1 s", "graph g s", f"alloc c {UNIT}", "driver after"),
        ),
        RESERVE=f"{UNIT + 2 * MIB}B",
        LIMIT=f"{UNIT + 2 * MIB}B",
    )
    assert (run["c"], run["c.address"]) == (OK, run["a.address"])
    assert run["after.frees"] == run["before.frees"]


def driver_allocations(gpu, traces, pool):
    roomy = {"GPUSIM_MEMORY": 24 * GIB}
    runs = [gpu.shimmed(["replay", trace, 1], roomy, POOL=pool) for trace in traces]
    return sum(run["1.driver_allocations"] for run in runs)


def generated_traces(folder):
    # As deep as a real model: blocks needs a driver allocation for each live buffer.
    made = [
        workloads.training(seed=1, layers=96, steps=1),
        workloads.growing_buffer(seed=1),
        workloads.varying_batches(seed=1),
    ]
    return [trace.save(folder / f"{n}.trace") for n, trace in enumerate(made)]


def recorded_traces(_):
    return sorted(Path(os.environ["TRACE_DIR"]).resolve().glob("*.trace"))


@pytest.mark.parametrize(
    "source", [generated_traces, *([recorded_traces] if os.environ.get("TRACE_DIR") else [])]
)
def test_the_arena_makes_20_times_fewer_driver_allocations_than_blocks(gpu, source):
    traces = source(gpu.folder)
    blocks, arena = (driver_allocations(gpu, traces, pool) for pool in ("blocks", "arena"))
    print(f"{gpu.name}, {len(traces)} traces: blocks {blocks}, arena {arena}")
    assert 0 < 20 * arena <= blocks


@pytest.mark.parametrize("seed", [1, 6])
def test_what_a_long_busy_phase_leaves_allocated_pins_little_of_the_arena(cuda, seed):
    trace = workloads.varying_batches(seed, batches=1500, kept=50)
    trace.alloc(3 * GIB)  # which brings the native peak to about 3,260 MiB
    command = ["replay", trace.save(cuda.folder / "phases.trace"), 1]
    run = cuda.shimmed(command, {"GPUSIM_MEMORY": 24 * GIB}, POOL="arena", LIMIT="3500MiB")
    assert run.device()["refusals"] == 0


def test_a_finished_free_is_reused_before_fresh_space(gpu):
    run = gpu.shimmed(
        script(
            *("stream s", f"alloc a {MIB}", f"alloc b {MIB}", "free a", "wait s", "read settled b"),
            f"alloc c {MIB}",
        ),
        RESERVE="64MiB",
        FREE="async",
    )
    assert run["c.address"] == run["a.address"]


def test_a_small_idle_piece_is_used_before_a_streams_large_one_is_cut(cuda):
    run = cuda.shimmed(
        script(
            *("stream s", f"alloc small {2 * MIB}", f"alloc wall {MIB}"),
            *(f"async large {32 * MIB} s", "free small", "free-async large s", f"async c {MIB} s"),
        ),
        RESERVE="64MiB",
        ASYNC="pool",
    )
    assert run["c.address"] == run["small.address"]


def test_a_chunk_with_only_pending_pieces_makes_room_during_a_capture(cuda):
    chunk = [f"alloc first {300 * MIB}", "free first", f"async a {100 * MIB} s", "free-async a s"]
    during = ["capture t 2", f"async b {400 * MIB} s", "graph g t"]
    command = ["ordering/ordering", "stream s", "stream t", *chunk, *during]
    assert cuda.same(command, POOL="arena", ASYNC="pool", LIMIT="512MiB")["b"] == OK
