"""Importing `lineitem` from Parquet, with fsync off on both sides."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from bench import timing
from bench.config import BenchError, Config
from bench.files import fill_page_cache, scratch, size_of
from bench.inputs.tpch import Table
from bench.peers import client
from bench.pennon import Pennon, derived_folder
from bench.process import progress
from bench.queries import Query
from bench.report import Report, ratio
from bench.timing import Side
from bench.workloads import lineitem

QUERIES = ("import",)
USES = ("pylance",)


def prepare(config: Config) -> None:
    Table(config.data, config.scale).parquet()


def summary_query(config: Config, table: Table) -> Query:
    """A query that reads every value."""
    bounds = ", ".join(f"min({c}), max({c})" for c in table.columns())
    sums = "sum(l_orderkey), sum(l_extendedprice), sum(length(l_comment))"
    sql = f"SELECT count(*), {sums}, {bounds} FROM lineitem"
    expected = lineitem.reference_answer(config, {"lineitem": table.parquet()}, sql)
    return Query.expecting("import", sql, expected, ordered=True)


def run(config: Config, report: Report) -> None:
    table, pennon = Table(config.data, config.scale), Pennon.of(config)
    source, summary = table.parquet(), summary_query(config, table)
    fill_page_cache(source)
    sizes: dict[str, float] = {}

    def side(engine: str, write: Callable[[Path], float]) -> Side:
        def once(check: bool = False) -> float:
            with scratch(config.data) as dataset:
                os.sync()
                seconds = write(dataset)
                if check:
                    with client.start(config, "pylance", {"lineitem": dataset}) as peer:
                        answer, _ = peer.answer("query", sql=summary.sql)
                    summary.check(f"import by {engine}", answer)
                    sizes[f"{engine}, MB"] = size_of(dataset) / 1e6
                return seconds

        progress(f"import: {engine}")
        return Side.of(once, once(check=True))

    with scratch(config.data) as dataset:
        progress("import: Pennon's memory")
        done = pennon.run("import", source, dataset, "--no-sync", memory=True)
        if not size_of(derived_folder(dataset)):
            raise BenchError("`pennon import` wrote no zone maps")

    def by_pennon(dataset: Path) -> float:
        return pennon.write("import", source, dataset, "--no-sync")["seconds"]

    with ExitStack() as stack:
        sides = {"Pennon": side("Pennon", by_pennon)}
        if "pylance" in config.peers:
            writer = stack.enter_context(client.start(config, "pylance"))
            sides["pylance"] = side(
                "pylance",
                lambda to: writer.call("import_parquet", source=source, dataset=to),
            )
        row = timing.in_turns(sides)

    report.add_times("Import", {"lineitem": row}, versus=("Pennon", "pylance"))
    report.add_figures("Size of the imported dataset", sizes)
    versus = ratio(row["Pennon"], row.get("pylance"))
    report.add_target("import with zone maps ÷ pylance", versus, "≤", 1.0)
    name = "import, peak MB aside from mapped files"
    report.add_target(name, done.peak_bytes / 1e6, "<", 1000)
