"""Globs, folders that name a column, and the keys to delete."""

from datetime import date
from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.oracle import assert_rows, by_id
from support.tables import arrow_stream, events, keyed


def write(path: str, text: str) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_a_glob_goes_in_natural_order(pennon):
    huge = "9" * 30
    names = ["d2/p-1", "d2/p-02", "d2/p-10", f"d2/p-{huge}", "d2/p-a", "d10/p-0"]
    for number, name in enumerate(names):
        write(f"{name}.jsonl", f'{{"id": 1, "rank": {number}}}')
    assert pennon.read("*/*.jsonl")["rank"].to_pylist() == list(range(6))
    lance.write_dataset(keyed(events([1])), "t.lance")
    pennon.run("upsert", "*/*.jsonl", "t.lance")
    assert pennon.read("t.lance")["rank"].to_pylist() == [5]


PARTITIONED = pa.table(
    {
        "id": [1, 2, 3],
        "country": ["DE", "a/b =%é", None],
        "year": [2024, None, -1],
        "day": [date(2024, 1, 31)] * 3,
        "code": ["007", "8", "9"],
    }
)
KEYS = PARTITIONED.column_names[1:]


@pytest.mark.parametrize("writer", ["pyarrow", "duckdb"])
def test_hive_folders_become_columns(pennon, oracle, writer):
    if writer == "pyarrow":
        pq.write_to_dataset(PARTITIONED, "hp", KEYS)
    else:
        oracle.load("t", PARTITIONED)
        oracle.change(f"COPY t TO 'hp' (FORMAT parquet, PARTITION_BY {tuple(KEYS)})")
    assert_rows(by_id(pennon.read("hp/**/*.parquet")), PARTITIONED)
    sql = "SELECT country FROM 'hp/**/*.parquet' WHERE year = 2024"
    assert_rows(pennon.query(sql), [("DE",)])
    pennon.run("import", *Path("hp").rglob("*.parquet"), "t.lance")
    assert by_id(lance.dataset("t.lance").to_table()).equals(PARTITIONED)


def test_a_column_of_the_file_wins_over_its_folder(pennon):
    write("hp/k=1/a.csv", "id,k\n1,5\n")
    write("hp/k=2/a.csv", "id\n2\n")
    write("hp/other/a.csv", "id\n3\n")
    assert_rows(by_id(pennon.read("hp/*/*.csv")), [(1, 5), (2, 2), (3, None)])


@pytest.mark.parametrize(
    "command",
    [("upsert", "--batch-rows", 1), ("merge",), ("import", "--mode", "append")],
)
def test_hive_folders_and_a_table_that_exists(pennon, command):
    lance.write_dataset(keyed(events([0]).select(["id", "rank"])), "t.lance")
    write("hp/RANK=007/country=DE/a.csv", "id\n1\n")
    outcome = pennon.run(*command, "hp/*/*/*.csv", "t.lance")
    assert "warning: the table has no column country" in outcome.errors
    write("hp/rank=high/a.csv", "id\n2\n")
    pennon.refuses(*command, "hp/rank=high/a.csv", "t.lance", naming="rank=high")
    assert_rows(by_id(pennon.read("t.lance")), [(0, 0), (1, 7)])


CHANGES = {
    "jsonl": b'{"op": "d", "id": 1, "rank": "?", "x": [1]}\n{"ID": 2, "x": {"y": 0}}\n',
    "csv": b'op,id,rank,day\nd,1,?,01/02/2024\nd,2,"1,234",02/01/2024\n',
    "arrow": arrow_stream(pa.table({"op": ["d", "d"], "id": [1, 2]})),
}


@pytest.mark.parametrize("source", ["-", "changes"])
@pytest.mark.parametrize("name", CHANGES)
def test_a_delete_reads_only_the_key(pennon, name, source):
    lance.write_dataset(keyed(events(range(4))), "t.lance")
    Path("changes").write_bytes(CHANGES[name])
    arguments = (source, "t.lance", "--input-format", name)
    assert pennon.attempt("upsert", *arguments, stdin=CHANGES[name]).status == 1
    pennon.run("delete", *arguments, stdin=CHANGES[name])
    assert_rows(by_id(pennon.read("t.lance")), events([0, 3]))


def test_a_delete_without_the_key_is_refused(pennon):
    lance.write_dataset(keyed(events(range(4))), "t.lance")
    for source in ("-", "keys.jsonl"):
        write("keys.jsonl", '{"idd": 1}')
        arguments = (source, "t.lance", "--input-format", "jsonl")
        outcome = pennon.attempt("delete", *arguments, stdin=b'{"idd": 1}')
        assert outcome.status == 1 and "column id" in outcome.errors
