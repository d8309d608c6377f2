"""An object store that throttles, drops connections, loses replies or refuses."""

import threading
import time

import lance
import pytest

from bench.s3.proxy import Fault, Refusal
from bench.s3.server import SECRET
from support.oracle import assert_identical, by_id
from support.s3 import first_tries
from support.tables import events, parquet

ROWS = events(range(30_000))
SLOW_DOWN = Refusal(503, "SlowDown", "Please reduce your request rate.")


@pytest.fixture
def table(pennon, s3_server, url):
    pennon.run("import", parquet(ROWS), url, "--key", "id", *s3_server.flags())
    return url


@pytest.mark.parametrize("fault", [SLOW_DOWN, Fault.DROP, Fault.LOSE_REPLY])
def test_reads_are_retried(pennon, front, table, fault):
    front.rule = first_tries(fault, "GET")
    assert_identical(
        pennon.query(f"SELECT * FROM '{table}'", *front.endpoint.flags()), ROWS
    )
    paths = [request.path for request in front.requests]
    assert all(paths.count(path) > 1 for path in paths)


@pytest.mark.parametrize("part", ["/data/", ".manifest", "list-type"])
def test_a_reply_that_is_cut_short_is_fetched_again(pennon, front, table, part):
    once = iter([Fault.CUT])
    front.rule = lambda request: next(once, None) if part in request.path else None
    assert_identical(
        pennon.query(f"SELECT * FROM '{table}'", *front.endpoint.flags()), ROWS
    )
    assert next(once, None) is None


@pytest.mark.parametrize("fault", [SLOW_DOWN, Fault.DROP, Fault.LOSE_REPLY])
def test_a_commit_happens_once(pennon, s3_server, front, table, fault):
    front.rule = first_tries(fault, "PUT")
    source = parquet(events([30_000]))
    pennon.run("import", source, table, "--mode", "append", *front.endpoint.flags())
    dataset = lance.dataset(table, storage_options=s3_server.options)
    assert dataset.version == 2
    assert_identical(dataset.to_table(), events(range(30_001)))
    commits = [r for r in front.requests if r.method == "PUT" and ".manifest" in r.path]
    assert {request.headers["if-none-match"] for request in commits} == {"*"}


def test_a_log_entry_whose_reply_was_lost_is_written_once(pennon, front, table):
    front.rule = first_tries(Fault.LOSE_REPLY, "PUT")
    flags = front.endpoint.flags()
    new = events(range(30_000, 30_003))
    options = ("--batch-rows", 1, "--no-maintenance", *flags)
    pennon.run("upsert", parquet(new), table, *options)
    lost = {
        r.path for r in front.take_requests() if "/wal/" in r.path and r.method == "PUT"
    }
    answer = pennon.query(f"SELECT * FROM '{table}' WHERE id >= 30000", *flags)
    assert_identical(by_id(answer), new)
    # At most one for each row, and one with which the writer claims the log.
    assert 1 <= len(lost) <= 4


@pytest.mark.parametrize(
    "fault", [Fault.IGNORE_CONDITION, Refusal(501, "NotImplemented")]
)
def test_a_store_without_conditional_puts_is_only_read(pennon, front, table, fault):
    front.rule = lambda request: fault if "if-none-match" in request.headers else None
    flags = front.endpoint.flags(client_max_retries="1")
    source = parquet(events([1], "new"))
    for command in ("merge", "upsert"):
        pennon.refuses(command, source, table, *flags, naming="conditional puts")
    assert_identical(pennon.query(f"SELECT * FROM '{table}'", *flags), ROWS)


def test_a_failed_read_is_an_error_and_not_fewer_rows(pennon, front, table):
    front.rule = lambda request: SLOW_DOWN if "/data/" in request.path else None
    flags = front.endpoint.flags(client_max_retries="2")
    sql = f"SELECT sum(id) FROM '{table}'"
    pennon.refuses("sql", sql, *flags, naming="cannot read SlowDown")


def test_errors_name_the_cause_and_no_secret(pennon, front, table):
    def failure(url, *flags, **changes):
        outcome = pennon.attempt("info", url, *front.endpoint.flags(**changes), *flags)
        assert outcome.status in (1, 2)
        assert SECRET not in outcome.errors
        return outcome.errors

    assert "no Lance dataset" in failure(f"{table}/absent")
    assert "bucket does not exist" in failure("s3://absent/t.lance")
    assert "unknown storage option regoin" in failure(table, regoin="x")
    assert "whole number" in failure(table, client_max_retries="many")
    assert "aws_access_key_id" in failure(table, aws_access_key_id="two\nlines")
    assert "KEY=VALUE" in failure(table, "--storage-option", f"secret:{SECRET}")
    assert "credentials" in failure(f"s3://key:{SECRET}@bucket/t.lance")
    front.rule = lambda _: Refusal(403, "SignatureDoesNotMatch", f"Not {SECRET}")
    assert "access denied" in failure(table)
    front.rule = lambda _: Fault.DROP
    assert "connection closed" in failure(table, client_max_retries="1")


def test_requests_wait_their_turn_on_a_slow_link(pennon, s3_server, front, url):
    options = ("--rows-per-fragment", 1500, *s3_server.flags())
    pennon.run("import", parquet(ROWS), url, *options)
    link = threading.Lock()

    def one_at_a_time(request):
        if "/data/" in request.path:
            with link:
                time.sleep(0.2)

    front.rule = one_at_a_time
    flags = front.endpoint.flags(read_timeout="2s", client_max_retries="0")
    assert_identical(pennon.query(f"SELECT * FROM '{url}'", *flags), ROWS)


@pytest.mark.parametrize("retries", [0, 1])
def test_a_download_that_stalls_is_begun_again(pennon, front, table, retries):
    finished, stalls = threading.Event(), iter([True])

    def stall_once(request):
        if "/data/" in request.path and next(stalls, False):
            finished.wait()

    front.pace = stall_once
    flags = front.endpoint.flags(
        read_timeout="2s", client_max_retries="0", download_retry_count=str(retries)
    )
    outcome = pennon.attempt("sql", f"SELECT max(note) FROM '{table}'", *flags)
    finished.set()
    assert "old 9999" in outcome.text if retries else "timed out" in outcome.errors
