"""Seeded filters of the shapes that an index can answer, in SQL that DuckDB takes too."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

COMPARISONS = ("=", "=", "=", "<>", "<", "<=", ">", ">=")


@dataclass(frozen=True)
class Target:
    """A column to test."""

    name: str
    literals: Sequence[str]
    """In ascending order, so that neighbours make a narrow range."""
    prefixes: Sequence[str] = ()
    is_list: bool = False


def some(rng: Random, target: Target) -> str:
    return ", ".join(rng.choices(target.literals, k=rng.randint(1, 3)))


def maybe_not(rng: Random) -> str:
    return "NOT " if rng.random() < 0.25 else ""


def label_test(rng: Random, target: Target) -> str:
    label = rng.choice(target.literals)
    return rng.choice(
        [
            f"array_has({target.name}, {label})",
            f"array_has_any({target.name}, [{some(rng, target)}])",
            f"array_has_all({target.name}, [{some(rng, target)}])",
        ]
    )


def prefix_test(rng: Random, target: Target) -> str:
    prefix = rng.choice(target.prefixes)
    like = f"{target.name} {maybe_not(rng)}LIKE '{prefix}%'"
    return rng.choice([like, f"starts_with({target.name}, '{prefix}')"])


def one_test(rng: Random, target: Target) -> str:
    name, literals = target.name, target.literals
    if rng.random() < 0.12:
        return f"{name} IS {maybe_not(rng)}NULL"
    if target.is_list:
        return label_test(rng, target)
    if target.prefixes and rng.random() < 0.3:
        return prefix_test(rng, target)
    place = rng.randrange(len(literals))
    low, high = literals[place], rng.choice(literals[place : place + 3])
    null = ", NULL" if rng.random() < 0.1 else ""
    return rng.choice(
        [
            f"{name} {rng.choice(COMPARISONS)} {low}",
            f"{low} {rng.choice(COMPARISONS)} {name}",
            f"{name} {maybe_not(rng)}IN ({some(rng, target)}{null})",
            f"{name} {maybe_not(rng)}BETWEEN {low} AND {high}",
            f"({name} > {low} AND {name} <= {high})",
        ]
    )


def condition(
    rng: Random, first: Target, others: Sequence[Target], depth: int = 2
) -> str:
    """Tests `first`, and perhaps some of `others`."""
    if depth == 0 or rng.random() < 0.55:
        test = one_test(rng, first)
    else:
        second = rng.choice([first, *rng.choices(others, k=2)])
        left, right = (condition(rng, t, others, depth - 1) for t in (first, second))
        test = f"({left} {rng.choice(['AND', 'OR'])} {right})"
    return f"NOT ({test})" if rng.random() < 0.1 else test


def conditions(seed: int, targets: Sequence[Target], count: int) -> list[str]:
    """Each target comes first in its turn."""
    rng = Random(seed)
    turns = range(seed, seed + count)
    return [condition(rng, targets[turn % len(targets)], targets) for turn in turns]
