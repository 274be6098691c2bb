"""Builds the programs in tests/gpu with nvcc alone."""

from __future__ import annotations

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .runner import Run, Runner

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ROOT / "tests/gpu"

_DRIVER = sorted(str(path.relative_to(SOURCES)) for path in SOURCES.glob("driver/*.c*"))
_RUNTIME = ["runtime/memory.cu", "runtime/errors.cu"]
_ARRIVALS = ["runtime/arrivals.cu", "runtime/spy.cpp"]
_SHARED = ["-cudart", "shared"]
_EXPORT = ["-Xlinker", "--export-dynamic"]

# Program: its sources besides facts.cpp, and its link flags.
PROGRAMS = {
    "thrust": (["runtime/thrust.cu"], []),  # first, since it takes longest
    "driver": (_DRIVER, []),
    "static": (_RUNTIME, []),
    "shared": (_RUNTIME, _SHARED),
    "faults": (["runtime/faults.cu"], []),
    "spill": (["runtime/spill.cu"], []),
    "cublas": (["runtime/cublas.cu"], ["-lcublas"]),
    "arrivals-static": (_ARRIVALS, _EXPORT),
    "arrivals-shared": (_ARRIVALS, _EXPORT + _SHARED),
}


def find_nvcc() -> str | None:
    homes = [os.environ.get("CUDA_HOME", "/usr/local/cuda"), ROOT / ".deps/cuda"]
    places = ["nvcc", *(f"{home}/bin/nvcc" for home in homes)]
    return next(filter(None, map(shutil.which, places)), None)


def build(runner: Runner, nvcc: str, device: dict[str, str]) -> dict[str, Run]:
    """Leaves the programs in the runner's folder. One that fails does not stop the others."""
    known = runner.run([nvcc, "--list-gpu-code"]).stdout.split()
    target = [f"-arch={device['architecture']}"] if device["architecture"] in known else []

    def object_file(source: str) -> str:
        return source.replace("/", "-") + ".o"

    def compile_source(source: str) -> Run:
        flags = ["-std=c++17", "-O1", *target, "-c", "-o", object_file(source)]
        return runner.run([nvcc, *flags, str(SOURCES / source)], timeout=150)

    link_flags = [*target, "-ldl", "-lpthread", *_run_path(runner, nvcc)]

    def link(program: str) -> Run:
        sources, flags = PROGRAMS[program]
        sources = ["facts.cpp", *sources]
        for source in sources:
            if compiled[source].problem:
                return compiled[source]
        if program == "driver":  # the driver itself, since a toolkit may lack its stub
            flags = ["-Xlinker", device["driver"]]
        return runner.run([nvcc, "-o", program, *map(object_file, sources), *flags, *link_flags])

    every = [*dict.fromkeys(s for sources, _ in PROGRAMS.values() for s in sources), "facts.cpp"]
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 16)) as pool:
        compiled = dict(zip(every, pool.map(compile_source, every)))
        return dict(zip(PROGRAMS, pool.map(link, PROGRAMS)))


def _run_path(runner: Runner, nvcc: str) -> list[str]:
    """Lets the programs find the toolkit's libraries where the system's loader would not."""
    plan = runner.run([nvcc, "--dryrun", "-c", "none.cu"]).stderr
    folders = {os.path.normpath(folder) for folder in re.findall(r'"-L([^"]+)"', plan)}
    wanted = sorted(folder for folder in folders if not folder.endswith("stubs"))
    return [flag for folder in wanted for flag in ("-Xlinker", f"-rpath={folder}")]
