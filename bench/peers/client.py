"""The harness's end of a peer's process."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from bench import process
from bench.config import ROOT, BenchError, Config
from bench.queries import Query
from bench.timing import Side


@dataclass(frozen=True)
class Peer:
    name: str
    child: subprocess.Popen[str]

    def send(self, **request: object) -> float:
        assert self.child.stdin
        assert self.child.stdout
        print(json.dumps(request, default=str), file=self.child.stdin, flush=True)
        reply = self.child.stdout.readline()
        if not reply:
            raise BenchError(f"the peer {self.name} failed; its error is above")
        return float(reply)

    def call(self, method: str, answer_to: Path | None = None, **args: object) -> float:
        """Have the engine run one of its methods, and return the seconds it took."""
        return self.send(method=method, args=args, answer_to=answer_to, cpu=False)

    def cpu_seconds(self, method: str, **args: object) -> float:
        """As `call`, but the time that all the process's threads spent on a core."""
        return self.send(method=method, args=args, answer_to=None, cpu=True)

    def answer(self, method: str, **args: object) -> tuple[pa.Table, float]:
        with tempfile.NamedTemporaryFile() as file:
            seconds = self.call(method, Path(file.name), **args)
            return pa.ipc.open_stream(file.read()).read_all(), seconds

    def counter(self, name: str, sql: str, *params: object) -> float:
        """Have Pennon's package run a query, and give one key of its `--stats`."""
        stats, _ = self.answer("stats", sql=sql, params=params)
        return float(stats[name][0].as_py())

    def side(self, query: Query, method: str, **args: object) -> Side:
        """Check the method's answer to a query, and give further runs of it."""
        process.progress(f"{query.name}: {self.name}")
        answer, first = self.answer(method, **args)
        query.check(f"{query.name} by {self.name}", answer)
        return Side.of(lambda: self.call(method, None, **args), first)

    def warm(self, query: Query) -> Side:
        return self.side(query, "query", sql=query.sql)


@contextmanager
def start(
    config: Config, name: str, tables: Mapping[str, Path] | None = None
) -> Iterator[Peer]:
    python = config.official_python if name == "official" else sys.executable
    if python is None:
        raise BenchError("pass --official-python, or leave `official` out of --peers")
    threads = str(config.threads)
    pools = ("LANCE_CPU_THREADS", "POLARS_MAX_THREADS", "OPENBLAS_NUM_THREADS")
    limits = dict.fromkeys(pools, threads)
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
