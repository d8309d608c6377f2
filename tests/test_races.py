"""Several writers at once lose no update and double no key."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import lance
import pyarrow as pa
import pytest

from support.cli import Pennon, finish, succeed, wait_until
from support.datasets import assert_holds, version
from support.oracle import assert_rows, by_id
from support.pylance import Pylance
from support.tables import arrow_stream, events, keyed, parquet

STDIN = ("-", "t.lance", "--input-format", "arrow")


def race(pennon: Pennon, *commands: tuple[str, ...]) -> list[int]:
    with ExitStack() as stack:
        processes = [stack.enter_context(pennon.start(*c)) for c in commands]
        return sorted(finish(process).status for process in processes)


def test_increments_beside_pylance(pennon: Pennon, pylance: Pylance) -> None:
    pylance.write(keyed(pa.table({"id": [0, 1], "n": [0, 0]})), "t.lance")
    script = "UPDATE 't.lance' SET n = n + 1 WHERE id = 0;" * 3
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(pennon.run, "sql", script) for _ in range(2)]
        wait_until(lambda: version("t.lance") > 1 or runs[0].done())
        for _ in range(3):
            pylance.apply("t.lance", "update", {"n": "n + 1"}, "id = 0")
        for run in runs:
            run.result()
    assert_rows(by_id(pylance.read("t.lance")), [(0, 9), (1, 0)])


def test_changes_to_different_rows(pennon: Pennon, peers: list[Pylance]) -> None:
    lance.write_dataset(events(range(20)), "t.lance", max_rows_per_file=5)
    statuses = race(
        pennon,
        ("sql", "DELETE FROM 't.lance' WHERE id = 0"),
        ("sql", "DELETE FROM 't.lance' WHERE id = 1"),
        ("import", parquet(events([20])), "t.lance", "--mode", "append"),
        ("compact", "t.lance"),
    )
    assert statuses == [0] * 4
    assert_holds(peers, "t.lance", events(range(2, 21)))


def test_merges_of_one_absent_key(pennon: Pennon, peers: list[Pylance]) -> None:
    lance.write_dataset(keyed(events([1])), "t.lance")
    merge = ("merge", parquet(events([42])), "t.lance")
    assert race(pennon, *[merge] * 4) == [0] * 4
    assert_holds(peers, "t.lance", events([1, 42]))


def test_inserts_of_one_key(pennon: Pennon, pylance15: Pylance) -> None:
    lance.write_dataset(keyed(events([1])), "t.lance")
    insert = ("sql", "INSERT INTO 't.lance' (id) VALUES (42)")
    assert race(pennon, *[insert] * 3) == [0, 1, 1]
    assert_rows(pylance15.read("t.lance", columns=["id"]), [(1,), (42,)])


def test_creations_of_one_dataset(pennon: Pennon, peers: list[Pylance]) -> None:
    create = ("import", parquet(events([1])), "t.lance")
    assert race(pennon, *[create] * 3) == [0, 1, 1]
    assert_holds(peers, "t.lance", events([1]))


def test_pylance_commits_during_a_merge(pennon: Pennon, pylance: Pylance) -> None:
    pylance.write(keyed(events(range(10))), "t.lance")
    source = events(range(5, 10_000), "new")
    stream = arrow_stream(source)
    with pennon.start("merge", *STDIN) as process:
        assert process.stdin
        # More than a pipe holds, so the merge is under way once this returns.
        process.stdin.write(stream[:-1000])
        pylance.write(keyed(events([42])), "t.lance", mode="append")
        pylance.apply("t.lance", "delete", "id IN (0, 7)")
        succeed(process, stream[-1000:])
    assert_holds([pylance], "t.lance", pa.concat_tables([events(range(1, 5)), source]))


def test_a_pylance_merge_from_an_older_version(
    pennon: Pennon, peers: list[Pylance]
) -> None:
    stale = lance.write_dataset(keyed(events([1])), "t.lance")
    pennon.run("merge", parquet(events([42], "replaced")), "t.lance")
    upsert = (
        stale.merge_insert().when_matched_update_all().when_not_matched_insert_all()
    )
    upsert.execute(keyed(events([42])))
    assert_holds(peers, "t.lance", events([1, 42]))


@pytest.mark.parametrize(
    "command",
    [
        ("sql", "UPDATE 't.lance' SET rank = rank WHERE id < 3"),
        ("sql", "DELETE FROM 't.lance' WHERE id = 1"),
        ("compact", "t.lance"),
    ],
    ids=["update", "delete", "compact"],
)
def test_a_pylance_delete_from_an_older_version(
    pennon: Pennon, peers: list[Pylance], command: tuple[str, ...]
) -> None:
    stale = lance.write_dataset(events(range(8)), "t.lance", max_rows_per_file=4)
    pennon.run(*command)
    assert version("t.lance") > 1
    stale.delete("id < 2")
    assert_holds(peers, "t.lance", events(range(2, 8)))
