//! Checks that a call has only the modifiers that its function takes. DataFusion would drop the
//! others.

use datafusion::common::{Result, not_impl_err, plan_err};
use datafusion::logical_expr::Volatility;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::sql::sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArgumentList, FunctionArguments, NullTreatment, OrderByExpr,
};

use super::order::strip_parentheses;
use super::{Binder, macros};
use crate::message::{closest, unknown};
use crate::{counts, limits};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Scalar,
    Unnest,
    Aggregate,
    /// An aggregate with OVER.
    Windowed,
    /// A function that needs OVER, such as `rank`.
    Window,
    /// Left for DataFusion to report.
    Unknown,
}

/// With OVER, these names mean window functions rather than the aggregates of the same names.
const PICKS: [&str; 3] = ["first_value", "last_value", "nth_value"];
const SHIFTS: [&str; 2] = ["lag", "lead"];

pub(super) fn name_of(call: &Function) -> String {
    match &call.name.0[..] {
        [part] if let Some(ident) = part.as_ident() => ident.value.to_lowercase(),
        _ => call.name.to_string(),
    }
}

impl Kind {
    /// Whether DataFusion computes the call in a node of its own, as a column named after it.
    pub(super) fn names_a_column(self) -> bool {
        matches!(self, Self::Aggregate | Self::Window | Self::Windowed)
    }
}

impl Binder<'_> {
    pub(super) fn kind_of(&self, call: &Function) -> Kind {
        let name = name_of(call);
        let is_aggregate = self.context.get_aggregate_meta(&name).is_some();
        let has_window = call.over.is_some();
        match name.as_str() {
            "unnest" => Kind::Unnest,
            _ if self.context.get_function_meta(&name).is_some() => Kind::Scalar,
            _ if is_aggregate && !has_window => Kind::Aggregate,
            name if is_aggregate && !PICKS.contains(&name) => Kind::Windowed,
            _ if self.context.get_window_meta(&name).is_some() => Kind::Window,
            _ => Kind::Unknown,
        }
    }

    pub(super) fn is_aggregate(&self, call: &Function) -> bool {
        self.kind_of(call) == Kind::Aggregate
    }

    pub(super) fn volatility(&self, call: &Function) -> Option<Volatility> {
        let function = self.context.get_function_meta(&name_of(call))?;
        Some(function.signature().volatility)
    }

    pub(super) fn is_volatile(&self, call: &Function) -> bool {
        self.volatility(call) == Some(Volatility::Volatile)
    }

    fn unknown_function(&self, name: &str) -> String {
        let context = self.context;
        let known = [
            context.udf_names(),
            context.udaf_names(),
            context.udwf_names(),
        ]
        .concat();
        let mut known: Vec<_> = known.iter().map(String::as_str).collect();
        known.extend(macros::names().map(|name| -> &str { name }));
        // Many functions share a part of their names, and little else.
        known.retain(|known| known.len().abs_diff(name.len()) <= 3);
        known.sort_unstable();
        unknown("function", name, closest(name, known.into_iter()))
    }

    pub(super) fn gives_count(&self, call: &Function) -> bool {
        let name = name_of(call);
        let scalar = self.context.get_function_meta(&name);
        counts::FUNCTIONS.contains(&scalar.as_ref().map_or(&*name, |function| function.name()))
    }

    pub(super) fn check_call(&self, call: &mut Function, kind: Kind) -> Result<()> {
        let name = name_of(call);
        if kind == Kind::Window && call.over.is_none() {
            return plan_err!("{name} is a window function, and needs OVER");
        }
        if let Some(modifier) = misplaced_modifier(call, &name, kind) {
            return not_impl_err!("{modifier} with the function {name}");
        }
        let FunctionArguments::List(list) = &mut call.args else {
            return Ok(());
        };
        if name == "columns" {
            return not_impl_err!("COLUMNS outside a select list or WHERE");
        }
        // DataFusion plans `make_map` by its name alone.
        if kind == Kind::Unknown && name != "make_map" {
            return plan_err!("{}", self.unknown_function(&name));
        }
        self.check_stars(list, &name)?;
        check_type_name(list, &name)?;
        if let Some(FunctionArgumentClause::OrderBy(keys)) =
            list.clauses.iter_mut().find(|clause| is_order(clause))
        {
            keys.iter_mut()
                .for_each(|key| strip_parentheses(&mut key.expr));
            // DataFusion would take a number for a position among the table's columns.
            keys.retain(|key| !matches!(key.expr, Expr::Value(_)));
            if self
                .context
                .get_aggregate_meta(&name)
                .is_some_and(|function| function.supports_within_group_clause())
            {
                check_ordered_set(&list.args, keys, &name)?;
            }
        }
        Ok(())
    }

    fn check_stars(&self, list: &FunctionArgumentList, name: &str) -> Result<()> {
        for argument in &list.args {
            let (FunctionArg::Unnamed(value)
            | FunctionArg::Named { arg: value, .. }
            | FunctionArg::ExprNamed { arg: value, .. }) = argument;
            match value {
                FunctionArgExpr::Expr(Expr::Lambda(_)) => {
                    return plan_err!("{name} takes no lambda");
                }
                FunctionArgExpr::Expr(_) => {}
                FunctionArgExpr::WildcardWithOptions(_) => {
                    return not_impl_err!("EXCLUDE or REPLACE among a function's arguments");
                }
                _ if name != "count" || list.args.len() > 1 => {
                    return plan_err!("{name} does not take *");
                }
                _ if is_distinct(list) => {
                    return not_impl_err!("count(DISTINCT *); name the columns");
                }
                // DataFusion would also count the rows that the join pads with NULLs.
                FunctionArgExpr::QualifiedWildcard(table) if self.scope.has_outer_join => {
                    return not_impl_err!(
                        "count({table}.*) after an outer join; count one of its columns"
                    );
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// Limits the type name in `arrow_cast`, since Arrow's type parser recurses without a limit.
fn check_type_name(list: &FunctionArgumentList, function: &str) -> Result<()> {
    if !["arrow_cast", "arrow_try_cast"].contains(&function) {
        return Ok(());
    }
    let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(type_name))) = list.args.get(1) else {
        return Ok(());
    };
    let mut type_name = type_name.clone();
    strip_parentheses(&mut type_name);
    let Expr::Value(text) = type_name else {
        return plan_err!("{function} takes its type as a constant in quotes");
    };
    // Every opening parenthesis counts, since a quoted field name could hold closing ones.
    let text = text.value.into_string().unwrap_or_default();
    limits::TYPE_PARTS.check(text.matches('(').count())
}

/// Moves IGNORE NULLS to the outer call in `lead(count(*) IGNORE NULLS) OVER ()`. The parser
/// attaches it to the inner one.
pub(super) fn claim_nulls_clause(call: &mut Function) {
    let FunctionArguments::List(list) = &mut call.args else {
        return;
    };
    let Some(FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))) = list.args.last_mut() else {
        return;
    };
    let mut last = argument;
    while let Expr::BinaryOp { right: inner, .. } | Expr::UnaryOp { expr: inner, .. } = last {
        last = inner;
    }
    if let Expr::Function(inner) = last
        && inner.over.is_none()
        && call.null_treatment.is_none()
    {
        call.null_treatment = inner.null_treatment.take();
    }
}

fn is_distinct(list: &FunctionArgumentList) -> bool {
    list.duplicate_treatment == Some(DuplicateTreatment::Distinct)
}

fn is_order(clause: &FunctionArgumentClause) -> bool {
    matches!(clause, FunctionArgumentClause::OrderBy(_))
}

fn misplaced_modifier(call: &Function, name: &str, kind: Kind) -> Option<&'static str> {
    let list = if let FunctionArguments::List(list) = &call.args {
        Some(list)
    } else {
        None
    };
    let clauses = || list.iter().flat_map(|list| &list.clauses);
    let nulls = call.null_treatment.or_else(|| {
        clauses().find_map(|clause| match clause {
            FunctionArgumentClause::IgnoreOrRespectNulls(treatment) => Some(*treatment),
            _ => None,
        })
    });
    // Most aggregates skip NULLs whatever they are told.
    let takes_nulls_clause = match kind {
        Kind::Aggregate => true,
        Kind::Windowed => name == "array_agg" || nulls == Some(NullTreatment::IgnoreNulls),
        Kind::Window => PICKS.contains(&name) || SHIFTS.contains(&name),
        _ => false,
    };
    let aggregates = matches!(kind, Kind::Aggregate | Kind::Windowed);
    let modifiers = [
        (
            call.over.is_some() && matches!(kind, Kind::Scalar | Kind::Unnest),
            "OVER",
        ),
        (call.filter.is_some() && !aggregates, "FILTER"),
        (list.is_some_and(is_distinct) && !aggregates, "DISTINCT"),
        (
            clauses().any(is_order) && !aggregates,
            "ORDER BY among the arguments",
        ),
        (
            clauses().any(is_order) && kind == Kind::Windowed,
            "both OVER and ORDER BY among the arguments",
        ),
        (!call.within_group.is_empty() && !aggregates, "WITHIN GROUP"),
        (
            nulls.is_some() && !takes_nulls_clause,
            "IGNORE NULLS or RESPECT NULLS",
        ),
    ];
    modifiers
        .into_iter()
        .find(|(is_misplaced, _)| *is_misplaced && kind != Kind::Unknown)
        .map(|(_, name)| name)
}

/// In `percentile_cont(x, 0.5 ORDER BY y)`, DataFusion would drop `x` and take the percentile of
/// `y`.
fn check_ordered_set(args: &[FunctionArg], keys: &[OrderByExpr], name: &str) -> Result<()> {
    match (args, keys) {
        ([FunctionArg::Unnamed(FunctionArgExpr::Expr(value)), _, ..], [key])
            if *value != key.expr =>
        {
            not_impl_err!("{name} of one value with ORDER BY another")
        }
        _ => Ok(()),
    }
}
