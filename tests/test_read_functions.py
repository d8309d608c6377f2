"""`read_parquet`, `read_csv` and `read_json`, beside DuckDB's."""

import gzip
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.cli import Pennon
from support.oracle import Oracle, assert_identical, assert_rows

TEXTS = {
    "a.csv": "id,note\n1,one\n2,-\n3,\n",
    "b.csv": "note,id,more\nfour,4,true\n",
    "bare.dat": "1|2.5\n3|4.5\n",
    "wide.csv": ",".join(map(str, range(11))) + "\n",
    "titled.csv": "a report\nid;day;cost\n1;01/02/2024;1,5\n",
    "single.csv": "id,note\n1,'a,''b'\n2,\"c\"\n",
    "escaped.csv": 'id,note\n1,"a\\",\\\\b"\n',
    "short.csv": "id,note,n\n1,a,7\n2,b\n3\n4,d,8\n",
    "ragged.csv": "id,note\n1,a\n2\n3,c,7\n4,d\n5,e\n",
    "a.jsonl": '{"id": 1, "tags": ["x"], "day": "01/02/2024"}\n{"id": 2}\n',
    "array.json": '[\n{"id": 1, "at": {"x": 1.5}},\n{"id": 2, "at": null}\n]',
    "h/year=2024/month=1/a.csv": "id\n1\n",
    "h/year=2025/month=2/a.csv": "id\n2\n",
}


@pytest.fixture(autouse=True)
def files(empty_folder: None) -> None:
    for name, text in TEXTS.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path("a.gz").write_bytes(gzip.compress(TEXTS["a.csv"].encode()))
    Path("latin.csv").write_bytes("name\nMüller\n".encode("latin-1"))
    pq.write_table(pa.table({"id": [1, 2]}), "1.parquet")
    pq.write_table(pa.table({"x": ["a"], "id": [3]}), "2.parquet")


@pytest.mark.parametrize(
    "call",
    [
        "read_parquet('1.parquet')",
        "parquet_scan(['2.parquet', '1.parquet'], union_by_name = true)",
        "READ_PARQUET('*.parquet', UNION_BY_NAME := 1, filename => true)",
        "read_csv('a' || '.csv', filename = 'source')",
        "read_csv_auto(['a.csv', 'b.csv'], union_by_name = true, sample_size = -1)",
        "read_csv('a.csv', header = false)",
        "read_csv('a.csv', all_varchar = true)",
        "read_csv('a.csv', nullstr = ['-', '', '3'])",
        "read_csv('a.csv', names = ['Key'])",
        "read_csv('a.csv', types = {'id': 'DOUBLE'})",
        "read_csv('a.csv', dtypes = ['UTINYINT'])",
        "read_csv('a.csv', columns = {'K': 'INTEGER', 'v': 'VARCHAR'})",
        "read_csv('a.csv', auto_detect = false, columns = {'k': 'TEXT', 'v': 'TEXT'})",
        "read_csv('a.gz', compression = 'gzip')",
        "read_csv('bare.dat', sep = '|')",
        'read_csv("bare.dat", sep = "|")',
        "read_csv('wide.csv', header = false)",
        "read_csv('titled.csv', skip = 1, delim = ';', dateformat = '%d/%m/%Y',"
        " decimal_separator = ',')",
        "read_csv('single.csv', quote = '''', escape = '''')",
        "read_csv('escaped.csv', escape = '\\')",
        "read_csv('escaped.csv', quote = '', header = false, skip = 1)",
        "read_csv('short.csv', null_padding = true)",
        "read_csv('ragged.csv', ignore_errors = true)",
        "read_csv('latin.csv', encoding = 'latin-1')",
        "read_csv('h/**', hive_partitioning = true, filename = true)",
        "read_csv('h/*/*/*.csv', hive_partitioning = false)",
        "read_csv('h/*/*/*.csv', hive_types = {'year': 'VARCHAR'})",
        "read_json('array.json', format = 'array')",
        "read_json_auto('array.json')",
        "read_ndjson('a.jsonl', dateformat = '%m/%d/%Y')",
        "read_json('a.jsonl', columns = {absent: 'DATE', id: 'INTEGER'})",
    ],
)
def test_as_in_duckdb(pennon: Pennon, oracle: Oracle, call: str) -> None:
    sql = f"SELECT * FROM {call}"
    assert_identical(pennon.query(sql), oracle.query(sql))


@pytest.mark.parametrize(
    ("call", "naming"),
    [
        ("read_json('a.jsonl', ignore_errors = true)", "not supported ignore_errors"),
        ("read_csv('short.csv', ignore_errors = false)", "line 3 3 fields"),
        ("read_csv('ragged.csv', null_padding = true)", "line 4 2 fields"),
        ("read_csv('a.csv', types = ['INT', 'INT'], ignore_errors = true)", "line 2"),
        ("read_parquet('1.parquet', header = true)", "header read_parquet"),
        ("read_csv()", "takes a path"),
        ("read_csv(NULL)", "takes a path"),
        ("read_csv('a.csv', true)", "named arguments"),
        ("read_csv(['a.csv', 'none.csv'])", "none.csv no such file"),
        ("read_csv('a.csv', header = 'maybe')", "header true or false"),
        ("read_csv('a.csv', skip = -1)", "skip"),
        ("read_csv('a.csv', delim = '::')", "delim one"),
        ("read_csv('a.csv', delim = ',', sep = ';')", "delim twice"),
        ("read_csv('a.csv', compression = 'xz')", "compression gzip"),
        ("read_csv('a.csv', filename = 'ID')", "named ID already"),
        ("read_csv('a.csv', columns = {'k': 'INT'})", "has 2 columns"),
        ("read_csv('a.csv', names = ['a', 'b', 'c'])", "has 2 columns"),
        ("read_csv('a.csv', types = {'nope': 'INT'})", "nope"),
        ("read_csv('a.csv', types = ['INT', 'INT'])", "line 2 note"),
        ("read_csv('a.csv', types = ['SHAPE'])", "SHAPE unknown type"),
        ("read_json('a.jsonl', format = 'xml')", "format array"),
        ("generate_series(1, stop => 3)", "by position"),
    ],
)
def test_a_bad_call(pennon: Pennon, call: str, naming: str) -> None:
    pennon.refuses("sql", f"FROM {call}", naming=naming)


def test_calls_in_a_join_and_a_view(pennon: Pennon) -> None:
    sql = """
        CREATE VIEW v AS SELECT * FROM read_csv('a.csv', nullstr = '-');
        SELECT v.note, a.note FROM v JOIN read_csv('a.csv', header = true) a USING (id)
        WHERE id IN (SELECT max(id) FROM read_parquet('1.parquet', filename = true))"""
    assert_rows(pennon.query(sql), [(None, "-")])


def test_a_filter_on_the_filename_skips_files(pennon: Pennon) -> None:
    call = "read_parquet('*.parquet', filename = true)"
    sql = f"SELECT id FROM {call} WHERE filename = '2.parquet'"
    assert_rows(pennon.query(sql), [(3,)])
    assert "row_groups=1/2" in pennon.run("sql", f"EXPLAIN {sql}").text


def test_ignored_rows_are_counted_in_a_warning(pennon: Pennon) -> None:
    sql = "SELECT count(*) AS n FROM read_csv('ragged.csv', ignore_errors = true)"
    outcome = pennon.run("sql", sql, "--format", "csv")
    assert outcome.text == "n\n3\n"
    assert "ragged.csv, line 3" in outcome.errors
    assert "2 in all" in outcome.errors
