"""Builds the differential tester with nvcc, and runs it on the real driver."""

from __future__ import annotations

import sys

from .build import ROOT, find_nvcc
from .checks import Checks
from .verdicts import Verdict

ROW = "random calls"
FOLDER = ROOT / "tests/differential"
PROGRAMS = ROOT / "tests/programs"
CALLS = 2000
# The report's column: the tester's mode, and how many seeds it gets.
MODES = {"default": ("default", 3), "POOL=off": ("off", 1), "fast": ("fast", 1)}


def random_calls(checks: Checks) -> None:
    runner, report = checks.runner, checks.report
    program, library = runner.work / "differential", runner.work / "differential-shim.so"
    library.symlink_to(runner.library)  # LD_PRELOAD cannot hold every path
    sources = [path for path in sorted(FOLDER.glob("*.c")) if path.name != "vendor_hip.c"]
    sources += [PROGRAMS / "common/scenario.c", PROGRAMS / "common/gpu_cuda.c"]
    flags = ["-cudart", "none", "-Xlinker", report.machine["driver"], "-ldl", "-lpthread"]
    built = runner.run(
        [find_nvcc() or "nvcc", f"-I{PROGRAMS}", "-o", str(program), *map(str, sources), *flags]
    )
    if built.problem:
        report.record(ROW, "native", Verdict(["not built", *built.explain()]))
        return

    command = [sys.executable, "-B", str(FOLDER / "compare.py"), "cuda", "--real"]
    # How much fits on a real device depends on its other users.
    command += [f"--program={program}", f"--library={library}", "--avoid=full-device"]
    for column, (mode, seeds) in MODES.items():
        run = runner.run([*command, f"--mode={mode}", f"--seeds={seeds}", f"--calls={CALLS}"])
        lines = run.stdout.splitlines() + run.stderr.splitlines()
        problems = [*lines, run.problem] if run.problem else []
        report.record(ROW, column, Verdict(problems, label="same"))
