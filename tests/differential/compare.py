#!/usr/bin/env python3
"""Runs seeded random GPU calls without and with the shim, and compares the transcripts."""

from __future__ import annotations

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Mode:
    knobs: Mapping[str, str]
    # What the mode is documented to change. Both runs leave it out; all else must be equal.
    avoids: tuple[str, ...] = ()


_ARENA = ("full-device", "marks", "captured-frees")
MODES = {
    "default": Mode({}),
    "off": Mode({"POOL": "off"}),
    "high-cap": Mode({"LIMIT": "1TiB", "HOST_LIMIT": "1TiB"}, ("oversized",)),
    "cap": Mode({"LIMIT": "1GiB"}, ("full-device", "oversized", "totals")),
    "profiled": Mode({"STACKS": "16"}),
    "poison": Mode({"FILL": "poison"}, ("full-device",)),  # only to save time
    "check": Mode({"CHECK": "on"}, ("full-device",)),
    "spill": Mode(
        {"LIMIT": "4MiB", "SPILL": "1GiB"},
        ("full-device", "oversized", "totals", "marks", "vendor-pool", "placement"),
    ),
    "arena": Mode({"POOL": "arena"}, _ARENA),
    "async-pool": Mode({"ASYNC": "pool"}, ("vendor-pool",)),
    "async-free": Mode({"FREE": "async"}, ("waits",)),
    "fast": Mode(
        {"POOL": "arena", "ASYNC": "pool", "FREE": "async"}, (*_ARENA, "vendor-pool", "waits")
    ),
}


@dataclass
class Transcript:
    lines: list[str]
    trouble: str  # empty if the program ran to its end

    @property
    def calls(self) -> int:
        return len(self.lines) - 2


@dataclass
class Tester:
    program: Path
    library: Path
    env: Mapping[str, str] = field(default_factory=dict)  # its LD_PRELOAD follows the shim
    avoids: Sequence[str] = ()
    timeout: float = 60
    compared: int = 0  # calls found equal so far

    def arguments(self, seed: int, calls: int, mode: Mode) -> list[str]:
        return [str(seed), str(calls), *sorted({*self.avoids, *mode.avoids})]

    def run(self, arguments: Sequence[str], knobs: Mapping[str, str] | None = None) -> Transcript:
        """With no `knobs`, runs without the shim."""
        env = {k: v for k, v in os.environ.items() if not k.startswith(("VRAMSHIM_", "LD_PRELOAD"))}
        env.update(self.env)
        if knobs is not None:
            env["LD_PRELOAD"] = f"{self.library} {env.get('LD_PRELOAD', '')}"
            env.update(
                {f"VRAMSHIM_{k}": v for k, v in {"LOG": "info", "STATS": "off", **knobs}.items()}
            )
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            try:
                command = [str(self.program), *arguments]
                code = subprocess.call(
                    command, stdout=out, stderr=err, env=env, timeout=self.timeout
                )
                trouble = f"ended with status {code}" if code else ""
            except subprocess.TimeoutExpired:
                trouble = f"hung for {self.timeout:.0f} s"
            out.seek(0)
            err.seek(0)
            lines, messages = out.read().splitlines(), err.read().splitlines()
        if (
            knobs is not None
            and not trouble
            and not any(m.startswith("vramshim") for m in messages)
        ):
            trouble = "logged nothing, so the shim saw none of its calls"
        return Transcript(lines, "\n    ".join([trouble, *messages[-2:]]) if trouble else "")

    def check(self, seed: int, calls: int, modes: Mapping[str, Mode]) -> list[str]:
        """Returns a report for each mode that differs."""
        natives: dict[tuple[str, ...], Transcript] = {}
        reports = []
        for name, mode in modes.items():
            arguments = tuple(self.arguments(seed, calls, mode))
            if arguments not in natives:
                natives[arguments] = self.run(arguments)
            native = natives[arguments]
            if native.trouble:
                found = [f"the native run {native.trouble}", *native.lines[-3:]]
            else:
                found = differences(native, self.run(arguments, mode.knobs))
                if found and self.run(arguments).lines != native.lines:
                    found.append("two native runs differ too")
            if found:
                command = shlex.join([str(self.program), *arguments])
                reports.append("\n  ".join([f"seed {seed}, mode {name}: {command}", *found]))
            else:
                self.compared += native.calls
        return reports


def differences(native: Transcript, shimmed: Transcript) -> list[str]:
    """The first call that differs, after those that led up to it."""
    found = []
    pairs = zip_longest(native.lines, shimmed.lines, fillvalue="(nothing)")
    for index, (expected, seen) in enumerate(pairs):
        if expected != seen:
            found += [f"        {line}" for line in _history(native.lines[:index], expected)]
            found += [f"native: {expected}", f"shim:   {seen}"]
            break
    return [*found, f"the run with the shim {shimmed.trouble}"] if shimmed.trouble else found


def _history(before: Sequence[str], line: str) -> Iterable[str]:
    """The last calls, and the one that made the block which `line` names."""
    made = line.partition("#")[2].partition("+")[0]
    if made.isdigit() and int(made) < len(before) - 3:
        yield before[int(made)]
    yield from before[-3:]


def simulator_environment(platform: str, build: Path) -> dict[str, str]:
    if platform == "cuda":
        return {"LD_LIBRARY_PATH": str(build / "tests/sim/cuda")}
    folder = build / "tests/sim/hsa"
    env = {"LD_LIBRARY_PATH": str(folder)}
    if platform == "hip6":  # its RPATH outranks LD_LIBRARY_PATH
        env["LD_PRELOAD"] = f"{ROOT}/.deps/hip6/lib/libstdc++.so.6 {folder}/libhsa-runtime64.so.1"
    return env


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("platform", choices=["cuda", "hip", "hip6", "hip7"])
    add("--build", type=Path, default=ROOT / "build", help="default: %(default)s")
    add("--seed", type=int, default=1, help="the first seed (default: %(default)s)")
    add("--seeds", type=int, default=1, help="how many (default: %(default)s)")
    add("--calls", type=int, default=10_000, help="for each seed (default: %(default)s)")
    add("--mode", choices=MODES, action="append", help="repeatable (default: all)")
    add("--avoid", action="append", default=[], metavar="TOPIC", help="leave out; repeatable")
    add("--program", type=Path, help="default: the platform's, in the build")
    add("--library", type=Path, help="default: the build's")
    add("--real", action="store_true", help="use the machine's GPU, not a simulator")
    options = parser.parse_args()

    build = options.build.resolve()
    tester = Tester(
        (
            options.program or build / f"tests/differential/differential-{options.platform}"
        ).absolute(),
        (options.library or build / "libvramshim.so").absolute(),
        {} if options.real else simulator_environment(options.platform, build),
        options.avoid,
        timeout=30 + options.calls / 500,
    )
    for needed in (tester.program, tester.library):
        if not needed.exists():
            parser.error(f"{needed} does not exist: build with -Dtests=true, or give --build")
    modes = {name: MODES[name] for name in options.mode or MODES}
    failures = 0
    for seed in range(options.seed, options.seed + options.seeds):
        for report in tester.check(seed, options.calls, modes):
            print(report, flush=True)
            failures += 1
    runs = options.seeds * len(modes)
    print(f"{runs - failures} of {runs} runs equal, with {tester.compared} calls")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
