"""The Python package: what it adds to a query, single-row upserts, and takes."""

import os
from contextlib import ExitStack
from functools import partial

from bench import timing
from bench.config import Config
from bench.files import fill_page_cache, scratch
from bench.inputs import samples
from bench.inputs.keyed import Keyed, Write
from bench.inputs.tpch import Table
from bench.model import Model
from bench.peers import client
from bench.pennon import Pennon
from bench.process import progress
from bench.report import Report, Times
from bench.timing import Side
from bench.workloads import lineitem, takes

SCANS = ("q6", "point")
QUERIES = (*SCANS, "upsert", "take")
USES = ("pylance",)
PYTHON, COMMAND = "Pennon from Python", "Pennon"
UPSERTS = 1000


def prepare(config: Config) -> None:
    if any(map(config.wants, SCANS)):
        Table(config.data, config.scale).lance()
    if config.wants("upsert"):
        Keyed(config).base()
    if config.wants("take"):
        samples.dataset(config)


def run(config: Config, report: Report) -> None:
    if any(map(config.wants, SCANS)):
        queries(config, report)
    if config.wants("upsert"):
        single_rows(config, report)
    if config.wants("take"):
        takes.run(config, report)


def queries(config: Config, report: Report) -> None:
    pennon, dataset = Pennon.of(config), Table(config.data, config.scale).lance()
    pennon.run("analyze", dataset)
    fill_page_cache(dataset)
    tables = {"lineitem": dataset}
    times: Times = {}
    for name in filter(config.wants, SCANS):
        query = lineitem.query(config, name)
        with client.start(config, "python", tables) as package:
            sides = {PYTHON: package.warm(query), COMMAND: pennon.warm(tables, query)}
            times[name] = timing.in_turns(sides, timing.CLOSE_ROUNDS)
        ours, command = times[name].values()
        allowed = max(command / 10, 0.0005)
        target = f"{name}, ms that Python adds to the command line's time"
        report.add_target(target, 1000 * (ours - command), "≤", 1000 * allowed)
    report.add_times("Queries from Python", times, (PYTHON, COMMAND))


def single_rows(config: Config, report: Report) -> None:
    """Each row is acknowledged before the next is sent."""
    keyed, pennon = Keyed(config), Pennon.of(config)
    write = Write.drawn("python-rows", UPSERTS, keyed.key_space)
    source, total = keyed.source(write), Model(keyed, [write]).sum()

    def once(peer: client.Peer, options: dict[str, bool]) -> float:
        with scratch(config.data, analyzed) as dataset:
            os.sync()
            peer.call("open_writer", None, dataset=dataset, **options)
            seconds = peer.call("put", source=source, batch_rows=1)
            peer.call("close_writer")
            pennon.checked({"t": dataset}, total)
            return seconds

    # pylance does not sync its log on a local disk.
    writers = {
        PYTHON: ("python", {"sync": False}),
        f"{PYTHON} with fsync": ("python", {"sync": True}),
    }
    if "pylance" in config.peers:
        writers["pylance"] = ("pylance", {})
    sides = {}
    with scratch(config.data, keyed.base()) as analyzed, ExitStack() as stack:
        pennon.run("analyze", analyzed)
        for label, (engine, options) in writers.items():
            progress(f"upsert: {label}")
            peer = stack.enter_context(client.start(config, engine))
            sides[label] = Side.of(partial(once, peer, options))
        seconds = timing.in_turns(sides)
    row = {label: whole / UPSERTS for label, whole in seconds.items()}
    report.add_times("A single-row upsert", {"upsert": row}, (PYTHON, "pylance"))
