"""A keyed table of 2,000 rows and any number of integer columns."""

from dataclasses import dataclass
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

from bench.files import cached, write_arrow
from bench.inputs.narrow import KEY

ROWS = 2000
CHANGED_ROWS = 100


@dataclass(frozen=True)
class ManyColumns:
    data: Path
    columns: int

    def table(self, rows: int) -> pa.Table:
        """The key comes last, so an order by all the columns is not the stored one."""
        values = np.random.default_rng(rows).integers(0, 1000, (self.columns - 1, rows))
        others = [pa.field(f"c{n}", pa.int64()) for n in range(len(values))]
        return pa.table([*values, np.arange(rows)], schema=pa.schema([*others, KEY]))

    def base(self) -> Path:
        return cached(
            self.data / f"columns-{self.columns}" / "base.lance",
            lambda path: lance.write_dataset(self.table(ROWS), path),
        )

    def changes(self) -> Path:
        """New values for the first keys."""
        return cached(
            self.data / f"columns-{self.columns}" / "changes.arrow",
            lambda path: write_arrow(self.table(CHANGED_ROWS), path),
        )
