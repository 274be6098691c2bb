"""Rewrites the generated parts of docs/performance.md."""

from __future__ import annotations

import re
from pathlib import Path

from . import tables
from .chart import chart
from .results import Results


def replace_part(text: str, name: str, body: str) -> str:
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    pattern = re.compile(f"{begin}.*?{end}", re.DOTALL)
    if not pattern.search(text):
        raise ValueError(f"the page has no {begin} ... {end}")
    return pattern.sub(lambda _: f"{begin}\n\n{body}\n\n{end}", text)


def update(page: Path, results: Results) -> None:
    """A run on a GPU leaves the host's rows as they are, and the other way round."""
    host, gpu = (None, results) if results.on_gpu else (results, None)
    text = replace_part(page.read_text(), "gpu" if gpu else "host", tables.details(results))
    rows = tables.targets(host, gpu).splitlines()
    old = {line.split("|")[1]: line for line in text.splitlines() if line.startswith("| ")}
    for i, row in enumerate(rows[2:], 2):
        title = row.split("|")[1]
        if title.startswith(" GPU") != results.on_gpu:
            rows[i] = old.get(title, row)
    page.write_text(replace_part(text, "targets", "\n".join(rows)))
    if host and (picture := chart(host)):
        page.with_suffix(".svg").write_text(picture)
