"""Copies of datasets in DuckDB's own storage, each as a table `t`."""

from pathlib import Path

import lance

from bench import process
from bench.files import cached
from bench.peers import duckdb_engine


def in_duckdb(dataset: Path) -> Path:
    def build(path: Path) -> None:
        with duckdb_engine.connect(process.cores(), str(path)) as connection:
            connection.register("source", lance.dataset(dataset).scanner().to_reader())
            connection.execute("CREATE TABLE t AS FROM source")
            connection.execute("CHECKPOINT")

    return cached(dataset.with_suffix(".duckdb"), build)
