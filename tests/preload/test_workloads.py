"""Hit rates and memory overhead on whole workloads, on a 24 GiB device.

If TRACE_DIR names a folder, each `*.trace` file there is checked beside the generated one.
"""

import os
from pathlib import Path

import pytest

import workloads
from harness import GIB

ROOMY = {"GPUSIM_MEMORY": 24 * GIB}


def recorded_traces():
    folder = os.environ.get("TRACE_DIR")
    if not folder:
        return []
    found = sorted(Path(folder).resolve().glob("*.trace"))
    assert found, f"TRACE_DIR={folder} holds no *.trace file"
    return [pytest.param(path, id=path.stem) for path in found]


@pytest.fixture(params=[pytest.param(None, id="training"), *recorded_traces()])
def trace(request, tmp_path):
    return request.param or workloads.training(seed=1).save(tmp_path / "training.trace")


def hit_rate(run, replay):
    return 1 - run[f"{replay}.driver_allocations"] / run[f"{replay}.allocations"]


def test_a_trace_completes_within_two_percent_of_its_native_peak(gpu, trace):
    cap = gpu.native(["replay", trace, 1], ROOMY)["1.peak"] * 102 // 100
    run = gpu.shimmed(["replay", trace, 2], ROOMY, LIMIT=f"{cap}B")
    assert 0 < run["2.peak"] <= cap


def test_the_fourth_replay_of_a_trace_hits_99_percent(gpu, trace):
    assert hit_rate(gpu.shimmed(["replay", trace, 4], ROOMY), 4) >= 0.99


@pytest.mark.parametrize(
    ("workload", "least"), [(workloads.growing_buffer, 0.80), (workloads.varying_batches, 0.90)]
)
def test_sizes_that_vary_mostly_hit(gpu, workload, least):
    path = workload(seed=1).save(gpu.folder / "varying.trace")
    assert hit_rate(gpu.shimmed(["replay", path, 1], ROOMY), 1) >= least
