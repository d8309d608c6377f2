//! Plans each table of a FROM clause, around DataFusion's own planning of it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, Ordering};

use datafusion::common::{DFSchema, Result, TableReference, plan_err};
use datafusion::logical_expr::planner::{
    PlannedRelation, RelationPlanner, RelationPlannerContext, RelationPlanning,
};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, TableScan};
use datafusion::sql::sqlparser::ast::{self, SetExpr, TableAlias, TableFactor};

use crate::bind::{alias_of, bare_values};
use crate::rules::{Operands, without_dependencies};

/// A planner for the tables in FROM. It has state, so each statement needs its own.
#[derive(Debug, Default)]
pub(crate) struct Relations {
    /// Set while a table is handed to DataFusion, which first offers it to this planner again.
    is_handed_back: AtomicBool,
}

impl RelationPlanner for Relations {
    fn plan_relation(
        &self,
        mut factor: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        if self.is_handed_back.swap(false, Ordering::Relaxed) {
            return Ok(RelationPlanning::Original(Box::new(factor)));
        }
        let mut alias = alias_of(&mut factor).and_then(Option::take);
        let mut plan = if let TableFactor::Derived { subquery, .. } = &mut factor
            && bare_values(subquery)
            && let SetExpr::Values(values) = subquery.body.as_mut()
        {
            plan_values(values, context)?
        } else {
            let is_call = matches!(
                factor,
                TableFactor::Table { args: Some(_), .. } | TableFactor::Function { .. }
            );
            let call = is_call.then(|| factor.to_string());
            self.is_handed_back.store(true, Ordering::Relaxed);
            match (context.plan(factor)?, call) {
                (LogicalPlan::TableScan(scan), Some(call)) => named_by_call(scan, &call)?,
                (plan, _) => plan,
            }
        };
        plan = without_dependencies(plan)?.data;
        if let Some(alias) = alias.as_mut().filter(|alias| !alias.columns.is_empty()) {
            plan = rename_columns(plan, alias)?;
            alias.columns.clear();
        }
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
            plan, alias,
        ))))
    }
}

/// DataFusion tells tables apart by their names alone, and gives all calls of a function the same one.
/// It would take a subquery on `range(3)` for one on `range(5)`.
fn named_by_call(scan: TableScan, call: &str) -> Result<LogicalPlan> {
    let mut arguments = DefaultHasher::new();
    call.hash(&mut arguments);
    let function = scan.table_name.table().trim_end_matches("()");
    let name = TableReference::bare(format!("{function}({:x})", arguments.finish()));
    TableScan::try_new(name, scan.source, None, Vec::new(), None).map(LogicalPlan::TableScan)
}

/// DataFusion's own renaming folds the old names to lower case, and then fails to find them.
fn rename_columns(plan: LogicalPlan, alias: &TableAlias) -> Result<LogicalPlan> {
    let columns = plan.schema().columns();
    if alias.columns.len() > columns.len() {
        let name = &alias.name.value;
        let names = alias.columns.len();
        return plan_err!(
            "\"{name}\" has {} columns, but {names} names were given for them",
            columns.len()
        );
    }
    let renamed = columns.into_iter().enumerate().map(|(position, column)| {
        match alias.columns.get(position) {
            Some(new) => Expr::Column(column).alias(&new.name.value),
            None => Expr::Column(column),
        }
    });
    LogicalPlanBuilder::from(plan).project(renamed)?.build()
}

/// Plans VALUES with Pennon's choice of types. DataFusion would turn a column's floats into
/// decimals if one row held a decimal.
fn plan_values(
    values: &mut ast::Values,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let schema = DFSchema::empty();
    let mut rows = Vec::with_capacity(values.rows.len());
    for row in values.rows.drain(..) {
        rows.push(
            row.content
                .into_iter()
                .map(|cell| context.sql_to_expr(cell, &schema))
                .collect::<Result<Vec<_>>>()?,
        );
    }
    for column in 0..rows.first().map_or(0, Vec::len) {
        Operands::new(
            rows.iter_mut().filter_map(|row| row.get_mut(column)),
            &schema,
        )?
        .unify(context.context_provider().options());
    }
    LogicalPlanBuilder::values(rows)?.build()
}
