"""Making, listing and dropping scalar indices, and who searches them."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lance
import pyarrow as pa
import pytest

from bench.workers import workers, workers_flag
from support.datasets import files, fragment_rows, unchanged, version
from support.filters import conditions
from support.indexed import (
    FEW,
    OFF,
    ROWS,
    Sample,
    assert_same_ids,
    coverage,
    create_indices,
    for_duckdb,
    look_up,
    right_ids,
    segment_counts,
)
from support.oracle import assert_rows, rows
from support.tables import events, keyed, parquet
from support.tier import T, send, streaming

SHOW = f"SHOW INDEXES ON '{T}'"


def scattered(count: int = ROWS) -> pa.Table:
    """Its keys are in no order, so that zone maps are of no help."""
    return keyed(events(n * 7919 % count for n in range(count)))


@pytest.fixture
def indexed(pennon):
    lance.write_dataset(scattered(), T, max_rows_per_file=ROWS // 2)
    create_indices(pennon, {"id": "btree", "note": "btree", "kind": "bitmap"})


def test_create_show_and_drop(pennon):
    def shown():
        return [row[:3] for row in rows(pennon.query(SHOW))]

    def run(sql):
        assert not pennon.run("sql", sql, "--dir", ".").errors

    table = pa.table({"id": [1], "Url": ["u"], "s": [{"x": 2}], "tags": [["a"]]})
    lance.write_dataset(table, T)
    assert shown() == []
    run("CREATE INDEX ON t (url)")
    run("CREATE INDEX x ON t (s.x) USING BITMAP")
    run("CREATE INDEX \"my tags\" ON 't.lance' USING label_list (tags)")
    others = [("Url_idx", "btree", "Url"), ("my tags", "label_list", "tags")]
    assert (shown(), version(T)) == ([*others, ("x", "bitmap", "s.x")], 4)
    stored = sum(file.stat().st_size for file in files(f"{T}/_indices"))
    assert sum(pennon.query(SHOW)["bytes"].to_pylist()) == stored
    assert set(pennon.query(SHOW)["status"].to_pylist()) == {"used"}
    with unchanged(T):
        run("CREATE INDEX IF NOT EXISTS x ON t (id); DROP INDEX IF EXISTS y ON t")
    run("CREATE OR REPLACE INDEX x ON t (id)")
    assert shown() == [*others, ("x", "btree", "id")]
    run("DROP INDEX x ON t")
    assert shown() == others
    pennon.run("vacuum", T, "--older-than", "0s")
    assert len({file.parent for file in files(f"{T}/_indices")}) == 2
    pennon.run("check", T)


@pytest.mark.parametrize(
    ("sql", "words"),
    [
        ("CREATE INDEX ON t (absent)", "column absent"),
        ("CREATE INDEX ON t (s.absent)", "column s.absent"),
        ("CREATE INDEX ON t USING hash (id)", "hash btree bitmap label_list"),
        ("CREATE INDEX ON t USING bitmap (id)", "id_idx already"),
        ("CREATE INDEX ON t (tags)", "tags label_list"),
        ("CREATE INDEX ON t USING label_list (id)", "id btree"),
        ("CREATE INDEX ON t (s)", "cannot struct"),
        ("CREATE INDEX ON t (coded)", "cannot dictionary"),
        ("CREATE INDEX ON t USING btree (v)", "cannot FixedSizeList"),
        ("CREATE INDEX ON t (id, tags)", "several columns"),
        ("CREATE INDEX ON t (id + 1)", "column"),
        ("CREATE INDEX x ON t (id) WITH (size = 1)", "option size"),
        ("CREATE UNIQUE INDEX x ON t (id)", "unique"),
        ("CREATE INDEX __lance_mem_wal ON t (id)", "name __lance_"),
        ("CREATE INDEX ON absent (id)", "absent"),
        ("CREATE INDEX ON 'source.parquet' (id)", "source.parquet Lance"),
        ("DROP INDEX absent ON t", "absent id_idx"),
        ("DROP INDEX id_idx", "ON table"),
        ("SHOW INDEXES ON 'absent.lance'", "absent.lance"),
    ],
)
def test_bad_input(pennon, sql, words):
    columns = {"id": [1], "s": [{"x": 2}], "tags": [["a"]]}
    coded = pa.array(["a"]).dictionary_encode()
    vectors = pa.array([[1, 2]], pa.list_(pa.float32(), 2))
    table = pa.table({**columns, "coded": coded, "v": vectors})
    lance.write_dataset(table, T).create_scalar_index("id", "BTREE")
    parquet(table.select(["id"]))
    before = files(T)
    pennon.refuses("sql", sql, "--dir", ".", naming=words)
    assert files(T) == before


@pytest.mark.usefixtures("indexed")
def test_an_index_is_searched_only_where_it_wins(pennon):
    def plan(where, first=""):
        sql = f"{first} EXPLAIN SELECT * FROM '{T}' WHERE {where}"
        return pennon.run("sql", sql).text

    assert "index=note_idx" in plan("note = 'old 7'")
    assert "index=" not in plan("note = 'old 7'", OFF)
    for where in ("kind = 'view'", "id > 10", "id = 7 OR rank = 7", "note LIKE '%7'"):
        assert "index=" not in plan(where), where
    lookup = f"SELECT count(*), min(id) FROM '{T}' WHERE note IN ('old 7', 'old 8')"
    found, stats = pennon.measure(lookup)
    assert_rows(found, [(2, 7)])
    assert stats["index_searches"] == 1 and stats["rows_scanned"] < ROWS / 2


@pytest.mark.usefixtures("indexed")
@pytest.mark.parametrize("column", ["id", "note"])
def test_a_joins_keys(pennon, column):
    lance.write_dataset(events([3, 9000, 19_999, ROWS]), "few.lance")
    sql = f"SELECT t.rank FROM t JOIN few USING ({column}) ORDER BY 1"
    found, stats = pennon.measure(sql, "--dir", ".")
    assert_rows(found, events([3, 9000, 19_999]).select(["rank"]).sort_by("rank"))
    assert stats["index_searches"] > 0


@pytest.mark.usefixtures("indexed")
@pytest.mark.parametrize("command", ["merge", "upsert"])
def test_a_merges_keys_and_the_tiers_masks(pennon, command):
    new = [3, 9000, 19_999, ROWS]
    flags = ["--no-maintenance"] if command == "upsert" else []
    written = pennon.run(command, parquet(events(new, "new")), T, "--stats", *flags)
    sql = f"SELECT count(*), count(*) FILTER (WHERE note LIKE 'new%') FROM '{T}'"
    found, read = pennon.measure(sql)
    assert_rows(found, [(ROWS + 1, len(new))])
    assert (written.stats[-1] if command == "merge" else read)["index_searches"] > 0


@pytest.mark.usefixtures("indexed")
def test_updates_and_deletes(pennon):
    for sql in ("UPDATE t SET note = 'new' WHERE id = 7", "DELETE FROM t WHERE id = 8"):
        changed, stats = pennon.measure(sql, "--dir", ".")
        assert_rows(changed, [(1,)])
        assert stats["index_searches"] > 0
    wheres = ["id IN (7, 8, 9)", "note = 'old 7'", "note = 'new'"]
    assert look_up(pennon, wheres)[0] == [[7, 9], [], [7]]


@pytest.mark.parametrize("stable_row_ids", [False, True])
def test_compact_carries_indices_along(pennon, pylance, stable_row_ids):
    options = {"max_rows_per_file": 50, "enable_stable_row_ids": stable_row_ids}
    pylance.write(keyed(events(range(200))), T, **options)
    create_indices(pylance, {"rank": "btree", "kind": "bitmap"})
    for turn in range(2):
        send(pennon, "upsert", events([turn, 200 + turn], "new"), "--no-maintenance")
        assert set(coverage(pennon).values()) == {(199 + turn, 2)}
        pennon.run("compact", T)
        assert set(coverage(pennon).values()) == {(201 + turn, 0)}
    assert len(fragment_rows(T)) == 1
    assert segment_counts() == {"rank_idx": 1, "kind_idx": 1}
    found, plan = pylance.call("look_up", T, "kind = 'click'", indices=True)
    assert found == list(range(1, 202, 5)) and "ScalarIndexQuery" in plan
    with unchanged(T):
        pennon.run("compact", T)


def test_compact_leaves_the_fragments_of_another_kind(pennon):
    dataset = lance.write_dataset(events(range(200)), T, max_rows_per_file=50)
    dataset.create_scalar_index("note", "NGRAM")
    create_indices(pennon, {"id": "btree"})
    lance.dataset(T).insert(events(range(200, 210)))
    pennon.run("compact", T)
    assert fragment_rows(T) == [50, 50, 50, 50, 10]
    assert coverage(pennon) == {"id_idx": (210, 0), "note_idx": (200, 10)}


def test_from_duckdb_and_on_a_cluster(pennon, duck, oracle, pylance15):
    sample = Sample(FEW)
    sample.write(pylance15)
    sample.index(pylance15)
    send(pennon, "upsert", sample.rows(range(0, ROWS, 50)), "--no-maintenance")
    wheres = conditions(0, sample.targets, 24)
    right = right_ids(oracle, pennon.read(T), wheres)

    answers = (
        duck.query(f"SELECT id FROM '{T}' WHERE {for_duckdb(w)}") for w in wheres
    )
    assert_same_ids(wheres, [sorted(a["id"].to_pylist()) for a in answers], right)
    assert duck.counters(f"FROM '{T}' WHERE word = 'ab'")["Rows Scanned"] < ROWS / 10

    with workers(pennon.binary, 2, "--root", Path.cwd(), "--threads", "1") as started:
        found, searches = look_up(pennon, wheres, workers_flag(started))
    assert_same_ids(wheres, found, right)
    assert sum(map(bool, searches)) > len(wheres) / 4


def test_on_s3(pennon, oracle, s3_server, url):
    sample, flags = Sample(FEW, 1), s3_server.flags()
    table = sample.rows(range(ROWS))
    dataset = lance.write_dataset(table, url, storage_options=s3_server.options)
    dataset.create_scalar_index("word", "BTREE")
    for column in ("i64", "f64", "tags"):
        sql = f"CREATE INDEX ON '{url}' USING {sample.kinds[column]} ({column})"
        pennon.run("sql", sql, *flags)
    more = sample.rows(range(ROWS, ROWS + 100))
    pennon.run("upsert", parquet(more), url, *flags)
    for command in (["compact"], ["vacuum", "--older-than", "0s"], ["check"]):
        pennon.run(*command, url, *flags)
    wheres = conditions(1, [t for t in sample.targets if t.name != "bytes"], 12)
    found, searches = look_up(pennon, wheres, *flags, path=url)
    right = right_ids(oracle, pa.concat_tables([table, more]), wheres)
    assert_same_ids(wheres, found, right)
    assert sum(map(bool, searches)) > len(wheres) / 4
    dataset = lance.dataset(url, storage_options=s3_server.options)
    assert dataset.stats.index_stats("i64_idx")["num_indexed_rows"] == ROWS + 100


def test_a_build_spills_past_the_memory_limit(pennon, pylance15):
    texts = [f"{n * 7919 % ROWS:05}" + "." * 500 for n in range(ROWS)]
    lance.write_dataset(pa.table({"id": range(ROWS), "text": texts}), T)
    build = ("sql", f"CREATE INDEX ON '{T}' (text)", "--memory-limit", "16MB")
    spilling = pennon.after("export TMPDIR=$PWD/spill")
    with unchanged(T):
        spilling.refuses(*build, naming="spill")
    Path("spill").mkdir()
    spilling.run(*build)
    assert not files("spill")
    pennon.run("check", T)
    where = f"text = '{texts[77]}'"
    assert look_up(pennon, [where]) == ([[77]], [1])
    assert pylance15.call("look_up", T, where, indices=True)[0] == [77]


def test_building_beside_writers(pennon):
    table = keyed(pa.table({"id": range(ROWS), "v": [f"v{n}" for n in range(ROWS)]}))
    lance.write_dataset(table, T, max_rows_per_file=ROWS // 4)
    builds = f"CREATE OR REPLACE INDEX ON '{T}' (v);" * 3
    changes = (
        f"UPDATE '{T}' SET v = 'set' WHERE id = 100; DELETE FROM '{T}' WHERE id = 101"
    )
    with ThreadPoolExecutor() as pool, streaming(pennon) as stream:
        commands = [("sql", builds), ("sql", changes), ("compact", T)]
        runs = [pool.submit(pennon.run, *command) for command in commands]
        assert all(stream.put(key, "put") for key in range(20))
        for run in runs:
            run.result()
    wheres = ["v = 'put'", "v = 'set'", "v IN ('v3', 'v100', 'v101', 'v102')"]
    right = [list(range(20)), [100], [102]]
    assert look_up(pennon, wheres)[0] == right
    pennon.run("check", T)
    pennon.run("compact", T)
    found, searches = look_up(pennon, wheres)
    assert found == right and searches[-1]
