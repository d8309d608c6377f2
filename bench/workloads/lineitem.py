"""The queries on `lineitem` and the peers' times, shared between workloads."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import pyarrow as pa

from bench.config import LANCE_PEERS, Config
from bench.files import fill_page_cache
from bench.inputs.tpch import Table
from bench.peers import client
from bench.queries import Query, scan_queries


def reference_answer(config: Config, tables: Mapping[str, Path], sql: str) -> pa.Table:
    """DuckDB's answer on Parquet, to which every engine is held."""
    with client.start(config, "duckdb-parquet", tables) as peer:
        return peer.answer("query", sql=sql)[0]


@cache
def query(config: Config, name: str) -> Query:
    sql = scan_queries(config.scale)[name]
    tables = {"lineitem": Table(config.data, config.scale).parquet()}
    expected = reference_answer(config, tables, sql)
    return Query.expecting(name, sql, expected, ordered=name != "point")


@cache
def peer_seconds(config: Config, peer: str, name: str) -> float:
    path = Table(config.data, config.scale).stored_for(peer)
    work = query(config, name)
    fill_page_cache(path)
    with client.start(config, peer, {"lineitem": path}) as engine:
        return engine.warm(work, "query", sql=work.sql)


def fastest_lance_peer(config: Config, name: str) -> float | None:
    peers = [peer for peer in config.peers if peer in LANCE_PEERS]
    return min((peer_seconds(config, peer, name) for peer in peers), default=None)
