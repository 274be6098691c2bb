"""Everything that one run found, as it is written to JSON."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .measure import Figures

# Where a measure keeps its main figure.
KEYS = {
    "time": "ns",
    "instructions": "each",
    "hits": "warm",
    "memory": "each",
    "growth": "growth",
    "programs": "us",
}


@dataclass
class Results:
    on_gpu: bool
    about: dict[str, str] = field(default_factory=dict)  # command, hardware, versions
    absent: dict[str, str] = field(default_factory=dict)  # what was left out, and why
    model_hits: dict[str, float] = field(default_factory=dict)  # by workload, under the tight cap
    # By measure, workload and allocator.
    figures: dict[str, dict[str, dict[str, Figures]]] = field(default_factory=dict)

    def add(self, measure: str, workload: str, allocator: str, figures: Figures) -> None:
        self.figures.setdefault(measure, {}).setdefault(workload, {})[allocator] = figures

    def get(self, measure: str, workload: str, allocator: str, key: str = "") -> float | None:
        figures = self.figures.get(measure, {}).get(workload, {}).get(allocator, {})
        value = figures.get(key or KEYS[measure])
        return None if value is None else float(value)

    def workloads(self, measure: str, prefix: str = "") -> list[str]:
        return [name for name in self.figures.get(measure, {}) if name.startswith(prefix)]

    def errors(self) -> list[tuple[str, str, str, str]]:
        return [
            (measure, workload, allocator, figures["error"])
            for measure, rows in self.figures.items()
            for workload, row in rows.items()
            for allocator, figures in row.items()
            if "error" in figures
        ]

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> Results:
        return Results(**json.loads(path.read_text()))
