"""Work that is timed at two sizes. Each case gives its side for one size."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bench.config import Config
from bench.files import scratch, write_arrow
from bench.inputs import many_columns, narrow
from bench.inputs.keyed import Numbers
from bench.inputs.many_columns import ManyColumns
from bench.inputs.narrow import Narrow
from bench.pennon import Pennon
from bench.queries import Query
from bench.timing import Side

FACTOR = 10
TABLE_ROWS = 10_000
UPSERTS = 1000


def write_side(
    config: Config, base: Path, write: Callable[[Path], float], result: Query
) -> Side:
    """A write to a new copy of `base` in each run. The warm-up is read back."""

    def once(check: bool = False) -> float:
        with scratch(config.data, base) as dataset:
            seconds = write(dataset)
            if check:
                Pennon.of(config).checked({"t": dataset}, result)
            return seconds

    return Side.of(once, once(check=True))


def upsert_side(config: Config, base: Path, source: Path, result: Query) -> Side:
    def row_by_row(dataset: Path) -> float:
        flags = ("--batch-rows", "1", "--no-sync")
        return Pennon.of(config).write("upsert", source, dataset, *flags)["seconds"]

    return write_side(config, base, row_by_row, result)


@contextmanager
def column_upserts(config: Config, columns: int) -> Iterator[Side]:
    wide = ManyColumns(config.data, columns)
    changed = many_columns.CHANGED_ROWS
    # Every changed row, and the first that must be as it was.
    rows = [wide.table(changed), wide.table(many_columns.ROWS).slice(changed, 1)]
    sql = f"SELECT * FROM t WHERE id <= {changed} ORDER BY id"
    result = Query.expecting("column_upserts", sql, pa.concat_tables(rows), True)
    yield upsert_side(config, wide.base(), wide.changes(), result)


@contextmanager
def order_by_all(config: Config, columns: int) -> Iterator[Side]:
    wide = ManyColumns(config.data, columns)
    table = wide.table(many_columns.ROWS)
    first = table.sort_by([(name, "ascending") for name in table.column_names])[:1]
    sql = "SELECT * FROM t ORDER BY ALL LIMIT 1"
    query = Query.expecting("order_by_all", sql, first, ordered=True)
    yield Side.of(
        lambda: Pennon.of(config).checked({"t": wide.base()}, query)["seconds"]
    )


def small_table(config: Config) -> Narrow:
    """The same table under either number of statements."""
    return Narrow(config.data, config.scaled(TABLE_ROWS))


def changed_rows(small: Narrow, ids: Numbers) -> pa.Table:
    return narrow.table(ids, small.changed_values(ids))


def insert_script(small: Narrow, ids: Numbers) -> str:
    statement = "INSERT INTO t VALUES ({id}, {g}, {v}, {f}, '{s}');\n"
    return "".join(map(statement.format_map, changed_rows(small, ids).to_pylist()))


def update_script(small: Narrow, ids: Numbers) -> str:
    statement = "UPDATE t SET v = {v}, f = {f}, s = '{s}' WHERE id = {id};\n"
    return "".join(map(statement.format_map, changed_rows(small, ids).to_pylist()))


def run_script(config: Config, script: str, dataset: Path) -> float:
    """The whole process is timed, so work between statements counts too."""
    file = dataset.with_name("script.sql")
    file.write_text(script)
    flags = ("--no-sync", "--format", "csv", "-t", f"t={dataset}")
    return Pennon.of(config).run("sql", *flags, "-f", file).seconds


def script_side(config: Config, script: str, ids: Numbers) -> Side:
    small = small_table(config)
    result = narrow.totals(small.values_after(ids))
    return write_side(config, small.base(), partial(run_script, config, script), result)


@contextmanager
def inserts(config: Config, count: int) -> Iterator[Side]:
    small = small_table(config)
    ids = small.rows + np.arange(count)
    yield script_side(config, insert_script(small, ids), ids)


@contextmanager
def updates(config: Config, count: int) -> Iterator[Side]:
    ids = np.arange(count)
    yield script_side(config, update_script(small_table(config), ids), ids)


@contextmanager
def versioned_upserts(config: Config, versions: int) -> Iterator[Side]:
    """Upserts of new keys into the table that so many one-row UPDATEs leave."""
    small = small_table(config)
    updated = np.arange(versions)
    added = small.rows + np.arange(config.scaled(UPSERTS))
    result = narrow.totals(small.values_after(np.concatenate([updated, added])))
    with scratch(config.data, small.base()) as base:
        run_script(config, update_script(small, updated), base)
        source = base.with_name("added.arrow")
        write_arrow(changed_rows(small, added), source)
        yield upsert_side(config, base, source, result)


class Case(NamedTuple):
    usual: int
    unit: str
    side: Callable[[Config, int], AbstractContextManager[Side]]

    def sizes(self, config: Config) -> tuple[int, int]:
        usual = config.scaled(self.usual)
        return usual, FACTOR * usual


CASES = {
    "column_upserts": Case(200, "columns", column_upserts),
    "order_by_all": Case(200, "columns", order_by_all),
    "inserts": Case(200, "statements", inserts),
    "updates": Case(500, "statements", updates),
    "versioned_upserts": Case(500, "versions", versioned_upserts),
}
