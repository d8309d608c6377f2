"""COPY into `key=value` folders, and CSV for a spreadsheet."""

import csv
from datetime import date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.cli import Pennon
from support.oracle import Oracle, assert_rows, by_id

KEYS = ["a b/~_-.é", "", None, "../../up", "/", "%41=", "__HIVE_DEFAULT_PARTITION__"]
ONE_ROW = "(SELECT 1 AS id, 'a' AS k)"


def tree(folder: str) -> list[str]:
    paths = Path(folder).rglob("*")
    return sorted(str(path.relative_to(folder)) for path in paths if path.is_file())


@pytest.mark.parametrize(
    "options", ["FORMAT parquet", "FORMAT csv, COMPRESSION gzip", "FORMAT json"]
)
def test_folders_as_duckdb_writes_them(
    pennon: Pennon, oracle: Oracle, options: str
) -> None:
    count = 2 * len(KEYS)
    rows = {
        "id": range(count),
        "Key": KEYS * 2,
        "day": [date(2024, 1, 31)] * count,
        "moment": [datetime(2024, 1, 2, 3, 4, 5)] * count,
    }
    pq.write_table(pa.table(rows), "in.parquet")
    options = f"({options}, PARTITION_BY (day, key, moment))"
    assert pennon.change(f"COPY 'in.parquet' TO 'ours' {options}") == count
    oracle.change(f"COPY (FROM 'in.parquet') TO 'theirs' {options}")
    assert tree("ours") == tree("theirs")
    assert len(tree(".")) == 2 * len(KEYS) + 1
    pattern = f"ours/**/{Path(tree('ours')[0]).name}"
    sql = f"SELECT id, key, day FROM '{pattern}' ORDER BY id"
    for reader in (pennon, oracle):
        assert_rows(reader.query(sql), pa.table(rows).drop_columns("moment"))


def test_the_text_null_stays_text(pennon: Pennon, oracle: Oracle) -> None:
    query = "SELECT 1 AS id, 'NULL' AS k"
    pennon.run("sql", f"COPY ({query}) TO 'out' (FORMAT csv, PARTITION_BY k)")
    for reader in (pennon, oracle):
        assert_rows(reader.query("FROM 'out/*/*.csv'"), [(1, "NULL")])


def test_more_partitions_and_rows_than_can_be_held(pennon: Pennon) -> None:
    query = "SELECT value AS id, value % 100 AS k, repeat('x', 200) AS pad"
    query += " FROM range(100000)"
    sql = f"COPY ({query}) TO 'out' (FORMAT parquet, PARTITION_BY k)"
    confined = pennon.after("ulimit -n 50; export PENNON_LOG=debug")
    outcome = confined.run("sql", sql, "--memory-limit=64MB", "--no-sync")
    assert outcome.errors.count("spilled rows") > 1
    assert len(tree("out")) == 100
    for k in range(100):
        ids = pq.ParquetFile(f"out/k={k}/data_0.parquet").read()["id"]
        assert ids.to_pylist() == list(range(k, 100_000, 100))


def test_a_folder_that_has_files(pennon: Pennon) -> None:
    def copy(rows: str, option: str = "") -> str:
        query = f"SELECT * FROM (VALUES {rows}) t(id, k)"
        return f"COPY ({query}) TO 'out' (FORMAT csv, PARTITION_BY [k], {option})"

    pennon.run("sql", copy("(1, 'a'), (2, 'b')"))
    pennon.refuses("sql", copy("(3, 'c')"), naming="not empty APPEND")
    pennon.run("sql", copy("(4, 'a')", "OVERWRITE_OR_IGNORE"))
    pennon.run("sql", copy("(5, 'b')", "APPEND, WRITE_PARTITION_COLUMNS"))
    assert_rows(by_id(pennon.read("out/*/*")), [(2, "b"), (4, "a"), (5, "b")])
    # A file stands where the last partition's folder would go.
    Path("out/k=z").touch()
    before = sorted(Path("out").rglob("*"))
    pennon.refuses("sql", copy("(6, 'a'), (7, 'c'), (8, 'z')", "APPEND"), naming="k=z")
    assert sorted(Path("out").rglob("*")) == before


@pytest.mark.parametrize(
    ("source", "options", "naming"),
    [
        (ONE_ROW, "PARTITION_BY nope", "nope"),
        (ONE_ROW, "PARTITION_BY (k, K)", "twice"),
        (ONE_ROW, "PARTITION_BY (id, k)", "no column"),
        (ONE_ROW, "PARTITION_BY ()", "syntax"),
        (ONE_ROW, "PARTITION_BY k, PER_THREAD_OUTPUT", "per_thread_output"),
        (ONE_ROW, "APPEND", "not supported append"),
        ("(SELECT 1 AS id, [1] AS k)", "PARTITION_BY k", "not supported"),
        ("(SELECT 1 AS id, repeat('/', 90) AS k)", "PARTITION_BY k", "too long"),
        ("(SELECT 1, value AS k FROM range(100001))", "PARTITION_BY k", "100000"),
        ("(SELECT 1 / value, 1 AS k FROM range(3))", "PARTITION_BY k", "zero"),
    ],
)
def test_a_refused_copy_leaves_nothing(
    pennon: Pennon, source: str, options: str, naming: str
) -> None:
    sql = f"COPY {source} TO 'out' (FORMAT csv, {options})"
    pennon.refuses("sql", sql, naming=naming)
    assert not list(Path().iterdir())


def test_escaping_formulas(pennon: Pennon) -> None:
    formulas = ["=1+1", "+a", "-5", "@a", "\ta", "\ra", " =a", '=A("b",c)']
    texts = [*formulas, "a=b", "a;=b"]
    rows = {"=name": pa.array(texts).dictionary_encode(), "n": [-1.5] * len(texts)}
    pq.write_table(pa.table(rows), "in.parquet")
    pennon.run(
        "sql", "COPY 'in.parquet' TO 'copied.csv' WITH (ESCAPE_FORMULAS, HEADER)"
    )
    pennon.run("sql", "FROM 'in.parquet'", "-o", "printed.csv", "--escape-formulas")
    escaped = [f"'{text}" if text in formulas else text for text in texts]
    for name in ("copied.csv", "printed.csv"):
        with Path(name).open(newline="") as file:
            lines = list(csv.reader(file))
        assert lines == [["'=name", "n"], *([text, "-1.5"] for text in escaped)]
        assert '"a;=b"' in Path(name).read_text()
    assert pennon.run("sql", "SELECT '=a' AS t", "--format=csv").text == "t\n=a\n"
    unused = pennon.attempt("sql", "SELECT 1", "-o", "a.jsonl", "--escape-formulas")
    assert unused.status == 2


@pytest.mark.parametrize(
    ("size", "groups"), [(3000, [3000, 2000]), (1, [2048, 2048, 904])]
)
def test_the_size_of_row_groups(pennon: Pennon, size: int, groups: list[int]) -> None:
    sql = "COPY (FROM range(5000)) TO 'a.parquet' (CODEC zstd, ROW_GROUP_SIZE {})"
    pennon.refuses("sql", sql.format(0), naming="ROW_GROUP_SIZE")
    pennon.run("sql", sql.format(size))
    footer = pq.read_metadata("a.parquet")
    written = [footer.row_group(n) for n in range(footer.num_row_groups)]
    assert [group.num_rows for group in written] == groups
    assert written[0].column(0).compression == "ZSTD"
