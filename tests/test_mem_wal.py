"""Pennon neither reads nor writes past a MemWAL, which would show or lose rows."""

import pytest

from support.cli import Pennon
from support.datasets import unchanged
from support.oracle import assert_identical
from support.pylance import Pylance
from support.tables import events, keyed, parquet


@pytest.fixture(autouse=True)
def dataset(pylance: Pylance) -> None:
    pylance.write(keyed(events([1, 2])), "t.lance", max_rows_per_file=1)
    pylance.apply("t.lance", "initialize_mem_wal")


def test_reads_are_refused_once_it_holds_rows(pennon: Pennon, pylance: Pylance) -> None:
    assert_identical(pennon.read("t.lance").sort_by("id"), events([1, 2]))
    pylance.call("put_in_mem_wal", "t.lance", keyed(events([3])), "unflushed.lance")
    for path in ("t.lance", "unflushed.lance"):
        pennon.refuses("sql", f"SELECT count(*) FROM '{path}'", naming="MemWAL")


def test_writes_are_refused(pennon: Pennon) -> None:
    source = parquet(events([3]))
    with unchanged("t.lance"):
        for command in (
            ("sql", "INSERT INTO 't.lance' (id) VALUES (3)"),
            ("sql", "UPDATE 't.lance' SET note = 'new'"),
            ("sql", "DELETE FROM 't.lance'"),
            ("import", source, "t.lance", "--mode", "append"),
            ("import", source, "t.lance", "--mode", "overwrite"),
            ("merge", source, "t.lance"),
            ("compact", "t.lance"),
        ):
            pennon.refuses(*command, naming="MemWAL")
