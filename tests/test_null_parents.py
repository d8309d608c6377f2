"""Arrow lets any value lie under a NULL struct or list. None may come to light."""

from pathlib import Path

import lance
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.oracle import assert_rows, by_id
from support.tables import arrow_stream, keyed, parquet

SECOND = pa.array([False, True, False])
NUMBERS = pa.array([5, 6, 7])
STRUCTS = pa.StructArray.from_arrays([NUMBERS], ["a"], mask=SECOND)
WHOLE_STRUCTS = pa.StructArray.from_arrays([NUMBERS], ["a"])
REQUIRED = [pa.field("a", pa.int64(), nullable=False)]
ROWS = keyed(
    pa.table(
        {
            "id": [1, 2, 3],
            "s": STRUCTS,
            "deep": pa.StructArray.from_arrays([WHOLE_STRUCTS], ["s"], mask=SECOND),
            "strict": pa.StructArray.from_arrays(
                [NUMBERS], fields=REQUIRED, mask=SECOND
            ),
            "items": pa.ListArray.from_arrays([0, 1, 2, 3], STRUCTS),
            "l": pa.ListArray.from_arrays([0, 1, 2, 3], NUMBERS, mask=SECOND),
            "v": pa.FixedSizeListArray.from_arrays(NUMBERS, 1, mask=SECOND),
        }
    )
)
FIELDS = ["s['a']", "deep['s']['a']", "items[1]['a']", "l[1]", "v[1]"]


def in_a_file(pennon):
    Path("t.arrows").write_bytes(arrow_stream(ROWS))
    return "t.arrows"


def in_parquet(pennon):
    pq.write_table(pa.Table.from_pylist(ROWS.to_pylist(), ROWS.schema), "t.pq")
    return "t.pq"


def imported(pennon):
    pennon.run("import", in_a_file(pennon), "t.lance")
    return "t.lance"


def from_pylance(pennon):
    lance.write_dataset(ROWS, "t.lance")
    return "t.lance"


def upserted(pennon):
    lance.write_dataset(ROWS.slice(0, 0), "t.lance")
    pennon.run("upsert", in_a_file(pennon), "t.lance", "--no-maintenance")
    return "t.lance"


def flushed(pennon):
    pennon.run("flush", upserted(pennon))
    return "t.lance"


DATASETS = [imported, from_pylance, upserted, flushed]


@pytest.mark.parametrize("store", [in_a_file, in_parquet, *DATASETS])
def test_fields_are_null(pennon, store):
    table = ("-t", f"t={store(pennon)}")
    assert_rows(by_id(pennon.query("FROM t", *table)), ROWS)
    fields = pennon.query(f"SELECT {', '.join(FIELDS)} FROM t ORDER BY id", *table)
    assert_rows(fields, [(value,) * len(FIELDS) for value in (5, None, 7)])
    hidden = " OR ".join(f"{field} IN (0, 6)" for field in FIELDS)
    assert_rows(pennon.query(f"SELECT id FROM t WHERE {hidden}", *table), [])
    for column, expected in [("s", [5, 7, None]), ("l", [5, 7]), ("v", [5, 7])]:
        sql = f"SELECT * FROM (SELECT unnest({column}) FROM t) ORDER BY 1"
        assert pennon.query(sql, *table).column(0).to_pylist() == expected


@pytest.mark.parametrize("store", DATASETS)
def test_fields_are_null_in_duckdb(pennon, duck, duck_shell, store):
    sql = f"SELECT {', '.join(FIELDS)} FROM '{store(pennon)}' ORDER BY id"
    expected = [(value,) * len(FIELDS) for value in (5, None, 7)]
    assert duck.run(sql) == duck_shell.run(sql) == expected


@pytest.mark.parametrize("version", ["2.0", "2.2"])
def test_deletions_from_a_table_with_structs_can_be_flushed(pennon, version):
    rows = ROWS.take([0, 2])
    lance.write_dataset(rows, "t.lance", data_storage_version=version)
    pennon.run("delete", parquet(pa.table({"id": [1]})), "t.lance")
    if version == "2.0":
        naming = "column s NULL struct 2.0"
        pennon.refuses("upsert", in_a_file(pennon), "t.lance", naming=naming)
    pennon.run("upsert", parquet(rows.slice(1)), "t.lance")
    for command in ("flush", "compact"):
        pennon.run(command, "t.lance")
        assert_rows(pennon.read("t.lance"), rows.slice(1))
    assert_rows(lance.dataset("t.lance").to_table(), rows.slice(1))


def test_only_real_values_must_fit_the_table(pennon):
    lance.write_dataset(ROWS.select(["id", "s"]), "t.lance")

    def source(values):
        structs = pa.StructArray.from_arrays([pa.array(values)], ["a"], mask=SECOND)
        Path("s.arrows").write_bytes(
            arrow_stream(pa.table({"id": [1, 2, 3], "s": structs}))
        )
        return "s.arrows"

    pennon.refuses("merge", source([1.5, 2, 3]), "t.lance", naming="1.5 exactly")
    pennon.run("merge", source(["1", "", "3"]), "t.lance")
    stored = by_id(pennon.read("t.lance"))["s"]
    assert stored.to_pylist() == [{"a": 1}, None, {"a": 3}]


def test_what_lies_under_a_null_date_is_not_cast(pennon):
    """Grouping by a list leaves a number there that no timestamp can hold."""
    values = "(NULL, [1], TIMESTAMP '2024-01-02'), (DATE '2024-01-01', [2], TIMESTAMP '2024-01-02')"
    rows = f"SELECT DISTINCT * FROM (VALUES {values}) t(day, l, moment)"
    found = pennon.query(f"SELECT l, day < moment FROM ({rows}) ORDER BY l")
    assert_rows(found, [([1], None), ([2], True)])
