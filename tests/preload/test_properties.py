"""One seeded program against every pool mode. tests/programs/ordering/properties.c has its checks.

PROPERTY_SEED and PROPERTY_STEPS choose another or a longer run.
"""

import os

import pytest

from harness import BUILD, MIB, ROOT, execute

SEED = int(os.environ.get("PROPERTY_SEED", 1))
STEPS = int(os.environ.get("PROPERTY_STEPS", 400))
SMALL_DEVICE = {"GPUSIM_MEMORY": 64 * MIB}

MODES = [
    {"POOL": pool, "ASYNC": server, "FREE": free}
    for pool in ("blocks", "arena", "off")
    for server in ("vendor", "pool")
    for free in ("wait", "async")
] + [
    {"POOL": "blocks", "ASYNC": "pool", "FREE": "wait", "LIMIT": "48MiB"},
    {"GROW": "4MiB", "ASYNC": "pool", "FREE": "async", "LIMIT": "48MiB"},
    {"POOL": "blocks", "ASYNC": "pool", "FREE": "wait", "STACKS": "8"},
    {"POOL": "blocks", "ASYNC": "vendor", "CHECK": "on"},
    {"POOL": "arena", "ASYNC": "pool", "CHECK": "on", "LIMIT": "48MiB"},
]
every_mode = pytest.mark.parametrize("mode", MODES, ids=lambda mode: "-".join(mode.values()))


def check(run):
    assert run["left"] == 0 and not run.said("overrun") and not run.said(" free on ")
    assert min(run["granted"], run["compared"]) > STEPS // 2
    assert min(run["refused"], run["injected"]) > 0


@every_mode
def test_the_properties_hold(gpu, mode):
    # HIP 5.2's own pool reports a lack of memory as success, and 7.2's does not survive one.
    by_vendor = mode["ASYNC"] == "vendor" or mode.get("POOL") == "off"
    # That of HIP 6 hides its rounding, and with guards our estimate of it is off by a few steps.
    is_inexact = gpu.name in ("hip", "hip7") or (gpu.name == "hip6" and "CHECK" in mode)
    calls = ["plain"] if is_inexact and by_vendor else []
    command = ["ordering/properties", SEED, STEPS, *calls]
    run = gpu.shimmed(command, SMALL_DEVICE, code=None, **mode)
    # Rarely, HIP 5.2 holds on to memory that it has been given back, with the pool off too.
    if gpu.name == "hip" and run.code != 0 and run["simulator"] > run["ledger"]:
        run = gpu.shimmed(command, SMALL_DEVICE, code=None, **mode)
    assert run.code == 0, run
    check(run)


@every_mode
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_the_properties_hold_under_sanitizers(sanitizer, mode):
    program = BUILD / f"tests/sanitizers/properties-{sanitizer}"
    if not program.exists():
        pytest.skip(f"`ninja -C {BUILD} sanitizers` builds {program.name}")
    knobs = {f"VRAMSHIM_{name}": value for name, value in mode.items()}
    knobs["TSAN_OPTIONS"] = f"suppressions={ROOT}/tests/sanitizers/thread/suppressions"
    run = execute([program, SEED, STEPS], SMALL_DEVICE | knobs | {"LD_LIBRARY_PATH": None})
    assert "Sanitizer" not in run.err
    assert run.said("device 0"), "the shim saw no allocation"
    check(run)
