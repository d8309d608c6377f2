"""pylance: its SQL, its writers, and its reader of the fresh tier."""

import uuid
from pathlib import Path
from typing import Any, Literal

import lance
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from lance.mem_wal import LsmScanner, ShardSnapshot, ShardWriter

from bench.peers.searcher import HITS, Search, Searcher

IndexKind = Literal["BTREE", "LABEL_LIST"]

SHARD = str(uuid.UUID(int=1, version=4))


def import_parquet(source: str, dataset: str) -> None:
    """Write a Parquet file's rows, in order, with pylance's defaults."""
    file = pq.ParquetFile(source)
    batches = pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
    lance.write_dataset(batches, dataset)


def create_index(dataset: Path, column: str, kind: IndexKind = "BTREE") -> None:
    """The index that pylance's users would make for lookups and merges on a column."""
    lance.dataset(dataset).create_scalar_index(column, kind)


def read_arrow(path: str) -> pa.Table:
    return pa.ipc.open_file(pa.memory_map(path)).read_all()


def shard_snapshots(dataset: str) -> list[ShardSnapshot]:
    """Describe the flushed generations, for which Python has no call."""
    snapshots = []
    for shard in Path(dataset).glob("_*mem_wal/*/"):
        folders = {int(p.name.split("_")[-1]): p.name for p in shard.glob("*_gen_*")}
        snapshot = ShardSnapshot(shard.name)
        for generation, folder in sorted(folders.items()):
            snapshot.with_sstable(generation, folder)
        snapshots.append(snapshot.with_current_generation(max(folders, default=0) + 1))
    return snapshots


class Pylance(Searcher):
    def __init__(self, tables: dict[str, str]) -> None:
        self.datasets = {name: lance.dataset(path) for name, path in tables.items()}
        self.snapshots = [s for path in tables.values() for s in shard_snapshots(path)]
        self.writer: ShardWriter | None = None

    def query(self, sql: str) -> pa.Table:
        ((name, dataset),) = self.datasets.items()
        query = dataset.sql(sql).table_name(name).build()
        return pa.Table.from_batches(query.to_batch_records())

    def look_up(self, condition: str, keys: list[object]) -> pa.Table:
        """pylance has no parameters, so each key is written in place of the `?`."""
        (dataset,) = self.datasets.values()
        filters = (condition.replace("?", repr(key)) for key in keys)
        return pa.concat_tables(dataset.to_table(["id"], text) for text in filters)

    def take(self, draws: list[list[int]], columns: list[str]) -> pa.Table:
        (dataset,) = self.datasets.values()
        return pa.concat_tables(dataset.take(draw, columns) for draw in draws)

    def load_index(self, column: str) -> None:
        """Bring a column's whole index into memory, as a server would at its start."""
        (dataset,) = self.datasets.values()
        dataset.prewarm_index(f"{column}_idx")

    def create_btree(self, dataset: str, column: str) -> None:
        create_index(Path(dataset), column)

    def index_for_search(self, dataset: str, column: str, **settings: Any) -> None:
        table = lance.dataset(dataset)
        if column == "text":
            table.create_scalar_index(column, "INVERTED", **settings)
        else:
            table.create_index(column, "IVF_RQ", metric="cosine", **settings)

    def open_searched(self, path: str) -> None:
        self.datasets = {"t": lance.dataset(path)}

    def searching(self, **options: Any) -> Search:
        (dataset,) = self.datasets.values()
        if self.column == "text":
            return lambda words: dataset.to_table(
                ["id", "_score"], full_text_query=words, limit=HITS
            )
        nearest = {"column": self.column, "k": HITS, "metric": "cosine", **options}
        return lambda vector: dataset.to_table(
            ["id", "_distance"], nearest={"q": vector, **nearest}
        )

    def remote(
        self, url: str, options: dict[str, str], method_name: str, **args: Any
    ) -> pa.Table:
        """Open a copy of the one table from an object store, and call a method on it."""
        (name,) = self.datasets
        self.datasets[name] = lance.dataset(url, storage_options=options)
        return getattr(self, method_name)(**args)

    def import_parquet(self, source: str, dataset: str) -> None:
        import_parquet(source, dataset)

    def merge(self, source: str, dataset: str) -> None:
        merge = lance.dataset(dataset).merge_insert("id").when_matched_update_all()
        merge.when_not_matched_insert_all().execute(read_arrow(source))

    def add_column(self, dataset: str, name: str, sql: str) -> None:
        lance.dataset(dataset).add_columns({name: sql})

    def open_writer(self, dataset: str, **options: Any) -> None:
        """Claim the shard, which replays its log."""
        table = lance.dataset(dataset)
        if table.mem_wal_index_details() is None:
            table.initialize_mem_wal()
        self.writer = table.mem_wal_writer(
            SHARD, max_wal_flush_interval_ms=1, **options
        )

    def put(self, source: str, batch_rows: int) -> None:
        assert self.writer
        for batch in read_arrow(source).to_batches(batch_rows):
            self.writer.put(batch)

    def close_writer(self) -> None:
        """Flush what was put as a generation."""
        assert self.writer
        self.writer.close()
        self.writer = None

    def tier_scanner(self) -> LsmScanner:
        # Only a writer sees the log's unflushed tail.
        if self.writer:
            return self.writer.lsm_scanner(self.snapshots)
        (dataset,) = self.datasets.values()
        return LsmScanner.from_snapshots(dataset, self.snapshots)

    def tier_sum(self, column: str) -> pa.Table:
        batches = self.tier_scanner().project([column]).to_reader()
        total = sum(pc.sum(batch[column], min_count=0).as_py() for batch in batches)
        return pa.table({"sum": [total]})

    def tier_page(self, limit: int, offset: int) -> pa.Table:
        return self.tier_scanner().limit(limit, offset).to_table()

    def tier_filter(self, predicate: str) -> pa.Table:
        return self.tier_scanner().filter(predicate).to_table()
