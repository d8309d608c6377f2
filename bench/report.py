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
Grid = dict[str, dict[str, float]]
"""Figures in mixed units, by work and then by column."""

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
        cells = (cell.replace("|", r"\|") for cell in row)
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


@dataclass(frozen=True)
class Point:
    probes: int | None
    """None when the engine chooses."""
    seconds: float
    recall: float


Curves = dict[str, list[Point]]


@dataclass(frozen=True)
class Target:
    name: str
    measured: float | None
    """None when a peer that it needs was deselected."""
    relation: Relation
    bound: float
    failure: str | None = None
    """Why the work did not succeed, which misses the target whatever was measured."""

    @property
    def verdict(self) -> str:
        if self.failure:
            return "MISSED"
        if self.measured is None:
            return "not measured"
        return "met" if HOLDS[self.relation](self.measured, self.bound) else "MISSED"

    @property
    def result(self) -> str:
        return f"{self.verdict}, {self.failure}" if self.failure else self.verdict


@dataclass
class Report:
    setting: dict[str, str]
    timings: dict[str, Times] = field(default_factory=dict)
    figures: dict[str, Mapping[str, float]] = field(default_factory=dict)
    curves: Curves = field(default_factory=dict)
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

    def add_grid(self, title: str, grid: Grid) -> None:
        if not grid:
            return
        self.figures[title] = {
            f"{name}, {column}": value
            for name, row in grid.items()
            for column, value in row.items()
        }
        columns = list(dict.fromkeys(column for row in grid.values() for column in row))
        rows = [
            [name, *(number(row.get(column)) for column in columns)]
            for name, row in grid.items()
        ]
        print_table(title, ["Work", *columns], rows)

    def add_curves(self, title: str, curves: Curves) -> None:
        self.curves |= curves
        rows = [
            [engine, number(p.probes), number(1000 * p.seconds), f"{p.recall:.3f}"]
            for engine, points in curves.items()
            for p in points
        ]
        print_table(title, ["Engine", "Probes", "ms", "Recall@10"], rows)

    def add_target(
        self,
        name: str,
        measured: float | None,
        relation: Relation,
        bound: float,
        failure: str | None = None,
    ) -> None:
        self.targets.append(Target(name, measured, relation, bound, failure))

    def print_targets(self) -> None:
        rows = [
            [t.name, number(t.measured), f"{t.relation} {number(t.bound)}", t.result]
            for t in self.targets
        ]
        if rows:
            header = ["Target", "Measured", "Bound", "Result"]
            print_table("Targets (set for scale 10 on 2 threads)", header, rows)

    def write_json(self, path: Path) -> None:
        targets = [asdict(t) | {"verdict": t.verdict} for t in self.targets]
        results = asdict(self) | {"targets": targets}
        path.write_text(json.dumps(results, indent=2, ensure_ascii=False) + "\n")
