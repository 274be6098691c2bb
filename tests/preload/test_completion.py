"""Presses Tab in the real bash, zsh and fish, on a terminal."""

import os
import pty
import select
import subprocess
import time
from contextlib import closing

import pytest

from harness import CLI, MIB, TIMEOUT, execute
from members import group_fixture  # noqa: F401
from offered import commands, flags_of, need

# How each is started, and what it is told first. `show` prints the words of a completed line.
SHELLS = {
    "bash": (
        ["bash", "--norc", "--noprofile", "-i"],
        """show() { printf '%s|' "$@"; printf '%s\\n' end; }; source <(vramshim completion bash)""",
    ),
    "zsh": (
        ["zsh", "--no-rcs", "-i"],
        """show() { printf '%s|' "$@"; printf '%s\\n' end; }; bindkey -e;"""
        " autoload compinit; compinit -u -D; source <(vramshim completion zsh)",
    ),
    "fish": (
        ["fish", "--no-config", "-i"],
        "function show; printf '%s|' $argv; printf '%s\\n' end; end; fish_default_key_bindings;"
        " set fish_autosuggestion_enabled 0; vramshim completion fish | source",
    ),
}


class Shell:
    def __init__(self, name, folder):
        argv, setup = SHELLS[name]
        self.name = name
        self.terminal, other_end = pty.openpty()
        path = f"{CLI.parent}:{folder}/bin:/usr/bin:/bin"
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *argv],
            env={"PATH": path, "HOME": str(folder / "home"), "TERM": "dumb"},
            cwd=folder,
            stdin=other_end,
            stdout=other_end,
            stderr=other_end,
        )
        os.close(other_end)
        assert self.press(f"{setup}; show shown ready\n") == "ready"

    def press(self, keys):
        os.write(self.terminal, keys.encode())
        seen, deadline = b"", time.monotonic() + TIMEOUT
        while b"|end" not in seen:
            ready = select.select([self.terminal], [], [], max(deadline - time.monotonic(), 0))[0]
            assert ready, seen
            seen += os.read(self.terminal, 1 << 16)
        return seen.decode().rpartition("shown|")[2].partition("|end")[0]

    def complete(self, line):
        """The words of the line after one Tab."""
        return self.press(f"vramshim {line}\t\x01show shown \n").split("|")[1:]

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.terminal)


@pytest.fixture(scope="module", params=SHELLS)
def shell(request, tmp_path_factory):
    need(request.param)
    folder = tmp_path_factory.mktemp("completion")
    for name in ("bin", "home/.local/share/fish/generated_completions", "symbols"):
        (folder / name).mkdir(parents=True)
    for name in ("job.trace", "two words.trace", "symptom.txt", "bin/my-solver"):
        (folder / name).touch(0o755)
    with closing(Shell(request.param, folder)) as started:
        yield started


CASES = [
    ("doc", "doctor"),
    ("help repl", "replay"),
    ("completion z", "zsh"),
    ("run --pool ar", "arena"),
    ("run --pool=ar", "--pool=arena"),
    ("record --limit 0=8G,1=4G --fill po", "poison"),
    ('run --limit "8 GiB" --fa', "--fast"),
    ("run --pool=arena --fa", "--fast"),
    ("report two\\ w", "two words.trace"),
    ("run --signal QU", "QUIT"),
    ("run --stats stdo", "stdout"),
    ("run --stats jo", "job.trace"),
    ("record -o jo", "job.trace"),
    ("run my-sol", "my-solver"),
    ("run --limit 8GiB --fast -- my-sol", "my-solver"),
    ("run -- my-solver jo", "job.trace"),
    ("doctor my-sol", "my-solver"),
    ("report two", "two words.trace"),
    ("report job.trace --json jo", "job.trace"),
    ("diff job.trace jo", "job.trace"),
    ("report --binaries sym", "symbols"),
    ("top --user roo", "root"),
    # Nothing applies to these, so they stay as they are.
    ("run --limit jo", "jo"),
    ("run --pool my-sol", "my-sol"),
    ("run -- my-solver --per-pro", "--per-pro"),
    ("run my-solver --per-pro", "--per-pro"),
    ("report --per-pro", "--per-pro"),
    ("doctor-pr", "doctor-pr"),
]


def test_tab_completes_commands_values_programs_and_files(shell):
    completed = [(line, shell.complete(line)[-1].rstrip("/")) for line, _ in CASES]
    assert completed == CASES


def test_tab_completes_every_flag(shell):
    wanted = {}
    for command in commands():
        flags = flags_of(command)
        for flag in flags:
            if sum(other.startswith(flag[:-1]) for other in flags) == 1:
                wanted[f"{command} {flag[:-1]}"] = flag
    assert len(wanted) > 50
    assert {line: shell.complete(line)[-1].rstrip("=") for line in wanted} == wanted


def test_tab_completes_a_running_group(shell, any_gpu, group):
    group.start(any_gpu).do("alloc", MIB)
    for line in ("limit", "trim", "top --once", "run --group"):
        assert shell.complete(f"{line} {group.name[:-4]}")[-1] == group.name
    assert shell.complete(f"limit other {group.name[:-4]}")[-1] == group.name[:-4]


def test_a_shell_may_be_named_by_its_path_and_an_unknown_one_is_refused():
    assert execute([CLI, "completion", "/usr/bin/zsh"]).out.startswith("#compdef vramshim\n")
    assert "give bash, zsh or fish" in execute([CLI, "completion", "tcsh"], code=2).err
