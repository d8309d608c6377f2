"""Lists of steps: drawn from a seed, played against the model, and shrunk."""

import re
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from random import Random
from typing import TypeVar

import lance
import pennon

from support.model import alterations, references, restores
from support.model import our_steps as ours
from support.model import their_steps as theirs
from support.model.interruption import Interrupted
from support.model.lookups import BALLAST
from support.model.step import COLUMNS, INDICES, RowsStep, Step
from support.model.storage import Call, Storage
from support.model.table import Table
from support.model.verify import Mismatch, verify
from support.model.world import Dataset, World

Kind = TypeVar("Kind", bound=Step)

# Each kind of step, and how often it is drawn.
WRITERS: Mapping[type[ours.OurStep], int] = {
    ours.Upsert: 8,
    ours.Patch: 5,
    ours.Delete: 5,
    ours.Flush: 7,
    ours.Compact: 6,
    ours.Merge: 3,
    ours.Import: 2,
    ours.SqlInsert: 2,
    ours.SqlMerge: 3,
    ours.SqlUpdate: 3,
    ours.SqlUpdateAll: 2,
    ours.SqlDelete: 1,
    ours.DeleteWhere: 1,
    ours.Overwrite: 1,
    ours.CreateIndex: 3,
    ours.DropIndex: 1,
    ours.Analyze: 1,
    ours.Vacuum: 4,
}
# These can be taken without knowing whether a held writer has committed.
MEANWHILE: Mapping[type[Step], int] = {
    **{kind: n for kind, n in WRITERS.items() if not issubclass(kind, ours.Import)},
    ours.StreamedUpsert: 5,
    theirs.TheirUpsert: 3,
    theirs.TheirAppend: 3,
    theirs.TheirMerge: 3,
    theirs.TheirDelete: 2,
    theirs.TheirUpdate: 2,
    theirs.TheirOverwrite: 1,
    theirs.TheirCompact: 4,
    theirs.TheirCleanup: 2,
    theirs.BuildIndex: 3,
    theirs.AddColumn: 2,
    restores.RestoreSameColumns: 2,
}
ALTERATIONS: Mapping[type[ours.OurStep], int] = {
    alterations.AddEmptyColumn: 1,
    alterations.AddComputedColumn: 2,
    alterations.OurDropColumn: 2,
    alterations.OurRenameColumn: 2,
    alterations.OurRestore: 2,
}
# These can be taken without knowing the table's spare columns either.
BESIDE_ALTERATIONS: Mapping[type[Step], int] = {
    ours.Upsert: 4,
    ours.StreamedUpsert: 4,
    ours.Patch: 2,
    ours.Delete: 2,
    ours.SqlUpdate: 2,
    ours.Compact: 2,
    theirs.TheirDelete: 1,
    theirs.TheirUpdate: 1,
    theirs.TheirCompact: 1,
}
STEPS: Mapping[type[Step], int] = {
    **WRITERS,
    **ALTERATIONS,
    **MEANWHILE,
    ours.VacuumNextWeek: 2,
    ours.Check: 2,
    theirs.UpdateIndices: 3,
    theirs.DropColumn: 2,
    theirs.RenameColumn: 2,
    references.Switch: 6,
    references.Tag: 2,
    references.Branch: 2,
    references.DropBranch: 2,
    alterations.OurTag: 2,
    alterations.OurBranch: 1,
    alterations.OurDropBranch: 2,
    references.Clone: 1,
    references.DetachedAppend: 1,
    restores.Restore: 2,
    restores.KeepSetAside: 6,
    restores.DropSetAside: 3,
}
INTERRUPTED_SHARE = 0.1
FIRST_ROWS = RowsStep(tuple(range(24)), 0)


@dataclass(frozen=True)
class Scenario:
    stable_row_ids: bool
    steps: tuple[Step, ...]
    has_ballast: bool = False

    def __str__(self) -> str:
        steps = "".join(f"\n  {step}" for step in self.steps)
        ids = f"{'With' if self.stable_row_ids else 'Without'} stable row ids"
        return f"{ids}{', and with ballast' if self.has_ballast else ''}:{steps}"


@dataclass(frozen=True)
class Failure:
    scenario: Scenario
    """Up to the step that failed."""
    error: BaseException
    log: list[str]

    @property
    def kind(self) -> str:
        """The same for failures that look alike."""
        if isinstance(self.error, Mismatch):
            return str(self.error.args[0])
        words = re.sub(r"\S*[/\d]\S*", "_", str(self.error))
        return f"{type(self.error).__name__}: {words[:100]}"

    def __str__(self) -> str:
        return "\n".join([str(self.scenario), *self.log[-1:], repr(self.error)])


def draw_step(rng: Random, weights: Mapping[type[Kind], int]) -> Kind:
    (kind,) = rng.choices(list(weights), list(weights.values()))
    return kind.draw(rng)


def draw_interruption(rng: Random) -> Interrupted:
    writes_only = rng.random() < 0.6
    # Commands make from a few calls to hundreds.
    call = Call(1 + int(rng.expovariate(1 / (6 if writes_only else 35))), writes_only)
    alters = rng.random() < 0.25
    writers, rivals = (
        (ALTERATIONS, BESIDE_ALTERATIONS) if alters else (WRITERS, MEANWHILE)
    )
    meanwhile = [draw_step(rng, rivals) for _ in range(rng.randrange(4))]
    if alters:
        meanwhile = [
            replace(step, columns=COLUMNS) if isinstance(step, RowsStep) else step
            for step in meanwhile
        ]
    if meanwhile and rng.random() < 0.6:
        meanwhile.append(ours.Vacuum())
    is_killed = rng.random() < (0.15 if meanwhile else 1)
    return Interrupted(draw_step(rng, writers), call, tuple(meanwhile), is_killed)


def draw(seed: int, length: int) -> Scenario:
    rng = Random(seed)
    steps = (
        draw_interruption(rng)
        if rng.random() < INTERRUPTED_SHARE
        else draw_step(rng, STEPS)
        for _ in range(length)
    )
    return Scenario(seed % 2 == 1, tuple(steps))


def draw_with_ballast(seed: int, length: int) -> Scenario:
    """Starts by indexing every column, and has no overwrite, which would end the ballast."""

    def overwrites(step: Step) -> bool:
        if isinstance(step, Interrupted):
            return any(map(overwrites, (step.writer, *step.meanwhile)))
        return isinstance(step, ours.Overwrite | theirs.TheirOverwrite)

    rng = Random(seed)
    choices = {INDICES[n][0]: n for n in rng.sample(range(len(INDICES)), len(INDICES))}
    builders = (ours.CreateIndex, theirs.BuildIndex)
    first = [rng.choice(builders)(choice) for choice in choices.values()]
    drawn = draw(seed, length)
    steps = (*first, *(step for step in drawn.steps if not overwrites(step)))
    return replace(drawn, steps=steps, has_ballast=True)


def simpler(steps: tuple[Step, ...], place: int) -> Iterator[tuple[Step, ...]]:
    """The steps without one of them, or without a part of it."""
    step = steps[place]
    replacements: list[tuple[Step, ...]] = [()]
    if isinstance(step, Interrupted):
        others = step.meanwhile
        replacements += [(step.writer, *others), others]
        for at in range(len(others)):
            fewer = others[:at] + others[at + 1 :]
            replacements.append((replace(step, meanwhile=fewer),))
    return (steps[:place] + new + steps[place + 1 :] for new in replacements)


@dataclass
class Player:
    storage: Callable[[Path], Storage]
    """Makes an empty one, given a scratch folder."""
    counts: Counter[str] = field(default_factory=Counter)

    def create(self, storage: Storage, scenario: Scenario) -> World:
        stable_row_ids = scenario.stable_row_ids
        table = Table(COLUMNS).write_base(FIRST_ROWS.rows())
        trunk = Dataset(f"{storage.folder}/t.lance", None, [table])
        lance.write_dataset(
            FIRST_ROWS.source(),
            trunk.path,
            max_rows_per_file=8,
            enable_stable_row_ids=stable_row_ids,
            storage_options=storage.options or None,
        )
        session = pennon.Session(threads=1, sync=False, storage_options=storage.options)
        world = World(storage, session, stable_row_ids, self.counts, trunk, [trunk])
        if scenario.has_ballast:
            world.has_ballast = True
            world.theirs().insert(BALLAST.source())
            trunk.possible = [table.write_base(BALLAST.rows())]
        return world

    def play(self, scenario: Scenario) -> Failure | None:
        with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            world = self.create(self.storage(Path(scratch)), scenario)
            verify(world, everything=True)
            for number, drawn in enumerate(scenario.steps, 1):
                try:
                    if step := drawn.fit(world):
                        world.steps_taken += 1
                        self.counts["steps"] += 1
                        self.counts[type(step).__name__] += 1
                        step.play(world)
                        verify(world, everything=step.removes_files)
                except (KeyboardInterrupt, SystemExit):
                    raise
                except BaseException as error:  # A panic in pylance is no `Exception`.
                    taken = replace(scenario, steps=scenario.steps[:number])
                    return Failure(taken, error, world.log)
        return None

    def shrink(self, failure: Failure) -> Failure:
        """Leaves out steps for as long as it fails in the same way."""
        player = Player(self.storage)

        def attempt(steps: tuple[Step, ...]) -> Failure | None:
            again = player.play(replace(failure.scenario, steps=steps))
            return again if again and again.kind == failure.kind else None

        for size in (16, 8, 4, 2):
            for start in reversed(range(0, len(failure.scenario.steps) - size, size)):
                steps = failure.scenario.steps
                failure = attempt(steps[:start] + steps[start + size :]) or failure
        place = 0
        while place < len(failure.scenario.steps):
            attempts = map(attempt, simpler(failure.scenario.steps, place))
            if smaller := next(filter(None, attempts), None):
                failure = smaller
            else:
                place += 1
        return failure
