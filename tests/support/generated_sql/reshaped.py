"""Relations in DuckDB's own syntax: its joins, aliases, pivots, structs and JSON."""

from support.generated_sql.expressions import (
    NUMBERS,
    TIMES,
    any_column,
    column,
    expression,
    test,
)
from support.generated_sql.model import Draft, Kind, Relation, Source, Value, aliased
from support.generated_sql.sources import link
from support.generated_sql.tables import STORED


def reshaped(draft: Draft, relation: Relation) -> Relation:
    shape = draft.one(
        *(tested, as_of, as_of, with_aliases, pivoted, unpivoted, sampled),
        *(numbered, spread, through_json),
    )
    return shape(draft, relation, aliased(relation, draft.name("t")))


def selected(draft: Draft, values: list[Value], rest: str, rows: int) -> Relation:
    columns = {draft.name("c"): value for value in values}
    items = ", ".join(f"{value.sql} AS {name}" for name, value in columns.items())
    kinds = {name: value.kind for name, value in columns.items()}
    return Relation(f"(SELECT {items} {rest})", kinds, rows)


def tested(draft: Draft, relation: Relation, left: Source) -> Relation:
    right = aliased(draft.table(60), draft.name("t"))
    on = link(draft, left.scope, right.scope, draft.one(*"===<"))
    on += draft.maybe(0.4, f" AND {test(draft, left.scope + right.scope)}")
    join = f"{left.sql} {draft.one('SEMI', 'ANTI')} JOIN {right.sql} ON {on}"
    sql = f"(SELECT * FROM {join})"
    return Relation(sql, relation.columns, relation.rows, relation.unique)


def as_of(draft: Draft, relation: Relation, left: Source) -> Relation:
    """Of the right side it selects only what tied matches have in common."""
    right = aliased(draft.one(*STORED), draft.name("t"))

    def pair(*kinds: Kind) -> tuple[Value, Value]:
        own = column(draft, left.scope, *kinds, Kind.INTEGER)
        return own, column(draft, right.scope, own.kind)

    time = pair(*NUMBERS, *TIMES, Kind.TEXT)
    keys = [pair(Kind.INTEGER, Kind.TEXT, Kind.BOOLEAN) for _ in range(draft.one(0, 1))]
    on = [f"{time[0].sql} {draft.one('>=', '>', '<=', '<')} {time[1].sql}"]
    on += [f"{own.sql} = {other.sql}" for own, other in keys]
    # DuckDB's right and full ASOF joins lose some of the right rows that have no match.
    kind = draft.one("", "LEFT ")
    values = [column(draft, left.scope, Kind.INTEGER), *time]
    values += [other for _, other in keys]
    join = f"FROM {left.sql} ASOF {kind}JOIN {right.sql} ON {' AND '.join(on)}"
    return selected(draft, values, join, relation.rows)


def with_aliases(draft: Draft, relation: Relation, rows: Source) -> Relation:
    """Each item, and WHERE, may use the aliases before it."""
    aliases: list[Value] = []
    items = []
    for kind in [Kind.INTEGER, *(any_column(draft, rows.scope).kind for _ in range(2))]:
        scope = aliases if aliases and draft.chance(0.6) else rows.scope
        alias = Value(draft.name("c"), kind)
        items.append(f"{expression(draft, scope, kind, 2)} AS {alias.sql}")
        aliases.append(alias)
    sql = f"(SELECT {', '.join(items)} FROM {rows.sql} WHERE {test(draft, aliases)})"
    return Relation(sql, {value.sql: value.kind for value in aliases}, relation.rows)


def pivoted(draft: Draft, relation: Relation, rows: Source) -> Relation:
    group, key, value = (column(draft, rows.scope, Kind.INTEGER).sql for _ in range(3))
    source = f"(SELECT {group} AS g, {key} AS k, {value} AS v FROM {rows.sql})"
    total = draft.one("sum(v)", "count(*)", "max(v + 1)", "count(DISTINCT v)")
    pivot = draft.one(
        f"(PIVOT {source} ON k IN (1, 2) USING {total} GROUP BY g)",
        f"(FROM {source} PIVOT ({total} FOR k IN (1, 2) GROUP BY g))",
    )
    names = [draft.name("c") for _ in range(3)]
    sql = f"(SELECT * FROM {pivot} {draft.name('t')}({', '.join(names)}))"
    return Relation(sql, dict.fromkeys(names, Kind.INTEGER), 9, (names[0],))


def unpivoted(draft: Draft, relation: Relation, rows: Source) -> Relation:
    kept, name, value = (draft.name("c") for _ in range(3))
    kind = any_column(draft, rows.scope).kind
    x, y = (column(draft, rows.scope, kind).sql for _ in range(2))
    number = column(draft, rows.scope, Kind.INTEGER).sql
    source = f"(SELECT {number} AS {kept}, {x} AS x, {y} AS y FROM {rows.sql})"
    sql = draft.one(
        f"(UNPIVOT {source} ON x, y INTO NAME {name} VALUE {value})",
        f"(UNPIVOT {source} ON COLUMNS(* EXCLUDE {kept}) INTO NAME {name} VALUE {value})",
        f"(FROM {source} UNPIVOT INCLUDE NULLS ({value} FOR {name} IN (x, y)))",
    )
    columns = {kept: Kind.INTEGER, name: Kind.TEXT, value: kind}
    return Relation(sql, columns, relation.rows * 2)


def sampled(draft: Draft, relation: Relation, rows: Source) -> Relation:
    """Only a sample of all the rows has one right answer."""
    sample = draft.one("100% (bernoulli)", "100% (bernoulli, 7)", "100000 ROWS")
    sql = f"(SELECT * FROM {rows.sql} {draft.one('TABLESAMPLE', 'USING SAMPLE')} {sample})"
    return Relation(sql, relation.columns, relation.rows, relation.unique)


def numbered(draft: Draft, relation: Relation, rows: Source) -> Relation:
    name = draft.name("t")
    items = f"unnest({expression(draft, rows.scope, Kind.LIST)}) WITH ORDINALITY"
    join = draft.one(
        f", {items} {name}(v, n)", f" LEFT JOIN {items} {name}(v, n) ON true"
    )
    values = [Value(f"{name}.{each}", Kind.INTEGER) for each in "vn"]
    values.append(draft.one(*rows.scope))
    return selected(draft, values, f"FROM {rows.sql}{join}", relation.rows * 2)


def spread(draft: Draft, relation: Relation, rows: Source) -> Relation:
    """A stored table's structs as columns, beside a prefix alias or some COLUMNS."""
    table = draft.one(*STORED)
    fields = draft.one(
        "r.*",
        "unnest(r, recursive := true)",
        "unnest([r, r], recursive := true)",
        "unnest({'inner': [r][1]}, max_depth := 2)",
    )
    number = draft.one(
        "n: i + 1",
        "* LIKE 'j'",
        "coalesce(*COLUMNS(['i', 'j']))",
        "COLUMNS(lambda c: c = 'i')",
    )
    kinds = [Kind.INTEGER, Kind.INTEGER, Kind.TEXT]
    columns = {draft.name("c"): kind for kind in kinds}
    inner = f"(SELECT {number}, {fields} FROM {table.sql})"
    sql = f"(SELECT * FROM {inner} {draft.name('t')}({', '.join(columns)}))"
    return Relation(sql, columns, table.rows * 2)


def through_json(draft: Draft, relation: Relation, rows: Source) -> Relation:
    name = draft.name("t")
    items = column(draft, rows.scope, Kind.LIST).sql
    typed = f"""from_json(json_object('a', {items}), '{{"a": ["INT"]}}')['a']"""
    values = [
        Value(f"CAST({name}.value AS INT)", Kind.INTEGER),
        Value(f"{name}.fullkey", Kind.TEXT),
        Value(typed, Kind.LIST),
    ]
    rest = f"FROM {rows.sql}, json_each(to_json({items})) {name}"
    return selected(draft, values, rest, relation.rows * 2)
