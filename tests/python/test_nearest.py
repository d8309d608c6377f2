"""Vector and hybrid search through Python and SQL."""

import random
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lance
import numpy as np
import pennon
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from support.datasets import files, truncate
from support.oracle import rows
from support.texts import documents
from support.vectors import (
    METRICS,
    Exact,
    column,
    embeddings,
    hits,
    pages,
    points,
    queries,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

T = "t.lance"
SOUGHT = queries(20)
Q = SOUGHT[0]
EVERY_PARTITION = "SET pennon.probes = 65536"


@pytest.fixture
def session():
    return pennon.Session(sync=False)


def write(session, data, **options):
    table = session.write(data, T, key="id")
    table.create_index("v", **options)
    return table


def with_vectors(vectors, nulls=None):
    return points(range(len(vectors))).set_column(2, "v", column(vectors, nulls))


def search(table, vector=Q, **options):
    return hits(table.search(vector=vector, **options).to_arrow())


def keys(found):
    return [key for key, _ in found]


def recall(table, live, metric="l2", **options):
    result = table.search(vector=SOUGHT, columns="id", **options)
    found = pages(result.to_arrow(), len(SOUGHT))
    return Exact.of(live, metric).recall(found, SOUGHT), result.stats


def test_an_index_on_an_empty_table(session):
    table = write(session, points([]))
    assert search(table) == []
    for key in range(5):
        table.upsert(points([key], key))
    for step in (table.info, table.flush, table.compact):
        step()
        assert sorted(keys(search(table))) == [0, 1, 2, 3, 4]
        Exact.of(table.scan().to_arrow()).assert_page(search(table), Q, 10)


def test_a_replaced_row_is_found_by_its_new_vector_alone(session):
    table = write(session, points(range(1000)))
    (old,), (new,) = (points([0], seed)["v"].to_pylist() for seed in (0, 1))
    table.upsert([{"id": 0, "n": 0, "v": old}])
    assert search(table, old)[0] == (0, 0)
    table.upsert(points([0], 1))
    for step in (table.info, table.flush, table.compact):
        step()
        assert 0 not in keys(search(table, old))
        assert search(table, new)[0] == (0, 0)
        assert keys(search(table, new)).count(0) == 1


def test_a_page_is_full_after_the_best_hits_are_deleted(session):
    data = points(range(2000))
    table = write(session, data)
    table.delete(keys(Exact.of(data).ranking(Q, 1000)))
    for probes in (0, 1):
        session.sql(f"SET pennon.probes = {probes}")
        result = table.search(vector=Q)
        found = Exact.of(table.scan().to_arrow()).judge(hits(result.to_arrow()), Q, 10)
        assert result.stats.index_searches == 1
        assert probes or found >= 0.9


def test_a_filter_that_three_far_rows_pass(session):
    data = points(range(2000))
    far = keys(Exact.of(data).ranking(Q))[-3:]
    found = search(write(session, data), where="id IN (?, ?, ?)", params=far)
    assert keys(found) == far


@pytest.mark.parametrize("probes", [0, 1, 65536])
def test_pages_of_equal_distances_hold_every_row_once(session, probes):
    vectors = embeddings(0, 2000)
    vectors[::20] = vectors[0]
    data = with_vectors(vectors)
    table = write(session, data)
    table.upsert(data.take([200, 40]))
    table.flush()
    table.upsert(data.take([600]))
    session.sql(f"SET pennon.probes = {probes}")
    found = [search(table, vectors[0], limit=7, offset=at) for at in range(0, 100, 7)]
    stored = table.scan(filter="id % 20 = 0").to_arrow()["id"].to_pylist()
    assert [hit for page in found for hit in page][:100] == [(k, 0) for k in stored]


@pytest.mark.parametrize("metric", METRICS)
def test_vectors_that_have_no_distance(session, metric, pylance15):
    vectors = embeddings(0, 1200)
    vectors[1::10, 3], vectors[2::10, 0], vectors[3::10] = np.nan, np.inf, 0
    data = with_vectors(vectors, np.arange(1200) % 10 == 0)
    table = write(session, data[:1000], metric=metric)
    table.upsert(data[900:])
    exact = Exact.of(data, metric)
    for step in (table.info, table.flush, table.compact):
        step()
        assert recall(table, data, metric)[0] >= 0.95
        whole = search(table, limit=None)
        assert len(whole) == 120 * (6 if metric == "cosine" else 7)
        exact.assert_page(whole, Q, 1200)
    assert table.check().problems == []
    found, _ = pylance15.call("nearest", T, SOUGHT, nprobes=99, refine_factor=10)
    assert exact.overlap(found, SOUGHT) >= 0.95

    for item in (np.nan, np.inf):
        assert search(table, [item, *Q[1:]]) == []
    assert len(search(table, [0] * 16)) == (0 if metric == "cosine" else 10)
    for vector in ("NULL", "[NULL" + ", 1" * 15 + "]"):
        sql = f"FROM pennon_nearest('{T}', 'v', {vector}) LIMIT 3"
        assert session.sql(sql).to_pylist() == []


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    "change",
    [
        lambda vectors: np.ones_like(vectors),
        lambda vectors: vectors[np.arange(len(vectors)) % 3],
        lambda vectors: vectors * 1e-12,
        lambda vectors: vectors * 1e12,
        lambda vectors: vectors + 100,
        lambda vectors: (
            vectors * np.float32(1.01) ** np.arange(len(vectors), dtype="f")[:, None]
        ),
    ],
    ids=["one value", "three values", "tiny", "huge", "far out", "uneven lengths"],
)
def test_odd_distributions(session, change, metric):
    vectors = change(embeddings(0, 600))
    data, sought = with_vectors(vectors), vectors[::60]
    table = write(session, data, metric=metric)
    assert table.check().problems == []
    found = pages(table.search(vector=sought).to_arrow(), len(sought))
    assert Exact.of(data, metric).recall(found, sought) >= 0.95


def test_a_column_of_nulls_waits_for_vectors(session):
    table = write(session, with_vectors(embeddings(0, 600), np.full(600, True)))
    table.compact()
    assert search(table) == []
    assert "waits" in table.indexes()[0].status


@pytest.mark.parametrize("width", ["float16", "float32", "float64"])
@pytest.mark.parametrize(
    "shape", [lambda item: pa.list_(item, 3), pa.list_, pa.large_list]
)
def test_units_with_no_index(session, width, shape):
    values = [[3, 4, 0], None, [1, 0, 0], [0, None, 1], [-2, 0, 0]]
    vectors = pa.array(values, shape(pa.float32())).cast(
        shape(pa.type_for_alias(width))
    )
    table = session.write(pa.table({"id": range(5), "v": vectors}), T)
    for metric, right in {
        None: [(2, 1), (4, 16), (0, 17)],
        "cosine": [(2, 0), (0, pytest.approx(0.4)), (4, 2)],
        "DOT": [(0, -5), (2, -1), (4, 5)],
    }.items():
        assert search(table, [2, 0, 0], metric=metric) == right
    with pytest.raises(pennon.Error, match=r"2 items.* 3"):
        search(table, [1, 2])


def test_a_field_of_a_struct(session, pylance15):
    data = points(range(600))
    table = session.write(
        pa.table({"id": data["id"], "s": data.select(["n", "v"]).to_struct_array()}), T
    )
    table.create_index("s.v")
    for name in ("s.v", None):
        found, stats = recall(table, data, vector_column=name)
        assert found >= 0.95 and stats.index_searches == len(SOUGHT)
    nearest = {"column": "s.v", "q": Q, "k": 1, "nprobes": 99, "refine_factor": 20}
    assert keys(hits(pylance15.read(T, nearest=nearest))) == keys(
        search(table, limit=1)
    )


def test_which_column(session):
    data = points(range(300)).append_column("w", points(range(300), 1)["v"])
    table = session.write(data.append_column("_distance", data["n"]), T)
    with pytest.raises(pennon.Error, match=r"vector_column.*v, w"):
        search(table)
    table.create_index("w")
    assert search(table) == search(table, vector_column="w")
    Exact.of(data).assert_page(search(table, vector_column="v"), Q, 10)
    assert table.search(vector=Q).to_arrow().column_names == [
        *data.column_names,
        "_distance",
    ]
    with pytest.raises(pennon.Error, match="no column of vectors"):
        search(session.write(data.select(["id"]), "bare.lance"))


def test_bad_input(session):
    table = write(session, points(range(300)))
    for options, message in (
        ({"vector": [1, 2, 3]}, "3 items.* 16"),
        ({"vector": [Q.tolist(), [1, 2]]}, "2 items.* 16"),
        ({"vector": []}, "no items"),
        ({"vector": [[]]}, "no items"),
        ({}, "a text, a vector, or both"),
        ({"vector": Q, "metric": "hamming"}, "l2, cosine or dot"),
        ({"vector": Q, "vector_column": "n"}, "Int64"),
        ({"vector": Q, "vector_column": "nope"}, "nope"),
        ({"vector": Q, "columns": "_score"}, "_score"),
        ({"vector": Q, "text": "fox"}, "no column of text"),
        ({"vector": SOUGHT, "limit": None}, "needs a limit"),
    ):
        with pytest.raises(pennon.Error, match=message):
            table.search(**options).to_arrow()
    for vector in ("fox", 7, ["a"] * 16, [[Q.tolist()]], {"a": 1}):
        with pytest.raises((TypeError, pennon.Error)):
            table.search(vector=vector).to_arrow()
    for arguments in (
        "",
        ", []",
        ", 'fox'",
        ", ['a']",
        ", 1",
        ", [1], 2",
        ", [1], 'l2', 3",
    ):
        with pytest.raises(pennon.Error, match="list of numbers"):
            session.sql(f"FROM pennon_nearest('{T}', 'v'{arguments})").to_arrow()
    for setting in ("probes = -1", "probes = 'many'", "hybrid_depth = -1"):
        with pytest.raises(pennon.Error):
            session.sql(f"SET pennon.{setting}")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """The path of an indexed table, and its rows."""
    path, data = str(tmp_path_factory.mktemp("nearest") / T), points(range(16_000))
    pennon.write(data, path, key="id").create_index("v", num_partitions=100)
    return path, data


@pytest.mark.parametrize(
    ("below", "is_indexed"), [(1000, 1), (100, 1), (10, 0), (1, 0)]
)
def test_recall_under_filters(session, large, below, is_indexed):
    path, data = large
    live = data.filter(pc.field("n") < below)
    found, stats = recall(session.open(path), live, where=f"n < {below}")
    assert found >= (0.95 if is_indexed else 1)
    assert stats.index_searches == is_indexed * len(SOUGHT)


def test_recall_under_a_filter_that_only_far_rows_pass(session, large):
    path, data = large
    live = data.filter(pc.list_element(data["v"], 0).to_numpy() > 0.25)
    found, stats = recall(session.open(path), live, where="v[1] > 0.25")
    assert found >= 0.95 and stats.index_searches


def test_recall_after_the_nearest_hundred_are_deleted(session, large):
    shutil.copytree(large[0], T)
    table, exact = session.open(T), Exact.of(large[1])
    table.delete({key for query in SOUGHT for key in keys(exact.ranking(query, 100))})
    found, stats = recall(table, table.scan().to_arrow())
    assert found >= 0.95 and stats.index_searches == len(SOUGHT)


def test_probes(session, large):
    path, data = large
    table, recalls = session.open(path), []
    for probes in (1, 4, 50):
        session.sql(f"SET pennon.probes = {probes}")
        recalls.append(recall(table, data)[0])
    assert recalls[0] < recalls[1] < recalls[2] and recalls[2] >= 0.98
    session.sql("SET pennon.probes = 1")
    Exact.of(data).judge(search(table, limit=1000), Q, 1000)
    session.sql("SET pennon.probes = 100")
    Exact.of(data).assert_page(search(table, limit=300, offset=50), Q, 300, 50)


def test_when_every_vector_is_measured(session, large):
    path, data = large
    table = session.open(path)

    def assert_exact(limit, metric="l2"):
        result = table.search(vector=Q, limit=limit, metric=metric, columns="id")
        Exact.of(data, metric).assert_page(
            hits(result.to_arrow()), Q, limit or len(data)
        )
        assert result.stats.index_searches == 0

    assert_exact(None)
    assert_exact(2001)
    assert_exact(10, "dot")
    session.sql("SET pennon.indices = false")
    assert_exact(10)


def test_ordering_by_a_distance_stays_exact(session, large):
    path, data = large
    session.sql("SET pennon.probes = 1")
    sql = f"SELECT id FROM '{path}' ORDER BY array_distance(v, ?) LIMIT 200"
    result = session.sql(sql, [Q])
    assert result.to_arrow()["id"].to_pylist() == keys(Exact.of(data).ranking(Q, 200))
    assert result.stats.index_searches == 0


def test_a_batch_is_each_search_in_turn(session, large):
    table = session.open(large[0])
    sought = SOUGHT[:6].copy()
    sought[2] = np.nan
    for options in ({}, {"limit": 3, "offset": 4, "where": "n > ?", "params": [500]}):
        batch = table.search(vector=sought, **options).to_arrow()
        assert batch.column_names == ["id", "n", "v", "query_index", "_distance"]
        places = batch["query_index"].to_pylist()
        assert places == sorted(places) and 2 not in places
        assert pages(batch, 6) == [search(table, one, **options) for one in sought]
    assert table.search(vector=sought, limit=0).to_pylist() == []
    assert pages(table.search(vector=[Q.tolist()]).to_arrow(), 1) == [search(table)]


def test_ways_to_give_a_vector(session, large):
    path, _ = large
    table, items = session.open(path), Q.tolist()
    right = search(table)
    for vector in (items, tuple(items), Q.astype("float64"), pa.array(items), list(Q)):
        assert search(table, vector) == right
    sql = "SELECT id, _distance FROM pennon_nearest({}) LIMIT 10"
    for arguments, params in (
        (f"'{path}', 'v', {items}", None),
        (f"'t', 'v', '{items}', 'l2'", None),
        (f"'t', 'v', {items}::FLOAT[16]", None),
        ("?, ?, ?, ?", [path, "v", Q, "l2"]),
        ("'t', 'v', $q", {"q": items}),
    ):
        found = hits(session.sql(sql.format(arguments), params, t=table).to_arrow())
        assert keys(found) == keys(right)
        assert dict(found) == pytest.approx(dict(right))
    for vector in SOUGHT[:4]:
        result = session.sql(sql.format("'t', 'v', ?"), [vector], t=table)
        assert hits(result.to_arrow()) == search(table, vector)


CLAUSES = {
    "SELECT id FROM {} LIMIT 5 OFFSET 20": True,
    "SELECT id FROM {} WHERE n < 900 LIMIT 5": True,
    "SELECT id FROM {} ORDER BY _distance LIMIT 5": True,
    "SELECT id FROM {} ORDER BY _distance, id DESC LIMIT 5 OFFSET 2": True,
    "SELECT max(n) FROM (FROM {} LIMIT 30)": True,
    "SELECT t.n FROM (FROM {} LIMIT 9) s JOIN t ON t.id = s.n ORDER BY 1": True,
    "SELECT id FROM {} LIMIT 0": False,
    "SELECT id FROM {} OFFSET 1995": False,
    "SELECT id FROM {} WHERE _distance < 0.3": False,
    "SELECT id FROM {} WHERE _distance > 1 LIMIT 5": False,
    "SELECT id FROM {} ORDER BY _distance DESC LIMIT 5": False,
    "SELECT n % 3, count(*) FROM {} GROUP BY 1 ORDER BY 1": False,
}


def test_sql_around_a_search(session, oracle):
    data = points(range(2000))
    table = write(session, data)
    call = f"pennon_nearest('t', 'v', {Q.tolist()})"
    whole = session.sql(f"FROM {call}", t=table).to_arrow()
    Exact.of(data).assert_page(hits(whole), Q, 2000)
    assert whole.schema.field("_distance").type == pa.float32()
    oracle.load("hits", whole)
    oracle.load("t", data)
    session.sql(EVERY_PARTITION)
    for sql, is_indexed in CLAUSES.items():
        result = session.sql(sql.format(call), t=table)
        assert rows(result.to_arrow()) == rows(oracle.query(sql.format("hits"))), sql
        assert result.stats.index_searches == is_indexed, sql

    sql = f"EXPLAIN SELECT * FROM {call} WHERE n < 900 ORDER BY _distance LIMIT 5"
    plan = str(session.sql(sql, t=table).to_pylist())
    for part in ("PennonSearch", "nearest=v", "index=v_idx", "filter=", "limit=5"):
        assert part in plan
    assert "SortExec" not in plan
    near = f"SELECT id FROM pennon_nearest('{T}', 'v', {Q.tolist()}) LIMIT 3"
    session.sql(f"DELETE FROM '{T}' WHERE id IN ({near})")
    assert search(table) == hits(whole)[3:13]


def stored_codes():
    return [f for f in files(T) if "_pennon/vectors" in str(f)]


def test_a_large_generation_gets_codes(session):
    table = session.write(points(range(1000)), T, key="id")
    table.upsert(points(range(900, 2900), 1))
    table.flush()
    assert not stored_codes()
    table.create_index("v")
    assert len(stored_codes()) == 1
    table.upsert(points(range(2800, 4800), 2))
    table.flush()
    table.upsert(points(range(50), 3))
    table.flush()
    assert len(stored_codes()) == 2
    live = table.scan().to_arrow()

    def rows_scanned():
        """By each of a new process's first searches."""
        fresh = pennon.Session().open(T)
        results = [fresh.search(vector=Q, columns="id").collect() for _ in range(4)]
        assert recall(fresh, live)[0] >= 0.95
        return [result.stats.rows_scanned for result in results]

    assert max(rows_scanned()) < 500
    for harm in (truncate, Path.unlink):
        harm(stored_codes()[0])
        first, *_, last = rows_scanned()
        assert first > 1800 and last < 500
        table.analyze()
        assert max(rows_scanned()) < 500
    table.compact()
    assert recall(table, live)[0] >= 0.95


@pytest.mark.parametrize("source", ["log", "fragment"])
def test_other_large_sources_get_codes_in_memory(session, source):
    table = write(session, points(range(1000)))
    added = points(range(1000, 3000), 1)
    with table.writer(maintenance=False) as writer:
        if source == "log":
            writer.upsert(added)
        else:
            lance.dataset(T).insert(added)
        recall(table, table.scan().to_arrow())
        writer.delete(keys(search(table, limit=50)))
        found, stats = recall(table, table.scan().to_arrow())
    assert found >= 0.95
    assert stats.rows_scanned < 500 * len(SOUGHT)


def test_searches_beside_a_writer(session):
    """Each write moves a whole set of rows, so a page shows which one it saw."""
    table = write(session, points(range(1000)))

    def move(step):
        table.upsert([{"id": key, "n": step, "v": Q.tolist()} for key in range(5)])

    def change():
        for step in range(1, 10):
            move(step)
            (table.info, table.flush, table.compact)[step % 3]()

    move(0)
    with ThreadPoolExecutor(1) as pool:
        changing, seen = pool.submit(change), 0
        while not changing.done():
            page = table.search(vector=Q, limit=5).to_arrow()
            assert sorted(hits(page)) == [(key, 0) for key in range(5)]
            (step,) = set(page["n"].to_pylist())
            assert step >= seen
            seen = step
        changing.result()


@pytest.fixture
def both(session):
    """Text and vectors, indexed, and partly fresh."""
    rng = random.Random(1)

    def batch(ids):
        return documents(rng, ids).append_column("v", points(ids, ids.start)["v"])

    table = write(session, batch(range(2000)), metric="cosine")
    table.create_index("text", "inverted")
    table.upsert(batch(range(1900, 2100)))
    table.delete(range(0, 2000, 9))
    return table


def scores(result):
    return rows(result.to_arrow().select(["id", "_score"]))


def fused(table, words, depth=200, metric="cosine", where=None):
    live = table.scan(filter=where).to_arrow()
    sums = dict.fromkeys(live["id"].to_pylist(), 0.0)
    by_words = scores(table.search(words, limit=depth, where=where))
    for ranking in (by_words, Exact.of(live, metric).ranking(Q, depth)):
        for rank, key in enumerate(keys(ranking), 1):
            sums[key] += 1 / (60 + rank)
    found = [(key, float(np.float32(score))) for key, score in sums.items() if score]
    return sorted(found, key=lambda hit: -hit[1])


@pytest.mark.parametrize("where", [None, "n < 80", "n = 7"])
@pytest.mark.parametrize("words", ["red fox", "w30 -dog", "the"])
def test_hybrid_is_a_plain_fusion(session, both, words, where):
    session.sql(EVERY_PARTITION)
    found = scores(both.search(words, vector=Q, where=where, limit=None))
    assert found == fused(both, words, where=where)


def test_hybrid_in_sql(session, both):
    session.sql(EVERY_PARTITION)
    session.sql("SET pennon.hybrid_depth = 15")
    sql = f"FROM pennon_hybrid('{T}', 'text', ?, 'v', ?{{}})"
    result = session.sql(sql.format(""), ["fox", Q])
    assert scores(result) == fused(both, "fox", 15)
    assert result.stats.index_searches == 2
    by_dot = session.sql(
        sql.format(", 'dot'") + " ORDER BY _score DESC LIMIT 9", ["fox", Q]
    )
    assert scores(by_dot) == fused(both, "fox", 15, "dot")[:9]
    for params, alone in (
        (["fox", None], both.search("fox", limit=15)),
        ([None, Q], both.search(vector=Q, limit=15)),
    ):
        found = scores(session.sql(sql.format(""), params))
        assert keys(found) == alone.to_arrow()["id"].to_pylist()
    with pytest.raises(pennon.Error, match="takes no text"):
        both.search("fox", vector=SOUGHT)


def test_a_join_changes_no_hybrid_score(session, both):
    whole = scores(both.search("fox", vector=Q, limit=None))
    sql = f"""
        SELECT id, _score FROM range(100, 400)
        JOIN pennon_hybrid('{T}', 'text', 'fox', 'v', ?) ON id = value ORDER BY id
    """
    right = sorted(hit for hit in whole if 100 <= hit[0] < 400)
    assert right and scores(session.sql(sql, [Q])) == right


def test_hybrid_pages_end_to_end(both):
    whole = scores(both.search("red fox", vector=Q, limit=None))
    assert 200 < len(whole) == len(dict(whole)) <= 400
    starts = range(0, 420, 35)
    found = [
        scores(both.search("red fox", vector=Q, limit=35, offset=at)) for at in starts
    ]
    assert [hit for page in found for hit in page] == whole


def test_the_example():
    script = Path(__file__).parents[2] / "examples/search.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    sections = (part.splitlines() for part in done.stdout.strip().split("\n\n"))
    shown = {title: found for title, *found in sections}
    assert [len(found) for found in shown.values()] == [3] * 7
    assert " note " in shown["After an upsert"][0]
    assert shown["By both"] == shown["After a delete"] == shown["After compact, in SQL"]
