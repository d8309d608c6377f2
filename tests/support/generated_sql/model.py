"""What the parts of the generator pass to one another."""

import itertools
import random
import re
from dataclasses import dataclass, field
from enum import Enum
from typing import TypeVar

T = TypeVar("T")


class Kind(Enum):
    """A family of types, by the SQL name of one of them."""

    INTEGER = "INT"
    NUMBER = "DOUBLE"  # Floats and decimals: multiples of 2^-n, so that sums are exact.
    TEXT = "VARCHAR"
    BOOLEAN = "BOOLEAN"
    DATE = "DATE"
    TIMESTAMP = "TIMESTAMP"
    ZONED = "TIMESTAMPTZ"
    LIST = "INT[]"
    STRUCT = "STRUCT"


@dataclass(frozen=True)
class Value:
    """A column or an expression."""

    sql: str
    kind: Kind

    @property
    def is_qualified_column(self) -> bool:
        return re.fullmatch(r"t\d+\.\w+", self.sql) is not None


Scope = list[Value]  # What an expression may use. It always has an integer.


@dataclass(frozen=True)
class Relation:
    """A table, a CTE or a subquery in parentheses."""

    sql: str
    columns: dict[str, Kind]
    rows: int  # A rough guess, which keeps joins small.
    unique: tuple[str, ...] = ()  # Columns that together tell its rows apart, if known.


@dataclass(frozen=True)
class Source:
    """What follows FROM."""

    sql: str
    scope: Scope
    rows: int
    unique: Scope


def aliased(relation: Relation, alias: str) -> Source:
    values = {n: Value(f"{alias}.{n}", kind) for n, kind in relation.columns.items()}
    unique = [values[name] for name in relation.unique]
    return Source(f"{relation.sql} {alias}", [*values.values()], relation.rows, unique)


def listed(values: Scope) -> str:
    return ", ".join(value.sql for value in values)


@dataclass
class Draft:
    """The state of one query while it is written."""

    rng: random.Random
    tables: list[Relation]  # The stored tables, and the CTEs so far.
    numbers: "itertools.count[int]" = field(default_factory=itertools.count)

    def one(self, *choices: T) -> T:
        return choices[int(self.rng.random() * len(choices))]

    def some(self, choices: list[T], most: int) -> list[T]:
        return self.rng.sample(choices, self.rng.randint(1, min(most, len(choices))))

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def maybe(self, share: float, text: str) -> str:
        return text if self.chance(share) else ""

    def name(self, prefix: str) -> str:
        return f"{prefix}{next(self.numbers)}"

    def table(self, most_rows: int = 1000) -> Relation:
        return self.one(*(table for table in self.tables if table.rows <= most_rows))

    def direction(self) -> str:
        return self.one("", "", " DESC", " NULLS FIRST", " DESC NULLS FIRST")
