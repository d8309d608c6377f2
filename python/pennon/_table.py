from __future__ import annotations

import os
import re
import sys
import warnings
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from pennon import _display, _inputs, _parameters, _parts, _pennon, _reports, _rows
from pennon._errors import Error, FreshRowsWarning, InvalidError
from pennon._inputs import Columns, Data, Version
from pennon._parameters import Parameters
from pennon._result import Result
from pennon._writer import Writer

if TYPE_CHECKING:
    import pyarrow

    from pennon._session import Session

Report = TypeVar("Report")
QUERY = re.compile(r"\s*(select|from|with)\s", re.IGNORECASE)
PATH = re.compile(r"\.\w+/?$")
"""A list of new columns ends in a name with no dot, and a path in an extension."""


class Table:
    """A Lance dataset, from `pennon.open` or `pennon.write`.

    Threads may share a table, and it may be pickled or used in a forked child.
    """

    def __init__(
        self,
        session: Session,
        path: str,
        version: int | None,
        storage: dict[str, str],
        native: _pennon.Table,
    ) -> None:
        self._session = session
        self._opening = (path, version, storage)
        self._by_process = {os.getpid(): native}

    @property
    def path(self) -> str:
        """The dataset's absolute path, or its URL."""
        return self._opening[0]

    @property
    def version(self) -> int:
        """The version of the base table. Upserts and deletes make no new one."""
        return self._native().version()

    @property
    def key(self) -> list[str]:
        """The names of the columns that identify a row, if any do."""
        return self._native().key()

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return [name for name, _ in self._native().header().columns()]

    @property
    def schema(self) -> pyarrow.Schema:
        """The names and types of the columns."""
        import pyarrow

        return pyarrow.schema(self._native().header())

    def scan(
        self,
        columns: Columns | None = None,
        filter: str | None = None,
        limit: int | None = None,
        offset: int | None = None,
        *,
        params: Parameters | None = None,
    ) -> Result:
        """Read rows in stored order.

        Args:
            columns: The names of the columns to read. By default, all.
            filter: A condition in SQL, such as `"kind = ? AND amount > 0"`.
            limit: The most rows to give.
            offset: How many matching rows to skip first.
            params: The values of the filter's parameters.
        """
        names = _inputs.names(columns)
        if names == []:
            raise InvalidError("columns must name at least one column")
        query = f"SELECT {', '.join(map(quoted, names or ())) or '*'} FROM t"
        if filter is not None:
            # The line break ends a comment.
            query += " WHERE (" + filter + "\n)"
        for clause, rows in (("limit", limit), ("offset", offset)):
            if rows is not None:
                query += f" {clause} {_inputs.count(clause, rows, least=0)}"
        return self._session.sql(query, params, t=self)

    def take(self, positions: Iterable[int], columns: Columns | None = None) -> Result:
        """Read the rows at some positions, in that order.

        Args:
            positions: A list or an array of integers, which may repeat. Each counts
                the rows that `scan` gives, from 0. Any write may move rows.
            columns: The names of the columns to read. By default, all.
        """
        rows = self._native().take(_inputs.positions(positions), _inputs.names(columns))
        return Result(self._warned(rows))

    def search(
        self,
        text: str | None = None,
        *,
        vector: Any = None,
        columns: Columns | None = None,
        where: str | None = None,
        params: Parameters | None = None,
        limit: int | None = 10,
        offset: int | None = 0,
        text_column: Columns | None = None,
        vector_column: str | None = None,
        metric: Literal["l2", "cosine", "dot"] | None = None,
    ) -> Result:
        """Find the best rows for words, a vector or both. Every write so far is seen.

        Each row has its `_score`, or its `_distance` if there are no words.

        Args:
            text: Words, of which a row needs any. `"red fox"` is a phrase, `+fox` is
                required and `-fox` is excluded.
            vector: A list or an array of numbers. Several of them are a batch: each
                gets its own `limit` rows, under its place in `query_index`.
            columns: The names of the columns to give before the score. By default, all.
            where: A condition in SQL, which applies before the limit.
            params: The values of the condition's parameters.
            limit: The most rows to give, or `None` for all.
            offset: How many of the best rows to skip.
            text_column: Where to look for the words: a name, or several. By default,
                the only column that has an inverted index, or else the only text.
            vector_column: Likewise, for the vector.
            metric: By default, that of the column's index, or else `"l2"`.
        """
        items = plain(vector)
        is_batch = bool(items) and isinstance(items[0], list)
        positional, named = _parameters.split(params)
        request: dict[str, object] = {
            "text": text,
            "text_columns": _inputs.names(text_column),
            "vector": None if is_batch else items,
            "vectors": items if is_batch else None,
            "vector_column": vector_column,
            "metric": metric,
            "columns": _inputs.names(columns),
            "filter": where,
            "positional": positional,
            "named": named,
            "limit": _inputs.count("limit", limit, least=0),
            "offset": _inputs.count("offset", offset, least=0),
        }
        return Result(self._warned(self._native().search(request)))

    def info(self) -> _reports.Info:
        """Describe the table: its rows, its files and its fresh tier."""
        return self._warned(self._native().info())

    def history(self) -> list[_reports.Commit]:
        """The versions that still exist, oldest first."""
        return self._native().history()

    def upsert(
        self,
        data: Data,
        *,
        partial: bool = False,
        add_columns: bool = False,
        ignore_extra: bool = False,
        delete_when: str | None = None,
    ) -> _reports.Written:
        """Add each row, or replace the whole row that has its key.

        The rows go to the fresh tier. On return they are durable, and every Pennon
        query sees them. Plain Lance readers do after `compact`.

        Args:
            data: The rows. A generator is read to its end before any is written.
            partial: Whether what they lack keeps its value. In JSON and in a list of
                dicts that goes row by row: an absent key keeps, and `None` clears.
            add_columns: Whether to add the columns and fields that the table lacks.
            ignore_extra: Whether to leave those out instead.
            delete_when: A condition in SQL. The rows that pass it delete their keys.
        """
        how = _inputs.taking(add_columns, ignore_extra, partial, delete_when)
        rows = _parts.finished(_rows.rows(data, self._session, partial))
        written = self._native().upsert(rows, how)
        self._session._warn(UserWarning)
        return written

    def delete(
        self,
        keys: Data | Iterable[Any] | None = None,
        *,
        where: str | None = None,
        params: Parameters | None = None,
    ) -> _reports.Written:
        """Delete rows by key, through the fresh tier, or by a condition, as one version.

        Args:
            keys: Rows that have the key's columns, or a list of the key's values,
                which are tuples if it has several columns.
            where: A condition in SQL, such as `"kind = ?"`. The table needs no key.
            params: The values of the condition's parameters.
        """
        if (keys is None) == (where is None):
            raise TypeError("delete takes either keys or where")
        if where is None:
            if params is not None:
                raise TypeError("params are for where, not for keys")
            return self._warned(
                self._native().delete(_parts.finished(self._keys(keys)))
            )
        # The line break ends a comment.
        statement = "DELETE FROM t WHERE (" + where + "\n)"
        result = self._session.sql(statement, params, t=self)
        ((count,),) = result._whole().cells(1, sys.maxsize)
        return _reports.Written(rows=int(count), stats=result.stats)

    def writer(
        self,
        *,
        batch_rows: int | None = None,
        maintenance: bool = True,
        retention: timedelta | None = None,
    ) -> Writer:
        """A writer for a stream of upserts and deletes, to use in a `with` block.

        Args:
            batch_rows: The most rows that are written as one batch, whole or not at
                all. By default, 65,536.
            maintenance: Whether to flush and compact in the background.
            retention: Has that also vacuum what is older than this.
        """
        if retention is not None and retention < timedelta(0):
            raise InvalidError("retention must not be negative")
        rows = _inputs.count("batch_rows", batch_rows)
        return Writer(
            self, self._warned(self._native().writer(rows, maintenance, retention))
        )

    def merge(
        self,
        data: Data,
        on: Columns | None = None,
        *,
        when_matched: Literal["update", "delete", "ignore"] = "update",
        when_not_matched: Literal["insert", "ignore"] = "insert",
        partial: bool = False,
        add_columns: bool = False,
        ignore_extra: bool = False,
    ) -> _reports.Change:
        """Update, delete and insert rows, as one version of the base table.

        Args:
            data: The rows. Columns that they leave out keep their values.
            on: The columns to match rows on. By default, the key.
            when_matched: What to do with a row of the table that has a match.
            when_not_matched: What to do with a row of the data that has none.
            partial: As for `upsert`, and so are `add_columns` and `ignore_extra`.
        """
        rows, columns = _rows.rows(data, self._session, partial), _inputs.names(on)
        how = _inputs.taking(add_columns, ignore_extra, partial)
        change = self._native().merge(
            rows, columns, when_matched, when_not_matched, how
        )
        self._session._warn(UserWarning)
        return change

    def add_columns(
        self, data: Data | Mapping[str, str], on: Columns | None = None
    ) -> None:
        """Add columns with their values, as one version that writes only those.

        Args:
            data: SQL for each row's values, as `"length(text) AS n"` or
                `{"n": "length(text)"}`. Or rows that have the new columns, which may be
                a query that calls this table `t`. A row with no match gets NULL.
            on: The columns to match those rows on. By default, the key.
        """
        source: Any = data
        if isinstance(data, Mapping) and all(isinstance(v, str) for v in data.values()):
            source = ", ".join(
                f"({sql}\n) AS {quoted(name)}" for name, sql in data.items()
            )
        if isinstance(source, str) and QUERY.match(source):
            source = self._session.sql(source, t=self)
        if isinstance(source, str) and not PATH.search(source):
            self._session.sql(f"ALTER TABLE t ADD COLUMNS ({source}\n)", t=self)
        else:
            rows = _rows.rows(source, self._session)
            self._native().add_columns(rows, _inputs.names(on))
            self._warned(None)

    def tag(self, name: str, version: Version | None = None) -> int:
        """Name a version, which `vacuum` then keeps, and return its number.

        By default that is a version with every write so far, upserts included.
        """
        return self._warned(self._native().tag(name, _inputs.version(version)))

    def tags(self) -> list[_reports.Reference]:
        """The tags of the trunk and of every branch."""
        return self._native().tags()

    def delete_tag(self, name: str) -> None:
        """Remove a tag. Its version stays until `vacuum` removes it."""
        self._native().delete_tag(name)

    def restore(self, version: Version) -> int:
        """Bring back a version, by its number, tag or time, and return the new number.

        The version before the new one holds all that this rolls back.
        """
        return self._warned(self._native().restore(_inputs.version(version)))

    def create_branch(self, name: str, version: Version | None = None) -> Table:
        """Start a branch from a version, by default as for `tag`, and open it."""
        native = self._native().create_branch(name, _inputs.version(version))
        return Table(self._session, native.path(), None, self._opening[2], native)

    def branch(self, name: str) -> Table:
        """Open a branch, or with `"main"` the trunk."""
        native = self._native().branch(name)
        return Table(self._session, native.path(), None, self._opening[2], native)

    def branches(self) -> list[_reports.Reference]:
        """Every branch, with the version that it started from."""
        return self._native().branches()

    def delete_branch(self, name: str) -> None:
        """Remove a branch and its own files for good."""
        self._native().delete_branch(name)

    def flush(self) -> _reports.Flush:
        """Turn the unflushed entries of the fresh tier's log into a generation."""
        return self._warned(self._native().flush())

    def compact(self) -> _reports.Compaction:
        """Fold the fresh tier in, rewrite small or sparse fragments, update indices."""
        return self._warned(self._native().compact())

    def keep_set_aside(self) -> _reports.Written:
        """Write again the upserts and deletes that another tool's restore set aside.

        A key that has been changed since the restore stays as it is.
        """
        return self._warned(self._native().keep_set_aside())

    def drop_set_aside(self) -> bool:
        """Remove for good what a restore set aside, and say whether there was any."""
        return self._warned(self._native().drop_set_aside())

    def create_index(
        self,
        column: str,
        kind: str | None = None,
        *,
        name: str | None = None,
        replace: bool = False,
        **options: object,
    ) -> _reports.Indexing:
        """Index a column, as one version. `compact` keeps the index up to date.

        Args:
            column: A column's name, or the path of a struct's field, as in `point.x`.
            kind: `"btree"`, `"bitmap"` or `"label_list"`, or for `search`, `"inverted"`
                or `"ivf_rq"`. By default the last for vectors, and else the first.
            name: By default, the column's name with `_idx` after it.
            replace: Whether to replace an index of the same name, rather than fail.
            options: Those of the kind, such as `language="German"` or `metric="dot"`.
        """
        settings = [(option, spelled(value)) for option, value in options.items()]
        indexing = self._native().create_index(column, kind, name, replace, settings)
        return self._warned(indexing)

    def indexes(self) -> list[_reports.IndexInfo]:
        """The table's indices, whichever tool made them."""
        return self._native().indexes()

    def drop_index(self, name: str) -> None:
        """Drop an index of any kind, as one version."""
        self._native().drop_index(name)
        self._warned(None)

    def analyze(self) -> _reports.Analysis:
        """Store zone maps for the data files that another writer made."""
        return self._native().analyze()

    def check(self) -> _reports.Check:
        """Read every row and every index, and name what is damaged."""
        return self._warned(self._native().check())

    def vacuum(
        self, older_than: timedelta | None = None, *, dry_run: bool = False
    ) -> _reports.Vacuum:
        """Remove old versions, and the files that nothing needs.

        Args:
            older_than: Whatever is newer than this is kept. By default, a week.
            dry_run: Only list what would be removed.
        """
        if older_than is not None and older_than < timedelta(0):
            raise InvalidError("older_than must not be negative")
        return self._warned(self._native().vacuum(older_than, dry_run))

    def __len__(self) -> int:
        """The number of rows, upserts and deletes included."""
        return self._warned(self._native().count_rows())

    def __bool__(self) -> bool:
        """A table is true even when it has no rows."""
        return True

    def __arrow_c_schema__(self) -> object:
        return self._native().header().__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.scan().__arrow_c_stream__(requested_schema)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_by_process": {}}

    def __repr__(self) -> str:
        path, version, _ = self._opening
        at = "" if version is None else f" at version {version}"
        return f"<pennon.Table {path!r}{at}>"

    def _repr_html_(self) -> str | None:
        try:
            return _display.html(self.scan(limit=_display.ROWS + 1)._whole(), self.path)
        except Error:
            return None

    def _native(self) -> _pennon.Table:
        process = os.getpid()
        return self._by_process.get(process) or self._by_process.setdefault(
            process, self._session._native().open(*self._opening)
        )

    def _warned(self, report: Report) -> Report:
        """Passes on the warnings of the call that gave `report`."""
        for message in self._session._native().take_warnings():
            warnings.warn(message, FreshRowsWarning, stacklevel=3)
        return report

    def _as_input(self) -> object:
        return self._native()

    def _keys(self, keys: Any) -> object:
        return _rows.keys(keys, self._session, lambda: self.key)


def quoted(name: str) -> str:
    """A column's name as SQL."""
    return '"' + name.replace('"', '""') + '"'


def spelled(value: object) -> str:
    """An index's option as text."""
    if isinstance(value, list | tuple | set):
        return " ".join(map(str, value))
    return "null" if value is None else str(value)


def plain(vector: Any) -> Any:
    """A vector, or a batch of them, as Python's lists."""
    for method in ("tolist", "to_pylist", "to_list", "as_py"):
        if hasattr(vector, method):
            vector = getattr(vector, method)()
            break
    if vector is None:
        return None
    if not isinstance(vector, list | tuple):
        raise TypeError(f"a vector is a list or an array, not {type(vector).__name__}")
    is_batch = len(vector) > 0 and hasattr(vector[0], "__len__")
    return [plain(row) for row in vector] if is_batch else vector
