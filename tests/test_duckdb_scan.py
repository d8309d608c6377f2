"""What the extension's scan reads, what it skips, and how it fails."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import duckdb
import lance
import pyarrow as pa
import pytest

from support import datasets
from support.arrow_types import storable
from support.cli import wait_until
from support.duck import Duck, nodes
from support.tables import ZONE, events, keyed

ROWS = 16 * ZONE


@pytest.fixture(scope="module")
def dataset(tmp_path_factory, extension):
    """Written by the extension, so that it has zone maps."""
    path = tmp_path_factory.mktemp("t") / "events.lance"
    with Duck.connect(extension) as duck:
        duck.load("events", events(range(ROWS)))
        duck.run(f"COPY events TO '{path}' (ROWS_PER_FRAGMENT {4 * ZONE})")
    return path


@pytest.fixture
def t(duck, dataset):
    duck.twin("t", dataset)
    return duck


def test_every_type(duck):
    table = storable("2.2")
    lance.write_dataset(table, "t.lance", data_storage_version="2.2")
    lacking = ["c_float16", "c_decimal256"]
    duck.connection.register("source", table.drop_columns(lacking))
    select = f"SELECT * EXCLUDE ({', '.join(lacking)}) FROM 't.lance'"
    for rest in ("", "WHERE id % 3 = 1", "ORDER BY rank LIMIT 2100", "OFFSET 4321"):
        types, found = duck.answer(f"{select} {rest}")
        right_types, expected = duck.answer(f"FROM source {rest}")
        assert types == right_types
        assert [n for n in found.column_names if found[n] != expected[n]] == []
    found = duck.query(f"SELECT {', '.join(lacking)} FROM 't.lance'")
    assert found[0] == table["c_float16"].cast(pa.float32())
    assert found[1].cast(table["c_decimal256"].type) == table["c_decimal256"]
    nested = "SELECT id FROM {} WHERE c_struct.a > 0 AND len(c_list) = 2"
    assert duck.run(nested.format("'t.lance'")) == duck.run(nested.format("source"))


def test_status(duck):
    status = duck.run("FROM pennon_status()")
    assert ("aggregate_pushdown", True, None) in status
    assert all(available for _, available, _ in status)


def test_versions_and_tags(duck):
    lance.write_dataset(events([1]), "t.lance").tags.create("first", 1)
    lance.write_dataset(events([2]), "t.lance", mode="append")
    assert duck.run("SELECT t.id FROM 't.lance/'") == [(1,), (2,)]
    for version in ("1", "'first'"):
        sql = f"SELECT id FROM pennon_scan('t.lance', version := {version})"
        assert duck.run(sql) == [(1,)]
    with pytest.raises(duckdb.IOException, match="no version 3"):
        duck.run("FROM pennon_scan('t.lance', version := 3)")


def test_each_statement_sees_the_latest_commit(duck):
    lance.write_dataset(events([1]), "t.lance")
    duck.run("CREATE VIEW v AS FROM 't.lance'; PREPARE p AS SELECT max(id) FROM v")
    relation = duck.connection.sql("SELECT max(id) FROM 't.lance'")
    for newest in (2, 3):
        lance.write_dataset(events([newest]), "t.lance", mode="append")
        assert duck.run("EXECUTE p") == [(newest,)]
        assert relation.select("*").fetchall() == [(newest,)]
        assert duck.connection.execute(
            "SELECT id FROM v WHERE id = ?", [newest]
        ).fetchall()


def test_the_fresh_tier(duck, duck_shell):
    dataset = lance.write_dataset(keyed(events(range(10_000))), "t.lance")
    dataset.initialize_mem_wal()
    fresh = events(range(9000, 11_000, 2), "new")
    duck.twin("t", "t.lance")
    duck.connection.register("fresh", fresh)
    duck.run("DELETE FROM own.t WHERE id IN (SELECT id FROM fresh)")
    duck.run("INSERT INTO own.t FROM fresh")
    count = "SELECT count(*) FROM 't.lance' WHERE note LIKE 'old%'"

    def check():
        duck.assert_agrees("SELECT kind, sum(amount) FROM t GROUP BY 1 ORDER BY 1")
        duck.assert_agrees("FROM t ORDER BY rank LIMIT 50")
        duck.assert_agrees("SELECT count(*) FROM (FROM t LIMIT 999 OFFSET 10000)")
        assert duck.run(count) == duck_shell.run(count) == [(9500,)]

    with dataset.mem_wal_writer(str(uuid4()), durable_write=True) as writer:
        writer.put(keyed(fresh))
        check()
    # Closing the writer has flushed its log to a generation.
    check()
    duck.run("COPY (SELECT 9000 AS id, 'newest' AS note) TO 't.lance' (MODE 'upsert')")
    assert duck.run("SELECT note FROM t WHERE id = 9000") == [("newest",)]
    check()


def test_awkward_names(duck):
    table = pa.table([[1], [2], [3]], names=["a", "A", 'it\'s "b"'])
    lance.write_dataset(table, "it's [a] é.lance")
    sql = "FROM 'it''s [a] é.lance' t(x, y, z) WHERE y = 2 AND z = 3"
    assert duck.run(sql) == [(1, 2, 3)]


def test_a_pushed_aggregate_is_explained(t):
    sql = "SELECT kind, avg(amount), count(*) FROM t WHERE rank > 9 GROUP BY kind"
    details = t.plan(sql)["__PENNON_EXEC"]
    assert "rank > 9" in str(details["Filters"])
    assert details["Groups"] == "kind"
    assert {"sum(amount)", "count(*)"} <= set(details["Aggregates"])
    t.run("SET pennon_exec_pushdown = 'never'")
    assert "__PENNON_EXEC" not in t.plan(sql)
    with pytest.raises(duckdb.InvalidInputException, match="'always' or 'never'"):
        t.run("SET pennon_exec_pushdown = 'often'")


def test_auto_leaves_many_groups_to_duckdb(duck: Duck) -> None:
    ids = range(70 * ZONE)
    columns = {
        "id": ids,
        "few": [i * 7 % 3000 for i in ids],
        "run": [i // 999 for i in ids],
    }
    lance.write_dataset(pa.table(columns), "g.lance")
    for key, is_pushed in (
        ("id", False),
        ("id % 7", False),
        ("few", True),
        ("run", True),
    ):
        sql = f"SELECT sum(id) FROM 'g.lance' GROUP BY {key}"
        assert ("__PENNON_EXEC" in duck.plan(sql)) == is_pushed


def test_auto_leaves_sums_of_floats_to_duckdb(t):
    sql = "SELECT sum(rank::DOUBLE) FROM t"
    assert "__PENNON_EXEC" not in t.plan(sql)
    t.run("SET pennon_exec_pushdown = 'always'")
    assert "__PENNON_EXEC" in t.plan(sql)


@pytest.mark.parametrize(("threads", "partitions"), [(1, 1), (3, 3), (32, 16)])
def test_partitions_follow_threads_and_morsels(t, threads, partitions):
    t.run("PREPARE p AS SELECT sum(rank) FROM t")
    t.run(f"SET threads = {threads}")
    assert t.counters("EXECUTE p")["Partitions"] == partitions
    details = t.plan("SELECT sum(rank) FROM t")["__PENNON_EXEC"]
    assert int(details["Partitions"]) == partitions
    assert t.counters("SELECT sum(rank) FROM t WHERE id = 9")["Partitions"] == 1
    t.assert_agrees("SELECT id, note FROM t WHERE rank % 2 = 0")


@pytest.mark.parametrize(
    ("sql", "most_rows"),
    [
        ("SELECT count(*) FROM t", 0),
        ("FROM t WHERE id = 20000", ZONE),
        ("FROM t WHERE id < 3 OR (id > 65530 AND rank > 5)", 2 * ZONE),
        ("FROM t LIMIT 100 OFFSET 50000", 100),
        ("FROM t ORDER BY id DESC LIMIT 10", ZONE),
        (
            "SELECT note FROM t JOIN range(30000, 30100) r(id) USING (id) ORDER BY 1",
            ZONE,
        ),
    ],
)
def test_work_is_skipped(t, sql, most_rows):
    t.run("SET threads = 1")
    t.assert_agrees(sql)
    assert t.counters(sql)["Rows Scanned"] <= most_rows


def test_a_join_sieves_rows_before_they_are_decoded(t):
    t.run("CREATE TABLE picks AS SELECT rank FROM own.t WHERE id % 600 = 0")
    ((_, profile),) = t.run(
        "EXPLAIN (ANALYZE, FORMAT JSON) SELECT max(note) FROM t JOIN picks USING (rank)"
    )
    (scan,) = (n for n in nodes(json.loads(profile)) if "Dataset" in n["extra_info"])
    assert scan["intermediate_rows"] < ROWS / 10


def test_a_wide_top_n_is_materialized_late(t):
    plan = t.plan("FROM t ORDER BY rank LIMIT 10")
    assert "INOUT_FUNCTION" in plan
    assert plan["PENNON_SCAN"]["Projections"] == "rank"


def test_interruption_stops_a_scan_that_gives_no_rows(t):
    started, interrupted, seen = threading.Event(), threading.Event(), []

    def reject(ids):
        seen.append(len(ids))
        started.set()
        wait_until(interrupted.is_set)
        return pa.array([False] * len(ids))

    t.connection.create_function("reject", reject, ["BIGINT"], "BOOLEAN", type="arrow")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(t.run, "SELECT count(*) FROM t WHERE reject(id)")
        wait_until(started.is_set)
        t.connection.interrupt()
        interrupted.set()
        with pytest.raises(duckdb.InterruptException):
            running.result()
    assert sum(seen) < ROWS / 4
    assert t.run("SELECT count(*) FROM t") == [(ROWS,)]


def test_failures_leave_the_database_usable(duck):
    lance.write_dataset(events(range(ZONE)), "t.lance")
    datasets.truncate(*datasets.files("t.lance/data"))
    for sql, cause in [
        ("FROM 'missing.lance'", "does not exist"),
        ("FROM pennon_scan(NULL)", "NULL"),
        ("FROM pennon_scan('t.lance', storage_options := 1)", "must map names"),
        ("FROM 't.lance'", "damaged"),
        ("SELECT sum(rank) FROM 't.lance'", "damaged"),
    ]:
        with pytest.raises(duckdb.Error, match=cause):
            duck.run(sql)
        assert duck.run("SELECT 1") == [(1,)]


def test_limits_on_file_access_hold(duck, dataset):
    lance.write_dataset(events([1]), "t.lance")
    duck.run(f"SET allowed_directories = ['{dataset.parent}']")
    duck.run("SET enable_external_access = false")
    assert duck.run(f"SELECT count(*) FROM pennon_scan('{dataset}')") == [(ROWS,)]
    for sql in ("FROM pennon_scan('t.lance')", "COPY (SELECT 1) TO 'u.lance'"):
        with pytest.raises(duckdb.PermissionException):
            duck.run(sql)
