"""Functions of JSON, text and dates on a dataset, in one process and on workers."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import lance
import pyarrow as pa
import pytest

from bench.workers import workers, workers_flag
from support.cli import Pennon
from support.tables import ZONE

IDS = range(6 * ZONE)
START = datetime(2024, 3, 9, tzinfo=UTC)
TIME_ZONE = "SET TIME ZONE 'America/New_York';"
VALUES = [
    "doc ->> '$.user.name'",
    "(doc -> 'n')::INT + 1",
    "array_to_string((doc -> 'tags')::VARCHAR[], '+')",
    "array_to_string(json_extract_string(doc, '$..name'), '+')",
    "json_object('user', doc -> 'user', 'all', doc, 'text', doc ->> 'user')",
    "json_array(wrapped.doc)",
    "regexp_extract(doc ->> '/user/name', '(.)(\\d)', ['letter', 'digit'])['digit']",
    "printf('%03d', hour(seen))",
    "dayname(seen) || date_part('yearweek', seen)",
    "strftime(date_trunc('days', seen), '%d %H %z')",
    "date_diff('day', DATE '2024-03-01', seen)",
    "epoch_ms(strptime(strftime(seen, '%d'), ['%d', '%d%z']))",
]


def document(n: int) -> str | None:
    """Its keys are sorted, as Lance stores them."""
    value = {"n": n % 3, "tags": ["a", str(n % 2)], "user": {"name": f"é{n % 5}"}}
    return json.dumps(value) if n % 7 else None


@pytest.fixture(scope="module")
def texts() -> pa.Table:
    seen = [START + timedelta(minutes=n) for n in IDS]
    return pa.table({"doc": list(map(document, IDS)), "seen": seen})


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory, texts: pa.Table) -> Path:
    folder = tmp_path_factory.mktemp("functions")
    doc = pa.ExtensionArray.from_storage(pa.json_(), texts["doc"].combine_chunks())
    wrapped = pa.StructArray.from_arrays([doc], ["doc"])
    table = pa.table({"doc": doc, "wrapped": wrapped, "seen": texts["seen"]})
    lance.write_dataset(table, folder / "t.lance", data_storage_version="2.2")
    return folder


def test_json_columns_and_zones_agree_with_duckdb(
    pennon: Pennon, folder: Path, texts: pa.Table
) -> None:
    queries = [
        f"SELECT {value} AS v, count(*) AS n FROM t GROUP BY 1 ORDER BY 1;"
        for value in VALUES
    ]
    oracle = duckdb.connect(config={"autoinstall_known_extensions": False})
    oracle.execute(TIME_ZONE)
    oracle.register("texts", texts)
    oracle.execute(
        "CREATE TABLE t AS"
        " SELECT doc::JSON AS doc, {'doc': doc::JSON} AS wrapped, seen FROM texts"
    )
    expected = [
        {"v": value, "n": count}
        for query in queries
        for value, count in oracle.execute(query).fetchall()
    ]
    script = (TIME_ZONE + "".join(queries)).encode()
    flags = ("sql", "--dir", folder, "--format", "jsonl", "--stats")
    alone = pennon.run(*flags, stdin=script)
    assert list(map(json.loads, alone.text.splitlines())) == expected
    with workers(pennon.binary, 2, "--root", folder, "--threads", "1") as started:
        spread = pennon.run(*flags, workers_flag(started), stdin=script)
    assert spread.text == alone.text
    for stats in spread.stats[1:]:
        assert any(part["rows_scanned"] for part in stats["workers"].values())
