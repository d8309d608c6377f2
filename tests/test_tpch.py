"""The 22 TPC-H queries at scale 0.01, against DuckDB."""

import subprocess
import sysconfig
from pathlib import Path

import lance
import pyarrow.parquet as pq
import pytest

from bench.workers import workers, workers_flag
from support.cli import ALL_OFF, Pennon
from support.duck import Duck
from support.oracle import Oracle, assert_rows


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory, pennon: Pennon) -> Path:
    """Every table as Parquet, and as Lance with zone maps."""
    folder = tmp_path_factory.mktemp("tpch")
    generator = Path(sysconfig.get_path("scripts"), "tpchgen-cli")
    subprocess.run([generator, "parquet", "-s", "0.01", "-o", folder], check=True)
    for source in folder.glob("*.parquet"):
        dataset = source.with_suffix(".lance")
        lance.write_dataset(pq.read_table(source), dataset, max_rows_per_file=25_000)
        pennon.run("analyze", dataset)
    return folder


@pytest.mark.parametrize("number", range(1, 23))
def test_query(pennon: Pennon, oracle: Oracle, folder: Path, number: int) -> None:
    sql = (Path(__file__).parent / "tpch" / f"q{number:02}.sql").read_text()
    for source in folder.glob("*.parquet"):
        if source.stem in sql:
            oracle.load(source.stem, pq.read_table(source))
    expected = oracle.query(sql)
    for settings, threads in (("", 3), (ALL_OFF, 1)):
        # The space keeps the query's opening comment from looking like an option.
        answer = pennon.query(
            f" {settings}{sql}", "--dir", folder, "--threads", threads
        )
        assert_rows(answer, expected, settings)


def test_queries_on_three_workers(pennon: Pennon, folder: Path) -> None:
    with workers(pennon.binary, 3, "--root", folder, "--threads", "2") as started:
        for number in range(1, 23):
            sql = (
                " " + (Path(__file__).parent / "tpch" / f"q{number:02}.sql").read_text()
            )
            answer, stats = pennon.measure(sql, "--dir", folder, workers_flag(started))
            assert_rows(answer, pennon.query(sql, "--dir", folder), sql)
            assert any(part["rows_scanned"] for part in stats["workers"].values())


def test_queries_from_duckdb(duck: Duck, folder: Path) -> None:
    for dataset in folder.glob("*.lance"):
        duck.twin(dataset.stem, dataset)
    for number in range(1, 23):
        sql = (Path(__file__).parent / "tpch" / f"q{number:02}.sql").read_text()
        duck.assert_agrees(sql)


def test_lineitem_needs_no_reference_decoder(pennon: Pennon, folder: Path) -> None:
    answer, stats = pennon.measure("SELECT * FROM lineitem", "--dir", folder)
    assert answer.num_rows == stats["rows_scanned"] == 60_175
    assert stats["fallback_values"] == 0
