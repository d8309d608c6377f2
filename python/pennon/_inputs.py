"""Brings arguments to the few forms that the native module takes."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from pennon._errors import InvalidError, UnsupportedError

if TYPE_CHECKING:
    from pennon._session import Session


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class LanceDataset(Protocol):
    @property
    def uri(self) -> str: ...
    @property
    def version(self) -> int: ...
    def latest_storage_options(self) -> dict[str, str] | None: ...


Location: TypeAlias = str | os.PathLike[str]
Columns: TypeAlias = str | Iterable[str]
Data: TypeAlias = (
    ArrowStream
    | LanceDataset
    | Location
    | Sequence[Location]
    | Mapping[str, Any]
    | Sequence[Mapping[str, Any]]
)


def is_a(value: object, module: str, name: str) -> bool:
    """Imports nothing: a library that is not loaded has made no values."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def branch_uri(dataset: Any, storage: dict[str, str]) -> str:
    """Where its versions are. After a checkout of a branch, `uri` is still the trunk's."""
    uri: str = dataset.uri
    if not (branches := dataset.branches.list()):
        return uri

    def contents(of: Any) -> object:
        return of.schema, [fragment.metadata for fragment in of.get_fragments()]

    for place in (uri, *(f"{uri.rstrip('/')}/tree/{name}" for name in branches)):
        with suppress(OSError, ValueError):
            found = type(dataset)(
                place, version=dataset.version, storage_options=storage
            )
            if contents(found) == contents(dataset):
                return place
    raise UnsupportedError(
        f"cannot tell which branch of {uri} this is: open it by its path"
    )


def names(columns: Columns | None) -> list[str] | None:
    if columns is None:
        return None
    return [columns] if isinstance(columns, str) else list(columns)


def count(name: str, value: int | None, least: int = 1) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not least <= operator.index(value) < 2**63:
        raise InvalidError(f"{name} must be from {least} to 2**63 - 1, not {value}")
    return operator.index(value)


def rows(data: Any, session: Session) -> object:
    """A list of paths, one of the native classes, or an exporter of an Arrow stream."""
    if is_a(data, "lance", "LanceDataset"):
        data = session.open(data)
    if is_a(data, "pennon", "Table") or is_a(data, "pennon", "Result"):
        return data._as_input()
    if is_a(data, "pandas", "DataFrame"):
        # Row labels that nobody named are not data.
        data = data.reset_index(drop=all(name is None for name in data.index.names))
    if hasattr(data, "__arrow_c_stream__"):
        return data
    if isinstance(data, str | os.PathLike):
        return [os.fspath(data)]
    if isinstance(data, Mapping):
        return from_python(dict(data))
    if isinstance(data, list | tuple):
        if not data:
            raise InvalidError("an empty list has no columns")
        if all(isinstance(item, str | os.PathLike) for item in data):
            return [os.fspath(item) for item in data]
        if all(isinstance(item, Mapping) for item in data):
            columns = dict.fromkeys(name for row in data for name in row)
            return from_python({c: [row.get(c) for row in data] for c in columns})
    raise TypeError(
        f"cannot read rows from {type(data).__name__}: expected a frame with"
        " __arrow_c_stream__, a table, a path, a dict of columns or a list of dicts"
    )


def from_python(columns: dict[str, Any]) -> object:
    import pyarrow as pa

    for name, values in columns.items():
        # pyarrow would make a row of each character.
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise TypeError(
                f"column {name} must be a list of values; one row is a list of one dict"
            )
    try:
        return pa.table(columns)
    except (pa.ArrowException, OverflowError) as error:
        raise InvalidError(f"the values do not make a table: {error}") from error
