"""Three small tables full of NULLs and repeats, and seeded queries that mix them."""

import itertools
import random
from decimal import Decimal

import pyarrow as pa

SIZES = {"a": 60, "b": 25, "c": 9}
COLUMNS = {
    "i": (pa.int32(), range(-2, 6)),
    "j": (pa.int64(), range(9)),
    "f": (pa.float64(), [0.0, 1.0, 2.5, -1.0, 3.0]),
    "s": (pa.string(), ["a", "b", "ab", "", "B"]),
    "p": (pa.bool_(), [True, False]),
    "m": (pa.decimal128(9, 2), [Decimal(n) / 2 for n in (0, 2, 5, 6)]),
}
COMPARISONS = ["<", "=", "<>", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]
JOINS = ["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
SET_OPERATIONS = ["UNION", "UNION ALL", "EXCEPT", "INTERSECT"]
TOTALS = ["max", "min", "count", "sum"]
BOUNDS = ["3 PRECEDING", "1 PRECEDING", "CURRENT ROW", "1 FOLLOWING", "2 FOLLOWING"]
ORDERS = ["", "DESC", "NULLS FIRST"]

Scope = list[str]  # The aliases whose columns an expression may use.


def tables(rng: random.Random) -> dict[str, pa.Table]:
    def table(rows: int) -> pa.Table:
        columns = {"id": pa.array(range(rows))}
        for name, (kind, values) in COLUMNS.items():
            drawn = rng.choices(values, k=rows)
            kept = [None if rng.random() < 0.15 else value for value in drawn]
            columns[name] = pa.array(kept, kind)
        return pa.table(columns)

    return {name: table(rows) for name, rows in SIZES.items()}


class Queries:
    """Each has one right answer."""

    def __init__(self, rng: random.Random) -> None:
        self.rng = rng
        self.aliases = (f"t{n}" for n in itertools.count())

    def one(self, *choices: str) -> str:
        return self.rng.choice(choices)

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def key(self, scope: Scope) -> str:
        return f"{self.one(*scope)}.{self.one('i', 'j', 'j', 'id', 'f')}"

    def number(self, scope: Scope, depth: int = 1) -> str:
        if depth and self.chance(0.3):
            a, b = (self.number(scope, depth - 1) for _ in range(2))
            return self.one(
                f"({a} {self.one(*'+-*')} {b})",
                f"{self.one('coalesce', 'nullif', 'greatest')}({a}, {b})",
                f"(CASE WHEN {self.test(scope, 0)} THEN {a} ELSE {b} END)",
            )
        if self.chance(0.15):
            return self.one("0", "1", "2", "3", "2.5")
        return f"{self.one(*scope)}.{self.one(*'iijjfm')}"

    def test(self, scope: Scope, depth: int = 1) -> str:
        if self.chance(0.35):
            a, b = (self.number(scope, depth) for _ in range(2))
            return f"{a} {self.one(*COMPARISONS)} {b}"
        key, table, negation = self.key(scope), self.one(*scope), self.one("", "NOT ")
        return self.one(
            f"{key} IS {negation}NULL",
            f"{key} {negation}IN (1, 2, {self.one('3', 'NULL')})",
            f"{key} {negation}BETWEEN 1 AND 3",
            f"{table}.s {negation}LIKE 'a%'",
            f"{table}.p {self.one('', 'IS TRUE', 'IS NOT TRUE')}",
        )

    def inner_rows(self, scope: Scope) -> tuple[str, str]:
        """A value, and the FROM and WHERE of a subquery that may be correlated."""
        alias = next(self.aliases)
        inner, text = [alias], f"FROM {self.one(*'bc')} {alias}"
        if self.chance(0.2):
            inner.append(other := next(self.aliases))
            rows = self.one("c", f"(FROM c WHERE {self.key(scope)} <> c.j)")
            link = f"{self.key([alias])} = {self.key([other])}"
            text += f" {self.one(*JOINS)} {rows} {other} ON {link}"
        link = f"{self.key(inner)} {self.one(*'===<')} {self.key(scope)}"
        is_nested = len(scope) < 3 and self.chance(0.1)
        more = self.subquery_test(scope + inner) if is_nested else self.test(inner)
        where = self.one("true", more, link, f"{link} AND {more}", f"{link} OR {more}")
        addend = f" + {self.key(scope + inner)}" if self.chance(0.2) else ""
        return self.key(inner) + addend, f"{text} WHERE {where}"

    def scalar(self, scope: Scope) -> str:
        (value, rows), total = self.inner_rows(scope), self.one(*TOTALS)
        return self.one(
            f"(SELECT {total}({value}) {rows})",
            f"(SELECT {total}({value}) + 1 {rows} {self.one('', 'HAVING count(*) < 2')})",
            f"(SELECT {value} {rows} ORDER BY 1 DESC LIMIT 1 OFFSET {self.one(*'01')})",
            f"(SELECT {total}(v) FROM (SELECT DISTINCT {value} v {rows}))",
            f"(SELECT j FROM b WHERE b.id = {self.key(scope)})",
        )

    def items(self, scope: Scope) -> str:
        """A subquery of one column, `v`."""
        (value, rows), total = self.inner_rows(scope), self.one(*TOTALS)
        plain, combine = f"SELECT {value} v {rows}", self.one(*SET_OPERATIONS)
        if self.chance(0.5):
            return f"({plain})"
        return self.one(
            f"(SELECT {total}({value}) v {rows})",
            f"(SELECT count(*) v {rows} GROUP BY {value} HAVING count(*) > 1)",
            f"(SELECT rank() OVER (ORDER BY {value}) v {rows})",
            f"({plain} ORDER BY 1 LIMIT 2 OFFSET 1)",
            f"(SELECT v FROM ({plain}) {next(self.aliases)} WHERE v > 0)",
            f"({plain} {combine} SELECT j FROM c WHERE c.i < {self.key(scope)})",
        )

    def subquery_test(self, scope: Scope) -> str:
        key, negation = self.key(scope), self.one("", "NOT ")
        if self.chance(0.25):
            return f"{key} {self.one(*'<>=')} {self.scalar(scope)}"
        quantified = f"{self.one('<', '>=', '=', '<>')} {self.one('ANY', 'ALL')}"
        test = self.one(
            f"{key} {negation}IN", f"{key} {quantified}", f"{negation}EXISTS"
        )
        return f"{test} {self.items(scope)}"

    def condition(self, scope: Scope, depth: int = 2) -> str:
        if depth and self.chance(0.35):
            a, b = (self.condition(scope, depth - 1) for _ in range(2))
            return self.one(f"{a} AND {b}", f"({a} OR {b})", f"NOT ({a} AND {b})")
        return self.subquery_test(scope) if self.chance(0.4) else self.test(scope)

    def window(self, scope: Scope) -> str:
        """Its frames never part rows that tie."""
        total = f"{self.one(*TOTALS)}({self.key(scope)})"
        call = self.one("rank()", "dense_rank()", total, total)
        partition = self.one("", f"PARTITION BY {self.key(scope)}")
        order = f"ORDER BY {self.key(scope)} {self.one(*ORDERS)}"
        start, end = self.rng.choice(list(itertools.combinations(BOUNDS, 2)))
        frame = self.one("", f"{self.one('RANGE', 'GROUPS')} BETWEEN {start} AND {end}")
        return f"{call} OVER ({partition} {order} {frame})"

    def derived(self) -> str:
        """A query with the columns of a table."""
        table, alias = self.one(*SIZES), next(self.aliases)
        rows, key = f"FROM {table} {alias}", self.key([alias])
        page = f"LIMIT {self.rng.randrange(9)} OFFSET {self.rng.randrange(3)}"
        combine = self.one(*SET_OPERATIONS)
        totals = "count(j) j, max(f) f, min(s) s, bool_or(p) p, sum(m) m"
        return self.one(
            f"SELECT * {rows} WHERE {self.condition([alias], 1)}",
            f"SELECT * {rows} ORDER BY {key} {self.one(*ORDERS)}, id {page}",
            f"SELECT * FROM b {combine} SELECT * {rows} WHERE {self.test([alias])}",
            f"SELECT min(id) id, i, {totals} {rows} GROUP BY {self.one('i', 'ROLLUP (i)')}",
            f"SELECT id, i, {self.window([alias])} j, f, s, p, m {rows}",
            f"SELECT id, 2 i, coalesce(j, 0) j, 1e0 f, s, p IS NULL p, m {rows}",
            f"SELECT id, 1 i, j, f, s, p, m {rows} UNION ALL SELECT id, 2, j, f, s, p, m FROM c",
            f"SELECT * FROM (SELECT * {rows} ORDER BY id LIMIT 20) WHERE j = 2",
        )

    def source(self, alias: str) -> str:
        rows = f"({self.derived()})" if self.chance(0.4) else self.one(*SIZES)
        return f"{rows} {alias}"

    def rows(self) -> tuple[Scope, str]:
        scope = [next(self.aliases)]
        text = f"FROM {self.source(scope[0])}"
        for _ in range(self.rng.choice([0, 1, 1, 2])):
            alias, operator = next(self.aliases), self.one(*"====", *COMPARISONS)
            link = f"{self.key(scope)} {operator} {self.key([alias])}"
            scope.append(alias)
            more = f" AND {self.test(scope)}" if self.chance(0.3) else ""
            # DuckDB fails on some subqueries in the ON of an outer join.
            if (join := self.one(*JOINS)) == "JOIN" and self.chance(0.2):
                more += f" AND {self.subquery_test([self.one(*scope)])}"
            text += f" {join} {self.source(alias)} ON {link}{more}"
        if self.chance(0.1):
            lateral = f"{self.items(scope)} {next(self.aliases)}"
            text += f" {self.one('JOIN', 'LEFT JOIN')} LATERAL {lateral} ON true"
        where = f" WHERE {self.condition(scope)}" if self.chance(0.8) else ""
        return scope, text + where

    def aggregate(self, scope: Scope) -> str:
        value = self.one(self.key(scope), self.number(scope))
        return self.one(
            "count(*)",
            f"count(*) FILTER (WHERE {self.condition(scope, 0)})",
            f"{self.one('count', 'sum', 'min', 'max', 'avg')}({value})",
            f"{self.one('count', 'sum')}(DISTINCT {value})",
        )

    def query(self) -> tuple[str, bool]:
        """Its text, and whether the order of its rows is part of the answer."""
        scope, rows = self.rows()
        key, text = self.key(scope), f"{self.one(*scope)}.s"
        kinds = self.number, self.scalar, self.condition, self.window
        item = self.rng.choice(kinds)(scope)
        totals = ", ".join(self.aggregate(scope) for _ in range(self.rng.randint(1, 2)))
        items, groups = f"SELECT {item} x, {text} y", f"SELECT {key}, {totals}"
        if self.chance(0.4):
            order, page = self.one(*ORDERS), self.one("", "LIMIT 4", "LIMIT 3 OFFSET 2")
            return self.one(
                f"{items} {rows} ORDER BY {key} {order}, 1, 2 {page}",
                f"{items}, {key} z {rows} ORDER BY 3 {order}, 1, 2 {page}",
                f"{groups} {rows} GROUP BY 1 ORDER BY 1 {order} {page}",
                f"SELECT max({text}) {rows} GROUP BY {key} ORDER BY 1 {order} {page}",
            ), True
        return self.one(
            f"{items}, {key} z {rows}",
            f"SELECT DISTINCT {key}, {text} {rows}",
            f"SELECT {totals} {rows} {self.one('', 'HAVING (SELECT max(i) FROM c) > 9')}",
            f"{groups} {rows} GROUP BY 1 {self.one('', 'HAVING count(*) > 1')}",
        ), False
