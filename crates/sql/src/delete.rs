//! `DELETE FROM table AS alias`, whose alias DataFusion drops.

use std::sync::Arc;

use datafusion::common::{Result, TableReference, internal_err};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::parser::Statement;
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast::{self, Delete, FromTable};

use crate::bind::alias_of;
use crate::context::Context;

/// A condition that was taken out of a DELETE, to be planned under the table's alias.
pub(crate) struct AliasedCondition {
    alias: String,
    condition: ast::Expr,
}

impl AliasedCondition {
    pub fn take(statement: &mut Statement) -> Option<Self> {
        let Statement::Statement(statement) = statement else {
            return None;
        };
        let ast::Statement::Delete(Delete {
            from,
            selection,
            limit: None,
            ..
        }) = statement.as_mut()
        else {
            return None;
        };
        let (FromTable::WithFromKeyword(tables) | FromTable::WithoutKeyword(tables)) = from;
        let alias = alias_of(&mut tables.first_mut()?.relation)?
            .as_ref()?
            .name
            .value
            .clone();
        Some(Self {
            alias,
            condition: selection.take()?,
        })
    }

    /// Adds the condition to the plan of the rest of the statement.
    pub fn restore(self, plan: LogicalPlan, planner: &SqlToRel<Context>) -> Result<LogicalPlan> {
        let LogicalPlan::Dml(mut delete) = plan else {
            return internal_err!("a DELETE changes no table");
        };
        let rows =
            LogicalPlanBuilder::from(delete.input).alias(TableReference::bare(self.alias))?;
        let condition =
            planner.sql_to_expr(self.condition, rows.schema(), &mut PlannerContext::new())?;
        delete.input = Arc::new(rows.filter(condition)?.build()?);
        Ok(LogicalPlan::Dml(delete))
    }
}
