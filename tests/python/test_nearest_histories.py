"""After any change by either tool, a vector search finds the nearest live rows."""

from pathlib import Path

import pytest

from support.nearest_history import History


@pytest.mark.parametrize("seed", range(2))
def test_seeded_histories(seed):
    history = History(Path.cwd(), seed, History.ROWS)
    history.play(12)
    counts = history.counts
    assert counts["exact pages from an index"] > counts["exact pages"] / 3
    assert counts["default hits that were best"] >= 0.95 * counts["default hits"]


@pytest.mark.parametrize("has_stable_ids", [False, True])
@pytest.mark.parametrize("change", ["their_rewrite", "their_update", "their_merge"])
def test_vectors_that_change_under_an_index(change, has_stable_ids):
    history = History(Path.cwd(), 10 + has_stable_ids, rows=800)
    history.create_index()
    for step in (change, "their_delete", "their_compact", "compact"):
        history.take(step)
    assert history.counts["searches by pylance"]


def test_deferred_remapping():
    history = History(Path.cwd(), 20, rows=800)
    history.create_index()
    for _ in range(2):
        history.their_delete()
        history.their_append()
        history.theirs().optimize.compact_files(defer_index_remap=True)
        history.take("upsert")
    names = [index.name for index in history.theirs().describe_indices()]
    assert "__lance_frag_reuse" in names
    assert history.counts["exact pages from an index"] >= 2
    history.take("compact")
