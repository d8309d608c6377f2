"""The right answers, and comparing tables with them."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import duckdb
import pyarrow as pa

Row = tuple[Any, ...]


@dataclass(frozen=True)
class Oracle:
    """DuckDB on its own storage."""

    connection: duckdb.DuckDBPyConnection

    def load(self, name: str, table: pa.Table) -> None:
        self.connection.from_arrow(table).create(name)

    def query(self, sql: str) -> pa.Table:
        return self.connection.sql(sql).to_arrow_table()

    def change(self, sql: str) -> int:
        ((count,),) = self.connection.execute(sql).fetchall()
        return int(count)


def rows(table: pa.Table) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def same_value(left: Any, right: Any) -> bool:
    """Exact, but for rounding when either side is a float."""
    pair = (left, right)
    numbers = all(isinstance(value, int | float | Decimal) for value in pair)
    if numbers and any(isinstance(value, float) for value in pair):
        both_nan = math.isnan(left) and math.isnan(right)
        return both_nan or math.isclose(left, right, rel_tol=1e-12)
    return bool(left == right)


def assert_rows(
    actual: pa.Table | list[Row], expected: pa.Table | list[Row], what: str = ""
) -> None:
    """The same values in the same order, whatever the columns' names and types."""
    found = actual if isinstance(actual, list) else rows(actual)
    wanted = expected if isinstance(expected, list) else rows(expected)
    assert len(found) == len(wanted), what
    for number, (row, right) in enumerate(zip(found, wanted, strict=True)):
        assert len(row) == len(right), what
        assert row == right or all(map(same_value, row, right)), f"{what} row {number}"


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Equal dictionary columns may number their values differently."""
    is_dictionary = pa.types.is_dictionary(column.type)
    return column.cast(column.type.value_type) if is_dictionary else column


def assert_identical(actual: pa.Table, expected: pa.Table, what: str = "") -> None:
    """The same names, Arrow types and values, in the same order."""
    assert actual.column_names == expected.column_names, what
    assert actual.schema.types == expected.schema.types, what
    assert actual.num_rows == expected.num_rows, what
    different = [
        name
        for name in expected.column_names
        if not decoded(actual[name]).equals(decoded(expected[name]))
    ]
    assert not different, what


def by_id(table: pa.Table) -> pa.Table:
    return table.sort_by("id")
