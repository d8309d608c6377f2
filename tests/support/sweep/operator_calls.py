"""Every operator and cast, with the kinds of argument to try it on."""

from . import differences as known
from .call import ZONES, calls, several
from .values import ANY, INTEGER, NUMBER

OPERATORS = [
    *several("+,-,*,%", f"{NUMBER} @ {NUMBER}", known.WIDER_DECIMALS),
    *several(
        "+,*,%",
        "<int|big|decimal|unsigned> @ <decimal|double|float|int>",
        known.WIDER_DECIMALS,
    ),
    *calls(f"{INTEGER} / {INTEGER}", duck="{0} // {1}"),
    *calls("<double|decimal|int> / <double|decimal|decimal>"),
    *calls("-<tiny|big|double|decimal|interval>", known.OVERFLOW),
    *several("&,|", f"{INTEGER} @ {INTEGER}"),
    *several("<<,>>", "<big> @ <places>", known.SHIFTS),
    *several("=,<,>=,IS DISTINCT FROM", f"{ANY} @ {ANY}"),
    *several(
        "=,<",
        "<big|big|unsigned|float|wide> @ <double|decimal|big|double|decimal>",
        known.COMMON_DECIMAL,
    ),
    *several(
        "=,<",
        "<stamp|date|date|far> @ <zoned|zoned|stamp|date>",
        known.YEARS,
        zones=ZONES,
    ),
    *calls("<item|list> BETWEEN <item|list> AND <item|list>"),
    *several(
        "IN,NOT IN", "<item|list|struct> @ (<item|list|struct>, <item|list|struct>)"
    ),
    *several("= ANY,<> ALL,> ANY", "<item> @(<list>)", known.NULL_LIST),
    *several("AND,OR", "<bool> @ <bool>"),
    *calls("NOT <bool>"),
    *several("TRUE,NOT FALSE,UNKNOWN", "<bool> IS @"),
    *calls(f"{ANY} IS NULL"),
    *calls("CASE <item> WHEN <item> THEN 1 ELSE 0 END"),
    *calls("CASE WHEN <bool> THEN <bool> ELSE <bool> END"),
    *calls("<text|text|list|blob> || <text|int|list|blob>", known.NULL_LIST),
    *several("LIKE,NOT LIKE,ILIKE", "<text> @ <like>"),
    *calls(
        "<text> ~ <regex>", known.INVALID_BESIDE_NULL, duck="regexp_matches({0}, {1})"
    ),
    *calls(
        "<text> !~* <regex>",
        known.INVALID_BESIDE_NULL,
        duck="NOT regexp_matches({0}, {1}, 'i')",
    ),
    *calls("<list> @> <list>"),
    *calls("<list> <@ <list>"),
    *calls("<vector> <-> <vector>", known.INVALID_BESIDE_NULL, known.NULL_IN_VECTOR),
    *calls("<vector> <=> <vector>", known.ZERO_VECTOR, known.NULL_IN_VECTOR),
    *calls(
        "<vector> <#> <vector>",
        known.NULL_IN_VECTOR,
        duck="-list_inner_product({0}, {1})",
    ),
    *calls("(<list>)[<small>]"),
    *calls("(<list>)[<small>:<small>]"),
    *calls("(<struct|map>)['a']"),
    *several("+,-", "<date|stamp|far|time|interval> @ <interval>"),
    *several("+,-", "<zoned> @ <interval>", zones=ZONES),
    *several("+,-", "<date> @ CAST(<small> AS INT)"),
    *calls("<date|stamp|far|stamp> - <date|stamp|far|date>", known.YEARS),
    *calls("<time> - <time>", duck=None),
    *calls("<zoned> - <stamp>"),
    *calls(
        "<stamp|zoned|far> AT TIME ZONE <zone>", known.INVALID_BESIDE_NULL, zones=ZONES
    ),
]

NUMBERS = "TINYINT,INT,BIGINT,UBIGINT,FLOAT,DOUBLE,DECIMAL(4),DECIMAL(38)"
CASTS = [
    *several(NUMBERS, f"CAST({NUMBER} AS @)"),
    *several(NUMBERS, "TRY_CAST(<numeral|double> AS @)", known.FRACTION_AS_INTEGER),
    *calls("CAST(<bool> AS INT)"),
    *calls("CAST(<numeral|double|decimal> AS DECIMAL(9,1))"),
    *calls("CAST(<numeral> AS INT)", known.FRACTION_AS_INTEGER),
    *calls("CAST(<truth|int|double> AS BOOLEAN)", known.PADDED),
    *calls("CAST(<bool|big|decimal|date|double|blob> AS VARCHAR)", known.FLOAT_AS_TEXT),
    *several(
        "DATE,TIMESTAMP,TIMESTAMPTZ",
        "CAST(<moment|date|stamp|zoned> AS @)",
        known.PADDED,
        known.YEARS,
        zones=ZONES,
    ),
    *calls("TRY_CAST(<moment> AS TIMESTAMP)", known.PADDED),
    *calls("CAST(<clock|stamp> AS TIME)"),
    *calls("CAST(<span> AS INTERVAL)"),
    *calls("CAST(<doubles|words> AS INT[])"),
    *several(
        "=,>,IS DISTINCT FROM",
        "TRY_CAST(<big|numeral> AS TINYINT) @ <tiny>",
        known.FRACTION_AS_INTEGER,
    ),
    *calls(
        "CAST(<stamp> AS TIMESTAMP(0)) = CAST(<stamp> AS TIMESTAMP(0))",
        duck="date_trunc('second', {0}) = date_trunc('second', {1})",
    ),
    *calls("CAST(<zoned> AS TIMESTAMP) <= <stamp>", zones=ZONES),
    *calls("arrow_cast(<big|double|numeral>, 'Int32')", duck=None),
    *calls("arrow_try_cast(<big|double>, 'Int32')", duck=None),
    *calls("cast_to_type(<double>, <int>)"),
    *calls("try_cast_to_type(<double>, <int>)", duck="TRY_CAST({0} AS INT)"),
]
