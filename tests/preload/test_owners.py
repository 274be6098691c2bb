"""Naming the right owner: in other languages, hosts and allocators, and at the fatal refusal."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from harness import (
    CLI,
    CONTEXT,
    DEPS,
    DRIVER,
    GIB,
    INVALID_VALUE,
    MIB,
    ROOT,
    build_c,
    execute,
    steps,
)
from reports import holders, part, report, report_json, rows

PYTHON = Path(sys.executable)
C_START = """
    int cuInit(), cuDevicePrimaryCtxRetain(), cuCtxSetCurrent(), cuMemAlloc_v2();
    void* start(void) {
      void* context;
      cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context);
      cuMemAlloc_v2(&context, 1L << 20);
      return context;
    }
"""


def record(gpu, *command, code=0):
    """The run, and the frames of each holder at the peak."""
    run = gpu.native([CLI, "record", "-o", "t", "--", *command], code=code)
    text = report("t", cwd=gpu.folder).out
    return run, [row.frames for row in rows(text, "Held at the peak")]


@pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]], ids=["usual", "v0"])
@pytest.mark.parametrize("debug", ["-g", "-Cdebuginfo=0"])
def test_rusts_names_are_readable_and_its_library_is_not_the_users(cuda, mangling, debug):
    rustc = shutil.which("rustc") or pytest.skip("rustc is not installed")
    link = f"-Clink-arg={cuda.simulator}"
    execute([rustc, debug, *mangling, link, ROOT / "tests/hunt/leaky.rs"], cwd=cuda.folder)
    run, (frames,) = record(cuda, cuda.folder / "leaky")
    names = ["leaky::Buffer::take", "leaky::main::{{closure}}", "leaky::main"]
    assert [frame.split()[0].replace("{closure#0}", "{{closure}}") for frame in frames] == names
    assert ("leaky.rs:" in frames[0]) == (debug == "-g")
    assert debug != "-g" or "Note" not in report(cuda.folder / "t").out
    assert "leaky::Buffer::take" in run.err and "core::" not in run.err and "std::" not in run.err


@pytest.mark.parametrize(
    "name", ["python", "python-host", "ld", "libc.so.demo", "libmpi_test", "site-packages/app"]
)
def test_a_program_is_the_users_whatever_it_is_called(cuda, name):
    program = build_c(
        cuda.folder / "app", C_START + "int main() { start(); }", "-g", cuda.simulator
    )
    (cuda.folder / name).parent.mkdir(exist_ok=True)
    run, (frames,) = record(cuda, program.rename(cuda.folder / name))
    assert frames[0].startswith("start ") and run.said("  start at ")
    assert all(frame["own"] for frame in report_json(cuda.folder / "t")["frames"])


@pytest.mark.parametrize("name", ["libc-utils.so", "libcuda-helpers.so", "ld-solver.so"])
def test_a_library_is_the_users_whatever_it_is_called(cuda, name):
    library = build_c(cuda.folder / name, C_START, "-g", cuda.simulator)
    program = build_c(
        cuda.folder / "app", "void start(); int main() { start(); }", library, cuda.simulator
    )
    assert record(cuda, program)[1][0][0].startswith("start ")


@pytest.mark.parametrize("scope", ["RTLD_GLOBAL", "RTLD_LOCAL"])
def test_a_host_that_loads_python_after_its_first_allocation_gets_python_lines(cuda, scope):
    home = DEPS / "python3.9"
    if not home.exists():
        pytest.skip("Python 3.9 is not in .deps; scripts/setup installs it")
    # A local libpython cannot import ctypes, so the host lends a function of its own.
    (cuda.folder / "plugin.py").write_text("def load():\n    take()\n\n\nload()\n")
    source = f"""#include <dlfcn.h>
        {C_START}
        void* python;
        #define CALL(name, ...) ((void* (*)())dlsym(python, #name))(__VA_ARGS__)
        void* take() {{ void* p; cuMemAlloc_v2(&p, 4L << 20); return CALL(PyLong_FromLong, 0L); }}
        int main() {{
          static struct {{ const char* name; void* function; long flags; void* doc; }} method =
              {{"take", take, 4}};
          start();
          python = dlopen("{home}/lib/libpython3.9.so", RTLD_NOW | {scope});
          CALL(Py_Initialize);
          CALL(PyObject_SetAttrString, CALL(PyImport_AddModule, "__main__"), "take",
               CALL(PyCFunction_NewEx, &method, 0L, 0L));
          CALL(PyRun_SimpleString, "exec(compile(open('plugin.py').read(), 'plugin.py', 'exec'))");
        }}"""
    host = build_c(cuda.folder / "host", source, "-g", cuda.simulator)
    _, (frames, _) = record(cuda, "env", f"PYTHONHOME={home}", host)
    assert frames[1:] == ["load  plugin.py:2", "<module>  plugin.py:5"]


def test_a_notebooks_frames_are_shown_as_cell_and_line(cuda):
    cells = [
        DRIVER + CONTEXT,
        "def take(size):\n    cuda.cuMemAlloc_v2(byref(out), c_size_t(size))",
        "pass",
        "a = 1\nb = 2\ntake(8 << 20)",
    ]
    notebook = f"""if True:
        from ipykernel.inprocess.manager import InProcessKernelManager
        kernel = InProcessKernelManager()
        kernel.start_kernel()
        for cell in {cells}: kernel.kernel.shell.run_cell(cell, store_history=True).raise_error()
    """
    run, (frames,) = record(cuda, "env", f"IPYTHONDIR={cuda.folder}", PYTHON, "-c", notebook)
    assert frames[:2] == ["take  Cell In[2], line 2", "<module>  Cell In[4], line 3"]
    assert run.said("take at Cell In[2], line 2")


TAKE = f"""{DRIVER}{CONTEXT}
    import os, sys
    def take(mib):
        pointer = c_void_p()
        cuda.cuMemAlloc_v2(byref(pointer), c_size_t(mib << 20))
        return pointer
"""


@pytest.mark.parametrize(
    ("probes", "ending", "code"), [(1, "os.abort()", -6), (50, "kept = None; sys.exit(1)", 1)]
)
def test_the_refusal_that_a_program_dies_of_is_explained(cuda, probes, ending, code):
    source = f"""{TAKE}
    for probe in range({probes}):
        exec(compile("take(2000), take(1)", f"probe{{probe}}", "exec"))
    def hog(): return take(900)
    def victim(): take(200)
    kept = hog()
    victim()
    cuda.cuMemFree_v2(kept); {ending}"""
    run = cuda.shimmed([PYTHON, "-c", source], STACKS="on", LIMIT="1GiB", code=code)
    asker, held = run.err.split("refused 200 MiB")[1].split("held by")
    assert "victim at" in asker and "900 MiB in 1 allocation" in held and "hog at" in held
    assert len(run.said("refused ")) <= 4


def test_a_refusal_in_a_group_names_the_processes_that_hold_the_memory(any_gpu):
    def command(*script):
        return " ".join(f"'{word}'" for word in any_gpu.argv(steps(*script)))

    holder = command(f"alloc a {700 * MIB}", "create held", "await done")
    asker = command("await held", f"alloc b {400 * MIB}", "create done")
    job = f"{holder} & echo holder=$!; {asker}; wait"
    run = any_gpu.native([CLI, "run", "--limit=1GiB", "--", "sh", "-c", job])
    assert run.said(f"other members    700 MiB in pid {run['holder']}: ")


SUBALLOCATOR = f"""{TAKE}
    api, heap = CDLL(None), c_void_p()
    def piece(name, *more): return getattr(api, f"vramshim_piece_{{name}}")(heap, *more)
    def cut(base, offset, mib):
        return piece("allocated", c_void_p(base.value + (offset << 20)), c_size_t(mib << 20))
    def grow(mib):
        api.vramshim_segments_begin(heap)
        segment = take(mib)
        api.vramshim_segments_end(heap)
        return segment
    def weights(): cut(segment, 0, 100)
    def outside(): take(20)
    def victim(): grow(600), piece("refused", c_size_t(400 << 20))
    cuda.cuMemFree_v2(take(500))  # so that the segment is a hit
    print(f"no_name={{api.vramshim_suballocator_open(0, 0, None, byref(heap))}}")
    print(f"no_handle={{piece('allocated', c_void_p(8), c_size_t(8))}}")
    api.vramshim_suballocator_open(0, 0, b"my heap", byref(heap))
    print(f"no_begin={{api.vramshim_segments_end(heap)}}")
    segment = grow(500)
    weights(), outside(), cut(segment, 200, 50)
    print(f"twice={{cut(segment, 200, 50)}}\\nunknown={{piece('freed', c_void_p(8))}}")
    piece("freed", c_void_p(segment.value + (200 << 20)))
    victim()
"""


@pytest.mark.parametrize(
    "profiled", [{}, {"STACKS": "on", "TRACE": "t"}], ids=["plain", "profiled"]
)
def test_any_suballocator_can_report_its_pieces(cuda, profiled):
    run = cuda.shimmed([PYTHON, "-c", SUBALLOCATOR], LIMIT="1GiB", **profiled)
    assert set(run.facts.values()) == {INVALID_VALUE} and len(run.facts) == 5
    device = run.device()
    assert (device["suballocated_bytes"], device["suballocator_idle_bytes"]) == (
        100 * MIB,
        400 * MIB,
    )
    split = "100 MiB in live pieces, 400 MiB idle in my heap's cache, 20 MiB outside my heap"
    assert run.said(split) and run.said("fragmentation") and not run.said("expandable")
    assert len(run.said("refused ")) == len(run.said("refused 400 MiB")) == 1
    if profiled:
        text = report(cuda.folder / "t").out
        assert split in part(text, "Out of memory") and "from victim" in text
        held = rows(text, "Held at the failure")
        assert [(row.size, row.frames[-1].split()[0]) for row in held] == [
            ("100 MiB", "weights"),
            ("20 MiB", "<module>"),
        ]


def test_roctx_ranges_become_phases_and_still_reach_their_library(hip):
    roctx = """int depth;
        int roctxRangePushA(const char* name) { return depth++; }
        int roctxRangePop(void) { return --depth; }
        long roctxRangeStartA(const char* name) { return 77; }
        void roctxRangeStop(long range) { depth = range; }"""
    library = build_c(hip.folder / "libroctx64.so.4", roctx)
    source = """#include <stdio.h>
        extern int depth;
        int roctxRangePushA(), roctxRangePop(), hipMalloc(), hipFree();
        long roctxRangeStartA();
        void roctxRangeStop();
        void use(long mib) { void* p; hipMalloc(&p, mib << 20), hipFree(p); }
        int main() {
          roctxRangePushA("outer"), use(8);
          printf("pushed=%d\\n", roctxRangePushA("inner"));
          long range = roctxRangeStartA("across");
          use(2), printf("popped=%d\\n", roctxRangePop());
          use(4), roctxRangeStop(range), use(6);
          printf("depth=%d\\n", depth);
        }"""
    runtime = re.search(r"=> (\S+/libamdhip64\S+)", execute(["ldd", hip.program("steps")]).out)[1]
    flags = [library, runtime, f"-Wl,-rpath,{Path(runtime).parent},--allow-shlib-undefined"]
    program = hip.able_to_load_runtime(build_c(hip.folder / "bin/app", source, *flags))
    assert hip.same([program], TRACE="t").facts == {"pushed": 1, "popped": 1, "depth": 77}
    phases = report_json(hip.folder / "t")["memories"][0]["phases"]
    assert [(each["name"], each["peak_bytes"] // MIB) for each in phases] == [
        ("outer", 8),
        ("across", 4),
        ("inner", 2),
    ]


def test_what_the_first_release_wrote_opens_whole():
    stored = ROOT / "tests/trace"
    trace, statistics = stored / "python-by-0.1.0.trace", stored / "python-by-0.1.0.json"
    text = report(trace).out
    assert "the cap refused 2 GiB" in part(text, "Out of memory")
    assert holders(text, "Held at the failure") == {"weights": "64 MiB", "leak": "3 MiB"}
    assert holders(text, "Leaked") == {"leak": "3 MiB"}
    assert "python" not in report(trace, "--libraries").out.split("==")[2]
    assert "as before" in execute([CLI, "diff", trace, trace]).out
    assert "Smallest cap that fits what was granted: 67MiB" in execute([CLI, "replay", trace]).out
    (memory,) = report_json(statistics)["statistics"][0]["memories"]
    assert (memory["peak_used_bytes"], memory["limit_bytes"], memory["refusals"]) == (
        67 * MIB,
        GIB,
        1,
    )
