"""Plain files in an object store."""

from pathlib import Path
from uuid import uuid4

import lance
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

from bench.s3.proxy import Proxy, Refusal, Request
from bench.s3.server import Endpoint
from support.cli import Pennon
from support.oracle import assert_identical, assert_rows, by_id


def upload(server: Endpoint) -> str:
    """Copies the test's folder to a new bucket."""
    return server.upload(Path(), uuid4().hex)


def keys(server: Endpoint, bucket: str) -> list[str]:
    name = bucket.removeprefix("s3://")
    found = server.files().get_file_info(pa.fs.FileSelector(name, recursive=True))
    return sorted(file.path.removeprefix(name) for file in found if file.is_file)


def test_files_and_globs(pennon: Pennon, s3_server: Endpoint) -> None:
    Path("d/city=New%20York").mkdir(parents=True)
    Path("d/p-10.csv").write_text("id\n10\n")
    Path("d/p-2.csv.gz").write_text("id\n2\n")  # The upload compresses it.
    Path("d/city=New%20York/a[1].jsonl").write_text('{"id": 3}')
    pyarrow.feather.write_feather(pa.table({"id": [4]}), "a.arrow")
    bucket, flags = upload(s3_server), s3_server.flags()
    for pattern, rows in {
        "d/p-10.csv": [(10,)],
        "d/*": [(2,), (10,)],
        "d/p-?.csv.gz": [(2,)],
        "d/city=New%20York/a[1].jsonl": [(3, "New York")],
        "**/*.arrow": [(4,)],
    }.items():
        assert_rows(pennon.query(f"FROM '{bucket}/{pattern}'", *flags), rows, pattern)
    named = f"{bucket}/d/p-10.csv"
    sql = f"FROM read_csv('{named}', filename = true)"
    assert_rows(pennon.query(sql, *flags), [(10, named)])
    pennon.run("import", f"{bucket}/d/**", "a.arrow", "t.lance", "--key=id", *flags)
    expected = [(2, None), (3, "New York"), (4, None), (10, None)]
    assert_rows(by_id(lance.dataset("t.lance").to_table()), expected)
    for missing in ("none.csv", "d/*.parquet"):
        pennon.refuses("sql", f"FROM '{bucket}/{missing}'", *flags, naming="no such")


def test_parquet_is_read_by_ranges(
    pennon: Pennon, s3_server: Endpoint, front: Proxy
) -> None:
    noise = np.random.default_rng(0).random((3, 100_000))
    rows = pa.table({"id": range(100_000), "a": noise[0], "b": noise[1], "c": noise[2]})
    pq.write_table(rows, "t.parquet", row_group_size=10_000, data_page_size=4096)
    url, flags = f"{upload(s3_server)}/t.parquet", front.endpoint.flags()
    found = pennon.query(f"SELECT a FROM '{url}' WHERE id = 54321", *flags)
    assert_rows(found, [(noise[0][54321],)])
    requests = front.take_requests()
    # The size, the footer, and two columns of one row group, which are neighbours.
    assert [request.method for request in requests] == ["HEAD", "GET", "GET"]
    size = Path("t.parquet").stat().st_size
    assert sum(request.received for request in requests) < size / 10
    assert_identical(pennon.query(f"FROM '{url}'", *flags), rows)

    def deny_the_last_rows(request: Request) -> Refusal | None:
        start = request.headers.get("range", "=0-").split("=")[1].split("-")[0]
        is_late = size / 2 < int(start) < size * 0.9
        return Refusal(403, "AccessDenied") if is_late else None

    front.rule = deny_the_last_rows
    pennon.refuses("import", url, "t.lance", *flags, naming="access denied")


def test_a_large_file_goes_both_ways(pennon: Pennon, s3_server: Endpoint) -> None:
    """It takes several parts to write, and its column several requests to read."""
    random = np.random.default_rng(0)
    rows = pa.table({"blob": [random.bytes(10_000) for _ in range(1800)]})
    url, flags = f"{upload(s3_server)}/t.parquet", s3_server.flags()
    pq.write_table(rows, "t.parquet")
    pennon.run("sql", f"COPY 't.parquet' TO '{url}' (COMPRESSION none)", *flags)
    assert_identical(pennon.query(f"FROM '{url}'", *flags), rows)


@pytest.mark.parametrize("how", ["copy", "output"])
def test_an_object_is_replaced_whole_or_not_at_all(
    pennon: Pennon, s3_server: Endpoint, how: str
) -> None:
    bucket = upload(s3_server)
    url = f"{bucket}/a b.csv.gz"

    def command(query: str) -> list[str]:
        words = (
            [f"COPY ({query}) TO '{url}' (FORMAT csv)"]
            if how == "copy"
            else [query, "-o", url]
        )
        return ["sql", *words, *s3_server.flags()]

    pennon.run(*command("SELECT 1 AS n"))
    pennon.run(*command("SELECT 2 AS n"))
    pennon.refuses(*command("SELECT 1 / (value - 20000) FROM range(20001)"))
    with s3_server.files().open_input_stream(url.removeprefix("s3://")) as stream:
        assert stream.read() == b"n\n2\n"
    assert keys(s3_server, bucket) == ["/a b.csv.gz"]
    url = bucket
    pennon.refuses(*command("SELECT 1"), naming="names no file")


def test_partitions(pennon: Pennon, s3_server: Endpoint, front: Proxy) -> None:
    bucket, flags = upload(s3_server), front.endpoint.flags()
    rows = "(FROM (VALUES (1, 'a/b'), (2, 'last')) t(id, k))"
    sql = f"COPY {rows} TO '{bucket}/out/' (FORMAT parquet, PARTITION_BY k)"
    denied = Refusal(403, "AccessDenied")
    front.rule = lambda request: denied if "k=last" in request.path else None
    pennon.refuses("sql", sql, *flags, naming="access denied")
    assert keys(s3_server, bucket) == []
    front.rule = lambda _: None
    pennon.run("sql", sql, *flags)
    names = ["/out/k=a%2Fb/data_0.parquet", "/out/k=last/data_0.parquet"]
    assert keys(s3_server, bucket) == names
    found = pennon.query(f"FROM '{bucket}/out/*/*.parquet'", *flags)
    assert_rows(found, [(1, "a/b"), (2, "last")])
    pennon.refuses("sql", sql, *flags, naming="not empty")
