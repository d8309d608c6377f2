"""Seeded columns of long values, vectors and nested values, stored in many pages."""

import random
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa
from lance.file import LanceFileWriter
from lance.fragment import DataFile, FragmentMetadata

WORDS = ["the ", "warehouse ", "gate ", "é", "語", "🙂", "order ", "0", "17", "left "]
POINT = pa.struct({"x": pa.int32(), "name": pa.string()})
NESTED = {
    "point": POINT,
    "deep": pa.struct({"p": POINT, "flag": pa.bool_(), "tags": pa.list_(pa.string())}),
    "numbers": pa.list_(pa.int64()),
    "flags": pa.list_(pa.bool_()),
    "words": pa.large_list(pa.large_string()),
    "grid": pa.list_(pa.large_list(pa.list_(pa.int16()))),
    "points": pa.list_(POINT),
    "tree": pa.list_(pa.struct({"points": pa.list_(POINT), "weight": pa.float64()})),
    "patches": pa.list_(pa.list_(pa.float32(), 3)),
    "embedded": pa.struct({"v": pa.list_(pa.float32(), 4), "raw": pa.binary()}),
}
MAPS = {
    "counts": pa.map_(pa.string(), pa.int32()),
    "places": pa.map_(pa.int32(), pa.struct({"p": POINT, "l": pa.list_(pa.int8())})),
}


def text(rng: random.Random, most_words: int) -> str:
    return "".join(rng.choices(WORDS, k=rng.randint(0, most_words)))


def value(rng: random.Random, kind: pa.DataType, null_share: float) -> Any:
    """NULLs and empty values come at every level."""

    def inner(of: pa.DataType) -> Any:
        return value(rng, of, null_share)

    if rng.random() < null_share:
        return None
    if pa.types.is_struct(kind):
        return {field.name: inner(field.type) for field in kind}
    if pa.types.is_map(kind):
        keys = {value(rng, kind.key_type, 0): None for _ in range(rng.randrange(3))}
        return [(key, inner(kind.item_type)) for key in keys]
    if pa.types.is_fixed_size_list(kind):
        return [inner(kind.value_type) for _ in range(kind.list_size)]
    if pa.types.is_nested(kind):
        return [inner(kind.value_type) for _ in range(rng.randrange(4))]
    if pa.types.is_boolean(kind):
        return rng.random() < 0.5
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return rng.randrange(-9, 100)
    return text(rng, 3)


def column(
    rng: random.Random, kind: pa.DataType, rows: int, null_share: float = 0.15
) -> pa.Array:
    return pa.array([value(rng, kind, null_share) for _ in range(rows)], kind)


def steered(name: str, kind: pa.DataType, steering: dict[str, str]) -> pa.Field:
    """A field that tells Lance how to encode it."""
    metadata = {f"lance-encoding:{key}": text for key, text in steering.items()}
    return pa.field(name, kind, True, metadata)


def write_pages(
    table: pa.Table, path: Path, version: str, fragment_rows: int, page_rows: int
) -> lance.LanceDataset:
    """`write_dataset` would start a new page only after megabytes."""
    dataset = lance.write_dataset(table[:0], path, data_storage_version=version)
    fragments = []
    for start in range(0, table.num_rows, fragment_rows):
        part, name = table.slice(start, fragment_rows), f"{start}.lance"
        file = str(path / "data" / name)
        with LanceFileWriter(
            file, table.schema, version=version, data_cache_bytes=1
        ) as writer:
            for first in range(0, part.num_rows, page_rows):
                # A copy, since a slice would bring along the items of other rows.
                rows = range(first, min(first + page_rows, part.num_rows))
                writer.write_batch(part.take(list(rows)))
        data = DataFile.create(dataset, name)
        fragments.append(FragmentMetadata(0, [data], part.num_rows))
    append = lance.LanceOperation.Append(fragments)
    return lance.LanceDataset.commit(path, append, read_version=dataset.version)
