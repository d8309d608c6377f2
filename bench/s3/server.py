"""MinIO on loopback, with static keys."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

from pyarrow import fs

KEY = "test-key"
SECRET = "test-secret"
REGION = "us-east-1"
START_SECONDS = 120


@dataclass(frozen=True)
class Endpoint:
    port: int

    @property
    def options(self) -> dict[str, str]:
        """Storage options, as both Pennon and pylance take them."""
        return {
            "aws_endpoint": f"http://127.0.0.1:{self.port}",
            "aws_region": REGION,
            "aws_access_key_id": KEY,
            "aws_secret_access_key": SECRET,
            "aws_allow_http": "true",
        }

    def flags(self, **changes: str) -> list[str]:
        options = self.options | changes
        return [f"--storage-option={key}={value}" for key, value in options.items()]

    def files(self) -> fs.S3FileSystem:
        return fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region=REGION,
            endpoint_override=self.options["aws_endpoint"],
            allow_bucket_creation=True,
            allow_delayed_open=True,
        )

    def upload(self, folder: Path, path: str) -> str:
        """Copy a folder to BUCKET/PREFIX, and return its URL."""
        files = self.files()
        files.create_dir(path.split("/")[0])

        def copy(file: Path) -> None:
            with files.open_output_stream(f"{path}/{file.relative_to(folder)}") as out:
                out.write(file.read_bytes())

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(copy, filter(Path.is_file, folder.rglob("*"))))
        return f"s3://{path}"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_ready(port: int) -> bool:
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    with suppress(OSError):
        connection.request("GET", "/minio/health/cluster")
        with connection.getresponse() as reply:
            connection.close()
            return reply.status == 200
    return False


@contextmanager
def minio(binary: Path, parent: Path) -> Iterator[Endpoint]:
    """An empty server, whose files are under `parent` for as long as it runs."""
    port = free_port()
    settings = {
        "MINIO_ROOT_USER": KEY,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        # Otherwise a small machine refuses a burst of requests that S3 would serve.
        "MINIO_API_REQUESTS_MAX": "1000",
    }
    with tempfile.TemporaryDirectory(prefix=".scratch-", dir=parent) as folder:
        command = [str(binary), "server", f"{folder}/data", "--quiet"]
        command += ["--address", f"127.0.0.1:{port}", "--certs-dir", f"{folder}/certs"]
        log = Path(folder, "log")
        with (
            log.open("wb") as out,
            subprocess.Popen(
                command, env=os.environ | settings, stdout=out, stderr=out
            ) as server,
        ):
            try:
                deadline = time.monotonic() + START_SECONDS
                while not is_ready(port):
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise OSError(f"MinIO did not start:\n{log.read_text()}")
                    time.sleep(0.05)
                yield Endpoint(port)
            finally:
                server.kill()
