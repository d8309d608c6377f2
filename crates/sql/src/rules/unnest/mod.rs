//! Turns a correlated subquery of any shape into joins, where DataFusion would refuse it or get it
//! wrong.
//!
//! The subquery is computed once for each distinct value of the outer columns that it uses, which
//! are its domain, and joined back on those. The method is from Neumann and Kemper, "Unnesting
//! Arbitrary Queries" (2015).

mod domain;
mod kept;
mod push;
mod simple;

use std::sync::Arc;

use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, NullEquality, Result, Spans, not_impl_err, plan_err};
use datafusion::functions_aggregate::expr_fn::{count, first_value};
use datafusion::logical_expr::expr::Exists;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Expr, Filter, Join, LogicalPlan, LogicalPlanBuilder, Operator, Subquery, binary_expr, ident,
    lit, scalar_subquery, when,
};
use datafusion::optimizer::AnalyzerRule;

use self::domain::{Domain, outer_columns};
pub(super) use self::domain::{is_correlated, new_name};
pub(super) use self::kept::repeatable;
pub(super) use self::simple::{is_key, is_simple_in};
use super::{columns, is_subquery, map_named, rewrite_parts, size};
use crate::functions::at_most_one_row;
use crate::limits;

#[derive(Debug)]
pub(super) struct Unnest;

impl AnalyzerRule for Unnest {
    fn name(&self) -> &str {
        "unnest_subqueries"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        let mut unnesting = Unnesting { options, added: 0 };
        let plan = plan.transform_up_with_subqueries(wrap_lateral)?.data;
        let plan = plan.transform_down_with_subqueries(|node| unnesting.node(node))?;
        if !plan.transformed {
            return Ok(plan.data);
        }
        let list = |node| {
            rewrite_parts(node, is_scalar_subquery, |part, _| {
                Ok(list_outer_columns(part))
            })
        };
        plan.data.transform_up_with_subqueries(list).data()
    }
}

fn is_scalar_subquery(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarSubquery(_))
}

/// Lists a subquery's outer columns anew. DataFusion counted those of its lateral joins too, and
/// would go on taking it for correlated.
fn list_outer_columns(mut expr: Expr) -> Transformed<Expr> {
    if let Expr::ScalarSubquery(value) = &mut expr {
        value.outer_ref_columns = value.subquery.all_out_ref_exprs();
    }
    Transformed::yes(expr)
}

/// The rule's state. It works from the top down, so the rows that a subquery is joined to never
/// depend on an outer query themselves.
struct Unnesting<'a> {
    options: &'a ConfigOptions,
    /// The total plan nodes of the rewritten subqueries. Each holds a copy of its outer plan,
    /// including that plan's subqueries.
    added: usize,
}

impl Unnesting<'_> {
    fn node(&mut self, node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
        use LogicalPlan::*;
        let is_ours = match &node {
            Join(join) if is_lateral(&join.right) => {
                return self.lateral(join).map(Transformed::yes);
            }
            Join(_) | Filter(_) | Projection(_) | Aggregate(_) | Window(_) | Sort(_) => {
                !simple::suits_datafusion(&node)?
            }
            _ => false,
        };
        if !is_ours {
            return Ok(Transformed::no(node));
        }
        let outputs = columns(&node);
        let width = node.schema().fields().len();
        let rewritten = match node {
            Join(mut join) if join.join_type == JoinType::Inner => {
                let predicate = join.filter.take().unwrap_or_else(|| lit(true));
                self.node(
                    LogicalPlanBuilder::from(Join(join))
                        .filter(predicate)?
                        .build()?,
                )?
                .data
            }
            Join(join) => self.joined_by_side(join)?,
            Filter(filter) => self.joined(plain_conditions_first(filter)?)?,
            node => self.joined(node)?,
        };
        Ok(Transformed::yes(
            if rewritten.schema().fields().len() == width {
                rewritten
            } else {
                LogicalPlanBuilder::from(rewritten)
                    .project(outputs)?
                    .build()?
            },
        ))
    }

    /// Joins each of a node's subqueries to its input, and makes the node read their results there.
    fn joined(&mut self, node: LogicalPlan) -> Result<LogicalPlan> {
        let outer = kept::input_of(&node, self.options)?;
        let mut input = outer.clone();
        let node = map_named(node, |expr| {
            expr.transform_up(|part| self.subquery(part, &outer, &mut input))
        })?
        .data;
        node.map_children(|_| Ok(Transformed::yes(input.clone())))?
            .data
            .recompute_schema()
    }

    /// Like `joined`, for the condition of a non-inner join. Each subquery joins the side it uses.
    fn joined_by_side(&mut self, mut join: Join) -> Result<LogicalPlan> {
        let side = |side: &Arc<LogicalPlan>| kept::repeatable(side.as_ref().clone(), self.options);
        let outers = [side(&join.left)?, side(&join.right)?];
        let mut inputs = outers.clone();
        let mut replace = |part: Expr| {
            let Some(subquery) = body_of(&part) else {
                return Ok(Transformed::no(part));
            };
            let used = outer_columns(subquery)?;
            match outers
                .iter()
                .position(|outer| used.iter().all(|column| outer.schema().has_column(column)))
            {
                Some(side) => self.subquery(part, &outers[side], &mut inputs[side]),
                None => not_impl_err!(
                    "a subquery in the ON of an outer join that uses the columns of both its sides"
                ),
            }
        };
        join.filter = join
            .filter
            .map(|filter| filter.transform_up(&mut replace).data())
            .transpose()?;
        [join.left, join.right] = inputs.map(Arc::new);
        LogicalPlan::Join(join).recompute_schema()
    }

    /// Joins a subquery's result to `input`, which has the rows of `outer`. Returns the expression
    /// that replaces the subquery.
    fn subquery(
        &mut self,
        expr: Expr,
        outer: &LogicalPlan,
        input: &mut LogicalPlan,
    ) -> Result<Transformed<Expr>> {
        let Some(body) = body_of(&expr) else {
            return Ok(Transformed::no(expr));
        };
        let (body, domain) = Domain::of(body.clone(), outer)?;
        let Reduced { measures, result } = Reduced::of(&expr, &body)?;
        if domain.is_empty() {
            let is_test = matches!(expr, Expr::Exists(_));
            let rows =
                LogicalPlanBuilder::from(body).limit(0, Some(if is_test { 1 } else { 2 }))?;
            let value = rows
                .aggregate(Vec::<Expr>::new(), measures)?
                .project([result])?;
            return Ok(Transformed::yes(scalar_subquery(Arc::new(value.build()?))));
        }
        let results = LogicalPlanBuilder::from(self.for_domain(body, &domain)?)
            .aggregate(domain.columns(), measures)?;
        *input = domain.join_back(
            std::mem::take(input),
            results.build()?,
            JoinType::Left,
            None,
        )?;
        Ok(Transformed::yes(result))
    }

    fn lateral(&mut self, join: &Join) -> Result<LogicalPlan> {
        if !matches!(join.join_type, JoinType::Inner | JoinType::Left) {
            return plan_err!("LATERAL takes an inner or a left join");
        }
        let body = without_wrapper(join.right.as_ref().clone())?;
        if join.join_type == JoinType::Inner && goes_row_by_row(&body) {
            return self.on_each_row(join, body);
        }
        let outer = kept::repeatable(join.left.as_ref().clone(), self.options)?;
        let (body, domain) = Domain::of(body, &outer)?;
        let joined = domain.join_back(
            outer,
            self.for_domain(body, &domain)?,
            join.join_type,
            whole_condition(join),
        )?;
        LogicalPlanBuilder::from(joined)
            .project(join.schema.columns().into_iter().map(Expr::Column))?
            .build()
    }

    /// Puts a lateral subquery on top of the outer rows, which takes no join.
    fn on_each_row(&mut self, join: &Join, body: LogicalPlan) -> Result<LogicalPlan> {
        let (body, domain) = Domain::of_rows(body, &join.left)?;
        let outputs = domain.outer_columns().chain(columns(&join.right));
        let rows = LogicalPlanBuilder::from(self.for_domain(body, &domain)?).project(outputs)?;
        match whole_condition(join) {
            Some(condition) => Ok(self.node(rows.filter(condition)?.build()?)?.data),
            None => rows.build(),
        }
    }

    fn for_domain(&mut self, body: LogicalPlan, domain: &Domain) -> Result<LogicalPlan> {
        let plan = domain.push(body)?;
        self.added += size(&plan)?;
        limits::UNNESTED.check(self.added).map(|()| plan)
    }
}

/// Aggregates that reduce a subquery to one row, and its result in terms of them. The aggregates
/// are NULL for a domain value with no rows.
struct Reduced {
    measures: Vec<Expr>,
    result: Expr,
}

impl Reduced {
    fn of(subquery: &Expr, body: &LogicalPlan) -> Result<Self> {
        let [value, rows] = [new_name("value"), new_name("rows")];
        let mut measures = vec![count(lit(1)).alias(&rows)];
        let result = match (subquery, &columns(body)[..]) {
            (Expr::Exists(Exists { negated: false, .. }), _) => {
                ident(rows).gt(lit(0_i64)).is_true()
            }
            (Expr::Exists(_), _) => ident(rows).gt(lit(0_i64)).is_not_true(),
            (_, [only]) => {
                measures.push(first_value(only.clone(), Vec::new()).alias(&value));
                when(at_most_one_row(ident(rows)), ident(value)).end()?
            }
            (_, all) => {
                return plan_err!(
                    "a subquery that stands for a value must have one column, not {}",
                    all.len()
                );
            }
        };
        Ok(Self { measures, result })
    }
}

fn body_of(expr: &Expr) -> Option<&LogicalPlan> {
    match expr {
        Expr::Exists(Exists { subquery, .. }) | Expr::ScalarSubquery(subquery) => {
            Some(&subquery.subquery)
        }
        _ => None,
    }
}

fn has_subquery(expr: &Expr) -> bool {
    expr.exists(|part| Ok(is_subquery(part))).unwrap_or(true)
}

/// Puts the conditions that DataFusion can take below the others, where they join the tables and
/// shrink the domain.
fn plain_conditions_first(filter: Filter) -> Result<LogicalPlan> {
    let mut plain = Vec::new();
    let mut hard = Vec::new();
    for condition in split_conjunction_owned(filter.predicate) {
        if simple::is_simple_condition(&condition)? {
            &mut plain
        } else {
            &mut hard
        }
        .push(condition);
    }
    let mut conditions = [plain, hard].into_iter().filter_map(conjunction);
    conditions
        .try_fold(
            LogicalPlanBuilder::from(filter.input),
            LogicalPlanBuilder::filter,
        )?
        .build()
}

/// Whether a subquery has no table, and only computes, filters and unnests, as `unnest(t.list)` does.
fn goes_row_by_row(body: &LogicalPlan) -> bool {
    use LogicalPlan::*;
    match (body, &body.inputs()[..]) {
        (Projection(_) | SubqueryAlias(_) | Filter(_) | Unnest(_), [input]) => {
            !body.expressions().iter().any(has_subquery) && goes_row_by_row(input)
        }
        _ => is_one_empty_row(body),
    }
}

/// What a SELECT without FROM reads.
fn is_one_empty_row(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::EmptyRelation(row) if row.produce_one_row && row.schema.fields().is_empty())
}

/// DataFusion wraps the right side of a join in a `Subquery` if it uses the left side's columns.
fn is_lateral(right: &LogicalPlan) -> bool {
    match right {
        LogicalPlan::SubqueryAlias(alias) => is_lateral(&alias.input),
        other => matches!(other, LogicalPlan::Subquery(_)),
    }
}

/// Marks a join's right side as lateral. DataFusion omits the `Subquery` wrapper if only a subquery
/// of the right side uses the left one.
fn wrap_lateral(mut node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    if let LogicalPlan::Join(join) = &mut node
        && join.right.all_out_ref_exprs().is_empty()
        && outer_columns(&join.right)?
            .iter()
            .any(|column| join.left.schema().has_column(column))
        && !is_lateral(&join.right)
    {
        let wrapper = Subquery {
            subquery: Arc::clone(&join.right),
            outer_ref_columns: Vec::new(),
            spans: Spans::new(),
        };
        join.right = Arc::new(LogicalPlan::Subquery(wrapper));
        return Ok(Transformed::yes(node));
    }
    Ok(Transformed::no(node))
}

fn without_wrapper(right: LogicalPlan) -> Result<LogicalPlan> {
    match right {
        LogicalPlan::Subquery(wrapper) => Ok(Arc::unwrap_or_clone(wrapper.subquery)),
        alias => Ok(alias
            .map_children(|input| without_wrapper(input).map(Transformed::yes))?
            .data),
    }
}

/// A join's keys and its filter as one condition.
fn whole_condition(join: &Join) -> Option<Expr> {
    let equal = if join.null_equality == NullEquality::NullEqualsNull {
        Operator::IsNotDistinctFrom
    } else {
        Operator::Eq
    };
    let keys = join
        .on
        .iter()
        .map(|(left, right)| binary_expr(left.clone(), equal, right.clone()));
    conjunction(keys.chain(join.filter.clone()))
}
