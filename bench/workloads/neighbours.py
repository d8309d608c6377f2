"""The true nearest rows to query vectors, and the peers' settings that find them."""

import json
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench import timing
from bench.config import BenchError, Config
from bench.files import cached
from bench.inputs.embeddings import Vectors
from bench.inputs.keyed import Numbers
from bench.peers.numpy_engine import read_vectors
from bench.peers.pylance_engine import read_arrow
from bench.peers.searcher import HITS
from bench.process import progress
from bench.workloads import searches
from bench.workloads.nearest import ROUNDING
from bench.workloads.searches import Contender, Page, Running, Searches

RECALL = 0.95
QUERIES_AT_ONCE = 50

Options = Mapping[str, object]


@dataclass(frozen=True)
class Neighbours:
    """Cosine distances by NumPy. Every vector has length 1."""

    vectors: Vectors
    sought: Vectors
    source: Path

    @staticmethod
    def of(dataset: Path, source: Path) -> "Neighbours":
        sought = np.array(read_arrow(str(source))["vector"].to_pylist(), np.float32)
        return Neighbours(read_vectors(str(dataset)), sought, source)

    def distances(self) -> Iterator[Vectors]:
        """From each query in turn to every row."""
        for start in range(0, len(self.sought), QUERIES_AT_ONCE):
            yield from 1 - self.sought[start : start + QUERIES_AT_ONCE] @ self.vectors.T

    def nearest(self, count: int) -> Numbers:
        """The rows that are among that many nearest to any query."""
        return np.unique([np.argpartition(d, count)[:count] for d in self.distances()])

    def searches(self, name: str, live: NDArray[np.bool_] | None = None) -> Searches:
        """A hit counts if it is no farther than the tenth nearest of the live rows."""
        among = np.ones(len(self.vectors), np.bool_) if live is None else live
        full = min(HITS, int(among.sum()))
        distances = (d if live is None else d[live] for d in self.distances())
        farthest = [
            np.partition(d, full - 1)[full - 1] if full else 0 for d in distances
        ]

        def judge(page: Page) -> float:
            page.require(among[page.rows].all(), "a row is deleted or filtered out")
            true = 1 - self.vectors[page.rows] @ self.sought[page.query]
            # The peers promise neither a full page nor exact distances.
            if page.engine == "python":
                page.require(len(true) == full, f"expected {full} hits")
                exact = np.allclose(page.values, true, 0, ROUNDING)
                page.require(exact, f"the distances are {true.tolist()}")
                page.require((np.diff(page.values) >= 0).all(), "not nearest first")
            near = int((true <= farthest[page.query] + ROUNDING).sum())
            return near / full if full else 1

        return Searches(name, "vector", self.source, len(self.sought), judge)


def with_fewest_probes(running: Running, way: Options, most: int) -> Options | None:
    """Doubles the probes until they are enough, and then bisects."""

    def enough(probes: int) -> bool:
        return running.using({**way, "nprobes": probes}).recall() >= RECALL

    low, high = 1, max(1, most // 16)
    while not enough(high):
        if high == most:
            return None
        low, high = high + 1, min(2 * high, most)
    return {**way, "nprobes": bisect_left(range(high), True, low, key=enough)}


def tuned(
    config: Config, peer: Contender, ways: Sequence[Options], most: int, on: Searches
) -> Contender:
    """The fastest of a peer's ways to search, each with just enough probes."""

    def build(path: Path) -> None:
        reaching = []
        with searches.start(config, peer, on) as running:
            for way in ways:
                progress(f"fewest probes: {peer.engine} with {way}")
                if options := with_fewest_probes(running, way, most):
                    reaching.append(options)
            if not reaching:
                raise BenchError(f"{peer.engine} never reaches a recall of {RECALL}")
            sides = (
                searches.one_run_a_turn(running.using(o).seconds) for o in reaching
            )
            seconds = timing.in_turns(dict(enumerate(sides)))
        path.write_text(json.dumps(reaching[min(seconds, key=seconds.__getitem__)]))

    name = f"{peer.path.stem}-settings-{config.threads}-threads.json"
    options = json.loads(cached(peer.path.with_name(name), build).read_text())
    return replace(peer, options=options)
