"""The queries, and what counts as a right answer to each."""

from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa

from bench import answers
from bench.config import ROOT, BenchError

TPCH_NAMES = tuple(f"q{number:02}" for number in range(1, 23))

Q6 = """SELECT sum(l_extendedprice * l_discount) AS revenue FROM lineitem
WHERE l_shipdate >= DATE '1994-01-01' AND l_shipdate < DATE '1995-01-01'
  AND l_discount BETWEEN 0.05 AND 0.07 AND l_quantity < 24"""

Q1 = """SELECT l_returnflag, l_linestatus,
  sum(l_quantity) AS sum_qty,
  sum(l_extendedprice) AS sum_base_price,
  sum(l_extendedprice * (1 - l_discount)) AS sum_disc_price,
  sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS sum_charge,
  avg(l_quantity) AS avg_qty,
  avg(l_extendedprice) AS avg_price,
  avg(l_discount) AS avg_disc,
  count(*) AS count_order
FROM lineitem WHERE l_shipdate <= DATE '1998-09-02'
GROUP BY l_returnflag, l_linestatus ORDER BY l_returnflag, l_linestatus"""


@dataclass(frozen=True)
class Query:
    name: str
    sql: str
    check: Callable[[str, pa.Table], None]
    """Given a description and an answer, raises if the answer is wrong."""

    @staticmethod
    def expecting(name: str, sql: str, expected: pa.Table, ordered: bool) -> "Query":
        return Query(
            name, sql, lambda what, got: answers.check(what, got, expected, ordered)
        )


def middle_order_key(scale: float) -> int:
    """A key that exists: TPC-H uses only the start of each run of 32."""
    return round(3_000_000 * scale) // 32 * 32 + 1


def scan_queries(scale: float) -> dict[str, str]:
    everything = "SELECT * FROM lineitem"
    return {
        "q6": Q6,
        "q1": Q1,
        "agg": "SELECT count(*), sum(l_quantity), min(l_shipdate),"
        " max(l_extendedprice) FROM lineitem",
        "like": "SELECT count(*) FROM lineitem"
        " WHERE l_comment LIKE '%special%requests%'",
        "topk_wide": f"{everything}"
        " ORDER BY l_extendedprice DESC, l_orderkey, l_linenumber LIMIT 10",
        "topk_clustered": f"{everything}"
        " ORDER BY l_orderkey DESC, l_linenumber LIMIT 10",
        "point": f"{everything} WHERE l_orderkey = {middle_order_key(scale)}",
        "offset": f"{everything} LIMIT 100 OFFSET {round(5_000_000 * scale)}",
    }


def tpch_query(name: str) -> str:
    """One statement from the test suite, bare enough to be joined to others."""
    path = ROOT / "tests" / "tpch" / f"{name}.sql"
    if not path.exists():
        raise BenchError(f"{path} is missing")
    lines = path.read_text().splitlines()
    code = [line for line in lines if not line.lstrip().startswith("--")]
    return "\n".join(code).strip().rstrip(";")
