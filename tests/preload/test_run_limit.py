"""`vramshim run --limit`: one cap and one summary for the program and its children."""

import json
import os
import shlex
import signal
import sys
from pathlib import Path

import pytest

from harness import CLI, CONTEXT, DRIVER, GIB, MIB, OK, OUT_OF_MEMORY, execute, finish, steps
from jobs import background, gpu_job, group_file, shell_line, state, wait_until

LIMIT = ["--limit", "1GiB"]
HOLD = f"alloc first {600 * MIB}"
SHOW = ["sh", "-c", 'echo "$$ $VRAMSHIM_GROUP"']


def run(platform, flags, command, env=None, code=0):
    return platform.native([CLI, "run", *flags, "--", *platform.argv(command)], env, code)


def two_children(platform, flags, env=None, second_under="", before=()):
    """The second asks for 600 MiB while the first holds as much."""
    first = shell_line(platform, steps(HOLD, "create held", "await asked"))
    second = shell_line(platform, steps("await held", f"alloc second {600 * MIB}", "create asked"))
    script = f"{first} >/dev/null & {second_under} {second}; wait"
    return platform.native([*before, CLI, "run", *flags, "--", "sh", "-c", script], env)


def test_children_share_the_cap_and_one_summary(gpu):
    ended = two_children(gpu, LIMIT)
    assert ended["second"] == OUT_OF_MEMORY
    (peak,) = ended.said("with the cache")
    assert peak.startswith(f"vramshim[{ended.pid}]")
    assert f"run-sh-{ended.pid}" in peak
    assert ended.said("  refusals")[0].endswith(" 1")
    assert not group_file(f"run-sh-{ended.pid}").exists()


@pytest.mark.parametrize(("size", "refusals"), [(32 * MIB, 0), (100 * MIB, 1)])
def test_the_summary_shows_the_cap_on_pinned_memory(cuda, size, refusals):
    source = DRIVER + CONTEXT + f"    cuda.cuMemAllocHost_v2(byref(out), c_size_t({size}))"
    ended = run(cuda, [*LIMIT, "--host-limit", "64MiB"], [Path(sys.executable), "-c", source])
    (peak,) = ended.said("with the cache")
    assert peak.endswith("; cap 64 MiB per process")
    assert ended.said("  refusals")[0].endswith(f" {refusals}")


def test_the_summary_shows_the_lower_cap_of_the_child_that_was_refused(any_gpu):
    child = shell_line(any_gpu, steps(f"alloc a {300 * MIB}"))
    script = "; ".join(f"VRAMSHIM_LIMIT={cap}MiB {child}" for cap in (512, 256, 768))
    ended = run(any_gpu, LIMIT, [Path("/bin/sh"), "-c", script])
    (peak,) = ended.said("with the cache")
    assert "; cap 256 MiB for one process, cap 1 GiB for group" in peak


@pytest.mark.parametrize("size", ["25%", "0=1G"])
def test_a_share_or_a_list_is_shared_too(any_gpu, size):
    assert two_children(any_gpu, ["--limit", size])["second"] == OUT_OF_MEMORY


@pytest.mark.parametrize(
    ("flags", "env"), [([*LIMIT, "--per-process"], {}), ([], {"VRAMSHIM_LIMIT": "1GiB"})]
)
def test_each_process_can_have_a_cap_of_its_own(any_gpu, flags, env):
    ended = two_children(any_gpu, flags, env)
    assert ended["second"] == OK
    assert len(ended.said("cap 1 GiB for this process")) == 2


@pytest.mark.parametrize(
    "inner",
    [
        f"{CLI} run --limit 3GiB --",
        f"{CLI} run --limit 3G --per-process --",
        "env -u VRAMSHIM_LIMIT",
    ],
    ids=["nested-run", "per-process", "unset"],
)
def test_a_child_does_not_escape_the_outer_cap(any_gpu, inner):
    assert two_children(any_gpu, LIMIT, second_under=inner)["second"] == OUT_OF_MEMORY


@pytest.mark.parametrize(
    ("flags", "group"),
    [
        ([], ""),
        (["--limit", "none"], ""),
        ([*LIMIT, "--per-process"], ""),
        ([*LIMIT, "--disable"], ""),
        ([*LIMIT, "--group", "mine"], "mine"),
    ],
)
def test_with_no_cap_to_hold_the_command_becomes_the_program(flags, group):
    ended = execute([CLI, "run", *flags, "--", *SHOW])
    assert ended.out == f"{ended.pid} {group}\n"


def test_any_program_name_makes_a_valid_group_name(tmp_path):
    program = tmp_path / ("my prögram" + "x" * 100)
    program.symlink_to("/bin/sh")
    ended = execute([CLI, "run", *LIMIT, "--", program, *SHOW[1:]])
    assert ended.out.split()[1] == f"run-my_pr__gram{'x' * 21}-{ended.pid}"


def test_a_name_that_is_taken_is_left_alone():
    script = f'echo theirs >{group_file("run-sh-$$")}; exec "$@"'
    with background(["sh", "-c", script, "sh", CLI, "run", *LIMIT, "--", *SHOW]) as process:
        assert finish(process).out.split()[1] == f"run-sh.2-{process.pid}"
        assert group_file(f"run-sh-{process.pid}").read_text() == "theirs\n"


def test_if_no_group_can_be_made_each_process_is_capped():
    script = (
        f"ulimit -f 1; exec {CLI} run --limit 1G -- sh -c 'echo $VRAMSHIM_LIMIT $VRAMSHIM_GROUP'"
    )
    ended = execute(["sh", "-c", script])
    assert ended.out == "1G\n"
    assert "the cap holds for each process" in ended.err


def test_there_is_a_summary_after_an_exit_without_handlers(any_gpu):
    ended = run(any_gpu, LIMIT, steps(HOLD, "_exit 3"), code=3)
    assert ended.said("still allocated")[0].endswith("600 MiB in 1 allocation")


@pytest.mark.parametrize("number", [signal.SIGABRT, signal.SIGKILL, signal.SIGTERM])
def test_there_is_a_summary_after_a_fatal_signal(any_gpu, number):
    program = shell_line(any_gpu, steps(HOLD, "create ready", "await never"))
    script = f"ulimit -c 0; echo $$ >pid; exec {program}"
    with gpu_job(any_gpu, LIMIT, [Path("/bin/sh"), "-c", script]) as job:
        os.kill(int((any_gpu.folder / "pid").read_text()), number)
        assert len(finish(job, -number).said("600 MiB in use")) == 1


def test_each_rank_that_sigterm_ends_still_gets_its_statistics(any_gpu):
    def rank(number):
        held = steps(f"alloc a {(number + 1) * MIB}", f"create {number}", "await never")
        return f"PMIX_RANK={number} {shlex.join(map(str, any_gpu.argv(held)))} &"

    both = "until [ -e 0 -a -e 1 ]; do sleep 0.01; done"
    job = f"{rank(0)} a=$!; {rank(1)} b=$!; {both}; kill $a $b; wait; echo $a $b"
    pids = run(any_gpu, [*LIMIT, "--stats", "out.json"], [Path("/bin/sh"), "-c", job]).out.split()
    for number, name in enumerate(["out.json", "out.rank1.json"]):
        written = json.loads((any_gpu.folder / name).read_text())
        (device,) = written["devices"]
        assert (written["pid"], written["rank"]) == (int(pids[number - 2]), number)
        assert (device["peak_live_bytes"], device["limit_bytes"]) == ((number + 1) * MIB, GIB)


@pytest.mark.parametrize(
    ("stats", "last_step", "env", "summaries"),
    [
        ("auto", "sleep 0", {}, 1),
        ("off", "_exit 0", {}, 0),
        ("out.json", "sleep 0", {}, 0),
        ("out.json", "_exit 0", {}, 0),
        ("auto", "sleep 0", {"PMIX_RANK": 1}, 0),
        ("auto", f"alloc big {GIB}", {"PMIX_RANK": 1}, 1),
        ("stderr", "sleep 0", {"PMIX_RANK": 1}, 1),
    ],
)
def test_stats_decides_who_prints(any_gpu, stats, last_step, env, summaries):
    ended = run(any_gpu, [*LIMIT, "--stats", stats], steps(HOLD, last_step), env)
    assert len(ended.said("cache hits")) == summaries
    if stats == "out.json":
        assert json.loads((any_gpu.folder / stats).read_text())["devices"][0]["allocations"] == 1


def test_a_job_that_allocates_nothing_gets_no_summary(any_gpu):
    ended = run(any_gpu, LIMIT, steps("info start"))
    assert (ended["start.total"], ended.err) == (GIB, "")


def test_a_group_outlives_the_command_until_its_last_member_ends(any_gpu):
    member = shell_line(any_gpu, steps(HOLD, "create held", "await done"))
    script = f"{member} >/dev/null 2>&1 & echo $!; until [ -e held ]; do sleep 0.01; done"
    argv = [CLI, "run", *LIMIT, "--", "sh", "-c", script]
    with background(argv, any_gpu.environment(), any_gpu.folder) as job:
        pid = int(finish(job).out)
        file = group_file(f"run-sh-{job.pid}")
        execute([CLI, "run", *LIMIT, "--", "true"])
        assert file.exists()
        (any_gpu.folder / "done").touch()
        wait_until(lambda: state(pid) == "X")
        assert not file.exists()
