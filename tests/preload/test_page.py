"""The page of `vramshim report --html`, in a real browser."""

import os
import re
import shutil

import pytest

import traces
from browser import Browser
from harness import BUILD, CLI, MIB, execute, steps
from reports import diff, report
from stories import Story

HOSTILE = (
    b"</script><script>alert(1)</script><!--<script><img src=x onerror=alert(2)>"
    b"\"'`${alert(3)}\\&amp;@script@ \x1b[31m\n\xff\xc2\x9b \xe2\x80\xa8 \xe2\x9c\x93"
)
HOSTILE_AS_SHOWN = (
    "</script><script>alert(1)</script><!--<script><img src=x onerror=alert(2)>"
    "\"'`${alert(3)}\\&amp;@script@ \\x1b[31m\\x0a\\xff\\x9b \u2028 \u2713"
)


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed; scripts/setup installs it on Debian")
    launched = Browser(tmp_path_factory.mktemp("chromium"))
    yield launched
    launched.close()


@pytest.fixture
def page(chromium):
    """No page may raise an error, break its own policy, open a dialog or fetch anything."""
    yield chromium
    faults = ("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")
    assert chromium.reported(*faults) == []
    assert len(chromium.reported("Network.requestWillBeSent")) == 1


@pytest.fixture
def sample(tmp_path):
    """Writes the page of a profile that tests/page/sample_page.cpp makes up."""

    def write(*arguments):
        path = tmp_path / "sample.html"
        path.write_text(execute([BUILD / "tests/page/sample_page", *arguments]).out, "utf-8")
        return path

    return write


def figures(page):
    return dict(zip(page.texts("#figures dt"), page.texts("#figures dt + dd")))


def frames(page):
    """The flame graph: each function's share of its width, in percent."""
    found = page.each(".frame", "[e.ariaLabel, 100 * e.offsetWidth / e.parentNode.offsetWidth]")
    return {label.split()[0]: round(share) for label, share in found}


def site_names(page):
    return page.texts("#sites summary bdi:first-child")


def test_a_recorded_run_shows_its_peak_cap_refusal_and_leak(page, any_gpu, tmp_path):
    sizes = {"kept": 24, "brief": 32, "refused": 16}
    script = steps([f"alloc {name} {size * MIB}" for name, size in sizes.items()], "free brief")
    any_gpu.shimmed(script, TRACE="run.trace", STACKS="on", LIMIT="64MiB")
    execute([CLI, "report", "--html", "run.html", "run.trace"], cwd=tmp_path)
    page.open(tmp_path / "run.html")
    expected = {"Peak": "56 MiB", "Cap": "64 MiB", "Refusals": "1", "At exit": "24 MiB"}
    assert figures(page) == expected | {"Allocations": "2"}
    assert re.search("asked for 16 MiB .* with 56 MiB live. The cap", page.texts("#failure")[0])
    assert frames(page)["allocate"] == 100
    assert any(text.startswith("allocate steps.c:") for text in page.texts(".frame"))


def test_a_refusal_without_a_size_is_not_one_of_0_bytes(page, tmp_path):
    start = [(traces.PROCESS, 1, 0, 0, 0, "", 0), (traces.DEVICE, "cuda", 1, "", "", 64 * MIB)]
    (tmp_path / "trace").write_bytes(traces.encode(*start, (traces.REFUSAL, 0, 0, 0, 0, 0, 0, 0)))
    execute([CLI, "report", "--html", "run.html", "trace"], cwd=tmp_path)
    page.open(tmp_path / "run.html")
    assert "asked for memory for a module, a context or a graph at" in page.texts("#failure")[0]


def test_the_timeline_draws_use_against_the_cap_and_marks_the_refusal(page, sample):
    page.open(sample(1, 4))
    edges = "(({x, y, width, height}) => ({x, y, width, height}))(e.getBBox())"
    (live,), (cap,), (refusal,) = (
        page.each(f"#timeline .{name}", edges) for name in ("live", "cap", "refusal")
    )
    cap_height = live["y"] + live["height"] - cap["y"]
    assert live["height"] / cap_height == pytest.approx(10 / 11, abs=0.01)
    refused_at = (refusal["x"] + refusal["width"] / 2 - live["x"]) / live["width"]
    assert refused_at == pytest.approx(2 / 3, abs=0.01)
    page.hover("#timeline")
    assert re.fullmatch(r"At 1\.4\d* s \(\d\d:\d0:01\)", page.texts("#tip div")[0])
    assert re.fullmatch(r"7\.\d+ MiB live, 3\d\d\.?\d* KiB cached", page.texts("#tip div")[1])


def test_the_flame_graph_zooms_and_tells_what_is_under_the_mouse(page, sample):
    page.open(sample(1, 4))
    callers = {"all": 100, "main": 100}
    whole = callers | {"even": 60, "odd": 40, "site1": 10, "site2": 20, "site3": 30, "site4": 40}
    assert frames(page) == whole
    page.hover(".frame", "site3")
    assert page.texts("#tip div")[:3] == [
        "site3",
        "3 MiB in 1 allocation, 30.0%",
        "/src/part3.cpp:10",
    ]
    page.click(".frame", "even")
    assert frames(page) == callers | {"even": 100, "site4": 67, "site2": 33}
    page.press("Escape")
    assert frames(page) == whole
    page.click("#moments button", "At exit")
    assert frames(page) == callers | {"odd": 100, "site3": 75, "site1": 25}


def test_the_table_sorts_by_value_filters_and_opens_a_stack(page, sample):
    page.open(sample(1, 12))
    rising = [f"site{number}" for number in range(1, 13)]
    assert site_names(page) == rising[::-1]
    page.click("#sites th button", "Allocations")
    assert site_names(page) == rising
    page.click("#sites th button", "Allocations")
    assert site_names(page) == rising[::-1]
    page.click("#sites th button", "Site")
    assert site_names(page) == rising
    page.click("#filter")
    page.call("Input.insertText", text=" EVEN")
    assert site_names(page) == rising[1::2]
    page.click("#sites summary", "site2")
    page.await_match("#sites li")
    assert page.texts("#sites li") == [
        "site2 /src/part2.cpp:10",
        "even main.cpp:7",
        "main main.cpp:7",
    ]


def test_ranks_are_shown_one_by_one_and_summed(page, sample):
    page.open(sample(3, 4))
    assert (figures(page)["Refusals"], figures(page)["Peak"]) == ("1", "10 MiB")
    page.click("#memories td", "rank 2")
    assert "rank 2" in page.texts("#subject")[0]
    assert (figures(page)["Refusals"], page.texts("#failure")) == ("0", [""])
    page.click("#memories td", "All 3 devices")
    assert figures(page)["Peak"] == "30 MiB"
    assert len(page.texts("#timeline .one-of-many")) == 3


def test_sites_behind_one_wrapper_are_told_apart_by_their_callers(page, any_gpu):
    program = BUILD / f"tests/profiling/owners-{any_gpu.name}"
    any_gpu.native([CLI, "record", "--limit", "1G", "-o", "t", "--", program, "refuse"])
    execute([CLI, "report", "t", "--html", "t.html"], cwd=any_gpu.folder)
    page.open(any_gpu.folder / "t.html")
    callers = {re.search(r" from .*Layer<(\w+)>", row)[1] for row in page.texts("#sites summary")}
    assert callers >= {"float", "char", "short"}
    assert "Layer<double>" in page.texts("#failure")[0]


def two_halves(path, rank=None):
    """`early` holds 30 MiB in the first half of 10 s, and `late` 10 MiB in the second."""
    story = Story(rank).allocate("kept", 10 * MIB).allocate("early", 30 * MIB)
    story.wait(5).free("early", 30 * MIB).wait(0.5).allocate("late", 10 * MIB)
    return story.wait(4.5).free("late", 10 * MIB).save(path)


def test_the_timeline_has_a_band_for_each_site(page, tmp_path):
    report(two_halves(tmp_path / "t"), "--html", tmp_path / "t.html")
    page.open(tmp_path / "t.html")
    assert page.texts("#colours span") == ["early job.py:7", "kept job.py:7", "late job.py:7"]
    colours = page.each("#colours span", "getComputedStyle(e, '::before').backgroundColor")

    def sites_from_the_bottom(share):
        found = page.evaluate(f"""{{
            const box = document.querySelector("#timeline .live").getBoundingClientRect();
            [0.1, 0.4, 0.9].map((height) => getComputedStyle(document.elementFromPoint(
                box.x + {share} * box.width, box.bottom - height * box.height)).fill);
        }}""")
        return [colours.index(colour) if colour in colours else None for colour in found]

    assert sites_from_the_bottom(0.25) == [0, 0, 1]
    assert sites_from_the_bottom(0.75) == [1, 2, None]


def test_the_flame_graph_and_the_table_follow_a_dragged_range(page, tmp_path):
    report(two_halves(tmp_path / "t"), "--html", tmp_path / "t.html")
    page.open(tmp_path / "t.html")
    whole = {"all": 100, "main": 100, "early": 75, "kept": 25}
    assert (frames(page), site_names(page)) == (whole, ["early", "kept", "late"])
    page.drag("#timeline", 0.9, 0.7)
    assert re.match(r"From 6\.\d+ s \(.*\) to 9\.\d+ s", page.texts("#range")[0])
    assert frames(page) == {"all": 100, "main": 100, "kept": 50, "late": 50}
    assert sorted(site_names(page)) == ["kept", "late"]
    page.click("#timeline")
    assert frames(page) == whole


def test_each_rank_has_its_colour_and_their_sum_follows_a_range_too(page, tmp_path):
    ranks = [two_halves(tmp_path / str(rank), rank) for rank in range(3)]
    report(*ranks, "--html", tmp_path / "t.html")
    page.open(tmp_path / "t.html")
    page.click("#memories td", "All 3 devices")
    strokes = page.each("#timeline .one-of-many", "getComputedStyle(e).stroke")
    assert len(set(strokes)) == 3
    assert page.each("#colours span", "getComputedStyle(e, '::before').backgroundColor") == strokes
    assert [text[:6] for text in page.texts("#colours span")] == ["rank 0", "rank 1", "rank 2"]
    page.drag("#timeline", 0.7, 0.9)
    assert page.texts(".frame")[0] == "all (60 MiB)"


def test_a_comparison_is_drawn_with_bars_and_its_names_stay_text(page, tmp_path):
    name = "<img src=x>&amp;"
    old = Story(name=name).allocate("f", 10 * MIB).allocate("gone", 20 * MIB).save(tmp_path / "old")
    new = Story(name=name).allocate("f", 40 * MIB).save(tmp_path / "new")
    diff(old, new, "--html", tmp_path / "d.html")
    page.open(tmp_path / "d.html")
    assert page.texts(".change") == ["+30 MiB", "-20 MiB"]
    widths = page.each(".bars div", "e.offsetWidth")
    assert [round(4 * width / max(widths)) for width in widths] == [1, 4, 2, 0]
    assert page.texts(".site div")[0] == f"f  {name}.py:7"


def test_names_stay_text(page, sample):
    page.open(sample(2, 2, os.fsdecode(HOSTILE)))
    page.click("#sites summary")
    page.await_match("#sites li")
    page.hover(".frame:last-child")
    for selector in ("#command", "#notes li", "#failure bdi", "#sites li bdi", "#tip div"):
        assert page.texts(selector)[0].startswith(HOSTILE_AS_SHOWN), selector
    assert f"{HOSTILE_AS_SHOWN}GPU" in page.texts("#subject bdi")
    assert f"{HOSTILE_AS_SHOWN}node" in page.texts("#memories td")
    assert len(page.texts("script, img")) == 2


def test_the_policy_stops_a_script_that_got_in_all_the_same(chromium, sample):
    path = sample(1, 1)
    intruder = "<script>document.title = 'ran'</script></body>"
    path.write_text(path.read_text("utf-8").replace("</body>", intruder), "utf-8")
    chromium.open(path)
    assert chromium.evaluate("document.title") == "vramshim: app"


def test_a_program_that_asked_for_nothing(page, sample):
    page.open(sample(0, 0))
    assert page.texts("#subject") == ["The program asked for no GPU memory."]


def test_small_sites_are_folded_and_the_totals_stay_true(page, sample):
    page.open(sample(200, 200))
    assert figures(page)["Peak"] == "19.63 GiB"
    assert page.texts(".frame")[0] == "all (19.63 GiB)"
    names = site_names(page)
    rest = f"{200 - (len(names) - 1)} smaller sites"
    assert f"({rest})" in names
    assert page.texts("#folded") == [f"{rest} folded into one row"]
    assert {"site200", "site1"} <= set(names), "the largest, and the one that allocates most often"


@pytest.mark.parametrize(
    ("ranks", "sites", "name"), [(1, 5000, "<" * 2000), (600, 50, "")], ids=["names", "ranks"]
)
def test_the_page_stays_under_10_mb(sample, ranks, sites, name):
    path = sample(ranks, sites, name)
    assert 100_000 < path.stat().st_size < 10_000_000
    assert ("Only the worst 512 of 600 devices" in path.read_text("utf-8")) == (ranks == 600)
