"""What earlier releases stored opens whole, and takes more writes."""

import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from pyarrow import feather

from support.datasets import assert_holds, contents, key_of
from support.oracle import assert_rows, by_id
from support.releases import RECIPES, sample
from support.tables import parquet

RELEASES = ["bf8e2b8"]
KEYED = [recipe.__name__ for recipe in RECIPES if recipe.__name__ != "deletions"]


@pytest.fixture(autouse=True, params=RELEASES)
def release(request, empty_folder):
    archive = Path(__file__).with_name("releases") / f"{request.param}.tar.xz"
    with tarfile.open(archive) as tar:
        tar.extractall(filter="data")


def assert_shows(pennon, path, expected):
    assert_rows(by_id(pennon.read(path)), by_id(expected), path)


@pytest.mark.parametrize("name", ["deletions", *KEYED])
def test_it_opens_whole(pennon, pylance15, name):
    path = f"{name}.lance"
    before = contents(path)
    assert_shows(pennon, path, feather.read_table(f"{name}.arrow"))
    base = feather.read_table(f"{name}.base.arrow")
    assert_rows(by_id(pylance15.read(path)), by_id(base))
    assert pennon.run("check", path).errors == ""
    assert contents(path) == before


def test_its_zone_maps_skip(pennon):
    found, stats = pennon.measure("SELECT id FROM 'deletions.lance' WHERE id = 4100")
    assert_rows(found, [(4100,)])
    assert stats["zones_skipped"] == 2


def test_analyze_adds_the_zone_maps_of_struct_fields(pennon):
    def zones_skipped():
        sql = "SELECT id FROM 'deletions.lance' WHERE place.floor > 2"
        found, stats = pennon.measure(sql)
        assert_rows(found, [])
        return stats["zones_skipped"]

    assert (zones_skipped(), pennon.info("deletions.lance")["analyzed_files"]) == (0, 0)
    pennon.run("analyze", "deletions.lance")
    assert (zones_skipped(), pennon.info("deletions.lance")["analyzed_files"]) == (3, 2)


def test_its_masks_spare_a_search(pennon):
    def count():
        return pennon.measure("SELECT count(*) FROM 'generations.lance'")

    counted, with_masks = count()
    for masks in Path("generations.lance").rglob("masks"):
        masks.unlink()
    recounted, without_masks = count()
    assert counted == recounted
    assert with_masks["rows_scanned"] < without_masks["rows_scanned"]


@pytest.mark.parametrize("name", KEYED)
def test_it_takes_more_writes(pennon, peers, name):
    path = f"{name}.lance"
    key = key_of(path)
    stored = feather.read_table(f"{name}.arrow")
    new = sample(dict.fromkeys([1, 2, 11, 9999], "later"))
    gone = sample(dict.fromkeys([4, 13], ""))
    is_replaced = pc.field("id").isin([1, 2, 11, 4, 13])
    expected = pa.concat_tables([stored.filter(~is_replaced), new])

    pennon.run("upsert", parquet(new), path)
    pennon.run("delete", parquet(gone.select(key)), path)
    assert_shows(pennon, path, expected)
    for command in (["flush"], ["compact"], ["vacuum", "--older-than", "0s"]):
        pennon.run(*command, path)
        assert_shows(pennon, path, expected)
    pennon.run("check", path)
    assert_holds(peers, path, expected)


def test_it_takes_changes_without_a_key(pennon, peers):
    expected = feather.read_table("deletions.arrow").filter(pc.field("id") >= 100)
    pennon.run("sql", "DELETE FROM 'deletions.lance' WHERE id < 100")
    pennon.run("compact", "deletions.lance")
    assert_shows(pennon, "deletions.lance", expected)
    assert_holds(peers, "deletions.lance", expected)
