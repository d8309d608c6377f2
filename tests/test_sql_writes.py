"""CREATE TABLE, INSERT, UPDATE, DELETE and COPY."""

from decimal import Decimal
from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.feather
import pyarrow.json
import pyarrow.parquet as pq
import pytest

from support.cli import Pennon
from support.datasets import assert_holds, key_of, unchanged, version
from support.oracle import Oracle, assert_identical, assert_rows
from support.pylance import Pylance
from support.tables import events, keyed

TABLE = events(range(300))
CHANGES = (
    "INSERT INTO t VALUES (300, 1, 'new', 1.25, 'a'), (301, 2, NULL, NULL, 'b')",
    "INSERT INTO t (note, id) VALUES ('few columns', 302)",
    "INSERT INTO t BY NAME SELECT note, id + 2000 AS ID FROM t WHERE id < 9",
    "WITH c AS (SELECT 303 AS id) INSERT INTO t BY NAME FROM c WHERE id > 0",
    "INSERT INTO t SELECT id + 1000, rank, kind, amount, note FROM t WHERE id < 50",
    "UPDATE t SET amount = amount + 0.05, note = upper(note) WHERE kind = 'click'",
    "UPDATE t SET kind = note, note = kind WHERE id % 11 = 0",
    "UPDATE t SET id = id + 5000 WHERE id BETWEEN 20 AND 29",
    "DELETE FROM t WHERE kind <> 'view' AND id < 40",
    "DELETE FROM t WHERE id BETWEEN 100 AND 199",
    "DELETE FROM t WHERE id IN (SELECT id + 1 FROM t WHERE kind = 'view')",
    "UPDATE t SET rank = NULL",
    "DELETE FROM t",
)


@pytest.fixture(autouse=True)
def dataset() -> None:
    lance.write_dataset(keyed(TABLE), "t.lance", max_rows_per_file=100)


@pytest.mark.parametrize("sql", CHANGES)
def test_a_change_is_one_version(
    pennon: Pennon, peers: list[Pylance], oracle: Oracle, sql: str
) -> None:
    oracle.load("t", TABLE)
    assert pennon.change(sql, "-t", "t=t.lance") == oracle.change(sql) > 0
    assert_holds(peers, "t.lance", oracle.query("FROM t"))
    assert version("t.lance") == 2


def test_each_statement_sees_the_one_before(
    pennon: Pennon, peers: list[Pylance], oracle: Oracle
) -> None:
    oracle.load("t", TABLE)
    for sql in CHANGES[:-1]:
        oracle.change(sql)
    pennon.run("sql", ";".join(CHANGES[:-1]), "--dir", ".")
    assert_holds(peers, "t.lance", oracle.query("FROM t"))


def test_changing_no_rows(pennon: Pennon, peers: list[Pylance]) -> None:
    assert pennon.change("DELETE FROM 't.lance' WHERE id < 0") == 0
    assert pennon.change("UPDATE 't.lance' SET rank = 0 WHERE false") == 0
    assert pennon.change("INSERT INTO 't.lance' SELECT * FROM 't.lance' LIMIT 0") == 0
    assert_holds(peers, "t.lance", TABLE)


@pytest.mark.parametrize(
    ("sql", "naming"),
    [
        ("INSERT INTO 't.lance' (id) VALUES (900), (123)", "key 123"),
        ("INSERT INTO 't.lance' (id) VALUES (900), (900)", "key 900"),
        ("INSERT INTO 't.lance' (id) VALUES (NULL)", "id null"),
        ("INSERT INTO 't.lance' (id, rank) VALUES (900, 'high')", "high"),
        ("UPDATE 't.lance' SET id = 123 WHERE id = 5", "key 123"),
        ("UPDATE 't.lance' SET id = NULL WHERE id = 5", "id null"),
        ("UPDATE 't.lance' SET rank = 1 / (id - 299)", "zero"),
        ("UPDATE 't.lance' SET absent = 1", "absent"),
        ("CREATE TABLE 't.lance' (id BIGINT)", "exists"),
    ],
)
def test_a_failed_change_changes_nothing(pennon: Pennon, sql: str, naming: str) -> None:
    with unchanged("t.lance"):
        pennon.refuses("sql", sql, naming=naming)


def test_create_table(pennon: Pennon, pylance: Pylance) -> None:
    columns = "id BIGINT PRIMARY KEY, name VARCHAR NOT NULL, price DECIMAL(10, 2)"
    assert pennon.change(f"CREATE TABLE 'new.lance' ({columns})") == 0
    schema = pylance.read("new.lance").schema
    assert schema.types == [pa.int64(), pa.string(), pa.decimal128(10, 2)]
    assert [field.nullable for field in schema] == [False, False, True]
    assert key_of("new.lance") == ["id"]
    assert pennon.change("INSERT INTO 'new.lance' VALUES (1, 'tea', 2.5)") == 1
    assert_rows(pylance.read("new.lance"), [(1, "tea", Decimal("2.50"))])


@pytest.mark.parametrize(
    "template", ["CREATE TABLE 'new.lance' AS {}", "COPY ({}) TO 'new.lance'"]
)
def test_a_dataset_from_a_query(
    pennon: Pennon, peers: list[Pylance], template: str
) -> None:
    sql = template.format("SELECT * FROM 't.lance' WHERE id < 150 ORDER BY rank")
    assert pennon.change(sql) == 150
    expected = TABLE.filter(pc.field("id") < 150).sort_by("rank")
    for peer in peers:
        assert_identical(peer.read("new.lance"), expected)


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl", "arrow", "feather"])
def test_copy_to_a_file(pennon: Pennon, suffix: str) -> None:
    query = "SELECT id, note FROM 't.lance' ORDER BY id"
    assert pennon.change(f"COPY ({query}) TO 'out.{suffix}'") == 300
    read = {
        "parquet": pq.read_table,
        "csv": pyarrow.csv.read_csv,
        "jsonl": pyarrow.json.read_json,
        "arrow": lambda path: pa.ipc.open_stream(path).read_all(),
        "feather": pyarrow.feather.read_table,
    }[suffix]
    assert_identical(read(f"out.{suffix}"), TABLE.select(["id", "note"]))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("out.tsv", ""),
        ("out.csv", "(FORMAT csv, HEADER)"),
        ("out.csv", "(HEADER, DELIMITER ';')"),
        ("out.csv", r"(DELIMITER '\t', HEADER false)"),
    ],
)
def test_separated_text_is_as_duckdb_writes_it(
    pennon: Pennon, oracle: Oracle, name: str, options: str
) -> None:
    query = "SELECT 1 AS id, 'a,b' AS x, 'c;d' AS y, 'e\tf' AS z, NULL::INT AS n"
    pennon.change(f"COPY ({query}) TO 'our-{name}' {options}")
    options = options or "(DELIMITER '\t')"  # DuckDB does not go by the name.
    oracle.change(f"COPY ({query}) TO '{name}' {options}")
    assert Path(f"our-{name}").read_text() == Path(name).read_text()


@pytest.mark.parametrize("option", ["DELIMITER '::'", "DELIMITER '\"'", "HEADER maybe"])
def test_a_bad_option_for_csv(pennon: Pennon, option: str) -> None:
    sql = f"COPY 't.lance' TO 'out.csv' ({option})"
    pennon.refuses("sql", sql, naming=option.split()[0])
    assert not Path("out.csv").exists()


def test_changing_a_dataset_whose_columns_changed(
    pennon: Pennon, peers: list[Pylance], oracle: Oracle
) -> None:
    dataset = lance.dataset("t.lance")
    dataset.drop_columns(["kind"])
    dataset.add_columns({"twice": "id * 2"})
    dataset.add_columns(pa.field("absent", pa.string()))
    oracle.load("t", dataset.to_table())
    sql = "UPDATE t SET absent = note WHERE twice % 3 = 0"
    assert pennon.change(sql, "--dir", ".") == oracle.change(sql)
    assert_holds(peers, "t.lance", oracle.query("FROM t"))


@pytest.mark.parametrize("is_indexed", [False, True])
def test_many_tiny_fragments_become_one(pennon: Pennon, is_indexed: bool) -> None:
    """Unless an index refers to their rows."""
    ids = list(range(300))
    table = pa.table({"id": ids, "v": [[str(id)] for id in ids]})
    dataset = lance.write_dataset(table, "tiny.lance", max_rows_per_file=1)
    if is_indexed:
        dataset.create_scalar_index("id", "BTREE")
    before = dataset.version
    pennon.change("INSERT INTO 'tiny.lance' VALUES (300, ['300'])")
    assert len(lance.dataset("tiny.lance").get_fragments()) == 301

    pennon.change("UPDATE 'tiny.lance' SET id = -7 WHERE id = 7")
    dataset = lance.dataset("tiny.lance")
    dataset.validate()
    assert dataset.version == before + 2
    assert len(dataset.get_fragments()) == (301 if is_indexed else 2)
    rows = [{"id": id, "v": [str(id)]} for id in range(301) if id != 7]
    assert dataset.to_table().to_pylist() == [*rows, {"id": -7, "v": ["7"]}]
    assert dataset.count_rows("id = 8") == 1
