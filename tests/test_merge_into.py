"""MERGE INTO, UPDATE … FROM, DELETE … USING and INSERT … ON CONFLICT."""

from random import Random

import lance
import pyarrow as pa
import pytest

from support.cli import Pennon
from support.datasets import unchanged, version
from support.oracle import Oracle, assert_rows, by_id
from support.pylance import Pylance
from support.tables import ZONE, events, keyed, parquet
from support.tier import T, send

CHANGES = "'changes.parquet'"


def target(ids: range) -> pa.Table:
    columns = {"n": [i % 7 or None for i in ids], "v": [f"old {i}" for i in ids]}
    return keyed(pa.table({"id": ids, **columns}))


def changes(ids: range) -> pa.Table:
    columns = {"n": [i % 5 or None for i in ids], "v": [f"new {i}" for i in ids]}
    return pa.table({"id": ids, **columns, "op": ["dui"[i % 3] for i in ids]})


def prepare(pennon: Pennon, oracle: Oracle, size: int, stable_row_ids: bool) -> None:
    """Rows in the base, in a generation and in the log. Half of the changes match."""
    options = {"max_rows_per_file": size // 3, "enable_stable_row_ids": stable_row_ids}
    lance.write_dataset(target(range(size - 4)), T, **options).delete("id = 11")
    send(pennon, "upsert", target(range(size - 6, size - 2)))
    pennon.run("flush", T)
    send(pennon, "upsert", target(range(size - 3, size)))
    parquet(changes(range(size // 2, size * 3 // 2)), "changes.parquet")
    oracle.load("t", pennon.read(T))
    oracle.connection.execute("ALTER TABLE t ADD PRIMARY KEY (id)")


def compare(pennon: Pennon, oracle: Oracle, pylance: Pylance, statement: str) -> None:
    before = version(T)
    count = oracle.change(statement.format(t="t", c=CHANGES))
    assert pennon.change(statement.format(t=f"'{T}'", c=CHANGES)) == count, statement
    expected = oracle.query("FROM t ORDER BY id")
    assert_rows(by_id(pennon.read(T)), expected, statement)
    assert version(T) == before + (count > 0), statement
    if count:
        assert_rows(by_id(pylance.read(T)), expected, statement)


ON = "MERGE INTO {t} a USING {c} c ON a.id = c.id "
ROWS = "(SELECT id, n, v FROM {c})"
STATEMENTS = [
    ON + "WHEN MATCHED AND c.op = 'd' THEN DELETE WHEN MATCHED THEN UPDATE SET v = c.v"
    " WHEN NOT MATCHED THEN INSERT VALUES (c.id, c.n, c.v)",
    ON + "WHEN MATCHED AND a.n > c.n THEN DO NOTHING WHEN MATCHED THEN DELETE",
    ON + "WHEN NOT MATCHED BY TARGET AND n > 1 THEN INSERT (v, id) VALUES (op, c.id)",
    ON + "WHEN NOT MATCHED BY SOURCE AND a.n IS NULL THEN DELETE"
    " WHEN NOT MATCHED BY SOURCE THEN UPDATE SET n = a.n * 2",
    ON + "AND c.n < 3 WHEN MATCHED THEN UPDATE SET id = -a.id",
    ON + "WHEN MATCHED AND false THEN DELETE",
    f"MERGE INTO {{t}} a USING {ROWS} c USING (id)"
    " WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT",
    "MERGE INTO {t} a USING (SELECT v, id FROM {c}) c USING (id)"
    " WHEN MATCHED THEN UPDATE BY NAME WHEN NOT MATCHED THEN INSERT BY NAME",
    "WITH c AS (SELECT n, max(id) AS top FROM {c} GROUP BY n) MERGE INTO {t} a USING c"
    " ON a.n = c.n WHEN MATCHED THEN UPDATE SET v = 'top ' || top",
    "MERGE INTO {t} a USING (VALUES (3, 'x'), (999, 'y')) c(k, w) ON a.id = k"
    " WHEN MATCHED THEN UPDATE SET v = w WHEN NOT MATCHED THEN INSERT (id) VALUES (k)",
    "MERGE INTO {t} a USING (SELECT 5 AS low) c ON a.id < c.low WHEN MATCHED THEN DELETE",
    "UPDATE {t} a SET n = c.n + a.n, v = c.v FROM {c} c WHERE a.id = c.id AND op <> 'd'",
    "UPDATE {t} a SET v = d.v FROM {c} c, {c} d WHERE a.id = c.id AND d.id = c.id + 1",
    "DELETE FROM {t} a USING {c} c WHERE a.id = c.id AND c.op = 'd'",
    "DELETE FROM {t} a USING {c} c WHERE a.n = c.n",
    f"INSERT INTO {{t}} {ROWS} ON CONFLICT DO NOTHING",
    f"INSERT OR IGNORE INTO {{t}} {ROWS}",
    "INSERT OR IGNORE INTO {t} VALUES (99, 1, 'x'), (3, 2, 'y'), (99, 3, 'z')",
    "INSERT INTO {t} (id) SELECT 99 ON CONFLICT DO NOTHING",
    f"INSERT INTO {{t}} AS a {ROWS} ON CONFLICT (id)"
    " DO UPDATE SET n = a.n + excluded.n WHERE excluded.n > 1",
    "INSERT INTO {t} (v, id) VALUES ('x', 3), ('y', 999)"
    " ON CONFLICT (id) DO UPDATE SET v = v || excluded.v",
]


@pytest.mark.parametrize("statement", STATEMENTS, ids=range(len(STATEMENTS)))
def test_like_duckdb(
    pennon: Pennon, oracle: Oracle, pylance15: Pylance, statement: str
) -> None:
    prepare(pennon, oracle, 30, STATEMENTS.index(statement) % 2 == 1)
    compare(pennon, oracle, pylance15, statement)


def draw_merge(rng: Random) -> str:
    """Clauses in any order. Only the last of each kind may have no condition."""

    def clauses(kind: str, sides: str, actions: list[str]) -> list[str]:
        tests = ("{}.n > 2", "{}.n IS NULL", "{}.id % 4 <> 0", "{}.v LIKE '%1%'")
        tests = [rng.choice(tests).format(rng.choice(sides)) for _ in range(3)]
        guards = [f" AND {test}" for test in tests[: rng.randrange(3)]]
        guards += [""] * rng.randrange(2)
        return [f"WHEN {kind}{guard} THEN {rng.choice(actions)}" for guard in guards]

    updates = ["UPDATE SET n = c.n", "UPDATE SET v = c.v, n = a.n + 1"] * 2
    inserts = ["INSERT (id) VALUES (c.id)", "INSERT VALUES (c.id, c.n, c.op)"]
    kinds = [
        clauses("MATCHED", "ac", [*updates, "DELETE", "DO NOTHING"]),
        clauses("NOT MATCHED", "c", [*inserts, "DO NOTHING"]),
        clauses(
            "NOT MATCHED BY SOURCE", "a", ["UPDATE SET n = a.id % 9"] * 4 + ["DELETE"]
        ),
    ]
    rng.shuffle(kinds)
    chosen = [clause for kind in kinds for clause in kind]
    source = f"(SELECT * REPLACE (id - {rng.randrange(200)} AS id) FROM {{c}})"
    start = f"MERGE INTO {{t}} a USING {source} c ON a.id = c.id "
    return start + " ".join(chosen or ["WHEN MATCHED THEN DELETE"])


@pytest.mark.parametrize("seed", range(4))
def test_generated(
    pennon: Pennon, oracle: Oracle, pylance15: Pylance, seed: int
) -> None:
    """Fragments are large enough for their columns to be rewritten in place."""
    rng = Random(seed)
    prepare(pennon, oracle, 400, seed % 2 == 1)
    for _ in range(12):
        compare(pennon, oracle, pylance15, draw_merge(rng))


TWICE = "(VALUES (1, 'x'), (1, 'y'), (9, 'x'), (9, 'y')) c(id, v)"
MERGE = f"MERGE INTO '{T}' a USING {TWICE} ON a.id = c.id "


@pytest.mark.parametrize(
    ("statement", "naming"),
    [
        (MERGE + "WHEN MATCHED THEN UPDATE SET v = c.v", "more than one"),
        (MERGE + "WHEN NOT MATCHED THEN INSERT BY NAME", "key 9"),
        (MERGE + "WHEN MATCHED AND c.v = 'x' THEN UPDATE SET id = 2", "key 2"),
        (MERGE + "WHEN MATCHED AND c.v = 'x' THEN UPDATE SET id = NULL", "id NULL"),
        (MERGE + "WHEN MATCHED THEN UPDATE SET absent = 1", "absent"),
        (MERGE + "WHEN NOT MATCHED THEN INSERT VALUES (1)", "values"),
        (MERGE + "WHEN MATCHED THEN DELETE RETURNING *", "RETURNING"),
        (f"UPDATE '{T}' a SET v = c.v FROM {TWICE} WHERE a.id = c.id", "more than one"),
        (f"INSERT INTO '{T}' VALUES (1, 1, '') ON CONFLICT (n) DO NOTHING", "key"),
    ],
)
def test_refusals(pennon: Pennon, statement: str, naming: str) -> None:
    lance.write_dataset(target(range(5)), T)
    with unchanged(T):
        pennon.refuses("sql", statement, naming=naming)


@pytest.mark.parametrize(
    "statement",
    [
        "MERGE INTO {t} a USING {c} c ON a.id = c.id WHEN MATCHED THEN"
        " UPDATE SET note = c.note WHEN NOT MATCHED THEN INSERT",
        "UPDATE {t} a SET note = c.note FROM {c} c WHERE a.id = c.id",
        "DELETE FROM {t} a USING {c} c WHERE a.id = c.id",
        "INSERT INTO {t} FROM {c} ON CONFLICT DO UPDATE SET note = excluded.note",
    ],
)
def test_the_target_is_pruned(pennon: Pennon, statement: str) -> None:
    pennon.run("import", parquet(events(range(40 * ZONE))), T, "--key", "id")
    parquet(events([5, 6, 20 * ZONE], "new"), "changes.parquet")
    counts, stats = pennon.measure(statement.format(t=f"'{T}'", c=CHANGES))
    assert counts["count"].to_pylist() == [3]
    assert stats["rows_scanned"] <= 6 * ZONE
