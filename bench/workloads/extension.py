"""The scans and the TPC-H queries from DuckDB, with Pennon's extension."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from bench import timing
from bench.config import PEERS, Config
from bench.files import fill_page_cache
from bench.inputs.tpch import Table
from bench.peers import client
from bench.pennon import Pennon
from bench.queries import TPCH_NAMES, Query
from bench.report import Report, Times, ratio
from bench.timing import Side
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


@contextmanager
def both_ways(
    config: Config, tables: Mapping[str, Path]
) -> Iterator[Callable[[Query], dict[str, Side]]]:
    """Start DuckDB with and without pushdown, and give their sides for any query."""
    with (
        client.start(config, ENGINES[AUTO], tables) as auto,
        client.start(config, ENGINES[NEVER], tables) as never,
    ):
        yield lambda query: {AUTO: auto.warm(query), NEVER: never.warm(query)}


def run_scans(config: Config, report: Report, tables: Mapping[str, Path]) -> None:
    times: Times = {}
    for name in filter(config.wants, SCANS):
        with (
            both_ways(config, tables) as ours,
            lineitem.peer_sides(config, name, USES) as theirs,
        ):
            sides = ours(lineitem.query(config, name)) | theirs
            times[name] = timing.in_turns(sides, timing.CLOSE_ROUNDS)
    for name, row in times.items():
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
                rivals[n] = stack.enter_context(peer).warm(query)
            seconds = timing.in_turns(rivals, timing.CLOSE_ROUNDS)
        times[name] = {f"{AUTO}, threads = {n}": s for n, s in seconds.items()}
        scans.add_sweep_targets(report, f"{name} from DuckDB", seconds)
    report.add_times("Threads from DuckDB", times)


def run_tpch(config: Config, report: Report) -> None:
    with both_ways(config, tpch.analyzed(config)) as ours:
        times = tpch.compare(config, ours)
    title = f"TPC-H at scale {tpch.tables_of(config)[0].scale:g} from DuckDB"
    report.add_times(title, times, (AUTO, OWN))
    means = times[tpch.MEAN]
    name = f"TPC-H from DuckDB, geometric mean of {len(times) - 1} queries ÷ Parquet"
    report.add_target(name, ratio(means[AUTO], means.get(PARQUET)), "≤", 1.0)
