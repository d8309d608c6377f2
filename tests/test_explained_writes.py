"""A write under EXPLAIN ANALYZE or EXECUTE keeps the promises of one that stands alone."""

from pathlib import Path

import lance
import pyarrow as pa
import pytest

from support.cli import Pennon

KEYED = "CREATE TEMPORARY TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2)"


def test_copy(pennon: Pennon) -> None:
    copy = "COPY (SELECT '=a' AS text FROM range(2)) TO 'out.csv' (ESCAPE_FORMULAS)"
    assert "physical_plan" in pennon.run("sql", f"EXPLAIN {copy}").text
    assert not list(Path().iterdir())
    assert "output_rows=2" in pennon.run("sql", f"EXPLAIN ANALYZE {copy}").text
    assert Path("out.csv").read_text() == "text\n'=a\n'=a\n"


@pytest.mark.parametrize(("depth", "naming"), [(1, "zero"), (2, "inside another")])
def test_a_failed_copy_keeps_the_old_file(
    pennon: Pennon, depth: int, naming: str
) -> None:
    Path("out.csv").write_text("old")
    copy = "COPY (SELECT 1 / value FROM range(3)) TO 'out.csv'"
    pennon.refuses("sql", "EXPLAIN ANALYZE " * depth + copy, naming=naming)
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize(
    ("write", "ids"),
    [
        ("INSERT INTO 't.lance' SELECT id + 2 FROM 't.lance'", [1, 2, 3, 4]),
        ("UPDATE 't.lance' SET id = 7 WHERE id = 2", [1, 7]),
        ("DELETE FROM 't.lance' WHERE id = 2", [1]),
    ],
)
def test_a_dataset(pennon: Pennon, write: str, ids: list[int]) -> None:
    lance.write_dataset(pa.table({"id": [1, 2]}), "t.lance")
    pennon.run("sql", f"EXPLAIN {write}")
    pennon.refuses("sql", f"PREPARE p AS {write}; EXECUTE p", naming="EXECUTE")
    assert lance.dataset("t.lance").version == 1
    assert "PennonScan" in pennon.run("sql", f"EXPLAIN ANALYZE {write}").text
    assert sorted(lance.dataset("t.lance").to_table()["id"].to_pylist()) == ids


@pytest.mark.parametrize("form", ["EXPLAIN ANALYZE {}", "PREPARE p AS {}; EXECUTE p"])
@pytest.mark.parametrize(
    ("write", "total"),
    [("INSERT INTO t VALUES ({})", "8"), ("UPDATE t SET id = {} WHERE id = 2", "6")],
)
def test_a_temporary_table_keeps_its_key(
    pennon: Pennon, form: str, write: str, total: str
) -> None:
    script = f"{KEYED}; {form.format(write)}; SELECT sum(id) FROM t"
    assert "same key" in pennon.attempt("sql", script.format(1)).errors
    done = pennon.run("sql", script.format(5), "--format", "csv")
    assert done.text.split()[-1] == total
