"""The driver calls that `vramshim check` adds, as the simulated CUDA driver counts them."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Sequence

from .build import BUILD
from .measure import Bench, Figures
from .plan import MIB, NATIVE, Allocator

CHECKED = Allocator("checked", "checked", "plain", {"CHECK": "on"})
TRANSFERS = ("cuMemcpyAsync", "cuMemsetD8Async", "cuStreamSynchronize")
DEVICE_WAIT = "cuCtxSynchronize"
EVENTS = ("cuEventRecord", "cuEventQuery", "cuCtxRecordEvent")

# The steps of one turn, the turns that fill the quarantine, and the waits that the calls imply.
WORKLOADS: dict[str, tuple[Sequence[str], int, int]] = {
    "plain/4KiB": (["alloc a 4096", "free a"], 1100, 1),
    "plain/8MiB": ([f"alloc a {8 * MIB}", "free a"], 40, 1),
    "ordered/4KiB": (["async a 4096 s", "free-async a s", "wait s"], 1100, 0),
    "ordered/8MiB": ([f"async a {8 * MIB} s", "free-async a s", "wait s"], 40, 0),
    "launch": (["hold s 0", "wait s"], 1, 0),
}
TURNS = 50


class Checker:
    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.simulator = BUILD / "tests/sim/cuda"
        self.program = BUILD / "tests/programs/ordering/ordering-cuda"

    def why_absent(self) -> str | None:
        return None if self.program.exists() else f"found no test programs in {BUILD}"

    def _calls(self, allocator: Allocator, name: str) -> dict[str, float]:
        """Of each function, for each turn."""
        turn, warm_up, _ = WORKLOADS[name]
        functions = (*TRANSFERS, DEVICE_WAIT, *EVENTS)
        steps = ["stream s", "alloc kept 1", *[*turn] * warm_up]
        steps += [f"calls before.{function} {function}" for function in functions]
        steps += [*turn] * TURNS
        steps += [f"calls after.{function} {function}" for function in functions]
        env = {**self.bench.environment(allocator), "LD_LIBRARY_PATH": str(self.simulator)}
        done = subprocess.run([self.program, *steps], env=env, capture_output=True, text=True)
        if done.returncode:
            raise OSError(f"exit status {done.returncode}: {done.stderr[-300:]}")
        seen = dict(re.findall(r"(\S+)=(\d+)", done.stdout))
        return {f: (int(seen[f"after.{f}"]) - int(seen[f"before.{f}"])) / TURNS for f in functions}

    def added(self, name: str) -> Figures:
        native, checked = self._calls(NATIVE, name), self._calls(CHECKED, name)
        added = {function: checked[function] - native[function] for function in checked}
        return {
            "transfers": sum(added[function] for function in TRANSFERS),
            # The driver's own free waits, and ours waits in its place.
            "device_waits": added[DEVICE_WAIT] - WORKLOADS[name][2],
            "events": sum(added[function] for function in EVENTS),
        }
