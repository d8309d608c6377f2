"""Expressions on one row, which mean the same in Pennon and in DuckDB."""

from collections.abc import Callable

from support.generated_sql.model import Draft, Kind, Scope, Value
from support.generated_sql.tables import ZONES

COMPARISONS = ["<", "=", "<>", ">=", "IS DISTINCT FROM", "IS NOT DISTINCT FROM"]
CONSTANTS = {
    Kind.INTEGER: ["0", "1", "2", "3"],
    Kind.NUMBER: ["2.5", "1e0", "0.0"],
    Kind.TEXT: ["'a'", "'b'", "''"],
    Kind.BOOLEAN: ["true", "false"],
    Kind.DATE: ["DATE '2024-01-01'", "DATE '2024-02-29'"],
    Kind.TIMESTAMP: ["TIMESTAMP '2024-01-01 09:00:00'", "TIMESTAMP '2024-01-01'"],
    Kind.ZONED: [
        "TIMESTAMPTZ '2024-01-01 00:00:00+00:00'",
        "TIMESTAMPTZ '2024-01-01 09:00:00'",
    ],
    Kind.LIST: ["[1, 2]", "[1]", "[1, NULL, 3]"],
    Kind.STRUCT: ["{'x': 1, 'y': 'a'}", "{'x': 2, 'y': 'b'}"],
}
NUMBERS = (Kind.INTEGER, Kind.NUMBER)
TIMES = (Kind.DATE, Kind.TIMESTAMP, Kind.ZONED)
# `$INTEGER` stands for an operand of that kind, and `$ZONE` for a zone's name.
FORMS = {
    Kind.INTEGER: [
        *(f"( $INTEGER {operator} $INTEGER )" for operator in "++--*"),
        "( $INTEGER % 3)",
        "( $INTEGER / 2)",
        "abs( $INTEGER )",
        "length( $TEXT )",
        "CAST( $BOOLEAN AS INT)",
        "( $STRUCT )['x']",
        "( $LIST )[1]",
        "( $LIST )[-1]",
        "array_length( $LIST )",
        "len( $LIST )",
        "list_sum( $LIST )",
        "list_reduce( $LIST , lambda sum, item: sum + item, $INTEGER )",
        "if( $BOOLEAN , $INTEGER , $INTEGER )",
        "( $INTEGER // 2)",
        "extract(year FROM $DATE )",
        "extract(hour FROM $TIMESTAMP )",
        "year( $DATE )",
        "month( $TIMESTAMP )",
        "hour( $ZONED )",
        "dayofweek( $DATE )",
        "date_diff('day', $DATE , $TIMESTAMP )",
        "strlen( $TEXT )",
        "json_array_length(to_json( $LIST ))",
        "json_array_length(json_remove(json_set(to_json( $LIST ), '/2', '7'), '/1'))",
        "CAST(to_json( $STRUCT ) ->> 'x' AS BIGINT)",
    ],
    Kind.NUMBER: [
        *(f"( $NUMBER {operator} $NUMBER )" for operator in "+-*"),
        *(f"( $INTEGER {operator} $NUMBER )" for operator in "+-*"),
        "coalesce( $NUMBER , $INTEGER )",
        "CAST( $INTEGER AS DOUBLE)",
    ],
    Kind.TEXT: [
        "upper( $TEXT )",
        "( $TEXT || $TEXT )",
        "concat( $TEXT , $TEXT )",
        "substr( $TEXT , 1, 1)",
        "( $TEXT )[ $INTEGER :]",
        "CAST( $INTEGER AS VARCHAR)",
        "( $STRUCT )['y']",
        "strftime( $TIMESTAMP , '%Y-%m')",
        "regexp_extract( $TEXT , '[ab]')",
        "string_split( $TEXT , 'b')[1]",
        "printf('%s:%d', $TEXT , $INTEGER )",
        "(json_object('k', $TEXT ) ->> 'k')",
    ],
    Kind.DATE: ["( $DATE + 1)", "CAST( $TIMESTAMP AS DATE)", "last_day( $DATE )"],
    Kind.TIMESTAMP: [
        "( $TIMESTAMP + INTERVAL '9 hours')",
        "( $TIMESTAMP - INTERVAL '1 month')",
        "( $TIMESTAMP + $INTEGER * INTERVAL '1 hour')",
        "date_trunc('day', $TIMESTAMP )",
        "time_bucket(INTERVAL '6 hours', $TIMESTAMP )",
        "CAST( $DATE AS TIMESTAMP)",
        "CAST( $ZONED AS TIMESTAMP)",
        "( $ZONED AT TIME ZONE $ZONE )",
    ],
    Kind.ZONED: [
        "( $ZONED + INTERVAL '9 hours')",
        "CAST( $TIMESTAMP AS TIMESTAMPTZ)",
        "( $TIMESTAMP AT TIME ZONE $ZONE )",
    ],
    Kind.LIST: [
        "[ $INTEGER , $INTEGER ]",
        "[ $INTEGER ]",
        "list_transform( $LIST , lambda item, place: item * place + $INTEGER )",
        "list_filter( $LIST , lambda item: item > $INTEGER )",
    ],
    Kind.STRUCT: ["{'x': $INTEGER , 'y': $TEXT }"],
}


def column(draft: Draft, scope: Scope, *kinds: Kind) -> Value:
    """One of those kinds, or else a constant that can't be taken for a position."""
    if found := [value for value in scope if value.kind in kinds]:
        return draft.one(*found)
    kind = kinds[0]
    return Value(typed(draft.one(*CONSTANTS[kind]), kind), kind)


def typed(constant: str, kind: Kind) -> str:
    if kind is Kind.STRUCT:
        # The two dialects spell a struct's type differently.
        return f"(CASE WHEN true THEN {constant} ELSE {CONSTANTS[kind][0]} END)"
    return f"CAST({constant} AS {kind.value})"


def key(draft: Draft, scope: Scope) -> str:
    """A numeric column. Those of all tables have values in common."""
    kinds = NUMBERS if draft.chance(0.4) else [Kind.INTEGER]
    return column(draft, scope, *kinds).sql


def any_column(draft: Draft, scope: Scope) -> Value:
    if draft.chance(0.3):
        return column(draft, scope, Kind.INTEGER)
    chosen = draft.one(*scope)
    if chosen.kind is Kind.STRUCT and chosen.is_qualified_column and draft.chance(0.4):
        return draft.one(*fields(chosen))
    return chosen


def sort_key(draft: Draft, scope: Scope) -> Value:
    """Something to sort, group or partition by: it is never a constant."""
    plain = any_column(draft, scope)
    if draft.chance(0.2):
        computed = compound(draft, scope, plain.kind, 1)
        if any(value.sql in computed for value in scope):
            return Value(computed, plain.kind)
    return plain


def expression(draft: Draft, scope: Scope, kind: Kind, depth: int = 1) -> str:
    if depth > 0 and draft.chance(0.3):
        return compound(draft, scope, kind, depth)
    if draft.chance(0.01):
        return typed("NULL", kind)
    if draft.chance(0.12):
        return draft.one(*CONSTANTS[kind])
    return column(draft, scope, kind).sql


def compound(draft: Draft, scope: Scope, kind: Kind, depth: int) -> str:
    def operand(wanted: Kind) -> str:
        return expression(draft, scope, wanted, depth - 1)

    if kind is Kind.BOOLEAN:
        return f"({test(draft, scope, depth - 1)})"
    if draft.chance(0.6):
        filled = fill(draft, draft.one(*FORMS[kind]), operand)
        # The dialect refuses a subquery inside a lambda.
        if "SELECT" not in filled.partition("lambda")[2]:
            return filled
    first = operand(kind)
    if draft.chance(0.4):
        otherwise = draft.maybe(0.8, f" ELSE {operand(kind)}")
        return f"(CASE WHEN {test(draft, scope, 0)} THEN {first}{otherwise} END)"
    function = draft.one("coalesce", "coalesce", "nullif", "greatest", "least")
    return f"{function}({first}, {operand(kind)})"


def fill(draft: Draft, form: str, operand: Callable[[Kind], str]) -> str:
    def word(text: str) -> str:
        if text == "$ZONE":
            return f"'{draft.one(*ZONES)}'"
        return operand(Kind[text[1:]]) if text.startswith("$") else text

    text = " ".join(map(word, form.split()))
    return text.replace("( ", "(").replace(" )", ")").replace(" ,", ",")


def comparable(draft: Draft, kind: Kind) -> Kind:
    """That kind, or at times another that it can be compared with."""
    for family in (NUMBERS, TIMES):
        if kind in family and draft.chance(0.3):
            return draft.one(*family)
    return kind


def fields(struct: Value) -> Scope:
    parent = struct.sql if struct.is_qualified_column else f"({struct.sql})"
    return [Value(f"{parent}['x']", Kind.INTEGER), Value(f"{parent}['y']", Kind.TEXT)]


def list_search(draft: Draft, items: str) -> str:
    if draft.chance(0.5):
        return f"array_contains({items}, {draft.one(1, 3)})"
    sides = [items, draft.one(*CONSTANTS[Kind.LIST], "[2, 3]")]
    if draft.chance(0.2):
        sides.reverse()
    return f"{draft.one('array_has_any', 'array_has_all')}({', '.join(sides)})"


def test(draft: Draft, scope: Scope, depth: int = 1) -> str:
    subject = any_column(draft, scope)
    negation = draft.one("", "NOT ")
    if draft.chance(0.4):
        left = expression(draft, scope, subject.kind, depth)
        right = expression(draft, scope, comparable(draft, subject.kind), depth)
        return f"({left} {draft.one(*COMPARISONS)} {right})"
    if draft.chance(0.25):
        return f"{subject.sql} IS {negation}NULL"
    if subject.kind is Kind.BOOLEAN:
        return subject.sql + draft.one("", " IS TRUE", " IS NOT TRUE")
    if subject.kind is Kind.TEXT and draft.chance(0.6):
        return f"{subject.sql} {negation}{draft.one('LIKE', 'ILIKE')} 'a%'"
    if subject.kind is Kind.LIST and draft.chance(0.6):
        return negation + list_search(draft, subject.sql)
    if subject.kind is Kind.STRUCT and draft.chance(0.6):
        return test(draft, fields(subject), 0)
    if subject.kind in NUMBERS and draft.chance(0.5):
        return f"{subject.sql} {negation}BETWEEN 1 AND 3"
    items = draft.some(CONSTANTS[comparable(draft, subject.kind)], 4)
    return (
        f"{subject.sql} {negation}IN ({', '.join(items)}{draft.maybe(0.3, ', NULL')})"
    )
