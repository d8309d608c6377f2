"""Fresh tiers over the keyed table."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.config import Config
from bench.files import cached, clone, scratch
from bench.inputs.keyed import Keyed, Write
from bench.peers import client
from bench.pennon import Pennon

NO_FLUSH = {"max_memtable_rows": 1_000_000, "max_memtable_batches": 100_000}
"""Limits that keep pylance's writer from flushing before it is closed."""


@dataclass(frozen=True)
class Tier:
    title: str
    by_pennon: bool = False
    string_keys: bool = False
    log_tail: bool = False

    def keyed(self, config: Config) -> Keyed:
        return Keyed(config, self.string_keys)

    def writes(self, config: Config) -> list[Write]:
        keyed = self.keyed(config)
        return keyed.generations() + ([keyed.single_rows()] if self.log_tail else [])

    def starting_point(self, config: Config) -> Path:
        """All that can be kept between runs. What Pennon writes is written anew."""
        keyed = self.keyed(config)
        if self.by_pennon:
            return keyed.base()
        return with_log_tail(keyed) if self.log_tail else with_generations(keyed)

    @contextmanager
    def copy(self, config: Config) -> Iterator[Path]:
        with scratch(config.data, self.starting_point(config)) as dataset:
            if self.by_pennon:
                pennon = Pennon.of(config)
                for write in self.writes(config):
                    source = self.keyed(config).source(write)
                    pennon.run("upsert", source, dataset, "--no-maintenance")
                    pennon.run("flush", dataset)
            yield dataset


TIERS = {
    "pylance": Tier("written by pylance"),
    "pennon": Tier("written by Pennon", by_pennon=True),
    "strings": Tier("with shuffled string keys", string_keys=True),
    "log": Tier("with unflushed log entries", log_tail=True),
}


def with_generations(keyed: Keyed) -> Path:
    def build(path: Path) -> None:
        clone(keyed.base(), path)
        with client.start(keyed.config, "pylance") as peer:
            for write in keyed.generations():
                peer.call("open_writer", None, dataset=path, **NO_FLUSH)
                source, rows = keyed.source(write), len(write.numbers)
                peer.call("put", source=source, batch_rows=rows)
                peer.call("close_writer")

    return cached(keyed.folder / "generations.lance", build)


def with_log_tail(keyed: Keyed) -> Path:
    def build(path: Path) -> None:
        clone(with_generations(keyed), path)
        # The process ends with its writer open, so every entry stays in the log.
        with client.start(keyed.config, "pylance") as peer:
            peer.call("open_writer", None, dataset=path, **NO_FLUSH)
            peer.call("put", source=keyed.source(keyed.single_rows()), batch_rows=1)

    return cached(keyed.folder / "log-tail.lance", build)
