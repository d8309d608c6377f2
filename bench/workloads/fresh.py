"""Reading through the fresh tier. Writing to it is in `upserts`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from bench import timing
from bench.config import Config
from bench.files import fill_page_cache, scratch
from bench.inputs.keyed import Keyed
from bench.inputs.tiers import NO_FLUSH, TIERS, Tier
from bench.model import PAGE_ROWS, Model
from bench.peers import client
from bench.peers.pylance_engine import create_index
from bench.pennon import Pennon
from bench.process import progress
from bench.queries import Query
from bench.report import Report, Times, ratio
from bench.workloads import upserts

TIMES_PYLANCE = {
    "page_early": 0.1,
    "page_deep": 0.001,
    "lookup": 0.05,
    "lookup_base": 0.05,
}
LOOKUPS = ("lookup", "lookup_base")
READS = ("sum", *TIMES_PYLANCE)
QUERIES = (*READS, "ingest", "trickle")
USES = ("pylance",)


class Read(NamedTuple):
    """A query, and the call that asks the same of pylance's `LsmScanner`."""

    query: Query
    method: str
    args: dict[str, object]


def reads_of(model: Model) -> list[Read]:
    offsets = {"page_early": 1000, "page_deep": model.keyed.rows // 2}
    reads = [
        Read(model.sum(), "tier_sum", {"column": "v"}),
        *(
            Read(model.page(name, at), "tier_page", {"limit": PAGE_ROWS, "offset": at})
            for name, at in offsets.items()
        ),
        *(
            Read(
                model.lookup(name),
                "tier_filter",
                {"predicate": model.lookup_predicate(name)},
            )
            for name in LOOKUPS
        ),
    ]
    return [read for read in reads if model.keyed.config.wants(read.query.name)]


def selected_tiers(config: Config) -> list[Tier]:
    return [TIERS[n] for n in config.tiers] if any(map(config.wants, READS)) else []


def prepare(config: Config) -> None:
    Keyed(config).base()
    for tier in selected_tiers(config):
        tier.starting_point(config)


def run(config: Config, report: Report) -> None:
    for tier in selected_tiers(config):
        progress(f"the fresh tier, {tier.title}")
        with tier.copy(config) as dataset:
            read_tier(config, report, tier, dataset)
    if config.wants("ingest"):
        upserts.ingest(config, report)
    if config.wants("trickle"):
        upserts.trickle(config, report)


def read_tier(config: Config, report: Report, tier: Tier, dataset: Path) -> None:
    pennon = Pennon.of(config)
    reads = reads_of(Model(tier.keyed(config), tier.writes(config)))
    queries = {read.query.name: read.query for read in reads}
    fill_page_cache(dataset)
    if tier == TIERS["pylance"] and "page_early" in queries:
        stats = pennon.checked({"t": dataset}, queries["page_early"])
        for counter, bound in (("sources_opened", 2), ("rows_scanned", 60_000)):
            name = f"page_early, tier {tier.title}, before analyze: {counter}"
            report.add_target(name, stats[counter], "≤", bound)

    times: Times = {}
    with (
        scratch(config.data, dataset) as analyzed,
        scratch(config.data, dataset) as compacted,
        pylance_on(config, tier, dataset) as peer,
    ):
        pennon.run("analyze", analyzed)
        pennon.run("analyze", compacted)
        pennon.run("compact", compacted)
        copies = {"Pennon before analyze": dataset, "Pennon": analyzed}
        for query, method, args in reads:
            progress(f"{query.name}: Pennon")
            sides = {}
            for label, copy in copies.items():
                sides[label] = pennon.warm({"t": copy}, query)
                sides[f"{label}, fresh process"] = pennon.fresh({"t": copy}, query)
            sides["Pennon after compact"] = pennon.warm({"t": compacted}, query)
            if peer:
                sides["pylance"] = peer.side(query, method, **args)
            times[query.name] = timing.in_turns(sides)

    report.add_times(f"The fresh tier, {tier.title}", times, ("Pennon", "pylance"))
    if not (tier.string_keys or tier.log_tail):
        add_targets(report, tier, times)


@contextmanager
def pylance_on(
    config: Config, tier: Tier, dataset: Path
) -> Iterator[client.Peer | None]:
    """pylance, if selected, on a copy of its own: it adds an index and claims the shard."""
    if "pylance" not in config.peers:
        yield None
        return
    with scratch(config.data, dataset) as copy:
        if any(map(config.wants, LOOKUPS)):
            create_index(copy, "id")
        with client.start(config, "pylance", {"t": copy}) as peer:
            if tier.log_tail:
                peer.call("open_writer", None, dataset=copy, **NO_FLUSH)
            yield peer


def add_targets(report: Report, tier: Tier, times: Times) -> None:
    for name, row in times.items():
        what = f"{name}, tier {tier.title}"
        if name == "sum":
            versus = ratio(row["Pennon"], row["Pennon after compact"])
            report.add_target(f"{what} ÷ after compact", versus, "≤", 2)
            cold = row["Pennon before analyze, fresh process"]
            versus = ratio(cold, row.get("pylance"))
            report.add_target(f"{what}, fresh process ÷ pylance", versus, "≤", 0.01)
        else:
            versus = ratio(row["Pennon"], row.get("pylance"))
            report.add_target(f"{what} ÷ pylance", versus, "≤", TIMES_PYLANCE[name])
