"""After any change by either tool, a search answers as a new index would."""

import random
from pathlib import Path

import lance
import pennon
import pytest

from support.bm25 import Model, hits
from support.search_history import History
from support.texts import documents, plain_words


@pytest.mark.parametrize("seed", range(2))
def test_seeded_histories(seed):
    history = History(Path.cwd(), seed, rows=300)
    history.play(15)
    assert history.counts["searches with hits"] > history.counts["searches"] / 3
    assert history.counts["searches in an index"]


@pytest.mark.parametrize("has_stable_ids", [False, True])
@pytest.mark.parametrize("change", ["their_rewrite", "their_update", "update"])
def test_text_that_changes_under_an_index(change, has_stable_ids):
    history = History(Path.cwd(), 10 + has_stable_ids, rows=300)
    for step in (change, "their_delete", "their_compact", "compact"):
        history.take(step)
    assert history.counts["searches by pylance"]


def test_deferred_remapping():
    history = History(Path.cwd(), 20, rows=300)
    for _ in range(2):
        history.their_delete()
        history.their_append()
        history.theirs().optimize.compact_files(defer_index_remap=True)
        history.take("upsert")
    names = [index.name for index in history.theirs().describe_indices()]
    assert "__lance_frag_reuse" in names
    assert history.counts["searches in an index"] == history.counts["searches"]
    history.take("compact")


@pytest.mark.parametrize(
    ("options", "lengths"),
    [(None, (2, 25)), ({}, (12, 1)), ({"block_size": 256}, (4, 20))],
    ids=["ours", "theirs", "blocks of 256"],
)
def test_blocks_are_skipped_by_true_bounds(options, lengths):
    """The maxima in the files were computed for another mean length, and other rows."""
    rng = random.Random(lengths[0])
    table = pennon.write(documents(rng, range(12_000), lengths[0]), "t.lance", key="id")
    if options is None:
        table.create_index("text", "inverted")
    else:
        lance.dataset("t.lance").create_scalar_index("text", "INVERTED", **options)
    table.upsert(documents(rng, range(11_000, 14_000), lengths[1]))
    best = table.search("fox red", columns="id", limit=300).to_arrow()
    table.delete(best["id"].to_pylist()[::2])

    model = Model(table.scan().to_arrow())
    queries = ["fox", "fox red", "fox w700", '"red fox" dog', "+run fox -dog"]
    for words in [*queries, *(plain_words(rng) for _ in range(10))]:
        whole = hits(table.search(words, columns="id", limit=None).to_arrow())
        model.assert_ranks(whole, words)
        for limit, offset in ((1, 0), (10, 0), (10, 95), (500, 0)):
            page = table.search(words, columns="id", limit=limit, offset=offset)
            assert hits(page.to_arrow()) == whole[offset : offset + limit], words
        page = table.search(words, columns="id", where="id % 9 = 0").to_arrow()
        assert hits(page) == [hit for hit in whole if hit[0] % 9 == 0][:10], words
