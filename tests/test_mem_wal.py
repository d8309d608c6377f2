"""The fresh tier is Lance's MemWAL, so pylance reads it, writes it and tampers."""

import shutil
import time
from pathlib import Path

import lance
import pyarrow as pa
import pytest

from support.arrow_types import storable
from support.cli import Pennon, finish
from support.datasets import assert_holds, latest_manifest, version
from support.oracle import assert_identical, by_id, rows
from support.pylance import Pylance
from support.tables import keyed, parquet
from support.tier import (
    Map,
    T,
    TheirWriter,
    as_map,
    delete,
    entries,
    pairs,
    read,
    scan_generations,
    send,
    shards,
    streaming,
    upsert,
)

OLD: Map = dict.fromkeys(range(1, 5), "old")
VACUUM = ("vacuum", T, "--older-than", "0s")


@pytest.fixture(autouse=True)
def base(pylance: Pylance) -> None:
    pylance.write(pairs(OLD), T, max_rows_per_file=2)


def start_anew(pylance: Pylance, table: pa.Table, **options: object) -> None:
    shutil.rmtree(T)
    pylance.write(table, T, **options)


def their_tier(pylance: Pylance, **options: object) -> TheirWriter:
    pylance.apply(T, "initialize_mem_wal", **options)
    return TheirWriter(pylance)


def test_we_read_and_fold_what_pylance_wrote(pennon: Pennon, pylance: Pylance) -> None:
    shard = their_tier(pylance).put({1: "a", 5: "a"}).put({5: "b"}).delete([2]).close()
    TheirWriter(pylance, shard).put({2: "c", 6: "c"}).delete([1]).close()
    writer = TheirWriter(pylance, shard).put({3: "d"}).delete([6])
    expected: Map = {2: "c", 3: "d", 4: "old", 5: "b"}
    assert read(pennon) == as_map(writer.read()) == expected
    for command in ("analyze", "check", "compact"):
        pennon.run(command, T)
    assert as_map(pylance.read(T)) == expected
    assert pennon.info(T)["fresh_rows"] == 0
    pennon.run(*VACUUM)

    # Nothing so far has fenced it, and its tier is still the one that the table names.
    writer.put({3: "e"}).delete([5])
    assert read(pennon) == {2: "c", 3: "e", 4: "old"}
    writer.close()
    assert read(pennon) == as_map(scan_generations(pylance))
    assert read(pennon) == {2: "c", 3: "e", 4: "old"}
    assert len(list(Path(T).glob("_*mem_wal"))) == 1


@pytest.mark.parametrize("then", ["a new writer", "an index"])
def test_a_folded_log_hides_no_later_change(
    pennon: Pennon, pylance: Pylance, then: str
) -> None:
    abandoned = their_tier(pylance).put({1: "fresh", 5: "fresh"}).delete([2])
    pennon.run("compact", T)
    pylance.apply(T, "update", {"v": "'plain'"}, "id = 1")
    pylance.write(pairs({2: "plain"}), T, mode="append")
    expected = OLD | {1: "plain", 2: "plain", 5: "fresh"}
    if then == "an index":
        pylance.apply(T, "create_scalar_index", "id", "BTREE")
    else:
        TheirWriter(pylance, abandoned.shard).put({6: "new"}).close()
        expected |= {6: "new"}
        assert as_map(scan_generations(pylance)) == expected
    assert read(pennon) == expected


def test_vacuum_keeps_a_folded_log_until_its_writer_has_flushed(
    pennon: Pennon, pylance: Pylance
) -> None:
    writer = their_tier(pylance).put({1: "a"}).put({2: "b"}).put({3: "c"})
    written = entries()
    pennon.run("compact", T)
    pennon.run(*VACUUM)
    assert entries() == written
    writer.close()
    pennon.run(*VACUUM)
    assert len(entries()) < len(written)
    assert read(pennon) == OLD | {1: "a", 2: "b", 3: "c"}


def test_an_entry_of_a_flushed_generation_is_skipped(
    pennon: Pennon, pylance: Pylance
) -> None:
    their_tier(pylance).put({1: "first"}).put({1: "last"}).close()
    third = f"{3:064b}"[::-1]
    shutil.copy(entries()[0], entries()[0].with_stem(third))
    assert read(pennon) == OLD | {1: "last"}


def test_a_flush_that_lands_after_a_fold_hides_nothing_newer(
    pennon: Pennon, pylance: Pylance
) -> None:
    TheirWriter(pylance, their_tier(pylance).put({1: "first"}).close()).put({1: "last"})
    late = {
        path: path.read_bytes()
        for path in shards()[0].glob("manifest/*.binpb")
        if int(path.stem[::-1], 2) > 1
    }
    for path in late:
        path.unlink()
    pennon.run("compact", T)
    for path, manifest in late.items():
        path.write_bytes(manifest)
    assert read(pennon) == OLD | {1: "last"}
    pennon.run("compact", T)
    assert as_map(pylance.read(T)) == OLD | {1: "last"}


def test_pylance_reads_what_we_wrote(pennon: Pennon, pylance: Pylance) -> None:
    many: Map = dict.fromkeys(range(30_000, 10, -1), "many")
    upsert(pennon, many | {1: "a"})
    delete(pennon, [2])
    pennon.run("flush", T)
    upsert(pennon, {20_000: "b"})
    delete(pennon, [1])
    pennon.run("flush", T)
    expected = {3: "old", 4: "old"} | many | {20_000: "b"}
    assert as_map(scan_generations(pylance)) == expected
    assert as_map(scan_generations(pylance, "id = 20000")) == {20_000: "b"}

    upsert(pennon, {3: "logged"})
    delete(pennon, [4])
    TheirWriter(pylance, shards()[0].name).put({5: "theirs"}).close()
    expected = many | {20_000: "b", 3: "logged", 5: "theirs"}
    assert read(pennon) == as_map(scan_generations(pylance)) == expected


@pytest.mark.parametrize("key", [["s"], ["n", "s"], ["s", "u", "b"]])
def test_keys_of_any_kind(pennon: Pennon, pylance: Pylance, key: list[str]) -> None:
    def table(numbers: range, value: str) -> pa.Table:
        columns = {
            "s": [f"k\0{n}" for n in numbers],
            "n": pa.array([n % 7 - 3 for n in numbers], pa.int16()),
            "u": pa.array([n % 3 for n in numbers], pa.uint8()),
            "b": [n % 2 == 0 for n in numbers],
        }
        return pa.table(columns | {"v": [value] * len(numbers)})

    source, mode = parquet(table(range(9000), "old")), ("--mode", "overwrite")
    pennon.run("import", source, T, *mode, "--key", ",".join(key))
    send(pennon, "upsert", table(range(8000, 50_000), "new"))
    send(pennon, "delete", table(range(7000, 8500), "").select(key))
    parts = [table(range(7000), "old"), table(range(8500, 50_000), "new")]
    expected = pa.concat_tables(parts).sort_by("s")
    assert_identical(pennon.read(T).sort_by("s"), expected)
    pennon.run("flush", T)
    assert_identical(pennon.read(T).sort_by("s"), expected)
    assert_identical(scan_generations(pylance).sort_by("s"), expected)


@pytest.mark.parametrize("file_version", ["2.0", "2.2"])
def test_every_type(pennon: Pennon, pylance: Pylance, file_version: str) -> None:
    table = keyed(storable(file_version)).take(list(range(60)))
    if file_version == "2.0":
        # Its files put NULL in a dictionary, which pyarrow then cannot sort.
        table = table.drop_columns("c_dictionary")
    table = table.replace_schema_metadata({"made by": "a test"})
    start_anew(pylance, table.take([0, 1, 2]), data_storage_version=file_version)
    shard = their_tier(pylance).put(table.take(list(range(2, 30)))).delete([0]).shard
    assert_identical(by_id(pennon.read(T)), table[1:30])
    send(pennon, "upsert", table[20:], "--batch-rows", 7)
    delete(pennon, [1])
    assert_identical(by_id(pennon.read(T)), table[2:])
    assert_identical(by_id(TheirWriter(pylance, shard).read()), table[2:])
    pennon.run("flush", T)
    assert_identical(by_id(pennon.read(T)), table[2:])
    assert_identical(by_id(scan_generations(pylance)), table[2:])
    pennon.run("compact", T)
    assert_holds([pylance], T, table[2:])


def test_strict_columns_and_json(pennon: Pennon, pylance: Pylance) -> None:
    point = pa.struct([pa.field("x", pa.int32(), False)])
    strict = [pa.field("p", point, False), pa.field("j", pa.json_(), False)]
    schema = pairs({}).schema.remove(1).append(strict[0]).append(strict[1])
    table = pa.table([[1, 2], [{"x": 1}, {"x": 2}], ["[1]", "[2]"]], schema=schema)
    start_anew(pylance, table[:1])
    send(pennon, "upsert", table[1:])
    delete(pennon, [1])
    malformed = pa.table({"id": [3], "p": table["p"][:1], "j": ["{"]})
    pennon.refuses("upsert", parquet(malformed), T, naming="JSON")
    for command in ("check", "flush", "compact"):
        pennon.run(command, T)
        assert rows(pennon.read(T)) == rows(table[1:])


def test_an_idle_pylance_writer_stays_fenced(pennon: Pennon, pylance: Pylance) -> None:
    idle = their_tier(pylance).put({1: "theirs"})
    for value in "abc":
        upsert(pennon, {2: value})
    pennon.run("compact", T)
    pennon.run(*VACUUM)
    assert "fence" in idle.attempt("put", pairs({3: "lost"})).lower()
    TheirWriter(pylance, idle.shard).put({4: "again"})
    assert read(pennon) == {1: "theirs", 2: "c", 3: "old", 4: "again"}


def test_a_change_fences_pylance(pennon: Pennon, pylance: Pylance) -> None:
    writer = their_tier(pylance).put({1: "theirs", 5: "theirs"})
    pennon.run("sql", f"DELETE FROM '{T}' WHERE id = 1")
    assert "fence" in writer.attempt("put", pairs({1: "lost"})).lower()
    expected: Map = {2: "old", 3: "old", 4: "old", 5: "theirs"}
    assert read(pennon) == as_map(TheirWriter(pylance, writer.shard).read()) == expected


def test_pylance_fences_us(pennon: Pennon, pylance: Pylance) -> None:
    with streaming(pennon) as stream:
        assert stream.put(1, "ours")
        writer = TheirWriter(pylance, shards()[0].name)
        assert not stream.put(2, "lost")
        outcome = finish(stream.process)
    assert outcome.status == 1 and "fenced" in outcome.errors
    assert read(pennon) == as_map(writer.read()) == OLD | {1: "ours"}


def test_a_stale_pylance_commit_follows_a_fold(
    pennon: Pennon, pylance: Pylance
) -> None:
    their_tier(pylance).put({1: "fresh"}).close()
    stale = lance.dataset(T)
    pennon.run("compact", T)
    stale.insert(pairs({9: "appended"}))
    assert read(pennon) == OLD | {1: "fresh", 9: "appended"}


@pytest.mark.parametrize("is_ours", [False, True])
def test_a_dead_tier_stays_dead(
    pennon: Pennon, pylance: Pylance, is_ours: bool
) -> None:
    if is_ours:
        upsert(pennon, {1: "dead"})
    else:
        TheirWriter(pylance, their_tier(pylance).put({1: "dead"}).close()).delete([2])
    before, with_tier = read(pennon), version(T)
    pylance.write(pairs({2: "new"}), T, mode="overwrite")
    assert read(pennon) == {2: "new"}
    pylance.call("restore", T, with_tier)
    assert read(pennon) == OLD
    pennon.run("set-aside", T, "--keep")
    assert read(pennon) == before

    pylance.write(pairs({2: "new"}), T, mode="overwrite")
    their_tier(pylance).put({3: "second"}).close()
    for command in (("check", T), VACUUM, ("compact", T)):
        pennon.run(*command)
        assert read(pennon) == {2: "new", 3: "second"}

    pylance.write(pairs({2: "newer"}), T, mode="overwrite")
    upsert(pennon, {4: "third"})
    assert read(pennon) == {2: "newer", 4: "third"}
    pennon.run(*VACUUM)
    assert not list(Path(T).glob("_*mem_wal/*/*_gen_*"))


def test_an_overwrite_by_pylance_fences_us(pennon: Pennon, pylance: Pylance) -> None:
    with streaming(pennon) as stream:
        assert stream.put(1, "dead")
        # Lance 14 reuses the folder, so only file times tell the two tiers apart.
        time.sleep(0.05)
        pylance.write(pairs({2: "new"}), T, mode="overwrite")
        pylance.apply(T, "initialize_mem_wal")
        assert not stream.put(3, "lost")
        assert "fenced" in finish(stream.process).errors
    assert read(pennon) == {2: "new"}


def test_our_overwrite_fences_pylance(pennon: Pennon, pylance: Pylance) -> None:
    writer = their_tier(pylance).put({1: "dead"})
    pennon.run("import", parquet(pairs({2: "new"})), T, "--mode", "overwrite")
    assert "fence" in writer.attempt("put", pairs({3: "lost"})).lower()
    pylance.apply(T, "initialize_mem_wal")
    assert as_map(TheirWriter(pylance, writer.shard).read()) == {2: "new"}
    assert read(pennon) == {2: "new"}


@pytest.mark.parametrize("upkeep", ["check", "flush"])
@pytest.mark.parametrize("base_rows", [0, 1])
def test_columns_change_under_the_tier(
    pennon: Pennon, pylance: Pylance, upkeep: str, base_rows: int
) -> None:
    columns = {"id": [1, 2], "v": ["x", "y"], "s": [{"m": 1}, {"m": 2}], "a": [6, 7]}
    table = keyed(pa.table(columns))
    start_anew(pylance, table.take(pa.array(range(base_rows), pa.int64())))
    send(pennon, "upsert", table)
    pennon.run(upkeep, T)
    pylance.apply(T, "drop_columns", ["a"])
    # With an empty base they take the ids of `a` and of the flag for deletions.
    pylance.apply(T, "add_columns", pa.schema({"b": pa.int64(), "c": pa.bool_()}))
    pylance.apply(T, "alter_columns", {"path": "v", "name": "w"})
    pylance.apply(T, "alter_columns", {"path": "s.m", "name": "n"})
    send(pennon, "upsert", pa.table({"id": [3], "b": [9]}))
    for command in ("check", "flush", "compact"):
        pennon.run(command, T)
        assert by_id(pennon.read(T)).to_pydict() == {
            "id": [1, 2, 3],
            "w": ["x", "y", None],
            "s": [{"n": 1}, {"n": 2}, None],
            "b": [None, None, 9],
            "c": [None] * 3,
        }


def test_the_tier_beats_a_plain_change(pennon: Pennon, pylance: Pylance) -> None:
    pylance.write(pairs({3: "twice", 4: "twice"}), T, mode="append")
    upsert(pennon, {1: "fresh", 4: "fresh", 5: "fresh"})
    pennon.run("flush", T)
    pylance.apply(T, "update", {"v": "'plain'"}, "id <= 2")
    pylance.write(pairs({5: "plain"}), T, mode="append")
    twice = [(3, "old"), (3, "twice")]
    expected = [(1, "fresh"), (2, "plain"), *twice, (4, "fresh"), (5, "fresh")]
    assert sorted(rows(pennon.read(T))) == expected
    pennon.run("compact", T)
    assert sorted(rows(pylance.read(T))) == expected


def test_stored_masks_leave_deletions_out(pennon: Pennon, pylance: Pylance) -> None:
    upsert(pennon, {1: "fresh"})
    undeleted = version(T)
    pylance.apply(T, "delete", "id IN (1, 3)")
    pennon.run("flush", T)
    assert read(pennon) == {1: "fresh", 2: "old", 4: "old"}
    # A restore would set the tier aside, so the deletion is undone by hand.
    latest_manifest(T).unlink()
    assert version(T) == undeleted
    assert read(pennon) == OLD | {1: "fresh"}


def test_a_tier_without_a_key_appends(pennon: Pennon, pylance: Pylance) -> None:
    row = pa.table({"id": [1]})
    start_anew(pylance, row)
    writer = TheirWriter(pylance, their_tier(pylance).put(row).put(row).close())
    writer.put(row)
    assert "Left 1 fresh row" in pennon.run("compact", T).text
    writer.put(row)
    assert (len(pylance.read(T)), len(pennon.read(T))) == (3, 5)
    pennon.run("flush", T)
    pennon.run("compact", T)
    assert (len(pylance.read(T)), len(pennon.read(T))) == (5, 5)


def test_a_fold_keeps_stable_row_ids(pennon: Pennon, pylance: Pylance) -> None:
    def row_ids() -> dict[int, int]:
        return dict(rows(pylance.read(T, columns=["id"], with_row_id=True)))

    start_anew(pylance, pairs(OLD), enable_stable_row_ids=True)
    before = row_ids()
    upsert(pennon, {0: "new", 2: "new", 7: "new", 8: "new"})
    pennon.run("sql", f"UPDATE '{T}' SET v = 'set' WHERE id IN (3, 7)")
    upsert(pennon, {9: "new"})
    pennon.run("compact", T)
    after = row_ids()
    assert before.items() <= after.items() and len(set(after.values())) == 8


def test_a_hole_in_pylances_log(pennon: Pennon, pylance: Pylance) -> None:
    writer = their_tier(pylance)
    for key in range(15):
        writer.put({key: "theirs"})
    for entry in entries()[3:14]:
        entry.unlink()
    source = parquet(pairs({1: "ours"}))
    for command in (["sql", f"FROM '{T}'"], ["upsert", source, T], ["compact", T]):
        pennon.refuses(*command, naming="gap")


def test_no_flip_in_pylances_shard_manifest_changes_rows(
    pennon: Pennon, pylance: Pylance
) -> None:
    shard = their_tier(pylance).put({1: "a"}).close()
    TheirWriter(pylance, shard).put({2: "b"}).put({3: "c"}).close()
    TheirWriter(pylance, shard).put({4: "d"})
    manifest = max(shards()[0].glob("manifest/*.binpb"), key=lambda p: p.stem[::-1])
    whole = manifest.read_bytes()
    for position in range(len(whole)):
        flipped = bytearray(whole)
        flipped[position] ^= 1 << position % 3
        manifest.write_bytes(flipped)
        outcome = pennon.attempt("sql", f"FROM '{T}'", "--format", "arrow")
        assert outcome.status == 1 or as_map(outcome.table) == dict(
            enumerate("abcd", 1)
        )
