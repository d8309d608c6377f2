"""Brings arguments to the few forms that the native module takes."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from pennon._errors import InvalidError, NotFoundError, UnsupportedError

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
Version: TypeAlias = int | str | datetime
Data: TypeAlias = (
    ArrowStream
    | LanceDataset
    | Location
    | Sequence[Location]
    | Mapping[str, Any]
    | Sequence[Mapping[str, Any]]
)

MARKS = "__pennon_given"
"""The column in which partial rows tell the engine what each of them gives."""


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


def version(given: Version | None) -> Version | None:
    """A number, a tag, or a time with its zone."""
    if isinstance(given, datetime):
        if given.timestamp() < 0:
            raise NotFoundError(f"there is no version at {given}")
        return given.astimezone()
    return given if isinstance(given, str) else count("version", given, least=0)


def rows(data: Any, session: Session, partial: bool = False) -> object:
    """A list of paths, one of the native classes, or an exporter of an Arrow stream.

    If `partial`, a list of dicts also says which keys each one has.
    """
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
            values = {c: [row.get(c) for row in data] for c in columns}
            return from_python(values | ({MARKS: marks(data)} if partial else {}))
    raise TypeError(
        f"cannot read rows from {type(data).__name__}: expected a frame with"
        " __arrow_c_stream__, a table, a path, a dict of columns or a list of dicts"
    )


def marks(objects: Sequence[Any]) -> object:
    """A struct for each dict, whose fields are NULL where that lacks their keys."""
    import pyarrow as pa

    dicts = [item if isinstance(item, Mapping) else {} for item in objects]
    fields = {}
    for name in dict.fromkeys(key for item in dicts for key in item):
        absent = pa.array([name not in item for item in dicts])
        values = [item.get(name) for item in dicts]
        if any(isinstance(value, Mapping) and value for value in values):
            inner: Any = marks(values)
            fields[str(name)] = pa.StructArray.from_arrays(
                inner.flatten(), fields=list(inner.type), mask=absent
            )
        else:
            fields[str(name)] = pa.array(
                [name in item or None for item in dicts], "bool"
            )
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def taking(
    add_columns: bool,
    ignore_extra: bool,
    partial: bool = False,
    delete_when: str | None = None,
) -> dict[str, object]:
    """How to take a source's rows, for the native calls."""
    if add_columns and ignore_extra:
        raise InvalidError("give add_columns or ignore_extra, but not both")
    return {
        "partial": partial,
        "add_columns": add_columns,
        "ignore_extra": ignore_extra,
        "delete_when": delete_when,
    }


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
