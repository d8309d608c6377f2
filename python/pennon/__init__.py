"""Fast SQL on Lance datasets.

>>> table = pennon.write(frame, "events.lance", key="id")
>>> table.upsert(changes)
>>> pennon.sql("SELECT kind, count(*) FROM t GROUP BY kind", t=table).to_pandas()
"""

import os as _os

from pennon import _pennon
from pennon._errors import (
    CancelledError,
    ConflictError,
    DamagedError,
    Error,
    ForkError,
    FreshRowsWarning,
    InternalError,
    InvalidError,
    NotFoundError,
    StorageError,
    UnsupportedError,
)
from pennon._extension import duckdb_extension_path
from pennon._reports import (
    Analysis,
    Change,
    Check,
    Commit,
    Compaction,
    Flush,
    IndexInfo,
    Indexing,
    Info,
    Reference,
    Stats,
    Vacuum,
    Written,
)
from pennon._result import Result
from pennon._session import Session
from pennon._table import Table
from pennon._writer import Writer

__version__ = _pennon.VERSION

_os.register_at_fork(before=_pennon.before_fork)

_default = Session()
sql = _default.sql
explain = _default.explain
open = _default.open
write = _default.write

__all__ = [
    "Analysis",
    "CancelledError",
    "Change",
    "Check",
    "Commit",
    "Compaction",
    "ConflictError",
    "DamagedError",
    "Error",
    "Flush",
    "ForkError",
    "FreshRowsWarning",
    "IndexInfo",
    "Indexing",
    "Info",
    "InternalError",
    "InvalidError",
    "NotFoundError",
    "Reference",
    "Result",
    "Session",
    "Stats",
    "StorageError",
    "Table",
    "UnsupportedError",
    "Vacuum",
    "Writer",
    "Written",
    "duckdb_extension_path",
    "explain",
    "open",
    "sql",
    "write",
]

# Tracebacks, help() and pickles then use the public names.
for _name in __all__:
    if isinstance(_public := globals()[_name], type):
        _public.__module__ = __name__
