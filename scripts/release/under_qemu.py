"""A pytest plugin that runs the programs of an aarch64 build under qemu-user."""

from __future__ import annotations

import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest

Start = Callable[..., "subprocess.Popen[str]"]


def emulated(start: Start) -> Start:
    def start_emulated(
        argv: list[object], env: dict[str, object] | None = None, cwd: Path | None = None
    ) -> subprocess.Popen[str]:
        # The loader's variables are for the program, and not for qemu itself.
        env = dict(env or {})
        qemu = ["qemu-aarch64"]
        for name in ("LD_PRELOAD", "LD_LIBRARY_PATH"):
            if value := env.pop(name, None):
                qemu += ["-E", f"{name}={value}"]
        return start([*qemu, *argv], env, cwd)

    return start_emulated


@pytest.fixture(autouse=True)
def under_qemu(monkeypatch: pytest.MonkeyPatch) -> None:
    harness = pytest.importorskip("harness")
    monkeypatch.setattr(harness, "start", emulated(harness.start))
