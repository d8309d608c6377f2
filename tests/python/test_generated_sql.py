"""A quick share of the seeded queries, against DuckDB's own tables."""

from pathlib import Path

import pyarrow as pa
import pytest

from bench.workers import workers, workers_flag
from support.generated_sql.answers import Answer
from support.generated_sql.queries import Query
from support.generated_sql.trial import CLUSTER, LOCAL, Trial, rotation

QUERIES = 60
ON_EVERY_CONFIGURATION = 5


@pytest.mark.parametrize("seed", range(4))
def test_answers_equal_duckdbs(pennon, seed):
    folder = Path.cwd()
    failures = []
    with workers(pennon.binary, 2, "--root", folder, "--threads", "2") as started:
        trial = Trial(seed, folder, pennon, workers_flag(started))
        for number in range(QUERIES):
            is_on_all = number < ON_EVERY_CONFIGURATION
            chosen = LOCAL + CLUSTER if is_on_all else rotation(number, cluster_every=5)
            failures += trial.check(number, chosen)
    assert not failures, "\n".join(map(str, failures))
    assert trial.counts["queries with rows"] > QUERIES / 2
    assert trial.distributed >= sum(trial.counts[name] for name in CLUSTER) / 4


@pytest.mark.parametrize(
    ("words", "is_right"),
    [
        ("bc", True),
        ("ad", True),
        ("cb", False),  # Out of order.
        ("ab", False),  # The offset is ignored.
        ("be", False),  # A row from past the page.
        ("bx", False),
        ("b", False),
    ],
)
def test_only_rows_that_tie_may_change_places(words, is_right):
    query = Query("", "", keys=(1,), hidden=1, offset=1, limit=2)
    reference = pa.table({"word": list("abcde"), "key": [1, 1, 2, 2, 3]})
    fault = Answer(query, reference).fault(pa.table({"word": list(words)}))
    assert (fault is None) == is_right
