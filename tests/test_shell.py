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
CTRL_C, CTRL_D, UP, LEFT = "\x03", "\x04", "\x1b[A", "\x1b[D"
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

    def offers(self, keys: str, last: str) -> set[str]:
        """The words that a second Tab lists, which end with `last`."""
        self.press(f"{keys}\t\t")
        wait_until(lambda: self.is_reading() or last.encode() in self.unread)
        self.press(CTRL_C)
        return set(self.until_prompt().split())

    def enter(self, line: str) -> str:
        self.press(f"{line}\r")
        return self.until_prompt()


@contextmanager
def shell(pennon: Pennon, *flags: str) -> Iterator[Terminal]:
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, COLUMNS))
    on_terminal = pennon.after(
        'export TERM=xterm HOME="$PWD" XDG_STATE_HOME="$PWD" XDG_DATA_HOME="$PWD"; '
        f"exec <>{os.ttyname(theirs)} >&0 2>&0"
    )
    try:
        with on_terminal.start("sql", *flags) as process:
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


def test_tab_completes_a_word(pennon: Pennon) -> None:
    columns = {"quantity": [123], "unit price": [45], "order": [5658]}
    lance.write_dataset(pa.table(columns), "purchases.lance")
    lance.write_dataset(pa.table({"quarter": [5781]}), "it's/dates.lance")
    with shell(pennon, "--dir", ".") as terminal:
        for keys, answer in {
            "SEL\t 123 * 45;": "5535",
            "select character_len\t('abc') * 1111;": "3333",
            'select quantit\t * "unit\t from pur\t;': "5535",
            "FROM purchases p SELECT p.or\t;": "5658",
            f"SELECT quar FROM 'it''s/dates.lance';{LEFT * 26}\t": "5781",
            "FROM 'pur\t;": "5658",
            "FROM generate_s\t(5904, 5904) SELECT value + 1;": "5905",
            ".sch\t pur\t": "unit price",
        }.items():
            assert answer in terminal.enter(keys), keys


def test_a_second_tab_lists_what_fits_there(pennon: Pennon) -> None:
    lance.write_dataset(pa.table({"whom": [1], "wh\x07": [1]}), "whales.lance")
    lance.write_dataset(pa.table({"why": [1]}), "wharves.lance")
    everything = {"whales", "wharves", "when", "where", "whom", "why"}
    with shell(pennon, "--dir", ".") as terminal:
        assert terminal.offers("from wha", "wharves") & everything == {
            "whales",
            "wharves",
        }
        assert terminal.offers("select wh", "why") >= everything
        assert "why" not in terminal.offers("from whales select wh", "whom")


def test_mode_chooses_the_format(pennon: Pennon) -> None:
    query = "SELECT 123 * 45 AS a, 'x' AS b;"
    with shell(pennon) as terminal:
        for mode, row in {
            "csv": "5535,x",
            "tabs": "5535\tx",
            "jsonlines": '{"a":5535,"b":"x"}',
            "markdown": "| 5535 | x |",
            "duckbox": "1 row",
        }.items():
            terminal.enter(f".mode {mode}")
            assert row in re.sub(" +", " ", terminal.enter(query))
        assert "choose table, csv" in terminal.enter(".mode parquet")
        assert "table" in terminal.enter(".mode")


def test_the_timer_reports_each_statement(pennon: Pennon) -> None:
    with shell(pennon) as terminal:
        assert "on or off" in terminal.enter(".timer maybe")
        terminal.enter(".timer on")
        shown = terminal.enter("SELECT 1; SELECT 2;")
        assert len(re.findall(r"Run Time \(s\): real \d+\.\d{3}", shown)) == 2
        terminal.enter(".timer off")
        assert "Run Time" not in terminal.enter("SELECT 1;")


def test_show_tables_lists_the_users_own(pennon: Pennon) -> None:
    lance.write_dataset(pa.table({"n": [1]}), "folder/d.lance")
    lance.write_dataset(pa.table({"n": [1]}), "other.lance")
    script = "CREATE VIEW b AS FROM d; CREATE TEMP TABLE a (n INT); show tables"
    shown = pennon.query(script, "--dir", "folder", "-t", "c=other.lance")
    assert shown["table_name"].to_pylist() == ["a", "b", "c", "d"]
    assert len(pennon.query("SHOW TABLES")) == 0
    pennon.refuses("sql", "SHOW TABLES LIKE 'a'", naming="SHOW TABLES")


def test_the_help_of_upsert_tells_of_missing_columns(pennon: Pennon) -> None:
    assert "lacks becomes NULL" in " ".join(pennon.run("upsert", "--help").text.split())
