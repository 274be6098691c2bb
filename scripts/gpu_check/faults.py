"""`vramshim check` on real kernels: what it finds, and what it costs beside compute-sanitizer."""

from __future__ import annotations

import json
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

from . import plan
from .build import find_nvcc
from .checks import Checks
from .plan import Workload
from .report import side_by_side
from .verdicts import Verdict, is_baseline

FOUND = 3
# By case of tests/gpu/runtime/faults.cu.
EXPECTED = {
    "overrun": ["overrun"],
    "ordered_overrun": ["overrun"],
    "pinned_overrun": ["overrun"],
    "managed_overrun": ["overrun"],
    "write_after_free": ["write after free"],
    "unordered_write": ["write after free"],
    "double_free": ["double free"],
    "interior_free": ["invalid free"],
    "leak": ["leak"],
    "uninitialised_read": [],
}
STENCIL = Workload("stencil", "faults", "stencil")
WHOLE_PROGRAMS = [
    STENCIL,
    Workload("Thrust", "thrust", "sort"),
    Workload("cuBLAS", "cublas", "gemm"),
]


def _checked(checks: Checks, *flags: str) -> list[str]:
    return [str(checks.runner.library.with_name("vramshim")), "check", *flags, "--"]


def planted(checks: Checks) -> None:
    def one(case: str) -> None:
        result = checks.runner.work / f"{case}.json"
        run = checks.runner.run(
            [*_checked(checks, "--leaks", f"--json={result}"), "./faults", case]
        )
        faults = json.loads(result.read_text())["faults"] if result.exists() else []
        found = [fault["fault"] for fault in faults]
        problems = [] if run.status == (FOUND if EXPECTED[case] else 0) else run.explain()
        if found != EXPECTED[case]:
            problems.append(f"it found {found}, not {EXPECTED[case]}")
        if run.case(case).get("is NaN", "1") != "1":
            problems.append("new memory does not read as NaN")
        checks.report.record(
            f"check: {case.replace('_', ' ')}", plan.CHECKED.name, Verdict(problems)
        )

    if is_baseline(checks.native(STENCIL)):
        checks.in_parallel(one, EXPECTED)


def correct(checks: Checks) -> None:
    # The quarantine keeps a few allocations from being hits.
    workloads = [replace(each, reuses=False) for each in plan.COMPARED]
    checks.compare(workloads, [plan.CHECKED])
    for workload in workloads:
        run = checks.runs.get((workload.name, plan.CHECKED.name))
        if run and (reports := re.findall(r"\]: ((?:overrun|write after free) .*)", run.stderr)):
            checks.report.record(workload.name, plan.CHECKED.name, Verdict(reports))


def timings(checks: Checks) -> None:
    """One process at a time, so that none disturbs another."""
    beside_nvcc = Path(find_nvcc() or "nvcc").resolve().with_name("compute-sanitizer")
    launchers = {"native": [], "check": _checked(checks)}
    if sanitizer := shutil.which("compute-sanitizer") or shutil.which(beside_nvcc):
        launchers["compute-sanitizer"] = [str(sanitizer)]

    def seconds(command: list[str]) -> str:
        started = time.monotonic()
        return checks.runner.run(command).problem or f"{time.monotonic() - started:.2f}"

    runnable = [workload for workload in WHOLE_PROGRAMS if is_baseline(checks.native(workload))]
    if not runnable:
        return
    columns = {
        name: {workload.name: seconds([*launcher, *workload.command]) for workload in runnable}
        for name, launcher in launchers.items()
    }
    checks.report.add_section(
        "Whole programs under `vramshim check`",
        "Seconds, from start to exit. The aim is at most 1.1 times the native time.",
        side_by_side("", columns),
    )
