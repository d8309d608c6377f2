"""Branches, clones and copies are ordinary datasets, and vacuum spares them all."""

import os
import shutil
import time
from pathlib import Path

import lance
import pyarrow as pa
import pytest
from lance.fragment import write_fragments

from support.cli import Pennon
from support.datasets import contents, files
from support.tables import parquet
from support.tier import Map, T, TheirWriter, as_map, pairs, read, shards, upsert

OLD: Map = {1: "old", 2: "old"}
DEV = f"{T}/tree/team/dev"


@pytest.fixture(autouse=True)
def base() -> None:
    lance.write_dataset(pairs(OLD), Path(T).resolve())


def vacuum(pennon: Pennon, path: str) -> None:
    """With every file a month old, so that only a reference can keep one."""
    then = time.time() - 30 * 86_400
    for file in files(T):
        os.utime(file, (then, then))
    pennon.run("vacuum", path, "--older-than", "0s")


def derive(kind: str) -> str:
    """A dataset that has the record of the tier, but not its files."""
    dataset = lance.dataset(Path(T).resolve())
    if kind == "branch":
        dataset.create_branch("team/dev")
        return DEV
    if kind == "clone":
        dataset.shallow_clone(Path("c.lance").resolve(), dataset.version)
    else:
        shutil.copytree(T, "c.lance", ignore=shutil.ignore_patterns("*mem_wal"))
    return "c.lance"


@pytest.mark.parametrize("kind", ["branch", "clone", "copy"])
def test_a_shard_without_files_starts_after_what_is_folded(pennon, pylance, kind):
    for value in "ab":
        upsert(pennon, {1: value})
        pennon.run("compact", T)
    TheirWriter(pylance, shards()[0].name).put({2: "a"}).put({2: "b"})
    pennon.run("compact", T)
    path = derive(kind)
    expected: Map = {1: "b", 2: "b"}
    for key, command in enumerate(["check", "flush", "flush", "compact", "vacuum"], 2):
        expected[key] = command
        pennon.run("upsert", parquet(pairs({key: command})), path)
        pennon.run(command, path)
        assert read(pennon, path) == expected
    pennon.run("sql", f"DELETE FROM '{path}' WHERE id = 1")
    del expected[1]
    assert as_map(pylance.read(path)) == expected
    assert read(pennon) == {1: "b", 2: "b"}


@pytest.mark.parametrize("flushes", [0, 1, 3])
def test_pylance_starts_a_shard_of_a_clone_anew(pennon, pylance, flushes):
    pylance.apply(T, "initialize_mem_wal")
    shard = TheirWriter(pylance).put({1: "a"}).close()
    TheirWriter(pylance, shard).put({1: "b"}).close()
    TheirWriter(pylance, shard).put({1: "c"})
    pennon.run("compact", T)
    path = derive("clone")
    expected: Map = {1: "c", 2: "old"}
    for key in range(10, 11 + flushes):
        expected[key] = "theirs"
        pylance.call("open_writer", path, shard)
        assert not pylance.call(
            "use_writer", path, shard, "put", pairs({key: "theirs"})
        )
        if key < 10 + flushes:
            assert not pylance.call("use_writer", path, shard, "close")
    for command in ("check", "flush", "compact"):
        pennon.run(command, path)
        assert read(pennon, path) == expected
    assert as_map(pylance.read(path)) == expected


@pytest.mark.parametrize("kind", ["branch", "clone"])
@pytest.mark.parametrize("keeps_start", [True, False])
def test_pylance_starts_a_shard_anew_after_it_built_an_index(
    pennon, pylance, kind, keeps_start
):
    """The build rewrites the tier's record, without what Pennon noted in it."""
    upsert(pennon, {1: "a"})
    pennon.run("compact", T)
    lance.dataset(T).create_scalar_index("id", "BTREE")
    path = derive(kind)
    if not keeps_start:
        pennon.run("sql", f"UPDATE '{path}' SET id = 2 WHERE id = 2")
        vacuum(pennon, path)
    shard = shards()[0].name
    pylance.call("open_writer", path, shard)
    assert not pylance.call("use_writer", path, shard, "put", pairs({3: "theirs"}))
    assert not pylance.call("use_writer", path, shard, "close")
    expected: Map = {1: "a", 2: "old", 3: "theirs"}
    for command in ("check", "compact"):
        pennon.run(command, path)
        assert read(pennon, path) == expected
    assert as_map(pylance.read(path)) == expected


def test_a_branch_made_by_a_relative_path_opens_from_anywhere(pennon, monkeypatch):
    lance.dataset(T).create_branch("team/dev").insert(pairs({3: "dev"}))
    lance.dataset(T).create_branch("sub", ("team/dev", 2))
    monkeypatch.chdir(f"{T}/tree")
    assert read(pennon, "./sub") == OLD | {3: "dev"}


def test_vacuum_on_a_branch_keeps_its_tags_and_its_own_branches(pennon):
    derive("branch")
    trunk = lance.dataset(Path(T).resolve())
    for number in (2, 3, 4, 5):
        pennon.run(
            "import", parquet(pairs({number: "dev"})), DEV, "--mode", "overwrite"
        )
    trunk.tags.create("kept", ("team/dev", 2))
    trunk.create_branch("sub", ("team/dev", 3))
    vacuum(pennon, DEV)
    assert [entry["version"] for entry in lance.dataset(DEV).versions()] == [2, 3, 5]
    assert as_map(trunk.checkout_version("kept").to_table()) == {2: "dev"}
    assert read(pennon, f"{T}/tree/sub") == {3: "dev"}
    assert (pennon.info(DEV)["tags"], pennon.info(T)["tags"]) == ({"kept": 2}, {})
    for path in (T, DEV):
        tagged = pennon.query(f"SELECT * FROM pennon_scan('{path}', 'kept')")
        assert as_map(tagged) == {2: "dev"}


def test_vacuum_keeps_the_files_of_a_branch_whose_start_is_gone(pennon):
    derive("branch")
    lance.write_dataset(pairs({3: "new"}), T, mode="overwrite")
    max(Path(T, "_versions").glob("*.manifest")).unlink()
    vacuum(pennon, T)
    assert read(pennon, DEV) == OLD


def test_vacuum_keeps_a_detached_version(pennon):
    append = lance.LanceOperation.Append(write_fragments(pairs({3: "apart"}), T))
    detached = lance.LanceDataset.commit(T, append, read_version=1, detached=True)
    detached.tags.create("apart", detached.version)
    lance.write_dataset(pairs({4: "new"}), T, mode="overwrite")
    vacuum(pennon, T)
    expected = OLD | {3: "apart"}
    assert as_map(lance.dataset(T, version=detached.version).to_table()) == expected
    assert (
        as_map(pennon.query(f"SELECT * FROM pennon_scan('{T}', 'apart')")) == expected
    )


@pytest.mark.parametrize("path", [T, DEV])
@pytest.mark.parametrize(
    "pattern", ["_refs/tags/*", "_refs/branches/sub*", "tree/sub/_versions/*.manifest"]
)
def test_vacuum_refuses_a_reference_that_it_cannot_read(pennon, path, pattern):
    derive("branch")
    lance.dataset(T).tags.create("first", 1)
    lance.dataset(T).create_branch("sub")
    pennon.run("import", parquet(pairs({3: "new"})), path, "--mode", "overwrite")
    (damaged,) = Path(T).glob(pattern)
    damaged.write_text("{")
    before = contents(T)
    pennon.refuses("vacuum", path, "--older-than", "0s", naming=damaged.name)
    assert contents(T) == before


def test_a_tag_from_before_a_column_hides_no_rename_of_it(pennon):
    upsert(pennon, {1: "a"})
    pennon.run("compact", T)
    lance.dataset(T).tags.create("before", lance.dataset(T).version)
    lance.dataset(T).add_columns(pa.field("x", pa.int64()))
    pennon.run("upsert", parquet(pa.table({"id": [1], "x": [7]})), T)
    lance.dataset(T).alter_columns({"path": "x", "name": "y"})
    vacuum(pennon, T)
    assert pennon.query(f"SELECT y FROM '{T}' WHERE id = 1")["y"].to_pylist() == [7]
