"""FROM clauses: joins on conditions, USING chains, LATERAL, VALUES and `unnest`."""

from collections.abc import Callable

from support.generated_sql.expressions import (
    COMPARISONS,
    CONSTANTS,
    column,
    comparable,
    expression,
    key,
    test,
)
from support.generated_sql.model import (
    Draft,
    Kind,
    Relation,
    Scope,
    Source,
    Value,
    aliased,
)
from support.generated_sql.subqueries import JOINS, items, subquery_test
from support.generated_sql.tables import KINDS, STORED

MOST_PAIRS = 4000  # A join whose sides may make more pairs of rows is left out.


def source(draft: Draft, relation: Callable[[], Relation]) -> Source:
    """`relation` gives each of the things to join."""
    if draft.chance(0.1):
        return using_chain(draft)
    joined = aliased(relation(), draft.name("t"))
    for _ in range(draft.one(0, 0, 0, 1, 1, 2)):
        right = aliased(relation(), draft.name("t"))
        if joined.rows * right.rows <= MOST_PAIRS:
            joined = join(draft, joined, right)
    return lateral(draft, joined) if draft.chance(0.07) else joined


def link(draft: Draft, left: Scope, right: Scope, operator: str) -> str:
    if draft.chance(0.7):
        return f"({key(draft, left)} {operator} {key(draft, right)})"
    subject = draft.one(*left)
    other = column(draft, right, comparable(draft, subject.kind))
    return f"({subject.sql} {operator} {other.sql})"


def join(draft: Draft, left: Source, right: Source) -> Source:
    scope = left.scope + right.scope
    pairs = left.rows * right.rows
    unique = left.unique + right.unique if left.unique and right.unique else []
    if pairs < 300 and draft.chance(0.1):
        return Source(f"{left.sql} CROSS JOIN {right.sql}", scope, pairs, unique)
    operator = draft.one(*"======", *COMPARISONS) if pairs < 1000 else "="
    on = link(draft, left.scope, right.scope, operator)
    if draft.chance(0.15):
        on += f" {draft.one('AND', 'AND', 'OR')} {link(draft, left.scope, right.scope, '=')}"
    if draft.chance(0.3):
        on += f" AND {test(draft, scope)}"
    kind = draft.one(*JOINS)
    # DuckDB fails on some subqueries in the ON of an outer join.
    if kind == "JOIN" and draft.chance(0.1):
        on += f" AND {subquery_test(draft, draft.one(left, right).scope)}"
    rows = max(left.rows, right.rows, pairs // (8 if operator == "=" else 2))
    # Two rows that a full join fills with NULLs may have NULL keys as well.
    unique = [] if kind == "FULL JOIN" else unique
    return Source(f"{left.sql} {kind} {right.sql} ON {on}", scope, rows, unique)


def lateral(draft: Draft, left: Source) -> Source:
    lists = [v for v in left.scope if v.kind is Kind.LIST]
    if lists and draft.chance(0.4):
        name = draft.name("t")
        rows = f"unnest({draft.one(*lists).sql}) {name}(v)"
        join = draft.one(
            f", {rows}", f" CROSS JOIN {rows}", f" LEFT JOIN LATERAL {rows} ON true"
        )
        scope = [*left.scope, Value(f"{name}.v", Kind.INTEGER)]
        return Source(left.sql + join, scope, left.rows * 2, [])
    inner = Relation(items(draft, left.scope), {"v": Kind.NUMBER}, 5)
    right = aliased(inner, draft.name("t"))
    sql = f"{left.sql} {draft.one('JOIN', 'LEFT JOIN')} LATERAL {right.sql} ON true"
    return Source(sql, left.scope + right.scope, left.rows * right.rows, [])


def using_chain(draft: Draft) -> Source:
    """Two to four tables, joined by USING or NATURAL on the same columns."""
    others = draft.some([*KINDS][1:], 2)
    shared = draft.one(["id"], ["id"], ["id", others[0]], others)
    length = draft.one(2, 3, 4) if "id" in shared else 2
    is_natural = draft.chance(0.3)
    scope = [Value(name, KINDS[name]) for name in shared]
    sql = ""
    for _ in range(length):
        table = draft.one(*STORED)
        if is_natural or draft.chance(0.2):
            table = narrowed(draft, table, shared)
        member = aliased(table, draft.name("t"))
        scope += member.scope
        if not sql:
            sql = member.sql
        elif is_natural:
            sql += f" NATURAL {draft.one(*JOINS)} {member.sql}"
        else:
            sql += f" {draft.one(*JOINS)} {member.sql} USING ({', '.join(shared)})"
    # The merged columns are the point, so they are drawn more often.
    scope += scope[: len(shared)] * (len(scope) // 6)
    return Source(sql, scope, 60 if "id" in shared else 300, [])


def narrowed(draft: Draft, table: Relation, shared: list[str]) -> Relation:
    """The shared columns in any order, and one whose name no other table has."""
    own = draft.name("c")
    names = draft.rng.sample([*shared, own], len(shared) + 1)
    select = ", ".join(f"j AS {own}" if name == own else name for name in names)
    columns = {name: KINDS.get(name, Kind.INTEGER) for name in names}
    return Relation(f"(SELECT {select} FROM {table.sql})", columns, table.rows)


def values(draft: Draft) -> Relation:
    kinds = [Kind.INTEGER, draft.one(*Kind)]
    columns = {draft.name("c"): kind for kind in kinds}

    def row(null_share: float) -> str:
        cells = (
            "NULL" if draft.chance(null_share) else draft.one(*CONSTANTS[kind])
            for kind in kinds
        )
        return f"({', '.join(cells)})"

    rows = [row(0)] + [row(0.3) for _ in range(draft.one(0, 1, 3))]
    draft.rng.shuffle(rows)
    table = f"(VALUES {', '.join(rows)}) {draft.name('t')}({', '.join(columns)})"
    return Relation(f"(SELECT * FROM {table})", columns, len(rows))


def unnested(draft: Draft, relation: Relation) -> Relation:
    """A row for each item of a list, or a column for each field of a struct."""
    rows = aliased(relation, draft.name("t"))
    parts = [(key(draft, [column(draft, rows.scope, Kind.INTEGER)]), [Kind.INTEGER])]
    other = draft.one(*rows.scope)
    parts.append((other.sql, [other.kind]))
    if draft.chance(0.25):
        struct = column(draft, rows.scope, Kind.STRUCT).sql
        parts.append((f"unnest({struct})", [Kind.INTEGER, Kind.TEXT]))
    else:
        lists = [
            expression(draft, rows.scope, Kind.LIST) for _ in range(draft.one(1, 1, 2))
        ]
        parts += [
            (f"unnest({each}) AS {draft.name('c')}", [Kind.INTEGER]) for each in lists
        ]
    draft.rng.shuffle(parts)
    columns = {draft.name("c"): kind for _, kinds in parts for kind in kinds}
    select = f"SELECT {', '.join(sql for sql, _ in parts)} FROM {rows.sql}"
    table = f"({select}) {draft.name('t')}({', '.join(columns)})"
    return Relation(f"(SELECT * FROM {table})", columns, relation.rows * 2)
