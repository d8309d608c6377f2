"""What `keywords` and `vectors` share: timing searches, and an index's upkeep."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from statistics import mean

import numpy as np
from numpy.typing import NDArray

from bench import timing
from bench.config import BenchError, Config
from bench.files import fill_page_cache, scratch
from bench.inputs import searched
from bench.inputs.keyed import Numbers
from bench.peers import client
from bench.pennon import Pennon
from bench.process import progress
from bench.report import Report, ratio
from bench.timing import Side

PENNON = "Pennon"
FRESH, COMPACTED = "Pennon, 10% fresh", "Pennon, compacted"
COMPACT, ANEW = "Pennon, compact", "Pennon, building anew"

Figures = dict[str, float]
"""By the title of a side."""


@dataclass(frozen=True)
class Page:
    """One engine's hits for one query."""

    what: str
    engine: str
    query: int
    rows: Numbers
    """Positions in the corpus."""
    values: NDArray[np.float64]

    def require(self, holds: object, otherwise: str) -> None:
        if not holds:
            raise BenchError(
                f"wrong answer, {self.what}, query {self.query}: {otherwise}\n"
                f"  got {self.rows.tolist()}\n  with {self.values.tolist()}"
            )


@dataclass(frozen=True)
class Searches:
    """Queries on one column that know their right answers."""

    name: str
    column: str
    source: Path
    count: int
    judge: Callable[[Page], float]
    """Raises if a page is wrong, and gives the share of the best hits that it has."""


@dataclass(frozen=True)
class Contender:
    """An engine, what it searches, and how."""

    engine: str
    path: Path
    options: Mapping[str, object] = field(default_factory=dict)
    origins: Numbers | None = None
    """The row of the corpus that each key holds, if not its own."""


@dataclass(frozen=True)
class Running:
    """A contender's process, which has opened what it searches."""

    peer: client.Peer
    contender: Contender
    searches: Searches
    opening_seconds: float

    def using(self, options: Mapping[str, object]) -> "Running":
        return replace(self, contender=replace(self.contender, options=options))

    def seconds(self, start: int = 0, stop: int | None = None) -> float:
        """The mean time of a search."""
        stop = stop or self.searches.count
        options = self.contender.options
        whole = self.peer.call("search", start=start, stop=stop, options=options)
        return whole / (stop - start)

    def judged(self, start: int = 0) -> float:
        """Check the latest searches, and give their mean recall."""
        engine, origins = self.contender.engine, self.contender.origins
        what = f"{self.searches.name} by {engine}"
        recalls = []
        for query, hits in enumerate(self.peer.answer("hits")[0].to_pylist(), start):
            keys = np.array(hits["ids"], np.int64)
            rows = keys if origins is None else origins[keys]
            page = Page(what, engine, query, rows, np.array(hits["values"], np.float64))
            page.require(len(set(rows)) == len(rows), "a row comes twice")
            recalls.append(self.searches.judge(page))
        return mean(recalls)

    def recall(self) -> float:
        self.seconds()
        return self.judged()


@contextmanager
def start(
    config: Config, contender: Contender, searches: Searches, warm: bool = True
) -> Iterator[Running]:
    with client.start(config, contender.engine) as peer:
        peer.call("load_sought", source=searches.source, column=searches.column)
        opening = peer.call("open_searched", path=contender.path)
        if warm and contender.engine == "pylance":
            peer.call("load_index", column=searches.column)
        yield Running(peer, contender, searches, opening)


def recall_of(config: Config, contender: Contender, searches: Searches) -> float:
    with start(config, contender, searches) as running:
        return running.recall()


@contextmanager
def indexed_by_pennon(config: Config, base: Path, *columns: str) -> Iterator[Path]:
    """A copy of a table with Pennon's indices, which no run inherits from another."""
    with scratch(config.data, base) as dataset:
        Pennon.of(config).analyze_anew(dataset)
        with client.start(config, "python") as peer:
            for column in columns:
                progress(f"indexing {column}: Pennon")
                peer.call("index_for_search", dataset=dataset, column=column)
        yield dataset


def left_unindexed(peer: client.Peer, dataset: Path, columns: int) -> str | None:
    """What keeps Pennon's work on that many indices from counting, if anything."""
    indices = peer.answer("indexes", dataset=dataset)[0].to_pylist()
    whole = [i for i in indices if i["status"] == "used" and not i["rows_not_covered"]]
    return None if len(whole) >= columns else "rows were left out of an index"


def warm(
    config: Config, contenders: Mapping[str, Contender], searches: Searches
) -> tuple[Figures, Figures]:
    """The seconds of one search among many in a long-lived process, and the recall."""
    sides, recalls = {}, {}
    with ExitStack() as stack:
        for title, contender in contenders.items():
            progress(f"{searches.name}: {title}")
            fill_page_cache(contender.path)
            running = stack.enter_context(start(config, contender, searches))
            recalls[title] = running.recall()
            sides[title] = one_run_a_turn(running.seconds)
        return timing.in_turns(sides, timing.CLOSE_ROUNDS), recalls


def one_run_a_turn(once: Callable[[], float]) -> Side:
    """For runs that take far longer than the seconds that they report."""
    return Side(once(), lambda _: [once()])


def first(
    config: Config, contenders: Mapping[str, Contender], searches: Searches
) -> Figures:
    """The seconds of a new process's opening and first search, its imports aside."""

    def once(contender: Contender, queries: Iterator[int]) -> float:
        query = next(queries)
        with start(config, contender, searches, warm=False) as running:
            seconds = running.seconds(query, query + 1)
            running.judged(query)
            return running.opening_seconds + seconds

    progress(f"{searches.name}: fresh processes")
    fill_page_cache(*(contender.path for contender in contenders.values()))
    return timing.in_turns(
        {
            title: one_run_a_turn(partial(once, contender, count()))
            for title, contender in contenders.items()
        }
    )


def add_beside_peers(report: Report, title: str, name: str, row: Figures) -> None:
    """Record times with Pennon's ratio to each peer, whether or not it has a target."""
    report.add_times(title, {name: row})
    peers = (peer for peer in row if peer != PENNON)
    ratios = {f"Pennon ÷ {peer}": row[PENNON] / row[peer] for peer in peers}
    report.add_figures(f"{title}, as ratios", ratios)


def with_fresh_rows(
    config: Config, indexed: Path, searches: Searches
) -> tuple[Figures, Figures]:
    """As `warm`, with a tenth of the rows replaced, before `compact` and after it."""
    pennon, origins = Pennon.of(config), searched.origins(config)
    with scratch(config.data, indexed) as fresh:
        pennon.run("upsert", searched.replacements(config), fresh, "--no-maintenance")
        pennon.run("flush", fresh)
        with scratch(config.data, fresh) as compacted:
            pennon.run("compact", compacted)
            with client.start(config, "python") as peer:
                if failure := left_unindexed(peer, compacted, 1):
                    raise BenchError(f"nothing to compare with: by compact, {failure}")
            contenders = {
                FRESH: Contender("python", fresh, origins=origins),
                COMPACTED: Contender("python", compacted, origins=origins),
            }
            return warm(config, contenders, searches)


def build(
    config: Config, report: Report, name: str, kind: str, searches: Searches
) -> None:
    """Index a column, each time in a new copy of the table."""
    base, column = searched.keyed(config), searches.column
    Pennon.of(config).analyze_anew(base)
    fill_page_cache(base)
    engines: dict[str, tuple[str, dict[str, int]]] = {PENNON: ("python", {})}
    if "pylance" in config.peers:
        engines["pylance"] = ("pylance", searched.pylance_settings(config, column))
    failure = None

    def once(peer: client.Peer, settings: dict[str, int], check: bool = False) -> float:
        nonlocal failure
        with scratch(config.data, base) as dataset:
            seconds = peer.cpu_seconds(
                "index_for_search", dataset=dataset, column=column, **settings
            )
            if check:
                recall_of(config, Contender(peer.name, dataset), searches)
            if peer.name == "python":
                failure = failure or left_unindexed(peer, dataset, 1)
            return seconds

    sides = {}
    with ExitStack() as stack:
        for title, (engine, settings) in engines.items():
            progress(f"{name}: {title}")
            peer = stack.enter_context(client.start(config, engine))
            checked = once(peer, settings, check=True)
            sides[title] = Side.of(partial(once, peer, settings), checked)
        row = timing.in_turns(sides)

    title = f"Building {kind}, in CPU seconds"
    report.add_times(title, {name: row}, (PENNON, "pylance"))
    versus = ratio(row[PENNON], row.get("pylance"))
    report.add_target(f"{kind}, CPU seconds ÷ pylance", versus, "≤", 0.7, failure)


def fold(
    config: Config, report: Report, name: str, into: str, checks: Sequence[Searches]
) -> Figures:
    """Time `compact` of 1% new rows beside indexing, and give each column's recall."""
    base, new_rows = searched.all_but_new_rows(config)
    pennon, columns = Pennon.of(config), [searches.column for searches in checks]
    pennon.analyze_anew(base)
    fill_page_cache(base)
    recalls: Figures = {}
    failure = None

    def index(dataset: Path) -> float:
        each = partial(peer.call, "index_for_search", dataset=dataset)
        return sum(each(column=column) for column in columns)

    def anew() -> float:
        with scratch(config.data, base) as dataset:
            return index(dataset)

    def compact(check: Sequence[Searches] = ()) -> float:
        nonlocal failure
        with scratch(config.data, indexed) as dataset:
            # Unflushed, so that none of the indexing is done before the clock starts.
            pennon.run("upsert", new_rows, dataset, "--no-maintenance")
            seconds = peer.call("compact", dataset=dataset)
            failure = failure or left_unindexed(peer, dataset, len(columns))
            for searches in check:
                ours = Contender("python", dataset)
                recalls[searches.column] = recall_of(config, ours, searches)
            return seconds

    progress(f"{name}: Pennon")
    with client.start(config, "python") as peer, scratch(config.data, base) as indexed:
        building = Side.of(anew, index(indexed))
        sides = {COMPACT: Side.of(compact, compact(checks)), ANEW: building}
        row = timing.in_turns(sides)

    report.add_times(f"Folding 1% new rows into {into}", {name: row}, (COMPACT, ANEW))
    target = f"compact of 1% new rows into {into} ÷ building anew"
    report.add_target(target, row[COMPACT] / row[ANEW], "≤", 0.15, failure)
    return recalls
