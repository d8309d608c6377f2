"""The rules and operators for large inputs, against DuckDB's own tables."""

import os
import re
from random import Random

import lance
import pennon
import pytest

from support.generated_sql.shapes import SHAPES, tables
from support.oracle import assert_rows, rows

SEEDS = int(os.environ.get("PENNON_SEEDS", "3"))
QUERIES = 12


def in_any_order(table):
    def key(row):
        return [(v is None, round(v, 6) if isinstance(v, float) else v) for v in row]

    return sorted(rows(table), key=key)


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.__name__)
def test_generated(oracle, shape):
    rewritten = 0
    for seed in range(SEEDS):
        rng = Random(seed)
        session = pennon.Session(threads=(4, 3, 1)[seed % 3], sync=False)
        session.sql(f"SET pennon.stress = {seed % 4 != 3}")
        session.sql(f"SET datafusion.execution.batch_size = {rng.choice([50, 8192])}")
        if seed % 2:
            option = "datafusion.optimizer.hash_join_single_partition_threshold"
            session.sql(f"SET {option} = 0")
            session.sql(f"SET {option}_rows = 0")
        opened = {}
        for name, table in tables(rng).items():
            oracle.connection.execute(f"DROP TABLE IF EXISTS {name}")
            oracle.load(name, table.slice(1))
            path = f"{name}{seed}.lance"
            lance.write_dataset(table, path, max_rows_per_file=len(table) // 4).delete(
                "id = 0"
            )
            opened[name] = session.open(path)
        for _ in range(QUERIES):
            sql = shape(rng)
            found, expected = session.sql(sql, **opened).to_arrow(), oracle.query(sql)
            if "OFFSET" in sql:
                assert_rows(found, expected, f"seed {seed}: {sql}")
            else:
                assert_rows(
                    in_any_order(found), in_any_order(expected), f"seed {seed}: {sql}"
                )
            rewritten += SHAPES[shape] in session.explain(sql, **opened)
    assert rewritten >= SEEDS - 1


@pytest.fixture
def numbers():
    sql = (
        "SELECT value AS id, value % 1000 AS k, 'row ' || value AS s FROM range(400000)"
    )
    return pennon.write(pennon.sql(sql), "numbers.lance").path


def spilled(plan, node):
    lines = [line for line in plan.splitlines() if node in line]
    return any(not re.search(r"spilled_bytes=0\.0 B", line) for line in lines)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("kind", ["JOIN", "FULL JOIN"])
def test_a_hash_join_spills(numbers, threads, kind):
    session = pennon.Session(threads=threads, memory_limit=16 << 20)
    table = session.open(numbers)
    sql = f"SELECT count(*), sum(a.k + b.k) FROM t a {kind} t b ON a.s = b.s"
    assert rows(session.sql(sql, t=table).to_arrow()) == [(400000, 400 * 999 * 1000)]
    assert spilled(session.explain(sql, t=table, analyze=True), "HashJoinExec")
    session.sql("SET pennon.join_spill = false")
    with pytest.raises(pennon.StorageError, match="HashJoin"):
        session.sql(sql, t=table).to_arrow()


def test_a_deep_page_takes_only_its_rows(numbers):
    session = pennon.Session(threads=2, memory_limit=16 << 20)
    sql = "SELECT s FROM t ORDER BY k DESC, id LIMIT 2 OFFSET 200399"
    result = session.sql(sql, t=session.open(numbers)).to_arrow()
    assert rows(result) == [("row 399499",), ("row 498",)]
    plan = session.explain(sql, t=session.open(numbers))
    assert "PennonPage" in plan
    assert "PennonTake" in plan


@pytest.mark.parametrize("threads", [1, 4])
def test_windows_with_different_partitions_over_grouping_sets(oracle, threads):
    session = pennon.Session(threads=threads)
    session.sql("SET pennon.stress = true")
    sql = """SELECT n, max(n % 7),
        count(count(*)) OVER (PARTITION BY grouping(n) ORDER BY max(n % 7) DESC, n DESC),
        count(grouping(n) * count(*)) OVER (
            PARTITION BY max(n % 7) ORDER BY n RANGE BETWEEN 1 FOLLOWING AND 1 FOLLOWING)
        FROM range(20) t(n) GROUP BY CUBE (n)"""
    found = session.sql(sql).to_arrow()
    assert_rows(in_any_order(found), in_any_order(oracle.query(sql)), sql)


def test_a_range_join_tests_few_pairs(numbers):
    """The last term fails on any pair that is not near."""
    near = "a.id >= b.id AND a.id < b.id + 2"
    sql = f"SELECT count(*) FROM t a JOIN t b ON 1 / (abs(a.id - b.id) < 9)::INT = 1 AND {near}"
    assert rows(pennon.sql(sql, t=pennon.open(numbers)).to_arrow()) == [(799999,)]


def test_a_cte_is_computed_once(numbers):
    session = pennon.Session()
    sql = (
        "WITH c AS (SELECT k, sum(id) AS total, min(s) AS s FROM t GROUP BY k)"
        " SELECT s FROM c WHERE total = (SELECT max(total) FROM c)"
    )
    for setting, scans in (("true", 1), ("false", 2)):
        session.sql(f"SET pennon.shared_plans = {setting}")
        result = session.sql(sql, t=session.open(numbers)).collect()
        assert rows(result.to_arrow()) == [("row 100999",)]
        assert result.stats.rows_scanned == scans * 400000


def test_versions_of_one_table_are_not_shared(numbers):
    pennon.sql(f"DELETE FROM '{numbers}' WHERE id > 9")
    totals = (
        f"(SELECT sum(id % 2) FROM pennon_scan('{numbers}', {n}))" for n in (1, 2)
    )
    assert rows(pennon.sql(f"SELECT {', '.join(totals)}").to_arrow()) == [(200000, 5)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT sum(v) FROM (SELECT {} AS v FROM t) q", (3, 30)),
        ("SELECT sum(v) FROM (SELECT r.{} AS v FROM t) q", (300, 3000)),
        ("SELECT v FROM (SELECT k, {} AS v FROM t) q ORDER BY k LIMIT 1", (1, 10)),
        ("SELECT count(*) FILTER (WHERE v > 5) FROM (SELECT {} AS v FROM t) q", (0, 2)),
        (
            "SELECT max(s) FROM (SELECT sum({}) AS s FROM t GROUP BY ROLLUP (k)) q",
            (3, 30),
        ),
    ],
)
def test_subqueries_that_differ_only_in_what_the_scan_does(query, expected):
    structs = [{"a": 100, "b": 1000}, {"a": 200, "b": 2000}]
    columns = {"k": [1, 2], "a": [1, 2], "b": [10, 20], "r": structs}
    sql = f"SELECT ({query.format('a')}) AS x, ({query.format('b')}) AS y"
    result = pennon.sql(sql, t=pennon.write(columns, "t.lance"))
    assert rows(result.to_arrow()) == [expected]


@pytest.mark.parametrize(
    ("total", "expected"),
    [
        ("sum(CASE WHEN k = 1 THEN big + 1 END)", 6),
        ("sum(CASE WHEN k <> 1 THEN 0 ELSE big * 2 END)", 10),
        ("sum(big + 1) FILTER (WHERE k = 1)", 6),
    ],
)
def test_a_branch_that_is_not_taken_does_not_overflow(total, expected):
    table = pennon.write({"k": [1, 2], "big": [5, 2**63 - 1]}, "t.lance")
    sql = f"SELECT {total} FROM t"
    assert "fused_aggregate" in pennon.explain(sql, t=table)
    assert rows(pennon.sql(sql, t=table).to_arrow()) == [(expected,)]


@pytest.mark.parametrize(
    ("total", "expected"), [("sum(v)", 5), ("sum(10 / (2 - k))", 10)]
)
def test_rows_that_a_join_drops_cause_no_error(total, expected):
    session = pennon.Session()
    session.sql("SET pennon.stress = true")
    session.sql("SET pennon.dynamic_filters = false")
    facts = session.write({"k": [1, 2, 2], "v": [5, 2**63 - 1, 2**63 - 1]}, "f.lance")
    kept = session.write({"id": [1]}, "d.lance")
    result = session.sql(f"SELECT {total} FROM f JOIN d ON k = id", f=facts, d=kept)
    assert rows(result.to_arrow()) == [(expected,)]
