"""Aggregate calls, and GROUP BY with its grouping sets."""

from dataclasses import dataclass

from support.generated_sql.expressions import (
    NUMBERS,
    any_column,
    column,
    expression,
    key,
    sort_key,
    test,
)
from support.generated_sql.model import Draft, Kind, Scope, Value, listed


@dataclass(frozen=True)
class Grouping:
    sql: str
    scope: Scope  # The keys, and what else tells the groups apart.
    unique: Scope


def total(draft: Draft, scope: Scope, distinct_share: float = 0.2) -> Value:
    """A call whose result does not depend on the order of the rows."""
    if draft.chance(0.2):
        return Value("count(*)", Kind.INTEGER)
    subject = any_column(draft, scope)
    argument = subject.sql
    if draft.chance(0.3):
        argument = expression(draft, scope, subject.kind)
    functions = ["count", "min", "max"]
    if subject.kind in NUMBERS:
        functions += ["sum", "sum"]
    if subject.kind is Kind.BOOLEAN:
        functions += ["bool_and", "bool_or"]
    function = draft.one(*functions)
    call = f"{function}({draft.maybe(distinct_share, 'DISTINCT ')}{argument})"
    return Value(call, Kind.INTEGER if function == "count" else subject.kind)


def distinct_count(draft: Draft, scope: Scope) -> Value:
    return Value(f"count(DISTINCT {any_column(draft, scope).sql})", Kind.INTEGER)


def collection(draft: Draft, scope: Scope) -> Value:
    """Its own argument is its last sort key, so ties don't show."""
    kind = draft.one(Kind.INTEGER, Kind.TEXT)
    argument = column(draft, scope, kind).sql
    distinct = draft.maybe(0.3, "DISTINCT ")
    first = "" if distinct else draft.maybe(0.5, f"{key(draft, scope)} DESC, ")
    order = f"ORDER BY {first}{argument}{draft.direction()}"
    if kind is Kind.TEXT:
        return Value(f"string_agg({distinct}{argument}, ',' {order})", Kind.TEXT)
    return Value(f"array_agg({distinct}{argument} {order})", Kind.LIST)


def statistic(draft: Draft, scope: Scope) -> Value:
    """One of DuckDB's aggregates, in a form that shows no ties."""
    subject = any_column(draft, scope)
    value, other = subject.sql, key(draft, scope)
    number = column(draft, scope, Kind.INTEGER).sql
    return draft.one(
        Value(f"arg_{draft.one('min', 'max')}({value}, {value})", subject.kind),
        Value(f"first({value} ORDER BY {other} DESC, {value})", subject.kind),
        Value(f"any_value({value} ORDER BY {value})", subject.kind),
        Value(f"mode({number} ORDER BY {number})", Kind.INTEGER),
        Value(f"quantile_disc({value}, {draft.one(0, 0.25, 0.5, 1)})", subject.kind),
        Value(f"quantile_disc({number}, [0.25, 0.75])", Kind.LIST),
        Value(f"{draft.one('min', 'max')}({number}, 2)", Kind.LIST),
        Value(f"count_if({test(draft, scope)})", Kind.INTEGER),
        Value(f"mad({number})", Kind.NUMBER),
    )


def aggregate(draft: Draft, scope: Scope, condition: str) -> Value:
    call = draft.one(collection, statistic, *[total] * 6)(draft, scope)
    return Value(call.sql + draft.maybe(0.2, f" FILTER (WHERE {condition})"), call.kind)


def estimate(draft: Draft, scope: Scope) -> str:
    """A call whose last digits may differ, so that nothing may be computed from it."""
    function = draft.one("avg", "avg", "avg", "var_pop", "stddev_samp")
    argument = expression(draft, scope, draft.one(*NUMBERS))
    distinct = draft.maybe(0.15, "DISTINCT ") if function == "avg" else ""
    condition = draft.maybe(0.2, f" FILTER (WHERE {test(draft, scope)})")
    return f"{function}({distinct}{argument}){condition}"


def grouping(draft: Draft, scope: Scope) -> Grouping:
    if draft.chance(0.15):
        return Grouping(draft.maybe(0.1, " GROUP BY ()"), [], [])
    count = draft.one(1, 1, 1, 2, 2, 3)
    if draft.chance(0.75):
        keys = list(dict.fromkeys(sort_key(draft, scope) for _ in range(count)))
        return Grouping(f" GROUP BY {listed(keys)}", keys, keys)
    # DuckDB takes `t.x` and a USING column `x` for different keys, and then gives neither.
    columns = [any_column(draft, scope) for _ in range(count)]
    keys = list({value.sql.rpartition(".")[2]: value for value in columns}.values())
    level = Value(f"grouping({listed(draft.some(keys, 2))})", Kind.INTEGER)
    return Grouping(f" GROUP BY {grouping_sets(draft, keys)}", [*keys, level], [])


def grouping_sets(draft: Draft, keys: Scope) -> str:
    form = draft.one("ROLLUP", "CUBE", "GROUPING SETS")
    if form == "GROUPING SETS":
        others = [draft.one([], draft.some(keys, 2)) for _ in range(draft.one(1, 2))]
        return f"{form} ({', '.join(f'({listed(each)})' for each in [keys, *others])})"
    if len(keys) > 1 and draft.chance(0.3):
        return f"{keys[0].sql}, {form} ({listed(keys[1:])})"
    return f"{form} ({listed(keys)})"
