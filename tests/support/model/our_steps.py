"""Pennon's steps. Each runs in this process, or as a command that can be held."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import ClassVar, Self

import pennon
import pyarrow as pa

from support.model.step import INDICES, RowsStep, Step, among, incremented
from support.model.table import ZONE_MAP, Refused, Table
from support.model.verify import require
from support.model.world import World

STDIN = ("--input-format", "arrow", "-")


@dataclass(frozen=True)
class OurStep(Step):
    builds_indices: ClassVar[bool] = False
    folds_first: ClassVar[bool] = False
    """Whether the tier is folded in a version of its own, which may outlast a kill."""

    def command(self, path: str) -> list[str]:
        raise NotImplementedError

    def source(self) -> pa.Table | None:
        """The command's standard input."""
        return None


@dataclass(frozen=True)
class Upsert(RowsStep, OurStep):
    def command(self, path: str) -> list[str]:
        return ["upsert", *STDIN, path, "--no-maintenance"]

    def run(self, world: World) -> None:
        with world.ours().writer(maintenance=False) as writer:
            writer.upsert(self.source())

    def apply(self, table: Table) -> Table:
        return table.log(self.rows())


@dataclass(frozen=True)
class StreamedUpsert(Upsert):
    """Through a writer that has been open since an earlier step."""

    def run(self, world: World) -> None:
        dataset = world.current
        if dataset.writer:
            try:
                dataset.writer.upsert(self.source())
                return
            except pennon.ConflictError:
                world.counts["fenced writers"] += 1
        dataset.writer = world.ours().writer(maintenance=False)
        dataset.writer.upsert(self.source())


@dataclass(frozen=True)
class Patch(Upsert):
    """Partial rows and deletes in one batch."""

    def is_deleted(self, key: int) -> bool:
        return (key + self.stamp) % 4 == 0

    def source(self) -> pa.Table:
        return (
            super().source().append_column("gone", [[*map(self.is_deleted, self.keys)]])
        )

    def command(self, path: str) -> list[str]:
        return [*super().command(path), "--partial", "--delete-when", "gone"]

    def run(self, world: World) -> None:
        with world.ours().writer(maintenance=False) as writer:
            writer.upsert(self.source(), partial=True, delete_when="gone")

    def apply(self, table: Table) -> Table:
        deleted = dict.fromkeys(filter(self.is_deleted, self.keys))
        return table.log({**self.merged_into(table.rows()), **deleted})


@dataclass(frozen=True)
class Delete(OurStep):
    keys: tuple[int, ...]

    def command(self, path: str) -> list[str]:
        return ["delete", *STDIN, path, "--no-maintenance"]

    def source(self) -> pa.Table:
        return pa.table({"id": self.keys})

    def run(self, world: World) -> None:
        with world.ours().writer(maintenance=False) as writer:
            writer.delete(self.source())

    def apply(self, table: Table) -> Table:
        return table.log(dict.fromkeys(self.keys))


@dataclass(frozen=True)
class Merge(RowsStep, OurStep):
    def command(self, path: str) -> list[str]:
        return ["merge", *STDIN, path]

    def run(self, world: World) -> None:
        world.ours().merge(self.source())

    def apply(self, table: Table) -> Table:
        return table.commit(self.merged_into(table.rows()))


@dataclass(frozen=True)
class Import(RowsStep, OurStep):
    def fit(self, world: World) -> Self | None:
        taken = world.current.table.rows()
        keys = tuple(key for key in self.keys if key not in taken)
        return RowsStep.fit(replace(self, keys=keys), world) if keys else None

    def command(self, path: str) -> list[str]:
        return ["import", *STDIN, path, "--mode", "append"]

    def run(self, world: World) -> None:
        world.session.write(self.source(), world.path, mode="append")

    def apply(self, table: Table) -> Table:
        if table.rows().keys() & self.keys:
            raise Refused
        return table.commit(self.rows())


@dataclass(frozen=True)
class Overwrite(RowsStep, OurStep):
    def fit(self, world: World) -> Self:
        return replace(self, columns=world.current.table.columns)

    def command(self, path: str) -> list[str]:
        return ["import", *STDIN, path, "--mode", "overwrite", "--key", "id"]

    def run(self, world: World) -> None:
        world.session.write(self.source(), world.path, mode="overwrite", key="id")

    def apply(self, table: Table) -> Table:
        return table.overwrite(self.columns, self.rows())


@dataclass(frozen=True)
class SqlStep(OurStep):
    def sql(self, path: str) -> str:
        raise NotImplementedError

    def command(self, path: str) -> list[str]:
        return ["sql", self.sql(path)]

    def run(self, world: World) -> None:
        world.session.sql(self.sql(world.path))


@dataclass(frozen=True)
class SqlInsert(SqlStep, Import):
    def sql(self, path: str) -> str:
        columns = ", ".join(self.columns)
        if len(self.keys) % 2:
            source = f"({self.as_values()}) c(id, {columns})"
            return f"INSERT INTO '{path}' BY NAME SELECT {columns}, id FROM {source}"
        return f"INSERT INTO '{path}' (id, {columns}) {self.as_values()}"


@dataclass(frozen=True)
class SqlMerge(SqlStep, RowsStep):
    """Deletes the matched rows that have no `n`, and merges the others."""

    def sql(self, path: str) -> str:
        source = f"({self.as_values()}) c(id, {', '.join(self.columns)})"
        return (
            f"MERGE INTO '{path}' t USING {source} USING (id)"
            " WHEN MATCHED AND t.n IS NULL THEN DELETE"
            " WHEN MATCHED THEN UPDATE BY NAME WHEN NOT MATCHED THEN INSERT BY NAME"
        )

    def apply(self, table: Table) -> Table:
        rows = table.rows()
        deleted = (key for key in self.keys if key in rows and "n" not in rows[key])
        return table.commit({**self.merged_into(rows), **dict.fromkeys(deleted)})


@dataclass(frozen=True)
class SqlUpdateAll(SqlStep):
    """Rewrites the column in place, in a fragment that is large enough."""

    def sql(self, path: str) -> str:
        return f"UPDATE '{path}' SET n = n + 1"

    def apply(self, table: Table) -> Table:
        rows = table.rows()
        return table.commit(incremented(rows, tuple(rows))).with_any_coverage()


@dataclass(frozen=True)
class SqlUpdate(SqlStep):
    keys: tuple[int, ...]

    def sql(self, path: str) -> str:
        return f"UPDATE '{path}' SET n = n + 1 WHERE {among(self.keys)}"

    def apply(self, table: Table) -> Table:
        return table.commit(incremented(table.rows(), self.keys))


@dataclass(frozen=True)
class SqlDelete(SqlStep):
    keys: tuple[int, ...]

    def sql(self, path: str) -> str:
        return f"DELETE FROM '{path}' WHERE {among(self.keys)}"

    def apply(self, table: Table) -> Table:
        return table.commit(dict.fromkeys(table.rows().keys() & self.keys))


@dataclass(frozen=True)
class DeleteWhere(SqlDelete):
    def run(self, world: World) -> None:
        world.ours().delete(where="id IN ?", params=[self.keys])


@dataclass(frozen=True)
class Flush(OurStep):
    def command(self, path: str) -> list[str]:
        return ["flush", path]

    def run(self, world: World) -> None:
        world.ours().flush()


@dataclass(frozen=True)
class Compact(OurStep):
    builds_indices = True

    def command(self, path: str) -> list[str]:
        return ["compact", path]

    def run(self, world: World) -> None:
        world.ours().compact()

    def apply(self, table: Table) -> Table:
        return table.fold().covered_by(table.indices - {ZONE_MAP})


@dataclass(frozen=True)
class CreateIndex(SqlStep):
    builds_indices = True

    choice: int

    @property
    def index(self) -> tuple[str, str, str]:
        return INDICES[self.choice % len(INDICES)]

    def sql(self, path: str) -> str:
        name, column, kind = self.index
        return f"CREATE OR REPLACE INDEX {name} ON '{path}' USING {kind} ({column})"

    def apply(self, table: Table) -> Table:
        name, _, _ = self.index
        return table.covered_by(frozenset([name]))


@dataclass(frozen=True)
class DropIndex(SqlStep):
    choice: int

    @property
    def name(self) -> str:
        names = (*(name for name, _, _ in INDICES), ZONE_MAP)
        return names[self.choice % len(names)]

    def sql(self, path: str) -> str:
        return f"DROP INDEX IF EXISTS {self.name} ON '{path}'"

    def apply(self, table: Table) -> Table:
        return table.without_index(self.name)


@dataclass(frozen=True)
class Analyze(OurStep):
    def command(self, path: str) -> list[str]:
        return ["analyze", path]

    def run(self, world: World) -> None:
        world.ours().analyze()


@dataclass(frozen=True)
class Vacuum(OurStep):
    removes_files = True

    def command(self, path: str) -> list[str]:
        return ["vacuum", path, "--older-than", "0s"]

    def run(self, world: World) -> None:
        world.ours().vacuum(timedelta(0))
        world.forget_removed_versions()


@dataclass(frozen=True)
class VacuumNextWeek(Vacuum):
    """By then, a file that no version seems to need has no grace either."""

    def run(self, world: World) -> None:
        world.storage.age_files()
        super().run(world)


@dataclass(frozen=True)
class Check(Step):
    def run(self, world: World) -> None:
        report = world.session.open(world.storage.uncached(world.path)).check()
        require("the problems of check", report.problems, [])
