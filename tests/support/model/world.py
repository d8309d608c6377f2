"""The datasets and tags of one run, and both tools' handles on them."""

from collections import Counter
from dataclasses import dataclass, field

import lance
import pennon

from support.model.storage import Storage
from support.model.table import Table


@dataclass(eq=False)
class Dataset:
    """A trunk, a branch or a clone."""

    root: str
    """The folder that has its tags."""
    branch: str | None
    possible: list[Table]
    """More than one if no reader can tell yet whether a killed write happened."""
    parent: "Dataset | None" = None
    version: int = 0
    history: dict[int, Table] = field(default_factory=dict)
    """The versions that were verified, and have not been removed."""
    used_row_ids: set[int] = field(default_factory=set)
    writer: pennon.Writer | None = None
    """Stays open while other steps come and go."""

    @property
    def path(self) -> str:
        return f"{self.root}/tree/{self.branch}" if self.branch else self.root

    @property
    def table(self) -> Table:
        return self.possible[0]


@dataclass(frozen=True)
class Pin:
    """A version that must stay readable: one with a tag, or a detached one."""

    dataset: Dataset
    version: int
    table: Table


@dataclass
class World:
    storage: Storage
    session: pennon.Session
    stable_row_ids: bool
    counts: Counter[str]
    current: Dataset
    """The one that steps work on."""
    datasets: list[Dataset]
    tags: dict[str, Pin] = field(default_factory=dict)
    detached: list[Pin] = field(default_factory=list)
    steps_taken: int = 0
    has_ballast: bool = False
    """Whether there are enough rows for Pennon to search an index."""
    log: list[str] = field(default_factory=list)
    """What commands have said, for the report of a failure."""

    @property
    def path(self) -> str:
        return self.current.path

    def ours(self) -> pennon.Table:
        return self.session.open(self.path)

    def theirs(
        self, path: str | None = None, version: int | str | None = None
    ) -> lance.LanceDataset:
        options = self.storage.options or None
        return lance.dataset(path or self.path, version, storage_options=options)

    def old_version(self, choice: int) -> int:
        """One of the current dataset's versions. Recent ones are likelier."""
        versions = sorted(self.current.history, reverse=True)
        return versions[choice % len(versions) if choice % 3 else 0]

    def forget_removed_versions(self) -> None:
        history = self.current.history
        listed = {version["version"] for version in self.theirs().versions()}
        for version in history.keys() - listed:
            del history[version]
