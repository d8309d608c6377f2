"""One way to call a function, and what DuckDB's answer is worth for it."""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass

from .outcomes import same

SLOT = re.compile(r"<([a-z|]+)>")
ZONES = ("UTC", "America/New_York")
NAMES = re.compile(r"^\w+(?:\|\w+)+(?=\()")


@dataclass(frozen=True)
class Difference:
    """A known difference from DuckDB, for which docs/dialect.md has these `words`."""

    words: str
    applies: Callable[[str, object, object], object]
    # Whether constants and columns may differ in this way too.
    among_ours: bool = False


@dataclass(frozen=True)
class Call:
    """`ours`, `theirs` and `aliases` are format strings, with a slot for each kind."""

    kinds: tuple[str, ...]
    ours: str
    theirs: str | None
    aliases: tuple[str, ...]
    differences: tuple[Difference, ...]
    zone: str

    def __str__(self):
        text = self.ours.format(*self.kinds)
        return text if self.zone == "UTC" else f"{text} in {self.zone}"

    def accepts(self, label, found, right):
        tolerance = 1e-6 if "float" in self.kinds else 1e-12
        known = (known.applies(label, found, right) for known in self.differences)
        return same(found, right, tolerance, self.noise) or any(known)

    def agrees(self, label, one, other):
        """Whether two of Pennon's own outcomes are as alike as they must be."""
        return same(one, other, noise=self.noise) or any(
            known.applies(label, one, other) or known.applies(label, other, one)
            for known in self.differences
            if known.among_ours
        )

    @property
    def noise(self):
        """What sums of moderate doubles may lose when their terms cancel."""
        return 1e-11 if {"real", "vector"} & set(self.kinds) else 0


def calls(text, *differences, duck="", zones=("UTC",)):
    """The calls that a text such as `left(<text>, <int|big>)` stands for.

    `a|b(...)` gives a function's other names. `duck` is DuckDB's spelling: a name, a
    format string, or `None` if it lacks the function.
    """
    slots = [slot.split("|") for slot in SLOT.findall(text)]
    numbers = itertools.count()
    escaped = text.replace("{", "{{").replace("}", "}}")
    template = SLOT.sub(lambda _: f"{{{next(numbers)}}}", escaped)
    names = NAMES.match(template)
    spellings = [template]
    if names:
        spellings = [name + template[names.end() :] for name in names[0].split("|")]
    ours, *aliases = spellings
    if duck == "":
        duck = ours
    elif duck and duck.isidentifier():
        duck += ours[ours.index("(") :]
    # Several choices go together: `<int|big> + <int|big>` is two calls.
    choices = range(max(map(len, slots), default=1))
    kinds = [tuple(slot[n % len(slot)] for slot in slots) for n in choices]
    return [
        Call(kind, ours, duck, tuple(aliases), differences, zone)
        for kind in kinds
        for zone in zones
    ]


def several(names, form, *differences, **options):
    """The same form of call, with each name in place of `@`."""
    texts = (form.replace("@", name) for name in names.split(","))
    return [call for text in texts for call in calls(text, *differences, **options)]
