"""COPY from DuckDB into Lance."""

from pathlib import Path

import duckdb
import lance
import pytest

from support import datasets
from support.oracle import assert_identical
from support.tables import events, keyed


def copy(duck, rows, options=""):
    duck.connection.register("rows", rows)
    return duck.change(f"COPY rows TO 't.lance' (FORMAT lance{options})")


def test_create_append_and_overwrite(duck, peers):
    assert copy(duck, events(range(20_000)), ", ROWS_PER_FRAGMENT 15000") == 20_000
    assert datasets.fragment_rows("t.lance") == [15_000, 5000]
    assert_identical(lance.dataset("t.lance").to_table(), events(range(20_000)))
    with datasets.unchanged("t.lance"), pytest.raises(duckdb.Error, match="exists"):
        copy(duck, events([1]))
    copy(duck, events([20_000]), ", MODE 'append'")
    datasets.assert_holds(peers, "t.lance", events(range(20_001)))
    duck.run("COPY (FROM 't.lance' WHERE id < 5) TO 't.lance' (MODE 'overwrite')")
    datasets.assert_holds(peers, "t.lance", events(range(5)))
    assert datasets.version("t.lance") == 3


def test_rows_keep_their_order(duck):
    duck.run("SET threads = 8; CREATE TABLE t AS FROM range(500000) r(id)")
    duck.run("COPY t TO 't.lance'")
    assert_identical(lance.dataset("t.lance").to_table(), duck.query("FROM t"))


def test_no_rows_make_an_empty_table(duck):
    copy(duck, events([]))
    assert duck.run("SELECT count(*), max(note) FROM 't.lance'") == [(0, None)]


@pytest.mark.parametrize("maker", ["pylance", "create", "upsert"])
def test_upsert_keeps_the_last_row_of_a_key(duck, maker):
    if maker == "pylance":
        lance.write_dataset(keyed(events(range(3))), "t.lance")
    else:
        copy(duck, events(range(3)), f", MODE '{maker}', KEY id")
    assert datasets.key_of("t.lance") == ["id"]
    rows = "SELECT 2 + i % 2 AS id, i::TEXT AS note FROM range(20000) r(i)"
    duck.run(f"COPY ({rows}) TO 't.lance' (FORMAT lance, MODE 'upsert')")
    found = duck.run("SELECT id, note, kind FROM 't.lance' WHERE id > 0 ORDER BY id")
    assert found == [
        (1, "old 1", "click"),
        (2, "19998", "purchase"),
        (3, "19999", None),
    ]
    assert datasets.version("t.lance") == 2


def test_a_key_of_two_columns(duck):
    duck.run("COPY (SELECT 1 a, 2 b, 3 c) TO 't.lance' (KEY (a, b))")
    assert datasets.key_of("t.lance") == ["a", "b"]


@pytest.mark.parametrize(
    "value",
    [
        "true",
        "255::UTINYINT",
        "18446744073709551615::UBIGINT",
        "'nan'::FLOAT",
        "-1.5::DECIMAL(4, 1)",
        "99999999999999999999999999999999999999::DECIMAL(38, 0)",
        "'é'",
        "'\\x00\\xFF'::BLOB",
        "DATE 'infinity'",
        "TIME '23:59:59.999999'",
        "TIMESTAMP_NS '2024-02-29 01:02:03.123456789'",
        "TIMESTAMP_S '1900-01-01'",
        "TIMESTAMPTZ '2024-02-29 01:02:03+09'",
        "'f81d4fae-7dec-11d0-a765-00a0c91e6bf6'::UUID",
        "'{\"a\":1}'::JSON",
        "[[1, NULL], [], NULL]",
        "[1, 2]::FLOAT[2]",
        "{'a': 1, 'b': {'c': ['x']}}",
        "MAP {'k': 1}",
    ],
)
def test_a_type_comes_back_the_same(duck, value):
    duck.run(f"CREATE TABLE t AS SELECT {value} AS x UNION ALL SELECT NULL")
    duck.run("COPY t TO 't.lance'")
    shown = "SELECT typeof(x), x::TEXT FROM {}"
    assert duck.run(shown.format("'t.lance'")) == duck.run(shown.format("t"))


def test_an_enum_is_stored_as_text(duck):
    duck.run("COPY (SELECT 'b'::ENUM ('a', 'b') AS x) TO 't.lance'")
    assert duck.run("SELECT x, typeof(x) FROM 't.lance'") == [("b", "VARCHAR")]


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (f"{2**128 - 1}::UHUGEINT", "UHUGEINT"),
        (f"[{2**127 - 1}::HUGEINT]", "HUGEINT"),
        ("INTERVAL 1 MONTH", "INTERVAL"),
        ("TIMETZ '01:00:00+02'", "TIME WITH TIME ZONE"),
        ("'101'::BIT", "BIT"),
        ("union_value(a := 1)", "UNION"),
    ],
)
def test_other_types_are_refused_by_name(duck, value, name):
    with pytest.raises(duckdb.NotImplementedException, match=f"odd of type {name}"):
        duck.run(f"COPY (SELECT 1 AS id, {value} AS odd) TO 't.lance'")
    assert not Path("t.lance").exists()


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (
            "SELECT if(i < 90000, i, error('boom')) id FROM range(99999) r(i)",
            "MODE 'overwrite'",
            "boom",
        ),
        ("SELECT 1 AS id", "MODE 'upsert'", "no key"),
        ("SELECT 1 AS other", "MODE 'append'", "other"),
        ("SELECT 1 AS id", "MODE 'replace'", "'upsert', not 'replace'"),
        ("SELECT 1 AS id", "COMPRESSION zstd", "no option COMPRESSION"),
        ("SELECT 1 AS id, 2 AS rank", "PARTITION_BY id, OVERWRITE", "one folder"),
        ("SELECT 1 AS id", "APPEND", "use MODE 'append'"),
        ("SELECT 1 AS id", "MODE 'overwrite', USE_TMP_FILE", "one folder"),
        ("SELECT 1 AS id FROM range(2)", "MODE 'overwrite', KEY id", "id = 1"),
    ],
)
def test_a_failure_changes_nothing(duck, rows, options, cause):
    lance.write_dataset(events(range(3)), "t.lance")
    before = datasets.contents(".")
    with pytest.raises(duckdb.Error, match=cause):
        duck.run(f"COPY ({rows}) TO 't.lance' (FORMAT lance, {options})")
    duck.run("SELECT 1")
    assert datasets.contents(".") == before


FILE_OPTIONS = [
    "OVERWRITE, PARTITION_BY k",
    "MODE 'append', OVERWRITE, PER_THREAD_OUTPUT",
    "MODE 'overwrite', OVERWRITE, ORDER_BY k",
    "MODE 'overwrite', OVERWRITE, ROW_GROUPS_PER_FILE 1",
    "MODE 'append', APPEND, PARTITION_BY k",
]


@pytest.mark.parametrize("options", FILE_OPTIONS)
@pytest.mark.parametrize(
    "script",
    [
        "{}",
        "PRAGMA disable_optimizer; {}",
        "SET disabled_optimizers = 'extension'; {}",
        "PREPARE p AS {}; EXECUTE p",
        "EXPLAIN ANALYZE {}",
    ],
)
def test_options_for_files_leave_the_folder_alone(duck, duck_shell, script, options):
    lance.write_dataset(events(range(3)), "t.lance")
    before = datasets.contents(".")
    copy = f"COPY (SELECT 1 AS id, 2 AS k) TO 't.lance' (FORMAT lance, {options})"
    with pytest.raises(duckdb.Error, match="one folder"):
        duck.connection.cursor().execute(script.format(copy))
    assert "one folder" in duck_shell.attempt(script.format(copy)).stderr
    assert datasets.contents(".") == before


def test_other_formats_keep_their_options(duck, duck_shell):
    copy = (
        "COPY (SELECT 1 AS id, 2 AS k) TO 'out' (FORMAT csv, OVERWRITE, PARTITION_BY k)"
    )
    for host in (duck, duck_shell):
        assert host.run(f"{copy}; FROM 'out/*/*.csv'")[-1] == (1, 2)
