"""Pennon's own Python package, run as the peers are."""

from dataclasses import asdict

import pennon
import pyarrow as pa


class Package:
    def __init__(self, threads: int, tables: dict[str, str]) -> None:
        self.threads = threads
        self.session = pennon.Session(threads=threads)
        self.tables = {name: self.session.open(path) for name, path in tables.items()}

    def query(self, sql: str, params: list[object] | None = None) -> pa.Table:
        return self.session.sql(sql, params, **self.tables).to_arrow()

    def stats(self, sql: str, params: list[object]) -> pa.Table:
        result = self.session.sql(sql, params, **self.tables).collect()
        return pa.Table.from_pylist([asdict(result.stats)])

    def look_up(self, condition: str, keys: list[object]) -> pa.Table:
        """The ids of the rows for each key in turn, which stands for the `?`."""
        sql = f"SELECT id FROM t WHERE {condition}"
        return pa.concat_tables(self.query(sql, [key]) for key in keys)

    def create_btree(self, dataset: str, column: str) -> None:
        # Unsynced, as pylance's writes are.
        session = pennon.Session(threads=self.threads, sync=False)
        path = dataset.replace("'", "''")
        session.sql(f"CREATE INDEX {column}_idx ON '{path}' USING btree ({column})")

    def open_writer(self, dataset: str, sync: bool) -> None:
        session = pennon.Session(threads=self.threads, sync=sync)
        self.writer = session.open(dataset).writer()

    def put(self, source: str, batch_rows: int) -> None:
        rows = pa.ipc.open_file(pa.memory_map(source)).read_all()
        for batch in rows.to_batches(batch_rows):
            self.writer.upsert(batch)

    def close_writer(self) -> None:
        self.writer.close()
