//! Hides from DataFusion's simplifier the terms that it would give another meaning.
//!
//! It matches expressions by their shape, so each of those terms is given another shape that means
//! the same.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, ExprSchemable, LogicalPlan, Operator, TryCast, binary_expr, lit,
    try_cast,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::{is_constant, rewrite_parts, update};

/// The alias that hides a term. The simplifier doesn't match through an alias, though it does
/// simplify what is inside.
const HIDDEN: &str = "__hidden";
/// The alias of a TRY_CAST that is there only to make an operand look nullable.
const NULLABLE: &str = "__nullable";
/// A regex prefix that changes no match, but keeps the pattern from becoming LIKE. The flag is
/// there so that a leading `*` stays an error.
const EMPTY_GROUP: &str = "()(?u)";
/// The weight of an IN list. A comparison with a constant weighs 1, since two can become a list.
const LIST: usize = 2;

#[derive(Debug)]
pub(super) struct Simplifier(pub(super) Arc<dyn OptimizerRule + Send + Sync>);

impl OptimizerRule for Simplifier {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let patterns = rewrite_parts(plan, has_fragile_pattern, hide_pattern)?;
        patterns.transform_data(|plan| {
            let mut hidden = rewrite_parts(plan, may_fold_to_zero, hide_decimal_operand)?;
            if may_combine_lists(&hidden.data)? {
                let is_test = |part: &Expr| Test::of(part).is_some();
                let hide = |test: Expr, _: &DFSchema| Ok(Transformed::yes(test.alias(HIDDEN)));
                hidden = hidden.transform_data(|plan| rewrite_parts(plan, is_test, hide))?;
            }
            let simplified = self.0.rewrite(hidden.data, config)?;
            if !hidden.transformed {
                return Ok(simplified);
            }
            // The simplifier may have made two nodes of an aggregate.
            simplified.transform_data(|plan| plan.transform_up(reveal))
        })
    }
}

fn reveal(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let is_hidden = |part: &Expr| matches!(part, Expr::Alias(alias) if [HIDDEN, NULLABLE].contains(&&*alias.name));
    rewrite_parts(node, is_hidden, |hidden, _| {
        let is_cast = matches!(&hidden, Expr::Alias(alias) if alias.name == NULLABLE);
        Ok(Transformed::yes(match hidden.unalias() {
            Expr::TryCast(cast) if is_cast => *cast.expr,
            other => other,
        }))
    })
}

fn may_fold_to_zero(expr: &Expr) -> bool {
    matches!(expr, Expr::BinaryExpr(BinaryExpr { left, op: Operator::Multiply | Operator::Modulo, right })
        if is_constant(left) != is_constant(right))
}

/// On decimals, `x * 0` would become a zero of another type, and `x % 1` would become 0. That is
/// not done to an `x` that may be NULL, so it is made to look like one.
fn hide_decimal_operand(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let is_decimal = expr.get_type(schema)?.is_decimal();
    if let Expr::BinaryExpr(BinaryExpr { left, right, .. }) = &mut expr {
        let operand = if is_constant(left) { right } else { left };
        if is_decimal && !operand.nullable(schema)? {
            let own_type = operand.get_type(schema)?;
            update(operand, |operand| {
                try_cast(operand, own_type).alias(NULLABLE)
            });
            return Ok(Transformed::yes(expr));
        }
    }
    Ok(Transformed::no(expr))
}

/// The text and the pattern of a match with a regular expression.
fn regex_operands(expr: &Expr) -> Option<(&Expr, &Expr)> {
    use Operator::*;
    match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: RegexMatch | RegexIMatch | RegexNotMatch | RegexNotIMatch,
            right,
        }) => Some((left, right)),
        Expr::ScalarFunction(call) if call.name() == "regexp_like" => {
            call.args.first().zip(call.args.get(1))
        }
        _ => None,
    }
}

/// Whether simplifying a pattern would change its meaning: `.*` would be false for NULL, and a
/// matched backslash would become LIKE's escape.
fn is_fragile(pattern: &str) -> bool {
    let may_match_backslash = [r"\\", r"\x", r"\u", r"\U"]
        .iter()
        .any(|escape| pattern.contains(escape));
    pattern == ".*" || may_match_backslash && !pattern.starts_with(EMPTY_GROUP)
}

/// A constant that is not yet folded may turn out to be any pattern.
fn has_fragile_pattern(expr: &Expr) -> bool {
    regex_operands(expr).is_some_and(|(text, pattern)| {
        let may_be_fragile = match pattern.as_literal() {
            Some(known) => known.try_as_str().flatten().is_some_and(is_fragile),
            None => is_constant(pattern),
        };
        may_be_fragile && !is_constant(text)
    })
}

fn hide_pattern(mut matching: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let pattern = match &mut matching {
        Expr::BinaryExpr(binary) => Some(binary.right.as_mut()),
        Expr::ScalarFunction(call) => call.args.get_mut(1),
        _ => None,
    };
    if let Some(pattern) = pattern {
        let group = lit(EMPTY_GROUP).cast_to(&pattern.get_type(schema)?, schema)?;
        update(pattern, |pattern| {
            binary_expr(group, Operator::StringConcat, pattern)
        });
    }
    Ok(Transformed::yes(matching))
}

/// A term that the simplifier can turn into an IN list, or a part of one.
struct Test<'a> {
    value: &'a Expr,
    weight: usize,
    /// Whether OR joins it with others into a single list.
    joins: bool,
}

impl<'a> Test<'a> {
    fn of(expr: &'a Expr) -> Option<Self> {
        let (mut value, weight, joins) = match expr {
            Expr::InList(test) => (test.expr.as_ref(), LIST, !test.negated),
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: op @ (Operator::Eq | Operator::NotEq),
                right,
            }) => {
                let (value, _) = [(left, right), (right, left)]
                    .into_iter()
                    .find(|(_, other)| is_constant(other))?;
                (value.as_ref(), 1, *op == Operator::Eq)
            }
            Expr::Like(like) => (like.expr.as_ref(), 1, !like.negated),
            _ => (regex_operands(expr)?.0, LIST, false),
        };
        while let Expr::Cast(Cast { expr, .. }) | Expr::TryCast(TryCast { expr, .. }) = value {
            value = expr;
        }
        (!is_constant(value)).then_some(Self {
            value,
            weight,
            joins,
        })
    }
}

/// Whether a node may have two IN lists on one value. The simplifier combines them as sets, and
/// turns an empty result into a constant, even for a NULL value.
fn may_combine_lists(node: &LogicalPlan) -> Result<bool> {
    use TreeNodeRecursion::{Continue, Stop};
    Ok(
        node.apply_expressions(|expr| Ok(if has_two_lists(expr)? { Stop } else { Continue }))?
            == Stop,
    )
}

fn has_two_lists(expr: &Expr) -> Result<bool> {
    let mut weights: HashMap<&Expr, usize> = HashMap::new();
    let mut pending = vec![expr];
    while let Some(expr) = pending.pop() {
        let mut joined: HashMap<&Expr, usize> = HashMap::new();
        for term in split_binary(expr, Operator::Or) {
            if let Some(Test {
                value,
                weight,
                joins,
            }) = Test::of(term)
            {
                *(if joins { &mut joined } else { &mut weights })
                    .entry(value)
                    .or_default() += weight;
            }
            term.apply_children(|operand| {
                pending.push(operand);
                Ok(TreeNodeRecursion::Continue)
            })?;
        }
        for (value, weight) in joined {
            *weights.entry(value).or_default() += weight.min(LIST);
        }
    }
    Ok(weights.into_values().any(|weight| weight >= 2 * LIST))
}
