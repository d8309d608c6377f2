"""Writing to the fresh tier of `t.lance`, with Pennon and with pylance."""

import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from support.cli import Pennon, Process
from support.pylance import Pylance
from support.tables import arrow_stream, keyed

T = "t.lance"
Map = dict[int, str | None]


def pairs(rows: Map) -> pa.Table:
    columns = {"id": pa.array(rows, pa.int64()), "v": pa.array(rows.values(), "string")}
    return keyed(pa.table(columns))


def keys(ids: Iterable[int]) -> pa.Table:
    return pairs(dict.fromkeys(ids)).select(["id"])


def as_map(table: pa.Table) -> Map:
    rows = dict(zip(table["id"].to_pylist(), table["v"].to_pylist(), strict=True))
    assert len(rows) == table.num_rows, "a key is repeated"
    return rows


def read(pennon: Pennon, path: str = T) -> Map:
    return as_map(pennon.read(path))


def send(pennon: Pennon, command: str, table: pa.Table, *flags: str | int) -> None:
    line = (command, "-", T, "--input-format", "arrow", *flags)
    pennon.run(*line, stdin=arrow_stream(table))


def upsert(pennon: Pennon, rows: Map) -> None:
    send(pennon, "upsert", pairs(rows))


def delete(pennon: Pennon, ids: Iterable[int]) -> None:
    send(pennon, "delete", keys(ids))


def shards() -> list[Path]:
    return sorted(Path(T).glob("_*mem_wal/*"))


def entries() -> list[Path]:
    """In their order, which their names give with the bits reversed."""
    return sorted(Path(T).glob("_*mem_wal/*/wal/*.arrow"), key=lambda p: p.stem[::-1])


def scan_generations(pylance: Pylance, where: str = "") -> pa.Table:
    """What `LsmScanner` makes of the base and every generation on disk."""
    folders = {
        shard.name: {int(p.name.split("_")[-1]): p.name for p in shard.glob("*_gen_*")}
        for shard in shards()
    }
    return pylance.call("read_tier", T, folders, where)


class TheirWriter:
    """pylance's writer. It leaves its rows in the log until it is closed."""

    def __init__(self, pylance: Pylance, shard: str = "", **options: Any) -> None:
        self.pylance, self.shard = pylance, shard or str(uuid.uuid4())
        pylance.call("open_writer", T, self.shard, **options)

    def attempt(self, method: str, *arguments: Any) -> Any:
        return self.pylance.call("use_writer", T, self.shard, method, *arguments)

    def put(self, rows: Map | pa.Table) -> "TheirWriter":
        table = pairs(rows) if isinstance(rows, dict) else rows
        assert self.attempt("put", table) is None
        return self

    def delete(self, ids: Iterable[int]) -> "TheirWriter":
        assert self.attempt("delete", keys(ids)) is None
        return self

    def close(self) -> str:
        assert self.attempt("close") is None
        return self.shard

    def read(self) -> pa.Table:
        return self.pylance.call("read_as_writer", T, self.shard)


@dataclass
class Stream:
    """A `pennon upsert` whose standard input stays open."""

    process: Process

    def put(self, key: int, value: str) -> bool:
        """Says whether the row was acknowledged."""
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(json.dumps({"id": key, "v": value}).encode() + b"\n")
        self.process.stdin.flush()
        return bool(self.process.stdout.readline())


@contextmanager
def streaming(pennon: Pennon, *flags: str | int) -> Iterator[Stream]:
    line = ("upsert", "-", T, "--input-format", "jsonl", "--ack", *flags)
    with pennon.start(*line) as process:
        yield Stream(process)
