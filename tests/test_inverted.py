"""Inverted indices as files: shared with pylance 14 and 15, and damaged."""

import json
import random
import shutil
from pathlib import Path

import lance
import pyarrow as pa
import pytest
from lance.file import LanceFileReader

from support.bm25 import Model, assert_scores, hits, ids
from support.datasets import files, scramble, unchanged
from support.texts import documents, manual, texts
from support.tier import T, send

THEIRS = "theirs.lance"
LONG = "".join(map(chr, range(0x431, 0x444))) + "x"  # The longest token: 39 bytes.
FOREIGN = [
    "Die Häuser der Straße sind größer als das Haus",
    "Les élèves étudiaient à l'école, et un élève chante",
    "Los niños corrían por las canciones",
    "Быстрые лисы бегали, и лиса спит",
    "東京都に住んでいます。北京大学的学生",
    "ภาษาไทยง่ายนิดเดียว",
    "İstanbul'da kitaplar ΟΔΟΣ ﬁnal",
    "getUserName(user_id2) != HTTPServer::parseJSON",
    f"{LONG} {LONG}a",
    "raw value",
    None,
    "",
]
PROSE = texts(manual()[:300] + FOREIGN)
WORDS = [
    "the statement",
    "Assigning objects to names",
    "__getattr__ x.y",
    "raw value",
    "haus strasse élève niño лиса kitap final",
    "東京 学生 ภาษา",
    "user parseJSON != id2",
    LONG,
    f"{LONG}a",
]
ANALYZERS = [
    {},
    {"base_tokenizer": "whitespace", "max_token_length": 8},
    {"base_tokenizer": "raw", "max_token_length": None},
    {"base_tokenizer": "ngram"},
    {"base_tokenizer": "ngram", "min_ngram_length": 2, "prefix_only": True},
    {"base_tokenizer": "code", "index_operators": True},
    {"base_tokenizer": "code", "split_identifiers": True, "preserve_original": False},
    {"base_tokenizer": "icu"},
    {"base_tokenizer": "icu/split"},
    {"language": "German", "custom_stop_words": ["statement", "sind"]},
    {"language": "French", "ascii_folding": False},
    {"language": "Russian"},
    {"language": "Turkish"},
    {"lower_case": False, "stem": False, "remove_stop_words": False},
]


def create(pennon, *flags, **options):
    listed = ", ".join(f"{name} = {value!r}" for name, value in options.items())
    clause = f" WITH ({listed.replace('None', 'NULL')})" if options else ""
    pennon.run("sql", f"CREATE INDEX ON '{T}' USING inverted (text){clause}", *flags)


def statement(words, path=T):
    return f"SELECT id, _score FROM pennon_search('{path}', 'text', '{words}')"


def search(pennon, queries, path=T):
    """The hits of each query, from an index and with no warning."""
    script = "; ".join(statement(words, path) for words in queries)
    outcome = pennon.run("sql", script, "--format", "csv", "--stats")
    assert all(stats["index_searches"] for stats in outcome.stats)
    _, *answers = outcome.text.split("id,_score\n")
    cells = ([line.split(",") for line in answer.split()] for answer in answers)
    return [[(int(key), float(score)) for key, score in own] for own in cells]


def assert_right(pennon, queries, **options):
    model = Model(pennon.read(T), text=options)
    for words, found in zip(queries, search(pennon, queries), strict=True):
        model.assert_ranks(found, words)


def their_search(pylance, words, path=T, limit=None):
    """pylance's hits, from an index alone. Words in quotes are a phrase."""
    found, plan = pylance.call("search", path, words, limit)
    assert "Query: column=text" in plan and "Flat" not in plan
    return hits(found)


def partitions(path=T):
    return len(list(Path(path).glob("_indices/*/part_*_docs.lance")))


def stored_keys(path):
    (file,) = Path(path).glob("_indices/*/metadata.lance")
    keys = LanceFileReader(str(file)).metadata().schema.metadata
    return json.loads(keys[b"params"]), keys[b"format_version"]


@pytest.mark.parametrize(
    "options", ANALYZERS, ids=lambda o: " ".join(map(str, o.values()))
)
def test_each_analyzer_in_both_directions(pennon, peers, options):
    lance.write_dataset(PROSE, T)
    create(pennon, **options)
    ours = search(pennon, WORDS)
    assert any(ours)
    for peer in peers:
        shutil.rmtree(THEIRS, ignore_errors=True)
        peer.write(PROSE, THEIRS)
        peer.apply(THEIRS, "create_scalar_index", "text", "INVERTED", **options)
        assert stored_keys(T) == stored_keys(THEIRS)
        read = search(pennon, WORDS, THEIRS)
        for words, *found in zip(WORDS, ours, read, strict=True):
            right = their_search(peer, words, THEIRS)
            for answer in (*found, their_search(peer, words)):
                assert_scores(answer, right, words)
    pennon.run("check", THEIRS)


def test_identifiers_that_are_kept_beside_their_parts(pennon, pylance):
    """pylance 14 counts these towards a text's length, and 15 does not."""
    options = {"base_tokenizer": "code", "split_identifiers": True}
    for path in (T, THEIRS):
        pylance.write(PROSE, path)
    create(pennon, **options)
    pylance.apply(THEIRS, "create_scalar_index", "text", "INVERTED", **options)
    words = "user target_list statement"
    (ours,), (read,) = (search(pennon, [words], path) for path in (T, THEIRS))
    assert_scores(their_search(pylance, words), ours)
    assert_scores(read, their_search(pylance, words, THEIRS))
    assert dict(ours).keys() == dict(read).keys()
    for path in (T, THEIRS):
        pennon.run("check", path)


QUERIES = ["fox", "red dog w9", '"red fox"', '"fox of run"', '+cafe -"fox fox" w1']


@pytest.mark.parametrize(
    ("options", "version"),
    [({"format_version": 1}, 2), ({}, 2), ({"block_size": 256}, 3)],
    ids=["1", "2", "3"],
)
def test_each_of_their_versions(pennon, pylance, options, version):
    rng = random.Random(1)
    pylance.write(documents(rng, range(1200)), T, max_rows_per_file=700)
    options = {**options, "with_position": True}
    pylance.apply(T, "create_scalar_index", "text", "INVERTED", **options)
    pylance.apply(T, "insert", documents(rng, range(1200, 1500), 30))
    pylance.call("optimize", T, "optimize_indices", num_indices_to_merge=0)
    pylance.apply(T, "delete", "n < 5")
    assert pennon.measure(statement("fox"))[1]["index_searches"] == 2
    assert_right(pennon, QUERIES)
    pennon.run("check", T)

    send(pennon, "upsert", documents(rng, range(1400, 1600)))
    pennon.run("compact", T)
    assert_right(pennon, QUERIES)
    (index,) = (i for i in lance.dataset(T).describe_indices() if i.name == "text_idx")
    assert {segment.index_version for segment in index.segments} == {version}
    model = Model(pylance.read(T))
    for words in QUERIES[:4]:
        assert dict(their_search(pylance, words)).keys() == model.scores(words).keys()


def with_rare_words(paragraphs):
    """Each distinct token takes memory, so these soon fill a partition."""
    rare = ([f"u{n}x{m}" for m in range(12)] for n in range(len(paragraphs)))
    return [" ".join([text, *own]) for text, own in zip(paragraphs, rare, strict=True)]


def test_their_index_of_several_partitions(pennon, pylance):
    pylance.write(texts(with_rare_words(manual()[:1000])), T, max_rows_per_file=500)
    options = {"with_position": True, "memory_limit": 1, "num_workers": 1}
    pylance.apply(T, "create_scalar_index", "text", "INVERTED", **options)
    assert partitions() > 1
    assert_right(pennon, ["class object", '"the return value"', "+loop -while else"])


def test_our_index_of_several_partitions_and_segments(pennon, peers):
    """A small memory limit makes the partitions."""
    paragraphs = with_rare_words(manual()[:1000])
    lance.write_dataset(texts(paragraphs), T)
    create(pennon, "--memory-limit", "16MB", with_position=True)
    assert partitions() > 1
    added = dict(enumerate(paragraphs[:300], 100_000))
    send(pennon, "upsert", texts(added))
    pennon.run("compact", T, "--memory-limit", "16MB")
    pennon.run("check", T)
    queries = ["object", "class method call", '"the return value"', '"for statement"']
    assert_right(pennon, queries)
    model = Model(pennon.read(T))
    for peer in peers:
        for words in queries:
            right = model.scores(words)
            assert_scores(their_search(peer, words), right.items(), words)
            best = [score for _, score in their_search(peer, words, limit=10)]
            assert best == pytest.approx(sorted(right.values())[:-11:-1], rel=1e-5)


@pytest.mark.parametrize("has_stable_ids", [False, True])
def test_they_keep_our_index_up(pennon, pylance, has_stable_ids):
    rng = random.Random(1)
    pylance.write(documents(rng, []), T, enable_stable_row_ids=has_stable_ids)
    create(pennon, with_position=True)
    assert pylance.call("search", T, "fox", None)[0].num_rows == 0

    def ours():
        send(pennon, "upsert", documents(rng, range(200, 700)))
        pennon.run("compact", T)

    for step in (
        lambda: pylance.apply(T, "insert", documents(rng, range(400))),
        ours,
        lambda: pylance.apply(T, "delete", "n < 30"),
        lambda: pylance.call("optimize", T, "compact_files"),
        lambda: pylance.apply(T, "insert", documents(rng, range(700, 900))),
    ):
        step()
        if step is not ours:
            pylance.call("optimize", T, "optimize_indices", num_indices_to_merge=10)
        model = Model(pylance.read(T))
        for words in QUERIES[1:3]:
            assert (
                dict(their_search(pylance, words)).keys() == model.scores(words).keys()
            )
        assert_right(pennon, QUERIES)
    pennon.run("check", T)


def test_lists_and_fields_in_both_directions(pennon, pylance):
    values = manual()[:100]
    columns = {
        "id": range(100),
        "lines": [text.splitlines() for text in values],
        "page": [{"body": text} for text in values],
    }
    for path in (T, THEIRS):
        pylance.write(pa.table(columns), path)
    for column in ("lines", "page.body"):
        pennon.run("sql", f"CREATE INDEX ON '{T}' USING inverted ({column})")
        pylance.apply(THEIRS, "create_scalar_index", column, "INVERTED")
        query = {"query": "target list", "columns": [column]}
        right = hits(pylance.read(THEIRS, full_text_query=query))
        assert right
        assert_scores(hits(pylance.read(T, full_text_query=query)), right)
        sql = f"FROM pennon_search('{THEIRS}', '{column}', 'target list')"
        found, stats = pennon.measure(sql)
        assert_scores(hits(found), right)
        assert stats["index_searches"] == 1


def test_an_index_of_list_elements_is_passed_over(pennon):
    data = pa.table({"id": [1, 2], "text": [["red", "fox"], ["dog"]]})
    granularity = lance.query.DocumentGranularity.LIST_ELEMENT
    lance.write_dataset(data, T).create_scalar_index(
        "text", "INVERTED", document_granularity=granularity
    )
    outcome = pennon.run("sql", statement('"red fox"'), "--format", "arrow")
    assert ids(outcome.table) == [1]
    assert "not used" in outcome.errors


def test_refusals(pennon):
    lance.write_dataset(texts(["fox"]), T)
    with unchanged(T):
        for clause, naming in {
            "(id)": "id Int64",
            "(text) WITH (base_tokenizer = 'jieba/default')": "jieba/default",
            "(text) WITH (base_tokenizer = 'lindera/ipadic')": "lindera/ipadic",
            "(text) WITH (language = 'Klingon')": "Klingon German",
            "(text) WITH (language = '')": "language",
            "(text) WITH (stemming = true)": "stemming with_position",
            "(text) WITH (stem = 'perhaps')": "stem perhaps",
            "(text) WITH (max_token_length = 1.5)": "max_token_length",
            "(text) WITH (split_identifiers = true)": "code",
            "(text) WITH (base_tokenizer = 'ngram', min_ngram_length = 0)": "ngram",
            "(text) WITH (base_tokenizer = 'ngram', max_ngram_length = 99)": "64",
        }.items():
            sql = f"CREATE INDEX ON '{T}' USING inverted {clause}"
            pennon.refuses("sql", sql, naming=naming)
    assert not list(Path(T).glob("_indices/*/*"))


@pytest.fixture
def indexed(pennon):
    """The right answers for a table that has an index with positions."""
    lance.write_dataset(documents(random.Random(1), range(400)), T)
    create(pennon, with_position=True, stem=False)
    return Model(lance.dataset(T).to_table(), text={"stem": False})


@pytest.mark.parametrize("name", ["metadata", "tokens", "docs", "invert"])
@pytest.mark.parametrize("harm", ["missing", "cut"])
def test_a_lost_file_is_passed_over_and_made_anew(pennon, indexed, name, harm):
    (file,) = Path(T).glob(f"_indices/*/*{name}.lance")
    if harm == "missing":
        file.unlink()
    else:
        file.write_bytes(file.read_bytes()[:-50])
    words = 'foxes "red fox"'
    outcome = pennon.run("sql", statement(words), "--format", "arrow")
    indexed.assert_ranks(hits(outcome.table), words)
    assert "text_idx" in outcome.errors
    report = pennon.attempt("check", T)
    assert report.status == 1 and file.parent.name in report.text + report.errors

    pennon.run("compact", T)
    pennon.run("check", T)
    indexed.assert_ranks(search(pennon, [words])[0], words)


def test_changed_bytes_never_panic_and_check_finds_those_that_matter(pennon, indexed):
    words = 'foxes dog w1 w2 "red fox" -"run run"'
    right = hits(pennon.query(statement(words)))
    indexed.assert_ranks(right, words)
    rng, noticed = random.Random(1), 0
    for file in files(Path(T, "_indices")) * 4:
        whole = file.read_bytes()
        file.write_bytes(scramble(whole, rng, rng.choice([None, 300])))
        outcome = pennon.attempt("sql", statement(words), "--format", "arrow")
        assert outcome.status in (0, 1), outcome.errors
        if outcome.status or outcome.errors or hits(outcome.table) != right:
            assert pennon.attempt("check", T).status == 1, file.name
            noticed += 1
        file.write_bytes(whole)
    assert noticed > 3


def test_check_finds_an_index_of_other_text(pennon):
    for path, values in ((THEIRS, ["fox red", "dog"]), (T, ["red fox", "dog"])):
        lance.write_dataset(texts(values), path).create_scalar_index(
            "text", "INVERTED", with_position=True
        )
    (data,), (swapped,) = (Path(p).glob("data/*") for p in (T, THEIRS))
    shutil.copyfile(swapped, data)
    report = pennon.attempt("check", T)
    assert report.status == 1 and "tokens" in report.text + report.errors
