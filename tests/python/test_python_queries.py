"""SQL, parameters, scans, plans and statistics."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pennon
import pyarrow as pa
import pytest

from support.oracle import assert_rows
from support.tables import ZONE, events, parquet

TEXT = "'); DROP TABLE t; -- ? $1 \\' \"é\0"


def one(sql, params=None, **tables):
    ((value,),) = (
        row.values() for row in pennon.sql(sql, params, **tables).to_pylist()
    )
    return value


@pytest.mark.parametrize(
    "value",
    [
        None,
        True,
        -7,
        -(2**63),
        2**64 - 1,
        -(10**37),
        0.1,
        -1e-300,
        float("inf"),
        Decimal("-0.050"),
        Decimal("1E+3"),
        TEXT,
        "",
        b"\0\xff'",
        b"",
        date(1, 1, 1),
        time(23, 59, 59, 999_999),
        datetime(9999, 12, 31, 1, 2, 3, 4),
        datetime(2026, 1, 1, tzinfo=timezone(timedelta(hours=5, minutes=30))),
        pd.Timestamp("2026-01-01 00:00:00.000000001"),
        [1, None, -3],
        [1, 2.5],
        [["a"], [], ["b", "'"]],
        [],
    ],
    ids=repr,
)
def test_a_parameter_comes_back_the_same(value):
    assert one("SELECT ? AS v", [value]) == value


def test_parameters_of_other_libraries():
    values = [np.int8(3), np.array([0.5], np.float32), pa.scalar("a"), pd.NaT]
    found = pennon.sql("SELECT ? a, ? b, ? c, ? d", values).to_pylist()
    assert found == [{"a": 3, "b": [0.5], "c": "a", "d": None}]


@pytest.mark.parametrize("step", [timedelta(400, 5, 6), -timedelta(seconds=1)])
def test_a_timedelta_moves_a_time(step):
    start = datetime(2026, 1, 1, tzinfo=UTC)
    assert one("SELECT ? + ? AS v", [start, step]) == start + step


@pytest.mark.parametrize(
    ("sql", "params"),
    [
        ("SELECT id FROM t WHERE id -? > 95 AND kind = ?", [-3, "view"]),
        ("SELECT $2 * id, '?' FROM t WHERE id < $1 OR id = $1", [4, 10]),
        ("SELECT id FROM t WHERE amount > $least", {"least": Decimal("35.5")}),
        ("SELECT id FROM t WHERE id IN ?", [[3, 5, 1000]]),
        ("SELECT id FROM t WHERE kind NOT IN ?", [["view", "click"]]),
        ("SELECT count(*) FROM t WHERE id IN ? OR id NOT IN ?", [[], []]),
        ("SELECT id % ? FROM t ORDER BY rank LIMIT ? OFFSET ?", [2, 3, 4]),
    ],
)
def test_parameters_mean_what_they_do_in_duckdb(table, oracle, sql, params):
    oracle.load("t", events(range(100)))
    expected = oracle.connection.execute(sql, params).fetchall()
    assert len(expected) > 0
    assert_rows(pennon.sql(sql, params, t=table).to_arrow(), expected)


def test_parameters_in_writes_and_paths(table):
    insert = "INSERT INTO t (id, note) VALUES (?, ?)"
    assert one(insert, [500, TEXT], t=table) == 1
    assert one("UPDATE t SET rank = ? WHERE note = ?", [-1, TEXT], t=table) == 1
    assert one("SELECT rank FROM ? WHERE id = 500", ["t.lance"]) == -1
    assert one("SELECT count(*) FROM pennon_scan(?, ?)", ["t.lance", 1]) == 100


def endless_list():
    endless = []
    endless.append(endless)
    return endless


@pytest.mark.parametrize(
    ("sql", "params", "error", "naming"),
    [
        ("SELECT ?, ?", [1], pennon.InvalidError, "parameter 2"),
        ("SELECT ?", [1, 2], pennon.InvalidError, "too many"),
        ("SELECT $0", [1], pennon.InvalidError, "parameter 0"),
        ("SELECT $a", {"b": 1}, pennon.InvalidError, r"\$a"),
        ("SELECT ?", None, pennon.InvalidError, "parameter 1"),
        ("SELECT ?", [10**38], pennon.InvalidError, "38 digits"),
        ("SELECT ?", [[1, [2]]], pennon.InvalidError, "differ in type"),
        ("SELECT ?", [endless_list()], pennon.InvalidError, "nested"),
        ("SELECT " + "$1," * 20, ["x" * 2**20], pennon.InvalidError, "limit"),
        ("SELECT ?", [object()], TypeError, "object"),
        ("SELECT ?", [np.datetime64(1, "ns")], TypeError, "datetime64"),
        ("SELECT ?", "a", TypeError, "params"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_parameters(sql, params, error, naming):
    with pytest.raises(error, match=naming):
        pennon.sql(sql, params)


def test_tables_are_named_for_one_statement(table):
    session = pennon.Session(threads=1)
    session.sql("CREATE VIEW t AS SELECT 1 AS id")
    count = "SELECT count(*) AS n FROM T"
    assert session.sql(count, t=table).to_pylist() == [{"n": 100}]
    assert session.sql(count).to_pylist() == [{"n": 1}]
    assert one(count, t=Path(parquet(events(range(7))))) == 7
    with pytest.raises(pennon.InvalidError, match="events"):
        pennon.sql("SELECT * FROM evnts", events=table)
    with pytest.raises(pennon.InvalidError, match="cannot be changed"):
        pennon.sql("DELETE FROM t", t=events(range(3)))


def test_parameters_and_small_frames_narrow_the_scan():
    table = pennon.write(events(range(10 * ZONE)), "t.lance")
    picked = pa.table({"id": [5, 6]})
    for sql, params in [
        ("SELECT note FROM t WHERE id IN ?", [[5, 6]]),
        ("SELECT note FROM t JOIN picked USING (id)", []),
        ("SELECT note FROM picked JOIN t USING (id)", []),
    ]:
        result = pennon.sql(sql, params, t=table, picked=picked)
        assert sorted(result.to_arrow()["note"].to_pylist()) == ["old 5", "old 6"]
        assert 0 < result.stats.rows_scanned <= ZONE


def test_scan(table):
    rows = events(range(100))
    assert table.scan().to_pylist() == rows.to_pylist()
    assert table.scan("note", limit=2, offset=98).to_arrow() == rows[98:].select([4])
    assert table.scan(limit=0).to_pylist() == []
    found = table.scan(["id"], "kind = ? OR false -- why", 2, 1, params=["click"])
    assert found.to_pylist() == [{"id": 6}, {"id": 11}]
    with pytest.raises(pennon.InvalidError, match="limit"):
        table.scan(limit=-1)
    with pytest.raises(pennon.InvalidError, match="nope"):
        table.scan(["nope"])


def test_scan_takes_column_names_as_they_are():
    names = ['a" FROM x --', "select", "?"]
    table = pennon.write({name: [1] for name in names}, "t.lance")
    assert table.scan(names).to_pylist() == [dict.fromkeys(names, 1)]


def test_explain(table):
    sql = "SELECT note FROM t WHERE id = ?"
    plan = pennon.explain(sql, [42], t=table)
    assert "PennonScan" in plan
    assert "42" in plan
    assert "rows_scanned" not in plan
    assert "rows_scanned=100" in pennon.explain(sql, [42], analyze=True, t=table)


def test_errors_are_sorted(table):
    with pytest.raises(pennon.InvalidError, match="SELEC"):
        pennon.sql("SELEC 1")
    with pytest.raises(pennon.NotFoundError, match=r"absent\.lance"):
        pennon.open("absent.lance")
    with pytest.raises(pennon.UnsupportedError, match="DEFAULT"):
        pennon.sql("CREATE TABLE 'new.lance' (a INT DEFAULT 1)")
    with pytest.raises(pennon.StorageError, match="memory limit"):
        pennon.Session(memory_limit=1000).sql(
            "SELECT array_agg(value) FROM generate_series(1, 100000)"
        ).collect()
    damaged = Path(pennon.write(table, "copy.lance").path)
    next((damaged / "data").iterdir()).write_bytes(b"junk")
    with pytest.raises(pennon.DamagedError, match=r"copy\.lance"):
        pennon.open(damaged).scan().collect()


def test_a_failed_result_stays_failed():
    result = pennon.sql(
        "SELECT CAST(CASE WHEN value < 50000 THEN '1' ELSE ? END AS INT) AS n"
        " FROM generate_series(1, 60000)",
        ["a\0b"],
    )
    for _ in range(2):
        with pytest.raises(pennon.InvalidError, match="cast"):
            result.to_arrow()
    with pytest.raises(pa.ArrowException, match="cast"):
        pa.table(result)
