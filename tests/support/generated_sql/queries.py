"""Whole queries: their CTEs, their outermost SELECT, its order and its page."""

import random
from dataclasses import dataclass, replace

from support.generated_sql.ctes import with_clause
from support.generated_sql.expressions import sort_key
from support.generated_sql.model import Draft, Relation, aliased
from support.generated_sql.selects import (
    HUGE,
    Select,
    add_distinct_on,
    select,
    set_operation,
)
from support.generated_sql.sources import link, using_chain
from support.generated_sql.subqueries import condition
from support.generated_sql.tables import KINDS, STORED, VECTOR_ROWS, VECTORS

# With DuckDB's spellings. Equal cosines may round apart, so they have no sure order.
DISTANCES = {
    "array_distance({}, {})": "list_distance({}, {})",
    "inner_product({}, {})": "list_inner_product({}, {})",
    "({} <-> {})": "list_distance({}, {})",
    "({} <#> {})": "-list_inner_product({}, {})",
}


@dataclass(frozen=True)
class Query:
    """Rows that tie may come in any order, so a page may have several right answers.

    DuckDB runs `reference`, which shows them all. It has no LIMIT or OFFSET, and the
    sort keys that `sql` does not select are its last `hidden` columns.
    """

    sql: str
    reference: str
    keys: tuple[int, ...] = ()  # The columns of `reference` that it is sorted by.
    hidden: int = 0
    offset: int = 0
    limit: int | None = None


def query(seed: int, number: int) -> Query:
    """Any one can be made again without those before it."""
    draft = Draft(random.Random(f"{seed}/{number}"), [*STORED])
    if draft.chance(0.04):
        return paged(draft, by_distance(draft))
    ctes = with_clause(draft) if draft.chance(0.2) else ""
    made = body(draft, depth=draft.one(0, 1, 1, 1, 2) if not ctes else draft.one(0, 1))
    if made.keys and draft.chance(0.05):
        # The dialect keeps a subquery's order.
        made = replace(made, sql=f"SELECT * FROM ({made.sql})")
    if draft.chance(0.45 if made.keys else 0.1):
        made = paged(draft, made)
    return replace(made, sql=ctes + made.sql, reference=ctes + made.reference)


def body(draft: Draft, depth: int) -> Query:
    if draft.chance(0.02):
        sql = f"SELECT * FROM {using_chain(draft).sql}"
        return Query(sql, sql)
    if draft.chance(0.08):
        sql, first = set_operation(draft, depth)
        if draft.chance(0.5):
            return Query(sql, sql)
        keys = draft.some([*range(len(first.items))], 3)
        sql += " ORDER BY " + ", ".join(f"{n + 1}{draft.direction()}" for n in keys)
        return Query(sql, sql, tuple(keys))
    made = select(draft, depth)
    if draft.chance(0.06):
        add_distinct_on(draft, made)
    elif draft.chance(0.45):
        sql = made.sql(*estimates(draft, made))
        return Query(sql, sql)
    return ordered(draft, made)


def by_distance(draft: Draft) -> Query:
    """Rows by their distance from a constant vector."""
    rows = aliased(Relation("v", KINDS, VECTOR_ROWS), draft.name("t"))
    source = f"FROM {rows.sql}"
    if draft.chance(0.15):
        other = aliased(draft.table(), draft.name("t"))
        source += f" JOIN {other.sql} ON {link(draft, rows.scope, other.scope, '=')}"
    if draft.chance(0.5):
        source += f" WHERE {condition(draft, rows.scope)}"
    ours, theirs = draft.one(*DISTANCES.items())
    sides = draft.rng.sample(["vector", str(draft.one(*VECTORS))], 2)
    distance = ours.format(*sides)
    reference = theirs.format(*sides)
    direction = draft.direction()
    items = draft.some(rows.scope, 3)
    names = ", ".join(f"{item.sql} AS {draft.name('c')}" for item in items)
    keys, later = [len(items)], ""
    if draft.chance(0.5):
        keys.append(0)
        later = f", 1{draft.direction()}"
    is_hidden = draft.chance(0.5)
    shown = "" if is_hidden else f", {distance}"
    return Query(
        f"SELECT {names}{shown} {source} ORDER BY {distance}{direction}{later}",
        f"SELECT {names}, {reference} AS h {source} ORDER BY h{direction}{later}",
        tuple(keys),
        int(is_hidden),
    )


def estimates(draft: Draft, made: Select) -> list[str]:
    is_plain = not made.is_distinct and not made.distinct_on
    return made.estimates if is_plain and draft.chance(0.4) else []


def ordered(draft: Draft, made: Select) -> Query:
    """Sorts by aliases, positions and expressions, selected or not."""
    names = [*made.items]
    more = estimates(draft, made)
    hidden = [value.sql for value in made.distinct_on]
    if not hidden and not made.is_distinct and draft.chance(0.3):
        hidden.append(sort_key(draft, made.scope).sql)
    terms = {len(names) + len(more) + n: sql for n, sql in enumerate(hidden)}
    positions = draft.rng.sample(range(len(names)), len(names))
    if not made.distinct_on and draft.chance(0.5):
        positions = positions[: draft.one(0, 1) if hidden else draft.one(1, 2)]
    for position in positions:
        value = made.items[names[position]]
        spellings = [names[position], str(position + 1)]
        if value in made.scope:
            spellings.append(value.sql)
        terms[position] = draft.one(*spellings)
    directions = {position: draft.direction() for position in terms}
    order = ", ".join(terms[n] + direction for n, direction in directions.items())
    by_position = ", ".join(
        f"{n + 1}{direction}" for n, direction in directions.items()
    )
    if not hidden and not more and draft.chance(0.05):
        sql = f"{made.sql()} ORDER BY ALL"
        return Query(sql, sql, tuple(range(len(names))))
    shown = [f"{sql} AS {draft.name('h')}" for sql in hidden]
    reference = f"{made.sql(*more, *shown)} ORDER BY {by_position}"
    return Query(
        f"{made.sql(*more)} ORDER BY {order}", reference, tuple(terms), len(hidden)
    )


def paged(draft: Draft, made: Query) -> Query:
    huge = [*HUGE, 2**63 - 1]
    limit = draft.one(*huge) if draft.chance(0.15) else draft.one(0, 1, 3, 4, 10)
    offset = draft.one(*huge) if draft.chance(0.04) else draft.one(0, 0, 1, 2, 5)
    if draft.chance(0.1):
        return replace(made, sql=f"{made.sql} OFFSET {offset}", offset=offset)
    page = f"LIMIT {limit} OFFSET {offset}" if offset else f"LIMIT {limit}"
    return replace(made, sql=f"{made.sql} {page}", offset=offset, limit=limit)
