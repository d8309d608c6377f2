"""A log of page views, whose columns have from 8 to millions of skewed values."""

from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.config import Config
from bench.files import cached
from bench.inputs.keyed import Numbers
from bench.inputs.strings import numbered

ROWS = 10_000_000
START, SECONDS = 1_767_225_600, 30 * 24 * 3600
SYSTEMS = ("Android", "Windows", "iOS", "macOS", "Linux", "ChromeOS", "BSD", "other")
SITES = ("shop.example", "news.example", "mail.example", "video.example.org")
WORDS = ("cheap", "weather", "how to", "red", "recipe", "tickets", "news", "map")
SCATTER = np.uint64(0x9E3779B97F4A7C15)
"""Odd, so that a product with it is another 64-bit number for each factor."""


def table(rows: int) -> pa.Table:
    random = np.random.default_rng(5)

    def skewed(values: int, power: float = 3) -> Numbers:
        return (max(1, values) * random.random(rows) ** power).astype(np.int64)

    def picked(names: tuple[str, ...], numbers: Numbers) -> pa.Array:
        return pa.array(names).take(numbers % len(names))

    def joined(*parts: pa.Array | str) -> pa.Array:
        return pc.binary_join_element_wise(*parts, "")

    pages, phrases = skewed(rows // 3, 4), skewed(rows // 10, 4)
    section = numbered("/section-", pages % 97)
    url = joined(
        "https://", picked(SITES, pages), section, numbered("/page?id=", pages)
    )
    phrase = joined(picked(WORDS, phrases), numbered(" item ", phrases))
    columns = {
        "id": np.arange(rows),
        "time": np.sort(random.integers(START, START + SECONDS, rows)).astype("M8[s]"),
        "visitor": (skewed(rows // 4).astype(np.uint64) * SCATTER).astype(np.int64),
        "url": url,
        "phrase": pc.if_else(random.random(rows) < 0.15, phrase, ""),
        "system": picked(SYSTEMS, skewed(len(SYSTEMS))),
        "region": skewed(5000).astype(np.int32),
        "status": np.array([200, 304, 404, 500], np.int16)[skewed(4, 8)],
        "bytes": random.integers(200, 500_000, rows, np.int32),
        "seconds": pa.array(
            random.exponential(40, rows), mask=random.random(rows) < 0.2
        ),
    }
    return pa.table(columns)


def rows(config: Config) -> int:
    return config.scaled(ROWS)


def dataset(config: Config) -> Path:
    return cached(
        config.data / f"weblog-{rows(config)}.lance",
        lambda path: lance.write_dataset(table(rows(config)), path),
    )


def queries(rows: int) -> dict[str, str]:
    """Each order is total, so that there is one right answer."""
    top = "count(*) AS n FROM t GROUP BY ALL ORDER BY n DESC, 1 LIMIT 10"
    by_time = "PARTITION BY visitor ORDER BY time DESC, id DESC"
    return {
        "log_systems": "SELECT system, count(*), avg(seconds), max(bytes) FROM t"
        " GROUP BY system",
        "log_regions": "SELECT region, sum(bytes), avg(seconds), count(seconds) FROM t"
        " GROUP BY region",
        "log_visitors": f"SELECT visitor, {top}",
        "log_urls": f"SELECT url, {top}",
        "log_phrases": "SELECT phrase, count(*) AS n FROM t WHERE phrase <> ''"
        " GROUP BY phrase ORDER BY n DESC, 1 LIMIT 10",
        "log_pairs": "SELECT visitor, phrase, count(*) AS n, sum(bytes) FROM t"
        " GROUP BY ALL ORDER BY n DESC, 1, 2 LIMIT 10",
        "log_distinct": "SELECT count(DISTINCT visitor) FROM t",
        "log_distinct_urls": "SELECT count(DISTINCT url) FROM t",
        "log_distinct_by": "SELECT region, count(DISTINCT visitor), sum(bytes) FROM t"
        " GROUP BY region",
        "log_distinct_two": "SELECT system, count(DISTINCT visitor),"
        " count(DISTINCT region) FROM t GROUP BY system",
        "log_case": "SELECT system, sum(CASE WHEN status >= 400 THEN 1 ELSE 0 END),"
        " sum(CASE WHEN seconds > 60 THEN bytes END) FROM t GROUP BY system",
        "log_filter": "SELECT region, count(*) FILTER (WHERE status = 404),"
        " avg(bytes) FILTER (WHERE system = 'iOS') FROM t GROUP BY region",
        "log_hours": "SELECT date_trunc('hour', time), count(*), sum(bytes) FROM t"
        " GROUP BY 1",
        "log_like": "SELECT count(*), min(time) FROM t WHERE url LIKE '%section-42/%'",
        "log_rollup": "SELECT system, status, region, sum(bytes) FROM t"
        " GROUP BY ROLLUP (system, status, region)",
        "log_latest": "SELECT count(*), sum(bytes) FROM (SELECT bytes,"
        f" row_number() OVER ({by_time}) AS n FROM t) WHERE n = 1",
        "log_lag": "SELECT count(*), sum(bytes - before) FROM (SELECT bytes,"
        f" lag(bytes) OVER ({by_time}) AS before FROM t) WHERE before > bytes",
        "log_deep_page": "SELECT id, url FROM t ORDER BY bytes, id"
        f" LIMIT 5 OFFSET {rows // 2}",
        "log_returning": "SELECT count(*), sum(bytes) FROM t"
        " WHERE visitor IN (SELECT visitor FROM t WHERE status = 500)",
        "log_ranges": "SELECT low, count(*) FROM t JOIN"
        " (SELECT DISTINCT region * 100 AS low FROM t) ON bytes >= low"
        " AND bytes < low + 100 WHERE status = 500 GROUP BY low",
    }
