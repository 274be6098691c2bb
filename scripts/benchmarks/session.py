"""One run: builds what the selection needs, and measures it."""

from __future__ import annotations

import platform
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from .build import CORES, Builder
from .features import FEATURES, Features
from .measure import Bench, Figures
from .plan import DEFAULT, NATIVE, OPT_IN, PAIR_BYTES, Allocator, Workload
from .results import Results

# These bring their own workloads and settings.
FIXED_MEASURES = ("bystander", *FEATURES)
HOST_MEASURES = (
    "instructions",
    "hits",
    "caps",
    "full",
    "memory",
    "growth",
    "time",
    *FIXED_MEASURES,
)
GPU_MEASURES = ("time", "programs")
PROGRAMS = ("sort_reduce", "image_pipeline")


@dataclass
class Selection:
    measures: Sequence[str]
    allocators: Sequence[Allocator]
    workloads: Sequence[Workload]

    def files(self) -> list[str]:
        """What must be built, slowest first."""
        names = list(PROGRAMS) if "programs" in self.measures else []
        if set(self.measures) - {"programs", *FIXED_MEASURES}:
            names += [a.calls for a in self.allocators if a.is_peer]
        if set(self.measures) - {"programs", "bystander", "tensors", "check"}:
            names.append("bench")
        return names + (["bystander"] if "bystander" in self.measures else [])

    def allocators_for(self, measure: str) -> list[Allocator]:
        # These are slow, so by default they are only for the modes that have a target.
        if measure in ("caps", "full", "growth"):
            shims = [a for a in self.allocators if a.knobs is not None]
            usual = ("default", "arena") if measure == "caps" else ("default",)
            return [a for a in shims if a.name in usual or DEFAULT not in shims]
        if measure in ("instructions", "hits", "memory"):  # the native calls have none of their own
            return [a for a in self.allocators if a is not NATIVE]
        if measure == "programs":
            return [a for a in self.allocators if a.calls == "plain"]
        return list(self.allocators)


def describe_machine(builder: Builder) -> dict[str, str]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    compiler = subprocess.run([*builder.cxx, "--version"], capture_output=True, text=True).stdout
    return {
        "Date": time.strftime("%Y-%m-%d"),
        "Processor": f"{model[1] if model else platform.machine()}, {CORES} cores",
        "System": f"{platform.system()} {platform.machine()}, {' '.join(platform.libc_ver())}",
        "Compiler": compiler.partition("\n")[0],
        **dict(sorted(builder.versions.items())),
    }


def model_hits(traces: Path | None) -> dict[str, float]:
    """From the column headed "... cap 1.05x ..." in the README beside the traces, if any."""
    if traces is None or not (traces / "README.md").is_file():
        return {}
    found, column = {}, None
    for line in (traces / "README.md").read_text().splitlines():
        cells = [cell.strip() for cell in line.split("|")[1:-1]]
        if column is None or column >= len(cells):
            column = next((i for i, cell in enumerate(cells) if "cap 1.05x" in cell), None)
        elif re.fullmatch(r"[\d.]+%", cells[column]):
            found[f"trace/{cells[0]}"] = float(cells[column][:-1])
    return found


def decides_a_target(allocator: Allocator, workload: Workload) -> bool:
    """These get the best of several turns, since a shared machine is at times half as fast."""
    if workload.is_trace:
        return allocator is DEFAULT or allocator.is_peer
    if workload.name == "handoff/8":
        return allocator.name in ("default", "async-pool", "all") or allocator.is_peer
    return workload.name in ("threads/1", "threads/2") and allocator.name in ("default", *OPT_IN)


class Session:
    def __init__(self, bench: Bench, builder: Builder, selection: Selection, command: Path) -> None:
        self.bench = bench
        self.features = Features(bench, command)
        self.selection = selection
        self.results = Results(not bench.is_null, describe_machine(builder), dict(builder.absent))
        if "instructions" in selection.measures and not shutil.which("valgrind"):
            self.results.absent["instructions"] = "found no valgrind"
        for name, part in ("tensors", self.features.pytorch), ("check", self.features.checker):
            if name in selection.measures and (why := part.why_absent()):
                self.results.absent[name] = why

    def run(self) -> Results:
        if self.bench.is_null:
            self._run_on_host()
        else:
            self._run_on_gpu()
        return self.results

    def _allocators(self, measure: str) -> list[Allocator]:
        absent = self.results.absent
        if measure not in self.selection.measures or measure in absent:
            return []
        return [a for a in self.selection.allocators_for(measure) if a.calls not in absent]

    def _workloads(self, measure: str) -> list[Workload]:
        if "bench" in self.results.absent:
            return []
        return [w for w in self.selection.workloads if measure in w.measures]

    def _run_on_host(self) -> None:
        started = time.monotonic()
        for measure in self.selection.measures:
            if measure in self.results.absent:
                continue
            if measure == "bystander":
                for name, figures in self.bench.bystander(DEFAULT).items():
                    self.results.add(measure, name, DEFAULT.name, figures)
            elif measure in FEATURES:
                for name, figures in getattr(self.features, measure.replace("-", "_"))().items():
                    self.results.add(measure, name, DEFAULT.name, figures)
            else:
                self._each_in_a_process(
                    measure, self._allocators(measure), self._workloads(measure)
                )
            print(f"bench: {measure} done at {time.monotonic() - started:.0f} s", file=sys.stderr)

    def _each_in_a_process(
        self, measure: str, allocators: Sequence[Allocator], workloads: Sequence[Workload]
    ) -> None:
        take = getattr(self.bench, measure)
        cells = [(a, w) for w in workloads for a in allocators if a.name in (w.only or [a.name])]
        if measure == "time":
            cells += [cell for cell in cells if decides_a_target(*cell)] * (
                self.bench.effort.turns - 1
            )
        taken: dict[tuple[str, str], list[Figures]] = {}
        # Counts do not depend on what else is running. Times do.
        with ThreadPoolExecutor(1 if measure == "time" else CORES) as pool:
            for (allocator, workload), figures in zip(cells, pool.map(lambda c: take(*c), cells)):
                taken.setdefault((workload.name, allocator.name), []).append(figures)
        for names, turns in taken.items():
            turns.sort(key=lambda figures: figures.get("ns", 0))
            failed = [figures for figures in turns if "error" in figures]
            self.results.add(measure, *names, failed[0] if failed else turns[0])

    def _run_on_gpu(self) -> None:
        """In order of worth. Opening a GPU is slow, so one process runs many workloads."""
        workloads = self._workloads("time")
        self._time_together([w for w in workloads if w.name in PAIR_BYTES])
        self._programs(self._allocators("programs"))
        self._time_together([w for w in workloads if w.name not in PAIR_BYTES and w.live <= 1000])
        for workload in workloads:
            if workload.live > 1000:
                self._time_together([workload])

    def _time_together(self, workloads: Sequence[Workload]) -> None:
        allocators = self._allocators("time")
        for i, allocator in enumerate(allocators):
            # Twice an even share, so that a slow allocator leaves time for the others.
            seconds = 2 * (self.bench.deadline - time.monotonic()) / (len(allocators) - i)
            for workload, figures in zip(
                workloads, self.bench.times(allocator, workloads, seconds)
            ):
                self.results.add("time", workload.name, allocator.name, figures)

    def _programs(self, allocators: Sequence[Allocator]) -> None:
        for name in PROGRAMS:
            if name in self.results.absent:
                continue
            runs: dict[str, Figures] = {a.name: self.bench.program(a, name) for a in allocators}
            expected = runs.get(NATIVE.name, {}).get("checksum")
            for allocator, figures in runs.items():
                if expected is not None and figures.get("checksum", expected) != expected:
                    figures = {"error": "its result differs from the native run's"}
                self.results.add("programs", name, allocator, figures)


def preloadable(library: Path, folder: Path) -> Path:
    """A copy: a rebuild cannot change it during the run, and its path has no space or colon."""
    return Path(shutil.copy(library, folder / "libvramshim.so"))
