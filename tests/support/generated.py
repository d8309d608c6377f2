"""A table of awkward values, and seeded conditions and aggregates on it."""

import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from math import inf, nan
from pathlib import Path

import lance
import pyarrow as pa

ROWS = 14_000
NOON = datetime(2024, 2, 29, 12)
MOMENTS = [NOON + timedelta(seconds=s) for s in (-(10**10) // 5, -1, 0, 1, 86_400)]
TIMES = [f"'{m}{tail}'" for m in MOMENTS[1:4] for tail in ("", ".0005")]
WHOLE = [
    "-129",
    "-1",
    "0",
    "1",
    "2.5",
    "7",
    "127",
    "255",
    "1e1",
    str(2**63),
    str(10**30),
]
REAL = ["-0.0::DOUBLE", "0", "1.5", "0.1", "'nan'::DOUBLE", "'inf'::FLOAT", "-1e300"]
CENTS = ["0", "0.01", "0.015", "-0.015", "-2.5", "99.99", "7", "0.02::DOUBLE"]
WORDS = ["", "a", "A", "ab", "a\\b", "a%", "é語", "twelve bytes", "m" * 100 + "z"]
QUOTED = [f"'{word}'" for word in (*WORDS, "b", "m" * 100)]
PATTERNS = ["a%", "%b", "%a%b%", "a\\_", "_", "%", "", "a%%", "%語", "m%z", "a\\%"]

# Each column's type, its values, and literals to compare it with.
COLUMNS = {
    "flag": (pa.bool_(), [True, False], ["true", "false"]),
    "tiny": (pa.int8(), [-128, -1, 0, 1, 7, 127], WHOLE),
    "small": (pa.int16(), [-30_000, 0, 1, 2, 7, 30_000], WHOLE),
    "byte": (pa.uint8(), [0, 1, 7, 255], WHOLE),
    "n": (pa.int32(), range(-300, 300), WHOLE),
    "big": (pa.int64(), [-(2**63), -1, 0, 7, 2**62, 2**63 - 1], WHOLE),
    "huge": (pa.uint64(), [0, 1, 2**63, 2**64 - 1], WHOLE),
    "single": (pa.float32(), [-0.0, 0.0, 0.1, 1.5, inf, -inf, nan], REAL),
    "x": (pa.float64(), [-0.0, 0.0, 0.1, 1.5, inf, -inf, nan, -nan], REAL),
    "eighths": (pa.float64(), [n / 8 for n in range(-99, 99)], REAL),
    "rate": (pa.decimal128(4, 2), [Decimal(n) / 100 for n in range(-3, 9)], CENTS),
    "price": (
        pa.decimal128(15, 2),
        [Decimal(n**3) / 100 for n in range(-9, 999)],
        CENTS,
    ),
    "wide": (
        pa.decimal128(30, 3),
        [Decimal(0), Decimal("0.015"), Decimal(10**25)],
        CENTS,
    ),
    "day": (
        pa.date32(),
        [date(1, 1, 1), *(m.date() for m in MOMENTS)],
        [f"TIMESTAMP {t}" for t in TIMES] + ["DATE '2024-02-29'"],
    ),
    "second": (pa.timestamp("s"), MOMENTS, TIMES),
    "nano": (pa.timestamp("ns"), MOMENTS, TIMES),
    "zoned": (
        pa.timestamp("ms", "UTC"),
        [m.replace(tzinfo=UTC) for m in MOMENTS],
        [f"TIMESTAMPTZ {t[:-1]}+00'" for t in TIMES],
    ),
    "s": (pa.string(), WORDS, QUOTED),
    "long": (pa.large_string(), [f"{w}{n}" for w in WORDS for n in range(999)], QUOTED),
    "bytes": (pa.binary(), [b"", b"a", b"\xff\x00"], ["'a'::BLOB", "'\\xFF'::BLOB"]),
}
NUMBERS = [
    "tiny",
    "small",
    "byte",
    "n",
    "big",
    "huge",
    "rate",
    "price",
    "eighths",
    "wide",
]
KEYS = [*COLUMNS, "n % 3", "year(day)", "upper(s)", "tiny > byte", "id // 5000"]
OPERATORS = [
    "=",
    "<>",
    "<",
    "<=",
    ">",
    ">=",
    "IS DISTINCT FROM",
    "IS NOT DISTINCT FROM",
]


def write(path: Path) -> None:
    """Three fragments: in no order, sorted, and with no NULLs. Some rows are deleted."""
    rng = random.Random(1)
    columns = {"id": pa.array(range(ROWS))}
    for name, (kind, values, _) in COLUMNS.items():
        mixed = [
            None if rng.random() < 0.1 else rng.choice(values) for _ in range(10_000)
        ]
        parts = [mixed[:5000], mixed[5000:], rng.choices(values, k=ROWS - 10_000)]
        first, second, third = (pa.array(part, kind) for part in parts)
        columns[name] = pa.concat_arrays([first, second.sort(), third])
    dataset = lance.write_dataset(pa.table(columns), path, max_rows_per_file=5000)
    dataset.delete("id < 9000 AND id % 7 = 3")


def condition(rng: random.Random, depth: int = 2) -> str:
    if depth and rng.random() < 0.5:
        a, b = (condition(rng, depth - 1) for _ in range(2))
        return rng.choice([f"({a} AND {b})", f"({a} OR {b})", f"NOT ({a})"])
    column = rng.choice(list(COLUMNS))
    a, b, c = rng.choices(COLUMNS[column][2], k=3)
    text, negation = rng.choice(["s", "long"]), rng.choice(["", "NOT "])
    return rng.choice(
        [
            f"{column} {rng.choice(OPERATORS)} {a}",
            f"{a} {rng.choice(OPERATORS)} {column}",
            f"{column} {negation}BETWEEN {a} AND {b}",
            f"({column} > {a} AND {column} < {b})",
            f"{column} {negation}IN ({a}, {b}, {rng.choice([c, 'NULL'])})",
            f"{column} IS {negation}NULL",
            f"{text} {negation}LIKE '{rng.choice(PATTERNS)}'",
            f"{negation}{rng.choice(['contains', 'starts_with'])}({text}, 'a')",
            f"id {rng.choice(OPERATORS)} {rng.randrange(ROWS)}",
            rng.choice(["flag", "n % 5 = 1", "tiny < byte", "s ILIKE 'A%'"]),
        ]
    )


def aggregate(rng: random.Random) -> str:
    column, number = rng.choice(list(COLUMNS)), rng.choice(NUMBERS)
    a, b = rng.choices(["n", "rate", "price", "eighths", "3", "0.5"], k=2)
    sum_or_average = rng.choice(["sum", "avg"])
    return rng.choice(
        [
            "count(*)",
            f"{rng.choice(['count', 'min', 'max'])}({column})",
            f"{sum_or_average}({number})",
            f"{sum_or_average}({a} {rng.choice('+-*')} {b})",
            f"{rng.choice(['sum', 'max'])}(price * (1 - rate) + -{a})",
        ]
    )
