"""The scans and the TPC-H queries from DuckDB, with Pennon's extension."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

from bench import timing
from bench.config import PEERS, Config
from bench.files import fill_page_cache
from bench.inputs.tpch import Table
from bench.peers import client
from bench.pennon import Pennon
from bench.queries import TPCH_NAMES, Query, tpch_query
from bench.report import Report, Times, ratio
from bench.workloads import lineitem, scans, tpch

SCANS = tuple(scans.TIMES_OWN_STORAGE)
QUERIES = (*SCANS, "threads", *TPCH_NAMES)
USES = ("official", "duckdb-parquet", "duckdb")
AUTO, NEVER = "DuckDB + Pennon", "DuckDB + Pennon, never"
ENGINES = {AUTO: "pennon-auto", NEVER: "pennon-never"}
OFFICIAL, PARQUET, OWN = (PEERS[peer] for peer in USES)


def wants_scans(config: Config) -> bool:
    return any(map(config.wants, (*SCANS, "threads")))


def prepare(config: Config) -> None:
    if wants_scans(config):
        for peer in ("pylance", *(peer for peer in USES if peer in config.peers)):
            Table(config.data, config.scale).stored_for(peer)
    if any(map(config.wants, TPCH_NAMES)):
        tpch.prepare(config)


def run(config: Config, report: Report) -> None:
    if wants_scans(config):
        dataset = Table(config.data, config.scale).lance()
        Pennon.of(config).run("analyze", dataset)
        fill_page_cache(dataset)
        if config.wants("threads"):
            sweep_threads(config, report, {"lineitem": dataset})
        run_scans(config, report, {"lineitem": dataset})
    if any(map(config.wants, TPCH_NAMES)):
        run_tpch(config, report)


def both_ways(
    config: Config, tables: Mapping[str, Path], query: Query
) -> dict[str, float]:
    with (
        client.start(config, ENGINES[AUTO], tables) as auto,
        client.start(config, ENGINES[NEVER], tables) as never,
    ):
        return timing.in_turns({AUTO: auto.turn(query), NEVER: never.turn(query)})


def run_scans(config: Config, report: Report, tables: Mapping[str, Path]) -> None:
    times: Times = {
        name: both_ways(config, tables, lineitem.query(config, name))
        for name in filter(config.wants, SCANS)
    }
    for name, row in times.items():
        for peer in (peer for peer in USES if peer in config.peers):
            row[PEERS[peer]] = lineitem.peer_seconds(config, peer, name)
        subject = f"{name} from DuckDB"
        if name in ("q6", "q1", "agg"):
            versus, bound = (
                ratio(row[AUTO], row.get(OWN)),
                scans.TIMES_OWN_STORAGE[name],
            )
            report.add_target(f"{subject} ÷ its own storage", versus, "≤", bound)
        if name != "offset":
            gain = ratio(row.get(OFFICIAL), row[AUTO])
            title = f"{subject}, speed-up over the official extension"
            report.add_target(title, gain, "≥", 2.5 if name == "like" else 5)
        report.add_target(f"{subject}, auto ÷ never", row[AUTO] / row[NEVER], "≤", 1.1)
    report.add_times("Scans from DuckDB", times, versus=(AUTO, OWN))


def sweep_threads(config: Config, report: Report, tables: Mapping[str, Path]) -> None:
    times: Times = {}
    for name in ("q6", "q1"):
        query, rivals = lineitem.query(config, name), {}
        with ExitStack() as stack:
            for n in scans.SWEEP:
                peer = client.start(replace(config, threads=n), ENGINES[AUTO], tables)
                rivals[n] = stack.enter_context(peer).turn(query)
            seconds = timing.in_turns(rivals)
        times[name] = {f"{AUTO}, threads = {n}": s for n, s in seconds.items()}
        scans.add_sweep_targets(report, f"{name} from DuckDB", seconds)
    report.add_times("Threads from DuckDB", times)


def run_tpch(config: Config, report: Report) -> None:
    datasets, files = tpch.analyzed(config)
    times: Times = {}
    with client.start(config, tpch.PEER, files) as peer:
        for name in filter(config.wants, TPCH_NAMES):
            sql = tpch_query(name)
            expected, _ = peer.answer("query", sql=sql)
            query = Query.expecting(name, sql, expected, ordered=False)
            times[name] = both_ways(config, datasets, query)
            if tpch.PEER in config.peers:
                times[name][PARQUET] = peer.warm(query, "query", sql=sql)

    rows = list(times.values())
    means = {engine: geometric_mean(row[engine] for row in rows) for engine in rows[0]}
    title = f"TPC-H at scale {tpch.tables_of(config)[0].scale:g} from DuckDB"
    report.add_times(title, times | {"geometric mean": means}, (AUTO, PARQUET))
    name = f"TPC-H from DuckDB, geometric mean of {len(rows)} queries ÷ Parquet"
    report.add_target(name, ratio(means[AUTO], means.get(PARQUET)), "≤", 1.0)
