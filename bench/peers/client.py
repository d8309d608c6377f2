"""The harness's end of a peer's process."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import pyarrow as pa

from bench import process, timing
from bench.config import ROOT, BenchError, Config
from bench.queries import Query


@dataclass(frozen=True)
class Peer:
    name: str
    child: subprocess.Popen[str]

    def call(self, method: str, answer_to: Path | None = None, **args: object) -> float:
        """Have the engine run one of its methods, and return the seconds it took."""
        assert self.child.stdin
        assert self.child.stdout
        request = {"method": method, "answer_to": answer_to, "args": args}
        print(json.dumps(request, default=str), file=self.child.stdin, flush=True)
        reply = self.child.stdout.readline()
        if not reply:
            raise BenchError(f"the peer {self.name} failed; its error is above")
        return float(reply)

    def answer(self, method: str, **args: object) -> tuple[pa.Table, float]:
        with tempfile.NamedTemporaryFile() as file:
            seconds = self.call(method, Path(file.name), **args)
            return pa.ipc.open_stream(file.read()).read_all(), seconds

    def warm(self, query: Query, method: str, **args: object) -> float:
        """Check the method's answer to a query, then time it."""
        process.progress(f"{query.name}: {self.name}")
        answer, first = self.answer(method, **args)
        query.check(f"{query.name} by {self.name}", answer)
        return timing.measure(lambda: self.call(method, None, **args), first)

    def turn(self, query: Query) -> Callable[[], float]:
        """Check the answer to a query, and give one round of `timing.in_turns`."""
        process.progress(f"{query.name}: {self.name}")
        answer, first = self.answer("query", sql=query.sql)
        query.check(f"{query.name} by {self.name}", answer)
        runs = range(timing.runs_a_turn(first))
        return lambda: median(self.call("query", sql=query.sql) for _ in runs)


@contextmanager
def start(
    config: Config, name: str, tables: Mapping[str, Path] | None = None
) -> Iterator[Peer]:
    python = config.official_python if name == "official" else sys.executable
    if python is None:
        raise BenchError("pass --official-python, or leave `official` out of --peers")
    threads = str(config.threads)
    limits = {"LANCE_CPU_THREADS": threads, "POLARS_MAX_THREADS": threads}
    paths = json.dumps(tables or {}, default=str)
    ours = {"PENNON_DUCKDB": str(config.extension), "PYTHONPATH": str(config.package)}
    with process.pinned(config.threads):
        child = subprocess.Popen(
            [python, "-m", "bench.peers.worker", name, threads, paths],
            cwd=ROOT,
            env=os.environ | limits | ours,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
    with child:
        try:
            assert child.stdout
            if not child.stdout.readline():
                raise BenchError(f"the peer {name} did not start; its error is above")
            yield Peer(name, child)
        finally:
            child.kill()
