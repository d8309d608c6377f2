"""Long values, vectors, structs, lists and maps, through Pennon's own decoders."""

import random
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from lance.file import LanceFileReader

from support import nested
from support.datasets import files
from support.oracle import assert_identical, assert_rows
from support.tables import ZONE

ROWS = ZONE + 1500
FRAGMENT_ROWS, PAGE_ROWS = ZONE + 700, 900
FULL_ZIP = {"structural-encoding": "fullzip"}
LONG = {
    "text": (pa.string(), {}),
    "plain_text": (pa.large_string(), {"compression": "none"}),
    "zstd_text": (pa.string(), {"compression": "zstd"}),
    "lz4_text": (pa.string(), {"compression": "lz4"}),
    "bytes": (pa.binary(), {}),
    "zstd_bytes": (pa.large_binary(), {"compression": "zstd"}),
}
HINTED = {
    "zipped_text": pa.string(),
    "zipped_number": pa.int64(),
    "zipped_words": pa.list_(nested.steered("item", pa.string(), FULL_ZIP)),
    "zipped_point": pa.struct([nested.steered("name", pa.string(), FULL_ZIP)]),
}
DELETED = "id % 13 = 5 OR id BETWEEN 1700 AND 2800"


def vectors(rng, dtype, size):
    items = rng.random(ROWS * size).astype(dtype)
    nulls = pa.array(rng.random(ROWS) < 0.1)
    return pa.FixedSizeListArray.from_arrays(pa.array(items), size, mask=nulls)


@cache
def sample():
    rng, numbers = random.Random(1), np.random.default_rng(1)
    ids = np.arange(ROWS)
    table = pa.table({"id": ids, "rank": numbers.permutation(ROWS)})
    texts = [nested.text(rng, 150) if id % 9 else None for id in ids]
    texts[1:3] = ["", "long " * 20_000]
    for name, (kind, steering) in LONG.items():
        field = nested.steered(name, kind, steering)
        table = table.append_column(field, pa.array(texts, kind))
    for name, kind in HINTED.items():
        field = nested.steered(name, kind, FULL_ZIP)
        table = table.append_column(field, nested.column(rng, kind, ROWS))
    for dtype in ("float16", "float32", "float64"):
        table = table.append_column(f"short_{dtype}", vectors(numbers, dtype, 3))
        table = table.append_column(f"long_{dtype}", vectors(numbers, dtype, 130))
    for name, kind in (nested.NESTED | nested.MAPS).items():
        # Whole pages have no NULL, or nothing else.
        parts = [(PAGE_ROWS, 0), (PAGE_ROWS, 1), (ROWS - 2 * PAGE_ROWS, 0.15)]
        columns = [nested.column(rng, kind, *part) for part in parts]
        table = table.append_column(name, pa.concat_arrays(columns))
    return table


def sample_for(version):
    """Maps came with 2.2."""
    return sample().drop_columns([*nested.MAPS] if version == "2.1" else [])


@dataclass(frozen=True)
class Stored:
    path: Path
    live: pa.Table


@pytest.fixture(scope="module", params=["2.1", "2.2"])
def stored(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("nested") / "t.lance"
    table = sample_for(request.param)
    dataset = nested.write_pages(table, path, request.param, FRAGMENT_ROWS, PAGE_ROWS)
    dataset.delete(DELETED)
    return Stored(path, table.take(dataset.to_table(["id"])["id"]))


def assert_decodes(pennon, path, clause, expected, *flags):
    answer, stats = pennon.measure(f"SELECT * FROM '{path}' {clause}", *flags)
    assert_identical(answer, expected, clause)
    assert stats["fallback_values"] == 0, clause


def test_the_sample_has_many_pages_of_both_layouts(stored):
    reader = LanceFileReader(str(stored.path / "data/0.lance"))
    columns = reader.metadata().columns
    assert min(len(column.pages) for column in columns) > 5
    zipped = [c for c in columns if "FullZipLayout" in c.pages[-1].encoding]
    assert len(LONG) + len(HINTED) + 3 <= len(zipped) < len(columns)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_scan(pennon, stored, threads):
    assert_decodes(pennon, stored.path, "", stored.live, "--threads", threads)


@pytest.mark.parametrize("version", ["2.1", "2.2"])
def test_a_plain_write_of_each_release(pennon, pylance, version):
    table = sample_for(version).take(list(range(0, ROWS, 5)))
    pylance.write(table, "t.lance", data_storage_version=version)
    assert_decodes(pennon, "t.lance", "", table)


FILTERS = {
    "rank < 40": pc.field("rank") < 40,
    "rank >= 300": pc.field("rank") >= 300,
    "zstd_text LIKE 'gate 語%'": pc.starts_with(pc.field("zstd_text"), "gate 語"),
    "text LIKE '%🙂🙂'": pc.ends_with(pc.field("text"), "🙂🙂"),
    "bytes IS NULL AND tree IS NOT NULL AND long_float16 IS NULL": (
        pc.field("bytes").is_null()
        & pc.field("tree").is_valid()
        & pc.field("long_float16").is_null()
    ),
    "deep.p.x > 95": pc.field("deep", "p", "x") > 95,
}


@pytest.mark.parametrize("condition", FILTERS)
def test_a_filter(pennon, stored, condition):
    expected = stored.live.filter(FILTERS[condition])
    assert expected.num_rows
    assert_decodes(pennon, stored.path, f"WHERE {condition}", expected)


def test_a_top_k_takes_its_rows(pennon, stored):
    clause = "ORDER BY rank DESC LIMIT 60 OFFSET 3"
    plan = pennon.run("sql", f"EXPLAIN SELECT * FROM '{stored.path}' {clause}").text
    assert "PennonTake" in plan
    expected = stored.live.sort_by([("rank", "descending")]).slice(3, 60)
    assert_decodes(pennon, stored.path, clause, expected)


def test_pages_of_results(pennon, stored):
    """They cross the ends of a stored page, a zone, a fragment and the table."""
    for edge in (PAGE_ROWS, ZONE, FRAGMENT_ROWS, ROWS):
        offset = stored.live.filter(pc.field("id") < edge).num_rows - 2
        clause = f"LIMIT 5 OFFSET {offset}"
        assert_decodes(pennon, stored.path, clause, stored.live.slice(offset, 5))


def test_lists_that_span_many_chunks(pennon):
    sizes = [0, 30_000, 1, 0, 0, 9000, 2, 70_000, 0]
    lists = [[n if n % 7 else None for n in range(size)] for size in sizes]
    table = pa.table({"id": range(10), "l": [None, *lists]})
    lance.write_dataset(table, "t.lance", data_storage_version="2.2")
    for ids in ([*range(10)], [2], [3, 7], [0, 5, 9], [6, 8]):
        clause = f"WHERE id IN ({', '.join(map(str, ids))})"
        assert_decodes(pennon, "t.lance", clause, table.take(ids))


@pytest.mark.parametrize("version", ["2.1", "2.2"])
def test_a_take_fetches_only_its_rows(pennon, s3_server, front, url, version):
    rng, rows = np.random.default_rng(1), 2 * ZONE
    items = rng.random(rows * 256, np.float32)
    offsets = np.arange(0, items.size + 1, 256)
    blobs = pa.array([rng.bytes(1000 + id % 50) for id in range(rows)])
    columns = {
        "rank": rng.permutation(rows),
        "vector": pa.FixedSizeListArray.from_arrays(items, 256),
        "blob": blobs,
        "list": pa.ListArray.from_arrays(offsets, items),
        "struct": pa.StructArray.from_arrays([blobs], ["blob"]),
    }
    table = pa.table(columns)
    lance.write_dataset(table, "t.lance", data_storage_version=version)
    s3_server.upload(Path("t.lance"), url.removeprefix("s3://"))
    size = sum(file.stat().st_size for file in files("t.lance/data"))
    for clause in ("ORDER BY rank LIMIT 3", "WHERE rank < 3"):
        sql = f"SELECT * FROM '{url}' {clause}"
        answer, stats = pennon.measure(sql, *front.endpoint.flags())
        assert_identical(answer.sort_by("rank"), table.sort_by("rank")[:3])
        assert stats["fallback_values"] == 0
        assert stats["bytes_read"] < size / 30, clause
        assert sum(r.received for r in front.take_requests()) < size / 20, clause


PACKED = pa.field("c", pa.struct({"a": pa.int32(), "b": pa.int32()}))
FALLBACKS = {
    "2.0": (pa.field("c", pa.list_(pa.int32())), [[1], None, []]),
    "dictionary": (pa.field("c", pa.dictionary("int8", "string")), ["a", None, "b"]),
    "packed": (PACKED.with_metadata({"packed": "true"}), [{"a": 1, "b": 2}] * 3),
    "null": (pa.field("c", pa.struct({"n": pa.null()})), [{"n": None}] * 3),
}


@pytest.mark.parametrize("case", FALLBACKS)
def test_the_rest_goes_through_the_reference_decoder(pennon, case):
    field, values = FALLBACKS[case]
    table = pa.table([values], schema=pa.schema([field]))
    version = "2.0" if case == "2.0" else "2.2"
    lance.write_dataset(table, "t.lance", data_storage_version=version)
    answer, stats = pennon.measure("SELECT * FROM 't.lance'")
    assert_rows(answer, table)
    assert stats["fallback_values"] > 0
