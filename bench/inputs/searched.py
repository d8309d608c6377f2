"""The corpus as searches need it: with a key, with the peers' indices, and changed."""

import math
import re
from collections import Counter
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa

from bench.config import Config
from bench.files import cached, clone, write_arrow
from bench.inputs import corpus
from bench.inputs.embeddings import WIDER_MODEL, embed
from bench.inputs.keyed import KEY_METADATA, Numbers
from bench.peers import client
from bench.peers.numpy_engine import read_vectors
from bench.peers.searcher import HITS

KEYWORD_QUERIES, MOST_WORDS, VECTOR_QUERIES = 500, 5, 300
FEWEST_QUERIES = 20
PYLANCE_PARTITIONS, FAISS_PARTITIONS = 512, 1024
WIDER_EVERY = 4
"""The second corpus has one in this many of the first's passages."""
SCORE_ROUNDING = 1e-4
"""Scores this close, relatively, are a tie, since engines sum in different orders."""


def rows(config: Config) -> int:
    return lance.dataset(corpus.dataset(config)).count_rows()


def fewer(config: Config, queries: int) -> int:
    """How many of these queries a smaller corpus gets."""
    return max(FEWEST_QUERIES, queries * rows(config) // corpus.ROWS)


def keyed(config: Config) -> Path:
    """The corpus with `id` as its key, which upserts need."""
    plain = corpus.dataset(config)

    def build(path: Path) -> None:
        clone(plain, path)
        dataset = lance.dataset(path)
        # The annotation asks for lists of these, which the method refuses.
        dataset.alter_columns({"path": "id", "nullable": False})  # type: ignore[dict-item]
        dataset.update_field_metadata({"id": {**KEY_METADATA}})

    return cached(plain.with_stem("keyed"), build)


def partitions(config: Config, at_full_size: int) -> int:
    return round(at_full_size * math.sqrt(rows(config) / corpus.ROWS))


def pylance_settings(config: Config, column: str) -> dict[str, int]:
    """What pylance's index of a column has other than its defaults."""
    if column == "text":
        return {}
    return {"num_partitions": partitions(config, PYLANCE_PARTITIONS)}


def by_pylance(config: Config, column: str) -> Path:
    base = keyed(config)

    def build(path: Path) -> None:
        clone(base, path)
        settings = pylance_settings(config, column)
        with client.start(config, "pylance") as peer:
            peer.call("index_for_search", None, dataset=path, column=column, **settings)

    return cached(base.with_stem(f"pylance-{column}"), build)


def words_of(text: str) -> list[str]:
    return re.findall(r"\b[a-z]+\b", text.lower())


def stop_words(dataset: lance.LanceDataset) -> list[str]:
    """The common words that pylance's index leaves out. Tantivy's own list is shorter."""
    texts = dataset.to_table(["text"])["text"][::10].to_pylist()
    counts = Counter(word for text in texts for word in words_of(text))
    return [
        word
        for word, _ in counts.most_common(3000)
        if not len(dataset.to_table(["_score"], full_text_query=word, limit=1))
    ]


def by_tantivy(config: Config) -> Path:
    def build(path: Path) -> None:
        from bench.peers.tantivy_engine import write_index

        dataset = lance.dataset(by_pylance(config, "text"))
        passages = dataset.to_table(["id", "text"]).to_pylist()
        write_index(path, passages, stop_words(dataset))

    return cached(corpus.folder(config) / "tantivy", build)


def by_faiss(config: Config) -> Path:
    def build(path: Path) -> None:
        from bench.peers.faiss_engine import write_index

        vectors = read_vectors(str(corpus.dataset(config)))
        write_index(path, vectors, partitions(config, FAISS_PARTITIONS))

    return cached(corpus.folder(config) / "vectors.faiss", build)


def best_matches(dataset: lance.LanceDataset, words: str) -> pa.Table:
    """The ten best of all that match, and whatever ties with the last of them."""
    matches = dataset.to_table(["id", "_score"], full_text_query=words)
    matches = matches.sort_by([("_score", "descending")])
    scores = matches["_score"].to_numpy()
    least = scores[:HITS].min(initial=np.inf) * (1 - SCORE_ROUNDING)
    return matches.filter(scores >= least)


def keyword_queries(config: Config) -> Path:
    """Runs of words from left-out passages, as many of each length, and their hits."""

    def build(path: Path) -> None:
        dataset = lance.dataset(by_pylance(config, "text"))
        random = np.random.default_rng(2)
        wanted = fewer(config, KEYWORD_QUERIES)
        queries: list[dict[str, object]] = []
        for passage in corpus.left_out(config)["text"].to_pylist():
            words, length = words_of(passage), 1 + len(queries) % MOST_WORDS
            if len(words) < length or len(queries) == wanted:
                continue
            start = random.integers(len(words) - length + 1)
            text = " ".join(words[start : start + length])
            # A query of stop words alone would time nothing.
            if len(best := best_matches(dataset, text)):
                queries.append({"text": text, **best.to_pydict()})
        write_arrow(pa.Table.from_pylist(queries), path)

    return cached(corpus.folder(config) / "keyword-queries.arrow", build)


def sought_passages(config: Config) -> pa.Table:
    return corpus.left_out(config)[: fewer(config, VECTOR_QUERIES)]


def vector_queries(config: Config) -> Path:
    return cached(
        corpus.folder(config) / "vector-queries.arrow",
        lambda path: write_arrow(sought_passages(config), path),
    )


def wider(config: Config) -> tuple[Path, Path]:
    """A second table and its queries, with another model's vectors of 768 floats."""
    dataset, queries = "passages.lance", "vector-queries.arrow"

    def build(path: Path) -> None:
        texts = lance.dataset(corpus.dataset(config)).to_table(["text"])["text"]
        kept = texts[::WIDER_EVERY].to_pylist()
        sought = sought_passages(config)["text"].to_pylist()
        vectors = embed(kept + sought, WIDER_MODEL)
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        whole = pa.table({"id": np.arange(len(column)), "vector": column})
        path.mkdir()
        lance.write_dataset(whole[: len(kept)], path / dataset)
        write_arrow(whole[len(kept) :], path / queries)

    folder = cached(corpus.folder(config) / "wider", build)
    return folder / dataset, folder / queries


def origins(config: Config) -> Numbers:
    """For each key, the row of the corpus that it holds after `replacements`."""
    origin = np.arange(rows(config))
    moved = np.random.default_rng(3).choice(origin, len(origin) // 10, replace=False)
    origin[moved] = np.roll(moved, 1)
    return origin


def replacements(config: Config) -> Path:
    """A tenth of the rows, each under another's key, so the right hits stay known."""

    def build(path: Path) -> None:
        origin = origins(config)
        keys = np.flatnonzero(origin != np.arange(len(origin)))
        moved = lance.dataset(keyed(config)).take(origin[keys].tolist())
        write_arrow(moved.set_column(0, moved.field("id"), pa.array(keys)), path)

    return cached(corpus.folder(config) / "replacements.arrow", build)


def all_but_new_rows(config: Config) -> tuple[Path, Path]:
    """The corpus without one row in a hundred, and those rows."""
    dataset, new_rows = "passages.lance", "new-rows.arrow"

    def build(path: Path) -> None:
        whole = lance.dataset(keyed(config))
        path.mkdir()
        lance.write_dataset(whole.to_table(filter="id % 100 != 0"), path / dataset)
        write_arrow(whole.to_table(filter="id % 100 = 0"), path / new_rows)

    folder = cached(corpus.folder(config) / "growing", build)
    return folder / dataset, folder / new_rows
