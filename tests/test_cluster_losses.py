"""Queries that lose a worker.

The victim reads its dataset through a proxy that never answers. So a query that has
reached it can't finish, and a test chooses what happens next.
"""

import signal
import threading
from contextlib import ExitStack
from dataclasses import dataclass, field

import lance
import pyarrow as pa
import pytest

from bench.s3.proxy import Fault, proxy
from bench.workers import Worker, workers, workers_flag
from support.cli import HANG, finish, succeed
from support.oracle import assert_rows
from support.tables import ZONE, parquet

ROWS = 24 * ZONE
GROUPS = "SELECT g, count(*) FROM t GROUP BY g ORDER BY g"
ANSWER = [(g, ROWS // 4) for g in range(4)]


@dataclass
class Victim:
    worker: Worker
    is_reached: threading.Event = field(default_factory=threading.Event)
    is_released: threading.Event = field(default_factory=threading.Event)

    def hold(self, _):
        self.is_reached.set()
        self.is_released.wait(HANG)
        return Fault.DROP

    def lose(self, fate=signal.SIGKILL):
        assert self.is_reached.wait(HANG)
        self.worker.process.send_signal(fate)


@pytest.fixture
def start(pennon, s3_server, url):
    """Starts a cluster. Gives the flags of a query on `t`, and the victims."""
    rows = pa.table({"id": range(ROWS), "g": [0, 1, 2, 3] * (ROWS // 4)})
    pennon.run("import", parquet(rows), url, "--key", "id", *s3_server.flags())

    def worker(endpoint):
        flags = ("--root", url, "--threads", "2", *endpoint.flags())
        return stack.enter_context(workers(pennon.binary, 1, *flags))[0]

    def victim():
        front = stack.enter_context(proxy(s3_server))
        made = Victim(worker(front.endpoint))
        front.rule = made.hold
        stack.callback(made.is_released.set)
        return made

    def cluster(sound, doomed=1):
        victims = [victim() for _ in range(doomed)]
        everyone = [worker(s3_server) for _ in range(sound)]
        everyone += [victim.worker for victim in victims]
        return ("-t", f"t={url}", workers_flag(everyone), *s3_server.flags()), *victims

    with ExitStack() as stack:
        yield cluster


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP, signal.SIGINT])
def test_a_query_runs_again_on_the_same_snapshot(pennon, s3_server, url, start, fate):
    flags, victim = start(2)
    with pennon.start("sql", GROUPS, *flags, "--format", "arrow") as query:
        assert victim.is_reached.wait(HANG)
        pennon.run("sql", f"DELETE FROM '{url}' WHERE g = 0", *s3_server.flags())
        fresh = parquet(pa.table({"id": [1], "g": [9]}))
        pennon.run("upsert", fresh, url, *s3_server.flags())
        victim.lose(fate)
        outcome = succeed(query)
    assert_rows(outcome.table, ANSWER)
    (warning,) = outcome.errors.splitlines()
    assert victim.worker.url in warning
    assert "runs again" in warning


def test_workers_lost_one_after_the_other(pennon, start):
    flags, first, second = start(1, doomed=2)
    with pennon.start("sql", GROUPS, *flags, "--format", "arrow") as query:
        first.lose()
        assert first.worker.url.encode() in query.stderr.readline()
        second.lose()
        outcome = succeed(query)
    assert_rows(outcome.table, ANSWER)
    assert second.worker.url in outcome.errors
    later = pennon.run("sql", GROUPS, *flags, "--format", "arrow")
    assert_rows(later.table, ANSWER)
    assert later.errors.count("runs on the others") == 2


def test_the_last_worker(pennon, start):
    flags, victim = start(0)
    with pennon.start("sql", GROUPS, *flags) as query:
        victim.lose()
        outcome = finish(query)
    assert (outcome.status, outcome.text) == (1, "")
    assert "no worker is left" in outcome.errors
    pennon.refuses("sql", GROUPS, *flags, naming=victim.worker.url)


def test_after_a_row_it_is_an_error(pennon, start):
    flags, victim = start(1)
    with pennon.start("sql", "SELECT id FROM t", *flags, "--format", "csv") as query:
        given = b""
        while given.count(b"\n") < 2:
            given += (block := query.stdout.raw.read(4096))
            assert block
        victim.lose()
        outcome = finish(query)
    assert outcome.status == 1
    assert victim.worker.url in outcome.errors
    assert "warning" not in outcome.errors
    lines = (given + outcome.output).splitlines()
    assert len(set(lines)) == len(lines)


def test_a_write_applies_once(pennon, start):
    flags, victim = start(1)
    lance.write_dataset(pa.table({"g": [7], "n": [7]}), "out.lance")
    assert pennon.change(f"INSERT INTO 'out.lance' {GROUPS}", *flags) == 4
    pennon.attempt("sql", f"EXPLAIN ANALYZE COPY ({GROUPS}) TO 'out.csv'", *flags)
    assert not victim.is_reached.is_set()
    # A write can read from the cluster only as the rows of a query.
    sql = GROUPS.replace("count(*)", "count(*) AS n")
    with pennon.start("sql", sql, *flags, "--format", "arrow") as query:
        victim.lose()
        rows = succeed(query).output
    append = ("--mode", "append", "--input-format", "arrow")
    pennon.run("import", "-", "out.lance", *append, stdin=rows)
    written = lance.dataset("out.lance")
    assert written.version == 3
    assert_rows(written.to_table(), [(7, 7), *ANSWER, *ANSWER])
