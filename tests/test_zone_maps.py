"""Statistics are derived data: they save time, and never change an answer."""

import random
import shutil
from collections.abc import Callable
from pathlib import Path

import lance
import pytest

from support.cli import Pennon
from support.datasets import contents, files, scramble, truncate, unchanged
from support.oracle import assert_rows
from support.tables import ZONE, events, parquet

ROWS = 4 * ZONE
STATISTICS = "t.lance/_pennon"


@pytest.fixture
def dataset() -> lance.LanceDataset:
    return lance.write_dataset(
        events(range(ROWS)), "t.lance", max_rows_per_file=2 * ZONE
    )


def zones_skipped_to_find(pennon: Pennon, number: int) -> float:
    answer, stats = pennon.measure(f"SELECT note FROM 't.lance' WHERE id = {number}")
    assert_rows(answer, [(f"old {number}",)])
    return stats["zones_skipped"]


@pytest.mark.usefixtures("dataset")
def test_analyze_adds_statistics_and_no_version(pennon: Pennon) -> None:
    assert zones_skipped_to_find(pennon, 5000) == 0
    before = files("t.lance")
    with unchanged("t.lance"):
        pennon.run("analyze", "t.lance")
    assert files("t.lance") == sorted(before + files(STATISTICS))
    assert zones_skipped_to_find(pennon, 5000) == 3


def test_analyze_does_only_new_files(
    pennon: Pennon, dataset: lance.LanceDataset
) -> None:
    pennon.run("analyze", "t.lance")
    dataset.insert(events(range(ROWS, ROWS + 10)))
    assert pennon.run("analyze", "t.lance", "--stats").stats[-1]["rows_scanned"] == 10
    assert zones_skipped_to_find(pennon, 0) == 4


def test_files_that_pennon_writes_have_statistics(pennon: Pennon) -> None:
    pennon.run("import", parquet(events(range(ROWS))), "t.lance")
    assert zones_skipped_to_find(pennon, 5000) == 3
    pennon.change("INSERT INTO 't.lance' (id) VALUES (-1)")
    assert zones_skipped_to_find(pennon, 5000) == 4


@pytest.mark.usefixtures("dataset")
def test_a_process_learns_from_its_scans_and_writes_nothing(pennon: Pennon) -> None:
    before = contents("t.lance")
    lookup = "SELECT note FROM 't.lance' WHERE id = 5000;"
    outcome = pennon.run("sql", lookup * 2, "--stats")
    assert [stats["zones_skipped"] for stats in outcome.stats] == [0, 3]
    assert outcome.text.count("old 5000") == 2
    assert contents("t.lance") == before


def test_learning_takes_in_filtered_and_deleted_rows(
    pennon: Pennon, dataset: lance.LanceDataset
) -> None:
    dataset.delete("id < 100")
    script = """SELECT max(id) FROM 't.lance' WHERE rank < 9000;
        SELECT sum(id) FROM 't.lance';
        SELECT note FROM pennon_scan('t.lance', 1) WHERE id = 1"""
    assert "old 1" in pennon.run("sql", script).text


def scramble_file(file: Path) -> None:
    file.write_bytes(scramble(file.read_bytes(), random.Random(1)))


@pytest.mark.usefixtures("dataset")
@pytest.mark.parametrize("damage", [Path.unlink, truncate, scramble_file])
def test_damaged_statistics(pennon: Pennon, damage: Callable[[Path], None]) -> None:
    pennon.run("analyze", "t.lance")
    assert files(STATISTICS)
    for file in files(STATISTICS):
        damage(file)
    answer = pennon.query("SELECT min(id), max(id), count(kind) FROM 't.lance'")
    assert_rows(answer, [(0, ROWS - 1, ROWS - ROWS // 5)])
    zones_skipped_to_find(pennon, 5000)
    pennon.run("analyze", "t.lance")
    assert zones_skipped_to_find(pennon, 5000) == 3


def test_statistics_of_a_dataset_that_was_replaced(pennon: Pennon) -> None:
    pennon.run("import", parquet(events([1, 2])), "first.lance")
    lance.write_dataset(events([8, 9]), "t.lance")
    shutil.copytree("first.lance/_pennon", STATISTICS)
    assert zones_skipped_to_find(pennon, 9) == 0


def test_another_writer_changes_rows(pennon: Pennon) -> None:
    dataset = lance.write_dataset(events([1, 2]), "t.lance")
    pennon.run("analyze", "t.lance")
    dataset.insert(events([9]))
    dataset.update({"id": "50"}, "id = 1")
    answer = pennon.query("SELECT id FROM 't.lance' WHERE id > 5 ORDER BY id")
    assert_rows(answer, [(9,), (50,)])


def test_another_writer_reuses_a_column(pennon: Pennon) -> None:
    dataset = lance.write_dataset(events([1, 2]).select(["note", "id"]), "t.lance")
    pennon.run("analyze", "t.lance")
    dataset.drop_columns(["id"])
    dataset.add_columns({"id": "CAST(100 AS BIGINT)"})
    answer = pennon.query("SELECT count(*), min(id) FROM 't.lance' WHERE id > 50")
    assert_rows(answer, [(2, 100)])
