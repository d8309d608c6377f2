"""Where an answer may differ from DuckDB's. docs/dialect.md lists each."""

import math
import re

from .call import Difference
from .outcomes import Failure, same


def refuses(words, message, **options):
    """Pennon fails, with this pattern in its message."""

    def applies(_, found, __):
        return isinstance(found, Failure) and re.search(message, found.message)

    return Difference(words, applies, **options)


def allows(words, message):
    """Pennon gives a value where DuckDB fails, with this pattern in its message."""

    def applies(_, __, right):
        return isinstance(right, Failure) and re.search(message, right.message)

    return Difference(words, applies)


def on(words, arguments, **options):
    """The call has this pattern in its text."""
    return Difference(words, lambda call, *_: re.search(arguments, call), **options)


def gives(words, ours, theirs):
    """Pennon has the one value where DuckDB has the other, in any rows of a window."""

    def applies(call, found, right):
        if same(found, ours) and same(right, theirs):
            return True
        if not (isinstance(found, list) and isinstance(right, list)):
            return False
        pairs = zip(found, right, strict=True)
        return len(found) == len(right) and all(
            same(a, b, noise=1e-11) or applies(call, a, b) for a, b in pairs
        )

    return Difference(words, applies)


NULL = r"CAST\(NULL AS"
NEGATIVE = r"CAST\('-\d+' AS \w+\)"

OVERFLOW = refuses("Overflow in integer", "overflow")
WIDER_DECIMALS = allows("Decimals widen to 38 digits", "Overflow in .* DECIMAL")
COMMON_DECIMAL = refuses(
    "Decimals widen to 38 digits", "Cannot cast to Decimal128", among_ours=True
)
SHIFTS = on("`<<` and `>>`", r"<< CAST\('[^0]|>> CAST\('(-|400)|^CAST\('-.* << ")
ROUNDED_INTEGERS = allows("`round`, `trunc` and `avg` of integers", "Overflow in ROUND")
AVERAGED_INTEGERS = on("`round`, `trunc` and `avg` of integers", r"\d{19}")
NULL_PLACES = allows("A NULL argument", "must not be NULL")
NO_DIGITS_LEFT = on("`trunc(x, -400)`", "'-400'")
SIGN_OF_NAN = gives("`signum` of NaN", math.nan, 0)
POWER_OF_ZERO = refuses("`power(0, -1)`", "zero raised")
FRACTION_AS_INTEGER = on("`'1.5'::INT`", r"'(1\.5| -2\.50 |\.5|1e2)'")
PADDED = on("Spaces around a text", r"' (true|2024-02-29) '")
FLOAT_AS_TEXT = on("A float as text", "'(NaN|1.7e308)'")
NO_SPREAD = gives("`corr` and `regr_slope` of a constant", None, math.nan)

YEARS = refuses(
    "holds the years 1678 to 2261",
    r"exceeds the representa|overflow in -?\d+ \* 1000",
    among_ours=True,
)
INVALID_BESIDE_NULL = Difference(
    "Beside a NULL, an invalid argument",
    lambda call, *pair: (
        re.search(NULL, call)
        and any(isinstance(outcome, Failure) for outcome in pair)
        and None in pair
    ),
    among_ours=True,
)

SHARP_S = on("`upper('ß')`", "ß")
EMPTY_PADDING = allows("`lpad` and `rpad` with an empty filler", "Insufficient padding")
SUBSTRING = on("A negative start counts as in PostgreSQL", NEGATIVE)
FIELD_ZERO = refuses("`split_part(s, d, 0)`", "must not be zero")
NO_DELIMITER = on("with an empty delimiter", r", (''|CAST\(NULL AS VARCHAR\))[,)]")

NULL_LIST = on("A NULL list", r"CAST\(NULL AS \w+\[\]\)")
NULL_ITEM = gives("A NULL argument", None, False)
NULL_DELIMITER = on("A NULL argument", r", CAST\(NULL AS VARCHAR\)\)")
ONLY_NULLS = gives("`array_to_string` of only NULLs", "", None)
ZERO_STEP = refuses("`range` with a step of 0", "step can't be 0|stride: 0")
ZERO_VECTOR = gives("`cosine_distance` of a zero vector", None, math.nan)
NULL_IN_VECTOR = allows("A vector with a NULL item", "can not contain NULL")
NULL_TILES = refuses("`ntile(NULL)`", "NTILE requires")
FROM_THE_END = on("`nth_value(x, -1)`", ", -1")
ANY_WINDOW = allows("All take `DISTINCT`, `FILTER` and `OVER`", "exactly one aggregate")
LEAST_DOUBLE = gives("`median` of the least double", 5e-324, 0.0)
EMPTY_TEXT = gives("`string_to_array` of empty text", [], [""])
WHOLE_DAY = on(
    "tell `1 day` from `24 hours`", "'1 day'.*'24 hours'|'24 hours'.*'1 day'"
)
# DuckDB takes 49 hours for less than a day.
BY_LENGTH = on("`least` and `greatest` go by an interval's length", "'49 hours")
RUNNING_TOTAL = Difference(
    "whose running total passes 38 digits",
    lambda _, *pair: any(
        isinstance(outcome, Failure)
        and re.search(
            r"Overflow in HUGEINT|a sum is out of the range of DECIMAL\(38",
            outcome.message,
        )
        for outcome in pair
    ),
    among_ours=True,
)
