"""Lookups among unsorted values, and the rows that each must find."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import cycle, islice

import pyarrow as pa

from bench import answers
from bench.config import Config
from bench.inputs import unsorted
from bench.peers import client

KINDS = {
    "by_integer": ("number", "number = ?"),
    "by_string": ("name", "name = ?"),
    "by_label": ("labels", "array_has(labels, ?)"),
}
"""The column and the condition of each."""
KEYS = 10_000
"""Enough that none repeats at scale 10, where no cached answer can then help."""


@dataclass(frozen=True)
class Lookups:
    name: str
    condition: str
    ids_by_key: Mapping[int | str, list[int]]

    @staticmethod
    def of(config: Config, name: str) -> "Lookups":
        column, condition = KINDS[name]
        return Lookups(name, condition, unsorted.ids_by_key(config, column, KEYS))

    @property
    def sql(self) -> str:
        return f"SELECT id FROM t WHERE {self.condition}"

    def keys(self) -> Iterator[int | str]:
        """The same keys in the same order for every side."""
        return cycle(self.ids_by_key)

    def run(self, peer: client.Peer, keys: Iterator[int | str], count: int) -> float:
        """Look up the next keys one at a time, check the rows, and give the seconds."""
        sought = list(islice(keys, count))
        answer, seconds = peer.answer("look_up", condition=self.condition, keys=sought)
        ids = [found for key in sought for found in self.ids_by_key[key]]
        what = f"{self.name} by {peer.name}"
        answers.check(what, answer, pa.table({"id": ids}), ordered=False)
        return seconds
