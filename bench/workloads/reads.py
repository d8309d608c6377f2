"""Reading less: what a top-k and a selective join touch, and what statistics cost."""

import lance
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench import timing
from bench.config import LANCE_PEERS, Config
from bench.files import fill_page_cache, scratch, size_of
from bench.inputs import vectors
from bench.inputs.tpch import Table
from bench.pennon import Pennon, derived_folder, forget
from bench.process import progress
from bench.queries import Query, middle_order_key
from bench.report import Report, ratio
from bench.workloads import lineitem

QUERIES = ("topk_wide", "topk_vector", "join", "statistics")
USES = LANCE_PEERS


def prepare(config: Config) -> None:
    Table(config.data, config.scale).lance()
    if config.wants("topk_vector"):
        vectors.dataset(config)


def run(config: Config, report: Report) -> None:
    table = Table(config.data, config.scale)
    dataset = table.lance()
    forget(dataset)
    if config.wants("topk_wide"):
        topk_without_zone_maps(config, report, table)
    if config.wants("topk_vector"):
        topk_beside_vectors(config, report)
    plain_size = size_of(dataset)
    Pennon.of(config).run("analyze", dataset)
    if config.wants("join"):
        selective_join(config, report, table)
    if config.wants("statistics"):
        share = 100 * size_of(derived_folder(dataset)) / plain_size
        report.add_target("statistics, % of the dataset's size", share, "<", 1)


def topk_without_zone_maps(config: Config, report: Report, table: Table) -> None:
    progress("topk_wide: Pennon with no zone maps")
    query = lineitem.query(config, "topk_wide")
    fill_page_cache(table.lance())
    label = "Pennon, fresh process"
    with lineitem.peer_sides(config, query.name, USES) as peers:
        side = Pennon.of(config).fresh({"lineitem": table.lance()}, query)
        row = timing.in_turns({label: side} | peers)
    report.add_times("Top-k with no zone maps", {query.name: row})
    versus = ratio(row[label], lineitem.fastest_lance_peer(row))
    name = "topk_wide, no zone maps, fresh process ÷ the fastest Lance peer"
    report.add_target(name, versus, "≤", 0.05)


def topk_beside_vectors(config: Config, report: Report) -> None:
    progress("topk_vector: Pennon")
    path = vectors.dataset(config)
    dataset = lance.dataset(path)
    best = pc.sort_indices(dataset.to_table(["score"]), [("score", "descending")])[:10]
    sql = "SELECT * FROM t ORDER BY score DESC LIMIT 10"
    expected = dataset.take(best.to_pylist())
    query = Query.expecting("topk_vector", sql, expected, ordered=True)
    stats = Pennon.of(config).checked({"t": path}, query)
    share = 100 * stats["bytes_read"] / size_of(path / "data")
    report.add_target("top-10 beside 768-float vectors, % of bytes read", share, "<", 1)


def selective_join(config: Config, report: Report, table: Table) -> None:
    progress("join: Pennon")
    first = middle_order_key(config.scale)
    # TPC-H uses the first 8 order keys of every 32.
    keys = [key for key in range(first, first + 32 * 13) if key % 32 < 8][:100]
    with scratch(config.data) as path:
        small = path.with_name("picked.parquet")
        pq.write_table(pa.table({"o_orderkey": keys}), small)
        for sides in ("picked JOIN lineitem", "lineitem JOIN picked"):
            sql = f"SELECT lineitem.* FROM {sides} ON o_orderkey = l_orderkey"
            tables = {"picked": small, "lineitem": table.parquet()}
            expected = lineitem.reference_answer(config, tables, sql)
            query = Query.expecting("join", sql, expected, ordered=False)
            tables["lineitem"] = table.lance()
            stats = Pennon.of(config).checked(tables, query)
            share = 100 * stats["rows_scanned"] / table.rows()
            name = f"{sides} on 100 adjacent keys, % of rows scanned"
            report.add_target(name, share, "<", 1)
