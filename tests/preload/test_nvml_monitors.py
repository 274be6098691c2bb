"""The real nvitop and gpustat, on the simulated NVML."""

import json
import re
import sys
from pathlib import Path

import pytest

from harness import DEPS, MIB
from members import group_fixture  # noqa: F401
from nvml_harness import machine

MONITORS = DEPS / "monitors"

pytestmark = pytest.mark.skipif(
    not MONITORS.exists(), reason="no .deps/monitors; see scripts/setup"
)


@pytest.fixture
def watch(cuda, group):
    """Runs a monitor beside a job with 200 MiB in use and 100 MiB cached, under a cap of 1 GiB."""
    env = machine(cuda, PYTHONPATH=MONITORS)
    job = group.start(cuda, env).do("alloc", 200 * MIB).cache(100 * MIB)

    def output(*words, in_group):
        command = [Path(sys.executable), "-m", *words]
        run = (
            cuda.shimmed(command, env, GROUP=group.name) if in_group else cuda.native(command, env)
        )
        assert run.err == ""
        assert str(job.pid) in run.out
        return run.out

    return output


@pytest.mark.parametrize(("in_group", "shown"), [(True, (200, 1024)), (False, (300, 4160))])
def test_gpustat_shows_the_cap(watch, in_group, shown):
    first = json.loads(watch("gpustat", "--json", in_group=in_group))["gpus"][0]
    assert (first["memory.used"], first["memory.total"]) == shown


@pytest.mark.parametrize(("in_group", "shown"), [(True, (200, 1024)), (False, (300, 4160))])
def test_nvitop_shows_the_cap(watch, in_group, shown):
    first = re.search(r"([\d.]+)MiB / +(\d+)MiB", watch("nvitop", "--once", in_group=in_group))
    assert tuple(map(float, first.groups())) == shown
