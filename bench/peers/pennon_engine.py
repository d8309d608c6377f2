"""Pennon's own Python package, run as the peers are."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

import pennon
import pyarrow as pa

from bench.peers.searcher import HITS, Search, Searcher


class Package(Searcher):
    def __init__(self, threads: int, tables: dict[str, str]) -> None:
        self.threads = threads
        self.session = pennon.Session(threads=threads)
        self.tables = {name: self.session.open(path) for name, path in tables.items()}

    def query(self, sql: str, params: list[object] | None = None) -> pa.Table:
        named = {name: table for name, table in self.tables.items() if name in sql}
        return self.session.sql(sql, params, **named).to_arrow()

    def stats(self, sql: str, params: list[object]) -> pa.Table:
        result = self.session.sql(sql, params, **self.tables).collect()
        return pa.Table.from_pylist([asdict(result.stats)])

    def look_up(self, condition: str, keys: list[object]) -> pa.Table:
        """The ids of the rows for each key in turn, which stands for the `?`."""
        sql = f"SELECT id FROM t WHERE {condition}"
        return pa.concat_tables(self.query(sql, [key]) for key in keys)

    def take(self, draws: list[list[int]], columns: list[str]) -> pa.Table:
        (table,) = self.tables.values()
        return pa.concat_tables(table.take(draw, columns).to_arrow() for draw in draws)

    def unsynced(self) -> pennon.Session:
        """A session that doesn't wait for the disk, as pylance doesn't."""
        return pennon.Session(threads=self.threads, sync=False)

    @cached_property
    def lasting(self) -> pennon.Session:
        """One such session for work that takes little longer than starting one."""
        return self.unsynced()

    def create_btree(self, dataset: str, column: str) -> None:
        session = self.unsynced()
        path = dataset.replace("'", "''")
        session.sql(f"CREATE INDEX {column}_idx ON '{path}' USING btree ({column})")

    def index_for_search(self, dataset: str, column: str) -> None:
        table = self.unsynced().open(dataset)
        if column == "text":
            table.create_index(column, "inverted")
        else:
            table.create_index(column, "ivf_rq", metric="cosine")

    def indexes(self, dataset: str) -> pa.Table:
        indices = self.unsynced().open(dataset).indexes()
        return pa.Table.from_pylist([asdict(index) for index in indices])

    def compact(self, dataset: str) -> None:
        self.unsynced().open(dataset).compact()

    def add_column(self, dataset: str, name: str, sql: str) -> None:
        self.lasting.open(dataset).add_columns({name: sql})

    def delete(self, dataset: str, keys: list[int]) -> None:
        with self.unsynced().open(dataset).writer(maintenance=False) as writer:
            writer.delete(keys)

    def open_searched(self, path: str) -> None:
        self.tables = {"t": self.session.open(path)}

    def searching(self, **options: Any) -> Search:
        (table,) = self.tables.values()
        if "nprobes" in options:
            self.session.sql(f"SET pennon.probes = {options.pop('nprobes')}")
        # Each column is named as the argument that searches it.
        return lambda sought: table.search(
            **{self.column: sought}, columns=["id"], limit=HITS, **options
        ).to_arrow()

    def open_writer(self, dataset: str, sync: bool) -> None:
        session = pennon.Session(threads=self.threads, sync=sync)
        self.writer = session.open(dataset).writer()

    def put(self, source: str, batch_rows: int) -> None:
        rows = pa.ipc.open_file(pa.memory_map(source)).read_all()
        for batch in rows.to_batches(batch_rows):
            self.writer.upsert(batch)

    def close_writer(self) -> None:
        self.writer.close()
