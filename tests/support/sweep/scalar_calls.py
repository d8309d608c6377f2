"""Every scalar function, with the kinds of argument to call it on."""

from . import differences as known
from .call import ZONES, calls, several
from .operator_calls import CASTS, OPERATORS
from .values import ANY, NUMBER

MATH = [
    *several(
        "acos,acosh,asin,asinh,atan,atanh,cbrt,cos,cosh,cot,degrees,exp",
        "@(<double|int>)",
    ),
    *several(
        "ln,log,log2,log10,radians,sin,sinh,sqrt,tan,tanh", "@(<double|int|decimal>)"
    ),
    *several("abs,ceil,floor,round,trunc", f"@({NUMBER})"),
    *several(
        "round,trunc",
        "@(<double|decimal|int|big>, <places>)",
        known.ROUNDED_INTEGERS,
        known.NULL_PLACES,
        known.NO_DIGITS_LEFT,
    ),
    *several("=,>,<=", "floor(<double|decimal>) @ <double|decimal>"),
    *calls(f"signum({NUMBER})", known.SIGN_OF_NAN, duck="sign"),
    *calls("isnan(<float|double|int>)"),
    *calls("iszero(<float|double|int>)", duck="{0} = 0"),
    *calls("nanvl(<double>, <double>)", duck="if(isnan({0}), {1}, {0})"),
    *calls("atan2(<double|int>, <double|int>)"),
    *calls(
        "power|pow(<double|small|decimal|int>, <double|small|small|real>)",
        known.POWER_OF_ZERO,
    ),
    *calls("log(<double|small>, <double|small>)"),
    *calls("power(2.5e0, log(2.5e0, <double>))"),
    *several("gcd,lcm", "@(<big>, <big>)"),
    *calls("factorial(CAST(<small|places> AS INT))"),
    *calls("pi()"),
    *calls("random|rand() BETWEEN 0 AND 1"),
]

TEXT = [
    *several("ascii,bit_length,lower,upper,reverse,md5", "@(<text>)", known.SHARP_S),
    *calls("length|char_length|character_length(<text|list>)"),
    *calls("octet_length(<text>)", duck="strlen"),
    *calls("initcap(<text>)", duck=None),
    *calls("chr(CAST(<small|int> AS INT))"),
    *calls("to_hex(<big|unsigned>)", duck="lower(to_hex({0}))"),
    *calls("btrim(<text>)", duck="trim"),
    *calls("btrim(<text>, <part>)", duck="trim"),
    *several("trim,ltrim,rtrim", "@(<text>)"),
    *several(
        "ltrim,rtrim,contains,starts_with,ends_with,levenshtein", "@(<text>, <part>)"
    ),
    *calls("trim(BOTH <part> FROM <text>)"),
    *calls("strpos|instr(<text>, <part>)"),
    *calls("position(<part> IN <text>)"),
    *several("left,right", "@(<text>, <small|int>)"),
    *calls("repeat(<text>, <small>)"),
    *several(
        "lpad,rpad", "@(<text>, CAST(<small> AS INT), <part>)", known.EMPTY_PADDING
    ),
    *calls("lpad(<text>, <small>)", duck="lpad({0}, CAST({1} AS INT), ' ')"),
    *calls("substr|substring(<text>, <small|int>)", known.SUBSTRING),
    *calls("substr(<text>, <small>, <small>)", known.SUBSTRING),
    *several("replace,translate", "@(<text>, <part>, <part>)"),
    *calls(
        "split_part(<text>, <part>, <small>)",
        known.FIELD_ZERO,
        known.INVALID_BESIDE_NULL,
        known.NO_DELIMITER,
    ),
    *calls("substr_index|substring_index(<text>, <part>, <small>)", duck=None),
    *calls("find_in_set(<part>, <text>)", duck=None),
    *calls("pennon_highlight(<text>, <text>)", duck=None),
    *calls("pennon_highlight(<text>, <part>, '[', ']')", duck=None),
    *calls("overlay(<text> PLACING <part> FROM <small> FOR <small>)", duck=None),
    *calls("concat(<text|int|list>, <text|text|list>)", known.NULL_LIST),
    *calls("concat_ws(<part>, <text>, <text|int>)"),
    *calls(
        "string_to_array|string_to_list(<text>, <part>)",
        known.NO_DELIMITER,
        known.EMPTY_TEXT,
    ),
    *calls(
        "regexp_like(<text>, <regex>)", known.INVALID_BESIDE_NULL, duck="regexp_matches"
    ),
    *calls(
        "regexp_like(<text>, <regex>, <flags>)",
        known.INVALID_BESIDE_NULL,
        duck="regexp_matches",
    ),
    *calls("regexp_replace(<text>, <regex>, <replacement>)", known.INVALID_BESIDE_NULL),
    *calls("regexp_replace(<text>, <regex>, <part>, 'g')", known.INVALID_BESIDE_NULL),
    *calls("regexp_replace(<text>, <regex>, 'x', <flags>)", known.INVALID_BESIDE_NULL),
    *several(
        "regexp_match,regexp_count,regexp_instr",
        "@(<text>, <regex>)",
        known.INVALID_BESIDE_NULL,
        duck=None,
    ),
    *calls(
        "regexp_match(<text>, <regex>, <flags>)", known.INVALID_BESIDE_NULL, duck=None
    ),
    *several(
        "regexp_count,regexp_instr",
        "@(<text>, <regex>, <small>)",
        known.INVALID_BESIDE_NULL,
        duck=None,
    ),
    *calls("sha256(<text|blob>)", duck="unhex(sha256({0}))"),
    *several("sha224,sha384,sha512", "@(<text|blob>)", duck=None),
    *calls("digest(<text>, 'md5')", duck="unhex(md5({0}))"),
    *calls("encode(<blob>, 'hex')", duck="lower(hex({0}))"),
    *calls("decode(encode(<blob>, 'base64'), 'base64')", duck="{0}"),
    *calls("length(uuid())", duck="36"),
    *calls("length(version()) > 0"),
]

DATE_PARTS = "year,quarter,month,day,hour,minute,second,millisecond,microsecond,epoch"
UNITS = "year,quarter,month,week,day,hour,minute,second,millisecond"
TIMES = [
    *several(DATE_PARTS, "extract(@ FROM <date|stamp|far|interval>)"),
    *several(DATE_PARTS, "extract(@ FROM <stamp> - <stamp>)"),
    *several("week,dow,isodow,doy,isoyear", "extract(@ FROM <date|stamp>)"),
    *several("hour,second,microsecond,epoch", "extract(@ FROM <time>)"),
    *several("day,hour,epoch", "date_part|datepart('@', <zoned>)", zones=ZONES),
    *several(
        "= 1970,> 1969,<= 9999,< 1",
        "extract(year FROM <date|stamp|far|zoned>) @",
        zones=ZONES,
    ),
    *several(UNITS, "date_trunc|datetrunc('@', <date|stamp|far>)"),
    *several("month,day,hour", "date_trunc('@', <zoned>)", zones=ZONES),
    *several(
        "15 minutes,2 days,1 month", "date_bin(INTERVAL '@', <stamp|far>)", duck=None
    ),
    *calls(
        "date_bin(INTERVAL '7 hours', <stamp|far>, TIMESTAMP '2001-01-01')",
        duck="time_bucket",
    ),
    *calls("make_date(CAST(<places> AS INT), <small>, <small>)"),
    *calls("make_time(<small>, <small>, <small>)"),
    *calls(
        "to_char|date_format(<date|stamp|far|zoned>, '%Y-%m-%d %H:%M')",
        duck="strftime",
        zones=ZONES,
    ),
    *calls("to_date(<moment>)", duck=None),
    *calls("to_time(<clock>)", duck=None),
    *calls("to_timestamp(<int|real>)", zones=ZONES),
    *several(
        "to_timestamp,to_timestamp_seconds,to_timestamp_millis",
        "@(<moment|big|double|stamp>)",
        duck=None,
    ),
    *several(
        "to_timestamp_micros,to_timestamp_nanos,to_unixtime",
        "@(<moment|big|double|stamp>)",
        duck=None,
    ),
    *several("to_timestamp,to_date,to_unixtime", "@(<moment>, '%Y-%m-%d')", duck=None),
    *calls("from_unixtime(<int>)", duck="make_timestamp({0} * 1000000::BIGINT)"),
    *calls("to_local_time(<stamp|zoned>)", duck="CAST({0} AS TIMESTAMP)", zones=ZONES),
    *calls("now() = current_timestamp"),
    *calls(
        "today() = current_date AND current_date = CAST(now() AS DATE)", zones=ZONES
    ),
    *calls("current_time IS NULL"),
]

CHOICES = [
    *calls(f"coalesce({ANY}, {ANY})"),
    *calls(f"nullif({ANY}, {ANY})", known.WHOLE_DAY),
    *several("greatest,least", f"@({ANY}, {ANY})", known.BY_LENGTH),
    *calls("ifnull|nvl(<big|text>, <big|text>)"),
    *calls("nvl2(<item>, <item>, <item>)", duck="if({0} IS NULL, {2}, {1})"),
    *several(
        "arrow_typeof,arrow_field,arrow_metadata", "@(<big|text>) IS NULL", duck=None
    ),
    *calls("with_metadata(<big>, 'k', 'v')", duck="{0}"),
]

NESTED = [
    *calls(
        "make_array|make_list(<item|text|list>, <item|text|list>)", duck="list_value"
    ),
    *calls("array_append|list_append|array_push_back|list_push_back(<list>, <item>)"),
    *calls(
        "array_prepend|list_prepend|array_push_front|list_push_front(<item>, <list>)"
    ),
    *calls(
        "array_concat|array_cat|list_concat|list_cat(<list|words>, <list|words>)",
        known.NULL_LIST,
    ),
    *calls(
        "array_has|list_has|array_contains|list_contains(<list|words|doubles|lists>, <item|part|double|list>)",
        known.NULL_ITEM,
    ),
    *calls("array_has(<doubles>, <decimal>)", known.NULL_ITEM),
    *calls("array_has([<item>, <item>], <item>)"),
    *several(
        "list_contains,list_position,list_append",
        "@([<decimal>, CAST(2 AS DECIMAL(9,2))], <item|real|big>)",
    ),
    *calls("list_prepend(0.125, [<decimal>])"),
    *calls("list_contains([<date>, DATE '2024-02-29'], '2024-02-29')"),
    *calls("list_position([<struct>, <struct>], <struct>)"),
    *calls("list_concat(NULL, <list|words>, NULL)", known.NULL_LIST),
    *calls("array_has_all|list_has_all(<list|words|doubles>, <list|words|doubles>)"),
    *calls(
        "array_has_any|list_has_any|arrays_overlap(<list|words|doubles>, <list|words|doubles>)"
    ),
    *calls(
        "array_position|list_position|array_indexof|list_indexof(<list|doubles>, <item|double>)"
    ),
    *calls(
        "array_position(<list>, <item>, <small>)", known.INVALID_BESIDE_NULL, duck=None
    ),
    *calls("array_positions|list_positions(<list>, <item>)", duck=None),
    *calls(
        "array_extract|array_element|list_element|list_extract(<list|words>, <small|big>)"
    ),
    *calls("array_slice|list_slice(<list>, <small|big>, <small|big>)"),
    *calls("array_slice(<list>, <small>, <small>, <small>)", known.ZERO_STEP),
    *calls("array_pop_front|list_pop_front(<list>)"),
    *calls("array_pop_back|list_pop_back(<list>)"),
    *calls("list_any_value|array_any_value(<list|words>)"),
    *calls("array_length|list_length(<list|lists>)"),
    *calls("cardinality(<map>)"),
    *calls("cardinality(<list|lists>)", duck=None),
    *calls("empty|array_empty|list_empty(<list>)", duck="len({0}) = 0"),
    *calls("array_dims|list_dims(<list|lists>)", duck=None),
    *calls("array_ndims|list_ndims(<list|lists>)", duck=None),
    *calls("list_max|array_max(<list|words|doubles>)"),
    *calls("array_min(<list|words|doubles>)", duck="list_min"),
    *calls("array_reverse|list_reverse(<list|words>)"),
    *calls("array_sort|list_sort(<list|words|doubles|lists>)"),
    *calls("array_sort(<list>, 'DESC', 'NULLS FIRST')"),
    *calls("array_sort(array_distinct(<list|words|doubles>))"),
    *calls("list_distinct(<list>)", duck=None),
    *calls("array_sort(array_intersect(<list>, <list>))", known.NULL_LIST),
    *calls("list_intersect(<list>, <list>)", duck=None),
    *calls("array_union|list_union(<list>, <list>)", duck=None),
    *calls("array_except|list_except(<list>, <list>)", duck=None),
    *calls(
        "array_compact|list_compact(<list>)",
        duck="list_filter({0}, lambda x: x IS NOT NULL)",
    ),
    *calls("array_remove|list_remove(<list>, <item>)", duck=None),
    *calls("array_remove_all|list_remove_all(<list>, <item>)", duck=None),
    *calls("array_remove_n|list_remove_n(<list>, <item>, <small>)", duck=None),
    *calls("array_replace|list_replace(<list>, <item>, <item>)", duck=None),
    *calls("array_replace_all|list_replace_all(<list>, <item>, <item>)", duck=None),
    *calls("array_replace_n|list_replace_n(<list>, <item>, 5, <small>)", duck=None),
    *calls("array_repeat|list_repeat(<item|list>, <small>)", duck=None),
    *calls(
        "array_resize|list_resize(<list>, <small>, <item>)", known.INVALID_BESIDE_NULL
    ),
    *calls(
        "array_to_string|list_to_string|array_join|list_join(<list|words>, <part>)",
        known.NULL_DELIMITER,
        known.ONLY_NULLS,
    ),
    *calls("arrays_zip|list_zip(<list>, <words>)", known.NULL_LIST, duck="list_zip"),
    *calls("flatten(<lists>)"),
    *several("range,generate_series", "@(<small>)"),
    *several("range,generate_series", "@(<small>, <small>, <small>)", known.ZERO_STEP),
    *calls(
        "list_distance|array_distance(<vector>, <vector>)",
        known.INVALID_BESIDE_NULL,
        known.NULL_IN_VECTOR,
    ),
    *calls(
        "cosine_distance(<vector>, <vector>)",
        known.ZERO_VECTOR,
        known.NULL_IN_VECTOR,
        duck="list_cosine_distance",
    ),
    *calls(
        "inner_product|dot_product(<vector>, <vector>)",
        known.NULL_IN_VECTOR,
        duck="list_inner_product",
    ),
    *calls("array_normalize|list_normalize(<vector>)", duck=None),
    *calls("row|struct(<item>, <text>)"),
    *calls("named_struct('a', <item>, 'b', <list>)", duck="{{'a': {0}, 'b': {1}}}"),
    *calls("get_field(<struct>, 'b')", duck="struct_extract"),
    *calls("map([<part>, 'z'], [<item>, 1])"),
    *calls("map(<words>, <list>)"),
    *several("map_keys,map_values,map_entries", "@(<map>)"),
    *calls("map_extract|element_at(<map>, <part>)"),
]

ALL = [*OPERATORS, *CASTS, *MATH, *TEXT, *TIMES, *CHOICES, *NESTED]
