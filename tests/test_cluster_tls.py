"""An encrypted cluster."""

import os
from pathlib import Path

import lance
import pyarrow as pa
import pytest
from cryptography.x509 import DNSName

from bench.workers import workers, workers_flag
from support.oracle import assert_rows
from support.tables import ZONE
from support.tls import certify, relay

# Workers exchange their groups, and so call one another.
SQL = "SELECT g, count(*) FROM 't.lance' GROUP BY g ORDER BY g"
ANSWER = [(g, ZONE) for g in range(4)]
TRUST = ("--tls-ca", "ca.pem")
TOKEN = ("--token", "right-one")


@pytest.fixture
def ca():
    lance.write_dataset(pa.table({"g": [0, 1, 2, 3] * ZONE}), "t.lance")
    return certify("ca")


def test_every_connection_is_encrypted(pennon, ca):
    with (
        workers(pennon.binary, 1, *certify("a", ca).flags, *TOKEN) as (a,),
        workers(pennon.binary, 1, *certify("b", ca).flags, *TOKEN) as (b,),
        relay(b.url, b.url) as tap,
    ):
        cluster = (f"--workers={a.url},{tap.address}", *TRUST)
        answer, stats = pennon.measure(SQL, *cluster, *TOKEN)
        assert_rows(answer, ANSWER)
        assert all(part["rows_scanned"] for part in stats["workers"].values())
        # The coordinator's connection, and the other worker's.
        assert len(tap.sent) == 2
        for sent in tap.sent:
            assert sent.startswith(b"\x16\x03"), "not a TLS handshake"
            assert b"t.lance" not in sent
        for token in ((), ("--token", "wrong-one")):
            pennon.refuses("sql", SQL, *cluster, *token, naming="refused token")


def test_workers_check_one_another(pennon, ca):
    stranger = certify("stranger", certify("other"))
    with (
        workers(pennon.binary, 2, *certify("a", ca).flags) as (a, b),
        workers(pennon.binary, 1, *stranger.flags) as (c,),
        relay(b.url, c.url) as tap,
    ):
        cluster = (f"--workers={a.url},{tap.address}", *TRUST)
        pennon.refuses("sql", SQL, *cluster, naming=f"{tap.address} no authority")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda _: certify("bad", certify("other")).flags, "certificate no authority"),
        (lambda ca: certify("bad", ca, DNSName("a.test")).flags, "name a.test"),
        (lambda ca: certify("bad", ca, days_left=-1).flags, "certificate expired"),
        (lambda ca: ca.flags, "certificate CA:FALSE"),
        (lambda _: (), "not speak TLS --tls-cert"),
    ],
)
def test_a_wrong_worker_is_refused_and_not_passed_over(pennon, ca, make, cause):
    with (
        workers(pennon.binary, 1, *certify("good", ca).flags) as (good,),
        workers(pennon.binary, 1, *make(ca)) as (bad,),
    ):
        address = bad.url.split("//")[1]
        cluster = (f"--workers={good.url},{address}", *TRUST)
        pennon.refuses("sql", SQL, *cluster, naming=f"{address} {cause}")


def test_plain_text_is_refused(pennon, ca):
    with workers(pennon.binary, 1, *certify("a", ca).flags) as started:
        plain = workers_flag(started).replace("https", "http")
        pennon.refuses("sql", SQL, plain, naming="speaks only TLS --tls-ca")
        pennon.refuses("sql", SQL, plain, *TRUST, naming="not encrypted")
        pennon.refuses("sql", SQL, workers_flag(started), naming="--tls-ca")
        assert_rows(pennon.query(SQL, workers_flag(started), *TRUST), ANSWER)


def test_a_large_bundle_saved_on_windows(pennon, ca):
    others = certify("other").file.read_text()
    bundle = ca.file.read_text() + "# Zürich\n" + others * (62_000 // len(others))
    Path("ca.pem").write_text(bundle, encoding="utf-8-sig", newline="\r\n")
    with workers(pennon.binary, 2, *certify("a", ca).flags) as started:
        assert_rows(pennon.query(SQL, workers_flag(started), *TRUST), ANSWER)
        Path("ca.pem").write_text(bundle * 2)
        pennon.refuses("sql", SQL, workers_flag(started), *TRUST, naming="64 KiB")


def test_bad_files(pennon, ca):
    certify("a", ca)
    listen = ("worker", "--listen", "127.0.0.1:0")
    for certificate, key, cause in (
        ("absent.pem", "a.key", "cannot read absent.pem"),
        ("a.key", "a.key", "a.key certificates PEM"),
        ("a.pem", "a.pem", "a.pem private key"),
        ("a.pem", "ca.key", "ca.key not the key a.pem"),
    ):
        files = ("--tls-cert", certificate, "--tls-key", key)
        pennon.refuses(*listen, *files, naming=cause)
    assert pennon.attempt(*listen, "--tls-cert", "a.pem").status == 2
    with workers(pennon.binary, 1) as started:
        query = ("sql", SQL, workers_flag(started).replace("http://", ""))
        pennon.refuses(*query, "--tls-ca", os.devnull, naming="certificates PEM")
