"""Child processes: their cores, wall time and peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.config import BenchError


@dataclass(frozen=True)
class Finished:
    seconds: float
    stdout: bytes
    stderr: str
    peak_bytes: int


class CommandError(BenchError):
    """A command that exited with an error, or that a signal ended."""

    def __init__(self, command: Sequence[str | Path], status: int, done: Finished):
        shown = " ".join(map(str, command))[:400]
        super().__init__(f"`{shown}` exited with {status}:\n{done.stderr}")
        self.status = status
        self.done = done

    @property
    def summary(self) -> str:
        """The status and the message, on one line."""
        lines = self.done.stderr.splitlines()
        message = " ".join(line.strip() for line in lines if not line.startswith("{"))
        return f"exited with {self.status}: {message}"


def progress(message: str) -> None:
    print(f"[{time.strftime('%H:%M:%S')}] {message}", file=sys.stderr, flush=True)


def cores() -> int:
    return len(os.sched_getaffinity(0))


@contextmanager
def pinned(threads: int) -> Iterator[None]:
    """Confine children started in this block to `threads` cores.

    Some engines have pools that no setting sizes. This holds all to one budget.
    """
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:threads])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def watch_memory(child: subprocess.Popen[bytes]) -> int:
    """Sample `RssAnon`, which leaves out mapped files, until the child exits."""
    status = Path(f"/proc/{child.pid}/status")
    peak = 0
    while child.poll() is None:
        for line in status.read_text().splitlines():
            if line.startswith("RssAnon:"):
                peak = max(peak, int(line.split()[1]) * 1024)
        time.sleep(0.001)
    return peak


def run(
    command: Sequence[str | Path],
    threads: int,
    memory: bool = False,
    env: Mapping[str, str] | None = None,
) -> Finished:
    """Run a command to its end. Sampling memory takes CPU, so don't time such a run."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        with pinned(threads):
            start = time.perf_counter()
            child = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env={**os.environ, **(env or {})},
            )
        with child:
            peak = watch_memory(child) if memory else 0
            child.wait()
        seconds = time.perf_counter() - start
        out.seek(0)
        err.seek(0)
        done = Finished(seconds, out.read(), err.read().decode(errors="replace"), peak)
    if child.returncode != 0:
        raise CommandError(command, child.returncode, done)
    return done
