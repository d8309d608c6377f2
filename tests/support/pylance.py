"""pylance as a peer. One Python can't hold two releases, so one runs in a child."""

import os
import pickle
import shutil
import subprocess
import sys
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa


class Pylance:
    def release(self) -> str:
        return str(self.call("release"))

    def write(self, table: pa.Table, path: str, **options: Any) -> None:
        self.call("write", table, path, **options)

    def read(self, path: str, **options: Any) -> pa.Table:
        """Validates the dataset, and scans it."""
        return self.call("read", path, **options)

    def apply(self, path: str, method: str, *arguments: Any, **options: Any) -> None:
        """Calls a method of `LanceDataset`."""
        self.call("apply", path, method, *arguments, **options)

    def call(self, action: str, *arguments: Any, **options: Any) -> Any:
        return getattr(Actions, action)(*arguments, **options)


class RemotePylance(Pylance):
    def __init__(self, python: Path) -> None:
        self.child = subprocess.Popen(
            [python, "-m", __name__],
            cwd=Path(__file__).parents[1],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def call(self, action: str, *arguments: Any, **options: Any) -> Any:
        requests, replies = self.child.stdin, self.child.stdout
        assert requests and replies
        pickle.dump((Path.cwd(), action, arguments, options), requests)
        requests.flush()
        result, error = pickle.load(replies)
        assert error is None, error
        return result

    def close(self) -> None:
        self.child.communicate()


class Actions:
    @staticmethod
    def release() -> str:
        return str(lance.__version__)

    @staticmethod
    def write(table: pa.Table, path: str, **options: Any) -> None:
        lance.write_dataset(table, path, **options)

    @staticmethod
    def read(path: str, **options: Any) -> pa.Table:
        dataset = lance.dataset(path)
        dataset.validate()  # type: ignore[no-untyped-call]
        return dataset.to_table(**options)

    @staticmethod
    def apply(path: str, method: str, *arguments: Any, **options: Any) -> None:
        getattr(lance.dataset(path), method)(*arguments, **options)

    @staticmethod
    def put_in_mem_wal(path: str, table: pa.Table, unflushed_copy: str) -> None:
        """Closing the writer flushes its log, so a copy keeps the state before."""
        dataset = lance.dataset(path)
        with dataset.mem_wal_writer(str(uuid.uuid4()), durable_write=True) as writer:
            writer.put(table)
            shutil.copytree(path, unflushed_copy)


def answer(action: str, arguments: Any, options: Any) -> tuple[Any, str | None]:
    try:
        return Pylance().call(action, *arguments, **options), None
    except Exception as error:
        return None, f"pylance {lance.__version__}: {error!r}"


def serve() -> None:
    with suppress(EOFError):
        while True:
            folder, *request = pickle.load(sys.stdin.buffer)
            os.chdir(folder)
            pickle.dump(answer(*request), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
