"""One stream of inserts, patches and deletes, whose fields may change."""

import json
from pathlib import Path
from random import Random
from typing import Any

import lance
import pyarrow as pa
import pytest

from support.cli import Pennon, finish
from support.datasets import unchanged
from support.oracle import by_id, rows
from support.pylance import Pylance
from support.tables import keyed, parquet
from support.tier import T, entries, pairs, scan_generations

Json = dict[str, Any]
DELETES = ("--delete-when", "op = 'd'")


def lines(*changes: Json) -> str:
    Path("changes.jsonl").write_text("".join(f"{json.dumps(c)}\n" for c in changes))
    return "changes.jsonl"


def order(id: int, **changed: Any) -> Json:
    return {"id": id, "n": id, "to": {"city": "Oslo", "zip": id}} | changed


def read(pennon: Pennon) -> list[Json]:
    return by_id(pennon.read(T)).to_pylist()


@pytest.fixture
def orders() -> None:
    lance.write_dataset(keyed(pa.Table.from_pylist([order(1), order(2), order(3)])), T)


@pytest.mark.usefixtures("orders")
@pytest.mark.parametrize("batch_rows", [1, 100])
def test_deletes_and_upserts_keep_their_order(pennon: Pennon, batch_rows: int) -> None:
    source = lines(
        {"op": "d", "id": 1},
        order(1, n=10),
        order(4, op="i"),
        {"op": "d", "id": 4},
        {"op": "d", "id": 2},
    )
    pennon.run("upsert", source, T, *DELETES, "--batch-rows", batch_rows)
    assert read(pennon) == [order(1, n=10), order(3)]


@pytest.mark.usefixtures("orders")
def test_a_batch_is_one_entry_of_the_log(pennon: Pennon) -> None:
    pennon.run("upsert", lines(order(4), {"op": "d", "id": 1}), T, *DELETES)
    batches = [pa.ipc.open_stream(entry).read_all() for entry in entries()]
    assert [batch.num_rows for batch in batches if batch] == [2]
    source = lines({"op": "d", "id": 2}, order(5), {"n": 6})
    pennon.refuses("upsert", source, T, *DELETES, naming="id")
    assert read(pennon) == [order(2), order(3), order(4)]


@pytest.mark.usefixtures("orders")
def test_a_condition_may_use_a_stored_column(pennon: Pennon) -> None:
    source = lines(order(1, n=-1), order(2, n=20))
    pennon.run("upsert", source, T, "--delete-when", "n < 0")
    assert read(pennon) == [order(2, n=20), order(3)]
    outcome = pennon.run("upsert", lines(order(3)), T, "--delete-when", "opp = 'd'")
    assert "opp" in outcome.errors
    pennon.refuses("upsert", source, T, "--delete-when", "n < 0; SELECT 1")


@pytest.mark.usefixtures("orders")
@pytest.mark.parametrize("command", ["upsert", "merge"])
def test_absent_keeps_and_null_clears(pennon: Pennon, command: str) -> None:
    source = lines(
        {"id": 1, "n": None},
        {"id": 2, "to": {"zip": None}},
        {"id": 3, "to": None},
        {"id": 4, "to": {"city": "Rome"}},
    )
    pennon.run(command, source, T, "--partial")
    assert read(pennon) == [
        order(1, n=None),
        order(2, to={"city": "Oslo", "zip": None}),
        order(3, to=None),
        order(4, n=None, to={"city": "Rome", "zip": None}),
    ]


@pytest.mark.usefixtures("orders")
def test_the_log_holds_whole_rows(pennon: Pennon, pylance: Pylance) -> None:
    Path("patch.csv").write_text("ID;N\n1;10\n2;\n")
    pennon.run("upsert", "patch.csv", T, "--partial")
    pennon.run("flush", T)
    expected = [order(1, n=10), order(2, n=None), order(3)]
    assert by_id(scan_generations(pylance)).to_pylist() == expected


def patched(old: Json | None, patch: Json | None) -> Json | None:
    if patch is None:
        return None
    new = dict(old or {})
    for name, value in patch.items():
        new[name] = patched(new.get(name), value) if name == "to" else value
    return {name: value for name, value in new.items() if value is not None}


@pytest.mark.usefixtures("orders")
@pytest.mark.parametrize("seed", range(4))
def test_generated_patches(pennon: Pennon, pylance15: Pylance, seed: int) -> None:
    rng = Random(seed)

    def some(**fields: Any) -> Json:
        given = (name for name in fields if rng.random() < 0.5)
        return {name: fields[name] if rng.random() < 0.8 else None for name in given}

    expected = {id: order(id) for id in (1, 2, 3)}
    for turn in range(4):
        changes = []
        for n in range(60):
            id = rng.randrange(12)
            to = some(city=f"c{n}", zip=n, **({"door": n} if turn else {}))
            patch = {
                "id": id,
                **some(n=n, to=to, **({"tags": [n]} if turn > 1 else {})),
            }
            if rng.random() < 0.15:
                changes.append(patch | {"op": "d"})
                expected.pop(id, None)
            else:
                changes.append(patch)
                expected[id] = patched(expected.get(id), patch)
        flags = ("--partial", "--add-columns", "--batch-rows", rng.choice([3, 17, 99]))
        pennon.run("upsert", lines(*changes), T, *DELETES, *flags)
        assert {row["id"]: patched({}, row) for row in read(pennon)} == expected
        pennon.run(rng.choice(["flush", "compact"]), T)
    pennon.run("compact", T)
    assert by_id(pylance15.read(T)).to_pylist() == read(pennon)


COMMANDS = [("upsert",), ("merge",), ("import", "--mode", "append")]
WIDER = order(4, to={"city": "Rome", "zip": 4, "door": "b"}, gift={"wrap": True})


@pytest.mark.usefixtures("orders")
@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize("kind", ["json", "parquet"])
def test_new_fields(
    pennon: Pennon, peers: list[Pylance], command: tuple[str, ...], kind: str
) -> None:
    def write(row: Json) -> str:
        return lines(row) if kind == "json" else parquet(pa.Table.from_pylist([row]))

    with unchanged(T):
        pennon.refuses(*command, write(WIDER), T, naming="--add-columns --ignore-extra")
    pennon.run(*command, write(WIDER), T, "--ignore-extra")
    assert read(pennon)[3] == order(4, to={"city": "Rome", "zip": 4})

    pennon.run(*command, write(WIDER | {"id": 5}), T, "--add-columns")
    pennon.run("compact", T)
    first = order(1, to={"city": "Oslo", "zip": 1, "door": None}, gift=None)
    for table in (pennon.read(T), *(peer.read(T) for peer in peers)):
        assert by_id(table).take([0, 4]).to_pylist() == [first, WIDER | {"id": 5}]


def test_a_field_appears_in_a_live_stream(pennon: Pennon) -> None:
    lance.write_dataset(pairs({1: "a"}), T)
    flags = ("--input-format", "jsonl", "--ack", "--partial", "--add-columns")
    with pennon.start("upsert", "-", T, *flags) as process:
        # A field has no type until it has a value.
        for change in ({"id": 2, "n": None}, {"id": 1, "n": 5}, {"id": 2, "v": "b"}):
            process.stdin.write(json.dumps(change).encode() + b"\n")
            process.stdin.flush()
            assert process.stdout.readline()
        assert rows(by_id(pennon.read(T))) == [(1, "a", 5), (2, "b", None)]
        assert finish(process).status == 0


@pytest.mark.usefixtures("orders")
def test_racing_patches_lose_nothing_acknowledged(pennon: Pennon) -> None:
    """A patch is completed from the latest row, also if another writer has made that."""
    flags = ("--input-format", "jsonl", "--ack", "--partial")
    with pennon.start("upsert", "-", T, *flags) as process:
        for n in range(3):
            pennon.change(f"UPDATE '{T}' SET n = {n} WHERE id = 1")
            process.stdin.write(b'{"id": 1, "to": {"zip": %d}}\n' % n)
            process.stdin.flush()
            assert process.stdout.readline()
            assert read(pennon)[0] == order(1, n=n, to={"city": "Oslo", "zip": n})
