"""Parquet files as other writers make them, and the row groups that queries skip."""

import math
import re
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.oracle import assert_identical, assert_rows

INT96 = {"use_deprecated_int96_timestamps": True, "store_schema": False}
TIMES = [datetime(9999, 12, 31, 23, 59, 59, 999999), None, datetime(1, 1, 1)]


@pytest.mark.parametrize("writer", ["hive", "spark", "arrow"])
def test_int96_beyond_the_range_of_nanoseconds(pennon, writer):
    nested = [{"n": 1, "times": [time]} for time in TIMES]
    rows = pa.table({"n": [1, 2, 3], "nested": nested, "time": TIMES})
    options = INT96 | {"store_schema": writer == "arrow"}
    with pq.ParquetWriter("t.parquet", rows.schema, **options) as file:
        file.write_table(rows, row_group_size=2)
        if writer == "spark":
            file.add_key_value_metadata({"org.apache.spark.version": "3.5.0"})
    assert_rows(pennon.read("t.parquet"), rows)
    pennon.run("import", "t.parquet", "t.lance")
    assert_rows(lance.dataset("t.lance").to_table(), rows)


def test_int96_keeps_its_nanoseconds(pennon):
    times = pa.array([1_700_000_000_123_456_789, None, -1], pa.timestamp("ns"))
    rows = pa.table({"fine": times, "far": TIMES})
    pq.write_table(rows, "t.parquet", **INT96)
    assert_identical(pennon.read("t.parquet"), rows)


def test_int96_files_of_a_glob_agree(pennon):
    times = [datetime(2024, 1, 1), TIMES[0]]
    for number, time in enumerate(times):
        pq.write_table(pa.table({"time": [time]}), f"{number}.parquet", **INT96)
    assert pennon.read("*.parquet")["time"].to_pylist() == times


def test_structs_gain_fields_from_file_to_file(pennon):
    def write(path, value, kind):
        rows = {
            "s": pa.array([value, None], kind),
            "l": pa.array([[value, None], None], pa.list_(kind)),
            "m": pa.array([[("k", value)], None], pa.map_(pa.string(), kind)),
            "deep": pa.array([{"s": value}, None], pa.struct({"s": kind})),
        }
        pq.write_table(pa.table(rows), path)

    write("1.parquet", {"a": 1}, pa.struct({"a": pa.int32()}))
    write("2.parquet", {"z": 3, "A": 2}, pa.struct({"z": pa.int8(), "A": pa.int64()}))
    expected = []
    for value in ({"a": 1, "z": None}, {"a": 2, "z": 3}):
        expected += [(value, [value, None], [("k", value)], {"s": value}), (None,) * 4]
    assert_rows(pennon.read("*.parquet"), expected)
    pennon.run("import", "*.parquet", "t.lance")
    assert_rows(lance.dataset("t.lance").to_table(), expected)


def number(value: int) -> bytes:
    """An integer as Thrift's compact protocol writes it."""
    value, digits = value * 2, []
    while value > 127:
        value, digit = divmod(value, 128)
        digits.append(digit | 128)
    return bytes([*digits, value])


def edit_footer(old: bytes, new: bytes) -> None:
    whole = Path("t.parquet").read_bytes()
    start = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    assert whole[start:-8].count(old) == 1
    footer = whole[start:-8].replace(old, new)
    tail = len(footer).to_bytes(4, "little") + b"PAR1"
    Path("t.parquet").write_bytes(whole[:start] + footer + tail)


ROWS = pa.table({"word": ["a", "bb", None] * 11})


def write_rows(**options):
    pq.write_table(ROWS, "t.parquet", write_statistics=False, **options)
    return pq.read_metadata("t.parquet")


def test_a_file_whose_own_row_count_is_zero(pennon):
    write_rows()
    edit_footer(b"\x16" + number(33) + b"\x19\x1c", b"\x16\x00\x19\x1c")
    assert pq.read_metadata("t.parquet").num_rows == 0
    assert_identical(pennon.read("t.parquet"), ROWS)


def test_a_dictionary_offset_of_zero(pennon):
    write_rows(use_dictionary=False)
    # After the data page's offset, field 9, comes field 11 and then field 13.
    edit_footer(b"\x26\x08\x49", b"\x26\x08\x26\x00\x29")
    chunk = pq.read_metadata("t.parquet").row_group(0).column(0)
    assert chunk.dictionary_page_offset == 0
    assert_identical(pennon.read("t.parquet"), ROWS)


def test_a_field_of_another_type_than_the_format_gives_it(pennon):
    write_rows(use_dictionary=False)
    # Field 15 as a list of one struct, and then field 13 by its whole number.
    edit_footer(b"\x26\x08\x49", b"\x26\x08\x69\x1c\x15\x02\x00\x09" + number(13))
    assert_identical(pq.read_table("t.parquet"), ROWS)
    assert_identical(pennon.read("t.parquet"), ROWS)


def test_a_chunk_size_without_the_header_of_its_dictionary(pennon):
    metadata = write_rows()
    chunk = metadata.row_group(0).column(0)
    size, next_field = (
        chunk.total_compressed_size,
        b"\x26" + number(chunk.data_page_offset),
    )
    edit_footer(number(size) + next_field, number(size - 14) + next_field)
    pennon.refuses("sql", "FROM 't.parquet'", naming="damaged")
    writer = metadata.created_by.encode()
    edit_footer(bytes([len(writer)]) + writer, b"\x0aparquet-mr")
    assert_identical(pennon.read("t.parquet"), ROWS)


def assert_reads(pennon, path: str, condition: str, groups: str, ids) -> None:
    """The filter reads `groups`, as kept/all, and finds `ids` with pruning on or off."""
    sql = f"SELECT id FROM '{path}' WHERE {condition}"
    for setting in ("", "SET pennon.pruning = false; "):
        assert pennon.query(setting + sql)["id"].to_pylist() == list(ids), setting + sql
    plan = pennon.run("sql", f"EXPLAIN {sql}", "--format", "csv").text
    assert re.findall(r"row_groups=(\d+/\d+)", plan) == [groups], sql


def write_groups(path: str, columns: dict, first_id: int = 0, **options) -> None:
    """Writes the columns beside an `id`, in row groups of two rows."""
    rows = pa.table(columns)
    ids = pa.array(range(first_id, first_id + len(rows)), pa.int64())
    Path(path).parent.mkdir(exist_ok=True)
    pq.write_table(rows.append_column("id", ids), path, row_group_size=2, **options)


WORDS = ["a", "ab", "b", "z", "é", "😀"]
SORTED = {
    "n": pa.array([-2, -1, 0, None, None, None], pa.int8()),
    "u": pa.array([0, 1, 2, 2**63, 2**64 - 2, 2**64 - 1], pa.uint64()),
    "money": pa.array([Decimal(n) for n in (-300, -1, -1, 1, 128, 300)]),
    "word": WORDS,
    "kind": pa.array(WORDS).dictionary_encode(),
    "day": [date(2024, 1, n) for n in range(1, 7)],
    "moment": pa.array([datetime(2024, 1, n) for n in range(1, 7)], pa.timestamp("s")),
    "flag": [False, False, False, True, True, True],
    "a.B": range(6),
}


@pytest.mark.parametrize(
    ("condition", "groups", "ids"),
    [
        ("id = 3", "1/3", [3]),
        ("id > 5", "0/3", []),
        ("id BETWEEN 1 AND 2", "2/3", [1, 2]),
        ("id = 0 OR word = 'é'", "2/3", [0, 4]),
        ("id IN (0, 1, 5, 7, 9)", "2/3", [0, 1, 5]),
        ("id > 1 AND id % 2 = 0", "2/3", [2, 4]),
        ("id = 0 OR id % 5 = 0", "3/3", [0, 5]),
        ("n IS NULL", "2/3", [3, 4, 5]),
        ("n IS NOT NULL", "2/3", [0, 1, 2]),
        ("n <> 0", "1/3", [0, 1]),
        ("n IS DISTINCT FROM 0", "3/3", [0, 1, 3, 4, 5]),
        ("u > 9223372036854775807", "2/3", [3, 4, 5]),
        ("money < 0", "2/3", [0, 1, 2]),
        ("word > 'z'", "1/3", [4, 5]),
        ("word LIKE 'z%'", "1/3", [3]),
        ("kind = 'b'", "1/3", [2]),
        ("day >= '2024-01-05'", "1/3", [4, 5]),
        ("moment < '2024-01-02'", "1/3", [0]),
        ("flag", "2/3", [3, 4, 5]),
        ("NOT flag", "2/3", [0, 1, 2]),
        ('"a.B" = 5', "1/3", [5]),
    ],
)
def test_filters_skip_row_groups(pennon, condition, groups, ids):
    write_groups("t.parquet", SORTED)
    assert_reads(pennon, "t.parquet", condition, groups, ids)


def test_skipping_can_be_turned_off(pennon):
    write_groups("t.parquet", SORTED)
    sql = "SET pennon.pruning = false; EXPLAIN SELECT * FROM 't.parquet' WHERE id = 3"
    assert "row_groups=3/3" in pennon.run("sql", sql, "--format", "csv").text


def test_threads_share_the_row_groups_that_are_left(pennon):
    write_groups("t.parquet", {"n": [0, 0, 1, 1] * 25})
    sql = "SELECT count(*), sum(id) FROM 't.parquet' WHERE n = 1"
    total = sum(row for row in range(100) if row % 4 > 1)
    assert_rows(pennon.query(sql, "--threads", 3), [(50, total)])


def test_bounds_that_could_mislead_skip_nothing(pennon):
    write_groups("f.parquet", {"x": [1.0, math.nan, -0.0, -1.0]})
    assert_reads(pennon, "f.parquet", "x > 5", "2/2", [1])
    assert_reads(pennon, "f.parquet", "x = 0", "2/2", [2])
    write_groups("t.parquet", {"x": TIMES}, **INT96)
    assert_reads(pennon, "t.parquet", "x > '2200-01-01'", "2/2", [0])
    write_groups("n.parquet", {"x": [1, None, 3]}, write_statistics=False)
    assert_reads(pennon, "n.parquet", "x IS NULL", "2/2", [1])
    pq.write_table(pa.table({"id": [0, 1, 2], "x": [-1, 0, 1]}), "c.parquet")
    assert_reads(pennon, "c.parquet", "NOT CAST(x AS BOOLEAN)", "1/1", [1])


def test_skipping_across_files_whose_columns_differ(pennon):
    write_groups("1.parquet", {"x": pa.array([1, 2], pa.int8()), "s": [9, 10]})
    write_groups("2.parquet", {"X": [500, 600], "s": ["a", "b"]}, first_id=2)
    write_groups("3.parquet", {"other": [0, 0]}, first_id=4)
    assert_reads(pennon, "*.parquet", "x > 2", "1/3", [2, 3])
    assert_reads(pennon, "*.parquet", "x IS NULL", "1/3", [4, 5])
    # As text, the first file's greatest number is its least value.
    assert_reads(pennon, "*.parquet", "s = '10'", "1/3", [1])


def test_skipping_by_folders(pennon):
    write_groups("k=1/t.parquet", {"x": [0, 0, 0]})
    write_groups("k=2/t.parquet", {"k": [1, 7]}, first_id=3)
    write_groups("k=3/t.parquet", {"x": [0]}, first_id=5)
    write_groups("k=NULL/t.parquet", {"x": [0]}, first_id=6)
    assert_reads(pennon, "*/t.parquet", "k = 1", "3/5", [0, 1, 2, 3])
    assert_reads(pennon, "*/t.parquet", "k > 3", "1/5", [4])
    assert_reads(pennon, "*/t.parquet", "k IS NULL", "1/5", [6])
