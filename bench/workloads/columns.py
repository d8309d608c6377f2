"""Text, lists, structs and vectors, on tables that pylance wrote.

Pennon runs from Python, so that both sides give Arrow and neither prints its rows.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import geometric_mean

from bench import timing
from bench.config import PEERS, Config
from bench.files import fill_page_cache
from bench.inputs import corpus, urls
from bench.inputs.own_storage import in_duckdb
from bench.peers import client
from bench.pennon import Pennon
from bench.queries import Query
from bench.report import Report, Times, ratio
from bench.workloads import nearest

ON_CORPUS = {
    "struct_aggregate": "SELECT meta.source, count(*), sum(meta.words), avg(meta.score)"
    " FROM t GROUP BY meta.source",
    "struct_filter": "SELECT count(*), sum(id) FROM t WHERE meta.words > 50",
    "array_has": "SELECT count(*) FROM t WHERE array_has(tags, 'tag-7')",
    "unnest": "SELECT tag, count(*) FROM (SELECT unnest(tags) AS tag FROM t)"
    " GROUP BY tag",
    "text_like": "SELECT count(*) FROM t WHERE text LIKE '%memory%'",
    "text_length": "SELECT sum(length(text)) FROM t",
    "whole_rows": "SELECT * FROM t WHERE owner = 7",
}
ON_URLS = {"url_suffix": "SELECT count(*) FROM t WHERE url LIKE '%42.pdf'"}
QUERIES = (*ON_CORPUS, nearest.NAME, *ON_URLS)
USES = ("duckdb",)
OWN = PEERS["duckdb"]


def prepare(config: Config) -> None:
    if any(map(config.wants, ON_CORPUS)):
        in_duckdb(corpus.dataset(config))
    if config.wants(nearest.NAME):
        corpus.dataset(config)
    if any(map(config.wants, ON_URLS)):
        in_duckdb(urls.dataset(config))


def run(config: Config, report: Report) -> None:
    if any(map(config.wants, (*ON_CORPUS, nearest.NAME))):
        on_corpus(config, report)
    if any(map(config.wants, ON_URLS)):
        on_urls(config, report)


@contextmanager
def start_pennon(config: Config, dataset: Path) -> Iterator[client.Peer]:
    Pennon.of(config).analyze_anew(dataset)
    fill_page_cache(dataset)
    with client.start(config, "python", {"t": dataset}) as pennon:
        yield pennon


def compare(
    config: Config, pennon: client.Peer, dataset: Path, queries: Mapping[str, str]
) -> Times:
    """Time the queries beside DuckDB, to whose answers Pennon is held."""
    database = in_duckdb(dataset)
    fill_page_cache(database)
    times: Times = {}
    with client.start(config, "duckdb", {"t": database}) as duckdb:
        for name, sql in queries.items():
            expected, _ = duckdb.answer("query", sql=sql)
            query = Query.expecting(name, sql, expected, ordered=False)
            sides = {"Pennon": pennon.warm(query)}
            if "duckdb" in config.peers:
                sides[OWN] = duckdb.warm(query)
            times[name] = timing.in_turns(sides, timing.CLOSE_ROUNDS)
    return times


def on_corpus(config: Config, report: Report) -> None:
    dataset = corpus.dataset(config)
    queries = {name: sql for name, sql in ON_CORPUS.items() if config.wants(name)}
    fallbacks = {}
    with start_pennon(config, dataset) as pennon:
        for name, sql in queries.items():
            fallbacks[name] = pennon.counter("fallback_values", sql)
        if queries:
            report_corpus(report, compare(config, pennon, dataset, queries))
        if config.wants(nearest.NAME):
            fallbacks[nearest.NAME] = nearest.compare(config, report, pennon)

    report.add_figures("Values of the corpus left to the reference decoder", fallbacks)
    name = f"fallback_values over {len(fallbacks)} queries on the corpus"
    report.add_target(name, sum(fallbacks.values()), "≤", 0)


def report_corpus(report: Report, times: Times) -> None:
    rows = list(times.values())
    means = {engine: geometric_mean(row[engine] for row in rows) for engine in rows[0]}
    title = "Text, lists and structs"
    report.add_times(title, times | {"geometric mean": means}, ("Pennon", OWN))

    versus = ratio(means["Pennon"], means.get(OWN))
    subject = f"corpus, geometric mean of {len(rows)} queries"
    report.add_target(f"{subject} ÷ DuckDB on its own storage", versus, "≤", 0.8)
    ratios = (row["Pennon"] / row[OWN] for row in rows if OWN in row)
    name = "corpus, the worst query ÷ DuckDB on its own storage"
    report.add_target(name, max(ratios, default=None), "≤", 1.5)


def on_urls(config: Config, report: Report) -> None:
    dataset = urls.dataset(config)
    with start_pennon(config, dataset) as pennon:
        times = compare(config, pennon, dataset, ON_URLS)
    report.add_times("URLs that share a prefix", times, ("Pennon", OWN))
    for name, row in times.items():
        versus = ratio(row["Pennon"], row.get(OWN))
        report.add_target(f"{name} ÷ DuckDB on its own storage", versus, "≤", 1.5)
