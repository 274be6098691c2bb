"""VRAMSHIM_SPILL: what does not fit goes to host memory. The simulators judge where it lies."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from applications import python, script
from harness import (
    BUILD,
    CLI,
    CONTEXT,
    DEPS,
    DRIVER,
    GIB,
    MIB,
    OK,
    OUT_OF_MEMORY,
    ROOT,
    execute,
    steps,
)
from members import group_fixture  # noqa: F401
from reports import report, report_json, rows
from test_check import check
from test_doctor import doctor, with_own_mounts
from test_page import chromium, page  # noqa: F401

CAP = 64 * MIB
BIG = 40 * MIB  # one fits the cap, and a second does not
SPILLING = {"LIMIT": CAP, "SPILL": "1GiB"}
GAVE_UP = 99
FUNCTIONS = ROOT / "shim/cuda/functions.h"
MODES = {
    "blocks": {},
    "off": {"POOL": "off"},
    "fast": {"POOL": "arena", "ASYNC": "pool", "FREE": "async"},
    "group": {"GROUP": "./group"},
}


def ordering(*script):
    return ["ordering/ordering", "stream s", "stream t", *script]


def outgrow(size=CAP * 3 // 2):
    return ["ordering/outgrow", size]


def in_python(source):
    """A program that calls the CUDA driver, with `allocate(bytes)` and `resident()`."""
    start = f"""{DRIVER}{CONTEXT}
    def allocate(size):
        block = c_void_p()
        assert cuda.cuMemAlloc_v2(byref(block), c_size_t(size)) == 0
        return block
    def resident():
        now, peak = c_size_t(), c_size_t()
        cuda.cuCtxSynchronize(), cuda.gpusim_read_resident(0, byref(now), byref(peak))
        return peak.value
    """
    return [Path(sys.executable), "-c", start + source]


def host_bytes(run, gpu, label):
    """What a step `driver LABEL` and a step `pinned LABEL-host` saw of spilled memory."""
    if gpu.api == "hip":
        return run[f"{label}-host.bytes"] - run["start-host.bytes"]
    return run[f"{label}.bytes"] - BIG


def look(label):
    return [f"driver {label}", f"pinned {label}-host"]


@pytest.mark.parametrize("mode", MODES)
def test_a_program_that_needs_half_as_much_again_dies_without_it_and_finishes_with_it(gpu, mode):
    if mode == "blocks":
        assert gpu.shimmed(outgrow(), code=GAVE_UP, LIMIT=CAP).said("VRAMSHIM_SPILL=1GiB or more")
    run = gpu.same(outgrow(), **SPILLING, **MODES[mode])
    device = run.device()
    # HIP takes device memory for each stream, and the cap does not count that.
    of_runtime = gpu.native(outgrow(24 * 4096))["end.peak_resident"] if gpu.api == "hip" else 0
    assert run["checksum"] and run["end.peak_resident"] <= CAP + of_runtime
    assert CAP // 2 <= device["peak_spilled_bytes"] < CAP and device["spills"] >= 8
    assert (device["spilled_bytes"], device["refusals"]) == (0, 0)
    (line,) = run.messages
    assert re.search(r"spilled 4 MiB .* cap 64 MiB .* over the bus", line)


def test_it_spills_when_the_device_itself_is_full(gpu):
    command = ordering(f"alloc a {200 * MIB}", f"alloc b {100 * MIB}", f"async c {100 * MIB} s")
    command += ["set b 1 s", "set c 2 s", "wait s", "read b b", "read c c", "last-error error"]
    run = gpu.shimmed(command, {"GPUSIM_MEMORY": 280 * MIB}, SPILL="1GiB")
    assert (run["b"], run["c"], run["error"], run.device()["spills"]) == (1, 2, OK, 2)
    assert run.said("the driver is out of memory")


def test_the_simulator_moves_the_managed_pages_that_are_not_kept_on_the_host(cuda):
    source = """
    import ctypes
    for name, advice, touches in [("kept", [3, 5], 1), ("untouched", [3, 5], 0), ("plain", [], 1)]:
        before, size = resident(), c_size_t(4 << 20)
        cuda.cuMemAllocManaged(byref(out), size, 1)
        for each in advice:
            assert cuda.cuMemAdvise(out, size, each, -1 if each == 3 else 0) == 0
        ctypes.memset(out, 0, touches * size.value)
        cuda.cuMemsetD8_v2(out, 1, size)
        print(f"{name}={resident() - before >> 20}")
    """
    assert cuda.native(in_python(source)).facts == {"kept": 0, "untouched": 4, "plain": 4}


def test_the_programs_own_advice_and_prefetch_cannot_take_it_past_the_cap(cuda):
    source = f"""
    first, block, size = allocate({BIG}), allocate({BIG}), c_size_t({BIG})
    device = c_size_t(1)  # a CUmemLocation
    codes = [
        cuda.cuMemAdvise(block, size, 4, 0), cuda.cuMemAdvise_v2(block, size, 6, device),
        cuda.cuMemPrefetchAsync(block, size, 0, None),
        cuda.cuMemPrefetchAsync_v2_ptsz(block, size, device, 0, None),
        cuda.cuMemsetD8_v2(block, 1, size),
    ]
    print(f"failures={{sum(map(bool, codes))}}\\npeak={{resident()}}")
    print(f"on_device_memory={{cuda.cuMemPrefetchAsync(first, size, 0, None)}}")
    """
    run = cuda.shimmed(in_python(source), **SPILLING)
    assert run.facts == {"failures": 0, "peak": BIG, "on_device_memory": 1}


def test_a_job_that_fits_makes_the_same_driver_calls_with_the_knob(cuda):
    names = re.findall(r"(?:HOOK|RETRY|DIRECT|CALL)\((cu\w+)", FUNCTIONS.read_text())
    exported = execute(["nm", "-D", cuda.simulator]).out.split()
    counts = [f"calls {name} {name}" for name in names if name in exported]
    work = [f"alloc a {BIG}", "free a", f"alloc b {BIG + 2 * MIB}", "async c 100 s", "info now"]
    command = ordering(*work, "free-async c s", "free b", *counts)
    plain, spilling = (
        cuda.shimmed(command, LIMIT=CAP, DECAY="off", SPILL=size) for size in ("none", "1GiB")
    )
    calls = [{k: v for k, v in run.facts.items() if k in names} for run in (plain, spilling)]
    assert calls[0] == calls[1] and len(calls[0]) > 80 and calls[0]["cuMemAlloc_v2"] == 2
    assert not spilling.messages


def test_it_comes_after_the_cache_the_peers_and_retry(cuda, group):
    peer = group.start(cuda, LIMIT=CAP, CACHE="max").cache(BIG)
    assert group.start(cuda, **SPILLING).do("alloc", BIG).leave().messages == []
    peer.leave()
    command = ordering(f"alloc a {BIG}", "later 100 free a", f"alloc b {BIG}", "join")
    assert cuda.shimmed(command, RETRY="1000s", **SPILLING).device()["spills"] == 0


def test_queries_show_the_real_cap_and_the_blocks_own_size(gpu):
    command = ordering(f"alloc a {BIG}", f"alloc b {BIG + 1}", "info now", "find found b 5")
    run = gpu.shimmed(command, **SPILLING)
    assert (run["now.free"], run["found.size"], run["found.device"]) == (CAP - BIG, BIG + 1, 0)
    assert run.device()["spilled_bytes"] == BIG + 1


def test_a_freed_block_goes_back_and_the_device_is_used_again(gpu):
    command = ordering(f"alloc a {BIG}", *look("start"), f"alloc b {BIG}", *look("held"))
    command += ["free b", *look("freed"), f"alloc c {BIG}", "free a", f"alloc d {BIG}"]
    run = gpu.shimmed(command, **SPILLING)
    assert (host_bytes(run, gpu, "held"), host_bytes(run, gpu, "freed")) == (BIG, 0)
    assert (run.device()["spills"], run.device()["live_bytes"]) == (2, BIG)


@pytest.mark.parametrize("server", ["vendor", "pool"])
def test_a_free_on_a_stream_waits_for_nothing_and_its_block_for_that_stream(gpu, server):
    pairs = [f"async b {BIG} s", "copy b a s", "free-async b s"] * 5
    command = ordering(f"alloc a {BIG}", *look("start"), "hold s", *pairs, f"async c {BIG} t")
    command += ["done waited s", "let-go s", "wait s", "free-async c t", "wait t"]
    command += ["release all all", *look("end")]
    run = gpu.shimmed(command, LIMIT=CAP, SPILL=2 * BIG, ASYNC=server)
    assert (run["waited"], run["c"], run.device()["spills"]) == (0, OK, 6)
    assert run["c.address"] != run["b.address"] and host_bytes(run, gpu, "end") < BIG


def test_what_was_freed_on_a_stream_goes_back_by_itself(cuda):
    source = f"""
    first = allocate({BIG})
    assert cuda.cuMemAllocAsync(byref(out), c_size_t({BIG}), None) == cuda.cuMemFreeAsync(out, None)
    counters = (c_size_t * 4)(0, 0, 1 << 40)
    while counters[2] > {BIG}:
        time.sleep(0.01), cuda.gpusim_read_counters(0, counters)
    """
    assert cuda.shimmed(in_python(source), timeout=20, **SPILLING).device()["spills"] == 1


def test_a_reset_takes_spilled_blocks_with_it(gpu):
    command = steps(f"alloc a {BIG}", f"alloc b {BIG}", "reset reset", f"alloc c {2 * BIG}")
    run = gpu.shimmed(command, LIMIT=CAP, SPILL=2 * BIG, HOST_LIMIT=2 * BIG)
    assert (run["c"], run.device()["spilled_bytes"]) == (OK, 2 * BIG)


@pytest.mark.parametrize(("mode", "code"), [(0, 900), (2, OK)])
def test_a_capture_meets_it_as_it_would_a_larger_device(cuda, mode, code):
    command = steps(f"alloc a {BIG}", f"capture {mode}", f"alloc b {BIG}", "end-capture end")
    assert cuda.same(command, **SPILLING)["b"] == code


def test_a_fork_works_and_the_child_does_not_get_the_pages(cuda):
    source = f"""
    import os
    first, block = allocate({BIG}), allocate({BIG})
    cuda.cuMemsetD8_v2(block, 7, c_size_t({BIG})), cuda.cuCtxSynchronize()
    if os.fork() == 0:
        ranges = [line.split()[0].split("-") for line in open("/proc/self/maps")]
        os._exit(any(int(start, 16) <= block.value < int(end, 16) for start, end in ranges))
    byte = c_size_t()
    cuda.cuMemcpyDtoH_v2(byref(byte), block, c_size_t(1))
    print(f"child={{os.wait()[1]}}\\nbyte={{byte.value}}")
    """
    assert cuda.shimmed(in_python(source), **SPILLING).facts == {"child": 0, "byte": 7}


def test_past_the_knob_it_is_refused_and_the_knob_is_for_all_devices(gpu):
    big = f"{2 * BIG}"
    command = steps(f"alloc a {big}", "use 1", f"alloc b {big}", "last-error error", "free a")
    run = gpu.shimmed([*command, f"alloc c {big}"], LIMIT=CAP, SPILL="100MiB")
    assert (run["a"], run["b"], run["c"]) == (OK, OUT_OF_MEMORY, OK)
    assert run["error"] == (OUT_OF_MEMORY if gpu.api == "hip" else OK)
    assert run.said("cannot spill, as VRAMSHIM_SPILL allows 100 MiB, and 80 MiB is taken")


def with_host(gpu, command, available=8 * GIB, used=0, cached=0):
    """The command, where the kernel shows a cgroup of 1 GiB and these figures."""
    (gpu.folder / "meminfo").write_text(f"MemTotal: 1 kB\nMemAvailable:  {available >> 10} kB\n")
    stat = f"active_file 0\\ninactive_file {cached}\\ntotal_inactive_file {cached}\\n"
    setup = f"""mount --bind meminfo /proc/meminfo && mount -t tmpfs none /sys/fs/cgroup &&
        (cd /sys/fs/cgroup && mkdir memory &&
        printf '{stat}' | tee memory.stat >memory/memory.stat &&
        echo {GIB} | tee memory.max >memory/memory.limit_in_bytes &&
        echo {used} | tee memory.current >memory/memory.usage_in_bytes)"""
    return [Path("/usr/bin/env"), *with_own_mounts(setup), *gpu.argv(command)]


@pytest.mark.parametrize(
    ("host", "words"),
    [
        ({"used": 850 * MIB}, "the cgroup's limit of 1 GiB leaves 174 MiB, and 128 MiB must stay"),
        ({"used": 850 * MIB, "cached": 100 * MIB}, None),
        ({"available": 200 * MIB}, "the host has 200 MiB available"),
    ],
)
def test_the_host_keeps_a_margin(cuda, host, words):
    command = with_host(cuda, steps(f"alloc a {2 * BIG}"), **host)
    run = cuda.shimmed(command, **SPILLING)
    assert run["a"] == (OUT_OF_MEMORY if words else OK) and run.said(words or "spilled 80 MiB")
    assert bool(cuda.shimmed(command, LIMIT=CAP).said("VRAMSHIM_SPILL")) == (words is None)


def test_a_share_is_of_the_memory_that_the_process_may_use(cuda):
    command = with_host(cuda, steps(f"alloc a {258 * MIB}", f"alloc b {256 * MIB}"))
    run = cuda.shimmed(command, LIMIT=CAP, SPILL="25%")
    assert (run["a"], run["b"]) == (OUT_OF_MEMORY, OK)


def test_on_hip_it_shares_the_cap_on_pinned_memory(hip):
    command = ordering(f"pin cached {BIG}", "free cached", f"alloc a {2 * BIG}", f"pin p {BIG}")
    command += [f"alloc b {2 * BIG}", "free a", f"pin q {BIG}", f"alloc c {2 * BIG}"]
    run = hip.shimmed(command, HOST_LIMIT="100MiB", LOG="info", **SPILLING)
    assert [run[name] for name in "apbqc"] == [OK, OUT_OF_MEMORY, OUT_OF_MEMORY, OK, OUT_OF_MEMORY]
    assert run.said("pinned memory would pass HOST_LIMIT, the cap 100 MiB")


@pytest.mark.parametrize("between", [f"pin p {MIB}", "alloc p 100"])
def test_the_policys_cap_on_pinned_memory_binds_it_only_where_it_is_pinned(gpu, between):
    (gpu.folder / "policy.toml").write_text('[default]\nhost_limit = "100MiB"\n')
    command = ordering(f"alloc a {2 * BIG}", between, f"alloc b {2 * BIG}")
    run = gpu.shimmed(command, POLICY="policy.toml", **SPILLING)
    assert [run[name] for name in "apb"] == [OK, OK, OUT_OF_MEMORY if gpu.api == "hip" else OK]
    assert bool(run.said("policy.toml, line 2")) == (gpu.api == "hip")


def test_a_reserve_that_does_not_fit_is_refused_as_ever(cuda):
    run = cuda.shimmed(steps(f"alloc a {MIB}"), RESERVE=2 * CAP, **SPILLING)
    assert run["a"] == OUT_OF_MEMORY and run.said("VRAMSHIM_RESERVE does not fit")


@pytest.mark.parametrize(("maximum", "code"), [(0, OK), (32 * MIB, OUT_OF_MEMORY)])
def test_a_pool_keeps_to_its_own_maximum(cuda, maximum, code):
    source = f"""
    import struct
    pool, properties = c_void_p(), struct.pack("iiiiPQ56x", 1, 0, 1, 0, 0, {maximum})
    assert cuda.cuMemPoolCreate(byref(pool), properties) == 0
    print(f"code={{cuda.cuMemAllocFromPoolAsync(byref(out), c_size_t({2 * BIG}), pool, None)}}")
    """
    run = cuda.shimmed(in_python(source), **SPILLING)
    assert run["code"] == code and bool(run.said("maximum size cannot spill")) == (code != OK)


def test_a_module_that_finds_the_device_full_is_told_of_a_cap(cuda):
    source = f"""
    blocks = [allocate({4 * MIB}) for _ in range(20)]
    text = b".version 7.0\\n.target sm_70\\n.address_size 64\\n.global .b8 table[1048576];\\n"
    print(f"code={{cuda.cuModuleLoadData(byref(out), text)}}")
    """
    small = {"GPUSIM_MEMORY": CAP}
    run = cuda.shimmed(in_python(source), small, SPILL="1GiB")
    assert run["code"] == OUT_OF_MEMORY and run.said("add --limit 95%")
    assert cuda.shimmed(in_python(source), small, SPILL="1GiB", LIMIT="95%")["code"] == OK


@pytest.mark.parametrize("hip6", ["hip6"], indirect=True)
def test_threads_that_fit_together_never_spill(hip6):
    source = f"""if True:
    from ctypes import CDLL, RTLD_GLOBAL, byref, c_size_t, c_void_p
    from threading import Barrier, Thread
    CDLL("{DEPS}/hip6/lib/libamdhip64.so.6", RTLD_GLOBAL)
    hip, both = CDLL(None), Barrier(2)
    def work():
        stream, block = c_void_p(), c_void_p()
        hip.hipStreamCreate(byref(stream))
        for _ in range(300):
            both.wait(), hip.hipMallocAsync(byref(block), c_size_t({100 * MIB}), stream)
            both.wait(), hip.hipFreeAsync(block, stream), hip.hipStreamSynchronize(stream)
            both.wait(), hip.hipDeviceSynchronize()
    threads = [Thread(target=work) for _ in range(2)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    CDLL("libhsa-runtime64.so.1").gpusim_await_rest(2000)
    """
    command = [Path(sys.executable), "-c", source]
    run = hip6.shimmed(command, {"GPUSIM_MEMORY": 256 * MIB}, SPILL="1GiB")
    assert (run.device()["allocations"], run.device()["spills"]) == (600, 0)


@pytest.mark.parametrize("hip6", ["hip6"], indirect=True)
def test_another_pools_idle_memory_comes_first(hip6):
    size = 150 * MIB
    command = ordering("pool p", "keep-all p", f"from-pool a {size} s p", "free-async a s")
    command += ["wait s", f"async b {size} s"]
    run = hip6.shimmed(command, {"GPUSIM_MEMORY": 256 * MIB}, SPILL="1GiB")
    assert (run["b"], run.device()["spills"]) == (OK, 0)


def test_the_summary_counts_what_is_still_spilled(cuda):
    run = cuda.shimmed(steps(f"alloc a {2 * BIG}"), STATS="stderr", **SPILLING)
    assert run.said("still allocated  80 MiB spilled")


@pytest.mark.parametrize("function", ["cuMemAllocManaged", "cuMemAdvise"])
def test_a_failure_of_the_driver_is_a_refusal_that_leaves_nothing(cuda, function):
    command = steps(f"fail {function} 100 999", f"alloc a {2 * BIG}", "driver end")
    run = cuda.shimmed(command, **SPILLING)
    assert (run["a"], run["end.bytes"]) == (OUT_OF_MEMORY, 0) and run.said("(error 999)")


def test_a_mistyped_cap_is_not_lifted_by_it(cuda):
    run = cuda.shimmed(steps("alloc a 100"), LIMIT="8 gigs of it", SPILL="1GiB")
    assert run["a"] == OUT_OF_MEMORY


def test_arrays_and_managed_memory_are_refused_with_a_line(cuda):
    source = f"""
    shape = (c_size_t * 3)(8192, 8192, 0x20 | 1 << 32)  # of single floats
    print(f"array={{cuda.cuArrayCreate_v2(byref(out), shape)}}")
    print(f"managed={{cuda.cuMemAllocManaged(byref(out), c_size_t({2 * BIG}), 1)}}")
    """
    run = cuda.shimmed(in_python(source), LOG="info", **SPILLING)
    assert run.facts == {"array": OUT_OF_MEMORY, "managed": OUT_OF_MEMORY}
    assert run.said("an array cannot spill") and run.said("memory of this kind cannot spill")


def test_an_export_fails_with_a_line_that_names_the_knob(gpu):
    command = ordering(f"async a {2 * BIG} s", "export a", "set a 1 s", "free-async a s", "wait s")
    run = gpu.shimmed(command, **SPILLING)
    assert run["a.export"] != OK and run.said("cannot share memory that VRAMSHIM_SPILL")
    assert run.device()["spilled_bytes"] == 0


def assert_cannot_spill(gpu, env, words):
    command = steps(f"alloc a {2 * BIG}", f"alloc b {2 * BIG}")
    run = gpu.shimmed(command, env, **SPILLING)
    assert run["a"] == run["b"] == OUT_OF_MEMORY and len(run.said(words)) == 1
    assert not gpu.shimmed(command, env, LIMIT=CAP).said("VRAMSHIM_SPILL")
    runtime = {"LD_LIBRARY_PATH": DEPS / f"{gpu.name}/lib"} if gpu.api == "hip" else {}
    assert words in doctor(gpu, env=env | runtime) and words not in doctor(gpu, env=runtime)


@pytest.mark.parametrize(
    ("env", "words"),
    [({"GPUSIM_CONCURRENT_MANAGED": 0}, "WSL2"), ({"GPUSIM_INTEGRATED": 1}, "shares the host's")],
)
def test_where_it_cannot_work_that_is_said_once_and_beforehand(cuda, env, words):
    assert_cannot_spill(cuda, env, words)


@pytest.mark.parametrize("hip6", ["hip6"], indirect=True)
def test_nor_can_it_on_an_apu(hip6):
    assert_cannot_spill(hip6, {"GPUSIM_APU": GIB}, "shares the host's")


def test_the_checker_sees_spilled_blocks(gpu):
    command = ordering(f"alloc a {2 * BIG}", f"async b {2 * BIG} s", f"write a {2 * BIG} 1 s")
    command += [f"write b {2 * BIG} 2 s", "wait s", "free a", "free-async b s", "wait s"]
    run = check(gpu, command, f"--limit={CAP}", "--spill=1GiB", "--leaks")
    assert run.found == [("overrun", 2 * BIG, 1), ("overrun", 2 * BIG, 2)]
    assert run.said(f"{gpu.api} device 0") and not run.said("pinned")


def test_the_summary_the_report_and_the_page_name_the_sites(cuda, page):  # noqa: F811
    words = [CLI, "record", "-o", "t.trace", f"--limit={CAP}", "--spill=1GiB", "--stats=stderr"]
    run = cuda.native([*words, "--", *cuda.argv(outgrow())])
    assert re.search(r"spilled +(\d+) MiB at most in host memory, by \d+ allocations; 0 B", run.err)
    trace = cuda.folder / "t.trace"
    (memory,) = report_json(trace)["memories"]
    assert memory["peak"]["live_bytes"] == CAP * 3 // 2 and memory["spills"] >= 8
    assert memory["peak"]["spilled_bytes"] == memory["peak_spilled_bytes"] >= CAP // 2
    sites = rows(report(trace).out, "Spilled to host memory")
    assert sum(site.count for site in sites) == memory["spills"]
    assert "outgrow.c" in sites[0].frames[0]

    report(trace, "--html", cuda.folder / "page.html")
    page.open(cuda.folder / "page.html")
    assert "outgrow.c" in page.evaluate("byId('spills').parentNode.innerText")
    assert "Spilled" in page.evaluate("byId('figures').innerText")

    sites = cuda.shimmed(outgrow(), STACKS="on", **SPILLING).err.partition("spilled from cuda")[2]
    assert "outgrow.c" in sites


def test_a_trace_at_its_limit_keeps_them(cuda):
    command = steps(f"alloc a {2 * BIG}", "free a", "pairs 512 100000")
    cuda.shimmed(command, TRACE="t.trace", TRACE_LIMIT="1MiB", STACKS="on", **SPILLING)
    found = report_json(cuda.folder / "t.trace")
    assert any("Summed up" in note for note in found["notes"])
    (memory,) = found["memories"]
    assert (memory["peak_spilled_bytes"], memory["spill_sites"][0]["count"]) == (2 * BIG, 1)


def test_replay_says_how_much_a_cap_would_spill(cuda):
    command = steps(*(f"alloc {name} {BIG}" for name in "abc"), "free b", f"alloc d {BIG}")
    cuda.shimmed(command, TRACE="t.trace")
    out = execute([CLI, "replay", f"--limit={CAP}", cuda.folder / "t.trace"]).out
    assert "a cap of 64 MiB would spill 3 allocations: at most 80 MiB at once" in out
    device = cuda.shimmed(command, TRACE="spilled.trace", **SPILLING).device()
    assert (device["spills"], device["peak_spilled_bytes"]) == (3, 2 * BIG)
    out = execute([CLI, "replay", cuda.folder / "spilled.trace"]).out
    assert "Smallest cap that fits: 120MiB" in out


@pytest.mark.parametrize("allocator", ["backend:native", "backend:cudaMallocAsync"])
def test_pytorch_trains_with_half_as_much_again_as_its_cap(pytorch, allocator):
    command, env = script("outgrow.py"), {"PYTORCH_CUDA_ALLOC_CONF": allocator}
    cap = 256 * MIB
    if "native" in allocator:
        assert "OutOfMemoryError" in pytorch.shimmed(command, env, code=1, LIMIT=cap).err
    run = pytorch.shimmed(command, env, LIMIT=cap, SPILL="1GiB", STACKS="on")
    assert run["steps"] == 4 and run.device()["peak_spilled_bytes"] >= cap // 2
    assert run["peak_resident"] <= cap and not run.said("refused")
    assert "outgrow.py" in run.err.partition("spilled from cuda device 0")[2]


def test_pytorch_empties_its_cache_first_and_other_callers_spill_at_once(pytorch):
    source = f"""if True:
    import ctypes, torch
    def tensor(size):
        return torch.empty(size << 20, dtype=torch.uint8, device="cuda")
    tensor(40)
    kept = tensor(50)  # fits once the first has left PyTorch's cache
    print(f"retries={{torch.cuda.memory_stats()['num_alloc_retries']}}")
    out = ctypes.c_void_p()
    print(f"direct={{ctypes.CDLL('libcuda.so.1').cuMemAlloc_v2(ctypes.byref(out), {BIG})}}")
    spilled = tensor(30)
    """
    run = pytorch.shimmed(python(source), **SPILLING)
    assert run.facts == {"retries": 1, "direct": OK}
    assert (run.device()["refusals"], run.device()["peak_spilled_bytes"]) == (2, BIG + 30 * MIB)


def test_pytorchs_expandable_segments_are_named(pytorch):
    command = python("import torch; torch.empty(100 << 20, dtype=torch.uint8, device='cuda')")
    env = {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}
    run = pytorch.shimmed(command, env, code=1, **SPILLING)
    assert run.said("cannot spill, so run PyTorch without expandable_segments")


def test_numba_frees_what_it_has_deferred_first(cuda):
    source = """if True:
        from numba import cuda
        cuda.device_array(10 << 20, "u1")  # too small to be freed at once
        kept = [cuda.device_array(60 << 20, "u1") for _ in range(2)]
    """
    run = cuda.shimmed([Path(sys.executable), "-c", source], **SPILLING)
    assert (run.device()["spills"], run.device()["refusals"]) == (1, 2) and not run.said("refused")


def test_only_the_last_of_cupys_three_attempts_spills(cuda):
    module = cuda.folder / "cupy/cuda/memory.cpython.so"
    module.parent.mkdir(parents=True)
    shutil.copy(BUILD / "tests/clients/libcupy_pool.so", module)
    source = f"""
    ask = CDLL("{module}").memory_22SingleDeviceMemoryPool_try_malloc
    print(f"code={{ask(allocate({BIG}), c_size_t({BIG}), 3)}}")
    """
    run = cuda.shimmed(in_python(source), **SPILLING)
    assert (run["code"], run.device()["refusals"], run.device()["spills"]) == (OK, 2, 1)
