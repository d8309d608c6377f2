"""Fresh processes that read from S3, with a delay added to each request.

Pennon's time is that of its whole process. pylance's leaves out Python's start and its
imports, and pylance is told the names of the generations.
"""

from collections.abc import Callable, Iterator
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
from bench.workloads import lineitem

SCANS = ("q6", "topk_wide")
PAGE = "page_early"
QUERIES = (*SCANS, PAGE)
USES = ("pylance",)
DELAY = 0.02
BEFORE = "Pennon before analyze"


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

    def pennon(self, results: Results, label: str, query: Query) -> Callable[[], float]:
        """Check the answer and count the requests, and give one timed run."""
        progress(f"{query.name} on S3: {label}")
        pennon = replace(Pennon.of(self.config), flags=self.front.endpoint.flags())
        self.front.take_requests()
        pennon.checked({self.name: self.url}, query)
        results.count(query, label, self.front)
        return lambda: pennon.sql({self.name: self.url}, [query.sql]).seconds

    def compare(
        self, results: Results, label: str, query: Query, **call: object
    ) -> None:
        """Time Pennon and, if given its call, pylance by turns."""

        def once() -> float:
            with client.start(self.config, "pylance", {self.name: self.local}) as peer:
                self.front.take_requests()
                options = self.front.endpoint.options
                answer, seconds = peer.answer(
                    "remote", url=self.url, options=options, **call
                )
            query.check(f"{query.name} by pylance", answer)
            return seconds

        rivals = {label: self.pennon(results, label, query)}
        if call and "pylance" in self.config.peers:
            once()
            results.count(query, "pylance", self.front)
            rivals["pylance"] = once
        results.seconds.setdefault(query.name, {}).update(timing.in_turns(rivals))

    def analyze(self) -> None:
        Pennon.of(self.config).run("analyze", self.url, *self.front.behind.flags())


@contextmanager
def upload(config: Config, server: Endpoint, name: str, path: Path) -> Iterator[Copy]:
    with scratch(config.data, path) as local, proxy(server, DELAY) as front:
        forget(local)
        url = server.upload(local, f"bench/{name}.lance")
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


def scan(config: Config, server: Endpoint, results: Results) -> None:
    queries = [lineitem.query(config, name) for name in SCANS if config.wants(name)]
    path = Table(config.data, config.scale).lance()
    with upload(config, server, "lineitem", path) as copy:
        for query in queries:
            copy.compare(results, BEFORE, query)
        copy.analyze()
        for query in queries:
            copy.compare(results, "Pennon", query, method_name="query", sql=query.sql)


def page(config: Config, server: Endpoint, results: Results) -> None:
    tier, offset = TIERS["pylance"], 1000
    query = Model(tier.keyed(config), tier.writes(config)).page(PAGE, offset)
    with upload(config, server, "t", tier.starting_point(config)) as copy:
        copy.compare(
            results,
            BEFORE,
            query,
            method_name="tier_page",
            limit=PAGE_ROWS,
            offset=offset,
        )
        copy.analyze()
        copy.compare(results, "Pennon", query)
