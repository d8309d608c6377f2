"""Writing to the fresh tier: in batches for speed, and row by row for upkeep."""

import os
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from bench import timing
from bench.config import Config
from bench.files import fill_page_cache, scratch, size_of
from bench.inputs.keyed import Keyed, Write
from bench.model import Model
from bench.peers import client
from bench.pennon import Pennon
from bench.process import progress
from bench.report import Report, Times, ratio
from bench.timing import Side

BATCH_ROWS = 1000
INGEST_FLAGS = {
    "Pennon": ("--no-sync",),
    "Pennon, no maintenance": ("--no-sync", "--no-maintenance"),
    "Pennon with fsync": (),
}


def fsyncs_a_second(folder: Path, size: int, count: int = 200) -> float:
    """How fast the disk takes synced appends of `size` bytes."""
    block = os.urandom(size)
    os.sync()
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        start = time.perf_counter()
        for _ in range(count):
            file.write(block)
            os.fsync(file.fileno())
        return count / (time.perf_counter() - start)


def ingest(config: Config, report: Report) -> None:
    keyed, pennon = Keyed(config), Pennon.of(config)
    parts = keyed.generations()
    numbers = np.concatenate([part.numbers for part in parts])
    stream = Write("ingest", numbers, np.concatenate([part.v for part in parts]))
    source, total = keyed.source(stream), Model(keyed, parts).sum()
    fill_page_cache(keyed.base(), source)

    def by_pennon(base: Path, flags: tuple[str, ...]) -> float:
        with scratch(config.data, base) as dataset:
            os.sync()
            batching = ("--batch-rows", str(BATCH_ROWS))
            stats = pennon.write("upsert", source, dataset, *batching, *flags)
            pennon.checked({"t": dataset}, total)
            return stats["seconds"]

    def by_pylance(peer: client.Peer) -> float:
        """Up to the last acknowledgement: the closing flush is not counted."""
        with scratch(config.data, keyed.base()) as dataset:
            os.sync()
            seconds = peer.call("open_writer", dataset=dataset)
            seconds += peer.call("put", source=source, batch_rows=BATCH_ROWS)
            peer.call("close_writer")
            pennon.checked({"t": dataset}, total)
            return seconds

    sides = {}
    with scratch(config.data, keyed.base()) as analyzed, ExitStack() as stack:
        pennon.run("analyze", analyzed)
        for label, flags in INGEST_FLAGS.items():
            progress(f"ingest: {label}")
            sides[label] = Side.of(partial(by_pennon, analyzed, flags))
        if "pylance" in config.peers:
            progress("ingest: pylance")
            peer = stack.enter_context(client.start(config, "pylance"))
            sides["pylance"] = Side.of(partial(by_pylance, peer))
        row = timing.in_turns(sides)

    rates = {f"{label}, rows/s": len(numbers) / s for label, s in row.items()}
    synced = len(numbers) / BATCH_ROWS / row["Pennon with fsync"]
    rates["Pennon with fsync, batches/s"] = synced
    batch_bytes = size_of(source) * BATCH_ROWS // len(numbers)
    rates["The disk, synced appends/s"] = fsyncs_a_second(config.data, batch_bytes)
    report.add_times("Ingest", {f"{len(numbers):,} rows": row}, ("Pennon", "pylance"))
    report.add_figures(f"Ingest in batches of {BATCH_ROWS:,} rows", rates)
    speed_up = ratio(row.get("pylance"), row["Pennon"])
    report.add_target("ingest rate ÷ pylance's", speed_up, "≥", 1.5)


def trickle(config: Config, report: Report) -> None:
    """What single-row upserts with default settings leave behind."""
    progress("trickle: Pennon")
    keyed, pennon = Keyed(config), Pennon.of(config)
    write = keyed.single_rows()
    model = Model(keyed, [write])
    queries = (model.lookup(), model.sum())
    times: Times = {}
    with scratch(config.data, keyed.base()) as dataset:
        pennon.run("analyze", dataset)
        pennon.run("upsert", keyed.source(write), dataset, "--batch-rows", "1")
        with scratch(config.data, dataset) as compacted:
            pennon.run("compact", compacted)
            pennon.run("vacuum", compacted, "--older-than", "0s")
            for query in queries:
                sides = {
                    "Pennon": pennon.warm({"t": dataset}, query),
                    "Pennon after compact": pennon.warm({"t": compacted}, query),
                }
                times[query.name] = timing.in_turns(sides)
            with scratch(config.data) as rewritten:
                pennon.run("import", compacted, rewritten, "--no-sync")
                growth = size_of(compacted) / size_of(rewritten)

    after = f"after {len(write.numbers):,} single-row upserts"
    report.add_times(f"Reads {after}", times, ("Pennon", "Pennon after compact"))
    for name, row in times.items():
        versus = row["Pennon"] / row["Pennon after compact"]
        report.add_target(f"{name} {after} ÷ after compact", versus, "≤", 2)
    name = f"size {after}, compact and vacuum ÷ the same rows imported anew"
    report.add_target(name, growth, "≤", 2)
