"""An HTTP proxy that delays requests, breaks some on demand, and records them all."""

import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from io import BufferedIOBase
from urllib.parse import unquote

from bench.s3.server import Endpoint

BLOCK = 256 << 10


class Fault(Enum):
    DROP = auto()
    """The connection closes before the server sees the request."""
    LOSE_REPLY = auto()
    """It closes after the server has done the work."""
    CUT = auto()
    """It closes halfway through the reply's body."""
    IGNORE_CONDITION = auto()
    """A put that the server refuses for its condition is reported as done."""


@dataclass(frozen=True)
class Refusal:
    """An error that the proxy gives in the server's place."""

    status: int
    code: str
    message: str = ""

    def reply(self, method: str) -> bytes:
        body = (
            f"<Error><Code>{self.code}</Code><Message>{self.message}</Message></Error>"
        )
        head = f"HTTP/1.1 {self.status} Error\r\nContent-Length: {len(body)}\r\n\r\n"
        return (head if method == "HEAD" else head + body).encode()


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    started: float
    ended: float = float("inf")
    status: int = 0
    received: int = 0
    """Bytes in the reply's body."""


Rule = Callable[[Request], Fault | Refusal | None]


def read_head(stream: BufferedIOBase) -> tuple[bytes, list[str], dict[str, str]]:
    """The head as it came, the words of its first line, and its headers."""
    lines = []
    while (line := stream.readline()) != b"\r\n":
        if not line:
            raise ConnectionError
        lines.append(line)
    pairs = (line.decode().split(":", 1) for line in lines[1:])
    headers = {name.lower(): value.strip() for name, value in pairs}
    return b"".join(lines) + b"\r\n", lines[0].decode().split(), headers


def read_body(stream: BufferedIOBase, headers: dict[str, str]) -> Iterator[bytes]:
    if headers.get("transfer-encoding") == "chunked":
        while True:
            line = stream.readline()
            size = int(line.split(b";")[0], 16)
            yield line + stream.read(size + 2)
            if not size:
                return
    left = int(headers.get("content-length", 0))
    while left:
        block = stream.read1(min(left, BLOCK))
        if not block:
            raise ConnectionError
        left -= len(block)
        yield block


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, behind: Endpoint, delay: float) -> None:
        super().__init__(("127.0.0.1", 0), Connection)
        self.behind = behind
        self.endpoint = Endpoint(self.server_address[1])
        self.delay = delay
        self.rule: Rule = lambda _: None
        self.requests: list[Request] = []
        self.pace: Callable[[Request], None] = lambda _: None
        """Called before each block of a reply's body, which it may hold up."""

    def take_requests(self) -> list[Request]:
        taken, self.requests = self.requests, []
        return taken


class Connection(socketserver.StreamRequestHandler):
    server: Proxy
    disable_nagle_algorithm = True

    def handle(self) -> None:
        address = ("127.0.0.1", self.server.behind.port)
        with (
            suppress(OSError),
            socket.create_connection(address) as upstream,
            upstream.makefile("rb") as replies,
        ):
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while self.relay(upstream, replies):
                pass

    def relay(self, upstream: socket.socket, replies: BufferedIOBase) -> bool:
        """Pass on one request, and say whether the connection stays open."""
        head, (method, path, _), headers = read_head(self.rfile)
        request = Request(method, unquote(path), headers, time.monotonic())
        body = b"".join(read_body(self.rfile, headers))
        self.server.requests.append(request)
        time.sleep(self.server.delay)
        fault = self.server.rule(request)
        if isinstance(fault, Refusal):
            self.connection.sendall(fault.reply(method))
        if isinstance(fault, Refusal) or fault is Fault.DROP:
            return fault is not Fault.DROP
        upstream.sendall(head + body)
        head, (_, status, *_), headers = read_head(replies)
        request.status, request.ended = int(status), time.monotonic()
        blocks = read_body(replies, {} if method == "HEAD" else headers)
        if fault is Fault.LOSE_REPLY:
            return False
        if fault is Fault.CUT:
            body = b"".join(blocks)
            self.connection.sendall(head + body[: len(body) // 2])
            return False
        if fault is Fault.IGNORE_CONDITION and request.status == 412:
            self.connection.sendall(
                b'HTTP/1.1 200 OK\r\nETag: "0"\r\nContent-Length: 0\r\n\r\n'
            )
            return False
        self.connection.sendall(head)
        for block in blocks:
            self.server.pace(request)
            request.received += len(block)
            self.connection.sendall(block)
        return headers.get("connection") != "close"


@contextmanager
def proxy(behind: Endpoint, delay: float = 0) -> Iterator[Proxy]:
    with Proxy(behind, delay) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()
