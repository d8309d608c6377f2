"""Lambdas, the aggregates of lists, and the other calls that the binder writes out."""

from . import differences as known
from .call import calls, several
from .values import ANY, NUMBER

LAMBDAS = [
    *calls("list_transform|list_apply|array_transform(<list|words>, lambda x: [x, x])"),
    *calls("list_transform(<list>, lambda x, i: x * i + <small>)"),
    *calls("list_transform(<lists>, lambda x: list_transform(x, lambda y: y + x[1]))"),
    *calls("list_transform(<list>, x -> x > 1)", duck="[x > 1 FOR x IN {0}]"),
    *calls("list_filter|array_filter(<list|doubles>, lambda x: x >= <small>)"),
    *calls("list_filter(<words>, lambda x, i: i > 1)"),
    *calls("[x + 1 FOR x IN <list> IF x <> <item>]"),
    *calls("list_reduce|array_reduce(<list|doubles>, lambda a, x: a * 2 + x)"),
    *calls("list_reduce(<list>, lambda a, x, i: a * 10 + i, <small>)"),
    *calls("list_reduce(<words>, lambda a, x: concat(x, a), <part>)"),
    *calls("TRY(<tiny|int|big> + <tiny|int|big>)"),
    *calls("TRY(CAST(<big> AS TINYINT))"),
]

STATISTICS = "avg,median,mad,sem,stddev_pop,stddev_samp,var_pop,var_samp,product"
LISTS = [
    *several(f"{STATISTICS},skewness,kurtosis,kurtosis_pop", "list_@(<list|vector>)"),
    *several("sum,bit_and,bit_or,bit_xor", "list_@(<list>)"),
    *several(
        "count,entropy,mode,min,first,last,unique", "list_@(<list|words|doubles>)"
    ),
    *several("bool_and,bool_or,sum", "list_@([<bool>, <bool>])"),
    *calls("list_histogram(<list|words>)"),
    *several("sum,max,any_value", "list_aggregate|list_aggr(<list>, '@')"),
    *calls("list_string_agg(<list|words>)"),
    *calls("list_grade_up|array_grade_up|grade_up(<list|words|doubles|lists>)"),
    *several("FIRST,LAST", "list_grade_up(<list|words>, 'DESC', 'NULLS @')"),
    *calls("list_reverse_sort(<list|words|doubles>)"),
    *calls("list_value(<big|text|list>, <big|text|list>)"),
    *calls("list_where(<list|words>, [<bool>, true])"),
    *calls("list_select(<list|words>, [<small>, 1])"),
    *calls("contains(<list>, <item>)", known.NULL_ITEM),
    *calls("<item> NOT IN [<item>, 2]"),
    *calls("len(<text|list|lists>)"),
    *calls("(<list>) && (<list>)"),
    *several("<small>:,:<small>", "(<list|text>)[@]"),
]

TEXT = [
    *calls("(<text>)[<small>]"),
    *calls("(<text>)[<small>:<small>]"),
    *calls("array_slice(<text>, <small>, <small>)"),
    *calls("<text> ^@ <part>"),
    *calls("<text> SIMILAR TO <regex>", known.INVALID_BESIDE_NULL),
    *several("*,a*,?,[a-c]*,[!a]*,*\\\\,[],[c-a]", "<text> GLOB '@'"),
    *several("a$%,$%$_\\,%$_%,a%", "<text> LIKE '@' ESCAPE '$'"),
    *calls("<text> ILIKE <like> ESCAPE ''"),
    *calls("(<text>).upper().len()", known.SHARP_S),
]

SHORTHANDS = [
    *calls("if(<bool>, <big|text|list>, <big|text|list>)"),
    *calls(f"typeof({ANY})"),
    *calls(f"sign({NUMBER})"),
    *calls("even(<real|small>)"),
    *several("mod,xor", "@(<small>, <item>)"),
    *several("fdiv,fmod", "@(<real>, <item>)"),
    *calls("<small|real> // <item>"),
    *calls("<real> ^ <item>"),
    *calls("struct_pack(a := <big>, b := <text>)"),
    *calls("<interval> * <small|real>"),
    *calls("<small> * <interval>"),
    *calls("<interval> / <item>"),
    *several("YEAR,MONTH,WEEK,DAY,HOUR,MINUTE,SECOND", "INTERVAL (<small|real>) @"),
    *several("years,months,weeks,days", "to_@(CAST(<small> AS INT))"),
    *several("hours,minutes,seconds,milliseconds,microseconds", "to_@(<small>)"),
]

STRUCTS_AND_MAPS = [
    *calls("struct_insert(<struct>, c := <item>)"),
    *calls("struct_update(<struct>, B := <item>, c := 1)"),
    *calls("struct_concat(<struct>, {'c': <item>})"),
    *calls("struct_keys(<struct>)"),
    *several("map_contains,map_extract_value", "@(<map>, <part>)"),
    *calls("map_contains_value(<map>, <item>)", known.NULL_ITEM),
    *calls("map_concat(<map>, <map>)"),
    *calls("map_from_entries([<struct>, <struct>])"),
]

ALL = [*LAMBDAS, *LISTS, *STRUCTS_AND_MAPS, *TEXT, *SHORTHANDS]
