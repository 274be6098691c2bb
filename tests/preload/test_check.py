"""`vramshim check`: what it finds, and that it finds nothing in correct programs."""

import json
import re
import sys
from pathlib import Path

import pytest

from applications import PYTHON, script
from harness import (
    BUILD,
    CLI,
    DEPS,
    INVALID_VALUE,
    KIB,
    MIB,
    OK,
    OUT_OF_MEMORY,
    ROOT,
    build_c,
    execute,
    finish,
    start,
    steps,
)
from jobs import wait_until
from test_clients import assert_ucx_saw_each_call_once, run_python, ucx  # noqa: F401
from test_llama import plan

FOUND = 3
# The beginnings of a C program, and of its main function.
DRIVER = "int cuInit(), cuDevicePrimaryCtxRetain(), cuCtxSetCurrent(), cuMemAlloc_v2();"
CONTEXT = "void* c; cuInit(0), cuDevicePrimaryCtxRetain(&c, 0), cuCtxSetCurrent(c);"


def ordering(*script):
    return ["ordering/ordering", "stream s", "stream t", *script]


def check(gpu, command, *flags, code=FOUND, env=None):
    """`run.faults` is the JSON's list, and `run.found` the kind, offset and count of each."""
    words = [CLI, "check", "--json=faults.json", *flags, "--", *gpu.argv(command)]
    run = gpu.native(words, env, code=code, timeout=120)
    run.json = json.loads((gpu.folder / "faults.json").read_text())
    run.faults = run.json["faults"]
    run.found = [(each["fault"], each["offset"], each["count"]) for each in run.faults]
    return run


def functions(calls):
    return [call["function"] for call in calls]


def test_a_thousand_planted_faults_are_found_at_their_sites_and_none_without_them(gpu):
    run = check(gpu, ["ordering/faults", 7, 1000, "planted"])
    found = [
        f"{functions(f['allocated_by'])[1][5:]},{f['fault']},{f['bytes']},{f['offset']},{f['count']}"
        for f in run.faults
    ]
    assert sorted(found) == sorted(run.observed) and len(found) == 1000
    sizes = [fault["bytes"] for fault in run.faults]
    assert min(sizes) == 1 and max(sizes) >= 64 * MIB
    assert check(gpu, ["ordering/faults", 7, 1000, "clean"], "--leaks", code=0).faults == []


@pytest.mark.parametrize("flag", ["--fast", "--pool=off", "--async=pool"])
def test_they_are_found_in_each_mode(cuda, flag):
    run = check(cuda, ["ordering/faults", 3, 100, "planted"], flag)
    assert sorted(each["fault"] for each in run.faults) == sorted(
        line.split(",")[1] for line in run.observed
    )


def test_the_hunt_of_the_manual(hip):
    run = check(hip, [BUILD / f"tests/hunt/overrun-{hip.name}"])
    assert run.found == [("overrun", 4000, 4), ("write after free", 40, 4)]
    overrun, late = run.faults
    assert [call["line"] for call in overrun["allocated_by"]] == [13, 24]
    assert (late["freed_by"][0]["line"], late["written"]) == (27, "00 00 00 00")
    manual = (ROOT / "docs/checking.md").read_text()
    for message in run.headlines[:2]:
        assert re.sub(r"^\S+ | at 0x.*", "", message) in manual
    assert "check found 2 faults" in run.err.splitlines()[-1]


@pytest.mark.parametrize("size", [1, 511, 512, 4096, MIB, 2 * MIB, 300 * MIB])
@pytest.mark.parametrize("way", ["plain", "ordered"])
def test_one_byte_too_many_is_found_at_the_free_for_any_size(cuda, size, way):
    allocate, free = ("alloc", "free a") if way == "plain" else ("async", "free-async a s")
    command = ordering(
        *(f"{allocate} a {size} s", f"write a {size} 1 s", free, "wait s", "alloc b 1"),
        "check-now later",
    )
    run = check(cuda, command)
    assert (run.found, run["later"]) == ([("overrun", size, 1)], 0)


def test_a_copy_that_is_too_long_for_two_equal_blocks_is_found(cuda):
    program = f"""{DRIVER} int cuMemcpyDtoD_v2();
        int main() {{ {CONTEXT} void *a, *b;
          cuMemAlloc_v2(&a, 100L), cuMemAlloc_v2(&b, 100L), cuMemcpyDtoD_v2(a, b, 200L); }}"""
    ((kind, offset, count),) = check(
        cuda, [build_c(cuda.folder / "app", program, cuda.simulator)]
    ).found
    assert (kind, offset) == ("overrun", 100) and count > 90


def test_a_stream_that_the_free_was_not_ordered_after_is_caught(gpu):
    command = ordering(
        *("async a 5000 s", "wait s", "hold t", "write a 16 8 t", "free-async a s", "wait s"),
        *("let-go t", "check-now after", "check-now again"),
    )
    run = check(gpu, command)
    assert (run.found, run["after"], run["again"]) == ([("write after free", 16, 8)], 1, 0)


def test_check_now_narrows_down_when_a_block_was_damaged(gpu):
    command = ordering("alloc a 100", "check-now first", "write a 128 8 s", "check-now second")
    run = check(gpu, command)
    assert (run["first"], run["second"], run.found) == (0, 1, [("overrun", 128, 8)])
    assert functions(run.faults[0]["seen_whole_by"])[0] == "check_now"
    assert gpu.shimmed(ordering("check-now off"))["off"] == -1


def test_new_and_freed_memory_read_as_nan(gpu):
    command = ordering(
        *("alloc a 999", "read new a", "set a 1 s", "wait s", "free a", "read freed a"),
        *("async b 999 s", "wait s", "read ordered b", "pin c 999", "read pinned c"),
    )
    run = check(gpu, command, code=0)
    assert [run[name] for name in ("new", "freed", "ordered", "pinned")] == [0xFF] * 4
    assert check(gpu, command, "--fill=zero", code=0)["new"] == 0


def test_of_a_large_block_both_ends_are_compared(cuda):
    def found(offset):
        command = ordering(f"alloc a {8 * MIB}", "free a", f"write a {offset} 1 s")
        return len(check(cuda, command, code=None).faults)

    edges = [512 * KIB - 1, 512 * KIB, 7680 * KIB - 1, 7680 * KIB]
    assert [found(offset) for offset in edges] == [1, 0, 0, 1]


def test_a_block_is_examined_before_its_context_ends(gpu):
    program = steps("alloc a 100", "poke a 100", "reset r", "free a", "_exit 0")
    run = check(gpu, program)
    assert run.found[0] == ("overrun", 100, 1)
    assert run["a.free"] == OK or run.said("has gone with its context")


def test_the_summary_signal_examines_a_running_program(cuda):
    command = steps("alloc a 100", "poke a 100", "create ready", "await done", "_exit 0")
    environment = cuda.environment(True, CHECK="on", SIGNAL="USR1", RUN_FAULTS="faults")
    (cuda.folder / "faults").touch()
    process = start(cuda.argv(command), environment, cuda.folder)
    wait_until((cuda.folder / "ready").exists)
    execute(["kill", "-USR1", process.pid])
    wait_until(lambda: "overrun" in (cuda.folder / "faults").read_text())
    (cuda.folder / "done").touch()
    assert finish(process).said("overrun on cuda device 0")


def test_a_double_free_is_named_long_after_the_quarantine_and_each_site_once(cuda):
    program = f"""{DRIVER} int cuMemFree_v2();
        void* make(long bytes) {{ void* p; cuMemAlloc_v2(&p, bytes); return p; }}
        void first(void* p) {{ cuMemFree_v2(p); }}
        void again(void* p) {{ cuMemFree_v2(p); }}
        int main() {{ {CONTEXT} int local; void* p = make(5 << 20);
          first(p);
          for (int i = 0; i < 2000; i++) cuMemFree_v2(make(1));
          for (int i = 0; i < 3; i++) again(p);
          cuMemFree_v2(&local); }}"""
    double, stray = check(cuda, [build_c(cuda.folder / "app", program, cuda.simulator)]).faults
    stacks = [functions(double[key])[0] for key in ("allocated_by", "freed_by", "called_by")]
    assert (double["fault"], stacks) == ("double free", ["make", "first", "again"])
    assert (stray["fault"], stray["allocated_by"]) == ("invalid free", None)


def test_leaks_are_reported_on_request_without_guards_or_the_vendors_libraries(cuda):
    blas = f"{DRIVER} void create(void) {{ void* p; cuMemAlloc_v2(&p, 4096L); }}"
    library = build_c(cuda.folder / "libcublas.so.13", blas, cuda.simulator)
    program = f"""{DRIVER} int cuMemFree_v2(); void create(void);
        void* make(long bytes) {{ void* p; cuMemAlloc_v2(&p, bytes); return p; }}
        int main() {{ {CONTEXT} create();
          for (int i = 0; i < 5; i++) {{ void* p = make(1000); if (i > 2) cuMemFree_v2(p); }} }}"""
    app = build_c(cuda.folder / "app", program, library, cuda.simulator)
    assert not check(cuda, [app], code=0).said("never freed")
    (leak,) = check(cuda, [app], "--leaks").faults
    assert (leak["fault"], leak["bytes"], leak["count"]) == ("leak", 3000, 3)


def test_suppressed_sites_are_no_faults(cuda):
    command = ordering("alloc a 100", "write a 100 1 s", "free a", "pin b 100", "write b 100 1 s")
    (cuda.folder / "known").write_bytes(b"\xef\xbb\xbf# known\r\n^pin$\r\n")
    assert len(check(cuda, command, "--suppress=known").faults) == 1
    (cuda.folder / "all").write_text("memory_steps.c\n")
    assert not check(cuda, command, "--suppress=all", "--leaks", code=0).said("overrun")


def test_the_status_is_the_programs_or_3_for_a_fault_in_any_process(cuda):
    faulty = f"{cuda.program('steps')} 'alloc a 1' 'poke a 1' 'free a'"
    shell = [Path("/bin/sh"), "-c"]
    assert len(check(cuda, [*shell, f"{faulty}; {faulty}; true"]).faults) == 2
    assert check(cuda, [*shell, f"{faulty}; exit 7"], code=7).json["exit_status"] == 7
    assert check(cuda, [*shell, f"{faulty}; kill $$"], code=-15).json["signal"] == 15
    idle = check(cuda, [*shell, "true"], code=0, env={"TMPDIR": cuda.folder})
    assert idle.json["processes"] == 0 and "nothing was checked" in idle.err
    assert not list(cuda.folder.glob("vramshim-check-*"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--json=absent/faults.json"], "cannot write 'absent/faults.json'"),
        (["--json=."], "Is a directory"),
        (["--suppress=absent"], "'absent' cannot be read"),
        (["--check=off"], "nothing to check"),
        (["--check=maybe"], "give off, on or leaks"),
    ],
)
def test_a_bad_flag_is_named_before_the_program_starts(tmp_path, words, message):
    run = execute([CLI, "check", *words, "--", "touch", "ran"], cwd=tmp_path, code=2)
    assert message in run.err and not (tmp_path / "ran").exists()


def test_without_the_knob_a_bad_free_gets_one_warning(gpu):
    run = gpu.same(ordering("alloc a 999", "free a", "try-free x a 0", "try-free y a 0"))
    assert run["x"] == run["y"] == INVALID_VALUE
    assert len(run.said("double or invalid free")) == len(run.said("vramshim check")) == 1
    assert gpu.shimmed(ordering("alloc a 999", "try-free x a 512")).said("invalid free")


# What the check must not change.


@pytest.mark.parametrize("way", ["alloc", "async"])
def test_the_quarantine_gives_way_before_a_refusal(gpu, way):
    free = "free a" if way == "alloc" else "free-async a s"
    churn = [f"{way} a {6 * MIB} s", free] * 4
    run = check(
        gpu,
        ordering(*churn, "wait s", "info now", f"alloc b {508 * MIB}"),
        "--limit=512MiB",
        code=0,
    )
    assert run["b"] == OK and not run.said("refused")
    assert re.search(r"guards held at most \S+ \w+ and the quarantine \d+", run.err)


def test_it_gives_way_to_the_device_too(gpu):
    command = steps(f"pairs {15 * MIB} 5", "info now", f"alloc b {970 * MIB}")
    run = check(gpu, command, code=0, env={"GPUSIM_MEMORY": 1024 * MIB})
    assert run["b"] == OK and run["now.free"] >= 970 * MIB


def test_and_to_another_process_of_the_job(cuda):
    program = cuda.program("steps")
    job = f"""{program} 'pairs {3 * MIB} 8' 'create ready' 'await done' &
        {program} 'await ready' 'alloc b {250 * MIB}' 'create done'; wait"""
    assert check(cuda, [Path("/bin/sh"), "-c", job], "--limit=256MiB", code=0)["b"] == OK


def test_a_refusal_that_guards_caused_says_so(cuda):
    def refused(*sizes):
        command = steps(f"alloc {name} {size * MIB}" for name, size in zip("abc", sizes))
        run = check(cuda, command, "--limit=64MiB", code=0)
        assert run["c"] == OUT_OF_MEMORY
        return run.said("the guards of the check caused this refusal")

    assert "guards hold 4 MiB" in refused(20, 20, 22)[0]
    assert not refused(20, 20, 26)


def test_a_stream_that_is_held_up_neither_blocks_frees_nor_piles_up_their_memory(cuda):
    pairs = [f"async a {12 * MIB} s", "free-async a s"] * 30
    command = ordering("hold s", *pairs[:-1], f"write a {12 * MIB} 2 s", pairs[-1], "done waited s")
    run = check(cuda, [*command, "let-go s"], "--limit=256MiB")
    assert (run["waited"], run.found) == (0, [("overrun", 12 * MIB, 2)])


@pytest.mark.parametrize("server", ["vendor", "pool"])
def test_under_a_cap_a_stream_gets_its_own_freed_memory_without_a_wait(cuda, server):
    command = ordering(
        *("hold s", f"async a {3 * MIB} s", f"write a {3 * MIB} 1 s", "free-async a s"),
        *(f"async b {57 * MIB} s", f"async c {3 * MIB} s", "done waited s", "let-go s"),
    )
    run = check(cuda, command, "--limit=64MiB", f"--async={server}")
    assert (run["c"], run["waited"], run.found) == (OK, 0, [("overrun", 3 * MIB, 1)])


def test_an_overrun_block_that_leaves_the_quarantine_at_once_does_not_taint_others(cuda):
    names, size = [f"a{number}" for number in range(28)], 256 * KIB
    command = ordering(
        *("alloc last 1", "hold s", *(f"async {name} {size} s" for name in names)),
        *(f"write a0 {size} 1 s", *(f"free-async {name} s" for name in names)),
        *("let-go s", "wait s", "free last"),
    )
    assert check(cuda, command, "--limit=64MiB").found == [("overrun", size, 1)]


def test_small_blocks_behind_a_held_stream_are_bounded_too(cuda):
    pairs = ["async a 8 s", "free-async a s"] * 2000
    run = check(cuda, ordering("hold s", *pairs, "let-go s"), code=0)
    assert re.search(r"the quarantine 51\d(\.\d+)? KiB", run.err)


@pytest.mark.parametrize("version", [12000, 13000])
def test_no_guard_is_read_before_its_stream_has_written_it(cuda, version):
    command = ordering("hold s 300", "async a 100 s", "destroy s")
    assert check(cuda, command, code=0, env={"GPUSIM_CUDA_VERSION": version}).faults == []


def test_a_stream_that_never_ends_hides_only_its_own_blocks_and_that_is_said(cuda):
    command = ordering("async a 100 s", "write a 100 1 s", "wait s", "hold t", "async b 100 t")
    run = check(cuda, command)
    assert run.found == [("overrun", 100, 1)] and run.said("1 block on cuda device 0 could not be")


def test_one_lines_leaks_are_reported_for_each_device(cuda):
    run = check(cuda, steps("alloc a 1000", "use 1", "alloc b 50000"), "--leaks")
    assert [leak["bytes"] for leak in run.faults] == [1000, 50000]


def test_a_managed_block_is_attached_by_its_own_size_and_a_bad_array_is_named(cuda):
    program = f"""#include <stdio.h>
        {DRIVER} int cuMemAllocManaged(), cuStreamAttachMemAsync(), cuArrayDestroy();
        int main() {{ {CONTEXT} void* p; cuMemAllocManaged(&p, 1000L, 1);
          printf("whole=%d\\n", cuStreamAttachMemAsync(0L, p, 1000L, 1));
          printf("part=%d\\n", cuStreamAttachMemAsync(0L, p, 999L, 1));
          cuArrayDestroy(&p); }}"""
    run = check(cuda, [build_c(cuda.folder / "app", program, cuda.simulator)])
    assert run.facts == {"whole": OK, "part": INVALID_VALUE}
    assert run.found == [("invalid free", 0, 0)]
    assert cuda.shimmed([cuda.folder / "app"]).said("a double or invalid free")


@pytest.mark.parametrize("hip6", ["hip6"], indirect=True)
def test_hip_attaches_it_by_its_own_size_too(hip6):
    source = """from ctypes import *
hip, pointer, stream = CDLL("libamdhip64.so.6"), c_void_p(), c_void_p()
hip.hipStreamCreate(byref(stream)), hip.hipMallocManaged(byref(pointer), c_size_t(1000), 1)
print([hip.hipStreamAttachMemAsync(stream, pointer, c_size_t(n), 1) for n in (1000, 999)])"""
    env = {"LD_LIBRARY_PATH": DEPS / "hip6/lib"}
    assert check(hip6, [Path(sys.executable), "-c", source], code=0, env=env).out == "[0, 1]\n"


def test_guards_and_quarantine_are_hidden_from_pointer_queries(gpu):
    command = ordering(
        *("alloc a 1000", "find last a 999", "find past a 1000", "free a", "find freed a 0"),
        *("async b 1000 s", "find ordered b 0"),
    )
    run = check(gpu, command, code=0)
    assert (run["last"], run["past"], run["freed"]) == (OK, INVALID_VALUE, INVALID_VALUE)
    assert run["last.size"] == run["ordered.size"] == 1000


@pytest.mark.parametrize(
    "command",
    [
        ["capture", "on-other-device"],
        ordering(
            *("alloc a 999", "alloc kept 5", "capture s 2", "async g 999 s", "set g 1 s"),
            *("free-async g s", "alloc b 999", "free a", "graph graph s", "launch graph s"),
        ),
    ],
    ids=["capture", "graph"],
)
def test_correct_programs_print_the_same(gpu, command):
    assert check(gpu, command, code=0).observed == gpu.native(command).observed


def test_a_process_without_the_shim_reads_guarded_blocks_by_ipc(gpu):
    reader_preload = gpu.environment()["LD_PRELOAD"] or ""
    run = check(gpu, ["processes", "share", "handles", reader_preload], code=0)
    assert [run[f"buffer{i}"] for i in range(4)] == [1, 2, 3, 4]


@pytest.mark.parametrize("scenario", ["free-in-static-destructor", "exit-while-allocating"])
def test_calls_during_the_exit_cause_no_report(cuda, scenario):
    assert check(cuda, ["processes", scenario], code=7).faults == []


@pytest.mark.parametrize("client", ["numba", "cuda_bindings"])
def test_python_clients_run_clean(cuda, client):
    command = run_python(client)
    assert check(cuda, command, code=0).observed == cuda.native(command).observed


def test_ucx_runs_clean(cuda, ucx):  # noqa: F811
    assert_ucx_saw_each_call_once(check(cuda, ucx, code=0))


def test_llama_runs_clean(llama):
    command = llama.completion()
    assert plan(check(llama, command, "--leaks", code=0)) == plan(llama.native(command)) != []


def test_pytorch_runs_clean_and_its_overrun_gets_a_python_line(pytorch):
    (pytorch.folder / "job.py").write_text(
        f"""import ctypes, runpy, torch
runpy.run_path("{script("infer.py")[1]}")
short = torch.empty(1000, device="cuda")
size_t = ctypes.c_size_t
ctypes.CDLL("libcuda.so.1").cuMemsetD8_v2(size_t(short.data_ptr()), 0, size_t(4004))"""
    )
    (fault,) = check(pytorch, [PYTHON, "job.py"], "--leaks").faults
    assert (fault["fault"], fault["allocated_by"][0]["line"]) == ("overrun", 3)


def test_pytorchs_graphs_need_its_cache(pytorch):
    command, small = script("tensors.py"), {"GPUSIM_MEMORY": 512 * MIB}
    assert check(pytorch, command, code=1, env=small).said("--keep-caches")
    run = check(pytorch, command, "--keep-caches", code=0, env=small)
    assert run.observed == pytorch.native(command, small).observed and run["sum_after_replay"] > 0
