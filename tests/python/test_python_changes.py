"""Change streams, new columns, tags, branches and retention, from Python."""

import os
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import lance
import pandas as pd
import pennon
import pytest

from support.datasets import files
from support.oracle import by_id, rows


@pytest.fixture
def table():
    return pennon.write({"id": [1, 2], "text": ["one", "three"]}, "t.lance", key="id")


def held(table):
    return rows(by_id(table.scan().to_arrow()))


def test_a_list_of_changes(table):
    changes = [
        {"id": 1, "n": 5},
        {"id": 2, "op": "d"},
        {"id": 3, "text": "new", "n": 1},
        {"id": 3, "n": None},
    ]
    with pytest.raises(pennon.InvalidError, match="no column n"):
        table.upsert(changes)
    table.upsert(changes, partial=True, add_columns=True, delete_when="op = 'd'")
    assert held(table) == [(1, "one", 5), (3, "new", None)]

    patches = [{"id": 1, "text": None, "x": 0}, {"id": 3, "n": 2}]
    assert table.merge(patches, partial=True, ignore_extra=True).updated == 2
    with table.writer() as writer:
        writer.upsert(pd.DataFrame({"id": [1], "n": [6]}), partial=True)
    pennon.write([{"id": 4, "y": True}], "t.lance", mode="append", add_columns=True)
    assert held(table) == [
        (1, None, 6, None),
        (3, "new", 2, None),
        (4, None, None, True),
    ]


@pytest.mark.parametrize(
    "source",
    [
        "length(text) AS n",
        {"n": "length(text) -- in characters"},
        "SELECT id, length(text) AS n FROM t",
        pd.DataFrame({"n": [5, 3, 0, 4], "ID": [2, 1, 99, 3]}),
    ],
    ids=["expression", "mapping", "query", "frame"],
)
def test_add_columns(table, source):
    table.upsert([{"id": 3, "text": "four"}])
    table.compact()
    before = set(files("t.lance/data"))
    table.add_columns(source)
    expected = [(1, "one", 3), (2, "three", 5), (3, "four", 4)]
    assert held(table) == rows(by_id(lance.dataset("t.lance").to_table())) == expected
    new = set(files("t.lance/data")) - before
    assert new
    assert not any(b"three" in file.read_bytes() for file in new)


def test_add_columns_on_another_column(table):
    Path("labels.csv").write_text("text,label\nthree,odd\n")
    table.add_columns("labels.csv", on="text")
    assert held(table) == [(1, "one", None), (2, "three", "odd")]
    for source, naming in (
        ({"id": [1, 1], "n": [1, 2]}, "id = 1 is repeated"),
        ({"id": [1], "label": ["x"]}, "already"),
        ({"n": [1]}, "lacks the key"),
        ("1 AS n); DELETE FROM t; ALTER TABLE t ADD COLUMNS (2 AS m", ""),
    ):
        with pytest.raises(pennon.InvalidError, match=naming or None):
            table.add_columns(source)
    assert held(table) == [(1, "one", None), (2, "three", "odd")]


def test_tags_branches_and_restore(table):
    table.upsert([{"id": 3, "text": "fresh"}])
    good = held(table)
    tagged = table.tag("good")
    assert [(tag.name, tag.version) for tag in table.tags()] == [("good", tagged)]

    table.create_branch("dev").delete([1])
    assert [branch.name for branch in table.branches()] == ["dev"]
    assert held(table.branch("dev")) == good[1:]
    assert held(table.branch("dev").branch("main")) == good

    table.delete([2])
    assert table.restore("good") == table.version
    assert held(table) == good
    table.delete_branch("dev")
    table.delete_tag("good")
    assert table.tags() == table.branches() == []
    with pytest.raises(pennon.NotFoundError, match="dev"):
        table.branch("dev")


@pytest.mark.parametrize("retention", [None, timedelta(0)])
def test_retention(retention):
    session = pennon.Session(sync=False)
    table = session.write({"id": [0], "n": [0]}, "t.lance", key="id")
    # Enough entries for a compaction, also if each flush takes the most that it may.
    count = 9000
    with table.writer(retention=retention, batch_rows=1) as writer:
        writer.upsert({"id": [0] * count, "n": range(count)})
    assert held(table) == [(0, count - 1)]
    assert (table.history()[0].version > 1) == (retention is not None)


def test_the_example():
    script = Path(__file__).parents[2] / "examples/orders.py"
    command = [sys.executable, script, os.environ["PENNON"]]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    shown = {line[:20].strip(): line[20:] for line in done.stdout.splitlines()}
    assert shown["After batch 7"] == shown["After the restore"]
    assert shown["After batch 7"] != shown["After a bad batch"]
    assert "coupon" not in shown["After batch 4"]
    assert done.stdout.endswith("orders equal DuckDB's.\n")
