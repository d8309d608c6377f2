"""DuckDB: on its own storage, on Parquet, and with either extension for Lance."""

import json
import os
from importlib import resources
from pathlib import Path

import duckdb
import pyarrow as pa


def quoted(path: object) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def connect(
    threads: int, database: str = ":memory:", read_only: bool = False
) -> duckdb.DuckDBPyConnection:
    settings = {
        "autoinstall_known_extensions": False,
        "allow_unsigned_extensions": True,
        "threads": threads,
    }
    connection = duckdb.connect(database, read_only, {**settings})
    connection.execute("SET enable_progress_bar = false")
    return connection


class DuckDB:
    def __init__(self, name: str, threads: int, tables: dict[str, str]) -> None:
        if name == "duckdb" and tables:
            (database,) = set(tables.values())
            self.connection = connect(threads, database, read_only=True)
            return
        self.connection = connect(threads)
        if name == "official":
            self.load("lance")
        elif name.startswith("pennon-"):
            pushdown = name.removeprefix("pennon-")
            self.connection.execute(f"LOAD {quoted(os.environ['PENNON_DUCKDB'])}")
            self.connection.execute(f"SET pennon_exec_pushdown = {quoted(pushdown)}")
        else:
            self.connection.execute("SET parquet_metadata_cache = true")
        for table, path in tables.items():
            self.connection.execute(f"CREATE VIEW {table} AS FROM {quoted(path)}")

    def load(self, name: str) -> None:
        """Load an extension from its package."""
        folder = resources.files(f"duckdb_extension_{name}") / "extensions"
        extension = folder / f"v{duckdb.__version__}" / f"{name}.duckdb_extension"
        self.connection.execute(f"LOAD {quoted(extension)}")

    def write_tpcds(self, folder: str, scale: float, queries: str) -> None:
        """Write each table as Parquet, and the queries as a list in JSON."""
        self.load("tpcds")
        self.connection.execute(f"CALL dsdgen(sf = {scale})")
        self.connection.execute(f"EXPORT DATABASE {quoted(folder)} (FORMAT parquet)")
        texts = self.query("FROM tpcds_queries() ORDER BY query_nr")["query"]
        Path(folder, queries).write_text(json.dumps(texts.to_pylist()))

    def query(self, sql: str) -> pa.Table:
        return self.connection.sql(sql).to_arrow_table()
