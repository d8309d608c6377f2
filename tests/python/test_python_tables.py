"""Writes, upkeep and time travel, checked by pylance."""

from datetime import datetime, timedelta
from pathlib import Path
from urllib.request import Request, urlopen

import lance
import pennon
import pytest
from moto.server import ThreadedMotoServer

from support.datasets import fragment_rows, key_of, unchanged
from support.tables import events, parquet


def ids(table):
    return sorted(table.scan("id").to_arrow()["id"].to_pylist())


def by_pylance():
    return lance.dataset("t.lance").to_table().sort_by("id").to_pylist()


def test_write_modes():
    table = pennon.write(events(range(5)), Path("t.lance"), rows_per_fragment=2)
    assert (fragment_rows("t.lance"), table.key) == ([2, 2, 1], [])
    with unchanged("t.lance"):
        with pytest.raises(pennon.InvalidError, match="exists"):
            pennon.write(events([9]), "t.lance")
        with pytest.raises(pennon.InvalidError, match="create, append, overwrite"):
            pennon.write(events([9]), "t.lance", mode="upsert")
        with pytest.raises(pennon.InvalidError, match="no key"):
            table.upsert(events([9]))
    files = [parquet(events([n]), f"{n}.parquet") for n in (5, 6)]
    pennon.write(files, "t.lance", mode="append")
    assert by_pylance() == events(range(7)).to_pylist()
    pennon.write(events([9]), "t.lance", mode="overwrite", key=["id", "note"])
    assert (ids(table), table.version) == ([9], 3)
    assert table.key == key_of("t.lance") == ["id", "note"]
    assert table.schema.names == table.columns == events([]).column_names


def test_merge(table):
    change = table.merge(events([99, 100], "new"))
    assert (change.version, change.inserted, change.updated) == (2, 1, 1)
    gone = {"note": ["old 0", "absent"]}
    change = table.merge(gone, "note", when_matched="delete", when_not_matched="ignore")
    assert (change.inserted, change.deleted) == (0, 1)
    expected = events(range(1, 99)).to_pylist() + events([99, 100], "new").to_pylist()
    assert by_pylance() == expected


def test_the_fresh_tier_and_upkeep(table):
    reader = pennon.open("t.lance")
    assert table.upsert(events([0, 100], "new")).rows == 2
    assert table.delete(range(1, 100)).rows == 99
    assert table.delete([]).rows == 0
    assert ids(reader) == [0, 100]
    info = table.info()
    assert (info.rows, info.fresh_rows, info.stale_rows) == (2, 2, 100)
    assert table.flush().generations == 1
    assert len(by_pylance()) == 100
    assert table.compact().fresh_rows_folded == 2
    assert by_pylance() == events([0, 100], "new").to_pylist()
    assert table.check().problems == []
    with unchanged("t.lance"):
        planned = table.vacuum(timedelta(0), dry_run=True)
    assert planned.versions_removed > 0
    assert table.vacuum(timedelta(0)).versions_removed == planned.versions_removed
    assert [commit.version for commit in table.history()] == [table.version]


def test_analyze():
    lance.write_dataset(events(range(10)), "t.lance")
    table = pennon.open("t.lance")
    assert (table.info().analyzed_files, table.analyze().files_analyzed) == (0, 1)
    assert table.info().analyzed_files == 1


def test_keys_of_text_and_of_several_columns():
    rows = {"a": ["x.csv", "y", "y"], "b": [1, 2, 3]}
    pair = pennon.write(rows, "pair.lance", key=["a", "b"])
    pair.delete([("y", 2), ("x.csv", 1)])
    assert pair.scan().to_pylist() == [{"a": "y", "b": 3}]
    with pytest.raises(pennon.InvalidError, match="a and b"):
        pair.delete(["y"])
    text = pennon.write({"a": ["x.csv", "y"]}, "text.lance", key="a")
    text.delete(["x.csv"])
    assert text.scan().to_pylist() == [{"a": "y"}]


def test_a_writer(table):
    with table.writer(batch_rows=1, maintenance=False) as writer:
        writer.upsert(events([100, 101]))
        writer.delete(range(100))
        with pytest.raises(pennon.InvalidError, match="nope"):
            writer.upsert([{"id": 1, "nope": 1}])
        writer.upsert(events([102]))
        assert ids(pennon.open("t.lance")) == [100, 101, 102]
    writer.close()
    with pytest.raises(pennon.InvalidError, match="closed"):
        writer.upsert(events([1]))


def test_a_writer_of_an_overwritten_table_is_told(table):
    with table.writer() as writer:
        writer.upsert(events([100]))
        pennon.write({"other": [1]}, "t.lance", mode="overwrite")
        with pytest.raises(pennon.ConflictError):
            writer.upsert(events([101]))


def test_time_travel(table):
    first = lance.dataset("t.lance")
    first.tags.create("first", 1)
    table.merge(events([100]))
    commit = table.history()[0]
    assert (commit.rows, commit.tags) == (100, ["first"])
    for version in (1, "first", commit.time):
        assert ids(pennon.open("t.lance", version)) == list(range(100))
    assert pennon.open("t.lance", datetime.now()).version == 2
    assert pennon.sql("FROM t WHERE id = 100", t=first).to_pylist() == []
    with pytest.raises(pennon.InvalidError, match="version 1"):
        pennon.open(first).upsert(events([1]))
    for version in (0, 9, "absent", datetime(1960, 1, 1), datetime(2001, 1, 1)):
        with pytest.raises(pennon.NotFoundError):
            pennon.open("t.lance", version)


def test_a_pylance_dataset_is_the_base_table(table):
    table.upsert(events([100]))
    with pytest.warns(pennon.FreshRowsWarning):
        assert ids(pennon.open(lance.dataset("t.lance"))) == list(range(100))


def test_a_pylance_branch_is_never_taken_for_its_trunk(table):
    branch = lance.dataset("t.lance").create_branch("side")
    branch.delete("id > 0")
    table.merge(events([100]))
    trunk = lance.dataset("t.lance")
    assert ids(pennon.open(branch)) == [0]
    assert ids(pennon.open(trunk.checkout_version(("side", None)))) == [0]
    assert ids(pennon.open(trunk)) == list(range(101))


@pytest.fixture
def storage():
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    urlopen(Request(f"{endpoint}/python", method="PUT")).close()
    yield {
        "aws_endpoint": endpoint,
        "aws_region": "us-east-1",
        "aws_access_key_id": "test-key",
        "aws_secret_access_key": "test-secret",
        "aws_allow_http": "true",
    }
    server.stop()


def test_storage_options_go_with_the_table(storage, table):
    url = "s3://python/t.lance"
    remote = pennon.write(events([5, 500]), url, key="id", storage_options=storage)
    dataset = lance.dataset(url, storage_options=storage)
    remote.merge(events([6]))
    join = "SELECT id FROM a JOIN b USING (id) ORDER BY id"
    assert pennon.sql(join, a=table, b=remote).to_pylist() == [{"id": 5}, {"id": 6}]
    assert pennon.sql(join, a=table, b=dataset).to_pylist() == [{"id": 5}]
    remote.merge(events([7, 5]))
    remote.delete(where="id = 7")
    assert remote.take([2, 1, 0]).to_pylist() == remote.scan().to_pylist()[::-1]
    session = pennon.Session(storage_options=storage)
    assert len(session.sql("FROM ?", [url]).to_arrow()) == 3
    assert "test-secret" not in repr(remote) + remote._repr_html_()


@pytest.mark.parametrize("keeps", [False, True])
def test_writes_that_a_restore_sets_aside(keeps):
    table = pennon.write(events([1]), "t.lance", key="id")
    table.upsert(events([2]))
    lance.dataset("t.lance").restore()
    with pytest.warns(pennon.FreshRowsWarning, match="set aside"):
        assert ids(table) == [1]
    with pytest.warns(pennon.FreshRowsWarning, match="set aside"):
        table.compact()
    assert table.keep_set_aside().rows == 1 if keeps else table.drop_set_aside()
    assert ids(table) == ([1, 2] if keeps else [1])
    assert not table.drop_set_aside()


def test_a_writer_takes_a_column_that_pylance_has_added():
    table = pennon.write({"id": [1]}, "t.lance", key="id")
    with table.writer() as writer:
        lance.dataset("t.lance").add_columns({"twice": "id * 2"})
        writer.upsert({"id": [2], "twice": [4]})
    assert table.scan().to_pylist() == [{"id": 2, "twice": 4}, {"id": 1, "twice": 2}]
