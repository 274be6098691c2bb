"""`vramshim diff`, on traces whose every event is known and on a program that is rebuilt."""

import shlex

import pytest

import traces
from harness import CLI, MIB, build_c
from reports import changes, diff, report
from stories import PINNED, Story


def run_of(path, sites, rank=None):
    story = Story(rank)
    for site, size in sites.items():
        story.allocate(site, size * MIB)
    path.parent.mkdir(exist_ok=True)
    return story.save(path)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"f@1": 9, "f@2": 5}, {"f@11": 9, "f@12": 5}, []),
        ({"f@1": 9, "f@2": 5}, {"f@1": 5, "f@2": 9}, []),
        ({"f@1": 9, "f@2": 5}, {"f@1": 3, "f@2": 9, "f@3": 5}, [("+3", "f  job.py:1")]),
        (
            {"f@1": 9, "f@2": 5},
            {"f@5": 18, "f@6": 10},
            [("+9", "f  job.py:5"), ("+5", "f  job.py:6")],
        ),
        ({"f": 1, "g": 20}, {"f": 8, "h": 2}, [("-20", "g"), ("+7", "f"), ("+2", "h")]),
        ({"a<b<caller": 4}, {"a<b<renamed<more": 6}, [("+2", "a")]),
        (
            {"f@1": 100, "f@2": 40, "f@3": 10},
            {"f@1": 10, "f@2": 100, "f@3": 40, "f@4": 25},
            [("+15", "f  job.py:4"), ("+10", "f  job.py:1")],
        ),
        (
            {"f@1": 100, "f@2": 40, "f@3": 10},
            {"f@1": 30, "f@2": 100, "f@3": 60, "f@4": 10},
            [("+30", "f  job.py:1"), ("+20", "f  job.py:3")],
        ),
    ],
    ids=["moved", "swapped", "inserted", "doubled", "largest first", "new callers", "twin", "both"],
)
def test_sites_are_matched_across_edits(tmp_path, old, new, expected):
    found = changes(diff(run_of(tmp_path / "old", old), run_of(tmp_path / "new", new)).out)
    whole = [frame if "job.py" in frame else f"{frame}  job.py:7" for _, frame in expected]
    assert found == [(f"{change} MiB", frame) for (change, _), frame in zip(expected, whole)]


def test_owners_behind_one_wrapper_are_told_apart(tmp_path):
    old = run_of(tmp_path / "old", {"a<b<c<d<e<f<weights": 5, "a<b<c<d<e<f<cache": 5})
    new = run_of(tmp_path / "new", {"a<b<c<d<e<f<weights": 6, "a<b<c<d<e<f<cache": 50})
    first, second = diff(old, new).out.split("+1 MiB")
    assert "from cache" in first and "from weights" in second


def test_a_rebuilt_program_is_compared_without_its_old_binary(cuda):
    def record(name, padding, cache_mib):
        source = f"""#include <stddef.h>{padding}
            int cuInit(), cuDevicePrimaryCtxRetain(), cuCtxSetCurrent(), cuMemAlloc_v2();
            void take(size_t mib) {{ void* p; cuMemAlloc_v2(&p, mib << 20); }}
            void load(void) {{ take(8); }}
            void remember(void) {{ take({cache_mib}); }}
            int main(void) {{
              void* context;
              cuInit(0), cuDevicePrimaryCtxRetain(&context, 0), cuCtxSetCurrent(context);
              load(), remember();
            }}"""
        program = build_c(cuda.folder / "app", source, "-g", cuda.simulator)
        cuda.native([CLI, "record", "-o", name, "--", program])

    record("old", "", 2)
    record("new", "\nint added(int x) { return x * 3; }\n", 6)
    text = diff("old", "new", cwd=cuda.folder).out
    ((change, frame),) = changes(text)
    assert change == "+4 MiB" and frame.startswith("take ") and frame.endswith(">:5")
    assert "from remember" in text and "Note" not in text
    assert "10 MiB to 14 MiB (+4 MiB, +40.0%)" in text


@pytest.mark.parametrize(
    ("limit", "code"), [("10MiB", 0), ("9.9M", 3), ("0", 3), ("10%", 0), ("9.5 %", 3), ("150%", 0)]
)
def test_an_increase_past_the_limit_gives_status_3_and_the_sites_that_rose(tmp_path, limit, code):
    old = run_of(tmp_path / "old", {"f": 50, "g": 50})
    run = diff(
        old, run_of(tmp_path / "new", {"f": 80, "g": 30}), "--max-increase", limit, code=code
    )
    assert changes(run.err) == ([("+30 MiB", "f  job.py:7")] if code else [])


def test_no_limit_is_confirmed_for_a_run_that_died_or_was_not_recorded_to_its_end(tmp_path):
    run_of(tmp_path / "old", {"f": 50})
    Story().allocate("f", MIB).refuse("f", 2000 * MIB).save(tmp_path / "died")
    Story().allocate("f", MIB).save(tmp_path / "stopped", traces.STOPPED)
    for name, why in ("died", "ran out of memory"), ("stopped", "ends before its program did"):
        assert f"'{name}' {why}" in diff("old", name, "--max-increase=0", cwd=tmp_path, code=3).err
        assert f"'{name}' {why}" in report(name, "--max-peak=1GiB", cwd=tmp_path, code=3).err


def test_suppressed_sites_and_pinned_memory_do_not_count_as_an_increase(tmp_path):
    (tmp_path / "known").write_text("known\n")
    story = Story().allocate("f", MIB).allocate("known", 9 * MIB).allocate("stage", MIB, PINNED)
    old, new = run_of(tmp_path / "old", {"f": 1}), story.save(tmp_path / "new")
    text = diff(old, new, "--max-increase=0", "--suppress", tmp_path / "known").out
    assert "+9 MiB  suppressed" in text
    assert changes(text.split("pinned host memory")[1]) == [("+1 MiB", "stage  job.py:7")]


def test_a_folder_stands_for_the_traces_of_a_job(tmp_path):
    for rank in range(3):
        run_of(tmp_path / f"old/{rank}.trace", {"f": 10}, rank)
        run_of(tmp_path / f"new/{rank}.trace", {"f": 10 + rank}, rank)
    assert changes(diff("old", "new", cwd=tmp_path).out) == [("+3 MiB", "f  job.py:7")]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("old", "NEW is required"),
        ("old absent", "cannot read 'absent'"),
        ("old .", "has no file named *.trace"),
        ("old stats.json", "diff needs traces"),
        ("old old --max-increase lots", "--max-increase 'lots' is not valid"),
        ("old old --max-increase=-5%", "--max-increase '-5%' is not valid"),
        ("old old --html old", "would overwrite 'old'"),
    ],
)
def test_bad_input_is_named(tmp_path, words, message):
    run_of(tmp_path / "old", {"f": 1})
    (tmp_path / "stats.json").write_text("{}")
    assert message in diff(*shlex.split(words), cwd=tmp_path, code=2).err
