"""Bad input gets a message and exit status 1: no panic, crash or hang."""

import random
from pathlib import Path
from typing import Literal

import lance
import pytest

from support.cli import Pennon
from support.datasets import files, latest_manifest, scramble, truncate
from support.oracle import assert_rows
from support.tables import events, parquet

FileVersion = Literal["2.0", "2.2"]
SCAN = ("sql", "SELECT * FROM 't.lance'", "--format", "arrow")


def part_of_a_dataset(part: str, file_version: FileVersion = "2.2") -> Path:
    dataset = lance.write_dataset(
        events(range(2000)), "t.lance", data_storage_version=file_version
    )
    dataset.delete("id % 50 = 0")
    if part == "manifest":
        return latest_manifest("t.lance")
    (file,) = files(f"t.lance/{part}")
    return file


@pytest.mark.parametrize("path", ["missing.lance", "folder.lance", "file.lance"])
def test_a_path_that_is_no_dataset(pennon: Pennon, path: str) -> None:
    Path("folder.lance").mkdir()
    Path("file.lance").write_text("not a dataset")
    pennon.refuses("sql", f"SELECT * FROM '{path}'", naming=path)
    pennon.refuses("sql", "SELECT 1", "-t", f"t={path}", naming=path)
    for command in ("info", "history", "analyze", "compact", "vacuum", "check"):
        pennon.refuses(command, path, naming=path)
    assert not Path("missing.lance").exists()


@pytest.mark.parametrize("fraction", [0, 0.5, 0.999])
@pytest.mark.parametrize("part", ["data", "_deletions", "manifest"])
def test_a_truncated_file(pennon: Pennon, part: str, fraction: float) -> None:
    file = part_of_a_dataset(part)
    truncate(file, fraction)
    pennon.refuses(*SCAN, naming=file.name)


@pytest.mark.parametrize("part", ["data", "_deletions"])
def test_a_missing_file(pennon: Pennon, part: str) -> None:
    file = part_of_a_dataset(part)
    file.unlink()
    pennon.refuses(*SCAN, naming=file.name)


@pytest.mark.parametrize(
    ("part", "file_version", "last"),
    [
        ("data", "2.2", None),
        ("data", "2.2", 900),  # Page descriptions and the footer.
        ("data", "2.0", 900),
        ("_deletions", "2.2", None),
        ("manifest", "2.2", 400),
    ],
)
def test_seeded_damage(
    pennon: Pennon, part: str, file_version: FileVersion, last: int | None
) -> None:
    """Lance has no checksums, so some damage reads as other values."""
    file = part_of_a_dataset(part, file_version)
    whole = file.read_bytes()
    for seed in range(15):
        file.write_bytes(scramble(whole, random.Random(seed), last))
        outcome = pennon.attempt(*SCAN)
        assert outcome.status in (0, 1), f"seed {seed}: {outcome.errors}"
        assert outcome.status == 0 or outcome.errors, f"seed {seed}"


def test_a_truncated_source(pennon: Pennon) -> None:
    source = parquet(events(range(100)))
    truncate(Path(source))
    pennon.refuses("sql", f"SELECT * FROM '{source}'", naming=source)
    pennon.refuses("import", source, "t.lance", naming=source)
    pennon.refuses("info", "t.lance")


def test_sql_past_the_size_limit(pennon: Pennon) -> None:
    Path("big.sql").write_text(f"SELECT '{'x' * (16 << 20)}'")
    pennon.refuses("sql", "-f", "big.sql", naming="16")


DEPTH = 20_000
DEEP_SQL = {
    "brackets": "SELECT " + "(" * DEPTH + "1" + ")" * DEPTH,
    "subqueries": "SELECT * FROM (" * DEPTH + "SELECT 1" + ")" * DEPTH,
    "negations": "SELECT " + "NOT " * DEPTH + "true",
    "sums": "SELECT 1" + " + 1" * DEPTH,
    "casts": "SELECT 1" + "::INT" * DEPTH,
    "unions": "SELECT 1" + " UNION ALL SELECT 1" * DEPTH,
}


@pytest.mark.parametrize("shape", DEEP_SQL)
def test_sql_past_the_depth_limit(pennon: Pennon, shape: str) -> None:
    Path("deep.sql").write_text(DEEP_SQL[shape])
    pennon.refuses("sql", "-f", "deep.sql")


def test_sql_of_ordinary_depth(pennon: Pennon) -> None:
    sql = "SELECT " + "(" * 20 + "0" + " + 1" * 100 + ")" * 20
    assert_rows(pennon.query(sql), [(100,)])


@pytest.mark.parametrize(
    ("sql", "naming"),
    [
        ("SELEKT 1", "SELEKT"),
        ("SELECT 'open", ""),
        ("SELECT amuont FROM 't.lance'", "amuont amount"),
        ("SELECT * FROM nowhere", "nowhere"),
        ("SELECT CAST(note AS INT) FROM 't.lance'", "old"),
        ("SET pennon.nonsense = true", "nonsense"),
    ],
)
def test_wrong_sql(pennon: Pennon, sql: str, naming: str) -> None:
    lance.write_dataset(events([1]), "t.lance")
    pennon.refuses("sql", sql, naming=naming)


def test_sql_that_is_not_text(pennon: Pennon) -> None:
    Path("binary.sql").write_bytes(b"SELECT '\xff\xfe'")
    pennon.refuses("sql", "-f", "binary.sql", naming="UTF-8")
