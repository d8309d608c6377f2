"""Window calls. Only those whose order is total may tell apart rows that tie."""

from dataclasses import dataclass, field

from support.generated_sql.aggregates import collection, total
from support.generated_sql.expressions import (
    CONSTANTS,
    any_column,
    key,
    sort_key,
    test,
)
from support.generated_sql.model import Draft, Kind, Scope, Value, listed

BOUNDS = [
    "UNBOUNDED PRECEDING",
    "3 PRECEDING",
    "1 PRECEDING",
    "CURRENT ROW",
    "1 FOLLOWING",
    "2 FOLLOWING",
    "UNBOUNDED FOLLOWING",
]
PEER_BOUNDS = ["UNBOUNDED PRECEDING", "CURRENT ROW", "UNBOUNDED FOLLOWING"]


@dataclass
class Windows:
    """The windows of one SELECT."""

    draft: Draft
    scope: Scope
    unique: Scope
    definitions: list[str] = field(default_factory=list)

    def clause(self) -> str:
        return f" WINDOW {', '.join(self.definitions)}" if self.definitions else ""

    def calls(self) -> Scope:
        """One or two calls on the same window."""
        draft = self.draft
        if draft.chance(0.06):
            call = self.call(is_total=False)
            return [Value(f"{call.sql} OVER ()", call.kind)]
        is_total = bool(self.unique) and draft.chance(0.55)
        order, frame = self.total_order() if is_total else self.partial_order()
        keys = [sort_key(draft, self.scope) for _ in range(draft.one(0, 1, 1, 2))]
        partition = f"PARTITION BY {listed(keys)}" if keys else ""
        over = self.over(partition, order, frame)
        calls = [self.call(is_total) for _ in range(draft.one(1, 1, 2))]
        return [Value(f"{call.sql} OVER {over}", call.kind) for call in calls]

    def over(self, partition: str, order: str, frame: str) -> str:
        """The window in place, by name, or as the extension of a named one."""
        parts = [part for part in (partition, order, frame) if part]
        if not parts or self.draft.chance(0.5):
            return f"({' '.join(parts)})"
        cut = self.draft.rng.randint(1, len(parts))
        name = self.define(" ".join(parts[:cut]))
        if cut == len(parts):
            return name
        extended = " ".join([name, *parts[cut:]])
        return self.define(extended) if self.draft.chance(0.3) else f"({extended})"

    def define(self, window: str) -> str:
        name = self.draft.name("w")
        self.definitions.append(f"{name} AS ({window})")
        return name

    def order_by(self, keys: list[str]) -> str:
        return "ORDER BY " + ", ".join(key + self.draft.direction() for key in keys)

    def total_order(self) -> tuple[str, str]:
        first = [sort_key(self.draft, self.scope)] if self.draft.chance(0.6) else []
        order = self.order_by([value.sql for value in first + self.unique])
        unit = self.draft.one("ROWS", "ROWS", "GROUPS")
        return order, self.frame(unit, BOUNDS)

    def partial_order(self) -> tuple[str, str]:
        draft = self.draft
        if draft.chance(0.2):
            return "", ""
        if draft.chance(0.5):
            order = self.order_by([key(draft, self.scope)])
            return order, self.frame(draft.one("RANGE", "GROUPS"), BOUNDS)
        keys = [sort_key(draft, self.scope) for _ in range(draft.one(1, 1, 2))]
        order = self.order_by([value.sql for value in keys])
        if len(keys) == 1 and keys[0].kind in (Kind.DATE, Kind.TIMESTAMP):
            return order, self.frame("RANGE", [in_days(bound) for bound in BOUNDS])
        if draft.chance(0.5):
            return order, self.frame("GROUPS", BOUNDS)
        return order, self.frame("RANGE", PEER_BOUNDS)

    def frame(self, unit: str, bounds: list[str]) -> str:
        if self.draft.chance(0.35):
            return ""
        start = self.draft.rng.randrange(len(bounds) - 1)
        end = self.draft.rng.randrange(max(start, 1), len(bounds))
        if bounds[end] == "CURRENT ROW" and self.draft.chance(0.3):
            return f"{unit} {bounds[start]}"
        return f"{unit} BETWEEN {bounds[start]} AND {bounds[end]}"

    def call(self, is_total: bool) -> Value:
        draft = self.draft
        if is_total and draft.chance(0.65):
            return self.positional_call()
        if draft.chance(0.25):
            return Value(draft.one("rank()", "dense_rank()"), Kind.INTEGER)
        if draft.chance(0.1):
            call = collection(draft, self.scope)
        else:
            call = total(draft, self.scope, distinct_share=0.08)
        condition = draft.maybe(0.3, f" FILTER (WHERE {test(draft, self.scope)})")
        return Value(call.sql + condition, call.kind)

    def positional_call(self) -> Value:
        draft = self.draft
        if draft.chance(0.2):
            return Value(draft.one("row_number()", "ntile(3)"), Kind.INTEGER)
        subject = any_column(draft, self.scope)
        nulls = draft.one("", "", " IGNORE NULLS", " IGNORE NULLS", " RESPECT NULLS")
        function = draft.one("lag", "lead", "first_value", "last_value", "nth_value")
        arguments = [subject.sql]
        if function == "nth_value":
            arguments.append(draft.one(*"123"))
        if function in ("lag", "lead") and draft.chance(0.6):
            # The dialect refuses `lead(x, 2) IGNORE NULLS`.
            is_limited = function == "lead" and "IGNORE" in nulls
            arguments.append(draft.one(*"01") if is_limited else draft.one(*"012"))
            if draft.chance(0.5):
                arguments.append(draft.one(*CONSTANTS[subject.kind]))
        return Value(f"{function}({', '.join(arguments)}{nulls})", subject.kind)


def in_days(bound: str) -> str:
    count, side = bound.split()
    return f"INTERVAL '{count} days' {side}" if count.isdigit() else bound
