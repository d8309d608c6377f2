"""What pylance keeps in a dataset comes through Pennon's writes intact."""

import lance
import numpy as np
import pyarrow as pa
import pytest

from support.cli import Pennon
from support.datasets import assert_holds, latest_manifest, set_manifest_field
from support.oracle import Oracle, assert_rows, by_id, rows
from support.pylance import Pylance
from support.tables import events, keyed, parquet

INDICES = {"rank": "BTREE", "kind": "BITMAP", "v": "IVF_FLAT"}
FILTERS = ("rank < 200000", "rank = -1", "kind = 'click'", "kind = 'changed'")
UPDATE = "UPDATE t SET rank = -1, kind = 'changed' WHERE id % 10 = 1"
DELETE = "DELETE FROM t WHERE id % 10 = 2 OR id BETWEEN 100 AND 199"
# Each write as a command, and as SQL for the oracle.
WRITES = {
    "append": (
        ("import", "added.parquet", "t.lance", "--mode", "append"),
        "INSERT INTO t FROM added",
    ),
    "update": (("sql", UPDATE, "--dir", "."), UPDATE),
    "delete": (("sql", DELETE, "--dir", "."), DELETE),
    "merge": (
        ("merge", "merged.parquet", "t.lance"),
        "DELETE FROM t WHERE id IN (SELECT id FROM merged); INSERT INTO t FROM merged",
    ),
    "compact": (("compact", "t.lance"), "SELECT 0"),
}


def sample(ids: range, like: range) -> pa.Table:
    """Rows with these ids, and the other values of the rows `like`."""
    floats = np.random.default_rng(like.start).random(len(ids) * 4, np.float32)
    table = events(like).set_column(0, "id", pa.array(ids))
    return table.append_column("v", pa.FixedSizeListArray.from_arrays(floats, 4))


def row_ids(peer: Pylance) -> dict[int, int]:
    return dict(rows(peer.read("t.lance", columns=["id"], with_row_id=True)))


def assert_indices_answer(peer: Pylance, oracle: Oracle) -> None:
    for condition in FILTERS:
        found = by_id(peer.read("t.lance", columns=["id"], filter=condition))
        expected = oracle.query(f"SELECT id FROM t WHERE {condition} ORDER BY id")
        assert_rows(found, expected, condition)
    nearest = {"column": "v", "q": [0.5] * 4, "k": 60, "nprobes": 2}
    found = peer.read("t.lance", columns=["id", "_distance"], nearest=nearest)
    distance = "array_distance(v, [0.5, 0.5, 0.5, 0.5]::FLOAT[4])"
    expected = oracle.query(f"SELECT id FROM t ORDER BY {distance} LIMIT 60")
    assert_rows(found.select(["id"]), expected, "nearest")


@pytest.mark.parametrize("stable_row_ids", [False, True])
@pytest.mark.parametrize("names", [*WRITES, " ".join(WRITES)])
def test_indices_and_row_ids(
    pennon: Pennon, pylance: Pylance, oracle: Oracle, names: str, stable_row_ids: bool
) -> None:
    table = keyed(sample(range(440), range(440)))
    options = {"max_rows_per_file": 100, "enable_stable_row_ids": stable_row_ids}
    pylance.write(table.slice(0, 400), "t.lance", **options)
    for column in ("rank", "kind"):
        pylance.apply("t.lance", "create_scalar_index", column, INDICES[column])
    pylance.apply("t.lance", "create_index", "v", INDICES["v"], num_partitions=2)
    pylance.write(table.slice(400), "t.lance", mode="append", max_rows_per_file=20)
    oracle.load("t", table)
    sources = {
        "added": sample(range(500, 550), range(500, 550)),
        "merged": sample(range(350, 450), range(1001, 1101)),
    }
    for name, source in sources.items():
        oracle.load(name, source)
        parquet(source, f"{name}.parquet")

    for name in names.split():
        command, sql = WRITES[name]
        before = row_ids(pylance)
        pennon.run(*command)
        oracle.change(sql)
        assert_holds([pylance], "t.lance", oracle.query("FROM t").cast(table.schema))
        assert_indices_answer(pylance, oracle)
        after = row_ids(pylance)
        assert len(set(after.values())) == len(after)
        if stable_row_ids:
            assert all(after[key] == before[key] for key in after.keys() & before)

    dataset = lance.dataset("t.lance")
    assert {index.name for index in dataset.describe_indices()} == {
        f"{column}_idx" for column in INDICES
    }
    assert "ScalarIndexQuery" in dataset.scanner(filter=FILTERS[0]).explain_plan()
    dataset.optimize.optimize_indices()
    dataset.optimize.compact_files()
    assert_indices_answer(Pylance(), oracle)


@pytest.mark.parametrize("name", WRITES)
def test_metadata_and_unknown_manifest_fields(pennon: Pennon, name: str) -> None:
    table = keyed(events(range(20))).replace_schema_metadata({"owner": "sales"})
    dataset = lance.write_dataset(table, "t.lance", max_rows_per_file=5)
    dataset.update_field_metadata({"amount": {"unit": "EUR"}})
    dataset.update_config({"team.setting": "on"})
    dataset.update_metadata({"description": "orders"})
    unknown = b"a field from a later release"
    set_manifest_field("t.lance", 1000, unknown)
    parquet(events([20]), "added.parquet")
    parquet(events([19, 20]), "merged.parquet")

    pennon.run(*WRITES[name][0])

    after = lance.dataset("t.lance")
    assert after.version > dataset.version
    assert after.schema.equals(dataset.schema, check_metadata=True)
    assert (after.config(), after.metadata) == (dataset.config(), dataset.metadata)
    assert unknown in latest_manifest("t.lance").read_bytes()


def test_compaction_carries_an_index_of_stable_row_ids(
    pennon: Pennon, pylance: Pylance
) -> None:
    table = sample(range(400), range(400))
    pylance.write(table, "t.lance", max_rows_per_file=100, enable_stable_row_ids=True)
    pylance.apply("t.lance", "create_index", "v", INDICES["v"], num_partitions=2)
    nearest = {"column": "v", "q": [0.5] * 4, "k": 20, "nprobes": 2}
    before = pylance.read("t.lance", nearest=nearest)
    pennon.run("compact", "t.lance")
    dataset = lance.dataset("t.lance")
    assert len(dataset.get_fragments()) == 1
    assert dataset.stats.index_stats("v_idx")["num_unindexed_rows"] == 0
    assert_rows(pylance.read("t.lance", nearest=nearest), before)
