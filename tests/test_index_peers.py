"""pylance searches and maintains the indices that Pennon builds."""

import lance
import numpy as np
import pyarrow as pa
import pytest

from support.indexed import (
    COLUMNS,
    ROWS,
    Column,
    Sample,
    assert_lookups,
    coverage,
    create_indices,
    maintained_by,
    segment_counts,
)
from support.pylance import Pylance
from support.tier import T, send


def plain_filters(column: Column) -> list[str]:
    name, literals = column.name, column.target.literals
    if column.is_list:
        first, second, usual = literals[0], literals[1], literals[len(column.low)]
        return [
            f"array_has_any({name}, [{first}, {second}])",
            f"array_has_all({name}, [{usual}])",
            f"NOT array_has_any({name}, [{usual}])",
        ]
    usual = literals[len(column.low)]
    if column.name == "zoned":
        usual = f"TIMESTAMP '{column.usual[0].removesuffix('+00:00')}'"
    return [f"{name} = {usual}", f"{name} < {usual}", f"{name} IS NULL"]


def assert_searches(peer: Pylance, wheres: list[str]) -> None:
    peer.read(T, limit=1)
    for where in wheres:
        found, plan = peer.call("look_up", T, where, indices=True)
        assert "ScalarIndexQuery" in plan, where
        assert found == peer.call("look_up", T, where, indices=False)[0], where


def filters_of(sample: Sample) -> list[str]:
    indexed = [column for column in sample.columns if column.name in sample.kinds]
    return [where for column in indexed for where in plain_filters(column)]


@pytest.mark.parametrize("seed", range(2))
def test_every_type(pennon, peers, pylance15, seed):
    sample = Sample(COLUMNS, seed)
    table = sample.rows(range(5000))
    pylance15.write(table, T, max_rows_per_file=2000, enable_stable_row_ids=seed == 0)
    sample.index(pennon)
    for peer in peers:
        assert_searches(peer, filters_of(sample))
    kinds = {i.name: i.index_type.lower() for i in lance.dataset(T).describe_indices()}
    assert kinds == {f"{c}_idx": k.replace("_", "") for c, k in sample.kinds.items()}


@pytest.mark.parametrize("stable_row_ids", [False, True])
def test_upkeep_by_turns(pennon, pylance, stable_row_ids):
    sample = Sample(maintained_by(pylance), stable_row_ids)
    options = {"max_rows_per_file": 2000, "enable_stable_row_ids": stable_row_ids}
    pylance.write(sample.rows(range(5000)), T, **options)
    sample.index(pennon)

    pylance.apply(T, "delete", "id % 5 = 0")
    pylance.write(sample.rows(range(5000, 5500)), T, mode="append")
    pylance.call("optimize", T, "optimize_indices")
    pylance.call("optimize", T, "compact_files")
    assert set(coverage(pennon).values()) == {(4500, 0)}
    assert_searches(pylance, filters_of(sample))

    send(pennon, "upsert", sample.rows(range(1, 6000, 10)))
    pennon.run("compact", T)
    assert set(coverage(pennon).values()) == {(4550, 0)}
    assert_searches(pylance, filters_of(sample))
    pennon.run("check", T)


@pytest.mark.parametrize("rows", [0, 5000], ids=["empty", "all NULL"])
def test_an_index_without_values(pennon, pylance, oracle, rows):
    types = {"n": pa.int64(), "word": pa.string(), "tags": pa.list_(pa.string())}
    nulls = {name: pa.nulls(rows, kind) for name, kind in types.items()}
    pylance.write(pa.table({"id": pa.array(range(rows), "int64"), **nulls}), T)
    create_indices(pennon, {"n": "btree", "word": "bitmap", "tags": "label_list"})
    wheres = ["n = 7", "n IS NULL", "word = 'w7'", "word IS NULL"]
    wheres += ["array_has_any(tags, ['w7'])"]
    assert set(coverage(pennon).values()) == {(rows, 0)}
    pennon.run("check", T)
    for where in wheres:
        found, _ = pylance.call("look_up", T, where, indices=True)
        assert found == list(range(rows if "NULL" in where else 0))

    words = [f"w{n % 5000}" for n in range(ROWS)]
    more = [range(rows, rows + ROWS), range(ROWS), words, [[word] for word in words]]
    pylance.write(pa.table(more, ["id", *types]), T, mode="append")
    pylance.call("optimize", T, "optimize_indices")
    assert set(coverage(pennon).values()) == {(rows + ROWS, 0)}
    assert_searches(pylance, wheres)
    assert_lookups(pennon, oracle, pylance.read(T), wheres, share=0.4)


@pytest.mark.parametrize("stable_row_ids", [False, True])
def test_a_large_segment_is_kept_unless_it_is_stale(pennon, peers, stable_row_ids):
    """An updated row keeps its stable id, under which the old segment has its old value."""
    rows = 530_000  # `compact` would rewrite a smaller fragment.
    table = pa.table({"id": np.arange(rows), "n": np.arange(rows)})
    lance.write_dataset(table, T, enable_stable_row_ids=stable_row_ids)
    create_indices(pennon, {"n": "btree"})
    pennon.change(f"UPDATE '{T}' SET n = -1 WHERE n = 5")
    pennon.run("compact", T)
    assert coverage(pennon) == {"n_idx": (rows, 0)}
    assert segment_counts()["n_idx"] == (1 if stable_row_ids else 2)
    for peer in peers:
        assert_searches(peer, ["n = 5", "n = -1", "n < 9"])
