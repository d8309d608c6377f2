"""A command that is held at a storage call while others write, and then goes on or dies."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

from support.cli import finish
from support.model.our_steps import OurStep
from support.model.restores import Restore
from support.model.step import Step
from support.model.storage import Call
from support.model.table import Refused, Table
from support.model.verify import Mismatch
from support.model.world import World
from support.tables import arrow_stream

# What others' commits and vacuums may cost a held command. It must say so, and fail.
EXCUSES = re.compile(
    "fenced|another writer|already has the key|does not exist|no such file|not found"
    "|have changed|a cleanup (has just )?removed|may or may not have been committed"
)


def after(table: Table, steps: Sequence[Step]) -> Table:
    return reduce(lambda table, step: step.apply(table), steps, table)


@dataclass(frozen=True)
class Interrupted(Step):
    removes_files = True

    writer: OurStep
    call: Call
    meanwhile: tuple[Step, ...]
    is_killed: bool

    def fit(self, world: World) -> Self | None:
        writer = self.writer.fit(world)
        meanwhile = self.meanwhile
        if self.writer.removes_files:
            # Only a grace period protects a version that is restored as it is removed.
            meanwhile = tuple(s for s in meanwhile if not isinstance(s, Restore))
        return writer and replace(self, writer=writer, meanwhile=meanwhile)

    def play(self, world: World) -> None:
        dataset = world.current
        before = dataset.possible
        source = self.writer.source()
        stdin = b"" if source is None else arrow_stream(source)
        command = self.writer.command(world.path)
        others = []
        with world.storage.hold(command, stdin, self.call) as held:
            world.counts["writers held"] += held.was_reached
            for step in self.meanwhile if held.was_reached else ():
                if fitted := step.fit(world):
                    fitted.play(world)
                    others.append(fitted)
            is_killed = self.is_killed and held.was_reached
            if is_killed:
                held.process.kill()
            else:
                held.release()
            outcome = finish(held.process)
        if self.writer.removes_files:
            world.forget_removed_versions()
        world.log.append(f"exit status {outcome.status}: {outcome.errors.strip()}")

        world.counts["writers killed"] += is_killed
        if outcome.status != 0 and not is_killed:
            excuse = EXCUSES.search(outcome.errors.lower())
            if not (others and excuse):
                raise Mismatch("a command failed", outcome.errors)
            world.counts[f"paused writers that failed with '{excuse[0]}'"] += 1

        without_it = dataset.possible
        if self.writer.folds_first:
            folded = [table.fold() for table in before]
            before = before + folded
            without_it = without_it + [after(table, others) for table in folded]
            without_it += [table.fold() for table in without_it]
        with_it = [end for start in before for end in self.orders(start, others)]
        if self.writer.builds_indices:
            # It covers the rows that it read, and a compaction does so in a later version.
            with_it = [table.with_any_coverage() for table in with_it]
        dataset.possible = with_it if outcome.status == 0 else with_it + without_it

    def orders(self, table: Table, others: list[Step]) -> Iterator[Table]:
        """The write takes effect whole, at one moment between the others."""
        for place in range(len(others) + 1):
            with suppress(Refused):
                yield after(table, [*others[:place], self.writer, *others[place:]])
