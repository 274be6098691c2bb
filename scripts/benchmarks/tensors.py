"""What following PyTorch's tensors costs: the real framework, on the simulated device."""

from __future__ import annotations

from pathlib import Path

from gpu_check.build import ROOT

from . import callgrind
from .build import BUILD
from .measure import Bench, Figures
from .plan import DEFAULT, NATIVE, Allocator

PYTHON = ROOT / ".deps/frameworks/bin/python"
PROGRAM = ROOT / "tests/bench/tensors.py"
SIMULATORS = ("cudart", "cudart/stand_ins", "cuda", "nvml")


class Tensors:
    def __init__(self, bench: Bench, command: Path) -> None:
        self.bench = bench
        self.command = command
        self.libraries = [BUILD / "tests/sim" / name for name in SIMULATORS]

    def why_absent(self) -> str | None:
        if not PYTHON.exists():
            return "found no PyTorch; `scripts/setup frameworks` installs it"
        if not all(folder.is_dir() for folder in self.libraries):
            return f"found no simulators in {BUILD}"
        return None

    def _run(self, mode: str, *launcher: str | Path, allocator: Allocator = NATIVE) -> Figures:
        env = self.bench.environment(allocator)
        env["LD_LIBRARY_PATH"] = ":".join(map(str, self.libraries))
        return self.bench.run([*launcher, PYTHON, PROGRAM, mode, "500"], env)[0]

    def times(self) -> Figures:
        trace = self.bench.folder / "tensors.vramtrace"
        turns = []
        for _ in range(min(self.bench.effort.turns, 5)):
            runs = [
                self._run("plain"),
                self._run("history"),
                self._run("plain", self.command, "record", "-o", trace, "--"),
            ]
            trace.unlink(missing_ok=True)
            if failed := [run for run in runs if "error" in run]:
                return failed[0]
            turns.append([run["ns"] for run in runs])
        # The fastest of each, since a shared machine is at times half as fast.
        alone, history, recorded = map(min, zip(*turns))
        return {"alone": alone, "history": history - alone, "recorded": recorded - alone}

    def instructions(self) -> Figures:
        """Ours for each tensor, with neither stacks nor a trace."""
        profile = self.bench.folder / "tensors.callgrind"
        launcher = [*callgrind.COMMAND, "--collect-atstart=yes", f"--callgrind-out-file={profile}"]
        run = self._run("counted", *launcher, allocator=DEFAULT)
        if "error" in run:
            return run
        ours = callgrind.instructions_by_object(profile.read_text())[self.bench.library.name]
        return {"off": ours / run["tensors"]}
