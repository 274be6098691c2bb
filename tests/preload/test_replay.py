"""`vramshim replay`: what it predicts is checked by running the recorded program again."""

import os
import random
import re
import shlex

import pytest

import nvml_harness
import traces
import workloads
from harness import CLI, GIB, KIB, MIB, OK, OUT_OF_MEMORY, execute, steps


def record(gpu, command, env=None, **knobs):
    gpu.shimmed(command, env, TRACE="run.trace", **knobs)
    return gpu.folder / "run.trace"


def replay(*arguments, code=0):
    return execute([CLI, "replay", *arguments], code=code)


def program_of(gpu, workload):
    return ["replay", workload.save(gpu.folder / "workload.txt"), 1]


def row(text, flags):
    """Driver calls and hit rate, from the first table."""
    found = re.search(rf"^    {flags}  +([\d,]+) +([\d.]+)%", text, re.MULTILINE)
    assert found, text
    return int(found[1].replace(",", "")), float(found[2])


def measured(run):
    device = run.device()
    hit_rate = device["cache_hits"] * 1000 // device["allocations"] / 10
    return device["driver_allocations"] + device["driver_frees"], hit_rate


def commands(text):
    return re.findall(r"^  vramshim (run .*)$", text, re.MULTILINE)


def paste(gpu, line, env=None):
    """Runs a line that replay printed, as a shell would."""
    pasted = ["bash", "-c", f"{shlex.quote(str(CLI))} {line}"]
    return execute(pasted, gpu.environment(env=env), gpu.folder)


@pytest.mark.parametrize(
    ("gpu", "workload"),
    [
        ("cuda", workloads.training(1, layers=4)),
        ("cuda", workloads.growing_buffer(2, steps=150)),
        ("cuda", workloads.varying_batches(3, batches=30)),
        ("hip", workloads.varying_batches(4, batches=30)),
    ],
    indirect=["gpu"],
    ids=["cuda-training", "cuda-growing", "cuda-batches", "hip-batches"],
)
def test_the_smallest_cap_fits_the_program_and_a_smaller_one_does_not(gpu, workload):
    program = program_of(gpu, workload)
    text = replay(record(gpu, program)).out
    smallest, too_small = re.search(r"that fits: (\w+) \((\w+) does not\)", text).groups()
    (safe,) = re.findall(r"Safe cap: (\w+)", text)
    fitting, failing = (gpu.shimmed(program, LIMIT=cap, code=None) for cap in (smallest, too_small))
    assert (fitting.code, fitting.device()["refusals"]) == (0, 0)
    assert failing.code != 0 and failing.said("refused")
    assert fitting.device()["limit_bytes"] == (int(too_small.removesuffix("MiB")) + 1) * MIB
    safely = gpu.shimmed(program, LIMIT=safe)
    assert safely.device()["limit_bytes"] <= 1.02 * fitting.device()["limit_bytes"] + 4 * MIB


def test_each_row_is_what_the_program_really_does_with_those_flags(cuda):
    program = program_of(cuda, workloads.training(5, layers=4))
    text = replay("--limit", " 2 gb", record(cuda, program, POOL="off")).out
    for flags, knobs in {
        "defaults": {},
        "--cache max": {"CACHE": "max"},
        "--pool arena": {"POOL": "arena"},
        "--pool off": {"POOL": "off"},
    }.items():
        assert row(text, flags) == measured(cuda.shimmed(program, LIMIT="2GiB", **knobs)), flags


def test_the_pool_runs_on_the_recorded_time(cuda):
    """A block that is missed within 2 s of its eviction is kept from then on; later, it is not."""
    pair = f"pairs {512 * MIB} 1"
    calls = []
    for pause in (0, 2100):
        run = cuda.shimmed(steps(pair, f"sleep {pause}", pair, pair), TRACE="run.trace")
        calls.append(row(replay(cuda.folder / "run.trace").out, "defaults"))
        assert calls[-1] == measured(run)
    assert calls[0] != calls[1]


def test_the_arena_is_recommended_for_many_sizes_with_its_price(cuda):
    workload = workloads.Trace()
    for size in range(1, 400):
        workload.alloc(size * KIB)
    text = replay(record(cuda, program_of(cuda, workload))).out
    assert re.search(
        r"Best: --pool arena: \d driver calls instead of 399, holding .*\n.* IPC", text
    )
    assert paste(cuda, commands(text)[0])["1.driver_allocations"] == row(text, "--pool arena")[0]


def test_the_defaults_are_recommended_where_they_serve(any_gpu):
    text = replay(record(any_gpu, steps(f"pairs {4 * MIB} 1000"))).out
    assert "Best: the defaults" in text
    assert commands(text)[0].startswith("run -- ")


def test_no_pool_is_recommended_where_the_cache_only_hoards(cuda):
    shrinking = [f"pairs {size * MIB} 1" for size in (100, 48, 22, 10)]
    assert "Best: --pool off" in replay(record(cuda, steps(shrinking))).out


def test_a_larger_host_cache_is_recommended_for_large_pinned_buffers(cuda):
    program = ["ordering/ordering", *[f"pin h {300 * MIB}", "free h"] * 110]
    text = replay(record(cuda, program, HOST_CACHE="1GiB")).out
    assert "Best for pinned memory: --host-cache 768MiB: 1 driver call instead of 220" in text
    assert commands(text)[0].startswith("run --host-cache 768MiB -- ")


def test_the_cap_for_a_refused_request_grants_it(any_gpu):
    sizes = {"a": 40 * MIB, "b": 100 * MIB, "absurd": 1000 * GIB}
    script = steps([f"alloc {name} {size}" for name, size in sizes.items()])
    text = replay(record(any_gpu, script, LIMIT="64MiB")).out
    assert "Smallest cap that fits what was granted: 40MiB" in text
    assert "Refused requests: 2. What the program would have done next is unknown" in text
    assert re.search("To grant 100 MiB at .* takes a cap of 142MiB", text)
    assert "No cap would grant 1000 GiB" in text
    assert "does not show" not in text
    (line,) = commands(text)
    run = paste(any_gpu, line)
    assert "--limit 142MiB" in line
    assert (run["a"], run["b"], run["absurd"]) == (OK, OK, OUT_OF_MEMORY)


def test_a_refusal_that_the_trace_cannot_account_for_is_said_to_be_so(any_gpu):
    script = steps(f"alloc a {MIB}", f"alloc b {40 * MIB}")
    text = replay(record(any_gpu, script, LIMIT="64MiB", OVERHEAD="32MiB")).out
    assert "The recorded cap also held what a trace does not show" in text


def test_a_refusal_by_the_driver_is_not_blamed_on_a_cap(cuda):
    script = steps(f"fail cuMemAlloc_v2 100 {OUT_OF_MEMORY}", f"alloc a {8 * MIB}")
    text = replay(record(cuda, script)).out
    assert re.search("The driver refused 8 MiB at .*, not a cap", text)
    assert not any("--limit" in line for line in commands(text))


def crafted(folder, *records):
    """A trace of one allocation, and then the records."""
    start = [(traces.PROCESS, 1, 0, 0, 0, "", 0), (traces.DEVICE, "cuda", 1, "", "", 4 * GIB)]
    content = traces.encode(*start, (traces.ALLOCATION, 0, 0, 0, MIB, 0), *records)
    (folder / "crafted.trace").write_bytes(content)
    return folder / "crafted.trace"


def test_no_cap_is_advised_after_a_refusal_without_a_size(tmp_path):
    text = replay(crafted(tmp_path, (traces.REFUSAL, 0, 0, 0, 0, 0, 0, 0))).out
    assert "The driver had no memory for a module" in text
    assert not any("--limit" in line for line in commands(text))


@pytest.mark.parametrize("package", ["torch", "jax", "numba"])
def test_a_frameworks_cache_that_record_switches_off_is_mentioned(tmp_path, package):
    frame = (traces.PYTHON_FRAME, f"/env/site-packages/{package}/x.py", "f", 1)
    text = replay(crafted(tmp_path, frame)).out
    assert ("--keep-caches" in text) == (package == "jax")
    assert ("Smallest cap" in text) == (package != "torch")


def test_each_device_gets_its_own_cap(cuda):
    two = {"GPUSIM_DEVICES": 2}
    script = steps(f"alloc a {20 * MIB}", "use 1", f"alloc b {300 * MIB}")
    text = replay(record(cuda, script, two)).out
    assert re.findall(r"that fits: (\w+)", text) == ["20MiB", "300MiB"]
    assert "--limit 0=21MiB,1=304MiB" in commands(text)[-1]
    run = paste(cuda, commands(text)[-1], two)
    assert (run["a"], run["b"]) == (OK, OK)


def test_streams_and_the_kinds_that_are_never_pooled(cuda):
    size = 8 * MIB
    cycle = [
        *(f"async a {size} s", "free-async a s", f"managed m {size}", "free m"),
        *("pitched p 1000 1000", "free p", f"pin h {size}", "free h"),
    ]
    program = ["ordering/ordering", "stream s", *cycle * 5]
    text = replay(record(cuda, program)).out
    assert "Up to 8 MiB came from the vendor's own pool" in text
    assert "cuda pinned host memory" in text
    assert row(text, "defaults") == measured(cuda.shimmed(program))
    served_by_us = cuda.shimmed(program, ASYNC="pool", TRACE="ours.trace")
    assert row(text, "--async pool") == measured(served_by_us)
    assert all("--async pool" in line for line in commands(replay(cuda.folder / "ours.trace").out))


def test_a_limit_that_nothing_fits(any_gpu):
    text = replay("--limit", "16M", record(any_gpu, steps(f"alloc a {32 * MIB}"))).out
    assert re.search("defaults +does not fit", text)
    assert "No setting fits" in text
    assert [line.split(" -- ")[0] for line in commands(text)] == ["run --per-process --limit 33MiB"]


def test_the_command_line_keeps_each_word_and_obeys_none(any_gpu):
    names = ["it's;$(id)*", "\x1b[2J\n'\\n", os.fsdecode(b"\t\xff")]
    trace = record(any_gpu, steps("alloc a 4096", [f"create {name}" for name in names]))
    for name in names:
        (any_gpu.folder / name).unlink()
    text = replay(trace).out
    assert "\x1b" not in text
    paste(any_gpu, commands(text)[0])
    assert all((any_gpu.folder / name).exists() for name in names)


def test_a_trace_that_stops_early_is_replayed_with_a_warning(any_gpu):
    text = replay(record(any_gpu, steps(f"alloc a {8 * MIB}", "_exit 0"))).out
    assert "stops before the program's end" in text
    assert "that fits: 8MiB" in text


def test_bad_input_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("not a trace\n" * 100)
    assert "notes.txt" in replay(tmp_path / "notes.txt", code=2).err
    assert "absent.trace" in replay(tmp_path / "absent.trace", code=2).err
    assert "--limit '8 gigs' is not valid" in replay("--limit", "8 gigs", "x", code=2).err


def test_odd_traces_are_replayed_or_refused(tmp_path):
    """Well-formed records that no program would make: any kind, size, address and order."""
    rng, path = random.Random(1), tmp_path / "odd.trace"
    for number in range(12):
        index = rng.choice([0, 1])  # pinned memory, or device 0
        total = rng.choice([0, MIB, 4 * GIB, 2**64 - 1])
        records = [
            (traces.PROCESS, 1, 0, 0, 0, "", 0),
            (traces.DEVICE, rng.choice(["cuda", "hip", "?"]), index, "", "", total),
        ]
        sizes = [0, 1, MIB + 1, 3 * GIB, 2**64 - 1 if number == 0 else 7]
        for _ in range(300):
            what = rng.choice([traces.ALLOCATION, traces.FREE, traces.FREE])
            kind, gap = rng.randrange(10), rng.choice([0, 10**10])
            records.append((what, kind, gap, 0, rng.choice(sizes), 0))
        path.write_bytes(traces.encode(*records))
        run = replay(path, code=2 if number == 0 else 0)
        assert "more live at once" in run.err if number == 0 else "Best" in run.out


ASKED = "asked how much memory is free"


@pytest.mark.parametrize(
    ("script", "warns"),
    [
        (["info first", f"alloc a {MIB}"], True),
        ([f"alloc a {MIB}", "info between", f"alloc b {MIB}"], True),
        ([f"alloc a {MIB}", "info last", "free a"], False),
        ([f"alloc a {MIB}"], False),
    ],
)
def test_the_advice_warns_of_a_program_that_may_size_itself(gpu, script, warns):
    text = replay(record(gpu, steps(script))).out
    assert (ASKED in text, "least memory that is safe" in text) == (warns, not warns)


@pytest.mark.parametrize(("first", "warns"), [(["nvml before"], True), ([], False)])
def test_a_question_to_nvml_counts_too_but_not_our_own(cuda, first, warns):
    command = nvml_harness.script(*first, "start", "alloc a 100")
    trace = record(cuda, command, nvml_harness.machine(cuda), OVERHEAD="measure")
    assert (ASKED in replay(trace).out) == warns


@pytest.mark.parametrize("overlaps", [True, False])
def test_a_job_is_replayed_on_one_clock_and_gets_one_cap_that_fits(cuda, overlaps):
    first, second = (
        shlex.join(map(str, cuda.argv(steps(f"alloc a {size * MIB}", *more))))
        for size, more in [(100, ["create one", "await two"]), (200, ["create two"])]
    )
    job = f"{first} & until [ -e one ]; do sleep 0.01; done; {second}; wait"
    if not overlaps:
        job = f"touch two; {first}; sleep 0.01; {second}"
    cuda.native([CLI, "record", "-o", "job.trace", "--", "sh", "-c", job])
    text = replay(*cuda.folder.glob("*.trace")).out
    assert "One job of 2 processes" in text and text.count("Best:") == 1
    assert re.findall(r"overlapped: (\w+)", text) == ["300MiB" if overlaps else "200MiB"]
    (line,) = [line for line in commands(text) if "--limit" in line]
    assert line == "run --limit 304MiB -- JOB"
    for name in "one", "two":
        (cuda.folder / name).unlink()
    assert not paste(cuda, line.replace("JOB", f"sh -c {shlex.quote(job)}")).said("refused")
