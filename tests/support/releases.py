"""Makes small datasets with a release's binary, for later releases to open.

    PYTHONPATH=tests python -m support.releases BINARY tests/releases/NAME.tar.xz

Beside each `NAME.lance` the archive has `NAME.arrow`, the rows that it was given, and
`NAME.base.arrow`, those of them that a plain Lance reader sees.
"""

import sys
import tarfile
import tempfile
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

import lance
import pyarrow as pa
from pyarrow import feather

from support.cli import Pennon
from support.tables import ZONE, arrow_stream, events, keyed

Notes = dict[int, str]
"""The rest of a row follows from its id."""


def sample(notes: Notes) -> pa.Table:
    ids = list(notes)
    start = datetime(2026, 1, 1, tzinfo=UTC)
    more = {
        "note": pa.array(notes.values(), pa.string()),
        "at": pa.array([start + timedelta(hours=id // 50) for id in ids]),
        "place": pa.array([{"floor": id % 3} if id % 4 else None for id in ids]),
        "vector": pa.array([[id % 2, 0.5] for id in ids], pa.list_(pa.float32(), 2)),
    }
    table = events(ids).drop_columns("note")
    for name, column in more.items():
        table = table.append_column(name, column)
    return table


class Maker:
    """Writes a dataset, and keeps track of what it should hold."""

    def __init__(self, pennon: Pennon, path: Path) -> None:
        self.pennon = pennon
        self.path = path
        self.rows: Notes = {}
        self.base: Notes = {}

    def run(self, command: str, *flags: str) -> None:
        self.pennon.run(command, self.path, *flags)

    def send(self, command: str, notes: Notes, *flags: str | int) -> None:
        line = (command, "-", self.path, "--input-format", "arrow", *flags)
        self.pennon.run(*line, stdin=arrow_stream(sample(notes)))

    def replace(self, ids: Iterable[int], *flags: str | int) -> None:
        self.rows = dict.fromkeys(ids, "imported")
        self.send("import", self.rows, "--mode", "overwrite", *flags)
        self.base = dict(self.rows)

    def delete_in_sql(self, every: int) -> None:
        self.pennon.run("sql", f"DELETE FROM '{self.path}' WHERE id % {every} = 0")
        self.rows = {id: note for id, note in self.rows.items() if id % every}
        self.base = dict(self.rows)

    def upsert(self, ids: Iterable[int], note: str) -> None:
        notes = dict.fromkeys(ids, note)
        self.send("upsert", notes, "--no-maintenance")
        self.rows |= notes

    def delete(self, ids: list[int]) -> None:
        self.send("delete", dict.fromkeys(ids, ""), "--no-maintenance")
        self.rows = {id: note for id, note in self.rows.items() if id not in ids}

    def compact(self) -> None:
        self.run("compact")
        self.base = dict(self.rows)

    def fill_tier(self) -> None:
        """Two generations and a log, each of which hides rows of all that is older."""
        self.upsert([1, 2, 3, 4, 9001, 9002, 9003], "first generation")
        self.delete([5, 6, 9003])
        self.run("flush")
        self.upsert([2, 5, 8], "second generation")
        self.delete([3, 9, 9001])
        self.run("flush")
        self.upsert([4, 8, 9, 11, 9004], "log")
        self.delete([2, 12, 9002])

    def save_rows(self) -> None:
        for suffix, notes in ((".arrow", self.rows), (".base.arrow", self.base)):
            path = self.path.with_suffix(suffix)
            feather.write_feather(sample(notes), path, compression="uncompressed")


def deletions(maker: Maker) -> None:
    """No key, several zones, and deletion files with few rows and with many."""
    maker.replace(range(ZONE + 300), "--rows-per-fragment", ZONE + 200)
    maker.delete_in_sql(every=1000)
    maker.delete_in_sql(every=3)


def log_alone(maker: Maker) -> None:
    maker.replace(range(40), "--key", "id")
    maker.upsert([1, 2, 50], "log")
    maker.delete([2, 3])


def generations(maker: Maker) -> None:
    """Also a generation that is folded, and still on disk."""
    maker.replace(range(60), "--key", "id", "--rows-per-fragment", 25)
    maker.upsert([1, 30, 70], "folded")
    maker.delete_in_sql(every=7)
    maker.fill_tier()


def vacuumed(maker: Maker) -> None:
    """A key of two columns, and a tier whose first files are gone."""
    maker.replace(range(60), "--key", "id,rank")
    maker.upsert([1, 30, 70], "folded")
    maker.delete([20])
    maker.compact()
    maker.run("vacuum", "--older-than", "0s")
    maker.fill_tier()


def overwritten(maker: Maker) -> None:
    """A dead tier lies beside the live one."""
    maker.replace(range(20), "--key", "id")
    maker.fill_tier()
    maker.replace(range(10, 40), "--key", "id")
    maker.upsert([11, 50], "after the overwrite")


def from_pylance(maker: Maker) -> None:
    """Stable row ids, an index, a tag, and zone maps from `analyze`."""
    maker.rows = dict.fromkeys(range(60), "pylance")
    table = keyed(sample(maker.rows))
    dataset = lance.write_dataset(table, maker.path, enable_stable_row_ids=True)
    dataset.create_scalar_index("rank", "BTREE")
    dataset.tags.create("indexed", dataset.version)
    maker.run("analyze")
    maker.upsert([1, 30, 70], "folded")
    maker.compact()
    maker.fill_tier()


RECIPES = (deletions, log_alone, generations, vacuumed, overwritten, from_pylance)


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def make(pennon: Pennon, archive: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for recipe in RECIPES:
            maker = Maker(pennon, Path(folder, f"{recipe.__name__}.lance"))
            recipe(maker)
            maker.save_rows()
        # An archive keeps the files' times, which Git would not.
        with tarfile.open(archive, "x:xz") as tar:
            for path in sorted(Path(folder).iterdir()):
                tar.add(path, path.name, filter=without_owner)


if __name__ == "__main__":
    binary, archive = map(Path, sys.argv[1:])
    make(Pennon(binary.absolute()), archive)
