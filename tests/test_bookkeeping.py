"""Index segments, row ids and names: what other tools rely on, beyond the rows."""

import fcntl
import os
from pathlib import Path

import lance
import pyarrow as pa
import pytest

from support.datasets import set_manifest_field
from support.oracle import rows
from support.tables import parquet
from support.tier import Map, T, as_map, pairs, read, upsert

OLD: Map = dict.fromkeys(range(8), "old")
DATA_FORMAT = 15  # The field's number in the manifest's message.


def segments() -> dict[str, set[int]]:
    """The live fragments that each segment of the index covers."""
    dataset = lance.dataset(T)
    live = {fragment.fragment_id for fragment in dataset.get_fragments()}
    (index,) = (i for i in dataset.describe_indices() if i.name == "v_idx")
    return {part.uuid: set(part.fragment_ids) & live for part in index.segments}


@pytest.mark.parametrize("sql", ["DELETE FROM t", "UPDATE t SET v = 'new'"])
def test_segments_survive_deferred_remapping(pennon, pylance, sql):
    pylance.write(pairs(OLD), T, max_rows_per_file=4)
    pylance.apply(T, "create_scalar_index", "v", "BTREE")
    pylance.write(pairs(dict.fromkeys(range(8, 14), "more")), T, mode="append")
    lance.dataset(T).optimize.optimize_indices(num_indices_to_merge=0)
    options = {"target_rows_per_fragment": 6, "defer_index_remap": True}
    lance.dataset(T).optimize.compact_files(**options)
    before = segments()
    assert len(before) == 2 and all(before.values())
    pennon.run("sql", f"{sql} WHERE id = 0", "--dir", ".")
    assert segments() == before
    assert set(as_map(pylance.read(T, filter="v = 'old'"))) == set(range(1, 8))


@pytest.mark.parametrize(
    "change",
    [
        ("sql", f"UPDATE '{T}' SET v = 'set' WHERE id IN (1, 2, 20)"),
        ("merge", "changes.parquet", T),
        ("compact", T),
    ],
)
def test_a_fresh_row_keeps_its_id_and_its_first_version(pennon, pylance, change):
    def lineage() -> dict[int, list[int]]:
        versions = ["_row_created_at_version", "_row_last_updated_at_version"]
        table = pylance.read(T, columns=["id", "_rowid", *versions])
        return {key: rest for key, *rest in rows(table)}

    pylance.write(pairs({0: "old"}), T, enable_stable_row_ids=True)
    pylance.write(pairs({1: "old", 2: "old", 3: "old"}), T, mode="append")
    before = lineage()
    upsert(pennon, {1: "fresh", 20: "fresh"})
    parquet(pairs({20: "set", 1: "set", 2: "set"}), "changes.parquet")
    pennon.run(*change)
    after = lineage()
    assert all(after[key][:2] == before[key][:2] for key in before)
    assert after[1][2] == after[20][1] == after[20][2] == 4
    assert after[3] == before[3] and len({row[0] for row in after.values()}) == 5
    pennon.run("compact", T)
    assert lineage() == after


def test_an_overwrite_says_what_it_drops(pennon, pylance):
    def overwrite(*flags: str) -> str:
        source = parquet(pa.table({"id": [1], "v": ["new"]}))
        return pennon.run("import", source, T, "--mode", "overwrite", *flags).errors

    pylance.write(pairs(OLD), T)
    assert not overwrite("--key", "id")
    pylance.apply(T, "create_scalar_index", "v", "BTREE")
    warnings = overwrite()
    assert "key (id)" in warnings and "index v_idx" in warnings
    assert not overwrite()


@pytest.mark.parametrize(
    "name", ["_rowid", "_rowaddr", "_row_created_at_version", "No. of items", "a`b"]
)
def test_a_name_that_lance_cannot_hold(pennon, pylance15, name):
    source = parquet(pa.table({"id": [1], name: [2]}))
    outcome = pennon.attempt("import", source, T)
    assert outcome.status == 1 and name in outcome.errors and not Path(T).exists()
    advice = outcome.errors[outcome.errors.index("CREATE TABLE") :]
    pennon.run("sql", advice.replace("'source'", f"'{source}'"))
    assert rows(pylance15.read("new.lance")) == [(1, 2)]


def test_file_version_2_3_is_refused(pennon, pylance15):
    pylance15.write(pairs(OLD), T, data_storage_version="2.3")
    pennon.refuses("sql", f"SELECT * FROM '{T}'", naming="version 2.3 support")
    pennon.refuses(
        "import", parquet(pairs({9: "new"})), T, "--mode", "append", naming="2.3"
    )


def test_a_wrongly_recorded_file_version(pennon, pylance):
    pylance.write(pairs(OLD), T, data_storage_version="2.0")
    set_manifest_field(T, DATA_FORMAT, b"\x12\x030.1")
    assert read(pennon) == OLD
    pennon.run("sql", f"INSERT INTO '{T}' VALUES (9, 'new')")
    assert as_map(pylance.read(T)) == OLD | {9: "new"}


def test_a_waiting_writer_names_the_holder_of_the_lock(pennon, pylance15):
    pylance15.write(pairs(OLD), T)
    upsert(pennon, {1: "first"})
    with Path(T, "_pennon/writers.lock").open("r+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.pwrite(lock.fileno(), os.getpid().to_bytes(4, "little"), 8)
        with pennon.start("upsert", parquet(pairs({1: "second"})), T) as waiting:
            assert f"process {os.getpid()} " in waiting.stderr.readline().decode()
            fcntl.flock(lock, fcntl.LOCK_UN)
            assert waiting.wait() == 0
    assert read(pennon) == OLD | {1: "second"}
    last_holder = Path(T, "_pennon/writers.lock").read_bytes()[8:]
    assert int.from_bytes(last_holder, "little") == waiting.pid
