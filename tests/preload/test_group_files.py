"""The file behind a group. Whatever is wrong with it, the cap is never lifted."""

import os
import random
import stat

import pytest

from harness import GIB, MIB, OK, OUT_OF_MEMORY
from jobs import group_file
from members import group_fixture  # noqa: F401

MOST = 800 * MIB
USERS = (54321, 54322)
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


def overwrite(path, data, offset=0):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def link_in_its_place(path):
    path.symlink_to(path.rename(path.with_name(f"{path.name}-target")))


def replace_with(make):
    return lambda path: (path.unlink(), make(path))


# Each spoils a good file, and has a word that the message must hold.
SPOILERS = {
    "foreign": (lambda path: path.write_text("someone's notes\n" * 100), "not vramshim"),
    "scrambled": (lambda path: overwrite(path, random.Random(1).randbytes(4096)), "damaged"),
    "cut-short": (lambda path: os.truncate(path, 4096), "damaged"),
    "newer": (lambda path: overwrite(path, b"\x63", 16), "version 99"),
    "too-open": (lambda path: path.chmod(0o666), "other users"),
    "link": (link_in_its_place, "link"),
    "dangling-link": (replace_with(lambda path: path.symlink_to(f"{path}-target")), "link"),
    "fifo": (replace_with(lambda path: os.mkfifo(path, 0o600)), "not a regular file"),
    "folder": (replace_with(lambda path: path.mkdir()), "directory"),
    "wrongly-owned": (lambda path: os.chown(path, USERS[0], -1), "belongs"),
}


def contents(group):
    files = group.path.parent.glob(f"*{group.name}*")
    return {path: path.is_file() and path.read_bytes() for path in files}


def assert_refuses(member, *words):
    assert member.ask("alloc", 2 * MIB) == member.ask("alloc", 2 * GIB) == OUT_OF_MEMORY
    run = member.leave()
    assert any(all(str(word) in line for word in words) for line in run.messages), run


def test_a_private_file_is_private_whatever_the_umask(any_gpu, group):
    group.start(any_gpu, launcher=["sh", "-c", 'umask 0 && exec "$@"', "sh"]).do("alloc", MIB)
    assert stat.S_IMODE(group.path.stat().st_mode) == 0o600


def test_a_process_that_never_allocates_makes_no_file(any_gpu, group):
    assert not group.start(any_gpu).leave().messages
    assert not contents(group)


@pytest.mark.parametrize(
    "fault", [pytest.param(name, marks=[as_root] * ("owned" in name)) for name in SPOILERS]
)
def test_a_bad_file_is_named_refused_and_left_alone(any_gpu, group, fault):
    founder = group.start(any_gpu).do("alloc", MIB)
    founder.stop()  # or its helper thread may meet the cut, and mend the file
    spoil, word = SPOILERS[fault]
    spoil(group.path)
    founder.kill()  # only now, since any other job may sweep away a sound file that nobody uses
    before = contents(group)
    assert_refuses(group.start(any_gpu), group.path, word)
    assert contents(group) == before


@pytest.mark.parametrize("name", ["{folder}/absent/group", "{folder}/", "x" * 300, "a\x1b[2Jb"])
def test_a_group_that_cannot_be_had_refuses(any_gpu, group, name):
    member = group.start(any_gpu, GROUP=name.format(folder=any_gpu.folder))
    assert member.ask("alloc", 2 * MIB) == OUT_OF_MEMORY
    run = member.leave()
    assert run.messages and "\x1b" not in run.err


DAMAGE = {
    "zeros": lambda path, size: overwrite(path, bytes(size)),
    "ones": lambda path, size: overwrite(path, b"\xff" * size),
    "noise": lambda path, size: overwrite(path, random.Random(1).randbytes(size)),
    "noise-past-the-start": lambda path, size: overwrite(
        path, random.Random(2).randbytes(size - 64), 64
    ),
    "removed": lambda path, size: path.unlink(),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_under_running_members_neither_crashes_them_nor_lifts_the_cap(
    any_gpu, group, damage
):
    holder, peer = (group.start(any_gpu).do("alloc", size) for size in (MOST, 2 * MIB))
    DAMAGE[damage](group.path, group.path.stat().st_size)
    assert peer.ask("alloc", MOST) == OUT_OF_MEMORY
    assert holder.ask("alloc", MOST) == OUT_OF_MEMORY
    assert peer.ask("memory", "free") <= GIB - MOST
    for member in (holder, peer):
        assert member.do("free", 1).leave().said(str(group.path))


def test_a_relative_path_is_a_shared_file(any_gpu, group):
    group.start(any_gpu, GROUP="./team").do("alloc", MOST)
    peer = group.start(any_gpu, GROUP=any_gpu.folder / "team")
    assert peer.ask("alloc", MOST) == OUT_OF_MEMORY


@as_root
def test_two_users_with_one_name_have_two_groups(any_gpu, group):
    for user in USERS:
        assert group.start(any_gpu, user=user).ask("alloc", MOST) == OK
        assert group_file(group.name, user).stat().st_uid == user


@as_root
def test_two_users_share_a_cap_through_an_empty_file_made_for_them(any_gpu, group):
    path = group.path.with_name(f"shared-{group.name}")
    path.touch()
    path.chmod(0o666)
    first, second = (group.start(any_gpu, user=user, GROUP=path, CACHE="max") for user in USERS)
    first.do("alloc", MOST)
    assert second.ask("alloc", MOST) == OUT_OF_MEMORY
    first.do("free", 1)
    assert second.ask("alloc", MOST) == OK
    second.kill()
    assert first.ask("alloc", GIB) == OK


@as_root
def test_a_shared_file_that_a_user_may_not_write_refuses(any_gpu, group):
    path = group.path.with_name(f"shared-{group.name}")
    path.touch(0o644)
    assert_refuses(group.start(any_gpu, user=USERS[0], GROUP=path), path, "ermission")
