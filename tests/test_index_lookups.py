"""Generated filters give DuckDB's rows with indices on and off, whoever built them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import lance
import pyarrow as pa
import pytest

from support.cli import Pennon
from support.filters import conditions
from support.indexed import (
    COLUMNS,
    FEW,
    ROWS,
    Sample,
    assert_lookups,
    coverage,
    create_indices,
    look_up,
    maintained_by,
    replaced,
    right_ids,
    segment_counts,
    without,
)
from support.oracle import Oracle
from support.pylance import Pylance
from support.tables import keyed
from support.tier import T, TheirWriter, keys, send


@dataclass
class Lookups:
    """Tries new filters each time."""

    pennon: Pennon
    oracle: Oracle
    sample: Sample
    seeds: Iterator[int]

    def check(self, table: pa.Table | None = None, *also: str) -> None:
        table = lance.dataset(T).to_table() if table is None else table
        wheres = [*conditions(next(self.seeds), self.sample.targets, 9), *also]
        assert_lookups(self.pennon, self.oracle, table, wheres, share=0.15)


@pytest.mark.parametrize(
    ("builder", "seed"),
    [
        ("pennon", 0),
        ("pennon", 1),
        ("pylance15", 2),
        ("pylance15", 3),
        ("pylance14", 4),
        ("pylance14", 5),
    ],
)
def test_every_type(request, pennon, oracle, pylance15, builder, seed):
    """Six seeds give each column each of its shapes under each kind of index."""
    sample = Sample(COLUMNS, seed)
    table = sample.write(pylance15, enable_stable_row_ids=seed in (1, 2, 5))
    sample.index(request.getfixturevalue(builder))
    wheres = conditions(seed, sample.targets, 2 * len(COLUMNS))
    assert_lookups(pennon, oracle, table, wheres, share=0.4)


@pytest.mark.parametrize(
    ("builder", "kind"), [("pennon", "btree"), ("pylance15", "bitmap")]
)
def test_zeros_and_nans_of_either_sign(request, pennon, oracle, builder, kind):
    """An index sorts them apart, and -NaN before all else."""
    nan = float("nan")
    values = [-nan, nan, -0.0, 0.0, -1.0, None, *range(1, ROWS)]
    table = pa.table({"id": range(len(values)), "x": pa.array(values, "double")})
    lance.write_dataset(table, T)
    create_indices(request.getfixturevalue(builder), {"x": kind})
    tests = ["= 0", "= -0.0", "< 0", "<= -0.0", "BETWEEN 0 AND 2", "> 19990"]
    tests += [f"{sign} CAST('NaN' AS DOUBLE)" for sign in ("=", ">=")]
    assert_lookups(pennon, oracle, table, [f"x {test}" for test in tests], share=0.7)


@pytest.mark.parametrize(
    ("builder", "stable_row_ids", "seed"),
    [
        ("pennon", False, 0),
        ("pennon", True, 1),
        ("pylance15", True, 3),
        ("pylance14", False, 4),
    ],
)
def test_after_pylances_changes(
    request, pennon, oracle, pylance15, builder, stable_row_ids, seed
):
    builder = request.getfixturevalue(builder)
    peer = builder if isinstance(builder, Pylance) else pylance15
    sample = Sample(maintained_by(peer), seed)
    lookups = Lookups(pennon, oracle, sample, count(seed * 100))
    sample.write(peer, enable_stable_row_ids=stable_row_ids)
    peer.apply(T, "delete", "id % 11 = 0")
    sample.index(builder)

    peer.write(sample.rows(range(ROWS, ROWS + 6000)), T, mode="append")
    peer.call("optimize", T, "optimize_indices", num_indices_to_merge=0)
    peer.write(sample.rows(range(2 * ROWS, 2 * ROWS + 100)), T, mode="append")
    peer.apply(T, "delete", "id % 5 = 0")
    peer.apply(T, "update", {"i64": "-1", "word": "'a'"}, "id % 3001 = 1 OR word = 'z'")
    # pylance 15 replaces a segment of stable ids with one of addresses.
    is_rebuilt = stable_row_ids and builder is pennon
    assert segment_counts()["i64_idx"] == (1 if is_rebuilt else 2)
    assert all(covered and others for covered, others in coverage(pennon).values())
    changed = ("i64 = -1", "word = 'a'", "word = 'z'")
    lookups.check(None, *changed)

    peer.call("merge", T, sample.rows(range(1, 6000)).select(["id", "i64", "word"]))
    lookups.check(None, *changed)

    # The second remapping passes through the first.
    for rows in (9000, 30_000):
        options = {"target_rows_per_fragment": rows}
        defers = not stable_row_ids
        peer.call("optimize", T, "compact_files", defer_index_remap=defers, **options)
        peer.apply(T, "delete", f"id % 7 = {rows % 7}")
    lookups.check(None, *changed)

    pennon.run("compact", T)
    assert not any(others for _, others in coverage(pennon).values())
    lookups.check(None, *changed)
    pennon.run("check", T)


@pytest.mark.parametrize(
    ("builder", "stable_row_ids", "seed"),
    [("pylance15", False, 1), ("pylance14", True, 2)],
)
def test_after_our_changes(
    request, pennon, oracle, pylance15, builder, stable_row_ids, seed
):
    sample = Sample(FEW, seed)
    lookups = Lookups(pennon, oracle, sample, count(seed * 100))
    table = sample.write(pylance15, enable_stable_row_ids=stable_row_ids)
    sample.index(request.getfixturevalue(builder))

    def write(command: str, ids: range) -> pa.Table:
        flags = ["--no-maintenance"] if command == "upsert" else []
        send(pennon, command, sample.rows(ids), *flags)
        return replaced(table, sample.rows(ids))

    table = write("merge", range(0, ROWS + 100, 9))
    pennon.change(f"DELETE FROM '{T}' WHERE word = 'a' OR i64 = -1")
    (deleted,) = right_ids(oracle, table, ["word = 'a' OR i64 = -1"])
    table = without(table, deleted)
    lookups.check(table)

    table = write("upsert", range(1, ROWS + 100, 4))
    pennon.run("flush", T)
    table = write("upsert", range(0, ROWS, 25))
    deleted = range(0, ROWS, 13)
    send(pennon, "delete", keys(deleted), "--no-maintenance")
    table = without(table, deleted)
    lookups.check(table)

    pennon.run("compact", T)
    assert set(coverage(pennon).values()) == {(table.num_rows, 0)}
    assert set(segment_counts().values()) == {1}
    lookups.check(table)
    pennon.run("check", T)


def test_a_generations_key_index(pennon, pylance):
    """Its files are slow to read, so it beats only one thread's scan of many strings."""

    def table(numbers, first_id):
        ids = range(first_id, first_id + len(numbers))
        return keyed(pa.table({"k": [f"k{n}" for n in numbers], "id": ids}))

    size = 250_000
    pylance.write(table([0, 1, 2, 3], size), T)
    pylance.apply(T, "initialize_mem_wal")
    writer = TheirWriter(pylance, max_memtable_rows=2 * size)
    writer.put(table(range(size)[::-1], 0)).put(table([1, 10], -2))
    assert writer.attempt("delete", table([2], 0).select(["k"])) is None
    writer.close()
    send(pennon, "delete", table([3], 0).select(["k"]), "--no-maintenance")
    wheres = ["k = 'k0'", "k IN ('k1', 'k10')", "k = 'k2'", "k = 'k3'", "k > 'k99998'"]
    found, searches = look_up(pennon, wheres, "--threads", 1)
    assert found == [[size - 1], [-2, -1], [], [], [size - 100_000]]
    assert all(searches)
