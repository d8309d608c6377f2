"""What a table should hold. Each change gives a new `Table`, and touches no file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

Values = Mapping[str, int | str | None]
"""A row's columns, less its key. One that is left out is NULL."""
Rows = Mapping[int, Values]
Writes = Mapping[int, Values | None]
"""The newest write of each key. `None` is a delete."""
OLD_OR_NEW = -1
"""The update version of a row that may have been written again, unchanged."""
ZONE_MAP = "zones"
"""The name of the one index that Pennon neither reads nor writes."""
WORDS = "words"
"""The name of the inverted index."""


class Refused(Exception):
    """The change must fail, and leave the table as it is."""


@dataclass(frozen=True)
class Row:
    """A row of the base. `None` is what the writer is free to choose."""

    values: Values
    row_id: int | None = None
    created: int | None = None
    updated: int | None = None
    indexed: frozenset[str] | None = frozenset()
    """The indices that cover the row."""


@dataclass(frozen=True)
class Restored:
    rows: Rows
    """Those of the version that came back."""
    set_aside: Writes
    """What was fresh until then."""
    shows_changes: bool
    """Whether `rows` are what every set-aside write is compared with, when it is kept.

    Not if an earlier restore has left writes too, or pylance has cleaned up since.
    """


def without_nulls(values: Values) -> Values:
    return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]
    base: Mapping[int, Row] = field(default_factory=dict)
    indices: frozenset[str] = frozenset()
    fresh: Writes = field(default_factory=dict)
    restored: Restored | None = None
    """The latest restore, until its writes are kept or dropped."""
    may_fold_again: bool = False
    """pylance's writer replays entries that were folded without being flushed."""

    def base_rows(self) -> Rows:
        """What a plain Lance reader sees."""
        return {key: row.values for key, row in self.base.items()}

    def rows(self) -> Rows:
        """What Pennon shows."""
        newest = {**self.base_rows(), **self.fresh}
        return {key: values for key, values in newest.items() if values is not None}

    def base_alone(self) -> Self:
        return replace(self, fresh={}, restored=None)

    def log(self, writes: Writes) -> Self:
        return replace(self, fresh={**self.fresh, **writes})

    def write_base(self, writes: Writes) -> Self:
        """A row that replaces another keeps its id and its creation version."""
        base = dict(self.base)
        for key, values in writes.items():
            old = base.pop(key, Row({}))
            if values is not None:
                base[key] = Row(without_nulls(values), old.row_id, old.created)
        return replace(self, base=base)

    def fold(self) -> Self:
        folded = self.write_base(self.fresh)
        if not (self.may_fold_again and self.fresh):
            return replace(folded, fresh={})
        base = {
            key: replace(row, updated=OLD_OR_NEW, indexed=None)
            for key, row in folded.base.items()
        }
        return replace(folded, base=base, fresh={}, may_fold_again=False)

    def commit(self, writes: Writes) -> Self:
        """A change of ours folds the tier in, unless it has nothing to do."""
        return self.fold().write_base(writes) if writes else self

    def overwrite(self, columns: Iterable[str], rows: Rows) -> Self:
        return type(self)(tuple(columns), restored=self.restored).write_base(rows)

    def with_any_coverage(self) -> Self:
        """What pylance's own commits do to its indices is not under test."""
        base = {key: replace(row, indexed=None) for key, row in self.base.items()}
        return replace(self, base=base)

    def covered_by(self, indices: frozenset[str]) -> Self:
        """The indices exist, and cover every row of the base."""
        base = {
            key: row
            if row.indexed is None
            else replace(row, indexed=row.indexed | indices)
            for key, row in self.base.items()
        }
        return replace(self, base=base, indices=self.indices | indices)

    def without_index(self, name: str) -> Self:
        base = {
            key: replace(row, indexed=row.indexed and row.indexed - {name})
            for key, row in self.base.items()
        }
        return replace(self, base=base, indices=self.indices - {name})

    def rename(self, old: str, new: str | None) -> Self:
        """Drops the column if it has no new name."""

        def renamed(values: Values) -> Values:
            pairs = ((new if name == old else name, values[name]) for name in values)
            return {name: value for name, value in pairs if name}

        columns = tuple(renamed(dict.fromkeys(self.columns)))
        base = {
            key: replace(row, values=renamed(row.values))
            for key, row in self.base.items()
        }
        fresh = {key: values and renamed(values) for key, values in self.fresh.items()}
        return replace(self, columns=columns, base=base, fresh=fresh)
