"""Small tables full of NULLs and repeats. `e` is empty, and `n` is NULL but for `id`."""

import random
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

import pyarrow as pa

from support.generated_sql.model import Kind, Relation

SIZES = {"a": 60, "b": 25, "c": 9, "e": 0, "n": 5}
CHUNK_ROWS = 20
ZONES = ["UTC", "Asia/Tokyo", "America/New_York"]
KEY_TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
WORDS = ["a", "b", "ab", "", "B"]
# Some are the same instant in two of the zones. New York's clocks change on 10 March.
TIMES = [
    datetime(2023, 12, 31, 19),
    datetime(2024, 1, 1),
    datetime(2024, 1, 1, 9),
    datetime(2024, 3, 9, 12, 30, 15, 250000),
    datetime(2024, 3, 10, 12),
    datetime(1969, 12, 31, 23, 59, 59),
]
DAYS = [date(2023, 12, 31), date(2024, 1, 1), date(2024, 2, 29), date(1969, 12, 31)]
LISTS = [[], [1], [1, 2], [2, 1], [None], [1, None, 3], [3, 3]]
STRUCTS = [{"x": x, "y": y} for x in (1, 2, None) for y in ("a", "b", None)]
STRUCT = pa.struct({"x": pa.int32(), "y": pa.string()})

COLUMNS: dict[str, tuple[Kind, list[Any]]] = {
    "i": (Kind.INTEGER, [*range(-2, 6)]),
    "j": (Kind.INTEGER, [*range(9)]),
    "f": (Kind.NUMBER, [0.0, 1.0, 2.5, -1.0, 3.0]),
    "s": (Kind.TEXT, WORDS),
    "p": (Kind.BOOLEAN, [True, False]),
    "m": (Kind.NUMBER, [Decimal(n) / 2 for n in (0, 2, 5, 6)]),
    "k": (Kind.TEXT, [*WORDS, "longer than twelve bytes"]),
    "d": (Kind.DATE, DAYS),
    "ts": (Kind.TIMESTAMP, TIMES),
    "tz": (Kind.ZONED, [time.replace(tzinfo=UTC) for time in TIMES]),
    "l": (Kind.LIST, LISTS),
    "r": (Kind.STRUCT, STRUCTS),
}
KINDS = {"id": Kind.INTEGER} | {name: kind for name, (kind, _) in COLUMNS.items()}
# A table that is named more often is drawn more often.
STORED = [
    Relation(name, KINDS, SIZES[name], ("id",)) for name in "aaaaaabbbbbbbbccccccccen"
]
# Only `v` has vectors. None has a NULL item or is zero, on which the dialects differ.
VECTORS = [[x, y, 0.5] for x in (-2, 0, 1, 3) for y in (-1, 0, 1, 2.5)]
VECTOR_ROWS = 70
NAMES = [*SIZES, "v"]


def tables(rng: random.Random) -> dict[str, pa.Table]:
    plain = {
        name: table(rng, rows, null_share=1 if name == "n" else 0.15)
        for name, rows in SIZES.items()
    }
    return plain | {"v": with_vectors(rng, table(rng, VECTOR_ROWS, null_share=0.15))}


def with_vectors(rng: random.Random, rows: pa.Table) -> pa.Table:
    drawn = rng.choices([*VECTORS, None, None], k=rows.num_rows)
    item = rng.choice([pa.float32(), pa.float64()])
    return rows.append_column("vector", pa.array(drawn, pa.list_(item, 3)))


def table(rng: random.Random, rows: int, null_share: float) -> pa.Table:
    columns = {"id": pa.array(range(rows), pa.int64())}
    for name, arrow_type in arrow_types(rng).items():
        drawn = rng.choices(COLUMNS[name][1], k=rows)
        kept = [None if rng.random() < null_share else value for value in drawn]
        if pa.types.is_dictionary(arrow_type):
            columns[name] = categorical(kept, arrow_type.index_type)
        else:
            columns[name] = pa.array(kept, arrow_type)
    return pa.table(columns)


def for_duckdb(table: pa.Table) -> pa.Table:
    """DuckDB refuses to compare timestamps of some units with those of others."""
    for name in ("ts", "tz"):
        micros = table[name].cast(pa.timestamp("us", table[name].type.tz))
        table = table.set_column(table.column_names.index(name), name, micros)
    if "vector" in table.column_names:
        # DuckDB's distances fail on the NULL items under a NULL vector.
        lists = pa.array(table["vector"].to_pylist(), pa.list_(pa.float64()))
        table = table.drop_columns("vector").append_column("vector", lists)
    return table


def arrow_types(rng: random.Random) -> dict[str, pa.DataType]:
    return {
        "i": pa.int32(),
        "j": pa.int64(),
        "f": pa.float64(),
        "s": rng.choice([pa.string(), pa.string(), pa.large_string()]),
        "p": pa.bool_(),
        "m": pa.decimal128(9, 2),
        "k": pa.dictionary(rng.choice(KEY_TYPES), pa.string()),
        "d": pa.date32(),
        "ts": pa.timestamp(rng.choice(["ms", "us", "ns"])),
        "tz": pa.timestamp(rng.choice(["ms", "us", "ns"]), rng.choice(ZONES)),
        "l": pa.list_(pa.int32()),
        "r": STRUCT,
    }


def categorical(values: list[str | None], key_type: pa.DataType) -> pa.ChunkedArray:
    """Each chunk has its own dictionary, and no two of them fit one signed byte."""
    chunks = []
    for start in range(0, len(values), CHUNK_ROWS):
        part = values[start : start + CHUNK_ROWS]
        used = [value for value in dict.fromkeys(part) if value is not None]
        words = [f"unused {start} {n}" for n in range(70)] + used
        keys = [None if value is None else words.index(value) for value in part]
        chunks.append(pa.DictionaryArray.from_arrays(pa.array(keys, key_type), words))
    return pa.chunked_array(chunks, pa.dictionary(key_type, pa.string()))
