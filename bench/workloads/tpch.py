"""The 22 TPC-H queries on Lance datasets that pylance wrote, at scale 1 at most."""

from pathlib import Path
from statistics import geometric_mean

from bench.config import PEERS, Config
from bench.files import fill_page_cache
from bench.inputs.tpch import TABLES, Table
from bench.peers import client
from bench.pennon import Pennon, forget
from bench.process import progress
from bench.queries import TPCH_NAMES, Query, tpch_query
from bench.report import Report, Times, ratio

QUERIES = TPCH_NAMES
PEER = "duckdb-parquet"
USES = (PEER,)


def tables_of(config: Config) -> list[Table]:
    return [Table(config.data, min(1.0, config.scale), name) for name in TABLES]


def prepare(config: Config) -> None:
    for table in tables_of(config):
        table.lance()


def analyzed(config: Config) -> tuple[dict[str, Path], dict[str, Path]]:
    """The datasets and the Parquet files, by table, all in the page cache."""
    datasets = {table.name: table.lance() for table in tables_of(config)}
    files = {table.name: table.parquet() for table in tables_of(config)}
    fill_page_cache(*datasets.values(), *files.values())
    for dataset in datasets.values():
        forget(dataset)
        Pennon.of(config).run("analyze", dataset)
    return datasets, files


def run(config: Config, report: Report) -> None:
    pennon = Pennon.of(config)
    datasets, files = analyzed(config)
    times: Times = {}
    with client.start(config, PEER, files) as peer:
        for name in filter(config.wants, QUERIES):
            progress(f"{name}: Pennon")
            sql = tpch_query(name)
            expected, _ = peer.answer("query", sql=sql)
            # Several of the queries leave the order of ties open.
            query = Query.expecting(name, sql, expected, ordered=False)
            times[name] = {"Pennon": pennon.warm(datasets, query)}
            if PEER in config.peers:
                times[name][PEERS[PEER]] = peer.warm(query, "query", sql=sql)

    rows = list(times.values())
    means = {engine: geometric_mean(row[engine] for row in rows) for engine in rows[0]}
    title = f"TPC-H at scale {tables_of(config)[0].scale:g}"
    report.add_times(title, times | {"geometric mean": means}, ("Pennon", PEERS[PEER]))
    name = f"TPC-H, geometric mean of {len(rows)} queries ÷ DuckDB on Parquet"
    report.add_target(name, ratio(means["Pennon"], means.get(PEERS[PEER])), "≤", 1.0)
