"""The arguments to try on the functions of JSON, text and dates."""

from .values import VALUES, texts

DOCUMENT = '{"a": [1, 2.50, {"b": null}], "b": "x\\u00e9\\n", "a b": {"b": true}}'

VALUES |= {
    "json": texts(
        *(DOCUMENT, "[[1, [2]], -3, 1e2, 18446744073709551616]", '"a"', "null", "{}"),
        *(' [ 1e21, 1e-7, -0, NaN, "\\ud83d\\ude00\\/\\u001f", ] ', '{"a":1,"a":2}'),
    ),
    "patch": texts('{"a": null}', '{"b": {"c": 1}, "z": 2}', "[2]", "1", '"a"', "{}"),
    "broken": texts(
        *("", "{", "[1 2]", "01", "1.", "-", "tru", "{a:1}", "[,]", '"\\ud800"'),
        *('"\\x"', '"a\tb"', "1 1", '{"a"}', "[1,]", "-inf", '"\\u+123"', " 1 "),
    ),
    "path": texts(
        *("$", "", "a", "a b", "$.a[1]", "$.a[#-1].b", "$.a[-3]", '$."a b".b', "$[0]"),
        *("$[#]", "/a/2/b", "/0/1", "/a/01", "$.b", "$.x.y"),
    ),
    "file": texts("", "/", "a", "/a/b.c.d", "a\\b/.c", "a//b/", "\\é\\b.csv"),
    "slash": texts("system", "both_slash", "forward_slash", "backslash"),
    "groups": texts("", "(b)(c)", "(a)|(x)", "(\\w)\\W", "([^,]*),", "(x*)", "\\b(.)"),
    "symbols": texts("a{", "[[]", "[a&&b]", "\\Q,,\\E", "[]a]", "\\s\\S", "\\d|^", "("),
    "options": texts("", "i", "l", "s", "ic", "x"),
    "digits": texts("", "1", "01100001", "100000001", "aBc", "x"),
    "coded": texts("", "YQ==", "YWJj", "YQ", "a%20b+%C3%A9", "%zz%2", "%ff"),
    "word": texts("a", "martha", "marhta", "dixon", "dicksonx", "Éßa", "ca", "abc"),
    "accents": texts("", "e\u0301a\u0308", "éøñ한", "🇩🇪👩‍👩‍👧x"),
    "size": texts("", "5", "1 b", "1.5KB", " 2 mib ", "1e3 bytes", "-1 MB", "9999999 PiB"),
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
