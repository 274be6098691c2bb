"""DECAY, and the shim's one thread, which serves it, groups and SIGNAL."""

import re
import signal
import time

import pytest

from harness import MIB, OK
from jobs import wait_until
from members import group_fixture, on_both_vendors  # noqa: F401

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


def new_threads(gpu, group, **knobs):
    """The threads that a first allocation starts."""
    member = group.start(gpu, **ALONE | knobs)
    before = member.threads()
    member.do("alloc", MIB).do("use", 1).do("alloc", MIB)
    return [task for task in member.threads() if task not in before]


def test_the_thread_exists_only_for_the_knobs_that_need_it(cuda, group):
    assert not new_threads(cuda, group, LIMIT="1GiB", STACKS=8, RETRY="1s", POOL="arena")
    needs = {"GROUP": group.name, "DECAY": "1s", "SIGNAL": "USR1"}
    for knobs in [needs, *({name: value} for name, value in needs.items())]:
        assert len(new_threads(cuda, group, **knobs)) == 1, knobs


def test_the_thread_takes_none_of_the_programs_signals(cuda, group):
    (helper,) = new_threads(cuda, group, DECAY="1s")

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
