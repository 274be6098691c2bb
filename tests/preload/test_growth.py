"""Time in a report: what grew, ranges, pipes, and the limits that fail a build."""

import gzip
import random
import re
import shlex

import pytest

import traces
from harness import CLI, GIB, KIB, MIB, execute
from reports import holders, part, report, report_json, rows
from stories import Story


def service(path, each_step, steps=300, start=0):
    """A step each second, with a slowly loaded model and scratch memory of varying size."""
    story, chance = Story(run_start=start), random.Random(1)
    for _ in range(20):
        story.wait(1).allocate("load", 5 * MIB)
    story.refuse("probe", 2 * GIB).allocate("probe", 2 * GIB).free(
        "probe", 2 * GIB
    )  # tells the cap
    for step in range(steps):
        scratch = chance.randint(1, 50) * MIB
        story.wait(1).allocate("scratch", scratch)
        each_step(story, step)
        story.free("scratch", scratch)
    return story.save(path)


def test_a_slow_leak_is_named_with_its_rate_and_the_time_of_the_end(tmp_path):
    def leak(story, step):
        story.allocate("leak", 100 * KIB)
        for _ in range(300 if step == 299 else 0):
            story.free("leak", 100 * KIB)

    trace = service(tmp_path / "t", leak)
    assert holders(report(trace).out, "Grew") == {"leak": "5.859 MiB"}
    (memory,) = report_json(trace)["memories"]
    room = GIB - (100 + 50) * MIB - 300 * 100 * KIB
    assert memory["full_at_seconds"] == pytest.approx(320 + room / (100 * KIB), rel=0.01)
    assert re.search(r"cap of 1 GiB is reached at 2 h \d+ min \(", part(report(trace).out, "Grew"))


@pytest.mark.parametrize("first", [150, 170, 210, 250, 275])
def test_a_leak_that_begins_late_is_found(tmp_path, first):
    trace = service(tmp_path / "t", lambda story, step: step < first or story.allocate("leak", MIB))
    (memory,) = report_json(trace)["memories"]
    assert set(holders(report(trace).out, "Grew")) == {"leak"}
    assert memory["total"]["growth_bytes_per_minute"] == pytest.approx(60 * MIB, rel=0.3)


def test_a_leak_that_ends_in_a_refusal_is_growth_however_long_the_program_takes_to_die(tmp_path):
    story = Story()
    for _ in range(100):
        story.wait(0.1).allocate("leak", MIB)
    story.refuse("leak", GIB).wait(60).free("leak", MIB)
    assert set(holders(report(story.save(tmp_path / "t")).out, "Grew")) == {"leak"}


def test_going_on_with_a_smaller_batch_is_a_recovery_even_if_the_job_is_killed_later(tmp_path):
    story = Story().refuse("batch", 1200 * MIB).allocate("batch", 600 * MIB)
    for _ in range(20):
        story.allocate("step", MIB)
    assert "Out of memory" not in report(story.save(tmp_path / "t", None)).out


def bounded_cache(story, step):
    if step >= 200:
        story.free("cache", MIB)
    story.allocate("cache", MIB)


def cache_that_fills_ever_more_slowly(story, step):
    for _ in range(int(200 * (1 - 0.98 ** (step + 1))) - int(200 * (1 - 0.98**step))):
        story.allocate("cache", MIB)


def one_step_up(story, step):
    if step == 270:
        story.allocate("once", 100 * MIB)


def sawtooth(story, step):
    story.allocate("batch", MIB)
    for _ in range(70 if step % 70 == 69 else 0):
        story.free("batch", MIB)


def sawtooth_that_ends_rising(story, step):
    story.allocate("batch", MIB)
    for _ in range(101 if step % 101 == 100 else 0):
        story.free("batch", MIB)


@pytest.mark.parametrize(
    "each_step",
    [
        bounded_cache,
        cache_that_fills_ever_more_slowly,
        one_step_up,
        sawtooth,
        sawtooth_that_ends_rising,
    ],
)
def test_warm_up_and_bounded_holdings_are_not_growth(tmp_path, each_step):
    assert "Grew" not in report(service(tmp_path / "t", each_step)).out


@pytest.mark.parametrize(("quiet", "later_steps"), [(100, 1), (0, 500)])
def test_a_slow_load_is_not_growth_however_the_work_goes_on(tmp_path, quiet, later_steps):
    story = Story()
    for _ in range(50):
        story.wait(0.1).allocate("load", MIB)
    for _ in range(later_steps):
        story.allocate("work", MIB).wait(quiet).free("work", MIB)
    assert "Grew" not in report(story.save(tmp_path / "t")).out


def test_a_leak_after_a_long_idle_start_or_in_one_growing_buffer_is_found(tmp_path):
    story = Story().allocate("load", MIB).wait(100).allocate("buffer", MIB)
    for step in range(1, 200):
        story.wait(0.1).allocate("buffer", (step + 1) * MIB).free("buffer", step * MIB)
    assert set(holders(report(story.save(tmp_path / "t")).out, "Grew")) == {"buffer"}


@pytest.fixture
def trace(tmp_path):
    story = Story(run_start=1_800_000_000 * 10**9)  # at 08:00:00 UTC
    story.allocate("kept", 10 * MIB).wait(5).allocate("early", 500 * MIB).refuse("early", GIB)
    story.wait(3).free("early", 500 * MIB).wait(52).allocate("middle", 100 * MIB)
    story.wait(70).allocate("late", 200 * MIB).wait(3600).free("late", 200 * MIB)
    story.records.append((traces.EXIT, 0, 0))
    return story.save(tmp_path / "t")


@pytest.mark.parametrize(
    ("start", "end"),
    [("10s", "2min"), ("10 S", "1 min 60 s"), ("0.25m", "'0.03h'"), ("9:00:10", "09:02")],
)
def test_a_range_has_its_own_peak_and_holders_and_clock_times(trace, start, end):
    text = execute([CLI, "report", trace, "--from", start, "--to", end], {"TZ": "CET-1"}).out
    assert "Peak at 60.0 s (09:01:00): 110 MiB live" in text
    assert holders(text, "Held at the peak") == {"middle": "100 MiB", "kept": "10 MiB"}
    assert "Held at the end of the range: 110 MiB" in text
    assert not re.search("early|late|refus|Leaked", text)


def test_a_range_with_no_event_shows_what_was_held_then(trace):
    assert set(holders(report(trace, "--from=6s", "--to=7s").out, "Held at the peak")) == {
        "kept",
        "early",
    }
    assert "Held at the peak: 310 MiB" in report(trace, "--from=1h").out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--from 10", "--from '10' is not valid: give a time"),
        ("--to=-1s", "--to '-1s' is not valid"),
        ("--to 25:00", "--to '25:00' is not valid"),
        ("--from ''", "--from '' is not valid"),
        ("--from 2min --to 10s", "--to '10s' is not after --from '2min'"),
        ("--from 5h", "--from '5h' is after the end of the trace, at 1 h 2 min"),
        ("--max-peak big", "--max-peak 'big' is not valid"),
        ("--max-leak 5%", "--max-leak '5%' is not valid"),
        ("--suppress absent", "'absent' cannot be read: No such file"),
        ("--suppress .", "'.' cannot be read: Is a directory"),
        ("--suppress t", "'t' is not a list of patterns"),
        ("--suppress /dev/zero", "'/dev/zero' is not a list of patterns"),
        ("--suppress all", "'all' has '*' on line 3, which would match every site"),
        ("--suppress good --html good", "would overwrite 'good'"),
        ("--json --perfetto -", "both go to the standard output"),
        ("--perfetto t", "would overwrite 't'"),
    ],
)
def test_a_bad_range_limit_or_pattern_file_is_named(trace, words, message):
    (trace.parent / "all").write_text("kept\r\n\r\n*\r\n")
    (trace.parent / "good").write_text("kept")
    run = report("t", *shlex.split(words), cwd=trace.parent, code=2)
    assert message in run.err and run.out == ""


@pytest.mark.parametrize("way", ["gzip -dc t.gz | {} -", "{} <(gzip -dc t.gz)", "{} /dev/stdin <t"])
def test_a_trace_is_read_from_a_pipe(tmp_path, way):
    trace = service(tmp_path / "t", bounded_cache, steps=5000)
    (tmp_path / "t.gz").write_bytes(gzip.compress(trace.read_bytes()))
    piped = execute(["bash", "-c", way.format(f"{CLI} report")], cwd=tmp_path)
    assert piped.out == report(trace).out


@pytest.mark.parametrize(
    ("flags", "blamed"),
    [
        ("--max-peak=510MiB --max-leak=110MiB", None),
        ("--max-peak=509MiB", ["early", "kept"]),
        ("--max-leak=0", ["middle", "kept"]),
        ("--max-peak=200MiB --from=10s --to=2min", None),
    ],
)
def test_a_limit_that_is_passed_gives_status_3_and_the_sites_to_blame(trace, flags, blamed):
    run = report(trace, *flags.split(), code=3 if blamed else 0)
    assert "Held at the peak" in run.out
    assert (list(holders(run.err, "To blame")) if run.err else None) == blamed


@pytest.mark.parametrize(
    "content",
    [
        b"middle",
        b"# known\r\n\r\n  leak:mid*le  # since March\r\n",
        '\ufeff"middle"\u00a0\n'.encode(),
        "^middle$\r\n".encode("utf-16"),
        b"job.py:70\rmiddle",
    ],
)
def test_a_suppressed_site_is_no_leak_in_any_form_that_an_editor_saves(trace, content):
    (trace.parent / "known").write_bytes(content)
    text = report(trace, "--suppress", trace.parent / "known", "--max-leak=10MiB").out
    assert holders(text, "Leaked") == {"kept": "10 MiB"}
    assert "Suppressed: 100 MiB in 1 allocation" in text
    assert ("match nothing: job.py:70." in text) == (b"70" in content)


def test_a_pattern_with_a_line_matches_only_that_line_and_hides_growth_too(tmp_path):
    def leak(story, _):
        story.allocate("one@1", KIB).allocate("twelve@12", KIB)

    (tmp_path / "known").write_text("one\njob.py:2")
    text = report(service(tmp_path / "t", leak), "--suppress", tmp_path / "known").out
    assert [row.frames[0] for row in rows(text, "Grew")] == ["twelve  job.py:12"]


def test_the_json_has_what_the_text_has_and_its_manual_names_every_field(trace, request):
    found = report_json(trace)
    (memory,), (process,) = found["memories"], found["processes"]

    def by_function(figure):
        innermost = (found["sites"][use["site"]]["frames"][0] for use in memory["sites"])
        named = zip((found["frames"][frame]["function"] for frame in innermost), memory["sites"])
        return {name: use[figure]["bytes"] // MIB for name, use in named if figure in use}

    assert by_function("at_peak") == by_function("at_last_refusal") == {"early": 500, "kept": 10}
    assert by_function("leaked") == {"middle": 100, "kept": 10}
    assert (memory["last_refusal"]["asked_bytes"], memory["peak"]["live_bytes"]) == (GIB, 510 * MIB)
    assert (found["format"], process["started_at"], round(process["seconds"])) == (1, 1.8e9, 3730)

    def fields(value):
        children = value.values() if isinstance(value, dict) else value
        nested = (fields(child) for child in children if isinstance(child, dict | list))
        return set(value if isinstance(value, dict) else ()).union(*nested)

    manual = (request.config.rootpath / "docs/report-json.md").read_text()
    assert fields(found) <= set(re.findall(r"`(\w+)`", manual))
