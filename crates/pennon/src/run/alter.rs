//! ALTER TABLE.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use datafusion::sql::parser::Statement as Syntax;
use pennon_format::{NewField, Store};
use pennon_sql::{AlterAction, AlterTable};
use pennon_table::{Alter, Feed, add_computed};

use super::{Run, plan_now};
use crate::Result;
use crate::error::{EngineResult, from_engine};

impl Run {
    pub(super) fn alter(&self, statement: AlterTable) -> Result<()> {
        let table = self.dataset(&statement.table)?;
        let store = table.writable()?;
        let alter = match statement.action {
            AlterAction::AddComputed(query) => return self.add_computed(store, &query, true),
            AlterAction::Add {
                path,
                values: Some(query),
                is_nullable,
                if_not_exists,
                ..
            } => {
                let exists = path
                    .iter()
                    .all(|name| table.planned().schema().find(name).is_some());
                return if exists && if_not_exists {
                    Ok(())
                } else {
                    self.add_computed(store, &query, is_nullable)
                };
            }
            AlterAction::Add {
                mut path,
                data_type,
                is_nullable,
                if_not_exists,
                values: None,
            } => {
                let field = Field::new(
                    path.pop().unwrap_or_default(),
                    self.type_of(data_type)?,
                    is_nullable,
                );
                Alter::Add {
                    new: NewField {
                        parents: path,
                        field,
                    },
                    if_not_exists,
                }
            }
            AlterAction::AddKey(columns) => Alter::AddKey { columns },
            AlterAction::Drop { path, if_exists } => Alter::Drop { path, if_exists },
            AlterAction::Rename { path, name } => Alter::Rename { path, name },
            AlterAction::SetType { path, data_type } => Alter::SetType {
                path,
                data_type: self.type_of(data_type)?,
            },
            AlterAction::SetNullable { path, is_nullable } => {
                Alter::SetNullable { path, is_nullable }
            }
        };
        pennon_table::alter(store, &alter, &self.job).map(drop)
    }

    fn type_of(&self, query: Syntax) -> Result<DataType> {
        Ok(plan_now(&self.state, query)?
            .schema()
            .field(0)
            .data_type()
            .clone())
    }

    fn add_computed(&self, store: &Store, query: &Syntax, is_nullable: bool) -> Result<()> {
        let compute = |snapshot: &_| {
            let state = self.state_on(snapshot, None);
            let plan = in_stored_order(plan_now(&state, query.clone())?).map_err(from_engine)?;
            let rows = self.rows(state, plan)?;
            // A new column takes nothing but its type from those that it is computed from.
            let plain = |field: &Arc<Field>| {
                Field::new(field.name(), field.data_type().clone(), is_nullable)
            };
            let fields: Vec<_> = rows.schema().fields().iter().map(plain).collect();
            Ok(Feed::new(Arc::new(Schema::new(fields)), rows))
        };
        add_computed(store, &self.job, compute).map(drop)
    }
}

/// Sorts rows by their last column, the address, if a window or a subquery may have moved them.
fn in_stored_order(plan: LogicalPlan) -> EngineResult<LogicalPlan> {
    use LogicalPlan::{Projection, SubqueryAlias, TableScan};
    let search = plan.apply_with_subqueries(|node| match node {
        Projection(_) | SubqueryAlias(_) | TableScan(_) => Ok(TreeNodeRecursion::Continue),
        _ => Ok(TreeNodeRecursion::Stop),
    })?;
    if search != TreeNodeRecursion::Stop {
        return Ok(plan);
    }
    let address = plan.schema().columns().pop().map(Expr::from);
    LogicalPlanBuilder::from(plan).sort_by(address)?.build()
}
