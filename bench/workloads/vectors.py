"""Vector search from Python, beside pylance and Faiss, and its index's upkeep.

Pennon runs at its defaults. The peers are tuned on the very queries that are timed.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import lance
import numpy as np

from bench.config import Config
from bench.files import scratch
from bench.inputs import corpus, searched
from bench.peers import client
from bench.report import Grid, Report, ratio
from bench.workloads import keywords, searches
from bench.workloads.neighbours import RECALL, Neighbours, Options, tuned
from bench.workloads.recall import curves
from bench.workloads.searches import COMPACTED, FRESH, PENNON, Contender, Searches

WARM, FIRST, REPLACED = "vectors", "vectors_first", "vectors_fresh"
FILTERED, DELETED, WIDER = "vectors_filtered", "vectors_deleted", "vectors_wider"
BUILD, FOLD = "build_ivf_rq", "compact_both"
CURVES = "vectors_recall"
QUERIES = (WARM, FIRST, CURVES, REPLACED, FILTERED, DELETED, WIDER, BUILD, FOLD)
USES = ("pylance", "faiss")

PYLANCE_WAYS: tuple[Options, ...] = (
    {},
    {"refine_factor": 2},
    {"quantized_refine_factor": 10},
    {"approx_mode": "fast", "refine_factor": 5},
)
FAISS_REFINE_FACTORS = (3, 5, 10, 20, 40)
PASSING_OWNERS = (100, 10, 1)
NEAREST_DELETED = 100
ROWS_A_DELETING_QUERY = 2000
"""Limits the queries whose neighbours are deleted, so that 95% of the rows stay."""


def prepare(config: Config) -> None:
    searched.keyed(config)
    searched.vector_queries(config)
    if any(map(config.wants, (WARM, FIRST, CURVES))):
        peers(config, neighbours(config).searches(WARM))
    if config.wants(REPLACED):
        searched.replacements(config)
    if config.wants(WIDER):
        searched.wider(config)
    if config.wants(FOLD):
        searched.all_but_new_rows(config)
        searched.keyword_queries(config)


def neighbours(config: Config) -> Neighbours:
    return Neighbours.of(corpus.dataset(config), searched.vector_queries(config))


def peers(config: Config, sought: Searches) -> dict[str, Contender]:
    chosen = {}
    if "pylance" in config.peers:
        peer = Contender("pylance", searched.by_pylance(config, "vector"))
        most = searched.partitions(config, searched.PYLANCE_PARTITIONS)
        chosen["pylance"] = tuned(config, peer, PYLANCE_WAYS, most, sought)
    if "faiss" in config.peers:
        peer = Contender("faiss", searched.by_faiss(config))
        most = searched.partitions(config, searched.FAISS_PARTITIONS)
        ways = [
            {"refine_factor": factor, "threads": threads}
            for factor in FAISS_REFINE_FACTORS
            for threads in {1, config.threads}
        ]
        chosen["Faiss"] = tuned(config, peer, ways, most, sought)
    return chosen


def run(config: Config, report: Report) -> None:
    truth = neighbours(config)
    sought = truth.searches(WARM)
    recalls: Grid = {}
    if any(map(config.wants, (WARM, FIRST, CURVES, REPLACED, FILTERED, DELETED))):
        base = searched.keyed(config)
        with searches.indexed_by_pennon(config, base, "vector") as indexed:
            search(config, report, indexed, sought)
            if config.wants(FILTERED):
                recalls |= filtered(config, indexed, truth)
            if config.wants(DELETED):
                recalls["nearest hundred deleted"] = deleted(config, indexed, truth)
    if config.wants(WIDER):
        recalls["a second corpus, of 768 floats"] = wider(config)
    report.add_grid("Pennon's vector search at its default", recalls)
    for case, row in recalls.items():
        add_recall(report, case, row["recall@10"])
    if config.wants(BUILD):
        searches.build(config, report, BUILD, "IVF_RQ", replace(sought, name=BUILD))
    if config.wants(FOLD):
        checks = [replace(s, name=FOLD) for s in (keywords.queries(config), sought)]
        after = searches.fold(config, report, FOLD, "both indices", checks)
        add_recall(report, "after compact of 1% new rows", after["vector"])


def add_recall(report: Report, case: str, recall: float) -> None:
    report.add_target(f"vector search, recall@10, {case}", recall, "≥", RECALL)


def shortfall(recall: float) -> str | None:
    """Speed at a lower recall than the peers' meets no target."""
    return None if recall >= RECALL else f"at a recall of only {recall:.3f}"


def described(title: str, options: Options) -> str:
    settings = ", ".join(f"{name}={value}" for name, value in options.items())
    return f"{title} ({settings or 'its default'})"


def search(config: Config, report: Report, indexed: Path, sought: Searches) -> None:
    ours = {PENNON: Contender("python", indexed)}
    if config.wants(WARM):
        beside_peers(config, report, ours | peers(config, sought), sought)
    if config.wants(FIRST):
        everyone = ours | peers(config, sought)
        row = searches.first(config, everyone, replace(sought, name=FIRST))
        title = "Opening and a process's first vector search"
        searches.add_beside_peers(report, title, FIRST, row)
    if config.wants(CURVES):
        everyone = ours | peers(config, sought)
        swept = curves(config, everyone, replace(sought, name=CURVES))
        report.add_curves("Recall against the time of a vector search", swept)
    if config.wants(REPLACED):
        named = replace(sought, name=REPLACED)
        row, recalls = searches.with_fresh_rows(config, indexed, named)
        title = "A vector search with 10% of the rows replaced"
        report.add_times(title, {REPLACED: row}, (FRESH, COMPACTED))
        target = "vector search, 10% in the fresh tier ÷ after compact"
        versus = row[FRESH] / row[COMPACTED]
        report.add_target(target, versus, "≤", 2, shortfall(recalls[FRESH]))
        add_recall(report, "10% in the fresh tier", recalls[FRESH])
        add_recall(report, "10% replaced and compacted", recalls[COMPACTED])


def beside_peers(
    config: Config, report: Report, everyone: Mapping[str, Contender], sought: Searches
) -> None:
    row, recalls = searches.warm(config, everyone, sought)
    searches.add_beside_peers(report, "A vector search", WARM, row)
    figures = {described(t, everyone[t].options): r for t, r in recalls.items()}
    report.add_figures("Recall@10 of those vector searches", figures)
    add_recall(report, "at the default", recalls[PENNON])
    for peer, bound in (("pylance", 0.2), ("Faiss", 2)):
        versus, failure = ratio(row[PENNON], row.get(peer)), shortfall(recalls[PENNON])
        report.add_target(f"vector search ÷ {peer}", versus, "≤", bound, failure)


def measure(config: Config, ours: Contender, sought: Searches) -> dict[str, float]:
    with searches.start(config, ours, sought) as running:
        return {"recall@10": running.recall(), "ms": 1000 * running.seconds()}


def filtered(config: Config, indexed: Path, truth: Neighbours) -> Grid:
    owners = lance.dataset(corpus.dataset(config)).to_table(["owner"])["owner"]
    grid = {}
    for passing in PASSING_OWNERS:
        ours = Contender("python", indexed, {"where": f"owner < {passing}"})
        sought = truth.searches(FILTERED, owners.to_numpy() < passing)
        case = f"a filter that passes {100 * passing / corpus.OWNERS:g}%"
        grid[case] = measure(config, ours, sought)
    return grid


def deleted(config: Config, indexed: Path, truth: Neighbours) -> dict[str, float]:
    """Delete through the fresh tier, so that the index still holds the rows."""
    queries = max(1, len(truth.vectors) // ROWS_A_DELETING_QUERY)
    truth = replace(truth, sought=truth.sought[:queries])
    gone = truth.nearest(NEAREST_DELETED)
    live = np.isin(np.arange(len(truth.vectors)), gone, invert=True)
    with scratch(config.data, indexed) as dataset:
        with client.start(config, "python") as peer:
            peer.call("delete", dataset=dataset, keys=gone.tolist())
        ours = Contender("python", dataset)
        return measure(config, ours, truth.searches(DELETED, live))


def wider(config: Config) -> dict[str, float]:
    base, source = searched.wider(config)
    sought = Neighbours.of(base, source).searches(WIDER)
    with searches.indexed_by_pennon(config, base, "vector") as indexed:
        return measure(config, Contender("python", indexed), sought)
