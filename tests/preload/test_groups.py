"""Processes that share one cap: as they come, go, sleep, stop and die."""

import json
import os
import select
import signal

import pytest

from conftest import platform
from harness import CLI, GIB, MIB, OK, OUT_OF_MEMORY, execute
from members import group_fixture, on_both_vendors  # noqa: F401

MOST = 800 * MIB  # of the cap of 1 GiB: two cannot fit
KEEPING = {"blocks": {"CACHE": "max"}, "arena": {"POOL": "arena", "GROW": "32MiB"}}


def test_members_share_the_cap_and_the_memory_query_agrees(gpu, group):
    first, second = group.start(gpu).do("alloc", 600 * MIB), group.start(gpu)
    assert (second.ask("memory", "total"), second.ask("memory", "free")) == (GIB, 424 * MIB)
    assert second.ask("alloc", 426 * MIB) == OUT_OF_MEMORY
    assert second.ask("alloc", 424 * MIB) == OK
    assert first.ask("memory", "free") == second.ask("memory", "free") == 0
    assert first.ask("alloc", 2 * MIB) == OUT_OF_MEMORY
    assert second.leave().said(group.name), "the refusal does not name its scope"


def test_other_groups_and_devices_have_their_own_budgets(any_gpu, group):
    group.start(any_gpu).do("alloc", MOST).do("use", 1).do("alloc", MOST)
    assert group.start(any_gpu, GROUP=f"{group.name}-other").ask("alloc", MOST) == OK


@on_both_vendors
def test_a_newcomer_sees_those_who_stayed_after_the_founder_left(gpu, group):
    founder, stayer = (group.start(gpu).do("alloc", 2 * MIB) for _ in range(2))
    founder.leave()
    newcomer = group.start(gpu).do("alloc", 2 * MIB)
    stayer.do("alloc", MOST)
    assert newcomer.ask("memory", "free") == GIB - MOST - 4 * MIB
    assert newcomer.ask("alloc", MOST) == OUT_OF_MEMORY


@pytest.mark.parametrize("end", ["leave", "kill", "exec", "reset"])
@on_both_vendors
def test_a_members_bytes_return_when_its_memory_does(gpu, group, end):
    holder, peer = group.start(gpu).do("alloc", MOST), group.start(gpu)
    assert peer.ask("alloc", MOST) == OUT_OF_MEMORY
    holder.do(end) if end in ("exec", "reset") else getattr(holder, end)()
    assert peer.ask("memory", "free") == GIB
    assert peer.ask("alloc", GIB) == OK


def test_a_member_joins_again_after_an_exec(any_gpu, group):
    member = group.start(any_gpu).do("alloc", MOST).do("exec").do("use", 0).do("alloc", 900 * MIB)
    assert group.start(any_gpu).ask("memory", "free") == member.ask("memory", "free") == 124 * MIB


@pytest.mark.parametrize("worker", ["stay", "exec"])
@on_both_vendors
def test_a_forked_worker_does_not_keep_a_dead_members_bytes(gpu, group, worker):
    holder, peer = group.start(gpu).do("alloc", MOST).do("fork", worker), group.start(gpu)
    assert peer.ask("alloc", MOST) == OUT_OF_MEMORY
    holder.kill()
    assert peer.ask("alloc", MOST) == OK


@on_both_vendors
def test_a_forked_worker_that_exits_leaves_its_parent_a_member(gpu, group):
    holder, peer = group.start(gpu).do("alloc", MOST).do("fork", "exit"), group.start(gpu)
    assert peer.ask("alloc", MOST) == OUT_OF_MEMORY
    holder.do("free", 1)
    assert peer.ask("alloc", MOST) == OK


def test_a_member_that_closes_every_descriptor_is_still_counted(cuda, group):
    own_file = cuda.folder / "own"
    daemon = group.start(cuda).do("alloc", 400 * MIB).do("close-all", own_file)
    peer = group.start(cuda).do("alloc", 400 * MIB)
    assert peer.ask("alloc", 400 * MIB) == daemon.ask("alloc", 400 * MIB) == OUT_OF_MEMORY
    peer.kill()
    assert daemon.ask("alloc", 400 * MIB) == OK
    daemon.do("use", 1).do("alloc", MOST)
    assert group.start(cuda).do("use", 1).ask("alloc", MOST) == OUT_OF_MEMORY
    daemon.leave()
    assert own_file.read_bytes() == b""


@on_both_vendors
def test_a_device_has_one_budget_whatever_its_index(gpu, group):
    group.start(gpu).do("alloc", MOST)
    swapped = group.start(gpu, {f"{gpu.api.upper()}_VISIBLE_DEVICES": "1,0"})
    assert swapped.ask("alloc", MOST) == OK
    assert swapped.do("use", 1).ask("alloc", MOST) == OUT_OF_MEMORY


def test_members_with_one_pid_in_different_namespaces_are_told_apart(any_gpu, group):
    unshare = ["unshare", "--user", "--map-current-user", "--pid", "--fork"]
    if execute([*unshare, "true"], code=None).code:
        pytest.skip("this system allows no new PID namespace")
    first, second = (group.start(any_gpu, launcher=unshare) for _ in range(2))
    first.do("alloc", MOST)
    assert second.ask("alloc", MOST) == OUT_OF_MEMORY
    first.kill()
    assert second.ask("alloc", MOST) == OK
    second.do("free", 1)
    assert group.start(any_gpu).ask("alloc", GIB) == OK


def test_cuda_and_hip_members_meet_in_one_group(cuda, group):
    hip = platform("hip", cuda.folder)
    holders = [group.start(gpu).do("alloc", MOST) for gpu in (cuda, hip)]
    for gpu in (cuda, hip):
        assert group.start(gpu).ask("alloc", MOST) == OUT_OF_MEMORY
    shown = json.dumps(json.loads(execute([CLI, "top", "--json", group.name]).out))
    assert all(f'"pid": {holder.pid}' in shown for holder in holders)


@pytest.mark.parametrize("pool", KEEPING)
def test_a_sleeping_member_gives_up_its_idle_blocks(gpu, group, pool):
    sleeper = group.start(gpu, **KEEPING[pool]).cache(200 * MIB, 4)
    assert sleeper.ask("memory", "held") >= MOST
    peer = group.start(gpu)
    assert peer.ask("memory", "free") == GIB
    assert peer.ask("alloc", MOST) == OK
    assert sleeper.ask("memory", "held") <= GIB - MOST


def test_peers_whose_chunks_are_pinned_do_not_hide_one_that_can_give(any_gpu, group):
    for _ in range(24):
        group.start(any_gpu, **KEEPING["arena"]).do("alloc", 2 * MIB)
    group.start(any_gpu, CACHE="max").cache(256 * MIB)
    assert group.start(any_gpu).ask("alloc", 16 * MIB) == OK


@pytest.mark.parametrize("state", ["stopped", "busy"])
@on_both_vendors
def test_a_holder_that_cannot_give_up_its_blocks_is_named(gpu, group, state):
    holder, peer = group.start(gpu, CACHE="max").cache(MOST), group.start(gpu)
    holder.stop() if state == "stopped" else holder.do("stream", "hold")
    assert peer.ask("alloc", 100 * MIB) == OK
    assert peer.ask("alloc", MOST) == OUT_OF_MEMORY
    assert any(str(holder.pid) in line for line in peer.leave().said("refus"))

    os.kill(holder.pid, signal.SIGCONT)
    holder.do("stream", "let-go")
    assert group.start(gpu, RETRY="30s").ask("alloc", MOST) == OK


@on_both_vendors
def test_a_member_held_up_inside_the_driver_holds_up_nobody(gpu, group):
    waiter = group.start(gpu, POOL="off").do("alloc", 400 * MIB).do("stream", "hold")
    waiter.send("free", 1)
    peer = group.start(gpu)
    assert peer.ask("alloc", 600 * MIB) == OK
    assert peer.ask("alloc", 400 * MIB) == OUT_OF_MEMORY, "uncharged before the driver's free"


@pytest.mark.parametrize("how", ["free", "cache", "kill"])
def test_retry_waits_for_a_peer(any_gpu, group, how):
    holder = group.start(any_gpu, CACHE="max", POOL="off" if how == "free" else "blocks")
    holder.do("alloc", MOST)
    waiter = group.start(any_gpu, RETRY="50s")
    waiter.send("alloc", MOST)
    assert not select.select([waiter.connection], [], [], 0.2)[0], "it did not wait"
    holder.kill() if how == "kill" else holder.do("free", 1)
    assert waiter.answer() == OK


def test_retry_gives_up_on_a_peer_that_keeps_its_memory(any_gpu, group):
    group.start(any_gpu).do("alloc", MOST)
    assert group.start(any_gpu, RETRY="100ms").ask("alloc", MOST) == OUT_OF_MEMORY


@pytest.mark.parametrize("limit", ["2GiB", None])
def test_the_first_cap_stands_for_later_members(any_gpu, group, limit):
    group.start(any_gpu).do("alloc", MOST)
    later = group.start(any_gpu, LIMIT=limit)
    assert later.ask("memory", "total") == GIB
    assert later.ask("alloc", MOST) == OUT_OF_MEMORY
    assert len(later.leave().said("2 GiB")) == (1 if limit else 0)


def test_a_lower_cap_holds_only_the_member_that_named_it(any_gpu, group):
    first = group.start(any_gpu).do("alloc", 100 * MIB)
    modest = group.start(any_gpu, LIMIT="256MiB").do("alloc", 200 * MIB)
    assert modest.ask("memory", "free") == 56 * MIB
    assert modest.ask("alloc", 100 * MIB) == OUT_OF_MEMORY
    assert first.ask("alloc", 724 * MIB) == OK
    assert modest.ask("alloc", 2 * MIB) == OUT_OF_MEMORY
    assert any("256 MiB" in line for line in modest.leave().said("1 GiB"))


def test_a_cap_named_late_holds_those_who_came_before(any_gpu, group):
    early = group.start(any_gpu, LIMIT=None).do("alloc", MOST)
    group.start(any_gpu).do("alloc", 2 * MIB)
    assert early.ask("alloc", MOST) == OUT_OF_MEMORY


@pytest.mark.parametrize("end", ["leave", "kill"])
def test_a_cap_lasts_until_the_group_is_empty(any_gpu, group, end):
    founder = group.start(any_gpu).do("alloc", 2 * MIB)
    stayer = group.start(any_gpu, LIMIT=None).do("alloc", 2 * MIB)
    getattr(founder, end)()
    assert stayer.ask("alloc", 2 * GIB) == OUT_OF_MEMORY
    getattr(stayer, end)()
    afresh = group.start(any_gpu, LIMIT="2GiB").do("alloc", 2 * GIB)
    assert not afresh.leave().messages


def test_a_mistyped_cap_refuses_its_own_process_and_spares_the_group(any_gpu, group):
    assert group.start(any_gpu, LIMIT="1 gigs").ask("alloc", 2 * MIB) == OUT_OF_MEMORY
    assert group.start(any_gpu).ask("alloc", GIB) == OK


@pytest.mark.parametrize(
    "variables, caps",
    [
        ({"CUDA_DEVICE_MEMORY_LIMIT": "1g"}, [GIB, GIB]),
        ({"CUDA_DEVICE_MEMORY_LIMIT_1": "512m"}, [4 * GIB, 512 * MIB]),
        ({"CUDA_DEVICE_MEMORY_LIMIT": "1G", "CUDA_DEVICE_MEMORY_LIMIT_0": "2048m"}, [2 * GIB, GIB]),
    ],
)
def test_hamis_variables_set_the_cap_with_a_message(any_gpu, group, variables, caps):
    member = group.start(any_gpu, variables, GROUP=None, LIMIT=None)
    for device, cap in enumerate(caps):
        assert member.do("use", device).ask("memory", "total") == cap
    assert member.ask("alloc", caps[1] + 2 * MIB) == OUT_OF_MEMORY
    assert member.leave().said("CUDA_DEVICE_MEMORY_LIMIT")


@pytest.mark.parametrize("limit, cap", [("2GiB", 2 * GIB), ("none", 4 * GIB)])
def test_our_own_limit_outranks_hamis(any_gpu, group, limit, cap):
    member = group.start(any_gpu, {"CUDA_DEVICE_MEMORY_LIMIT": "1g"}, GROUP=None, LIMIT=limit)
    assert member.ask("memory", "total") == cap


def test_a_mistyped_hami_variable_does_not_lift_the_cap(any_gpu, group):
    member = group.start(any_gpu, {"CUDA_DEVICE_MEMORY_LIMIT": "lots"}, GROUP=None, LIMIT=None)
    assert member.ask("alloc", 2 * MIB) == OUT_OF_MEMORY
    assert member.leave().said("lots")
