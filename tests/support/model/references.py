"""pylance's steps that hold on to a version: tags, branches, clones and detached commits."""

from dataclasses import dataclass, replace
from typing import Self

import lance

from support.model.step import RowsStep, Step
from support.model.world import Dataset, Pin, World

TAGS = ("red", "blue")
BRANCHES = ("dev", "team/trial")


def tag(world: World, name: str, version: int) -> None:
    dataset = world.current
    world.theirs().tags.create(name, (dataset.branch, version))
    world.tags[name] = Pin(dataset, version, dataset.history[version])


def start_from(world: World, version: int, root: str, branch: str | None) -> None:
    """Goes on in a new dataset, which has a version's base and none of the tier."""
    parent = world.current
    world.current = Dataset(root, branch, [parent.history[version]], parent)
    world.datasets.append(world.current)


@dataclass(frozen=True)
class Switch(Step):
    """Goes on in another dataset."""

    choice: int

    def fit(self, world: World) -> Self | None:
        return self if len(world.datasets) > 1 else None

    def run(self, world: World) -> None:
        others = [other for other in world.datasets if other is not world.current]
        world.current = others[self.choice % len(others)]


@dataclass(frozen=True)
class Tag(Step):
    """Takes the name from the version that had it."""

    choice: int

    def run(self, world: World) -> None:
        name = TAGS[self.choice % len(TAGS)]
        if old := world.tags.pop(name, None):
            world.theirs(old.dataset.root).tags.delete(name)
        tag(world, name, world.old_version(self.choice // len(TAGS)))


@dataclass(frozen=True)
class Branch(Step):
    choice: int

    @staticmethod
    def free_names(world: World) -> list[str]:
        taken = {dataset.branch for dataset in world.datasets}
        return [name for name in BRANCHES if name not in taken]

    def fit(self, world: World) -> Self | None:
        return self if self.free_names(world) else None

    def run(self, world: World) -> None:
        parent = world.current
        name = self.free_names(world)[0]
        version = world.old_version(self.choice)
        world.theirs(parent.root).create_branch(name, (parent.branch, version))
        start_from(world, version, parent.root, name)


@dataclass(frozen=True)
class DropBranch(Step):
    """Frees its name, and the files that it alone needed."""

    removes_files = True

    def fit(self, world: World) -> Self | None:
        needed = [dataset.parent for dataset in world.datasets]
        needed += [pin.dataset for pin in (*world.tags.values(), *world.detached)]
        return self if world.current.branch and world.current not in needed else None

    def delete(self, world: World, root: str, name: str) -> None:
        world.theirs(root).branches.delete(name)

    def run(self, world: World) -> None:
        dropped = world.current
        assert dropped.branch and dropped.parent
        self.delete(world, dropped.root, dropped.branch)
        world.datasets.remove(dropped)
        world.current = dropped.parent


@dataclass(frozen=True)
class Clone(Step):
    """Of a version that gets a tag for good, since no vacuum can know of a clone."""

    choice: int

    def fit(self, world: World) -> Self | None:
        return None if "cloned" in world.tags else self

    def run(self, world: World) -> None:
        version = world.old_version(self.choice)
        path = f"{world.storage.folder}/clone.lance"
        tag(world, "cloned", version)
        world.theirs(world.current.root).shallow_clone(path, "cloned")
        start_from(world, version, path, None)


@dataclass(frozen=True)
class DetachedAppend(RowsStep):
    """Makes a version that is in no history."""

    def fit(self, world: World) -> Self | None:
        table = world.current.table
        keys = tuple(key for key in self.keys if key not in table.base)
        can_be_taken = keys and not world.detached
        return replace(self, keys=keys, columns=table.columns) if can_be_taken else None

    def run(self, world: World) -> None:
        dataset = world.theirs()
        options = world.storage.options or None
        fragments = lance.fragment.write_fragments(
            self.source(), dataset, storage_options=options
        )
        append = lance.LanceOperation.Append(fragments)
        detached = dataset.commit(dataset, append, dataset.version, detached=True)
        table = world.current.table.base_alone().write_base(self.rows())
        world.detached.append(Pin(world.current, detached.version, table))
