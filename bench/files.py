"""Folders on disk: the cache of inputs, and scratch copies of datasets."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from bench.process import progress


def cached(path: Path, build: Callable[[Path], object]) -> Path:
    """Return `path`. If it is missing, `build` makes it under another name first."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with (path.parent / f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            progress(f"generating {path}")
            staging = path.parent / f".{path.name}.partial"
            shutil.rmtree(staging, ignore_errors=True)
            staging.mkdir()
            build(staging / path.name)
            os.sync()
            (staging / path.name).rename(path)
            shutil.rmtree(staging)
    return path


def write_arrow(table: pa.Table, path: Path) -> None:
    with pa.ipc.new_file(path, table.schema) as writer:
        writer.write_table(table)


def files_under(path: Path) -> list[Path]:
    return [path] if path.is_file() else [p for p in path.rglob("*") if p.is_file()]


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in files_under(path))


def fill_page_cache(*paths: Path) -> None:
    buffer = bytearray(1 << 20)
    for path in paths:
        for file in files_under(path):
            with file.open("rb") as reader:
                while reader.readinto(buffer):
                    pass


def clone(source: Path, target: Path) -> None:
    """Copy a dataset. Lance files never change, so they are linked instead."""

    def place(old: str, new: str) -> None:
        if old.endswith((".lance", ".manifest", ".txn")):
            os.link(old, new)
        else:
            shutil.copy2(old, new)

    shutil.copytree(source, target, copy_function=place)


@contextmanager
def scratch(data: Path, copy_of: Path | None = None) -> Iterator[Path]:
    """A path for a throwaway dataset, on the same disk as the inputs."""
    with tempfile.TemporaryDirectory(prefix=".scratch-", dir=data) as folder:
        path = Path(folder) / "table.lance"
        if copy_of is not None:
            clone(copy_of, path)
        yield path
