"""`VRAMSHIM_TRACE_LIMIT`: the file stays small, and what matters stays exact."""

import os
import sys
from pathlib import Path

import pytest

from harness import CLI, CONTEXT, DRIVER, GIB, MIB, execute
from reports import holders, report, report_json

# It leaks all the time, is refused twice, and is at its peak in between.
JOB = f"""{DRIVER}{CONTEXT}
    import glob, os, sys
    from ctypes import CDLL
    roctx, most = CDLL(None), 0
    def take(size):
        pointer = c_void_p()
        cuda.cuMemAlloc_v2(byref(pointer), c_size_t(size))
        return pointer
    def work(step): cuda.cuMemFree_v2(take(512 * (1 + step % 9)))
    def leak(): take(1024)
    def spike(): return take({300 * MIB})
    def greedy(): take({2 * GIB})
    def unlucky(): take({GIB})
    roctx.roctxRangePushA(b"run")
    for step in range(100_000):
        work(step)
        if step % 100 == 0:
            leak(), time.sleep(0.0005)
            most = max(most, sum(map(os.path.getsize, glob.glob("*.trace*"))))
        if step == 10_000: greedy()
        if step == 30_000:
            roctx.roctxRangePushA(b"spike"), cuda.cuMemFree_v2(spike()), roctx.roctxRangePop()
        if step == 60_000: unlucky()
    deleted = sum("trace (deleted)" in line for line in open("/proc/self/maps"))
    print(f"most={{most}}\\ndeleted={{deleted}}", flush=True)
    if sys.argv[1] == "killed": os.kill(os.getpid(), 9)
"""


def exact_part(path):
    found = report_json(path)
    (memory,) = found["memories"]
    sites = {}
    for use in memory["sites"]:
        frames = found["sites"][use.pop("site")]["frames"]
        use.pop("growth_bytes_per_minute", None)
        sites[tuple(found["frames"][frame]["function"] for frame in frames)] = use
    refusals = [
        memory[name] | {"seconds": 0, "site": 0} for name in ("first_refusal", "last_refusal")
    ]
    phases = [(phase["name"], phase["count"], phase["peak_bytes"]) for phase in memory["phases"]]
    return memory["peak"]["live_bytes"], memory["refusals"], refusals, sites, sorted(phases)


@pytest.mark.parametrize("ending", ["exits", "killed"])
def test_a_limited_trace_stays_small_and_says_what_a_whole_one_does(cuda, ending):
    command, code = [Path(sys.executable), "-c", JOB, ending], 0 if ending == "exits" else -9
    knobs = {"STACKS": "on", "LIMIT": "1GiB", "code": code}
    cuda.shimmed(command, TRACE="whole", **knobs)
    run = cuda.shimmed(command, TRACE="small.trace", TRACE_LIMIT="1MiB", **knobs)
    whole, small = cuda.folder / "whole", cuda.folder / "small.trace"
    assert run["most"] <= MIB * 0.6 and whole.stat().st_size > 2 * MIB
    assert run["deleted"] == 0 and not list(cuda.folder.glob("*.part"))
    assert exact_part(small) == exact_part(whole)

    text = report(small).out
    assert "Note: Summed up" in text
    assert "from leak" in text.split("Grew")[1].split("Peak")[0]
    peak = report_json(small)["memories"][0]["peak"]["seconds"]
    assert "spike" in report(small, f"--to={peak + 0.001}s").out
    assert "spike" not in report(small, f"--from={peak + 0.001}s").out
    assert "replay needs every call" in execute([CLI, "replay", small], code=2).err


def test_the_replaced_file_keeps_its_link_and_its_mode(cuda):
    (cuda.folder / "real").touch(0o600)
    (cuda.folder / "link").symlink_to("real")
    cuda.shimmed(["steps", "alloc kept 4096", "pairs 512 60000"], TRACE="link", TRACE_LIMIT="1M")
    assert os.readlink(cuda.folder / "link") == "real"
    assert (cuda.folder / "real").stat().st_mode & 0o777 == 0o600
    assert holders(report(cuda.folder / "link").out, "Leaked") == {"[no": "4 KiB"}


def test_a_limit_that_the_stacks_alone_pass_ends_the_trace_with_its_cause(any_gpu):
    program = any_gpu.program("steps").parents[1] / f"profiling/owners-{any_gpu.name}"
    run = any_gpu.shimmed([program, "too-many"], STACKS=64, TRACE="t", TRACE_LIMIT="1MiB")
    assert len(run.said("VRAMSHIM_TRACE_LIMIT is too small")) == 1
    assert sorted(path.name for path in any_gpu.folder.glob("t*")) == ["t"]
    assert (any_gpu.folder / "t").stat().st_size <= MIB
    assert "Note: Stopped" in report(any_gpu.folder / "t").out


@pytest.mark.parametrize("limit", ["200", "10KiB", "5%", "lots"])
def test_a_bad_limit_is_named(tmp_path, limit):
    run = execute([CLI, "record", "--trace-limit", limit, "--", "true"], cwd=tmp_path, code=2)
    assert f"--trace-limit '{limit}'" in run.err and "1MiB or more" in run.err
