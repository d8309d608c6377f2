"""pylance's changes. Its plain ones see the base alone, and a fresh row beats them."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Self

import lance
import pyarrow as pa

from support.model.step import (
    INDICES,
    SPARE_COLUMNS,
    RowsStep,
    Step,
    among,
    incremented,
)
from support.model.table import ZONE_MAP, Table
from support.model.world import World

SHARD = "514e28b7-30f4-4306-85f0-b427249cb285"
"""The id that Pennon gives a tier's only shard, so that both tools write to one."""


@dataclass(frozen=True)
class TheirAppend(RowsStep):
    """Of the keys that the base lacks, since pylance would double the others."""

    def run(self, world: World) -> None:
        dataset = world.theirs()
        taken = dataset.to_table(["id"])["id"].to_pylist()
        keys = tuple(key for key in self.keys if key not in taken)
        if keys:
            dataset.insert(replace(self, keys=keys).source(), max_rows_per_file=10)

    def apply(self, table: Table) -> Table:
        new = {key: row for key, row in self.rows().items() if key not in table.base}
        return table.write_base(new)


@dataclass(frozen=True)
class TheirMerge(RowsStep):
    def run(self, world: World) -> None:
        merge = world.theirs().merge_insert("id").when_matched_update_all()
        merge.when_not_matched_insert_all().execute(self.source())

    def apply(self, table: Table) -> Table:
        return table.write_base(self.merged_into(table.base_rows())).with_any_coverage()


@dataclass(frozen=True)
class TheirOverwrite(RowsStep):
    def fit(self, world: World) -> Self:
        return replace(self, columns=world.current.table.columns)

    def run(self, world: World) -> None:
        lance.write_dataset(
            self.source(),
            world.theirs(),
            mode="overwrite",
            enable_stable_row_ids=world.stable_row_ids,
        )

    def apply(self, table: Table) -> Table:
        return table.overwrite(self.columns, self.rows())


@dataclass(frozen=True)
class TheirUpsert(RowsStep):
    """Through pylance's own writer of the tier, which it starts if there is none."""

    def fit(self, world: World) -> Self:
        return replace(self, columns=world.current.table.columns)

    def run(self, world: World) -> None:
        dataset = world.theirs()
        if not dataset.mem_wal_index_details():
            dataset.initialize_mem_wal()
        writer = dataset.mem_wal_writer(SHARD, max_wal_flush_interval_ms=1)
        writer.put(self.source())
        writer.close()

    def apply(self, table: Table) -> Table:
        return replace(table.log(self.rows()), may_fold_again=True)


@dataclass(frozen=True)
class TheirDelete(Step):
    keys: tuple[int, ...]

    def run(self, world: World) -> None:
        world.theirs().delete(among(self.keys))

    def apply(self, table: Table) -> Table:
        return table.write_base(dict.fromkeys(self.keys))


@dataclass(frozen=True)
class TheirUpdate(Step):
    keys: tuple[int, ...]

    def run(self, world: World) -> None:
        world.theirs().update({"n": "n + 1"}, among(self.keys))

    def apply(self, table: Table) -> Table:
        changed = incremented(table.base_rows(), self.keys)
        return table.write_base(changed).with_any_coverage()


@dataclass(frozen=True)
class TheirCompact(Step):
    defers_remap: bool

    def run(self, world: World) -> None:
        dataset = world.theirs()
        indices = {index.name for index in dataset.describe_indices()}
        # pylance refuses to defer it with stable row ids, and to stop once it has begun.
        may_defer = self.defers_remap and not world.stable_row_ids
        must_defer = "__lance_frag_reuse" in indices
        dataset.optimize.compact_files(
            target_rows_per_fragment=20, defer_index_remap=may_defer or must_defer
        )

    def apply(self, table: Table) -> Table:
        return table.with_any_coverage()


@dataclass(frozen=True)
class TheirCleanup(Step):
    removes_files = True

    def run(self, world: World) -> None:
        if world.current.table.restored:
            # It would erase the only trace of a restore that Pennon has not seen yet.
            world.ours().flush()
        world.theirs().cleanup_old_versions(
            timedelta(0), error_if_tagged_old_versions=False
        )
        world.forget_removed_versions()
        # pylance's cleanup does not look at detached versions, and breaks them.
        world.detached.clear()

    def apply(self, table: Table) -> Table:
        restored = table.restored and replace(table.restored, shows_changes=False)
        return replace(table, restored=restored)


@dataclass(frozen=True)
class BuildIndex(Step):
    choice: int

    @property
    def index(self) -> tuple[str, str, str]:
        indices = (*INDICES, (ZONE_MAP, "n", "ZONEMAP"))
        return indices[self.choice % len(indices)]

    def run(self, world: World) -> None:
        name, column, kind = self.index
        world.theirs().create_scalar_index(column, kind, name=name, replace=True)

    def apply(self, table: Table) -> Table:
        name, _, _ = self.index
        return replace(table.with_any_coverage(), indices=table.indices | {name})


@dataclass(frozen=True)
class UpdateIndices(Step):
    adds_segment: bool

    def fit(self, world: World) -> Self | None:
        return self if world.current.table.indices else None

    def run(self, world: World) -> None:
        merged = 0 if self.adds_segment else 10
        world.theirs().optimize.optimize_indices(num_indices_to_merge=merged)

    def apply(self, table: Table) -> Table:
        return table.with_any_coverage()


@dataclass(frozen=True)
class AddColumn(Step):
    column: str

    def fit(self, world: World) -> Self | None:
        return None if self.column in world.current.table.columns else self

    def run(self, world: World) -> None:
        world.theirs().add_columns(pa.field(self.column, pa.int64()))

    def apply(self, table: Table) -> Table:
        return replace(table, columns=(*table.columns, self.column))


@dataclass(frozen=True)
class DropColumn(Step):
    column: str

    def fit(self, world: World) -> Self | None:
        # Lance may give its id to the next new column, so the manual says to compact first.
        fresh = [row for t in world.current.possible for row in t.fresh.values() if row]
        is_in_use = any(self.column in row for row in fresh)
        is_there = self.column in world.current.table.columns
        return self if is_there and not is_in_use else None

    def run(self, world: World) -> None:
        world.theirs().drop_columns([self.column])

    def apply(self, table: Table) -> Table:
        return table.rename(self.column, None)


@dataclass(frozen=True)
class RenameColumn(Step):
    column: str

    @property
    def new_name(self) -> str:
        return next(name for name in SPARE_COLUMNS if name != self.column)

    def fit(self, world: World) -> Self | None:
        columns = world.current.table.columns
        return self if self.column in columns and self.new_name not in columns else None

    def run(self, world: World) -> None:
        world.theirs().alter_columns({"path": self.column, "name": self.new_name})

    def apply(self, table: Table) -> Table:
        return table.rename(self.column, self.new_name)
