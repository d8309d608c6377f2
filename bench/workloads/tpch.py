"""The 22 TPC-H queries on Lance datasets that pylance wrote, at scale 1 at most."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import geometric_mean

from bench import timing
from bench.config import PEERS, Config
from bench.files import fill_page_cache
from bench.inputs.tpch import TABLES, Table, database
from bench.peers import client
from bench.pennon import Pennon, forget
from bench.process import progress
from bench.queries import TPCH_NAMES, Query, tpch_query
from bench.report import Report, Times, ratio
from bench.timing import Side

QUERIES = TPCH_NAMES
USES = ("duckdb-parquet", "duckdb")
PARQUET, OWN = (PEERS[peer] for peer in USES)
MEAN = "geometric mean"


def tables_of(config: Config) -> list[Table]:
    return [Table(config.data, min(1.0, config.scale), name) for name in TABLES]


def prepare(config: Config) -> None:
    for table in tables_of(config):
        table.lance()
    if "duckdb" in config.peers:
        database(tables_of(config))


def analyzed(config: Config) -> dict[str, Path]:
    """The datasets by table, in the page cache."""
    datasets = {table.name: table.lance() for table in tables_of(config)}
    fill_page_cache(*datasets.values())
    for dataset in datasets.values():
        forget(dataset)
        Pennon.of(config).run("analyze", dataset)
    return datasets


def start_peer(config: Config, stack: ExitStack, peer: str) -> client.Peer:
    tables = tables_of(config)
    if peer == "duckdb":
        paths = dict.fromkeys(TABLES, database(tables))
    else:
        paths = {table.name: table.parquet() for table in tables}
    fill_page_cache(*set(paths.values()))
    return stack.enter_context(client.start(config, peer, paths))


def compare(config: Config, ours: Callable[[Query], dict[str, Side]]) -> Times:
    """Time each query by our sides and the peers, and add a row of their means."""
    times: Times = {}
    with ExitStack() as stack:
        reference = start_peer(config, stack, "duckdb-parquet")
        selected = (peer for peer in USES if peer in config.peers)
        peers = {PEERS[peer]: start_peer(config, stack, peer) for peer in selected}
        for name in filter(config.wants, QUERIES):
            progress(f"{name}: Pennon")
            sql = tpch_query(name)
            expected, _ = reference.answer("query", sql=sql)
            # Several of the queries leave the order of ties open.
            query = Query.expecting(name, sql, expected, ordered=False)
            theirs = {title: peer.warm(query) for title, peer in peers.items()}
            times[name] = timing.in_turns(ours(query) | theirs)

    rows = list(times.values())
    means = {engine: geometric_mean(row[engine] for row in rows) for engine in rows[0]}
    return times | {MEAN: means}


def run(config: Config, report: Report) -> None:
    pennon = Pennon.of(config)
    datasets = analyzed(config)
    times = compare(config, lambda query: {"Pennon": pennon.warm(datasets, query)})
    title = f"TPC-H at scale {tables_of(config)[0].scale:g}"
    report.add_times(title, times, ("Pennon", OWN))

    means = times[MEAN]
    subject = f"TPC-H, geometric mean of {len(times) - 1} queries"
    versus = ratio(means["Pennon"], means.get(PARQUET))
    report.add_target(f"{subject} ÷ DuckDB on Parquet", versus, "≤", 1.0)
    versus = ratio(means["Pennon"], means.get(OWN))
    report.add_target(f"{subject} ÷ DuckDB on its own storage", versus, "≤", 0.7)
    ratios = (row["Pennon"] / row[OWN] for row in times.values() if OWN in row)
    name = "TPC-H, the worst query ÷ DuckDB on its own storage"
    report.add_target(name, max(ratios, default=None), "≤", 1.5)
