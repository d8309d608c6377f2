"""The keyed table of the merge and fresh-tier workloads, and the writes made to it."""

from dataclasses import dataclass
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from bench.config import Config
from bench.files import cached, write_arrow

Numbers = NDArray[np.int64]

GENERATIONS = 18
KEY_METADATA = {"lance-schema:unenforced-primary-key": "true"}
SCATTER = 0x9E3779B97F4A7C15
"""Odd, so multiplying by it shuffles the 64-bit numbers and can be undone."""


@dataclass(frozen=True)
class Write:
    """Rows by key number. Their other columns follow from `v`."""

    name: str
    numbers: Numbers
    v: Numbers

    @staticmethod
    def of(name: str, numbers: Numbers) -> "Write":
        random = np.random.default_rng([0, *name.encode()])
        return Write(name, numbers, random.integers(0, 1_000_000, len(numbers)))

    @staticmethod
    def drawn(name: str, count: int, among: int) -> "Write":
        random = np.random.default_rng([1, *name.encode()])
        return Write.of(name, random.choice(among, count, replace=False))


@dataclass(frozen=True)
class Keyed:
    config: Config
    string_keys: bool = False

    @property
    def rows(self) -> int:
        return self.config.scaled(10_000_000)

    @property
    def key_space(self) -> int:
        return self.config.scaled(11_000_000)

    @property
    def folder(self) -> Path:
        kind = "string" if self.string_keys else "integer"
        return self.config.data / f"keyed-{kind}-{self.rows}"

    def keys(self, numbers: Numbers) -> pa.Array:
        if not self.string_keys:
            return pa.array(numbers)
        scattered = (numbers.astype(np.uint64) * np.uint64(SCATTER)).astype(">u8")
        digits = np.frombuffer(scattered.tobytes().hex().encode(), "S16")
        return pa.array(digits, pa.string())

    def numbers(self, keys: pa.ChunkedArray) -> Numbers:
        """The inverse of `keys`."""
        values = keys.to_pylist()
        if self.string_keys:
            values = [int(key, 16) * pow(SCATTER, -1, 2**64) % 2**64 for key in values]
        return np.array(values, np.int64)

    def table(self, numbers: Numbers, v: Numbers) -> pa.Table:
        keys = self.keys(numbers)
        key = pa.field("id", keys.type, nullable=False, metadata=KEY_METADATA)
        others = [("v", pa.int64()), ("x", pa.float64()), ("s", pa.string())]
        s = pc.binary_join_element_wise("value", pa.array(v).cast(pa.string()), "-")
        return pa.table([keys, v, v / 7, s], schema=pa.schema([key, *others]))

    def base_write(self) -> Write:
        return Write.of("base", np.arange(self.rows))

    def generations(self) -> list[Write]:
        count = self.config.scaled(50_000)
        names = (f"generation-{n}" for n in range(1, GENERATIONS + 1))
        return [Write.drawn(name, count, self.key_space) for name in names]

    def single_rows(self) -> Write:
        return Write.drawn("single-rows", self.config.scaled(10_000), self.key_space)

    def base(self) -> Path:
        """The base table, written by pylance with its defaults."""

        def build(path: Path) -> None:
            write = self.base_write()
            lance.write_dataset(self.table(write.numbers, write.v), path)

        return cached(self.folder / "base.lance", build)

    def source(self, write: Write) -> Path:
        """A write as an Arrow file."""

        def build(path: Path) -> None:
            write_arrow(self.table(write.numbers, write.v), path)

        return cached(self.folder / f"{write.name}.arrow", build)
