"""DuckDB with Pennon's extension: the Python module, and the command-line binary."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import duckdb
import lance
import pyarrow as pa

from support.cli import HANG
from support.oracle import Oracle, assert_rows

Node = dict[str, Any]


def nodes(tree: Any) -> Iterator[Node]:
    """Every operator of a plan or a profile."""
    if isinstance(tree, dict):
        if "extra_info" in tree:
            yield tree
        tree = list(tree.values())
    for branch in tree if isinstance(tree, list) else ():
        yield from nodes(branch)


@dataclass(frozen=True)
class Duck(Oracle):
    @staticmethod
    @contextmanager
    def connect(extension: Path) -> Iterator["Duck"]:
        settings = {
            "autoinstall_known_extensions": False,
            "allow_unsigned_extensions": True,
            "threads": 2,
        }
        with duckdb.connect(config={**settings}) as connection:
            connection.load_extension(str(extension))
            yield Duck(connection)

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()

    def twin(self, name: str, path: str | Path) -> None:
        """The dataset as `lance.NAME`, and what pylance reads of it as `own.NAME`."""
        self.run("CREATE SCHEMA IF NOT EXISTS lance; CREATE SCHEMA IF NOT EXISTS own")
        self.run(f"CREATE OR REPLACE VIEW lance.{name} AS FROM '{path}'")
        self.connection.register("rows", lance.dataset(path).to_table())
        self.run(f"CREATE OR REPLACE TABLE own.{name} AS FROM rows")
        self.run("USE lance")

    def answer(self, sql: str) -> tuple[list[str], pa.Table]:
        relation = self.connection.sql(sql)
        return list(map(str, relation.types)), relation.to_arrow_table()

    def own_answer(self, sql: str) -> tuple[list[str], pa.Table]:
        self.run("USE own")
        try:
            return self.answer(sql)
        finally:
            self.run("USE lance")

    def assert_agrees(self, sql: str) -> None:
        """The same types and rows, in the same order, as from DuckDB's own tables."""
        (types, found), (own_types, expected) = self.answer(sql), self.own_answer(sql)
        assert types == own_types, sql
        if not found.equals(expected):
            assert_rows(found, expected, sql)

    def plan(self, sql: str) -> dict[str, Node]:
        """The details of each operator, by its name."""
        ((_, plan),) = self.run(f"EXPLAIN (FORMAT JSON) {sql}")
        return {node["name"]: node["extra_info"] for node in nodes(json.loads(plan))}

    def counters(self, sql: str, dataset: str = "") -> dict[str, int]:
        """Runs a query, and gives what its one scan of the dataset counted."""
        ((_, profile),) = self.run(f"EXPLAIN (ANALYZE, FORMAT JSON) {sql}")
        details = [node["extra_info"] for node in nodes(json.loads(profile))]
        (scan,) = (
            d for d in details if "Zones Skipped" in d and dataset in d["Dataset"]
        )
        return {name: int(text) for name, text in scan.items() if str(text).isdigit()}


@dataclass(frozen=True)
class Shell:
    """The official binary, which exports none of DuckDB's C++ symbols."""

    extension: Path

    def attempt(self, sql: str) -> subprocess.CompletedProcess[str]:
        binary = str(resources.files("duckdb_cli") / "duckdb")
        start = f"SET autoinstall_known_extensions = false; LOAD '{self.extension}';"
        return subprocess.run(
            [binary, "-no-init", "-unsigned", "-bail", "-jsonlines"],
            input=f"{start}\n{sql};\n",
            capture_output=True,
            text=True,
            timeout=HANG,
        )

    def run(self, sql: str) -> list[tuple[Any, ...]]:
        """The rows of all the statements, end to end."""
        done = self.attempt(sql)
        assert done.returncode == 0, done.stderr
        return [tuple(json.loads(line).values()) for line in done.stdout.splitlines()]
