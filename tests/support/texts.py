"""Tables of text, and words to search them for."""

import itertools
import random
from collections.abc import Iterable
from pydoc_data.topics import topics

import pyarrow as pa

from support.tables import keyed

# Stop words, words that share a stem or a folded form, and a long tail of rare ones.
VOCABULARY = [
    *("fox", "the", "red", "Foxes", "run", "of", "running", "café", "dog", "cafe"),
    *(f"w{number}" for number in range(1500)),
]
WEIGHTS = list(itertools.accumulate(1 / (1 + n) for n in range(len(VOCABULARY))))
SCHEMA = pa.schema({"id": "int64", "n": "int64", "title": "string", "text": "string"})


def some_words(rng: random.Random, count: int) -> list[str]:
    return rng.choices(VOCABULARY, cum_weights=WEIGHTS, k=count)


def some_text(rng: random.Random, mean_length: float) -> str | None:
    if rng.random() < 0.05:
        return rng.choice([None, "", "of the", "red fox", "red fox"])
    words = some_words(rng, 1 + int(rng.expovariate(1 / mean_length)))
    if rng.random() < 0.03:
        words += words[:1] * rng.randrange(30)
    return " ".join(words)


def documents(rng: random.Random, ids: Iterable[int], length: float = 8) -> pa.Table:
    ids = list(ids)
    columns = [
        ids,
        [rng.randrange(100) for _ in ids],
        [some_text(rng, 2) for _ in ids],
        [some_text(rng, length) for _ in ids],
    ]
    return keyed(pa.table(columns, schema=SCHEMA))


def plain_words(rng: random.Random) -> str:
    return " ".join(some_words(rng, rng.choice([1, 1, 2, 2, 3, 5, 12])))


def phrase(rng: random.Random, texts: list[str | None]) -> str:
    """Mostly one that some text has."""
    words = (rng.choice(texts or [None]) or "").split()
    start = rng.randrange(len(words) or 1)
    words = words[start : start + rng.randint(2, 4)]
    if len(words) < 2 or rng.random() < 0.3:
        words = rng.choices(VOCABULARY[:10], k=rng.randint(2, 3))
    return '"' + " ".join(words) + '"'


def marked_words(rng: random.Random, texts: list[str | None]) -> str:
    clauses = [
        rng.choice(["", "+", "-"])
        + (phrase(rng, texts) if rng.random() < 0.3 else some_words(rng, 1)[0])
        for _ in range(rng.randint(1, 3))
    ]
    return " ".join([*clauses, plain_words(rng)])


def texts(values: Iterable[str | None] | dict[int, str | None]) -> pa.Table:
    """`id` and `text`. The ids count from 1, unless they are given."""
    rows = values if isinstance(values, dict) else dict(enumerate(values, 1))
    columns = {"id": pa.array(rows, "int64"), "text": pa.array(rows.values(), "string")}
    return keyed(pa.table(columns))


def manual() -> list[str]:
    """The paragraphs of Python's language reference: real prose and code."""
    return [part for name in sorted(topics) for part in topics[name].split("\n\n")]
