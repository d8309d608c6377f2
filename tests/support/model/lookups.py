"""Generated filters on the model's rows, and the ballast that makes an index worth it."""

from functools import cache
from zlib import crc32

import duckdb
import pyarrow as pa

from support.filters import Target, conditions
from support.model.step import KEYS, RowsStep
from support.model.table import Rows, Values
from support.tables import ZONE

SCHEMA = pa.schema({"id": pa.int64(), "n": pa.int64(), "note": pa.string()})
FEW = 8
"""The most hits for which an index of numbers beats a scan of the ballast."""


class Ballast(RowsStep):
    """Rows that no step names.

    Their values lie on both sides of the steps', so that no zone map rules them out.
    """

    def values(self, key: int) -> Values:
        return {"n": key, "note": f"step {'!~'[key > 0]}"}


BALLAST = Ballast(tuple((-1) ** n * (1000 + n) for n in range(ZONE + 900)), 0)


@cache
def oracle() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})


def lookups(rows: Rows, step: int, count: int) -> list[tuple[str, list[int]]]:
    """Some filters, each with the keys that pass it. All but one favour few keys."""
    notes = {str(rows[key].get("note", "")) for key in KEYS if key in rows}
    notes = {"step 0", *notes}
    targets = [
        Target("id", [str(key) for key in KEYS]),
        Target("n", [str(n) for n in range(8)]),
        Target("note", [f"'{note}'" for note in sorted(notes)], ["step", "step 1"]),
    ]
    listed = [{"id": key, **values} for key, values in rows.items()]
    table = oracle().from_arrow(pa.Table.from_pylist(listed, SCHEMA))
    seed = crc32(repr((step, sorted(notes))).encode())
    drawn = [
        (where, [key for (key,) in table.filter(where).select("id").fetchall()])
        for where in conditions(seed, targets, 4 * count - 3)
    ]
    first, *others = drawn
    others.sort(key=lambda lookup: not 0 < len(lookup[1]) <= FEW)
    return [first, *others[: count - 1]]
