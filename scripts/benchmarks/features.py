"""What the profiler and groups cost. Each measure gives its figures by workload."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from . import callgrind, checker
from .measure import QUICK, Bench, Figures
from .plan import DEFAULT, Allocator, Workload, workloads
from .tensors import Tensors

FEATURES = ("profiling", "trace-size", "report", "tensors", "check", "group")
FRAMES = 20
PROFILER_FOLDERS = ("tracker/stacks/", "tracker/trace/")
MANY_SITES = "sites/5000"


class Failed(Exception):
    pass


def _checked(figures: Figures) -> Figures:
    if "error" in figures:
        raise Failed(figures["error"])
    return figures


def _by_workload(names: Iterable[str], take: Callable[[Workload], Figures]) -> dict[str, Figures]:
    known = {workload.name: workload for workload in workloads(None)}
    rows = {}
    for name in names:
        try:
            rows[name] = take(known.get(name, Workload(name, name, ())))
        except (Failed, OSError) as error:
            rows[name] = {"error": str(error)}
    return rows


def _shim(name: str, **knobs: object) -> Allocator:
    return Allocator(name, name, "plain", {knob: str(value) for knob, value in knobs.items()})


class Features:
    def __init__(self, bench: Bench, command: Path) -> None:
        self.bench = bench
        self.command = command
        self.trace = bench.folder / "recorded.vramtrace"
        self.both = _shim("profiled", STACKS=FRAMES, TRACE=self.trace)
        self.pytorch = Tensors(bench, command)
        self.checker = checker.Checker(bench)
        self.can_count = shutil.which("valgrind") is not None

    def _all_or_first(self, *names: str) -> Sequence[str]:
        return names[:1] if self.bench.effort is QUICK else names

    def _times(self, workload: Workload, others: Sequence[Allocator]) -> list[list[float]]:
        """For each turn, the default's time and then the others': a shared machine drifts."""
        return [
            [_checked(self.bench.time(each, workload))["ns"] for each in (DEFAULT, *others)]
            for _ in range(self.bench.effort.turns)
        ]

    def _instructions(self, allocator: Allocator, workload: Workload) -> tuple[float, float]:
        """For each operation: all of ours, and those of the profiler's own code."""
        figures = _checked(self.bench.instructions(allocator, workload))
        profile = self.bench.profile(allocator, workload).read_text()
        profiler = callgrind.instructions_in_folders(profile, PROFILER_FOLDERS)
        # This file tells a framework's cache at a miss, with or without the profiler.
        profiler -= callgrind.instructions_in_folders(profile, ["tracker/stacks/callers.cpp"])
        return figures["each"], profiler / figures["operations"]

    def _take_trace_size(self) -> int:
        size = self.trace.stat().st_size
        self.trace.unlink()
        return size

    def profiling(self) -> dict[str, Figures]:
        modes = {
            "stacks": _shim("stacks", STACKS=FRAMES),
            "trace": _shim("traced", TRACE=self.trace),
            "both": self.both,
        }

        def take(workload: Workload) -> Figures:
            turns = self._times(workload, list(modes.values()))
            # Twice, since an allocation and its free are two operations.
            figures = {
                name: 2 * statistics.median(turn[i] - turn[0] for turn in turns)
                for i, name in enumerate(modes, 1)
            }
            if self.can_count:
                plain, when_off = self._instructions(DEFAULT, workload)
                profiled, when_on = self._instructions(self.both, workload)
                figures["instructions"] = 2 * (profiled - plain)
                if when_on > 0:  # else the library has no debug information to tell by
                    figures["off"] = 2 * when_off
            self._take_trace_size()
            return figures

        return _by_workload(self._all_or_first("sites/1", MANY_SITES), take)

    def trace_size(self) -> dict[str, Figures]:
        def take(workload: Workload) -> Figures:
            run = _checked(self.bench.operate(self.both, workload, self.bench.effort.events))
            return {"each": self._take_trace_size() / run["operations"]}

        names = self._all_or_first(MANY_SITES, "streams/8", "handoff/8", "growing")
        return _by_workload(names, take)

    def report(self) -> dict[str, Figures]:
        recorder = _shim("recorded", STACKS=64, TRACE=self.trace)

        def take(workload: Workload) -> Figures:
            try:
                run = _checked(self.bench.operate(recorder, workload, self.bench.effort.events))
                return {"events": run["operations"], **self._run_report()}
            finally:
                self.trace.unlink(missing_ok=True)

        return _by_workload((MANY_SITES,), take)

    def _run_command(self, *words: str | Path) -> tuple[float, float]:
        """Its seconds and megabytes. What it prints is kept in a file named for the command."""
        printed = self.bench.folder / f"{words[0]}.txt"
        with printed.open("w") as text, tempfile.TemporaryFile("w+") as errors:
            started = time.monotonic()
            with subprocess.Popen([self.command, *words], stdout=text, stderr=errors) as process:
                _, status, usage = os.wait4(process.pid, 0)
            seconds = time.monotonic() - started
            if status != 0:
                errors.seek(0)
                raise Failed(f"vramshim {words[0]} failed: {errors.read()[-300:]}")
        return seconds, usage.ru_maxrss * 1024 / 1e6

    def _run_report(self) -> Figures:
        page = self.bench.folder / "report.html"
        page.unlink(missing_ok=True)
        seconds, memory = self._run_command("report", self.trace, "--html", page)
        diff_seconds, diff_memory = self._run_command("diff", self.trace, self.trace)
        return {
            "seconds": seconds,
            "memory_mb": memory,
            "page_mb": page.stat().st_size / 1e6,
            "diff_seconds": diff_seconds,
            "diff_memory_mb": diff_memory,
        }

    def tensors(self) -> dict[str, Figures]:
        def take(_: Workload) -> Figures:
            figures = _checked(self.pytorch.times())
            if self.can_count and self.bench.effort is not QUICK:
                figures |= _checked(self.pytorch.instructions())
            return figures

        return _by_workload(("nine modules",), take)

    def check(self) -> dict[str, Figures]:
        return _by_workload(checker.WORKLOADS, lambda each: self.checker.added(each.name))

    def group(self) -> dict[str, Figures]:
        name = f"bench-{os.getpid()}"
        member = _shim("group", GROUP=name)
        shared = Path(f"/dev/shm/vramshim.{os.geteuid()}.{name}")

        def take(workload: Workload) -> Figures:
            turns = self._times(workload, [member])
            figures = {"time": statistics.median(joined / alone for alone, joined in turns)}
            if self.can_count:
                alone, joined = (self._instructions(a, workload)[0] for a in (DEFAULT, member))
                figures["instructions"] = joined / alone
            return figures

        try:
            return _by_workload(self._all_or_first("pair/4KiB", "random/1k"), take)
        finally:
            shared.unlink(missing_ok=True)
