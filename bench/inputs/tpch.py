"""TPC-H tables as Parquet, as Lance written by pylance, and in DuckDB's storage."""

import sysconfig
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet as pq

from bench import process
from bench.files import cached
from bench.inputs.own_storage import from_parquet
from bench.peers import pylance_engine

TABLES = (
    "customer",
    "lineitem",
    "nation",
    "orders",
    "part",
    "partsupp",
    "region",
    "supplier",
)


@dataclass(frozen=True)
class Table:
    data: Path
    scale: float
    name: str = "lineitem"

    def path(self, suffix: str) -> Path:
        return self.data / f"tpch-{self.scale:g}" / f"{self.name}.{suffix}"

    def parquet(self) -> Path:
        def build(path: Path) -> None:
            generator = Path(sysconfig.get_path("scripts")) / "tpchgen-cli"
            options = ("-s", f"{self.scale:g}", "-T", self.name, "-o", path.parent)
            process.run((generator, "parquet", *options), process.cores())

        return cached(self.path("parquet"), build)

    def lance(self) -> Path:
        source = str(self.parquet())
        return cached(
            self.path("lance"),
            lambda path: pylance_engine.import_parquet(source, str(path)),
        )

    def duckdb(self) -> Path:
        return cached(self.path("duckdb"), lambda path: load_duckdb([self], path))

    def stored_for(self, peer: str) -> Path:
        forms = {"duckdb": self.duckdb, "duckdb-parquet": self.parquet}
        return forms.get(peer, self.lance)()

    def rows(self) -> int:
        return int(pq.read_metadata(self.parquet()).num_rows)

    def columns(self) -> list[str]:
        return list(pq.read_schema(self.parquet()).names)


def load_duckdb(tables: Sequence[Table], path: Path) -> None:
    from_parquet({table.name: table.parquet() for table in tables}, path)


def database(tables: Sequence[Table]) -> Path:
    """One DuckDB file that holds all the tables of a scale."""
    path = tables[0].path("duckdb").with_stem("tables")
    return cached(path, lambda staged: load_duckdb(tables, staged))
