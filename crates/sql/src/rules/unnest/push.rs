//! Rewrites a subquery to give its rows for every value of its domain at once.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchemaRef, JoinType, Result, not_impl_err};
use datafusion::functions::core::expr_fn::coalesce;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprFunctionExt, FetchType, Join, Limit, LogicalPlan,
    LogicalPlanBuilder, SkipType, Union, Window, ident, lit,
};

use super::domain::{Domain, join_on_values, new_name};
use super::{is_lateral, is_one_empty_row, whole_condition};
use crate::rules::columns;

impl Domain {
    /// Computes `plan` for every domain value. The result has its columns, and then the domain's.
    pub(super) fn push(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        if is_one_empty_row(&plan) {
            return Ok(self.values.clone());
        }
        if !self.is_used_in(&plan)? {
            return join_on_values(
                [plan, self.values.clone()],
                Vec::new(),
                JoinType::Inner,
                None,
            );
        }
        let schema = Arc::clone(plan.schema());
        let input = |input: Arc<LogicalPlan>| {
            self.push(Arc::unwrap_or_clone(input))
                .map(LogicalPlanBuilder::from)
        };
        let pushed = match self.bind(plan)? {
            LogicalPlan::Projection(projection) => {
                return input(projection.input)?
                    .project(projection.expr.into_iter().chain(self.columns()))?
                    .build();
            }
            LogicalPlan::SubqueryAlias(alias) => {
                let outputs = columns(&alias.input);
                return self.named_as(
                    self.push(Arc::unwrap_or_clone(alias.input))?,
                    outputs,
                    &schema,
                );
            }
            LogicalPlan::Subquery(lateral) => input(lateral.subquery)?.build(),
            LogicalPlan::Filter(filter) => input(filter.input)?.filter(filter.predicate)?.build(),
            LogicalPlan::Distinct(Distinct::All(rows)) => input(rows)?.distinct()?.build(),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Limit(limit) => self.page(limit),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Union(union) => {
                let named = |rows: Arc<LogicalPlan>| {
                    let outputs = columns(&rows);
                    self.named_as(self.push(Arc::unwrap_or_clone(rows))?, outputs, &schema)
                        .map(Arc::new)
                };
                Union::try_new_with_loose_types(
                    union.inputs.into_iter().map(named).collect::<Result<_>>()?,
                )
                .map(LogicalPlan::Union)
            }
            node @ (LogicalPlan::Sort(_) | LogicalPlan::Unnest(_)) => node
                .map_children(|input| self.push(input).map(Transformed::yes))?
                .data
                .recompute_schema(),
            _ => not_impl_err!("an outer table's column in DISTINCT ON or a recursive query"),
        }?;
        self.named_as(
            pushed,
            schema.columns().into_iter().map(Expr::Column).collect(),
            &schema,
        )
    }

    fn named_as(
        &self,
        plan: LogicalPlan,
        values: Vec<Expr>,
        schema: &DFSchemaRef,
    ) -> Result<LogicalPlan> {
        let named = values
            .into_iter()
            .zip(schema.columns())
            .map(|(value, name)| match value {
                Expr::Column(ref same) if *same == name => value,
                _ => value.alias_qualified(name.relation, name.name),
            });
        LogicalPlanBuilder::from(plan)
            .project(named.chain(self.columns()))?
            .build()
    }

    fn aggregate(&self, aggregate: Aggregate) -> Result<LogicalPlan> {
        if aggregate
            .group_expr
            .iter()
            .any(|key| matches!(key, Expr::GroupingSet(_)))
        {
            return not_impl_err!("ROLLUP, CUBE or GROUPING SETS in a correlated subquery");
        }
        let input = Arc::new(self.push(Arc::unwrap_or_clone(aggregate.input))?);
        let keys = [aggregate.group_expr.clone(), self.columns()].concat();
        let groups = LogicalPlan::Aggregate(Aggregate::try_new(
            input,
            keys,
            aggregate.aggr_expr.clone(),
        )?);
        if !aggregate.group_expr.is_empty() {
            return Ok(groups);
        }
        // Without GROUP BY, a domain value with no input rows still gets a row, with counts of
        // zero.
        let of_nothing = |(measure, (qualifier, field)): (Expr, (_, &Arc<_>))| {
            let value = Expr::from((qualifier, field));
            let Expr::AggregateFunction(call) = measure.unalias_nested().data else {
                return Ok(value);
            };
            let nothing = call.func.default_value(field.data_type())?;
            Ok(if nothing.is_null() {
                value
            } else {
                coalesce(vec![value, lit(nothing)])
            })
        };
        let values = aggregate
            .aggr_expr
            .into_iter()
            .zip(aggregate.schema.iter())
            .map(of_nothing);
        let values = values.collect::<Result<_>>()?;
        self.named_as(
            self.join_pushed([self.values.clone(), groups], JoinType::Left, None)?,
            values,
            &aggregate.schema,
        )
    }

    fn window(&self, window: Window) -> Result<LogicalPlan> {
        let names = window
            .schema
            .fields()
            .iter()
            .skip(window.input.schema().fields().len());
        let partitioned = window
            .window_expr
            .into_iter()
            .zip(names)
            .map(|(call, field)| {
                let mut call = call.unalias_nested().data;
                if let Expr::WindowFunction(call) = &mut call {
                    call.params.partition_by.extend(self.columns());
                }
                call.alias(field.name())
            });
        let calls = partitioned.collect();
        Window::try_new(
            calls,
            Arc::new(self.push(Arc::unwrap_or_clone(window.input))?),
        )
        .map(LogicalPlan::Window)
    }

    /// Applies LIMIT and OFFSET for each domain value, by numbering its rows in the sort's order.
    fn page(&self, limit: Limit) -> Result<LogicalPlan> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return not_impl_err!(
                "a LIMIT or OFFSET that is not a plain number in a correlated subquery"
            );
        };
        let (rows, order) = match limit.input.as_ref().clone() {
            above @ (LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_)) => {
                let page = |input| {
                    LogicalPlan::Limit(Limit {
                        input: Arc::new(input),
                        ..limit.clone()
                    })
                };
                return self.push(
                    above
                        .map_children(|input| Ok(Transformed::yes(page(input))))?
                        .data,
                );
            }
            rows => match self.bind(rows.clone())? {
                LogicalPlan::Sort(sort) => (Arc::unwrap_or_clone(sort.input), sort.expr),
                _ => (rows, Vec::new()),
            },
        };
        let name = new_name("place");
        let numbering = row_number().partition_by(self.columns());
        let numbering = if order.is_empty() {
            numbering
        } else {
            numbering.order_by(order)
        }
        .build()?;
        let numbered =
            LogicalPlanBuilder::from(self.push(rows)?).window([numbering.alias(&name)])?;
        let last = fetch.map_or(u64::MAX, |fetch| skip.saturating_add(fetch) as u64);
        numbered
            .filter(
                ident(&name)
                    .gt(lit(skip as u64))
                    .and(ident(&name).lt_eq(lit(last))),
            )?
            .build()
    }

    fn join(&self, mut join: Join) -> Result<LogicalPlan> {
        use JoinType::*;
        let [in_left, in_right] = [self.is_used_in(&join.left)?, self.is_used_in(&join.right)?];
        let pushed = |side: &Arc<LogicalPlan>| self.push(side.as_ref().clone());
        match join.join_type {
            // A lateral side then finds the domain among the left side's columns.
            _ if is_lateral(&join.right) => join.left = Arc::new(pushed(&join.left)?),
            Inner | Left | LeftSemi | LeftAnti if !in_right => {
                join.left = Arc::new(pushed(&join.left)?)
            }
            Inner | Right | RightSemi | RightAnti if !in_left => {
                join.right = Arc::new(pushed(&join.right)?)
            }
            kind => {
                return self.join_pushed(
                    [pushed(&join.left)?, pushed(&join.right)?],
                    kind,
                    whole_condition(&join),
                );
            }
        }
        LogicalPlan::Join(join).recompute_schema()
    }

    /// Joins two plans that both have the domain's columns, value by value.
    fn join_pushed(
        &self,
        [left, right]: [LogicalPlan; 2],
        kind: JoinType,
        filter: Option<Expr>,
    ) -> Result<LogicalPlan> {
        let keys = self.columns();
        let twins: Vec<_> = keys.iter().map(|_| new_name("outer")).collect();
        let renamed = columns(&right).into_iter().map(|output| {
            match keys.iter().position(|key| *key == output) {
                Some(key) => output.alias(&twins[key]),
                None => output,
            }
        });
        let right = LogicalPlanBuilder::from(right.clone())
            .project(renamed)?
            .build()?;
        let pairs: Vec<_> = keys.iter().cloned().zip(twins.iter().map(ident)).collect();
        let joined = join_on_values([left, right], pairs.clone(), kind, filter)?;
        let merged = |(key, twin): (Expr, Expr)| match kind {
            JoinType::Full => {
                coalesce(vec![key.clone(), twin]).alias(key.schema_name().to_string())
            }
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti => {
                twin.alias(key.schema_name().to_string())
            }
            _ => key,
        };
        let own = columns(&joined)
            .into_iter()
            .filter(|output| !keys.contains(output));
        let outputs: Vec<_> = own.chain(pairs.into_iter().map(merged)).collect();
        LogicalPlanBuilder::from(joined).project(outputs)?.build()
    }
}
