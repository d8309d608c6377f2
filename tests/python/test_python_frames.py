"""Rows going to and from other libraries, and how they are shown."""

import gc
import weakref
from decimal import Decimal
from pathlib import Path

import duckdb
import lance
import numpy as np
import pandas as pd
import pennon
import polars as pl
import pyarrow as pa
import pytest

from support.cli import wait_until
from support.tables import ENDLESS, events

COLUMNS = {"id": [1, 2, 3], "name": ["a", None, "a name too long to be inlined"]}
ROWS = pa.table(COLUMNS).to_pylist()


def connect():
    return duckdb.connect(config={"autoinstall_known_extensions": False})


FRAMES = {
    "pyarrow": lambda: pa.table(COLUMNS),
    "batch": lambda: pa.RecordBatch.from_pylist(ROWS[:1] + ROWS)[1:],
    "reader": lambda: pa.table(COLUMNS).to_reader(1),
    "pandas": lambda: pd.DataFrame(COLUMNS, index=[9, 4, 7]),
    "pandas index": lambda: pd.DataFrame(COLUMNS).set_index("id"),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "duckdb": lambda: connect().from_arrow(pa.table(COLUMNS)),
    "columns": lambda: COLUMNS,
    "rows": lambda: [ROWS[0], {"id": 2}, ROWS[2]],
    "batches": lambda: pa.table(COLUMNS).to_batches(2),
    "generated batches": lambda: iter(pa.table(COLUMNS).to_batches(2)),
    "generated frames": lambda: pl.DataFrame(COLUMNS).iter_slices(2),
    "generated rows": lambda: (row for row in ROWS),
    "generated pages": lambda: iter([ROWS[:1], ROWS[1:]]),
    "result": lambda: pennon.sql("FROM t", t=COLUMNS),
    "collected": lambda: pennon.sql("FROM t", t=COLUMNS).collect(),
    "table": lambda: pennon.write(COLUMNS, "source.lance", mode="overwrite"),
    "pylance": lambda: lance.write_dataset(
        pa.table(COLUMNS), "source.lance", mode="overwrite"
    ),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_every_kind_of_frame_goes_in(kind):
    frame = FRAMES[kind]
    assert pennon.sql("FROM f", f=frame()).to_pylist() == ROWS
    table = pennon.write(frame(), "t.lance", key="id")
    assert lance.dataset("t.lance").to_table().to_pylist() == ROWS
    joined = (
        "SELECT a.* FROM f a JOIN t USING (name) JOIN f b ON b.id = t.id ORDER BY 1"
    )
    assert pennon.sql(joined, f=frame(), t=table).to_pylist() == ROWS[::2]
    assert table.merge(frame()).updated == 3
    assert table.upsert(frame()).rows == 3
    assert table.scan().to_arrow().sort_by("id").to_pylist() == ROWS
    assert table.delete(frame()).rows == 3
    assert table.scan().to_pylist() == []


def test_a_result_goes_to_every_library():
    def result():
        return pennon.sql("FROM t", t=COLUMNS)

    kept = result()
    assert kept.columns == list(COLUMNS)
    assert kept.schema == kept.to_arrow().schema
    pd.testing.assert_frame_equal(kept.to_pandas(), pd.DataFrame(COLUMNS))
    assert kept.to_polars().to_dicts() == ROWS
    table = pennon.write(kept, "t.lance")
    for make in (result, lambda: kept, lambda: table):
        assert pa.table(make()).to_pylist() == ROWS
        assert pl.DataFrame(make()).to_dicts() == ROWS
        db = connect()
        db.register("r", make())
        assert db.sql("FROM r").to_arrow_table().to_pylist() == ROWS
    assert result().to_reader().read_all().to_pylist() == ROWS
    assert pennon.sql("FROM t WHERE false", t=table).to_polars().shape == (0, 2)


def test_memory_is_shared_and_then_released():
    values = np.arange(200_000)
    alive, address = weakref.ref(values), values.ctypes.data
    out = pennon.sql("SELECT v FROM f", f=pa.table({"v": values})).to_arrow()
    del values
    gc.collect()
    assert out["v"].chunk(0).buffers()[1].address == address
    assert out["v"].to_pylist() == list(range(200_000))
    assert alive() is not None
    del out
    wait_until(lambda: alive() is None)


def test_a_stream_of_sliced_structs_is_rows():
    rows = pa.chunked_array([pa.array(ROWS)[1:]])
    assert pennon.sql("FROM t", t=rows).to_pylist() == ROWS[1:]


def test_a_write_keeps_no_view_of_its_rows():
    values = np.arange(3)
    table = pennon.write({"id": [0], "v": [0]}, "t.lance", key="id")
    table.upsert(pa.table({"id": [0, 1, 2], "v": values}))
    values[:] = -1
    assert sorted(table.scan("v").to_arrow()["v"].to_pylist()) == [0, 1, 2]


def test_results_stream_once():
    result = pennon.sql(f"FROM {ENDLESS}")
    assert "…" in repr(result)
    assert next(iter(result))[0][0].as_py() == 1
    with pytest.raises(pennon.InvalidError, match="streamed"):
        result.to_arrow()
    with pytest.raises(pennon.InvalidError, match="streamed"):
        next(iter(result))
    assert repr(result) == "<pennon.Result, streamed>"
    db = connect()
    db.register("r", pennon.sql(f"FROM {ENDLESS}"))
    assert len(db.sql("FROM r LIMIT 3").fetchall()) == 3


def test_a_source_that_fails_writes_nothing(table):
    def batches():
        yield from events(range(200, 300)).to_batches()
        raise RuntimeError("the feed broke")

    reader = pa.RecordBatchReader.from_batches(events([]).schema, batches())
    with pytest.raises(pennon.InvalidError, match="the feed broke"):
        pennon.write(reader, "t.lance", mode="append")
    assert (table.version, table.info().rows) == (1, 100)


@pytest.mark.parametrize(
    ("rows", "error", "naming"),
    [
        (7, TypeError, "from int"),
        ({"name": "abc"}, TypeError, "list of values"),
        ([], pennon.InvalidError, "no columns"),
        ({"a": [1], "b": [1, 2]}, pennon.InvalidError, "do not make a table"),
        (pa.chunked_array([[1]]), pennon.InvalidError, "as a table"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_not_rows_is_refused(rows, error, naming):
    with pytest.raises(error, match=naming):
        pennon.write(rows, "t.lance")


def test_a_name_that_arrow_cannot_carry_is_refused():
    with pytest.raises(pennon.InvalidError, match="column name"):
        pa.table(pennon.sql('SELECT 1 AS "a\0b"'))


def test_repr_is_short_and_loses_no_rows(table):
    result = table.scan(["id", "kind"])
    lines = repr(result).splitlines()
    assert lines[:4] == ["id     kind", "Int64  Utf8", "-----  --------", "0      view"]
    assert (len(lines), lines[7]) == (14, "4      NULL")
    assert sum(map(len, result)) == 100
    assert repr(table) == f"<pennon.Table {table.path!r}>"
    wide = {f"c{n}": ["\n" + "é" * 9999] for n in range(99)}
    assert len(repr(pennon.sql("FROM t", t=wide))) < 2000


def test_html_escapes_users_text():
    table = pennon.write({"<i>": ["<script>&"]}, "<b>.lance")
    for shown in (table._repr_html_(), table.scan()._repr_html_()):
        assert "<th>&lt;i&gt;</th>" in shown
        assert "<td>&lt;script&gt;&amp;</td>" in shown
    assert "&lt;b&gt;.lance" in table._repr_html_()


def nested_slices():
    structs = pa.array([{"a": {"b": i}} if i != 2 else None for i in range(6)])
    columns = {
        "s": structs,
        "inner": pa.StructArray.from_arrays([structs[1:4]], ["s"]).take([0, 1, 2] * 2),
        "l": pa.ListArray.from_arrays([0, 1, 1, 2, 3, 4, 5], structs[1:]),
        "v": pa.FixedSizeListArray.from_arrays(structs, 1),
    }
    return pa.table(columns).slice(1, 4)


def unaligned_decimals():
    aligned = pa.array([Decimal("1.5"), Decimal("-2.5")])
    padded = pa.array([bytes(8) + aligned.buffers()[1].to_pybytes()])
    shifted = padded.buffers()[2].slice(8)
    assert shifted.address % 16 == 8
    decimals = pa.Array.from_buffers(aligned.type, 2, [None, shifted])
    return pa.table({"d": decimals, "s": pa.StructArray.from_arrays([decimals], "d")})


def polars_nulls():
    return pl.DataFrame(
        {"a": [1], "n": [None], "l": [[None]], "s": [{"a": 1, "n": None}]}
    )


@pytest.mark.parametrize("make", [nested_slices, unaligned_decimals, polars_nulls])
def test_frames_in_unusual_layouts(make):
    frame = make()
    expected = frame.to_dicts() if make is polars_nulls else frame.to_pylist()
    assert pennon.sql("SELECT * FROM t", t=frame).to_pylist() == expected
    assert pennon.write(frame, "t.lance").scan().to_pylist() == expected


def test_the_fields_of_a_null_struct_are_null():
    structs = pa.array([{"a": 5}, None, {"a": 7}])
    found = pennon.sql("SELECT unnest(s) FROM t", t=pa.table({"s": structs}))
    assert found.to_arrow().column(0).to_pylist() == [5, None, 7]


def test_categoricals_with_different_values():
    def frame(first):
        ids = range(first, first + 100)
        return pd.DataFrame({"id": ids, "c": pd.Categorical(f"v{i:03}" for i in ids)})

    table = pennon.write(frame(0), "t.lance", key="id")
    pennon.write(frame(100), "t.lance", mode="append")
    both = pa.concat_tables([pa.table(frame(200)), pa.table(frame(300))])
    table.upsert(both)
    assert table.schema.field("c").type.index_type == pa.int8()
    sql = "SELECT c FROM t UNION SELECT c FROM f ORDER BY c"
    found = pennon.sql(sql, t=table, f=both).to_pandas()["c"]
    assert found.dtype == "category"
    assert list(found) == [f"v{i:03}" for i in range(400)]


def test_a_folder_that_the_table_has_no_column_for(table):
    Path("country=DE").mkdir()
    Path("country=DE/a.csv").write_text("id\n1\n")
    for write in (table.upsert, table.merge):
        with pytest.warns(UserWarning, match="no column country"):
            write("country=DE/a.csv")
