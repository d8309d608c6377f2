from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from pennon import _display, _inputs, _pennon
from pennon._errors import Error, InvalidError
from pennon._reports import Stats

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


class Result:
    """The rows of a statement, which are computed as they are read.

    `collect` and the `to_*` methods other than `to_reader` keep the rows, and the
    result can then be read any number of times. Until then, iterating over it or
    passing it to another library streams it: once, with few batches in memory.
    """

    def __init__(self, rows: _pennon.Rows) -> None:
        self._rows = rows
        self._kept: _pennon.Frame | None = None

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return [name for name, _ in self._rows.header().columns()]

    @property
    def schema(self) -> pyarrow.Schema:
        """The names and types of the columns."""
        import pyarrow

        return pyarrow.schema(self._rows.header())

    @property
    def stats(self) -> Stats:
        """What the statement has cost so far. Read the rows first for the whole."""
        return self._rows.stats()

    def collect(self) -> Result:
        """Compute every row and keep them. Returns this result."""
        self._whole()
        return self

    def cancel(self) -> None:
        """Stop computing rows, from any thread. Readers get `CancelledError`."""
        self._rows.cancel()

    def to_arrow(self) -> pyarrow.Table:
        """Every row, without a copy."""
        return read_all(self._whole())

    def to_pandas(self, **options: Any) -> pandas.DataFrame:
        """Every row. The options are those of `pyarrow.Table.to_pandas`."""
        return self.to_arrow().to_pandas(**options)

    def to_polars(self) -> polars.DataFrame:
        """Every row. This needs no pyarrow."""
        import polars

        return polars.DataFrame(self._whole())

    def to_pylist(self) -> list[dict[str, Any]]:
        """Every row, as a dict of Python values."""
        rows: list[dict[str, Any]] = self.to_arrow().to_pylist()
        return rows

    def to_reader(self) -> pyarrow.RecordBatchReader:
        """Stream the rows through a reader."""
        import pyarrow

        return pyarrow.RecordBatchReader.from_batches(self.schema, iter(self))

    def batches(self, rows: int) -> Iterator[pyarrow.RecordBatch]:
        """Stream the rows in batches of exactly so many, but for the last."""
        _inputs.count("rows", operator.index(rows))
        return resized(self, rows)

    def __iter__(self) -> Iterator[pyarrow.RecordBatch]:
        """Stream the rows, a batch at a time."""
        frames = [self._kept] if self._kept else iter(self._rows.cursor().next, None)
        for frame in frames:
            yield from read_all(frame).to_batches()

    def __arrow_c_schema__(self) -> object:
        return self._rows.header().__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        if self._kept:
            return self._kept.__arrow_c_stream__(requested_schema)
        return self._rows.cursor().export()

    def __repr__(self) -> str:
        preview = self._preview()
        return preview if isinstance(preview, str) else _display.text(preview)

    def _repr_html_(self) -> str | None:
        preview = self._preview()
        return None if isinstance(preview, str) else _display.html(preview)

    def _preview(self) -> _pennon.Frame | str:
        """The first rows, or why there are none to show."""
        if not self.columns:
            return "<pennon.Result with no columns>"
        try:
            if not self._kept and self._rows.is_streamed():
                return "<pennon.Result, streamed>"
            return self._kept or self._rows.first(_display.ROWS + 1)
        except Error as error:
            return f"<pennon.Result, failed: {error}>"

    def _whole(self) -> _pennon.Frame:
        self._kept = self._kept or self._rows.first(None)
        return self._kept

    def _as_input(self) -> object:
        return self._kept or self._rows.cursor()


def resized(
    batches: Iterable[pyarrow.RecordBatch], rows: int
) -> Iterator[pyarrow.RecordBatch]:
    pieces, missing = [], rows
    for batch in batches:
        start = 0
        while start < len(batch):
            pieces.append(batch.slice(start, missing))
            start += len(pieces[-1])
            missing -= len(pieces[-1])
            if missing == 0:
                yield concatenated(pieces)
                pieces, missing = [], rows
    if pieces:
        yield concatenated(pieces)


def concatenated(pieces: list[pyarrow.RecordBatch]) -> pyarrow.RecordBatch:
    import pyarrow

    if len(pieces) == 1:
        return pieces[0]
    by_column = zip(*(piece.columns for piece in pieces), strict=True)
    try:
        columns = [pyarrow.concat_arrays(arrays) for arrays in by_column]
    except pyarrow.ArrowInvalid as error:
        raise InvalidError(f"so many rows do not fit in one batch: {error}") from error
    return pyarrow.RecordBatch.from_arrays(columns, schema=pieces[0].schema)


def read_all(frame: _pennon.Frame) -> pyarrow.Table:
    import pyarrow

    return pyarrow.RecordBatchReader.from_stream(frame).read_all()
