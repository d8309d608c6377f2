"""Holds each kind of command at one storage call after another, until it has no more."""

import itertools
from collections.abc import Iterator, Mapping

from support.model import alterations
from support.model import our_steps as ours
from support.model import their_steps as theirs
from support.model.interruption import Interrupted
from support.model.scenario import Failure, Player, Scenario
from support.model.step import Step
from support.model.storage import Call

# A folded generation, a listed one and an unflushed log, with a tombstone.
BEFORE = (
    ours.Upsert((1, 30), 1),
    ours.Compact(),
    ours.Upsert((2, 31), 2),
    ours.Flush(),
    ours.Upsert((2, 3, 32), 3),
    ours.Delete((4, 31)),
)
COMMANDS: Mapping[str, ours.OurStep] = {
    "upsert": ours.Upsert((3, 5, 33), 4),
    "flush": ours.Flush(),
    "compact": ours.Compact(),
    "insert": ours.SqlInsert((33,), 4),
    "update": ours.SqlUpdate((3, 5)),
    "merge": ours.Merge((3, 5, 33), 4),
    "patch": ours.Patch((3, 4, 5, 33), 4, ("note",)),
    "merge into": ours.SqlMerge((3, 5, 6, 33), 4),
    "add column": alterations.AddComputedColumn("x"),
    "restore": alterations.OurRestore(1),
    "overwrite": ours.Overwrite((3, 33), 4),
    "indexed compact": ours.Compact(),
    "index": ours.CreateIndex(1),
    "vacuum": ours.Vacuum(),
}
# Two commits and a vacuum free the version number that the held command has chosen.
RIVALS: Mapping[str, tuple[Step, ...]] = {
    "kill": (),
    "pylance": (
        theirs.TheirAppend((34,), 5),
        theirs.TheirDelete((6,)),
        ours.Vacuum(),
    ),
    "pennon": (
        ours.Upsert((5, 35), 6),
        ours.Compact(),
        ours.SqlDelete((7,)),
        ours.Upsert((36,), 7),
        ours.Vacuum(),
    ),
}
AFTER = (ours.Upsert((37,), 8), ours.Compact(), ours.Vacuum(), ours.Check())


def sweep(
    player: Player, command: str, rivals: str, writes_only: bool, stride: int = 1
) -> Iterator[Failure]:
    def holds() -> int:
        return player.counts["writers held"]

    before = (ours.CreateIndex(0), *BEFORE) if "index" in command else BEFORE
    for turn, number in enumerate(itertools.count(1, stride)):
        call = Call(number, writes_only)
        held = Interrupted(COMMANDS[command], call, RIVALS[rivals], rivals == "kill")
        holds_before = holds()
        if failure := player.play(Scenario(turn % 2 == 1, (*before, held, *AFTER))):
            yield failure
        if holds() == holds_before:
            assert turn > 0, f"{command} was never held"
            return
