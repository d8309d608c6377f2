"""Certificates, and a relay that shows what crosses the network."""

import socket
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

LOOPBACK = x509.IPAddress(ip_address("127.0.0.1"))


@dataclass(frozen=True)
class Identity:
    name: x509.Name
    key: ec.EllipticCurvePrivateKey
    file: Path

    @property
    def key_file(self) -> Path:
        return self.file.with_suffix(".key")

    @property
    def flags(self) -> tuple[str | Path, ...]:
        return ("--tls-cert", self.file, "--tls-key", self.key_file)


def certify(
    name: str,
    signer: Identity | None = None,
    host: x509.GeneralName = LOOPBACK,
    days_left: int = 1,
) -> Identity:
    """Writes NAME.pem and NAME.key. Without a signer, it is an authority."""
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    made = Identity(
        subject, ec.generate_private_key(ec.SECP256R1()), Path(f"{name}.pem")
    )
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name((signer or made).name)
        .public_key(made.key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=7))
        .not_valid_after(now + timedelta(days=days_left))
        .add_extension(x509.BasicConstraints(signer is None, None), critical=True)
        .add_extension(x509.SubjectAlternativeName([host]), critical=False)
        .sign((signer or made).key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    made.file.write_bytes(certificate.public_bytes(pem))
    form = serialization.PrivateFormat.PKCS8
    made.key_file.write_bytes(
        made.key.private_bytes(pem, form, serialization.NoEncryption())
    )
    return made


class Relay(socketserver.ThreadingTCPServer):
    """Passes its first connection to one worker, and all later ones to another."""

    daemon_threads = True

    def __init__(self, first: str, later: str) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.ports = [int(url.rsplit(":", 1)[1]) for url in (first, later)]
        self.sent: list[bytearray] = []
        """What the caller of each connection has sent."""


class Connection(socketserver.BaseRequestHandler):
    server: Relay

    def handle(self) -> None:
        port = self.server.ports[bool(self.server.sent)]
        self.server.sent.append(sent := bytearray())
        with socket.create_connection(("127.0.0.1", port)) as worker:
            replies = (worker, self.request, bytearray())
            threading.Thread(target=copy, args=replies, daemon=True).start()
            copy(self.request, worker, sent)


def copy(source: socket.socket, sink: socket.socket, record: bytearray) -> None:
    with suppress(OSError):
        while block := source.recv(1 << 16):
            record += block
            sink.sendall(block)
        sink.shutdown(socket.SHUT_WR)


@contextmanager
def relay(first: str, later: str) -> Iterator[Relay]:
    with Relay(first, later) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()
