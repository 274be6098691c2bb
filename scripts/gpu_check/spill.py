"""Spilling on a real GPU: whether it is right, keeps to the cap, and what it costs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from .build import SOURCES, find_nvcc
from .checks import Checks
from .plan import DEFAULT, Workload
from .report import side_by_side
from .runner import Run
from .verdicts import Verdict, is_baseline

MIB = 1 << 20
SHARES = (0, 10, 25, 50)
SWEPT_MIB = 20 * 64  # as tests/gpu/runtime/spill.cu has it
SLACK_MIB = 16  # for the driver's page tables

SWEEP = Workload("spill: a sweep", "spill", "sweep")
ACCESSES = Workload("spill: each access", "spill", "accesses")
TRAINING = Workload("spill: PyTorch", "torch", "spilled_training")


def _spilling(checks: Checks, workload: Workload, native: Run, cap: int) -> dict[str, str]:
    """Runs it under a cap of so many MiB, records the verdict, and returns its figures."""
    knobs = {"VRAMSHIM_LIMIT": f"{cap}MiB", "VRAMSHIM_SPILL": "4GiB"}
    run = checks.shimmed(workload, DEFAULT, knobs)
    expected, seen = native.case(workload.cases), run.case(workload.cases)
    problems = run.explain()
    for key, value in seen.items():
        if key.startswith("MiB on the device") and int(value) > cap + SLACK_MIB:
            problems.append(f"{key}: {value}, under a cap of {cap}")
        if key.startswith(("checksum", "loss", "pitch")) and value != expected.get(key):
            problems.append(f"{key}: native {expected.get(key)}; shim {value}")
    checks.report.record(f"{workload.name}, {cap} MiB", DEFAULT.name, Verdict(problems))
    return {**seen, "MiB spilled": str(run.statistics.get("peak_spilled_bytes", 0) // MIB)}


def _by_share(
    checks: Checks, workload: Workload, native: Run, needed: int, managed: Mapping[str, str]
) -> None:
    columns = {"native": native.case(workload.cases), "all managed": managed}
    for share in SHARES:
        columns[f"{share}% short"] = _spilling(
            checks, workload, native, needed * (100 - share) // 100
        )
    checks.report.add_section(
        workload.name.replace("spill", "Spilling"),
        "The cap is that much short of what the native run took. The managed run has no cap.",
        side_by_side("", columns),
    )


def kernels(checks: Checks) -> None:
    if is_baseline(native := checks.native(ACCESSES)):
        seen = _spilling(checks, ACCESSES, native, 16)
        columns = {"native": native.case("accesses"), "all spilled": seen}
        checks.report.add_section("Spilling: each access", side_by_side("", columns))
    if is_baseline(native := checks.native(SWEEP)):
        managed = checks.native(replace(SWEEP, name="spill: all managed", cases="managed_sweep"))
        _by_share(checks, SWEEP, native, SWEPT_MIB + 2, managed.case("managed_sweep"))


def move(checks: Checks) -> None:
    if is_baseline(run := checks.native(Workload("spill: a live block moves", "spill", "move"))):
        checks.report.add_section(
            "Can a prefetch move a spilled block to the device under running kernels?",
            side_by_side("", {"seen": run.case("move")}),
        )


def training(checks: Checks) -> None:
    native = checks.native(TRAINING)
    if not is_baseline(native):
        return
    preload = checks.runner.work / "all_managed.so"
    flags = ["-shared", "-Xcompiler", "-fPIC", "-cudart", "none", "-o", str(preload), "-ldl"]
    checks.runner.run([find_nvcc() or "nvcc", str(SOURCES / "runtime/all_managed.cpp"), *flags])
    env = {"LD_PRELOAD": str(preload)}
    managed = checks.native(replace(TRAINING, name="spill: PyTorch, all managed", env=env))
    needed = int(native.case(TRAINING.cases)["MiB reserved"])
    _by_share(
        checks, TRAINING, native, needed, managed.case(TRAINING.cases) if preload.exists() else {}
    )
