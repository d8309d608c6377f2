"""ALTER TABLE, and the backfills that write only their own columns."""

from pathlib import Path

import lance
import pyarrow as pa
import pytest

from support.cli import Pennon
from support.datasets import files, key_of, unchanged, version
from support.oracle import Oracle, assert_identical, assert_rows, by_id, rows
from support.pylance import Pylance
from support.tables import events, keyed
from support.tier import T, TheirWriter, pairs, send, streaming, upsert

ROWS = 3000


def alter(pennon: Pennon, *actions: str) -> str:
    """Returns the warnings."""
    script = "; ".join(f"ALTER TABLE '{T}' {action}" for action in actions)
    return pennon.run("sql", script).errors


def nested(ids: range) -> pa.Table:
    table = events(ids).drop_columns("amount")
    points = [{"x": i, "y": f"y{i}"} if i % 4 else None for i in ids]
    table = table.append_column("point", pa.array(points))
    return keyed(table.append_column("small", pa.array(ids, pa.int16())))


def data_files() -> set[Path]:
    return set(files(f"{T}/data"))


def coverage() -> dict[str, set[int]]:
    return {
        index.name: {id for segment in index.segments for id in segment.fragment_ids}
        for index in lance.dataset(T).describe_indices()
        if not index.name.startswith("__")
    }


ACTIONS = [
    "ADD COLUMN extra DOUBLE",
    "ADD extra VARCHAR DEFAULT 'none'",
    "ADD COLUMN IF NOT EXISTS kind INT",
    "ADD COLUMN point.z INT",
    "DROP COLUMN kind",
    "DROP COLUMN IF EXISTS absent",
    "DROP COLUMN point.x",
    "RENAME COLUMN note TO remark",
    "RENAME id TO number",
    "RENAME COLUMN point.y TO label",
    "ALTER COLUMN small TYPE BIGINT",
    "ALTER COLUMN small SET DATA TYPE DOUBLE",
    "ALTER COLUMN rank TYPE INT",
    "ALTER COLUMN note SET NOT NULL",
]


@pytest.mark.parametrize("action", ACTIONS)
def test_like_duckdb(
    pennon: Pennon, oracle: Oracle, pylance: Pylance, action: str
) -> None:
    """On pylance's table, with deleted rows, a generation and an unflushed log."""
    has_ids = ACTIONS.index(action) % 2 == 1
    pylance.write(
        nested(range(30)), T, max_rows_per_file=8, enable_stable_row_ids=has_ids
    )
    pylance.apply(T, "delete", "id = 9")
    send(pennon, "upsert", nested(range(28, 34)))
    pennon.run("flush", T)
    send(pennon, "upsert", nested(range(33, 36)))
    oracle.load("t", pennon.read(T))

    alter(pennon, action)
    oracle.connection.execute(f"ALTER TABLE t {action}")
    expected = oracle.query("FROM t ORDER BY 1")
    first = expected.column_names[0]
    assert_identical(pennon.read(T).sort_by(first), expected)
    assert_identical(pylance.read(T).sort_by(first), expected)
    assert key_of(T) == [first]

    # Both tools go on writing to it.
    send(pennon, "upsert", expected.slice(0, 5))
    pennon.run("compact", T)
    pylance.call("optimize", T, "compact_files")
    assert_identical(pylance.read(T).sort_by(first), expected)
    assert_identical(pennon.read(T).sort_by(first), expected)
    pennon.run("check", T)


@pytest.mark.parametrize(
    "action",
    [
        "ADD COLUMN extra INT",
        "ADD COLUMN point.z INT",
        "DROP COLUMN kind",
        "DROP COLUMN point.x",
        "RENAME COLUMN kind TO sort",
        "ALTER COLUMN note SET NOT NULL",
    ],
)
def test_only_metadata_is_touched(pennon: Pennon, action: str) -> None:
    lance.write_dataset(nested(range(30)), T, max_rows_per_file=8)
    before = data_files()
    alter(pennon, action)
    assert (data_files(), version(T)) == (before, 2)


@pytest.mark.parametrize("is_fresh", [False, True])
def test_dropped_values_never_reappear(
    pennon: Pennon, peers: list[Pylance], is_fresh: bool
) -> None:
    lance.write_dataset(pairs({1: "a"}), T)
    alter(pennon, "ADD COLUMN secret VARCHAR DEFAULT 'old'")
    if is_fresh:
        send(pennon, "upsert", pa.table({"id": [2], "secret": ["fresh"]}))
    alter(pennon, "DROP COLUMN secret", "ADD COLUMN secret VARCHAR")
    for table in (pennon.read(T), *(peer.read(T) for peer in peers)):
        assert table["secret"].to_pylist() == [None] * (1 + is_fresh)


def test_not_null_is_kept_and_can_be_dropped(pennon: Pennon, pylance: Pylance) -> None:
    lance.write_dataset(pairs({1: "a", 2: None}), T).delete("id = 2")
    alter(pennon, "ALTER COLUMN v SET NOT NULL")
    assert rows(pylance.read(T)) == [(1, "a")]
    insert = f"INSERT INTO '{T}' VALUES (3, NULL)"
    pennon.refuses("sql", insert, naming="v NULL")
    alter(pennon, "ALTER COLUMN v DROP NOT NULL")
    pennon.change(insert)
    assert rows(by_id(pylance.read(T))) == [(1, "a"), (3, None)]


def test_a_key_is_added_in_place(pennon: Pennon, pylance: Pylance) -> None:
    pylance.write(pa.table({"id": [1, 2], "v": ["a", "b"]}), T)
    before = data_files()
    alter(pennon, "ADD PRIMARY KEY (id)")
    assert (key_of(T), data_files()) == (["id"], before)
    upsert(pennon, {2: "ours"})
    TheirWriter(pylance).put(lance.dataset(T).head(1)).close()
    pennon.run("compact", T)
    assert rows(by_id(pylance.read(T))) == [(1, "a"), (2, "ours")]


@pytest.mark.parametrize(
    ("action", "naming"),
    [
        ("ADD PRIMARY KEY (twice)", "key 7"),
        ("ADD PRIMARY KEY (sparse)", "sparse NULL"),
        ("ADD PRIMARY KEY (absent)", "absent"),
        ("ADD COLUMN Twice INT", "already"),
        ("ADD COLUMN n INT NOT NULL", "n NULL"),
        ("ADD COLUMN n INT DEFAULT 1 / (twice - 7)", "zero"),
        ("ADD COLUMN n BIGINT DEFAULT sum(id)", ""),
        ("ADD COLUMNS (unnest([1, 2]) AS n)", "one value"),
        ("ADD COLUMN _rowid INT", "_rowid"),
        ("ADD COLUMN id.x INT", "struct"),
        ("ADD COLUMN n INT UNIQUE", "UNIQUE"),
        ("DROP COLUMN absent", "absent"),
        ("RENAME COLUMN id TO twice", "already"),
        ("RENAME TO other", "not supported"),
        ("ALTER COLUMN id TYPE TINYINT", "id"),
        ("ALTER COLUMN half TYPE BIGINT", "half 0.5"),
        ("ALTER COLUMN sparse SET NOT NULL", "sparse NULL"),
        ("ADD COLUMN a INT, ADD COLUMN b INT", "one"),
    ],
)
def test_refusals(pennon: Pennon, action: str, naming: str) -> None:
    columns = {"id": [1, 300], "twice": [7, 7], "sparse": [1, None], "half": [1, 0.5]}
    lance.write_dataset(pa.table(columns), T)
    before = data_files()
    with unchanged(T):
        pennon.refuses("sql", f"ALTER TABLE '{T}' {action}", naming=naming)
    assert data_files() == before


@pytest.mark.parametrize("action", ["DROP COLUMN id", "ALTER id DROP NOT NULL"])
def test_the_key_stays(pennon: Pennon, action: str) -> None:
    lance.write_dataset(pairs({1: "a"}), T)
    with unchanged(T):
        pennon.refuses("sql", f"ALTER TABLE '{T}' {action}", naming="id key")


def test_a_running_writer_follows(pennon: Pennon, pylance: Pylance) -> None:
    lance.write_dataset(pairs({1: "a"}), T)
    with streaming(pennon) as stream:
        assert stream.put(2, "b")
        alter(pennon, "ADD COLUMN n INT DEFAULT id * 10")
        assert stream.put(3, "c")
        alter(pennon, "ALTER COLUMN id TYPE INT", "RENAME COLUMN n TO m")
        assert stream.put(1, "d")
    pennon.run("compact", T)
    expected = [(1, "d", None), (2, "b", 20), (3, "c", None)]
    assert rows(by_id(pylance.read(T))) == expected


@pytest.fixture(params=[False, True], ids=["addresses", "stable ids"])
def indexed(pennon: Pennon, request: pytest.FixtureRequest) -> None:
    options = {"max_rows_per_file": 1000, "enable_stable_row_ids": request.param}
    lance.write_dataset(nested(range(ROWS)), T, **options).delete("id % 100 = 1")
    for column, kind in (("rank", "btree"), ("kind", "bitmap"), ("note", "inverted")):
        pennon.run("sql", f"CREATE INDEX {column} ON '{T}' USING {kind} ({column})")


def stored_in_new_files(before: set[Path]) -> set[str]:
    dataset = lance.dataset(T)
    names = {field.id(): field.name() for field in dataset.lance_schema.fields()}
    return {
        names[id]
        for fragment in dataset.get_fragments()
        for file in fragment.data_files()
        if Path(T, "data", file.path) not in before
        for id in file.fields
    }


@pytest.mark.usefixtures("indexed")
def test_a_computed_column_is_all_that_is_written(
    pennon: Pennon, pylance: Pylance
) -> None:
    before, covered = data_files(), coverage()
    alter(pennon, "ADD COLUMN size INT DEFAULT length(note) + point.x")
    assert (stored_in_new_files(before), coverage()) == ({"size"}, covered)
    expected = [
        (i, len(f"old {i}") + i if i % 4 else None) for i in range(ROWS) if i % 100 != 1
    ]
    assert rows(pylance.read(T, columns=["id", "size"])) == expected
    pennon.run("check", T)


@pytest.mark.parametrize(
    "value",
    [
        "rank",
        "row_number() OVER (ORDER BY rank)",
        "count(*) OVER (PARTITION BY kind)",
        "(SELECT max(rank) FROM {t} u WHERE u.kind = 'view')",
        "id IN (SELECT rank FROM {t})",
    ],
)
def test_each_value_lands_in_its_row(
    pennon: Pennon, oracle: Oracle, pylance15: Pylance, value: str
) -> None:
    """Rows are deleted at the ends of fragments, singly, and in a run of many batches."""
    dataset = lance.write_dataset(events(range(70_000)), T, max_rows_per_file=30_000)
    dataset.delete("id < 3 OR id % 9 = 0 OR id BETWEEN 20000 AND 50000 OR id > 69990")
    oracle.load("t", pennon.read(T))
    alter(pennon, f"ADD n BIGINT NOT NULL DEFAULT ({value.format(t=repr(T))})")
    sql = f"SELECT id, ({value.format(t='t')})::BIGINT FROM t ORDER BY id"
    assert_rows(pylance15.read(T, columns=["id", "n"]), oracle.query(sql))


@pytest.mark.usefixtures("indexed")
def test_an_update_of_most_rows_writes_its_columns(
    pennon: Pennon, oracle: Oracle, pylance: Pylance
) -> None:
    before = data_files()
    oracle.load("t", pennon.read(T))
    row_ids = pylance.read(T, columns=["id", "_rowid"])
    update = "SET rank = -id, small = NULL WHERE id % 10 > 0 AND id < 2000"
    assert pennon.change(f"UPDATE '{T}' {update}") == oracle.change(
        f"UPDATE t {update}"
    )

    assert stored_in_new_files(before) == {"rank", "small"}
    assert coverage() == {"rank": {2}, "kind": {0, 1, 2}, "note": {0, 1, 2}}
    assert pylance.read(T, columns=["id", "_rowid"]) == row_ids
    assert_rows(pylance.read(T), oracle.query("FROM t ORDER BY id"))
    # The old values must not be found in the index, before it is updated or after.
    old = nested(range(5, 6))["rank"][0]
    for _ in range(2):
        for where, ids in (("rank = -5", [5]), (f"rank = {old}", [])):
            assert pylance.call("look_up", T, where, True)[0] == ids
            found = pennon.query(f"SELECT id FROM '{T}' WHERE {where}")
            assert found["id"].to_pylist() == ids
        pennon.run("compact", T)
    pennon.run("check", T)


@pytest.mark.usefixtures("indexed")
def test_indices_follow_their_columns(pennon: Pennon, pylance: Pylance) -> None:
    assert not alter(pennon, "RENAME COLUMN note TO text")
    assert pylance.call("search", T, "7", None)[0]["id"].to_pylist() == [7]
    assert "index rank was dropped" in alter(pennon, "ALTER COLUMN rank TYPE DOUBLE")
    assert "index kind was dropped" in alter(pennon, "DROP COLUMN kind")
    assert coverage() == {"note": {0, 1, 2}}
    pennon.run("check", T)
