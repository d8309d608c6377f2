"""What every engine that searches has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

HITS = 10
VALUES = {"text": "_score", "vector": "_distance"}
"""What a search of each column ranks by."""

Search = Callable[[Any], Any]
"""From words or a vector to the hits, in the engine's own form."""
Hits = tuple[Sequence[int], Sequence[float]]
"""Keys, and their scores or distances."""


class Searcher(ABC):
    """Reading the queries and converting the hits are steps of their own, untimed."""

    column: str
    sought: list[Any]
    found: list[Any]

    @abstractmethod
    def open_searched(self, path: str) -> None: ...

    @abstractmethod
    def searching(self, **options: Any) -> Search: ...

    def unpack(self, found: Any) -> Hits:
        return found["id"].to_pylist(), found[VALUES[self.column]].to_pylist()

    def load_sought(self, source: str, column: str) -> None:
        values = pa.ipc.open_file(pa.memory_map(source)).read_all()[column].to_pylist()
        self.column = column
        is_text = column == "text"
        self.sought = values if is_text else list(np.array(values, np.float32))

    def search(self, start: int, stop: int, options: dict[str, Any]) -> None:
        """Make these searches, one at a time."""
        search = self.searching(**options)
        self.found = [search(sought) for sought in self.sought[start:stop]]

    def hits(self) -> pa.Table:
        """A row for each of the latest searches."""
        ids, values = zip(*map(self.unpack, self.found), strict=True)
        return pa.table({"ids": list(ids), "values": list(values)})
