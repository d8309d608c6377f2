"""One `pennon` command under a memory limit, with a temporary folder of its own."""

from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from bench.config import Config
from bench.pennon import Pennon
from bench.process import CommandError, Finished
from bench.queries import Query


@dataclass
class Trial:
    config: Config
    limit_bytes: int
    temporary: Path
    measured: Finished | None = None
    """The limited command, once it has ended in any way."""

    @property
    def unlimited(self) -> Pennon:
        """For setting up the measured command, and for reading its writes back."""
        return Pennon.of(self.config)

    def run(self, command: str, *arguments: str | Path) -> bytes:
        """Measure a command, and give its output."""
        flags = ("--memory-limit", str(self.limit_bytes))
        env = {"TMPDIR": str(self.temporary)}
        limited = replace(self.unlimited, flags=flags, env=env)
        try:
            self.measured = limited.run(command, *arguments, memory=True)
        except CommandError as error:
            self.measured = error.done
            raise
        return self.measured.stdout

    def sql(self, dataset: Path, sql: str, *flags: str | Path) -> bytes:
        """Measure statements on a table `t`."""
        return self.run("sql", "-t", f"t={dataset}", *flags, sql)

    def query(self, dataset: Path, query: Query) -> None:
        """Measure a query, and check its answer."""
        stream = self.sql(dataset, query.sql, "--format", "arrow")
        query.check(f"{query.name} by Pennon", pa.ipc.open_stream(stream).read_all())
