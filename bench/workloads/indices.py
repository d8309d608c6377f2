"""Scalar indices: lookups from Python through those of pylance, and building one."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import lance

from bench import timing
from bench.config import BenchError, Config
from bench.files import fill_page_cache, scratch
from bench.inputs import unsorted
from bench.peers import client
from bench.pennon import Pennon
from bench.process import progress
from bench.report import Report, Times, ratio
from bench.timing import Side
from bench.workloads.lookups import KINDS, Lookups

BUILD = "build_btree"
QUERIES = (*KINDS, BUILD)
USES = ("pylance",)
VERSUS = ("Pennon", "pylance")
KEYS_A_RUN = 100


def prepare(config: Config) -> None:
    unsorted.base(config)
    if any(map(config.wants, KINDS)):
        unsorted.with_indices(config)


def run(config: Config, report: Report) -> None:
    if any(map(config.wants, KINDS)):
        look_up(config, report)
    if config.wants(BUILD):
        build(config, report)


def engines(config: Config) -> dict[str, str]:
    """The peer that runs each side, by the side's title."""
    if "pylance" in config.peers:
        return {"Pennon": "python", "pylance": "pylance"}
    return {"Pennon": "python"}


def look_up(config: Config, report: Report) -> None:
    dataset = unsorted.with_indices(config)
    Pennon.of(config).analyze_anew(dataset)
    fill_page_cache(dataset)
    warm: Times = {}
    first: Times = {}
    for name in filter(config.wants, KINDS):
        lookups = Lookups.of(config, name)
        warm[name] = warm_lookups(config, dataset, lookups)
        versus = ratio(warm[name]["Pennon"], warm[name].get("pylance"))
        report.add_target(f"lookup {name} ÷ pylance with an index", versus, "≤", 0.5)
        first[name] = first_lookups(config, dataset, lookups)
        with client.start(config, "python", {"t": dataset}) as pennon:
            scanned = pennon.counter("rows_scanned", lookups.sql, next(lookups.keys()))
        target = f"a process's first lookup {name}, rows scanned"
        report.add_target(target, scanned, "<", 50_000)
    report.add_times("A lookup with an index", warm, VERSUS)
    report.add_times("A process's first lookup with an index", first, VERSUS)


def warm_lookups(config: Config, dataset: Path, lookups: Lookups) -> dict[str, float]:
    """The seconds of one lookup among many, in a long-lived process."""
    sides = {}
    with ExitStack() as stack:
        for title, engine in engines(config).items():
            progress(f"{lookups.name}: {title}")
            peer = stack.enter_context(client.start(config, engine, {"t": dataset}))
            if engine == "pylance":
                peer.call("load_index", column=KINDS[lookups.name][0])
            once = partial(lookups.run, peer, lookups.keys(), KEYS_A_RUN)
            sides[title] = Side.of(once)
        seconds = timing.in_turns(sides, timing.CLOSE_ROUNDS)
    return {title: whole / KEYS_A_RUN for title, whole in seconds.items()}


def first_lookups(config: Config, dataset: Path, lookups: Lookups) -> dict[str, float]:
    """The seconds of a lookup in a process that has only opened the dataset."""

    def once(engine: str, keys: Iterator[int | str]) -> float:
        with client.start(config, engine, {"t": dataset}) as peer:
            return lookups.run(peer, keys, 1)

    def side(engine: str) -> Side:
        keys = lookups.keys()
        # One run a turn, since a process takes far longer to start than to look up.
        return Side(once(engine, keys), lambda _: [once(engine, keys)])

    progress(f"{lookups.name}: fresh processes")
    sides = {title: side(engine) for title, engine in engines(config).items()}
    return timing.in_turns(sides)


def verify(config: Config, what: str, dataset: Path, lookups: Lookups) -> None:
    """pylance must choose the new index, and find the right rows through it."""
    condition = lookups.condition.replace("?", repr(next(lookups.keys())))
    plan = lance.dataset(dataset).scanner(filter=condition).explain_plan()
    if "ScalarIndexQuery" not in plan:
        raise BenchError(f"wrong answer, {what}: pylance uses no index:\n{plan}")
    with client.start(config, "pylance", {"t": dataset}) as reader:
        lookups.run(reader, lookups.keys(), KEYS_A_RUN)


def build(config: Config, report: Report) -> None:
    """Index the strings, each time in a new copy of the table."""
    base = unsorted.base(config)
    Pennon.of(config).analyze_anew(base)
    fill_page_cache(base)
    lookups = Lookups.of(config, "by_string")

    def once(peer: client.Peer, check: bool = False) -> float:
        with scratch(config.data, base) as dataset:
            seconds = peer.cpu_seconds("create_btree", dataset=dataset, column="name")
            if check:
                verify(config, f"{BUILD} by {peer.name}", dataset, lookups)
            return seconds

    sides = {}
    with ExitStack() as stack:
        for title, engine in engines(config).items():
            progress(f"{BUILD}: {title}")
            peer = stack.enter_context(client.start(config, engine))
            sides[title] = Side.of(partial(once, peer), once(peer, check=True))
        row = timing.in_turns(sides)

    report.add_times("Building an index, in CPU seconds", {BUILD: row}, VERSUS)
    versus = ratio(row["Pennon"], row.get("pylance"))
    report.add_target("BTREE on strings, CPU seconds ÷ pylance", versus, "≤", 0.7)
