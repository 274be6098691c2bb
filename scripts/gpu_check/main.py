"""Runs programs on an NVIDIA GPU without and with the shim, and writes one result file."""

from __future__ import annotations

import argparse
import os
import platform
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from . import plan, questions, sharing
from .bench import benchmark
from .build import ROOT, build, find_nvcc
from .checks import Checks
from .differential import random_calls
from .report import Report
from .runner import Runner
from .verdicts import Verdict

CANNOT_RUN = 2

# In order of worth: if time runs out, the last ones are lost.
STAGES: dict[str, list[Callable[[Checks], None]]] = {
    "compare": [
        lambda checks: checks.compare(plan.COMPARED, plan.MODES[:1]),
        lambda checks: checks.refuse(plan.REFUSED, plan.MODES),
        Checks.totals,
    ],
    "questions": [
        questions.arrivals,
        questions.addresses,
        questions.waits,
        questions.rounding,
        questions.costs,
    ],
    "sharing": [sharing.nvml, sharing.overhead, sharing.groups, sharing.stacks],
    "timings": [Checks.time],
    "modes": [
        lambda checks: checks.compare(plan.COMPARED, [*plan.MODES[1:], plan.POISONED]),
        Checks.fill,
    ],
    "differential": [random_calls],
    "bench": [benchmark],
    "frameworks": [
        lambda checks: checks.compare(plan.FRAMEWORKS_COMPARED, plan.MODES[:1]),
        lambda checks: checks.refuse(plan.FRAMEWORKS_REFUSED, [plan.MODES[0], plan.MODES[-1]]),
        lambda checks: checks.compare(plan.FRAMEWORKS_COMPARED, plan.MODES[1:]),
    ],
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Exit status: 0 if every step passed, 1 if one failed, 2 if nothing could be run.",
    )
    add = parser.add_argument
    add("--library", type=Path, default=ROOT / "build/libvramshim.so", help="default: %(default)s")
    output = Path(os.environ.get("OUT") or ".") / "gpu-check-result.md"
    add("--output", type=Path, default=output, help="default: gpu-check-result.md, in $OUT or here")
    add("--seconds", type=float, default=285, help="for the whole run (default: %(default)s)")
    add("--jobs", type=int, default=4, help="untimed programs at once (default: %(default)s)")
    add("--skip", choices=STAGES, action="append", default=[], help="leave out a stage; repeatable")
    add("--traces", type=Path, help="a folder of allocation traces for the bench stage")
    return parser.parse_args()


def cannot_run(reason: str) -> int:
    print(f"gpu-check: {reason}", file=sys.stderr)
    return CANNOT_RUN


def main() -> int:
    options = parse_arguments()
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as work:
        runner = Runner(options.library.resolve(), Path(work), options.seconds)
        try:
            return check_machine(options, runner)
        except KeyboardInterrupt:
            return 130


def check_machine(options: argparse.Namespace, runner: Runner) -> int:
    started = time.monotonic()
    query = runner.run([sys.executable, str(Path(__file__).with_name("device.py"))])
    if query.problem:
        return cannot_run(f"found no usable NVIDIA GPU: {query.stderr.strip() or query.problem}")
    if not (nvcc := find_nvcc()):
        return cannot_run("found no nvcc: put it on PATH, or set CUDA_HOME")
    if not runner.library.is_file():
        return cannot_run(f"{runner.library} does not exist: build it, or give --library")

    device = query.facts
    machine = {
        **device,
        "nvcc": " ".join(runner.run([nvcc, "--version"]).stdout.splitlines()[-2:-1]),
        "system": platform.platform(),
        "date": time.strftime("%Y-%m-%d"),
    }
    try:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        columns = ["native", *(mode.name for mode in [*plan.MODES, plan.POISONED])]
        report = Report(options.output, machine, columns)
    except OSError as error:
        return cannot_run(f"cannot write the result: {error}")

    print(f"gpu-check: {device['name']}; building", flush=True)
    # In an exclusive compute mode, a second process could not open the device.
    jobs = max(options.jobs, 1) if device["compute mode"] == "0" else 1
    checks = Checks(runner, report, jobs, int(device["bytes"]), build(runner, nvcc, device))
    checks.traces = options.traces and options.traces.resolve()
    for stage, steps in STAGES.items():
        if stage in options.skip:
            report.record(stage, "native", Verdict(label="skipped"))
            continue
        print(f"gpu-check: {time.monotonic() - started:.0f} s: {stage}", flush=True)
        for step in steps:
            try:
                step(checks)
            except Exception:  # a fault of this script must not cost the rest of the GPU's time
                report.record(stage, "native", Verdict(traceback.format_exc().splitlines()))

    report.state = f"Finished in {time.monotonic() - started:.0f} s"
    report.save()
    print(f"gpu-check: {report.summary()}\ngpu-check: wrote {report.path}")
    return 1 if report.failures else 0
