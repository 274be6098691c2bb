"""The promise to users of release 0.1.0. tests/compatibility/0.1.0 holds what that release did."""

import json
import re

import pytest

from compatibility.observe import KNOBS, PARTS, User
from harness import BUILD, CLI, MIB, ROOT, execute

RELEASED = ROOT / "tests/compatibility/0.1.0"


@pytest.fixture
def user(cuda):
    return User(CLI, BUILD, cuda.folder, RELEASED)


def without_additions(new, old):
    """Fields, flags and metrics may be added."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: without_additions(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [without_additions(*pair) for pair in zip(new, old)]
    return new


@pytest.mark.parametrize("part", PARTS)
def test_it_does_what_the_release_did(user, part):
    old = json.loads((RELEASED / f"{part}.json").read_text())
    assert old
    assert without_additions(getattr(user, part)(), old) == old


@pytest.mark.parametrize("name", KNOBS)
def test_each_value_of_a_knob_does_what_it_did_as_a_variable_and_as_a_flag(user, name):
    rows = map(json.loads, (RELEASED / "knobs.jsonl").read_text().splitlines())
    old = {row.pop("value"): row for row in rows if row.pop("knob") == name}
    assert user.knob(name) == old
    as_flags = user.knob(name, as_flag=True)
    if name == "LIMIT":  # only the flag makes a group
        for notes in (*old.values(), *as_flags.values()):
            del notes["device"]["group"]
    assert as_flags == old


def test_the_notes_cover_every_knob_and_function_of_the_release():
    flags = set(json.loads((RELEASED / "flags.json").read_text())["run"])
    knobs = {"--" + name.lower().replace("_", "-") for name in KNOBS}
    assert flags == knobs | {"--fast", "--per-process"}
    functions = r"\b(vramshim_\w+)\("
    called = set(re.findall(functions, (RELEASED / "c_api.json").read_text()))
    assert called == set(re.findall(functions, (RELEASED / "vramshim.h").read_text()))


def test_a_program_of_the_release_does_the_same_when_built_with_todays_header(cuda, user):
    source = (RELEASED.parent / "client.c").read_text().replace("0.1.0/", f"{ROOT}/shim/")
    (cuda.folder / "client.c").write_text(source)
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    (command,) = [c["command"] for c in commands if c["file"].endswith("compatibility/client.c")]
    headers = re.findall(r"-isystem ?(\S+)", command)
    flags = [f"-isystem{folder}" for folder in headers] + ["-Wall", "-Werror"]
    libraries = [CLI.parent / "libvramshim.so", cuda.simulator]
    execute(["cc", *flags, "client.c", *libraries], cwd=cuda.folder)
    run = cuda.shimmed([cuda.folder / "a.out", "api"], LIMIT="1GiB")
    assert run.observed == json.loads((RELEASED / "c_api.json").read_text())


def test_the_stored_trace_and_statistics_give_the_figures_of_their_run():
    (stored,) = json.loads((RELEASED / "job.json").read_text())["devices"]
    report = json.loads(execute([CLI, "report", "--json", RELEASED / "job.trace"]).out)
    (memory,) = [found for found in report["memories"] if found["device"]["index"] == 0]
    assert memory["peak"]["live_bytes"] == stored["peak_live_bytes"] == 78 * MIB
    assert memory["peak"]["limit_bytes"] == stored["limit_bytes"]
    assert memory["total"]["leaked"]["bytes"] == stored["live_bytes"]
    assert memory["total"]["allocated"]["count"] == stored["allocations"]
    assert memory["last_refusal"]["asked_bytes"] == stored["last_refused_bytes"] == 3072 * MIB
    assert "78 MiB" in execute([CLI, "report", RELEASED / "job.json"]).out
    assert "78 MiB, as before" in execute([CLI, "diff", *[RELEASED / "job.trace"] * 2]).out
