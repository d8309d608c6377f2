"""Three workers that read `lineitem` from S3, with a delay added to each request.

They share one machine, so this shows how evenly they split a scan, and no speed-up.
"""

import json
from dataclasses import replace

from bench.config import Config
from bench.inputs.tpch import Table
from bench.pennon import Pennon
from bench.process import progress
from bench.report import Report
from bench.s3.server import minio
from bench.workers import workers, workers_flag
from bench.workloads import lineitem
from bench.workloads.remote import at_scale_1, upload

QUERIES = ("q6", "q1")
USES = ()
WORKERS = 3


def prepare(config: Config) -> None:
    Table(config.data, at_scale_1(config).scale).lance()


def run(config: Config, report: Report) -> None:
    config, names = at_scale_1(config), list(filter(config.wants, QUERIES))
    rows = scanned(config, names) if config.minio.is_file() else {}
    figures = {
        f"{name}, worker {number}": count
        for name, counts in rows.items()
        for number, count in enumerate(counts, 1)
    }
    report.add_figures(f"Rows scanned by each of {WORKERS} workers", figures)
    for name in names:
        counts = rows.get(name, [])
        gaps = (abs(count * WORKERS / sum(counts) - 1) for count in counts)
        target = f"{name} on {WORKERS} workers: widest gap from an even share"
        report.add_target(target, max(gaps, default=None), "≤", 0.25)


def scanned(config: Config, names: list[str]) -> dict[str, list[int]]:
    path, rows = Table(config.data, config.scale).lance(), {}
    with (
        minio(config.minio, config.data) as server,
        upload(config, server, "lineitem", path) as copy,
    ):
        copy.analyze()
        storage, tables = copy.front.endpoint.flags(), {"lineitem": copy.url}
        with workers(config.pennon, WORKERS, "--root", copy.url, *storage) as started:
            flags = (*storage, workers_flag(started))
            pennon = replace(Pennon.of(config), flags=flags)
            for name in names:
                progress(f"{name} on {WORKERS} workers")
                query = lineitem.query(config, name)
                pennon.checked(tables, query)
                parts = json.loads(pennon.sql(tables, [query.sql]).stderr)["workers"]
                rows[name] = [part["rows_scanned"] for part in parts.values()]
    return rows
