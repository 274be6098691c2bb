"""NVML shows the cap and the use beneath it. The client is the real nvidia-ml-py."""

import pytest

from gpu_check import sharing
from gpu_check.checks import Checks
from gpu_check.report import Report
from gpu_check.runner import Runner
from harness import CLI, MIB, PROGRAMS, SHIM, execute, steps
from nvml_harness import machine, mib, script, shown

WHOLE = 4096 + 64  # NVML's own total, with what the driver reserves
UUID_OF_1 = "GPU-67707573-696d-2d63-7564-612d64657601"


def assert_agrees_with_cuda(run):
    assert mib(run, "n", "total", "free") == mib(run, "c", "total", "free")


@pytest.mark.parametrize("knobs", [{}, {"LIMIT": "1GiB", "DISABLE": 1}, {"GROUP": "./uncapped"}])
def test_without_a_cap_answers_are_untouched(cuda, knobs):
    command = script("nvml before", "start", "alloc a 100", "nvml n")
    assert shown(cuda.same(command, machine(cuda), **knobs), "n") == (WHOLE, 100, 3996)


@pytest.mark.parametrize(("limit", "total"), [("1GiB", 1024), ("50%", 2048), ("1T", 4096)])
def test_nvml_agrees_with_cuda_and_counts_the_cache_as_free(cuda, limit, total):
    command = script("nvml before", "start", "alloc a 100", "pairs 50 1", "nvml n", "cuda c")
    run = cuda.shimmed(command, machine(cuda), LIMIT=limit)
    assert shown(run, "before") == (total, 0, total)
    assert shown(run, "n") == (total, 100, total - 100)
    assert_agrees_with_cuda(run)


def test_memory_that_others_hold_is_neither_free_nor_ours(cuda):
    hog = ["start", "alloc hog 3500", "setenv VRAMSHIM_LIMIT 1GiB"]
    command = script(*hog, "spawn", "start", "alloc a 100", "nvml n", "cuda c", "end")
    run = cuda.shimmed(command, machine(cuda))
    assert shown(run, "n") == (1024, 100, 496)
    assert_agrees_with_cuda(run)


def test_errors_are_nvmls_own(cuda):
    run = cuda.same(script("misuse m"), machine(cuda), LIMIT="1GiB")
    assert (run["m.unstarted"], run["m.no_version"], run["m.written"]) == (1, 25, 0)


def test_a_probe_fails_where_there_is_no_nvml(cuda):
    probe = [PROGRAMS / "host", "probe", "nvmlDeviceGetMemoryInfo", "nvmlInit_v2"]
    assert execute(probe, {"LD_PRELOAD": SHIM, "VRAMSHIM_LIMIT": "1GiB"}).out == execute(probe).out


def test_asking_nvml_does_not_fix_the_knobs(cuda):
    command = script("nvml before", "setenv VRAMSHIM_LIMIT 2GiB", "start", "cuda c", "nvml n")
    run = cuda.shimmed(command, machine(cuda), LIMIT="1GiB")
    assert mib(run, "before", "total") + mib(run, "c", "total") == (1024, 2048)
    assert_agrees_with_cuda(run)


@pytest.mark.parametrize(
    ("habits", "env", "totals"),
    [
        ("", {}, [1024, 2048, WHOLE]),
        ("reversed", {}, [WHOLE, 2048, 1024]),
        ("", {"CUDA_VISIBLE_DEVICES": "2, 0"}, [2048, WHOLE, 1024]),
        ("", {"CUDA_VISIBLE_DEVICES": "1,-1,0"}, [WHOLE, 1024, WHOLE]),
        ("mixed", {"CUDA_VISIBLE_DEVICES": UUID_OF_1}, [WHOLE, 1024, WHOLE]),
        ("mixed", {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}, [1024, 2048, WHOLE]),
    ],
)
def test_a_list_of_caps_finds_the_same_gpus_before_and_after_cuda_starts(cuda, habits, env, totals):
    def ask(label):
        return [f"nvml {label}{index} {index}" for index in range(3)]

    command = script(*ask("before"), "footprint f", "start", "alloc a 2", *ask("after"))
    run = cuda.shimmed(command, machine(cuda, habits, GPUSIM_DEVICES=3, **env), LIMIT="0=1G,1=2G")
    assert not run["f.cuda"]
    for label in ("before", "after"):
        assert [run[f"{label}{index}.total"] / MIB for index in range(3)] == totals


def test_among_unlike_gpus_a_list_of_caps_waits_for_cudas_own_order(cuda):
    command = script("nvml before", "init", "nvml after")
    run = cuda.shimmed(command, machine(cuda, "mixed"), LIMIT="0=1G,1=2G")
    assert mib(run, "before", "total") + mib(run, "after", "total") == (WHOLE, 1024)


def test_on_mig_the_instance_has_the_cap_and_its_gpu_has_none(cuda):
    env = machine(cuda, "mig", CUDA_VISIBLE_DEVICES=UUID_OF_1.replace("GPU", "MIG"))
    command = script("nvml before 1 0", "start", "alloc a 100", "nvml n 1 0", "nvml gpu 1")
    run = cuda.shimmed(command, env, LIMIT="0=1GiB")
    assert (shown(run, "before"), shown(run, "n")) == ((1024, 0, 1024), (1024, 100, 924))
    assert mib(run, "gpu", "total") == (WHOLE,)


def test_an_onlooker_makes_no_group_and_leaves_no_trace(cuda):
    run = cuda.shimmed(script("nvml n", "footprint f"), machine(cuda), LIMIT="1GiB", GROUP="./g")
    assert shown(run, "n") == (1024, 0, 1024)
    assert (run["f.cuda"], run["f.threads"], run.err) == (0, 1, "")
    assert [path.name for path in cuda.folder.iterdir()] == ["devices"]


def test_members_and_onlookers_see_the_groups_cap_and_use(cuda):
    first = ["start 1", "alloc a 300", "pairs 50 1", "setenv VRAMSHIM_LIMIT none"]
    second = ["setenv CUDA_VISIBLE_DEVICES 1", "nvml onlooker 1", "footprint f", "start"]
    second += ["alloc b 100", "nvml n 1", "cuda c"]
    command = script(*first, "spawn", *second, "end", "nvml later 1")
    run = cuda.shimmed(command, machine(cuda), LIMIT="1GiB", GROUP="./g")
    assert shown(run, "onlooker") == shown(run, "later") == (1024, 300, 724)
    assert (run["f.cuda"], run["f.threads"]) == (0, 1)
    assert shown(run, "n") == (1024, 400, 624)
    assert_agrees_with_cuda(run)


def test_a_lower_cap_of_ones_own_shows_before_joining_as_it_does_after(cuda):
    second = ["setenv VRAMSHIM_LIMIT 512M", "nvml onlooker", "start", "cuda c", "nvml n"]
    command = script("start", "alloc a 800", "spawn", *second, "end")
    run = cuda.shimmed(command, machine(cuda), LIMIT="1GiB", GROUP="./g")
    assert shown(run, "onlooker") == shown(run, "n") == (512, 288, 224)
    assert_agrees_with_cuda(run)


def test_a_changed_cap_shows_at_once(cuda):
    lower = ["run", CLI, "limit", "./g", "200M", "end"]
    command = script("start", "alloc a 300", *lower, "nvml n", "spawn", "nvml onlooker", "end")
    run = cuda.shimmed(command, machine(cuda), LIMIT="1GiB", GROUP="./g")
    assert shown(run, "onlooker") == shown(run, "n") == (200, 200, 0)


@pytest.mark.parametrize(
    ("knobs", "cause"),
    [({"LIMIT": "1 gig of"}, "VRAMSHIM_LIMIT"), ({"LIMIT": "1G", "GROUP": "./junk"}, "damaged")],
)
@pytest.mark.parametrize("first", [[], ["start"]], ids=["onlooker", "with-context"])
def test_a_bad_cap_or_group_shows_no_memory_and_says_why_once(cuda, knobs, cause, first):
    (cuda.folder / "junk").write_text("not a group" * 100)
    run = cuda.shimmed(script(*first, "nvml n"), machine(cuda), **knobs)
    assert shown(run, "n") == (0, 0, 0)
    assert len(run.messages) == len(run.said(cause)) == 1


def test_gpu_check_gets_answers_about_nvml_overhead_and_groups(cuda, monkeypatch):
    for name, value in machine(cuda, GPUSIM_CONTEXT_BYTES=300 * MIB).items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("PATH", "")  # a real nvidia-smi needs more than is simulated
    report = Report(cuda.folder / "result.md", {"simulated": "yes"}, ["native", "default"])
    checks = Checks(Runner(SHIM, cuda.folder, seconds=120), report, 1, 4096 * MIB)
    for question in (sharing.nvml, sharing.overhead, sharing.groups):
        question(checks)
    assert "6 steps passed, 0 failed" in report.summary(), report.path.read_text()
    assert checks.runs["OVERHEAD=measure", "default"].case("overhead")["and 100 MiB"] == "400.0"


@pytest.mark.parametrize(("bare", "prefix"), [(None, "GPU-51a1a7ed"), (1, "PCI-0000:")])
def test_hip_devices_have_lasting_names_of_their_own(hip, bare, prefix):
    def name(visible):
        env = {"GPUSIM_NO_UUID": bare, "HIP_VISIBLE_DEVICES": visible}
        return hip.shimmed(steps(f"alloc a {MIB}"), env).device()["uuid"]

    first, second = name("0,1"), name("1")
    assert first != second and first.startswith(prefix) and second.startswith(prefix)
