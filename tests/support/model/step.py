"""What a step is. It is plain data, so that a list of them can be printed and shrunk."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from random import Random
from typing import Any, ClassVar, Self

import pyarrow as pa

from support.model.table import WORDS, Rows, Table, Values, without_nulls
from support.model.world import World
from support.tables import keyed

KEYS = range(40)
COLUMNS = ("n", "note")
SPARE_COLUMNS = ("x", "y")
"""Those that come and go."""
# The name, the column and the kind of each index that either tool may build.
INDICES = (
    ("id", "id", "BTREE"),
    ("n", "n", "BTREE"),
    ("n", "n", "BITMAP"),
    ("note", "note", "BTREE"),
    ("note", "note", "BITMAP"),
    (WORDS, "note", "INVERTED"),
)


def draw_keys(rng: Random) -> tuple[int, ...]:
    count = 25 if rng.random() < 0.08 else rng.randint(1, 5)
    return tuple(rng.sample(KEYS, count))


def draw_columns(rng: Random) -> tuple[str, ...]:
    if rng.random() < 0.7:
        return COLUMNS + SPARE_COLUMNS
    return ("note", rng.choice(("n", *SPARE_COLUMNS)))


# How a step's field is drawn, by its name. Any other field is a flag.
FIELDS: Mapping[str, Callable[[Random], Any]] = {
    "keys": draw_keys,
    "columns": draw_columns,
    "column": lambda rng: rng.choice(SPARE_COLUMNS),
    "stamp": lambda rng: rng.randrange(100_000),
    "choice": lambda rng: rng.randrange(1000),
}


@dataclass(frozen=True)
class Step:
    """Does something to the current dataset in `run`, and to the model in `apply`."""

    removes_files: ClassVar[bool] = False
    """Whether to verify every other dataset afterwards too."""

    @classmethod
    def draw(cls, rng: Random) -> Self:
        def value(name: str) -> Any:
            return FIELDS[name](rng) if name in FIELDS else rng.random() < 0.5

        return cls(*(value(field.name) for field in fields(cls)))

    def fit(self, world: World) -> Self | None:
        """The step as it can be taken now, if it can."""
        return self

    def run(self, world: World) -> None:
        raise NotImplementedError

    def apply(self, table: Table) -> Table:
        return table

    def play(self, world: World) -> None:
        dataset = world.current
        self.run(world)
        dataset.possible = [self.apply(table) for table in dataset.possible]


@dataclass(frozen=True)
class RowsStep(Step):
    """A step that brings rows, whose `note` tells which step wrote them."""

    keys: tuple[int, ...]
    stamp: int
    columns: tuple[str, ...] = COLUMNS

    def fit(self, world: World) -> Self | None:
        present = world.current.table.columns
        columns = tuple(name for name in present if name in self.columns)
        return replace(self, columns=columns)

    def values(self, key: int) -> Values:
        numbers = {
            "n": (self.stamp + key) % 6 or None,
            "x": self.stamp + key,
            "y": -self.stamp,
        }
        return {name: numbers.get(name, f"step {self.stamp}") for name in self.columns}

    def rows(self) -> Rows:
        return {key: without_nulls(self.values(key)) for key in self.keys}

    def merged_into(self, rows: Rows) -> Rows:
        """A merge keeps the columns that its source lacks."""
        return {
            key: without_nulls({**rows.get(key, {}), **self.values(key)})
            for key in self.keys
        }

    def as_values(self) -> str:
        def row(key: int) -> str:
            values = (key, *self.values(key).values())
            return ", ".join("NULL" if v is None else repr(v) for v in values)

        return "VALUES " + ", ".join(f"({row(key)})" for key in self.keys)

    def source(self) -> pa.Table:
        types = {name: "string" if name == "note" else "int64" for name in self.columns}
        rows = [{"id": key, **self.values(key)} for key in self.keys]
        return keyed(pa.Table.from_pylist(rows, pa.schema({"id": "int64"} | types)))


def among(keys: tuple[int, ...]) -> str:
    return f"id IN ({', '.join(map(str, keys))})"


def incremented(rows: Rows, keys: tuple[int, ...]) -> Rows:
    """The rows that `SET n = n + 1` writes."""

    def increment(values: Values) -> Values:
        n = values.get("n")
        return {**values, "n": n + 1} if isinstance(n, int) else values

    return {key: increment(rows[key]) for key in keys if key in rows}
