"""Results: Markdown on standard output as they arrive, and JSON at the end."""

import json
import operator
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

Relation = Literal["≤", "<", "≥"]
Times = dict[str, dict[str, float]]
"""Seconds, by work and then by engine."""

HOLDS = {"≤": operator.le, "<": operator.lt, "≥": operator.ge}


def ratio(top: float | None, bottom: float | None) -> float | None:
    return None if top is None or bottom is None else top / bottom


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def print_table(title: str, header: list[str], rows: Sequence[list[str]]) -> None:
    print(f"## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


@dataclass(frozen=True)
class Target:
    name: str
    measured: float | None
    """None when a peer that it needs was deselected."""
    relation: Relation
    bound: float

    @property
    def verdict(self) -> str:
        if self.measured is None:
            return "not measured"
        return "met" if HOLDS[self.relation](self.measured, self.bound) else "MISSED"


@dataclass
class Report:
    setting: dict[str, str]
    timings: dict[str, Times] = field(default_factory=dict)
    figures: dict[str, Mapping[str, float]] = field(default_factory=dict)
    targets: list[Target] = field(default_factory=list)

    def add_times(
        self, title: str, times: Times, versus: tuple[str, str] | None = None
    ) -> None:
        """Record a table of seconds, shown with the ratio of two of its columns."""
        if not times:
            return
        self.timings[title] = times
        engines = list(dict.fromkeys(e for row in times.values() for e in row))
        pairs = [versus] if versus and set(versus) <= set(engines) else []
        rows = [
            [name]
            + [number(row.get(engine)) for engine in engines]
            + [number(ratio(row.get(a), row.get(b))) for a, b in pairs]
            for name, row in times.items()
        ]
        header = ["Seconds", *engines, *(f"{a} ÷ {b}" for a, b in pairs)]
        print_table(title, header, rows)

    def add_figures(self, title: str, figures: Mapping[str, float]) -> None:
        if figures:
            self.figures[title] = figures
            rows = [[name, number(value)] for name, value in figures.items()]
            print_table(title, ["Figure", "Value"], rows)

    def add_target(
        self, name: str, measured: float | None, relation: Relation, bound: float
    ) -> None:
        self.targets.append(Target(name, measured, relation, bound))

    def print_targets(self) -> None:
        rows = [
            [t.name, number(t.measured), f"{t.relation} {number(t.bound)}", t.verdict]
            for t in self.targets
        ]
        if rows:
            header = ["Target", "Measured", "Bound", "Result"]
            print_table("Targets (set for scale 10 on 2 threads)", header, rows)

    def write_json(self, path: Path) -> None:
        targets = [asdict(t) | {"verdict": t.verdict} for t in self.targets]
        results = asdict(self) | {"targets": targets}
        path.write_text(json.dumps(results, indent=2, ensure_ascii=False) + "\n")
