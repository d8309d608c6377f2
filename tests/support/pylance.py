"""pylance as a peer. One Python can't hold two releases, so one runs in a child."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import lance
import pyarrow as pa
from lance.mem_wal import LsmScanner, ShardSnapshot, ShardWriter
from lance.query import MatchQuery, PhraseQuery

WRITERS: dict[tuple[Path, str], ShardWriter] = {}


class Pylance:
    def release(self) -> str:
        return str(self.call("release"))

    def write(self, table: pa.Table, path: str, **options: Any) -> None:
        self.call("write", table, path, **options)

    def read(self, path: str, **options: Any) -> pa.Table:
        """Validates the dataset, and scans it."""
        return self.call("read", path, **options)

    def apply(self, path: str, method: str, *arguments: Any, **options: Any) -> None:
        """Calls a method of `LanceDataset`."""
        self.call("apply", path, method, *arguments, **options)

    def call(self, action: str, *arguments: Any, **options: Any) -> Any:
        return getattr(Actions, action)(*arguments, **options)


class RemotePylance(Pylance):
    def __init__(self, python: Path) -> None:
        self.child = subprocess.Popen(
            [python, "-m", __name__],
            cwd=Path(__file__).parents[1],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )

    def call(self, action: str, *arguments: Any, **options: Any) -> Any:
        requests, replies = self.child.stdin, self.child.stdout
        assert requests and replies
        pickle.dump((Path.cwd(), action, arguments, options), requests)
        requests.flush()
        result, error = pickle.load(replies)
        assert error is None, error
        return result

    def close(self) -> None:
        self.child.communicate()


class Actions:
    @staticmethod
    def release() -> str:
        return str(lance.__version__)

    @staticmethod
    def write(table: pa.Table, path: str, **options: Any) -> None:
        lance.write_dataset(table, path, **options)

    @staticmethod
    def read(path: str, **options: Any) -> pa.Table:
        dataset = lance.dataset(path)
        dataset.validate()  # type: ignore[no-untyped-call]
        return dataset.to_table(**options)

    @staticmethod
    def apply(path: str, method: str, *arguments: Any, **options: Any) -> None:
        getattr(lance.dataset(path), method)(*arguments, **options)

    @staticmethod
    def optimize(path: str, method: str, **options: Any) -> None:
        getattr(lance.dataset(path).optimize, method)(**options)

    @staticmethod
    def merge(path: str, source: pa.Table) -> None:
        """Updates by `id`. Rewrites columns in place, if the source lacks some."""
        merge = lance.dataset(path).merge_insert("id")
        merge.when_matched_update_all().execute(source)

    @staticmethod
    def look_up(path: str, where: str, indices: bool) -> tuple[list[int], str]:
        """The ids that pass, and the plan."""
        dataset = lance.dataset(path)
        scanner = dataset.scanner(["id"], where, use_scalar_index=indices)
        return sorted(scanner.to_table()["id"].to_pylist()), scanner.explain_plan()

    @staticmethod
    def restore(path: str, version: int) -> None:
        lance.dataset(path, version).restore()  # type: ignore[no-untyped-call]

    @staticmethod
    def read_tags(path: str) -> dict[str, list[Any]]:
        tagged = {
            tag: lance.dataset(path, tag) for tag in lance.dataset(path).tags.list()
        }
        return {
            tag: at.to_table().sort_by("id").to_pylist() for tag, at in tagged.items()
        }

    @staticmethod
    def search(path: str, words: str, limit: int | None) -> tuple[pa.Table, str]:
        """The hits in the column `text`, and the plan. Words in quotes are a phrase."""
        kind = PhraseQuery if words.startswith('"') else MatchQuery
        query = kind(words.strip('"'), "text")
        dataset = lance.dataset(path)
        scanner = dataset.scanner(["id", "_score"], full_text_query=query, limit=limit)
        return scanner.to_table(), scanner.explain_plan()

    @staticmethod
    def nearest(path: str, vectors: Any, **options: Any) -> tuple[list[list[int]], str]:
        """The ids of the ten rows whose `v` is nearest to each vector, and a plan."""
        dataset = lance.dataset(path)
        each = ({"column": "v", "q": vector, "k": 10, **options} for vector in vectors)
        scanners = [dataset.scanner(["id", "_distance"], nearest=one) for one in each]
        found = [scanner.to_table()["id"].to_pylist() for scanner in scanners]
        return found, scanners[0].explain_plan()

    @staticmethod
    def open_writer(path: str, shard: str, **options: Any) -> None:
        """Claims a shard, and replays its log."""
        dataset = lance.dataset(path)
        writer = dataset.mem_wal_writer(shard, max_wal_flush_interval_ms=1, **options)
        WRITERS[Path(path).resolve(), shard] = writer

    @staticmethod
    def use_writer(path: str, shard: str, method: str, *arguments: Any) -> str | None:
        """Returns the message of its refusal, if there is one."""
        try:
            getattr(WRITERS[Path(path).resolve(), shard], method)(*arguments)
        except (OSError, RuntimeError, ValueError) as error:
            return str(error)
        return None

    @staticmethod
    def read_tier(path: str, shards: dict[str, dict[int, str]], where: str) -> pa.Table:
        """Scans the base and some generations."""
        snapshots = [ShardSnapshot(shard) for shard in shards]
        for snapshot, generations in zip(snapshots, shards.values(), strict=True):
            for number, folder in sorted(generations.items()):
                snapshot.with_sstable(number, folder)
            snapshot.with_current_generation(max(generations, default=0) + 1)
        scanner = LsmScanner.from_snapshots(lance.dataset(path), snapshots)
        return (scanner.filter(where) if where else scanner).to_table()

    @staticmethod
    def read_as_writer(path: str, shard: str) -> pa.Table:
        return WRITERS[Path(path).resolve(), shard].lsm_scanner().to_table()


def answer(action: str, arguments: Any, options: Any) -> tuple[Any, str | None]:
    try:
        return Pylance().call(action, *arguments, **options), None
    except Exception as error:
        return None, f"pylance {lance.__version__}: {error!r}"


def serve() -> None:
    with suppress(EOFError):
        while True:
            folder, *request = pickle.load(sys.stdin.buffer)
            os.chdir(folder)
            pickle.dump(answer(*request), sys.stdout.buffer)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve()
