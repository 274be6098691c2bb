"""The profiler inside the real CUDA build of PyTorch, with its cache on."""

import json
import re
import textwrap

import pytest

from applications import PYTHON, SCRIPTS, script
from harness import CLI, GIB, MIB, build_c, execute
from reports import changes, diff, holders, part, report, report_json, rows
from test_pytorch import ALLOCATORS

PRELUDE = """\
import time, torch
def tensor(mib, **more): return torch.empty(int(mib * 2**18), device="cuda", **more)
"""


def record(pytorch, source, *flags, allocator="native", code=0):
    """Runs the source as job.py. `run.at(TEXT)` is the frame of the line that has that text."""
    source = PRELUDE + textwrap.dedent(source)
    (pytorch.folder / "job.py").write_text(source)
    env = {"PYTORCH_CUDA_ALLOC_CONF": ALLOCATORS[allocator]}
    run = pytorch.vramshim(["record", "-o", "t", *flags], [PYTHON, "job.py"], env, code)
    run.at = lambda text: f"job.py:{source[: source.index(text)].count(chr(10)) + 1}"
    run.text = report("t", cwd=pytorch.folder).out
    run.memory = report_json("t", cwd=pytorch.folder)["memories"][0]
    return run


def owners(text, title):
    """The innermost line outside the prelude, for each row."""
    return {
        next(frame for frame in row.frames if not frame.startswith("tensor ")).split()[1]: row.size
        for row in rows(text, title)
    }


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_tensors_go_to_their_lines_and_gradients_to_the_call_of_backward(pytorch, allocator):
    source = """
        tensor(90)  # grows the cache, and holds nothing
        weights = tensor(40, requires_grad=True)
        result = weights * 2
        seed = tensor(40)
        other = tensor(1)
        result.backward(seed)
        print(f"peak={torch.cuda.max_memory_allocated()}")
        del weights, result, seed, other
        time.sleep(0.2)
    """
    run = record(pytorch, source, allocator=allocator)
    assert run.memory["peak_suballocated_bytes"] == run["peak"] == 161 * MIB
    held = ["weights =", "result =", "seed =", "result.backward"]
    expected = {run.at(line): "40 MiB" for line in held} | {run.at("other ="): "1 MiB"}
    assert owners(run.text, "Held at the peak") == expected
    assert "161 MiB in live tensors" in part(run.text, "Peak")
    assert "MulBackward0::apply" in report("t", "--libraries", cwd=pytorch.folder).out
    assert "Leaked" not in run.text and not run.said("never freed")
    assert len(run.err.splitlines()) < 12 and len(run.text.splitlines()) < 16


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_recording_changes_nothing_that_the_script_sees(pytorch, allocator):
    env = {"PYTORCH_CUDA_ALLOC_CONF": ALLOCATORS[allocator]}
    plain, recorded = (
        pytorch.vramshim([command, "--limit=512MiB"], script("tensors.py"), env)
        for command in ("run", "record")
    )
    assert recorded.observed == plain.observed
    text = report(*pytorch.folder.glob("*.trace")).out
    assert "Out of memory" not in text
    assert "too many live tensors" in part(text, "Recovered from a refusal")


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_tensor_that_is_made_in_a_graph_counts(pytorch, allocator):
    source = """
        kept, graph = tensor(1), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            tensor(20)
            output = tensor(100)
        graph.replay()
    """
    run = record(pytorch, source, allocator=allocator)
    assert run.memory["peak_suballocated_bytes"] // MIB == 101
    assert owners(run.text, "Held at the peak")[run.at("output =")] == "100 MiB"


def test_pytorchs_own_profiler_still_gets_its_events(pytorch):
    source = """
        from torch.profiler import profile, ProfilerActivity
        tensor(1)
        with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
            tensor(3), torch.empty(100)
            try: tensor(8192)
            except torch.OutOfMemoryError: pass
        for event in profiler.profiler.kineto_results.events():
            if event.name().startswith("["): print(event.name(), event.nbytes())
    """
    recorded = record(pytorch, source).observed
    assert f"[memory] {3 * MIB}" in recorded and any("OutOfMemory" in line for line in recorded)
    assert pytorch.same([PYTHON, "job.py"]).observed == recorded


def test_backward_gets_a_line_only_while_exactly_one_caller_waits(pytorch):
    source = """
        import threading
        from torch.utils.checkpoint import checkpoint
        def backward_with(hook):
            result = tensor(1, requires_grad=True) * 2
            result.register_hook(hook)
            return lambda: result.backward(result.detach())
        try: backward_with(lambda _: 1 / 0)()
        except ZeroDivisionError: print("raised=1")
        weights = tensor(16, requires_grad=True)
        result = checkpoint(torch.sin, weights, use_reentrant=True)
        result.backward(result.detach())  # after a pass that threw
        shared = tensor(64, requires_grad=True)
        both = shared * 2
        both.register_hook(lambda _: other.start() or time.sleep(0.5))
        other = threading.Thread(target=backward_with(lambda _: None))
        both.backward(both.detach())  # beside another caller
        other.join()
        time.sleep(0.2)
    """
    run = record(pytorch, source)
    held = rows(report("t", "--top=all", cwd=pytorch.folder).out, "Held at the peak")
    assert run["raised"] == 1
    assert ("16 MiB", f"<module>  {run.at('result.backward(result.detach())  #')}") in [
        (row.size, row.frames[0]) for row in held
    ]
    # The second caller's own gradient has a line only if the first has returned by then.
    assert [row.size for row in held if "job.py" not in row.frames[0]] in (["64 MiB"], ["65 MiB"])


FRAGMENTS = """
    segments = [tensor(60) for _ in range(4)]
    del segments
    held = [(tensor(30), tensor(30)) for _ in range(4)]
    held = [first for first, _ in held]
    tensor(64)
"""
OUTSIDE = """
    import ctypes
    held, pointer = tensor(40), ctypes.c_void_p()
    ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2(ctypes.byref(pointer), ctypes.c_size_t(200 << 20))
    tensor(64)
"""
TOO_MANY = """
    held = [tensor(100) for _ in range(2)]
    tensor(64)
"""
OWN_LIMIT = """
    torch.cuda.set_per_process_memory_fraction(0.5)
    held = tensor(100)
    tensor(64)
"""


@pytest.mark.parametrize(
    ("source", "cause", "said"),
    [
        (
            FRAGMENTS,
            "fragmentation",
            "120 MiB in live tensors, 120 MiB idle in PyTorch's cache, 0 B",
        ),
        (OUTSIDE, "outside", "memory outside PyTorch: 200 MiB in this process"),
        (TOO_MANY, "too_many_live", "too many live tensors: with this one they take 264 MiB"),
        (OWN_LIMIT, "too_many_live", "PyTorch has a limit of its own"),
    ],
    ids=["fragments", "outside", "too many", "own limit"],
)
def test_running_out_of_memory_is_put_down_to_its_cause(pytorch, source, cause, said):
    run = record(pytorch, source, "--limit=256MiB", code=1)
    assert "torch.OutOfMemoryError" in run.err
    assert (run.memory["out_of_memory"], run.memory["last_refusal"]["cause"]) == (True, cause)
    for text in part(run.text, "Out of memory"), "\n".join(run.messages):
        assert said in text and run.at("tensor(64)") in text and "c10" not in text
        assert ("expandable_segments:True" in text) == (cause == "fragmentation")
    assert len(run.said("refused 64 MiB")) == 1


def test_the_setting_that_is_advised_for_fragmentation_helps(pytorch):
    run = record(pytorch, FRAGMENTS, "--limit=256MiB", allocator="expandable")
    assert run.memory["refusals"] == 0


def test_a_refusal_that_pytorch_mends_is_no_failure_and_replay_claims_no_smallest_cap(pytorch):
    run = record(pytorch, "tensor(150), None\nkept = tensor(200)", "--limit=256MiB")
    assert not run.said("refused") and "refus" not in run.text
    assert "PyTorch made room by emptying its cache, 1 time" in run.text

    record(pytorch, "tensor(150), None\nkept = tensor(200)")
    advice = execute([CLI, "replay", pytorch.folder / "t"]).out
    assert "Smallest cap" not in advice and "it needs 200 MiB" in advice


@pytest.mark.parametrize("allocator", ["native", "expandable"])
def test_top_shows_pytorchs_idle_cache_with_no_stacks(pytorch, allocator):
    source = f"""if True:
        import ctypes, json, os, subprocess, torch
        def top(*flags):
            command = ["{CLI}", "top", *flags, os.environ["VRAMSHIM_GROUP"]]
            return subprocess.run(command, capture_output=True, text=True).stdout
        def show(name):
            member = json.loads(top("--json"))["groups"][0]["devices"][0]["members"][0]
            idle = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
            print(f"{{name}}={{member['suballocator_idle_bytes']}}\\n{{name}}.true={{idle}}")
        kept = torch.empty(40 << 20, dtype=torch.uint8, device="cuda")
        other = ctypes.c_void_p()
        ctypes.CDLL("libcuda.so.1").cuMemAlloc_v2(ctypes.byref(other), ctypes.c_size_t(200 << 20))
        for turn in "first", "again":
            torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
            show(f"{{turn}}.freed")
            print(top("--once"))
            torch.cuda.empty_cache()
            show(f"{{turn}}.emptied")
        if os.fork() == 0:
            del kept
            os._exit(0)
        print(f"child={{os.wait()[1]}}")
    """
    env = {"PYTORCH_CUDA_ALLOC_CONF": ALLOCATORS[allocator]}
    run = pytorch.vramshim(["run", "--limit=1GiB"], [PYTHON, "-c", source], env)
    for turn in "first", "again":
        assert run[f"{turn}.freed"] == run[f"{turn}.freed.true"] >= 100 * MIB
        assert run[f"{turn}.emptied"] == run[f"{turn}.emptied.true"] < 21 * MIB
    assert re.search(r"IN USE +UNUSED", run.out) and "idle in the programs' own caches" in run.out
    assert run["child"] == 0


def test_a_version_whose_hooks_are_unknown_is_named_once_and_its_segments_recorded(cuda):
    cache = "_ZN3c1022DeviceCachingAllocator5allocEv"
    source = (
        f"int cuMemAlloc_v2(); int {cache}() {{ void* p; return cuMemAlloc_v2(&p, 1L << 21); }}"
    )
    library = build_c(cuda.folder / "libc10_cuda.so", source, cuda.simulator)
    program = f"""if True:
        from ctypes import *
        cuda, context = CDLL("libcuda.so.1"), c_void_p()
        cuda.cuInit(0), cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
        cuda.cuCtxSetCurrent(context)
        for _ in "abc": CDLL("{library}").{cache}()
    """
    run = cuda.shimmed([PYTHON, "-c", program], STACKS="on", TRACE="t")
    assert len(run.said("this version of PyTorch")) == 1
    assert holders(report(cuda.folder / "t").out, "Held at the peak") == {"<module>": "6 MiB"}


def test_nvtx_ranges_become_phases_that_perfettos_schema_reads(pytorch):
    source = """
        import nvtx
        with torch.cuda.nvtx.range("whole"):
            kept = tensor(10)
            loading = torch.cuda.nvtx.range_start("load")
            for _ in range(3):
                with torch.cuda.nvtx.range("step"):
                    if loading: loading = torch.cuda.nvtx.range_end(loading)
                    tensor(30)
            with nvtx.annotate("évaluer", domain="mine"): tensor(20)
    """
    run = record(pytorch, source)
    phases = {each["name"]: (each["count"], each["peak_bytes"]) for each in run.memory["phases"]}
    expected = {"whole": (1, 40), "step": (3, 40), "mine: évaluer": (1, 30), "load": (1, 10)}
    assert phases == {name: (count, mib * MIB) for name, (count, mib) in expected.items()}
    assert re.search(r"^  step +40 MiB +3 ", part(run.text, "Phases"), re.M)

    report("t", "--perfetto", "t.pftrace", cwd=pytorch.folder)
    decode = """if True:
        from google.protobuf import json_format
        from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
        trace = Trace.FromString(data := open("t.pftrace", "rb").read())
        trace.DiscardUnknownFields()
        assert trace.ByteSize() == len(data)
        print(json_format.MessageToJson(trace))
    """
    packets = json.loads(pytorch.native([PYTHON, "-c", decode]).out)["packet"]
    tracks = {
        p["trackDescriptor"]["uuid"]: p["trackDescriptor"]
        for p in packets
        if "trackDescriptor" in p
    }
    slices, values, stacks = [], {}, {}
    for packet in filter(lambda packet: "trackEvent" in packet, packets):
        event, time = packet["trackEvent"], int(packet["timestamp"])
        track = tracks[event["trackUuid"]]
        assert "process" in tracks[track["parentUuid"]]
        if event["type"] == "TYPE_COUNTER":
            assert track["counter"]["unit"] == "UNIT_SIZE_BYTES"
            values.setdefault(track["name"], []).append(int(event["counterValue"]))
        elif event["type"] == "TYPE_SLICE_BEGIN":
            stacks.setdefault(track["uuid"], []).append((event["name"], time))
        else:
            slices.append((*stacks[track["uuid"]].pop(), time))
    assert max(values["cuda device 0: tensors"]) == 40 * MIB
    for phase in run.memory["phases"]:
        lengths = [end - begin for name, begin, end in slices if name == phase["name"]]
        assert (len(lengths), sum(lengths)) == (phase["count"], round(phase["seconds"] * 1e9))


# The examples of docs/fitting.md and docs/profiling.md.


def line_of(name, text):
    source = (SCRIPTS / name).read_text()
    return f"{name}:{source[: source.rindex(text)].count(chr(10)) + 1}"


def test_hunt_a_training_loop_that_keeps_its_losses_with_their_graphs(pytorch):
    words = ["record", "--limit=768MiB", "-o", "t"]
    died = pytorch.vramshim(words, script("keep_losses.py"), code=1)
    text, culprit = (
        report(pytorch.folder / "t", cwd=SCRIPTS).out,
        line_of("keep_losses.py", "loss ="),
    )
    assert "too many live tensors" in part(text, "Out of memory")
    assert rows(text, "Held at the failure")[0].frames[0] == f"validate  {culprit}"
    assert culprit in died.err.split("held by")[1].splitlines()[2]

    mended = pytorch.vramshim(words, script("keep_losses.py", "--mended"))
    text = report(pytorch.folder / "t", "--max-leak=0").out
    assert re.findall(r"^(?!\s|==)\w+", text, re.M)[-2:] == ["Peak", "Held"] and "Grew" not in text
    memory = report_json(pytorch.folder / "t")["memories"][0]
    assert memory["peak_suballocated_bytes"] == mended["peak_of_tensors"]


def test_hunt_a_service_that_leaks_slowly_and_frees_everything_at_exit(pytorch):
    pytorch.vramshim(["record", "--limit=1GiB", "-o", "t"], script("service.py"))
    text = report(pytorch.folder / "t", cwd=SCRIPTS).out
    (grew,) = rows(text, "Grew")
    assert grew.frames[0] == f"answer  {line_of('service.py', 'state =')}"
    assert "the cap of 1 GiB is reached at" in part(text, "Grew") and "Leaked" not in text
    memory = report_json(pytorch.folder / "t")["memories"][0]
    minutes = (memory["full_at_seconds"] - memory["peak"]["seconds"]) / 60
    room = GIB - memory["peak"]["live_bytes"]
    assert minutes * memory["total"]["growth_bytes_per_minute"] == pytest.approx(room, rel=0.01)


def test_hunt_a_regression_that_diff_catches_although_lines_have_moved(pytorch):
    source = (SCRIPTS / "infer.py").read_text()
    changed = source.replace("logits[:, -1].softmax(-1)", "logits.softmax(-1)[:, -1]")
    changed = changed.replace("config =", "# Two lines more.\n\nconfig =")
    for name, text in ("old", source), ("new", changed):
        (pytorch.folder / "infer.py").write_text(text)
        pytorch.vramshim(["record", "-o", name], [PYTHON, "infer.py"])
    run = diff("old", "new", "--max-increase=5%", cwd=pytorch.folder, code=3)
    assert changes(run.out)[0] == ("+32 MiB", "predict  infer.py:17")
    assert "infer.py:11" not in run.out, "the weights are the same"
    assert changes(run.err)[0] == changes(run.out)[0]
