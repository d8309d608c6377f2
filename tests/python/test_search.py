"""Full-text search through Python and SQL."""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lance
import pennon
import pyarrow as pa
import pytest

from support.bm25 import Model, assert_scores, hits, ids
from support.oracle import rows
from support.texts import documents, texts

T = "t.lance"
ANIMALS = [
    "red fox",
    "the quick red fox jumps",
    "blue fox",
    "fox, red",
    "red dog",
    "red as a fox",
    "c++ and e-mail",
    "red big bad fox",
    None,
    "",
    "of the",
]


def write(data, **options):
    """A table with an index, in a session that has cached nothing else."""
    table = pennon.Session(sync=False).write(data, T, key="id")
    table.create_index("text", "inverted", **options)
    return table


def search(table, words, **options):
    return hits(table.search(words, **{"limit": None, **options}).to_arrow())


def found(table, words, **options):
    return sorted(key for key, _ in search(table, words, **options))


def assert_right(table, words):
    Model(table.scan().to_arrow()).assert_ranks(search(table, words), words)


def test_an_index_on_an_empty_table():
    table = write(texts([]))
    assert search(table, "fox") == []
    for key in range(5):
        table.upsert(texts({key: f"fox number {key}"}))
    for step in (table.info, table.flush, table.compact):
        step()
        assert found(table, "fox") == [0, 1, 2, 3, 4]
        assert_right(table, "fox 3")
    assert table.indexes()[0].rows_covered == 5


def test_a_replaced_row_is_found_by_its_new_text_alone():
    table = write(texts(["red fox"]))
    table.upsert(texts(["blue fox"]))
    for step in (table.info, table.flush, table.compact):
        step()
        assert [found(table, words) for words in ("red", "fox")] == [[], [1]]


def test_a_page_is_full_after_the_best_hits_are_deleted():
    table = write(texts("fox" + " hen" * (n // 100) for n in range(1500)))
    table.delete(ids(table.search("fox", limit=1000).to_arrow()))
    assert ids(table.search("fox").to_arrow()) == list(range(1001, 1011))
    assert_right(table, "fox")


def test_a_filter_applies_before_the_limit():
    table = write(texts("fox" + " hen" * (n // 100) for n in range(1500)))
    assert found(table, "fox", where="id > 1497", limit=10) == [1498, 1499, 1500]


def test_pages_of_equal_scores_hold_every_hit_once():
    table = write(texts(["fox"] * 200))
    table.upsert(texts(dict.fromkeys(range(150, 250), "fox")))
    table.flush()
    table.upsert(texts(dict.fromkeys(range(90, 100), "fox")))
    pages = [search(table, "fox", limit=7, offset=at) for at in range(0, 260, 7)]
    assert [key for page in pages for key, _ in page] == ids(table.scan().to_arrow())
    assert len({score for page in pages for _, score in page}) == 1


def test_upkeep_changes_no_score():
    rng = random.Random(1)
    table = write(documents(rng, range(500)))
    table.upsert(documents(rng, range(300, 1500)))
    table.delete(range(0, 600, 3))
    words = 'red dog "run fox" w3'
    before = dict(search(table, words))
    assert_right(table, words)
    for step in (table.flush, table.compact, lambda: table.drop_index("text_idx")):
        step()
        assert dict(search(table, words, text_column="text")) == before


MEANINGS = {
    "fox": [1, 2, 3, 4, 6, 8],
    "FOXES": [1, 2, 3, 4, 6, 8],
    "blue dog": [3, 5],
    '"red fox"': [1, 2],
    "“red fox”": [1, 2],
    '"fox red"': [4],
    '"red of the fox"': [6, 8],
    '"the red fox of"': [1, 2],
    '"red fox" dog': [1, 2, 5],
    '"fox fox"': [],
    "+red +fox": [1, 2, 4, 6, 8],
    "+dog fox": [5],
    "fox -red": [3],
    'fox -"red fox"': [3, 4, 6, 8],
    '+"red fox" -quick': [1],
    "+red-fox": [1, 2],
    "+fox -fox": [],
    "+unicorn fox": [],
    "+the dog -of": [5],
    "-fox": [],
    "": [],
    " \t\n": [],
    "the of and": [],
    '"the of"': [],
    '""': [],
    'dog "blue': [3, 5],
    "c++ AND (": [7],
    "e-mail": [7],
    "dog - blue": [3, 5],
    "--dog": [5],
    "text:dog* OR ~2 \\ ^ [ ' %": [5],
    "dog\0blue": [3, 5],
    "🦊 + - \u202e": [],
    "x" * 1000: [],
}


@pytest.mark.parametrize("form", ["index", "positions", "no index", "fresh"])
def test_what_words_mean(form):
    table = write(texts(ANIMALS), with_position=form == "positions")
    if form == "no index":
        table.drop_index("text_idx")
    if form == "fresh":
        table.upsert(texts(ANIMALS))
    assert {words: found(table, words) for words in MEANINGS} == MEANINGS


def test_no_text_is_a_syntax_error():
    table, rng = write(texts(ANIMALS)), random.Random(1)
    pieces = [*"+-\"“”„ ()\\'*:ñ🦊\u0301\u3000", "fox", "red", "the", " ", " "]
    for _ in range(300):
        words = "".join(rng.choices(pieces, k=rng.randrange(12)))
        assert set(found(table, words)) <= {1, 2, 3, 4, 5, 6, 8}, words


def test_how_clauses_score():
    table = write(texts(ANIMALS))
    fox, both = dict(search(table, "fox")), dict(search(table, "red fox"))
    assert_scores(search(table, "fox fox"), [(key, 2 * s) for key, s in fox.items()])
    assert_scores(search(table, '"red fox"'), [(key, both[key]) for key in (1, 2)])
    assert_scores(search(table, "+fox red"), [(key, both[key]) for key in fox])
    assert_scores(search(table, "fox -red"), [(3, fox[3])])


def test_several_columns_score_as_the_best_of_them():
    data = documents(random.Random(1), range(300))
    table = write(data)
    table.create_index("title", "inverted", stem=False)
    names = ["title", "text"]
    query = lance.query.MultiMatchQuery("foxes dog w2", names)
    theirs = lance.dataset(T).to_table(["id", "_score"], full_text_query=query)
    assert_scores(search(table, "foxes dog w2", text_column=names), hits(theirs))
    model = Model(data, text={}, title={"stem": False})
    for words in ("+foxes +dog", "fox -red", '"red fox" run'):
        model.assert_ranks(search(table, words, text_column=names), words, names)


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("c", pa.array(ANIMALS, pa.large_string())),
        ("c", pa.array([[None, *t.split()] if t else None for t in ANIMALS])),
        ("c", pa.array([[t] for t in ANIMALS], pa.large_list(pa.large_string()))),
        ("c.body", pa.array([{"n": 1, "body": t} if t else None for t in ANIMALS])),
    ],
    ids=["large", "list", "large list", "field"],
)
def test_kinds_of_column(column, values):
    data = texts(ANIMALS).append_column("c", values)
    table = pennon.write(data, T, key="id")
    steps = [
        table.info,
        lambda: table.create_index(column, "inverted", with_position=True),
        lambda: table.upsert(data[:4]),
        table.flush,
        table.compact,
    ]
    for step in steps:
        step()
        for words in ("red dog", '"red fox"'):
            right = Model(data).scores(words).items()
            assert_scores(search(table, words, text_column=column), right, words)
    assert table.check().problems == []


def test_filters_on_fields_lists_and_indexed_columns():
    numbers = range(1, 9001)
    data = texts("fox" + " hen" * (n % 7) for n in numbers)
    data = data.append_column("page", pa.array({"n": n % 1000} for n in numbers))
    data = data.append_column("tags", pa.array([f"t{n % 2000}"] for n in numbers))
    table = write(data)
    table.create_index("tags", "label_list")
    table.upsert(data[:10])
    whole = search(table, "fox", columns="id")
    for where, step in (("page.n = 5", 1000), ("array_has(tags, 't5')", 2000)):
        right = [hit for hit in whole if hit[0] % step == 5][:3]
        assert search(table, "fox", where=where, limit=3) == right
        sql = f"SELECT id, page.n FROM pennon_search('t', 'text', 'fox') WHERE {where}"
        result = pennon.sql(f"{sql} LIMIT 3", t=table)
        assert rows(result.to_arrow()) == [(key, 5) for key, _ in right]


def test_more_hits_than_the_memory_limit_ranks_at_once():
    """It ranks 65,536 at a time. With more memory, the build takes two threads."""
    table = write(texts("fox" + " hen" * (n % 3) for n in range(70_000)))
    small = pennon.Session(memory_limit=8 << 20).open(T)
    right = [key for start in (1, 2, 3) for key in range(start, 70_001, 3)]
    for own in (table, small):
        for limit, offset in ((None, 0), (69_000, 5), (10, 68_000)):
            page = own.search("fox", columns="id", limit=limit, offset=offset)
            assert ids(page.to_arrow()) == right[offset:][:limit]


def test_a_column_that_was_added_or_renamed():
    table = write(texts(ANIMALS))
    before = search(table, "red fox")
    lance.dataset(T).alter_columns({"path": "text", "name": "body"})
    lance.dataset(T).add_columns(pa.field("note", pa.string()))
    assert search(table, "red fox") == before
    assert search(table, "fox", text_column="note") == []
    table.upsert([{"id": 20, "note": "fox"}])
    assert found(table, "fox", text_column="note") == [20]


def test_an_old_version():
    table = write(texts(ANIMALS))
    version, before = table.version, search(table, "red fox")
    table.merge(texts(["dog", "dog"]))
    assert search(pennon.open(T, version=version), "red fox") == before
    assert_right(table, "red fox")


def test_the_columns_of_a_result():
    table = write(documents(random.Random(1), range(100)))
    for where in (None, "n >= 0"):
        result = table.search("fox", where=where).to_arrow()
        assert result.column_names == ["id", "n", "title", "text", "_score"]
        assert (result.num_rows, result["_score"].type) == (10, pa.float32())
        for asked, given in {
            ("text", "id"): ["text", "id", "_score"],
            ("_score", "id"): ["_score", "id"],
            (): ["_score"],
        }.items():
            part = table.search("fox", columns=list(asked), where=where).to_arrow()
            assert part.to_pydict() == result.select(given).to_pydict()
            assert part.column_names == given
        for window in ({"limit": 0}, {"offset": 100}, {"offset": 2**63 - 1}):
            assert table.search("fox", where=where, **window).to_pylist() == []
        assert search(table, "fox", where=where, limit=2**62) == search(table, "fox")
    small = [hit for hit in search(table, "fox") if hit[0] < 30]
    assert search(table, "fox", where="id < ? -- few", params=[30]) == small
    assert search(table, "fox", where="id < $most", params={"most": 30}) == small


def test_a_stored_score_is_hidden():
    data = texts(ANIMALS)
    table = write(data.append_column("_score", pa.array(["stored"] * len(ANIMALS))))
    sql = f"FROM pennon_search('{T}', 'text', 'fox') WHERE _score > 0"
    for result in (table.search("fox").to_arrow(), pennon.sql(sql).to_arrow()):
        assert result.column_names == ["id", "text", "_score"]
        Model(data).assert_ranks(hits(result), "fox")


def test_bad_calls():
    table = pennon.write(documents(random.Random(1), range(10)), T)
    text = {"text_column": "text"}
    for words, options, message in [
        ("fox", {}, "text_column.*text, title"),
        (None, text, "needs a text"),
        ("fox", {"text_column": "nope"}, "nope"),
        ("fox", {"text_column": ["text", "n"]}, "column n has type"),
        ("fox", {**text, "columns": ["nope"]}, "nope"),
        ("fox", {**text, "where": "nope = 1"}, "nope"),
        ("fox", {**text, "where": "id = ?"}, "parameter"),
        ("fox", {**text, "params": [1]}, "parameter"),
        ("fox", {**text, "limit": -1}, "limit"),
        ("fox", {**text, "offset": -1}, "offset"),
        ("x" * 65_537, text, "65536 bytes"),
        ("fox " * 4097, text, "4096 tokens"),
    ]:
        with pytest.raises(pennon.InvalidError, match=message):
            table.search(words, **options).collect()
    assert found(table, "fox " * 4096, **text) == found(table, "fox", **text) != []
    with pytest.raises(TypeError):
        table.search(7, **text)
    with pytest.raises(pennon.InvalidError, match="no column of text"):
        pennon.write({"id": [1]}, "numbers.lance").search("fox")

    for arguments, message in {
        "": "takes",
        f"'{T}', 'text'": "takes",
        f"'{T}', 'text', 'fox', 10": "takes",
        f"'{T}', 'text', 7": "takes",
        f"'{T}', NULL, 'fox'": "takes",
        f"'{T}', ['text', NULL], 'fox'": "takes",
        f"'{T}', [], 'fox'": "takes|at least one",
        "NULL, 'text', 'fox'": "takes",
        f"'{T}', 'nope', 'fox'": "nope",
        f"'{T}', 'id', 'fox'": "id has type Int64",
    }.items():
        with pytest.raises(pennon.InvalidError, match=message):
            pennon.sql(f"FROM pennon_search({arguments})").collect()
    with pytest.raises(pennon.NotFoundError, match="missing"):
        pennon.sql("FROM pennon_search('missing.lance', 'text', 'fox')")


@pytest.fixture(scope="module")
def ranked(tmp_path_factory):
    """A session with a table `docs` in every tier, and its hits for `red fox`."""
    rng, session = random.Random(2), pennon.Session(sync=False, threads=3)
    path = tmp_path_factory.mktemp("search") / T
    table = session.write(documents(rng, range(8000)), path, key="id")
    table.create_index("text", "inverted")
    table.upsert(documents(rng, range(7500, 8700)))
    table.flush()
    table.upsert(documents(rng, range(0, 9000, 50)))
    table.delete(range(1, 9000, 40))
    whole = table.search("red fox", limit=None).to_arrow()
    Model(table.scan().to_arrow()).assert_ranks(hits(whole), "red fox")
    # A reader with no limit gets 128 hits, then 4,096, and then more.
    assert whole.num_rows > 128 + 4096
    session.sql(f"CREATE VIEW docs AS FROM '{path}'")
    return session, f"pennon_search('{path}', 'text', 'red fox')", whole


@pytest.mark.parametrize(
    "sql",
    [
        "FROM {}",
        "SELECT id FROM {} LIMIT 5 OFFSET 130",
        "SELECT id FROM {} OFFSET 4300",
        "SELECT id FROM {} LIMIT 0",
        "SELECT _score, title FROM {} WHERE n < 10 AND title LIKE '%fox%' LIMIT 9",
        "SELECT id FROM {} WHERE _score < 1 LIMIT 5 OFFSET 2",
        "SELECT id FROM {} WHERE _score > 2 OR n = 3 LIMIT 300",
        "SELECT id FROM {} WHERE length(text) % 11 = 0 LIMIT 5 OFFSET 5",
        "SELECT id FROM {} WHERE false",
        "SELECT id FROM (FROM {} LIMIT 50) WHERE n < 50 LIMIT 9 OFFSET 3",
        "SELECT id FROM (FROM {} LIMIT 20 OFFSET 5) LIMIT 30 OFFSET 12",
        "SELECT id, _score FROM {} ORDER BY _score DESC, id LIMIT 20 OFFSET 10",
        "SELECT id FROM {} ORDER BY _score DESC, id DESC LIMIT 700",
        "SELECT id FROM {} WHERE _score < 1 ORDER BY _score DESC, n, id LIMIT 7",
        "SELECT id FROM (FROM {} LIMIT 40) ORDER BY _score DESC, id DESC LIMIT 30",
        "SELECT id FROM {} ORDER BY _score, id LIMIT 5",
        "SELECT id FROM {} ORDER BY n DESC, id LIMIT 5",
        "SELECT id, -_score AS _score FROM {} ORDER BY 2 DESC, id LIMIT 5",
        "SELECT id, n AS _score FROM {} ORDER BY 2 DESC, id LIMIT 5",
        "SELECT count(*) FROM {}",
        "SELECT min(id), max(n), max(_score), count(title) FROM {}",
        "SELECT n % 5, count(*), max(_score) FROM {} GROUP BY 1 ORDER BY 1",
        "SELECT DISTINCT _score FROM {} ORDER BY _score DESC LIMIT 9",
        "SELECT id, rank() OVER (ORDER BY _score DESC) r FROM {} ORDER BY r, id LIMIT 40",
        "SELECT id, count(*) OVER () FROM {} ORDER BY _score DESC, id LIMIT 3",
        "SELECT s.id, d.title FROM {} s JOIN docs d ON d.id = s.n"
        " ORDER BY s._score DESC, s.id LIMIT 9",
        "SELECT d.id, _score FROM docs d LEFT JOIN {} s USING (id) ORDER BY 1 LIMIT 30",
        "SELECT id FROM docs WHERE id IN (SELECT id FROM {} LIMIT 6) ORDER BY id",
        "SELECT count(*) FROM docs WHERE id NOT IN (SELECT id FROM {})",
        "SELECT id FROM {0} WHERE _score = (SELECT max(_score) FROM {0}) ORDER BY id",
        "WITH s AS (FROM {}) SELECT id FROM ((FROM s LIMIT 2)"
        " UNION ALL (FROM s LIMIT 3 OFFSET 1)) ORDER BY id",
    ],
)
def test_a_search_is_a_table_like_any_other(ranked, oracle, sql):
    session, call, whole = ranked
    oracle.load("hits", whole)
    oracle.load("docs", session.sql("SELECT id, title FROM docs").to_arrow())
    right = rows(oracle.query(sql.format("hits")))
    assert rows(session.sql(sql.format(call)).to_arrow()) == right


@pytest.mark.parametrize(
    ("clauses", "shown", "part"),
    [
        ("LIMIT 10 OFFSET 20", "offset=20, limit=10", slice(20, 30)),
        (
            "ORDER BY _score DESC LIMIT 10 OFFSET 20",
            "offset=20, limit=10",
            slice(20, 30),
        ),
        ("ORDER BY s DESC LIMIT 300", "limit=300", slice(300)),
        ("ORDER BY _score DESC", "index=text_idx", slice(None)),
        ("WHERE n >= 0 LIMIT 3", "filter=n >= 0, limit=3", slice(3)),
    ],
)
def test_the_search_filters_sorts_and_limits_by_itself(ranked, clauses, shown, part):
    session, call, whole = ranked
    sql = f"SELECT id, _score AS s FROM {call} {clauses}"
    plan = session.explain(sql)
    assert "PennonSearch" in plan and shown in plan
    assert not any(node in plan for node in ("SortExec", "FilterExec", "LimitExec"))
    assert rows(session.sql(sql).to_arrow()) == hits(whole)[part]


def test_later_sort_keys_see_only_the_page_and_its_ties(ranked):
    session, call, _ = ranked
    plan = session.explain(f"SELECT id FROM {call} ORDER BY _score DESC, id LIMIT 5")
    assert "limit=5 with ties" in plan


def test_parameters_names_and_views():
    table, session = write(texts(ANIMALS)), pennon.Session()

    def run(sql, params=None, **tables):
        return hits(session.sql(sql, params, **tables).to_arrow())

    for words in ("red fox", "dog", "it's \"blue", "red fox"):
        right = search(table, words)
        sql = "FROM pennon_search(?, ?, ?) WHERE id > ? LIMIT ?"
        assert run(sql, [T, "text", words, 0, 3]) == right[:3]
        sql = "FROM pennon_search('docs', $columns, $words)"
        assert run(sql, {"columns": ["text"], "words": words}, docs=table) == right
    assert run(f"FROM pennon_search('{T}', 'text', ?)", [None]) == []
    assert run(f"FROM pennon_search('{T}', 'TEXT', 'red ' || 'fox')") == right

    session.sql(f"CREATE VIEW dogs AS FROM pennon_search('{T}', 'text', 'dog')")
    table.upsert(texts({20: "dog"}))
    assert [key for key, _ in run("FROM dogs")] == [20, 5]
    session.sql(f"DELETE FROM '{T}' WHERE id IN (SELECT id FROM dogs LIMIT 1)")
    assert [key for key, _ in run("FROM dogs")] == [5]


def cost(table):
    """Rows read and segments searched, by a search that asks for no stored column."""
    stats = table.search("fox", columns=["_score"]).collect().stats
    return stats.rows_scanned, stats.index_searches


def test_a_process_reads_uncovered_text_once():
    rng = random.Random(1)
    pennon.write(documents(rng, range(500)).drop_columns("title"), T, key="id")
    table = pennon.Session().open(T)
    assert [cost(table), cost(table)] == [(500, 0), (0, 0)]
    lance.dataset(T).insert(documents(rng, range(500, 600)).drop_columns("title"))
    lance.dataset(T).delete("id < 10")
    assert [cost(table), cost(table)] == [(100, 0), (0, 0)]

    table.create_index("text", "inverted")
    assert cost(pennon.Session().open(T)) == (0, 1)
    session = pennon.Session()
    session.sql("SET pennon.indices = false")
    assert cost(session.open(T)) == (600, 0)


def test_indices_off_keeps_the_analyzer():
    write(texts(["Häuser", "house"]), language="German")
    session = pennon.Session()
    session.sql("SET pennon.indices = false")
    assert found(session.open(T), "haus") == [1]


@pytest.mark.parametrize("last", ["flush", "create_index", "analyze"])
def test_a_large_generation_has_a_stored_index(last):
    rng = random.Random(1)
    table = pennon.write(documents(rng, range(10)), T, key="id")
    if last == "flush":
        table.create_index("text", "inverted")
    table.upsert(documents(rng, range(100, 1200)))
    table.flush()
    if last == "create_index":
        table.create_index("text", "inverted")
    if last == "analyze":
        lance.dataset(T).create_scalar_index("text", "INVERTED")
        assert cost(pennon.Session().open(T))[0] >= 1100
        table.analyze()
    assert cost(pennon.Session().open(T))[0] < 1100

    stored = [p for p in Path(T).glob("_mem_wal/*/*/_pennon/text/*/*") if p.is_file()]
    assert len(stored) == 4
    for file in stored:
        whole = file.read_bytes()
        file.write_bytes(whole[:-9])
        assert_right(pennon.Session().open(T), "red fox")
        file.write_bytes(whole)
    table.create_index("text", "inverted", replace=True, stem=False)
    model = Model(table.scan().to_arrow(), text={"stem": False})
    model.assert_ranks(search(pennon.Session().open(T), "foxes"), "foxes")


def test_compact_keeps_the_index_whole_and_its_segments_few():
    rng = random.Random(1)
    table = write(documents(rng, range(300)))
    for turn in range(8):
        table.upsert(documents(rng, range(280 + 40 * turn, 340 + 40 * turn)))
        version = table.version
        table.compact()
        assert cost(pennon.Session().open(T)) in [(0, 1), (0, 2), (0, 3)]
        for made in range(version + 1, table.version + 1):
            stats = lance.dataset(T, made).stats.index_stats("text_idx")
            assert stats["num_unindexed_rows"] == 0
    assert_right(table, "red fox")


def test_a_search_beside_a_writer_sees_each_key_once():
    table = write(texts(["red fox"] * 50))

    def change():
        for turn in range(12):
            table.upsert(texts(dict.fromkeys(range(1 + turn, 30), f"fox {turn}")))
            (table.info, table.flush, table.compact)[turn % 3]()

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(change)
        while not writer.done():
            assert found(table, "fox") == list(range(1, 51))
        writer.result()
    assert_right(table, "red fox")


@pytest.mark.parametrize(
    ("arguments", "marked"),
    [
        (["Red foxes run", "fox"], "Red <mark>foxes</mark> run"),
        (["the Café, ok", "the cafe"], "the <mark>Café</mark>, ok"),
        (["fox dog", "+fox -dog"], "<mark>fox</mark> dog"),
        (["fox red fox", '"red fox"', "[", "]"], "fox [red] [fox]"),
        (["red as a fox", '"red of the fox"', "[", "]"], "[red] as a [fox]"),
        (
            ["<b>fox</b> & \"'", "fox"],
            "&lt;b&gt;<mark>fox</mark>&lt;/b&gt; &amp; &quot;&#39;",
        ),
        (["<i>", "fox", '<b class="x">', "</b>"], "&lt;i&gt;"),
        (["<b>fox</b> &", "fox", "**", "**"], "<b>**fox**</b> &"),
        (["die Häuser", "die haus", "[", "]", "german"], "die [Häuser]"),
        (["İİİ 🦊 fox", "fox", "[", "]"], "İİİ 🦊 [fox]"),
        (["a fox", 'c++ AND ("'], "a fox"),
        (["", "fox"], ""),
        ([None, "fox"], None),
        (["fox", None], None),
    ],
)
def test_highlight(arguments, marked):
    slots = ", ".join("?" * len(arguments))
    result = pennon.sql(f"SELECT pennon_highlight({slots})", arguments)
    assert rows(result.to_arrow()) == [(marked,)]


def test_highlight_marks_exactly_the_rows_that_a_search_finds():
    table = write(documents(random.Random(1), range(300)))
    sql = "SELECT id FROM t WHERE pennon_highlight(text, ?) LIKE '%<mark>%'"
    for words in ("foxes w5", '"red fox"', '"run of dog" cafe'):
        assert ids(pennon.sql(sql, [words], t=table).to_arrow()) == found(table, words)


def test_bad_highlights():
    for arguments in ("'a'", "'a', 'b', '['", "1, 'a'"):
        with pytest.raises(pennon.InvalidError, match="pennon_highlight"):
            pennon.sql(f"SELECT pennon_highlight({arguments})").collect()
    with pytest.raises(pennon.UnsupportedError, match="Klingon"):
        pennon.sql("SELECT pennon_highlight('a', 'a', '[', ']', 'Klingon')").collect()
