"""Call stacks in the library's own messages: who holds memory at a refusal and at exit."""

import errno
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from harness import BUILD, DEPS, ROOT, execute

SOURCES, BUILT = ROOT / "tests/profiling", BUILD / "tests/profiling"
# MORE_PYTHONS=path:path tries other interpreters too.
PYTHONS = [
    Path(sys.executable),
    *(DEPS / f"python{version}/bin/python" for version in ("3.9", "3.15")),
    *(Path(path) for path in os.environ.get("MORE_PYTHONS", "").split(":") if path),
]


def profile(gpu, command, **options):
    return gpu.shimmed(command, **{"STACKS": 64, "STATS": "stderr", **options})


def owners(gpu, *arguments):
    return [BUILT / f"owners-{gpu.name}", *arguments]


def holders(run):
    """The last list of holders, as (amount, frames)."""
    text = "".join(line.split("]: ", 1)[1] + "\n" for line in run.messages)
    lists = re.findall(r"(?:^    \S.* from\n(?: {6}.*\n)+)+", text, re.MULTILINE)
    assert lists, str(run)
    found = re.findall(r"^    (\S.*) from\n((?: {6}.*\n)+)", lists[-1], re.MULTILINE)
    return [
        (amount, [re.sub(r" at \S*tests/profiling/", " at ", f.strip()) for f in rows.splitlines()])
        for amount, rows in found
    ]


def place(source, mark):
    lines = (SOURCES / source).read_text().splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if re.search(f"(//|#) {mark}$", line)]
    return f"{source}:{number}"


def cpp(function, mark):
    return f"{function} at {place('owners.cpp', mark)}"


def py(function, mark):
    return f"{function} at {place('owners.py', mark)}"


def without(library, folder):
    """An environment in which the library cannot be loaded."""
    (folder / library).write_text("not a library")
    simulators = [BUILD / "tests/sim/cuda", BUILD / "tests/sim/hsa"]
    return {"LD_LIBRARY_PATH": ":".join(map(str, [folder, *simulators]))}


def leaked(element, mark):
    return [
        cpp("model::take(unsigned long)", "take"),
        cpp(f"model::Layer<{element}>::grow(unsigned long)", "grow"),
        cpp("leak(char**)", mark),
        cpp("main", "main"),
    ]


def test_leaks_are_named_by_function_and_line(gpu):
    assert holders(profile(gpu, owners(gpu, "leak"))) == [
        ("48 MiB in 3 allocations", leaked("float", "floats")),
        ("2 MiB in 1 allocation", leaked("char", "chars")),
    ]


@pytest.mark.parametrize("scenario", ["refuse", "small-stack"])
def test_a_refusal_names_the_caller_and_the_holders(any_gpu, scenario):
    run = profile(any_gpu, owners(any_gpu, scenario), LIMIT="1GiB")
    assert run["refused"] == 1
    assert run.said(place("owners.cpp", "doubles"))
    assert [amount for amount, _ in holders(run)] == [
        "48 MiB in 3 allocations",
        "2 MiB in 1 allocation",
    ]


def test_a_reused_block_is_its_new_owners_by_the_same_stack_as_a_miss(gpu):
    run = profile(gpu, owners(gpu, "reuse"))
    assert run.said("cache hits       60")
    ((amount, frames),) = holders(run)
    assert (amount, frames[1]) == ("4 MiB in 2 allocations", cpp("reuse(char**)", "kept"))


def test_a_reset_does_not_hide_a_leak(any_gpu):
    assert holders(profile(any_gpu, owners(any_gpu, "reset")))[0][0] == "48 MiB in 3 allocations"


def test_the_depth_counts_only_the_programs_frames(any_gpu):
    (_, frames), _ = holders(profile(any_gpu, owners(any_gpu, "leak"), STACKS=2))
    assert frames == leaked("float", "floats")[:3]  # the first is inlined


def test_long_stacks_lists_and_names_are_cut(any_gpu):
    ((_, frames),) = holders(profile(any_gpu, owners(any_gpu, "deep", 1000), STACKS=256))
    assert (len(frames), frames[-1]) == (7, "...")

    run = profile(any_gpu, owners(any_gpu, "eight"))
    assert [amount.split()[0] for amount, _ in holders(run)] == ["8", "7", "6", "5", "4"]
    assert run.said("and 3 more stacks with 6 MiB in 3 allocations")

    ((_, frames),) = holders(profile(any_gpu, owners(any_gpu, "long-name")))
    assert frames[1].startswith("model::with_a_long_name at ")


def test_stacks_past_the_limit_cost_one_warning_and_are_still_counted(any_gpu):
    run = profile(any_gpu, owners(any_gpu, "too-many"))
    assert len(run.said("too many different call stacks")) == 1
    assert holders(run) == [("1 MiB in 1 allocation", ["no stack was recorded"])]


def test_threads_still_throw_exit_and_are_cancelled(gpu):
    run = profile(gpu, owners(gpu, "threads"))
    assert sorted(run.observed) == ["caught=1"] * 20 + ["unwound=1"] * 20
    ((amount, frames),) = holders(run)
    assert amount == "80 MiB in 20 allocations"
    assert cpp("model::Layer<int>::grow(unsigned long)", "grow") in frames


def test_the_start_of_a_thread_is_not_shown(any_gpu):
    ((_, frames),) = holders(profile(any_gpu, owners(any_gpu, "std-thread")))
    assert frames == [cpp("model::take(unsigned long)", "take"), cpp("use_and_take()", "use")]


def test_plugins_that_take_turns_at_one_address_are_told_apart(any_gpu, tmp_path):
    for name in ("first.so", "other.so"):
        shutil.copy(BUILT / name, tmp_path)
    first, other = ["./first.so", "first_relay"], ["./other.so", "other_relay"]
    run = profile(any_gpu, owners(any_gpu, "plugins", *other, *first, *other))
    assert run.observed == ["same_address=1", "closed=0"] * 3
    found = [(amount, *frames[2:4]) for amount, frames in holders(run)]
    caller = cpp("plugins(char**)", "relay")
    assert found == [
        ("2 MiB in 2 allocations", "other_relay at relay.c:6", caller),
        ("1 MiB in 1 allocation", "first_relay at relay.c:6", caller),
    ]


def test_a_file_that_was_rebuilt_lends_no_names(any_gpu, tmp_path):
    for name in ("first.so", "other.so"):
        shutil.copy(BUILT / name, tmp_path)
    run = profile(any_gpu, owners(any_gpu, "replaced", "./first.so", "first_relay", "other.so"))
    assert re.fullmatch(r"first\.so\+0x\w+", holders(run)[0][1][2])


def test_a_forked_child_closes_libraries_and_reports_nothing(any_gpu):
    run = profile(any_gpu, owners(any_gpu, "fork", BUILT / "first.so"))
    assert run["child"] == 0
    assert len(run.said("48 MiB in 3 allocations from")) == 1


def test_the_programs_descriptors_stay_its_own(any_gpu, tmp_path):
    (tmp_path / "own").write_text("the program's own")
    run = profile(any_gpu, owners(any_gpu, "descriptors"))
    assert (run["position"], run["stdin_is_pipe"]) == (0, 0)
    assert (tmp_path / "own").read_text() == "the program's own"
    assert cpp("use_and_take()", "use") in holders(run)[0][1]


def test_an_allocation_is_no_cancellation_point(any_gpu):
    assert profile(any_gpu, owners(any_gpu, "cancel-pending"))["allocated"] == 1


def test_a_wild_frame_pointer_ends_the_stack(any_gpu):
    ((amount, frames),) = holders(profile(any_gpu, owners(any_gpu, "wild-frames")))
    assert amount == "3 MiB in 3 allocations"
    assert frames[0] == cpp("model::take(unsigned long)", "take")


def test_an_openmp_region_has_its_name_and_line(any_gpu):
    ((_, frames),) = holders(profile(any_gpu, owners(any_gpu, "region")))
    assert frames[1] == cpp(".omp_outlined", "region")


def test_errno_and_dlerror_stay_the_programs(any_gpu):
    run = profile(any_gpu, owners(any_gpu, "errors"))
    assert run.facts == {"no_dlerror": 1, "errno": errno.EDOM, "own_dlerror": 1}


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["strip", "--strip-debug"], r"model::Layer<float>::grow\(unsigned long\) in copy\+0x\w+"),
        (["strip"], r"copy\+0x\w+"),
        (["objcopy", "-R", ".debug_aranges"], r"model::take.* at owners.cpp:\d+"),  # as clang does
    ],
)
def test_a_stripped_program_gives_what_it_has_and_no_server_is_asked(
    any_gpu, tmp_path, command, expected
):
    copy = Path(shutil.copy(owners(any_gpu)[0], tmp_path / "copy"))
    execute([*command, copy])
    server = {"DEBUGINFOD_URLS": f"file://{tmp_path}", "DEBUGINFOD_CACHE_PATH": tmp_path / "cache"}
    run = profile(any_gpu, [copy, "leak"], env=server)
    assert re.fullmatch(expected, holders(run)[0][1][0])
    assert not (tmp_path / "cache").exists()


def test_without_libdw_frames_are_offsets_that_addr2line_reads(any_gpu, tmp_path):
    run = profile(any_gpu, owners(any_gpu, "leak"), env=without("libdw.so.1", tmp_path))
    name, offset = holders(run)[0][1][0].split("+")
    assert place("owners.cpp", "take") in execute(["addr2line", "-e", BUILT / name, offset]).out
    assert len(run.said("install libdw.so.1")) == 1


def test_without_libunwind_there_is_one_warning(any_gpu, tmp_path):
    env = without("libunwind.so.8", tmp_path)
    run = profile(any_gpu, owners(any_gpu, "errors"), env=env, STATS="off")
    assert len(run.messages) == len(run.said("libunwind.so.8")) == 1
    assert run["no_dlerror"] == 1


@pytest.fixture(params=PYTHONS, ids=lambda path: path.parents[1].name)
def python(request, cuda):
    if not request.param.exists():
        pytest.skip(f"{request.param} is missing; scripts/setup installs it")

    def run(*arguments, **knobs):
        return holders(profile(cuda, [request.param, SOURCES / "owners.py", *arguments], **knobs))

    return run


TAKE, MAIN = py("take", "take"), py("<module>", "main")


def test_python_lines_are_named(python):
    tensor, thread, generator, locked, last = python("places")
    assert tensor == (
        "15 MiB in 3 allocations",
        [TAKE, py("__init__", "init"), py("places", "tensor"), MAIN],
    )
    assert thread[1] == [TAKE]
    assert generator[1] == [TAKE, py("batches", "generator"), py("places", "next"), MAIN]
    assert locked[1] == [TAKE, py("places", "locked"), MAIN]
    assert last[1] == [TAKE, py("places", "last"), MAIN]


def test_python_and_native_frames_are_in_order_and_glue_takes_no_depth(python):
    ((_, frames),) = python("through_c", BUILT / "first.so", STACKS=4)
    relay = "first_relay at relay.c:6"
    assert frames == [TAKE, py("inner", "inner"), relay, py("through_c", "outer")]


def test_code_objects_at_one_address_are_told_apart(python):
    assert [frames[1] for _, frames in python("cells")] == [
        f"<module> at cell:{line}" for line in (1, 2, 3)
    ]


def test_python_names_stay_text(python):
    raw, face, han, latin = (frames[1] for _, frames in python("names"))
    assert (latin, han) == ("<module> at größe:1", "<module> at 模型:1")
    assert face.startswith("<module> at 🙂")
    assert "\x1b" not in face
    assert raw.startswith("<module> at raw")


@pytest.mark.parametrize("depth", [8, 256])
def test_the_users_lines_alone_are_shown_under_a_deep_framework(python, depth):
    ((_, frames),) = python("framework", STACKS=depth)
    assert frames == [py("framework", "framework"), MAIN]


def test_a_thread_that_python_never_saw_has_native_frames(python):
    assert python("foreign_thread", BUILT / "workers.so")[0][1] == ["once at workers.c:7"]


def test_daemon_threads_allocate_while_the_interpreter_ends(python):
    assert TAKE in [frames[0] for _, frames in python("daemons", BUILT / "workers.so")]


def test_numba_in_a_thread_names_the_scripts_line(cuda):
    run = profile(cuda, [Path(sys.executable), SOURCES / "owners.py", "numba_thread"])
    ((amount, frames),) = holders(run)
    assert amount == "8 MiB in 1 allocation"
    assert frames == [py("load", "numba")]
