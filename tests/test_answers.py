"""Queries that engines with statistics and pushdown tend to get wrong."""

from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from math import nan
from typing import Any

import lance
import pyarrow as pa
import pytest

from support.cli import Pennon
from support.oracle import Oracle, Row, assert_rows
from support.tables import ZONE, events

LONG = "m" * 100
LATE_EVENING = datetime(2024, 3, 1, 23, 30, tzinfo=UTC)


@dataclass(frozen=True)
class Case:
    fragments: list[list[Any]]  # The values of the column `x` of the table `t`.
    answers: dict[str, list[Any]]
    kind: pa.DataType = None

    def write(self, copies: int = 1) -> pa.Table:
        for number, values in enumerate(self.fragments):
            column = pa.array([v for v in values for _ in range(copies)], self.kind)
            mode = "append" if number else "create"
            dataset = lance.write_dataset(pa.table({"x": column}), "t.lance", mode=mode)
        return dataset.to_table()


CASES = {
    "zeros": Case(
        [[-0.0], [0.0]],
        {"SELECT count(*) FROM t WHERE x = 0": [2], "SELECT x FROM t WHERE x < 0": []},
    ),
    "nan": Case(
        [[3.0, nan], [4.0]],
        {"SELECT x FROM t WHERE x > 50": [nan], "SELECT max(x) FROM t": [nan]},
    ),
    "float_groups": Case(
        [[-0.0, 0.0, nan], [-nan, 1.0, None]],
        {"SELECT count(*) FROM (SELECT x FROM t GROUP BY x)": [4]},
    ),
    "not": Case([[8, None, 9]], {"SELECT x FROM t WHERE NOT (x = 8)": [9]}),
    "null_order": Case(
        [[5, 6], [70, None]],
        {
            "SELECT x FROM t ORDER BY x NULLS FIRST LIMIT 1": [None],
            "SELECT x FROM t ORDER BY x DESC LIMIT 1": [70],
        },
    ),
    "top_k": Case(
        [[50, 60], [1, 70], [80, 90], [2, 3]],
        {"SELECT x FROM t ORDER BY x LIMIT 3": [1, 2, 3]},
    ),
    "null_keys": Case(
        [[5, None]],
        {
            "SELECT * FROM (VALUES (4), (5)) v(y) WHERE y NOT IN (SELECT x FROM t)": [],
            "SELECT count(*) FROM (SELECT DISTINCT x FROM t) a "
            "JOIN t b ON a.x IS NOT DISTINCT FROM b.x": [2],
        },
    ),
    "long_strings": Case(
        [[LONG + "a", LONG + "z"]],
        {
            "SELECT max(x) FROM t": [LONG + "z"],
            f"SELECT count(*) FROM t WHERE x > '{LONG}b'": [1],
        },
    ),
    "like": Case(
        [["x", "y", "p1q2"]], {"SELECT x FROM t WHERE x LIKE 'p%q%' LIMIT 1": ["p1q2"]}
    ),
    **{
        f"time_zones_{unit}": Case(
            [[LATE_EVENING]],
            {
                "SELECT count(*) FROM t "
                "WHERE x >= TIMESTAMPTZ '2024-03-02 08:00:00+09:00'": [1]
            },
            pa.timestamp(unit, "UTC"),
        )
        for unit in ("s", "ms", "us", "ns")
    },
    "decimals": Case(
        [[Decimal("0.01"), Decimal("0.01"), Decimal("0.02")]],
        {
            "SELECT avg(x) FROM t": [0.013333333333333334],
            "SELECT max(1 - x) FROM t WHERE x = 0.01 + 0.01": [Decimal("0.98")],
        },
        pa.decimal128(15, 2),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_as_written(pennon: Pennon, name: str) -> None:
    CASES[name].write()
    for sql, values in CASES[name].answers.items():
        assert_rows(pennon.query(sql, "--dir", "."), [(v,) for v in values], sql)


@pytest.mark.parametrize("name", CASES)
def test_across_zones(pennon: Pennon, oracle: Oracle, name: str) -> None:
    oracle.load("t", CASES[name].write(copies=ZONE * 3 // 4))
    for zone_maps in (False, True):
        if zone_maps:
            pennon.run("analyze", "t.lance")
        for sql in CASES[name].answers:
            answer = pennon.query(sql, "--dir", ".")
            assert_rows(answer, oracle.query(sql), f"{sql}, {zone_maps=}")


def test_a_sum_never_wraps(pennon: Pennon) -> None:
    largest = pa.array([Decimal("9" * 38)] * 2 + [None], pa.decimal128(38, 0))
    lance.write_dataset(pa.table({"big": [1 << 62] * 3, "widest": largest}), "t.lance")
    pennon.refuses("sql", "SELECT sum(widest) FROM 't.lance'", naming="overflow")
    outcome = pennon.attempt("sql", "SELECT sum(big) FROM 't.lance'")
    assert str(3 << 62) in outcome.text or "overflow" in outcome.errors.lower()


def test_deleted_rows_leave_no_trace(pennon: Pennon) -> None:
    digits = ["bad" if i % 2 == 0 else str(i) for i in range(10)]
    dataset = lance.write_dataset(pa.table({"x": range(10), "s": digits}), "t.lance")
    dataset.delete("x % 2 = 0")
    pennon.run("analyze", "t.lance")
    answers: dict[str, list[Row]] = {
        "SELECT x FROM t LIMIT 2 OFFSET 2": [(5,), (7,)],
        "SELECT x FROM t LIMIT 0": [],
        "SELECT x FROM t ORDER BY x LIMIT 1": [(1,)],
        "SELECT min(x), count(x) FROM t": [(1, 5)],
        "SELECT x FROM t WHERE 9 / x = 9": [(1,)],
        "SELECT x FROM t WHERE CAST(s AS INT) = 3": [(3,)],
        "SELECT count(*), sum(x) FROM t WHERE x = 4": [(0, None)],
        "SELECT s, count(*) FROM t WHERE x = 4 GROUP BY s": [],
    }
    for sql, expected in answers.items():
        assert_rows(pennon.query(sql, "--dir", "."), expected, sql)


def test_column_names_need_no_quotes(pennon: Pennon) -> None:
    lance.write_dataset(events([7]).rename_columns({"id": "UserId"}), "t.lance")
    answer = pennon.query("SELECT UserId FROM 't.lance' WHERE UserId > 0")
    assert answer.to_pylist() == [{"UserId": 7}]
