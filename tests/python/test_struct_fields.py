"""A struct's field is a column, and a search of a list runs in the scan."""

import random
from functools import cache
from pathlib import Path

import lance
import numpy as np
import pennon
import pyarrow as pa
import pytest

from bench.workers import workers, workers_flag
from support import nested
from support.oracle import assert_rows
from support.tables import ZONE, keyed

ZONES = 3
ROWS = ZONES * ZONE
OFF = "SET pennon.struct_fields = false"


def struct(rng, null_share, **fields):
    nulls = pa.array(rng.random(ROWS) < null_share)
    return pa.StructArray.from_arrays(fields.values(), list(fields), mask=nulls)


@cache
def sample():
    """`meta.seq` follows the rows' order, and `meta.payload` has most of the bytes."""
    rng, words = np.random.default_rng(1), random.Random(1)

    def with_nulls(values):
        return pa.array(values, mask=rng.random(ROWS) < 0.1)

    def labels(choices):
        drawn = (words.choices(choices, k=words.randrange(4)) for _ in range(ROWS))
        return [None if words.random() < 0.1 else some for some in drawn]

    place = struct(
        rng,
        0.1,
        floor=with_nulls(rng.integers(0, 9, ROWS, "int32")),
        height=with_nulls(rng.integers(0, 999, ROWS) / 8),
    )
    meta = struct(
        rng,
        0.1,
        seq=pa.array(range(ROWS)),
        lang=with_nulls(rng.choice(["en", "de", "日本語", ""], ROWS)),
        ok=with_nulls(rng.random(ROWS) < 0.5),
        place=place,
        codes=pa.array(labels([1, 2, 3, None]), pa.list_(pa.int16())),
        payload=pa.array([rng.bytes(300) for _ in range(ROWS)]),
    )
    columns = {
        "id": range(ROWS),
        "meta": meta,
        "tags": labels(["a", "b", "c", "", "語", None]),
        "sizes": pa.array(labels([-1, 0, 7, 100, None]), pa.large_list(pa.int8())),
    }
    return pa.table(columns)


def write_base(path):
    dataset = lance.write_dataset(sample(), path, max_rows_per_file=2 * ZONE)
    dataset.delete("id % 11 = 3")
    pennon.open(path).analyze()
    return dataset.to_table()


def write_tier(path):
    """A generation and the log replace some rows with the values of others."""
    table = pennon.write(keyed(sample()), path)
    moved = sample()[5000:5600].set_column(0, "id", pa.array(range(0, 6000, 10)))
    with table.writer(maintenance=False) as writer:
        writer.upsert(moved[:400])
    table.flush()
    with table.writer(maintenance=False) as writer:
        writer.upsert(moved[400:])
        writer.delete([1, 2, 3])
    kept = [id for id in range(4, ROWS) if id % 10 or id >= 6000]
    return pa.concat_tables([sample().take(kept), moved])


def write_dropped(path):
    write_base(path)
    dataset = lance.dataset(path)
    dataset.drop_columns(["meta.payload"])
    return dataset.to_table()


def without_ok():
    meta = sample()["meta"].combine_chunks()
    names = [field.name for field in meta.type if field.name != "ok"]
    fields = [meta.field(name) for name in names]
    fewer = pa.StructArray.from_arrays(fields, names, mask=meta.is_null())
    return sample().set_column(1, "meta", fewer)


def write_added(path):
    """The first fragment's file lacks `meta.ok`."""
    dataset = lance.write_dataset(without_ok()[:ZONE], path)
    dataset.add_columns(pa.field("meta", pa.struct({"ok": pa.bool_()})))
    dataset.insert(sample()[ZONE:].cast(dataset.schema))
    return dataset.to_table()


def write_split(path):
    """`meta.ok` is in a file of its own."""
    dataset = lance.write_dataset(without_ok(), path)
    meta = sample()["meta"].combine_chunks()
    more = pa.StructArray.from_arrays([meta.field("ok")], ["ok"], mask=meta.is_null())
    dataset.add_columns(pa.table({"meta": more}))
    assert len(dataset.get_fragments()[0].data_files()) == 2
    return dataset.to_table()


WRITERS = {
    "base": write_base,
    "tier": write_tier,
    "dropped": write_dropped,
    "added": write_added,
    "split": write_split,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fields")


@pytest.fixture(scope="module")
def stored(folder):
    """Gives the path and the rows of a form of storage."""

    @cache
    def write(form):
        path = folder / f"{form}.lance"
        return path, WRITERS[form](path)

    return write


def run(sql, path, *settings):
    session = pennon.Session(threads=2)
    for setting in settings:
        session.sql(setting)
    result = session.sql(sql, t=path)
    return result.to_arrow(), result.stats


QUERIES = [
    "SELECT id, meta.lang, meta.place, meta.codes FROM t WHERE meta.seq % 500 = 1 "
    "OR meta.seq BETWEEN 5000 AND 5020 ORDER BY id",
    "SELECT count(*), count(meta), count(meta.place), count(meta.place.floor), "
    "count(meta.ok), min(meta.seq), max(meta.lang) FROM t",
    "SELECT count(*), sum(id) FROM t WHERE meta.place.floor IS NULL AND meta IS NOT NULL",
    "SELECT count(*), sum(id) FROM t WHERE NOT (meta.ok OR meta.lang LIKE '日%')",
    "SELECT count(*) FROM t WHERE meta.place.floor > meta.place.height OR meta.ok IS NULL",
    "SELECT meta.lang, meta.ok, count(*), sum(meta.place.height * 2), avg(meta.seq) "
    "FROM t WHERE meta.place.floor NOT IN (1, 2) GROUP BY 1, 2 ORDER BY 1, 2",
    "SELECT meta.lang, count(*) AS n FROM t GROUP BY ROLLUP (meta.lang) ORDER BY 1, n",
    "SELECT id, meta FROM t ORDER BY meta.seq DESC, id LIMIT 7 OFFSET 2",
    "SELECT id, meta.place.height FROM t ORDER BY meta.place.floor NULLS FIRST, id LIMIT 9",
    "SELECT m.place.floor, id FROM (SELECT meta AS m, id FROM t ORDER BY id LIMIT 50) "
    "WHERE m.seq > 9 ORDER BY id",
    "SELECT p.floor, count(*) FROM (SELECT meta.place AS p FROM t) GROUP BY 1 ORDER BY 1",
    "SELECT a.id, b.id, a.meta.lang, b.meta.lang, coalesce(b.meta.place.floor, -1) "
    "FROM t a LEFT JOIN t b ON a.meta.seq = b.meta.seq + 9 WHERE a.id < 40 ORDER BY 1, 2",
    "SELECT meta.seq FROM t WHERE meta.seq IN (SELECT meta.place.floor FROM t) ORDER BY 1",
    "SELECT id, sum(meta.place.floor) OVER (PARTITION BY meta.lang ORDER BY id) FROM t "
    "WHERE id < 60 ORDER BY id",
    "SELECT meta.lang FROM t WHERE id < 9 UNION SELECT meta.lang FROM t WHERE meta.ok "
    "ORDER BY 1",
]
SEARCHES = [
    "array_has(tags, '語')",
    "NOT array_has(tags, '')",
    "array_has(tags, 'a') IS NULL",
    "array_has(tags, NULL)",
    "array_has_any(tags, ['a', 'absent'])",
    "NOT array_has_any(['a', 'b'], tags)",
    "array_has_any(tags, ['a', NULL])",
    "array_has_all(tags, ['a', 'b', 'a'])",
    "NOT array_has_all(tags, ['a', 'b'])",
    "array_has_all(['a', 'b'], tags)",
    "array_has_all(tags, []::VARCHAR[])",
    "tags @> ['c'] OR array_has(sizes, -1)",
    "NOT array_has(sizes, 356)",
    "NOT array_has_all(sizes, [7, 356])",
    "array_has(sizes, 7.0) AND NOT array_has(sizes, 0.4)",
    "7 = ANY(sizes)",
    "sizes IS NOT NULL AND NOT (7 = ANY(sizes))",
    "array_has(meta.codes, 2) AND NOT array_has_any(meta.codes, [1, 3])",
]


def counting(condition):
    return f"SELECT count(*), sum(id) FROM t WHERE {condition}"


@pytest.mark.parametrize("form", WRITERS)
def test_fields_give_duckdbs_answers(stored, oracle, form):
    path, rows = stored(form)
    oracle.load("t", rows)
    for sql in QUERIES:
        expected = oracle.query(sql)
        assert_rows(run(sql, path)[0], expected, sql)
        assert_rows(run(sql, path, OFF)[0], expected, f"{OFF}; {sql}")


def test_fields_and_searches_on_a_cluster(pennon, stored, folder, oracle):
    path, rows = stored("tier")
    oracle.load("t", rows)
    with workers(pennon.binary, 2, "--root", folder, "--threads", "2") as started:
        for sql in [*QUERIES[0:2], QUERIES[5], QUERIES[7], counting(SEARCHES[-1])]:
            found, stats = pennon.measure(sql, "-t", f"t={path}", workers_flag(started))
            assert_rows(found, oracle.query(sql), sql)
            assert any(part["rows_scanned"] for part in stats["workers"].values()), sql


@pytest.mark.parametrize("sql", [QUERIES[0], QUERIES[4], QUERIES[5], QUERIES[11]])
def test_only_the_named_fields_are_read(stored, sql):
    path, _ = stored("base")
    (_, narrow), (_, whole) = run(sql, path), run("SELECT meta FROM t", path)
    assert narrow.fallback_values == 0
    assert 0 < narrow.bytes_read < whole.bytes_read / 5


def test_a_field_skips_zones(stored):
    path, _ = stored("base")
    sql = "SELECT id FROM t WHERE meta.seq BETWEEN 5000 AND 5100"
    (rows, on), (same_rows, off) = run(sql, path), run(sql, path, OFF)
    assert rows == same_rows
    assert (on.zones_skipped, off.zones_skipped) == (ZONES - 1, 0)
    assert on.bytes_read < off.bytes_read / 20


def test_fields_in_files_that_pennon_writes_have_statistics():
    pennon.write(sample(), "t.lance")
    sql = "SELECT max(meta.place.floor), count(meta.lang) FROM t"
    rows, stats = run(sql, Path("t.lance"))
    assert rows == run(sql, Path("t.lance"), OFF)[0]
    assert stats.bytes_read == 0


def test_plans_treat_a_field_as_a_column(stored):
    path, _ = stored("base")
    assert "fused_aggregate=" in pennon.explain(QUERIES[5], t=path)
    assert "first=" in pennon.explain(QUERIES[7], t=path)


def test_writes_filter_on_fields(oracle):
    rows = pa.table(
        {"id": range(300), "p": nested.column(random.Random(1), nested.POINT, 300)}
    )
    table = pennon.write(rows, "t.lance")
    oracle.load("t", rows)
    for sql in (
        "DELETE FROM t WHERE p.x > 80",
        "UPDATE t SET id = id + 1000 * p.x WHERE p.name LIKE 'the%' AND p.x > 0",
    ):
        assert_rows(pennon.sql(sql, t=table).to_arrow(), [(oracle.change(sql),)])
    sql = "SELECT * FROM t ORDER BY id"
    assert_rows(pennon.sql(sql, t=table).to_arrow(), oracle.query(sql))


@pytest.mark.parametrize("form", ["base", "tier"])
def test_searches_of_lists_give_duckdbs_answers(stored, oracle, form):
    path, rows = stored(form)
    oracle.load("t", rows)
    for sql in map(counting, SEARCHES):
        found, stats = run(sql, path)
        assert_rows(found, oracle.query(sql), sql)
        assert stats.fallback_values == 0


def test_searches_of_lists_from_duckdb(stored, duck):
    duck.twin("t", stored("base")[0])
    named = ["list_contains(sizes, 7)", "NOT contains(tags, 'a')", "'b' IN tags"]
    for sql in [*map(counting, [*named, *SEARCHES]), *QUERIES[:6]]:
        duck.assert_agrees(sql)
