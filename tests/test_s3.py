"""Datasets in an object store, beside pylance."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import unquote

import lance
import numpy as np
import pyarrow as pa
import pytest

from bench.s3.server import KEY, SECRET
from support.oracle import assert_identical, assert_rows, by_id
from support.s3 import gathering
from support.tables import ZONE, events, parquet


def stored(server, url):
    return lance.dataset(url, storage_options=server.options)


def data_requests(front):
    return [request for request in front.take_requests() if "/data/" in request.path]


def test_every_command(pennon, s3_server, url):
    def run(*arguments):
        return pennon.run(*arguments, *s3_server.flags())

    def read():
        return by_id(pennon.query(f"SELECT * FROM '{url}'", *s3_server.flags()))

    source = parquet(events(range(9000)))
    run("import", source, url, "--key", "id", "--rows-per-fragment", 2000)
    run("merge", parquet(events(range(8000, 10_000), "new")), url)
    run("sql", f"DELETE FROM '{url}' WHERE id < 10")
    run("upsert", parquet(events(range(7000, 8000), "new")), url, "--no-maintenance")
    run("flush", url)
    run("delete", parquet(events(range(10, 20)).select(["id"])), url)
    expected = [events(range(20, 7000)), events(range(7000, 10_000), "new")]
    expected = pa.concat_tables(expected)
    assert_identical(read(), expected)
    for command in ("compact", "analyze", "check"):
        run(command, url)
    assert "9,980" in run("info", url).text
    assert "9,000" in run("history", url).text
    run("vacuum", url, "--older-than", "0s")
    assert_identical(read(), expected)
    stored(s3_server, url).validate()
    assert_identical(by_id(stored(s3_server, url).to_table()), expected)


def test_a_folder_of_tables(pennon, s3_server, url):
    options = ("--dir", url.rsplit("/", 1)[0], *s3_server.flags())
    pennon.run("sql", "CREATE TABLE a AS SELECT 1 AS x", *options)
    assert_rows(pennon.query("SELECT x FROM a", *options), [(1,)])


def test_a_file_of_several_parts(pennon, s3_server, url):
    values = np.random.default_rng(1).integers(1 << 62, size=2_500_000)
    rows = pa.table({"x": values})
    options = ("--rows-per-fragment", len(rows), *s3_server.flags())
    pennon.run("import", parquet(rows), url, *options)
    assert_identical(stored(s3_server, url).to_table(), rows)


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
def test_answers_are_those_of_a_local_copy(pennon, s3_server, url, version):
    rows = events(range(60_000))
    vectors = pa.array(np.arange(len(rows) * 80, dtype=np.float32))
    rows = rows.append_column("v", pa.FixedSizeListArray.from_arrays(vectors, 80))
    rows = rows.append_column("l", pa.array([[i] * (i % 3) for i in range(len(rows))]))
    dataset = lance.write_dataset(
        rows, "t.lance", max_rows_per_file=25_000, data_storage_version=version
    )
    dataset.delete("id % 1000 = 7")
    pennon.run("analyze", "t.lance")
    s3_server.upload(Path("t.lance"), url.removeprefix("s3://"))
    for sql in (
        "SELECT * FROM t",
        "SELECT * FROM t LIMIT 10 OFFSET 24970",
        "SELECT * FROM t WHERE rank % 9999 = 0 LIMIT 4",
        "SELECT * FROM t WHERE note LIKE '%77'",
        "SELECT * FROM t ORDER BY rank LIMIT 20",
        "SELECT kind, sum(amount) FROM t WHERE id > 30000 GROUP BY 1 ORDER BY 1",
    ):
        remote, far = pennon.measure(sql, "-t", f"t={url}", *s3_server.flags())
        local, near = pennon.measure(sql, "-t", "t=t.lance")
        assert_identical(remote, local, sql)
        assert bool(far["fallback_values"]) == bool(near["fallback_values"])


def test_only_the_needed_zones_are_fetched(pennon, s3_server, front, url):
    rows = events(range(100 * ZONE))
    options = ("--rows-per-fragment", 50 * ZONE, *s3_server.flags())
    pennon.run("import", parquet(rows), url, *options)

    def fetched(sql):
        pennon.run("sql", sql, "-t", f"t={url}", *front.endpoint.flags())
        requests = data_requests(front)
        files = {request.path for request in requests}
        return len(files), len(requests), sum(r.received for r in requests)

    _, count, everything = fetched("SELECT * FROM t")
    assert count < 40
    for sql in (
        "SELECT * FROM t WHERE id = 300000",
        "SELECT count(*) FROM t WHERE id > 1000",
        "SELECT * FROM t LIMIT 5 OFFSET 300000",
    ):
        files, _, size = fetched(sql)
        assert files == 1, sql
        assert size < everything / 15, sql
    assert fetched("SELECT * FROM t ORDER BY id DESC LIMIT 5")[2] < everything / 8
    assert fetched("SELECT count(*) FROM t WHERE id < 0") == (0, 0, 0)
    # A second statement finds the metadata and the ranges at hand.
    assert fetched("SELECT sum(rank) FROM t; " * 2) == fetched(
        "SELECT sum(rank) FROM t"
    )


def test_fragments_are_opened_together(pennon, s3_server, front, url):
    lance.write_dataset(events(range(2000)), "t.lance", max_rows_per_file=100)
    s3_server.upload(Path("t.lance"), url.removeprefix("s3://"))
    # No file is served until all have been asked for, which one thread must not need.
    front.rule = gathering(20, "/data/")
    options = ("--threads", 1, *front.endpoint.flags())
    answer = pennon.query(f"SELECT sum(id) FROM '{url}' WHERE rank >= 0", *options)
    assert_rows(answer, [(sum(range(2000)),)])
    assert len(data_requests(front)) == 20


def test_racing_writers_lose_nothing(pennon, s3_server, url):
    pennon.run("import", parquet(events([0])), url, *s3_server.flags())

    def append(number):
        source = parquet(events([number]), f"{number}.parquet")
        pennon.run("import", source, url, "--mode", "append", *s3_server.flags())

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(append, range(1, 7)))
    assert_identical(by_id(stored(s3_server, url).to_table()), events(range(7)))


def test_the_newest_of_many_versions_takes_one_listing(pennon, s3_server, front, url):
    lance.write_dataset(events(range(3)), "t.lance")
    newest = next(Path("t.lance/_versions").glob("*.manifest"))
    # Only their names matter: they sort after the newest, and so stand for older ones.
    for number in range(1010):
        Path(f"{newest}.{number}").touch()
    s3_server.upload(Path("t.lance"), url.removeprefix("s3://"))
    assert pennon.query(f"SELECT * FROM '{url}'", *front.endpoint.flags()).num_rows == 3
    assert sum("list-type" in request.path for request in front.requests) == 1


def test_where_settings_come_from(pennon, s3_server, front, url, monkeypatch):
    pennon.run("import", parquet(events(range(3))), url, *s3_server.flags())

    def key_used(*flags):
        front.take_requests()
        pennon.attempt("info", url, *flags)
        headers = front.take_requests()[0].headers
        key = headers["authorization"].split("Credential=")[1].split("/")[0]
        return key, headers.get("x-amz-security-token")

    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    profiles = "[default]\naws_access_key_id = first\naws_secret_access_key = x\n"
    profiles += f"[b]\naws_access_key_id={KEY}\naws_secret_access_key={SECRET}\n"
    Path("credentials").write_text(profiles)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", "credentials")
    monkeypatch.setenv("AWS_CONFIG_FILE", "absent")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    # If the profile were not read, the client would look for keys here and nowhere else.
    endpoint = front.endpoint.options["aws_endpoint"]
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", endpoint)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
    assert key_used() == ("first", None)
    monkeypatch.setenv("AWS_PROFILE", "b")
    assert key_used() == (KEY, None)
    pennon.run("info", url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "second")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "x")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "token")
    assert key_used() == ("second", "token")
    assert key_used(*front.endpoint.flags()) == (KEY, None)
    pennon.run("info", url, *s3_server.flags())
    assert not front.requests


@pytest.mark.parametrize("name", ["my%20t", "my t", "%C3%A9+%2520", "100%"])
def test_a_url_is_decoded_as_lance_does(pennon, s3_server, url, name):
    folder, flags = url.removesuffix("/t.lance"), s3_server.flags()
    url = f"{folder}/{name}.lance"
    lance.write_dataset(events([1]), url, storage_options=s3_server.options)
    pennon.run("import", parquet(events([2])), url, "--mode", "append", *flags)
    pennon.run("vacuum", url, "--older-than", "0s", *flags)
    assert_identical(stored(s3_server, url).to_table(), events([1, 2]))
    assert len(stored(s3_server, url).versions()) == 1
    named = pennon.query(f'SELECT * FROM "{unquote(name)}"', "--dir", folder, *flags)
    assert_identical(named, events([1, 2]))


def test_keys_that_only_mark_folders(pennon, s3_server, url):
    flags = s3_server.flags()
    pennon.run("import", parquet(events([1])), url, "--key", "id", *flags)
    pennon.run("upsert", parquet(events([2])), url, *flags)
    for folder in ("data/empty", "_versions", "_mem_wal", "_indices", "_refs/tags"):
        s3_server.files().create_dir(f"{url.removeprefix('s3://')}/{folder}")
    pennon.run("compact", url, *flags)
    pennon.run("vacuum", url, "--older-than", "0s", *flags)
    pennon.run("check", url, *flags)
    assert_identical(by_id(stored(s3_server, url).to_table()), events([1, 2]))


def test_the_options_that_lance_adds(pennon, s3_server, url):
    flags = s3_server.flags(download_retry_count="5", expires_at_millis="4102444800000")
    pennon.run("import", parquet(events([1])), url, *flags)
    flags = s3_server.flags(expires_at_millis="soon")
    pennon.refuses("info", url, *flags, naming="expires_at_millis whole number")


def test_a_version_hint_is_kept_up(pennon, s3_server, url):
    lance.write_dataset(events([1]), "t.lance")
    path = url.removeprefix("s3://")
    s3_server.upload(Path("t.lance"), path)
    pennon.run("sql", f"DELETE FROM '{url}'", *s3_server.flags())
    hint = f"{path}/_versions/latest_version_hint.json"
    assert s3_server.files().open_input_stream(hint).read() == b'{"version":2}'
