"""One column of every Arrow type that pylance stores, with NULLs at every level."""

import random
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any

import pyarrow as pa

ROWS = 5000
FRAGMENT_ROWS = 4500  # More than one zone, and several chunks of every encoding.
# Version 2.0 has no NULL structs, and maps came with 2.2.
NOT_STORED = {
    "2.0": ("list_of_structs", "struct", "nested_struct", "map"),
    "2.1": ("map",),
    "2.2": (),
}
TYPES = {
    "null": pa.null(),
    "bool": pa.bool_(),
    **{
        f"{sign}int{bits}": pa.type_for_alias(f"{sign}int{bits}")
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
    "float16": pa.float16(),
    "float32": pa.float32(),
    "float64": pa.float64(),
    "decimal_narrow": pa.decimal128(9, 2),
    "decimal_wide": pa.decimal128(38, 10),
    "decimal256": pa.decimal256(60, 5),
    "date32": pa.date32(),
    "date64": pa.date64(),
    **{f"time_{unit}": pa.time32(unit) for unit in ("s", "ms")},
    **{f"time_{unit}": pa.time64(unit) for unit in ("us", "ns")},
    **{f"timestamp_{unit}": pa.timestamp(unit) for unit in ("s", "ms", "us", "ns")},
    "timestamp_zoned": pa.timestamp("us", "Asia/Tokyo"),
    **{f"duration_{unit}": pa.duration(unit) for unit in ("s", "ms", "us", "ns")},
    "string": pa.string(),
    "large_string": pa.large_string(),
    "binary": pa.binary(),
    "large_binary": pa.large_binary(),
    "fixed_binary": pa.binary(16),
    "dictionary": pa.dictionary(pa.int32(), pa.string()),
    "list": pa.list_(pa.int32()),
    "large_list": pa.large_list(pa.string()),
    "list_of_lists": pa.list_(pa.list_(pa.float64())),
    "list_of_structs": pa.list_(pa.struct({"a": pa.int16(), "b": pa.string()})),
    "list_of_vectors": pa.list_(pa.list_(pa.float32(), 2)),
    "vector": pa.list_(pa.float32(), 4),
    "wide_vector": pa.list_(pa.float32(), 80),  # Wide enough for full-zip pages.
    "struct": pa.struct({"a": pa.int64(), "b": pa.string()}),
    "nested_struct": pa.struct(
        {"inner": pa.struct({"x": pa.bool_()}), "tags": pa.list_(pa.string())}
    ),
    "map": pa.map_(pa.string(), pa.int32()),
}


def maker(kind: pa.DataType, rng: random.Random) -> Callable[[], Any]:
    """A function that draws values of a type, one in ten of them NULL."""
    draw = value_maker(kind, rng)
    return lambda: None if rng.random() < 0.1 else draw()


def value_maker(kind: pa.DataType, rng: random.Random) -> Callable[[], Any]:
    is_a = pa.types
    if is_a.is_struct(kind):
        fields = {field.name: maker(field.type, rng) for field in kind}
        return lambda: {name: draw() for name, draw in fields.items()}
    if is_a.is_map(kind):
        item = maker(kind.item_type, rng)
        return lambda: [(f"k{i}", item()) for i in range(rng.randrange(3))]
    if is_a.is_nested(kind):
        item = maker(kind.value_type, rng)
        size = getattr(kind, "list_size", None)
        return lambda: [item() for _ in range(size or rng.randrange(4))]
    if is_a.is_null(kind):
        return lambda: None
    if is_a.is_boolean(kind):
        return lambda: rng.random() < 0.5
    if is_a.is_integer(kind):
        low = -(1 << kind.bit_width - 1) if is_a.is_signed_integer(kind) else 0
        return lambda: low + rng.getrandbits(kind.bit_width)
    if is_a.is_floating(kind):
        return lambda: rng.randrange(-1000, 1000) / 8
    if is_a.is_decimal(kind):
        limit = 10**kind.precision
        return lambda: Decimal(f"{rng.randrange(1 - limit, limit)}e-{kind.scale}")
    if is_a.is_temporal(kind):
        step = 86_400_000 if is_a.is_date64(kind) else 1
        return lambda: rng.randrange(80_000) * step
    if is_a.is_fixed_size_binary(kind):
        return lambda: rng.randbytes(kind.byte_width)
    if is_a.is_large_binary(kind):
        return lambda: rng.randbytes(rng.choice((0, 20, 300)))
    if is_a.is_binary(kind):
        return lambda: rng.randbytes(rng.randrange(12))
    if is_a.is_dictionary(kind):
        return lambda: rng.choice(("red", "green", "blue"))
    return lambda: "".join(rng.choices("abcé語 ", k=rng.randrange(20)))


@cache
def every_type() -> pa.Table:
    """`id` in order, `rank` a shuffle of it, and a column `c_NAME` for each type."""
    rng = random.Random(1)
    columns = {"id": range(ROWS), "rank": rng.sample(range(ROWS), ROWS)}
    for name, kind in TYPES.items():
        draw = maker(kind, rng)
        columns[f"c_{name}"] = pa.array([draw() for _ in range(ROWS)], kind)
    return pa.table(columns)


def storable(file_version: str) -> pa.Table:
    """The columns that a file version can hold, in one chunk a fragment."""
    table = every_type().drop_columns([f"c_{n}" for n in NOT_STORED[file_version]])
    # Copies, because pylance 14 fails to write a slice of a struct within a struct.
    parts = (range(FRAGMENT_ROWS), range(FRAGMENT_ROWS, ROWS))
    return pa.concat_tables(table.take(list(part)) for part in parts)
