"""Seeded changes by both tools, with searches checked after each of them."""

import argparse
import itertools
import random
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from datetime import timedelta
from pathlib import Path

import lance
import pennon
import pyarrow as pa

from support.bm25 import Model, Options, assert_scores, hits, ids
from support.texts import documents, marked_words, phrase, plain_words, some_text

TEXTS = ("text", "title")
OUR_OPTIONS = [{}, {"with_position": True}, {"stem": False, "ascii_folding": False}]
THEIR_OPTIONS = [
    *OUR_OPTIONS,
    {"format_version": 1},
    {"format_version": 1, "with_position": True},
    {"block_size": 256},
    {"block_size": 256, "with_position": True},
]
FILTERS = {
    "n < 50": lambda row: row["n"] < 50,
    "n = 7": lambda row: row["n"] == 7,
    "id % 3 = 0": lambda row: row["id"] % 3 == 0,
    "id < 40 AND title IS NOT NULL": lambda r: r["id"] < 40 and r["title"] is not None,
}
STEPS = {
    **{"upsert": 6, "delete": 3, "merge": 2, "update": 2, "flush": 3, "compact": 3},
    **{"vacuum": 1, "create_index": 2, "drop_index": 0.5, "new_process": 1},
    **{"their_append": 2, "their_delete": 2, "their_update": 1, "their_merge": 1},
    **{"their_rewrite": 1, "their_compact": 2, "their_index": 1, "their_optimize": 2},
}


class History:
    """Odd seeds have stable row ids."""

    COLUMN, ROWS = "text", 300

    def __init__(self, folder: Path, seed: int, rows: int) -> None:
        self.rng = random.Random(seed)
        self.path, self.copy = str(folder / "t.lance"), str(folder / "copy.lance")
        self.rows = rows
        self.has_stable_ids = seed % 2 == 1
        self.indices: dict[str, Options] = {}
        self.counts: Counter[str] = Counter()
        self.taken: list[str] = []
        lance.write_dataset(
            self.first_rows(),
            self.path,
            max_rows_per_file=rows // 2,
            enable_stable_row_ids=self.has_stable_ids,
        )
        self.new_process()
        self.rng.choice([self.create_index, self.their_index])(self.COLUMN)

    def play(self, steps: int) -> None:
        for step in self.rng.choices(list(STEPS), list(STEPS.values()), k=steps):
            self.take(step)

    def take(self, step: str) -> None:
        self.taken.append(step)
        try:
            # An index that is passed over gives right answers, and a warning.
            with warnings.catch_warnings(action="error", category=UserWarning):
                getattr(self, step)()
                self.verify()
        except Exception as error:
            error.add_note(f"After {' '.join(self.taken)}, with {self.indices}")
            raise
        self.counts["steps"] += 1

    def keys(self) -> list[int]:
        count = self.rng.choice([1, 5, self.rows // 20, self.rows // 3])
        return self.rng.sample(range(self.rows * 5 // 4), count)

    def first_rows(self) -> pa.Table:
        return documents(self.rng, range(self.rows))

    def batch(self, keys: list[int] | None = None) -> pa.Table:
        # Stored maxima mislead most when the mean length has moved.
        length = self.rng.choice([1, 8, 8, 30])
        return documents(self.rng, self.keys() if keys is None else keys, length)

    def condition(self) -> str:
        start = self.rng.randrange(self.rows)
        run = f"id >= {start} AND id < {start + self.rows // 4}"
        return self.rng.choice([run, f"n = {start % 100}", f"id % 7 = {start % 7}"])

    def new_value(self) -> str:
        return "'" + (some_text(self.rng, 5) or "") + "'"

    def new_process(self) -> None:
        """A session shares no cache with another."""
        self.session = pennon.Session(sync=False, threads=self.rng.choice([1, 3]))
        self.table = self.session.open(self.path)

    def upsert(self) -> None:
        self.table.upsert(self.batch())

    def delete(self) -> None:
        self.table.delete(self.keys())

    def merge(self) -> None:
        self.table.merge(self.batch())

    def update(self) -> None:
        change = self.rng.choice([f"{self.COLUMN} = {self.new_value()}", "n = 99 - n"])
        self.session.sql(f"UPDATE '{self.path}' SET {change} WHERE {self.condition()}")

    def flush(self) -> None:
        self.table.flush()

    def compact(self) -> None:
        self.table.compact()
        for index in self.table.indexes():
            assert (index.status, index.rows_not_covered) == ("used", 0), index
        assert self.table.check().problems == []

    def vacuum(self) -> None:
        self.table.vacuum(timedelta(0))

    def create_index(self, column: str = "") -> None:
        column = column or self.rng.choice(TEXTS)
        self.indices[column] = self.rng.choice(OUR_OPTIONS)
        self.table.create_index(
            column, "inverted", replace=True, **self.indices[column]
        )

    def drop_index(self) -> None:
        column = self.rng.choice(TEXTS)
        if self.indices.pop(column, None) is not None:
            self.table.drop_index(f"{column}_idx")

    def theirs(self) -> lance.LanceDataset:
        return lance.dataset(self.path)

    def their_keys(self, are_stored: bool) -> list[int]:
        stored = set(ids(self.theirs().to_table(["id"])))
        return [key for key in self.keys() if (key in stored) == are_stored]

    def their_append(self) -> None:
        if keys := self.their_keys(are_stored=False):
            self.theirs().insert(self.batch(keys))

    def their_delete(self) -> None:
        self.theirs().delete(self.condition())

    def their_update(self) -> None:
        self.theirs().update({self.COLUMN: self.new_value()}, self.condition())

    def their_merge(self) -> None:
        merge = self.theirs().merge_insert("id").when_matched_update_all()
        merge.when_not_matched_insert_all().execute(self.batch())

    def their_rewrite(self) -> None:
        """Gives the indexed column of one fragment a new file."""
        dataset = self.theirs()
        fragment = self.rng.choice(dataset.get_fragments())
        keys = ids(fragment.to_table(columns=["id"]))[::3]
        source = self.batch(keys).select(["id", self.COLUMN])
        updated, fields = fragment.update_columns(source, left_on="id")
        operation = lance.LanceOperation.Update(
            updated_fragments=[updated], fields_modified=fields
        )
        lance.LanceDataset.commit(self.path, operation, read_version=dataset.version)

    def their_compact(self) -> None:
        dataset = self.theirs()
        names = {index.name for index in dataset.describe_indices()}
        # pylance refuses to defer it with stable row ids, and to stop once it has begun.
        may_defer = self.rng.random() < 0.5 and not self.has_stable_ids
        dataset.optimize.compact_files(
            target_rows_per_fragment=self.rows,
            defer_index_remap=may_defer or "__lance_frag_reuse" in names,
        )

    def their_index(self, column: str = "") -> None:
        column = column or self.rng.choice(TEXTS)
        self.indices[column] = self.rng.choice(THEIR_OPTIONS)
        self.theirs().create_scalar_index(column, "INVERTED", **self.indices[column])

    def their_optimize(self) -> None:
        merged = self.rng.choice([0, 10])
        self.theirs().optimize.optimize_indices(num_indices_to_merge=merged)

    def verify(self) -> None:
        live = self.table.scan().to_arrow()
        model = Model(live, **{name: self.indices.get(name, {}) for name in TEXTS})
        texts = live["text"].to_pylist()
        rows = live.select(["id", "n", "title"]).to_pylist()
        rng = self.rng
        for words in (plain_words(rng), phrase(rng, texts), marked_words(rng, texts)):
            names = rng.choice([["text"], ["text"], list(TEXTS)])
            self.verify_pages(model, words, names, None, None)
            where = rng.choice(list(FILTERS))
            passing = {row["id"] for row in rows if FILTERS[where](row)}
            self.verify_pages(model, words, names, where, passing)
        if self.taken[-1] == "compact" or rng.random() < 0.1:
            self.compare_with_a_new_index(live)
        if self.taken[-1] in ("compact", "create_index") and "text" in self.indices:
            self.verify_their_search()

    def verify_pages(
        self,
        model: Model,
        words: str,
        names: list[str],
        where: str | None,
        passing: set[int] | None,
    ) -> None:
        def page(limit: int | None, offset: int = 0) -> pennon.Result:
            options = {"where": where, "text_column": names, "columns": "id"}
            return self.table.search(words, limit=limit, offset=offset, **options)

        what = f"{words} in {names} where {where}"
        result = page(None)
        whole = hits(result.to_arrow())
        model.assert_ranks(whole, words, names, passing)
        self.counts["searches"] += 1
        self.counts["searches with hits"] += bool(whole)
        self.counts["searches in an index"] += bool(result.stats.index_searches)

        size = self.rng.choice([1, 3, 10, 50])
        for start in (0, size, self.rng.randrange(len(whole) + 2)):
            found = hits(page(size, start).to_arrow())
            assert found == whole[start : start + size], f"{what}, {size} from {start}"
        self.session.sql("SET pennon.indices = false")
        assert hits(page(size).to_arrow()) == whole[:size], f"{what}, with no index"
        self.session.sql("SET pennon.indices = true")
        self.counts["pages"] += 4

    def compare_with_a_new_index(self, live: pa.Table) -> None:
        options = {**self.indices.get("text", {}), "with_position": True}
        # With blocks of 256, Lance rounds the lengths.
        options.pop("block_size", None)
        copy = lance.write_dataset(live, self.copy, mode="overwrite")
        copy.create_scalar_index("text", "INVERTED", **options)
        words = plain_words(self.rng)
        found = self.table.search(words, columns="id", limit=None, text_column="text")
        right = copy.to_table(["id", "_score"], full_text_query=words)
        assert_scores(hits(found.to_arrow()), hits(right), words)
        self.counts["comparisons with a new index"] += 1

    def verify_their_search(self) -> None:
        """pylance finds the right rows of the base. Its scores count deleted ones."""
        dataset = self.theirs()
        dataset.validate()
        words = plain_words(self.rng)
        query = lance.query.MatchQuery(words, "text")
        found = dataset.to_table(["id", "_score"], full_text_query=query)
        right = Model(dataset.to_table(), text=self.indices["text"]).scores(words)
        assert sorted(ids(found)) == sorted(right), f"pylance, {words}"
        self.counts["searches by pylance"] += 1


def main(kind: type[History], module: str) -> int:
    parser = argparse.ArgumentParser(f"python -m {module}", description=__doc__)
    add = parser.add_argument
    add("--steps", type=int, default=5000, help="stop once this many are taken")
    add("--seed", type=int, default=random.randrange(10**9), help="the first seed")
    add("--rows", type=int, default=kind.ROWS, help="the rows of a new table")
    add("--length", type=int, default=40, help="the steps of each seed")
    arguments = parser.parse_args()
    counts: Counter[str] = Counter()
    for seed in itertools.count(arguments.seed):
        with tempfile.TemporaryDirectory() as folder:
            history = kind(Path(folder), seed, arguments.rows)
            try:
                history.play(arguments.length)
            except Exception:
                counts["failures"] += 1
                print(f"FAILED seed {seed}\n{traceback.format_exc(-2)}", flush=True)
        counts += history.counts
        print(f"seed {seed}: {dict(counts)}", flush=True)
        if counts["steps"] + counts["failures"] >= arguments.steps:
            break
    return 1 if counts["failures"] else 0


if __name__ == "__main__":
    sys.exit(main(History, __spec__.name))
