"""Runs tests/clients/nvml_steps.py on the simulated driver and NVML, over the same devices."""

import sys
from pathlib import Path

from harness import BUILD, MIB, ROOT


def script(*steps):
    return [Path(sys.executable), ROOT / "tests/clients/nvml_steps.py", *steps]


def machine(cuda, habits="", **more):
    """The environment. `habits` are the words of GPUSIM_NVML."""
    return {
        "LD_LIBRARY_PATH": f"{cuda.simulator.parent}:{BUILD / 'tests/sim/nvml'}",
        "GPUSIM_SHARED": cuda.folder / "devices",
        "GPUSIM_NVML": habits,
        "CUDA_DEVICE_ORDER": None,
        **more,
    }


def mib(run, label, *keys):
    return tuple(run[f"{label}.{key}"] / MIB for key in keys)


def shown(run, label):
    """Total, used and free, in MiB."""
    return mib(run, label, "total", "used", "free")
