"""Keyword search from Python, beside pylance and Tantivy, and its index's upkeep."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bench.config import BenchError, Config
from bench.inputs import searched
from bench.inputs.searched import SCORE_ROUNDING
from bench.peers.pylance_engine import read_arrow
from bench.peers.searcher import HITS
from bench.report import Report, ratio
from bench.workloads import searches
from bench.workloads.searches import COMPACTED, FRESH, PENNON, Contender, Page, Searches

WARM, FIRST, REPLACED = "keywords", "keywords_first", "keywords_fresh"
BUILD, FOLD = "build_inverted", "compact_inverted"
QUERIES = (WARM, FIRST, REPLACED, BUILD, FOLD)
USES = ("pylance", "tantivy")
LEAST_AGREEMENT = 0.9
"""Tantivy rounds the lengths of passages, so a few of its hits differ."""


def prepare(config: Config) -> None:
    searched.keyword_queries(config)
    if config.wants(WARM) or config.wants(FIRST):
        peers(config)
    if config.wants(REPLACED):
        searched.replacements(config)
    if config.wants(FOLD):
        searched.all_but_new_rows(config)


def peers(config: Config) -> dict[str, Contender]:
    chosen = {}
    if "pylance" in config.peers:
        chosen["pylance"] = Contender("pylance", searched.by_pylance(config, "text"))
    if "tantivy" in config.peers:
        chosen["Tantivy"] = Contender("tantivy", searched.by_tantivy(config))
    return chosen


def queries(config: Config) -> Searches:
    """Hits may tie, so a page must have the best scores, each with a row that has it."""
    source = searched.keyword_queries(config)
    right = [
        dict(zip(row["id"], row["_score"], strict=True))
        for row in read_arrow(str(source)).to_pylist()
    ]

    def judge(page: Page) -> float:
        scores = right[page.query]
        best = list(scores.values())[:HITS]
        if page.engine != "tantivy":
            expected = f"expected the best of {dict(list(scores.items())[: 2 * HITS])}"
            own = [scores.get(row, np.nan) for row in page.rows]
            page.require(len(own) == len(best), expected)
            page.require(np.allclose(page.values, best, SCORE_ROUNDING), expected)
            page.require(np.allclose(page.values, own, SCORE_ROUNDING), expected)
        return sum(row in scores for row in page.rows) / len(best)

    return Searches(WARM, "text", source, len(right), judge)


def run(config: Config, report: Report) -> None:
    sought = queries(config)
    if any(map(config.wants, (WARM, FIRST, REPLACED))):
        base = searched.keyed(config)
        with searches.indexed_by_pennon(config, base, "text") as indexed:
            search(config, report, indexed, sought)
    if config.wants(BUILD):
        searches.build(config, report, BUILD, "INVERTED", replace(sought, name=BUILD))
    if config.wants(FOLD):
        checks = [replace(sought, name=FOLD)]
        searches.fold(config, report, FOLD, "the text index", checks)


def search(config: Config, report: Report, indexed: Path, sought: Searches) -> None:
    ours = {PENNON: Contender("python", indexed)}
    if config.wants(WARM):
        row, agreement = searches.warm(config, ours | peers(config), sought)
        if (share := agreement.get("Tantivy", 1)) < LEAST_AGREEMENT:
            raise BenchError(f"wrong answer, {WARM} by Tantivy: {share:.0%} agree")
        searches.add_beside_peers(report, "A keyword search", WARM, row)
        report.add_figures("Share of keyword hits among Lance's ten best", agreement)
        for peer, bound in (("pylance", 0.25), ("Tantivy", 2)):
            versus = ratio(row[PENNON], row.get(peer))
            report.add_target(f"keyword search ÷ {peer}", versus, "≤", bound)
    if config.wants(FIRST):
        row = searches.first(config, ours | peers(config), replace(sought, name=FIRST))
        title = "Opening and a process's first keyword search"
        searches.add_beside_peers(report, title, FIRST, row)
    if config.wants(REPLACED):
        named = replace(sought, name=REPLACED)
        row, _ = searches.with_fresh_rows(config, indexed, named)
        title = "A keyword search with 10% of the rows replaced"
        report.add_times(title, {REPLACED: row}, (FRESH, COMPACTED))
        target = "keyword search, 10% in the fresh tier ÷ after compact"
        report.add_target(target, row[FRESH] / row[COMPACTED], "≤", 2)
