"""Brings frames, dicts and generators to the forms that the native module takes."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from copy import copy
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from pennon import _parts
from pennon._errors import InvalidError
from pennon._inputs import is_a

if TYPE_CHECKING:
    from pennon._session import Session

DICTS_A_PART = 1024
"""How many of a generator's dicts are taken at a time. The first settle the types."""


def rows(data: Any, session: Session, partial: bool = False) -> object:
    """A list of paths, one of the native classes, an exporter of an Arrow stream, or
    a generator of pyarrow's tables that all have the same columns.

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
            return from_python(
                values | ({_parts.MARKS: marks(data)} if partial else {})
            )
        if all(isinstance(item, list) and is_part(item) for item in data):
            return rows(list(chain.from_iterable(data)), session, partial)
        return _parts.joined(part(item, session, partial) for item in data)
    if isinstance(data, Iterable) and not isinstance(data, bytes):
        return generated(iter(data), session, partial)
    raise TypeError(
        f"cannot read rows from {type(data).__name__}: expected a frame with"
        " __arrow_c_stream__, a table, a path, a dict of columns, or a list or a"
        " generator of dicts or frames"
    )


def generated(items: Iterator[Any], session: Session, partial: bool) -> object:
    """The first item tells whether they all are paths, rows or batches."""
    head = list(islice(items, 1))
    items = chain(head, items)
    if head and isinstance(head[0], str | os.PathLike):
        return rows(list(items), session)
    if head and isinstance(head[0], Mapping) and is_row(head[0]):
        items = in_lists(items)
    parts = (part(item, session, partial) for item in items)
    # An empty list of dicts has no columns to tell.
    parts = (part for part in parts if part.table.num_columns)
    first = next(parts, None)
    if first is None:
        raise InvalidError("a generator that gives nothing has no columns")
    return _parts.streamed(first, parts)


def is_row(item: Mapping[str, Any]) -> bool:
    """Whether a generator's dict is one row, rather than a batch's columns."""
    lengths = {length(value) for value in item.values()}
    if None in lengths or len(lengths) != 1:
        return True
    if any(getattr(value, "ndim", 1) == 2 for value in item.values()):
        return False
    raise InvalidError(
        "a generator's dict of lists could be one row or the columns of many:"
        " yield [row], or pyarrow.table(columns)"
    )


def length(value: object) -> int | None:
    """None for a value that could not be a column."""
    if isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", 1) == 0:
        return None
    return len(value) if isinstance(value, Sized) else None


def in_lists(dicts: Iterator[Any]) -> Iterator[list[dict[str, Any]]]:
    def kept(row: object) -> dict[str, Any]:
        if not isinstance(row, Mapping):
            raise TypeError(f"a generator of dicts gave {type(row).__name__}")
        # A generator may fill the same dict or the same array again.
        return {
            name: copy(value) if is_a(value, "numpy", "ndarray") else value
            for name, value in row.items()
        }

    while some := list(map(kept, islice(dicts, DICTS_A_PART))):
        yield some


def part(item: Any, session: Session, partial: bool) -> _parts.Part:
    """One item of a generator or of a list: a frame, columns or a list of dicts."""
    is_of_dicts = isinstance(item, list | tuple) and all(
        isinstance(row, Mapping) for row in item
    )
    is_frame = hasattr(item, "__arrow_c_stream__")
    if not (is_frame or is_of_dicts or isinstance(item, Mapping)):
        raise TypeError(
            f"cannot read rows from {type(item).__name__}: each item must be a frame"
            " with __arrow_c_stream__, a dict or a list of dicts"
        )
    import pyarrow as pa

    if is_of_dicts and not item:
        return _parts.Part(pa.table({}), is_of_dicts)
    is_ours = is_a(item, "pennon", "Table") or is_a(item, "pennon", "Result")
    frame = item if is_ours else rows(item, session, partial)
    if isinstance(frame, pa.RecordBatch | pa.Table):
        table = frame if isinstance(frame, pa.Table) else pa.Table.from_batches([frame])
        return _parts.Part(table, is_of_dicts)
    return _parts.Part(pa.RecordBatchReader.from_stream(frame).read_all(), is_of_dicts)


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


def from_python(columns: dict[str, Any]) -> object:
    import pyarrow as pa

    for name, values in columns.items():
        # pyarrow would make a row of each character.
        if isinstance(values, str | bytes) or not isinstance(values, Iterable):
            raise TypeError(
                f"column {name} must be a list of values; one row is a list of one dict"
            )
    try:
        return pa.table({name: column(values) for name, values in columns.items()})
    except (pa.ArrowException, OverflowError) as error:
        raise InvalidError(f"the values do not make a table: {error}") from error


def column(values: Any) -> object:
    """Each row of a 2-D NumPy array becomes a vector."""
    if not is_a(values, "numpy", "ndarray") or values.ndim < 2:
        return values
    if values.ndim > 2 or values.shape[1] == 0:
        raise InvalidError(
            f"an array of shape {values.shape} is no column: it needs one dimension,"
            " or two for vectors"
        )
    import numpy as np
    import pyarrow as pa

    items = pa.array(np.ravel(values))
    return pa.FixedSizeListArray.from_arrays(items, values.shape[1])


def keys(given: Any, session: Session, key: Callable[[], list[str]]) -> object:
    """Rows as for `rows`, or values of the `key`. A list of strings is not paths here."""
    if isinstance(given, Iterator) and not hasattr(given, "__arrow_c_stream__"):
        head = list(islice(given, 1))
        is_rows = head and is_part(head[0])
        given = chain(head, given) if is_rows else [*head, *given]
    is_array = is_a(given, "numpy", "ndarray") and given.ndim == 1
    if is_array or isinstance(given, list | tuple | set | range):
        given = list(given)
        if not (given and all(map(is_part, given))):
            given = columns_of(given, key())
    return rows(given, session)


def is_part(item: object) -> bool:
    """Whether an item has rows, rather than being the value of a key."""
    if isinstance(item, list) and item:
        return isinstance(item[0], Mapping)
    return isinstance(item, Mapping) or hasattr(item, "__arrow_c_stream__")


def columns_of(keys: list[Any], names: list[str]) -> dict[str, list[Any]]:
    if not names:
        raise InvalidError("the table has no key, which deletes need")
    rows = [key if isinstance(key, tuple | list) else (key,) for key in keys]
    if any(len(row) != len(names) for row in rows):
        raise InvalidError(f"each key must have one value for {' and '.join(names)}")
    return {name: [row[place] for row in rows] for place, name in enumerate(names)}
