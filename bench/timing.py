"""How work is repeated and timed. One rule serves every engine."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

Label = TypeVar("Label")

ROUNDS = 3
CLOSE_ROUNDS = 7
"""For sides that differ by little."""
SLOW = 2
"""Work that takes more seconds than this has one turn, in the middle round."""
VERY_SLOW = 20
"""Work this long gains nothing from a warm process, so its warm-up is its one turn."""


@dataclass(frozen=True)
class Side:
    """One side of a comparison, which has run once already."""

    warm_up: float
    series: Callable[[int], list[float]]
    """Gives the seconds of that many runs."""

    @staticmethod
    def of(once: Callable[[], float], warm_up: float | None = None) -> "Side":
        """Work that reports its own seconds. It is warmed up, unless that is done."""
        first = once() if warm_up is None else warm_up
        return Side(first, lambda runs: [once() for _ in range(runs)])


def runs_a_turn(seconds: float) -> int:
    return 1 if seconds > 0.3 else 3 if seconds > 0.02 else 9


def in_turns(sides: Mapping[Label, Side], rounds: int = ROUNDS) -> dict[Label, float]:
    """The median of each side's turns.

    A shared machine's speed drifts from one minute to the next, so times are
    comparable only if the sides take turns.
    """
    turns: dict[Label, list[float]] = {label: [] for label in sides}
    for number in range(rounds):
        for label, side in sides.items():
            seconds = min(turns[label], default=side.warm_up)
            if seconds <= SLOW or (seconds <= VERY_SLOW and number == rounds // 2):
                turns[label].append(median(side.series(runs_a_turn(seconds))))
    return {
        label: median(turns[label] or [side.warm_up]) for label, side in sides.items()
    }
