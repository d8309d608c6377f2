"""Rows by position, batches of one size, and deletes by a condition."""

import lance
import numpy as np
import pennon
import pyarrow as pa
import pytest

from support.arrow_types import FRAGMENT_ROWS, storable
from support.datasets import unchanged
from support.tables import ENDLESS, ZONE, events


def ids(result):
    return result.to_arrow()["id"].to_pylist()


def test_the_length_follows_every_write(table):
    first = pennon.open("t.lance", version=1)
    table.upsert(events([0, 100, 101]))
    table.delete([1, 100, 999])
    assert len(table) == 100
    table.delete(where="id > 9")
    assert (len(table), len(first)) == (9, 100)
    table.delete(where="true")
    assert len(table) == 0
    assert table


@pytest.mark.parametrize("file_version", ["2.0", "2.2"])
def test_every_type_is_taken_as_pylance_takes_it(file_version):
    dataset = lance.write_dataset(
        storable(file_version),
        "t.lance",
        data_storage_version=file_version,
        max_rows_per_file=FRAGMENT_ROWS,
    )
    dataset.delete("rank % 7 = 0")
    table = pennon.open("t.lance")
    assert len(table) == dataset.count_rows()
    positions = np.random.default_rng(0).integers(len(table), size=256)
    expected = dataset.to_table().take(positions)
    assert ids(table.take(positions)) == dataset.take(positions)["id"].to_pylist()
    taken = table.take(positions).to_arrow()
    assert taken.schema == expected.schema
    assert taken.to_pylist() == expected.to_pylist()
    whole = table.scan().to_arrow()
    assert pa.Table.from_batches(table.scan().batches(999)).to_pylist() == (
        whole.to_pylist()
    )


def test_positions_count_live_rows_in_every_tier():
    rows = {"id": np.arange(9 * ZONE)}
    table = pennon.write(rows, "t.lance", key="id", rows_per_fragment=4 * ZONE)
    # A zone's first and last rows, a whole zone, and scattered rows of one fragment.
    table.delete(where=f"id IN (0, 63, 64, {ZONE - 1}) OR id / {ZONE} = 1")
    table.delete(where=f"id / {ZONE} = 6 AND id % 3 = 0")
    with table.writer(maintenance=False) as writer:
        writer.upsert({"id": [-1, 5, 3 * ZONE, -2]})
        table.flush()
        writer.upsert({"id": [-2, 7, -3]})
        writer.delete([-1, 9, *range(8 * ZONE, 9 * ZONE)])
    stored = np.array(ids(table.scan()))
    assert len(table) == len(stored)
    shuffled = np.random.default_rng(0).permutation(len(stored))
    assert ids(table.take(shuffled)) == stored[shuffled].tolist()
    with pytest.raises(pennon.InvalidError, match=f"has {len(stored)} rows"):
        table.take([0, len(stored)])


def test_a_take_reads_its_own_rows_alone():
    vectors = np.random.default_rng(0).random((3 * ZONE, 256), np.float32)
    table = pennon.write({"v": vectors}, "t.lance", rows_per_fragment=ZONE)
    result = table.take([2 * ZONE + 5, 1, 2 * ZONE + 5])
    taken = result.to_arrow()["v"].to_pylist()
    assert taken == vectors[[2 * ZONE + 5, 1, 2 * ZONE + 5]].tolist()
    assert result.stats.sources_opened == 2
    assert 2 * 1024 <= result.stats.bytes_read < 8 * 1024


def test_many_copies_of_a_long_row_come_in_small_batches():
    table = pennon.write({"text": ["x" * 2**20, "y"]}, "t.lance")
    first = next(iter(table.take([0, 1] * 5000)))
    assert first.nbytes < 2**27
    assert first["text"][1].as_py() == "y"


def test_positions_and_columns_in_every_form(table):
    wanted = [7, 2, 7, 99]
    for positions in (
        wanted,
        tuple(wanted),
        iter(wanted),
        np.array(wanted, np.uint8),
        list(np.array(wanted)),
        pa.array(wanted),
        pa.chunked_array([wanted]),
    ):
        assert table.take(positions).to_pylist() == events(wanted).to_pylist()
    assert table.take(range(2), "NOTE").columns == ["note"]
    assert table.take([1], ["note", "id"]).to_pylist() == [{"note": "old 1", "id": 1}]
    assert table.take([]).to_arrow() == table.scan(limit=0).to_arrow()


@pytest.mark.parametrize(
    ("arguments", "error", "naming"),
    [
        (([100],), pennon.InvalidError, "position 100 is out of range.*100 rows"),
        (([3, -1],), pennon.InvalidError, "position -1 is out of range"),
        (([2**64],), pennon.InvalidError, "out of range"),
        ((np.array([True, False]),), TypeError, "not bool"),
        ((np.array([1.0]),), TypeError, "not float"),
        ((np.zeros((2, 2), int),), TypeError, "not list"),
        ((pa.array([1, None]),), TypeError, "not NoneType"),
        ((3,), TypeError, "a list or an array"),
        (([0], ["nope"]), pennon.InvalidError, 'unknown column "nope"'),
        (([0], []), pennon.InvalidError, "at least one column"),
    ],
)
def test_a_wrong_take_is_refused(table, arguments, error, naming):
    with pytest.raises(error, match=naming):
        table.take(*arguments)


@pytest.mark.parametrize("rows", [1, 7, 25, 99, 100, 101])
def test_batches_have_the_size_that_was_asked(rows):
    table = pennon.write(events(range(100)), "t.lance", rows_per_fragment=30)
    batches = list(table.scan().batches(rows))
    assert [len(batch) for batch in batches] == [
        min(rows, 100 - start) for start in range(0, 100, rows)
    ]
    assert pa.Table.from_batches(batches) == table.scan().to_arrow()


def test_batches_are_streamed(table):
    assert len(next(pennon.sql(f"FROM {ENDLESS}").batches(20_000))) == 20_000
    assert list(table.scan(filter="false").batches(5)) == []
    kept = table.scan().collect()
    assert [len(list(kept.batches(rows))) for rows in (10, 50)] == [10, 2]
    with pytest.raises(pennon.InvalidError, match="rows must be from 1"):
        kept.batches(0)
    with pytest.raises(TypeError):
        kept.batches(None)


def test_delete_where(table):
    table.upsert(events([1, 100], "it's new"))
    assert table.delete(where="note = ?", params=["it's new 1"]).rows == 1
    assert table.delete(where="id >= $n -- the rest", params={"n": 5}).rows == 96
    assert table.delete(where="kind = NULL").rows == 0
    assert lance.dataset("t.lance").to_table()["id"].to_pylist() == [0, 2, 3, 4]
    keyless = pennon.write({"n": [1, 2, None]}, "keyless.lance")
    assert keyless.delete(where="n <> 2").rows == 1
    assert keyless.scan().to_pylist() == [{"n": 2}, {"n": None}]


def test_a_wrong_delete_deletes_nothing(table):
    with unchanged("t.lance"):
        for where in ("", "nope = 1", "id = ?", "true); SELECT (1"):
            with pytest.raises(pennon.InvalidError):
                table.delete(where=where)
        with pytest.raises(pennon.InvalidError, match="version 1"):
            pennon.open("t.lance", version=1).delete(where="true")
        with pytest.raises(TypeError, match="either keys or where"):
            table.delete()
        with pytest.raises(TypeError, match="either keys or where"):
            table.delete([1], where="true")
        with pytest.raises(TypeError, match="params"):
            table.delete([1], params=[1])
    assert len(table) == 100
