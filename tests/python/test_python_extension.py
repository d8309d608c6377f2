"""The DuckDB extension that the package carries."""

from pathlib import Path

import pennon
import pytest

from support.duck import Duck
from support.tables import events


def test_duckdb_loads_it_from_the_package(table):
    path = Path(pennon.duckdb_extension_path())
    assert path.parent == Path(pennon.__file__).parent
    table.upsert(events([100]))
    with Duck.connect(path) as duck:
        assert duck.run("SELECT count(*), max(id) FROM 't.lance'") == [(101, 100)]
        duck.run("COPY (SELECT 7 AS n) TO 'copy.lance' (FORMAT lance)")
    assert pennon.open("copy.lance").scan().to_pylist() == [{"n": 7}]


def test_a_package_without_it_says_why(monkeypatch):
    monkeypatch.setattr("pennon._extension.__file__", "elsewhere/_extension.py")
    with pytest.raises(pennon.NotFoundError, match="built without"):
        pennon.duckdb_extension_path()
