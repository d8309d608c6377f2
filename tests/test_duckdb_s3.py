"""The extension on a local S3 server."""

import duckdb
import lance
import pytest

from support.oracle import assert_identical
from support.tables import events

ROWS = events(range(10_000))


@pytest.fixture
def settings(s3_server):
    return s3_server.options


def test_explicit_options(duck, settings, url):
    duck.load("rows", ROWS)
    duck.run(f"COPY rows TO '{url}' (FORMAT lance, STORAGE_OPTIONS MAP {settings})")
    assert_identical(lance.dataset(url, storage_options=settings).to_table(), ROWS)
    scan = f"pennon_scan('{url}', storage_options := {settings})"
    for sql in (
        "FROM {} ORDER BY rank LIMIT 5",
        "SELECT kind, sum(amount) FROM {} WHERE id % 2 = 0 GROUP BY kind ORDER BY kind",
    ):
        assert duck.run(sql.format(scan)) == duck.run(sql.format("rows"))
    assert "test-secret" not in str(duck.plan(f"FROM {scan}"))
    duck.run("SET enable_external_access = false")
    with pytest.raises(duckdb.Error, match="enable_external_access"):
        duck.run(f"FROM {scan}")


def test_the_environment(duck, duck_shell, settings, url, monkeypatch):
    for name, value in settings.items():
        monkeypatch.setenv(name.upper(), value)
    lance.write_dataset(ROWS, url, storage_options=settings)
    sql = f"SELECT count(*), max(id) FROM '{url}' WHERE id >= 10"
    assert duck.run(sql) == duck_shell.run(sql) == [(9990, 9999)]
    with pytest.raises(duckdb.IOException, match="no Lance dataset"):
        duck.run(f"FROM '{url}/missing.lance'")
