"""`pennon merge`."""

from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pytest

from support.cli import Pennon
from support.datasets import assert_holds, unchanged, version
from support.oracle import assert_identical, assert_rows, by_id
from support.pylance import Pylance
from support.tables import ZONE, arrow_stream, events, keyed, parquet


@pytest.mark.parametrize("not_matched", ["insert", "ignore"])
@pytest.mark.parametrize("matched", ["update", "delete", "ignore"])
def test_modes(
    pennon: Pennon, peers: list[Pylance], matched: str, not_matched: str
) -> None:
    lance.write_dataset(keyed(events(range(30))), "t.lance", max_rows_per_file=10)
    modes = ("--when-matched", matched, "--when-not-matched", not_matched)
    pennon.run("merge", parquet(events(range(39, 14, -1), "new")), "t.lance", *modes)
    parts = {
        "update": events(range(15, 30), "new"),
        "ignore": events(range(15, 30)),
        "delete": events([]),
    }
    inserted = events(range(30, 40) if not_matched == "insert" else [], "new")
    expected = pa.concat_tables([events(range(15)), parts[matched], inserted])
    assert_holds(peers, "t.lance", expected)
    assert version("t.lance") <= 2


def test_the_default_is_an_upsert(pennon: Pennon, peers: list[Pylance]) -> None:
    lance.write_dataset(keyed(events([1, 2, 3])), "t.lance").delete("id = 3")
    source = events([2, 3, 4], "new")
    options = ("--input-format", "arrow")
    pennon.run("merge", "-", "t.lance", *options, stdin=arrow_stream(source))
    assert_holds(peers, "t.lance", pa.concat_tables([events([1]), source]))


KEYS = {
    "int8": pa.array([-128, 0, 127], pa.int8()),
    "uint64": pa.array([0, 1 << 63, (1 << 64) - 1], pa.uint64()),
    "string": pa.array(["", "m" * 100 + "a", "m" * 100 + "b"]),
    "large_string": pa.array(["a", "é", "語"], pa.large_string()),
    "binary": pa.array([b"", b"\0", b"\0\0"]),
    "uuid": pa.array([bytes([n]) * 16 for n in range(3)], pa.binary(16)),
    "date": pa.array([-1, 0, 1], pa.date32()),
    "timestamp": pa.array([1000, 2000, 3000], pa.timestamp("us", "UTC")),
    "decimal": pa.array([1, 2, 3], pa.decimal128(20, 2)),
}


@pytest.mark.parametrize("name", KEYS)
def test_key_types(pennon: Pennon, pylance15: Pylance, name: str) -> None:
    keys = KEYS[name]
    pennon.run("import", parquet(pa.table({"id": keys[:2], "v": [0, 1]})), "t.lance")
    source = parquet(pa.table({"id": keys[1:], "v": [10, 20]}))
    pennon.run("merge", source, "t.lance", "--on", "id")
    assert_holds([pylance15], "t.lance", pa.table({"id": keys, "v": [0, 10, 20]}))


def test_a_key_of_two_columns(pennon: Pennon, pylance15: Pylance) -> None:
    target = pa.table({"a": [1, 1, 2], "b": ["x", "y", "x"], "v": [0, 0, 0]})
    lance.write_dataset(target, "t.lance")
    source = parquet(pa.table({"a": [1, 2], "b": ["x", "y"], "v": [7, 8]}))
    pennon.run("merge", source, "t.lance", "--on", "a,b")
    merged = pylance15.read("t.lance").sort_by([("a", "ascending"), ("b", "ascending")])
    assert_rows(merged, [(1, "x", 7), (1, "y", 0), (2, "x", 0), (2, "y", 8)])


def test_a_source_with_some_of_the_columns(pennon: Pennon, pylance: Pylance) -> None:
    target = pa.table(
        {"id": pa.array([1, 2], pa.int32()), "a": [10, 20], "b": ["x", "y"]}
    )
    pylance.write(keyed(target), "t.lance")
    Path("source.csv").write_text("b,id\nchanged,2\nadded,3\n")
    pennon.run("merge", "source.csv", "t.lance")
    expected = [(1, 10, "x"), (2, 20, "changed"), (3, None, "added")]
    assert_rows(by_id(pylance.read("t.lance")), expected)


@pytest.mark.parametrize(
    ("columns", "naming"),
    [
        ({"id": [4711, 5, 4711]}, "4711"),
        ({"id": [123, 123]}, "123"),
        ({"id": [5, None]}, "null"),
        ({"note": ["no key"]}, "id"),
        ({"id": [5], "surplus": [1]}, "surplus"),
    ],
)
def test_a_bad_source(
    pennon: Pennon, columns: dict[str, list[object]], naming: str
) -> None:
    lance.write_dataset(keyed(events([123])), "t.lance")
    with unchanged("t.lance"):
        pennon.refuses("merge", parquet(pa.table(columns)), "t.lance", naming=naming)


def test_a_table_with_no_key_needs_one_named(pennon: Pennon) -> None:
    lance.write_dataset(events([1]), "t.lance")
    pennon.refuses("merge", parquet(events([1])), "t.lance", naming="key")


def test_it_reads_only_the_keys_of_zones_that_can_match(
    pennon: Pennon, pylance15: Pylance
) -> None:
    rng = np.random.default_rng(1)
    count = 16 * ZONE
    target = pa.table({"id": np.arange(count), "v": rng.random(count)})
    lance.write_dataset(keyed(target), "t.lance", max_rows_per_file=4 * ZONE)
    pennon.run("analyze", "t.lance")
    source = pa.table({"id": [5, count - 5], "v": [-1.0, -2.0]})
    (stats,) = pennon.run("merge", parquet(source), "t.lance", "--stats").stats
    assert_identical(by_id(pylance15.read("t.lance", filter="v < 0")), source)
    assert stats["zones_skipped"] >= 14
    assert stats["rows_scanned"] <= 2 * ZONE
    assert stats["bytes_read"] < 2 * ZONE * 8  # What `v` alone takes in those zones.


def test_a_source_past_the_memory_limit(pennon: Pennon, pylance15: Pylance) -> None:
    def table(ids: range, text: str) -> pa.Table:
        return pa.table({"id": ids, "text": [f"{text}{i:0400}" for i in ids]})

    lance.write_dataset(keyed(table(range(20_000), "old")), "t.lance")
    source = table(range(109_999, 9_999, -1), "new")
    pennon.run("merge", parquet(source), "t.lance", "--memory-limit", "24MB")
    expected = pa.concat_tables([table(range(10_000), "old"), source])
    assert_holds([pylance15], "t.lance", expected)
    assert version("t.lance") == 2
