"""The queries on `lineitem` and the peers that run them, shared between workloads."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import pyarrow as pa

from bench.config import LANCE_PEERS, PEERS, Config
from bench.files import fill_page_cache
from bench.inputs.indexed import indexed
from bench.inputs.tpch import Table
from bench.peers import client
from bench.queries import Query, scan_queries
from bench.timing import Side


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


def stored_for(config: Config, peer: str, name: str) -> Path:
    """What a peer reads to answer the query of that name."""
    path = Table(config.data, config.scale).stored_for(peer)
    if peer == "pylance" and name == "point":
        return indexed(path, "l_orderkey")
    return path


@contextmanager
def peer_sides(
    config: Config, name: str, among: Collection[str]
) -> Iterator[dict[str, Side]]:
    """The selected peers among these, ready to take turns at a query, by title."""
    with ExitStack() as stack:
        sides = {}
        for peer in (peer for peer in config.peers if peer in among):
            path = stored_for(config, peer, name)
            fill_page_cache(path)
            engine = stack.enter_context(client.start(config, peer, {"lineitem": path}))
            sides[PEERS[peer]] = engine.warm(query(config, name))
        yield sides


def fastest_lance_peer(seconds: Mapping[str, float]) -> float | None:
    titles = (PEERS[peer] for peer in LANCE_PEERS)
    return min((seconds[title] for title in titles if title in seconds), default=None)
