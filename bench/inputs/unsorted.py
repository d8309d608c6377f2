"""A table of values in no order, among which only an index finds one quickly."""

from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.config import Config
from bench.files import cached, clone
from bench.inputs.keyed import Keyed
from bench.inputs.strings import in_lists, numbered
from bench.peers.pylance_engine import IndexKind, create_index

INDICES: dict[str, IndexKind] = {
    "number": "BTREE",
    "name": "BTREE",
    "labels": "LABEL_LIST",
}
ROWS, ROWS_A_NUMBER, MOST_LABELS = 10_000_000, 10, 3


def table(config: Config) -> pa.Table:
    """A name is in one row, a number in about 10, and a label in about 20."""
    rows = config.scaled(ROWS)
    distinct = rows // ROWS_A_NUMBER
    random = np.random.default_rng(0)
    lengths = random.integers(1, MOST_LABELS + 1, rows)
    labels = numbered("label-", random.integers(0, distinct, int(lengths.sum())))
    columns = {
        "id": np.arange(rows),
        "number": random.integers(0, distinct, rows),
        "name": Keyed(config, string_keys=True).keys(random.permutation(rows)),
        "labels": in_lists(labels, lengths),
    }
    return pa.table(columns)


def base(config: Config) -> Path:
    """The table with no index, written by pylance with its defaults."""
    return cached(
        config.data / f"unsorted-{config.scaled(ROWS)}" / "base.lance",
        lambda path: lance.write_dataset(table(config), path),
    )


def with_indices(config: Config) -> Path:
    """A copy in which pylance has indexed each column but `id`."""
    plain = base(config)

    def build(path: Path) -> None:
        clone(plain, path)
        for column, kind in INDICES.items():
            create_index(path, column, kind)

    return cached(plain.with_stem("indexed"), build)


def ids_by_key(config: Config, column: str, count: int) -> dict[int | str, list[int]]:
    """Up to `count` random values of a column, and the rows that a scan finds for each."""
    rows = lance.dataset(base(config)).to_table(["id", column])
    ids = rows["id"]
    values = rows[column]
    if pa.types.is_list(values.type):
        ids = ids.take(pc.list_parent_indices(values))
        values = pc.list_flatten(values)
    keys = values.take(np.random.default_rng(1).integers(0, len(values), count))
    found = pa.table({"key": values, "id": ids}).filter(pc.is_in(values, keys))
    by_key: dict[int | str, list[int]] = {key: [] for key in keys.to_pylist()}
    # A list may hold a label twice, and its row still counts once.
    for row in found.group_by(["key", "id"]).aggregate([]).to_pylist():
        by_key[row["key"]].append(row["id"])
    return by_key
