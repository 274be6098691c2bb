"""The real CUDA build of PyTorch. Kernels do nothing, so only sizes, counts and copies are real."""

import json

import pytest

from applications import PYTHON, SCRIPTS, script
from harness import GIB, MIB
from reports import report

ALLOCATORS = {
    "native": "backend:native",
    "expandable": "expandable_segments:True",
    "async": "backend:cudaMallocAsync",
}


def test_a_transformer_trains_under_a_cap_and_survives_running_out_of_memory(pytorch):
    small_device = pytorch.native(script("train.py"), env={"GPUSIM_MEMORY": GIB})
    capped = pytorch.vramshim(["run", "--limit", "1GiB"], script("train.py"))
    assert capped.observed == small_device.observed
    assert (capped["total_memory"], capped["out_of_memory"], capped["steps"]) == (GIB, 1, 24)
    assert capped.said("refused") and capped.device()["refusals"] > 0
    assert capped["peak_of_tensors"] <= capped["driver_peak_bytes"] <= GIB
    assert capped["driver_allocations"] < small_device["driver_allocations"]


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_each_allocator_sees_the_cap_as_its_device(pytorch, allocator):
    env = {"PYTORCH_CUDA_ALLOC_CONF": ALLOCATORS[allocator]}
    small_device = pytorch.native(script("tensors.py"), env | {"GPUSIM_MEMORY": 512 * MIB})
    capped = pytorch.shimmed(script("tensors.py"), env, LIMIT="512MiB")
    assert capped.observed == small_device.observed
    assert (capped["fits_beside"], capped["fits_alone"], capped["is_pinned"]) == (0, 1, 1)
    assert capped["sum_before_replay"] == 0
    assert capped["sum_after_replay"] == capped["sum"] == sum(range(1000))
    assert capped.device()["refusals"] > 0
    assert capped.report["pinned"][0]["allocations"] > 0
    # Only plain segments are pooled by default.
    unpooled = small_device["driver_allocations"]
    assert unpooled >= 50
    assert capped["driver_allocations"] == (1 if allocator == "native" else unpooled)


def test_under_torchrun_files_and_reports_go_by_rank(pytorch):
    torchrun = [PYTHON, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, "--nproc-per-node=2", SCRIPTS / "ranks.py"]
    # As in a batch job, where every rank inherits Slurm's rank of the launcher.
    env = {"SLURM_PROCID": 0, "GLOO_SOCKET_IFNAME": "lo"}
    pytorch.vramshim(["record", "-o", "job.trace"], command, env)
    files = ["job.rank1.trace", "job.trace", "stats.json", "stats.rank1.json"]
    assert sorted(path.name for path in pytorch.folder.iterdir()) == files
    ranks = [json.loads((pytorch.folder / name).read_text())["rank"] for name in files[2:]]
    assert ranks == [0, 1]
    merged = report(*files[:2], cwd=pytorch.folder).out.lower()
    assert any("rank 1" in line for line in merged.splitlines() if "worst" in line), merged
