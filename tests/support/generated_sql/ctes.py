"""WITH clauses, plain and recursive."""

from dataclasses import replace

from support.generated_sql.expressions import column, test
from support.generated_sql.model import Draft, Kind, Relation, aliased
from support.generated_sql.selects import derived


def with_clause(draft: Draft) -> str:
    """Also adds the CTEs to the draft's tables."""
    definitions = {}
    is_recursive = False
    for _ in range(draft.one(1, 1, 2)):
        name = draft.name("q")
        if draft.chance(0.3):
            is_recursive = True
            body = draft.one(counter, walk)(draft, name)
            heading = f"{name}({', '.join(body.columns)})"
        else:
            body = derived(draft, draft.one(0, 0, 1))
            heading = name
        definitions[heading] = body.sql
        draft.tables += [replace(body, sql=name)] * 12
    for heading, sql in definitions.items():
        # Under RECURSIVE, DuckDB gives any UNION its first term's types. PostgreSQL does not.
        if is_recursive and "(" not in heading and " UNION " in sql:
            definitions[heading] = f"(FROM {sql})"
    hint = draft.one("", "", "", "MATERIALIZED ", "NOT MATERIALIZED ")
    listed = ", ".join(f"{name} AS {hint}{sql}" for name, sql in definitions.items())
    return f"WITH {'RECURSIVE ' if is_recursive else ''}{listed} "


def counter(draft: Draft, name: str) -> Relation:
    end = draft.one(0, 4, 7)
    if draft.chance(0.3):
        sql = f"(SELECT 1 UNION SELECT (n + 2) % 5 FROM {name})"
        return Relation(sql, {"n": Kind.INTEGER}, 5, ("n",))
    step = f"SELECT n + 1, path || 'b' FROM {name} WHERE n < {end}"
    sql = f"(SELECT 1, 'a' {draft.one('UNION', 'UNION ALL')} {step})"
    return Relation(sql, {"n": Kind.INTEGER, "path": Kind.TEXT}, end + 1, ("n",))


def walk(draft: Draft, name: str) -> Relation:
    """Follows the rows of a table as edges, to a depth or until nothing is new."""
    start = aliased(draft.table(10), draft.name("t"))
    edges = aliased(draft.table(25), draft.name("t"))
    first = column(draft, start.scope, Kind.INTEGER).sql
    tail = column(draft, edges.scope, Kind.INTEGER).sql
    head = column(draft, edges.scope, Kind.INTEGER).sql
    join = f"FROM {name} {draft.one('JOIN', 'JOIN', 'LEFT JOIN')} {edges.sql} ON {tail} = {name}.node"
    anchor = f"SELECT CAST({first} AS BIGINT), 0 FROM {start.sql} WHERE {test(draft, start.scope)}"
    if draft.chance(0.5):
        step = f"UNION SELECT {head}, 1 {join}"
    else:
        step = f"UNION ALL SELECT {head}, {name}.hops + 1 {join} WHERE {name}.hops < 2"
    return Relation(
        f"({anchor} {step})", {"node": Kind.INTEGER, "hops": Kind.INTEGER}, 40
    )
