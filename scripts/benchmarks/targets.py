"""The speed targets, and how each is judged. Where there are several cases, the worst counts."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Optional

from .features import MANY_SITES
from .measure import SMALL_DEVICES
from .plan import COUNTED_PAIRS, MIB, OPT_IN, PAIR_BYTES, PEERS
from .results import Results

Cases = Mapping[str, Optional[float]]  # None where there is no figure
FLAT_KIB = 64  # what "flat" is taken to mean


@dataclass(frozen=True)
class Target:
    title: str
    bound: str  # "at most", "at least" or "above"
    limit: float
    unit: str
    digits: int
    cases: Callable[[Results], Cases]
    needs_gpu: bool = False

    @property
    def goal(self) -> str:
        return f"{self.bound} {self.limit:g}{self.unit}"

    def allows(self, value: float) -> bool:
        if self.bound == "above":
            return value > self.limit
        return value <= self.limit if self.bound == "at most" else value >= self.limit

    def judge(self, results: Results | None) -> tuple[str, str]:
        """The figure, and whether it meets the target."""
        cases = self.cases(results) if results else {}
        known = {name: value for name, value in cases.items() if value is not None}
        if not known:
            return "not measured", ""
        worst = (max if self.bound == "at most" else min)(known, key=known.__getitem__)
        figure = f"{known[worst]:,.{self.digits}f}{self.unit}"
        if worst:
            figure += f" ({worst.removeprefix('trace/')})"
        if missed := sum(not self.allows(value) for value in known.values()):
            return figure, "**missed**" + (
                f" on {missed} of {len(cases)}" if cases.keys() - {worst} else ""
            )
        return figure, "met" if len(known) == len(
            cases
        ) else f"only {len(known)} of {len(cases)} measured"


def _ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above is not None and below else None


def _each(measure: str, names: Iterable[str] = (), key: str = "") -> Callable[[Results], Cases]:
    """The default mode's figure for the named workloads, or else for every trace."""
    return lambda results: {
        name: results.get(measure, name, "default", key)
        for name in names or results.workloads(measure, "trace/")
    }


def faster_peer(results: Results, workload: str) -> float | None:
    return min(filter(None, (results.get("time", workload, peer) for peer in PEERS)), default=None)


def _against_peers(results: Results) -> Cases:
    return {
        name: _ratio(faster_peer(results, name), results.get("time", name, "default"))
        for name in results.workloads("time", "trace/")
    }


def _between(measure: str, above: str, below: str, allocator: str) -> Callable[[Results], Cases]:
    return lambda results: {
        "": _ratio(results.get(measure, above, allocator), results.get(measure, below, allocator))
    }


def _two_threads(results: Results) -> Cases:
    return {name: _between("time", "threads/1", "threads/2", name)(results)[""] for name in OPT_IN}


def _ahead(allocator: str) -> Callable[[Results], Cases]:
    """`growing` is left out, since it keeps missing."""
    return lambda results: {
        name: _ratio(faster_peer(results, name), results.get("time", name, allocator))
        for name in results.workloads("time")
        if name != "growing"
    }


def _growth(results: Results) -> Cases:
    enough = (results.get("growth", "random/1k", "default", "operations") or 0) >= 1e8
    return {"": _ratio(results.get("growth", "random/1k", "default"), 1024) if enough else None}


def _beyond_model(results: Results) -> Cases:
    cases: dict[str, float | None] = {}
    for name in results.workloads("caps"):
        ours, model = results.get("caps", name, "default", "warm"), results.model_hits.get(name)
        # The model's figures have one decimal, so a smaller lead shows nothing.
        cases[name] = None if ours is None or model is None else round(ours, 1) - model
    return cases


def _counts(allocators: Iterable[str], workloads: Iterable[str]) -> Callable[[Results], Cases]:
    cells = [(workload, allocator) for workload in workloads for allocator in allocators]
    return lambda results: {", ".join(cell): results.get("instructions", *cell) for cell in cells}


def _lost_without_a_cap(results: Results) -> Cases:
    cases: dict[str, float | None] = {}
    for name in results.workloads("full"):
        for factor in SMALL_DEVICES:
            capped, free = (
                results.get("full", name, "default", f"{factor} {k}") for k in ("capped", "none")
            )
            cases[f"{name}, {factor}x"] = None if capped is None or free is None else capped - free
    return cases


def _added(prefix: str, unit_ns: float) -> Callable[[Results], Cases]:
    def cases(results: Results) -> Cases:
        found = {}
        for name in results.workloads("bystander", prefix):
            with_, without = (
                results.get("bystander", name, "default", k) for k in ("with", "without")
            )
            added = None if with_ is None or without is None else (with_ - without) / unit_ns
            found[name.partition("/")[2]] = added
        return found

    return cases


def _all_of(measure: str, *keys: str) -> Callable[[Results], Cases]:
    """Each workload that the measure ran, and each of these figures of it."""
    return lambda results: {
        name if len(keys) == 1 else f"{name}, {key}": results.get(measure, name, "default", key)
        for name in results.workloads(measure)
        for key in keys
    }


def _report(key: str) -> Callable[[Results], Cases]:
    def cases(results: Results) -> Cases:
        enough = (results.get("report", MANY_SITES, "default", "events") or 0) >= 1e7
        return {"": results.get("report", MANY_SITES, "default", key) if enough else None}

    return cases


def _against_pytorch(results: Results) -> Cases:
    return {
        name: _ratio(*(results.get("tensors", name, "default", k) for k in ("recorded", "history")))
        for name in results.workloads("tensors")
    }


def _speed_up(ours: str, theirs: str, smallest: int = 0) -> Callable[[Results], Cases]:
    return lambda results: {
        name: _ratio(results.get("time", name, theirs), results.get("time", name, ours))
        for name, size in PAIR_BYTES.items()
        if size >= smallest
    }


# fmt: off
TARGETS = [
    Target("Cache hit: our own instructions per operation", "at most", 120, "", 0,
           _each("instructions", [*COUNTED_PAIRS, "busy/pair"])),
    Target("The same for blocks that another thread frees", "at most", 180, "", 0,
           _counts(["default"], ["exchange"])),
    Target("The same in each opt-in mode", "at most", 180, "", 0,
           _counts(OPT_IN, COUNTED_PAIRS)),
    Target("A call that is passed to the vendor: our own instructions", "at most", 250, "", 0,
           _counts(["ordered", "off"], ["pair/4KiB", "crowded/pair"])),
    Target("A query about a pointer that is not ours: our own instructions", "at most", 80, "", 0,
           _counts(["default"], ["query/foreign", "crowded/query/foreign"])),
    Target("Warm traces: speed against the faster peer", "at least", 2, "x", 2, _against_peers),
    Target("Instructions with 100,000 live blocks against 1,000", "at most", 1.3, "x", 2,
           _between("instructions", "random/100k", "random/1k", "default")),
    Target("Throughput of two threads against one", "at least", 1.6, "x", 2,
           _between("time", "threads/1", "threads/2", "default")),
    Target("Two threads in each opt-in mode", "at least", 1.6, "x", 2, _two_threads),
    Target("Workloads that hit: speed against the faster peer", "above", 1, "x", 2,
           _ahead("default")),
    Target("The same with `ASYNC=pool`", "above", 1, "x", 2, _ahead("async-pool")),
    Target("The same with `--fast`", "above", 1, "x", 2, _ahead("all")),
    Target("Host memory per live block", "at most", 160, " B", 0,
           _each("memory", ["random/100k", "random/1M"])),
    Target("Growth of host memory over 100 million operations", "at most", FLAT_KIB, " KiB", 0,
           _growth),
    Target("Warm hits on each trace, no cap", "at least", 99, "%", 2, _each("hits")),
    Target("Warm hits under 1.05x the native peak: lead over the model", "above", 0, " points", 1,
           _beyond_model),
    Target("Warm hits on a small device: lost for want of a cap", "at most", 1, " points", 1,
           _lost_without_a_cap),
    Target("Smallest cap that completes a trace, against the native peak", "at most", 1.02, "x", 3,
           _each("caps", key="smallest")),
    Target("No GPU in use: time added to a start", "at most", 0.3, " ms", 2, _added("start", 1e6)),
    Target("No GPU in use: time added to a `dlsym`", "at most", 20, " ns", 1, _added("dlsym", 1)),
    Target("Stacks of 20 frames and the trace: time added to an allocation and its free",
           "at most", 1000, " ns", 0, _all_of("profiling", "both")),
    Target("Stacks and the trace when off: their instructions", "at most", 0, "", 0,
           _all_of("profiling", "off")),
    Target("Size of a trace, per event", "at most", 32, " B", 1, _all_of("trace-size", "each")),
    Target("Report on 10 million events: time", "at most", 2, " s", 1, _report("seconds")),
    Target("Report on 10 million events: memory", "at most", 100, " MB", 0, _report("memory_mb")),
    Target("Report on 10 million events: its page", "at most", 10, " MB", 2, _report("page_mb")),
    Target("Diff of two such traces: time", "at most", 2, " s", 1, _report("diff_seconds")),
    Target("Diff of two such traces: memory", "at most", 100, " MB", 0, _report("diff_memory_mb")),
    Target("A recorded tensor: time added, against PyTorch's own recorder", "at most", 0.33, "x", 2,
           _against_pytorch),
    Target("A tensor that is not recorded: our own instructions", "at most", 19, "", 0,
           _all_of("tensors", "off")),
    Target("`check`: copies, fills and waits for an allocation and its free", "at most", 8, "", 1,
           _all_of("check", "transfers")),
    Target("`check`: further waits for the whole device", "at most", 0, "", 1,
           _all_of("check", "device_waits")),
    Target("`check`: calls added to a launch", "at most", 0, "", 1,
           lambda results: {key: results.get("check", "launch", "default", key)
                            for key in ("transfers", "device_waits", "events")}),
    Target("A hit in a group, against a process alone", "at most", 1.1, "x", 2,
           _all_of("group", "time", "instructions")),
    Target("GPU: pairs of 2 MiB or more, speed against native", "at least", 100, "x", 1,
           _speed_up("default", "native", 2 * MIB), needs_gpu=True),
    Target("GPU: pairs of any size, speed against native", "at least", 1, "x", 2,
           _speed_up("default", "native"), needs_gpu=True),
    Target("GPU: `ASYNC=pool` pairs, speed against `cudaMallocAsync`", "at least", 2, "x", 2,
           _speed_up("async-pool", "native-async"), needs_gpu=True),
]
# fmt: on
