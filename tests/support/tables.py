"""Sample tables."""

from collections.abc import Iterable
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

ZONE = 4096
ENDLESS = "generate_series(1, 1000000000000000)"
KINDS = ("view", "click", "purchase", "refund", None)
EVENT = pa.schema(
    {
        "id": pa.int64(),
        "rank": pa.int64(),
        "kind": pa.string(),
        "amount": pa.decimal128(10, 2),
        "note": pa.string(),
    }
)


def events(ids: Iterable[int], note: str = "old") -> pa.Table:
    """Rows that depend on their id alone. `rank` is unique, and in no order."""
    ids = list(ids)
    columns = [
        ids,
        [i * 611_953 % 1_000_003 for i in ids],
        [KINDS[i % 5] for i in ids],
        [Decimal(i * 37 % 10_000).scaleb(-2) if i % 7 else None for i in ids],
        [f"{note} {i}" for i in ids],
    ]
    return pa.table(columns, schema=EVENT)


def keyed(table: pa.Table) -> pa.Table:
    """The table with its first column as the primary key."""
    marks = {"lance-schema:unenforced-primary-key": "true"}
    key = table.schema.field(0).with_nullable(False).with_metadata(marks)
    return table.set_column(0, key, table.column(0))


def parquet(table: pa.Table, path: str = "source.parquet") -> str:
    pq.write_table(table, path)
    return path


def arrow_stream(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=1000)
    return bytes(sink.getvalue())
