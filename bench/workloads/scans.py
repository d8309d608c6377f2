"""Scans of TPC-H `lineitem`, as pylance writes it."""

from dataclasses import replace
from pathlib import Path

from bench import timing
from bench.config import PEERS, SQL_PEERS, Config
from bench.files import fill_page_cache, scratch
from bench.inputs.tpch import Table
from bench.pennon import Pennon, forget, stats_of
from bench.process import cores, progress
from bench.queries import Q6
from bench.report import Report, Times, ratio
from bench.workloads import lineitem

TIMES_OWN_STORAGE = {
    "q6": 1.0,
    "q1": 1.25,
    "agg": 1.0,
    "like": 0.6,
    "topk_wide": 1.0,
    "topk_clustered": 1.0,
    "point": 1.5,
    "offset": 0.5,
}
QUERIES = (*TIMES_OWN_STORAGE, "threads", "fallback", "memory")
USES = SQL_PEERS
SWEEP = (1, 2, 4, 8, 16)


def memory_tables(config: Config) -> list[Table]:
    scales = sorted({min(1.0, config.scale), config.scale})
    return [Table(config.data, scale) for scale in scales]


def prepare(config: Config) -> None:
    for table in memory_tables(config) if config.wants("memory") else []:
        table.lance()
    for peer in ("pylance", *(peer for peer in USES if peer in config.peers)):
        Table(config.data, config.scale).stored_for(peer)
    if "pylance" in config.peers and config.wants("point"):
        lineitem.stored_for(config, "pylance", "point")


def run(config: Config, report: Report) -> None:
    dataset = Table(config.data, config.scale).lance()
    forget(dataset)
    fill_page_cache(dataset)
    if config.wants("fallback"):
        count_fallbacks(config, report)
    with scratch(config.data, dataset) as plain:
        analyze_seconds = Pennon.of(config).run("analyze", dataset).seconds
        datasets = {"Pennon before analyze": plain, "Pennon": dataset}
        names = filter(config.wants, TIMES_OWN_STORAGE)
        times: Times = {name: compare(config, name, datasets) for name in names}

    report.add_times("Scans", times, versus=("Pennon", PEERS["duckdb"]))
    report.add_figures("Analyze", {"Seconds for lineitem": analyze_seconds})
    add_targets(report, times)
    if config.wants("threads"):
        sweep_threads(config, report)
    if config.wants("memory"):
        measure_memory(config, report)


def compare(config: Config, name: str, datasets: dict[str, Path]) -> dict[str, float]:
    """Time a query by the peers, and by Pennon on each of the labelled datasets."""
    pennon = Pennon.of(config)
    query = lineitem.query(config, name)
    ours = {}
    with lineitem.peer_sides(config, name, USES) as theirs:
        for label, dataset in datasets.items():
            progress(f"{name}: {label}")
            ours[label] = pennon.warm({"lineitem": dataset}, query)
            ours[f"{label}, fresh process"] = pennon.fresh({"lineitem": dataset}, query)
        return timing.in_turns(ours | theirs)


def add_targets(report: Report, times: Times) -> None:
    for name, row in times.items():
        versus = ratio(row["Pennon"], row.get(PEERS["duckdb"]))
        bound = TIMES_OWN_STORAGE[name]
        report.add_target(f"{name} ÷ DuckDB on its own storage", versus, "≤", bound)
    if "q6" in times:
        versus = ratio(times["q6"]["Pennon"], times["q6"].get(PEERS["duckdb-parquet"]))
        report.add_target("q6 ÷ DuckDB on Parquet", versus, "≤", 0.33)
    if "q1" in times:
        versus = ratio(times["q1"]["Pennon"], lineitem.fastest_lance_peer(times["q1"]))
        report.add_target("q1 ÷ the fastest Lance peer", versus, "≤", 0.5)


def count_fallbacks(config: Config, report: Report) -> None:
    """Decode each column. Runs before `analyze`, or statistics would answer."""
    progress("fallback: Pennon")
    table = Table(config.data, config.scale)
    columns = table.columns()
    statements = [f"SELECT max({column}) FROM lineitem" for column in columns]
    done = Pennon.of(config).sql({"lineitem": table.lance()}, statements)
    counts = [stats["fallback_values"] for stats in stats_of(done, len(columns))]
    by_column = {c: n for c, n in zip(columns, counts, strict=True) if n}
    report.add_figures("Values left to the reference decoder", by_column)
    name = f"fallback_values over all {len(columns)} columns"
    report.add_target(name, sum(counts), "≤", 0)


def sweep_threads(config: Config, report: Report) -> None:
    tables = {"lineitem": Table(config.data, config.scale).lance()}
    times: Times = {}
    for name in ("q6", "q1"):
        progress(f"{name}: Pennon on {SWEEP} threads")
        query = lineitem.query(config, name)
        pennons = {n: replace(Pennon.of(config), threads=n) for n in SWEEP}
        sides = {n: pennon.warm(tables, query) for n, pennon in pennons.items()}
        seconds = timing.in_turns(sides, timing.CLOSE_ROUNDS)
        times[name] = {f"Pennon, --threads {n}": s for n, s in seconds.items()}
        add_sweep_targets(report, name, seconds)
    report.add_times("Threads", times)


def add_sweep_targets(report: Report, name: str, seconds: dict[int, float]) -> None:
    speed_up = seconds[1] / seconds[2]
    report.add_target(f"{name}, speed-up from 1 to 2 threads", speed_up, "≥", 1.7)
    if past := [s for n, s in seconds.items() if n > cores()]:
        loss = max(past) / seconds[max(n for n in SWEEP if n <= cores())]
        report.add_target(f"{name}, slowdown past the core count", loss, "≤", 1.15)


def measure_memory(config: Config, report: Report) -> None:
    """The peak of a process that runs q6 four times, before or after `analyze`."""
    pennon = Pennon.of(config)
    for table in memory_tables(config):
        progress(f"memory: Pennon at scale {table.scale:g}")
        tables = {"lineitem": table.lance()}
        forget(table.lance())
        before = pennon.sql(tables, [Q6] * 4, memory=True).peak_bytes
        pennon.run("analyze", table.lance())
        after = pennon.sql(tables, [Q6] * 4, memory=True).peak_bytes
        name = f"q6 at scale {table.scale:g}, peak MB aside from mapped files"
        report.add_target(name, max(before, after) / 1e6, "<", 300)
