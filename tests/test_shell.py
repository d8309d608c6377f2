"""`pennon sql` on a terminal."""

import os
import re
import select
import termios
from collections.abc import Iterator
from contextlib import contextmanager

import lance
import pyarrow as pa

from support.cli import HANG, Pennon, wait_until
from support.tables import ENDLESS

COLUMNS = 80
CTRL_C, CTRL_D, UP = "\x03", "\x04", "\x1b[A"
# The line editor turns bracketed paste on whenever it starts to read a line.
READING = "\x1b[?2004h"
ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.unread = b""

    def press(self, keys: str) -> None:
        os.write(self.descriptor, keys.encode())

    def is_reading(self) -> bool:
        while select.select([self.descriptor], [], [], 0)[0]:
            self.unread += os.read(self.descriptor, 1 << 16)
        return READING.encode() in self.unread

    def until_prompt(self) -> str:
        wait_until(self.is_reading)
        shown, self.unread = self.unread.split(READING.encode(), 1)
        return ESCAPES.sub("", shown.decode())

    def enter(self, line: str) -> str:
        self.press(f"{line}\r")
        return self.until_prompt()


@contextmanager
def shell(pennon: Pennon) -> Iterator[Terminal]:
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, COLUMNS))
    on_terminal = pennon.after(
        'export TERM=xterm HOME="$PWD" XDG_STATE_HOME="$PWD" XDG_DATA_HOME="$PWD"; '
        f"exec <>{os.ttyname(theirs)} >&0 2>&0"
    )
    try:
        with on_terminal.start("sql") as process:
            terminal = Terminal(ours)
            wait_until(lambda: terminal.is_reading() or process.poll() is not None)
            assert process.poll() is None, terminal.unread
            terminal.until_prompt()
            yield terminal
            terminal.press(CTRL_D)
            assert process.wait(HANG) == 0
    finally:
        os.close(ours)
        os.close(theirs)


def test_a_statement_runs_at_its_semicolon(pennon: Pennon) -> None:
    with shell(pennon) as terminal:
        shown = terminal.enter("SELECT length('a;\rb') + 5531\r;")
    assert "5535" in shown
    assert "error" not in shown.lower()


def test_the_session_outlives_an_error(pennon: Pennon) -> None:
    with shell(pennon) as terminal:
        terminal.enter("CREATE VIEW v AS SELECT 123 * 45 AS n;")
        assert "error" in terminal.enter("SELECT oops FROM v;").lower()
        assert "5535" in terminal.enter("SELECT n FROM v;")


def test_history_outlives_the_session(pennon: Pennon) -> None:
    with shell(pennon) as terminal:
        terminal.enter("SELECT 123 * 45;")
    with shell(pennon) as terminal:
        assert "5535" in terminal.enter(UP)


def test_ctrl_c_stops_the_query_and_not_the_shell(pennon: Pennon) -> None:
    with shell(pennon) as terminal:
        terminal.press(f"SELECT 123 * 45; SELECT sum(value % 7) FROM {ENDLESS};\r")
        wait_until(lambda: terminal.is_reading() or b"5535" in terminal.unread)
        terminal.press(CTRL_C)
        assert "interrupted" in terminal.until_prompt()
        assert "5658" in terminal.enter("SELECT 123 * 46;")


def test_vectors_and_blobs_fit_the_terminal(pennon: Pennon) -> None:
    vector = pa.array([[0.125] * 768], pa.list_(pa.float32(), 768))
    table = pa.table({"id": [5535], "vector": vector, "blob": [bytes(10_000)]})
    lance.write_dataset(table, "t.lance")
    with shell(pennon) as terminal:
        shown = terminal.enter("SELECT * FROM 't.lance';")
    assert "5535" in shown
    assert "0.125" in shown
    assert max(map(len, shown.splitlines())) <= COLUMNS
