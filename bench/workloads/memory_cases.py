"""Work that must fit a memory limit. Each case measures one command and checks it."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.config import BenchError, Config
from bench.files import scratch
from bench.inputs import narrow, vectors
from bench.inputs.long_values import EqualStrings, WideRows
from bench.inputs.narrow import Narrow
from bench.process import CommandError
from bench.queries import Query
from bench.trial import Trial

OLD, NEW = 0, 1
"""The editions of the wide rows."""
INTO_THE_LOG = ("--no-maintenance", "--no-sync")


def equal_strings(config: Config) -> Path:
    return EqualStrings(config).dataset()


def long_scan(trial: Trial) -> None:
    trial.query(equal_strings(trial.config), EqualStrings(trial.config).lengths())


def long_check(trial: Trial) -> None:
    trial.run("check", equal_strings(trial.config))


def wide_inputs(config: Config) -> tuple[Path, Path, Path]:
    rows = WideRows(config)
    return rows.dataset(OLD), rows.dataset(NEW), rows.two_columns(NEW)


def wide_merge(trial: Trial) -> None:
    rows = WideRows(trial.config)
    with scratch(trial.config.data, rows.dataset(OLD)) as dataset:
        trial.run("merge", rows.two_columns(NEW), dataset)
        trial.unlimited.checked({"t": dataset}, rows.contents(v=NEW, edition=OLD))


def wide_upsert(trial: Trial) -> None:
    rows = WideRows(trial.config)
    with scratch(trial.config.data, rows.dataset(OLD)) as dataset:
        trial.run("upsert", rows.dataset(NEW), dataset)
        trial.unlimited.checked({"t": dataset}, rows.contents(v=NEW, edition=NEW))


def wide_compact(trial: Trial) -> None:
    rows = WideRows(trial.config)
    with scratch(trial.config.data, rows.dataset(OLD)) as dataset:
        trial.unlimited.run("upsert", rows.dataset(NEW), dataset, *INTO_THE_LOG)
        trial.unlimited.run("flush", dataset, "--no-sync")
        trial.run("compact", dataset)
        trial.unlimited.checked({"t": dataset}, rows.contents(v=NEW, edition=NEW))
        if lance.dataset(dataset).count_rows(f"v = {NEW}") != rows.rows:
            raise BenchError("`pennon compact` left rows out of the base table")


def narrow_of(config: Config) -> Narrow:
    return Narrow(config.data, config.scaled(8_000_000))


def narrow_base(config: Config) -> Path:
    return narrow_of(config).base()


def narrow_inputs(config: Config) -> tuple[Path, Path]:
    return narrow_base(config), narrow_of(config).changes()


def totals_after_changes(rows: Narrow) -> Query:
    return narrow.totals(rows.values_after(rows.changed_ids()))


def unflushed_read(trial: Trial) -> None:
    rows = narrow_of(trial.config)
    with scratch(trial.config.data, rows.base()) as dataset:
        trial.unlimited.run("upsert", rows.changes(), dataset, *INTO_THE_LOG)
        trial.query(dataset, totals_after_changes(rows))


def narrow_flush(trial: Trial) -> None:
    rows = narrow_of(trial.config)
    with scratch(trial.config.data, rows.base()) as dataset:
        trial.unlimited.run("upsert", rows.changes(), dataset, *INTO_THE_LOG)
        trial.run("flush", dataset)
        trial.unlimited.checked({"t": dataset}, totals_after_changes(rows))


def narrow_write(trial: Trial, command: str) -> None:
    rows = narrow_of(trial.config)
    with scratch(trial.config.data, rows.base()) as dataset:
        trial.run(command, rows.changes(), dataset)
        trial.unlimited.checked({"t": dataset}, totals_after_changes(rows))


def count_distinct(trial: Trial) -> None:
    rows = narrow_of(trial.config)
    sql = "SELECT g, count(DISTINCT v), count(DISTINCT s) FROM t GROUP BY g"
    groups, sizes = np.unique(np.arange(rows.rows) % narrow.GROUPS, return_counts=True)
    expected = pa.table({"g": groups, "v": sizes, "s": sizes})
    trial.query(rows.base(), Query.expecting("count_distinct", sql, expected, False))


def window(trial: Trial) -> None:
    """A row counts only if the window gave it the right total."""
    rows = narrow_of(trial.config)
    v = rows.values()
    summed = "SELECT *, sum(f) OVER () AS total FROM t"
    source = f"({summed}) WHERE total = {v.sum() / 4}"
    trial.query(rows.base(), narrow.totals(v, source))


def union(trial: Trial) -> None:
    """Half of the rows are on both sides."""
    rows = narrow_of(trial.config)
    quarter = rows.rows // 4
    low = f"SELECT * FROM t WHERE id < {3 * quarter}"
    high = f"SELECT * FROM t WHERE id >= {quarter}"
    trial.query(rows.base(), narrow.totals(rows.values(), f"({low} UNION {high})"))


def temporary_table(trial: Trial) -> None:
    rows = narrow_of(trial.config)
    query = narrow.totals(rows.values(), "kept")
    script = f"CREATE TEMPORARY TABLE kept AS SELECT * FROM t; {query.sql}"
    lines = trial.sql(rows.base(), script, "--format", "jsonl").splitlines()
    answer = pa.Table.from_pylist([json.loads(lines[-1])])
    query.check("temporary_table by Pennon", answer)


def sort_offset(trial: Trial) -> None:
    rows = narrow_of(trial.config)
    middle = rows.rows // 2
    sql = f"SELECT * FROM t ORDER BY s LIMIT 1 OFFSET {middle}"
    ids = np.flatnonzero(rows.values() == middle)
    expected = narrow.table(ids, np.array([middle]))
    trial.query(rows.base(), Query.expecting("sort_offset", sql, expected, True))


def failed_sort(trial: Trial) -> None:
    """A query that fails halfway through its sorted rows, while they are on disk."""
    rows = narrow_of(trial.config)
    middle = rows.rows // 2
    ranked = "SELECT *, row_number() OVER (ORDER BY s) - 1 AS n FROM t"
    cast = f"CAST(CASE WHEN n = {middle} THEN s END AS BIGINT)"
    sql = f"SELECT max({cast}), sum(id), sum(v), sum(f) FROM ({ranked})"
    try:
        trial.sql(rows.base(), sql)
    except CommandError as error:
        if error.status != 1 or narrow.text_of(middle) not in error.done.stderr:
            raise
    else:
        raise BenchError("wrong answer, failed_sort by Pennon: the cast did not fail")


def sort_vectors(trial: Trial) -> None:
    dataset = vectors.dataset(trial.config)
    with scratch(trial.config.data) as path:
        output = path.with_name("sorted.arrow")
        sql = "SELECT * FROM t ORDER BY score"
        trial.sql(dataset, sql, "--format", "arrow", "-o", output)
        answer = pa.ipc.open_stream(pa.memory_map(str(output))).read_all()
        stored = lance.dataset(dataset).to_table()
        expected = stored.take(pc.sort_indices(stored["score"]))
        if not answer.cast(expected.schema).equals(expected):
            raise BenchError("wrong answer, sort_vectors by Pennon")


class Case(NamedTuple):
    inputs: Callable[[Config], object]
    work: Callable[[Trial], None]


CASES = {
    "long_scan": Case(equal_strings, long_scan),
    "long_check": Case(equal_strings, long_check),
    "wide_merge": Case(wide_inputs, wide_merge),
    "wide_upsert": Case(wide_inputs, wide_upsert),
    "wide_compact": Case(wide_inputs, wide_compact),
    "unflushed_read": Case(narrow_inputs, unflushed_read),
    "count_distinct": Case(narrow_base, count_distinct),
    "window": Case(narrow_base, window),
    "union": Case(narrow_base, union),
    "temporary_table": Case(narrow_base, temporary_table),
    "narrow_flush": Case(narrow_inputs, narrow_flush),
    "narrow_upsert": Case(narrow_inputs, lambda trial: narrow_write(trial, "upsert")),
    "narrow_merge": Case(narrow_inputs, lambda trial: narrow_write(trial, "merge")),
    "sort_vectors": Case(vectors.dataset, sort_vectors),
    "sort_offset": Case(narrow_base, sort_offset),
    "failed_sort": Case(narrow_base, failed_sort),
}
