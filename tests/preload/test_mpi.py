"""Ranks under the real Open MPI mpirun, on one node."""

import json
import shutil

import pytest

from harness import CLI, GIB, MIB, OK, OUT_OF_MEMORY, execute
from members import group_fixture  # noqa: F401

RANKS = 3
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPIRUN += ["--host", "localhost", "-n", RANKS]

pytestmark = pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")


def start_ranks(gpu, group, outermost, *flags):
    run = [CLI, "run", "--limit", "1GiB", *flags]
    launchers = {
        "vramshim": [*run, "--", *MPIRUN],
        "mpirun": [*MPIRUN, *run, "--group", group.name, "--"],
    }
    # So that tests that run side by side share no session folder.
    environment = gpu.environment(env={"TMPDIR": gpu.folder})
    ranks = group.launch(gpu, launchers[outermost], environment, RANKS)
    return sorted((rank.do("use", 0) for rank in ranks), key=rank_of)


def rank_of(member):
    with open(f"/proc/{member.pid}/environ") as file:
        return int(file.read().split("OMPI_COMM_WORLD_RANK=")[1].split("\0")[0])


def finish_ranks(ranks):
    for rank in ranks[1:]:
        rank.hang_up()
    return ranks[0].leave()


@pytest.mark.parametrize("outermost", ["vramshim", "mpirun"])
def test_ranks_share_a_cap_and_the_report_merges_their_files(any_gpu, group, outermost):
    ranks = start_ranks(any_gpu, group, outermost, "--stats", "rank-%r.json")
    sizes = [100 * MIB, 600 * MIB, 200 * MIB]
    assert [rank.ask("alloc", size) for rank, size in zip(ranks, sizes)] == [OK] * RANKS
    assert [rank.ask("memory", "free") for rank in ranks] == [GIB - sum(sizes)] * RANKS
    assert ranks[1].ask("alloc", 200 * MIB) == OUT_OF_MEMORY
    finish_ranks(ranks)

    files = [any_gpu.folder / f"rank-{number}.json" for number in range(RANKS)]
    reports = [json.loads(file.read_text()) for file in files]
    assert [report["pid"] for report in reports] == [rank.pid for rank in ranks]
    assert [report["devices"][0]["peak_live_bytes"] for report in reports] == sizes

    merged = execute([CLI, "report", *files]).out
    assert "900 MiB" in merged
    assert any("rank 1" in line for line in merged.lower().splitlines() if "worst" in line), merged


@pytest.mark.parametrize("outermost", ["vramshim", "mpirun"])
def test_ranks_given_one_file_name_do_not_overwrite_each_other(any_gpu, group, outermost):
    ranks = start_ranks(any_gpu, group, outermost, "--stats", "job.json")
    finish_ranks([rank.do("alloc", MIB) for rank in ranks])
    pids = [json.loads(file.read_text())["pid"] for file in any_gpu.folder.glob("job*.json")]
    assert sorted(pids) == sorted(rank.pid for rank in ranks)


def test_per_process_gives_each_rank_the_whole_cap(any_gpu, group):
    ranks = start_ranks(any_gpu, group, "vramshim", "--per-process")
    assert [rank.ask("alloc", GIB) for rank in ranks] == [OK] * RANKS
    assert ranks[0].ask("alloc", 2 * MIB) == OUT_OF_MEMORY
    finish_ranks(ranks)
