"""DuckDB: on its own storage, on Parquet, and with either extension for Lance."""

import os
from importlib import resources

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
            folder = resources.files("duckdb_extension_lance") / "extensions"
            extension = folder / f"v{duckdb.__version__}" / "lance.duckdb_extension"
            self.connection.execute(f"LOAD {quoted(extension)}")
        elif name.startswith("pennon-"):
            pushdown = name.removeprefix("pennon-")
            self.connection.execute(f"LOAD {quoted(os.environ['PENNON_DUCKDB'])}")
            self.connection.execute(f"SET pennon_exec_pushdown = {quoted(pushdown)}")
        else:
            self.connection.execute("SET parquet_metadata_cache = true")
        for table, path in tables.items():
            self.connection.execute(f"CREATE VIEW {table} AS FROM {quoted(path)}")

    def query(self, sql: str) -> pa.Table:
        return self.connection.sql(sql).to_arrow_table()
