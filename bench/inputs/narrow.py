"""A keyed table of five short columns, and as many changes as it has rows."""

from dataclasses import dataclass
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench.files import cached
from bench.inputs.keyed import KEY_METADATA, Numbers
from bench.queries import Query

GROUPS = 1000
DIGITS = 10
KEY = pa.field("id", pa.int64(), nullable=False, metadata=KEY_METADATA)
OTHERS = {"g": pa.int64(), "v": pa.int64(), "f": pa.float64(), "s": pa.string()}
SCHEMA = pa.schema([KEY, *OTHERS.items()])


def text_of(v: int) -> str:
    """The column `s`, which sorts as `v` does."""
    return f"value-{v:0{DIGITS}}"


def table(ids: Numbers, v: Numbers) -> pa.Table:
    digits = pc.utf8_lpad(pa.array(v).cast(pa.string()), DIGITS, "0")
    s = pc.binary_join_element_wise("value", digits, "-")
    return pa.table([ids, ids % GROUPS, v, v / 4, s], schema=SCHEMA)


def totals(v: Numbers, source: str = "t") -> Query:
    """A query that reads every column of a table whose row `id` must hold `v[id]`."""
    ids = np.arange(len(v))
    expected = {
        "count(*)": len(v),
        "sum(id)": ids.sum(),
        "sum(g * v)": (ids % GROUPS) @ v,
        "sum(f)": v.sum() / 4,
        "sum(length(s))": len(v) * len(text_of(0)),
        "max(s)": text_of(v.max()),
    }
    sql = f"SELECT {', '.join(expected)} FROM {source}"
    return Query.expecting("totals", sql, pa.Table.from_pylist([expected]), True)


@dataclass(frozen=True)
class Narrow:
    data: Path
    rows: int

    def values(self) -> Numbers:
        """The base's `v` by `id`: each number below `rows`, shuffled."""
        return np.random.default_rng(0).permutation(self.rows)

    def changed_ids(self) -> Numbers:
        """In no order. Half replace a row, and half are new."""
        return self.rows // 2 + np.random.default_rng(1).permutation(self.rows)

    def values_after(self, ids: Numbers) -> Numbers:
        """`v` by `id` once those keys are changed. They must leave no gap."""
        v = np.resize(self.values(), max(self.rows, int(ids.max()) + 1))
        v[ids] = self.changed_values(ids)
        return v

    def changed_values(self, ids: Numbers) -> Numbers:
        return self.rows + ids

    def base(self) -> Path:
        def build(path: Path) -> None:
            lance.write_dataset(table(np.arange(self.rows), self.values()), path)

        return cached(self.data / f"narrow-{self.rows}" / "base.lance", build)

    def changes(self) -> Path:
        def build(path: Path) -> None:
            ids = self.changed_ids()
            pq.write_table(table(ids, self.changed_values(ids)), path)

        return cached(self.data / f"narrow-{self.rows}" / "changes.parquet", build)
