"""`pennon sql` as a program: input, output, counters, signals and limits."""

import json
import re
import signal
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from support.cli import HANG, Pennon, finish
from support.oracle import assert_identical, assert_rows
from support.tables import ENDLESS, events, parquet

TABLE = pa.table({"id": [1, 2, 3], "text": ['say "hi", twice', "語\n|", None]})
SELECT = "SELECT * FROM 't.lance' ORDER BY id"


@pytest.fixture(autouse=True)
def dataset() -> None:
    lance.write_dataset(TABLE, "t.lance")


def test_formats_for_programs(pennon: Pennon) -> None:
    def output(name: str) -> bytes:
        outcome = pennon.run("sql", SELECT, "--format", name)
        assert outcome.errors == ""
        return outcome.output

    nulls = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    csv = pyarrow.csv.read_csv(pa.BufferReader(output("csv")), convert_options=nulls)
    assert_identical(csv, TABLE)
    assert_identical(pq.read_table(pa.BufferReader(output("parquet"))), TABLE)
    lines = [json.loads(line) for line in output("jsonl").splitlines()]
    assert_identical(pa.Table.from_pylist(lines), TABLE)


def test_formats_for_people(pennon: Pennon) -> None:
    assert 'say "hi", twice' in pennon.run("sql", SELECT, "--format", "table").text
    lines = pennon.run("sql", SELECT, "--format", "markdown").text.splitlines()
    cells = [[c.strip() for c in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]
    assert [len(row) for row in cells] == [2] * 5
    assert (cells[0], cells[2]) == (["id", "text"], ["1", 'say "hi", twice'])


def test_an_output_file(pennon: Pennon) -> None:
    outcome = pennon.run("sql", SELECT, "--format", "parquet", "-o", "out.parquet")
    assert outcome.output == b""
    assert_identical(pq.read_table("out.parquet"), TABLE)


def test_the_format_follows_the_name_of_the_output(pennon: Pennon) -> None:
    pennon.run("sql", SELECT, "-o", "out.feather")
    assert_identical(pa.ipc.open_file("out.feather").read_all(), TABLE)
    pennon.run("sql", "SELECT 1 AS id, 'a,b' AS text", "-o", "out.TSV")
    assert Path("out.TSV").read_text() == "id\ttext\n1\ta,b\n"


def test_scripts_from_a_file_and_from_standard_input(pennon: Pennon) -> None:
    script = """-- a comment; with a semicolon
        CREATE VIEW v AS SELECT id FROM 't.lance';
        SELECT 'a;b' AS x;; SELECT max(id) AS y FROM v"""
    Path("script.sql").write_text(script)
    for outcome in (
        pennon.run("sql", "-f", "script.sql", "--format", "jsonl"),
        pennon.run("sql", "--format", "jsonl", stdin=script.encode()),
    ):
        lines = outcome.text.splitlines()
        assert list(map(json.loads, lines)) == [{"x": "a;b"}, {"y": 3}]


def test_a_script_stops_at_its_first_error(pennon: Pennon) -> None:
    pennon.refuses("sql", "SELECT oops; DELETE FROM 't.lance'", naming="oops")
    assert lance.dataset("t.lance").count_rows() == 3


def test_naming_tables(pennon: Pennon) -> None:
    lance.write_dataset(events([2, 3, 4]), "folder/named.lance")
    source = parquet(events([3, 4]))
    sql = "SELECT id FROM a JOIN b USING (id) JOIN named USING (id)"
    answer = pennon.query(
        sql, "-t", "a=t.lance", "-t", f"b={source}", "--dir", "folder"
    )
    assert_rows(answer, [(3,)])


@pytest.mark.parametrize(
    "command",
    [
        "frobnicate",
        "sql --format yaml",
        "sql -t no_equals_sign",
        "sql --memory-limit plenty",
        "import only.parquet",
        "vacuum t.lance --older-than soon",
    ],
)
def test_wrong_usage(pennon: Pennon, command: str) -> None:
    outcome = pennon.attempt(*command.split())
    assert (outcome.status, outcome.output) == (2, b"")
    assert outcome.errors


def test_counters(pennon: Pennon) -> None:
    scan, constant = pennon.run("sql", f"{SELECT}; SELECT 1", "--stats").stats
    assert (scan["rows_scanned"], scan["sources_opened"]) == (3, 1)
    assert (scan["zones_skipped"], scan["fallback_values"]) == (0, 0)
    assert scan["index_searches"] == 0
    assert min(scan["seconds"], scan["bytes_read"], scan["partitions"]) > 0
    assert constant["rows_scanned"] == 0
    plan = pennon.run("sql", f"EXPLAIN ANALYZE {SELECT}").text
    for counter in scan.keys() - {"seconds", "partitions"}:
        assert counter in plan


def test_a_later_statement_sees_another_process_commit(pennon: Pennon) -> None:
    script = "SELECT count(*) AS n FROM t; SELECT * FROM generate_series(1, 50000); "
    script += "SELECT count(*) AS n FROM t"
    with pennon.start("sql", script, "-t", "t=t.lance", "--format", "jsonl") as process:
        assert process.stdout
        # The second statement overfills the pipe, which holds the third back.
        assert json.loads(process.stdout.readline()) == {"n": 3}
        lance.write_dataset(TABLE, "t.lance", mode="append")
        assert json.loads(process.stdout.readlines()[-1]) == {"n": 6}


@pytest.mark.parametrize("name", ["csv", "jsonl", "arrow"])
def test_a_closed_pipe_ends_quietly(pennon: Pennon, name: str) -> None:
    with pennon.start("sql", f"SELECT * FROM {ENDLESS}", "--format", name) as process:
        assert process.stdout
        assert process.stdout.read(100)
        process.stdout.close()
        outcome = finish(process)
    assert (outcome.status, outcome.errors) == (0, "")


def test_ctrl_c_stops_a_query(pennon: Pennon) -> None:
    script = f"SELECT 1; SELECT sum(value % 7) FROM {ENDLESS}"
    with pennon.start("sql", script, "--stats") as process:
        assert process.stderr
        assert b"seconds" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert finish(process).status == 128 + signal.SIGINT


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT rank, text FROM wide ORDER BY rank",
        "SELECT min(rank) AS rank, text FROM wide GROUP BY text",
    ],
    ids=["sort", "aggregate"],
)
def test_a_memory_limit_makes_it_spill(pennon: Pennon, sql: str) -> None:
    ranks = np.random.default_rng(1).permutation(400_000)
    table = pa.table({"rank": ranks, "text": [f"{rank:0160}" for rank in ranks]})
    lance.write_dataset(table, "wide.lance")
    options = ("--dir", ".", "--memory-limit", "48MB", "--threads", 1)
    answer = pennon.query(sql, *options)
    ordered = answer if "ORDER BY" in sql else answer.sort_by("rank")
    assert_identical(ordered, table.sort_by("rank"))
    plan = pennon.run("sql", f"EXPLAIN ANALYZE {sql}", *options).text
    assert re.search("spill_count=[1-9]", plan)


@pytest.mark.parametrize(("last", "status"), [("SELECT 1", 0), ("SELECT nosuch", 1)])
def test_a_script_goes_on_after_its_pipe_closes(
    pennon: Pennon, last: str, status: int
) -> None:
    endless = f"SELECT * FROM {ENDLESS}"
    script = f"""{endless}; CREATE TABLE 'new.lance' AS SELECT 1 AS id;
        {endless}; INSERT INTO 'new.lance' VALUES (2); {last}"""
    with pennon.start("sql", script, "--format", "csv") as process:
        assert process.stdout
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(HANG) == status
    assert sorted(pennon.read("new.lance")["id"].to_pylist()) == [1, 2]


def test_a_failed_query_leaves_no_spilled_rows(pennon: Pennon) -> None:
    Path("spills").mkdir()
    texts = "SELECT lpad(value::VARCHAR, 99, '0') AS s FROM range(400000)"
    ranked = f"SELECT s, row_number() OVER (ORDER BY s DESC) AS n FROM ({texts})"
    sql = f"SELECT max(s), sum(1 / (n::BIGINT - 200000)) FROM ({ranked})"
    in_folder = pennon.after("export TMPDIR=spills")
    in_folder.refuses("sql", sql, "--memory-limit", "24MB", naming="zero")
    assert list(Path("spills").iterdir()) == []


def test_the_log_shows_what_it_is_asked_for(pennon: Pennon) -> None:
    insert = ("sql", "INSERT INTO 't.lance' VALUES (4, 'x')")
    assert "commit" not in pennon.run(*insert).errors
    log = pennon.after("export PENNON_LOG=info").run(*insert).errors
    assert re.search(r"commit\{dataset=.*t\.lance.*time\.busy", log)
