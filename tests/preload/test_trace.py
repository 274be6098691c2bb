"""VRAMSHIM_TRACE: what is recorded, and that recording never harms the program."""

import os
import signal
import time
from pathlib import Path

import pytest

from harness import BUILD, GIB, KIB, MIB, execute, finish, start, steps
from traces import DUMP, Trace

TRACING = BUILD / "tests/trace/tracing-cuda"
MANY_PAIRS = 10_000  # as in that program


def traces_in(folder):
    return sorted(path.name for path in folder.glob("*.trace"))


def launch(platform, *script, **knobs):
    """Starts the steps, and returns once they have created the file `ready`."""
    environment = platform.environment(True, TRACE="t.trace", STATS="off", **knobs)
    process = start(platform.argv(steps(*script)), environment, platform.folder)
    while not (platform.folder / "ready").exists():
        assert process.poll() is None, finish(process, None)
        time.sleep(0.005)
    return process


def test_every_event_is_recorded(gpu, tmp_path):
    script = ["alloc a 1000", f"alloc b {4 * MIB}", "free a", f"alloc c {2 * GIB}", "reset r"]
    before = time.time_ns()
    run = gpu.shimmed(steps(script), TRACE="t.trace", LIMIT="1GiB")
    trace = Trace(tmp_path / "t.trace")
    assert (trace.pid, trace.rank, trace.command) == (run.pid, None, run.argv)
    assert trace.is_finished and not trace.is_cut_off
    assert before < trace.start < trace.start + trace.events[-1]["time"] < time.time_ns()
    events = trace.of("allocation", "free", "refusal", "abandonment")
    assert [(e["type"], e["address"], e["bytes"]) for e in events] == [
        ("allocation", run["a.address"], 1000),
        ("allocation", run["b.address"], 4 * MIB),
        ("free", run["a.address"], 1000),
        ("refusal", 0, 2 * GIB),
        ("abandonment", run["b.address"], 4 * MIB),
    ]
    assert {(e["thread"], e["kind"], e["stack"]) for e in events} == {(run.pid, "device", 0)}
    assert (events[3]["by_cap"], events[3]["cap"]) == (1, GIB)
    assert trace.devices[events[0]["device"]]["uuid"] == run.device()["uuid"]
    reserved = [event["reserved"] for event in trace.of("ledger")]
    assert (max(reserved), reserved[-1]) == (run.device()["peak_reserved_bytes"], 0)


def test_stacks_are_written_once(any_gpu, tmp_path):
    run = any_gpu.shimmed(
        steps("pairs 256 1000", "alloc a 1", "free a"), TRACE="t.trace", STACKS=32
    )
    trace = Trace(tmp_path / "t.trace")
    stacks = [event["stack"] for event in trace.of("allocation", "free")]
    assert stacks == [1] * 2000 + [2, 2] and len(trace.stacks) == 3
    frames = [(frame["module"], frame["address"]) for frame in trace.frames]
    assert len(set(frames)) == len(frames) and trace.stacks[1][-1] == trace.stacks[2][-1]
    program = trace.modules[frames[trace.stacks[1][0]][0]]
    assert Path(program["path"]).samefile(run.argv[0])
    assert program["file_size"] == os.path.getsize(run.argv[0])
    assert (tmp_path / "t.trace").stat().st_size < 32 * len(stacks)


def test_devices_are_told_apart(any_gpu, tmp_path):
    script = steps("use 1", "alloc a 1", "use 0", "alloc b 2", "use 1", "free a")
    any_gpu.shimmed(script, {"GPUSIM_DEVICES": 2}, TRACE="t.trace")
    trace = Trace(tmp_path / "t.trace")
    assert [trace.devices[e["device"]]["index"] for e in trace.of("allocation", "free")] == [
        1,
        0,
        1,
    ]


def test_streams_are_told_apart(cuda, tmp_path):
    cuda.shimmed([TRACING, "free-on-streams"], TRACE="t.trace")
    first, second, third = (event["stream"] for event in Trace(tmp_path / "t.trace").of("free"))
    assert 0 != first == third != second


def test_each_threads_events_come_in_order(cuda, tmp_path):
    run = cuda.shimmed([TRACING, "four-threads"], TRACE="t.trace")
    events = Trace(tmp_path / "t.trace").of("allocation", "free")
    for size in range(KIB, 5 * KIB, KIB):
        own = [(e["type"], e["bytes"]) for e in events if e["thread"] == run[f"thread.{size}"]]
        assert own == [("allocation", size), ("free", size)] * (MANY_PAIRS // 4)


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGTERM])
def test_a_trace_is_whole_while_the_program_sleeps_and_once_it_is_killed(any_gpu, tmp_path, death):
    process = launch(any_gpu, "pairs 256 5000", "alloc last 777", "create ready", "await never")
    living = Trace(tmp_path / "t.trace")
    process.send_signal(death)
    finish(process, -death)
    dead = Trace(tmp_path / "t.trace")
    assert dead.sizes("allocation") == [256] * 5000 + [777] and living.events == dead.events
    assert not (dead.is_finished or dead.is_cut_off or dead.was_stopped)


def test_a_trace_can_be_read_while_it_is_written(any_gpu, tmp_path):
    process = launch(any_gpu, "alloc a 1", "create ready", *["pairs 256 100", "sleep 1"] * 5000)
    try:
        counts = [execute([DUMP, "--count", tmp_path / "t.trace"])["events"] for _ in range(10)]
    finally:
        process.kill()
        finish(process, None)
    assert counts == sorted(counts) and counts[0] > 0


def test_frees_by_late_destructors_count(gpu, tmp_path):
    gpu.shimmed(["processes", "free-in-static-destructor"], code=7, TRACE="t.trace")
    trace = Trace(tmp_path / "t.trace")
    assert trace.sizes("free") == [MIB, MIB, 2 * MIB] and trace.is_finished


def test_an_exit_amid_allocations_leaves_a_sound_trace(cuda, tmp_path):
    cuda.shimmed(["processes", "exit-while-allocating"], code=7, TRACE="t.trace")
    assert len(Trace(tmp_path / "t.trace").of("free")) >= 500


def test_a_process_that_never_allocates_leaves_no_file(gpu, tmp_path):
    assert not gpu.shimmed(steps("info i"), TRACE="t.trace").messages
    assert not traces_in(tmp_path)


@pytest.mark.parametrize("child", ["exit", "try-to-allocate"])
def test_a_forked_child_writes_nothing(cuda, tmp_path, child):
    cuda.same(["processes", "fork", "after", child], TRACE="t.trace")
    assert traces_in(tmp_path) == ["t.trace"]
    trace = Trace(tmp_path / "t.trace")
    assert trace.sizes("allocation") == [4 * MIB, 2 * MIB, 4 * MIB] and trace.is_finished


def test_processes_of_one_run_get_a_file_each(cuda, tmp_path):
    run = cuda.shimmed(["processes", "fork", "before", "allocate"], TRACE="t.trace")
    child, parent = Trace(tmp_path / "t.trace"), Trace(tmp_path / f"t.{run.pid}.trace")
    assert (child.pid, parent.pid, child.run_start) == (run["child"], run.pid, parent.run_start)


def test_paths_name_the_process_and_stay_put(any_gpu, tmp_path):
    script, rank = steps("chdir /", "pairs 1 9000"), {"PMI_RANK": 3}
    run = any_gpu.shimmed(script, rank, TRACE="%h-%r-%p.trace")
    any_gpu.shimmed(script, rank, TRACE="~t.trace")
    assert traces_in(tmp_path) == [f"{os.uname().nodename}-3-{run.pid}.trace", "~t.rank3.trace"]
    assert Trace(tmp_path / "~t.rank3.trace").rank == 3


def test_a_rerun_replaces_a_trace_unless_it_is_being_written(any_gpu, tmp_path):
    any_gpu.shimmed(steps("pairs 1 9000"), TRACE="t.trace")
    first = launch(any_gpu, "alloc a 2", "create ready", "await go", "pairs 3 9000")
    second = any_gpu.shimmed(steps("alloc a 4"), TRACE="t.trace")
    (tmp_path / "go").touch()
    assert not finish(first).messages
    assert Trace(tmp_path / "t.trace").sizes("allocation") == [2] + [3] * 9000
    assert Trace(tmp_path / f"t.{second.pid}.trace").sizes("allocation") == [4]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("missing/t.trace", "No such file"),
        (".", "regular file"),
        ("fifo", "regular file"),
        ("/dev/full", "regular file"),
        ("/dev/stdout", "regular file"),
        ("x" * 300, "too long"),
    ],
    ids=lambda text: text[:15],
)
def test_a_bad_path_costs_one_warning(cuda, tmp_path, path, cause):
    os.mkfifo(tmp_path / "fifo")
    (warning,) = cuda.same([TRACING, "keep-errno", 0], TRACE=path).messages
    assert path in warning and cause in warning


@pytest.mark.parametrize(
    "content", [b"#!/bin/sh\n", bytes(100) + b"an image"], ids=["text", "zeros"]
)
def test_a_file_that_is_no_trace_is_not_replaced(any_gpu, tmp_path, content):
    (tmp_path / "mine").write_bytes(content)
    (warning,) = any_gpu.shimmed(steps("alloc a 4"), TRACE="mine", STATS="off").messages
    assert "it exists and is not a trace" in warning
    assert (tmp_path / "mine").read_bytes() == content


@pytest.mark.parametrize("limit", [10, 1000, 100_000])
def test_a_file_that_cannot_grow_costs_one_warning(hip, tmp_path, limit):
    # Not on CUDA, whose simulator keeps device memory in files.
    command = [TRACING.with_name(f"tracing-{hip.name}"), "keep-errno", limit]
    (warning,) = hip.shimmed(command, TRACE="t.trace", STATS="off").messages
    assert "File too large" in warning
    if limit > 10:
        assert Trace(tmp_path / "t.trace").was_stopped
        assert (tmp_path / "t.trace").stat().st_size > limit - 50


def test_a_trace_that_is_replaced_is_left_alone(any_gpu, tmp_path):
    process = launch(any_gpu, "alloc a 1", "create ready", "await go", "pairs 1 9000")
    (tmp_path / "t.trace").rename(tmp_path / "moved")
    (tmp_path / "t.trace").write_text("mine")
    (tmp_path / "go").touch()
    (warning,) = finish(process).messages
    assert "taken its place" in warning and (tmp_path / "t.trace").read_text() == "mine"
    assert Trace(tmp_path / "moved").was_stopped


@pytest.mark.parametrize("scenario", ["reuse-descriptors", "keep-errno 0", "cancel-thread"])
def test_the_program_does_not_notice_the_file_grow(cuda, tmp_path, scenario):
    (tmp_path / "own").touch()
    assert not cuda.same([TRACING, *scenario.split()], TRACE="t.trace").messages
    assert len(Trace(tmp_path / "t.trace").of("free")) >= MANY_PAIRS
    assert not (tmp_path / "own").read_bytes()
