"""Whether a result is one of a query's right answers."""

import itertools
from collections import Counter
from typing import Any

import pyarrow as pa

from support.generated_sql.queries import Query

Row = tuple[Any, ...]

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
# Without it, two quotients that differ in their last bit could round apart at a half.
NUDGE = 1.37e-8


def plain(value: Any) -> Any:
    """A list or a struct as something that can be hashed."""
    if isinstance(value, dict):
        return tuple(value.items())
    return tuple(value) if isinstance(value, list) else value


def cells(column: pa.ChunkedArray) -> list[Any]:
    """Equal for equal values, whatever their widths, units and encodings."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return cells(column.cast(kind.value_type))
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        numbers = column.cast(pa.float64()).to_pylist()
        return [None if n is None else round(n + NUDGE, 6) for n in numbers]
    if pa.types.is_timestamp(kind):
        scale = NANOSECONDS[kind.unit]
        label = "instant" if kind.tz else "timestamp"
        ticks = column.cast(pa.int64()).to_pylist()
        return [None if n is None else (label, n * scale) for n in ticks]
    values = column.to_pylist()
    return [*map(plain, values)] if pa.types.is_nested(kind) else values


def rows(table: pa.Table) -> list[Row]:
    return list(zip(*map(cells, table.columns), strict=True))


class Answer:
    """The right answers: runs of rows that tie, and the part of them that is asked for."""

    def __init__(self, query: Query, reference: pa.Table) -> None:
        self.width = reference.num_columns - query.hidden
        self.offset = query.offset
        self.count = max(reference.num_rows - query.offset, 0)
        if query.limit is not None:
            self.count = min(self.count, query.limit)
        ties = itertools.groupby(
            rows(reference), lambda row: [row[n] for n in query.keys]
        )
        self.runs = [[row[: self.width] for row in run] for _, run in ties]

    def fault(self, result: pa.Table) -> str | None:
        if result.num_columns != self.width:
            return f"{result.num_columns} columns, not {self.width}"
        if result.num_rows != self.count:
            return f"{result.num_rows} rows, not {self.count}"
        found = rows(result)
        start = -self.offset
        for run in self.runs:
            if start >= self.count:
                break
            end = start + len(run)
            part = found[max(start, 0) : max(end, 0)]
            if part != run and (extra := Counter(part) - Counter(run)):
                missing = Counter(run) - Counter(part)
                return f"from row {max(start, 0)}: {[*extra][:3]}, not {[*missing][:3]}"
            start = end
        return None
