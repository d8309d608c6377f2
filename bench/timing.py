"""How often work is repeated. One rule serves every engine."""

from collections.abc import Callable, Mapping
from statistics import median
from typing import TypeVar

Label = TypeVar("Label")
ROUNDS = 7


def repeats(seconds: float) -> int:
    if seconds > 2:
        return 1
    return 3 if seconds > 0.05 else 25


def settle(warm_up: float, series: Callable[[int], list[float]]) -> float:
    """The median of as many runs as their own length calls for.

    `series(n)` times n runs. Work that takes over 20 s gains nothing from a warm
    process, so its warm-up is its measurement.
    """
    if warm_up > 20:
        return warm_up
    seconds, runs = warm_up, 0
    while repeats(seconds) > runs:
        runs = repeats(seconds)
        seconds = median(series(runs))
    return seconds


def measure(once: Callable[[], float], warm_up: float | None = None) -> float:
    """Time work that reports its own seconds, warming up unless that is done."""
    first = once() if warm_up is None else warm_up
    return settle(first, lambda runs: [once() for _ in range(runs)])


def runs_a_turn(seconds: float) -> int:
    return 1 if seconds > 0.3 else 3 if seconds > 0.02 else 9


def in_turns(rivals: Mapping[Label, Callable[[], float]]) -> dict[Label, float]:
    """The median of each rival's rounds.

    A shared machine's speed drifts by more than the margin of a close comparison,
    so its sides must take turns.
    """
    rounds = [{label: once() for label, once in rivals.items()} for _ in range(ROUNDS)]
    return {label: median(times[label] for times in rounds) for label in rivals}
