"""Vector and hybrid search in DuckDB, on a cluster, on S3 and in little memory."""

import os
import random
import termios

import duckdb
import lance
import pyarrow as pa
import pytest
from pyarrow.fs import FileSelector

from bench.workers import workers, workers_flag
from support.oracle import rows
from support.tables import parquet
from support.texts import documents
from support.tier import T, send
from support.vectors import Exact, hits, points, queries

(Q,) = queries(1).tolist()
FILTERED = "SELECT id FROM {} WHERE n < 10 LIMIT 9"
QUERIES = [
    "SELECT id FROM {} LIMIT 5 OFFSET 3",
    "SELECT id FROM {} WHERE length(text) % 11 = 0 LIMIT 3",
    "SELECT count(*), count(DISTINCT id) FROM {}",
    "SELECT n % 5, count(*), max(id) FROM {} GROUP BY 1 ORDER BY 1",
    "SELECT id FROM {} JOIN range(100, 400) ON id = range ORDER BY 1",
]


@pytest.fixture(scope="module")
def path(pennon, tmp_path_factory):
    """An indexed base, a generation that has its own codes, and a log."""
    folder, rng = tmp_path_factory.mktemp("hosts"), random.Random(1)

    def batch(ids):
        return documents(rng, ids).append_column("v", points(ids, ids.start)["v"])

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        lance.write_dataset(batch(range(4000)), T)
        indices = ("USING inverted (text)", "(v) WITH (metric = 'cosine')")
        pennon.run("sql", "; ".join(f"CREATE INDEX ON '{T}' {of}" for of in indices))
        send(pennon, "upsert", batch(range(3900, 5000)))
        pennon.run("flush", T)
        send(pennon, "upsert", batch(range(1, 4000, 50)), "--no-maintenance")
        send(pennon, "delete", pa.table({"id": range(2, 4000, 40)}), "--no-maintenance")
    return str(folder / T)


def calls(path):
    return [
        f"pennon_nearest('{path}', 'v', {Q})",
        f"pennon_hybrid('{path}', 'text', 'red fox', 'v', {Q})",
    ]


def test_duckdb(pennon, path, duck, duck_shell, oracle):
    for call in calls(path):
        whole = pennon.query(f"FROM {call}")
        name = call.partition("(")[0]
        oracle.load(name, whole)
        right = [rows(oracle.query(sql.format(name))) for sql in QUERIES]
        assert [duck.run(sql.format(call)) for sql in QUERIES] == right
        script = ";\n".join(sql.format(call) for sql in QUERIES)
        assert duck_shell.run(script) == [row for answer in right for row in answer]
        filtered = FILTERED.format(call)
        assert duck.run(filtered) == rows(pennon.query(filtered))
        types, answer = duck.answer(f"FROM {call}")
        assert types[-1] == "FLOAT" and answer.column_names == whole.column_names
        own = ["id", whole.column_names[-1]]
        assert sorted(rows(answer.select(own))) == sorted(rows(whole.select(own)))


def test_duckdb_arguments(pennon, path, duck):
    live = pennon.read(path)
    sql = f"SELECT id, _distance FROM pennon_nearest('{path}', 'v', {{}}) LIMIT 10"
    for arguments, metric in {
        f"{Q}": "cosine",
        f"'{Q}'": "cosine",
        f"{Q}::FLOAT[16], 'dot'": "dot",
        f"{Q}, metric := 'l2'": "l2",
    }.items():
        Exact.of(live, metric).assert_page(duck.run(sql.format(arguments)), Q, 10)
    first = Exact.of(lance.dataset(path, 1).to_table())
    first.assert_page(duck.run(sql.format(f"{Q}, version := 1")), Q, 10)
    duck.run(f"PREPARE p AS {sql.format('$1')}")
    assert duck.run(f"EXECUTE p({Q})") == duck.run(sql.format(Q))
    for nothing in ("NULL", [0] * 16, "[NULL" + ", 1" * 15 + "]"):
        assert duck.run(f"EXECUTE p({nothing})") == []
    for arguments, message in {
        "'v', [1, 2]": "2 items.* 16",
        "'v', []": "no items",
        "'v', 'fox'": "fox",
        f"'v', {Q}, 'hamming'": "l2, cosine or dot",
        f"'n', {Q}": "holds no vectors",
        f"NULL, {Q}": "NULL",
    }.items():
        with pytest.raises(duckdb.Error, match=message):
            duck.run(f"FROM pennon_nearest('{path}', {arguments})")
    duck.run("SET enable_external_access = false")
    for call in calls(path):
        with pytest.raises(duckdb.PermissionException):
            duck.run(f"FROM {call}")


def test_a_cluster(pennon, path):
    join = (
        f"SELECT d.n, count(*) FROM (FROM {{}} LIMIT 50) s JOIN '{path}' d"
        " ON d.id = s.n GROUP BY 1 ORDER BY 1"
    )
    each = (sql.format(call) for call in calls(path) for sql in (QUERIES[0], join))
    script = "; ".join(["SET pennon.probes = 3; SET pennon.hybrid_depth = 30", *each])
    alone = pennon.run("sql", script, "--format", "csv")
    with workers(pennon.binary, 2, "--root", path, "--threads", "1") as started:
        spread = pennon.run("sql", script, "--format", "csv", workers_flag(started))
    assert spread.text == alone.text


def test_s3(pennon, duck, s3_server, front, url):
    def share_fetched(folder):
        below = FileSelector(f"{url.removeprefix('s3://')}/{folder}", recursive=True)
        stored = sum(file.size or 0 for file in s3_server.files().get_file_info(below))
        own = (one for one in front.take_requests() if f"/{folder}/" in one.path)
        return sum(request.received for request in own) / stored

    data, (query,) = points(range(12_000), length=64), queries(1, 64).tolist()
    options, flags = s3_server.options, s3_server.flags()
    dataset = lance.write_dataset(data, url, storage_options=options)
    dataset.create_index("v", "IVF_RQ", num_partitions=100)
    call = f"SELECT id, _distance FROM pennon_nearest('{url}', 'v', {query}"
    narrow = f"SET pennon.probes = 2; {call}) LIMIT 10"
    pennon.run("sql", narrow, *front.endpoint.flags())
    assert 0 < share_fetched("_indices") < 1 / 3
    found = hits(pennon.query(f"{call}) LIMIT 10", *front.endpoint.flags()))
    assert Exact.of(data).judge(found, query, 10) >= 0.9
    assert 0 < share_fetched("data") < 1 / 10
    assert duck.run(f"{call}, storage_options := {options}) LIMIT 10") == found

    pennon.run("upsert", parquet(points(range(11_500, 12_600), 1, 64)), url, *flags)
    exact = Exact.of(pennon.query(f"FROM '{url}'", *flags))
    for command in ("flush", "compact"):
        pennon.run(command, url, *flags)
        found, stats = pennon.measure(f"{call}) LIMIT 10", *flags)
        assert exact.judge(hits(found), query, 10) >= 0.9
        assert stats["rows_scanned"] < 500
    pennon.run("check", url, *flags)
    nearest = {"column": "v", "q": query, "k": 10, "nprobes": 50, "refine_factor": 5}
    theirs = lance.dataset(url, storage_options=options).to_table(nearest=nearest)
    assert exact.judge(hits(theirs), query, 10) >= 0.9


def test_a_build_shows_progress_on_a_terminal(pennon):
    lance.write_dataset(points(range(3000)), T)
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    with os.fdopen(ours, "rb", 0) as screen, os.fdopen(theirs, "wb"):
        watched = pennon.after(f"export TERM=xterm; exec 2>{os.ttyname(theirs)}")
        watched.run("sql", f"CREATE INDEX ON '{T}' (v)")
        os.set_blocking(ours, False)
        assert b"of 3,000 rows" in (screen.read() or b"")


def test_a_build_in_little_memory(pennon, peers):
    """The vectors take more than the limit."""
    data = points(range(18_000), length=128, width="float64")
    (query,) = queries(1, 128).tolist()
    lance.write_dataset(data, T)
    limit = ("--memory-limit", "16MB")
    create = f"CREATE INDEX ON '{T}' (v) WITH (num_partitions = 4)"
    pennon.run("sql", create, *limit)
    sql = f"SELECT id, _distance FROM pennon_nearest('{T}', 'v', {query}) LIMIT 10"
    found, stats = pennon.measure(sql, *limit)
    assert Exact.of(data).judge(hits(found), query, 10) >= 0.9
    assert stats["index_searches"] and stats["bytes_read"] < data.nbytes / 4
    nearest = {"column": "v", "q": query, "k": 10, "nprobes": 4, "refine_factor": 5}
    for peer in peers:
        assert (
            Exact.of(data).judge(hits(peer.read(T, nearest=nearest)), query, 10) >= 0.9
        )
