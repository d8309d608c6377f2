"""A table to train on: two numbers, a caption and a vector in each row."""

from collections.abc import Iterator
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.config import Config
from bench.files import cached
from bench.inputs.strings import in_lists, numbered

WIDTH, BATCH_ROWS, FRAGMENTS = 384, 8192, 8
SCHEMA = pa.schema(
    {
        "id": pa.int64(),
        "label": pa.int32(),
        "text": pa.string(),
        "vector": pa.list_(pa.float32(), WIDTH),
    }
)


def rows(config: Config) -> int:
    return config.scaled(1_000_000)


def batches(rows: int) -> Iterator[pa.RecordBatch]:
    random = np.random.default_rng(0)
    for start in range(0, rows, BATCH_ROWS):
        ids = np.arange(start, min(rows, start + BATCH_ROWS))
        labels = random.integers(1000, size=len(ids))
        lengths = random.integers(5, 40, len(ids))
        words = numbered("w", random.zipf(1.2, lengths.sum()) % 50_000)
        texts = pc.binary_join(in_lists(words, lengths), " ")
        floats = random.random(len(ids) * WIDTH, dtype=np.float32)
        vectors = pa.FixedSizeListArray.from_arrays(floats, WIDTH)
        yield pa.record_batch([ids, labels, texts, vectors], schema=SCHEMA)


def dataset(config: Config) -> Path:
    """Every other fragment has lost a hundredth of its rows."""
    count = rows(config)
    each = -(-count // FRAGMENTS)

    def build(path: Path) -> None:
        table = lance.write_dataset(
            batches(count), path, SCHEMA, max_rows_per_file=each
        )
        table.delete(f"label < 10 AND id % {2 * each} < {each}")

    return cached(config.data / f"samples-{count}.lance", build)
