//! Finds the texts that are JSON, where that matters: `json_object` and its kin must not quote them,
//! a cast must unquote them, and a subscript or a field reads them. No type says so, so each value is
//! traced to where it was made.

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::functions::core::expr_fn::named_struct;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, LogicalPlan, TryCast, lit};
use datafusion::optimizer::AnalyzerRule;

use super::{input_schema, rewrite_parts, update};
use crate::functions::{
    CAST_TO_JSON, EMBEDDED, NUMBERED, Strictness, TRY_CAST_TO_JSON, extract_json, is_json_field,
    unquoted_json,
};

const BUILDERS: [&str; 3] = ["to_json", "json_array", "json_object"];
const PICKERS: [&str; 2] = ["get_field", "text_slice"];
const OTHER_MAKERS: [&str; 10] = [
    "json",
    "json_structure",
    "json_extract",
    "json_merge_patch",
    "json_set",
    "json_insert",
    "json_replace",
    "json_remove",
    CAST_TO_JSON,
    TRY_CAST_TO_JSON,
];
/// The functions that give their first argument, some of its items, or a list of such.
const CARRIERS: [&str; 18] = [
    NUMBERED,
    "coalesce",
    "nvl",
    "nullif",
    "make_array",
    "array_element",
    "array_slice",
    "array_agg",
    "mode",
    "arg_min",
    "first_value",
    "last_value",
    "nth_value",
    "lag",
    "lead",
    "min",
    "max",
    "arg_max",
];

#[derive(Debug)]
pub(super) struct TraceJson;

impl AnalyzerRule for TraceJson {
    fn name(&self) -> &str {
        "trace_json"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(amend_node)?.data)
    }
}

fn is_builder(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if BUILDERS.contains(&call.name()))
}

fn is_candidate(expr: &Expr) -> bool {
    match expr {
        Expr::Cast(Cast { expr, field }) | Expr::TryCast(TryCast { expr, field }) => {
            expr.as_literal().is_none() && !field.data_type().is_string()
        }
        Expr::ScalarFunction(call) if PICKERS.contains(&call.name()) => true,
        _ => is_builder(expr),
    }
}

fn amend_node(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    use TreeNodeRecursion::{Continue, Stop};
    let search = node.apply_expressions(|expr| {
        Ok(if expr.exists(|part| Ok(is_candidate(part)))? {
            Stop
        } else {
            Continue
        })
    })?;
    if search != Stop {
        return Ok(Transformed::no(node));
    }
    let before = node.clone();
    rewrite_parts(node, is_candidate, |mut expr, schema| {
        let strictness = match expr {
            Expr::TryCast(_) => Strictness::Lenient,
            _ => Strictness::Exact,
        };
        match &mut expr {
            Expr::Cast(Cast { expr: value, field })
            | Expr::TryCast(TryCast { expr: value, field })
                if value.get_type(schema).is_ok_and(|from| from.is_string())
                    && is_json(value, &before) =>
            {
                **value = unquoted_json(
                    std::mem::take(value.as_mut()),
                    field.data_type(),
                    strictness,
                )?;
            }
            Expr::ScalarFunction(call) if PICKERS.contains(&call.name()) => {
                return Ok(match picked(&call.args, schema, &before)? {
                    Some(extraction) => Transformed::yes(extraction),
                    None => Transformed::no(expr),
                });
            }
            Expr::ScalarFunction(call) => {
                let keys = usize::from(call.name() == "json_object");
                for value in call.args.iter_mut().skip(keys).step_by(keys + 1) {
                    embed(value, &before);
                }
            }
            _ => return Ok(Transformed::no(expr)),
        }
        Ok(Transformed::yes(expr))
    })
}

/// What the arguments of `text.name` or `text[position]` stand for, if the text is JSON.
fn picked(args: &[Expr], schema: &DFSchema, node: &LogicalPlan) -> Result<Option<Expr>> {
    let is_text = |whole: &Expr| whole.get_type(schema).is_ok_and(|found| found.is_string());
    match args {
        [whole, first, last] if first == last && is_text(whole) && is_json(whole, node) => {
            Ok(Some(extract_json(whole.clone(), first.clone())))
        }
        [whole, Expr::Literal(name, _)] if is_text(whole) && is_json(whole, node) => {
            // As a pointer, any name is one key.
            let key = name.to_string().replace('~', "~0").replace('/', "~1");
            Ok(Some(extract_json(whole.clone(), lit(format!("/{key}")))))
        }
        [whole, _] if is_text(whole) => plan_err!(
            "only a struct, a map or JSON has fields, and this is text; if it holds JSON, use ->"
        ),
        _ => Ok(None),
    }
}

fn embed(value: &mut Expr, node: &LogicalPlan) {
    match value {
        Expr::ScalarFunction(call) if call.name() == "named_struct" => {
            call.args
                .iter_mut()
                .skip(1)
                .step_by(2)
                .for_each(|field| embed(field, node));
        }
        _ if is_json(value, node) => update(value, |json| named_struct(vec![lit(EMBEDDED), json])),
        _ => {}
    }
}

/// Whether one of a node's expressions gives JSON, or lists of it.
fn is_json(expr: &Expr, node: &LogicalPlan) -> bool {
    let first_is_json = |values: &mut dyn Iterator<Item = &Expr>| {
        let mut typed =
            values.filter(|value| !value.as_literal().is_some_and(|value| value.is_null()));
        typed.next().is_some_and(|value| is_json(value, node))
    };
    let carries =
        |name: &str, args: &[Expr]| CARRIERS.contains(&name) && first_is_json(&mut args.iter());
    match expr {
        Expr::Alias(alias) => is_json(&alias.expr, node),
        Expr::Column(column) => node.inputs().into_iter().any(|input| {
            let position = input.schema().maybe_index_of_column(column);
            position.is_some_and(|position| gives_json(input, position))
        }),
        Expr::OuterReferenceColumn(field, _) => is_json_field(field),
        Expr::ScalarSubquery(subquery) => gives_json(&subquery.subquery, 0),
        Expr::Case(case) => {
            let results = case
                .when_then_expr
                .iter()
                .map(|(_, then)| then)
                .chain(&case.else_expr);
            first_is_json(&mut results.map(Box::as_ref))
        }
        Expr::ScalarFunction(call) if call.name() == "get_field" => {
            let field = input_schema(node).and_then(|schema| expr.to_field(&schema));
            field.is_ok_and(|(_, field)| is_json_field(&field))
        }
        Expr::ScalarFunction(call) => {
            is_builder(expr)
                || OTHER_MAKERS.contains(&call.name())
                || carries(call.name(), &call.args)
        }
        Expr::AggregateFunction(call) => carries(call.func.name(), &call.params.args),
        Expr::WindowFunction(call) => carries(call.fun.name(), &call.params.args),
        _ => false,
    }
}

/// Whether a node's column is JSON.
fn gives_json(node: &LogicalPlan, position: usize) -> bool {
    let schema = node.schema();
    if position >= schema.fields().len() {
        return false;
    }
    let among_last = |exprs: &[Expr]| (position + exprs.len()).checked_sub(schema.fields().len());
    let made = match node {
        LogicalPlan::TableScan(_) => return is_json_field(schema.field(position)),
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) | LogicalPlan::Unnest(_) => {
            return node
                .inputs()
                .first()
                .is_some_and(|input| gives_json(input, position));
        }
        LogicalPlan::Projection(projection) => projection.expr.get(position),
        LogicalPlan::Values(values) => values.values.first().and_then(|row| row.get(position)),
        LogicalPlan::Aggregate(aggregate) => match among_last(&aggregate.aggr_expr) {
            Some(position) => aggregate.aggr_expr.get(position),
            None => aggregate.group_expr.get(position),
        },
        LogicalPlan::Window(window) => {
            among_last(&window.window_expr).and_then(|at| window.window_expr.get(at))
        }
        _ => None,
    };
    let passed_on = Expr::Column(schema.qualified_field(position).into());
    is_json(made.unwrap_or(&passed_on), node)
}
