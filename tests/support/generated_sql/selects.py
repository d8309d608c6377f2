"""One SELECT, with its groups, windows and DISTINCT, and the relations made of those."""

import re
from dataclasses import dataclass, field

from support.generated_sql import sources
from support.generated_sql.aggregates import (
    aggregate,
    distinct_count,
    estimate,
    grouping,
    total,
)
from support.generated_sql.expressions import (
    any_column,
    column,
    expression,
    sort_key,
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
    listed,
)
from support.generated_sql.reshaped import reshaped
from support.generated_sql.subqueries import (
    SET_OPERATIONS,
    can_correlate,
    condition,
    scalar,
)
from support.generated_sql.tables import KINDS, STORED
from support.generated_sql.windows import Windows

# Past 32 bits, and the most that DuckDB takes.
HUGE = [2**31, 2**32, 2**32 + 2, 2**62 - 1]


@dataclass
class Select:
    """A SELECT up to its ORDER BY."""

    source: str  # FROM and WHERE.
    scope: Scope  # What its items and sort keys may use.
    unique: Scope
    rows: int
    fresh: Scope = field(default_factory=list)  # Group keys, aggregates and windows.
    estimates: list[str] = field(default_factory=list)
    items: dict[str, Value] = field(default_factory=dict)  # By their aliases.
    group_by: str = ""
    last_clauses: str = ""  # HAVING, WINDOW and QUALIFY.
    is_distinct: bool = False
    distinct_on: Scope = field(default_factory=list)
    is_distinct_by_position: bool = False

    def sql(self, *more_items: str) -> str:
        start = "SELECT DISTINCT" if self.is_distinct else "SELECT"
        if self.is_distinct_by_position:
            start = f"SELECT DISTINCT ON ({', '.join(map(self.position, self.distinct_on))})"
        elif self.distinct_on:
            start = f"SELECT DISTINCT ON ({listed(self.distinct_on)})"
        items = [
            value.sql if value.sql.endswith(f".{name}") else f"{value.sql} AS {name}"
            for name, value in self.items.items()
        ]
        clauses = self.source + self.group_by + self.last_clauses
        return f"{start} {', '.join([*items, *more_items])} {clauses}"

    def position(self, value: Value) -> str:
        """Its place in the select list, or else its own text."""
        selected = [*self.items.values()]
        return str(selected.index(value) + 1) if value in selected else value.sql

    @property
    def sortable(self) -> Scope:
        """DuckDB does not know a window's name outside the select list and QUALIFY."""
        return [v for v in self.scope if not re.search(r"OVER \(?w", v.sql)]

    @property
    def kinds(self) -> list[Kind]:
        return [value.kind for value in self.items.values()]


def select(draft: Draft, depth: int, kinds: list[Kind] | None = None) -> Select:
    """With `kinds`, its columns are of those kinds."""
    source = sources.source(draft, lambda: relation(draft, depth - 1))
    where = f" WHERE {condition(draft, source.scope)}" if draft.chance(0.4) else ""
    made = Select(f"FROM {source.sql}{where}", source.scope, source.unique, source.rows)
    if draft.chance(0.4):
        add_groups(draft, made)
    if draft.chance(0.22):
        add_windows(draft, made)
    if kinds:
        chosen = [Value(expression(draft, made.scope, kind), kind) for kind in kinds]
    else:
        chosen = select_list(draft, made)
    for value in chosen:
        made.items[alias(draft, made, value)] = value
    # The unique columns of a plain GROUP BY are its keys.
    if made.group_by and made.unique and draft.chance(0.25):
        made.group_by = f" GROUP BY {', '.join(map(made.position, made.unique))}"
    made.is_distinct = draft.chance(0.2)
    return made


def add_groups(draft: Draft, made: Select) -> None:
    groups = grouping(draft, made.scope)
    totals = [
        aggregate(draft, made.scope, condition(draft, made.scope, 0))
        for _ in range(draft.one(1, 1, 2, 3))
    ]
    if draft.chance(0.1):
        totals = [total(draft, made.scope, distinct_share=0) for _ in totals[1:]]
        totals += [distinct_count(draft, made.scope) for _ in range(draft.one(2, 3))]
    made.estimates = [estimate(draft, made.scope)]
    made.fresh = groups.scope + totals
    made.scope = [*made.fresh, Value("count(*)", Kind.INTEGER)]
    made.unique = groups.unique
    made.rows = min(made.rows, 8 ** len(groups.scope))
    made.group_by = groups.sql
    if draft.chance(0.25):
        having = draft.one(
            "count(*) > 1",
            "count(*) > (SELECT max(i) FROM c)",
            "(SELECT max(i) FROM c) > 9",
            condition(draft, made.scope, 1),
        )
        made.last_clauses += f" HAVING {having}"


def add_windows(draft: Draft, made: Select) -> None:
    windows = Windows(draft, made.scope, made.unique)
    calls = windows.calls() + (windows.calls() if draft.chance(0.3) else [])
    made.last_clauses += windows.clause()
    made.fresh = made.fresh + calls
    made.scope = made.scope + calls
    if draft.chance(0.2):
        call = draft.one(*calls)
        more = draft.maybe(0.3, f" AND {test(draft, made.scope)}")
        compared = (
            f"{draft.one('<=', '=', '>')} {expression(draft, made.scope, call.kind, 0)}"
        )
        made.last_clauses += f" QUALIFY {call.sql} {compared}{more}"


def select_list(draft: Draft, made: Select) -> Scope:
    chosen = [value for value in made.fresh if draft.chance(0.75)]
    if draft.chance(0.3):
        chosen += [value for value in made.unique if value not in chosen]
    for _ in range(draft.one(0, 0, 1) if chosen else draft.one(1, 2, 3)):
        chosen.append(item(draft, made.scope))
    if not any(value.kind is Kind.INTEGER for value in chosen):
        chosen.append(column(draft, made.scope, Kind.INTEGER))
    draft.rng.shuffle(chosen)
    return chosen


def item(draft: Draft, scope: Scope) -> Value:
    if draft.chance(0.1) and can_correlate(scope):
        return Value(scalar(draft, scope), Kind.NUMBER)
    if draft.chance(0.1):
        return Value(f"({condition(draft, scope)})", Kind.BOOLEAN)
    kind = any_column(draft, scope).kind
    return Value(expression(draft, scope, kind, draft.one(1, 2)), kind)


def alias(draft: Draft, made: Select, value: Value) -> str:
    """A new name, the column's own, or one that hides a column of the input."""
    name = draft.name("c")
    if value.is_qualified_column and draft.chance(0.5):
        name = value.sql.partition(".")[2]
    elif draft.chance(0.1):
        name = draft.one(*KINDS)
    is_taken = name in made.items or any(name == other.sql for other in made.scope)
    return draft.name("c") if is_taken else name


def add_distinct_on(draft: Draft, made: Select) -> None:
    """The caller must sort by these keys, and then by every item."""
    made.is_distinct = False
    keys = (sort_key(draft, made.sortable) for _ in range(draft.one(1, 1, 2)))
    made.distinct_on = list(dict.fromkeys(keys))
    made.is_distinct_by_position = draft.chance(0.3)


def all_of(draft: Draft, rows: Source) -> str:
    return f"{draft.one('SELECT * FROM', 'FROM')} {rows.sql}"


def set_operation(draft: Draft, depth: int) -> tuple[str, Select]:
    """Its text, and its first SELECT, which names the columns."""
    first = select(draft, depth)
    sql = first.sql()
    for _ in range(draft.one(1, 1, 1, 2)):
        # A relative of the first has rows in common with it.
        if draft.chance(0.3):
            rows = aliased(as_relation(first, first.sql()), draft.name("t"))
            other = f"{all_of(draft, rows)} WHERE {test(draft, rows.scope)}"
        else:
            other = select(draft, depth - 1, first.kinds).sql()
        sql += f" {draft.one(*SET_OPERATIONS)} {other}"
    return sql, first


def as_relation(made: Select, sql: str) -> Relation:
    columns = {name: value.kind for name, value in made.items.items()}
    names = {value: name for name, value in made.items.items()}
    unique: tuple[str, ...] = ()
    if made.is_distinct:
        unique = tuple(columns)
    elif all(value in names for value in made.unique):
        unique = tuple(names[value] for value in made.unique)
    return Relation(f"({sql})", columns, made.rows, unique)


def page(draft: Draft) -> str:
    limit = draft.one(*HUGE) if draft.chance(0.1) else draft.one(0, 1, 2, 4, 8, 20)
    offset = draft.one(*HUGE) if draft.chance(0.02) else draft.one(0, 1, 2, 5)
    return draft.one(
        f" LIMIT {limit}", f" LIMIT {limit} OFFSET {offset}", f" OFFSET {offset}"
    )


def derived(draft: Draft, depth: int) -> Relation:
    if draft.chance(0.12):
        sql, first = set_operation(draft, depth)
        return Relation(f"({sql})", as_relation(first, sql).columns, first.rows + 30)
    made = select(draft, depth)
    if draft.chance(0.75):
        return as_relation(made, made.sql())
    if draft.chance(0.3):
        add_distinct_on(draft, made)
    keys = [value.sql for value in made.distinct_on]
    if not keys and not made.is_distinct and draft.chance(0.5):
        keys.append(sort_key(draft, made.sortable).sql)
    keys += draft.rng.sample([*made.items], len(made.items))
    order = ", ".join(key + draft.direction() for key in keys)
    return as_relation(
        made, f"{made.sql()} ORDER BY {order}{draft.maybe(0.7, page(draft))}"
    )


def whole_rows(draft: Draft) -> Relation:
    """A query with all the columns of a stored table."""
    table = draft.one(*STORED)
    rows = aliased(table, draft.name("t"))
    start = all_of(draft, rows)
    order = f"{sort_key(draft, rows.scope).sql}{draft.direction()}, id"
    sql = draft.one(
        f"{start} WHERE {condition(draft, rows.scope, 1)}",
        f"{start} ORDER BY {order}{page(draft)}",
        f"SELECT * FROM ({start} ORDER BY id LIMIT 20) WHERE j = 2",
        "",
    )
    if sql:
        return Relation(f"({sql})", KINDS, table.rows, table.unique)
    sql = f"SELECT * FROM b {draft.one(*SET_OPERATIONS)} {start} WHERE {test(draft, rows.scope)}"
    return Relation(f"({sql})", KINDS, table.rows + 25)


def relation(draft: Draft, depth: int) -> Relation:
    if depth < 0 or draft.chance(0.55):
        return draft.table()
    if draft.chance(0.2):
        return reshaped(draft, relation(draft, depth - 1))
    if draft.chance(0.7):
        return derived(draft, depth)
    if draft.chance(0.5):
        return whole_rows(draft)
    if draft.chance(0.35):
        return sources.values(draft)
    return sources.unnested(draft, relation(draft, depth - 1))
