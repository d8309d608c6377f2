"""Another tool's restore sets aside the writes that were not folded yet."""

import re
import shlex
import shutil
import time
from datetime import timedelta
from pathlib import Path

import lance
import pytest

from support.cli import Pennon
from support.datasets import version
from support.pylance import Pylance
from support.tier import (
    Map,
    T,
    TheirWriter,
    as_map,
    delete,
    pairs,
    read,
    streaming,
    upsert,
)

OLD: Map = dict.fromkeys(range(1, 5), "old")
VACUUM = ("vacuum", T, "--older-than", "0s")


@pytest.fixture(autouse=True)
def base(pylance: Pylance) -> None:
    pylance.write(pairs(OLD), T)


def restore(pylance: Pylance, number: int) -> None:
    """Apart from the writes around it, since file times place pylance's."""
    time.sleep(0.02)
    pylance.call("restore", T, number)
    time.sleep(0.02)


def commands(pennon: Pennon) -> dict[str, list[str]]:
    """The arguments of the commands that a query's warning names, by their flags."""
    warning = pennon.run("sql", f"SELECT count(*) FROM '{T}'").errors
    found = map(shlex.split, re.findall("`pennon (.*?)`", warning))
    return {arguments[-1]: arguments for arguments in found}


@pytest.mark.parametrize("choice", ["--keep", "--drop"])
@pytest.mark.parametrize("has_tier", [False, True])
@pytest.mark.parametrize("is_settled", [False, True])
def test_writes_are_set_aside(pennon, pylance, choice, has_tier, is_settled):
    if has_tier:
        upsert(pennon, {1: "old"})
        pennon.run("compact", T)
    good = version(T)
    upsert(pennon, {1: "flushed", 2: "flushed", 5: "flushed"})
    pennon.run("flush", T)
    upsert(pennon, {2: "logged"})
    delete(pennon, [3, 5])
    restore(pylance, good)
    pylance.write(pairs({9: "appended"}), T, mode="append")
    restored = OLD | {9: "appended"}
    assert read(pennon) == restored
    for command in [VACUUM, ("compact", T), ("check", T), VACUUM] * is_settled:
        assert "set aside" in pennon.run(*command).errors
        assert read(pennon) == as_map(pylance.read(T)) == restored

    pennon.run(*commands(pennon)[choice])
    kept = {1: "flushed", 2: "logged", 4: "old", 9: "appended"}
    for command in ("check", "compact"):
        assert not pennon.run(command, T).errors
        assert read(pennon) == (kept if choice == "--keep" else restored)
    assert not commands(pennon) and not Path(T, "_set_aside").exists()


@pytest.mark.parametrize("upkeep", ["check", "compact"])
def test_keeping_leaves_later_changes_alone(pennon, pylance, upkeep):
    upsert(pennon, dict.fromkeys(range(1, 7), "early"))
    restore(pylance, version(T))
    pennon.run("sql", f"DELETE FROM '{T}' WHERE id = 2")
    upsert(pennon, {1: "late", 5: "late"})
    assert read(pennon) == {1: "late", 3: "old", 4: "old", 5: "late"}
    pennon.run(upkeep, T)
    pennon.run(*VACUUM)
    pennon.run(*commands(pennon)["--keep"])
    assert read(pennon) == {1: "late", 3: "early", 4: "early", 5: "late", 6: "early"}


def test_a_restore_with_nothing_unfolded_is_silent(pennon, pylance):
    with streaming(pennon) as stream:
        assert stream.put(1, "folded")
        good = version(T)
        pennon.run("compact", T)
        restore(pylance, good)
        assert read(pennon) == OLD and not commands(pennon)
        assert stream.put(2, "after")
    assert read(pennon) == OLD | {2: "after"} and not commands(pennon)


def test_a_stream_goes_on_through_a_restore(pennon, pylance):
    with streaming(pennon) as stream:
        assert stream.put(1, "before")
        restore(pylance, version(T))
        assert stream.put(2, "after") and stream.put(3, "after")
    assert read(pennon) == OLD | {2: "after", 3: "after"}
    pennon.run(*commands(pennon)["--keep"])
    assert read(pennon) == OLD | {1: "before", 2: "after", 3: "after"}


@pytest.mark.parametrize("closes", [False, True])
def test_pylances_writer_goes_on_through_a_restore(pennon, pylance, closes):
    pylance.apply(T, "initialize_mem_wal")
    shard = TheirWriter(pylance).put({1: "flushed"}).close()
    writer = TheirWriter(pylance, shard).put({2: "logged"})
    restore(pylance, version(T))
    writer.put({3: "after"})
    if closes:
        writer.close()
    for command in ("check", "compact"):
        pennon.run(command, T)
        assert read(pennon) == OLD | {3: "after"}
    pennon.run(*commands(pennon)["--keep"])
    assert read(pennon) == OLD | {1: "flushed", 2: "logged", 3: "after"}


def test_a_copy_tells_our_writes_from_before_and_after(pennon, pylance):
    upsert(pennon, {1: "before"})
    restore(pylance, version(T))
    shutil.copytree(T, "early.lance", copy_function=shutil.copy)
    upsert(pennon, {2: "after"})
    shutil.copytree(T, "late.lance", copy_function=shutil.copy)
    assert read(pennon, "early.lance") == OLD
    assert read(pennon, "late.lance") == OLD | {2: "after"}


def test_a_settled_restore_stays_so_when_only_a_tag_keeps_it(pennon, pylance):
    upsert(pennon, {1: "before"})
    restore(pylance, version(T))
    lance.dataset(T).tags.create("restored", version(T))
    upsert(pennon, {2: "after"})
    pylance.write(pairs({9: "appended"}), T, mode="append")
    options = {"error_if_tagged_old_versions": False}
    pylance.apply(T, "cleanup_old_versions", timedelta(0), **options)
    assert read(pennon) == OLD | {2: "after", 9: "appended"}
