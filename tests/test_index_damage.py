"""An index that can't be read gives a warning and a scan."""

import random
import shutil
from pathlib import Path

import lance
import pyarrow as pa
import pytest

from support.cli import Pennon
from support.datasets import files, latest_manifest, scramble, truncate
from support.indexed import coverage, create_indices, look_up
from support.oracle import assert_rows
from support.tier import T

ROWS = 10_000
WORDS = [f"w{n % 1000}" for n in range(ROWS)]
TABLE = pa.table({"id": range(ROWS), "word": WORDS, "tags": [[w] for w in WORDS]})
RIGHT = [(n,) for n in range(7, ROWS, 1000)]
WHERE = {"word": "word = 'w7'", "tags": "array_has(tags, 'w7')"}
FILES = [
    ("word", "btree", "page_data.lance"),
    ("word", "btree", "page_lookup.lance"),
    ("word", "bitmap", "bitmap_page_lookup.lance"),
    ("tags", "label_list", "bitmap_page_lookup.lance"),
]
DAMAGE = {
    "missing": Path.unlink,
    "cut": truncate,
    "overwritten": lambda file: file.write_bytes(b"\xff" * file.stat().st_size),
}


def index_file(pylance15, column: str, kind: str, name: str) -> Path:
    pylance15.write(TABLE, T)
    create_indices(pylance15, {column: kind})
    (file,) = Path(T).glob(f"_indices/*/{name}")
    return file


def lookup(column: str) -> tuple[str, ...]:
    return ("sql", f"SELECT id FROM '{T}' WHERE {WHERE[column]}", "--format", "arrow")


def assert_warns_and_scans(pennon: Pennon, column: str) -> None:
    outcome = pennon.run(*lookup(column))
    assert_rows(outcome.table, RIGHT)
    (warning,) = outcome.errors.splitlines()
    assert f"index {column}_idx is not used" in warning
    (status,) = pennon.query(f"SHOW INDEXES ON '{T}'")["status"].to_pylist()
    assert status.startswith("not used: ")


def problems(pennon: Pennon) -> str:
    outcome = pennon.attempt("check", T)
    assert outcome.status == 1
    return outcome.text + outcome.errors


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(("column", "kind", "name"), FILES)
def test_a_damaged_file(pennon, pylance15, column, kind, name, damage):
    DAMAGE[damage](index_file(pylance15, column, kind, name))
    assert_warns_and_scans(pennon, column)
    assert f"{column}_idx" in problems(pennon)
    pennon.run("compact", T)
    assert look_up(pennon, [WHERE[column]]) == ([[n for (n,) in RIGHT]], [1])


@pytest.mark.parametrize(("column", "kind", "name"), FILES)
def test_check_finds_whatever_changes_an_answer(pennon, pylance15, column, kind, name):
    """Lance's files have no checksums, so a lookup alone may not notice."""
    file = index_file(pylance15, column, kind, name)
    whole, rng = file.read_bytes(), random.Random(name + kind)
    for last in (None, 600) * 4:
        file.write_bytes(scramble(whole, rng, last))
        found = pennon.run(*lookup(column)).table["id"].to_pylist()
        assert {(n,) for n in found} <= set(RIGHT)
        status = pennon.attempt("check", T).status
        assert status == 1 or (status == 0 and len(found) == len(RIGHT))


@pytest.mark.parametrize(("column", "kind", "name"), FILES[::2])
def test_check_finds_the_index_of_other_rows(pennon, pylance15, column, kind, name):
    file = index_file(pylance15, column, kind, name)
    other = TABLE.set_column(1, "word", pa.array(WORDS[1:] + WORDS[:1]))
    lance.write_dataset(other, "other.lance").create_scalar_index(column, kind.upper())
    for source in files("other.lance/_indices"):
        shutil.copy(source, file.parent)
    assert "word_idx" in problems(pennon)


def test_an_unknown_kind(pennon, pylance15):
    index_file(pylance15, *FILES[0])
    manifest = latest_manifest(T)
    manifest.write_bytes(manifest.read_bytes().replace(b"BTreeIndex", b"LaterIndex"))
    assert_warns_and_scans(pennon, "word")
    pennon.run("check", T)
    pennon.run("sql", f"DROP INDEX word_idx ON '{T}'")
    assert coverage(pennon) == {}


def test_duckdb_scans_past_a_damaged_index(duck, pylance15):
    truncate(index_file(pylance15, *FILES[0]))
    assert duck.run(f"SELECT id FROM '{T}' WHERE {WHERE['word']}") == RIGHT
