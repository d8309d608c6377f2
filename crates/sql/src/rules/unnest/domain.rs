//! The outer columns that a subquery uses, and their distinct values.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchemaRef, JoinConstraint, JoinType, NullEquality, Result};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder};

use super::is_lateral;
use crate::rules::{input_schema, map_named};

/// A column name that is unique in the process, and so in this plan and any that it embeds.
pub(in crate::rules) fn new_name(kind: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    format!("__{kind}_{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

pub(super) struct Domain {
    /// Each outer column, and the one that stands for it inside the subquery.
    keys: Vec<(Column, Column)>,
    pub(super) values: LogicalPlan,
}

impl Domain {
    /// Finds a subquery's domain. Also returns the subquery with its outer references renamed to
    /// the domain's columns, which nothing in it can shadow.
    pub(super) fn of(subquery: LogicalPlan, outer: &LogicalPlan) -> Result<(LogicalPlan, Self)> {
        let mut keys = Vec::new();
        let subquery = rename(subquery, &[], &mut keys)?;
        let values = if keys.is_empty() {
            LogicalPlanBuilder::empty(true)
        } else {
            renamed(outer, &keys)?.distinct()?
        };
        Ok((
            subquery,
            Self {
                keys,
                values: values.build()?,
            },
        ))
    }

    /// Like `of`, where the domain is the outer rows themselves, with all their columns and repeats.
    pub(super) fn of_rows(
        subquery: LogicalPlan,
        outer: &LogicalPlan,
    ) -> Result<(LogicalPlan, Self)> {
        let key = |column| (column, Column::new_unqualified(new_name("outer")));
        let mut keys = outer.schema().columns().into_iter().map(key).collect();
        let subquery = rename(subquery, &[], &mut keys)?;
        let values = renamed(outer, &keys)?.build()?;
        Ok((subquery, Self { keys, values }))
    }

    /// The domain's columns, under the names that they have in the outer query.
    pub(super) fn outer_columns(&self) -> impl Iterator<Item = Expr> {
        self.keys
            .iter()
            .cloned()
            .map(|(outer, own)| Expr::Column(own).alias_qualified(outer.relation, outer.name))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub(super) fn columns(&self) -> Vec<Expr> {
        self.keys
            .iter()
            .map(|(_, own)| Expr::Column(own.clone()))
            .collect()
    }

    fn has(&self, column: &Column) -> bool {
        self.keys.iter().any(|(_, own)| own == column)
    }

    pub(super) fn is_used_in(&self, plan: &LogicalPlan) -> Result<bool> {
        has_outer_reference(plan, |column| self.has(column))
    }

    /// Makes a node's own outer references read the domain's columns from its input.
    pub(super) fn bind(&self, node: LogicalPlan) -> Result<LogicalPlan> {
        let bind = |part| match part {
            Expr::OuterReferenceColumn(_, column) if self.has(&column) => {
                Ok(Transformed::yes(Expr::Column(column)))
            }
            other => Ok(Transformed::no(other)),
        };
        Ok(map_named(node, |expr| expr.transform_up(bind))?.data)
    }

    /// Joins outer rows to the results for their values.
    pub(super) fn join_back(
        &self,
        outer: LogicalPlan,
        results: LogicalPlan,
        kind: JoinType,
        filter: Option<Expr>,
    ) -> Result<LogicalPlan> {
        let keys = self
            .keys
            .iter()
            .map(|(outer, own)| (Expr::Column(outer.clone()), Expr::Column(own.clone())));
        join_on_values([outer, results], keys.collect(), kind, filter)
    }
}

fn renamed(outer: &LogicalPlan, keys: &[(Column, Column)]) -> Result<LogicalPlanBuilder> {
    let named = keys
        .iter()
        .map(|(outer, own)| Expr::Column(outer.clone()).alias(&own.name));
    LogicalPlanBuilder::from(outer.clone()).project(named)
}

/// Joins on keys, matching NULL to NULL, since NULL is a value of a domain like any other.
pub(super) fn join_on_values(
    sides: [LogicalPlan; 2],
    keys: Vec<(Expr, Expr)>,
    kind: JoinType,
    filter: Option<Expr>,
) -> Result<LogicalPlan> {
    let [left, right] = sides.map(Arc::new);
    let nulls = if keys.is_empty() {
        NullEquality::NullEqualsNothing
    } else {
        NullEquality::NullEqualsNull
    };
    Join::try_new(
        left,
        right,
        keys,
        filter,
        kind,
        JoinConstraint::On,
        nulls,
        false,
    )
    .map(LogicalPlan::Join)
}

/// Renames a plan's outer references and records them in `keys`. `inner` holds the schemas of the
/// queries in between, whose columns shadow the outer query's.
fn rename(
    plan: LogicalPlan,
    inner: &[DFSchemaRef],
    keys: &mut Vec<(Column, Column)>,
) -> Result<LogicalPlan> {
    let with = |schema: DFSchemaRef| [inner, &[schema]].concat();
    let for_subqueries = with(input_schema(&plan)?);
    let mut for_inputs = match &plan {
        LogicalPlan::Join(join) if is_lateral(&join.right) => {
            vec![with(Arc::clone(join.left.schema())), inner.to_vec()]
        }
        _ => Vec::new(),
    };
    let plan = plan.map_children(|input| {
        rename(input, for_inputs.pop().as_deref().unwrap_or(inner), keys).map(Transformed::yes)
    })?;
    let plan = plan
        .data
        .map_subqueries(|subquery| rename(subquery, &for_subqueries, keys).map(Transformed::yes))?;
    let mut rename = |part| match part {
        Expr::OuterReferenceColumn(field, column)
            if !inner.iter().any(|schema| schema.has_column(&column)) =>
        {
            let known = keys
                .iter()
                .position(|(outer, _)| *outer == column)
                .unwrap_or_else(|| {
                    keys.push((column, Column::new_unqualified(new_name("outer"))));
                    keys.len() - 1
                });
            Ok(Transformed::yes(Expr::OuterReferenceColumn(
                field,
                keys[known].1.clone(),
            )))
        }
        other => Ok(Transformed::no(other)),
    };
    Ok(
        match map_named(plan.data, |expr| expr.transform_up(&mut rename))?.data {
            LogicalPlan::Subquery(mut wrapper) => {
                wrapper.outer_ref_columns = wrapper.subquery.all_out_ref_exprs();
                LogicalPlan::Subquery(wrapper)
            }
            other => other,
        },
    )
}

/// Whether a plan uses a column of a query that lies outside it.
pub(in crate::rules) fn is_correlated(plan: &LogicalPlan) -> Result<bool> {
    Ok(!outer_columns(plan)?.is_empty())
}

pub(super) fn outer_columns(plan: &LogicalPlan) -> Result<Vec<Column>> {
    let mut keys = Vec::new();
    if has_outer_reference(plan, |_| true)? {
        rename(plan.clone(), &[], &mut keys)?;
    }
    Ok(keys.into_iter().map(|(outer, _)| outer).collect())
}

fn has_outer_reference(plan: &LogicalPlan, counts: impl Fn(&Column) -> bool) -> Result<bool> {
    let is_use =
        |part: &Expr| Ok(matches!(part, Expr::OuterReferenceColumn(_, column) if counts(column)));
    let stop_at_use = |expr: &Expr| {
        Ok(if expr.exists(is_use)? {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    };
    Ok(
        plan.apply_with_subqueries(|node| node.apply_expressions(stop_at_use))?
            == TreeNodeRecursion::Stop,
    )
}
