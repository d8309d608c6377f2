"""The extension's answers and types, against DuckDB's own tables."""

import random
from decimal import Decimal
from math import nan

import duckdb
import lance
import pyarrow as pa
import pytest

from support import generated
from support.duck import Duck
from support.tables import ZONE


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    path = tmp_path_factory.mktemp("t") / "t.lance"
    generated.write(path)
    return path


@pytest.fixture(scope="module", params=[1, 2, 8])
def twins(request, extension, dataset):
    with Duck.connect(extension) as duck:
        duck.run(f"SET threads = {request.param}")
        duck.twin("t", dataset)
        yield duck, random.Random(request.param)


def test_conditions(twins):
    duck, rng = twins
    for _ in range(300):
        duck.assert_agrees(f"SELECT id FROM t WHERE {generated.condition(rng)}")


@pytest.mark.parametrize("pushdown", ["always", "auto", "never"])
def test_aggregates(twins, pushdown):
    duck, rng = twins
    duck.run(f"SET pennon_exec_pushdown = '{pushdown}'")
    fused = 0
    for _ in range(50):
        keys = rng.sample(generated.KEYS, rng.randrange(3))
        aggregates = [generated.aggregate(rng) for _ in range(rng.randint(1, 3))]
        where = rng.choice(["true", generated.condition(rng, 1)])
        sql = f"SELECT {', '.join(keys + aggregates)} FROM t WHERE {where}"
        sql += " GROUP BY ALL ORDER BY ALL"
        duck.assert_agrees(sql)
        fused += "__PENNON_EXEC" in duck.plan(sql)
    assert (
        fused
        in {"always": range(35, 51), "auto": range(15, 51), "never": [0]}[pushdown]
    )


def test_top_n_and_windows(twins):
    duck, rng = twins
    for _ in range(40):
        key = rng.choice(generated.KEYS)
        order = (
            f"{key} {rng.choice(['ASC', 'DESC'])} NULLS {rng.choice(['FIRST', 'LAST'])}"
        )
        where = rng.choice(["true", generated.condition(rng, 1)])
        window = f"LIMIT {rng.choice([0, 1, 10, 2500])} OFFSET {rng.choice([0, 3, 4990, 20_000])}"
        select = f"SELECT id, long, price + 1, s FROM t WHERE {where}"
        duck.assert_agrees(f"{select} ORDER BY {order}, id {window}")
        duck.assert_agrees(f"{select} {window}")
        duck.assert_agrees(f"SELECT {key} FROM t ORDER BY {order} LIMIT 5")


def test_joins(twins):
    duck, rng = twins
    for column in [*generated.COLUMNS, "id"]:
        build = (
            f"SELECT DISTINCT {column} FROM t WHERE id % {rng.choice([97, 1999])} = 0"
        )
        equal = rng.choice(["=", "IS NOT DISTINCT FROM"])
        duck.assert_agrees(
            f"SELECT count(*), sum(t.id) FROM t JOIN ({build}) b ON t.{column} {equal} b.{column}"
        )


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM t",
        "SELECT id FROM t OFFSET 12000",
        "SELECT count(*) FROM (FROM t LIMIT 5000) WHERE n > tiny",
        "SELECT id FROM (FROM t LIMIT 9000 OFFSET 7) LIMIT 3 OFFSET 8000",
        "SELECT id, s FROM (FROM t LIMIT 100) ORDER BY n DESC, id LIMIT 3",
        "SELECT count(*), sum(n), avg(n), min(s) FROM t WHERE n % 2 = 5",
        "SELECT s, count(*) FROM t WHERE n % 2 = 5 GROUP BY s",
        "SELECT 1 AS one, count(*) FROM t WHERE n % 2 = 5 GROUP BY one",
        "SELECT s, flag, count(*), avg(price) FROM t GROUP BY CUBE (s, flag) ORDER BY ALL",
        "SELECT s, count(DISTINCT n), sum(n) FILTER (flag) FROM t GROUP BY s ORDER BY s",
        "SELECT s COLLATE NOCASE = 'a' AS k, count(*) FROM t GROUP BY k ORDER BY k",
        "SELECT min(s COLLATE NOCASE) = '', count(*) FROM t WHERE s COLLATE NOCASE >= 'B'",
        "SELECT sum(TRY_CAST(n AS TINYINT)) FROM t WHERE TRY_CAST(n AS UTINYINT) < 200",
        "SELECT id FROM t WHERE n IN (1, 2, 3, 5, 8, 13, 21, 34) AND id > 100 ORDER BY id",
        "SELECT id FROM t WHERE regexp_matches(s, '^A$', 'i')",
        "SELECT id FROM t WHERE s NOT IN ('', 'a', 'A', 'ab') AND s[2] <> 'x' ORDER BY id",
        "SELECT count(*) FROM t WHERE n NOT IN (SELECT tiny FROM t)",
        "SELECT (SELECT sum(id) FROM t WHERE n > 5), (SELECT sum(id) FROM t WHERE n > 9)",
        "WITH c AS (FROM t WHERE n < 0) SELECT count(*) FROM c a JOIN c b ON a.id = b.id + 1",
        "SELECT id FROM t QUALIFY row_number() OVER (PARTITION BY s ORDER BY id) = 2 ORDER BY id",
        "SELECT id, count(*) OVER (PARTITION BY s) FROM t WHERE n = 7 ORDER BY id",
        "SELECT k, c FROM (SELECT n AS k, count(*) c FROM t GROUP BY n) JOIN (VALUES (3), (9)) v(k) USING (k) ORDER BY k",
    ],
)
def test_plan_shapes(twins, sql):
    duck, _ = twins
    duck.run("SET pennon_exec_pushdown = 'always'")
    duck.assert_agrees(sql)


def column_of(duck, values, kind):
    """The values as column `x`, each in a zone of its own among NULLs."""
    padded = [cell for value in values for cell in [value, *[None] * ZONE]]
    table = pa.table({"x": pa.array(padded, kind)})
    lance.write_dataset(table, "x.lance", max_rows_per_file=2 * ZONE)
    duck.twin("t", "x.lance")


@pytest.fixture(params=["always", "never"])
def either_way(request, duck):
    duck.run(f"SET pennon_exec_pushdown = '{request.param}'")
    return duck


CENTS = [Decimal("0.01"), Decimal("0.01"), Decimal("0.02")]


@pytest.mark.parametrize(
    ("values", "kind", "sql", "right"),
    [
        ([2**62] * 3, pa.int64(), "SELECT sum(x) FROM t", 13835058055282163712),
        (CENTS, pa.decimal128(15, 2), "SELECT avg(x) FROM t", 0.013333333333333334),
        (
            CENTS,
            pa.decimal128(15, 2),
            "SELECT avg(x) FROM t GROUP BY x > 0 HAVING count(x) > 0",
            0.013333333333333334,
        ),
        (
            [-0.0, 0.0, nan, -nan, 1.0],
            pa.float64(),
            "SELECT count(*) FROM (SELECT x FROM t GROUP BY x)",
            4,
        ),
        ([-0.0, 0.0], pa.float64(), "SELECT count(*) FROM t WHERE x = 0", 2),
        ([3.0, nan, 4.0], pa.float64(), "SELECT count(*) FROM t WHERE x > 50", 1),
        (["a\\b"], pa.string(), "SELECT count(*) FROM t WHERE x LIKE 'a\\_'", 1),
        (
            ["A", "a"],
            pa.string(),
            "SELECT count(*) FROM t WHERE regexp_matches(x, '^A$', 'i')",
            2,
        ),
        (
            ["m" * 100 + "a", "m" * 100 + "z"],
            pa.string(),
            "SELECT max(x)[101] FROM t",
            "z",
        ),
    ],
)
def test_known_answers(either_way, values, kind, sql, right):
    column_of(either_way, values, kind)
    # The second time, the scan has learned statistics.
    for _ in range(2):
        assert either_way.run(sql) == [(right,)]


@pytest.mark.parametrize(
    ("value", "kind", "sql"),
    [
        (Decimal(10**38 - 1), pa.decimal128(38, 0), "SELECT sum(x) FROM t"),
        (2**31 - 1, pa.int32(), "SELECT sum(x + x) FROM t"),
        (-128, pa.int8(), "SELECT min(-x) FROM t"),
        (1, pa.uint8(), "SELECT max(x - 2::UTINYINT) FROM t"),
    ],
)
def test_overflow_is_an_error(either_way, value, kind, sql):
    column_of(either_way, [value, value], kind)
    for answer in (either_way.own_answer, either_way.answer):
        with pytest.raises(duckdb.OutOfRangeException, match=r"(?i)overflow"):
            answer(sql)


def test_a_failing_filter_keeps_its_error_and_sees_only_live_rows(duck):
    dataset = lance.write_dataset(pa.table({"s": ["1", "x", "2"] * ZONE}), "t.lance")
    sql = "SELECT count(*) FROM 't.lance' WHERE s::INT > 1"
    with pytest.raises(
        duckdb.ConversionException, match="Could not convert string 'x'"
    ):
        duck.run(sql)
    assert duck.run(sql.replace("WHERE", "WHERE s <> 'x' AND")) == [(ZONE,)]
    dataset.delete("s = 'x'")
    assert duck.run(sql) == [(ZONE,)]
