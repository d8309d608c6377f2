"""`pennon import`."""

import json
from collections.abc import Callable
from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pytest

from support.cli import Pennon
from support.datasets import assert_holds, fragment_rows, key_of, unchanged, version
from support.oracle import assert_identical
from support.pylance import Pylance
from support.tables import arrow_stream, events, keyed, parquet

# Types that text formats can carry too.
PLAIN = pa.table(
    {
        "id": range(100),
        "name": [f"naïve, {i}" for i in range(100)],
        "score": [i + 0.5 if i % 9 else None for i in range(100)],
        "passed": [i % 2 == 0 for i in range(100)],
    }
)
APPEND = ("t.lance", "--mode", "append")


def save(suffix: str) -> str:
    path = f"source.{suffix}"
    lines = "".join(json.dumps(row) + "\n" for row in PLAIN.to_pylist())
    writers: dict[str, Callable[[], object]] = {
        "parquet": lambda: parquet(PLAIN, path),
        "csv": lambda: pyarrow.csv.write_csv(PLAIN, path),
        "jsonl": lambda: Path(path).write_text(lines, "utf-8"),
        "arrow": lambda: pyarrow.feather.write_feather(PLAIN, path, "uncompressed"),
        "lance": lambda: lance.write_dataset(PLAIN, path),
    }
    writers[suffix]()
    return path


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl", "arrow", "lance"])
def test_a_file(pennon: Pennon, peers: list[Pylance], suffix: str) -> None:
    source = save(suffix)
    assert_identical(pennon.read(source), PLAIN)
    pennon.run("import", source, "t.lance")
    assert_holds(peers, "t.lance", PLAIN)
    for peer in peers:
        peer.write(PLAIN, "t.lance", mode="append")
    answer = pennon.query("SELECT * FROM 't.lance' LIMIT 1000")
    assert_identical(answer, pa.concat_tables([PLAIN] * 3))


@pytest.mark.parametrize("name", ["parquet", "csv", "jsonl", "arrow"])
def test_standard_input(pennon: Pennon, peers: list[Pylance], name: str) -> None:
    data = arrow_stream(PLAIN) if name == "arrow" else Path(save(name)).read_bytes()
    pennon.run("import", "-", "t.lance", "--input-format", name, stdin=data)
    assert_holds(peers, "t.lance", PLAIN)


def test_globs_and_fragments_keep_the_order(pennon: Pennon, pylance: Pylance) -> None:
    for number, name in enumerate(["part-1", "part-2", "last"]):
        parquet(events(range(number * 100, number * 100 + 100)), f"{name}.parquet")
    sources = ("part-*.parquet", "last.parquet")
    pennon.run("import", *sources, "t.lance", "--rows-per-fragment", 120)
    assert_identical(pylance.read("t.lance"), events(range(300)))
    assert fragment_rows("t.lance") == [120, 120, 60]
    assert version("t.lance") == 1
    pennon.refuses("import", "none-*.parquet", "u.lance", naming="none-*.parquet")


def test_no_rows(pennon: Pennon, peers: list[Pylance]) -> None:
    pennon.run("import", parquet(events([])), "t.lance")
    assert_holds(peers, "t.lance", events([]))


def test_modes(pennon: Pennon, peers: list[Pylance]) -> None:
    pennon.run("import", parquet(events([1])), "t.lance")
    with unchanged("t.lance"):
        pennon.refuses("import", parquet(events([2])), "t.lance", naming="exists")
    pennon.run("import", parquet(events([2])), *APPEND)
    assert_holds(peers, "t.lance", events([1, 2]))
    pennon.run("import", parquet(PLAIN), "t.lance", "--mode", "overwrite")
    assert_holds(peers, "t.lance", PLAIN)
    assert_identical(lance.dataset("t.lance", version=2).to_table(), events([1, 2]))


@pytest.mark.parametrize("file_version", ["2.0", "2.1", "2.2"])
def test_append_matches_columns_by_name(
    pennon: Pennon, pylance: Pylance, file_version: str
) -> None:
    pylance.write(events([1]), "t.lance", data_storage_version=file_version)
    backwards = events([2]).select([4, 3, 2, 1, 0])
    pennon.run("import", parquet(backwards), *APPEND)
    assert_holds([pylance], "t.lance", events([1, 2]))
    assert lance.dataset("t.lance").data_storage_version == file_version


@pytest.mark.parametrize(
    ("columns", "naming"),
    [
        ({"id": [2], "surplus": [1]}, "surplus"),
        ({"id": [2], "amount": ["plenty"]}, "amount"),
        ({"rank": [2]}, "id"),
    ],
)
def test_a_schema_mismatch(
    pennon: Pennon, columns: dict[str, list[object]], naming: str
) -> None:
    lance.write_dataset(keyed(events([1])), "t.lance")
    with unchanged("t.lance"):
        pennon.refuses("import", parquet(pa.table(columns)), *APPEND, naming=naming)


def test_a_bad_row_late_in_the_source(pennon: Pennon) -> None:
    lance.write_dataset(pa.table({"id": [0]}), "t.lance")
    Path("ids.csv").write_text("\n".join(["id", *map(str, range(30_000)), "oops"]))
    with unchanged("t.lance"):
        options = ("--rows-per-fragment", 5000)
        pennon.refuses("import", "ids.csv", *APPEND, *options, naming="oops")


@pytest.mark.parametrize("key", ["id", "id,note"])
def test_pylance_sees_the_key(pennon: Pennon, key: str) -> None:
    pennon.run("import", parquet(events([1, 2])), "t.lance", "--key", key)
    assert key_of("t.lance") == key.split(",")
    dataset = lance.dataset("t.lance")
    source = events([2, 3]).cast(dataset.schema)
    dataset.merge_insert().when_not_matched_insert_all().execute(source)
    assert_identical(pennon.read("t.lance").sort_by("id"), events([1, 2, 3]))


@pytest.mark.parametrize(
    ("codes", "naming"),
    [([4711, *range(20_000, 30_000), 4711], "code 4711"), ([1, None], "code null")],
)
def test_a_broken_key(pennon: Pennon, codes: list[int | None], naming: str) -> None:
    source = parquet(pa.table({"code": codes}))
    pennon.refuses("import", source, "t.lance", "--key", "code", naming=naming)
    pennon.refuses("import", source, "t.lance", "--key", "absent", naming="absent")
    pennon.refuses("info", "t.lance")


def test_append_keeps_the_key_unique(pennon: Pennon, peers: list[Pylance]) -> None:
    dataset = lance.write_dataset(keyed(events([1, 4711])), "t.lance")
    source = parquet(events([2, 4711]))
    with unchanged("t.lance"):
        pennon.refuses("import", source, *APPEND, naming="4711")
    dataset.delete("id = 4711")
    pennon.run("import", source, *APPEND)
    assert_holds(peers, "t.lance", events([1, 2, 4711]))
