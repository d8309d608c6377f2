"""The exact ten nearest passages to one that the corpus lacks, beside NumPy."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np
import pyarrow as pa

from bench import timing
from bench.config import BenchError, Config
from bench.inputs import corpus
from bench.inputs.embeddings import Vectors
from bench.peers import client
from bench.peers.numpy_engine import read_vectors
from bench.process import progress
from bench.queries import Query
from bench.report import Report
from bench.timing import Side

NAME = "nearest"
HITS, SEARCHES = 10, 8
SQL = f"SELECT id FROM t ORDER BY array_distance(vector, ?) LIMIT {HITS}"
ROUNDING = 1e-5
"""Distances this close are a tie, since engines sum in different orders."""

Search = tuple[Query, dict[str, object]]
"""A query, and the arguments with which one engine answers it."""


def query_for(vectors: Vectors, sought: list[float]) -> Query:
    """Passages may tie, so an answer is judged by its distances and not its ids."""
    distances = np.linalg.norm(vectors - np.array(sought, np.float32), axis=1)
    least = np.sort(distances)[:HITS]

    def check(what: str, answer: pa.Table) -> None:
        ids = answer["id"].to_pylist()
        complete = len(ids) == len(set(ids)) == HITS
        if not complete or not np.allclose(distances[ids], least, 0, ROUNDING):
            raise BenchError(f"wrong answer, {what}: {distances[ids]}, not {least}")

    return Query(NAME, SQL, check)


def queries_for(dataset: Path, sought: Sequence[list[float]]) -> list[Query]:
    vectors = read_vectors(str(dataset))
    return [query_for(vectors, vector) for vector in sought]


def side(peer: client.Peer, method: str, searches: Sequence[Search]) -> Side:
    """Check every search, and give runs that each make the next one."""
    for query, arguments in searches:
        answer, seconds = peer.answer(method, **arguments)
        query.check(f"{NAME} by {peer.name}", answer)
    upcoming = cycle(arguments for _, arguments in searches)
    return Side.of(lambda: peer.call(method, None, **next(upcoming)), seconds)


def compare(config: Config, report: Report, pennon: client.Peer) -> float:
    """Time the search by a Pennon that has the corpus, and give its `fallback_values`."""
    progress(f"{NAME}: Pennon and NumPy")
    dataset = corpus.dataset(config)
    sought = corpus.left_out(config)["vector"][:SEARCHES].to_pylist()
    pairs = list(zip(queries_for(dataset, sought), sought, strict=True))
    ours: list[Search] = [(q, {"sql": SQL, "params": [v]}) for q, v in pairs]
    theirs: list[Search] = [(q, {"vector": v, "count": HITS}) for q, v in pairs]
    fallbacks = pennon.counter("fallback_values", SQL, sought[0])
    with client.start(config, "numpy", {"t": dataset}) as numpy:
        sides = {
            "Pennon": side(pennon, "query", ours),
            "NumPy": side(numpy, "nearest", theirs),
        }
        row = timing.in_turns(sides, timing.CLOSE_ROUNDS)

    report.add_times("Exact ten nearest", {NAME: row}, ("Pennon", "NumPy"))
    versus = row["Pennon"] / row["NumPy"]
    report.add_target("exact ten nearest ÷ NumPy in memory", versus, "≤", 2.5)
    return fallbacks
