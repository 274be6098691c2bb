"""`vramshim run` passes for the program, whether it becomes it or stays as its parent."""

import os
import pty
import resource
import select
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import CLI, TIMEOUT, execute, finish
from jobs import background, state, wait_until

AS_PARENT = [CLI, "run", "--limit", "1GiB", "--"]
PYTHON = [sys.executable, "-IS", "-c"]
both_ways = pytest.mark.parametrize("run", [[CLI, "run", "--"], AS_PARENT], ids=["exec", "parent"])

# Prints its PID, then each signal that it gets, until the last real-time one.
LISTENER = """
import os, signal
wanted = signal.valid_signals() - {signal.SIGTSTP, signal.SIGCONT}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print(os.getpid(), flush=True)
number = None
while number != signal.SIGRTMAX:
    print(number := int(signal.sigwait(wanted)), flush=True)
"""


class Listener:
    def __init__(self, process):
        self.process = process
        self.launcher = process.pid
        self.program = self.next_number()

    def next_number(self):
        line = b""
        while not line.endswith(b"\n"):
            assert select.select([self.process.stdout], [], [], TIMEOUT / 2)[0], "nothing came"
            letter = os.read(self.process.stdout.fileno(), 1)
            assert letter, "the program ended"
            line += letter
        return int(line)

    def children(self):
        listed = Path(f"/proc/{self.launcher}/task/{self.launcher}/children").read_text()
        return [int(pid) for pid in listed.split()]

    def witness(self):
        (pid,) = set(self.children()) - {self.program}
        return pid

    def rest(self):
        """Ends the program by a signal that comes after any that is still on its way."""
        os.kill(self.launcher, signal.SIGRTMAX)
        numbers = list(iter(self.next_number, signal.SIGRTMAX))
        finish(self.process)
        return numbers

    def wait_for(self, stopped):
        pids = (self.launcher, self.program)
        wait_until(lambda: all((state(pid) == "T") == stopped for pid in pids))


@contextmanager
def listening(run=AS_PARENT, first=""):
    with background([*run, *PYTHON, first + LISTENER]) as process:
        job = Listener(process)
        try:
            yield job
        except BaseException:
            if state(job.program) != "X":  # it may have left the process group
                os.kill(job.program, signal.SIGKILL)
            raise


@both_ways
@pytest.mark.parametrize("status", [0, 1, 2, 42, 143])
def test_the_exit_status_is_the_programs(run, status):
    ended = execute([*run, "sh", "-c", f"exit {status}"], code=None)
    assert (ended.code, ended.err) == (status, "")


@both_ways
@pytest.mark.parametrize("name", ["TERM", "KILL", "PIPE"])
def test_a_program_killed_by_a_signal_ends_the_command_the_same_way(run, name):
    ended = execute([*run, "sh", "-c", f"kill -{name} $$"], code=None)
    assert ended.code == -getattr(signal, f"SIG{name}")


def test_the_command_dumps_no_core_of_its_own(tmp_path):
    most = resource.getrlimit(resource.RLIMIT_CORE)[1]
    argv = ["prlimit", f"--core={most}", *AS_PARENT, "sh", "-c", "ulimit -c 0; kill -ABRT $$"]
    with background(argv, cwd=tmp_path) as process:
        ending = os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert (ending.si_code, ending.si_status) == (os.CLD_KILLED, signal.SIGABRT)


@both_ways
def test_a_program_that_cannot_be_run_gives_126_or_127(run, tmp_path):
    assert "no-such-program" in execute([*run, "no-such-program"], code=127).err
    assert "Permission denied" in execute([*run, tmp_path], code=126).err


@both_ways
def test_signals_to_the_command_reach_the_program(run):
    with listening(run) as job:
        for name in ["TERM", "INT", "HUP", "USR1", "CHLD", "RTMIN"]:
            os.kill(job.launcher, getattr(signal, f"SIG{name}"))
            assert job.next_number() == getattr(signal, f"SIG{name}")
        assert job.rest() == []


def as_a_group(job, number):
    os.killpg(job.launcher, number)


def one_by_one(job, number):
    # The launcher is held, or a busy machine could keep us from the rest for longer than it waits.
    witness = job.witness()
    os.kill(job.launcher, signal.SIGSTOP)
    for pid in (job.launcher, job.program, witness):
        os.kill(pid, number)
    os.kill(job.launcher, signal.SIGCONT)


@pytest.mark.parametrize("send", [as_a_group, one_by_one])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGRTMIN])
def test_a_signal_to_the_whole_job_arrives_once_and_hides_no_later_one(send, number):
    with listening() as job:
        for _ in range(3):
            send(job, number)
            assert job.next_number() == number
            os.kill(job.launcher, signal.SIGRTMIN + 1)
            assert job.next_number() == signal.SIGRTMIN + 1
        os.kill(job.launcher, number)
        assert job.rest() == [number]


def test_a_burst_to_the_whole_job_is_not_multiplied():
    with listening() as job:
        for _ in range(500):
            as_a_group(job, signal.SIGRTMIN)
        assert job.rest() == [signal.SIGRTMIN] * 500


def test_a_program_that_starts_its_own_group_still_gets_the_jobs_signals():
    with listening(first="import os; os.setpgid(0, 0)") as job:
        as_a_group(job, signal.SIGINT)
        assert job.rest() == [signal.SIGINT]


def test_a_search_for_the_command_does_not_find_the_witness():
    with listening(first="# train.py") as job:
        witness = Path(f"/proc/{job.witness()}")
        wait_until(
            lambda: "vramshim run" not in witness.joinpath("cmdline").read_text().replace("\0", " ")
        )
        assert witness.joinpath("comm").read_text() == "signal-witness\n"
        assert "train.py" in witness.joinpath("cmdline").read_text()


def test_signals_still_arrive_after_the_witness_is_killed():
    with listening() as job:
        os.kill(job.witness(), signal.SIGKILL)
        os.kill(job.launcher, signal.SIGTERM)
        assert job.rest() == [signal.SIGTERM]


def test_killing_the_command_kills_the_program():
    with listening() as job:
        children = job.children()
        os.kill(job.launcher, signal.SIGKILL)
        wait_until(lambda: [state(pid) for pid in children] == ["X", "X"])


@pytest.mark.parametrize(
    ("stopped", "continued"),
    [
        ("launcher", "launcher"),
        ("program", "program"),
        ("program", "launcher"),
        ("all", "all"),
        ("all", "launcher"),
    ],
)
def test_command_and_program_stop_and_continue_together(stopped, continued):
    with listening() as job:
        pids = {"launcher": job.launcher, "program": job.program, "all": -job.launcher}
        os.kill(pids[stopped], signal.SIGSTOP)
        job.wait_for(stopped=True)
        os.kill(pids[continued], signal.SIGCONT)
        job.wait_for(stopped=False)
        assert job.rest() == []


def test_blocked_and_ignored_signals_are_inherited():
    setup = ["env", "--block-signal=USR1,TERM", "--ignore-signal=HUP,INT,CHLD"]
    show = ["grep", "^Sig[BI]", "/proc/self/status"]
    expected = execute([*setup, *show]).out
    assert execute([*setup, *AS_PARENT, *show]).out == expected != execute(show).out
    execute([*setup, *AS_PARENT, "false"], code=1)


def test_the_program_has_the_descriptors_that_the_command_was_given():
    script = '"$@" ls /proc/self/fd 0<&- 2>&- 7</dev/null'
    through = execute(["sh", "-c", script, "sh", *AS_PARENT])
    assert through.out == execute(["sh", "-c", script, "sh"]).out


def test_a_pipe_ends_when_the_program_closes_it():
    argv = [*AS_PARENT, "sh", "-c", "exec >&-; read -r code; exit $code"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert select.select([process.stdout], [], [], TIMEOUT / 2)[0]
        assert process.stdout.read() == b""
        process.stdin.write(b"7\n")
    assert process.returncode == 7


def test_a_shell_on_a_terminal_can_feed_interrupt_suspend_and_resume_the_program(tmp_path):
    (tmp_path / "program.py").write_text(
        "import signal\n"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])\n"
        "print('asking'); print('got', input().upper())\n"
        "signal.sigwait([signal.SIGINT]); print('interrupted')\n"
        "print('got', input().upper(), signal.sigtimedwait([signal.SIGINT], 0.2))\n"
        "raise SystemExit(5)\n"
    )
    ours, theirs = pty.openpty()
    shell = subprocess.Popen(
        ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"], "HISTFILE": ""},
    )

    def converse(keys, answer):
        os.write(ours, keys.encode())
        screen = ""
        while answer not in screen:
            assert select.select([ours], [], [], TIMEOUT / 2)[0], screen
            screen += os.read(ours, 4096).decode()

    try:
        converse(shlex.join(map(str, [*AS_PARENT, sys.executable, "program.py"])) + "\n", "asking")
        converse("one\n", "got ONE")
        converse("\x03", "interrupted")
        converse("\x1a", "Stopped")
        converse("echo status $?\n", f"status {128 + signal.SIGTSTP}")
        converse("fg; echo status $?\n", "program.py")
        converse("two\n", "got TWO None\r\nstatus 5")
    finally:
        os.close(ours)
        os.close(theirs)
        shell.wait(TIMEOUT)
