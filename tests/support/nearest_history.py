"""Seeded changes by both tools, with vector searches checked after each of them."""

import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from support import search_history
from support.vectors import METRICS, Exact, column, embeddings, hits, pages, points

THEIR_KINDS = [
    *[("IVF_RQ", {})] * 3,
    ("IVF_RQ", {"num_bits": 1}),
    ("IVF_FLAT", {}),
    ("IVF_SQ", {}),
    ("IVF_PQ", {"num_sub_vectors": 8, "max_iters": 3}),
    ("IVF_HNSW_SQ", {"ef_construction": 20}),
]
FILTERS = {
    None: pc.scalar(True),
    "n < 80": pc.field("n") < 80,
    "n = 7": pc.field("n") == 7,
    "id >= 100": pc.field("id") >= 100,
}


class History(search_history.History):
    """The same steps, on a column of vectors."""

    # A batch then has enough rows to get codes of its own.
    COLUMN, ROWS = "v", 3600

    kind: str | None = None
    metric = "l2"

    def new_rows(self, keys: list[int] | range) -> pa.Table:
        seed = self.rng.randrange(10**6)
        vectors = embeddings(seed, len(keys))
        draws = np.random.default_rng(seed).integers(100, size=(2, len(keys)))
        vectors[draws[0] == 0] = np.nan
        vectors[draws[0] == 1] = embeddings(0, 1)
        rows = points(keys).set_column(1, "n", pa.array(draws[1]))
        return rows.set_column(2, "v", column(vectors, draws[0] == 2))

    def first_rows(self) -> pa.Table:
        return self.new_rows(range(self.rows))

    def batch(self, keys: list[int] | None = None) -> pa.Table:
        return self.new_rows(self.keys() if keys is None else keys)

    def new_value(self) -> str:
        return str(embeddings(self.rng.randrange(10**6), 1)[0].tolist())

    def compact(self) -> None:
        self.table.compact()
        for index in self.table.indexes():
            assert index.status == "used", index
            assert self.kind != "IVF_RQ" or not index.rows_not_covered, index
        assert self.table.check().problems == []

    def create_index(self, column: str = "") -> None:
        self.kind, self.metric = "IVF_RQ", self.rng.choice(METRICS)
        bits, partitions = self.rng.choice([1, 5]), self.rng.choice([1, 12, 40])
        options = {
            "metric": self.metric,
            "num_bits": bits,
            "num_partitions": partitions,
        }
        self.table.create_index("v", replace=True, **options)
        self.indices["v"] = options

    def drop_index(self) -> None:
        if self.indices.pop("v", None) is not None:
            self.table.drop_index("v_idx")
        self.kind, self.metric = None, "l2"

    def their_index(self, column: str = "") -> None:
        self.kind, options = self.rng.choice(THEIR_KINDS)
        self.metric = self.rng.choice(METRICS)
        self.indices["v"] = {"index_type": self.kind, "metric": self.metric, **options}
        self.theirs().create_index(
            "v", num_partitions=8, replace=True, **self.indices["v"]
        )

    def verify(self) -> None:
        live = self.table.scan().to_arrow()
        sought = embeddings(self.rng.randrange(10**6), 3)
        for where in (None, self.rng.choice(list(FILTERS)[1:])):
            exact = Exact.of(live.filter(FILTERS[where]), self.metric)
            options = {"where": where, "columns": "id"}
            limit, offset = self.rng.choice([(10, 0), (1, 0), (20, 30)])

            self.session.sql("SET pennon.probes = 65536")
            result = self.table.search(
                vector=sought[0], limit=limit, offset=offset, **options
            )
            exact.assert_page(hits(result.to_arrow()), sought[0], limit, offset)
            self.counts["exact pages"] += 1
            self.counts["exact pages from an index"] += bool(
                result.stats.index_searches
            )

            self.session.sql("SET pennon.probes = 0")
            found = pages(self.table.search(vector=sought, **options).to_arrow(), 3)
            recall = exact.recall(found, sought)
            assert recall >= 0.7, f"a recall of {recall} where {where}"
            self.counts["default hits"] += 30
            self.counts["default hits that were best"] += round(30 * recall)
        if self.taken[-1] in ("compact", "create_index") and self.kind == "IVF_RQ":
            self.verify_their_search()

    def verify_their_search(self) -> None:
        """pylance finds each of the nearest rows of the base once."""
        dataset = self.theirs()
        dataset.validate()
        (query,) = embeddings(self.rng.randrange(10**6), 1)
        nearest = {"column": "v", "q": query, "k": 10, "metric": self.metric}
        thorough = {**nearest, "nprobes": 1000, "refine_factor": 1000}
        found = dataset.to_table(["id", "_distance"], nearest=thorough)
        Exact.of(dataset.to_table(), self.metric).assert_page(hits(found), query, 10)
        self.counts["searches by pylance"] += 1


if __name__ == "__main__":
    sys.exit(search_history.main(History, __spec__.name))
