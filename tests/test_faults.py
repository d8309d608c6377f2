"""A killed writer or a full disk leaves a whole version behind."""

import signal
from pathlib import Path

import lance
import pyarrow as pa
import pytest

from support.cli import Pennon, wait_until
from support.datasets import assert_holds, unchanged, version
from support.pylance import Pylance
from support.tables import arrow_stream, events, keyed, parquet

BEFORE = events(range(20_000))
SOURCE = events(range(20_000, 30_000))
UPDATED = events(range(20_000), "new")
# Each write, and the rows that it leaves.
WRITES = {
    "append": (
        ("import", "source.parquet", "t.lance", "--mode", "append"),
        pa.concat_tables([BEFORE, SOURCE]),
    ),
    "overwrite": (
        ("import", "source.parquet", "t.lance", "--mode", "overwrite"),
        SOURCE,
    ),
    "merge": (("merge", "updated.parquet", "t.lance"), UPDATED),
    "update": (
        ("sql", "UPDATE 't.lance' SET note = replace(note, 'old', 'new')"),
        UPDATED,
    ),
    "compact": (("compact", "t.lance"), BEFORE),
}


@pytest.fixture(autouse=True)
def dataset() -> None:
    lance.write_dataset(keyed(BEFORE), "t.lance", max_rows_per_file=5000)
    parquet(SOURCE)
    parquet(UPDATED, "updated.parquet")


@pytest.mark.parametrize("folder", ["data", "_transactions", "_versions"])
@pytest.mark.parametrize("name", ["append", "merge", "compact"])
def test_a_kill_as_a_file_appears(
    pennon: Pennon, peers: list[Pylance], name: str, folder: str
) -> None:
    command, after = WRITES[name]
    watched = Path("t.lance", folder)
    before = set(watched.iterdir())
    with pennon.start(*command) as process:
        wait_until(
            lambda: set(watched.iterdir()) != before or process.poll() is not None,
            pause=0,
        )
        process.kill()
        assert process.wait() in (0, -signal.SIGKILL)
    if version("t.lance") == 1:
        assert_holds(peers, "t.lance", BEFORE)
        pennon.run(*command)
    assert_holds(peers, "t.lance", after)
    pennon.run("check", "t.lance")


def test_a_kill_before_the_source_ends(pennon: Pennon) -> None:
    options = (
        "--input-format",
        "arrow",
        "--mode",
        "append",
        "--rows-per-fragment",
        1000,
    )
    with (
        unchanged("t.lance"),
        pennon.start("import", "-", "t.lance", *options) as process,
    ):
        assert process.stdin
        process.stdin.write(arrow_stream(SOURCE)[:-1000])
        process.stdin.flush()
        process.kill()
        assert process.wait() == -signal.SIGKILL


def test_a_source_that_breaks_off(pennon: Pennon) -> None:
    command = ("import", "-", "t.lance", "--input-format", "arrow", "--mode", "append")
    with unchanged("t.lance"):
        assert pennon.attempt(*command, stdin=arrow_stream(SOURCE)[:-1000]).status == 1


def on_a_full_disk(pennon: Pennon, blocks: int) -> Pennon:
    """Writes past RLIMIT_FSIZE fail as they do on a full disk, with another errno."""
    return pennon.after(f"ulimit -f {blocks}")


@pytest.mark.parametrize("name", WRITES)
def test_a_full_disk(pennon: Pennon, peers: list[Pylance], name: str) -> None:
    command, after = WRITES[name]
    with unchanged("t.lance"):
        for blocks in (0, 16):
            on_a_full_disk(pennon, blocks).refuses(*command, naming="too large")
    pennon.run(*command)
    assert_holds(peers, "t.lance", after)


def test_a_full_disk_under_an_output_file(pennon: Pennon) -> None:
    full = on_a_full_disk(pennon, 16)
    select = "SELECT * FROM 't.lance'"
    full.refuses("sql", select, "--format", "csv", "-o", "out.csv", naming="too large")
    full.refuses("sql", f"COPY ({select}) TO 'out.parquet'", naming="too large")
