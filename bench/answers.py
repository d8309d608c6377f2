"""Comparing answers between engines."""

import math
from decimal import Decimal
from typing import Any

import pyarrow as pa

from bench.config import BenchError

Row = tuple[Any, ...]
NUMBER = (int, float, Decimal)


def sort_key(row: Row) -> Row:
    return tuple(
        (0, round(float(value), 4)) if isinstance(value, NUMBER) else (1, str(value))
        for value in row
    )


def rows_of(table: pa.Table, ordered: bool) -> list[Row]:
    rows = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
    return rows if ordered else sorted(rows, key=sort_key)


def same(left: Any, right: Any) -> bool:
    """Exact, unless a side is a float: some peers cut `avg` to six decimals."""
    both_numbers = isinstance(left, NUMBER) and isinstance(right, NUMBER)
    if both_numbers and (isinstance(left, float) or isinstance(right, float)):
        return math.isclose(left, right, rel_tol=1e-9, abs_tol=1e-6)
    return bool(left == right)


def check(what: str, answer: pa.Table, expected: pa.Table, ordered: bool) -> None:
    """Raise unless the values agree. Column names and types may differ."""
    if answer.shape != expected.shape:
        raise BenchError(
            f"wrong answer, {what}: shape {answer.shape}, expected {expected.shape}"
        )
    pairs = zip(rows_of(answer, ordered), rows_of(expected, ordered), strict=True)
    for index, (row, wanted) in enumerate(pairs):
        if not all(map(same, row, wanted)):
            raise BenchError(
                f"wrong answer, {what}, row {index}:\n"
                f"  got      {row}\n  expected {wanted}"
            )
