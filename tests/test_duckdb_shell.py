"""The plain scan, in DuckDB's command-line binary."""

import random
from pathlib import Path

import lance

from support import generated
from support.tables import events


def test_status_says_what_is_missing(duck_shell):
    status = {name: rest for name, *rest in duck_shell.run("FROM pennon_status()")}
    assert status["parallel_scan"] == [True, None]
    assert status["aggregate_pushdown"][0] is False
    assert "C++ symbols" in status["aggregate_pushdown"][1]


def test_answers(duck_shell, oracle):
    generated.write(Path("t.lance"))
    oracle.load("t", lance.dataset("t.lance").to_table())
    rng = random.Random(1)
    digest = "SELECT md5(coalesce(string_agg(t::TEXT), '')) FROM"
    ids = "SELECT count(*), sum(id)::BIGINT FROM t WHERE"
    queries = [
        *(f"{ids} {generated.condition(rng)}" for _ in range(200)),
        f"{digest} (SELECT id, s, price FROM t LIMIT 9000 OFFSET 100) t",
        # DuckDB must neither merge these scans, nor lose a filter when it copies one.
        "SELECT count(*) FROM (SELECT n, count(*) FROM t WHERE n < 0 GROUP BY n"
        " UNION SELECT n, count(*) FROM t WHERE n > 9 GROUP BY n)",
        "SELECT max(c) FROM (SELECT count(*) OVER (PARTITION BY s) c FROM t WHERE n = 7)",
    ]
    script = ["SET threads = 4", "CREATE VIEW t AS FROM 't.lance'", *queries]
    for sql, found in zip(queries, duck_shell.run(";\n".join(script)), strict=True):
        assert [found] == oracle.connection.sql(sql).fetchall(), sql


def test_copy_versions_and_prepared_statements(duck_shell):
    lance.write_dataset(events([1]), "t.lance")
    rows = duck_shell.run(
        """PREPARE p AS SELECT max(id) FROM 't.lance';
        EXECUTE p;
        COPY (SELECT * REPLACE (2 AS id) FROM 't.lance') TO 't.lance' (MODE 'append');
        EXECUTE p;
        SELECT max(id) FROM pennon_scan('t.lance', version := 1)"""
    )
    assert rows == [(1,), (2,), (1,)]


def test_a_failure_is_an_error(duck_shell):
    done = duck_shell.attempt("FROM 'missing.lance'")
    assert done.returncode == 1
    assert "missing.lance does not exist" in done.stderr
