"""Text that is packed with gzip or zstd."""

import gzip
from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.cli import Pennon
from support.oracle import Oracle, assert_rows, by_id

ROWS = [(n, f"note é {n}") for n in range(3000)]
TEXTS = {
    "csv": "id,note\n" + "".join(f"{n},{note}\n" for n, note in ROWS),
    "tsv": "id\tnote\n" + "".join(f"{n}\t{note}\n" for n, note in ROWS),
    "jsonl": "".join(f'{{"id":{n},"note":"{note}"}}\n' for n, note in ROWS),
}
QUERY = "SELECT * FROM 'plain.csv'"
each_codec = pytest.mark.parametrize("suffix", ["gz", "zst"])


def packed(suffix: str, text: str) -> bytes:
    """In two members, which meet inside a row."""
    data = text.encode()
    codec = {"gz": "gzip", "zst": "zstd"}[suffix]
    pieces = (data[:1001], data[1001:])
    return b"".join(pa.compress(piece, codec, asbytes=True) for piece in pieces)


def unpacked(path: str) -> str:
    with pa.input_stream(path) as stream:
        return str(stream.read().decode())


@each_codec
@pytest.mark.parametrize("kind", TEXTS)
def test_reading(pennon: Pennon, kind: str, suffix: str) -> None:
    name = f"in.{kind}.{suffix.upper()}"
    Path(name).write_bytes(packed(suffix, TEXTS[kind]))
    assert_rows(pennon.read(name), ROWS)
    pennon.run("import", name, "t.lance")
    assert_rows(lance.dataset("t.lance").to_table(), ROWS)


@each_codec
def test_standard_input(pennon: Pennon, suffix: str) -> None:
    first = packed(suffix, "id,note\n0,old\n")
    pennon.run("import", "-", "t.lance", "--key=id", "--input-format=csv", stdin=first)
    rest = packed(suffix, TEXTS["jsonl"])
    pennon.run("upsert", "-", "t.lance", "--input-format=jsonl", stdin=rest)
    assert_rows(by_id(pennon.read("t.lance")), ROWS)


@each_codec
def test_a_truncated_file_is_an_error(pennon: Pennon, suffix: str) -> None:
    pennon.run("sql", "CREATE TABLE 't.lance' (id BIGINT PRIMARY KEY, note TEXT)")
    whole = packed(suffix, TEXTS["csv"])
    name = f"in.csv.{suffix}"
    for length in (0, 1, 12, len(whole) // 2, len(whole) - 1):
        Path(name).write_bytes(whole[:length])
        pennon.refuses("upsert", name, "t.lance", "--batch-rows=9", naming="truncated")
    assert pennon.read("t.lance").num_rows == 0
    cut = whole[: len(whole) // 2]
    piped = pennon.attempt("upsert", "-", "t.lance", "--input-format=csv", stdin=cut)
    assert piped.status == 1
    assert "truncated" in piped.errors
    written = by_id(pennon.read("t.lance"))
    assert_rows(written, ROWS[: len(written)])


def test_a_wrong_checksum_is_an_error(pennon: Pennon) -> None:
    data = gzip.compress(b"n\n1234\n", compresslevel=0)
    Path("in.csv.gz").write_bytes(data.replace(b"1234", b"1235"))
    pennon.refuses("sql", "FROM 'in.csv.gz'", naming="in.csv.gz damaged")


@each_codec
@pytest.mark.parametrize("kind", TEXTS)
def test_writing(pennon: Pennon, oracle: Oracle, kind: str, suffix: str) -> None:
    Path("plain.csv").write_text(TEXTS["csv"])
    copied, printed = f"copied.{kind}.{suffix}", f"printed.{kind}.{suffix}"
    pennon.run("sql", f"COPY ({QUERY}) TO '{copied}'")
    pennon.run("sql", QUERY, "-o", printed)
    for name in (copied, printed):
        assert unpacked(name) == TEXTS[kind]
        assert_rows(oracle.query(f"FROM '{name}'"), ROWS)


def test_output_of_several_results_or_none(pennon: Pennon) -> None:
    pennon.run("sql", "SELECT 1 AS a; SELECT 2 AS b", "-o", "two.csv.gz")
    assert unpacked("two.csv.gz") == "a\n1\nb\n2\n"
    pennon.run("sql", "SET pennon.pruning = false", "-o", "none.csv.gz")
    assert Path("none.csv.gz").read_bytes().startswith(b"\x1f\x8b")
    assert unpacked("none.csv.gz") == ""


def test_the_option_overrules_the_name(pennon: Pennon) -> None:
    pennon.run("sql", "COPY (SELECT 1 AS a) TO 'a.csv' (COMPRESSION gzip)")
    assert gzip.decompress(Path("a.csv").read_bytes()) == b"a\n1\n"
    pennon.run("sql", "COPY (SELECT 2 AS a) TO 'b.csv.gz' (COMPRESSION 'none')")
    assert Path("b.csv.gz").read_bytes() == b"a\n2\n"
    assert_rows(pennon.read("*.csv*"), [(1,), (2,)])


@pytest.mark.parametrize("codec", ["zstd", "gzip", "brotli", "lz4", "uncompressed"])
def test_the_codecs_of_parquet(pennon: Pennon, codec: str) -> None:
    pennon.run("sql", f"COPY (SELECT 1 AS a) TO 'a.parquet' (COMPRESSION {codec})")
    file = pq.ParquetFile("a.parquet")
    assert file.metadata.row_group(0).column(0).compression.startswith(codec.upper())
    assert_rows(file.read(), [(1,)])


@pytest.mark.parametrize(
    ("target", "naming"),
    [
        ("'a.csv' (COMPRESSION snappy)", "COMPRESSION snappy"),
        ("'a.parquet' (COMPRESSION xz)", "COMPRESSION xz"),
        ("'a.arrow' (COMPRESSION zstd)", "not supported COMPRESSION"),
        ("'a.parquet.gz'", "no format"),
    ],
)
def test_a_compression_that_does_not_fit(
    pennon: Pennon, target: str, naming: str
) -> None:
    pennon.refuses("sql", f"COPY (SELECT 1) TO {target}", naming=naming)
    assert not list(Path().iterdir())
