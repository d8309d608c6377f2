"""How often work is repeated. One rule serves every engine."""

from collections.abc import Callable
from statistics import median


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
