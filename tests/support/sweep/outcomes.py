"""What a call gave, in a form that compares across engines and types."""

import math
from dataclasses import dataclass
from decimal import Decimal

import duckdb
import pennon
import pyarrow as pa

from .values import VALUES

DAY = 86_400 * 10**9
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# What DataFusion says of its own faults, and Rust of a panic.
INTERNAL = ("Internal error", "panicked", "Assertion failed", "should have been")


@dataclass(frozen=True)
class Failure:
    message: str
    is_internal: bool = False


def is_internal(outcome):
    return isinstance(outcome, Failure) and outcome.is_internal


def plain(scalar):
    """Times become nanoseconds, since Python's own types hold too few of them."""
    kind = scalar.type
    if not scalar.is_valid:
        return None
    if pa.types.is_date32(kind):
        return ("at", scalar.value * DAY)
    if pa.types.is_timestamp(kind):
        return ("instant" if kind.tz else "at", scalar.value * NANOSECONDS[kind.unit])
    if pa.types.is_time(kind):
        return ("time", scalar.value * NANOSECONDS[kind.unit])
    if pa.types.is_duration(kind):
        return ("span", 0, scalar.value * NANOSECONDS[kind.unit])
    if pa.types.is_interval(kind):
        months, days, nanoseconds = scalar.as_py()
        return ("span", months, days * DAY + nanoseconds)
    if pa.types.is_struct(kind):
        return [plain(scalar[place]) for place in range(kind.num_fields)]
    if pa.types.is_nested(kind):
        return [plain(item) for item in scalar.values]
    return scalar.as_py()


def same(left, right, tolerance=1e-12, noise=0):
    if isinstance(left, Failure) or isinstance(right, Failure):
        return isinstance(left, Failure) and isinstance(right, Failure)
    pair = (left, right)
    if all(isinstance(value, list) for value in pair):
        items = (same(a, b, tolerance, noise) for a, b in zip(left, right, strict=True))
        return len(left) == len(right) and all(items)
    numbers = all(isinstance(value, int | float | Decimal) for value in pair)
    if numbers and any(isinstance(value, float) for value in pair):
        both_nan = math.isnan(left) and math.isnan(right)
        return both_nan or math.isclose(left, right, rel_tol=tolerance, abs_tol=noise)
    return left == right


class Engines:
    """Pennon and DuckDB in one time zone. A query gives its columns, or a failure."""

    def __init__(self, connection, zone):
        self.session = pennon.Session(threads=1)
        self.session.sql(f"SET datafusion.execution.time_zone = '{zone}'")
        self.connection = connection
        connection.execute(f"SET TimeZone = '{zone}'")
        self.arrays = {}

    def array(self, kind):
        """The values of a kind."""
        if kind not in self.arrays:
            items = ", ".join(f"{sql} AS v{n}" for n, sql in enumerate(VALUES[kind]))
            row = self.session.sql(f"SELECT {items}").to_arrow()
            self.arrays[kind] = pa.concat_arrays([c.chunk(0) for c in row.columns])
        return self.arrays[kind]

    def ours(self, sql, table=None):
        tables = {} if table is None else {"t": table}
        try:
            return columns(self.session.sql(sql, **tables).to_arrow())
        except pennon.Error as error:
            is_fault = isinstance(error, pennon.InternalError)
            message = str(error)
            return Failure(message, is_fault or any(s in message for s in INTERNAL))

    def theirs(self, sql):
        try:
            return columns(self.connection.sql(sql).to_arrow_table())
        except (duckdb.Error, OSError) as error:
            return Failure(str(error))


def columns(table):
    return [[plain(scalar) for scalar in column] for column in table.columns]


def each(run, items):
    """Runs the items together, and apart once that fails. Gives one outcome each."""
    outcomes = run(items) if items else []
    if not isinstance(outcomes, Failure):
        return outcomes
    if len(items) == 1:
        return [outcomes]
    size = math.ceil(len(items) / 6)
    parts = (items[start : start + size] for start in range(0, len(items), size))
    return [outcome for part in parts for outcome in each(run, part)]
