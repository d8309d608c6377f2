"""The right answers to searches: BM25, row by row, on pylance's tokens."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import lance
import pyarrow as pa

K1, B = 1.2, 0.75
TOLERANCE = 1e-5
CLAUSE = re.compile(r'([+-]?)(?:"([^"]*)"|(\S+))')
NOT_FOR_ANALYZERS = {"with_position", "format_version", "block_size"}

Hit = tuple[int, float]
Options = Mapping[str, Any]
Tokens = list[tuple[str, int]]


def hits(table: pa.Table) -> list[Hit]:
    ids, scores = table["id"].to_pylist(), table["_score"].to_pylist()
    return list(zip(ids, scores, strict=True))


def ids(table: pa.Table) -> list[int]:
    return table["id"].to_pylist()


def assert_scores(found: Iterable[Hit], right: Iterable[Hit], what: str = "") -> None:
    """The same rows, each once and with its score, in any order."""
    found, right = sorted(found), sorted(right)
    assert [key for key, _ in found] == [key for key, _ in right], what
    for (key, score), (_, wanted) in zip(found, right, strict=True):
        is_close = math.isclose(score, wanted, rel_tol=TOLERANCE, abs_tol=1e-6)
        assert is_close, f"{what}: row {key} scores {score}, not {wanted}"


@dataclass(frozen=True)
class Document:
    length: int
    positions: dict[str, list[int]]

    def has(self, phrase: Tokens) -> bool:
        (first, _), *_ = phrase
        return any(
            all(start + at in self.positions.get(token, ()) for token, at in phrase)
            for start in self.positions.get(first, ())
        )


def tokens(text: str, options: tuple[tuple[str, Any], ...]) -> Tokens:
    found = lance.tokenize(text, **dict(options))
    return [(token.text, token.position) for token in found]


@lru_cache(1 << 17)
def document(text: str, options: tuple[tuple[str, Any], ...]) -> Document:
    positions = defaultdict(list)
    for token, position in tokens(text, options):
        positions[token].append(position)
    return Document(sum(map(len, positions.values())), dict(positions))


class Column:
    def __init__(self, texts: list[str | None], options: Options) -> None:
        kept = (item for item in options.items() if item[0] not in NOT_FOR_ANALYZERS)
        self.options = tuple(kept)
        self.documents = [document(text or "", self.options) for text in texts]
        self.count = sum(own.length > 0 for own in self.documents)
        total = sum(own.length for own in self.documents)
        self.mean_length = total / max(self.count, 1)
        self.rows = defaultdict(list)
        for row, own in enumerate(self.documents):
            for token in own.positions:
                self.rows[token].append(row)

    def having(self, phrase: Tokens) -> list[int]:
        rows = self.rows[phrase[0][0]]
        if len(phrase) == 1:
            return rows
        return [row for row in rows if self.documents[row].has(phrase)]

    def term(self, token: str, row: int) -> float:
        own, having = self.documents[row], len(self.rows[token])
        frequency = len(own.positions[token])
        idf = math.log(1 + (self.count - having + 0.5) / (having + 0.5))
        norm = K1 * (1 - B + B * own.length / self.mean_length)
        return idf * (K1 + 1) * frequency / (frequency + norm)


class Model:
    """The live rows of a table, in stored order, and each column's index options."""

    def __init__(self, rows: pa.Table, **columns: Options) -> None:
        self.ids = ids(rows)
        self.places = {key: row for row, key in enumerate(self.ids)}
        self.columns = {
            name: Column(rows[name].to_pylist(), options)
            for name, options in (columns or {"text": {}}).items()
        }

    def scores(self, words: str, names: Iterable[str] = ("text",)) -> dict[int, float]:
        """By id. The words must be well formed."""
        allowed = set(range(len(self.ids)))
        terms = {name: defaultdict(list) for name in names}
        for sign, quoted, word in CLAUSE.findall(words):
            matches: list[list[int]] = []
            for name, by_row in terms.items():
                column = self.columns[name]
                found = tokens(quoted or word, column.options)
                is_whole = found and (sign or quoted)
                for phrase in [found] if is_whole else [[(t, 0)] for t, _ in found]:
                    matches.append(column.having(phrase))
                    for row in matches[-1] if sign != "-" else ():
                        by_row[row] += [column.term(t, row) for t, _ in phrase]
            if sign == "+" and matches:
                allowed &= set().union(*matches)
            elif sign == "-":
                allowed -= set().union(*matches)
        best: dict[int, float] = defaultdict(float)
        for by_row in terms.values():
            for row in allowed.intersection(by_row):
                best[self.ids[row]] = max(best[self.ids[row]], sum(by_row[row]))
        return best

    def assert_ranks(
        self,
        found: list[Hit],
        words: str,
        names: Iterable[str] = ("text",),
        among: Collection[int] | None = None,
    ) -> None:
        """`found` has every hit, best first, and those that tie in stored order.

        The order is judged by the scores that were given, which are rounded.
        """
        right = self.scores(words, names).items()
        right = [hit for hit in right if among is None or hit[0] in among]
        assert_scores(found, right, words)
        in_order = sorted(found, key=lambda hit: (-hit[1], self.places[hit[0]]))
        assert found == in_order, words
