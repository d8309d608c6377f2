"""Copies of datasets with a scalar index, for pylance alone."""

from pathlib import Path

from bench.files import cached, clone
from bench.peers.pylance_engine import create_index


def indexed(dataset: Path, column: str) -> Path:
    def build(path: Path) -> None:
        clone(dataset, path)
        create_index(path, column)

    return cached(dataset.with_stem(f"{dataset.stem}-by-{column}"), build)
