"""Runs the vramshim command as its manual shows it, on Python programs."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Sequence

from . import plan
from .checks import Checks
from .plan import DEFAULT, Workload
from .runner import Environment
from .verdicts import Verdict

LIMIT = f"--limit={plan.CAP}"
LEAKS = Workload("", "ctypes", "leaks")
SUPERVISED = Workload("", "ctypes", "supervised")
TRAINING = Workload("", "torch", "train refusal")


def _expect(
    checks: Checks, name: str, words: Sequence[str], texts: Sequence[str], env: Environment = {}
) -> str:
    """The command must succeed and print each of `texts`. Returns its output, as a code block."""
    command = str(checks.runner.library.with_name("vramshim"))
    run = checks.runner.run([command, *words], {**env, "COMMAND": command}, TRAINING.seconds)
    output = run.stdout + run.stderr
    missing = [f"it does not print: {text}" for text in texts if text not in output]
    checks.report.record(f"vramshim {name}", DEFAULT.name, Verdict(run.explain() or missing))
    return "\n".join("    " + line for line in [f"$ vramshim {name}", *output.splitlines()[:60]])


def on_the_driver(checks: Checks) -> None:
    refused = ["leaks.snapshots: 3", "refused 300 MiB"]
    holder = "keep_a_snapshot"
    group = [f"--group=gpu-check-{os.getpid()}", "--cache=max"]
    figures = ["in use: 100\n", "cached: 200\n", "after trim: 0\n", "after limit: 512\n"]
    steps = [
        ("doctor", ["doctor"], [checks.report.machine["name"]]),
        ("run", ["run", LIMIT, "--", *LEAKS.command], [*refused, "peak"]),
        ("run --stacks", ["run", LIMIT, "--stacks=on", "--", *LEAKS.command], [holder]),
        ("record", ["record", LIMIT, "-o", "leaks.trace", "--", *LEAKS.command], refused),
        ("report", ["report", "leaks.trace"], ["Out of memory", holder]),
        ("replay", ["replay", "leaks.trace"], ["Smallest cap"]),
        ("top, trim and limit", ["run", LIMIT, *group, "--", *SUPERVISED.command], figures),
    ]
    checks.report.add_section("The command", *(_expect(checks, *step) for step in steps))


def on_pytorch(checks: Checks) -> None:
    if importlib.util.find_spec(TRAINING.program) is None:
        verdict = Verdict(notes=["torch is not installed"], label="skipped")
        checks.report.record("vramshim record, PyTorch", DEFAULT.name, verdict)
        return
    record = ["record", LIMIT, "-o", "torch.trace", "--", *TRAINING.command]
    survives = ["train: completed", "OutOfMemoryError", "refusal: completed"]
    env = {"OVERSIZED_BYTES": str(2 * plan.CAP)}
    checks.report.add_section(
        "The command, on PyTorch",
        _expect(checks, "record, PyTorch", record, survives, env),
        _expect(checks, "report, PyTorch", ["report", "torch.trace"], ["mebibytes"]),
    )
