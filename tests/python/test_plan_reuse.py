"""A lookup that runs from an earlier plan gives what a fresh plan gives."""

import random
from datetime import date
from decimal import Decimal

import lance
import pennon
import pyarrow as pa
import pytest
from pennon import Error, Session

from support.tables import ZONE, events, keyed, parquet

ROWS = ZONE + 300
REPEATS = 3  # The second run makes the plan, and the third finds it.
WORDS = ["", "a", "ab", "A", "a%", "a\\", "7", "é語", "it's", "2024-02-29", None]
NUMBERS = [0, 1, 7, -1, -128, 127, 128, 255, 300, ZONE, 2**31, -(2**63), 2**64 - 1]
OTHERS = [None, True, False, 7.0, 0.5, Decimal("7.00"), b"a", date(2024, 2, 29)]
PATTERNS = ["a%", "%b", "%", "_", "a\\%", "a\\\\", "a\\", "%語", "%a%", "a_"]


def sample():
    rng = random.Random(1)

    def column(values, kind):
        return pa.array(rng.choices([*values, None], k=ROWS), kind)

    columns = {
        "id": pa.array(range(ROWS)),
        "tiny": column([-128, -1, 0, 1, 7, 127], pa.int8()),
        "huge": column([0, 7, 2**63, 2**64 - 1], pa.uint64()),
        "s": column(WORDS, pa.string()),
        "long": column(WORDS, pa.large_string()),
        "flag": column([True, False], pa.bool_()),
        "x": column([0.5, 7.0, -0.0, 300.0], pa.float64()),
        "price": column([Decimal(7), Decimal("0.5")], pa.decimal128(5, 2)),
        "day": column([date(2024, 2, 29), date(1970, 1, 8)], pa.date32()),
        "coded": column(WORDS, pa.dictionary(pa.int8(), pa.string())),
        "tags": column([[], ["a"], ["ab", None, "7"]], pa.list_(pa.string())),
        "meta": column([{"n": 7}, {"n": None}], pa.struct({"n": pa.int32()})),
    }
    return keyed(pa.table(columns))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("reuse") / "t.lance"
    lance.write_dataset(sample(), path, max_rows_per_file=ZONE).delete("id % 9 = 4")
    return path


def outcome(session, sql, params, tables):
    try:
        rows = session.sql(sql, params, **tables).to_arrow()
    except Error as error:
        assert not isinstance(error, pennon.InternalError), sql
        return type(error), str(error)
    return rows.schema, rows


class Twins:
    """Two sessions, of which only the first reuses plans."""

    def __init__(self):
        self.sessions = Session(threads=2), Session(threads=2)
        self.sessions[1].sql("SET pennon.plan_reuse = false")

    def run(self, sql):
        for session in self.sessions:
            session.sql(sql)

    def once(self, sql, params=None, **tables):
        """The rows on which both agree, or the message of their error."""
        reused, fresh = (outcome(s, sql, params, tables) for s in self.sessions)
        assert reused == fresh, f"{sql} with {params}"
        return fresh[1]

    def rows(self, sql, params=None, **tables):
        for _ in range(REPEATS):
            found = self.once(sql, params, **tables)
        assert isinstance(found, pa.Table), found
        return [tuple(row.values()) for row in found.to_pylist()]


@pytest.fixture
def twins():
    return Twins()


def test_a_repeated_lookup_is_not_planned_again(pennon, path):
    def plans(script):
        logging = pennon.after("export PENNON_LOG=pennon=debug")
        errors = logging.run("sql", script, "-t", f"t={path}").errors
        return sum(":plan:" in line for line in errors.splitlines())

    script = "".join(f"SELECT s FROM t WHERE id = {id};" for id in range(6))
    assert plans(script) == 1
    assert plans(f"SET pennon.plan_reuse = false; {script}") >= 6


COUNTS = [0, 1, 3, ZONE, 2**32, 2**63 - 1]
STATEMENTS = {
    "SELECT * FROM t WHERE id = ?": NUMBERS,
    "SELECT id, id AS again, tiny FROM t WHERE ? < tiny AND id < ?": NUMBERS,
    "SELECT id FROM t WHERE tiny NOT IN (?, ?) OR huge = ?": NUMBERS,
    "SELECT id FROM t WHERE id IN (?, ?, ?, 5, -5)": NUMBERS,
    "SELECT id FROM t WHERE huge NOT BETWEEN ? AND ?": NUMBERS,
    "SELECT ID, u.S FROM t AS u WHERE NOT (u.Tiny <> -?) AND flag": NUMBERS,
    "SELECT id FROM t WHERE s = ? OR long > ?": WORDS,
    "SELECT id FROM t WHERE s IN (?, ?) AND tiny IS NOT NULL": WORDS,
    "SELECT id FROM t WHERE s LIKE ? AND long NOT LIKE ?": PATTERNS,
    "SELECT id FROM t WHERE s ILIKE ?": PATTERNS,
    "SELECT id FROM t WHERE s LIKE ? ESCAPE '\\'": PATTERNS,
    "SELECT id, tags FROM t WHERE NOT array_has(tags, ?)": WORDS,
    "SELECT id, coded FROM t WHERE coded = ?": WORDS,
    "SELECT id FROM t WHERE flag = ?": [True, False],
    "SELECT id FROM t WHERE x = ? OR price = ?": NUMBERS,
    "SELECT id FROM t WHERE day >= ?": ["2024-02-29", "1970-01-01"],
    "SELECT id, meta FROM t WHERE meta['n'] = ?": NUMBERS,
    "SELECT id FROM t WHERE id = ? + 1": NUMBERS,
    "SELECT id, ? AS given FROM t WHERE id = ?": NUMBERS,
    "SELECT DISTINCT flag FROM t WHERE id = ?": NUMBERS,
    "SELECT count(*) FROM t WHERE id < ?": NUMBERS,
    "SELECT id FROM t LIMIT ? OFFSET ?": COUNTS,
    "SELECT s FROM t WHERE id > ? OFFSET ? LIMIT ?": COUNTS,
}


def literal(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else str(value)


@pytest.mark.parametrize("sql", STATEMENTS)
def test_other_values(twins, path, sql):
    """Most suit their column. The rest are of another type, or out of its range."""
    rng, with_rows = random.Random(sql), 0
    for _ in range(24):
        values = rng.choices(STATEMENTS[sql], k=sql.count("?"))
        if rng.random() < 0.3:
            values[rng.randrange(len(values))] = rng.choice(OTHERS + WORDS + NUMBERS)
        if rng.random() < 0.5 and all(isinstance(v, int | str) for v in values):
            constants = (f" {literal(value)}" for value in values)
            found = twins.once(sql.replace("?", "{}").format(*constants), t=path)
        else:
            found = twins.once(sql, values, t=path)
        with_rows += isinstance(found, pa.Table) and found.num_rows > 0
    assert with_rows


def test_named_numbered_and_list_parameters(twins, path):
    for ids in ([1], [2, 3], [5, 6], [7, None], [8, 2**40]):
        expected = [(id,) for id in ids if id in range(ROWS)]
        sql = "SELECT id FROM t WHERE id IN $ids"
        assert twins.rows(sql, {"ids": ids}, t=path) == expected
    sql = "SELECT id FROM t WHERE id > 0 AND id BETWEEN $2 AND $1 AND id <> $2"
    assert twins.rows(sql, [3, 1], t=path) == [(2,), (3,)]
    assert twins.rows(sql, [7, 6], t=path) == [(7,)]
    assert isinstance(twins.once(sql, [7], t=path), str)


def test_each_run_sees_the_latest_rows(twins, table):
    def note():
        return twins.rows("SELECT note FROM 't.lance' WHERE id = ?", [7])

    assert note() == [("old 7",)]
    table.upsert(events([7], "upserted"))
    assert note() == [("upserted 7",)]
    table.flush()
    table.delete([7])
    assert note() == []
    table.merge(events([7], "merged"))
    table.compact()
    assert note() == [("merged 7",)]
    lance.dataset("t.lance").update({"note": "'pylance'"}, "id = 7")
    assert note() == [("pylance",)]
    table.create_index("id")
    assert note() == [("pylance",)]


def test_a_subquery_in_limit_runs_each_time(table):
    sizes = pennon.write(pa.table({"n": [1]}), "sizes.lance")
    sql = "SELECT id FROM t LIMIT (FROM 'sizes.lance')"
    for _ in range(REPEATS):
        assert len(pennon.sql(sql, t=table).to_pylist()) == 1
    sizes.delete(where="true")
    pennon.sql("INSERT INTO 'sizes.lance' VALUES (5)")
    assert len(pennon.sql(sql, t=table).to_pylist()) == 5


def test_columns_change(twins):
    def row():
        return twins.rows("SELECT * FROM 't.lance' WHERE b = ?", [2])

    dataset = lance.write_dataset(pa.table({"a": [1], "b": [2]}), "t.lance")
    assert row() == [(1, 2)]
    dataset.add_columns({"c": "a + b"})
    assert row() == [(1, 2, 3)]
    dataset.drop_columns(["a"])
    assert row() == [(2, 3)]
    dataset.alter_columns({"path": "b", "name": "gone"})
    assert "unknown column" in twins.once("SELECT * FROM 't.lance' WHERE b = ?", [2])
    pennon.write({"b": [2, 5], "a": [5, 2]}, "t.lance", mode="overwrite")
    assert row() == [(2, 5)]
    pennon.write({"a": ["x"], "b": [2.0]}, "t.lance", mode="overwrite")
    assert row() == [("x", 2.0)]
    pennon.write({"a": [8], "b": [2]}, "t.lance", mode="overwrite")
    assert row() == [(8, 2)]


def test_a_name_stands_for_another_table(twins):
    def note(**tables):
        return twins.rows("SELECT note FROM t WHERE id = 1", **tables)

    first = pennon.write(events([1], "first"), "a.lance")
    second = pennon.write(events([1], "second"), "b.lance")
    assert note(t=first) == [("first 1",)]
    assert note(t=second) == [("second 1",)]
    pennon.write(events([1], "later"), "b.lance", mode="overwrite")
    assert note(t=pennon.open("b.lance", version=1)) == [("second 1",)]
    assert note(t=events([1], "frame")) == [("frame 1",)]
    assert note(t=parquet(events([1], "file"))) == [("file 1",)]
    assert "unknown table" in twins.once("SELECT note FROM t WHERE id = 1")
    twins.run("CREATE VIEW t AS SELECT * FROM 'b.lance'")
    assert note() == [("later 1",)]
    assert note(t=first) == [("first 1",)]
    twins.run("CREATE OR REPLACE VIEW t AS SELECT * FROM 'b.lance' WHERE id > 1")
    assert note() == []


def test_settings_change(twins, path):
    sql = "SELECT id FROM t WHERE id = ?"

    def zones_skipped():
        assert twins.rows(sql, [ZONE + 1], t=path) == [(ZONE + 1,)]
        result = twins.sessions[0].sql(sql, [ZONE + 1], t=path)
        result.collect()
        return result.stats.zones_skipped

    assert zones_skipped() == 1
    twins.run("SET pennon.pruning = false")
    assert zones_skipped() == 0
    twins.run("SET pennon.pruning = true")
    assert zones_skipped() == 1


def test_a_result_keeps_its_values_while_the_plan_runs_again(path):
    session, ids = Session(threads=2), [1, 2, 3, 5, 6]
    results = [session.sql("SELECT id FROM t WHERE id = ?", [n], t=path) for n in ids]
    assert [result.to_pylist() for result in results] == [[{"id": n}] for n in ids]
