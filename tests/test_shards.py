"""A fresh tier that pylance has split into shards."""

import lance
import pyarrow as pa
import pytest
from lance.mem_wal import evaluate_sharding_spec

from support.cli import Pennon
from support.datasets import unchanged
from support.oracle import rows
from support.pylance import Pylance
from support.tables import keyed, parquet
from support.tier import (
    T,
    TheirWriter,
    as_map,
    delete,
    pairs,
    read,
    scan_generations,
    send,
    shards,
    upsert,
)


def buckets_of(table: pa.Table) -> list[int]:
    dataset = lance.dataset(T)
    details = dataset.mem_wal_index_details()
    assert details
    (batch,) = table.combine_chunks().to_batches()
    spec = details["sharding_specs"][0]
    return list(evaluate_sharding_spec(batch, spec, dataset.lance_schema)[0].tolist())


def test_shards_hide_the_base_but_not_each_other(
    pennon: Pennon, pylance: Pylance
) -> None:
    pylance.write(pairs({1: "old", 2: "old", 3: "old"}), T)
    pylance.apply(T, "initialize_mem_wal")
    TheirWriter(pylance).put({1: "a"}).delete([3]).close()
    second = TheirWriter(pylance).put({1: "b", 2: "b"}).close()
    expected = [(1, "a"), (1, "b"), (2, "b")]
    assert sorted(rows(pennon.read(T))) == expected
    assert sorted(rows(scan_generations(pylance))) == expected
    with unchanged(T):
        for command in ("check", "compact"):
            pennon.refuses(command, T, naming="id = 1 several shards")
        pennon.refuses("sql", f"DELETE FROM '{T}' WHERE id = 2", naming="shards")
        pennon.refuses("upsert", parquet(pairs({5: "x"})), T, naming=second)
    TheirWriter(pylance, second).delete([1])
    pennon.run("compact", T)
    assert as_map(pylance.read(T)) == {1: "a", 2: "b"}


@pytest.mark.parametrize("kind", ["int8", "uint16", "int32", "int64", "string"])
def test_our_writes_follow_the_buckets(pennon: Pennon, kind: str) -> None:
    values = [f"é{n}" * n for n in range(100)] if kind == "string" else range(100)
    ids = pa.array([n - 50 for n in range(100)] if kind[0] == "i" else values, kind)
    table = keyed(pa.table({"id": ids}))
    lance.write_dataset(table[:1], T).initialize_mem_wal(
        bucket_column="id", num_buckets=5
    )
    for _ in range(2):
        send(pennon, "upsert", table)
    pennon.run("flush", T)
    generations = [lance.dataset(next(shard.glob("*_gen_1"))) for shard in shards()]
    held = [set(buckets_of(part.to_table(["id"]))) for part in generations]
    assert sorted(map(list, held)) == [[0], [1], [2], [3], [4]]
    assert len(pennon.read(T)) == 100


def test_we_find_which_bucket_a_shard_is_for(pennon: Pennon, pylance: Pylance) -> None:
    pylance.write(pairs({0: "old"}), T)
    pylance.apply(T, "initialize_mem_wal", bucket_column="id", num_buckets=3)
    buckets = buckets_of(pairs(dict.fromkeys(range(30))))
    for bucket in (0, 1):
        own = [key for key in range(30) if buckets[key] == bucket]
        TheirWriter(pylance).put(dict.fromkeys(own, "theirs")).close()
    upsert(pennon, dict.fromkeys(range(30), "ours"))
    pennon.run("compact", T)
    delete(pennon, range(10))
    assert (read(pennon), len(shards())) == (dict.fromkeys(range(10, 30), "ours"), 3)


def test_a_shard_for_each_value_of_a_key_column(pennon: Pennon) -> None:
    lance.write_dataset(pairs({1: "old"}), T).initialize_mem_wal(identity_column="id")
    upsert(pennon, {1: "a", 2: "a"})
    upsert(pennon, {2: "b"})
    assert (read(pennon), len(shards())) == ({1: "a", 2: "b"}, 2)


def test_sharding_by_another_column_is_refused(pennon: Pennon) -> None:
    lance.write_dataset(pairs({1: "old"}), T).initialize_mem_wal(identity_column="v")
    source = parquet(pairs({1: "new"}))
    pennon.refuses("upsert", source, T, naming="sharded column v key")
