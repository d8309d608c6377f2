"""Driving the `pennon` command."""

import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa

from bench import process
from bench.config import BenchError, Config
from bench.queries import Query
from bench.timing import Side

Stats = dict[str, float]
Tables = Mapping[str, Path | str]


def derived_folder(dataset: Path) -> Path:
    return dataset / "_pennon"


def forget(dataset: Path) -> None:
    """Put a dataset back as it was before `pennon analyze`."""
    if derived_folder(dataset).exists():
        shutil.rmtree(derived_folder(dataset))


def stats_of(done: process.Finished, statements: int) -> list[Stats]:
    lines = done.stderr.splitlines()
    stats = [json.loads(line) for line in lines if line.startswith("{")]
    if len(stats) != statements:
        raise BenchError(f"expected {statements} lines of --stats:\n{done.stderr}")
    return stats


@dataclass(frozen=True)
class Pennon:
    binary: Path
    threads: int
    flags: Sequence[str] = ()
    env: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def of(config: Config) -> "Pennon":
        return Pennon(config.pennon, config.threads)

    def run(
        self, command: str, *arguments: str | Path, memory: bool = False
    ) -> process.Finished:
        flags = ("--threads", str(self.threads), *self.flags)
        line = (self.binary, command, *flags, *arguments)
        return process.run(line, self.threads, memory, self.env)

    def analyze_anew(self, dataset: Path) -> None:
        """Replace any statistics that another build left."""
        forget(dataset)
        self.run("analyze", dataset)

    def write(self, command: str, *arguments: str | Path) -> Stats:
        return stats_of(self.run(command, "--stats", *arguments), 1)[0]

    def sql(
        self,
        tables: Tables,
        statements: Sequence[str],
        output: str = "csv",
        memory: bool = False,
    ) -> process.Finished:
        names = [part for n, path in tables.items() for part in ("-t", f"{n}={path}")]
        text = ";\n".join(statements)
        return self.run(
            "sql", "--stats", "--format", output, *names, text, memory=memory
        )

    def answer(self, tables: Tables, sql: str) -> tuple[pa.Table, Stats]:
        """The result and the counters of one statement in a fresh process."""
        done = self.sql(tables, [sql], "arrow")
        return pa.ipc.open_stream(done.stdout).read_all(), stats_of(done, 1)[0]

    def checked(self, tables: Tables, query: Query) -> Stats:
        answer, stats = self.answer(tables, query.sql)
        query.check(f"{query.name} by Pennon", answer)
        return stats

    def series(self, tables: Tables, query: Query, runs: int) -> list[float]:
        done = self.sql(tables, [query.sql] * (1 + runs))
        return [stats["seconds"] for stats in stats_of(done, 1 + runs)[1:]]

    def warm(self, tables: Tables, query: Query) -> Side:
        """Check the answer, and give runs in a process that has warmed up."""
        first = self.checked(tables, query)["seconds"]
        return Side(first, partial(self.series, tables, query))

    def fresh(self, tables: Tables, query: Query) -> Side:
        """Check the answer, and give runs of a whole process, start-up included."""
        self.checked(tables, query)
        return Side.of(lambda: self.sql(tables, [query.sql]).seconds)
