"""Pennon's own decoders read every mini-block encoding of flat columns."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from lance.file import LanceFileReader

from support.cli import Pennon
from support.datasets import files
from support.oracle import Oracle, assert_identical, assert_rows, by_id
from support.pylance import Pylance

ROWS = 6000
RNG = np.random.default_rng(1)
IDS = np.arange(ROWS)
FLOATS = RNG.random(ROWS)
SMALL = RNG.integers(0, 1 << 20, ROWS)
TEXT = [f"order {i * 7919 % 10007} left the warehouse by gate {i % 97}" for i in IDS]


@dataclass(frozen=True)
class Column:
    values: Any
    encoding: str  # As pylance describes the page, in file version 2.2.
    steering: dict[str, str] = field(default_factory=dict)


COLUMNS = {
    "flat": Column(FLOATS, "Flat", {"compression": "none"}),
    "flags": Column(FLOATS < 0.5, "Flat"),
    "packed8": Column((SMALL % 8).astype("uint8"), "InlineBitpacking"),
    "packed16": Column((SMALL % 5000).astype("int16"), "InlineBitpacking"),
    "packed32": Column(SMALL.astype("int32"), "InlineBitpacking"),
    "packed64": Column(SMALL, "InlineBitpacking"),
    "runs": Column(IDS // 50, "Rle", {"rle-threshold": "1.0", "dict-divisor": "9999"}),
    "coded_text": Column([f"kind {i % 7}" for i in IDS], "dictionary: Some"),
    "coded_numbers": Column(SMALL % 9 << 50, "dictionary: Some"),
    "split": Column(FLOATS, "ByteStreamSplit", {"bss": "on", "compression": "lz4"}),
    "variable": Column([str(i) for i in IDS], "Variable", {"compression": "none"}),
    "fsst": Column(TEXT, "Fsst", {"compression": "fsst"}),
    "same_number": Column([7] * ROWS, "ConstantLayout"),
    "same_text": Column(["same"] * ROWS, "ConstantLayout"),
    "lz4_text": Column(TEXT, "Lz4", {"compression": "lz4"}),
    "zstd_text": Column(TEXT, "Zstd", {"compression": "zstd"}),
    "zstd_numbers": Column(SMALL << 30, "Zstd", {"compression": "zstd", "bss": "off"}),
}


def write(peer: Pylance, file_version: str, nulls: bool) -> pa.Table:
    table = pa.table({"id": IDS})
    for name, column in COLUMNS.items():
        values = pa.array(column.values, mask=IDS % 11 == 0 if nulls else None)
        steering = {f"lance-encoding:{k}": v for k, v in column.steering.items()}
        table = table.append_column(pa.field(name, values.type, True, steering), values)
    peer.write(table, "t.lance", data_storage_version=file_version)
    return table


@pytest.mark.parametrize("nulls", [False, True])
def test_the_samples_get_their_encodings(pylance: Pylance, nulls: bool) -> None:
    write(pylance, "2.2", nulls)
    (file,) = files("t.lance/data")
    stored = LanceFileReader(str(file)).metadata().columns[1:]
    for (name, column), found in zip(COLUMNS.items(), stored, strict=True):
        assert column.encoding in found.pages[0].encoding, name


@pytest.mark.parametrize("nulls", [False, True])
@pytest.mark.parametrize("file_version", ["2.1", "2.2"])
def test_no_value_needs_the_reference_decoder(
    pennon: Pennon, pylance: Pylance, file_version: str, nulls: bool
) -> None:
    table = write(pylance, file_version, nulls)
    sparse = table.filter(pc.field("packed64") < 20_000)
    for clause, expected in {"": table, "WHERE packed64 < 20000": sparse}.items():
        answer, stats = pennon.measure(f"SELECT * FROM 't.lance' {clause}")
        assert_identical(by_id(answer), expected, clause)
        assert stats["fallback_values"] == 0


def test_the_switch_chooses_the_reference_decoder(
    pennon: Pennon, pylance15: Pylance
) -> None:
    table = write(pylance15, "2.2", nulls=True)
    sql = "SET pennon.fast_decode = false; SELECT * FROM 't.lance'"
    answer, stats = pennon.measure(sql)
    assert_identical(by_id(answer), table)
    assert stats["fallback_values"] >= ROWS * len(COLUMNS)


FILTERS = (
    "flat < 0.25",
    "flags",
    "packed8 IN (1, 5)",
    "packed16 BETWEEN 100 AND 900",
    "packed32 <> 0 AND packed64 > 1000000",
    "runs = 40 OR runs IS NULL",
    "coded_text > 'kind 3'",
    "NOT (coded_text LIKE '%2')",
    "coded_numbers = 0",
    "split >= 0.9",
    "variable LIKE '%99%'",
    "variable LIKE '%01%2'",
    "fsst LIKE '%7 left%gate 1%'",
    "fsst NOT LIKE 'order 1%'",
    "same_number = 7",
    "same_text <> 'same'",
    "lz4_text LIKE '%6order%'",  # Found only across the end of one value.
    "zstd_text LIKE '%gate 9_'",
    "zstd_numbers % 2 = 0",
)


@pytest.mark.parametrize("nulls", [False, True])
def test_filters(
    pennon: Pennon, pylance15: Pylance, oracle: Oracle, nulls: bool
) -> None:
    oracle.load("t", write(pylance15, "2.2", nulls))
    parts = (
        f"SELECT {number} AS n, count(*) AS found, sum(id) AS ids FROM t WHERE {term}"
        for number, term in enumerate(FILTERS)
    )
    sql = " UNION ALL ".join(parts) + " ORDER BY n"
    assert_rows(pennon.query(sql, "-t", "t=t.lance"), oracle.query(sql))
