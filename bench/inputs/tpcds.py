"""TPC-DS at scale 1 or less, from DuckDB's extension for it."""

import json
from pathlib import Path

from bench.config import Config
from bench.files import cached
from bench.inputs.own_storage import from_parquet
from bench.peers import client
from bench.peers.pylance_engine import import_parquet

NAMES = tuple(f"ds{number:02}" for number in range(1, 100))
QUERIES_FILE = "queries.json"


def folder(config: Config) -> Path:
    scale = min(1.0, config.scale)

    def build(path: Path) -> None:
        # The extension is not built for the DuckDB that is measured.
        with client.start(config, "official") as peer:
            peer.call("write_tpcds", folder=path, scale=scale, queries=QUERIES_FILE)
        for source in path.glob("*.parquet"):
            import_parquet(str(source), str(source.with_suffix(".lance")))

    return cached(config.data / f"tpcds-{scale:g}", build)


def datasets(config: Config) -> dict[str, Path]:
    return {path.stem: path for path in folder(config).glob("*.lance")}


def database(config: Config) -> Path:
    sources = {path.stem: path for path in folder(config).glob("*.parquet")}
    return cached(
        folder(config) / "tables.duckdb", lambda to: from_parquet(sources, to)
    )


def queries(config: Config) -> dict[str, str]:
    texts = json.loads((folder(config) / QUERIES_FILE).read_text())
    return dict(zip(NAMES, (text.strip().rstrip(";") for text in texts), strict=True))
