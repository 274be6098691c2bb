"""`vramshim report` on traces whose every event is known, on statistics, and on bad input."""

import json
import random
import re
import shutil
from collections import Counter

import pytest

import traces
from harness import CLI, GIB, MIB, execute, steps
from reports import Row, holders, part, pprof, pprof_top, report, rows
from stories import PINNED, Story


@pytest.fixture
def trace(tmp_path):
    story = Story().allocate("kept", 100 * MIB).allocate("early", 800 * MIB)
    story.refuse("greedy", 2 * GIB).free("early", 800 * MIB)
    story.allocate("late", 300 * MIB).allocate("staging", 3 * GIB, PINNED)
    story.refuse("unlucky", 10 * MIB, by_cap=False, not_ours=3 * GIB)
    story.allocate("after", MIB).free("late", 300 * MIB, traces.ABANDONMENT)
    return story.save(tmp_path / "job.trace")


def test_gives_each_moment_its_own_holders_and_keeps_pinned_memory_apart(trace):
    device, pinned = report(trace).out.split("== cuda pinned host memory ==")
    last, first = part(device, "Out of memory"), part(device, "First refusal")
    assert "the driver refused 10 MiB, the last of 2 refusals" in last
    assert "3 GiB of the device was other processes'" in last and "unlucky  job.py:7" in last
    assert "went on, and made 1 more allocation" in last
    assert "the cap refused 2 GiB" in first and "larger than the cap" in first
    assert holders(device, "Held at the failure") == {"late": "300 MiB", "kept": "100 MiB"}
    assert holders(device, "Held at the first") == {"early": "800 MiB", "kept": "100 MiB"}
    assert 'as under "Held at the first refusal"' in part(device, "Held at the peak")
    assert holders(device, "Leaked") == {"late": "300 MiB", "kept": "100 MiB", "after": "1 MiB"}
    assert "300 MiB in 1 allocation went with a context" in part(device, "Leaked")
    assert "staging" not in device
    assert holders(pinned, "Held at the peak") == {"staging": "3 GiB"}


@pytest.mark.parametrize("seed", range(3))
def test_pprof_shows_what_a_plain_count_of_random_events_does(tmp_path, seed):
    chance, story = random.Random(seed), Story()
    live, held, expected = [], Counter(), {"allocations": Counter(), "peak": Counter()}
    for _ in range(3000):
        site, size, action = f"f{chance.randrange(20)}", chance.randint(1, 999), chance.random()
        if action < 0.1:
            story.refuse(site, size)
            expected["failure"] = +held
        elif action < 0.55 or not live:
            story.allocate(site, size)
            live.append((site, size))
            held[site] += size
            expected["allocations"][site] += 1
            if sum(held.values()) > sum(expected["peak"].values()):
                expected["peak"] = +held
        else:
            site, size = live.pop(chance.randrange(len(live)))
            story.free(site, size)
            held[site] -= size
    expected |= {"leaked": +held, "pinned_peak": {"staging": MIB}}
    story.allocate("staging", MIB, PINNED)

    profile = tmp_path / "job.pb.gz"
    report(story.save(tmp_path / "job.trace"), "--pprof", profile)
    for sample_type, amounts in expected.items():
        by_line = {f"{site} job.py:7": amount for site, amount in amounts.items()}
        assert pprof_top(profile, sample_type) == by_line


def test_top_and_depth_bound_the_lists_and_lose_no_bytes(tmp_path):
    story = Story()
    for size in range(1, 9):
        story.allocate(f"f{size}", size * MIB)
    trace = story.save(tmp_path / "job.trace")
    assert rows(report(trace, "--top=1", "--depth", " 1").out, "Held at the peak") == [
        Row("8 MiB", 1, ["f8  job.py:7"]),
        Row("28 MiB", 7, ["7 more sites (see --top)"]),
    ]
    everything = rows(report("--top", "all", trace).out, "Held at the peak")
    assert [row.frames for row in everything] == [
        [f"f{size}  job.py:7", "main  job.py:1"] for size in range(8, 0, -1)
    ]


def test_sites_that_differ_only_below_the_depth_make_one_row_that_says_so(tmp_path):
    story = Story(main_allocates=True).allocate("one", MIB).allocate("two", 2 * MIB)
    trace = story.save(tmp_path / "job.trace")
    assert rows(report(trace, "--depth", "1").out, "Held at the peak") == [
        Row("3 MiB", 2, ["main  job.py:1", "several callers (see --depth)"])
    ]


def test_by_default_large_callers_get_a_row_each_however_deep_they_part(tmp_path):
    story = Story()
    for callers, size in {
        "d<e<f<weights": 20,
        "d<e<f<cache<keys": 35,
        "d<e<f<cache<values": 30,
        "d<e<f<cache<mask": 1,
        "d<e<f<small": 2,
        "d<tiny": 1,
    }.items():
        story.allocate(f"a<b<c<{callers}", size * MIB)
    # One large caller among small ones is no reason to split a row.
    story.allocate("x<y<z<most", 15 * MIB).allocate("x<y<z<least", MIB)
    trace = story.save(tmp_path / "job.trace")

    def listed(*flags):
        found = rows(report(trace, "--top=all", *flags).out, "Held at the peak")
        return [(row.size, " ".join(frame.split()[0] for frame in row.frames)) for row in found]

    assert listed() == [
        ("35 MiB", "a b c ... cache keys"),
        ("30 MiB", "a b c ... cache values"),
        ("20 MiB", "a b c ... weights"),
        ("16 MiB", "x y z several"),
        ("3 MiB", "a b c several"),
        ("1 MiB", "a b c ... cache"),
    ]
    assert listed("--depth=3") == [("89 MiB", "a b c several"), ("16 MiB", "x y z several")]


def test_the_timeline_of_a_long_trace_is_bounded_and_keeps_its_spikes(tmp_path):
    story, spikes = Story(), {1234: 700 * MIB + 1, 7777: 500 * MIB + 1, 9001: 600 * MIB + 1}
    for step in range(10_000):
        story.allocate("f", spikes.get(step, MIB)).free("f", spikes.get(step, MIB))
        story.refuse("f", GIB + step)
    page = report(story.save(tmp_path / "job.trace"), "--html", "-").out
    (memory,) = json.JSONDecoder().raw_decode(page, page.index('{"command":'))[0]["memories"]
    live = [sample[1] for sample in memory["timeline"]]
    assert 500 < len(live) <= 2000
    assert [size for size in live if size > MIB] == list(spikes.values())
    asked = [failure[1] - GIB for failure in memory["failures"]]
    assert len(asked) <= 200 and asked == sorted(set(asked)) and (asked[0], asked[-1]) == (0, 9999)


def test_merges_ranks_and_shows_the_one_that_was_refused(tmp_path):
    stories = [Story(rank).allocate("grid", size * MIB) for rank, size in enumerate([10, 30, 20])]
    stories[2].refuse("halo", GIB)
    paths = [story.save(tmp_path / f"{rank}.trace") for rank, story in enumerate(stories)]
    profile = tmp_path / "job.pb.gz"
    text = report(*paths, paths[0], "--pprof", profile).out
    assert "3 processes; the worst is rank 2" in text
    assert re.findall(r"^  rank (\d)", text, re.MULTILINE) == ["2", "1", "0"]
    assert holders(text, "Held at the failure") == {"grid": "20 MiB"}
    assert holders(text, "Held, each at its peak") == {"grid": "60 MiB"}
    assert report(*reversed(paths)).out == text
    assert pprof_top(profile, "peak", "-tagfocus=process=rank 1") == {"grid job.py:7": 30 * MIB}


@pytest.mark.parametrize(
    "end, cut, note",
    [(None, 0, "Never finished"), (None, 3, "Cut off"), (traces.STOPPED, 0, "Stopped")],
)
def test_a_trace_that_ends_early_is_read_and_its_memory_is_not_called_leaked(
    tmp_path, end, cut, note
):
    trace = Story().allocate("kept", MIB).allocate("last", MIB).save(tmp_path / "job.trace", end)
    trace.write_bytes(trace.read_bytes()[: -cut or None])
    text = report(trace).out
    assert str(trace) in part(text, f"Note: {note}")
    assert ("by _exit" in text) == (note == "Never finished")
    assert set(holders(text, "Held at the peak")) == ({"kept"} if cut else {"kept", "last"})
    assert "Not freed when the trace stopped" in text and "Leaked" not in text


@pytest.mark.parametrize(
    ("ranks", "seconds_apart", "is_noted"),
    [
        ((None, None), 0, False),
        ((None, None), 1, True),
        ((0, 1), 1, False),
        ((1, 1), 1, True),
        ((0, 1), 3600, True),
    ],
)
def test_says_when_it_adds_up_separate_runs(tmp_path, ranks, seconds_apart, is_noted):
    paths = [
        Story(rank, run_start=n * seconds_apart * 10**9).allocate("a", MIB).save(tmp_path / str(n))
        for n, rank in enumerate(ranks)
    ]
    assert ("Note: These traces come from more than one run" in report(*paths).out) == is_noted


def test_a_refusal_without_a_size_is_not_one_of_0_bytes(tmp_path):
    trace = Story().allocate("kept", MIB).refuse("load", 0, by_cap=False).save(tmp_path / "trace")
    text = report(trace).out
    assert "the driver refused memory for a module, a context" in part(text, "Out of memory")
    assert holders(text, "Held at the failure") == {"kept": "1 MiB"}


def test_says_when_there_are_no_stacks_or_no_events(tmp_path):
    text = report(Story().allocate(None, MIB).save(tmp_path / "bare.trace")).out
    assert "VRAMSHIM_STACKS" in part(text, "Note")
    assert rows(text, "Held at the peak") == [Row("1 MiB", 1, ["[no stack]"])]
    empty = Story().save(tmp_path / "empty.trace")
    assert "holds no allocation" in report(empty, "--html", "a", "--pprof", "b", cwd=tmp_path).out


def test_names_stay_text(tmp_path):
    name = "a\x1b[2J\nb{}%s"
    story = Story(name=name).allocate(name, MIB).refuse(name, GIB)
    trace, profile = story.save(tmp_path / name, end=None), tmp_path / "job.pb.gz"
    for text in report(trace, "--pprof", profile).out, pprof("-raw", profile):
        assert "\x1b" not in text and "\nb{" not in text
        assert r"a\x1b[2J\x0ab{}%s" in text


def test_writes_the_page_to_a_file_or_alone_to_the_standard_output(trace, tmp_path):
    page = tmp_path / "job.html"
    page.write_text("an older page" * 100_000)
    assert report(trace, "--html", page).out == report(trace).out
    assert "unlucky" in page.read_text()
    assert report(trace, "--html", "-").out == page.read_text()


@pytest.mark.parametrize(
    "words, message",
    [
        ("", "no file"),
        ("absent.trace", "cannot read 'absent.trace': No such file"),
        (".", "'.' is a folder"),
        ("job.trace notes.txt", "'notes.txt' is not a vramshim trace"),
        ("summary.txt", "end VRAMSHIM_STATS in .json"),
        ("unmatched.trace", "frees memory that it never allocated"),
        ("job.trace --top -1", "--top is '-1'"),
        ("job.trace --depth deep", "--depth is 'deep'"),
        ("job.trace --binaries absent", "'absent' is not a folder"),
        ("job.trace --html ./job.trace", "would overwrite './job.trace'"),
        ("job.trace --pprof link", "would overwrite 'link'"),
        ("--html unmatched.trace job.trace", "would overwrite 'unmatched.trace'"),
        ("--html job.trace", "would overwrite 'job.trace'"),
        ("--html stats.json job.trace", "would overwrite 'stats.json'"),
        ("notes.txt --html notes.txt", "would overwrite 'notes.txt'"),
        ("job.trace --html out --pprof ./out", "both name"),
        ("job.trace --html absent/out", "cannot write 'absent/out'"),
        ("job.trace --html /dev/full", "No space left"),
        ("stats.json --html out", "--html needs a trace"),
    ],
)
def test_bad_input_is_named_and_no_file_changes(trace, tmp_path, words, message):
    (tmp_path / "link").symlink_to(trace)
    (tmp_path / "notes.txt").write_text("some notes")
    (tmp_path / "summary.txt").write_text("vramshim[1]: cuda device 0\n")
    (tmp_path / "stats.json").write_text(json.dumps(statistics(0)))
    Story().free("nobody", MIB).save(tmp_path / "unmatched.trace")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run = report(*words.split(), cwd=tmp_path, code=2)
    assert message in run.err and run.out == ""
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def statistics(rank, peak=MIB, **changes):
    """With the fields that the first release wrote."""
    entry = {"api": "hip", "index": 0, "uuid": "", "name": "", "limit_bytes": None, "kinds": {}}
    for name in "live", "used", "cached", "reserved", "vendor_reserved", "abandoned":
        entry[f"{name}_bytes"] = MIB
    entry |= {f"peak_{name}_bytes": peak for name in ("live", "used", "reserved")}
    entry |= {"allocations": 5, "frees": 4, "cache_hits": 3, "refusals": 0}
    process = {"format": 1, "pid": 10, "host": "node", "rank": rank, "command": ["job"]}
    return process | {"devices": [entry], "pinned": []} | changes


def test_merges_statistics_and_says_which_ranks_wrote_none(tmp_path):
    for rank, peak in (0, 10), (1, 40), (5, 20):
        content = json.dumps(statistics(rank, peak * MIB, added_later=1))
        (tmp_path / f"{rank}.json").write_text(content, "utf-8-sig" if rank else "utf-8")
    text = report(*tmp_path.iterdir()).out
    assert "3 processes; the worst is rank 1" in text and "No file for rank 2-4." in text
    assert re.search(r"^  all 3 +70 MiB +70 MiB +0 +6 MiB +15 +9$", text, re.MULTILINE)
    assert "least 10 MiB, median 20 MiB, most 40 MiB" in text


@pytest.mark.parametrize(
    "content, message",
    [
        (json.dumps(statistics(0))[:50], "is not whole JSON"),
        ('{"a":' + "[" * 200_000, "is not whole JSON"),
        ('{"traceEvents": []}', "is JSON, but not vramshim's statistics"),
        (json.dumps(statistics(0, format=2)), "is in format 2"),
        (json.dumps(statistics(0, devices=[3])), 'is damaged: "api"'),
        (json.dumps(statistics(0, peak=-1)), 'is damaged: "peak_used_bytes"'),
    ],
    ids=["cut", "deep", "foreign", "newer", "no entry", "negative"],
)
def test_bad_statistics_are_named(tmp_path, content, message):
    (tmp_path / "stats.json").write_text(content)
    assert f"'stats.json' {message}" in report("stats.json", cwd=tmp_path, code=2).err


def test_finds_the_worst_rank_of_a_job_under_the_real_mpirun(any_gpu):
    mpirun = shutil.which("mpirun") or pytest.skip("mpirun is not installed")
    words = [mpirun, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
    for size in 100, 2000, 300:
        words += ["-n", "1", CLI, "run", "--pool", "blocks", "--"]
        words += [*any_gpu.argv(steps(f"alloc a {50 * MIB}", f"alloc b {size * MIB}")), ":"]
    environment = any_gpu.environment(LIMIT="1GiB", STATS="job.json", TRACE="job.trace")
    execute(words[:-1], environment | {"TMPDIR": any_gpu.folder}, any_gpu.folder)
    for pattern in "job*.json", "job*.trace":
        text = report(*any_gpu.folder.glob(pattern)).out
        assert "3 processes; the worst is rank 1" in text
        table = re.findall(r"^  rank (\d) .* device 0 +(\d+) MiB", text, re.MULTILINE)
        assert table == [("1", "50"), ("2", "350"), ("0", "150")]
