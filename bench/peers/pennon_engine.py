"""Pennon's own Python package, run as the peers are."""

import pennon
import pyarrow as pa


class Package:
    def __init__(self, threads: int, tables: dict[str, str]) -> None:
        self.threads = threads
        self.session = pennon.Session(threads=threads)
        self.tables = {name: self.session.open(path) for name, path in tables.items()}

    def query(self, sql: str) -> pa.Table:
        return self.session.sql(sql, None, **self.tables).to_arrow()

    def open_writer(self, dataset: str, sync: bool) -> None:
        session = pennon.Session(threads=self.threads, sync=sync)
        self.writer = session.open(dataset).writer()

    def put(self, source: str, batch_rows: int) -> None:
        rows = pa.ipc.open_file(pa.memory_map(source)).read_all()
        for batch in rows.to_batches(batch_rows):
            self.writer.upsert(batch)

    def close_writer(self) -> None:
        self.writer.close()
