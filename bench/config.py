"""The settings of one run."""

from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

PEERS = {
    "pylance": "pylance",
    "official": "DuckDB + lance",
    "polars": "Polars on Lance",
    "duckdb-parquet": "DuckDB on Parquet",
    "duckdb": "DuckDB, own storage",
    "tantivy": "Tantivy",
    "faiss": "Faiss",
}
LANCE_PEERS = ("pylance", "official", "polars")
SQL_PEERS = (*LANCE_PEERS, "duckdb-parquet", "duckdb")


class BenchError(Exception):
    """A failure that ends the run with a message rather than a traceback."""


@dataclass(frozen=True)
class Config:
    scale: float
    threads: int
    limit_mb: float | None
    peers: tuple[str, ...]
    queries: tuple[str, ...]
    tiers: tuple[str, ...]
    data: Path
    pennon: Path
    extension: Path
    package: Path
    official_python: Path | None
    minio: Path

    def wants(self, query: str) -> bool:
        return not self.queries or query in self.queries

    def scaled(self, count: int) -> int:
        """Resize a count that is stated for scale 10."""
        return max(1, round(count * self.scale / 10))
