"""Generators, lists of batches and 2-D arrays as the rows of a write."""

import sqlite3
from contextlib import closing
from pathlib import Path

import lance
import numpy as np
import pandas as pd
import pennon
import pyarrow as pa
import pytest

from support.datasets import unchanged
from support.tables import events, parquet

MORE_THAN_A_BATCH = 70_000


def stored():
    return lance.dataset("t.lance").to_table()


def rows_of(table):
    return table.scan().to_arrow().sort_by("id").to_pylist()


def test_a_generator_is_written_while_it_runs():
    files = []

    def batches():
        for start in range(0, 10**6, 20_000):
            files.append(len(list(Path().glob("t.lance/data/*"))))
            yield pa.record_batch({"id": np.arange(start, start + 20_000)})

    assert len(pennon.write(batches(), "t.lance", rows_per_fragment=50_000)) == 10**6
    assert files[-1] > 0


@pytest.mark.parametrize("is_reader", [False, True])
def test_a_narrow_column_keeps_no_wide_one_in_memory(is_reader):
    held = []

    def batches():
        for n in range(100):
            held.append(pa.total_allocated_bytes())
            wide = pa.FixedSizeListArray.from_arrays(pa.repeat(1.0, 2**17), 2**10)
            yield pa.record_batch({"id": [n] * len(wide), "v": wide})

    schema = next(batches()).schema
    reader = pa.RecordBatchReader.from_batches(schema, batches())
    session = pennon.Session(memory_limit=64 * 2**20)
    session.write(reader if is_reader else batches(), "t.lance")
    assert max(held) - held[0] < 50 * 2**20


WRITES = {
    "append": lambda table, rows: pennon.write(rows, "t.lance", mode="append"),
    "overwrite": lambda table, rows: pennon.write(rows, "t.lance", mode="overwrite"),
    "merge": pennon.Table.merge,
    "upsert": pennon.Table.upsert,
    "delete": pennon.Table.delete,
    "sql": lambda table, rows: pennon.sql("INSERT INTO t FROM r", t=table, r=rows),
}


@pytest.mark.parametrize("error", [LookupError, KeyboardInterrupt])
@pytest.mark.parametrize("write", WRITES)
def test_a_generator_that_raises_writes_nothing(write, error):
    def batches():
        yield pa.record_batch({"id": np.arange(1, MORE_THAN_A_BATCH)})
        yield from [pa.record_batch({"id": [-n]}) for n in range(1, 5)]
        raise error("the feed broke")

    table = pennon.write(
        {"id": [0, 1] if write == "delete" else [0]}, "t.lance", key="id"
    )
    before, files = rows_of(table), set(Path().glob("t.lance/data/*"))
    with unchanged("t.lance"), pytest.raises(error, match="the feed broke"):
        WRITES[write](table, batches())
    assert rows_of(table) == before
    assert set(Path().glob("t.lance/data/*")) == files


def test_a_writer_keeps_the_batches_that_were_whole():
    def batches():
        yield from events(range(1, 6)).to_batches(1)
        # The writer has taken the last row, once it has asked for two more batches.
        yield from [events([])] * 2
        raise LookupError

    table = pennon.write(events([0]), "t.lance", key="id")
    with table.writer(batch_rows=2) as writer, pytest.raises(LookupError):
        writer.upsert(batches())
    assert rows_of(table) == events(range(5)).to_pylist()


def test_a_write_that_fails_stops_its_generator(table):
    def endless():
        while True:
            yield pa.record_batch({"nope": [1]})

    with pytest.raises(pennon.InvalidError, match="nope"):
        pennon.write(endless(), "t.lance", mode="append")


def test_a_generator_runs_on_the_callers_thread():
    numbers = "WITH n(i) AS (SELECT 0 UNION SELECT i + 1 FROM n LIMIT 3000) "
    with closing(sqlite3.connect(":memory:")) as db:
        cursor = db.execute(numbers + "SELECT i FROM n")
        pennon.write(({"id": i} for (i,) in cursor), "t.lance")
    assert stored()["id"].to_pylist() == list(range(3000))


def test_a_generator_may_fill_the_same_array_again():
    def batches():
        ids, vectors = np.zeros(2, int), np.zeros((2, 3), np.float32)
        for n in range(20):
            ids[:] = vectors[:] = n
            yield {"id": ids, "v": vectors}

    def dicts():
        row = {"id": 0, "v": np.zeros(3)}
        for n in range(40):
            row["id"] = row["v"][:] = n // 2
            yield row

    expected = [{"id": n // 2, "v": [n // 2] * 3} for n in range(40)]
    for rows in (batches, dicts):
        assert pennon.sql("FROM r", r=rows()).to_pylist() == expected
        pennon.write(rows(), "t.lance", mode="overwrite")
        assert stored().to_pylist() == expected


def test_later_batches_take_the_first_ones_types():
    frames = [
        pd.DataFrame({"id": [1], "n": [1], "text": ["a"]}),
        pd.DataFrame({"text": [None, None], "n": [2.0, None], "id": [2, 3]}),
        [],
        [{"id": 4}],
    ]
    pennon.write(iter(frames), "t.lance")
    assert stored().schema.field("n").type == pa.int64()
    assert stored().to_pydict() == {
        "id": [1, 2, 3, 4],
        "n": [1, 2, None, None],
        "text": ["a", None, None, None],
    }


def test_a_list_of_batches_takes_types_that_hold_them_all():
    batches = [pa.record_batch({"n": [value]}) for value in (None, 1, 2.5)]
    pennon.write(batches, "t.lance")
    assert stored()["n"].to_pylist() == [None, 1, 2.5]


@pytest.mark.parametrize(
    ("first", "later", "naming"),
    [
        ({"n": [1]}, {"n": [1.5]}, "n is int64 in some rows and double"),
        ({"n": [1]}, {"n": ["1"]}, "n is int64 in some rows and string"),
        ({"n": [None]}, {"n": [1]}, "n is null in some rows and int64"),
        ({"n": np.ones(1, "f4")}, {"n": [0.1]}, "n is float in some rows and double"),
        ({"s": [{"a": 1}]}, {"s": [{"a": 1, "b": 2}]}, "column s is struct"),
        ({"s": [{"a": 1, "b": 2}]}, {"s": [{"a": 1}]}, "column s is struct"),
        ({"n": [1]}, {"n": [1], "m": [1]}, "column m is not among"),
        ({"n": [1], "m": [1]}, {"n": [1]}, "lacks the column m"),
    ],
)
def test_a_batch_that_would_lose_something_is_refused(first, later, naming):
    with pytest.raises(pennon.InvalidError, match=naming):
        pennon.write(map(pa.table, (first, later)), "t.lance")
    with pytest.raises(pennon.NotFoundError):
        pennon.open("t.lance")


@pytest.mark.parametrize(
    ("items", "error", "naming"),
    [
        ([], pennon.InvalidError, "no columns"),
        ([1, 2], TypeError, "from int"),
        ([{"a": 1}, 2], TypeError, "dicts gave int"),
        ([{"a": [1, 2], "b": [3, 4]}], pennon.InvalidError, "one row or the columns"),
    ],
)
def test_a_generator_of_no_rows_is_refused(items, error, naming):
    with pytest.raises(error, match=naming):
        pennon.write(iter(items), "t.lance")


def test_generators_of_paths_keys_and_new_columns():
    paths = (parquet(events([n]), f"{n}.parquet") for n in range(4))
    table = pennon.write(paths, "t.lance", key="id")
    assert table.delete(n for n in (0, 9)).rows == 2
    assert table.delete(np.array([1])).rows == 1
    assert table.delete(iter([])).rows == 0
    table.add_columns({"id": n, "twice": 2 * n} for n in (2, 3))
    assert stored().sort_by("id")["twice"].to_pylist() == [4, 6]


def test_partial_dicts_keep_what_each_lacks():
    count = 1500
    table = pennon.write(
        {"id": range(count), "a": [0] * count, "b": [0] * count}, "t.lance", key="id"
    )
    changes = [{"id": 0, "a": 1, "b": None}, {"id": 1, "b": 1}]
    changes += [{"id": n, "a": 1} for n in range(2, count)]
    table.upsert(iter(changes), partial=True)
    assert rows_of(table) == [{"a": 0, "b": 0} | change for change in changes]


def test_partial_structs_keep_their_fields_in_every_batch():
    old = [{"id": n, "s": {"a": 0, "b": 0}} for n in range(5)]
    table = pennon.write(old, "t.lance", key="id")
    changes = [{"s": {"a": 1, "b": 1}}, {"s": {"b": 2}}, {"s": None}, {}, {"s": {}}]
    pages = [[{"id": n, **change}] for n, change in enumerate(changes)]
    table.upsert(iter(pages), partial=True)
    assert [row["s"] for row in rows_of(table)] == [
        {"a": 1, "b": 1},
        {"a": 0, "b": 2},
        None,
        {"a": 0, "b": 0},
        {"a": 0, "b": 0},
    ]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1"])
def test_a_2d_array_is_a_column_of_vectors(dtype):
    vectors = np.arange(24, dtype=dtype).reshape(4, 6).T[::2]
    table = pennon.write({"id": np.arange(3), "v": vectors}, "t.lance", key="id")
    assert stored().schema.field("v").type == pa.list_(pa.from_numpy_dtype(dtype), 4)
    assert stored()["v"].to_pylist() == vectors.tolist()
    table.upsert({"id": [1], "v": np.full((1, 4), 9.0)})
    assert rows_of(table)[1] == {"id": 1, "v": [9] * 4}


@pytest.mark.parametrize("shape", [(2, 2, 2), (2, 0)])
def test_other_arrays_are_refused(shape):
    with pytest.raises(pennon.InvalidError, match="two for vectors"):
        pennon.write({"v": np.zeros(shape)}, "t.lance")
