"""scripts/bench: that it runs, counts and judges rightly. Nothing here asserts a speed."""

import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from benchmarks import callgrind, page, tables
from benchmarks.results import Results
from gpu_check.bench import run_benchmark
from gpu_check.checks import Checks
from gpu_check.report import Report
from gpu_check.runner import Runner
from harness import BUILD, MIB, ROOT, SHIM, execute

# One worker builds the harness for all.
pytestmark = pytest.mark.xdist_group("bench")

OUTPUT = BUILD / "tests/bench/output"
# 100 MiB, freed, then 30 + 30 MiB: too unlike to share a block. The peak is 100 MiB.
TRACE = f"# a comment\na 1 {100 * MIB} 0\nf 1 0\na 2 {30 * MIB} 0\na 3 {30 * MIB} 7\nf 2 0\n"
MODEL = "| Trace | Warm, cap 1.05x native |\n|---|---|\n| tiny | 12.5% |\n"


@pytest.fixture
def bench(cuda, tmp_path):
    (tmp_path / "tiny.trace").write_text(TRACE)
    (tmp_path / "README.md").write_text(MODEL)

    def run(options, library=SHIM, code=0):
        # -S hides the site packages: it must need only the standard library.
        command = [Path(sys.executable), "-S", ROOT / "scripts/bench", "--quick", "--no-setup"]
        command += ["--library", library, "--output", OUTPUT, "--traces", tmp_path]
        (OUTPUT / "results.json").unlink(missing_ok=True)
        done = execute([*command, *options.split()], {}, code=code, timeout=300)
        return done.err if code else Results.load(OUTPUT / "results.json")

    return run


def test_every_kind_of_workload_runs_and_fills_the_page(bench, tmp_path):
    copy = Path(shutil.copy(ROOT / "docs/performance.md", tmp_path))
    kinds = "pair/1GiB,random/1k,threads/2,handoff/2,streams,growing,batches,trace"
    results = bench(f"-m time,bystander -a default,all-ordered -w {kinds} --update-docs {copy}")
    assert len(results.workloads("time")) == 8
    for workload in results.workloads("time"):
        assert results.get("time", workload, "default") > 0
        assert results.get("time", workload, "all-ordered") > 0
    for action in ("start", "dlsym/handle", "dlsym/default"):
        assert results.get("bystander", action, "default", "with") > 0
    assert "| trace/tiny |" in copy.read_text() and "host cost only" in copy.read_text()
    assert "tiny" in ElementTree.parse(copy.with_suffix(".svg")).getroot().itertext()


def test_the_driver_counts_hits_and_peaks(bench):
    results = bench("-m hits,caps,full -a default,off -w trace")
    hits = results.figures["hits"]["trace/tiny"]
    assert hits["off"] == {"cold": 0, "warm": 0, "peak_bytes": 100 * MIB}
    assert hits["default"] == {"cold": 0, "warm": 100, "peak_bytes": 160 * MIB}
    caps = results.figures["caps"]["trace/tiny"]["default"]
    assert caps == {"native_peak": 100 * MIB, "warm": 0, "smallest": 1}
    # All three blocks take 160 MiB.
    full = results.figures["full"]["trace/tiny"]["default"]
    assert full == {"1.25 none": 0, "1.25 capped": 0, "1.8 none": 100, "1.8 capped": 100}
    assert results.model_hits == {"trace/tiny": 12.5}


def test_instructions_leave_out_the_loop_and_the_driver(bench):
    if not shutil.which("valgrind"):
        pytest.skip("valgrind is not installed")
    results = bench("-m instructions -a default -w pair/4KiB,query/foreign")
    # Each operation asks for the current context, and each free waits.
    assert results.get("instructions", "pair/4KiB", "default", "calls") == 1.5
    assert results.get("instructions", "query/foreign", "default", "calls") == 1
    profile = (OUTPUT / "host/callgrind/default.pair-4KiB").read_text()
    counts = callgrind.instructions_by_object(profile)
    assert f"totals: {sum(counts.values())}\n" in profile
    assert min(counts["bench"], counts["libcuda.so.1"]) > 0
    figures = results.figures["instructions"]["pair/4KiB"]["default"]
    assert figures["each"] == pytest.approx(counts["libvramshim.so"] / figures["operations"], abs=1)


def test_host_memory_is_measured(bench):
    results = bench("-m memory,growth -w random/1k,random/100k")
    # No record can be smaller than an address and a size.
    assert 16 <= results.get("memory", "random/100k", "default") < 4096
    assert results.get("growth", "random/1k", "default", "operations") >= 1e6


def test_the_profilers_and_a_groups_costs_are_measured(bench):
    groups = set(Path("/dev/shm").glob("vramshim.*.bench-*"))
    results = bench("-m profiling,trace-size,report,group")
    assert results.get("profiling", "sites/1", "default", "both") is not None
    # No record is smaller than its type, length, five fields and check.
    assert 9 <= results.get("trace-size", "sites/5000", "default", "each") <= 32
    assert results.get("group", "pair/4KiB", "default", "time") > 0
    page_bytes = (OUTPUT / "host/report.html").stat().st_size
    assert results.get("report", "sites/5000", "default", "page_mb") == page_bytes / 1e6
    assert "sites.cpp" in (OUTPUT / "host/report.txt").read_text()
    assert "as before" in (OUTPUT / "host/diff.txt").read_text()
    # A short run must not pass for one of 10 million events.
    assert "not measured" in row(tables.targets(results, None), "Report on")
    assert not list(OUTPUT.glob("host/*.vramtrace"))
    assert set(Path("/dev/shm").glob("vramshim.*.bench-*")) <= groups
    if shutil.which("valgrind"):
        assert results.get("profiling", "sites/1", "default", "instructions") > 0
        assert results.get("profiling", "sites/1", "default", "off") == 0


def test_a_tensors_cost_is_measured_beside_pytorchs_own_recorder(bench):
    results = bench("-m tensors")
    if why := results.absent.get("tensors"):
        pytest.skip(why)
    assert results.get("tensors", "nine modules", "default", "alone") > 0
    assert "x (nine modules)" in row(tables.targets(results, None), "A recorded tensor")


def test_the_checkers_calls_are_counted(bench):
    figures = {name: row["default"] for name, row in bench("-m check").figures["check"].items()}
    assert figures["launch"] == {"transfers": 0, "device_waits": 0, "events": 0}
    # No block can do with less than writing its guard and reading it.
    assert figures["plain/4KiB"]["transfers"] >= 2 and figures["plain/4KiB"]["device_waits"] == 0


def test_bad_input_gives_no_figures(bench, tmp_path):
    assert "tcmalloc is none of" in bench("-a tcmalloc", code=2)
    assert "cannot be preloaded" in bench("-m hits -w trace", tmp_path / "README.md", code=1)
    (tmp_path / "tiny.trace").write_text("a 1 256 0\nf 2 0\n")
    assert "bad line 2" in bench("-m hits -w trace", code=1)


def test_gpu_check_takes_in_the_tables(cuda, tmp_path, monkeypatch):
    for name, value in cuda.environment().items():
        monkeypatch.setenv(name, str(value))
    report = Report(tmp_path / "result.md", {"simulated": "yes"}, ["native"])
    (tmp_path / "bench").symlink_to(OUTPUT)  # so that the harness is compiled once
    OUTPUT.mkdir(parents=True, exist_ok=True)
    options = "--quick -m time -a async-pool,native-async -w pair/4KiB,pair/2MiB,streams"
    run_benchmark(Checks(Runner(SHIM, tmp_path, 300), report, 1, 0), options.split())
    text = report.path.read_text()
    assert not report.failures, text
    assert "| Workload | ASYNC=pool | cudaMallocAsync |" in text and "GPU: simulated" in text
    times = json.loads((tmp_path / "result.bench.json").read_text())["figures"]["time"]
    assert [len(row) for row in times.values()] == [2, 2, 2]


def timed(on_gpu, rows):
    results = Results(on_gpu)
    for workload, row in rows.items():
        for allocator, ns in row.items():
            results.add("time", workload, allocator, {"ns": ns} if ns else {"error": "crashed"})
    return results


def row(text, title):
    return next(line for line in text.splitlines() if line.startswith(f"| {title}"))


def test_a_target_is_judged_by_its_worst_case_against_the_faster_peer():
    def verdict(second):
        first = {"default": 10, "rmm": 30, "cub2": 90}
        results = timed(False, {"trace/a": first, "trace/b": second})
        return row(tables.targets(results, None), "Warm traces").split(" | ", 2)[2]

    assert verdict({"default": 10, "rmm": 90, "cub8": 20}) == "2.00x (b) | met |"
    assert verdict({"default": 10, "rmm": 90, "cub8": 19}) == "1.90x (b) | **missed** on 1 of 2 |"
    assert verdict({"default": None, "rmm": 90}) == "3.00x (a) | only 1 of 2 measured |"


def test_runs_with_and_without_a_gpu_keep_each_others_rows(tmp_path):
    copy = tmp_path / "page.md"
    parts = (f"<!-- begin {name} -->\n<!-- end {name} -->\n" for name in ("targets", "host", "gpu"))
    copy.write_text("Kept.\n".join(parts))
    host = timed(False, {"threads/1": {"default": 30}, "threads/2": {"default": 20}})
    page.update(copy, host)
    assert "not measured" in row(copy.read_text(), "GPU: pairs of 2 MiB")
    page.update(copy, timed(True, {"pair/2MiB": {"default": 10, "native": 500}}))
    assert "1.50x | **missed**" in row(copy.read_text(), "Throughput")
    page.update(copy, host)
    assert "50.0x" in row(copy.read_text(), "GPU: pairs of 2 MiB")
    assert copy.read_text().count("Kept.") == 2
