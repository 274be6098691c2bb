"""The simulators' own sharing of devices, on which the tests of groups rely."""

import sys
from pathlib import Path

import pytest
from harness import MIB, ROOT


@pytest.mark.parametrize("late", [0, 400])
def test_processes_draw_on_one_device_and_the_dead_give_it_back(cuda, late):
    run = cuda.native(
        [Path(sys.executable), ROOT / "tests/clients/share_devices.py"],
        {"GPUSIM_SHARED": "devices", "GPUSIM_MEMORY": 100 * MIB, "GPUSIM_REAP_MS": late},
    )
    assert run["left"] == run["later"] == 0
    assert run["peak"] in (40 * MIB, 80 * MIB)
    assert (run["held"], run["fits_beside"], run["fits"]) == (60 * MIB, 0, 1)
    assert run["just_after"] == (60 * MIB if late else 0)
