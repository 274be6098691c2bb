"""Every process shows its figures to onlookers, and is none the worse for it."""

import os
import re
import signal
import sys
import time
from pathlib import Path

import pytest

from harness import CONTEXT, DRIVER, GIB, MIB, OK, OUT_OF_MEMORY, steps
from jobs import background, wait_until
from machines import ALICE, BOB, needs_root, samples

pytestmark = needs_root


def figures(process, *names):
    return tuple(process[f"{name}_bytes"] / MIB for name in names)


def test_a_process_in_no_group_is_shown(machine, gpu):
    member = machine.start(gpu, LIMIT="1GiB", env={"PMIX_RANK": 5})
    member.do("alloc", 200 * MIB).cache(100 * MIB).cache(100 * MIB).do("pin", 8 * MIB)
    assert member.ask("alloc", 2 * GIB) == OUT_OF_MEMORY
    shown = machine.process(member)
    assert figures(shown, "in_use", "cached", "peak_reserved", "limit") == (200, 100, 300, 1024)
    counts = {"allocations": 3, "cache_hits": 1, "refusals": 1}
    assert (counts | {"api": gpu.api, "rank": 5, "group": None}).items() <= shown.items()
    assert [figures(pinned, "cached") for pinned in machine.top()["pinned"]] == [(8,)]


@pytest.mark.parametrize(
    "knobs", [{"POOL": "off"}, {"POOL": "arena"}, {"OVERHEAD": "300M"}], ids=str
)
def test_the_figures_are_those_of_the_ledger(machine, knobs):
    report = machine.cuda.folder / "stats.json"
    member = machine.start(STATS=report, **knobs).do("alloc", 64 * MIB)
    for _ in range(3):
        member.cache(32 * MIB, 2)
    shown = machine.process(member.do("alloc", 32 * MIB))
    ended = member.leave()
    ended.report_path = report
    for name in ("reserved_bytes", "cached_bytes", "overhead_bytes", "peak_reserved_bytes"):
        assert shown[name] == ended.device()[name]


def python_job(machine, source, **knobs):
    argv = [*machine.enter, sys.executable, "-c", DRIVER + CONTEXT + source]
    return background(argv, machine.cuda.environment(True, machine.env, **knobs))


def test_what_the_vendors_pool_keeps_is_cached(machine):
    source = f"""
    cuda.cuMemAllocAsync(byref(out), c_size_t({64 * MIB}), None)
    cuda.cuMemAllocAsync(byref(out), c_size_t({128 * MIB}), None), cuda.cuMemFreeAsync(out, None)
    print(flush=True), time.sleep(600)"""
    with python_job(machine, source) as job:
        job.stdout.readline()
        assert figures(machine.process(job), "in_use", "cached") == (64, 128)


def test_what_the_vendors_pool_has_given_back_is_not(machine):
    source = f"""
    cuda.cuMemAllocAsync(byref(out), c_size_t({128 * MIB}), None), cuda.cuMemFreeAsync(out, None)
    cuda.cuCtxSynchronize(), print(flush=True), time.sleep(600)"""
    with python_job(machine, source) as job:
        job.stdout.readline()
        wait_until(lambda: figures(machine.process(job), "in_use", "cached") == (0, 0), 0.1)


def test_a_member_is_shown_once_and_even_if_its_group_cannot_be_found(machine):
    named = machine.start(GROUP="g", LIMIT="1GiB").cache(100 * MIB)
    shared = machine.start(GROUP=machine.cuda.folder / "shared", LIMIT="2GiB").cache(50 * MIB)
    assert figures(machine.process(named), "cached", "limit") == (100, 1024)
    wait_until(lambda: figures(machine.process(shared), "in_use", "cached") == (0, 50))
    assert machine.process(shared)["group"] == str(machine.cuda.folder / "shared")


def test_a_member_that_is_on_no_board_here_is_shown_by_its_group(machine):
    member = machine.start(launcher=["unshare", "--ipc"], GROUP="g").do("alloc", 100 * MIB)
    shown = machine.process(member)
    assert (figures(shown, "in_use"), shown["idle_seconds"]) == ((100,), None)


def test_a_process_in_a_container_has_the_onlookers_pid(machine):
    launcher = ["unshare", "--pid", "--fork", "--kill-child"]
    member = machine.start(launcher=launcher, GROUP="g").do("alloc", 100 * MIB)
    assert [process["pid"] for process in machine.top()["processes"]] == [member.pid]


def test_a_process_goes_when_it_is_killed_or_execs_whatever_it_has_forked(machine):
    killed, replaced, staying = (machine.start().do("alloc", 2 * MIB) for _ in range(3))
    killed.do("fork", "stay").kill()
    replaced.do("exec", "-")
    staying.do("fork", "exit").do("close-all", machine.cuda.folder / "file")
    wait_until(lambda: [p["pid"] for p in machine.top()["processes"]] == [staying.pid])


def test_a_user_sees_their_own_processes_and_root_all(machine):
    members = {user: machine.start(user=user).do("alloc", 2 * MIB) for user in (ALICE, BOB)}

    def seen(*words, **options):
        return {p["uid"]: p["pid"] for p in machine.top(*words, **options)["processes"]}

    assert seen() == {user: member.pid for user, member in members.items()}
    assert seen(user=BOB) == seen("--user", BOB) == {BOB: members[BOB].pid}


def test_idle_time_runs_from_the_last_allocation(machine):
    began = time.monotonic()
    member = machine.start().cache(2 * MIB)
    time.sleep(1)
    shown = machine.process(member)
    assert (
        0.9
        < shown["idle_seconds"]
        <= shown["idle_seconds_at_most"]
        < time.monotonic() - began + 0.1
    )

    began = time.monotonic()
    shown = machine.process(member.cache(2 * MIB))
    assert shown["cache_hits"] == 1
    assert shown["idle_seconds"] < time.monotonic() - began + 0.1
    time.sleep(0.5)
    assert machine.process(member)["idle_seconds"] > 0.4


@pytest.mark.parametrize("knobs", [{}, {"DECAY": "off"}], ids=str)
def test_a_process_that_goes_back_to_work_without_allocating_is_not_idle(machine, knobs):
    source = f"""
    cuda.cuMemAlloc_v2(byref(out), c_size_t({2 * MIB})), time.sleep(2.5), print(flush=True)
    while True: cuda.cuCtxSynchronize()"""
    with python_job(machine, source, **knobs) as job:
        job.stdout.readline()
        time.sleep(0.1)
        assert machine.process(job)["idle_seconds"] < 2


def test_publishing_takes_no_descriptor_or_handler(machine):
    def footprint(member):
        folder = Path(f"/proc/{member.do('alloc', 2 * MIB).pid}")
        caught = int(re.search(r"SigCgt:(.*)", (folder / "status").read_text())[1], 16)
        return sorted(os.listdir(folder / "fd")), caught & ~(1 << 32)  # glibc's, for any thread

    published, disabled = machine.start(), machine.start(DISABLE=1)
    assert footprint(published) == footprint(disabled)
    assert [process["pid"] for process in machine.top()["processes"]] == [published.pid]


def test_a_process_that_uses_no_gpu_or_is_told_not_to_publish_leaves_nothing(machine):
    machine.start(PUBLISH="off").do("alloc", MIB)
    machine.run(sys.executable, "-c", DRIVER, env=machine.cuda.environment(True))
    machine.vramshim("metrics")
    assert len(machine.run("cat", "/proc/sysvipc/shm").out.splitlines()) == 1


@pytest.mark.parametrize("segments", [0, 1])
def test_a_process_that_cannot_publish_runs_as_ever(machine, segments):
    machine.run("sh", "-c", f"echo {segments} > /proc/sys/kernel/shmmni")
    member = machine.start(LIMIT="1GiB", LOG="debug").do("alloc", 600 * MIB)
    assert machine.top()["processes"] == []
    assert (member.ask("memory", "free"), member.ask("alloc", MIB)) == (424 * MIB, OK)
    assert not re.search("publish|board|shared memory", member.leave().err)


def test_a_board_that_is_removed_in_use_is_still_shown(machine):
    earlier = machine.start().do("alloc", 2 * MIB)
    machine.run("ipcrm", "--all=shm")
    later = machine.start().do("alloc", 4 * MIB)
    earlier.do("alloc", 6 * MIB)
    assert [figures(machine.process(m), "in_use") for m in (earlier, later)] == [(8,), (4,)]


@pytest.mark.parametrize("knobs", [{}, {"GROUP": "g"}], ids=str)
def test_counts_outlive_processes_however_they_end(machine, knobs):
    def allocations():
        values = samples(machine.vramshim("metrics").out)
        return sum(values[name] for name in values if name.startswith("user_allocations_total"))

    env = machine.cuda.environment(True, STATS="off", **knobs)
    for _ in range(3):
        machine.run(*machine.cuda.argv(steps(f"pairs {MIB} 100")), env=env)
    assert allocations() == 300
    killed = machine.start(**knobs).cache(MIB).cache(MIB)
    wait_until(lambda: allocations() == 302)
    os.kill(killed.pid, signal.SIGKILL)
    machine.start(**knobs).do("alloc", MIB)
    assert allocations() == 303
