"""Subqueries inside expressions, most of them correlated, and conditions that use them."""

from support.generated_sql.expressions import key, test
from support.generated_sql.model import Draft, Kind, Scope, aliased

JOINS = ["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]
SET_OPERATIONS = [
    "UNION",
    "UNION ALL",
    "EXCEPT",
    "INTERSECT",
    "EXCEPT ALL",
    "INTERSECT ALL",
]
TOTALS = ["max", "min", "count", "sum"]
MOST_INNER_ROWS = 30


def visible(scope: Scope) -> Scope:
    """Inside a subquery, a bare name or an aggregate would mean something else."""
    return [value for value in scope if value.is_qualified_column]


def can_correlate(scope: Scope) -> bool:
    return any(value.kind is Kind.INTEGER for value in visible(scope))


def inner_rows(draft: Draft, outer: Scope, may_nest: bool) -> tuple[str, str]:
    """A number, and the FROM and WHERE that it is taken from."""
    source = aliased(draft.table(MOST_INNER_ROWS), draft.name("t"))
    inner = source.scope
    text = f"FROM {source.sql}"
    if draft.chance(0.2):
        other = draft.name("t")
        rows = draft.one("c", f"(FROM c WHERE {key(draft, outer)} <> c.j)")
        link = f"{key(draft, inner)} = {other}.{draft.one('i', 'j', 'id', 'f')}"
        text += f" {draft.one(*JOINS)} {rows} {other} ON {link}"
        inner = inner + aliased(draft.tables[0], other).scope
    link = f"{key(draft, inner)} {draft.one(*'===<')} {key(draft, outer)}"
    if may_nest and draft.chance(0.1):
        more = subquery_test(draft, outer + inner, may_nest=False)
    else:
        more = test(draft, inner + outer if draft.chance(0.15) else inner)
    where = draft.one("true", more, link, f"{link} AND {more}", f"{link} OR {more}")
    addend = draft.maybe(0.2, f" + {key(draft, outer + inner)}")
    return key(draft, inner) + addend, f"{text} WHERE {where}"


def scalar(draft: Draft, scope: Scope, may_nest: bool = True) -> str:
    """A subquery that stands for a number."""
    outer = visible(scope)
    value, rows = inner_rows(draft, outer, may_nest)
    total = draft.one(*TOTALS)
    return draft.one(
        f"(SELECT {total}({value}) {rows})",
        f"(SELECT {total}({value}) + 1 {rows}{draft.maybe(0.5, ' HAVING count(*) < 2')})",
        f"(SELECT {value} {rows} ORDER BY 1 DESC LIMIT 1 OFFSET {draft.one(0, 1)})",
        f"(SELECT {total}(v) FROM (SELECT DISTINCT {value} v {rows}))",
        f"(SELECT j FROM b WHERE b.id = {key(draft, outer)})",
    )


def items(draft: Draft, scope: Scope, may_nest: bool = True) -> str:
    """A subquery of one numeric column, `v`."""
    outer = visible(scope)
    value, rows = inner_rows(draft, outer, may_nest)
    plain = f"SELECT {value} v {rows}"
    if draft.chance(0.5):
        return f"({plain})"
    combine = draft.one(*SET_OPERATIONS)
    return draft.one(
        f"(SELECT {draft.one(*TOTALS)}({value}) v {rows})",
        f"(SELECT count(*) v {rows} GROUP BY {value} HAVING count(*) > 1)",
        f"(SELECT rank() OVER (ORDER BY {value}) v {rows})",
        f"({plain} ORDER BY 1 LIMIT 2 OFFSET 1)",
        f"(SELECT v FROM ({plain}) {draft.name('t')} WHERE v > 0)",
        f"({plain} {combine} SELECT j FROM c WHERE c.i < {key(draft, outer)})",
    )


def subquery_test(draft: Draft, scope: Scope, may_nest: bool = True) -> str:
    subject = key(draft, scope)
    if draft.chance(0.25):
        return f"{subject} {draft.one(*'<>=')} {scalar(draft, scope, may_nest)}"
    negation = draft.one("", "NOT ")
    if draft.chance(0.15):
        value = draft.one(*scope)
        source = aliased(draft.table(MOST_INNER_ROWS), draft.name("t"))
        if peers := [peer for peer in source.scope if peer.kind is value.kind]:
            rows = f"FROM {source.sql} WHERE {test(draft, source.scope)}"
            return f"{value.sql} {negation}IN (SELECT {draft.one(*peers).sql} {rows})"
    if draft.chance(0.1):
        # DuckDB takes a row only with a subquery that is not correlated.
        source = aliased(draft.table(MOST_INNER_ROWS), draft.name("t"))
        pair = f"{key(draft, source.scope)}, {key(draft, source.scope)}"
        rows = f"SELECT {pair} FROM {source.sql} WHERE {test(draft, source.scope)}"
        return f"({subject}, {key(draft, scope)}) {negation}IN ({rows})"
    quantified = f"{draft.one('<', '>=', '=', '<>')} {draft.one('ANY', 'ALL')}"
    start = draft.one(
        f"{subject} {negation}IN", f"{subject} {quantified}", f"{negation}EXISTS"
    )
    return f"{start} {items(draft, scope, may_nest)}"


def condition(draft: Draft, scope: Scope, depth: int = 2) -> str:
    if depth and draft.chance(0.3):
        left = condition(draft, scope, depth - 1)
        right = condition(draft, scope, depth - 1)
        return draft.one(
            f"{left} AND {right}", f"({left} OR {right})", f"NOT ({left} AND {right})"
        )
    if draft.chance(0.2) and can_correlate(scope):
        return subquery_test(draft, scope)
    return test(draft, scope)
