"""Reading through the fresh tier. Writing to it is in `upserts`."""

from pathlib import Path
from typing import NamedTuple

from bench.config import Config
from bench.files import fill_page_cache, scratch
from bench.inputs.keyed import Keyed
from bench.inputs.tiers import NO_FLUSH, TIERS, Tier
from bench.model import PAGE_ROWS, Model
from bench.peers import client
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
            for name in ("lookup", "lookup_base")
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
    pennon, tables = Pennon.of(config), {"t": dataset}
    reads = reads_of(Model(tier.keyed(config), tier.writes(config)))
    queries = {read.query.name: read.query for read in reads}
    times: Times = {name: {} for name in queries}

    def time_pennon(label: str) -> None:
        for name, query in queries.items():
            progress(f"{name}: {label}")
            times[name][label] = pennon.warm(tables, query)
            times[name][f"{label}, fresh process"] = pennon.fresh(tables, query)

    fill_page_cache(dataset)
    if tier == TIERS["pylance"] and "page_early" in queries:
        stats = pennon.checked(tables, queries["page_early"])
        for counter, bound in (("sources_opened", 2), ("rows_scanned", 60_000)):
            name = f"page_early, tier {tier.title}, before analyze: {counter}"
            report.add_target(name, stats[counter], "≤", bound)
    theirs = time_pylance(config, tier, dataset, reads)
    time_pennon("Pennon before analyze")
    pennon.run("analyze", dataset)
    time_pennon("Pennon")
    pennon.run("compact", dataset)
    for name, query in queries.items():
        times[name]["Pennon after compact"] = pennon.warm(tables, query)
    for name, seconds in theirs.items():
        times[name]["pylance"] = seconds

    report.add_times(f"The fresh tier, {tier.title}", times, ("Pennon", "pylance"))
    if not (tier.string_keys or tier.log_tail):
        add_targets(report, tier, times)


def time_pylance(
    config: Config, tier: Tier, dataset: Path, reads: list[Read]
) -> dict[str, float]:
    if "pylance" not in config.peers:
        return {}
    # Replaying the log claims the shard, so pylance gets a copy of its own.
    with (
        scratch(config.data, dataset) as copy,
        client.start(config, "pylance", {"t": copy}) as peer,
    ):
        if tier.log_tail:
            peer.call("open_writer", None, dataset=copy, **NO_FLUSH)
        return {r.query.name: peer.warm(r.query, r.method, **r.args) for r in reads}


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
