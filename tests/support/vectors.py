"""Tables of vectors, and their nearest rows by NumPy."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from support.tables import keyed

Floats = NDArray[np.floating[Any]]
Hits = list[tuple[int, float]]
METRICS = ("l2", "cosine", "dot")
TOPICS = 6


def embeddings(seed: int, count: int, length: int = 16) -> Floats:
    """Like real ones, they lie near a few directions, and off the origin."""
    directions = np.random.default_rng(0).normal(size=(TOPICS, length))
    rng = np.random.default_rng([1, seed])
    near = rng.normal(0.3, 1, (count, TOPICS)) @ directions
    vectors = (near + rng.normal(0, 0.3, (count, length))) / np.sqrt(TOPICS * length)
    return vectors.astype(np.float32)


def column(vectors: Floats, nulls: NDArray[np.bool_] | None = None) -> pa.Array:
    mask = None if nulls is None else pa.array(nulls)
    length = vectors.shape[1]
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), length, mask=mask)


def points(
    keys: Iterable[int], seed: int = 0, length: int = 16, width: str = "float32"
) -> pa.Table:
    """`id`, a vector `v`, and `n`, which is below 1,000 and unrelated to either."""
    ids = pa.array(keys, "int64")
    numbers = np.random.default_rng([2, seed]).integers(1000, size=len(ids))
    vectors = column(embeddings(seed, len(ids), length).astype(width))
    # Stored as long vectors are, so that `bytes_read` counts them, and not chunks.
    alone = {"lance-encoding:structural-encoding": "fullzip"}
    field = pa.field("v", vectors.type, metadata=alone)
    return keyed(pa.table({"id": ids, "n": numbers})).append_column(field, vectors)


def queries(count: int, length: int = 16) -> Floats:
    return embeddings(10**6, count, length)


def hits(table: pa.Table) -> Hits:
    return list(
        zip(*table.select(["id", "_distance"]).to_pydict().values(), strict=True)
    )


def pages(batch: pa.Table, count: int) -> list[Hits]:
    """The hits of each vector of a batch."""
    places = batch["query_index"].to_numpy()
    return [hits(batch.filter(places == place)) for place in range(count)]


@dataclass(frozen=True)
class Exact:
    """Measures every row. One with no finite distance is no hit."""

    ids: NDArray[np.int64]
    vectors: Floats
    metric: str

    @staticmethod
    def of(rows: pa.Table, metric: str = "l2") -> "Exact":
        rows = rows.filter(rows["v"].is_valid())
        items = rows["v"].combine_chunks().flatten().to_numpy(zero_copy_only=False)
        vectors = items.astype(np.float64).reshape(-1, rows["v"].type.list_size)
        return Exact(rows["id"].to_numpy(), vectors, metric)

    def distances(self, query: Any) -> Floats:
        query = np.asarray(query, np.float64)
        with np.errstate(all="ignore"):
            if self.metric == "l2":
                return np.asarray(((self.vectors - query) ** 2).sum(axis=1))
            products = self.vectors @ query
            if self.metric == "cosine":
                products /= np.linalg.norm(self.vectors, axis=1) * np.linalg.norm(query)
            return np.asarray(1 - products)

    def ranking(self, query: Any, count: int | None = None) -> Hits:
        distances = self.distances(query)
        order = np.argsort(distances, kind="stable")
        order = order[np.isfinite(distances[order])][:count]
        return list(
            zip(self.ids[order].tolist(), distances[order].tolist(), strict=True)
        )

    def judge(self, found: Hits, query: Any, limit: int, offset: int = 0) -> float:
        """Requires a full page of true distances in order, and gives its recall."""
        best = self.ranking(query, offset + limit)[offset:]
        assert len(found) == len(dict(found)) == len(best), (found, best)
        keys, distances = [key for key, _ in found], [value for _, value in found]
        assert distances == sorted(distances)
        among = np.isin(self.ids, keys)
        true = dict(zip(self.ids[among], self.distances(query)[among], strict=True))
        assert true.keys() == set(keys), "a hit is dead, or fails the filter"
        np.testing.assert_allclose(distances, [true[k] for k in keys], 1e-5, 1e-6)
        near = [value <= best[-1][1] + 1e-6 for value in distances]
        return float(np.mean(near)) if near else 1

    def assert_page(self, found: Hits, query: Any, limit: int, offset: int = 0) -> None:
        """Rows whose distances differ by rounding alone may change places."""
        self.judge(found, query, limit, offset)
        best = [value for _, value in self.ranking(query, offset + limit)[offset:]]
        np.testing.assert_allclose([value for _, value in found], best, 1e-5, 1e-6)

    def recall(self, found: Sequence[Hits], sought: Floats, limit: int = 10) -> float:
        pairs = zip(found, sought, strict=True)
        return float(np.mean([self.judge(page, query, limit) for page, query in pairs]))

    def overlap(self, found: Sequence[Sequence[int]], sought: Floats) -> float:
        """The recall@10 of a peer, which promises neither full pages nor distances."""
        pairs = zip(found, sought, strict=True)
        shared = [len(dict(self.ranking(q, 10)).keys() & set(ids)) for ids, q in pairs]
        return float(np.mean(shared)) / 10
