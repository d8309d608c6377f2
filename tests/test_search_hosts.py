"""Full-text search in DuckDB, on a cluster and on S3."""

import random

import duckdb
import lance
import pyarrow as pa
import pytest

from bench.workers import workers, workers_flag
from support.bm25 import Model, hits
from support.oracle import rows
from support.tables import parquet
from support.texts import documents, texts
from support.tier import T, send

QUERIES = [
    "SELECT id FROM {}",
    "SELECT id, title FROM {} LIMIT 5 OFFSET 130",
    "SELECT id FROM {} WHERE n < 10 AND title LIKE '%fox%' LIMIT 9",
    "SELECT id FROM {} WHERE _score < 1 AND n = 3",
    "SELECT id FROM {} WHERE length(text) % 11 = 0 LIMIT 5",
    "SELECT id FROM {} ORDER BY _score DESC, id LIMIT 20 OFFSET 10",
    "SELECT count(*) FROM {}",
    "SELECT n % 5, count(*), max(id) FROM {} GROUP BY 1 ORDER BY 1",
    "SELECT a.id FROM {0} a JOIN {0} b ON a.id = b.n WHERE b.id < 99 ORDER BY 1",
]


def fill(pennon, path, count, *flags):
    """An indexed base, a generation that has its own index, and a log."""
    rng = random.Random(1)

    def write(command, table, *more):
        pennon.run(command, parquet(table), path, *more, *flags)

    write("import", documents(rng, range(count)), "--key", "id")
    pennon.run("sql", f"CREATE INDEX ON '{path}' USING inverted (text)", *flags)
    write("upsert", documents(rng, range(count - 100, count + 1000)))
    pennon.run("flush", path, *flags)
    write("upsert", documents(rng, range(0, count, 50)), "--no-maintenance")
    keys = pa.table({"id": range(1, count, 40)})
    write("delete", keys, "--no-maintenance")


@pytest.fixture(scope="module")
def ranked(pennon, tmp_path_factory):
    """A dataset's path, the call that searches it, and its hits."""
    folder = tmp_path_factory.mktemp("hosts")
    path = str(folder / T)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        fill(pennon, path, 8000)
    call = f"pennon_search('{path}', 'text', 'red fox')"
    whole = pennon.query(f"FROM {call}")
    Model(pennon.read(path)).assert_ranks(hits(whole), "red fox")
    assert whole.num_rows > 128 + 4096
    return path, call, whole


def test_duckdb(ranked, duck, duck_shell, oracle):
    _, call, whole = ranked
    oracle.load("hits", whole)
    right = [rows(oracle.query(sql.format("hits"))) for sql in QUERIES]
    assert [duck.run(sql.format(call)) for sql in QUERIES] == right
    script = ";\n".join(sql.format(call) for sql in QUERIES)
    assert duck_shell.run(script) == [row for answer in right for row in answer]
    types, answer = duck.answer(f"FROM {call}")
    assert types[-1] == "FLOAT" and rows(answer) == rows(whole)


def test_duckdb_arguments(pennon, duck):
    data = texts(["red fox", "dog"]).append_column("_score", pa.array(["cat", "fox"]))
    lance.write_dataset(data, T)
    duck.run(f"PREPARE p AS SELECT id FROM pennon_search('{T}', 'text', $1)")
    assert duck.run("EXECUTE p('dog')") == [(2,)]
    send(pennon, "upsert", texts({3: "dogs"}), "--no-maintenance")
    assert duck.run("EXECUTE p('dog')") == [(3,), (2,)]
    assert duck.run("EXECUTE p(NULL)") == []

    old = f"pennon_search('{T}', 'text', 'dog', version := 1)"
    assert duck.query(f"FROM {old}").column_names[-2:] == ["_score_1", "_score"]
    assert duck.run(f"SELECT id, _score_1 FROM {old} WHERE _score > 0") == [(2, "fox")]
    both = f"pennon_search('{T}', ['text', '_score'], 'fox')"
    assert duck.run(f"SELECT id FROM {both} ORDER BY id") == [(1,), (2,)]
    for arguments, message in {
        f"'{T}', 'nope', 'fox'": "nope",
        f"'{T}', 'id', 'fox'": "id has type Int64",
        f"'{T}', NULL, 'fox'": "NULL",
        f"'{T}', [], 'fox'": "at least one",
        f"'{T}', 'text', repeat('fox ', 5000)": "4096 tokens",
        "'missing.lance', 'text', 'fox'": "missing",
    }.items():
        with pytest.raises(duckdb.Error, match=message):
            duck.run(f"FROM pennon_search({arguments})")
    duck.run("SET enable_external_access = false")
    with pytest.raises(duckdb.PermissionException):
        duck.run(f"FROM {both}")


def test_a_cluster(pennon, ranked):
    path, call, _ = ranked
    join = (
        f"SELECT d.n, count(*), max(_score) FROM {{}} s JOIN '{path}' d ON d.id = s.n"
        " GROUP BY 1 ORDER BY 1"
    )
    marked = (
        f"SELECT count(*) FROM '{path}'"
        " WHERE id % 20 = 0 AND pennon_highlight(title, 'fox') LIKE '%<mark>%'"
    )
    script = "; ".join(sql.format(call) for sql in [*QUERIES, join, marked])
    alone = pennon.run("sql", script, "--format", "csv")
    with workers(pennon.binary, 2, "--root", path, "--threads", "1") as started:
        spread = pennon.run("sql", script, "--format", "csv", workers_flag(started))
    assert spread.text == alone.text


def test_s3(pennon, duck, s3_server, url):
    flags = s3_server.flags()
    fill(pennon, url, 500, *flags)
    words = 'dog "red fox"'
    call = f"pennon_search('{url}', 'text', '{words}'"
    for command in ("info", "compact"):
        pennon.run(command, url, *flags)
        found, stats = pennon.measure(f"SELECT id, _score FROM {call})", *flags)
        Model(pennon.query(f"FROM '{url}'", *flags)).assert_ranks(hits(found), words)
        assert stats["index_searches"]
        sql = f"SELECT id, _score FROM {call}, storage_options := {s3_server.options})"
        assert duck.run(sql) == hits(found)
    pennon.run("check", url, *flags)
    dataset = lance.dataset(url, storage_options=s3_server.options)
    theirs = dataset.to_table(["id", "_score"], full_text_query="dog")
    assert sorted(dict(hits(theirs))) == sorted(Model(dataset.to_table()).scores("dog"))
