"""The same rows stored in three ways, and the ways of running a query on them."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import lance
import pennon
import pyarrow as pa
import pyarrow.parquet as pq

from support.cli import Pennon
from support.generated_sql.tables import CHUNK_ROWS, NAMES
from support.tables import keyed

TABLE_NAMES = re.compile(rf"(?:FROM|JOIN) ([{''.join(NAMES)}])\b")
SUFFIXES = {"base": "lance", "tier": "lance", "parquet": "parquet"}
# So few rows fill several batches, and are worth repartitioning, only with this.
SMALL_BATCHES = "SET datafusion.execution.batch_size = 7"
STRESS = "SET pennon.stress = true"
MERGE_JOINS = "SET datafusion.optimizer.prefer_hash_join = false"


class Engine(Protocol):
    def run(self, sql: str) -> pa.Table: ...


@dataclass(frozen=True)
class Storage:
    folder: Path
    form: str

    def path(self, table: str) -> Path:
        return self.folder / self.form / f"{table}.{SUFFIXES[self.form]}"

    def write(self, name: str, table: pa.Table) -> None:
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if self.form == "base":
            lance.write_dataset(table, path, max_rows_per_file=CHUNK_ROWS)
        elif self.form == "parquet":
            pq.write_table(table, path, row_group_size=CHUNK_ROWS)
        else:
            write_tier(table, path)


def write_tier(table: pa.Table, path: Path) -> None:
    """Every row is an unflushed upsert. The base has older rows, and deleted ones."""
    older = table[:10]
    older_ids = pa.array(range(-3, older.num_rows - 3), pa.int64())
    lance.write_dataset(keyed(older.set_column(0, "id", older_ids)), path)
    with (
        pennon.Session(threads=1, sync=False)
        .open(path)
        .writer(maintenance=False) as writer
    ):
        writer.delete([-3, -2, -1])
        for batch in table.to_batches():
            writer.upsert(batch)


class Local:
    """A session in this process."""

    def __init__(self, storage: Storage, threads: int, settings: list[str]) -> None:
        self.session = pennon.Session(threads=threads)
        for setting in settings:
            self.session.sql(setting)
        paths = {name: storage.path(name) for name in NAMES}
        is_file = storage.form == "parquet"
        self.tables = {
            n: p if is_file else self.session.open(p) for n, p in paths.items()
        }

    def run(self, sql: str) -> pa.Table:
        used = {name: self.tables[name] for name in TABLE_NAMES.findall(sql)}
        return self.session.sql(sql, **used).to_arrow()


@dataclass
class Cluster:
    """A coordinator process for each query."""

    storage: Storage
    program: Pennon
    workers_flag: str
    settings: list[str]
    distributed: int = 0  # The queries for which a worker scanned rows.

    def run(self, sql: str) -> pa.Table:
        used = sorted(set(TABLE_NAMES.findall(sql)))
        tables = [f"--table={name}={self.storage.path(name)}" for name in used]
        flags = ["--format=arrow", "--stats", "--threads=2", self.workers_flag]
        outcome = self.program.attempt(
            "sql", "; ".join([*self.settings, sql]), *tables, *flags
        )
        if outcome.status:
            raise RuntimeError(outcome.errors[outcome.errors.find("error") :])
        stats = json.loads(outcome.errors.splitlines()[-1])
        parts = stats.get("workers", {}).values()
        self.distributed += any(part["rows_scanned"] for part in parts)
        return outcome.table
