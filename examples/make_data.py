"""Write examples/data/events.lance with pylance. The rows are the same every time."""

import random
import shutil
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import lance
import pyarrow as pa

ROWS = 2000
PATH = Path(__file__).parent / "data" / "events.lance"
KINDS = {"view": 60, "click": 25, "purchase": 12, "refund": 3}
COUNTRIES = {"US": 30, "DE": 20, "JP": 15, "BR": 15, "IN": 15, "NZ": 5}
KEY = {"lance-schema:unenforced-primary-key": "true"}
SCHEMA = pa.schema(
    [
        pa.field("id", pa.int64(), nullable=False, metadata=KEY),
        pa.field("ts", pa.timestamp("us", "UTC")),
        pa.field("kind", pa.string()),
        pa.field("country", pa.string()),
        pa.field("amount", pa.decimal128(10, 2)),
        pa.field("embedding", pa.list_(pa.float32(), 4)),
    ]
)


def weighted(rng: random.Random, weights: dict[str, int]) -> str:
    return rng.choices(list(weights), list(weights.values()))[0]


def events() -> pa.Table:
    """About a month of a shop's events. Only purchases and refunds have an amount."""
    rng = random.Random(7)
    time = datetime(2026, 1, 1, tzinfo=UTC)
    rows = []
    for number in range(1, ROWS + 1):
        time += timedelta(seconds=rng.randrange(1, 2600))
        kind = weighted(rng, KINDS)
        price = Decimal(rng.randrange(199, 25_000)).scaleb(-2)
        rows.append(
            {
                "id": number,
                "ts": time,
                "kind": kind,
                "country": weighted(rng, COUNTRIES),
                "amount": {"purchase": price, "refund": -price}.get(kind),
                "embedding": [round(rng.uniform(-1, 1), 2) for _ in range(4)],
            }
        )
    return pa.Table.from_pylist(rows, SCHEMA)


def main() -> None:
    shutil.rmtree(PATH, ignore_errors=True)
    lance.write_dataset(events(), PATH)


if __name__ == "__main__":
    main()
