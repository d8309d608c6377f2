"""Runs a scalar call on constants, on columns and on a mix of the two."""

import itertools
from functools import partial

import pyarrow as pa

from .layouts import dictionary, from_parquet, large, masked, sliced, views
from .outcomes import Failure, each, is_internal
from .values import VALUES


class ScalarSweep:
    """A row holds, for each argument, the position of its value in its kind."""

    def __init__(self, engines, call, most):
        """At most `most` rows are tried, or all if that is `None`."""
        self.engines = engines
        self.call = call
        self.most = most
        self.is_sampled = most is not None
        self.arrays = [engines.array(kind) for kind in call.kinds]

    def rows(self, rng, most):
        rows = list(itertools.product(*(range(len(array)) for array in self.arrays)))
        return (
            rows if len(rows) <= (most or len(rows)) else sorted(rng.sample(rows, most))
        )

    def constants(self, row):
        return [VALUES[kind][n] for kind, n in zip(self.call.kinds, row, strict=True)]

    def on_constants(self, run, template, rows):
        def together(rows):
            calls = (template.format(*self.constants(row)) for row in rows)
            return firsts(run(select(calls)))

        return each(together, rows)

    def on_columns(self, template, rows, layout=sliced):
        names = [f"a{place}" for place in range(len(self.arrays))]

        def together(rows):
            # Some kernels take an array of one row for a constant.
            places = zip(*rows, rows[0], strict=True)
            pairs = zip(self.arrays, places, strict=True)
            data = [layout(array.take(list(taken))) for array, taken in pairs]
            sql = f"SELECT {template.format(*names)} FROM t"
            found = self.engines.ours(sql, pa.table(data, names))
            return found if isinstance(found, Failure) else found[0][:-1]

        return each(together, rows)

    def on_one_column(self, place, rows):
        """The other arguments are constants, which the simplifier acts on."""
        array = self.arrays[place]

        def spelled(row):
            arguments = self.constants(row)
            arguments[place] = f"v{row[place]}"
            return self.call.ours.format(*arguments)

        def together(rows):
            sql = f"{select(map(spelled, rows))} FROM t"
            used = sorted({row[place] for row in rows})
            table = pa.table({f"v{n}": array.take([n, n]) for n in used})
            return firsts(self.engines.ours(sql, table))

        return each(together, rows)

    def other_ways(self, rows):
        """Each way, with the rows to try it on."""
        if not self.arrays:
            return
        yield "columns", partial(self.on_columns, self.call.ours), rows
        for layout in (views, large, dictionary, from_parquet, masked):
            if any(layout(array) is not array for array in self.arrays):
                run = partial(self.on_columns, self.call.ours, layout=layout)
                yield layout.__name__, run, rows[::3] if self.is_sampled else rows
        for alias in self.call.aliases:
            yield alias, partial(self.on_columns, alias), rows[-3:]
        width = len(self.arrays)
        for place in range(width) if width > 1 else ():
            share = rows[place::width] if self.is_sampled else rows
            yield f"column {place + 1}", partial(self.on_one_column, place), share

    def faults(self, rng):
        call = self.call
        rows = self.rows(rng, self.most)
        rights = {}
        if call.theirs:
            run = partial(self.on_constants, self.engines.theirs, call.theirs)
            rights = outcomes(run, rows, {})
        if self.is_sampled:
            # Each failure takes a query of its own.
            surplus = [row for row in rows if has_failed(rights, row)][
                2 + self.most // 10 :
            ]
            rows = [row for row in rows if row not in surplus]
        run = partial(self.on_constants, self.engines.ours, call.ours)
        ours = outcomes(run, rows, rights)
        if len(rows) >= 20 and all(has_failed(ours, row) for row in rows):
            yield f"{call} never ran: {ours[rows[0]]}"
        for row, found in ours.items():
            label = self.spell(row)
            if is_internal(found):
                yield f"{label} gave {found}"
            elif call.theirs and not call.accepts(label, found, rights[row]):
                yield f"{label} gave {found!r}, but in DuckDB {rights[row]!r}"
        for way, run, share in self.other_ways(rows):
            for row, other in outcomes(run, share, ours).items():
                label = self.spell(row)
                if not call.agrees(label, ours[row], other) or is_internal(other):
                    yield f"{label} gave {ours[row]!r}, but as {way} {other!r}"
        yield from self.untyped_faults(rows[-1])

    def untyped_faults(self, row):
        """A NULL with no type may be refused, but not by an internal error."""
        for place in range(len(row)):
            arguments = self.constants(row)
            arguments[place] = "NULL"
            sql = self.call.ours.format(*arguments)
            if is_internal(found := self.engines.ours(f"SELECT {sql}")):
                yield f"{sql} gave {found}"

    def spell(self, row):
        return self.call.ours.format(*self.constants(row))


def has_failed(known, row):
    return isinstance(known.get(row), Failure)


def outcomes(run, rows, known):
    """By row. Those that are known to have failed run apart from the others."""
    apart = [[row] for row in rows if has_failed(known, row)]
    others = [row for row in rows if not has_failed(known, row)]
    return {
        row: found
        for batch in (others, *apart)
        for row, found in zip(batch, run(batch), strict=True)
    }


def select(calls):
    return "SELECT " + ", ".join(f"{call} AS c{n}" for n, call in enumerate(calls))


def firsts(columns):
    return columns if isinstance(columns, Failure) else [c[0] for c in columns]
