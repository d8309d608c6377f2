"""A table of URLs that share a long prefix, and differ only towards their ends."""

from collections.abc import Iterator
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.config import Config
from bench.files import cached
from bench.inputs.strings import numbered

PREFIX = "https://www.example.com/catalog/products/"
ENDINGS = (".html", ".json", ".pdf", ".png")
SECTIONS, ITEMS, BATCH_ROWS = 1000, 1_000_000_000, 100_000
SCHEMA = pa.schema({"url": pa.string()})


def batches(rows: int) -> Iterator[pa.RecordBatch]:
    random = np.random.default_rng(0)
    for start in range(0, rows, BATCH_ROWS):
        count = min(BATCH_ROWS, rows - start)
        sections = numbered(PREFIX, random.integers(0, SECTIONS, count))
        items = numbered("/item-", random.integers(0, ITEMS, count))
        endings = pa.array(ENDINGS).take(random.integers(0, len(ENDINGS), count))
        urls = pc.binary_join_element_wise(sections, items, endings, "")
        yield pa.record_batch([urls], schema=SCHEMA)


def dataset(config: Config) -> Path:
    rows = config.scaled(20_000_000)
    return cached(
        config.data / f"urls-{rows}.lance",
        lambda path: lance.write_dataset(batches(rows), path, SCHEMA),
    )
