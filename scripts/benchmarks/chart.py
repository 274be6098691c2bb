"""One bar chart: time per operation of the shim and the peers."""

from __future__ import annotations

from html import escape

from .results import Results

# Colours that stay apart for colour-blind readers. A peer is shown in its faster configuration.
SERIES = {
    "vramshim": ("#0072b2", ["default"]),
    "RMM": ("#e69f00", ["rmm"]),
    "CUB": ("#999999", ["cub2", "cub8"]),
}
WIDTH, LEFT, RIGHT, TOP, BAR, GAP = 720, 130, 60, 84, 14, 14


def _text(x: float, y: float, words: str, more: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}"{more}>{escape(words)}</text>'


def _box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x}" y="{y}" width="{width:.1f}" height="{BAR - 2}" fill="{colour}"/>'


def chart(results: Results) -> str | None:
    """The traces, or the pairs if there are none. None if neither was timed."""
    names = results.workloads("time", "trace/") or results.workloads("time", "pair/")
    groups = {
        name: {
            label: min(times)
            for label, (_, allocators) in SERIES.items()
            if (times := list(filter(None, (results.get("time", name, a) for a in allocators))))
        }
        for name in names
    }
    longest = max((ns for bars in groups.values() for ns in bars.values()), default=0)
    if not longest:
        return None

    title = "Nanoseconds per allocation or free, warm (shorter is faster)"
    where = "On a GPU" if results.on_gpu else "Host cost only, over a do-nothing driver"
    parts = [_text(12, 24, title, ' font-size="15" font-weight="bold"'), _text(12, 43, where)]
    for i, (label, (colour, _)) in enumerate(SERIES.items()):
        legend = f"{label} {results.about.get(label, '')}".strip()
        parts += [_box(LEFT + 140 * i, 57, 12, colour), _text(LEFT + 140 * i + 18, 67, legend)]
    y = TOP
    for name, bars in groups.items():
        middle = y + BAR * len(bars) / 2 + 3
        parts.append(_text(LEFT - 8, middle, name.removeprefix("trace/"), ' text-anchor="end"'))
        for label, ns in bars.items():
            width = (WIDTH - LEFT - RIGHT) * ns / longest
            parts.append(_box(LEFT, y, width, SERIES[label][0]))
            parts.append(_text(LEFT + width + 5, y + 10, f"{ns:,.0f}"))
            y += BAR
        y += GAP
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
        f'viewBox="0 0 {WIDTH} {y}" font-family="sans-serif" font-size="12" fill="#222">'
    )
    background = f'<rect width="{WIDTH}" height="{y}" fill="#fff"/>'
    return "\n".join([head, f"<title>{title}</title>", background, *parts, "</svg>\n"])
