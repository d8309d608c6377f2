"""Every Arrow type comes through as pylance reads it."""

import random

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from support.arrow_types import FRAGMENT_ROWS, NOT_STORED, every_type, storable
from support.cli import Pennon
from support.oracle import assert_identical, by_id
from support.pylance import Pylance
from support.tables import arrow_stream


@pytest.mark.parametrize("file_version", NOT_STORED)
def test_reading(pennon: Pennon, pylance: Pylance, file_version: str) -> None:
    pylance.write(
        storable(file_version),
        "t.lance",
        data_storage_version=file_version,
        max_rows_per_file=FRAGMENT_ROWS,
    )
    pylance.apply("t.lance", "delete", "id % 100 = 3")
    stored = pylance.read("t.lance")
    answers = {
        "ORDER BY id": stored,
        "WHERE rank < 300 ORDER BY id": stored.filter(pc.field("rank") < 300),
        "WHERE rank < 0": stored.slice(0, 0),
        "LIMIT 500 OFFSET 4000": stored.slice(4000, 500),
        "ORDER BY rank LIMIT 7": stored.sort_by("rank").slice(0, 7),
    }
    for clause, expected in answers.items():
        answer = pennon.query(f"SELECT * FROM 't.lance' {clause}")
        assert_identical(answer, expected, clause)


def test_importing(pennon: Pennon, peers: list[Pylance]) -> None:
    table = every_type()
    options = ("--input-format", "arrow", "--rows-per-fragment", FRAGMENT_ROWS)
    pennon.run("import", "-", "t.lance", *options, stdin=arrow_stream(table))
    for peer in peers:
        assert_identical(peer.read("t.lance"), table, peer.release())


def test_rewriting(pennon: Pennon, pylance15: Pylance) -> None:
    table = storable("2.2").slice(0, 600)
    pylance15.write(table, "t.lance", max_rows_per_file=200)
    assert pennon.change("UPDATE 't.lance' SET rank = rank WHERE id % 3 = 0") == 200
    pennon.run("compact", "t.lance")
    assert_identical(by_id(pylance15.read("t.lance")), table)


def test_large_values(pennon: Pennon, pylance: Pylance) -> None:
    rng = random.Random(1)
    blobs = [rng.randbytes(2 << 20), None, b"", rng.randbytes(70_000)]
    table = pa.table({"id": range(4), "blob": pa.array(blobs, pa.large_binary())})
    pylance.write(table, "t.lance")
    assert_identical(by_id(pennon.read("t.lance")), table)


def test_structs_in_file_version_2_0(pennon: Pennon, pylance: Pylance) -> None:
    points = [{"x": i if i % 3 else None, "name": f"p{i}"} for i in range(50)]
    paths = [points[:i] for i in range(50)]
    table = pa.table({"id": range(50), "point": points, "path": paths})
    pylance.write(table, "t.lance", data_storage_version="2.0")
    answer = pennon.query("SELECT * FROM 't.lance' WHERE id >= 20 ORDER BY id")
    assert_identical(answer, table.slice(20))
