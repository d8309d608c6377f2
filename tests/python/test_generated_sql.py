"""Seeded joins, subqueries, windows and aggregates, against DuckDB's own tables."""

import random

import lance
import pennon
import pytest

from support.generated_sql import Queries, tables
from support.oracle import rows


def comparable(table, is_ordered):
    def spell(value):
        is_number = not (value is None or isinstance(value, str))
        return repr(round(float(value), 6) + 0.0 if is_number else value)

    spelled = [[spell(value) for value in row] for row in rows(table)]
    return spelled if is_ordered else sorted(spelled)


@pytest.mark.parametrize("seed", range(4))
def test_answers_equal_duckdbs(oracle, seed):
    rng, session = random.Random(seed), pennon.Session(threads=1 + seed % 2 * 2)
    paths = {}
    for name, table in tables(rng).items():
        paths[name] = f"{name}.lance"
        lance.write_dataset(table, paths[name], max_rows_per_file=20)
        oracle.load(name, table)
    queries = Queries(rng)
    for sql, is_ordered in (queries.query() for _ in range(100)):
        answer, right = session.sql(sql, **paths).to_arrow(), oracle.query(sql)
        assert comparable(answer, is_ordered) == comparable(right, is_ordered), sql
