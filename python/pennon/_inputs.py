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
    pass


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
    | Mapping[str, Any]
    | Iterable[ArrowStream | Location | Mapping[str, Any] | Sequence[Mapping[str, Any]]]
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


def positions(given: Any) -> list[int]:
    """Whole numbers, from a list or an array."""
    items = given.tolist() if hasattr(given, "tolist") else given
    items = items.to_pylist() if hasattr(items, "to_pylist") else items
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise TypeError(f"positions are a list or an array, not {type(given).__name__}")
    numbers = list(items)
    for kind in set(map(type, numbers)):
        # A mask of booleans would pass for rows 0 and 1.
        if kind is bool or not hasattr(kind, "__index__"):
            raise TypeError(f"a position is an integer, not {kind.__name__}")
    for end in (min(numbers, default=0), max(numbers, default=0)):
        if not 0 <= operator.index(end) < 2**63:
            raise InvalidError(
                f"position {end} is out of range: positions go from 0 to len(table) - 1"
            )
    return numbers


def version(given: Version | None) -> Version | None:
    """A number, a tag, or a time with its zone."""
    if isinstance(given, datetime):
        if given.timestamp() < 0:
            raise NotFoundError(f"there is no version at {given}")
        return given.astimezone()
    return given if isinstance(given, str) else count("version", given, least=0)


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
