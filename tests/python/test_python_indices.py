"""Scalar indices from Python."""

import lance
import pennon
import pytest

from support.datasets import files, truncate, unchanged
from support.tables import events

ROWS = 20_000
LOOKUP = "SELECT id FROM 't.lance' WHERE note = ?"


@pytest.fixture
def large():
    return pennon.write(
        events(n * 7919 % ROWS for n in range(ROWS)), "t.lance", key="id"
    )


def look_up(session, note):
    """The ids, and how many indices were searched."""
    result = session.sql(LOOKUP, [note])
    return result.to_arrow()["id"].to_pylist(), result.stats.index_searches


def test_create_list_and_drop(table):
    def listed():
        return [(i.name, i.kind, i.columns) for i in table.indexes()]

    made = table.create_index("rank")
    assert (made.name, made.version, made.rows) == ("rank_idx", 2, 100)
    table.create_index("kind", "bitmap", name="mine")
    assert listed() == [("mine", "bitmap", ["kind"]), ("rank_idx", "btree", ["rank"])]
    table.create_index("note", "BTREE", name="mine", replace=True)
    table.drop_index("rank_idx")
    assert listed() == [("mine", "btree", ["note"])]
    assert [i.name for i in lance.dataset("t.lance").describe_indices()] == ["mine"]


def test_fresh_rows_are_covered_once_they_are_compacted(table):
    with table.writer(maintenance=False) as writer:
        writer.upsert(events([0, 100], "new"))
    table.create_index("note")
    (index,) = table.indexes()
    assert (index.rows_covered, index.rows_not_covered) == (99, 2)
    assert index.status == "used" and index.bytes > 0
    table.compact()
    (index,) = table.indexes()
    assert (index.rows_covered, index.rows_not_covered) == (101, 0)


def test_bad_input(table):
    table.create_index("id")
    with unchanged("t.lance"):
        with pytest.raises(pennon.InvalidError, match="absent"):
            table.create_index("absent")
        with pytest.raises(pennon.InvalidError, match="id_idx already"):
            table.create_index("id")
        with pytest.raises(pennon.InvalidError, match="empty"):
            table.create_index("id", name="")
        with pytest.raises(pennon.UnsupportedError, match="hash"):
            table.create_index("rank", "hash")
        with pytest.raises(pennon.NotFoundError, match="absent"):
            table.drop_index("absent")
        with pytest.raises(pennon.InvalidError, match="version"):
            pennon.open("t.lance", version=1).create_index("rank")


def test_a_repeated_lookup_follows_the_table(large):
    session = pennon.Session()
    assert look_up(session, "old 7") == ([7], 0)
    large.create_index("note")
    assert [look_up(session, f"old {n}") for n in (7, 8)] == [([7], 1), ([8], 1)]
    assert look_up(session, None)[0] == []
    large.merge(events([8], "new"))
    assert [look_up(session, note)[0] for note in ("old 8", "new 8")] == [[], [8]]
    session.sql("SET pennon.indices = false")
    assert look_up(session, "old 7") == ([7], 0)
    session.sql("SET pennon.indices = true")
    assert look_up(session, "old 7") == ([7], 1)
    large.drop_index("note_idx")
    assert look_up(session, "old 7") == ([7], 0)


def test_a_damaged_index(large):
    large.create_index("note")
    for file in files("t.lance/_indices"):
        truncate(file)
    session = pennon.Session()
    with pytest.warns(UserWarning, match="note_idx is not used"):
        assert look_up(session, "old 7") == ([7], 0)
    (problem,) = session.open("t.lance").check().problems
    assert "note_idx" in problem
