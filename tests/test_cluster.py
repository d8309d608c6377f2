"""Queries on real worker processes, against the same queries in one process."""

import random
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bench.s3.server import Endpoint
from bench.workers import workers, workers_flag
from support import generated
from support.cli import Pennon
from support.oracle import assert_rows
from support.tables import ZONE

ROWS = 30 * ZONE


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory, pennon: Pennon) -> Path:
    """`t` has one large fragment and two small ones, and `odd` awkward values."""
    folder = tmp_path_factory.mktemp("cluster")
    ids = range(ROWS)
    columns = {"id": ids, "g": [i % 5 for i in ids], "s": [f"row {i}" for i in ids]}
    table = pa.table(columns)
    for part in (table[:-200], table[-200:-100], table[-100:]):
        exists = (folder / "t.lance").exists()
        lance.write_dataset(
            part, folder / "t.lance", mode="append" if exists else "create"
        )
    pennon.run("analyze", folder / "t.lance")
    generated.write(folder / "odd.lance")
    return folder


@pytest.fixture(scope="module")
def cluster(pennon: Pennon, tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    root = tmp_path_factory.getbasetemp()
    with workers(pennon.binary, 3, "--root", root, "--threads", "2") as started:
        yield workers_flag(started)


def assert_agree(
    pennon: Pennon, cluster: str, folder: Path, queries: list[str]
) -> None:
    """`--stats` would not parse beside the warning that a query was not spread."""
    script = "".join(f"{sql}; SELECT {n} AS after;" for n, sql in enumerate(queries))
    flags = ("sql", "--dir", folder, "--format", "csv", "--stats")
    alone = pennon.run(*flags, stdin=script.encode())
    spread = pennon.run(*flags, cluster, stdin=script.encode())
    results = (outcome.text.split("after\n") for outcome in (spread, alone))
    for sql, found, wanted in zip(queries, *results, strict=False):
        assert found == wanted, sql
    assert spread.text == alone.text
    assert any(
        part["rows_scanned"]
        for stats in spread.stats
        for part in stats["workers"].values()
    )


def test_operators(pennon: Pennon, cluster: str, folder: Path) -> None:
    queries = [
        "SELECT count(*), count(DISTINCT g), median(id) FROM t WHERE s LIKE '%7%'",
        "SELECT * FROM t ORDER BY id DESC LIMIT 5 OFFSET 3",
        "SELECT * FROM t WHERE g = 2 LIMIT 4 OFFSET 9000",
        "SELECT count(*) FROM (SELECT id + 1 FROM t LIMIT 50000) a, t b WHERE b.id < 3",
        "SELECT g, count(*) FROM (SELECT * FROM t ORDER BY s LIMIT 99) GROUP BY g ORDER BY g",
        "SELECT count(*), sum(b.id) FROM (SELECT * FROM t ORDER BY g, id LIMIT 7) a "
        "JOIN t b ON b.s = a.s",
        "SELECT count(*), count(t.id), count(odd.id) FROM t FULL JOIN odd ON odd.n = t.id",
        "SELECT count(*) FROM t WHERE id NOT IN (SELECT n FROM odd)",
        "SELECT count(*) FROM t WHERE id NOT IN (SELECT id FROM odd)",
        "SELECT count(*) FROM t WHERE NOT EXISTS (SELECT 1 FROM odd WHERE n = t.id)",
        "SELECT count(*) FROM t WHERE id > (SELECT avg(id) FROM t)",
        "SELECT count(*), sum(id) FROM (SELECT id FROM t UNION ALL SELECT id FROM odd "
        "UNION ALL SELECT 1)",
        "SELECT id FROM t UNION ALL SELECT a.id FROM t a JOIN t b USING (id) "
        "UNION ALL SELECT id FROM t ORDER BY 1 DESC LIMIT 4",
        "SELECT count(*) FROM (SELECT g FROM t UNION SELECT n FROM odd)",
        "SELECT sum(r) FROM (SELECT rank() OVER (PARTITION BY g ORDER BY id) r FROM t)",
        "SELECT 1 AS k, id FROM t UNION ALL SELECT 2, id + 9 FROM odd ORDER BY k DESC, id LIMIT 3",
        "SELECT count(*) FROM odd WHERE n < (SELECT g FROM t WHERE t.id = odd.id)",
        "SELECT max(r) FROM (SELECT row_number() OVER () r FROM t)",
        "SELECT g, id % 2 AS h, sum(id) FROM t GROUP BY ROLLUP (g, h) ORDER BY g, h",
        "SELECT k, count(*) FROM t JOIN (VALUES (1), (2)) v(k) ON g = k GROUP BY k ORDER BY k",
        "SELECT flag, min(x), max(x), count(DISTINCT s) FROM odd GROUP BY flag ORDER BY flag",
        "SET datafusion.execution.time_zone = '+09:00'; "
        "SELECT count(*) FROM odd WHERE to_timestamp(CAST(second AS TEXT)) < zoned",
    ]
    assert_agree(pennon, cluster, folder, queries)


def test_generated_queries(pennon: Pennon, cluster: str, folder: Path) -> None:
    rng, queries = random.Random(8), []
    exact = [name for name in generated.COLUMNS if name not in ("single", "x")]
    for _ in range(25):
        where = f"FROM odd WHERE {generated.condition(rng)}"
        key, column = rng.choices(exact, k=2)
        measures = f"count(*), max({column}), sum(price * (1 - rate)), sum(eighths * 2)"
        queries.append(f"SELECT {key}, {measures} {where} GROUP BY 1 ORDER BY 1")
        queries.append(f"SELECT * {where} ORDER BY {column} DESC, id LIMIT 3")
    # Some conditions compare types that Pennon refuses to, in one process too.
    explain = ("sql", "--dir", folder)
    valid = [q for q in queries if not pennon.attempt(*explain, q).status]
    assert len(valid) > 30
    assert_agree(pennon, cluster, folder, valid)


def test_shares_are_even_after_pruning(
    pennon: Pennon, cluster: str, folder: Path
) -> None:
    sql = f"SELECT sum(id * g) FROM t WHERE id >= {12 * ZONE}"
    answer, stats = pennon.measure(sql, "--dir", folder, cluster)
    assert_rows(answer, [(sum(i * (i % 5) for i in range(12 * ZONE, ROWS)),)])
    assert stats["rows_scanned"] == 18 * ZONE
    assert stats["zones_skipped"] == 12
    assert [part["rows_scanned"] for part in stats["workers"].values()] == [
        6 * ZONE
    ] * 3
    assert (
        "fused_aggregate"
        in pennon.run("sql", f"EXPLAIN {sql}", "--dir", folder, cluster).text
    )


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT * FROM t ORDER BY id DESC LIMIT 3",
        "SELECT max(s) FROM t JOIN (VALUES (7), (8)) v(k) ON id = k",
    ],
)
def test_dynamic_filters_work_in_each_worker(
    pennon: Pennon, cluster: str, folder: Path, sql: str
) -> None:
    answer, stats = pennon.measure(sql, "--dir", folder, cluster)
    assert answer == pennon.query(sql, "--dir", folder)
    assert sum(part["zones_skipped"] for part in stats["workers"].values()) >= 15
    analyzed = pennon.run("sql", f"EXPLAIN ANALYZE {sql}", "--dir", folder, cluster)
    assert "zones_skipped" in analyzed.text


def test_workers_see_the_fresh_tier(pennon: Pennon, cluster: str) -> None:
    pq.write_table(pa.table({"id": range(20_000), "v": [1] * 20_000}), "base.parquet")
    pennon.run("import", "base.parquet", "k.lance", "--key", "id")
    sql, expected = "SELECT count(*), sum(v) FROM 'k.lance'", (20_000, 20_000)
    for command, rows, change in (
        ("upsert", "id,v\n5,11\n20000,100\n", (1, 110)),
        ("flush", "", (0, 0)),
        ("delete", "id\n19999\n5\n", (-2, -12)),
        ("compact", "", (0, 0)),
    ):
        source = ("-", "--input-format", "csv") if rows else ()
        pennon.run(command, *source, "k.lance", stdin=rows.encode())
        expected = (expected[0] + change[0], expected[1] + change[1])
        answer, stats = pennon.measure(sql, cluster)
        assert_rows(answer, [expected], command)
        assert all(part["rows_scanned"] for part in stats["workers"].values())
    assert_rows(
        pennon.query("SELECT sum(v) FROM pennon_scan('k.lance', 1)", cluster),
        [(20_000,)],
    )


def test_errors_cross_the_network(pennon: Pennon, cluster: str, folder: Path) -> None:
    for sql, cause in (
        ("SELECT count(*) FROM odd WHERE big + 2 < 0", "overflow"),
        ("SELECT id / (id - 70000) FROM t", "zero"),
        ("SELECT count(*) FROM t WHERE id = (SELECT id FROM odd)", "more than one row"),
        ("SELECT nothing FROM t", "nothing"),
    ):
        pennon.refuses(
            "sql", sql, "--dir", folder, cluster, "-o", "out.csv", naming=cause
        )
        assert not Path("out.csv").exists()


def test_the_coordinator_does_what_workers_cannot(
    pennon: Pennon, cluster: str, folder: Path
) -> None:
    Path("few.csv").write_text("k,price\n1,2.5\n")
    sql = "SELECT count(*) FROM t JOIN 'few.csv' ON g = k"
    outcome = pennon.run("sql", sql, "--dir", folder, cluster, "--format", "arrow")
    assert_rows(outcome.table, [(ROWS // 5,)])
    assert "runs here alone" in outcome.errors
    sql = "SELECT count(*) FROM t JOIN read_csv('few.csv', header = true) ON g = k"
    assert_rows(pennon.query(sql, "--dir", folder, cluster), [(ROWS // 5,)])
    frame = "PARTITION BY g ORDER BY id RANGE BETWEEN 5 PRECEDING AND 1 PRECEDING"
    sql = f"SELECT sum(n) FROM (SELECT count(*) OVER ({frame}) n FROM t)"
    assert_rows(pennon.query(sql, "--dir", folder, cluster), [(ROWS - 5,)])
    assert (
        pennon.change(
            "COPY (SELECT * FROM t WHERE g = 1) TO 'copy.lance'",
            "--dir",
            folder,
            cluster,
        )
        == ROWS // 5
    )


@pytest.mark.parametrize(
    "call",
    [
        "count(*) FILTER (WHERE n IS NOT NULL) OVER (PARTITION BY flag)",
        "sum(id) FILTER (WHERE n > 0) OVER (PARTITION BY flag ORDER BY id ROWS 2 PRECEDING)",
        "lag(n IGNORE NULLS) OVER (PARTITION BY flag ORDER BY id)",
        "first_value(n IGNORE NULLS) OVER (PARTITION BY flag ORDER BY id ROWS 2 PRECEDING)",
        "count(DISTINCT s) OVER (PARTITION BY flag)",
        "lag(id) OVER (ORDER BY id) - lag(id) OVER (ORDER BY id DESC)",
    ],
)
def test_a_window_keeps_its_modifiers(
    pennon: Pennon, cluster: str, folder: Path, call: str
) -> None:
    sql = f"SELECT id, {call} FROM odd ORDER BY id"
    alone = pennon.query(sql, "--dir", folder)
    assert pennon.query(sql, "--dir", folder, cluster) == alone


@pytest.mark.parametrize("limit", [2**32, 2**32 + 2, 2**63 - 1])
def test_a_limit_keeps_all_its_bits(
    pennon: Pennon, cluster: str, folder: Path, limit: int
) -> None:
    for page, count in (
        (f"GROUP BY g LIMIT {limit} OFFSET 2", 3),
        (f"GROUP BY g ORDER BY g LIMIT {limit}", 5),
        (f"GROUP BY g LIMIT 3 OFFSET {limit}", 0),
    ):
        result = pennon.query(f"SELECT g FROM t {page}", "--dir", folder, cluster)
        assert result.num_rows == count, page


def test_the_token(pennon: Pennon, folder: Path) -> None:
    pennon.refuses("worker", "--listen", "0.0.0.0:0", naming="loopback token")
    with workers(pennon.binary, 2, "--root", folder, "--token", "right-one") as started:
        query = (
            "sql",
            "SELECT g, sum(id) FROM t GROUP BY g",
            "--dir",
            folder,
            workers_flag(started),
        )
        pennon.refuses(*query, naming="token")
        wrong = pennon.attempt(*query, "--token", "wrong-one")
        assert wrong.status == 1
        assert "-one" not in wrong.errors
        assert (
            len(
                pennon.after("export PENNON_TOKEN=right-one")
                .run(*query, "--format", "csv")
                .text.splitlines()
            )
            == 6
        )


def test_a_worker_reads_only_under_its_roots(pennon: Pennon, folder: Path) -> None:
    lance.write_dataset(pa.table({"id": [Decimal(4)]}), "own.lance")
    Path("link.lance").symlink_to(folder / "t.lance")
    lance.dataset(folder / "t.lance").shallow_clone("clone.lance", 1)
    with workers(pennon.binary, 1) as started:
        flag = workers_flag(started)
        answer, stats = pennon.measure("SELECT sum(id) FROM 'own.lance'", flag)
        assert_rows(answer, [(4,)])
        assert stats["workers"][started[0].url]["rows_scanned"] == 1
        for path in (
            folder / "t.lance",
            f"../{folder.name}/t.lance",
            "link.lance",
            "clone.lance",
        ):
            pennon.refuses(
                "sql", f"SELECT sum(id) FROM '{path}'", flag, naming="--root"
            )


def test_workers_read_s3(
    pennon: Pennon, folder: Path, s3_server: Endpoint, url: str
) -> None:
    storage, sql = s3_server.flags(), f"SELECT sum(g) FROM '{url}'"
    pennon.run("import", folder / "t.lance", url, *storage)
    bucket = url.rsplit("/", 1)[0]
    with workers(pennon.binary, 2, "--root", bucket, *storage) as started:
        assert_rows(pennon.query(sql, *storage, workers_flag(started)), [(2 * ROWS,)])
    with workers(pennon.binary, 1, "--root", bucket[:-1], *storage) as started:
        pennon.refuses("sql", sql, *storage, workers_flag(started), naming="--root")


@pytest.mark.parametrize(
    "address", ["https://127.0.0.1:1", "127.0.0.1:1/path", "", "a b"]
)
def test_bad_addresses(pennon: Pennon, address: str) -> None:
    pennon.refuses("sql", "SELECT 1", f"--workers={address}", naming="HOST:PORT")
