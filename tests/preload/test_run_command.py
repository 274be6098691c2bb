"""`vramshim run`: its flags, and the library that it preloads."""

import json
import os
import re
import shutil

import pytest

from harness import (
    BUILD,
    CLI,
    GIB,
    MIB,
    OUT_OF_MEMORY,
    PROGRAMS,
    ROOT,
    SHIM,
    execute,
    steps,
)

FLAGS = ["--limit", "--stats", "--pool", "--cache", "--headroom", "--disable", "--log"]
PAIRS = steps(f"pairs {MIB} 10", "driver end", "info end", f"alloc big {2 * GIB}")


def launch(platform, flags, command=PAIRS, env=None, cli=CLI):
    return platform.native([cli, "run", *flags, "--", *platform.argv(command)], env)


def test_the_program_is_pooled_capped_and_reported(gpu):
    run = launch(gpu, ["--limit", "1GiB", "--stats=out.json"])
    assert (run["end.allocations"], run["end.total"], run["big"]) == (1, GIB, OUT_OF_MEMORY)
    assert json.loads((gpu.folder / "out.json").read_text())["devices"][0]["refusals"] == 1
    assert run.said("refused") and not run.said("cache hits")


@pytest.mark.parametrize(
    "flags", [["--pool", "off"], ["--cache", "0"], ["--headroom", "100%"], ["--disable=1"]]
)
def test_each_knob_is_a_flag(any_gpu, flags):
    assert launch(any_gpu, flags)["end.allocations"] == 10


def test_a_flag_outranks_its_variable_and_other_variables_still_count(any_gpu):
    env = {"VRAMSHIM_LIMIT": "3GiB", "VRAMSHIM_POOL": "off"}
    run = launch(any_gpu, ["--limit", "1GiB", "--log", "off", "--stats", "off"], env=env)
    assert (run["end.total"], run["end.allocations"], run.err) == (GIB, 10, "")


def test_arguments_reach_the_program_untouched():
    words = ["--limit", "--help", "two words", "", "--", "$HOME", "[a,b]"]
    run = execute([CLI, "run", "--", "printf", "%s\\n", *words])
    assert (run.out.splitlines(), run.err) == (words, "")


def test_an_existing_preload_is_kept():
    other = PROGRAMS / "liblookalike.so"
    run = execute([CLI, "run", "--", "cat", "/proc/self/maps"], {"LD_PRELOAD": other})
    assert str(other.resolve()) in run.out
    assert str(SHIM.resolve()) in run.out


def meson_option(name):
    options = json.loads((BUILD / "meson-info/intro-buildoptions.json").read_text())
    return next(option["value"] for option in options if option["name"] == name)


@pytest.mark.parametrize("installed", [False, True], ids=["side-by-side", "installed"])
def test_the_library_is_found_after_a_move_and_through_a_link(tmp_path, installed):
    commands, libraries = map(meson_option, ["bindir", "libdir"]) if installed else (".", ".")
    for source, folder in ((CLI, commands), (SHIM, libraries)):
        (tmp_path / "prefix" / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(source, tmp_path / "prefix" / folder)
    (tmp_path / "link").symlink_to(tmp_path / "prefix" / commands / "vramshim")
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    run = execute(["link", "run", "--", "cat", "/proc/self/maps"], env, "/")
    assert str((tmp_path / "prefix" / libraries / SHIM.name).resolve()) in run.out


def test_a_library_in_a_folder_with_a_space_is_preloaded_or_the_program_is_not_started(tmp_path):
    folder = tmp_path / "two words"
    folder.mkdir()
    for source in (CLI, SHIM):
        shutil.copy(source, folder)
    run = execute([folder / CLI.name, "run", "--", "cat", "/proc/self/maps"], code=None)
    assert SHIM.name in run.out if run.code == 0 else (run.out == "" and run.err != "")


@pytest.mark.parametrize(
    ("knob", "text"),
    [("limit", "8"), ("limit", "lots"), ("pool", "slabs"), ("cache", "1X"), ("log", "chatty")],
)
@pytest.mark.parametrize("given_as", ["flag", "variable"])
def test_a_bad_value_gives_2_without_starting_the_program(knob, text, given_as):
    flags = [f"--{knob}", text] if given_as == "flag" else []
    env = {} if flags else {f"VRAMSHIM_{knob.upper()}": text}
    run = execute([CLI, "run", *flags, "--", "echo", "started"], env, code=2)
    (line,) = run.err.splitlines()
    assert knob in line.lower()
    assert text in line
    assert run.out == ""


@pytest.mark.parametrize(
    "words",
    [[], ["run"], ["run", "--"], ["walk"], ["run", "--limt", "1G", "--", "echo", "started"]],
)
def test_wrong_usage_gives_2_and_a_message(words):
    run = execute([CLI, *words], code=2)
    assert run.err
    assert "started" not in run.out


def test_help_lists_the_command_and_every_flag():
    assert "run" in execute([CLI, "--help"]).out
    text = execute([CLI, "run", "--help"]).out
    assert [flag for flag in FLAGS if flag not in text] == []


def test_version_is_printed():
    assert re.search(r"\d+\.\d+\.\d+", execute([CLI, "--version"]).out)


def test_the_manual_lists_the_knobs_that_the_command_has():
    flags = set(re.findall(r"^  --([a-z-]+)", execute([CLI, "run", "--help"]).out, re.MULTILINE))
    rows = re.findall(r"^\| `VRAMSHIM_(\w+)`", (ROOT / "docs/knobs.md").read_text(), re.MULTILINE)
    assert {name.lower().replace("_", "-") for name in rows} == flags - {
        "version",
        "fast",
        "per-process",
    }


def test_a_misspelt_knob_is_named_before_the_program_starts():
    run = execute([CLI, "run", "--", "true"], {"VRAMSHIM_MEMORY_LIMIT": "1G"})
    assert "did you mean VRAMSHIM_LIMIT?" in run.err


@pytest.mark.parametrize("name", ["run", "record", "top", "limit", "trim", "metrics"])
def test_every_subcommand_has_help_and_its_errors_point_there(name):
    assert re.search(rf"^  {name} ", execute([CLI, "--help"]).out, re.MULTILINE)
    assert f"vramshim {name}" in execute([CLI, name, "--help"]).out
    assert f"see vramshim {name} --help" in execute([CLI, name, "--what"], code=2).err


def test_relative_paths_stay_put_when_the_program_moves(tmp_path):
    folder = tmp_path / "100%p"
    folder.mkdir()
    flags = ["--stats", "s.json", "--trace", "on", "--group", "./shared"]
    lines = execute([CLI, "run", *flags, "--", "env"], cwd=folder).out.splitlines()
    assert f"VRAMSHIM_STATS={tmp_path}/100%%p/s.json" in lines
    assert f"VRAMSHIM_TRACE={tmp_path}/100%%p/vramshim.%p.trace" in lines
    assert f"VRAMSHIM_GROUP={folder}/shared" in lines


def test_a_warning_is_given_once_and_a_later_slip_still_gets_its_own(any_gpu):
    script = steps("setenv VRAMSHIM_POOOL off", f"alloc a {MIB}")
    run = launch(any_gpu, [], script, {"VRAMSHIM_LIMT": "1G", "CUDA_DEVICE_MEMORY_LIMIT": "1g"})
    for warning in ("VRAMSHIM_LIMT is not", "VRAMSHIM_LIMIT is unset", "VRAMSHIM_POOOL is not"):
        assert run.err.count(warning) == 1
    assert run.err.count("is not a setting") == 2
