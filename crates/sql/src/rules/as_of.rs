//! Plans an ASOF join as a sort and an equality join.
//!
//! The left rows and the right side's times are sorted together, by key and time. A running maximum
//! then gives each left row the time of its match, on which the two sides are joined.

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, JoinType, Result, ScalarValue, not_impl_err, plan_err};
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    BinaryExpr, Expr, ExprFunctionExt, ExprSchemable, Join, LogicalPlan, LogicalPlanBuilder,
    Operator, Union, WindowFrame, cast, ident, lit,
};
use datafusion::optimizer::AnalyzerRule;

use super::unnest::{is_correlated, new_name, repeatable};
use super::{columns, is_subquery, size, update};
use crate::functions::AS_OF;
use crate::limits;

#[derive(Debug)]
pub(super) struct AsOfJoins;

impl AnalyzerRule for AsOfJoins {
    fn name(&self) -> &str {
        "as_of_joins"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let planned = plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::Join(ref join)
                if let Some(Expr::ScalarFunction(call)) = &join.filter
                    && let (AS_OF, [condition]) = (call.name(), &call.args[..]) =>
            {
                plan_join(join, condition, options).map(Transformed::yes)
            }
            other => Ok(Transformed::no(other)),
        })?;
        Ok(planned.data)
    }
}

/// A comparison of the left side's value with the right side's.
struct Pair {
    left: Expr,
    operator: Operator,
    right: Expr,
}

fn lies_in(expr: &Expr, side: &DFSchema) -> bool {
    let used = expr.column_refs();
    !used.is_empty() && used.into_iter().all(|column| side.has_column(column))
}

impl Pair {
    fn of(condition: &Expr, join: &Join) -> Result<Option<Self>> {
        let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else {
            return Ok(None);
        };
        let (left_side, right_side) = (join.left.schema(), join.right.schema());
        let mut ways = [(left, Some(*op), right), (right, op.swap(), left)].into_iter();
        let Some((left, Some(operator), right)) =
            ways.find(|(a, _, b)| lies_in(a, left_side) && lies_in(b, right_side))
        else {
            return Ok(None);
        };
        let mut pair = Self {
            left: *left.clone(),
            operator,
            right: *right.clone(),
        };
        // A comparison reads a text as the type that it meets, where a union would do the reverse.
        match (left.get_type(left_side)?, right.get_type(right_side)?) {
            (text, other) if text.is_string() && !other.is_string() => {
                update(&mut pair.left, |text| cast(text, other))
            }
            (other, text) if text.is_string() && !other.is_string() => {
                update(&mut pair.right, |text| cast(text, other))
            }
            _ => {}
        }
        Ok(Some(pair))
    }
}

/// The parts of a join's condition that choose a match. The others are on the left side alone.
struct Choice {
    keys: Vec<Pair>,
    time: Pair,
    /// What a right row must pass to be a match for any left row.
    eligible: Expr,
}

impl Choice {
    fn of(join: &Join, condition: &Expr) -> Result<Self> {
        use Operator::*;
        let mut keys = Vec::new();
        let mut times = Vec::new();
        let mut on_right = Vec::new();
        for part in split_conjunction_owned(condition.clone()) {
            match Pair::of(&part, join)? {
                Some(pair) if matches!(pair.operator, Eq | IsNotDistinctFrom) => keys.push(pair),
                Some(pair) if matches!(pair.operator, Gt | GtEq | Lt | LtEq) => times.push(pair),
                _ if lies_in(&part, join.right.schema()) => on_right.push(part),
                _ if part.column_refs().is_empty() || lies_in(&part, join.left.schema()) => {}
                // It might choose the match or only test it, and DuckDB does either.
                _ => {
                    return not_impl_err!(
                        "in an ASOF join, a condition on both sides other than equalities and one inequality; put it in WHERE"
                    );
                }
            }
        }
        let (Some(time), []) = (times.pop(), &times[..]) else {
            return plan_err!("an ASOF join takes exactly one inequality between its sides");
        };
        Ok(Self {
            keys,
            time,
            eligible: conjunction(on_right).unwrap_or(lit(true)),
        })
    }

    fn pairs(&self) -> impl Iterator<Item = &Pair> {
        self.keys.iter().chain([&self.time])
    }

    /// The left rows, each with the time of its match under the name `matched`.
    fn match_times(
        &self,
        left: &LogicalPlan,
        right: &LogicalPlan,
        matched: &str,
    ) -> Result<LogicalPlan> {
        let null = || lit(ScalarValue::Null);
        let outputs = left.schema().columns();
        let left_values = columns(left)
            .into_iter()
            .chain(self.pairs().map(|pair| pair.left.clone()));
        let right_values = outputs
            .iter()
            .map(|_| null())
            .chain(self.pairs().map(|pair| pair.right.clone()));
        let left_values: Vec<_> = left_values.chain([lit(true), null()]).collect();
        let right_values: Vec<_> = right_values
            .chain([lit(false), self.time.right.clone()])
            .collect();

        let names: Vec<_> = left_values.iter().map(|_| new_name("as_of")).collect();
        let rows = |side: LogicalPlanBuilder, values: Vec<Expr>| {
            let named = values
                .into_iter()
                .zip(&names)
                .map(|(value, name)| value.alias(name));
            side.project(named)?.build().map(Arc::new)
        };
        let eligible = LogicalPlanBuilder::from(right.clone()).filter(self.eligible.clone())?;
        let both = vec![
            rows(left.clone().into(), left_values)?,
            rows(eligible, right_values)?,
        ];
        let both = LogicalPlan::Union(Union::try_new_with_loose_types(both)?);

        let merged: Vec<_> = names.iter().map(ident).collect();
        let (carried, rest) = merged.split_at(outputs.len());
        let [keys @ .., time, is_left, right_time] = rest else {
            return plan_err!("an ASOF join has no time");
        };
        let looks_back = matches!(self.time.operator, Operator::Gt | Operator::GtEq);
        let takes_equal = matches!(self.time.operator, Operator::GtEq | Operator::LtEq);
        let nearest = if looks_back { max_udaf() } else { min_udaf() };
        let nearest = Expr::from(WindowFunction::new(nearest, vec![right_time.clone()]))
            .partition_by(keys.to_vec())
            .order_by(vec![
                time.clone().sort(looks_back, false),
                is_left.clone().sort(takes_equal, false),
            ])
            .window_frame(WindowFrame::new(Some(true)))
            .build()?;
        let restore = |(value, name): (&Expr, Column)| {
            value.clone().alias_qualified(name.relation, name.name)
        };
        LogicalPlanBuilder::from(both)
            .window([nearest.alias(matched)])?
            .filter(is_left.clone())?
            .project(
                carried
                    .iter()
                    .zip(outputs)
                    .map(restore)
                    .chain([ident(matched)]),
            )?
            .build()
    }

    /// The right rows, numbered under the name `place` among those that tie as a match.
    fn number_ties(&self, right: LogicalPlan, place: &str) -> Result<LogicalPlan> {
        let eligible = Some(self.eligible.clone()).filter(|test| test.as_literal().is_none());
        let ties = self.pairs().map(|pair| pair.right.clone()).chain(eligible);
        let number = row_number().partition_by(ties.collect()).build()?;
        LogicalPlanBuilder::from(right)
            .window([number.alias(place)])?
            .build()
    }
}

fn plan_join(join: &Join, condition: &Expr, options: &ConfigOptions) -> Result<LogicalPlan> {
    if condition.exists(|part| Ok(is_subquery(part)))? || condition.is_volatile() {
        return not_impl_err!("a subquery or a volatile function in the condition of an ASOF join");
    }
    if matches!(join.join_type, JoinType::RightSemi | JoinType::RightAnti) {
        return not_impl_err!("ASOF RIGHT SEMI JOIN and ASOF RIGHT ANTI JOIN");
    }
    let choice = Choice::of(join, condition)?;
    // The right side is read twice.
    limits::PLAN_SIZE.check(2 * size(&join.right)?)?;
    let mut right = join.right.as_ref().clone();
    if !is_correlated(&right)? {
        right = repeatable(right, options)?;
    }
    let [matched, place] = ["matched", "place"].map(new_name);
    let left = choice.match_times(&join.left, &right, &matched)?;
    let is_match = ident(matched)
        .eq(choice.time.right.clone())
        .and(ident(&place).eq(lit(1_u64)));
    LogicalPlanBuilder::from(left)
        .join_on(
            choice.number_ties(right, &place)?,
            join.join_type,
            [condition.clone(), is_match],
        )?
        .project(join.schema.columns().into_iter().map(Expr::Column))?
        .build()
}
