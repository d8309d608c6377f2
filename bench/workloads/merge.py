"""Merging 1,000 rows into the keyed table. pylance's copy has an index on the key."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import lance
import numpy as np

from bench import answers, timing
from bench.config import Config
from bench.files import fill_page_cache, scratch
from bench.inputs.indexed import indexed
from bench.inputs.keyed import Keyed, Write
from bench.model import Model
from bench.peers import client
from bench.pennon import Pennon
from bench.process import progress
from bench.report import Report, Times, ratio
from bench.timing import Side

TIMES_PYLANCE = {"adjacent": 0.33, "random": 1.0}
QUERIES = tuple(TIMES_PYLANCE)
USES = ("pylance",)
SOURCE_ROWS = 1000


def writes(keyed: Keyed) -> list[Write]:
    both = (
        Write.of("adjacent", keyed.rows // 2 + np.arange(SOURCE_ROWS)),
        Write.drawn("random", SOURCE_ROWS, keyed.rows),
    )
    return [write for write in both if keyed.config.wants(write.name)]


def prepare(config: Config) -> None:
    base = Keyed(config).base()
    if "pylance" in config.peers:
        indexed(base, "id")


def run(config: Config, report: Report) -> None:
    keyed = Keyed(config)
    fill_page_cache(keyed.base())
    with scratch(config.data, keyed.base()) as analyzed:
        Pennon.of(config).run("analyze", analyzed)
        times: Times = {
            write.name: compare(keyed, report, write, analyzed)
            for write in writes(keyed)
        }
    report.add_times("Merge", times, versus=("Pennon", "pylance"))


def verify(what: str, dataset: Path, model: Model, write: Write) -> None:
    """Read a merged table back with pylance."""
    merged, totals = lance.dataset(dataset), model.totals()
    answer = merged.sql(totals.sql).table_name("t").build().to_stream_reader()
    totals.check(what, answer.read_all())
    changed = merged.to_table(filter=f"id IN ({', '.join(map(str, write.numbers))})")
    answers.check(what, changed, model.rows(write.numbers), ordered=False)


def compare(
    keyed: Keyed, report: Report, write: Write, analyzed: Path
) -> dict[str, float]:
    config, source, model = keyed.config, keyed.source(write), Model(keyed, [write])
    sides: dict[str, Side] = {}

    def add_side(engine: str, base: Path, merge: Callable[[Path], float]) -> None:
        def once(check: bool = False) -> float:
            with scratch(config.data, base) as dataset:
                os.sync()
                seconds = merge(dataset)
                if check:
                    verify(f"{write.name} merge by {engine}", dataset, model, write)
                return seconds

        progress(f"{write.name} merge: {engine}")
        sides[engine] = Side.of(once, once(check=True))

    def pennon(dataset: Path, *flags: str) -> dict[str, float]:
        return Pennon.of(config).write("merge", source, dataset, "--on", "id", *flags)

    def unsynced(dataset: Path) -> float:
        return pennon(dataset, "--no-sync")["seconds"]

    add_side("Pennon before analyze", keyed.base(), unsynced)
    add_side("Pennon", analyzed, unsynced)
    add_side("Pennon with fsync", analyzed, lambda dataset: pennon(dataset)["seconds"])
    with ExitStack() as stack:
        if "pylance" in config.peers:
            peer = stack.enter_context(client.start(config, "pylance"))
            base = indexed(keyed.base(), "id")
            fill_page_cache(base)
            add_side(
                "pylance",
                base,
                lambda dataset: peer.call("merge", source=source, dataset=dataset),
            )
        row = timing.in_turns(sides)

    versus = ratio(row["Pennon"], row.get("pylance"))
    bound = TIMES_PYLANCE[write.name]
    report.add_target(f"{write.name} merge ÷ pylance", versus, "≤", bound)
    if write.name == "adjacent":
        with scratch(config.data, analyzed) as dataset:
            share = 100 * pennon(dataset, "--no-sync")["rows_scanned"] / keyed.rows
        report.add_target("adjacent merge, % of rows scanned", share, "<", 1)
    return row
