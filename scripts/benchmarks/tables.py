"""Results as Markdown."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from gpu_check.report import table

from .features import FRAMES
from .measure import OUT_OF_MEMORY, OUT_OF_TIME, SMALL_DEVICES, TIGHT_CAP, Figures
from .plan import ALLOCATORS, MIB
from .results import Results
from .targets import TARGETS

HOST_ONLY = (
    "Measured over a do-nothing driver: host cost only, which says nothing of a GPU's speed."
)
UNSETTLED = "† Its warm-up ran out of time, so the steady state may be slower."


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def _hits(figures: Figures) -> str:
    return f"{figures['cold']:.1f} / {figures['warm']:.1f}"


def _growth(figures: Figures) -> str:
    return f"{figures['growth'] / 1024:,.0f} KiB in {figures['operations'] / 1e6:.0f} million"


GRIDS: dict[str, tuple[str, Callable[[Figures], str]]] = {
    "time": ("Nanoseconds per operation", lambda figures: _number(figures["ns"])),
    "instructions": ("Own instructions per operation", lambda figures: f"{figures['each']:,.0f}"),
    "hits": ("Hits in percent, cold / warm, with no cap", _hits),
    "memory": ("Host bytes per live block", lambda figures: f"{figures['each']:,.0f}"),
    "growth": ("Growth of host memory over many operations", _growth),
    "programs": ("Whole programs: microseconds per pass", lambda figures: _number(figures["us"])),
}

# By measure: its heading, and the title and format of each figure.
FEATURE_TABLES = {
    "full": (
        "Warm hits in percent on a small device, in multiples of the native peak",
        {
            f"{factor} {key}": (f"{factor}x, {title}", ".1f")
            for factor in SMALL_DEVICES
            for key, title in (("none", "no cap"), ("capped", "cap of 95%"))
        },
    ),
    "profiling": (
        f"Stacks of {FRAMES} frames and the trace: added to an allocation and its free",
        {
            "stacks": ("Stacks, ns", ",.0f"),
            "trace": ("Trace, ns", ",.0f"),
            "both": ("Both, ns", ",.0f"),
            "instructions": ("Both, instructions", ",.0f"),
            "off": ("Off, instructions", ",.0f"),
        },
    ),
    "trace-size": ("Size of a trace", {"each": ("Bytes per allocation or free", ".1f")}),
    "report": (
        "`vramshim report --html`, and `vramshim diff` of two such traces",
        {
            "events": ("Events", ",.0f"),
            "seconds": ("Seconds", ".1f"),
            "memory_mb": ("Memory, MB", ",.0f"),
            "page_mb": ("Page, MB", ".2f"),
            "diff_seconds": ("Diff, seconds", ".1f"),
            "diff_memory_mb": ("Diff, MB", ",.0f"),
        },
    ),
    "tensors": (
        "A PyTorch tensor's allocation and free, on the simulated device",
        {
            "alone": ("Alone, ns", ",.0f"),
            "history": ("Added by `_record_memory_history()`", ",.0f"),
            "recorded": ("Added by `vramshim record`", ",.0f"),
            "off": ("Our instructions when not recording", ",.0f"),
        },
    ),
    "check": (
        "Calls that `vramshim check` adds to an allocation and its free, or to a launch",
        {
            "transfers": ("Copies, fills and stream waits", ".1f"),
            "device_waits": ("Waits for the device", ".1f"),
            "events": ("Event calls", ".1f"),
        },
    ),
    "group": (
        "A hit in a group, against a process alone",
        {"time": ("Time", ".2f"), "instructions": ("Instructions", ".2f")},
    ),
}


def _grid(results: Results, measure: str, show: Callable[[Figures], str]) -> str:
    def cell(figures: Figures | None) -> str:
        if figures is None:
            return ""
        if error := figures.get("error"):
            return error if error in (OUT_OF_MEMORY, OUT_OF_TIME) else "failed"
        return show(figures) + ("" if figures.get("settled", 1) else " †")

    rows = results.figures[measure]
    columns = [a for a in ALLOCATORS if any(a.name in row for row in rows.values())]
    cells = {name: {a.title: cell(row.get(a.name)) for a in columns} for name, row in rows.items()}
    text = table("Workload", cells)
    return f"{text}\n\n{UNSETTLED}" if "†" in text else text


def _caps(results: Results) -> str:
    def show(value: float | None, form: str) -> str:
        return "" if value is None else form.format(value)

    rows = {}
    for name, row in results.figures["caps"].items():
        for allocator, figures in row.items():
            peak, held = (
                figures.get("native_peak"),
                results.get("hits", name, allocator, "peak_bytes"),
            )
            model = results.model_hits.get(name) if allocator == "default" else None
            rows[name if allocator == "default" else f"{name}, {allocator}"] = {
                "Native peak, MiB": show(peak and peak / MIB, "{:,.0f}"),
                "Held with no cap": show(held and peak and held / peak, "{:.2f}x"),
                f"Warm hits under {TIGHT_CAP}x": show(figures.get("warm"), "{:.1f}%") or "failed",
                "The model's": show(model, "{:.1f}%"),
                "Smallest cap": show(figures.get("smallest"), "{:.3f}x") or "failed",
            }
    return table("Workload", rows)


def _bystander(results: Results) -> str:
    rows = {}
    for name, row in results.figures["bystander"].items():
        figures = row["default"]
        rows[name] = {
            f"{key.title()} the shim": _number(figures[key]) if key in figures else "failed"
            for key in ("without", "with")
        }
    return table("Action", rows)


def _columns(results: Results, measure: str, columns: Mapping[str, tuple[str, str]]) -> str:
    rows = {}
    for name, row in results.figures[measure].items():
        figures = next(iter(row.values()))
        missing = "failed" if "error" in figures else ""
        rows[name] = {
            title: format(figures[key], form) if key in figures else missing
            for key, (title, form) in columns.items()
        }
    return table("Workload", rows)


def targets(host: Results | None, gpu: Results | None, only_measured: bool = False) -> str:
    rows = {}
    for target in TARGETS:
        figure, verdict = target.judge(gpu if target.needs_gpu else host)
        if verdict or not only_measured:
            rows[target.title] = {"Target": target.goal, "Figure (worst case)": figure, "": verdict}
    return table("What", rows) if rows else "No target was measured."


def about(results: Results) -> str:
    lines = [f"- {key}: {value}" for key, value in results.about.items()]
    lines += [f"- Left out: {name}: {why.splitlines()[0]}" for name, why in results.absent.items()]
    return "\n".join(lines)


def details(results: Results) -> str:
    sections = {
        title: _grid(results, name, show)
        for name, (title, show) in GRIDS.items()
        if name in results.figures
    }
    if "instructions" in results.figures:
        sections["Driver calls per operation"] = _grid(
            results, "instructions", lambda figures: f"{figures['calls']:.1f}"
        )
    if "caps" in results.figures:
        sections["Under a cap, in multiples of the native peak"] = _caps(results)
    if "bystander" in results.figures:
        sections["A process that uses no GPU: nanoseconds"] = _bystander(results)
    for name, (title, columns) in FEATURE_TABLES.items():
        if name in results.figures:
            sections[title] = _columns(results, name, columns)
    parts = [about(results), *([] if results.on_gpu else [HOST_ONLY])]
    return "\n\n".join(parts + [f"### {title}\n\n{text}" for title, text in sections.items()])


def summary(results: Results) -> str:
    """One run on its own: the tables, then the targets that it measured."""
    host, gpu = (None, results) if results.on_gpu else (results, None)
    return f"{details(results)}\n\n### Targets\n\n{targets(host, gpu, only_measured=True)}"
