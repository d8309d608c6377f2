"""A table of real passages, each with tags, a struct, an owner and a vector."""

from collections.abc import Sequence
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

from bench.config import BenchError, Config
from bench.files import cached, write_arrow
from bench.inputs.embeddings import WIDTH, embed
from bench.inputs.passages import Passage, distinct_passages
from bench.inputs.strings import in_lists, numbered
from bench.peers.pylance_engine import read_arrow

ROWS, LEFT_OUT = 400_000, 1000
OWNERS, TAGS, MOST_TAGS = 1000, 1000, 5
DATASET, LEFT_OUT_FILE = "passages.lance", "left-out.arrow"


def draw_tags(rows: int, random: np.random.Generator) -> pa.Array:
    """A few tags are common and most are rare, as in Zipf's law."""
    lengths = random.integers(0, MOST_TAGS + 1, rows)
    odds = 1 / np.arange(1, TAGS + 1)
    numbers = random.choice(TAGS, int(lengths.sum()), p=odds / odds.sum())
    return in_lists(numbered("tag-", numbers), lengths)


def describe(passages: Sequence[Passage], random: np.random.Generator) -> pa.Array:
    fields = {
        "source": pa.array([p.source for p in passages]),
        "paragraph": pa.array([p.paragraph for p in passages], pa.int32()),
        "words": pa.array([len(p.text.split()) for p in passages], pa.int32()),
        "score": pa.array(random.random(len(passages))),
    }
    return pa.StructArray.from_arrays(fields.values(), list(fields))


def table(passages: Sequence[Passage], random: np.random.Generator) -> pa.Table:
    texts = [passage.text for passage in passages]
    columns = {
        "id": np.arange(len(passages)),
        "text": texts,
        "tags": draw_tags(len(passages), random),
        "meta": describe(passages, random),
        "owner": random.integers(0, OWNERS, len(passages), np.int32),
        "vector": pa.FixedSizeListArray.from_arrays(embed(texts).ravel(), WIDTH),
    }
    return pa.table(columns)


def folder(config: Config) -> Path:
    # The sources have no more to give at a larger scale.
    rows = min(ROWS, config.scaled(ROWS))

    def build(path: Path) -> None:
        passages = distinct_passages(config.data)
        if len(passages) < rows + LEFT_OUT:
            raise BenchError(f"only {len(passages)} passages: use a smaller --scale")
        random = np.random.default_rng(0)
        drawn = random.choice(len(passages), rows + LEFT_OUT, replace=False)
        # The dataset keeps the sources' order, as one loaded from documents would.
        drawn[:rows].sort()
        whole = table([passages[number] for number in drawn], random)
        path.mkdir()
        lance.write_dataset(whole[:rows], path / DATASET)
        write_arrow(whole[rows:], path / LEFT_OUT_FILE)

    return cached(config.data / f"corpus-{rows}", build)


def dataset(config: Config) -> Path:
    """The table, written by pylance with its defaults."""
    return folder(config) / DATASET


def left_out(config: Config) -> pa.Table:
    """More rows of the same kind, which the table lacks, to search it with."""
    return read_arrow(str(folder(config) / LEFT_OUT_FILE))
