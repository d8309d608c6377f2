"""Where a run's datasets lie, and how a command is held at a storage call there."""

import fcntl
import itertools
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol
from uuid import uuid4

from bench.s3.proxy import Fault, Request, proxy
from bench.s3.server import Endpoint
from support.cli import HANG, Pennon, Process, wait_until

DAY = 24 * 3600


@dataclass(frozen=True)
class Call:
    """A storage call, by its place among all of a command's, or among its writes."""

    number: int
    writes_only: bool


@dataclass(frozen=True)
class Held:
    process: Process
    was_reached: bool
    """If not, the command made fewer calls, and has ended."""
    release: Callable[[], None]


class Storage(Protocol):
    folder: str
    options: dict[str, str]

    def uncached(self, path: str) -> str:
        """A name under which this process has not read the dataset, if there is one."""

    def age_files(self) -> None:
        """Makes the base tables' files over a week old, if that can be done."""

    def hold(
        self, command: list[str], stdin: bytes, call: Call
    ) -> AbstractContextManager[Held]: ...


def compile_library(folder: Path) -> Path:
    library = folder / "hold.so"
    source = Path(__file__).with_name("hold.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return library


@contextmanager
def start(
    pennon: Pennon, command: list[str], stdin: bytes, **variables: object
) -> Iterator[Process]:
    launcher = ["env", *(f"{name}={value}" for name, value in variables.items())]
    # One thread makes its calls in the same order every time.
    with replace(pennon, launcher=launcher).start(*command, "--threads", 1) as process:
        assert process.stdin
        process.stdin.write(stdin)
        process.stdin.close()
        process.stdin = None
        yield process


def is_locked(path: Path) -> bool:
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


class Disk:
    def __init__(self, pennon: Pennon, library: Path, scratch: Path) -> None:
        self.pennon = pennon
        self.library = library
        self.folder = str(scratch.resolve() / "datasets")
        self.options: dict[str, str] = {}

    def uncached(self, path: str) -> str:
        link = Path(self.folder).with_name(uuid4().hex)
        link.symlink_to(self.folder)
        return path.replace(self.folder, str(link))

    def age_files(self) -> None:
        then = time.time() - 8 * DAY
        for file in Path(self.folder).rglob("*"):
            parts = file.relative_to(self.folder).parts
            is_in_tier = any(part.endswith("_mem_wal") for part in parts)
            if {"data", "_deletions", "_indices"} & set(parts) and not is_in_tier:
                os.utime(file, (then, then))

    @contextmanager
    def hold(self, command: list[str], stdin: bytes, call: Call) -> Iterator[Held]:
        with start(
            self.pennon,
            command,
            stdin,
            LD_PRELOAD=self.library,
            HOLD_FOLDER=self.folder,
            HOLD_CALL=call.number,
            HOLD_WRITES=int(call.writes_only),
        ) as process:

            def event() -> os.waitid_result | None:
                events = os.WSTOPPED | os.WEXITED | os.WNOHANG | os.WNOWAIT
                return os.waitid(os.P_PID, process.pid, events)

            wait_until(event)
            is_stopped = (found := event()) and found.si_code == os.CLD_STOPPED
            self.break_locks()
            yield Held(
                process, bool(is_stopped), lambda: process.send_signal(signal.SIGCONT)
            )

    def break_locks(self) -> None:
        """Other writers would wait for a held lock. With a new one, they are as on another machine."""
        for lock in Path(self.folder).rglob("writers.queue"):
            files = list(lock.parent.glob("writers.*"))
            if any(map(is_locked, files)):
                for file in files:
                    file.unlink()


class Bucket:
    def __init__(self, pennon: Pennon, server: Endpoint, scratch: Path) -> None:
        bucket = uuid4().hex
        server.files().create_dir(bucket)
        self.pennon = pennon
        self.server = server
        self.scratch = scratch
        self.folder = f"s3://{bucket}"
        self.options = server.options

    def uncached(self, path: str) -> str:
        return path

    def age_files(self) -> None:
        pass

    @contextmanager
    def hold(self, command: list[str], stdin: bytes, call: Call) -> Iterator[Held]:
        numbers = itertools.count(1)
        reached = threading.Event()
        released = threading.Event()
        ended = threading.Event()

        def rule(request: Request) -> Fault | None:
            counts = request.method not in ("GET", "HEAD") or not call.writes_only
            if counts and next(numbers) == call.number:
                reached.set()
            if reached.is_set():
                released.wait(HANG)
            return Fault.DROP if ended.is_set() else None

        with proxy(self.server) as front:
            front.rule = rule
            command = [*command, *front.endpoint.flags()]
            # Its lock is in the temporary folder, so it is as on another machine.
            with start(self.pennon, command, stdin, TMPDIR=self.scratch) as process:
                try:
                    wait_until(lambda: reached.is_set() or process.poll() is not None)
                    yield Held(process, reached.is_set(), released.set)
                finally:
                    ended.set()
                    released.set()
