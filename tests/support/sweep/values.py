"""The arguments to try, by kind, as SQL that Pennon and DuckDB both read."""


def typed(sql_type, *texts):
    """A NULL and each text, cast to the type."""
    quoted = ["NULL", *(f"'{text}'" for text in texts)]
    return [f"CAST({text} AS {sql_type})" for text in quoted]


def nested(sql_type, *values):
    return [f"CAST({value} AS {sql_type})" for value in ("NULL", *values)]


def texts(*values):
    return ["CAST(NULL AS VARCHAR)", *(f"'{value}'" for value in values)]


def struct(a, b):
    return f"{{'a': CAST({a} AS BIGINT), 'b': CAST({b} AS VARCHAR)}}"


def signed(sql_type, bits):
    return typed(sql_type, 0, 1, -1, 7, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


SPECIAL = ("0", "-0.0", "1", "-1", "0.5", "2.5", "-2.5", "NaN", "inf", "-inf")
NAN = "CAST('NaN' AS DOUBLE)"
MINUS_ZERO = "CAST('-0.0' AS DOUBLE)"
TIMES = (
    "1970-01-01 00:00:00",
    "1969-12-31 23:59:59.5",
    "2024-02-29 13:05:09.123456",
    "2024-03-10 02:30:00",
    "2024-11-03 01:30:00",
    "2021-01-03 23:30:00",
)

VALUES = {
    "bool": typed("BOOLEAN", "true", "false"),
    "tiny": signed("TINYINT", 8),
    "int": signed("INTEGER", 32),
    "big": signed("BIGINT", 64),
    "unsigned": typed("UBIGINT", 0, 1, 7, 2**64 - 1),
    "small": typed("BIGINT", 0, 1, 2, 3, 9, -1, -2, -9),
    "places": typed("INTEGER", 0, 1, 2, 20, 400, -1, -2, -400),
    "float": typed("FLOAT", *SPECIAL, "3.4e38"),
    "double": typed("DOUBLE", *SPECIAL, "123.456", "1.7e308", "5e-324"),
    "real": typed("DOUBLE", 0, 1, -1, 0.5, 2.5, 123.456),
    "decimal": typed("DECIMAL(9,2)", 0, 1, -1, 0.05, 2.5, -2.5, "9999999.99"),
    "wide": typed("DECIMAL(38,0)", 0, 1, -7, "9" * 38, "-" + "9" * 38),
    "text": texts("", " ", "a", "abcabc", " a,b,,c ", "Éß𝄞 x", "%_\\"),
    "part": texts("", "a", "bc", ",", " ", "𝄞"),
    "like": texts("", "%", "_", "a%", "%%c", "%B%", "a_c%", "É%"),
    "regex": texts("", "a", "(b)(c)", "^$", ".*", "^a", "B|,", "x*", "("),
    "replacement": texts("", "x", "$\\0", "$1", "\\\\1", "[\\0\\0]", "\\00"),
    "flags": texts("", "i"),
    "numeral": texts(
        *("", " ", "12", " 12 ", "\t-7\n", "+3", "1.5", " -2.50 ", ".5", "1e2"),
        *("1_000", "-", ".", "1 2", "x", "300", "9" * 20, "NaN", "-Infinity"),
    ),
    "truth": texts("", "true", " true ", "F", "yes", "0", "2"),
    "moment": texts(
        *("", "2024-02-29", " 2024-02-29 ", "2023-02-29", "2024-2-9"),
        *("2024-02-29 13:05:09.5", " 2024-02-29T13:05:09 ", "2024-02-29 13:05"),
        *("2024-03-10 02:30:00", "2024-11-03 01:30:00", "1969-12-31 23:59:59.5"),
    ),
    "clock": texts("", "13:05:09", " 13:05:09.5 ", "13:05", "25:00:00"),
    "span": texts("", "1 day", " 2 hours ", "1 year 2 months", "-90 minutes"),
    "blob": [*typed("BYTEA", "", "a", "abc")],
    "date": typed(
        "DATE", "1970-01-01", "1969-12-31", "2024-02-29", "2021-01-03", "0001-01-01"
    )
    + typed("DATE", "9999-12-31")[1:],
    "time": typed("TIME", "00:00:00", "13:05:09.123456", "23:59:59.999999"),
    "stamp": typed("TIMESTAMP", *TIMES),
    "far": typed("TIMESTAMP(6)", "0001-01-01 00:00:00", "9999-12-31 23:59:59.999999"),
    "zoned": typed("TIMESTAMPTZ", *(f"{time}+00:00" for time in TIMES)),
    "zone": texts("UTC", "America/New_York", "Asia/Kolkata", "Nowhere"),
    "interval": typed(
        "INTERVAL",
        *("0 days", "1 day", "24 hours", "-1 month", "14 months 3 days"),
        *("49 hours 61.5 seconds", "-90 minutes"),
    ),
    "item": typed("BIGINT", 1, 2, 9),
    "list": nested(
        "BIGINT[]", "[]", "[NULL]", "[1]", "[1, NULL]", "[NULL, 2]", "[2, 1, 2, 3]"
    ),
    "words": nested("VARCHAR[]", "[]", "[NULL]", "['']", "['b', NULL, 'a', 'b']"),
    "doubles": nested(
        "DOUBLE[]", "[]", "[0, 1]", f"[{MINUS_ZERO}, 1]", f"[{NAN}, 1]", "[2, NULL]"
    ),
    "vector": nested("DOUBLE[]", "[]", "[0, 0]", "[3, 4]", "[1, -2]", "[2, NULL]"),
    "lists": nested(
        "BIGINT[][]", "[]", "[[1], []]", "[[1, NULL], [1, 2]]", "[NULL, [1, 2]]"
    ),
    "struct": [
        f"CASE WHEN false THEN {struct(1, 1)} END",
        *(struct(a, b) for a in (1, 2, "NULL") for b in (1, "NULL")),
    ],
    "map": [
        "CASE WHEN false THEN MAP {'a': 1} END",
        "MAP {'a': 1}",
        "MAP {'a': NULL, 'bc': 2}",
    ],
}

# Choices of kinds, for a slot of a call.
NUMBER = "<tiny|int|big|unsigned|float|double|decimal|wide>"
INTEGER = "<tiny|int|big|unsigned>"
ANY = "<bool|big|double|decimal|text|blob|date|stamp|interval|list|doubles|struct>"

# For the functions of JSON, text and dates.
DOCUMENT = '{"a": [1, 2.50, {"b": null}], "b": "x\\u00e9\\n", "a b": {"b": true}}'

VALUES |= {
    "json": texts(
        *(DOCUMENT, "[[1, [2]], -3, 1e2, 18446744073709551616]", '"a"', "null", "{}"),
        *(' [ 1e21, 1e-7, -0, NaN, "\\ud83d\\ude00\\/\\u001f", ] ', '{"a":1,"a":2}'),
    ),
    "patch": texts('{"a": null}', '{"b": {"c": 1}, "z": 2}', "[2]", "1", '"a"', "{}"),
    "items": texts("[]", "null", '["1", null, 2]', "[-3]", "[null]", "{}"),
    "record": texts(
        *('{"a": 1, "b": ["x", 2, null]}', '{"a": 2.5, "b": null, "c": 0}', '{"A": 1}'),
        *('{"a": "x", "b": 1}', '{"a": {"z": 1}, "b": [{"c": "2024-02-29"}, {}]}'),
        *(
            "[1.0, 2.5, -0.4, 1e2, true, 0]",
            '[[1], {"a": 1}]',
            "[1, -2]",
            "1.5",
            "true",
        ),
    ),
    "broken": texts(
        *("", "{", "[1 2]", "01", "1.", "-", "tru", "{a:1}", "[,]", '"\\ud800"'),
        *('"\\x"', '"a\tb"', "1 1", '{"a"}', "[1,]", "-inf", '"\\u+123"', " 1 "),
    ),
    "path": texts(
        *("$", "", "a", "a b", "$.a[1]", "$.a[#-1].b", "$.a[-3]", '$."a b".b', "$[0]"),
        *("$[#]", "/a/2/b", "/0/1", "/a/01", "$.b", "$.x.y"),
    ),
    "place": texts(
        *(
            "$[#]",
            "$[#-0]",
            "$[0]",
            "$[1]",
            "$[-9]",
            "/-",
            "/0",
            "/1",
            "$.a[#]",
            "$.a[3].x",
        ),
        *(
            "$.n.m",
            "$.n[0]",
            "$.n[1]",
            "$.n[#].m",
            "$.n[-1]",
            "/n/0",
            "/n/-",
            "$[#][0]",
        ),
    ),
    "file": texts("", "/", "a", "/a/b.c.d", "a\\b/.c", "a//b/", "\\é\\b.csv"),
    "folder": texts(
        "", "/", "a//b/", "..", "/usr/./a", "s3://b", "s3://b/c", "file:/a"
    ),
    "steps": texts("", "x/y", "../x", "../../..", "./x/"),
    "slash": texts("system", "both_slash", "forward_slash", "backslash"),
    "groups": texts("", "(b)(c)", "(a)|(x)", "(\\w)\\W", "([^,]*),", "(x*)", "\\b(.)"),
    "symbols": texts("a{", "[[]", "[a&&b]", "\\Q,,\\E", "[]a]", "\\s\\S", "\\d|^", "("),
    "options": texts("", "i", "l", "s", "ic", "x"),
    "digits": texts("", "1", "01100001", "100000001", "aBc", "x"),
    "coded": texts("", "YQ==", "YWJj", "YQ", "a%20b+%C3%A9", "%zz%2", "%ff"),
    "word": texts("a", "martha", "marhta", "dixon", "dicksonx", "Éßa", "ca", "abc"),
    "accents": texts("", "e\u0301a\u0308", "éøñ한", "🇩🇪👩‍👩‍👧x"),
    "size": texts(
        "", "5", "1 b", "1.5KB", " 2 mib ", "1e3 bytes", "-1 MB", "9999999 PiB"
    ),
    "unit": texts(
        *("millennium", "cent", "decade", "yr", "isoyear", "quarter", "mons", "week"),
        *("days", "dow", "h", "min", "second", "epoch", "ms", "us", "never"),
    ),
    "format": texts(
        *("%a %A %w %u %d %-d %b %h %B %m %-m %y %-y %Y %G", "%j %-j %U %W %V", "%"),
        *("%H %-H %I %-I %p %M %-M %S %-S %f %g %n", "%c|%x|%X|%T|%%|é", "%z %Z", "%F"),
    ),
    "written": texts(
        *("", "2024-02-29", " 2024-2-9 ", "2023-02-29", "24-10-5", "2021-52-7", "é"),
        *("2021-0-5", "9 feb 24 1:05pm", "9 February  69 12:05AM", "2024 366"),
        *("2024-03-10 02:30:00.25", "2024-03-10 02:30:00.25-0330", "3 Asia/Tokyo"),
    ),
}
