"""pylance's restore, and what becomes of the fresh writes that it sets aside."""

from dataclasses import dataclass, field, replace
from random import Random
from typing import Self

from support.model.our_steps import Compact
from support.model.step import COLUMNS, FIELDS, KEYS, Step
from support.model.table import Restored, Table, Values
from support.model.verify import query, require
from support.model.world import World


@dataclass(frozen=True)
class Restore(Step):
    choice: int
    version: int = field(default=0, repr=False)
    table: Table = field(default=Table(()), repr=False)

    @classmethod
    def draw(cls, rng: Random) -> Self:
        return cls(FIELDS["choice"](rng))

    def fit(self, world: World) -> Self | None:
        if not world.current.history:
            return None
        version = world.old_version(self.choice)
        return replace(self, version=version, table=world.current.history[version])

    def run(self, world: World) -> None:
        world.theirs(version=self.version).restore()

    def apply(self, table: Table) -> Table:
        is_only_one = table.restored is None
        restored = Restored(self.table.rows(), table.fresh, shows_changes=is_only_one)
        return replace(self.table, restored=restored)


@dataclass(frozen=True)
class RestoreSameColumns(Restore):
    """The rows of a held writer fit the table both before it and after."""

    def fit(self, world: World) -> Self | None:
        step = super().fit(world)
        is_same = step and step.table.columns == world.current.table.columns
        return step if is_same else None


@dataclass(frozen=True)
class DropSetAside(Step):
    def fit(self, world: World) -> Self | None:
        return self if world.current.table.restored else None

    def run(self, world: World) -> None:
        world.ours().drop_set_aside()

    def apply(self, table: Table) -> Table:
        return replace(table, restored=None)


def lasting(values: Values | None) -> Values | None:
    """The columns that every version has."""
    return values and {name: values[name] for name in COLUMNS if name in values}


@dataclass(frozen=True)
class KeepSetAside(Step):
    """Then compacts, so that the rows tell all that it wrote.

    Earlier restores and dead tiers may have left writes too. So the model says only
    which keys must come back and which must not, and takes the others as they are.
    """

    def fit(self, world: World) -> Self | None:
        return self if world.current.table.restored else None

    def play(self, world: World) -> None:
        dataset = world.current
        before = dataset.table.rows()
        world.ours().keep_set_aside()
        after = query(world, f"'{world.path}'")
        changed = {
            key: after.get(key) for key in KEYS if after.get(key) != before.get(key)
        }
        promises = [self.promised(table) for table in dataset.possible]
        for key in KEYS:
            if all(key in promised for promised in promises):
                found = lasting(after.get(key))
                allowed = [promised[key] for promised in promises]
                if found not in allowed:
                    require("the kept writes", {key: found}, {key: allowed[0]})
        world.ours().compact()
        dataset.possible = [
            replace(Compact().apply(table.log(changed)), restored=None)
            for table in dataset.possible
        ]

    @staticmethod
    def promised(table: Table) -> dict[int, Values | None]:
        """A write comes back unless its key has been changed since the restore."""
        if not table.restored:
            return {}
        now = table.rows()
        promised = dict(table.restored.set_aside)
        for key in KEYS:
            then = table.restored.rows.get(key)
            is_changed = lasting(now.get(key)) != lasting(then)
            if key in table.fresh or (is_changed and table.restored.shows_changes):
                promised[key] = now.get(key)
            elif is_changed:
                promised.pop(key, None)
        return {key: lasting(values) for key, values in promised.items()}
