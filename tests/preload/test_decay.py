"""Idle memory that goes back by itself, and the shim's threads."""

import contextlib
import json
import re
import signal
import sys
import time
from pathlib import Path

import pytest

from harness import CONTEXT, DEVICE_BYTES, DRIVER, GIB, MIB, OK
from jobs import wait_until
from members import group_fixture, on_both_vendors  # noqa: F401
from test_stream_order import script

ALONE = {"GROUP": None, "LIMIT": None}
POOLS = {"blocks": {"CACHE": "max"}, "arena": {"POOL": "arena", "GROW": "32MiB"}}


@pytest.mark.parametrize("pool", POOLS)
@on_both_vendors
def test_idle_blocks_go_back_while_the_program_sleeps_but_not_early(gpu, group, pool):
    member = group.start(gpu, DECAY="300ms", **ALONE, **POOLS[pool])
    member.do("alloc", 32 * MIB).do("alloc", 64 * MIB)
    before_the_free = time.monotonic()
    member.do("free", 1)
    wait_until(lambda: member.ask("memory", "held") <= 32 * MIB)
    assert time.monotonic() - before_the_free > 0.28  # less two ticks of the coarse clock
    assert member.ask("memory", "held") == 32 * MIB
    assert not member.do("free", 1).leave().messages


@pytest.mark.parametrize("pool", POOLS)
def test_a_blocks_time_runs_from_its_last_free(any_gpu, group, pool):
    member = group.start(any_gpu, DECAY="300ms", **ALONE, **POOLS[pool]).cache(64 * MIB)
    member.do("alloc", 64 * MIB)
    time.sleep(0.4)
    before_the_free = time.monotonic()
    member.do("free", 1)
    wait_until(lambda: member.ask("memory", "held") == 0)
    assert time.monotonic() - before_the_free > 0.28


def test_decayed_blocks_return_to_the_group(any_gpu, group):
    member = group.start(any_gpu, DECAY="20ms", CACHE="max").cache(800 * MIB)
    wait_until(lambda: member.ask("memory", "held") == 0)
    member.ask("alloc", MIB)  # queues behind the helper's last step
    member.stop()
    assert group.start(any_gpu).ask("alloc", 800 * MIB) == OK


def threads_of_ours(member, name="vramshim"):
    def is_ours(task):
        with contextlib.suppress(OSError):  # it may have just ended
            return (task / "comm").read_text() == f"{name}\n"

    return list(filter(is_ours, member.threads()))


def grow_the_allowance(member):
    """Leaves 1 GiB idle, which is five times the starting allowance."""
    for _ in range(3):
        member.cache(64 * MIB, 16).do("stream", "wait")  # for frees that do not
    assert member.ask("memory", "held") == GIB
    return member


STARTING_ALLOWANCE = DEVICE_BYTES // 20


def test_by_default_what_is_beyond_the_starting_allowance_goes_back(cuda, hip6, group):
    modes = [{}, {"POOL": "arena", "GROW": "64MiB"}, {"FREE": "async"}]
    members = [
        grow_the_allowance(group.start(gpu, **ALONE, **knobs)).do("pin", 64 * MIB)
        for gpu in (cuda, hip6)
        for knobs in modes
    ]
    assert all(member.ask("memory", "pinned") >= 64 * MIB for member in members[-3:])
    for member in members:
        wait_until(lambda member=member: member.ask("memory", "held") <= STARTING_ALLOWANCE)
        wait_until(lambda member=member: not threads_of_ours(member))
        assert member.ask("memory", "held") == STARTING_ALLOWANCE // (64 * MIB) * 64 * MIB
        assert member.ask("memory", "pinned") < 16 * MIB  # HIP has some of its own
        assert not member.leave().messages


@pytest.mark.parametrize(
    ("allocation", "free", "knobs"),
    [
        ("alloc {} 8388608", "free-async {} s", {}),
        ("alloc {} 8388608", "free {}", {"FREE": "async"}),
        ("async {} 8388608 other", "free-async {} s", {"ASYNC": "pool"}),
    ],
    ids=["freed-on-a-stream", "freed-without-a-wait", "freed-on-another-stream"],
)
@on_both_vendors
def test_a_light_loop_does_not_keep_all_the_blocks_of_a_burst(gpu, allocation, free, knobs):
    burst = [step.format(f"b{n}") for step in (allocation, free) for n in range(20)]
    loop = [allocation.format("b0"), free.format("b0"), "wait s", "sleep 3"] * 600
    steps = script("stream s", "stream other", "driver start", *burst, *loop, "driver end")
    run = gpu.shimmed(steps, DECAY="150ms", **knobs)
    assert run["end.bytes"] - run["start.bytes"] <= 40 * MIB


def test_blocks_in_use_stay_and_so_does_what_a_knob_asks_to_keep(cuda, group):
    def start(**knobs):
        return grow_the_allowance(group.start(cuda, **ALONE, **knobs))

    keepers = [start(CACHE="max"), start(CACHE="1GiB"), start(RESERVE="1GiB"), start(DECAY="off")]
    pinner = group.start(cuda, **ALONE, HOST_CACHE="256MiB").do("pin", 8 * MIB)
    warm, sleeper = start(STATS=cuda.folder / "warm.json"), start()
    wait_until(lambda: threads_of_ours(sleeper))
    while threads_of_ours(sleeper):
        warm.cache(64 * MIB, 16)
        time.sleep(0.2)
    assert not any(threads_of_ours(member) for member in [*keepers, pinner])
    assert [member.ask("memory", "held") for member in [*keepers, warm]] == [GIB] * 5
    assert pinner.ask("memory", "pinned") == 8 * MIB
    warm.leave()
    (device,) = json.loads((cuda.folder / "warm.json").read_text())["devices"]
    assert device["driver_allocations"] <= 32


@pytest.mark.parametrize("knobs", [{}, {"FREE": "async"}, {"POOL": "arena"}], ids=str)
@pytest.mark.parametrize("version", [12040, 13000])
@on_both_vendors
def test_nothing_is_freed_while_the_device_is_busy(gpu, group, version, knobs):
    """The driver's free would wait for that work, which may be waiting for the program."""
    env = {"GPUSIM_CUDA_VERSION": version}
    member = group.start(gpu, env, DECAY="200ms", CACHE="max", LOG="off", **ALONE, **knobs)
    member.do("stream", "let-go").cache(64 * MIB).do("stream", "hold")
    time.sleep(0.4)
    # A block that had been taken out to be freed would be missed.
    assert member.do("alloc", 64 * MIB).ask("memory", "held") < 128 * MIB
    member.do("stream", "let-go").do("free", 1)
    wait_until(lambda: member.ask("memory", "held") < 64 * MIB)


def test_a_thread_exists_only_for_what_needs_it(cuda, group):
    def count(**knobs):
        member = group.start(cuda, **ALONE | {"PUBLISH": "off"} | knobs)
        before = len(member.threads())
        return len(member.do("alloc", MIB).cache(MIB).threads()) - before

    assert count(LIMIT="1GiB", STACKS=8, RETRY="1s", POOL="arena") == count() == 0
    assert count(GROUP=group.name) == count(SIGNAL="USR1") == count(DECAY="10s") == 1
    assert count(GROUP=group.name, SIGNAL="USR1") == 1
    assert (count(PUBLISH=None), count(PUBLISH=None, DECAY="off")) == (1, 0)


@pytest.mark.parametrize("name", ["vramshim", "vramshim-helper"])
def test_our_threads_take_none_of_the_programs_signals(cuda, group, name):
    member = group.start(cuda, **ALONE, DECAY="10s", SIGNAL="USR1").cache(MIB)
    wait_until(lambda: threads_of_ours(member, name))
    (helper,) = threads_of_ours(member, name)

    def blocked(task):
        mask = int(re.search(r"SigBlk:\s*(\w+)", (task / "status").read_text())[1], 16)
        return {number for number in signal.valid_signals() if mask >> (number - 1) & 1}

    own_faults = {signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE}
    assert signal.valid_signals() - blocked(helper) <= {signal.SIGKILL, signal.SIGSTOP} | own_faults
    assert not blocked(helper.with_name(helper.parent.parent.name))


@on_both_vendors
def test_decay_keeps_out_of_a_capture(gpu, group):
    member = group.start(gpu, DECAY="50ms", CACHE="max", **ALONE).do("stream", "let-go")
    member.cache(64 * MIB).do("stream", "capture")
    time.sleep(0.3)
    assert member.ask("stream", "end-capture") == OK
    wait_until(lambda: member.ask("memory", "held") < 64 * MIB)


@on_both_vendors
def test_a_peers_need_does_not_spoil_a_capture(gpu, group):
    member = group.start(gpu, CACHE="max").cache(800 * MIB).do("stream", "capture")
    group.start(gpu).ask("alloc", 800 * MIB)
    assert member.ask("stream", "end-capture") == OK


@pytest.mark.parametrize("knobs", [{}, {"DECAY": "1h"}, {"POLICY": "policy.toml"}], ids=str)
def test_a_program_ends_with_its_last_thread_after_main_has_left(cuda, knobs):
    (cuda.folder / "policy.toml").write_text('[default]\nlimit = "100%"\n')
    source = f"""{DRIVER}{CONTEXT}
    cuda.cuMemAlloc_v2(byref(out), c_size_t({MIB})), cuda.cuMemFree_v2(out)
    libc = CDLL(None)
    libc.pthread_create(byref(out), None, libc.usleep, c_void_p(600000))
    libc.pthread_exit(None)
    """
    run = cuda.shimmed([Path(sys.executable), "-c", source], timeout=20, **knobs)
    assert run.device()["allocations"] == 1


def test_forks_resets_and_exit_pass_by_a_busy_thread(gpu, group):
    member = group.start(gpu, DECAY="1ms", CACHE="max")
    for turn in range(20):
        member.cache(2 * MIB, 8).do("fork", "exit")
        if turn % 4 == 0:
            member.do("reset")
    assert not member.cache(2 * MIB, 100).leave().messages


def test_exit_does_not_wait_for_a_thread_that_is_stuck_in_the_driver(cuda, group):
    member = group.start(cuda, CACHE="max").cache(800 * MIB).do("stream", "hold")
    assert group.start(cuda).ask("alloc", 800 * MIB) != OK
    member.do("fork", "exit").leave()


def test_the_idle_check_makes_no_stream_on_a_device_that_never_had_one(hip6):
    """That would compile the runtime's kernels, and crash the program if it exited meanwhile."""
    command = script(f"alloc a {64 * MIB}", "free a", "sleep 300", "calls queues hsa_queue_create")
    run = hip6.shimmed([*command, "driver end"], DECAY="20ms")
    assert (run["queues"], run["end.bytes"]) == (0, 0)
