"""A table of every type that can be indexed, and comparing lookups in it with DuckDB.

An index is searched only for a few rows among more than a zone. So each column's
awkward values are rare. Its other rows are spread, or all alike, or NULL: the last two
make `<>`, `NOT IN` and `IS NOT NULL` selective.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from support.cli import Argument, Pennon
from support.filters import Target
from support.oracle import Oracle, decoded, rows
from support.pylance import Pylance
from support.tables import keyed
from support.tier import T

ROWS = 20_000
SPREAD = range(1000, 2000)
OFF = "SET pennon.indices = false;"


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    template: str
    """Makes a literal of a value."""
    low: Sequence[Any]
    usual: Sequence[Any]
    high: Sequence[Any]
    prefixes: Sequence[str] = ()
    is_list: bool = False

    @property
    def target(self) -> Target:
        values = [*self.low, *self.usual[:2], *self.usual[-1:], *self.high]
        texts = (v.hex() if isinstance(v, bytes) else v for v in values)
        literals = [self.template.format(text) for text in texts]
        return Target(self.name, literals, self.prefixes, self.is_list)

    @cached_property
    def pool(self) -> pa.Array:
        """NULL, the rare values, and then the usual ones."""
        values = pa.array([None, *self.low, *self.high, *self.usual])
        is_dictionary = pa.types.is_dictionary(self.type)
        return values if is_dictionary else values.cast(self.type)

    def values(self, rng: np.random.Generator, count: int, shape: int) -> pa.Array:
        """Each rare value comes about three times."""
        rare = 1 + len(self.low) + len(self.high)
        spread = rare + rng.integers(len(self.usual), size=count)
        places = [spread, np.full(count, rare), np.full(count, 0)][shape]
        places[rng.integers(count, size=3 * rare)] = rng.integers(rare, size=3 * rare)
        return self.pool.take(places).cast(self.type)

    def draw(self, rng: np.random.Generator, count: int, shape: int) -> pa.Array:
        if not self.is_list:
            return self.values(rng, count, shape)
        is_null = rng.random(count) < 0.001
        lengths = np.where(is_null, 0, rng.integers(4, size=count))
        offsets = np.concatenate([[0], lengths.cumsum()])
        items = self.values(rng, int(offsets[-1]), shape)
        return pa.ListArray.from_arrays(offsets, items, mask=pa.array(is_null))


def integers(name: str, kind: str) -> Column:
    least, most = int(np.iinfo(kind).min), int(np.iinfo(kind).max)
    low = sorted({least, least + 1, *((-1, 0) if least else (2,))})
    usual = SPREAD if most > 255 else range(10, 100)
    high = [most // 2 + 40, most - 1, most]
    values = (list(map(str, part)) for part in (low, usual, high))
    return Column(name, pa.type_for_alias(kind), "{}", *values)


def floats(name: str, kind: pa.DataType, sql: str) -> Column:
    low = ["-inf", "-1.5", "-0.0", "0.0", "1e-30"]
    usual = [f"{n}.25" for n in SPREAD]
    return Column(name, kind, f"CAST('{{}}' AS {sql})", low, usual, HUGE)


def decimals(name: str, digits: int) -> Column:
    most = "9" * (digits - 2) + ".99"
    low, usual = [f"-{most}", "-0.01", "0.00", "0.01"], [f"{n}.50" for n in SPREAD]
    template = f"CAST('{{}}' AS DECIMAL({digits}, 2))"
    return Column(name, pa.decimal128(digits, 2), template, low, usual, [most])


def moments(name: str, kind: pa.DataType, sql: str, clock: str = "") -> Column:
    parts = (["1900-01-01", "1969-12-31", "1970-01-01"], DAYS, ["2200-12-31"])
    values = ([day + clock for day in part] for part in parts)
    return Column(name, kind, f"{sql} '{{}}'", *values)


def texts(name: str, kind: pa.DataType, is_list: bool = False) -> Column:
    # Bounds that are cut short can't tell the long ones apart.
    low = ["", " ", "A", "a", "a%", "a_b", "ab", LONG, LONG + "a", LONG + "b"]
    usual = [f"m{n}" for n in SPREAD]
    high = ["z", "zz", "é", "éa", "日本", "\U0010ffff", "\U0010ffffa"]
    prefixes = ["", "a", "a_", LONG, "m", "m100", "z", "é", "日", "\U0010ffff"]
    return Column(name, kind, "'{}'", low, usual, high, prefixes, is_list)


def binaries(name: str, kind: pa.DataType) -> Column:
    low, high = [b"\0\0", b"\0\1", b"\1\0"], [b"\x80\0", b"\xff\xfe", b"\xff\xff"]
    if kind == pa.binary():
        low, high = [b"", b"\0", *low], [*high, b"\xff\xff\xff"]
    return Column(name, kind, "X'{}'", low, [n.to_bytes(2) for n in SPREAD], high)


HUGE = ["1e30", "inf", "NaN"]
LONG = "b" * 70
DAYS = [str(np.datetime64("2000-01-01") + n) for n in SPREAD]
COLUMNS = (
    *(integers(f"i{bits}", f"int{bits}") for bits in (8, 16, 32, 64)),
    *(integers(f"u{bits}", f"uint{bits}") for bits in (8, 16, 32, 64)),
    floats("f32", pa.float32(), "FLOAT"),
    floats("f64", pa.float64(), "DOUBLE"),
    decimals("price", 10),
    decimals("wide", 38),
    moments("born", pa.date32(), "DATE"),
    moments("seen", pa.timestamp("us"), "TIMESTAMP", " 23:59:59.999999"),
    moments("zoned", pa.timestamp("ms", "UTC"), "TIMESTAMPTZ", " 12:00:00.5+00:00"),
    Column("flag", pa.bool_(), "{}", ["false"], ["true"], []),
    texts("word", pa.string()),
    texts("large", pa.large_string()),
    texts("coded", pa.dictionary(pa.int32(), pa.string())),
    binaries("bytes", pa.binary()),
    binaries("pair", pa.binary(2)),
    integers("s.n", "int32"),
    texts("s.word", pa.string()),
    texts("tags", pa.string(), is_list=True),
    Column("codes", pa.int64(), "{}", [-1, 0], SPREAD, [2**40], is_list=True),
)


def named(names: str) -> list[Column]:
    by_name = {column.name: column for column in COLUMNS}
    return [by_name[name] for name in names.split()]


FEW = named("i64 f64 word s.n bytes tags")


def maintained_by(peer: Pylance) -> list[Column]:
    """pylance 14's `optimize_indices` can fail on a struct's field, whoever indexed it."""
    return FEW if peer.release() >= "15" else [c for c in FEW if "." not in c.name]


@dataclass(frozen=True)
class Sample:
    """Some columns beside the key `id`. The seed picks their shapes and their indices."""

    columns: Sequence[Column]
    seed: int = 0

    @property
    def targets(self) -> list[Target]:
        return [column.target for column in self.columns]

    @property
    def kinds(self) -> dict[str, str]:
        def kind(place: int, column: Column) -> str:
            scalar = ("btree", "bitmap")[(self.seed + place) % 2]
            return "label_list" if column.is_list else scalar

        # Neither tool indexes a dictionary, so tests of it are left to the scan.
        return {
            column.name: kind(place, column)
            for place, column in enumerate(self.columns)
            if not pa.types.is_dictionary(column.type)
        }

    def write(self, writer: Pylance, **options: Any) -> pa.Table:
        table = self.rows(range(ROWS))
        writer.write(table, T, max_rows_per_file=ROWS // 3 + 1, **options)
        return table

    def rows(self, ids: Sequence[int]) -> pa.Table:
        rng = np.random.default_rng([self.seed, ids[0], len(ids)])
        arrays = {"id": pa.array(ids, pa.int64())}
        for place, column in enumerate(self.columns):
            arrays[column.name] = column.draw(rng, len(ids), (self.seed + place) % 3)
        if fields := {n[2:]: arrays.pop(n) for n in list(arrays) if n[:2] == "s."}:
            is_null = pa.array(rng.random(len(ids)) < 0.0003)
            parts = (list(fields.values()), list(fields))
            arrays["s"] = pa.StructArray.from_arrays(*parts, mask=is_null)
        return keyed(pa.table(arrays))

    def index(self, builder: Pennon | Pylance) -> None:
        create_indices(builder, self.kinds)


def create_indices(builder: Pennon | Pylance, kinds: dict[str, str]) -> None:
    if isinstance(builder, Pennon):
        each = (f"CREATE INDEX ON '{T}' USING {k} ({c});" for c, k in kinds.items())
        assert not builder.run("sql", "".join(each)).errors
    else:
        for column, kind in kinds.items():
            builder.apply(T, "create_scalar_index", column, kind.upper())


def coverage(pennon: Pennon, path: str = T) -> dict[str, tuple[int, int]]:
    """The rows that each index covers, and those that it doesn't."""
    shown = pennon.query(f"SHOW INDEXES ON '{path}'")
    counts = shown.select(["name", "rows_covered", "rows_not_covered"])
    return {name: (covered, others) for name, covered, others in rows(counts)}


def segment_counts() -> dict[str, int]:
    indices = lance.dataset(T).describe_indices()
    return {i.name: len(i.segments) for i in indices if not i.name.startswith("__")}


def without(table: pa.Table, ids: Iterable[int]) -> pa.Table:
    return table.filter(~pc.field("id").isin(pa.array(ids, pa.int64())))


def replaced(table: pa.Table, new: pa.Table) -> pa.Table:
    """The table after an upsert."""
    return pa.concat_tables([without(table, new["id"].to_pylist()), new])


def for_duckdb(where: str) -> str:
    """It would read X'00' as text."""
    return re.sub(r"\bX('\w*')", r"unhex(\1)", where)


def right_ids(oracle: Oracle, table: pa.Table, wheres: list[str]) -> list[list[int]]:
    plain = pa.table(list(map(decoded, table.columns)), table.column_names)
    oracle.connection.execute("DROP TABLE IF EXISTS t")
    oracle.load("t", plain)
    queries = map(for_duckdb, wheres)
    answers = (oracle.query(f"SELECT id FROM t WHERE {where}") for where in queries)
    return [sorted(answer["id"].to_pylist()) for answer in answers]


def look_up(
    pennon: Pennon, wheres: list[str], *flags: Argument, path: str = T, first: str = ""
) -> tuple[list[list[int]], list[float]]:
    """Each filter's ids, and its index searches."""
    script = first + "".join(f"SELECT id FROM '{path}' WHERE {w};" for w in wheres)
    line = ("sql", "--format", "csv", "--stats", *flags)
    outcome = pennon.run(*line, stdin=script.encode())
    assert "warning" not in outcome.errors, outcome.errors
    ids = [sorted(map(int, part.split())) for part in outcome.text.split("id\n")[1:]]
    return ids, [stats["index_searches"] for stats in outcome.stats[-len(wheres) :]]


def assert_same_ids(
    wheres: list[str], found: list[list[int]], right: list[list[int]]
) -> None:
    wrong = [
        f"{where}: {len(ids)} rows, not {len(due)}: {sorted({*ids} ^ {*due})[:5]}"
        for where, ids, due in zip(wheres, found, right, strict=True)
        if ids != due
    ]
    assert not wrong, "\n".join(wrong)


def assert_lookups(
    pennon: Pennon, oracle: Oracle, table: pa.Table, wheres: list[str], share: float
) -> None:
    """`t.lance` answers as `table` does, and this share of filters search an index."""
    right = right_ids(oracle, table, wheres)
    scanned, searches = look_up(pennon, wheres, first=OFF)
    assert_same_ids(wheres, scanned, right)
    assert not any(searches)
    found, searches = look_up(pennon, wheres)
    assert_same_ids(wheres, found, right)
    unsearched = [w for w, count in zip(wheres, searches, strict=True) if not count]
    assert len(unsearched) <= (1 - share) * len(wheres), unsearched
