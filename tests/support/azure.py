"""Azurite, Microsoft's emulator of Azure Blob Storage, on loopback with a static key."""

import hmac
import os
import re
import subprocess
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from email.utils import formatdate
from http.client import HTTPConnection
from pathlib import Path

ACCOUNT = "tests"
KEY = b64encode(b"test-secret").decode()


@dataclass(frozen=True)
class Azurite:
    port: int

    @property
    def options(self) -> dict[str, str]:
        """Storage options, as both Pennon and pylance take them."""
        return {
            "azure_storage_endpoint": f"http://127.0.0.1:{self.port}/{ACCOUNT}",
            "azure_storage_account_name": ACCOUNT,
            "azure_storage_account_key": KEY,
            "azure_allow_http": "true",
        }

    def flags(self, **changes: str) -> list[str]:
        options = self.options | changes
        return [f"--storage-option={key}={value}" for key, value in options.items()]

    def create_container(self, name: str) -> None:
        path = f"/{ACCOUNT}/{name}"
        headers = {"x-ms-date": formatdate(usegmt=True), "x-ms-version": "2023-11-03"}
        # A signature covers eleven standard headers, which are all empty here.
        signed = ["PUT", *[""] * 11, *(f"{k}:{v}" for k, v in headers.items())]
        signed += [f"/{ACCOUNT}{path}", "restype:container"]
        digest = hmac.digest(b64decode(KEY), "\n".join(signed).encode(), "sha256")
        headers["Authorization"] = f"SharedKey {ACCOUNT}:{b64encode(digest).decode()}"
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("PUT", f"{path}?restype=container", headers=headers)
            assert connection.getresponse().status == 201


@contextmanager
def azurite(binary: Path, folder: Path) -> Iterator[Azurite]:
    command = [binary, "--blobHost", "127.0.0.1", "--blobPort", "0", "--silent"]
    command += ["--inMemoryPersistence", "--disableTelemetry"]
    settings = os.environ | {"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"}
    with subprocess.Popen(
        command, cwd=folder, env=settings, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            listens = (re.search(r"listens on .*:(\d+)", at) for at in server.stdout)
            found = next(filter(None, listens), None)
            assert found, "Azurite did not start"
            yield Azurite(int(found[1]))
        finally:
            server.kill()
