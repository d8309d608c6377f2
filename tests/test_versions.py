"""Pennon's own tags, branches and restores."""

from pathlib import Path

import lance
import pytest

from support.cli import Pennon
from support.datasets import contents, key_of, unchanged, version
from support.oracle import rows
from support.pylance import Pylance
from support.tables import parquet
from support.tier import T, as_map, delete, pairs, read, streaming, upsert

DEV = f"{T}/tree/team/dev"


@pytest.fixture(autouse=True)
def table(empty_folder: None, pennon: Pennon) -> None:
    lance.write_dataset(pairs({1: "a", 2: "b"}), T)
    upsert(pennon, {3: "c"})
    delete(pennon, [1])


def at(pennon: Pennon, reference: str | int) -> dict[int, str | None]:
    return as_map(pennon.query(f"FROM pennon_scan('{T}', {reference!r})"))


def listed(pennon: Pennon, kind: str) -> list[list[str]]:
    lines = pennon.run(kind, T).text.replace("│", " ").replace(",", " ").splitlines()
    return [line.split() for line in lines if line.split()[-1].isdigit()]


def test_a_tag_holds_every_acknowledged_row(pennon: Pennon, pylance: Pylance) -> None:
    pennon.run("tag", T, "good")
    pennon.run("tag", T, "first", "--version", 1)
    tagged = version(T)
    expected = [["first", "main", "1"], ["good", "main", str(tagged)]]
    assert listed(pennon, "tag") == expected
    pennon.change(f"DELETE FROM '{T}'")
    pennon.run("vacuum", T, "--older-than", "0s")
    assert at(pennon, "good") == {2: "b", 3: "c"}
    assert pylance.call("read_tags", T) == {
        "first": pairs({1: "a", 2: "b"}).to_pylist(),
        "good": pairs({2: "b", 3: "c"}).to_pylist(),
    }

    lance.dataset(T).tags.delete("first")
    lance.dataset(T).tags.create("theirs", tagged)
    pennon.run("tag", T, "good", "--delete")
    assert listed(pennon, "tag") == [["theirs", "main", str(tagged)]]


@pytest.mark.parametrize("kind", ["tag", "branch"])
def test_bad_names_change_nothing(pennon: Pennon, kind: str) -> None:
    pennon.run(kind, T, "taken", "--version", 1)
    before = contents(".")
    pennon.refuses(kind, T, "taken", naming="taken")
    for name in ("../up", "a b", "", "x.lock", "/root"):
        pennon.refuses(kind, T, name, naming=kind)
        pennon.refuses(kind, T, name, "--delete", naming=kind)
    pennon.refuses(kind, T, "absent", "--delete", naming="absent")
    pennon.refuses(kind, T, "new", "--version", 99, naming="99")
    assert contents(".") == before


def test_a_branch_is_pylances_own(pennon: Pennon, pylance: Pylance) -> None:
    pennon.run("sql", f"CREATE INDEX ON '{T}' (v)")
    pennon.run("branch", T, "team/dev")
    started = version(T)
    assert listed(pennon, "branch") == [["team/dev", "main", str(started)]]
    assert lance.dataset(T).branches.list()["team/dev"]["parent_version"] == started

    pennon.run("upsert", parquet(pairs({4: "dev"})), DEV)
    pennon.run("tag", DEV, "tried")
    pylance.apply(DEV, "delete", "id = 2")
    pennon.change(f"UPDATE '{T}' SET v = 'main'")
    pennon.run("vacuum", T, "--older-than", "0s")
    # pylance 14 knows a branch's files only under the path that the branch has for them.
    pylance.apply(str(Path(T).resolve()), "cleanup_old_versions", retain_versions=1)

    theirs = lance.dataset(T).checkout_version(("team/dev", None))
    assert as_map(theirs.to_table()) == read(pennon, DEV) == {3: "c", 4: "dev"}
    assert pylance.call("look_up", DEV, "v = 'c'", True)[0] == [3]
    assert at(pennon, "tried") == {2: "b", 3: "c", 4: "dev"}
    assert read(pennon) == {2: "main", 3: "main"}
    pennon.run("check", DEV)


def test_deleting_a_branch(pennon: Pennon) -> None:
    pennon.run("branch", T, "team")
    pennon.run("branch", T, "team/dev")
    pennon.change(f"INSERT INTO '{DEV}' VALUES (4, 'dev')")
    pennon.run("branch", DEV, "child")
    pennon.refuses("branch", T, "team/dev", "--delete", naming="child")
    pennon.run("branch", T, "team", "--delete")
    assert read(pennon, f"{T}/tree/child") == {2: "b", 3: "c", 4: "dev"}

    lance.dataset(T).branches.delete("child")
    pennon.run("tag", DEV, "kept")
    pennon.refuses("branch", T, "team/dev", "--delete", naming="kept")
    pennon.run("tag", T, "kept", "--delete")
    pennon.run("branch", T, "team/dev", "--delete")
    assert (lance.dataset(T).branches.list(), contents(f"{T}/tree")) == ({}, {})
    assert read(pennon) == {2: "b", 3: "c"}


def test_a_restore_can_be_undone(pennon: Pennon, pylance: Pylance) -> None:
    pennon.run("sql", f"CREATE INDEX ON '{T}' (v)")
    pennon.run("tag", T, "good")
    pennon.run("sql", f"DROP INDEX v_idx ON '{T}'; ALTER TABLE '{T}' ADD n INT")
    upsert(pennon, {2: "bad"})
    bad = pennon.read(T).sort_by("id")

    pennon.run("restore", T, "--version", "good")
    undo = version(T) - 1
    outcome = pennon.run("sql", f"FROM '{T}'", "--format", "arrow")
    assert not outcome.errors
    assert as_map(outcome.table) == as_map(pylance.read(T)) == {2: "b", 3: "c"}
    assert (key_of(T), outcome.table.column_names) == (["id"], ["id", "v"])
    found, plan = pylance.call("look_up", T, "v = 'b'", True)
    assert found == [2]
    assert "v_idx" in plan

    pennon.run("restore", T, "--version", undo)
    assert rows(pylance.read(T).sort_by("id")) == rows(bad)
    pennon.run("check", T)


@pytest.mark.parametrize("old", [1, 2], ids=["before the tier", "with a tier"])
def test_a_writer_goes_on_after_a_restore(pennon: Pennon, old: int) -> None:
    with streaming(pennon) as stream:
        assert stream.put(4, "rolled back")
        pennon.run("restore", T, "--version", old)
        undo = version(T) - 1
        assert stream.put(5, "kept")
    for _ in range(2):
        assert read(pennon) == {1: "a", 2: "b", 5: "kept"}
        pennon.run("compact", T)
    assert at(pennon, undo) == {2: "b", 3: "c", 4: "rolled back"}


def test_a_removed_version_is_not_restored(pennon: Pennon) -> None:
    pennon.run("compact", T)
    pennon.run("vacuum", T, "--older-than", "0s")
    with unchanged(T):
        pennon.refuses("restore", T, "--version", 1, naming="version 1")


def test_on_s3(pennon: Pennon, s3_server, url: str) -> None:
    def run(*arguments: str | int) -> None:
        pennon.run(*arguments, *s3_server.flags())

    run("import", T, url, "--key", "id")
    run("upsert", parquet(pairs({4: "d"})), url)
    run("tag", url, "good")
    run("branch", url, "dev")
    run("branch", url, "spare")
    run("branch", url, "spare", "--delete")
    run(
        "sql", f"ALTER TABLE '{url}/tree/dev' ADD n INT DEFAULT id; DELETE FROM '{url}'"
    )
    run("restore", url, "--version", "good")
    theirs = lance.dataset(url, storage_options=s3_server.options)
    assert as_map(theirs.to_table()) == {2: "b", 3: "c", 4: "d"}
    assert (list(theirs.tags.list()), list(theirs.branches.list())) == (
        ["good"],
        ["dev"],
    )
    branch = theirs.checkout_version(("dev", None)).to_table()
    assert sorted(branch["n"].to_pylist()) == [2, 3, 4]
