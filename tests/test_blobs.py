"""Changing a table that has blobs of file version 2.2."""

from pathlib import Path
from random import Random

import lance
import pyarrow as pa
import pytest

from support.cli import Pennon
from support.datasets import files, unchanged
from support.oracle import rows
from support.pylance import Pylance
from support.tables import keyed, parquet
from support.tier import T, TheirWriter, delete, send

Blobs = dict[int, bytes | None]
# Lance keeps these in the data file, in a file that blobs share, and in one of their own.
SIZES = (10, 100_000, 5 << 20)


def draw(ids: range, seed: int) -> Blobs:
    rng = Random(seed)
    return {id: rng.randbytes(SIZES[id % 3]) if id % 4 != 3 else None for id in ids}


def plain(blobs: Blobs) -> pa.Table:
    return pa.table({"id": list(blobs), "image": pa.array(blobs.values(), "binary")})


def typed(blobs: Blobs) -> pa.Table:
    schema = pa.schema([("id", "int64"), lance.blob_field("image")])
    images = lance.blob_array(list(blobs.values()))
    return keyed(pa.table([list(blobs), images], schema=schema))


def assert_holds(pennon: Pennon, pylance: Pylance, expected: Blobs) -> None:
    # Not `==` in the assertion, which would print megabytes.
    for table in (pennon.read(T), pylance.read(T, blob_handling="all_binary")):
        found = dict(rows(table))
        assert sorted(found) == sorted(expected)
        assert [id for id in expected if found[id] != expected[id]] == []


@pytest.mark.parametrize("stable_row_ids", [False, True])
def test_every_change(pennon: Pennon, pylance: Pylance, stable_row_ids: bool) -> None:
    expected = draw(range(6), 0)
    options = {"data_storage_version": "2.2", "enable_stable_row_ids": stable_row_ids}
    pylance.write(typed(expected), T, max_rows_per_file=3, **options)
    assert list(Path(T).rglob("*.blob"))

    expected |= (new := draw(range(6, 9), 1))
    pennon.run("import", parquet(plain(new)), T, "--mode", "append")
    expected |= (new := draw(range(8, 11), 2))
    pennon.run("merge", parquet(plain(new)), T)
    pennon.change(f"UPDATE '{T}' SET id = -id WHERE id IN (1, 2)")
    expected[-1], expected[-2] = expected.pop(1), expected.pop(2)
    assert_holds(pennon, pylance, expected)

    expected |= (new := draw(range(10, 14), 3))
    send(pennon, "upsert", typed(new))
    pennon.run("flush", T)
    send(pennon, "upsert", pa.table({"id": [4, 12]}), "--partial")
    delete(pennon, [0])
    del expected[0]
    pennon.run("compact", T)
    pennon.run("vacuum", T, "--older-than", "0s")
    assert_holds(pennon, pylance, expected)
    stored = sum(file.stat().st_size for file in files(T))
    assert stored < 1.1 * sum(len(blob or b"") for blob in expected.values())

    pylance.apply(T, "delete", "id = 13")
    del expected[13]
    pylance.call("optimize", T, "compact_files", materialize_deletions_threshold=0)
    assert_holds(pennon, pylance, expected)
    pennon.run("check", T)


def test_vacuum_keeps_the_blobs_in_use(pennon: Pennon, pylance: Pylance) -> None:
    expected = draw(range(6), 0)
    pylance.write(typed(expected), T, max_rows_per_file=3, data_storage_version="2.2")
    before = len(list(Path(T).rglob("*.blob")))
    pennon.change(f"DELETE FROM '{T}' WHERE id < 3")
    pennon.run("vacuum", T, "--older-than", "0s")
    assert len(list(Path(T).rglob("*.blob"))) == before // 2
    assert_holds(pennon, pylance, {id: expected[id] for id in range(3, 6)})


def test_both_tools_read_the_log(pennon: Pennon, pylance15: Pylance) -> None:
    expected = draw(range(2), 0)
    pylance15.write(typed(expected), T, data_storage_version="2.2")
    expected |= (new := draw(range(1, 4), 1))
    send(pennon, "upsert", plain(new))
    (shard,) = Path(T).glob("_*mem_wal/*")
    expected |= (new := {4: b"theirs"})
    TheirWriter(pylance15, shard.name).put(typed(new)).close()
    pennon.run("compact", T)
    assert_holds(pennon, pylance15, expected)


def test_a_reference_is_not_followed(pennon: Pennon) -> None:
    lance.write_dataset(typed({1: b"a"}), T, data_storage_version="2.2")
    source = parquet(typed({2: Path("elsewhere").resolve().as_uri()}))
    with unchanged(T):
        pennon.refuses("merge", source, T, naming="image")
