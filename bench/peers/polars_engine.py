"""Polars, scanning Lance lazily."""

import polars as pl
import pyarrow as pa


class Polars:
    def __init__(self, tables: dict[str, str]) -> None:
        frames = {name: pl.scan_lance(path) for name, path in tables.items()}
        self.context = pl.SQLContext(frames)

    def query(self, sql: str) -> pa.Table:
        return self.context.execute(sql).collect(engine="streaming").to_arrow()
