"""`vramshim top` on a whole machine, `trim --all`, and a name that several users have."""

import os
import re
import shlex
import shutil
import signal
import unicodedata

import pytest

from harness import GIB, MIB
from jobs import state, wait_until
from machines import ALICE, BOB, FIRST_GPU, needs_root, samples

pytestmark = needs_root


def columns(line):
    return sum(2 if unicodedata.east_asian_width(letter) == "W" else 1 for letter in line)


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_devices_come_first_with_what_is_not_ours(machine):
    machine.start(DISABLE=1).do("alloc", 500 * MIB)
    alone = machine.start().do("alloc", 200 * MIB).cache(100 * MIB)
    member = machine.start(GROUP="g", LIMIT="1GiB").do("alloc", 50 * MIB)
    lines = [
        re.sub(r" \d+s(-\d+s)? | member-cuda.*", " ", line).strip()
        for line in words(machine.vramshim("top").out)
    ]
    assert [re.sub(" +member.*", "", line) for line in lines] == [
        "GPU NAME TOTAL IN USE CACHED SPILLED NOT OURS",
        "0 Simulated CUDA device 4 GiB 250 MiB 100 MiB 0 B 500 MiB",
        "1 Simulated CUDA device 4 GiB 0 B 0 B 0 B 0 B",
        "",
        "PID USER GPU IN USE CACHED CAP IDLE COMMAND",
        f"{alone.pid} root 0 200 MiB 100 MiB -",
        f"{member.pid} root 0 50 MiB 0 B 1 GiB",
        "",
        "GROUP USER GPU IN USE CACHED CAP REFUSALS",
        "g root 0 50 MiB 0 B 1 GiB 0",
    ]
    # Inside a capped job, NVML itself would show the cap.
    for env in ({}, machine.cuda.environment(True, machine.env, LIMIT="1GiB")):
        first = machine.top(env=env)["devices"][0]
        assert (first["total_bytes"], first["not_ours_bytes"]) == (4 * GIB, 500 * MIB)


@pytest.mark.parametrize("habits", ["", "reversed", "mig", "no-driver"])
def test_a_device_is_the_same_whatever_a_process_calls_it(machine, habits):
    machine.env["GPUSIM_NVML"] = habits
    machine.start().do("alloc", 2 * MIB)
    machine.start(env={"CUDA_VISIBLE_DEVICES": 1}).do("alloc", 4 * MIB)
    shown = {
        d["index"]: (d["in_use_bytes"] / MIB, d["not_ours_bytes"]) for d in machine.top()["devices"]
    }
    first, second = (4, 2) if habits == "reversed" else (2, 4)
    not_ours = None if habits == "no-driver" else 0
    assert shown == {0: (first, not_ours), 1: (second, not_ours)}


@pytest.mark.parametrize("has_uuid", [True, False])
def test_amds_driver_says_what_is_not_ours(machine, hip6, has_uuid):
    env = {} if has_uuid else {"GPUSIM_NO_UUID": 1}
    name = machine.process(machine.start(hip6, env=env).do("alloc", 200 * MIB))["device"]
    files = {"mem_info_vram_total": 4 * GIB, "mem_info_vram_used": 700 * MIB}
    files |= {"unique_id": name[4:]} if has_uuid else {}
    folder = (
        machine.cuda.folder / "bus/pci/drivers/amdgpu" / ("0000:c3:00.0" if has_uuid else name[4:])
    )
    folder.mkdir(parents=True)
    (folder.parent / "bind").touch()
    for file, content in files.items():
        (folder / file).write_text(f"{content}\n")
    machine.run("mount", "--bind", machine.cuda.folder / "bus", "/sys/bus")
    (device,) = [device for device in machine.top()["devices"] if device["api"] == "hip"]
    assert (device["index"], device["name"], device["not_ours_bytes"]) == (
        2,
        "Simulated GPU",
        500 * MIB,
    )


def awkward_job(machine):
    """Its command has wide letters, an escape sequence, and no end."""
    name = "訓練\x1b[2J\n" + "長" * 30 + " tail"
    launcher = ["bash", "-c", f'exec -a {shlex.quote(name)} "$@"', "bash"]
    return machine.start(launcher=launcher, GROUP="g" * 64, LIMIT="1GiB").do("alloc", 1022 * MIB)


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_it_fits_80_columns(machine, locale):
    awkward_job(machine)
    text = machine.vramshim("top", env={"LC_ALL": locale}).out
    assert max(map(columns, text.splitlines())) in (79, 80)
    assert "訓練\\x1b[2J" in text and "g" * 64 in text and "\ufffd" not in text


class Terminal:
    """A tmux server of its own, with a shell in a window of 80 by 24."""

    def __init__(self, machine):
        self.machine = machine
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, "env PS1='ready> ' sh")
        self.await_text("ready>")

    def tmux(self, *words, code=0):
        argv = ["tmux", "-u", "-f", "/dev/null", "-S", "/dev/shm/tmux", *words]
        return self.machine.run(*argv, env={"TMUX": None, "LC_ALL": "C.UTF-8"}, code=code).out

    def press(self, *keys):
        self.tmux("send-keys", *keys)
        return self

    def run_top(self, rest="", before=""):
        return self.press(f"{before} {self.machine.cli} top {rest}; echo status=$?", "Enter")

    def await_text(self, *texts):
        screens = []

        def is_shown():
            screens.append(self.tmux("capture-pane", "-p"))
            return all(text in screens[-1] for text in texts)

        try:
            wait_until(is_shown, 0.02)
        except AssertionError:
            raise AssertionError(f"no {texts} in\n{screens[-1]}") from None
        return screens[-1]

    def is_as_it_was(self):
        modes = self.tmux("display-message", "-p", "#{alternate_on} #{cursor_flag}")
        return modes == "0 1\n" and self.press("typed").await_text("> typed")


@pytest.fixture
def terminal(machine):
    if shutil.which("tmux") is None:
        pytest.skip("no tmux; scripts/setup installs it")
    opened = Terminal(machine)
    yield opened
    opened.tmux("kill-server", code=None)


def test_on_a_terminal_it_scrolls_to_everything_and_quits_on_q(machine, terminal):
    members = [
        machine.start(GROUP=f"job-{n:02}").do("alloc", (40 - 2 * n) * MIB) for n in range(20)
    ]
    screens = [terminal.run_top(before="LINES=50").await_text("GPU NAME", "Lines 1-23 of 47")]
    screens.append(terminal.press("Down").await_text("Lines 2-24 of 47"))
    screens.append(terminal.press("PageDown").await_text("Lines 25-47 of 47", "job-19"))
    for n, member in enumerate(members):
        assert re.search(rf"{member.pid} root +0 +{40 - 2 * n} MiB", "".join(screens))
        assert f"job-{n:02}" in screens[-1]
    terminal.press("Down", "Up").await_text("Lines 24-46 of 47")
    terminal.press("Home").await_text("Lines 1-23 of 47")
    terminal.tmux("resize-window", "-x", 60, "-y", 10)
    terminal.await_text("Lines 1-9 of 47")
    terminal.press("End").await_text("Lines 39-47 of 47")
    terminal.press("q").await_text("status=0")
    assert terminal.is_as_it_was()


def test_on_a_terminal_it_follows_changes_and_keeps_text_as_text(machine, terminal):
    terminal.run_top("--interval 0.05").await_text("No process is using")
    job = awkward_job(machine)
    screen = terminal.await_text("GPU NAME", "1022 MiB", "訓練\\x1b[2J", "q quits")
    assert "tail" not in screen
    terminal.press("Right", "Right", "Right").await_text("tail")
    machine.vramshim("limit", "g" * 64, "3GiB")
    terminal.press("Home").await_text("3 GiB")
    job.leave()
    terminal.await_text("No process is using")


def test_a_group_that_ends_while_it_is_watched_is_no_error(machine, terminal):
    member = machine.start(GROUP="g", LIMIT="1GiB").do("alloc", 2 * MIB)
    terminal.run_top("g --interval 50ms").await_text("2 MiB in use of 1 GiB", FIRST_GPU)
    member.leave()
    terminal.await_text("there is no group 'g'", "q quits")


@pytest.mark.parametrize("keyboard", ["", "</dev/null"])
def test_ctrl_c_leaves_the_terminal_as_it_was(terminal, keyboard):
    terminal.run_top(keyboard).await_text("q quits")
    terminal.press("C-c").await_text("ready>")
    assert terminal.is_as_it_was()


def test_it_ends_with_its_terminal_even_under_nohup(machine, terminal):
    pid_file = machine.cuda.folder / "pid"
    script = f"trap '' HUP; echo \\$\\$ > {pid_file}; exec {machine.cli} top"
    terminal.press(f'sh -c "{script}"', "Enter").await_text("q quits")
    pid = int(pid_file.read_text())
    terminal.tmux("kill-server")
    try:
        wait_until(lambda: state(pid) == "X")
    except AssertionError:
        os.kill(pid, signal.SIGKILL)
        raise


def test_an_unknown_terminal_gets_it_once(terminal):
    terminal.run_top(before="TERM=no-such").await_text("not in terminfo", "GPU NAME", "status=0")


def held(member):
    return member.ask("memory", "held") / MIB


def test_trim_all_empties_every_cache(machine, gpu):
    kinds = [{"GROUP": "g"}, {"GROUP": machine.cuda.folder / "shared"}, {"CACHE": "max"}]
    kinds += [{"DECAY": "1h"}, {"RESERVE": "256MiB"}] if gpu.name == "cuda" else []
    members = [machine.start(gpu, **knobs).cache(100 * MIB).do("pin", 8 * MIB) for knobs in kinds]
    members.append(machine.start(gpu).cache(100 * MIB))
    before = [held(member) for member in members]
    wait_until(lambda: all(machine.process(member)["in_use_bytes"] == 0 for member in members))
    lines = machine.vramshim("trim", "--all").out.splitlines()
    assert [line.split(", ")[1] for line in lines] == ["0 B still cached"] * 2
    assert all(was - held(member) >= 100 for was, member in zip(before, members))
    assert machine.vramshim("trim", "--all").out == "Nothing is cached.\n"


def test_trim_all_names_a_process_that_was_told_to_keep_its_cache(machine):
    member = machine.start(machine.cuda, DECAY="off").cache(100 * MIB)
    run = machine.vramshim("trim", "--all", code=1)
    assert "0 B given back, 100 MiB still cached" in run.out
    assert re.search(rf"PID {member.pid} .* DECAY=off", run.err)


def test_trim_all_touches_only_what_the_caller_may(machine):
    users = [ALICE, BOB, None]
    members = [machine.start(machine.cuda, user, CACHE="max").cache(100 * MIB) for user in users]
    machine.vramshim("trim", "--all", user=ALICE)
    assert list(map(held, members)) == [0, 100, 100]
    machine.vramshim("trim", "--all", "--user", BOB)
    assert list(map(held, members)) == [0, 0, 100]
    members[0].cache(100 * MIB)
    machine.vramshim("trim", "--all")
    assert list(map(held, members)) == [0, 0, 0]


def test_trim_all_names_a_process_that_does_not_answer(machine):
    stopped, other = (machine.start(machine.cuda, GROUP=name).cache(100 * MIB) for name in "ab")
    stopped.stop()
    run = machine.vramshim("trim", "--all", code=1)
    assert "100 MiB given back, 100 MiB still cached" in run.out
    assert re.findall(r"PID (\d+)", run.err) == [str(stopped.pid)]
    assert held(other) == 0


@pytest.mark.parametrize("words", [[], ["g", "--all"]])
def test_trim_takes_a_group_or_all(machine, words):
    assert "either a group or --all" in machine.vramshim("trim", *words, code=2).err


@pytest.mark.parametrize("words", [["limit", "train", "2G"], ["trim", "train"]], ids=lambda w: w[0])
def test_a_name_that_several_users_have_lists_them_all(machine, words):
    def start(user):
        machine.start(user=user, GROUP="train", LIMIT="1GiB").do("alloc", MIB)

    def caps():
        return {
            group["uid"]: group["devices"][0]["limit_bytes"] for group in machine.top()["groups"]
        }

    start(ALICE), start(BOB)
    said = machine.vramshim(*words, code=1).err
    assert f"2 users have a group 'train': add --user {ALICE} or --user {BOB}" in said
    start(None)
    assert f"that of {ALICE} or of {BOB}" in machine.vramshim(*words).err
    assert caps() == {0: 2 * GIB if words[0] == "limit" else GIB, ALICE: GIB, BOB: GIB}


def test_limit_says_when_the_policys_cap_is_lower(machine):
    machine.start(user=ALICE, GROUP="g", LIMIT="1GiB").do("alloc", MIB)

    def said(size):
        env = machine.policy(ALICE, "2GiB")
        return machine.vramshim("limit", "g", size, "--user", ALICE, env=env).out

    assert f"the policy's 2 GiB for user {ALICE} still applies" in said("3GiB")
    assert "policy" not in said("2GiB")


@pytest.mark.parametrize("group", [None, "g"])
def test_spilling_is_shown_by_top_and_metrics(machine, gpu, group):
    member = machine.start(gpu, GROUP=group, LIMIT="256MiB", SPILL="512MiB")
    member.do("alloc", 200 * MIB).do("alloc", 100 * MIB).do("alloc", 60 * MIB).do("free", 1)
    expected = {
        "in_use_bytes": 200 * MIB,
        "spilled_bytes": 100 * MIB,
        "peak_spilled_bytes": 160 * MIB,
    }
    shown = machine.top()
    (device,) = [device for device in shown["devices"] if device["in_use_bytes"]]
    objects = [device, machine.process(member)]
    for of_group in shown["groups"]:
        objects += [of_group["devices"][0], of_group["devices"][0]["members"][0]]
    assert len(objects) == (4 if group else 2)
    for figures in objects:
        assert (expected | {"spills": 2}).items() <= figures.items()
    assert machine.vramshim("top").out.count("200 MiB       0 B   100 MiB") == 2
    if group:
        assert "200 MiB       0 B   100 MiB" in machine.vramshim("top", group).out

    def metric(name):
        values = samples(machine.vramshim("metrics").out).items()
        return [
            value for key, value in values if re.match(rf"[a-z]+_{name}{{.*{device['uuid']}", key)
        ]

    for name, value in expected.items():
        assert metric(name) == [value] * (3 if group else 2)
    member.leave()
    assert (metric("spills_total"), metric("spilled_bytes")) == ([2, 2], [0, 0])
