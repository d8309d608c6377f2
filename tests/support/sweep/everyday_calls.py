"""The functions of JSON, text and dates that go by DuckDB's names."""

from . import differences as known
from .call import ZONES, calls, several
from .differences import allows, on, refuses

BESIDE_NULL = known.INVALID_BESIDE_NULL
NULL_OPTIONS = allows("NULL options give NULL", "must not be NULL")
WEEKS = allows("`week` of an interval", 'units "week"')
YEARS = refuses("holds the years 1678 to 2261", "date_trunc: .* out of range")
EXACT_DIGITS = on("writes a huge double's exact digits", "1.7e308")
ONE_AS_TRUE = allows('the string `"1"` as true', 'to numerical: "1"')
ISO_YEARS = on("counts an `isoyear` as a year", r"date_sub\('isoyear")
INDENTED = on("`json_pretty` indents every number", "NaN|18446744073709551616")

WILDCARDS = "$.*,$[*],$.a[*].b,$..b,$..*,$.**,$..[0],$[*][*]"
READERS = "json_value,json_exists,json_type,json_keys,json_array_length"
PUTTERS = "json_set,json_insert,json_replace"
PLAIN = (
    "<bool|big|unsigned|float|double|decimal|wide|text|blob|date|time|stamp|interval>"
)
STRUCTURES = (
    '["INTEGER"]',
    '["BOOLEAN"]',
    '{"a": "DOUBLE", "b": ["VARCHAR"]}',
    '{"a": "JSON", "b": [{"c": "DATE"}]}',
)
JSON = [
    *calls("json_extract|json_extract_path(<json>, <path|small>)"),
    *calls("json_extract_string|json_extract_path_text(<json>, <path|small>)"),
    *calls("json_extract(<items>, <place>)"),
    *several("->,->>", "(<json> @ <path|small>)"),
    *several(READERS, "@(<json>, <path>)"),
    *several(f"json_extract,json_extract_string,{READERS}", "@(<json>, ['a', '$[1]'])"),
    *several(WILDCARDS, "json_extract(<json>, '@')"),
    *several(f"json_extract_string,{READERS}", "@(<json>, '$..*')"),
    *several("json,json_type,json_keys,json_array_length", "@(<json>)"),
    *calls("json_pretty(<json>)", INDENTED),
    *several("VARCHAR[],BIGINT[]", "CAST(json(<items>) AS @)"),
    *several("BIGINT,DOUBLE,VARCHAR", "TRY_CAST(<items> -> 0 AS @)"),
    *several("json_valid,json", "@(<broken>)"),
    *several("CAST,TRY_CAST", "@(<json|broken|big|list> AS JSON)"),
    *several("json_contains,json_merge_patch", "@(<json>, <patch>)"),
    *calls("json_merge_patch(<json>, <patch>, <patch>)"),
    *several(PUTTERS, "@(<json|items>, <path|place>, '[ 7]')"),
    *calls("json_set(<patch>, '$.a', <patch|big|list|struct>)"),
    *calls("json_remove(<json|items>, <path|place>)"),
    *calls("json_array(json_set(<patch>, 'a', '1'), json_remove(<patch>, 'a'))"),
    *calls(f"to_json|json_quote({PLAIN})"),
    *calls("to_json(<zoned>)", zones=ZONES),
    *calls("to_json|array_to_json(<list|words|doubles|lists>)"),
    *calls("to_json|row_to_json(<struct|map>)"),
    *calls("json_array(<item>, <text>, <json> -> 'a', [json(<patch>)])"),
    *calls("json_object(<part>, <list>, 'j', CAST(<patch> AS JSON))"),
    *calls("to_json({'j': json(<json>), 't': <json>})"),
    *several("[0],[-1],['a'],['0'],['a'][2]['b']", "(json(<json>))@"),
    *calls("json_structure(<json|record|items>)"),
    *(
        call
        for structure in STRUCTURES
        for name in ("from_json|json_transform", "from_json_strict")
        for call in calls(f"{name}(<record|items>, '{structure}')", ONE_AS_TRUE)
    ),
    *(
        call
        for to in ("INT", "BOOLEAN", "INT[]", "STRUCT(a INT, b VARCHAR[])")
        for call in several("CAST,TRY_CAST", f"@(json(<record|items>) AS {to})")
    ),
]

PRINTF = {
    "<big|unsigned|bool>": "%d %%,%5d|,%-5d|,%+05d,% .3d,%x,%#X,%#o,%_d,%.d,%1$lld,%f",
    "<double|decimal>": "%f,%.0f,%10.2f,%+e,%.2E,%g,%#g,%.10g,%_.1f,%d",
    "<text|date|stamp|blob|interval|list>": "%s,%8s|%%,%-8.2s|,%d,%s %s",
}
FORMAT = {
    "<big|unsigned>": "{} {{}},{0:5}|{0:<5},{:*^9},{:05d},{:#x},{:b},{:_},{:t.},{:s},{",
    "<double|decimal>": "{},{:.2f},{:.3},{:+},{:>12.3e},{:g},{:_.1f},{:d}",
    "<text|bool|date>": "{},{:6}|,{:->6},{1},}",
}
SIMILARITIES = "jaro_similarity,jaro_winkler_similarity,damerau_levenshtein,jaccard"
TEXT = [
    *(
        c
        for k, fs in PRINTF.items()
        for c in several(fs, f"printf('@', {k})", EXACT_DIGITS)
    ),
    *(
        c
        for k, fs in FORMAT.items()
        for c in several(fs, f"format('@', {k})", EXACT_DIGITS)
    ),
    *calls("printf('%2$s %1$c', 65, <text>)"),
    *several("strlen,unicode|ord,lcase,ucase", "@(<text>)", known.SHARP_S),
    *calls("octet_length(<blob>)"),
    *calls("CASE WHEN <bool> THEN error(<part>) ELSE 1 END"),
    *calls("CAST({'k': <text|list|words|date|struct|map|interval>} AS VARCHAR)"),
    *calls("CAST(<struct|map> AS VARCHAR)"),
    *calls("CAST([<struct>, NULL] AS VARCHAR)"),
    *several("prefix,suffix", "@(<text>, <part>)"),
    *calls("string_split|str_split|split(<text>, <part>)"),
    *several("strip_accents,nfc_normalize,length_grapheme", "@(<accents>)"),
    *several(
        "left_grapheme,right_grapheme,substring_grapheme", "@(<accents|word>, <small>)"
    ),
    *calls("substring_grapheme(<word>, <small>, <small>)"),
    *several(
        "regexp_matches,regexp_full_match", "@(<text>, <regex|symbols>)", BESIDE_NULL
    ),
    *calls("regexp_matches(<text>, <regex>, <options>)", BESIDE_NULL, NULL_OPTIONS),
    *several(
        "regexp_extract,regexp_extract_all",
        "@(<text>, <regex|groups|symbols>)",
        BESIDE_NULL,
    ),
    *several(
        "regexp_extract,regexp_extract_all",
        "@(<text>, <groups>, CAST(<small> AS INT))",
        BESIDE_NULL,
    ),
    *several(
        "regexp_extract,regexp_extract_all", "@(<text>, '(A)(b)?', ['p', 'q'], 'i')"
    ),
    *calls("regexp_extract(<text>, <groups>, 1, 'k')"),
    *calls(
        "regexp_split_to_array|string_split_regex|str_split_regex(<text>, <regex|groups>)",
        BESIDE_NULL,
    ),
    *several("regexp_escape,url_encode,encode", "@(<text>)"),
    *several(
        "like_escape,not_like_escape,ilike_escape,not_ilike_escape",
        "@(<text>, <like>, 'a')",
    ),
    *several("hex,bin|to_binary", "@(<text|big|unsigned>)"),
    *several("hex,to_hex,sha1", "@(<text|blob>)"),
    *several("unhex|from_hex,unbin|from_binary", "@(<digits>)"),
    *several("base64|to_base64,decode", "@(<blob>)"),
    *several("from_base64,url_decode", "@(<coded>)"),
    *calls("to_base(<big>, CAST(<places> AS INT))"),
    *calls("to_base(<big>, 36, <places>)"),
    *several(
        f"{SIMILARITIES},editdist3,hamming|mismatches", "@(<word|text>, <word|text>)"
    ),
    *calls("jaro_winkler_similarity(<word>, <word>, 0.9)"),
    *calls("format_bytes|formatreadablesize|pg_size_pretty(<big|int>)"),
    *calls("formatreadabledecimalsize(<big|int>)"),
    *calls("parse_formatted_bytes(<size>)"),
    *calls("bar(<double>, <real>, 3)"),
    *calls("bar(<real>, 0, 3, <real>)"),
    *several("parse_path,parse_dirname,parse_dirpath,parse_filename", "@(<file>)"),
    *several(
        "parse_path,parse_dirname,parse_dirpath,parse_filename", "@(<file>, <slash>)"
    ),
    *calls("path_join(<folder>, <steps>)"),
    *calls("parse_filename(<file>, <bool>, <slash>)"),
]

SPAN_PARTS = (
    "millennium,century,decade,year,quarter,month,day|dayofmonth,"
    "hour,minute,second,millisecond,microsecond,nanosecond,epoch,epoch_us,epoch_ms"
)
DAY_PARTS = (
    "era,isoyear,week|weekofyear,yearweek,dayofweek|weekday,isodow,dayofyear,julian,"
    "dayname,monthname,last_day,days_in_month,isfinite,isinf"
)
FORMATS = (
    "%Y-%m-%d,%y-%m-%d,%G-%V-%u,%Y-%U-%w,%Y-%W-%w,%Y %j,%d %b %y %I:%M%p,"
    "%d %B %y %I:%M%p,%c.%f,%c.%n,%c.%g%z,%d %Z"
)
WIDTHS = "15 minutes,7 hours,2 days,1 week,5 months,0 days,1 month 1 day"
TIMES = [
    *several(SPAN_PARTS, "@(<date|stamp|far|interval>)"),
    *several(DAY_PARTS, "@(<date|stamp|far>)"),
    *several("hour,minute,microsecond,epoch,epoch_ms,epoch_ns", "@(<time>)"),
    *calls("epoch_ns(<date|stamp|interval>)"),
    *calls("week(<interval>)", WEEKS),
    *several(
        "year,day,hour,dayofweek,yearweek,julian,epoch,epoch_ms,dayname,last_day,"
        "timezone,timezone_hour,timezone_minute",
        "@(<zoned>)",
        zones=ZONES,
    ),
    *several("= 1970,> 1969", "year(<date|stamp|zoned>) @", zones=ZONES),
    *several("isfinite,isinf", "@(<double|int>)"),
    *calls("timezone(<zone>, <stamp|zoned>)", BESIDE_NULL),
    *several("century,dayofweek,yearweek,julian", "extract(@ FROM <date|stamp>)"),
    *several(
        "date_part,date_trunc",
        "@(<unit>, <date|stamp|far|interval>)",
        BESIDE_NULL,
        WEEKS,
        YEARS,
    ),
    *several(
        "date_part,date_trunc", "@(<unit>, <zoned>)", BESIDE_NULL, YEARS, zones=ZONES
    ),
    *calls("date_part(['year', 'dow', 'epoch'], <date|stamp|zoned>)", zones=ZONES),
    *several(
        "date_diff|datediff,date_sub|datesub",
        "@(<unit>, <date|stamp|far|date>, <date|stamp|far|stamp>)",
        BESIDE_NULL,
    ),
    *several(
        "date_diff,date_sub",
        "@(<unit>, <zoned>, <zoned>)",
        BESIDE_NULL,
        ISO_YEARS,
        zones=ZONES,
    ),
    *several(
        "decade,year,quarter,month,week,day,hour,second,ms,us",
        "date_diff('@', <date|stamp|far|zoned>, <date|stamp|far|zoned>)",
        zones=ZONES,
    ),
    *several("date_diff,date_sub", "@('minute', <time>, <time>)"),
    *calls("age(<date|stamp|far>, <date|stamp|stamp>)"),
    *calls("age(<zoned>, <zoned>)", zones=ZONES),
    *calls(
        "age(DATE '2020-01-31') = age(current_date, DATE '2020-01-31')", zones=ZONES
    ),
    *calls("date_add(<date|stamp|time>, <interval>)"),
    *calls("date_add(<zoned>, <interval>)", zones=ZONES),
    *calls("date_add(<date>, <places>)"),
    *several(WIDTHS, "time_bucket(INTERVAL '@', <date|stamp|far|zoned>)", BESIDE_NULL),
    *several(
        "7 hours,2 days,5 months",
        "time_bucket(INTERVAL '@', <stamp|date|zoned|zoned>, <stamp|interval|interval|zone>)",
        BESIDE_NULL,
        zones=ZONES,
    ),
    *calls("time_bucket(INTERVAL '7 minutes', <time>)"),
    *calls("strftime(<date|stamp|far>, <format>)", BESIDE_NULL),
    *calls("strftime(<zoned>, <format>)", BESIDE_NULL, zones=ZONES),
    *calls("strftime('%d/%m/%Y', <date>)"),
    *several(FORMATS, "try_strptime(<written>, '@')", zones=ZONES),
    *calls("strptime(<written>, ['%Y-%m-%d', '%Y %j'])"),
    *several(
        "make_timestamp,make_timestamp_ms,make_timestamp_ns,epoch_ms,make_timestamptz",
        "@(<big>)",
    ),
    *calls("make_date(<places>)"),
    *calls("make_time(<small>, <small>, <real>)"),
    *calls("make_timestamp(<places>, <small>, 29, <small>, 0, 1.5)"),
    *calls("make_timestamptz(2024, 3, 10, <item>, 30, 0.5)", zones=ZONES),
    *calls("make_timestamptz(2024, 11, 3, <item>, 30, 0, <zone>)", BESIDE_NULL),
]

ALL = [*JSON, *TEXT, *TIMES]
