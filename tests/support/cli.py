"""Running the `pennon` binary."""

import json
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

HANG = 120  # Seconds after which a wait counts as a hang. No test measures time.
SWITCHES = (
    "fast_decode",
    "pruning",
    "dynamic_filters",
    "late_materialization",
    "limit_pushdown",
    "fused_aggregate",
    "indices",
    "struct_fields",
    "flatten",
    "buckets",
    "join_spill",
    "range_join",
    "deep_pages",
    "shared_plans",
    "rollup",
    "string_codes",
    "eager_aggregate",
    "plan_reuse",
)
ALL_OFF = "".join(f"SET pennon.{switch} = false; " for switch in SWITCHES)

Argument = str | int | Path
Process = subprocess.Popen[bytes]
Stats = dict[str, float]


@dataclass(frozen=True)
class Outcome:
    status: int
    output: bytes
    errors: str

    @property
    def text(self) -> str:
        return self.output.decode()

    @property
    def table(self) -> pa.Table:
        return pa.ipc.open_stream(self.output).read_all()

    @property
    def stats(self) -> list[Stats]:
        """What `--stats` printed, one entry a statement."""
        return [json.loads(line) for line in self.errors.splitlines()]


def finish(process: Process, stdin: bytes = b"") -> Outcome:
    output, errors = process.communicate(stdin, HANG)
    outcome = Outcome(process.returncode, output, errors.decode(errors="replace"))
    # The binary reports a panic that it catches as an internal error.
    assert not re.search("(?i)panic|internal error", outcome.errors), outcome.errors
    return outcome


def succeed(process: Process, stdin: bytes = b"") -> Outcome:
    outcome = finish(process, stdin)
    assert outcome.status == 0, outcome.errors
    return outcome


def wait_until(condition: Callable[[], object], pause: float = 0.001) -> None:
    deadline = time.monotonic() + HANG
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)


@dataclass(frozen=True)
class Pennon:
    binary: Path
    launcher: Sequence[str] = ()

    def after(self, shell_commands: str) -> "Pennon":
        """The same binary, in a process that these commands have prepared."""
        return Pennon(self.binary, ("sh", "-c", f'{shell_commands}; exec "$@"', "sh"))

    @contextmanager
    def start(self, *arguments: Argument) -> Iterator[Process]:
        command = [*self.launcher, str(self.binary), *map(str, arguments)]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    def attempt(self, *arguments: Argument, stdin: bytes = b"") -> Outcome:
        with self.start(*arguments) as process:
            return finish(process, stdin)

    def run(self, *arguments: Argument, stdin: bytes = b"") -> Outcome:
        outcome = self.attempt(*arguments, stdin=stdin)
        assert outcome.status == 0, f"{arguments}: {outcome.errors}"
        return outcome

    def refuses(self, *arguments: Argument, naming: str = "") -> None:
        """Expects exit status 1, and a message that holds every word of `naming`."""
        outcome = self.attempt(*arguments)
        assert outcome.status == 1, f"{arguments}: {outcome.errors}"
        assert outcome.errors.strip()
        for word in naming.lower().split():
            assert word in outcome.errors.lower()

    def query(self, sql: str, *options: Argument) -> pa.Table:
        return self.run("sql", sql, "--format", "arrow", *options).table

    def measure(self, sql: str, *options: Argument) -> tuple[pa.Table, Stats]:
        outcome = self.run("sql", sql, "--format", "arrow", "--stats", *options)
        return outcome.table, outcome.stats[-1]

    def read(self, path: str) -> pa.Table:
        return self.query(f"SELECT * FROM '{path}'")

    def change(self, sql: str, *options: Argument) -> int:
        """Runs a statement that writes, and returns the count that it reports."""
        (row,) = self.query(sql, *options).to_pylist()
        return int(row["count"])

    def info(self, path: str) -> Any:
        return json.loads(self.run("info", path, "--json").text)
