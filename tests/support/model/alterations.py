"""Pennon's steps that first fold the fresh tier, in a version of its own."""

from dataclasses import dataclass, replace
from typing import Self

from support.model import references, restores
from support.model import their_steps as theirs
from support.model.our_steps import OurStep, SqlStep
from support.model.table import OLD_OR_NEW, Table
from support.model.verify import verify_dataset
from support.model.world import Pin, World


@dataclass(frozen=True)
class Alter(SqlStep):
    folds_first = True

    def action(self) -> str:
        raise NotImplementedError

    def sql(self, path: str) -> str:
        return f"ALTER TABLE '{path}' {self.action()}"


@dataclass(frozen=True)
class AddEmptyColumn(Alter, theirs.AddColumn):
    def action(self) -> str:
        return f"ADD COLUMN {self.column} BIGINT"

    def apply(self, table: Table) -> Table:
        return super().apply(table.fold())


@dataclass(frozen=True)
class AddComputedColumn(AddEmptyColumn):
    def action(self) -> str:
        return f"{super().action()} DEFAULT id * 10 + coalesce(n, 0)"

    def apply(self, table: Table) -> Table:
        table = super().apply(table)
        base = {}
        for key, row in table.base.items():
            computed = {self.column: key * 10 + int(row.values.get("n") or 0)}
            values = {**row.values, **computed}
            base[key] = replace(row, values=values, updated=OLD_OR_NEW)
        return replace(table, base=base)


@dataclass(frozen=True)
class OurDropColumn(Alter):
    column: str

    def fit(self, world: World) -> Self | None:
        return self if self.column in world.current.table.columns else None

    def action(self) -> str:
        return f"DROP COLUMN {self.column}"

    def apply(self, table: Table) -> Table:
        return table.fold().rename(self.column, None)


@dataclass(frozen=True)
class OurRenameColumn(Alter, theirs.RenameColumn):
    def action(self) -> str:
        return f"RENAME COLUMN {self.column} TO {self.new_name}"

    def apply(self, table: Table) -> Table:
        return super().apply(table.fold())


@dataclass(frozen=True)
class OurRestore(restores.Restore, OurStep):
    folds_first = True

    def command(self, path: str) -> list[str]:
        return ["restore", path, "--version", str(self.version)]

    def run(self, world: World) -> None:
        world.ours().restore(self.version)

    def apply(self, table: Table) -> Table:
        # What an earlier restore set aside stays so, but no longer has a known outcome.
        restored = table.restored and replace(table.restored, shows_changes=False)
        return replace(self.table, restored=restored)


def note_fold(world: World) -> int:
    """Returns the version that has every row."""
    dataset = world.current
    dataset.possible = [table.fold() for table in dataset.possible]
    verify_dataset(world, dataset)
    return dataset.version


@dataclass(frozen=True)
class OurTag(references.Tag):
    def play(self, world: World) -> None:
        name = references.TAGS[self.choice % len(references.TAGS)]
        if old := world.tags.pop(name, None):
            world.session.open(old.dataset.root).delete_tag(name)
        world.ours().tag(name)
        version = note_fold(world)
        world.tags[name] = Pin(world.current, version, world.current.history[version])


@dataclass(frozen=True)
class OurBranch(references.Branch):
    def play(self, world: World) -> None:
        name = self.free_names(world)[0]
        world.ours().create_branch(name)
        references.start_from(world, note_fold(world), world.current.root, name)


@dataclass(frozen=True)
class OurDropBranch(references.DropBranch):
    def delete(self, world: World, root: str, name: str) -> None:
        world.session.open(root).delete_branch(name)
