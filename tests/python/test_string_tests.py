"""Tests of compressed strings, which rule most of them out by their codes."""

import random

import lance
import pennon
import pyarrow as pa
import pytest
from lance.file import LanceFileReader

from support import nested
from support.datasets import files
from support.oracle import assert_rows

ROWS = 4500
# Too rare to get symbols, so FSST escapes their bytes.
RARE = [chr(code) for code in (*range(0xE0, 0x100), *range(0x4E00, 0x4F00), 1, 0x7F)]


def draw_text(rng, words):
    def rare():
        return rng.choice(RARE) if rng.random() < 0.1 else ""

    return rare() + nested.text(rng, words) + rare() + nested.text(rng, 1)


def draw_condition(rng, texts):
    """It is made from a stored value, so that it is likely to find some."""
    text = rng.choice(texts)
    start, end = text[: rng.randint(1, 20)], text[-rng.randint(1, 20) :]
    middle = text[len(text) // 2 :][:4]
    return rng.choice(["", "", "NOT "]) + rng.choice(
        [
            f"s LIKE '{start}%'",
            f"s LIKE '%{end}'",
            f"s LIKE '{start}%{end}'",
            f"s LIKE '{start}%{middle}%'",
            f"s LIKE '%{middle}%{end}'",
            f"s LIKE '{start[:-1]}_%'",
            f"s LIKE '%_{end[1:]}'",
            f"starts_with(s, '{start}')",
            f"ends_with(s, '{end}')",
            f"s = '{text}'",
            f"s = '{start}'",
            f"s IN ('{text}', '{text[:-1]}', '{rng.choice(texts)}')",
            f"s IN ('{text}', '')",
            f"s BETWEEN '{start}' AND '{start}z'",
            f"s < '{start}'",
            f"(s LIKE '%{end}' OR s IS NULL)",
            f"(s LIKE '{start}%' AND id % 3 = 0)",
        ]
    )


@pytest.mark.parametrize(
    ("version", "words", "layout"),
    [("2.1", 8, "MiniBlock"), ("2.2", 20, "MiniBlock"), ("2.2", 200, "FullZip")],
)
def test_seeded_conditions_give_duckdbs_answers(oracle, version, words, layout):
    rng = random.Random(words)
    texts = [draw_text(rng, words) for _ in range(ROWS)]
    values = [None if rng.random() < 0.1 else text for text in texts]
    field = nested.steered("s", pa.string(), {"compression": "fsst"})
    rows = pa.table({"id": range(ROWS)}).append_column(field, [values])
    dataset = lance.write_dataset(rows, "t.lance", data_storage_version=version)
    dataset.delete("id % 17 = 0")
    (file,) = files("t.lance/data")
    encoding = LanceFileReader(str(file)).metadata().columns[1].pages[0].encoding
    assert "Fsst" in encoding and layout in encoding

    oracle.load("t", dataset.to_table())
    table, with_rows = pennon.open("t.lance"), 0
    for _ in range(50):
        where = f"FROM t WHERE {draw_condition(rng, texts)}"
        sql = f"SELECT count(*), sum(id), min(s), max(s) {where}"
        result, expected = pennon.sql(sql, t=table), oracle.query(sql)
        assert_rows(result.to_arrow(), expected, sql)
        assert result.stats.fallback_values == 0
        with_rows += expected[0][0].as_py() > 0
    assert with_rows > 30
