"""scripts/demo and scripts/gpu-check, on the simulated devices."""

import re
import sys
import time
from pathlib import Path

import pytest

from gpu_check import plan, verdicts
from gpu_check.build import find_nvcc
from gpu_check.report import Report
from gpu_check.runner import Run, Runner
from harness import BUILD, ROOT, SHIM, Platform, execute

# -S hides the site packages: it must need only the standard library.
GPU_CHECK = [Path(sys.executable), "-S", ROOT / "scripts/gpu-check"]
NO_GPU = {"CUDA_VISIBLE_DEVICES": "-1", "HIP_VISIBLE_DEVICES": "-1"}
MODES = {mode.name: mode for mode in plan.MODES}


def demo(platform, env):
    if reason := platform.why_missing():
        pytest.skip(reason)
    command = [ROOT / "scripts/demo", "--no-build", f"--{platform.api}"]
    return execute(command, {"BUILD_DIR": BUILD, **env}).out


@pytest.mark.parametrize("vendor", ["cuda", "hip"])
def test_demo_shows_hits_a_refusal_and_the_summary(vendor, tmp_path):
    heading, native, shimmed = demo(Platform(vendor, tmp_path), NO_GPU).split("\n== ")
    assert "simulated" in heading
    assert "took" not in native + shimmed
    assert re.search(r"checksum \w+", native).group() in shimmed
    assert "1024 MiB: ok" in native and "vramshim" not in native
    assert "1024 MiB: out of memory" in shimmed and "256 MiB: ok" in shimmed
    assert re.search(r"vramshim.*refus", shimmed)
    assert re.search(r"9\d(\.\d+)?%", shimmed), "the summary shows no hit rate"


def test_demo_uses_a_device_that_the_system_offers(cuda):
    output = demo(cuda, cuda.environment())
    assert "Using the GPU" in output
    assert output.count("the frames took") == 2


def test_gpu_check_says_when_there_is_no_gpu(tmp_path):
    run = execute(GPU_CHECK, NO_GPU, cwd=tmp_path, code=2)
    assert "no usable NVIDIA GPU" in run.err
    assert not list(tmp_path.iterdir())


def section(text, title):
    return text.split(f"\n## {title}")[1].split("\n## ")[0]


def rows(text):
    """The rows of the Markdown tables in a text, by their first cell."""
    lines = (line.split("|")[1:-1] for line in text.splitlines() if line.startswith("|"))
    return {name.strip(): [cell.strip() for cell in cells] for name, *cells in lines}


def test_gpu_check_builds_its_programs_and_probes_the_driver(cuda, tmp_path):
    if not find_nvcc():
        pytest.skip("nvcc is not installed")
    env = {"OUT": tmp_path / "out", "NVCC_APPEND_FLAGS": "-Werror all-warnings"}
    # NVIDIA's runtime does not start on the simulator, so its steps fail and the others go on.
    cuda.native([*GPU_CHECK, "--library", SHIM], env, code=1, timeout=300)
    (result,) = (tmp_path / "out").iterdir()
    text = result.read_text()
    assert "The device is simulated" in text
    assert "not built" not in text and "Traceback" not in text, section(text, "Failures")

    steps = rows(section(text, "Steps"))
    everything = plan.COMPARED + plan.REFUSED + plan.TIMED
    on_driver = [w.name for w in everything if w.program == "driver"]
    for name in [*on_driver, "FILL=zero", "FILL=poison"]:
        native_and_modes = steps[name][: 1 + len(MODES)]
        assert all(re.match("ok|same", cell) for cell in native_and_modes), section(
            text, "Failures"
        )
    for name in [w.name for w in everything if w.program != "driver"]:
        assert "FAILED" in steps[name][0]

    assert rows(section(text, "2."))["cuMemFree"] == ["cuMemFree_v2"] * 2
    assert rows(section(text, "3."))["not exports after cuInit"] == ["none"] * 2
    assert "cuMemAlloc_v2" in section(text, "3.")
    assert rows(section(text, "4."))["64 MiB, behind a host function"] == ["waits"] * 2
    assert rows(section(text, "5."))["3145728"][1].endswith("4194304 taken")
    assert float(rows(section(text, "6."))["cuCtxRecordEvent"][0]) > 0
    for kind in ("plain", "stream-ordered", "pinned"):
        cells = rows(section(text, f"Timings: {kind}"))["1 MiB"]
        assert [bool(re.fullmatch(r"[\d.]+ \+ [\d.]+", c)) for c in cells] == [True] * 7


def finished(stdout, **statistics):
    return Run(status=0, stdout=stdout, statistics={"allocations": 5, **statistics})


def judge(mode, native, shimmed, reuses=False):
    workload = plan.Workload("example", "driver", "", reuses)
    return verdicts.of_comparison(workload, MODES[mode], finished(native), shimmed).problems


def test_gpu_check_finds_changed_missing_and_extra_facts():
    assert judge("default", "a.x: 1\na.y: 2", finished("a.x: 1\na.y: 2")) == []
    assert judge("default", "a.x: 1\na.y: 2", finished("a.x: 9\na.z: 3")) == [
        "a.x: native 1; shim 9",
        "a.y: native 2; shim (nothing)",
        "a.z: native (nothing); shim 3",
    ]


def test_gpu_check_allows_a_difference_only_in_the_mode_that_gives_it_up():
    native, shimmed = "waits.64 MiB: waits", finished("waits.64 MiB: returns at once")
    assert [mode for mode in MODES if not judge(mode, native, shimmed)] == ["FREE=async", "fast"]


def test_gpu_check_is_not_satisfied_by_a_shim_that_did_nothing():
    assert judge("default", "", finished("", allocations=0)) == ["the shim saw no allocation"]
    assert judge("default", "", finished("", cache_hits=0), reuses=True)
    assert not judge("default", "", finished("", cache_hits=4), reuses=True)
    assert judge("POOL=off", "", finished("", cache_hits=4), reuses=True)
    assert verdicts.of_refusal(plan.REFUSED[0], MODES["default"], Run(), finished("")).problems
    assert verdicts.of_fill("zero", finished("fill.reused plain: stale")).problems
    assert verdicts.of_totals(plan.CAP, finished("totals.totalGlobalMem: 7")).problems


def test_gpu_check_survives_a_hang_a_crash_and_a_missing_program(tmp_path):
    runner = Runner(SHIM, tmp_path, seconds=60)
    hung = runner.run(["sh", "-c", "echo a.x: 1; sleep 600"], timeout=1)
    assert (hung.problem, hung.facts) == ("timed out after 1 s", {"a.x": "1"})
    assert "signal 11" in runner.run(["sh", "-c", "ulimit -c 0; kill -SEGV $$"]).problem
    assert "could not start" in runner.run(["./missing"]).problem
    assert judge("default", "a.x: 1", hung)

    runner.deadline = time.monotonic()
    assert runner.run(["true"]).problem == "not run: out of time"


def test_gpu_check_leaves_a_result_when_cut_short(tmp_path):
    report = Report(tmp_path / "result.md", {"simulated": "no"}, ["native", "default"])
    report.record("example", "native", verdicts.Verdict())
    report.record("example", "default", verdicts.Verdict(["a.x: native 1; shim 9"]))
    text = report.path.read_text()
    assert "Cut short: 1 steps passed, 1 failed" in text
    assert rows(text)["example"] == ["ok", "**FAILED**"]
    assert "a.x: native 1; shim 9" in section(text, "Failures")
