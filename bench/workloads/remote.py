"""Fresh processes that read from S3, with a delay added to each request.

Pennon's time is that of its whole process. pylance's leaves out Python's start and its
imports, and pylance is told the names of the generations.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench import timing
from bench.config import Config
from bench.files import scratch
from bench.inputs.tiers import TIERS
from bench.inputs.tpch import Table
from bench.model import PAGE_ROWS, Model
from bench.peers import client
from bench.pennon import Pennon, forget
from bench.process import progress
from bench.queries import Query
from bench.report import Report, Times, ratio
from bench.s3.proxy import Proxy, proxy
from bench.s3.server import Endpoint, minio
from bench.timing import Side
from bench.workloads import lineitem

SCANS = ("q6", "topk_wide")
PAGE = "page_early"
QUERIES = (*SCANS, PAGE)
USES = ("pylance",)
DELAY = 0.02
BEFORE = "Pennon before analyze"
ANALYZED = "bench/analyzed"


@dataclass
class Results:
    seconds: Times = field(default_factory=dict)
    requests: Times = field(default_factory=dict)

    def count(self, query: Query, engine: str, front: Proxy) -> None:
        self.requests.setdefault(query.name, {})[engine] = len(front.take_requests())


@dataclass(frozen=True)
class Copy:
    """A dataset on the server, and the local one that it was made from."""

    config: Config
    front: Proxy
    name: str
    url: str
    local: Path

    def pennon(self, results: Results, label: str, query: Query) -> Side:
        """Check the answer and count the requests, and give further runs."""
        progress(f"{query.name} on S3: {label}")
        pennon = replace(Pennon.of(self.config), flags=self.front.endpoint.flags())
        tables = {self.name: self.url}
        self.front.take_requests()
        stats = pennon.checked(tables, query)
        results.count(query, label, self.front)
        return Side.of(
            lambda: pennon.sql(tables, [query.sql]).seconds, stats["seconds"]
        )

    def pylance(self, results: Results, query: Query, **call: object) -> Side:
        """The same for the call that asks the query of pylance."""

        def once() -> float:
            with client.start(self.config, "pylance", {self.name: self.local}) as peer:
                self.front.take_requests()
                options = self.front.endpoint.options
                answer, seconds = peer.answer(
                    "remote", url=self.url, options=options, **call
                )
            query.check(f"{query.name} by pylance", answer)
            return seconds

        side = Side.of(once)
        results.count(query, "pylance", self.front)
        return side

    def analyze(self) -> None:
        Pennon.of(self.config).run("analyze", self.url, *self.front.behind.flags())


@contextmanager
def upload(
    config: Config, server: Endpoint, name: str, path: Path, folder: str = "bench"
) -> Iterator[Copy]:
    with scratch(config.data, path) as local, proxy(server, DELAY) as front:
        forget(local)
        url = server.upload(local, f"{folder}/{name}.lance")
        yield Copy(config, front, name, url, local)


def at_scale_1(config: Config) -> Config:
    return replace(config, scale=min(1.0, config.scale))


def prepare(config: Config) -> None:
    if any(map(config.wants, SCANS)):
        Table(config.data, at_scale_1(config).scale).lance()
    if config.wants(PAGE):
        TIERS["pylance"].starting_point(config)


def run(config: Config, report: Report) -> None:
    results = Results()
    if config.minio.is_file():
        with minio(config.minio, config.data) as server:
            if any(map(config.wants, SCANS)):
                scan(at_scale_1(config), server, results)
            if config.wants(PAGE):
                page(config, server, results)
    else:
        progress(f"S3 is not measured, since {config.minio} is missing")

    title = f"S3 with {DELAY * 1000:g} ms added to each request, in a fresh process"
    report.add_times(title, results.seconds, ("Pennon", "pylance"))
    counts = results.requests.items()
    figures = {f"{name}, {e}": n for name, row in counts for e, n in row.items()}
    report.add_figures("Requests to S3", figures)

    def versus(figures: Times, name: str, engine: str) -> float | None:
        row = figures.get(name, {})
        return ratio(row.get(engine), row.get("pylance"))

    for name in filter(config.wants, SCANS):
        measured = versus(results.seconds, name, "Pennon")
        report.add_target(f"{name} on S3 at scale 1 ÷ pylance", measured, "≤", 0.5)
    for what, rows in (("time", results.seconds), ("requests", results.requests)):
        if config.wants(PAGE):
            name = f"{PAGE} on S3, before analyze: {what} ÷ pylance"
            report.add_target(name, versus(rows, PAGE, BEFORE), "<", 1)


def compare(
    results: Results, plain: Copy, analyzed: Copy, query: Query, **call: object
) -> None:
    sides = {
        BEFORE: plain.pennon(results, BEFORE, query),
        "Pennon": analyzed.pennon(results, "Pennon", query),
    }
    if "pylance" in plain.config.peers:
        sides["pylance"] = plain.pylance(results, query, **call)
    results.seconds[query.name] = timing.in_turns(sides, timing.CLOSE_ROUNDS)


def scan(config: Config, server: Endpoint, results: Results) -> None:
    queries = [lineitem.query(config, name) for name in SCANS if config.wants(name)]
    path = Table(config.data, config.scale).lance()
    with (
        upload(config, server, "lineitem", path) as plain,
        upload(config, server, "lineitem", path, ANALYZED) as analyzed,
    ):
        analyzed.analyze()
        for query in queries:
            compare(results, plain, analyzed, query, method_name="query", sql=query.sql)


def page(config: Config, server: Endpoint, results: Results) -> None:
    tier, offset = TIERS["pylance"], 1000
    query = Model(tier.keyed(config), tier.writes(config)).page(PAGE, offset)
    call = {"method_name": "tier_page", "limit": PAGE_ROWS, "offset": offset}
    path = tier.starting_point(config)
    with (
        upload(config, server, "t", path) as plain,
        upload(config, server, "t", path, ANALYZED) as analyzed,
    ):
        analyzed.analyze()
        compare(results, plain, analyzed, query, **call)
