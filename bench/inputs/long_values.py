"""Tables of long strings, which are small on disk and large once decoded."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench.config import Config
from bench.files import cached
from bench.inputs.narrow import KEY
from bench.queries import Query

EQUAL_BATCH_ROWS, WIDE_BATCH_ROWS = 2048, 1000
"""Each batch becomes a page, which a reader then has to split by itself."""
EQUAL_BYTES = 300_000
BODY_BYTES = 1_000_000
STAMP_BYTES = 16
SCHEMA = pa.schema([KEY, ("v", pa.int64()), ("body", pa.string())])


@dataclass(frozen=True)
class EqualStrings:
    """One string of 300 KB, in every row."""

    config: Config

    @property
    def rows(self) -> int:
        return self.config.scaled(8192)

    def dataset(self) -> Path:
        def build(path: Path) -> None:
            count = min(self.rows, EQUAL_BATCH_ROWS)
            batch = pa.record_batch({"s": pa.repeat("x" * EQUAL_BYTES, count)})
            starts = range(0, self.rows, count)
            batches = (batch.slice(0, self.rows - start) for start in starts)
            lance.write_dataset(batches, path, batch.schema)

        return cached(self.config.data / f"equal-strings-{self.rows}.lance", build)

    def lengths(self) -> Query:
        expected = pa.table({"count": [self.rows], "sum": [self.rows * EQUAL_BYTES]})
        sql = "SELECT count(*), sum(length(s)) FROM t"
        return Query.expecting("lengths", sql, expected, ordered=True)


def stamp(key: int, edition: int) -> str:
    """What a row's body repeats."""
    return f"{key}/{edition}".ljust(STAMP_BYTES, ".")


@dataclass(frozen=True)
class WideRows:
    """Keyed rows of 1 MB. In each edition `v` is its number, and the bodies differ."""

    config: Config

    @property
    def rows(self) -> int:
        return self.config.scaled(1000)

    @property
    def folder(self) -> Path:
        return self.config.data / f"wide-rows-{self.rows}"

    def batches(self, edition: int) -> Iterator[pa.RecordBatch]:
        for start in range(0, self.rows, WIDE_BATCH_ROWS):
            ids = range(start, min(self.rows, start + WIDE_BATCH_ROWS))
            stamps = pa.array([stamp(key, edition) for key in ids])
            bodies = pc.binary_repeat(stamps, BODY_BYTES // STAMP_BYTES)
            yield pa.record_batch([ids, [edition] * len(ids), bodies], schema=SCHEMA)

    def dataset(self, edition: int) -> Path:
        return cached(
            self.folder / f"edition-{edition}.lance",
            lambda path: lance.write_dataset(self.batches(edition), path, SCHEMA),
        )

    def two_columns(self, v: int) -> Path:
        """Every key with a new `v`, and no body."""
        rows = pa.table({"id": np.arange(self.rows), "v": np.full(self.rows, v)})
        path = self.folder / f"v-{v}.parquet"
        return cached(path, lambda staged: pq.write_table(rows, staged))

    def contents(self, v: int, edition: int) -> Query:
        """A query that expects this `v` beside the bodies of that edition."""
        stamps = [stamp(key, edition) for key in range(self.rows)]
        expected = {
            "id": range(self.rows),
            "v": [v] * self.rows,
            "length(body)": [BODY_BYTES] * self.rows,
            f"left(body, {STAMP_BYTES})": stamps,
            f"right(body, {STAMP_BYTES})": stamps,
        }
        sql = f"SELECT {', '.join(expected)} FROM t"
        return Query.expecting("contents", sql, pa.table(expected), ordered=False)
