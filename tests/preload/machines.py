"""A machine of a test's own: `top`, `metrics` and `trim --all` there meet no other test's jobs."""

import contextlib
import json
import os
import re
from pathlib import Path

import pytest

from harness import CLI, execute
from jobs import background
from members import Group
from nvml_harness import machine as with_nvml

ALICE, BOB = 61001, 61002  # these have no names, so they are shown as numbers
ALONE = {"GROUP": None, "LIMIT": None}
FIRST_GPU = "GPU-67707573-696d-2d63-7564-612d64657600"

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make namespaces and users")


class Machine:
    """Its own System V IPC and /dev/shm, and simulated devices that its processes share."""

    def __init__(self, holder, group, cuda):
        self.enter = ["nsenter", f"--target={holder}", "--ipc", "--mount", f"--wd={cuda.folder}"]
        self.group, self.cuda = group, cuda
        self.env = with_nvml(cuda)
        self.env["GPUSIM_SHARED"].touch()
        # Where any user can run it.
        self.cli = Path("/dev/shm/command")
        self.run("cp", CLI, self.cli)

    def run(self, *argv, env=None, code=0):
        return execute([*self.enter, *argv], self.env | (env or {}), code=code)

    def start(self, gpu=None, user=None, launcher=(), env=None, **knobs):
        """A process that is in no group, unless a knob says so. Only root's share the devices."""
        shared = self.env if gpu is None and user is None else {}
        launcher = [*self.enter, *launcher]
        return self.group.start(
            gpu or self.cuda, shared | (env or {}), launcher, user, **ALONE | knobs
        )

    def vramshim(self, *words, user=None, env=None, code=0):
        become = [] if user is None else ["setpriv", f"--reuid={user}"]
        env = env if user is None else {"GPUSIM_SHARED": None}
        return self.run(*become, self.cli, *words, env=env, code=code)

    def policy(self, user, limit):
        """The environment in which a policy gives `user` this cap."""
        path = self.cuda.folder / "policy.toml"
        path.write_text(f'[users.{user}]\nlimit = "{limit}"\n')
        return {"VRAMSHIM_POLICY": path}

    def top(self, *words, **options):
        return json.loads(self.vramshim("top", "--json", *words, **options).out)

    def process(self, member):
        """Its figures on its one GPU, or None."""
        found = [p for p in self.top()["processes"] if p["pid"] == member.pid]
        found = [p for p in found if p["device"] != "pinned"]
        assert len(found) <= 1
        return found[0] if found else None


def samples(text):
    """The values of Prometheus text, by name and labels."""
    found = re.findall(r"^vramshim_(\w+\{.*\}) (\d+)$", text, re.MULTILINE)
    assert len(found) == len(dict(found)), "a series is repeated"
    return {series: int(value) for series, value in found}


@pytest.fixture(name="machine")
def machine_fixture(cuda):
    script = "mount -t tmpfs tmpfs /dev/shm && echo && exec sleep 600"
    with (
        background(["unshare", "--ipc", "--mount", "sh", "-c", script]) as holder,
        contextlib.closing(Group()) as group,
    ):
        assert holder.stdout.readline(), holder.stderr.read()
        yield Machine(holder.pid, group, cuda)
