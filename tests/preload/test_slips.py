"""Mistakes that people make on the command line."""

import signal
from pathlib import Path

import pytest

from harness import CLI, MIB, execute, steps
from jobs import gpu_job, shell_line


@pytest.mark.parametrize(
    "words", [["run", "--stats"], ["run", "--trace"], ["record", "-o"], ["metrics", "-o"]]
)
@pytest.mark.parametrize(("name", "content"), [("job", "#!/bin/sh\n"), ("job.py", "pass\n")])
def test_an_output_flag_leaves_a_program_alone(tmp_path, words, name, content):
    (tmp_path / name).write_text(content)
    rest = [] if words[0] == "metrics" else ["true"]
    assert name in execute([CLI, *words, f"./{name}", *rest], cwd=tmp_path, code=2).err
    assert (tmp_path / name).read_text() == content


@pytest.mark.parametrize(
    ("words", "code", "hint"),
    [
        ("run --limit 8 GiB true", 2, "--limit '8' has no unit"),
        ("run --limit 0G true", 0, "means no cap"),
        ("run --cache 512 true", 0, "in bytes"),
        ("--limit 1G run true", 2, "vramshim"),
        ("--limit 1G true", 2, "belongs after the command"),
    ],
)
def test_the_message_points_to_the_slip(words, code, hint):
    assert hint in execute([CLI, *words.split()], code=code).err


def test_help_is_a_command_too():
    assert execute([CLI, "help", "run"]).out == execute([CLI, "run", "--help"]).out


def test_a_summary_on_a_redirected_stdout_is_not_written_over(any_gpu):
    line = shell_line(any_gpu, steps(f"alloc a {MIB}"))
    any_gpu.shimmed([Path("/bin/sh"), "-c", f"({line}; echo done) >out"], STATS="stdout")
    lines = (any_gpu.folder / "out").read_text().splitlines()
    assert {"a=0", "done"} <= set(lines)
    assert len([line for line in lines if line.startswith("vramshim[")]) == 7


def test_the_summary_signal_spares_a_script_that_starts_the_workers(any_gpu):
    line = shell_line(any_gpu, steps(f"alloc a {64 * MIB}", "create ready", "await go"))
    script = [Path("/bin/sh"), "-c", f"{line}; exit 7"]
    with gpu_job(any_gpu, ["--limit", "1G", "--signal", "USR1"], script) as job:
        job.send_signal(signal.SIGUSR1)
        assert "64 MiB in 1" in next(line for line in job.stderr if "still allocated" in line)
        (any_gpu.folder / "go").touch()
        assert job.wait(30) == 7


@pytest.mark.parametrize(
    "knobs",
    [{"GROUP": "/no/such/folder/g"}, {"GROUP": "./notes"}, {"RESERVE": "2G", "LIMIT": "1G"}],
)
def test_the_doctor_finds_settings_that_refuse_everything(any_gpu, knobs):
    (any_gpu.folder / "notes").write_text("not a group")
    env = {f"VRAMSHIM_{name}": value for name, value in knobs.items()}
    assert "allocations are refused" in any_gpu.native([CLI, "doctor"], env, code=1).out
