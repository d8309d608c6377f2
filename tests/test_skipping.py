"""The counters prove that a query costs what it returns, not what the table holds."""

from collections.abc import Callable
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pytest

from support.cli import Pennon, Stats
from support.datasets import files
from support.oracle import Oracle, assert_identical, assert_rows
from support.tables import ZONE

ZONES = 64
ROWS = ZONES * ZONE
IDS = np.arange(ROWS)
TABLES = {
    "big": pa.table(
        {
            "id": IDS,
            "rank": np.random.default_rng(1).permutation(ROWS),
            "label": [f"zone {i // ZONE:02}" for i in range(ROWS)],
            "late": pa.array(IDS, mask=IDS < ZONE),
        }
    ),
    "small": pa.table({"id": range(200_000, 200_100)}),
    "spread": pa.table({"id": range(200_000, 201_000)}),  # Too many for an IN list.
}
Measure = Callable[..., Stats]


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory, pennon: Pennon) -> Path:
    folder = tmp_path_factory.mktemp("skipping")
    for name, table in TABLES.items():
        path = folder / f"{name}.lance"
        lance.write_dataset(table, path, max_rows_per_file=ROWS // 4)
        pennon.run("analyze", path)
    return folder


@pytest.fixture
def measure(pennon: Pennon, oracle: Oracle, folder: Path) -> Measure:
    """Checks a query's answer on one thread, and returns its counters."""
    for name, table in TABLES.items():
        oracle.load(name, table)

    def run(sql: str, off: str = "") -> Stats:
        setting = f"SET pennon.{off} = false;" if off else ""
        answer, stats = pennon.measure(setting + sql, "--dir", folder, "--threads", 1)
        assert_rows(answer, oracle.query(sql), setting + sql)
        return stats

    return run


def test_a_lookup(measure: Measure) -> None:
    sql = "SELECT * FROM big WHERE id = 100000"
    stats = measure(sql)
    assert (stats["zones_skipped"], stats["sources_opened"]) == (ZONES - 1, 1)
    assert 0 < stats["rows_scanned"] <= ZONE
    unpruned = measure(sql, off="pruning")
    assert (unpruned["zones_skipped"], unpruned["rows_scanned"]) == (0, ROWS)


@pytest.mark.parametrize(
    ("condition", "zones"),
    [
        ("id < 0", 0),
        ("id BETWEEN 4095 AND 4096", 2),
        ("id IN (1, 2, 100000, 200000, 999999)", 3),
        ("id < 10 OR id > 262000", 2),
        ("NOT (id >= 10)", 1),
        ("id < 9000 AND rank > 5", 3),
        ("late IS NULL", 1),
        ("label LIKE 'zone 1%'", 10),
    ],
)
def test_conditions(measure: Measure, condition: str, zones: int) -> None:
    stats = measure(f"SELECT sum(rank) FROM big WHERE {condition}")
    assert stats["zones_skipped"] == ZONES - zones
    assert stats["rows_scanned"] <= zones * ZONE


def test_answers_from_statistics_alone(measure: Measure) -> None:
    assert measure("SELECT min(id), max(rank), count(late) FROM big")["bytes_read"] == 0
    assert measure(f"SELECT count(*) FROM big WHERE id >= {ZONE}")["bytes_read"] == 0


@pytest.mark.parametrize("direction", ["ASC", "DESC"])
def test_top_k(measure: Measure, direction: str) -> None:
    sql = f"SELECT id, rank FROM big ORDER BY id {direction} LIMIT 10"
    assert measure(sql)["rows_scanned"] <= ROWS // 8
    assert measure(sql, off="dynamic_filters")["rows_scanned"] >= ROWS


@pytest.mark.parametrize(
    "join", ["big JOIN small", "small JOIN big", "big JOIN spread"]
)
def test_a_join(measure: Measure, join: str) -> None:
    sql = f"SELECT count(*), sum(rank) FROM {join} USING (id)"
    assert measure(sql)["rows_scanned"] <= 3 * ZONE
    assert measure(sql, off="dynamic_filters")["rows_scanned"] >= ROWS


def test_explain_shows_a_dynamic_filter_on_the_scan(
    pennon: Pennon, folder: Path
) -> None:
    sql = "EXPLAIN SELECT id FROM big ORDER BY id LIMIT 1"
    plan = pennon.query(sql, "--dir", folder)["plan"][-1].as_py()
    assert "dynamic" in plan.lower()


def test_limit_and_offset(measure: Measure) -> None:
    sql = "SELECT * FROM big LIMIT 10 OFFSET 250000"
    stats = measure(sql)
    assert stats["rows_scanned"] <= ZONE
    assert stats["sources_opened"] == 1
    assert measure(sql, off="limit_pushdown")["rows_scanned"] > 250_000
    filtered = measure("SELECT * FROM big WHERE rank % 2 = 0 LIMIT 10 OFFSET 10")
    assert filtered["rows_scanned"] <= ROWS // 4


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("condition", ["true", "rank % 3 = 0"])
def test_pages_add_up_to_the_whole(
    pennon: Pennon, condition: str, threads: int
) -> None:
    table = TABLES["big"].select(["id", "rank"]).slice(0, 50_000)
    dataset = lance.write_dataset(table, "t.lance", max_rows_per_file=15_000)
    dataset.delete("rank % 5 = 0 OR id BETWEEN 14000 AND 20000")
    whole = dataset.to_table(filter=condition)
    size = whole.num_rows // 3 + 1
    sql = f"SELECT * FROM 't.lance' WHERE {condition} LIMIT {size} OFFSET "
    pages = [pennon.query(f"{sql}{n * size}", "--threads", threads) for n in range(4)]
    assert_identical(pa.concat_tables(pages), whole)


@pytest.mark.parametrize("threads", [1, 3])
def test_one_fragment_uses_every_thread(pennon: Pennon, threads: int) -> None:
    count = 1_000_000
    lance.write_dataset(pa.table({"id": np.arange(count)}), "t.lance")
    answer, stats = pennon.measure(
        "SELECT sum(id) FROM 't.lance'", "--threads", threads
    )
    assert_rows(answer, [(sum(range(count)),)])
    assert stats["partitions"] == threads


@pytest.mark.parametrize(
    "clause", ["ORDER BY rank", "WHERE id > 5 ORDER BY abs(rank - 100000) DESC, id"]
)
def test_top_k_fetches_wide_columns_last(
    pennon: Pennon, oracle: Oracle, clause: str
) -> None:
    narrow = TABLES["big"].select(["id", "rank"]).slice(0, 2 * ZONE)
    floats = np.random.default_rng(1).random(narrow.num_rows * 768, np.float32)
    table = narrow.append_column("v", pa.FixedSizeListArray.from_arrays(floats, 768))
    lance.write_dataset(table, "t.lance", max_rows_per_file=ZONE)
    oracle.load("t", narrow)
    sql = f"SELECT * FROM t {clause} LIMIT 10"
    answer, stats = pennon.measure(sql, "--dir", ".")
    assert_identical(answer, table.take(oracle.query(sql)["id"]))
    size = sum(file.stat().st_size for file in files("t.lance/data"))
    assert stats["bytes_read"] < size / 100


def test_nearest_vectors_fetch_other_columns_last(pennon: Pennon) -> None:
    rng = np.random.default_rng(1)
    points = rng.random((ZONE, 2), np.float32)
    vectors = pa.FixedSizeListArray.from_arrays(points.ravel(), 2)
    table = pa.table({"v": vectors, "image": [rng.bytes(2000) for _ in points]})
    lance.write_dataset(table, "t.lance")
    sql = "SELECT * FROM 't.lance' ORDER BY array_distance(v, [0.5, 0.5]) LIMIT 5"
    answer, stats = pennon.measure(sql)
    nearest = np.linalg.norm(points - 0.5, axis=1).argsort()[:5]
    assert_identical(answer, table.take(nearest))
    assert stats["bytes_read"] < table.nbytes / 20
