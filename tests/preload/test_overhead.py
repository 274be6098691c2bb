"""VRAMSHIM_OVERHEAD charges contexts and modules to the cap."""

import sys
from pathlib import Path

import pytest

from harness import CLI, CONTEXT, DRIVER, MIB, OK, OUT_OF_MEMORY, steps
from nvml_harness import machine, mib, script, shown
from reports import report, report_json


def run_steps(cuda, *command, habits="", env=None, **knobs):
    env = machine(cuda, habits, GPUSIM_CONTEXT_BYTES=300 * MIB, **(env or {}))
    return cuda.shimmed(script(*command), env, **{"LIMIT": "1GiB", "OVERHEAD": "measure", **knobs})


def free(run, *labels):
    return [mib(run, label, "free")[0] for label in labels]


def test_by_default_nothing_is_charged_and_nvml_is_not_loaded(cuda):
    run = run_steps(cuda, "start", "load m 50", "alloc a 1024", "footprint f", OVERHEAD=None)
    assert (run["a.code"], run["f.nvml"]) == (OK, 0)


def test_a_fixed_size_is_charged(gpu):
    command = steps(f"alloc a {726 * MIB}", f"alloc b {724 * MIB}")
    run = gpu.shimmed(command, LIMIT="1GiB", OVERHEAD="300M")
    assert (run["a"], run["b"]) == (OUT_OF_MEMORY, OK)
    assert run.device()["reserved_bytes"] == 1024 * MIB


# 100 MiB in use and 20 MiB cached. The device is then reset, which ends a measured overhead.
CACHES = f"""{DRIVER}{CONTEXT}
    cuda.cuMemAlloc_v2(byref(out), c_size_t({20 * MIB})), cuda.cuMemFree_v2(out)
    cuda.cuMemAlloc_v2(byref(out), c_size_t({100 * MIB}))
    cuda.cuDevicePrimaryCtxReset_v2(0)
"""
PYTHON = [Path(sys.executable), "-c"]


@pytest.mark.parametrize("launcher", [[], [CLI, "run", "--limit", "1GiB", "--"]])
@pytest.mark.parametrize("overhead", ["300M", "measure"])
def test_the_summary_shows_overhead_apart_from_the_cache(cuda, overhead, launcher):
    env = machine(cuda, GPUSIM_CONTEXT_BYTES=300 * MIB)
    run = cuda.shimmed([*launcher, *PYTHON, CACHES], env, OVERHEAD=overhead, STATS=None)
    assert run.said("100 MiB in use, 120 MiB with the cache, 420 MiB with overhead; ")
    assert run.said("  overhead         300 MiB")


def test_a_report_on_statistics_shows_overhead_apart_from_the_cache(cuda):
    env = machine(cuda, GPUSIM_CONTEXT_BYTES=300 * MIB)
    run = cuda.shimmed([*PYTHON, CACHES], env, OVERHEAD="measure")
    heading, row = (
        " ".join(line.split()) for line in report(run.report_path).out.splitlines()[-2:]
    )
    assert heading.startswith("peak with cache overhead cap")
    assert "100 MiB 120 MiB 300 MiB" in row


@pytest.mark.parametrize("limit", [None, "1MiB"])
def test_a_report_on_a_trace_shows_overhead_apart_from_the_cache(cuda, limit):
    source = f"""{DRIVER}{CONTEXT}
    cuda.cuMemAlloc_v2(byref(out), c_size_t({20 * MIB})), cuda.cuMemFree_v2(out)
    cuda.cuMemAlloc_v2(byref(out), c_size_t({100 * MIB})), cuda.cuMemFree_v2(out)
    for _ in range(100_000):
        cuda.cuMemAlloc_v2(byref(out), c_size_t({20 * MIB})), cuda.cuMemFree_v2(out)
    """
    trace = cuda.folder / "job.trace"
    cuda.shimmed([*PYTHON, source], OVERHEAD="300M", TRACE=trace, TRACE_LIMIT=limit)
    assert "100 MiB live, 20 MiB cached or rounded up, 300 MiB of overhead" in report(trace).out
    peak = report_json(trace)["memories"][0]["peak"]
    assert (peak["cached_bytes"], peak["overhead_bytes"]) == (20 * MIB, 300 * MIB)


@pytest.mark.parametrize("habits", ["", "reversed", "mig"])
def test_contexts_modules_and_libraries_are_charged_as_they_come_and_go(cuda, habits):
    command = ["start", "cuda context", "load m 50", "cuda module", "library 20", "cuda library"]
    command += ["unload m", "cuda unloaded", "alloc a 706", "alloc b 704"]
    run = run_steps(cuda, *command, habits=habits)
    assert free(run, "context", "module", "library", "unloaded") == [724, 674, 654, 704]
    assert (run["a.code"], run["b.code"]) == (OUT_OF_MEMORY, OK)
    assert not run.said("measure")


def test_no_kind_of_allocation_is_taken_for_overhead_or_hides_it(cuda):
    command = ["start", "alloc a 100", "pairs 40 1", "ordered b 64", "managed c 101.1"]
    run = run_steps(cuda, *command, "load m 50", "cuda after", "unload m", "cuda unloaded")
    assert free(run, "after", "unloaded") == [724 - 266 - 50, 724 - 266]


def test_code_that_the_driver_loads_by_itself_is_found(cuda):
    run = run_steps(cuda, "start", "cuda before", "load_unseen 50", "await_free 674", "alloc a 676")
    assert (free(run, "before"), run["a.code"]) == ([724], OUT_OF_MEMORY)


def test_allocations_in_flight_are_not_taken_for_overhead(cuda):
    run = run_steps(cuda, "start", "crowd end", "await_free 724", habits="slow", POOL="off")
    assert run["end.listings"] >= 10
    assert run.device()["peak_reserved_bytes"] <= (300 + 2 + 3 * 50) * MIB


def test_hits_ask_nvml_nothing_and_misses_seldom(cuda):
    command = ["start", "pairs 2 1", "listings first", "load_unseen 2", "pairs 2 20000"]
    run = run_steps(cuda, *command, "listings hits", "pairs 4 300 2", "listings misses", CACHE="4M")
    assert run["first.listings"] == run["hits.listings"] > 0
    assert run["misses.listings"] - run["hits.listings"] < run.device()["driver_allocations"] / 4


@pytest.mark.parametrize(("overhead", "left"), [("measure", 0), ("300M", 300)])
def test_a_group_is_charged_for_a_member_that_has_only_made_a_context(cuda, overhead, left):
    command = ["start", "spawn", "nvml one", "start", "nvml two", "end", "stop"]
    run = run_steps(cuda, *command, "spawn", "nvml none", "end", GROUP="./g", OVERHEAD=overhead)
    assert [shown(run, label)[1] for label in ("one", "two", "none")] == [300, 600, left]


@pytest.mark.parametrize(
    ("habits", "cause"),
    [
        (None, "cannot be loaded"),
        ("no-driver", "does not start"),
        ("no-permission", "no permission"),
        ("not-available", "no figure"),
        ("other-pids", "does not list this process"),
    ],
)
def test_g6_where_it_cannot_be_measured_that_is_said_once_and_the_cap_holds(cuda, habits, cause):
    env = machine(cuda, habits, GPUSIM_CONTEXT_BYTES=300 * MIB)
    if habits is None:
        (cuda.folder / "libnvidia-ml.so.1").touch()  # hides a real one too
        env["LD_LIBRARY_PATH"] = f"{cuda.folder}:{cuda.simulator.parent}"
    command = script("start", "load m 50", "alloc a 1024", "load n 50", "alloc b 2")
    run = cuda.shimmed(command, env, LIMIT="1GiB", OVERHEAD="measure")
    assert (run["a.code"], run["b.code"]) == (OK, OUT_OF_MEMORY)
    assert len(run.said("cannot measure")) == len(run.said(cause)) == 1


def test_on_hip_it_is_said_once_that_nothing_is_measured(hip):
    command = steps(f"alloc a {1024 * MIB}", f"alloc b {MIB}")
    run = hip.shimmed(command, LIMIT="1GiB", OVERHEAD="measure")
    assert (run["a"], run["b"]) == (OK, OUT_OF_MEMORY)
    assert len(run.said("cannot measure")) == 1
