"""Every aggregate and window function, with the kinds of argument to call it on."""

from . import differences as known
from .call import calls, several
from .values import ANY, NUMBER

REGRESSIONS = "regr_avgx,regr_avgy,regr_count,regr_intercept,regr_r2,regr_slope,regr_sxx,regr_sxy,regr_syy"
AGGREGATES = [
    *several("count,min,max", f"@({ANY})"),
    *calls(f"count(DISTINCT {ANY})", known.WHOLE_DAY),
    *calls(f"sum({NUMBER})", known.OVERFLOW, known.RUNNING_TOTAL),
    *calls(f"avg|mean({NUMBER})", known.AVERAGED_INTEGERS, known.RUNNING_TOTAL),
    *several("sum,avg,median", "@(DISTINCT <int|real|decimal>)"),
    *calls("median(<tiny|big|double|decimal>)", known.LEAST_DOUBLE),
    *calls("quantile_cont|percentile_cont(<int|double|real>, 0.95)"),
    *several("0,0.33,1", "percentile_cont(@) WITHIN GROUP (ORDER BY <int|real> DESC)"),
    *several("bit_and,bit_or,bit_xor", "@(<tiny|big|unsigned>)"),
    *calls("bit_xor(DISTINCT <big>)"),
    *several("bool_and,bool_or", "@(<bool>)"),
    *calls("stddev|stddev_samp(<real|double|int>)"),
    *calls("stddev_pop(<real|double|int>)"),
    *calls("var_samp|var|var_sample(<real|double|int>)"),
    *calls("var_pop|var_population(<real|double|int>)"),
    *calls("covar_samp|covar(<real>, <real>)"),
    *several(f"corr,covar_pop,{REGRESSIONS}", "@(<real>, <real>)", known.NO_SPREAD),
    *calls("array_agg(<big|text|list|struct> ORDER BY i DESC)"),
    *calls("first_value(<big|text|list|struct> ORDER BY i DESC)", duck="first"),
    *calls("last_value(<big|text|list|struct> ORDER BY i DESC)", duck="last"),
    *several("0,1,-1,-2,9", "array_agg(<item> ORDER BY i)[@]"),
    *calls("array_agg(<big|text>)"),
    *several(
        "ASC,DESC,NULLS FIRST",
        "array_agg(i ORDER BY <double|list|struct|interval> @, i)",
    ),
    *calls("nth_value(<big|text>, 2 ORDER BY i)", duck="list({0} ORDER BY i)[2]"),
    *calls("string_agg(<text>, ',' ORDER BY i)"),
    *calls("string_agg(<text>, '')"),
    *calls("approx_distinct(<tiny|big|text|date>)", duck="count(DISTINCT {0})"),
    *calls("approx_median(<int|real|double>)", duck=None),
    *calls("approx_percentile_cont(<int|real>, 0.5)", duck=None),
    *calls("approx_percentile_cont_with_weight(<real>, 1, 0.5)", duck=None),
    *calls("sum(<bool>)"),
    *calls("count_if|countif(<bool>)"),
    *calls("list(<big|text>)"),
    *calls("json_group_array(<big> ORDER BY i)", duck="to_json(list({0} ORDER BY i))"),
    *several("first,last,any_value", "@(<big|text|list> ORDER BY i)"),
    *several("arg_min|min_by,arg_max|max_by", "@(<text|list>, <double|text>)"),
    *several("arg_min_null,arg_max_null", "@(<text>, <big>)"),
    *several("arg_min_nulls_last,arg_max_nulls_last", "@(<big>, i)"),
    *several("arg_min,arg_max", "@(<text>, i, 2)"),
    *several("min,max", "@(<big|double|text>, 2)"),
    *calls("mode(<big|double|text|list> ORDER BY i)"),
    *several("entropy,histogram", "@(<bool|big|text|date>)"),
    *calls("approx_top_k(i - i, 2)"),
    *calls("entropy(DISTINCT <double|list>)"),
    *several("product,sem,skewness,kurtosis,kurtosis_pop", "@(<real|small>)"),
    # Over a window, DuckDB takes 49 hours for less than a day.
    *several(
        "0,0.3,1,-0.3,[0.25]",
        f"quantile_disc|quantile({ANY.replace('|interval', '')}, @)",
    ),
    *calls("percentile_disc(0.3) WITHIN GROUP (ORDER BY <int|text> DESC)"),
    *calls("quantile_cont(<int|real|far>, [0, 0.5, 1])"),
    *calls("median(<text|list|date|far>)"),
    *calls("mad(<int|real>)"),
    *calls("weighted_avg(<real>, <item>)", known.ANY_WINDOW),
    *calls("string_agg|group_concat(<text> ORDER BY i)"),
    *calls(
        f"approx_count_distinct({ANY})", known.WHOLE_DAY, duck="count(DISTINCT {0})"
    ),
]

WINDOWS = [
    *several("row_number,rank,dense_rank,percent_rank,cume_dist", "@()"),
    *several("1,2,9,0,NULL", "ntile(@)", known.NULL_TILES),
    *several("lag,lead,first_value,last_value", "@(<big|text|list|struct>)"),
    *several("first_value,last_value", "@(<item> IGNORE NULLS)"),
    *several("1,2,9,0,-1,NULL", "nth_value(<item>, @)", known.FROM_THE_END),
    *several("1,2", "nth_value(<item>, @ IGNORE NULLS)"),
    *several("lag,lead", "@(<item>, <small>, <item>)"),
    *several("0,1,2,-1,NULL,9223372036854775807", "lag(<item>, @, -1)"),
    *several("0,1,2,-1,-2", "lag(<item>, @, -1 IGNORE NULLS)"),
    *several("0,1,2,-1,-2", "lead(<item>, @, -1 IGNORE NULLS)"),
]
