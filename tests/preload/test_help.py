"""What the command says of itself: --help and the man page."""

import re
import shlex

import pytest

from harness import CLI, ROOT, execute
from offered import commands, flags_of, help_of, need

TASKS = ["Cap it", "Speed it up", "Make it fit", "Find the leak", "Find the bug"]


def tasks_of_run():
    """By title: the example, and the flags under it."""
    found = re.findall(r"^([A-Z][a-z ]+):  (vramshim .*)\n((?:  .*\n)+)", help_of("run"), re.M)
    return {
        title: (example, re.findall(r"^  (--[a-z-]+)", rows, re.M))
        for title, example, rows in found
    }


def test_all_help_fits_80_columns():
    texts = [help_of(), *map(help_of, commands())]
    assert len(texts) > 10
    assert [line for text in texts for line in text.splitlines() if len(line) > 80] == []


def test_run_lists_each_flag_once_under_its_task():
    tasks = tasks_of_run()
    assert list(tasks)[: len(TASKS)] == TASKS
    assert [flag for _, flags in tasks.values() for flag in flags] == flags_of("run")
    assert len(set(flags_of("run"))) == len(flags_of("run"))
    assert tasks["Make it fit"][1][0] == "--spill"
    assert " VALUE " not in help_of("run"), "give the new knob its place in cli/manual/tasks.h"


def test_the_example_of_each_task_runs_and_uses_its_first_flag(tmp_path):
    for example, flags in tasks_of_run().values():
        words = shlex.split(example.partition(" -- ")[0])[1:]
        assert flags[0] in words
        assert execute([CLI, *words, "--", "echo", "ran"], cwd=tmp_path).out == "ran\n"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    need("groff")
    source = tmp_path_factory.mktemp("manual") / "vramshim.1"
    source.write_text(execute([CLI, "manual"]).out)
    rendered = execute(["groff", "-man", "-Tascii", "-P-cbou", "-ww", "-rLL=80n", source])
    assert not rendered.err
    return rendered.out


def sections_of(page):
    text = page.split("\nCOMMANDS\n")[1].split("\nENVIRONMENT\n")[0]
    return dict(re.findall(r"^   vramshim (\S+)\n((?:    .*\n|\n)*)", text, re.M))


def test_the_man_page_has_each_commands_usage_flags_statuses_and_files(page):
    sections = sections_of(page)
    assert list(sections) == commands()
    for name, text in sections.items():
        usage = re.search("^Usage: (.*)", help_of(name), re.M).group(1)
        assert usage in text and usage in page.split("\nDESCRIPTION\n")[0]
        assert set(flags_of(name)) <= set(re.findall(r"--[a-z-]+", text)), name
        assert re.search(r"Exit status:\n+ +\S.*Files:\n+ +\S", text, re.DOTALL), name
    assert [line for line in page.splitlines() if len(line) > 80] == []


def test_the_man_page_has_every_knob(page):
    knobs = re.findall(r"^\| `(VRAMSHIM_\w+)`", (ROOT / "docs/knobs.md").read_text(), re.M)
    assert set(re.findall(r"VRAMSHIM_\w+", page.split("\nENVIRONMENT\n")[1])) == {
        *knobs,
        "VRAMSHIM_POLICY",
    }


@pytest.mark.parametrize(
    ("line", "status", "meaning"),
    [
        ("run --limit lots -- true", 2, "A bad flag"),
        ("run -- /", 126, "cannot be run"),
        ("record -- ./missing", 127, "not found"),
        ("report missing.trace", 2, "cannot be read"),
        ("diff missing.trace missing.trace", 2, "cannot be read"),
        ("replay missing.trace", 2, "cannot be read"),
        ("report --html missing/page.html TRACE", 2, "read or written"),
        ("report --max-peak 1MiB TRACE", 3, "bound was passed"),
        ("top no-such-group", 1, "not running"),
        ("limit no-such-group 1GiB", 1, "not running"),
        ("trim no-such-group", 1, "not running"),
        ("metrics -o missing/file.prom", 1, "cannot be written"),
        ("doctor ./missing", 2, "no such program"),
        ("completion tcsh", 2, "A bad flag or value"),
    ],
)
def test_an_exit_status_is_the_one_that_the_man_page_gives(page, tmp_path, line, status, meaning):
    trace = ROOT / "tests/trace/recorded-by-0.1.0.trace"
    words = [trace if word == "TRACE" else word for word in line.split()]
    execute([CLI, *words], cwd=tmp_path, code=status)
    listed = sections_of(page)[words[0]].split("Exit status:")[1]
    entry = re.search(rf"^ +{status} +((?:.+\n)+)", listed, re.M).group(1)
    assert meaning in " ".join(entry.split())
