"""Random call sequences give the same transcript without and with the shim."""

import json
import re
import sys

import pytest

from harness import BUILD, ROOT, SHIM, execute

sys.path.append(str(ROOT / "tests/differential"))
import compare  # noqa: E402

FOLDER = BUILD / "tests/differential"


def differential(gpu, library=SHIM, **options):
    env = compare.simulator_environment(gpu.name, BUILD)
    return compare.Tester(FOLDER / f"differential-{gpu.name}", library, env, **options)


def assert_equal(tester, seeds, calls, modes):
    reports = [report for seed in seeds for report in tester.check(seed, calls, modes)]
    assert not reports, "\n".join(reports)
    assert tester.compared >= len(seeds) * calls * len(modes)


def test_random_calls_give_the_native_answers(gpu):
    seeds = range(1, 5 if gpu.api == "cuda" else 2)
    assert_equal(differential(gpu), seeds, 6000, {"default": compare.MODES["default"]})


def test_each_mode_changes_only_what_it_gives_up(gpu):
    # HIP takes most of a second to start, and again after a reset.
    names = compare.MODES if gpu.api == "cuda" else ["off", "high-cap", "fast", "check", "spill"]
    tester = differential(gpu, avoids=[] if gpu.api == "cuda" else ["resets"])
    assert_equal(tester, [11], 3000, {name: compare.MODES[name] for name in names})


def test_captures_meet_spilled_blocks_as_they_would_a_larger_device(gpu):
    # Few calls in a thousand allocate or free such a block during a capture.
    seeds, calls = ([1006, 1009], 2300) if gpu.api == "cuda" else ([1010], 3200)
    assert_equal(differential(gpu), seeds, calls, {"spill": compare.MODES["spill"]})


def test_a_trim_reaches_the_quarantine_before_a_reset_that_would_lose_its_blocks(hip):
    check, fast = compare.MODES["check"], compare.MODES["fast"]
    both = compare.Mode({**check.knobs, **fast.knobs}, fast.avoids)
    assert_equal(differential(hip), [2002], 5100, {"both": both})


def test_the_checker_reports_only_the_testers_bad_frees(gpu):
    command = [FOLDER / f"differential-{gpu.name}", 5, 3000, "full-device", "resets"]
    run = gpu.shimmed(command, CHECK="on")
    assert run.said("double free") and not run.said("overrun") and not run.said("write after free")


def test_an_impossible_size_fails_alike_in_our_stream_ordered_pool(hip6):
    tester, mode = differential(hip6), compare.MODES["async-pool"]
    native = tester.run(tester.arguments(20, 300, mode))
    assert re.search(r"hipMallocAsync bytes=\d{16} .* -> 2 ", "\n".join(native.lines))
    assert_equal(tester, [20], 300, {"async-pool": mode})


@pytest.mark.parametrize(
    ("name", "topic"),
    [
        ("cap", "full-device"),
        ("cap", "totals"),
        ("spill", "placement"),
        ("arena", "marks"),
        ("arena", "captured-frees"),
        ("async-pool", "vendor-pool"),
    ],
)
def test_a_difference_is_found_and_reported_with_its_seed(cuda, name, topic):
    mode = compare.MODES[name]
    strict = compare.Mode(mode.knobs, tuple(set(mode.avoids) - {topic}))
    (report,) = differential(cuda).check(7, 3000, {name: strict})
    assert report.startswith(f"seed 7, mode {name}")
    assert re.search(r"native: (\d+) .*\n +shim: +\1 ", report), report


def test_a_shim_that_was_not_loaded_fails(cuda, tmp_path):
    tester = differential(cuda, tmp_path / "missing.so")
    (report,) = tester.check(1, 100, {"default": compare.MODES["default"]})
    assert "the shim saw none of its calls" in report


def test_the_sequences_reach_the_cache_and_the_error_paths(cuda):
    run = cuda.shimmed([FOLDER / "differential-cuda", 1, 10000])
    for device in json.loads(run.report_path.read_text())["devices"]:
        assert device["cache_hits"] > 50 and device["driver_frees"] > 0
    for pattern in [
        r"cuMemFree stale-plain#\d+\+0 .* -> 1",
        r"cuMemAlloc bytes=1\d{9} .* -> 2",
        r"cuMemAlloc .* -> 900 capture-\w+=2",
        r"thread=2 device=1 reset -> 0",
        r"wrong-bytes=0",
    ]:
        assert re.search(pattern, run.out), pattern
    assert not re.search(r"(wrong-bytes|overlaps|misaligned|unfinished)=[^0]", run.out)


def test_the_command_counts_what_it_compared(cuda):
    script = ROOT / "tests/differential/compare.py"
    options = ["--build", BUILD, "--calls", 200, "--seeds", 2, "--mode", "off"]
    run = execute([sys.executable, script, "cuda", *options])
    assert re.fullmatch(r"2 of 2 runs equal, with \d{3} calls\n", run.out)


def test_each_topic_that_a_mode_avoids_is_documented():
    text = (ROOT / "docs/differences.md").read_text()
    topics = {topic for mode in compare.MODES.values() for topic in mode.avoids}
    assert [topic for topic in topics if f"`{topic}`" not in text] == []
