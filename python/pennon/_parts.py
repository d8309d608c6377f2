"""Rows that come in parts: from a generator, or as a list of batches."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from tempfile import SpooledTemporaryFile
from types import GeneratorType
from typing import TYPE_CHECKING

from pennon._errors import InvalidError

if TYPE_CHECKING:
    import pyarrow

MARKS = "__pennon_given"
"""The column in which partial rows tell the engine what each of them gives."""
SPOOL_MEMORY_BYTES = 16 << 20


@dataclass(frozen=True)
class Part:
    table: pyarrow.Table
    is_of_dicts: bool
    """A dict leaves out what it has no value for. A batch has every column."""


def joined(parts: Iterable[Part]) -> pyarrow.Table:
    """One table, with types that hold the values of every part."""
    import pyarrow as pa

    parts = list(parts)
    schemas = [part.table.schema for part in parts]
    try:
        schema = pa.unify_schemas(schemas, promote_options="permissive")
        return pa.concat_tables(fitted(part, schema) for part in parts)
    except pa.ArrowException as error:
        raise InvalidError(f"the batches do not make a table: {error}") from error


def streamed(first: Part, others: Iterable[Part]) -> Iterator[pyarrow.Table]:
    """Each part in turn, with the columns and the types of the first."""
    yield copied(first.table)
    schema = first.table.schema
    del first
    for part in others:
        yield copied(fitted(part, schema))


def collected(rows: object) -> object:
    """The same rows, in memory if they were streamed."""
    if not isinstance(rows, GeneratorType):
        return rows
    import pyarrow as pa

    return pa.concat_tables(rows)


def finished(rows: object) -> object:
    """The same rows, once a generator has given them all. Many wait in a file.

    This is for the fresh tier, which can't take back what it has written.
    """
    return spooled(rows) if isinstance(rows, GeneratorType) else rows


def spooled(tables: Iterator[pyarrow.Table]) -> Iterator[pyarrow.Table]:
    import pyarrow as pa

    first = next(tables)
    # A slice of views would be written with all the bytes of what it was cut from.
    plain = {"string_view": pa.string(), "binary_view": pa.binary()}
    fields = [of.with_type(plain.get(str(of.type), of.type)) for of in first.schema]
    schema = pa.schema(fields, first.schema.metadata)
    with SpooledTemporaryFile(SPOOL_MEMORY_BYTES) as file:
        with pa.ipc.new_stream(file, schema) as writer:
            for table in chain([first], tables):
                writer.write_table(table.cast(schema))
        file.seek(0)
        yield schema.empty_table()
        for batch in pa.ipc.open_stream(file):
            yield pa.Table.from_batches([batch])


def copied(table: pyarrow.Table) -> pyarrow.Table:
    """A generator may fill the same array again, while its last rows still wait."""
    import pyarrow as pa

    columns = [
        pa.chunked_array([pa.concat_arrays([of]) for of in column.chunks], column.type)
        for column in table.columns
    ]
    return pa.Table.from_arrays(columns, schema=table.schema)


def fitted(part: Part, schema: pyarrow.Schema) -> pyarrow.Table:
    """The part with the schema's columns, which it may have in any order."""
    import pyarrow as pa

    table = part.table
    if table.schema.equals(schema):
        return table
    names = table.column_names
    if len(set(names)) < len(names):
        raise InvalidError("a batch has two columns of the same name")
    for name in names:
        if name not in schema.names:
            raise InvalidError(f"column {name} is not among the first rows' columns")
    columns = []
    for field in schema:
        if field.name == MARKS and MARKS in names:
            columns.append(marks_as(table[MARKS].combine_chunks(), field.type))
        elif field.name == MARKS and len(table):
            raise InvalidError("partial rows must all be dicts, or all be frames")
        elif field.name in names:
            columns.append(converted(table[field.name], field, part.is_of_dicts))
        elif part.is_of_dicts:
            columns.append(pa.nulls(len(table), field.type))
        else:
            raise InvalidError(f"a batch lacks the column {field.name}")
    return pa.Table.from_arrays(columns, schema=schema)


def marks_as(marks: pyarrow.Array, kind: pyarrow.DataType) -> pyarrow.Array:
    """The same marks, as a struct wherever other rows have had a dict."""
    import pyarrow as pa

    if not pa.types.is_struct(kind):
        return pa.array([valid or None for valid in marks.is_valid().to_pylist()], kind)
    given = {}
    if pa.types.is_struct(marks.type):
        given = dict(zip((of.name for of in marks.type), marks.flatten(), strict=True))
    absent = pa.nulls(len(marks))
    inner = [marks_as(given.get(of.name, absent), of.type) for of in kind]
    return pa.StructArray.from_arrays(inner, fields=list(kind), mask=marks.is_null())


def converted(
    column: pyarrow.ChunkedArray, field: pyarrow.Field, is_of_dicts: bool
) -> pyarrow.ChunkedArray:
    """The column in the field's type, if that changes no value."""
    import pyarrow as pa

    if column.type == field.type:
        return column
    schemas = [pa.schema([field]), pa.schema([field.with_type(column.type)])]
    with suppress(pa.ArrowException):
        wider = pa.unify_schemas(schemas, promote_options="permissive").types[0]
        cast = column.cast(field.type)
        # A cast rounds floats, and adds and drops the fields of a struct.
        is_exact = wider == field.type or cast.cast(wider).equals(column.cast(wider))
        if is_exact and (is_of_dicts or not lacks_fields(column.type, field.type)):
            return cast
    raise InvalidError(
        f"column {field.name} is {field.type} in some rows and {column.type} in"
        " others; give batches of pyarrow that all have the same types"
    )


def lacks_fields(given: pyarrow.DataType, wanted: pyarrow.DataType) -> bool:
    import pyarrow as pa

    if not (pa.types.is_struct(given) and pa.types.is_struct(wanted)):
        return False
    inner = {field.name: field.type for field in given}
    return any(
        field.name not in inner or lacks_fields(inner[field.name], field.type)
        for field in wanted
    )
