"""`upsert`, `delete` and `flush`, and what queries and changes make of them."""

import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import lance
import pyarrow as pa
import pytest

from support.cli import ALL_OFF, Pennon, Process, finish, succeed
from support.datasets import assert_holds, contents, files, truncate, version
from support.oracle import Oracle, assert_rows, rows
from support.pylance import Pylance
from support.tables import ZONE, events, keyed, parquet
from support.tier import (
    Map,
    T,
    as_map,
    delete,
    entries,
    pairs,
    read,
    send,
    streaming,
    upsert,
)

OLD: Map = dict.fromkeys(range(1, 101), "red")


@pytest.fixture(autouse=True)
def base() -> None:
    lance.write_dataset(pairs(OLD), T, max_rows_per_file=60)


def replace(table: pa.Table, **options: int) -> None:
    lance.write_dataset(table, T, mode="overwrite", **options)  # type: ignore[arg-type]


@pytest.mark.parametrize("upkeep", ["info", "flush", "compact"])
def test_the_newest_write_of_a_key_wins(pennon: Pennon, upkeep: str) -> None:
    def answer(sql: str) -> list[tuple[object, ...]]:
        pennon.run(upkeep, T)
        return rows(pennon.query(sql, "-t", f"t={T}"))

    upsert(pennon, {7: "blue"})
    assert answer("SELECT id FROM t WHERE v = 'red' AND id = 7") == []
    for value in ("10", "20", None):
        upsert(pennon, {4: value})
        assert answer("SELECT v FROM t WHERE id = 4") == [(value,)]
    send(pennon, "upsert", pa.table({"id": [200, 200], "v": ["first", "last"]}))
    assert answer("SELECT v FROM t WHERE id > 100") == [("last",)]
    delete(pennon, [*range(1, 98), 200, 999])
    assert answer("SELECT id FROM t LIMIT 3") == [(98,), (99,), (100,)]


def test_queries_agree_with_duckdb(pennon: Pennon, oracle: Oracle) -> None:
    rng, size = random.Random(5), 5 * ZONE
    replace(keyed(events(range(size))), max_rows_per_file=2 * ZONE)
    notes = dict.fromkeys(range(size), "old")
    for turn in range(5):
        ids, gone = (rng.sample(range(size + 500), n) for n in (ZONE + 50, 700))
        send(pennon, "upsert", events(ids, f"turn{turn}"))
        send(pennon, "delete", events(gone))
        notes |= dict.fromkeys(ids, f"turn{turn}") | dict.fromkeys(gone, "gone")
        if turn < 3:
            pennon.run("flush", T)
    live = sorted(set(notes.values()) - {"gone"})
    parts = [events([i for i in notes if notes[i] == note], note) for note in live]
    oracle.load("t", pa.concat_tables(parts))
    for sql in (
        "SELECT count(*) FROM t",
        "SELECT min(id), max(id), min(note), count(amount), sum(amount) FROM t",
        "SELECT kind, count(*), max(rank) FROM t GROUP BY 1 ORDER BY 1 NULLS LAST",
        "SELECT * FROM t ORDER BY rank DESC LIMIT 20 OFFSET 3",
        "SELECT * FROM t WHERE id BETWEEN 5000 AND 5040 ORDER BY id",
        "SELECT count(*) FROM t WHERE note LIKE 'old%'",
        "SELECT count(*), min(b.note) FROM t a JOIN t b ON a.rank = b.id",
    ):
        for switches in ("", ALL_OFF):
            found = pennon.query(switches + sql, "-t", f"t={T}")
            assert_rows(found, oracle.query(sql), sql)
    stored = rows(pennon.read(T))
    for offset in (0, ZONE, 3 * ZONE + 7, len(stored) - 5):
        page = pennon.query(f"SELECT * FROM '{T}' LIMIT 900 OFFSET {offset}")
        assert_rows(page, stored[offset : offset + 900])


def test_nearest_vectors_skip_the_deleted(pennon: Pennon) -> None:
    vectors = pa.array([[i, 0] for i in range(100)], pa.list_(pa.float32(), 2))
    replace(keyed(pa.table({"id": range(100), "x": vectors})))
    delete(pennon, range(20))
    nearest = f"SELECT id FROM '{T}' ORDER BY array_distance(x, [0, 0]) LIMIT 10"
    assert pennon.query(nearest)["id"].to_pylist() == list(range(20, 30))


def test_a_change_folds_the_tier_in_one_version(
    pennon: Pennon, peers: list[Pylance]
) -> None:
    expected, source = dict(OLD), parquet(pairs({300: "new"}))
    for command, changed, removed in (
        (("sql", f"DELETE FROM '{T}' WHERE id = 1"), {}, [1]),
        (("sql", f"UPDATE '{T}' SET v = 'x' WHERE id IN (1, 9)"), {1: "x", 9: "x"}, []),
        (("sql", f"INSERT INTO '{T}' VALUES (2, 'back')"), {2: "back"}, []),
        (("import", source, T, "--mode", "append"), {300: "new"}, []),
        (("merge", parquet(pairs({1: "m"}), "m.parquet"), T), {1: "m"}, []),
    ):
        upsert(pennon, {1: "flushed", 200: command[1]})
        pennon.run("flush", T)
        upsert(pennon, {1: "logged"})
        delete(pennon, [2])
        before = version(T)
        pennon.run(*command)
        expected |= {1: "logged", 200: command[1]}
        expected = {i: v for i, v in expected.items() if i not in (2, *removed)}
        expected |= changed
        assert (version(T), read(pennon)) == (before + 1, expected)
        assert_holds(peers, T, pairs(expected))
    upsert(pennon, {400: "fresh"})
    pennon.refuses("sql", f"INSERT INTO '{T}' VALUES (400, 'x')", naming="id = 400")


def test_an_asked_for_version_warns_of_fresh_rows(pennon: Pennon) -> None:
    upsert(pennon, {1: "new", 200: "new"})
    delete(pennon, [2, 3])
    info = pennon.info(T)
    assert (info["rows"], info["fresh_rows"], info["stale_rows"]) == (99, 2, 3)
    assert "plain Lance readers" in pennon.run("info", T).text
    sql = f"SELECT * FROM pennon_scan('{T}', {info['version']})"
    outcome = pennon.run("sql", sql, "--format", "arrow")
    assert as_map(outcome.table) == OLD
    assert "warning" in outcome.errors and "fresh rows" in outcome.errors
    pennon.run("compact", T)
    assert pennon.info(T)["fresh_rows"] == 0
    assert pennon.run("sql", sql).errors == ""


@pytest.mark.parametrize("source", ["-", "rows.csv"])
@pytest.mark.parametrize("bad", ["oops", "", "1,2"])
def test_a_bad_row_rejects_its_batch(pennon: Pennon, source: str, bad: str) -> None:
    ids = [*range(200, 225), bad, *range(226, 240)]
    text = "id,v\n" + "".join(f"{i},new\n" for i in ids)
    Path("rows.csv").write_text(text)
    line = ("upsert", source, T, "--input-format", "csv", "--batch-rows", "10", "--ack")
    outcome = pennon.attempt(*line, stdin=text.encode())
    assert (outcome.status, outcome.text) == (1, "10\n20\n")
    assert re.search("line 27|row 26", outcome.errors) and "20 rows" in outcome.errors
    assert read(pennon) == OLD | dict.fromkeys(range(200, 220), "new")


def test_what_does_not_fit_changes_nothing(pennon: Pennon) -> None:
    before = contents(T)
    for command, table, naming in (
        ("upsert", pa.table({"v": ["a"]}), "key column id"),
        ("delete", pa.table({"v": ["a"]}), "key column id"),
        ("upsert", pa.table({"id": [1], "w": [1]}), "no column w"),
        ("upsert", pa.table({"id": [1.5]}), "1.5"),
        ("delete", pa.table({"id": [1, None]}), "NULL"),
    ):
        pennon.refuses(command, parquet(table), T, naming=naming)
    pennon.run("upsert", "-", T, "--input-format", "jsonl")
    pennon.run("flush", T)
    assert contents(T) == before
    replace(events([1]))
    pennon.refuses("upsert", parquet(events([2])), T, naming="no key")


def test_a_damaged_entry_is_an_error_and_a_draft_is_not(pennon: Pennon) -> None:
    upsert(pennon, {1: "new"})
    last = entries()[-1]
    last.with_name(".tmpdraft").write_bytes(last.read_bytes()[:100])
    assert read(pennon) == OLD | {1: "new"}
    truncate(last)
    for command in ("check", "flush", "compact", "info"):
        pennon.refuses(command, T, naming=last.name)
    pennon.refuses("sql", f"SELECT count(*) FROM '{T}'", naming=last.name)
    pennon.run("import", parquet(pairs({5: "a"})), T, "--mode", "overwrite")
    assert read(pennon) == {5: "a"}


def test_a_stream_resumes_after_other_commands(pennon: Pennon) -> None:
    expected = dict(OLD)
    with streaming(pennon) as stream:
        for turn, command in enumerate(
            (
                ("flush", T),
                ("compact", T),
                ("sql", f"UPDATE '{T}' SET v = v"),
                ("upsert", parquet(pairs({100: "red"})), T),
                ("merge", "source.parquet", T),
                ("vacuum", T, "--older-than", "0s"),
            )
        ):
            assert stream.put(turn, command[0])
            expected[turn] = command[0]
            assert read(pennon) == expected
            pennon.run(*command)
        assert stream.put(0, "last")
        succeed(stream.process)
    assert read(pennon) == expected | {0: "last"}


def test_an_overwrite_fences_a_stream(pennon: Pennon) -> None:
    with streaming(pennon) as stream:
        assert stream.put(1, "streamed")
        source = parquet(pairs({5: "new"}))
        pennon.run("import", source, T, "--mode", "overwrite", "--key", "id")
        upsert(pennon, {6: "new"})
        assert not stream.put(2, "streamed")
        outcome = finish(stream.process)
    assert outcome.status == 1 and "fenced" in outcome.errors
    assert read(pennon) == {5: "new", 6: "new"}


def test_commands_started_together_all_succeed(pennon: Pennon) -> None:
    def write(key: int) -> None:
        if key % 4:
            upsert(pennon, {key: "new"})
        else:
            source = parquet(pairs({42_000: "once", key: "new"}), f"{key}.parquet")
            pennon.run("merge", source, T)

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(write, range(201, 213)))
    added = dict.fromkeys(range(201, 213), "new")
    assert read(pennon) == OLD | added | {42_000: "once"}


def test_a_killed_writer_loses_nothing_acknowledged(pennon: Pennon) -> None:
    def feed(process: Process, first: int) -> None:
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin as pipe:
            for number in range(first, first + 100_000):
                pipe.write(f'{{"id": {number % 500}, "v": "{number}"}}\n'.encode())

    rng, expected, first = random.Random(2), dict(OLD), 0
    for _ in range(8):
        # Far enough for the kill to meet flushes and folds in the background.
        with streaming(pennon, "--batch-rows", 1, "--no-sync") as stream:
            process = stream.process
            assert process.stdout
            feeder = threading.Thread(target=feed, args=(process, first))
            feeder.start()
            acks = [process.stdout.readline() for _ in range(rng.randrange(250, 700))]
            process.kill()
            feeder.join()
            acknowledged = int((acks + process.stdout.readlines())[-1])
        found = read(pennon)
        last = max(int(value) for value in found.values() if value and value != "red")
        assert last - first + 1 in (acknowledged, acknowledged + 1)
        expected |= {number % 500: str(number) for number in range(first, last + 1)}
        assert found == expected
        first = last + 1
    pennon.run("check", T)
    assert version(T) > 2, "nothing was folded"


def test_single_rows_leave_little_behind(pennon: Pennon) -> None:
    replace(keyed(events(range(20_000))))
    source = parquet(events(random.Random(3).sample(range(22_000), 3000), "new"))
    pennon.run("upsert", source, T, "--batch-rows", 1, "--no-sync")
    _, stats = pennon.measure(f"SELECT sum(rank) FROM '{T}'")
    assert stats["sources_opened"] <= 10
    pennon.run("compact", T)
    pennon.run("vacuum", T, "--older-than", "0s")
    pennon.run("import", T, "anew.lance")
    ours, anew = (sum(f.stat().st_size for f in files(p)) for p in (T, "anew.lance"))
    assert ours < 2 * anew and len(entries()) == 2


def test_dictionaries_that_outgrow_their_codes(pennon: Pennon) -> None:
    def part(first: int) -> pa.Table:
        ids = range(first, first + 100)
        kind = pa.dictionary(pa.int8(), pa.string())
        return keyed(pa.table({"id": ids, "v": pa.array(map(str, ids), kind)}))

    replace(part(0))
    for first in (100, 200, 300):
        send(pennon, "upsert", part(first))
    for command in ("check", "flush", "compact"):
        pennon.run(command, T)
        assert read(pennon) == {key: str(key) for key in range(400)}
