"""Runs programs on an NVIDIA GPU without and with the shim, and writes one result file."""

from __future__ import annotations

import argparse
import hashlib
import os
import platform
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import plan
from .build import ROOT, build, find_nvcc
from .checks import Checks
from .report import Report
from .runner import Runner
from .stages import STAGES
from .verdicts import Verdict

CANNOT_RUN = 2
NEED_NO_COMPILER = {"frameworks", "command"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Exit status: 0 if every step passed, 1 if one failed, 2 if nothing could be run.",
    )
    add = parser.add_argument
    add("--library", type=Path, default=ROOT / "build/libvramshim.so", help="default: %(default)s")
    output = Path(os.environ.get("OUT") or ".") / "gpu-check-result.md"
    add("--output", type=Path, default=output, help="default: gpu-check-result.md, in $OUT or here")
    add("--seconds", type=float, default=570, help="for the whole run (default: %(default)s)")
    jobs = min(len(os.sched_getaffinity(0)), 10)
    add("--jobs", type=int, default=jobs, help="untimed programs at once (default: %(default)s)")
    add("--only", choices=STAGES, action="append", help="run only this stage; repeatable")
    add("--skip", choices=STAGES, action="append", default=[], help="leave out a stage; repeatable")
    add("--resume", type=Path, metavar="JSON", help="go on from an earlier run's .json result")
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
    query = runner.run([sys.executable, str(Path(__file__).with_name("device.py"))])
    if query.problem:
        return cannot_run(f"found no usable NVIDIA GPU: {query.stderr.strip() or query.problem}")
    if not runner.library.is_file():
        return cannot_run(f"{runner.library} does not exist: build it, or give --library")

    device, nvcc = query.facts, find_nvcc()
    machine = {
        **device,
        "nvcc": " ".join(runner.run([nvcc or "nvcc", "--version"]).stdout.splitlines()[-2:-1]),
        "system": platform.platform(),
        "library": "SHA-256 " + hashlib.sha256(runner.library.read_bytes()).hexdigest()[:16],
        "date": time.strftime("%Y-%m-%d"),
    }
    columns = ["native", *(mode.name for mode in [*plan.MODES, plan.POISONED, plan.CHECKED])]
    report = Report(options.output, machine, columns)
    try:
        if options.resume:
            report.resume(options.resume)
    except (OSError, ValueError) as error:
        return cannot_run(f"cannot resume from {options.resume}: {error}")
    left_out = {*options.skip, *report.finished_stages}
    stages = [name for name in STAGES if name in (options.only or STAGES) and name not in left_out]
    compiles = not NEED_NO_COMPILER.issuperset(stages)
    if compiles and not nvcc:
        return cannot_run("found no nvcc: put it on PATH, or set CUDA_HOME")
    try:
        options.output.parent.mkdir(parents=True, exist_ok=True)
        report.save()
    except OSError as error:
        return cannot_run(f"cannot write the result: {error}")

    # In an exclusive compute mode, a second process could not open the device.
    jobs = max(options.jobs, 1) if device["compute mode"] == "0" else 1
    checks = Checks(runner, report, jobs, int(device["bytes"]))
    checks.traces = options.traces and options.traces.resolve()
    with ThreadPoolExecutor(1) as background:
        if compiles and nvcc:
            checks.builds = background.submit(build, runner, nvcc, device)
        run_stages(checks, stages)

    left = [name for name in STAGES if name not in report.finished_stages]
    report.state = f"Stages left: {', '.join(left)}. So far" if left else "Finished"
    report.save()
    print(f"gpu-check: {report.summary()}\ngpu-check: wrote {report.path}")
    if left:
        print(f"gpu-check: to go on, add --resume {report.path.with_suffix('.json')}")
    return 1 if report.failures else 0


def run_stages(checks: Checks, stages: list[str]) -> None:
    report = checks.report
    for stage in stages:
        print(f"gpu-check: {stage}", flush=True)
        started, problems = time.monotonic(), []
        for step in STAGES[stage]:
            try:
                step(checks)
            except Exception:  # a fault of this script must not cost the rest of the GPU's time
                problems += traceback.format_exc().splitlines()
        if checks.runner.is_out_of_time:
            report.record(f"stage {stage}", "native", Verdict(["out of time"]))
            return
        report.finished_stages.append(stage)
        took = f"{time.monotonic() - started:.0f} s"
        report.record(f"stage {stage}", "native", Verdict(problems, label=took))
