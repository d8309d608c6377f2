"""A table that is nearly all one column of 768-float vectors."""

from collections.abc import Iterator
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

from bench.config import Config
from bench.files import cached

WIDTH, BATCH_ROWS = 768, 8192
SCHEMA = pa.schema(
    {"id": pa.int64(), "score": pa.float64(), "vector": pa.list_(pa.float32(), WIDTH)}
)


def batches(rows: int) -> Iterator[pa.RecordBatch]:
    random = np.random.default_rng(0)
    for start in range(0, rows, BATCH_ROWS):
        ids = np.arange(start, min(rows, start + BATCH_ROWS))
        floats = random.random(len(ids) * WIDTH, dtype=np.float32)
        vectors = pa.FixedSizeListArray.from_arrays(floats, WIDTH)
        yield pa.record_batch([ids, random.random(len(ids)), vectors], schema=SCHEMA)


def dataset(config: Config) -> Path:
    rows = config.scaled(200_000)
    return cached(
        config.data / f"vectors-{rows}.lance",
        lambda path: lance.write_dataset(batches(rows), path, SCHEMA),
    )
