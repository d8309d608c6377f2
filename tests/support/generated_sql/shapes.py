"""Seeded queries of the shapes that the rules for large inputs rewrite.

The general generator writes few of them, and its tables are too small for some.
"""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from random import Random
from typing import Any

import pyarrow as pa

KEYS = ("a", "b", "s", "d", "t")
CONDITIONS = (
    "{}a > 3",
    "{}s = 'k2'",
    "{}x < 0",
    "{}b IS NULL",
    "{}s LIKE '%1'",
    "{}d >= 2",
)


def table(rng: Random, rows: int, values: int) -> pa.Table:
    """Every column but `id` is skewed, and has NULLs."""

    def column(make: Callable[[int], Any], kind: pa.DataType, most: int) -> pa.Array:
        drawn = (make(int(most * rng.random() ** 2)) for _ in range(rows))
        return pa.array([v if rng.random() > 0.08 else None for v in drawn], kind)

    def time(n: int) -> datetime:
        return datetime(1969, 12, 30) + timedelta(minutes=97 * n, microseconds=n % 2)

    columns = {
        "id": pa.array(range(rows), pa.int64()),
        "a": column(lambda n: n - 2, pa.int32(), values),
        "b": column(int, pa.int64(), 6),
        "s": column(lambda n: f"k{n}" + "long enough " * (n % 3), pa.string(), values),
        "d": column(lambda n: Decimal(n) / 4, pa.decimal128(9, 2), values),
        "x": column(lambda n: n / 2 - 5, pa.float64(), values),
        "t": column(time, pa.timestamp("us"), values),
    }
    return pa.table(columns)


def tables(rng: Random) -> dict[str, pa.Table]:
    facts = table(rng, rng.choice([300, 5000]), rng.choice([12, 90]))
    return {"f": facts, "g": table(rng, 60, 90), "h": table(rng, 9, 12)}


def condition(rng: Random, of: str = "") -> str:
    tests = [test.format(of) for test in rng.sample(CONDITIONS, 2)]
    return rng.choice([tests[0], tests[0], " OR ".join(tests), f"NOT ({tests[0]})"])


def maybe_where(rng: Random, of: str = "") -> str:
    return rng.choice(["", "", f"WHERE {condition(rng, of)}", f"WHERE {of}id < 0"])


def totals(rng: Random, of: str = "") -> str:
    def value() -> str:
        pairs = [("a", "1"), ("b", "{}a"), ("d", "{}d * 2"), ("x", "{}x + 1")]
        plain, other = rng.choice(pairs)
        other = other.format(of)
        case = f"CASE WHEN {condition(rng, of)} THEN {of}{plain}"
        second = f"WHEN {condition(rng, of)} THEN {other}"
        cases = [f"{case} END", f"{case} ELSE {other} END", f"{case} {second} END"]
        return rng.choice([of + plain, of + plain, *cases])

    def call() -> str:
        name = rng.choice(["sum", "sum", "count", "min", "max", "avg"])
        made = rng.choice([f"{name}({value()})"] * 4 + ["count(*)", f"max({of}s)"])
        return made + rng.choice(["", "", f" FILTER (WHERE {condition(rng, of)})"])

    return ", ".join(f"{call()} AS v{n}" for n in range(rng.randint(1, 3)))


def groups(rng: Random) -> str:
    keys = ", ".join(rng.sample(KEYS, rng.randint(1, 3)))
    more = rng.choice(
        ["", ", count(DISTINCT a)", ", count(DISTINCT a), count(DISTINCT s)"]
    )
    return (
        f"SELECT {keys}, {totals(rng)}{more} FROM f {maybe_where(rng)} GROUP BY {keys}"
    )


def fused(rng: Random) -> str:
    times = [
        "date_trunc('hour', t)",
        "date_trunc('month', t)",
        "extract(minute FROM t)",
    ]
    keys = ", ".join(rng.sample([*times, "t::DATE", "t", "b"], rng.randint(1, 2)))
    return f"SELECT {keys}, {totals(rng)} FROM f {maybe_where(rng)} GROUP BY ALL"


def rollup(rng: Random) -> str:
    a, b, c = rng.sample(KEYS, 3)
    sets = rng.choice(
        [
            f"ROLLUP ({a}, {b}, {c})",
            f"CUBE ({a}, {b}, {c})",
            f"{c}, ROLLUP ({a}, {b})",
            f"GROUPING SETS (({a}, {b}), ({c}), ())",
            f"GROUPING SETS (({b}), ({c}, {a}, {b}), (), ({a}, {c}))",
        ]
    )
    items = f"{a}, {b}, {c}, grouping({b}, {a}), grouping({c}), {totals(rng)}"
    return f"SELECT {items} FROM f {maybe_where(rng)} GROUP BY {sets}"


def ranks(rng: Random) -> str:
    partition = ", ".join(rng.sample(KEYS, rng.randint(1, 2)))
    order = rng.choice(["x", "s", "d"]) + rng.choice(["", " DESC", " DESC NULLS FIRST"])
    calls = ["rank()", "dense_rank()"]
    if rng.random() < 0.7:
        order += ", id"
        calls += ["row_number()"] * 3 + ["lag(s)", "lead(a, 2)", "lag(x IGNORE NULLS)"]
    first = rng.choice([call for call in calls if "()" in call])
    more = rng.choice(["", "", f", {rng.choice(calls)} OVER w AS m"])
    window = f"WINDOW w AS (PARTITION BY {partition} ORDER BY {order})"
    ranked = f"SELECT id, {first} OVER w AS n{more} FROM f {maybe_where(rng)} {window}"
    cut = rng.choice(["true", "n = 1", "n <= 3", "n < 2", "n = 2", "n > 2", "n <= 0"])
    return f"FROM ({ranked}) WHERE {cut}"


def page(rng: Random) -> str:
    order = rng.choice(["x", "s", "b"]) + rng.choice(["", " DESC", " NULLS FIRST"])
    rows = f"LIMIT {rng.choice([1, 7, 200])} OFFSET {rng.choice([1, 40, 295, 4000])}"
    return f"SELECT s, id + 1 FROM f {maybe_where(rng)} ORDER BY {order}, id {rows}"


def join(rng: Random, on: str) -> str:
    left, right = rng.choice(["fg", "gf", "gg", "fh"])
    rows = f"(FROM {right} {maybe_where(rng)}) r"
    if rng.random() < 0.6:
        kind = rng.choice(["", "LEFT", "RIGHT", "FULL"])
        sums = "count(*), count(l.id), count(r.id), sum(l.id * 7 + r.id), max(r.s)"
        return f"SELECT {sums} FROM {left} l {kind} JOIN {rows} ON {on}"
    test = rng.choice(["EXISTS", "NOT EXISTS", "l.id = 3 OR EXISTS"])
    return f"SELECT l.id FROM {left} l WHERE {test} (FROM {rows} WHERE {on})"


def hash_join(rng: Random) -> str:
    keys = rng.sample(KEYS, rng.randint(1, 2))
    on = [
        f"l.{key} {rng.choice(['=', '=', 'IS NOT DISTINCT FROM'])} r.{key}"
        for key in keys
    ]
    return join(rng, " AND ".join(on + rng.choice([[], ["l.x <> r.x"]])))


def range_join(rng: Random) -> str:
    tests = [f"l.{key} {rng.choice(['<', '<=', '>', '>='])} r.{key}" for key in "asdxt"]
    tests += ["l.a BETWEEN r.a AND r.a + r.b", "r.x BETWEEN l.x - 1 AND l.x"]
    on = rng.sample(tests, rng.randint(1, 2)) + rng.choice([[], ["l.b <> r.b"]])
    return join(rng, " AND ".join(on))


def shared(rng: Random) -> str:
    cte = rng.choice(
        [
            f"SELECT a AS k, sum(d) AS p, max(x) AS q FROM f {maybe_where(rng)} GROUP BY a",
            "SELECT a AS k, d AS p, rank() OVER (PARTITION BY b ORDER BY x) AS q FROM g",
            "SELECT g.a AS k, g.d AS p, h.d AS q FROM g JOIN h ON g.b = h.b",
        ]
    )
    first, second = rng.choice("pq"), rng.choice("pq")
    use = rng.choice(
        [
            f"SELECT l.k, l.{first}, r.{second} FROM c l JOIN c r ON l.k = r.k + 1",
            f"SELECT k FROM c WHERE {first} > (SELECT min({second}) FROM c)",
            f"SELECT max({first}) FROM c UNION ALL SELECT count({second}) FROM c",
        ]
    )
    return f"WITH c AS ({cte}) {use}"


def star(rng: Random) -> str:
    keys = rng.sample(["g.s", "h.s", "g.b", "f.b", "h.a + g.a"], rng.randint(0, 2))
    joins = (
        f"f JOIN g ON f.a = g.a JOIN h ON f.b = h.b{rng.choice(['', ' AND f.x < h.x'])}"
    )
    items = ", ".join([*keys, totals(rng, rng.choice(["f.", "f.", "g."]))])
    return f"SELECT {items} FROM {joins} {maybe_where(rng, 'g.')} GROUP BY ALL"


def labels(rng: Random) -> str:
    """The aggregate needs both ends of the joins, and so can't start before them."""
    keys = ", ".join(rng.sample(["g.s", "h.s", "g.s", "f.s", "f.b"], rng.randint(1, 3)))
    on = rng.choice(["f.a = g.a", "f.a = g.a", "f.s = g.s"])
    more = rng.choice(["", ", max(g.s)", ", count(DISTINCT f.a)", ", median(f.x)"])
    joins = f"f JOIN g ON {on} JOIN h ON f.b = h.b {maybe_where(rng, 'g.')}"
    return f"SELECT {keys}, sum(f.id * g.b + h.a){more} FROM {joins} GROUP BY ALL"


def twins(rng: Random) -> str:
    """Two subqueries that read alike from above, and differ in a table or a column."""
    outer = rng.choice(
        [
            "SELECT sum(v) FROM {}",
            "SELECT min(v) FILTER (WHERE v > 1) FROM {}",
            "SELECT v FROM {} ORDER BY id DESC LIMIT 1",
            "SELECT max(n) FROM (SELECT sum(v) AS n FROM {} GROUP BY ROLLUP (id % 3)) r",
            "SELECT sum(v) FROM {} JOIN h ON q.id % 9 = h.id",
        ]
    )
    sources = [f"(SELECT id, {v} AS v FROM {t}) q" for v in ("b", "id") for t in "fg"]
    sources += [
        f"(SELECT range AS id, range AS v FROM range({n}) t(range)) q" for n in (4, 9)
    ]
    first, second = (outer.format(rng.choice(sources)) for _ in range(2))
    return f"SELECT ({first}) AS x, ({second}) AS y"


SHAPES: Mapping[Callable[[Random], str], str] = {
    groups: "PennonByBucket",
    fused: "fused_aggregate",
    rollup: "PennonShared",
    ranks: "ranks up to",
    page: "PennonPage",
    hash_join: "HashJoinExec",
    range_join: "PennonRangeJoin",
    shared: "PennonShared",
    star: "__pennon_early",
    labels: "__pennon_coded",
    twins: "subqueries=2",
}
"""Each shape, and what a plan says if it has been rewritten."""
