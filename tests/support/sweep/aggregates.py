"""Runs an aggregate alone, in groups and over frames, and a window function."""

import pyarrow as pa

from .outcomes import Failure, each, is_internal, same
from .scalars import ScalarSweep

MOVING = "ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING"
BEHIND = "ROWS BETWEEN 3 PRECEDING AND 2 PRECEDING"
GROWING = "ROWS UNBOUNDED PRECEDING"


class AggregateSweep(ScalarSweep):
    """A group is a list of rows. Column `g` numbers the groups, and `i` their rows."""

    def __init__(self, engines, call, most):
        super().__init__(engines, call, most)
        self.names = [f"a{place}" for place in range(len(self.arrays))]
        self.sql = call.ours.format(*self.names)

    def groups(self, rng):
        rows = self.rows(rng, self.most and max(3, self.most // 6))
        mixed = [rng.choices(rows, k=rng.randint(2, 6)) for _ in range(len(rows))]
        nulls = [(0,) * len(self.arrays)] * 2
        return [nulls, *([row] for row in rows[:3]), *([r, r] for r in rows), *mixed]

    def numbered(self, groups):
        return [
            (g, i, row) for g, group in enumerate(groups) for i, row in enumerate(group)
        ]

    def table(self, groups):
        rows = self.numbered(groups)
        data = {
            "g": pa.array([g for g, _, _ in rows], pa.int64()),
            "i": pa.array([i for _, i, _ in rows], pa.int64()),
        }
        for place, array in enumerate(self.arrays):
            places = pa.array([row[place] for _, _, row in rows], pa.int64())
            data[self.names[place]] = array.take(places)
        return pa.table(data)

    def ours(self, sql, groups):
        return self.engines.ours(sql, self.table(groups))

    def theirs(self, sql, groups):
        rows = [
            ", ".join([str(g), str(i), *self.constants(row)])
            for g, i, row in self.numbered(groups)
        ]
        names = ", ".join(["g", "i", *self.names])
        values = "), (".join(rows)
        return self.engines.theirs(f"WITH t({names}) AS (VALUES ({values})) {sql}")

    def alone(self, sql, group):
        found = self.ours(f"SELECT {sql} FROM t", [group])
        return found if isinstance(found, Failure) else found[0][0]

    def grouped(self, run, sql, groups):
        def together(groups):
            found = run(f"SELECT {sql} FROM t GROUP BY g ORDER BY g", groups)
            return found if isinstance(found, Failure) else found[0]

        return each(together, groups)

    def windowed(self, run, sql, frame, groups):
        def together(groups):
            window = f"OVER (PARTITION BY g ORDER BY i {frame})"
            found = run(f"SELECT {sql} {window} FROM t ORDER BY g, i", groups)
            if isinstance(found, Failure):
                return found
            values = iter(found[0])
            return [[next(values) for _ in group] for group in groups]

        return each(together, groups)

    def label(self, group, frame=""):
        rows = "; ".join(", ".join(self.constants(row)) for row in group)
        return f"{self.sql} {frame} of [{rows}]"

    def compare(self, groups, ours, rights, frame=""):
        for group, found, right in zip(groups, ours, rights, strict=True):
            label = self.label(group, frame)
            if is_internal(found):
                yield f"{label} gave {found}"
            elif self.call.theirs and not self.call.accepts(label, found, right):
                yield f"{label} gave {found!r}, but in DuckDB {right!r}"

    def frame_faults(self, groups, frames):
        theirs = (self.call.theirs or "count(*)").format(*self.names)
        for frame in frames:
            ours = self.windowed(self.ours, self.sql, frame, groups)
            rights = self.windowed(self.theirs, theirs, frame, groups)
            yield from self.compare(groups, ours, rights, frame)

    def faults(self, rng):
        groups = self.groups(rng)
        ours = self.grouped(self.ours, self.sql, groups)
        if all(isinstance(found, Failure) for found in ours):
            yield f"{self.sql} never ran: {ours[0]}"
        pairs = list(zip(groups, ours, strict=True))
        for group, found in rng.sample(pairs, 3) if self.is_sampled else pairs:
            others = {"one group": self.alone(self.sql, group)}
            if len(set(group)) == 1:
                constant = self.call.ours.format(*self.constants(group[0]))
                others["constants"] = self.alone(constant, group)
            for way, other in others.items():
                if not self.call.agrees("", found, other) or is_internal(other):
                    yield f"{self.label(group)} gave {found!r}, but as {way} {other!r}"
        for alias in self.call.aliases:
            if not same(
                ours, self.grouped(self.ours, alias.format(*self.names), groups)
            ):
                yield f"{alias} differs from {self.sql}"
        theirs = (self.call.theirs or "count(*)").format(*self.names)
        yield from self.compare(groups, ours, self.grouped(self.theirs, theirs, groups))
        none = self.theirs(f"SELECT {theirs} FROM t WHERE i < 0", groups[:1])
        right = none if isinstance(none, Failure) else none[0][0]
        yield from self.compare([[]], [self.alone(self.sql, [])], [right])
        untyped = self.call.ours.format(*["NULL"] * len(self.names))
        if is_internal(found := self.alone(untyped, groups[0])):
            yield f"{untyped} gave {found}"
        if "ORDER BY" not in self.sql:
            yield from self.frame_faults(groups, [MOVING, BEHIND, GROWING])


class WindowSweep(AggregateSweep):
    def faults(self, rng):
        frames = ["", MOVING, BEHIND] if "_value" in self.sql else [""]
        yield from self.frame_faults(self.groups(rng), frames)
