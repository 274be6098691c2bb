"""Runs `vramshim report`, and takes its text apart."""

import json
import re
from dataclasses import dataclass

import pytest

from harness import CLI, DEPS, execute

_ROW = re.compile(r" +\d+% +([\d.]+ \w+) (?:in (\d+)|a minute) +(.*)")


@dataclass
class Row:
    size: str
    count: int
    frames: list


def report(*words, cwd=None, code=0):
    return execute([CLI, "report", *words], cwd=cwd, code=code)


def report_json(*words, cwd=None):
    return json.loads(report("--json", *words, cwd=cwd).out)


def diff(*words, cwd=None, code=0):
    return execute([CLI, "diff", *words], cwd=cwd, code=code)


def changes(text):
    """The rows of a comparison, as (change, innermost frame)."""
    return re.findall(r"^ +([+-][\d.]+ \w+) +\S.*? to (?:nothing|\S+ \S+) +(.*)$", text, re.M)


def part(text, title):
    """The first line that starts with the title, and the indented lines under it."""
    found = re.search(rf"^{re.escape(title)}.*\n(?: .*\n)*", text, re.MULTILINE)
    assert found, f"no {title!r} in\n{text}"
    return found[0]


def rows(text, title):
    """The sites that are listed under the title."""
    found = []
    for line in part(text, title).splitlines()[1:]:
        if row := _ROW.fullmatch(line):
            found.append(Row(row[1], int(row[2] or 0), [row[3]]))
        elif line.lstrip().startswith("from "):
            found[-1].frames.append(line.lstrip().removeprefix("from "))
    return found


def holders(text, title):
    return {row.frames[0].split()[0]: row.size for row in rows(text, title)}


def pprof(*words):
    """What the real `go tool pprof` prints."""
    go = DEPS / "go/bin/go"
    if not go.exists():
        pytest.skip("Go from conda-forge is not in .deps/go; scripts/setup installs it")
    run = execute([go, "tool", "pprof", *words], {"GOROOT": None, "GOTOOLCHAIN": "local"})
    assert run.err == ""
    return run.out


def pprof_top(profile, sample_type, *flags):
    """{"function file:line": its own amount}, for those that have any."""
    unit = [] if sample_type.endswith("allocations") else ["-unit=B"]
    flags = ["-top", "-lines", "-nodefraction=0", f"-sample_index={sample_type}", *unit, *flags]
    found = re.findall(
        r"^ *([1-9]\d*)B? +\S+% +\S+% +\S+ +\S+% +(.*)$", pprof(*flags, profile), re.M
    )
    return {name: int(amount) for amount, name in found}
