"""Brings a parameter to a plain value, a list, or its text and its Arrow type."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeAlias

from pennon._errors import InvalidError
from pennon._inputs import is_a

Parameters: TypeAlias = Sequence[Any] | Mapping[str, Any]

MOST_DIGITS = 38
MOST_NESTING = 16


def split(params: Parameters | None) -> tuple[list[object], list[tuple[str, object]]]:
    """Those that go by position, and those that go by name."""
    if isinstance(params, Mapping):
        return [], [(name, encode(value)) for name, value in params.items()]
    if params is None or isinstance(params, list | tuple):
        return [encode(value) for value in params or ()], []
    raise TypeError(f"params is a list, a tuple or a dict, not {type(params).__name__}")


def encode(value: Any, depth: int = 0) -> object:
    if value is None or isinstance(value, bool | float | str | bytes):
        return value
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**63 else decimal(Decimal(value))
    if isinstance(value, list | tuple | set | frozenset | range):
        if depth == MOST_NESTING:
            raise InvalidError(f"a parameter is nested more than {MOST_NESTING} deep")
        return [encode(item, depth + 1) for item in value]
    if isinstance(value, Decimal):
        return decimal(value)
    if isinstance(value, date | time | timedelta):
        return temporal(value)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if is_a(value, "pyarrow", "Scalar"):
        return encode(value.as_py(), depth)
    is_numpy = is_a(value, "numpy", "generic") or is_a(value, "numpy", "ndarray")
    # NumPy turns its finer times into bare integers.
    if is_numpy and value.dtype.kind not in "mM":
        return encode(value.tolist(), depth + 1)
    raise TypeError(f"a parameter cannot be of type {type(value).__name__}")


def decimal(value: Decimal) -> tuple[str, str]:
    _, digits, exponent = value.as_tuple()
    if isinstance(exponent, int):
        scale = max(0, -exponent)
        precision = max(len(digits) + max(0, exponent), scale)
        if precision <= MOST_DIGITS:
            return f"{value:f}", f"Decimal128({precision}, {scale})"
    raise InvalidError(f"a parameter must be a number of at most {MOST_DIGITS} digits")


def temporal(value: date | time | timedelta) -> tuple[str, str] | None:
    if value != value:  # pandas.NaT
        return None
    if isinstance(value, timedelta):
        nanoseconds = (value.seconds * 10**6 + value.microseconds) * 1000
        nanoseconds += getattr(value, "nanoseconds", 0)
        return f"{value.days} days {nanoseconds} nanoseconds", "Interval(MonthDayNano)"
    if isinstance(value, datetime):
        unit = "ns" if getattr(value, "nanosecond", 0) else "us"
        zone = "" if value.utcoffset() is None else ', "UTC"'
        return value.isoformat(), f"Timestamp({unit}{zone})"
    if isinstance(value, date):
        return value.isoformat(), "Date32"
    if value.tzinfo:
        raise InvalidError("a parameter that is a time of day cannot have a zone")
    return value.isoformat(), "Time64(us)"
