"""`pennon worker` processes on loopback."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.config import BenchError


@dataclass(frozen=True)
class Worker:
    process: subprocess.Popen[bytes]
    url: str


@contextmanager
def workers(binary: Path, count: int, *flags: str | Path) -> Iterator[list[Worker]]:
    command = [binary, "worker", "--listen", "127.0.0.1:0", *flags]
    with ExitStack() as stack:
        started = []
        for _ in range(count):
            process = subprocess.Popen(command, stdout=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.kill)
            words = process.stdout.readline().split() if process.stdout else []
            if not words:
                raise BenchError("a worker did not start")
            started.append(Worker(process, words[-1].decode()))
        yield started


def workers_flag(started: list[Worker]) -> str:
    return "--workers=" + ",".join(worker.url for worker in started)
