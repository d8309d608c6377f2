"""General SQL beside DuckDB on its own storage: TPC-H, TPC-DS and a web log."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from bench import timing
from bench.config import PEERS, BenchError, Config
from bench.files import fill_page_cache
from bench.inputs import tpcds, tpch, weblog
from bench.inputs.own_storage import in_duckdb
from bench.peers import client
from bench.pennon import Pennon
from bench.process import progress
from bench.queries import TPCH_NAMES, Query, tpch_query
from bench.report import Report, Times, ratio

LIMITED = "tpch_in_1gb"
QUERIES = (*TPCH_NAMES, LIMITED, *tpcds.NAMES, *weblog.queries(0))
USES = ("duckdb",)
OWN = PEERS["duckdb"]


@dataclass(frozen=True)
class Suite:
    title: str
    datasets: Mapping[str, Path]
    database: Path
    queries: Mapping[str, str]
    mean_bound: float
    worst_bound: float


def of_tpch(config: Config) -> Suite:
    tables = [tpch.Table(config.data, config.scale, name) for name in tpch.TABLES]
    datasets = {table.name: table.lance() for table in tables}
    queries = {name: tpch_query(name) for name in TPCH_NAMES}
    title = f"TPC-H at scale {config.scale:g}"
    return Suite(title, datasets, tpch.database(tables), queries, 0.7, 1.5)


def of_tpcds(config: Config) -> Suite:
    datasets, database = tpcds.datasets(config), tpcds.database(config)
    return Suite("TPC-DS", datasets, database, tpcds.queries(config), 0.9, 3)


def of_weblog(config: Config) -> Suite:
    dataset, queries = weblog.dataset(config), weblog.queries(weblog.rows(config))
    return Suite("A web log", {"t": dataset}, in_duckdb(dataset), queries, 0.8, 1.5)


def suites(config: Config) -> Iterator[Suite]:
    makers: Mapping[Callable[[Config], Suite], tuple[str, ...]] = {
        of_tpch: (*TPCH_NAMES, LIMITED),
        of_tpcds: tpcds.NAMES,
        of_weblog: tuple(weblog.queries(0)),
    }
    wanted = (make for make, names in makers.items() if any(map(config.wants, names)))
    return (make(config) for make in wanted)


def prepare(config: Config) -> None:
    list(suites(config))


def run(config: Config, report: Report) -> None:
    for suite in suites(config):
        for dataset in suite.datasets.values():
            Pennon.of(config).analyze_anew(dataset)
        fill_page_cache(*suite.datasets.values(), suite.database)
        with client.start(config, "duckdb", {"t": suite.database}) as duckdb:
            compare(config, report, suite, duckdb)
            if "q01" in suite.queries and config.wants(LIMITED):
                within_limit(config, report, suite, duckdb)


def expecting(suite: Suite, name: str, duckdb: client.Peer) -> Query:
    # Several of the queries leave the order of ties open.
    expected, _ = duckdb.answer("query", sql=suite.queries[name])
    return Query.expecting(name, suite.queries[name], expected, ordered=False)


def compare(config: Config, report: Report, suite: Suite, duckdb: client.Peer) -> None:
    times: Times = {}
    with client.start(config, "python", suite.datasets) as pennon:
        for name in filter(config.wants, suite.queries):
            query = expecting(suite, name, duckdb)
            sides = {"Pennon": pennon.warm(query)}
            if "duckdb" in config.peers:
                sides[OWN] = duckdb.warm(query)
            times[name] = timing.in_turns(sides)
    if not times:
        return
    rows = list(times.values())
    means = {engine: geometric_mean(row[engine] for row in rows) for engine in rows[0]}
    report.add_times(suite.title, times | {"geometric mean": means}, ("Pennon", OWN))
    name = f"{suite.title}, geometric mean of {len(rows)} queries ÷ {OWN}"
    report.add_target(
        name, ratio(means["Pennon"], means.get(OWN)), "≤", suite.mean_bound
    )
    worst = max((row["Pennon"] / row[OWN] for row in rows if OWN in row), default=None)
    name = f"{suite.title}, the worst query ÷ {OWN}"
    report.add_target(name, worst, "≤", suite.worst_bound)


def within_limit(
    config: Config, report: Report, suite: Suite, duckdb: client.Peer
) -> None:
    pennon = Pennon(config.pennon, config.threads, ("--memory-limit", "1GB"))
    seconds, failed = {}, []
    for name in suite.queries:
        progress(f"{name}: Pennon in 1 GB")
        query = expecting(suite, name, duckdb)
        try:
            seconds[name] = pennon.checked(suite.datasets, query)["seconds"]
        except BenchError as error:
            if "memory" not in str(error):
                raise
            failed.append(name)
    report.add_figures(f"{suite.title} in 1 GB, seconds in a fresh process", seconds)
    name = f"{suite.title}, queries that fail under --memory-limit 1GB"
    report.add_target(name, len(failed), "≤", 0, ", ".join(failed) or None)
