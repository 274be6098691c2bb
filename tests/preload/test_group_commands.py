"""`vramshim top`, `limit`, `trim` and `metrics`."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import (
    CLI,
    DEPS,
    GIB,
    MIB,
    OK,
    OUT_OF_MEMORY,
    SHIM,
    execute,
    finish,
    steps,
)
from jobs import background, gpu_job, group_file, state, wait_until

PROMTOOL = DEPS / "promtool/promtool"
FLAGS = ["--limit", "1GiB", "--cache", "max"]
# 200 MiB in use, 100 MiB cached, and one refusal.
WORK = [f"alloc big {2 * GIB}", f"alloc a {200 * MIB}", f"pairs {100 * MIB} 3"]
PAUSE = ["create ready", "await go"]
NOBODY = 65534


@contextmanager
def paused(platform, before=WORK, after=(), flags=FLAGS, env=None):
    with gpu_job(platform, flags, steps(before, PAUSE, after), env) as job:
        job.group = f"run-steps-{platform.name}-{job.pid}"
        yield job


def resume(platform, job):
    (platform.folder / "go").touch()
    return finish(job)


def top(*words, code=0):
    return json.loads(execute([CLI, "top", "--json", *words], code=code).out)


def devices(group):
    (found,) = top(group)["groups"]
    return found["devices"]


@pytest.fixture
def damaged():
    name = f"damaged-{os.getpid()}"
    group_file(name).touch(0o600)
    yield name
    group_file(name).unlink()


def test_top_shows_use_cache_refusals_and_members(gpu):
    with paused(gpu, env={"PMIX_RANK": 5}) as job:
        (device,) = devices(job.group)
        text = execute([CLI, "top", job.group]).out
        assert job.group in [group["name"] for group in top(code=None)["groups"]]
    (member,) = device["members"]
    expected = {
        "in_use_bytes": 200 * MIB,
        "cached_bytes": 100 * MIB,
        "refusals": 1,
        "cache_hits": 2,
    }
    for figures in (device, member):
        assert {name: figures[name] for name in expected} == expected
    assert (device["limit_bytes"], member["rank"], member["uid"]) == (GIB, 5, os.geteuid())
    assert "200 MiB in use of 1 GiB; 100 MiB cached; peak 300 MiB; 1 refusal" in text
    assert re.search(rf"{member['pid']} \S+ +5 +200 MiB +100 MiB +300 MiB +1  \S*steps", text)


def test_a_command_line_stays_text(any_gpu):
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder, os.fsdecode(b"\x1b[2J\n\x9b\xff"))
        program.symlink_to(any_gpu.program("steps"))
        group = any_gpu.folder / "shared"
        with gpu_job(any_gpu, ["--group", group], [program, *WORK, *PAUSE]):
            text = subprocess.check_output([CLI, "top", group]).decode()
            assert "\\x1b[2J\\x0a\\x9b\\xff" in text
            assert "\x1b[2J\n\ufffd" in devices(group)[0]["members"][0]["command"]


def test_a_damaged_group_hides_no_other(any_gpu, damaged):
    with paused(any_gpu) as job:
        run = execute([CLI, "top"], code=1)
        report = top(code=1)
    assert job.group in run.out
    assert damaged in run.err
    assert job.group in [group["name"] for group in report["groups"]]
    assert damaged in [error["name"] for error in report["errors"]]


@pytest.mark.parametrize(
    ("size", "cap", "outcome"),
    [
        (["2", "GiB"], 2 * GIB, OK),
        (["75%"], 3 * GIB, OK),
        (["none"], None, OK),
        (["'100m'"], 100 * MIB, OUT_OF_MEMORY),
    ],
)
def test_limit_changes_the_cap_at_once(any_gpu, size, cap, outcome):
    with paused(any_gpu, after=[f"alloc more {GIB if outcome == OK else MIB}"]) as job:
        said = execute([CLI, "limit", job.group, *size]).out
        assert "was 1 GiB; 200 MiB in use" in said
        assert ("refused" in said) == (outcome != OK)
        assert devices(job.group)[0]["limit_bytes"] == cap
        if outcome != OK:
            wait_until(lambda: devices(job.group)[0]["cached_bytes"] == 0)
        assert resume(any_gpu, job)["more"] == outcome


def test_limit_can_change_one_device(any_gpu):
    both = [f"alloc a {MIB}", "use 1", f"alloc b {MIB}"]
    with paused(any_gpu, both, env={"GPUSIM_DEVICES": 2}) as job:
        execute([CLI, "limit", job.group, "2G", "--device", "1"])
        execute([CLI, "limit", job.group, "3G", "--device", devices(job.group)[0]["uuid"].upper()])
        for unknown in ("2", "", "GPU-zz"):
            run = execute([CLI, "limit", job.group, "4G", "--device", unknown], code=1)
            assert "has no device" in run.err
        assert [device["limit_bytes"] for device in devices(job.group)] == [3 * GIB, 2 * GIB]


def test_a_bad_size_changes_nothing(any_gpu):
    with paused(any_gpu) as job:
        for size in ["8", "lots", "", "150%", "0=2G"]:
            assert f"'{size}' is not a cap" in execute([CLI, "limit", job.group, size], code=2).err
        assert devices(job.group)[0]["limit_bytes"] == GIB


def test_trim_empties_the_caches(gpu):
    with paused(gpu, after=["driver end"]) as job:
        assert "100 MiB given back, 0 B still cached" in execute([CLI, "trim", job.group]).out
        assert resume(gpu, job)["end.frees"] == 1


def test_trim_names_a_member_that_does_not_answer(any_gpu):
    with paused(any_gpu) as job:
        pid = devices(job.group)[0]["members"][0]["pid"]
        os.killpg(job.pid, signal.SIGSTOP)
        wait_until(lambda: state(pid) == "T")
        run = execute([CLI, "trim", job.group], code=1)
    assert "0 B given back, 100 MiB still cached" in run.out
    assert f"PID {pid} (" in run.err


@pytest.mark.parametrize("words", [["top"], ["trim"], ["limit", "2G"]], ids=lambda words: words[0])
def test_a_group_that_is_not_running_gets_a_clear_error(any_gpu, damaged, words):
    idle = any_gpu.folder / "idle"
    any_gpu.shimmed(steps(WORK), GROUP=idle)
    for group, code, cause in [
        ("no-such-group", 1, "there is no group 'no-such-group'"),
        (idle, 1, "is idle"),
        (damaged, 1, "damaged"),
        ("two words", 2, "not the name or path of a group"),
    ]:
        assert cause in execute([CLI, words[0], group, *words[1:]], code=code).err
    assert not group_file("no-such-group").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as two users")
def test_root_sees_every_users_groups_and_a_user_only_their_own(any_gpu):
    with tempfile.TemporaryDirectory() as folder, paused(any_gpu) as roots:
        Path(folder).chmod(0o755)
        for file in (CLI, SHIM):
            shutil.copy(file, folder)
        as_nobody = ["setpriv", f"--reuid={NOBODY}", f"{folder}/vramshim"]
        argv = [*as_nobody, "run", "--limit", "1G", "--", "sh", "-c", "echo; sleep 60"]
        with background(argv, cwd="/") as job:
            job.stdout.readline()
            name = f"run-sh-{job.pid}"
            assert [group["uid"] for group in top(name)["groups"]] == [NOBODY]
            assert re.search(rf"{name} +nobody", execute([CLI, "top"], code=None).out)
            assert "add --user nobody" in execute([CLI, "limit", name, "2G"], code=1).err
            execute([CLI, "limit", name, "2G", "--user", "nobody"])

            seen = execute([*as_nobody, "top"], cwd="/").out
            assert (name in seen, roots.group in seen) == (True, False)
            refused = execute([*as_nobody, "trim", roots.group, "--user", "root"], cwd="/", code=2)
            assert "only root" in refused.err


@pytest.mark.skipif(not PROMTOOL.exists(), reason="no .deps/promtool; scripts/setup unpacks it")
def test_promtool_accepts_the_metrics_whatever_a_group_is_called(any_gpu, damaged):
    group = any_gpu.folder / os.fsdecode(b'a"b\\c\nd\xff')
    output = any_gpu.folder / "vramshim.prom"
    with paused(any_gpu, flags=[*FLAGS, "--group", group]):
        execute([CLI, "metrics", "-o", output, group, group, damaged, "no-such-group"])
    text = output.read_text("utf-8")
    subprocess.run([PROMTOOL, "check", "metrics"], input=text.encode(), check=True)

    samples = re.findall(r"^vramshim_group_(\w+)\{(.*)\} (\d+)$", text, re.MULTILINE)
    values = [(name, int(value)) for name, labels, value in samples if damaged not in labels]
    assert sorted(values) == [
        ("allocations_total", 4),
        ("cache_hits_total", 2),
        ("cached_bytes", 100 * MIB),
        ("in_use_bytes", 200 * MIB),
        ("limit_bytes", GIB),
        ("members", 1),
        ("peak_reserved_bytes", 300 * MIB),
        ("peak_spilled_bytes", 0),
        ("refusals_total", 1),
        ("reserved_bytes", 300 * MIB),
        ("spilled_bytes", 0),
        ("spills_total", 0),
        ("up", 1),
    ]
    assert [(name, value) for name, labels, value in samples if damaged in labels] == [("up", "0")]


def test_the_metrics_file_is_replaced_in_one_step_and_readable_by_the_collector(tmp_path):
    output = tmp_path / "vramshim.prom"
    output.write_text("old")
    with output.open() as reader:
        execute(["sh", "-c", 'umask 022; exec "$@"', "sh", CLI, "metrics", "-o", output])
        assert reader.read() == "old"
    assert output.read_text().startswith("# HELP")
    assert output.stat().st_mode & 0o777 == 0o644
    assert list(tmp_path.iterdir()) == [output]


def test_metrics_that_cannot_be_written_lose_nothing(tmp_path):
    kept, link = tmp_path / "kept.prom", tmp_path / "link.prom"
    kept.write_text("old")
    link.symlink_to(kept)
    assert "No such file" in execute([CLI, "metrics", "-o", tmp_path / "no/x"], code=1).err
    assert "not a regular file" in execute([CLI, "metrics", "-o", link], code=1).err
    assert "too large" in execute(["prlimit", "--fsize=10", CLI, "metrics", "-o", kept], code=1).err
    assert (kept.read_text(), sorted(tmp_path.iterdir())) == ("old", [kept, link])
