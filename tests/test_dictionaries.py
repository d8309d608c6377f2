"""Dictionary columns with more values than their 8-bit keys can number."""

from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.oracle import assert_rows
from support.tables import arrow_stream, keyed

NARROW = pa.dictionary(pa.int8(), pa.string())
QUERIES = [
    "SELECT * FROM t ORDER BY id",
    "SELECT * FROM t ORDER BY id % 100, id LIMIT 190",
    "SELECT c, count(*) FROM t GROUP BY c ORDER BY c",
    "SELECT s['c'], count(DISTINCT c) FROM t GROUP BY 1 ORDER BY 1",
    "SELECT DISTINCT c FROM t WHERE c > 'v050' ORDER BY c DESC",
    "SELECT a.id, b.s, b.l FROM t a JOIN t b ON a.c = b.c ORDER BY 1",
    "SELECT c FROM t UNION SELECT s['c'] FROM t ORDER BY 1",
    "SELECT unnest(l) AS item FROM t ORDER BY item",
    "SELECT id, lag(c) OVER (ORDER BY id) FROM t ORDER BY id",
]


def part(first: int, kind: pa.DataType = NARROW, count: int = 100) -> pa.Table:
    ids = range(first, first + count)
    words = pa.array([None if i % 50 == 7 else f"v{i:03}" for i in ids], kind)
    lists = pa.ListArray.from_arrays(list(range(count + 1)), words)
    structs = pa.StructArray.from_arrays([words], ["c"])
    return keyed(pa.table({"id": ids, "c": words, "s": structs, "l": lists}))


PARTS = [part(0), part(100), part(200)]
WHOLE = pa.concat_tables(PARTS)
PLAIN = part(0, pa.string(), 300)


def in_fragments(pennon):
    for rows in PARTS:
        lance.write_dataset(rows, "t.lance", mode="append")
    return "t.lance"


def in_one_file(pennon):
    lance.write_dataset(WHOLE, "t.lance")
    return "t.lance"


def in_the_log(pennon):
    lance.write_dataset(PARTS[0], "t.lance")
    rows = arrow_stream(pa.concat_tables(PARTS[1:]))
    options = ("--input-format", "arrow", "--no-maintenance")
    pennon.run("upsert", "-", "t.lance", *options, stdin=rows)
    return "t.lance"


def in_parquet_files(pennon):
    for number, rows in enumerate(PARTS):
        pq.write_table(rows, f"{number}.parquet")
    return "*.parquet"


def in_one_row_group(pennon):
    pq.write_table(WHOLE, "t.parquet")
    return "t.parquet"


def in_an_arrow_stream(pennon):
    Path("t.arrows").write_bytes(arrow_stream(WHOLE))
    return "t.arrows"


FILES = [in_parquet_files, in_one_row_group, in_an_arrow_stream]


def read(pennon):
    return pennon.query("FROM 't.lance' ORDER BY id")


def assert_stored(pennon, expected=PLAIN):
    """Pennon reads the table, and pylance each of its fragments, with narrow keys."""
    assert_rows(read(pennon), expected)
    dataset = lance.dataset("t.lance")
    assert dataset.schema.field("c").type == NARROW
    rows = [row for f in dataset.get_fragments() for row in f.to_table().to_pylist()]
    assert sorted(rows, key=lambda row: row["id"]) == expected.to_pylist()


@pytest.mark.parametrize("store", [in_fragments, in_one_file, in_the_log, *FILES])
def test_queries(pennon, oracle, store):
    path = store(pennon)
    oracle.load("t", PLAIN)
    for sql in QUERIES:
        assert_rows(pennon.query(sql, "-t", f"t={path}"), oracle.query(sql), sql)


@pytest.mark.parametrize("store", FILES)
def test_import(pennon, store):
    pennon.run("import", store(pennon), "t.lance")
    assert_stored(pennon)


@pytest.mark.parametrize("version", ["2.0", "2.2"])
@pytest.mark.parametrize("command", ["merge", "upsert"])
def test_plain_text_goes_into_a_narrow_column(pennon, command, version):
    lance.write_dataset(part(0, count=1), "t.lance", data_storage_version=version)
    pq.write_table(PLAIN, "rows.parquet")
    pennon.run("sql", "FROM 'rows.parquet'", "-o", "rows.jsonl")
    pennon.run(command, "rows.jsonl", "t.lance")
    for upkeep in ("flush", "check", "compact"):
        pennon.run(upkeep, "t.lance")
        assert_rows(read(pennon), PLAIN)
    assert_stored(pennon)


def test_the_newest_write_wins_when_a_flush_is_split(pennon):
    lance.write_dataset(PARTS[0], "t.lance")
    stale = PLAIN.set_column(0, "id", pa.array(range(299, -1, -1)))
    pq.write_table(pa.concat_tables([keyed(stale), PLAIN]), "rows.parquet")
    pennon.run("upsert", "rows.parquet", "t.lance", "--batch-rows", 250)
    pennon.run("flush", "t.lance")
    assert_rows(read(pennon), PLAIN)


def test_changes_in_sql(pennon):
    in_fragments(pennon)
    script = """CREATE TABLE 'copy.lance' AS SELECT * FROM 't.lance' ORDER BY id % 100;
        DELETE FROM 't.lance';
        INSERT INTO 't.lance' SELECT * FROM 'copy.lance';
        UPDATE 't.lance' SET c = s['c']"""
    pennon.run("sql", script)
    pennon.run("compact", "t.lance")
    assert_stored(pennon)


def test_batches_whose_values_fit_share_a_file(pennon):
    words = [f"v{i}" for i in range(127)]
    batches = [pa.array(words[i:] + words[:i], NARROW) for i in range(3)]
    rows = pa.table({"c": pa.chunked_array(batches)})
    options = ("--input-format", "arrow")
    pennon.run("import", "-", "t.lance", *options, stdin=arrow_stream(rows))
    (fragment,) = lance.dataset("t.lance").get_fragments()
    assert_rows(fragment.to_table(), rows)


def test_a_row_that_no_file_can_hold_is_refused(pennon):
    lance.write_dataset(PARTS[0], "t.lance")
    pq.write_table(pa.table({"id": [0], "l": [list(map(str, range(200)))]}), "l.pq")
    for command in ("merge", "upsert"):
        pennon.refuses(command, "l.pq", "t.lance", naming="column l different values")
    assert_stored(pennon, PLAIN.slice(0, 100))


def test_duckdb(pennon, duck):
    in_the_log(pennon)
    first = PLAIN.take([0, 100, 200, 1, 101, 201, 2, 102, 202])
    assert_rows(duck.query("FROM 't.lance' ORDER BY id % 100, id LIMIT 9"), first)
    duck.run("COPY (FROM 't.lance') TO 't.lance' (MODE 'upsert')")
    assert_stored(pennon)
