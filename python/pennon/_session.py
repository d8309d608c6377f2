from __future__ import annotations

import os
import re
import sys
import warnings
from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal

from pennon import _inputs, _parameters, _parts, _pennon, _rows
from pennon._errors import FreshRowsWarning
from pennon._inputs import Columns, Data, LanceDataset, Location
from pennon._parameters import Parameters
from pennon._result import Result
from pennon._table import Table

# A warning about a file's cells names their line.
_ABOUT_A_FILE = re.compile(r", line \d+: ")


class Session:
    """A thread budget, a memory limit, and the views and settings that SQL has made.

    `pennon.sql`, `explain`, `open` and `write` are the methods of a default session.

    Args:
        threads: How many threads do the work. By default, one a core.
        memory_limit: The bytes that queries, writes and caches share. Past it, work
            spills to disk. By default, four fifths of the machine's memory.
        sync: Whether a write reaches a local disk before it is reported.
        storage_options: Settings of an object store, over those of the environment.
    """

    def __init__(
        self,
        *,
        threads: int | None = None,
        memory_limit: int | None = None,
        sync: bool = True,
        storage_options: Mapping[str, str] | None = None,
    ) -> None:
        self._settings = (
            _inputs.count("threads", threads),
            _inputs.count("memory_limit", memory_limit),
            sync,
            dict(storage_options or {}),
        )
        self._by_process: dict[int, _pennon.Session] = {}

    def sql(
        self, query: str, /, params: Parameters | None = None, **tables: Data
    ) -> Result:
        """Run one statement. Any but a query is done on return.

        Args:
            query: SQL, in which `FROM 'path'` reads a dataset or a file.
            params: A list of values for `?` or `$1`, or a dict of them for `$name`.
            tables: Tables, frames and paths, named for this statement alone.
        """
        named = [
            (name, _parts.collected(_rows.rows(data, self)))
            for name, data in tables.items()
        ]
        rows = self._native().sql(query, *_parameters.split(params), named)
        self._warn()
        return Result(rows)

    def explain(
        self,
        query: str,
        /,
        params: Parameters | None = None,
        *,
        analyze: bool = False,
        **tables: Data,
    ) -> str:
        """The plan of a query. With `analyze` it is run, and shows its counters."""
        prefix = "EXPLAIN ANALYZE" if analyze else "EXPLAIN"
        plans = self.sql(f"{prefix} {query}", params, **tables)._whole()
        return "\n".join(
            ":\n".join(row) for row in plans.cells(sys.maxsize, sys.maxsize)
        )

    def open(
        self,
        path: Location | LanceDataset,
        version: int | str | datetime | None = None,
        *,
        storage_options: Mapping[str, str] | None = None,
    ) -> Table:
        """Open a dataset. Without a version, the table follows every later write.

        Args:
            path: A path, a URL, or a `lance.LanceDataset`, which brings its version.
            version: A number, a tag or a time. The table is then that version of the
                base table alone, for reading.
            storage_options: Settings of an object store, over those of the session.
        """
        storage = dict(storage_options or {})
        if not isinstance(path, str | os.PathLike):
            if not _inputs.is_a(path, "lance", "LanceDataset"):
                raise TypeError(f"expected a path, not {type(path).__name__}")
            storage = (path.latest_storage_options() or {}) | storage
            version = path.version if version is None else version
            path = _inputs.branch_uri(path, storage)
        native = self._native().open(os.fspath(path), _inputs.version(version), storage)
        self._warn()
        fixed = None if version is None else native.version()
        return Table(self, native.path(), fixed, storage, native)

    def write(
        self,
        data: Data,
        path: Location,
        *,
        mode: Literal["create", "append", "overwrite"] = "create",
        key: Columns | None = None,
        rows_per_fragment: int | None = None,
        add_columns: bool = False,
        ignore_extra: bool = False,
        storage_options: Mapping[str, str] | None = None,
    ) -> Table:
        """Write rows to a dataset, as one version or not at all, and open it.

        Args:
            data: A frame, a table, a result, a generator of frames or of dicts, or
                the paths of files or datasets.
            path: The dataset's path or URL.
            mode: How to treat a dataset that exists.
            key: The columns that identify a row, which upserts and deletes need.
            rows_per_fragment: The most rows in one fragment.
            add_columns: Whether an append adds the columns that the dataset lacks.
            ignore_extra: Whether it leaves those out instead.
            storage_options: Settings of an object store, over those of the session.
        """
        self._native().write(
            _rows.rows(data, self),
            os.fspath(path),
            mode,
            _inputs.names(key),
            _inputs.count("rows_per_fragment", rows_per_fragment),
            dict(storage_options or {}),
            _inputs.taking(add_columns, ignore_extra),
        )
        self._warn(UserWarning)
        return self.open(path, storage_options=storage_options)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_by_process": {}}

    def _native(self) -> _pennon.Session:
        """Threads start at the first call, and anew in a forked child."""
        process = os.getpid()
        return self._by_process.get(process) or self._by_process.setdefault(
            process, _pennon.Session(*self._settings)
        )

    def _warn(self, category: type[Warning] = FreshRowsWarning) -> None:
        for message in self._native().take_warnings():
            kind = UserWarning if _ABOUT_A_FILE.search(message) else category
            warnings.warn(message, kind, stacklevel=3)
