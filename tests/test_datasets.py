"""Reading datasets in every state that pylance leaves them in."""

from datetime import UTC
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa
import pytest

from support.cli import Pennon
from support.datasets import READER_FLAGS, WRITER_FLAGS, set_manifest_field, unchanged
from support.oracle import assert_identical, assert_rows, by_id, rows
from support.pylance import Pylance
from support.tables import events


def assert_reads_like(pennon: Pennon, peer: Pylance) -> None:
    stored = peer.read("t.lance")
    assert_identical(pennon.query("SELECT * FROM 't.lance' LIMIT 1000000"), stored)
    top = pennon.query("SELECT * FROM 't.lance' ORDER BY id DESC LIMIT 5")
    assert_identical(top, stored.sort_by([("id", "descending")]).slice(0, 5))
    count, stats = pennon.measure("SELECT count(*) FROM 't.lance'")
    assert_rows(count, [(stored.num_rows,)])
    assert stats["bytes_read"] == 0


def test_mixed_file_versions(pennon: Pennon, pylance: Pylance) -> None:
    pylance.write(events(range(100)), "t.lance", data_storage_version="2.0")
    for start, version in {100: "2.1", 200: "2.2"}.items():
        table = events(range(start, start + 100))
        pylance.write(table, "t.lance", mode="append", data_storage_version=version)
    fragments = lance.dataset("t.lance").get_fragments()
    assert [f.data_files()[0].file_minor_version for f in fragments] == [0, 1, 2]
    assert_reads_like(pennon, pylance)


@pytest.mark.parametrize("stable_row_ids", [False, True])
def test_deletions_and_updates(
    pennon: Pennon, pylance: Pylance, stable_row_ids: bool
) -> None:
    pylance.write(
        events(range(19_000)),
        "t.lance",
        max_rows_per_file=9000,
        enable_stable_row_ids=stable_row_ids,
    )
    pylance.apply("t.lance", "delete", "id < 9000 AND id % 10 > 0")
    pylance.apply("t.lance", "delete", "id IN (9000, 13096, 17999) OR id >= 18000")
    pylance.apply("t.lance", "update", {"note": "'new'"}, "id % 1000 = 500")
    assert_reads_like(pennon, pylance)


@pytest.mark.parametrize("file_version", ["2.0", "2.2"])
def test_changed_columns(pennon: Pennon, pylance: Pylance, file_version: str) -> None:
    options = {"max_rows_per_file": 200, "data_storage_version": file_version}
    pylance.write(events(range(500)), "t.lance", **options)
    pylance.apply("t.lance", "delete", "id % 9 = 0")
    pylance.apply("t.lance", "add_columns", {"twice": "id * 2"})
    pylance.apply("t.lance", "add_columns", pa.field("absent", pa.string()))
    pylance.apply("t.lance", "drop_columns", ["kind"])
    pylance.apply("t.lance", "alter_columns", {"path": "note", "name": "kind"})
    pylance.apply("t.lance", "alter_columns", {"path": "rank", "data_type": pa.int32()})
    pylance.write(pa.table({"id": [500], "absent": ["here"]}), "t.lance", mode="append")
    assert len(lance.dataset("t.lance").get_fragments()[0].data_files()) > 1
    assert_reads_like(pennon, pylance)
    sql = "SELECT kind FROM 't.lance' WHERE twice = 20 AND absent IS NULL"
    assert_rows(pennon.query(sql), [("old 10",)])


def test_a_dropped_struct_field(pennon: Pennon, pylance: Pylance) -> None:
    points = [{"x": i, "y": str(i), "z": -i} for i in range(20)]
    pylance.write(pa.table({"point": points, "id": range(20)}), "t.lance")
    pylance.apply("t.lance", "drop_columns", ["point.y"])
    assert_reads_like(pennon, pylance)


@pytest.mark.parametrize("written", [0, 10])
def test_no_rows(pennon: Pennon, pylance: Pylance, written: int) -> None:
    pylance.write(events(range(written)), "t.lance")
    pylance.apply("t.lance", "delete", "true")
    assert_reads_like(pennon, pylance)


def test_manifest_names_that_count_up(pennon: Pennon, pylance15: Pylance) -> None:
    pylance15.write(events([0]), "t.lance", enable_v2_manifest_paths=False)
    for number in range(1, 11):
        pylance15.write(events([number]), "t.lance", mode="append")
    assert pennon.change("DELETE FROM 't.lance' WHERE id = 10") == 1
    assert Path("t.lance/_versions/12.manifest").exists()
    assert_reads_like(pennon, pylance15)


def test_the_example_dataset(pennon: Pennon, pylance15: Pylance) -> None:
    path = str(Path(__file__).parents[1] / "examples/data/events.lance")
    assert_identical(by_id(pennon.read(path)), pylance15.read(path))


@pytest.fixture
def history() -> lance.LanceDataset:
    """Version N holds N rows, and the tag `second` names version 2."""
    for number in range(1, 5):
        mode = "append" if number > 1 else "create"
        dataset = lance.write_dataset(events([number]), "t.lance", mode=mode)
    dataset.tags.create("second", 2)
    return dataset


def test_versions(pennon: Pennon, history: lance.LanceDataset) -> None:
    commits: list[Any] = history.versions()
    third, fourth = (commit["timestamp"].astimezone(UTC) for commit in commits[2:])
    between = third + (fourth - third) / 2
    counts = {
        "1": 1,
        "3": 3,
        "'second'": 2,
        f"TIMESTAMP '{between:%Y-%m-%d %H:%M:%S.%f}'": 3,
        "TIMESTAMP '2200-01-01 00:00:00'": 4,
    }
    for version, count in counts.items():
        answer = pennon.query(f"SELECT max(id) FROM pennon_scan('t.lance', {version})")
        assert rows(answer) == [(count,)], version


@pytest.mark.usefixtures("history")
@pytest.mark.parametrize(
    ("version", "naming"),
    [
        ("99", "version 99"),
        ("'nope'", "tag nope"),
        ("TIMESTAMP '2001-01-01'", "version"),
    ],
)
def test_a_missing_version(pennon: Pennon, version: str, naming: str) -> None:
    sql = f"SELECT * FROM pennon_scan('t.lance', {version})"
    pennon.refuses("sql", sql, naming=naming)


def test_info_and_history(pennon: Pennon, history: lance.LanceDataset) -> None:
    history.delete("id = 1")
    info = pennon.info("t.lance")
    assert (info["version"], info["rows"], info["fragments"]) == (5, 3, 3)
    assert "amount" in pennon.run("info", "t.lance").text
    listing = pennon.run("history", "t.lance").text.lower()
    assert listing.count("append") == 3
    assert "delete" in listing
    assert "second" in listing


def test_the_legacy_format_is_refused(pennon: Pennon) -> None:
    lance.write_dataset(events([1]), "t.lance", data_storage_version="legacy")
    pennon.refuses("sql", "SELECT * FROM 't.lance'", naming="legacy 0.1")


@pytest.mark.parametrize(("bit", "naming"), [(6, "overlay"), (40, "feature 40")])
def test_reader_flags_are_refused(pennon: Pennon, bit: int, naming: str) -> None:
    lance.write_dataset(events([1]), "t.lance")
    set_manifest_field("t.lance", READER_FLAGS, 1 << bit)
    pennon.refuses("sql", "SELECT * FROM 't.lance'", naming=naming)


def test_a_writer_flag_stops_only_writes(pennon: Pennon) -> None:
    lance.write_dataset(events([1]), "t.lance")
    set_manifest_field("t.lance", WRITER_FLAGS, 1 << 40)
    assert_identical(pennon.read("t.lance"), events([1]))
    with unchanged("t.lance"):
        pennon.refuses("sql", "DELETE FROM 't.lance'", naming="feature 40")
