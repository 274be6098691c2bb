"""Uses a build as a user of release 0.1.0 would, and notes what comes of it.

test_compatibility.py compares the notes on today's build with those in 0.1.0/, which this script
took from that release's own build:

    observe.py RELEASED_COMMAND BUILD_WITH_TESTS FOLDER
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# Each form of value that the release's manual gave.
KNOBS = {
    "LIMIT": ["none", "0", "1GiB", "50%", "0=1G", "1g", "1GB", "1Gi", "1 GiB", "0.5g", "1024M"],
    "STATS": ["auto", "stderr", "1", "on", "stdout", "off", "0", "text", "%%.json"],
    "POOL": ["blocks", "arena", "off"],
    "CACHE": ["auto", "max", "none", "64MiB", "10%"],
    "HEADROOM": ["5%", "100MiB"],
    "ASYNC": ["vendor", "pool"],
    "FREE": ["wait", "async"],
    "RESERVE": ["none", "256MiB", "10%"],
    "GROW": ["none", "128MiB", "5%"],
    "RETRY": ["0", "500ms", "10s", "2min"],
    "FILL": ["none", "zero", "poison"],
    "MANAGED": ["count", "ignore"],
    "HOST_LIMIT": ["none", "8MiB", "50%"],
    "HOST_CACHE": ["256MiB", "1%"],
    "STACKS": ["0", "on", "1", "256"],
    "TRACE": ["off", "on", "named.trace"],
    "SIGNAL": ["none", "USR1", "USR2", "HUP", "QUIT", "URG", "PWR", "RTMIN+2"],
    "GROUP": ["none", "NAME", "./shared.group"],
    "OVERHEAD": ["none", "measure", "300MiB"],
    "DECAY": ["off", "30s"],
    "DISABLE": ["0", "1"],
    "LOG": ["warn", "off", "info", "debug"],
}
HAMI = ["CUDA_DEVICE_MEMORY_LIMIT", "CUDA_DEVICE_MEMORY_LIMIT_0"]

COMMANDS = ["run", "record", "report", "replay", "top", "limit", "trim", "metrics", "doctor"]
JOBS = [
    "run --fast -- ./client work",
    "run --limit 1GiB -- ./client work",
    "run --limit 1GiB --per-process ./client work",
    "run --disable -- ./client work",
    "record -- ./client work",
    "record -o a.trace --keep-caches -- ./client work",
    "record --output a.trace --limit 1GiB -- ./client work",
]
OTHER_LINES = [
    "--version",
    "run --version",
    "run -h",
    "run --limit lots -- true",
    "run -- ./missing",
    "run -- sh -c 'exit 7'",
    "doctor --timeout 50s ./client",
    "report job.json",
    "report --top 2 --depth all --libraries --binaries . job.trace",
    "report --html page.html --pprof profile.pb.gz job.trace",
    "replay job.trace",
    "replay --limit 2GiB job.trace",
    "top NAME",
    "limit NAME 1GiB",
    "trim NAME",
]
WHILE_A_GROUP_RUNS = [
    "top NAME --once --interval 2s --user UID",
    "metrics NAME -o a.prom --user UID",
    "metrics NAME --output b.prom",
    "trim NAME --user UID",
    "limit NAME 50% --device 0 --user UID",
    "limit NAME none",
    "limit NAME 512MiB",
]
STORED = ["job.json", "job.trace"]

# These differ from run to run, so only their types are noted.
VARYING = {"pid", "uid", "user", "host", "driver_seconds"}
EFFECTS = ["limit_bytes", "group", "allocations", "cache_hits", "refusals", "overhead_bytes"]


def steady(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: type(v).__name__ if k in VARYING else steady(v) for k, v in value.items()}
    return [steady(item) for item in value] if isinstance(value, list) else value


class User:
    def __init__(self, command: Path, build: Path, folder: Path, stored: Path) -> None:
        self.command, self.build, self.folder, self.stored = command, build, folder, stored
        self.name = f"test-{uuid.uuid4().hex}"
        self.environment = {
            "PATH": "/usr/bin:/bin",
            "LD_LIBRARY_PATH": ".",
            "VRAMSHIM_STATS": "off",
        }

    def clear(self) -> set[str]:
        """Leaves only the program, the simulated libraries and the stored files."""
        for file in self.folder.iterdir():
            file.unlink()
        for path in ("compatibility/client", "sim/cuda/libcuda.so.1", "sim/nvml/libnvidia-ml.so.1"):
            (self.folder / Path(path).name).symlink_to(self.build / "tests" / path)
        for file in self.stored.glob("job.*"):
            (self.folder / file.name).symlink_to(file)
        return set(os.listdir(self.folder))

    def start(self, line: str, variables: Mapping[str, str] = {}) -> subprocess.Popen[str]:
        line = line.replace("NAME", self.name).replace("UID", str(os.geteuid()))
        named = {name: value.replace("NAME", self.name) for name, value in variables.items()}
        return subprocess.Popen(
            [self.command, *shlex.split(line)],
            env={**self.environment, **named},
            cwd=self.folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def run(self, line: str, variables: Mapping[str, str] = {}) -> tuple[int, str, str]:
        process = self.start(line, variables)
        out, err = process.communicate(timeout=60)
        return process.returncode, out.replace(self.name, "NAME"), err

    def read(self, name: str) -> Any:
        text = (self.folder / name).read_text().replace(self.name, "NAME")
        text = re.sub(r"run-client-\d+", "run-client-PID", text.replace(f"{self.folder}/", ""))
        return json.loads(text.replace('"./shared', '"shared'))

    def outcome(self, line: str, variables: Mapping[str, str] = {}) -> dict[str, Any]:
        """What the program saw, where the summary went, and which files were made."""
        before = self.clear()
        status, out, err = self.run(line, {"VRAMSHIM_STATS": "stats.json", **variables})
        made = sorted(re.sub(r"\d+", "PID", name) for name in set(os.listdir(self.folder)) - before)
        notes: dict[str, Any] = {
            "status": status,
            "program": " ".join(re.findall(r"^\w.* = (-?\d+)$", out, re.MULTILINE)),
            "summary": ["cache hits" in out, "cache hits" in err],
            "files": " ".join(made),
        }
        if "VRAMSHIM_LOG" not in variables and "--log" not in line:
            notes["complaints"] = len(re.findall(r"^vramshim\S*: (?! ).*VRAMSHIM_", err, re.M))
        if "stats.json" in made:
            device = self.read("stats.json")["devices"][0]
            notes["device"] = {field: device[field] for field in EFFECTS}
        return notes

    def knob(self, name: str, as_flag: bool = False) -> dict[str, Any]:
        flag = "--" + name.lower().replace("_", "-")
        return {
            value: self.outcome(f"run {flag}='{value}' -- ./client work")
            if as_flag
            else self.outcome("run -- ./client work", {f"VRAMSHIM_{name}": value})
            for value in KNOBS[name]
        }

    def hami(self) -> dict[str, Any]:
        return {n: self.outcome("run -- ./client work", {n: "1024m"})["device"] for n in HAMI}

    def jobs(self) -> dict[str, Any]:
        return {line: self.outcome(line) for line in JOBS}

    def other_commands(self) -> dict[str, Any]:
        notes = {line: self.outcome(line) for line in OTHER_LINES}
        return {line: [note["status"], note["files"]] for line, note in notes.items()}

    def flags(self) -> dict[str, Any]:
        """For each command's flags, whether they take a value."""
        notes = {}
        for name in COMMANDS:
            text = self.run(f"{name} --help")[1]
            if "vramshim run --help" in text:
                text += self.run("run --help")[1]
            rows = re.findall(r"^  (?:-\w, ?)?(--[a-z-]+)( [A-Z]+\b)?", text, re.MULTILINE)
            notes[name] = {f: bool(value) for f, value in rows if f not in ("--help", "--version")}
        return notes

    def c_api(self) -> list[str]:
        self.clear()
        return self.run("run -- ./client api", {"VRAMSHIM_LIMIT": "1GiB"})[1].splitlines()

    def statistics(self) -> Any:
        self.clear()
        self.run("run --stats s.json -- ./client work", {"VRAMSHIM_LIMIT": "1GiB"})
        return steady(self.read("s.json"))

    def running_group(self) -> dict[str, Any]:
        self.clear()
        with self.start("run --group NAME --limit 1GiB -- ./client hold") as job:
            assert job.stdout is not None
            while job.stdout.readline() not in ("holding\n", ""):
                pass
            top = steady(json.loads(self.run("top NAME --json")[1]))
            top["groups"][0]["pinned"][0]["total_bytes"] *= 0  # the machine's RAM
            metrics = re.sub(r'user="[^"]*"', 'user="USER"', self.run("metrics NAME")[1])
            statuses = {line: self.run(line)[0] for line in WHILE_A_GROUP_RUNS}
            after = json.loads(self.run("top NAME --json")[1])["groups"][0]["devices"][0]
            job.communicate(timeout=60)
        lines = [line for line in metrics.splitlines() if not line.startswith("# HELP")]
        return {
            "top": top,
            "metrics": dict(line.rsplit(" ", 1) for line in lines),
            "statuses": statuses,
            "files": {name: (self.folder / name).is_file() for name in ("a.prom", "b.prom")},
            "after": {field: after[field] for field in ("limit_bytes", "cached_bytes")},
        }


PARTS = ["hami", "jobs", "other_commands", "flags", "c_api", "statistics", "running_group"]


def main(command: Path, build: Path, out: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        user = User(command, build, Path(scratch), out)
        for name in STORED:
            (out / name).unlink(missing_ok=True)
        user.clear()
        user.run("record -o job.trace --stats job.json ./client work", {"VRAMSHIM_LIMIT": "1GiB"})
        for name in STORED:
            shutil.move(user.folder / name, out)
        for part in PARTS:
            (out / f"{part}.json").write_text(json.dumps(getattr(user, part)(), indent=1) + "\n")
        rows = [
            json.dumps({"knob": name, "value": value, **notes})
            for name in KNOBS
            for value, notes in user.knob(name).items()
        ]
        (out / "knobs.jsonl").write_text("\n".join(rows) + "\n")


if __name__ == "__main__":
    main(*(Path(word).resolve() for word in sys.argv[1:]))
