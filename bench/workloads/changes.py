"""Changing the corpus: a new column of integers, and a stream of partial rows."""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

from bench import timing
from bench.config import BenchError, Config
from bench.files import fill_page_cache, scratch, size_of, write_arrow
from bench.inputs import searched
from bench.peers import client
from bench.pennon import Pennon
from bench.process import progress
from bench.report import Report, Times, ratio
from bench.timing import Side
from bench.workloads.indices import VERSUS, engines
from bench.workloads.upserts import BATCH_ROWS

BACKFILLS = {
    "add_from_integer": "CAST(owner * 7 + 1 AS INT)",
    "add_from_text": "CAST(length(text) AS INT)",
}
PATCH = "partial_upserts"
QUERIES = (*BACKFILLS, PATCH)
USES = ("pylance",)


def prepare(config: Config) -> None:
    searched.keyed(config)


def run(config: Config, report: Report) -> None:
    base = searched.keyed(config)
    Pennon.of(config).analyze_anew(base)
    fill_page_cache(base)
    times: Times = {}
    for name in filter(config.wants, BACKFILLS):
        times[name] = backfill(config, report, base, name)
    report.add_times("Adding a column of integers", times, VERSUS)
    if config.wants(PATCH):
        patch(config, report, base)


def backfill(config: Config, report: Report, base: Path, name: str) -> dict[str, float]:
    sql = BACKFILLS[name]
    expected = lance.dataset(base).to_table({"n": sql})
    written = {}

    def once(title: str, peer: client.Peer) -> float:
        with scratch(config.data, base) as dataset:
            seconds = peer.call("add_column", dataset=dataset, name="n", sql=sql)
            written[title] = size_of(dataset) - size_of(base)
            if lance.dataset(dataset).to_table(["n"])["n"] != expected["n"]:
                raise BenchError(f"wrong answer, {name} by {title}")
            return seconds

    sides = {}
    with ExitStack() as stack:
        for title, engine in engines(config).items():
            progress(f"{name}: {title}")
            peer = stack.enter_context(client.start(config, engine))
            sides[title] = Side.of(partial(once, title, peer))
        row = timing.in_turns(sides, timing.CLOSE_ROUNDS)

    share = 100 * written["Pennon"] / size_of(base)
    report.add_target(f"{name}, bytes written as % of the corpus", share, "<", 2)
    versus = ratio(row["Pennon"], row.get("pylance"))
    report.add_target(f"{name} ÷ pylance's add_columns", versus, "≤", 1)
    return row


def patch(config: Config, report: Report, base: Path) -> None:
    """Gives half of the rows a new owner, in random order, with upkeep running."""
    progress(f"{PATCH}: Pennon")
    pennon = Pennon.of(config)
    expected = lance.dataset(base).to_table()
    keys = np.random.default_rng(4).permutation(len(expected))[: len(expected) // 2]
    owners = expected["owner"].to_numpy().copy()
    owners[keys] = -keys
    place = expected.schema.get_field_index("owner")
    expected = expected.set_column(place, expected.field(place), pa.array(owners))
    flags = ("--partial", "--no-sync", "--batch-rows", str(BATCH_ROWS))

    def once(check: bool = False) -> float:
        with scratch(config.data, base) as dataset:
            source = dataset.with_name("patches.arrow")
            write_arrow(pa.table({"id": keys, "owner": owners[keys]}), source)
            os.sync()
            seconds = pennon.write("upsert", source, dataset, *flags)["seconds"]
            if check:
                pennon.run("compact", dataset)
                if lance.dataset(dataset).to_table().sort_by("id") != expected:
                    raise BenchError(f"wrong answer, {PATCH}")
            return seconds

    (seconds,) = timing.in_turns({"Pennon": Side.of(once, once(check=True))}).values()
    name = f"partial upserts in batches of {BATCH_ROWS:,}, rows/s"
    report.add_target(name, len(keys) / seconds, "≥", 20_000)
