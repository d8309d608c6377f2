from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pennon import _inputs, _pennon, _rows
from pennon._inputs import Data
from pennon._reports import Written

if TYPE_CHECKING:
    from pennon._table import Table


class Writer:
    """Keeps a table's log open for upserts and deletes. From `Table.writer`.

    Each write is durable and visible when it returns, so leaving a `with` block by
    an exception undoes none. Threads may share a writer, and their writes then share
    a sync. Once another tool's writer has taken over, writes raise `ConflictError`.
    """

    def __init__(self, table: Table, native: _pennon.Writer) -> None:
        self._table = table
        self._native = native

    def upsert(
        self,
        data: Data,
        *,
        partial: bool = False,
        add_columns: bool = False,
        ignore_extra: bool = False,
        delete_when: str | None = None,
    ) -> Written:
        """Add each row, or change the one that has its key, as `Table.upsert` does.

        A generator's rows are written as they come, so if it raises, the batches that
        were finished stay.
        """
        how = _inputs.taking(add_columns, ignore_extra, partial, delete_when)
        rows = _rows.rows(data, self._table._session, partial)
        written = self._native.upsert(rows, how)
        self._table._session._warn(UserWarning)
        return written

    def delete(self, keys: Data | Iterable[Any]) -> Written:
        """Delete rows by key, given as for `Table.delete`."""
        return self._native.delete(self._table._keys(keys))

    def close(self) -> None:
        """Wait for the upkeep in the background, and raise if it failed."""
        self._native.close()

    def __enter__(self) -> Writer:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<pennon.Writer {self._table.path!r}>"
