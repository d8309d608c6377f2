"""`pennon compact`, `vacuum` and `check`."""

import os
import shutil
import time
from pathlib import Path

import lance
import pytest
from lance.fragment import write_fragments

from support.cli import Pennon
from support.datasets import (
    assert_holds,
    contents,
    files,
    fragment_rows,
    truncate,
    unchanged,
)
from support.oracle import assert_identical
from support.pylance import Pylance
from support.tables import events, parquet

VACUUM_ALL = ("vacuum", "t.lance", "--older-than", "0s")


def versions() -> list[int]:
    return [entry["version"] for entry in lance.dataset("t.lance").versions()]


def backdate(folder: str) -> None:
    """Makes every file look a month old."""
    then = time.time() - 30 * 86_400
    for file in files(folder):
        os.utime(file, (then, then))


def test_compact_joins_small_fragments(pennon: Pennon, pylance: Pylance) -> None:
    pylance.write(events(range(200)), "t.lance", max_rows_per_file=10)
    pylance.apply("t.lance", "add_columns", {"twice": "id * 2"})
    pylance.apply("t.lance", "delete", "id % 4 = 0")
    before = pylance.read("t.lance")
    pennon.run("compact", "t.lance")
    assert fragment_rows("t.lance") == [150]
    assert_identical(pylance.read("t.lance"), before)
    with unchanged("t.lance"):
        pennon.run("compact", "t.lance")


def test_compact_drops_deleted_rows(pennon: Pennon, peers: list[Pylance]) -> None:
    lance.write_dataset(events(range(1000)), "t.lance").delete("id >= 100")
    pennon.run("compact", "t.lance")
    assert fragment_rows("t.lance") == [100]
    assert_holds(peers, "t.lance", events(range(100)))


@pytest.fixture
def overwritten(pennon: Pennon) -> None:
    """Version N holds the one row N, in a file of its own."""
    pennon.run("import", parquet(events([1])), "t.lance")
    for number in (2, 3):
        pennon.run(
            "import", parquet(events([number])), "t.lance", "--mode", "overwrite"
        )


@pytest.mark.usefixtures("overwritten")
def test_vacuum_keeps_a_week_and_a_dry_run_keeps_all(pennon: Pennon) -> None:
    before = contents("t.lance")
    pennon.run("vacuum", "t.lance")
    assert pennon.run(*VACUUM_ALL, "--dry-run").text
    assert contents("t.lance") == before


@pytest.mark.usefixtures("overwritten")
def test_vacuum_removes_old_versions(pennon: Pennon, peers: list[Pylance]) -> None:
    statistics = len(files("t.lance/_pennon"))
    pennon.run(*VACUUM_ALL)
    assert versions() == [3]
    assert len(files("t.lance/data")) == 1
    assert len(files("t.lance/_pennon")) == statistics / 3
    assert_holds(peers, "t.lance", events([3]))


@pytest.mark.usefixtures("overwritten")
def test_vacuum_keeps_tags(pennon: Pennon) -> None:
    lance.dataset("t.lance").tags.create("first", 1)
    backdate("t.lance")
    pennon.run(*VACUUM_ALL)
    assert versions() == [1, 3]
    assert_identical(lance.dataset("t.lance", version="first").to_table(), events([1]))


@pytest.mark.usefixtures("overwritten")
def test_vacuum_keeps_branches(pennon: Pennon) -> None:
    lance.dataset("t.lance").create_branch("trial", 1).insert(events([10]))
    backdate("t.lance")
    pennon.run(*VACUUM_ALL)
    branch = lance.dataset("t.lance").checkout_version(("trial", None))
    assert_identical(branch.to_table(), events([1, 10]))


def test_vacuum_keeps_indices_and_deletions(pennon: Pennon, pylance: Pylance) -> None:
    pylance.write(events(range(10)), "t.lance")
    pylance.apply("t.lance", "create_scalar_index", "id", "BTREE")
    for number in (0, 1):
        pylance.apply("t.lance", "delete", f"id = {number}")
    backdate("t.lance")
    pennon.run(*VACUUM_ALL)
    assert len(files("t.lance/_deletions")) == 1
    assert_identical(pylance.read("t.lance", filter="id < 4"), events([2, 3]))


def test_vacuum_tells_orphans_from_files_in_flight(
    pennon: Pennon, peers: list[Pylance]
) -> None:
    lance.write_dataset(events([1]), "t.lance")
    orphan = Path("t.lance/data/orphan.lance")
    shutil.copy(files("t.lance/data")[0], orphan)
    Path("t.lance/README").write_text("someone's notes")
    backdate("t.lance")
    in_flight = write_fragments(events([2]), "t.lance")
    pennon.run(*VACUUM_ALL)
    assert not orphan.exists()
    assert Path("t.lance/README").exists()
    append = lance.LanceOperation.Append(in_flight)
    lance.LanceDataset.commit("t.lance", append, read_version=1)
    assert_holds(peers, "t.lance", events([1, 2]))


def test_check_names_every_damaged_file(pennon: Pennon) -> None:
    dataset = lance.write_dataset(events(range(400)), "t.lance", max_rows_per_file=100)
    dataset.delete("id = 399")
    assert pennon.run("check", "t.lance", "--stats").stats[-1]["rows_scanned"] >= 399
    cut, lost, whole, _ = (
        Path("t.lance/data", fragment.data_files()[0].path)
        for fragment in dataset.get_fragments()
    )
    (deletions,) = files("t.lance/_deletions")
    truncate(cut)
    truncate(deletions)
    lost.unlink()
    outcome = pennon.attempt("check", "t.lance")
    report = outcome.text + outcome.errors
    assert outcome.status == 1
    assert [f.name in report for f in (cut, lost, deletions, whole)] == [1, 1, 1, 0]


def test_check_decodes_the_pages(pennon: Pennon) -> None:
    lance.write_dataset(events(range(5000)), "t.lance")
    (file,) = files("t.lance/data")
    data = file.read_bytes()
    half = len(data) // 2
    file.write_bytes(b"\xff" * half + data[half:])
    outcome = pennon.attempt("check", "t.lance")
    assert outcome.status == 1
    assert file.name in outcome.text + outcome.errors
