"""AWS's services that hand out credentials, imitated on loopback."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import boto3

from bench.s3.server import KEY, REGION, SECRET, Endpoint

ROLE = "arn:aws:iam::123456789012:role/reader"


def after(lifetime: timedelta) -> str:
    return (datetime.now(UTC) + lifetime).strftime("%Y-%m-%dT%H:%M:%SZ")


def signer(headers: dict[str, str]) -> str:
    """The access key that has signed a request."""
    return headers["authorization"].split("Credential=")[1].split("/")[0]


@dataclass(frozen=True)
class Call:
    path: str
    fields: dict[str, str]
    headers: dict[str, str]


class Issuer(ThreadingHTTPServer):
    """STS, single sign-on, and the roles of containers and instances.

    The S3 server makes the credentials, and so checks the signatures made with them.
    """

    def __init__(self, s3_server: Endpoint) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.sts = boto3.Session(KEY, SECRET, region_name=REGION).client(
            "sts", endpoint_url=s3_server.options["aws_endpoint"]
        )
        self.lifetime = timedelta(hours=1)
        self.refuses = False
        self.calls: list[Call] = []
        self.issued: list[dict[str, str]] = []

    def issue(self) -> dict[str, str]:
        made = self.sts.assume_role(RoleArn=ROLE, RoleSessionName="test")
        self.issued.append(made["Credentials"] | {"Expiration": after(self.lifetime)})
        return self.issued[-1]

    @property
    def keys(self) -> list[str]:
        return [credentials["AccessKeyId"] for credentials in self.issued]

    def answer(self, call: Call) -> str:
        if action := call.fields.get("Action"):
            fields = "".join(f"<{k}>{v}</{k}>" for k, v in self.issue().items())
            result = f"<Credentials>{fields}</Credentials>"
            result = f"<{action}Result>{result}</{action}Result>"
            return f"<{action}Response>{result}</{action}Response>"
        if call.path == "/token":
            return json.dumps({"accessToken": "renewed-sign-on", "expiresIn": 3600})
        if call.path.endswith(("/api/token", "/security-credentials/")):
            return "instance"
        made = self.issue()
        if call.path == "/federation/credentials":
            expiry = datetime.fromisoformat(made["Expiration"]).timestamp()
            role = {name[0].lower() + name[1:]: value for name, value in made.items()}
            role |= {"expiration": int(expiry * 1000)}
            return json.dumps({"roleCredentials": role})
        return json.dumps(made | {"Token": made["SessionToken"]})


class Handler(BaseHTTPRequestHandler):
    server: Issuer

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        fields = dict(parse_qsl(url.query) + parse_qsl(body))
        headers = {name.lower(): value for name, value in self.headers.items()}
        call = Call(url.path, fields, headers)
        self.server.calls.append(call)
        if self.server.refuses:
            error = "<Error><Code>AccessDenied</Code><Message>not you</Message></Error>"
            status, reply = 403, f"<ErrorResponse>{error}</ErrorResponse>"
        else:
            status, reply = 200, self.server.answer(call)
        self.send_response(status)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply.encode())

    do_POST = do_PUT = do_GET

    def log_message(self, *_: object) -> None:
        pass


@contextmanager
def issuing(s3_server: Endpoint) -> Iterator[Issuer]:
    with Issuer(s3_server) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()
