//! DuckDB's functions that are other names for ours, or short for an expression.

use std::ops::ControlFlow;

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, Ident,
    ObjectName, visit_expressions_mut,
};

use super::call::name_of;
use super::{Binder, build, parts, special};

/// A function, and its other names.
const SYNONYMS: &[(&str, &[&str])] = &[
    ("arg_max", &["argmax", "max_by"]),
    ("arg_min", &["argmin", "min_by"]),
    ("array_agg", &["list"]),
    ("array_min", &["list_min"]),
    ("ceil", &["ceiling"]),
    (
        "cosine_distance",
        &["array_cosine_distance", "list_cosine_distance"],
    ),
    ("count_if", &["countif"]),
    ("first_value", &["arbitrary", "first"]),
    ("from_json", &["json_transform"]),
    ("from_json_strict", &["json_transform_strict"]),
    ("gcd", &["greatest_common_divisor"]),
    ("geomean", &["geometric_mean"]),
    ("grouping", &["grouping_id"]),
    (
        "inner_product",
        &[
            "array_dot_product",
            "array_inner_product",
            "list_dot_product",
            "list_inner_product",
        ],
    ),
    ("last_value", &["last"]),
    ("lcm", &["least_common_multiple"]),
    (
        "list_aggregate",
        &["aggregate", "array_aggr", "array_aggregate", "list_aggr"],
    ),
    ("list_avg", &["list_mean"]),
    ("list_cosine_similarity", &["array_cosine_similarity"]),
    ("list_extract", &["array_extract"]),
    ("list_first", &["list_arbitrary"]),
    ("list_grade_up", &["array_grade_up", "grade_up"]),
    (
        "list_negative_inner_product",
        &[
            "array_negative_dot_product",
            "array_negative_inner_product",
            "list_negative_dot_product",
        ],
    ),
    ("list_reverse_sort", &["array_reverse_sort"]),
    ("list_select", &["array_select"]),
    ("list_slice", &["array_slice"]),
    ("list_stddev_samp", &["list_stddev"]),
    ("list_string_agg", &["list_group_concat"]),
    (
        "list_unique",
        &["array_unique", "list_approx_count_distinct"],
    ),
    ("list_value", &["array_value", "list_pack"]),
    ("list_var_samp", &["list_variance"]),
    ("list_where", &["array_where"]),
    ("now", &["get_current_timestamp", "transaction_timestamp"]),
    (
        "quantile_disc",
        &["percentile_disc", "quantile", "reservoir_quantile"],
    ),
    ("string_agg", &["group_concat", "listagg"]),
    ("uuid", &["gen_random_uuid", "uuidv4"]),
    ("var_samp", &["variance"]),
    ("weighted_avg", &["wavg"]),
];

/// A name, its number of arguments, and what a call stands for. The aggregates in that take the
/// call's DISTINCT, ORDER BY, FILTER and OVER.
const MACROS: &[(&str, usize, &str)] = &[
    ("any_value", 1, "first_value($1) IGNORE NULLS"),
    (
        "approx_count_distinct",
        1,
        "CAST(approx_distinct(sort_bytes($1)) AS BIGINT)",
    ),
    ("approx_quantile", 2, "approx_percentile_cont($1, $2)"),
    ("count_if", 1, "sum(CAST(CAST($1 AS BOOLEAN) AS BIGINT))"),
    ("geomean", 1, "exp(avg(ln(CAST($1 AS DOUBLE))))"),
    ("json_group_array", 1, "to_json(array_agg($1))"),
    (
        "json_group_object",
        2,
        "json('{' || string_agg(json_object(CAST($1 AS VARCHAR), $2)[2:-2], ',') || '}')",
    ),
    ("max", 2, "arg_max($1, $1, $2)"),
    ("min", 2, "arg_min($1, $1, $2)"),
    ("string_agg", 1, "string_agg($1, ',')"),
    (
        "weighted_avg",
        2,
        "sum(CAST($1 AS DOUBLE) * $2) / sum(CASE WHEN $1 IS NOT NULL THEN $2 END)",
    ),
    //
    ("if", 3, "CASE WHEN $1 THEN $2 ELSE $3 END"),
    ("len", 1, "CAST(length($1) AS BIGINT)"),
    ("mod", 2, "$1 % $2"),
    (
        "sign",
        1,
        "CAST(nanvl(signum(CAST($1 AS DOUBLE)), 0) AS TINYINT)",
    ),
    (
        "even",
        1,
        "signum(CAST($1 AS DOUBLE)) * ceil(abs(CAST($1 AS DOUBLE)) / 2) * 2",
    ),
    ("fdiv", 2, "floor(CAST($1 AS DOUBLE) / $2)"),
    ("fmod", 2, "$1 - $2 * floor(CAST($1 AS DOUBLE) / $2)"),
    ("xor", 2, "$1 XOR $2"),
    ("ago", 1, "now() - CAST($1 AS INTERVAL)"),
    ("current_localtimestamp", 0, "CAST(now() AS TIMESTAMP)"),
    (
        "regexp_split_to_table",
        2,
        "unnest(regexp_split_to_array($1, $2))",
    ),
    //
    ("struct_extract", 2, "$1[$2]"),
    (
        "map_concat",
        2,
        "map_of_last_entries(array_concat(map_entries($1), map_entries($2)))",
    ),
    ("map_contains", 2, "contains(map_keys($1), $2)"),
    ("map_contains_value", 2, "contains(map_values($1), $2)"),
    ("map_extract_value", 2, "map_extract($1, $2)[1]"),
    //
    (
        "generate_subscripts",
        2,
        "unnest(generate_series(1, array_length($1, $2)))",
    ),
    ("list_cosine_similarity", 2, "1 - cosine_distance($1, $2)"),
    ("list_extract", 2, "$1[($2)]"),
    ("list_first", 1, "$1[1]"),
    ("list_last", 1, "$1[-1]"),
    ("list_negative_inner_product", 2, "-inner_product($1, $2)"),
    ("list_reverse_sort", 1, "array_sort($1, 'DESC')"),
    ("list_reverse_sort", 2, "array_sort($1, 'DESC', $2)"),
    ("list_slice", 3, "$1[$2:$3]"),
    ("list_slice", 4, "$1[$2:$3:$4]"),
    ("list_string_agg", 1, "list_string_agg($1, ',')"),
    (
        "list_string_agg",
        2,
        "CASE WHEN list_count($1) > 0 THEN array_to_string($1, $2) END",
    ),
    ("list_unique", 1, "len(array_distinct($1))"),
    //
    ("to_years", 1, "INTERVAL '1 year' * CAST($1 AS INTEGER)"),
    (
        "to_quarters",
        1,
        "INTERVAL '3 months' * CAST($1 AS INTEGER)",
    ),
    ("to_months", 1, "INTERVAL '1 month' * CAST($1 AS INTEGER)"),
    ("to_weeks", 1, "INTERVAL '1 week' * CAST($1 AS INTEGER)"),
    ("to_days", 1, "INTERVAL '1 day' * CAST($1 AS INTEGER)"),
    ("to_hours", 1, "INTERVAL '1 hour' * CAST($1 AS BIGINT)"),
    ("to_minutes", 1, "INTERVAL '1 minute' * CAST($1 AS BIGINT)"),
    ("to_seconds", 1, "INTERVAL '1 second' * $1"),
    ("to_milliseconds", 1, "INTERVAL '1 millisecond' * $1"),
    (
        "to_microseconds",
        1,
        "INTERVAL '1 microsecond' * CAST($1 AS BIGINT)",
    ),
    ("to_decades", 1, "INTERVAL '10 years' * CAST($1 AS INTEGER)"),
    (
        "to_centuries",
        1,
        "INTERVAL '100 years' * CAST($1 AS INTEGER)",
    ),
    (
        "to_millennia",
        1,
        "INTERVAL '1000 years' * CAST($1 AS INTEGER)",
    ),
];

/// The functions that have code of their own here.
const SPECIAL: [&str; 9] = [
    "from_json",
    "from_json_strict",
    "struct_insert",
    "struct_update",
    "list_aggregate",
    "list_value",
    "struct_pack",
    "try",
    "columns",
];

/// The names that only the binder knows.
pub(super) fn names() -> impl Iterator<Item = &'static str> + Clone {
    let synonyms = SYNONYMS
        .iter()
        .flat_map(|(_, others)| others.iter().copied());
    let macros = MACROS.iter().map(|(name, ..)| *name);
    synonyms
        .chain(macros)
        .chain(SPECIAL)
        .chain(crate::functions::Traversal::names())
}

fn rename(call: &mut Function, name: &str) {
    call.name = ObjectName::from(vec![Ident::new(name)]);
}

fn is_ordered(call: &Function) -> bool {
    let is_order = |clause| matches!(clause, &FunctionArgumentClause::OrderBy(_));
    matches!(&call.args, FunctionArguments::List(list) if list.clauses.iter().any(is_order))
}

pub(super) fn has_modifiers(call: &Function) -> bool {
    let in_list = matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_some() || !list.clauses.is_empty());
    let follows = call.filter.is_some() || call.over.is_some() || call.null_treatment.is_some();
    in_list || follows || !call.within_group.is_empty()
}

impl Binder<'_> {
    /// What a call stands for, if it is a macro's. Any other call just gets its function's own name.
    pub(super) fn expand(&mut self, call: &mut Function) -> Result<Option<Expr>> {
        receiver_as_argument(call);
        let mut name = name_of(call);
        if let Some((own, _)) = SYNONYMS.iter().find(|(_, others)| others.contains(&&*name)) {
            rename(call, own);
            name = (*own).to_owned();
        }
        order_among_arguments(call, &name);
        let count = build::arguments(call).map(|arguments| arguments.len());
        let template = match (name.as_str(), count) {
            ("try" | "columns", _) => return Ok(None),
            (name, _) if SPECIAL.contains(&name) && !has_modifiers(call) => {
                return special::expand(call, name).map(Some);
            }
            ("array_agg" | "string_agg", Some(1 | 2))
                if call.over.is_some() && is_ordered(call) =>
            {
                return self.ordered_in_frame(call, &name).map(Some);
            }
            // A tie goes to the first in order, which only a list keeps.
            ("mode", Some(1)) if is_ordered(call) => "list_mode(array_agg($1))",
            // Over groups, `first_value` is much quicker than a general aggregate.
            ("arg_max", Some(2)) if is_plain(call) => {
                "first_value($1 ORDER BY $2 DESC) FILTER (WHERE $1 IS NOT NULL AND $2 IS NOT NULL)"
            }
            ("arg_min", Some(2)) if is_plain(call) => {
                "first_value($1 ORDER BY $2) FILTER (WHERE $1 IS NOT NULL AND $2 IS NOT NULL)"
            }
            ("approx_quantile", Some(2)) if has_list_of_fractions(call) => "quantile_cont($1, $2)",
            _ => match self.template(&name, count)? {
                Some(template) => template,
                None => return Ok(None),
            },
        };
        let mut body = parts::expression(template)?;
        if has_modifiers(call) && !self.pass_modifiers(call, &mut body) {
            return not_impl_err!("DISTINCT, ORDER BY, FILTER or OVER with the function {name}");
        }
        self.fill(body, &build::arguments(call).unwrap_or_default())
            .map(Some)
    }

    fn template(&self, name: &str, count: Option<usize>) -> Result<Option<&'static str>> {
        let mut forms = MACROS.iter().filter(|(own, ..)| *own == name);
        if let Some((.., template)) = forms.clone().find(|form| Some(form.1) == count) {
            return Ok(Some(template));
        }
        let is_also_function = || {
            self.context.get_function_meta(name).is_some()
                || self.context.get_aggregate_meta(name).is_some()
        };
        match forms.next() {
            Some((_, 1, _)) if !is_also_function() => plan_err!("{name} takes 1 argument"),
            Some((_, count, _)) if !is_also_function() => {
                plan_err!("{name} takes {count} arguments")
            }
            _ => Ok(None),
        }
    }

    /// Gives the modifiers of a macro's call to each aggregate in its body, and says if there is one.
    fn pass_modifiers(&self, call: &Function, body: &mut Expr) -> bool {
        let mut has_aggregate = false;
        // From the inside out, so that the modifiers themselves are not visited.
        let _ = visit_expressions_mut(body, |part| {
            if let Expr::Function(inner) = part
                && self.is_aggregate(inner)
            {
                has_aggregate = true;
                add_modifiers(inner, call.clone());
            }
            ControlFlow::<()>::Continue(())
        });
        has_aggregate
    }

    /// A template with expressions in the places of `$1` and on. Repeats count as growth.
    pub(super) fn fill(&mut self, mut template: Expr, arguments: &[&Expr]) -> Result<Expr> {
        for repeated in parts::substitute(&mut template, arguments) {
            self.copy(arguments[repeated])?;
        }
        Ok(build::enclosed(template))
    }

    pub(super) fn fill_text(&mut self, template: &str, arguments: &[&Expr]) -> Result<Expr> {
        self.fill(parts::expression(template)?, arguments)
    }
}

/// Whether an aggregate is over no window, and takes every row.
fn is_plain(call: &Function) -> bool {
    call.over.is_none()
        && matches!(&call.args, FunctionArguments::List(list) if list.duplicate_treatment.is_none())
}

fn has_list_of_fractions(call: &Function) -> bool {
    matches!(build::arguments(call).as_deref(), Some([_, Expr::Array(_)]))
}

fn add_modifiers(call: &mut Function, from: Function) {
    let conditions = call.filter.take().into_iter().chain(from.filter);
    call.filter = conditions
        .map(|condition| build::enclosed(*condition))
        .reduce(build::and)
        .map(Box::new);
    call.over = from.over;
    call.null_treatment = from.null_treatment.or(call.null_treatment);
    call.within_group = from.within_group;
    let (FunctionArguments::List(list), FunctionArguments::List(from)) =
        (&mut call.args, from.args)
    else {
        return;
    };
    list.duplicate_treatment = from.duplicate_treatment;
    for clause in from.clauses {
        match (list.clauses.last_mut(), clause) {
            (
                Some(FunctionArgumentClause::OrderBy(keys)),
                FunctionArgumentClause::OrderBy(more),
            ) => keys.extend(more),
            (_, clause) => list.clauses.push(clause),
        }
    }
}

/// `a.b.f(x)` is `f(a.b, x)`.
fn receiver_as_argument(call: &mut Function) {
    let count = call.name.0.len().saturating_sub(1);
    let path = call
        .name
        .0
        .drain(..count)
        .filter_map(|part| part.as_ident().cloned());
    let mut path: Vec<_> = path.collect();
    match path.len() {
        0 => {}
        1 => build::prepend_argument(call, Expr::Identifier(path.remove(0))),
        _ => build::prepend_argument(call, Expr::CompoundIdentifier(path)),
    }
}

/// The standard's `mode() WITHIN GROUP (ORDER BY x)` and `listagg(x) WITHIN GROUP (ORDER BY y)`.
fn order_among_arguments(call: &mut Function, name: &str) {
    let FunctionArguments::List(list) = &mut call.args else {
        return;
    };
    let is_ours = name == "string_agg" || name == "mode" && list.args.is_empty();
    let Some(first) = call
        .within_group
        .first()
        .filter(|_| is_ours && list.clauses.is_empty())
    else {
        return;
    };
    if name == "mode" {
        list.args.push(FunctionArg::Unnamed(FunctionArgExpr::Expr(
            first.expr.clone(),
        )));
    }
    list.clauses
        .push(FunctionArgumentClause::OrderBy(std::mem::take(
            &mut call.within_group,
        )));
}
