"""Copies of tables in DuckDB's own storage."""

from collections.abc import Mapping
from pathlib import Path

import lance

from bench import process
from bench.files import cached
from bench.peers import duckdb_engine


def from_parquet(sources: Mapping[str, Path], path: Path) -> None:
    with duckdb_engine.connect(process.cores(), str(path)) as connection:
        for name, source in sources.items():
            quoted = duckdb_engine.quoted(source)
            connection.execute(f"CREATE TABLE {name} AS FROM {quoted}")
        connection.execute("CHECKPOINT")


def in_duckdb(dataset: Path) -> Path:
    """A database with the dataset as its table `t`."""

    def build(path: Path) -> None:
        with duckdb_engine.connect(process.cores(), str(path)) as connection:
            connection.register("source", lance.dataset(dataset).scanner().to_reader())
            connection.execute("CREATE TABLE t AS FROM source")
            connection.execute("CHECKPOINT")

    return cached(dataset.with_suffix(".duckdb"), build)
