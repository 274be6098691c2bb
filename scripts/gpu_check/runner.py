"""Runs one command at a time limit. Whatever goes wrong comes back as a result."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

Environment = Mapping[str, str]
STEP_SECONDS = 40
_SUMMED = ("allocations", "cache_hits", "driver_allocations", "refusals", "peak_spilled_bytes")


@dataclass
class Run:
    status: int | None = None  # None if the command never ended by itself
    problem: str = ""  # empty after exit status 0
    stdout: str = ""
    stderr: str = ""
    statistics: dict[str, int] = field(default_factory=dict)  # the shim's, summed over devices

    @property
    def facts(self) -> dict[str, str]:
        """The `key: value` lines of the output; see tests/gpu/facts.h."""
        pairs = (line.partition(": ") for line in self.stdout.splitlines())
        return {key: value for key, colon, value in pairs if colon}

    def case(self, name: str) -> dict[str, str]:
        prefix = name + "."
        return {k[len(prefix) :]: v for k, v in self.facts.items() if k.startswith(prefix)}

    def explain(self) -> list[str]:
        """Why it failed: the failed cases, or else the end of its output."""
        lines = [f"{k}: {v}" for k, v in self.facts.items() if "." not in k and v != "completed"]
        if self.status != 1 or not lines:
            lines += self.stdout.splitlines()[-2:] + self.stderr.splitlines()[-12:]
        return [self.problem, *lines] if self.problem else []


class Runner:
    def __init__(self, library: Path, work: Path, seconds: float) -> None:
        self.library = library
        self.work = work
        self.deadline = time.monotonic() + seconds

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() >= self.deadline

    def run(
        self, command: Sequence[str], env: Environment = {}, timeout: float = STEP_SECONDS
    ) -> Run:
        """Runs without the shim, and without any knobs that the caller's shell has set."""
        timeout = min(timeout, self.deadline - time.monotonic())
        if timeout <= 0:
            return Run(problem="not run: out of time")
        inherited = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("VRAMSHIM_") and name != "LD_PRELOAD"
        }
        # scripts/gpu-pack leaves there what the library and the command load.
        if (bundled := self.library.with_name("bundled")).is_dir():
            paths = [inherited.get("LD_LIBRARY_PATH"), str(bundled)]
            inherited["LD_LIBRARY_PATH"] = ":".join(filter(None, paths))
        run = Run()
        # Files, since a pipe would be kept open by a process that is stuck in the driver.
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            try:
                process = subprocess.Popen(
                    command,
                    env={**inherited, **env},
                    cwd=self.work,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    start_new_session=True,
                )
            except OSError as error:
                return Run(problem=f"could not start: {error}")
            try:
                run.status = process.wait(timeout)
                run.problem = _describe(run.status)
            except subprocess.TimeoutExpired:
                run.problem = f"timed out after {timeout:.0f} s"
            finally:
                if run.status is None:
                    _kill(process)
            stdout.seek(0)
            stderr.seek(0)
            run.stdout = stdout.read().decode(errors="replace")
            run.stderr = stderr.read().decode(errors="replace")
        return run

    def run_shimmed(
        self, command: Sequence[str], env: Environment = {}, timeout: float = STEP_SECONDS
    ) -> Run:
        folder = Path(tempfile.mkdtemp(dir=self.work))
        # LD_PRELOAD cannot hold a path with a space or a colon, so it gets a link.
        (folder / "libvramshim.so").symlink_to(self.library)
        shim = {"LD_PRELOAD": f"{folder}/libvramshim.so", "VRAMSHIM_STATS": f"{folder}/%p.json"}
        run = self.run(command, {**shim, **env}, timeout)
        for path in folder.glob("*.json"):
            try:
                for device in json.loads(path.read_text())["devices"]:
                    for name in _SUMMED:
                        run.statistics[name] = run.statistics.get(name, 0) + device[name]
            except (ValueError, KeyError, TypeError) as error:
                run.problem = run.problem or f"unreadable statistics: {error!r}"
        return run


def _describe(status: int) -> str:
    if status < 0:
        return f"killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exit status {status}" if status else ""


def _kill(process: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait(2)
