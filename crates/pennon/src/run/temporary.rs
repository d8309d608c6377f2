//! Temporary tables, which live in memory or, if large, in temporary files.
//!
//! Like a dataset, one changes whole or not at all, and keeps its keys unique.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{Column, Constraint, plan_err};
use datafusion::datasource::{MemTable, provider_as_source, source_as_provider};
use datafusion::execution::SendableRecordBatchStream;
use datafusion::functions_aggregate::expr_fn::count;
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{
    CreateMemoryTable, DmlStatement, Expr, LogicalPlan, LogicalPlanBuilder, ident, lit,
};
use datafusion::physical_plan::{collect, execute_stream_partitioned};
use futures::TryStreamExt;
use pennon_table::Held;

use super::{Run, prepare};
use crate::error::{EngineResult, interrupted, to_engine};

/// Collects a stream's batches, moving them to a temporary file past `heap_bytes`.
async fn hold(
    mut rows: SendableRecordBatchStream,
    schema: SchemaRef,
    heap_bytes: usize,
) -> EngineResult<Vec<RecordBatch>> {
    let mut held = Held::new(heap_bytes);
    while let Some(batch) = rows.try_next().await? {
        held.push(RecordBatch::try_new(
            schema.clone(),
            batch.columns().to_vec(),
        )?)
        .map_err(to_engine)?;
    }
    Ok(held.into_batches())
}

impl Run {
    pub(super) async fn create_temporary(&self, statement: CreateMemoryTable) -> EngineResult<()> {
        let CreateMemoryTable {
            name,
            input,
            if_not_exists,
            or_replace,
            constraints,
            column_defaults,
            ..
        } = statement;
        let context = &self.session.0.context;
        if context.table_exist(name.clone())? && !or_replace {
            return if if_not_exists {
                Ok(())
            } else {
                plan_err!("a table or view named {name} exists already")
            };
        }
        input
            .schema()
            .as_ref()
            .clone()
            .strip_qualifiers()
            .check_names()?;
        let is_declared = matches!(*input, LogicalPlan::EmptyRelation(_));
        let (plan, task) = prepare(&self.state, Arc::unwrap_or_clone(input)).await?;

        // A query that happens to give no NULLs must not make the table forbid them.
        let fields = plan.schema().fields().clone();
        let fields = fields.iter().map(|field| {
            field
                .as_ref()
                .clone()
                .with_nullable(field.is_nullable() || !is_declared)
        });
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let streams = execute_stream_partitioned(plan, task)?;
        let heap_bytes = self.job.buffer_bytes() / streams.len().max(1);
        let hold = |rows| SpawnedTask::spawn(hold(rows, schema.clone(), heap_bytes));
        let mut partitions = Vec::new();
        for task in streams.into_iter().map(hold).collect::<Vec<_>>() {
            partitions.push(
                task.join_unwind()
                    .await
                    .map_err(|_| to_engine(interrupted()))??,
            );
        }
        if partitions.is_empty() {
            partitions.push(Vec::new());
        }
        let table = MemTable::try_new(schema, partitions)?.with_constraints(constraints);
        let table = Arc::new(table.with_column_defaults(column_defaults.into_iter().collect()));
        self.check_keys(&table).await?;
        context.deregister_table(name.clone())?;
        context.register_table(name, table).map(drop)
    }

    /// Runs the change on a copy, checks its keys, and then swaps its rows into the table. Returns
    /// the count of changed rows.
    pub(super) async fn change_temporary(
        &self,
        mut statement: DmlStatement,
    ) -> EngineResult<Vec<RecordBatch>> {
        let _one_at_a_time = self.session.0.temporary_changes.lock().await;
        let provider = source_as_provider(&statement.target)?;
        let Some(table) = provider.downcast_ref::<MemTable>() else {
            return plan_err!("{} is not a temporary table", statement.table_name);
        };
        let mut partitions = Vec::new();
        for partition in &table.batches {
            partitions.push(partition.read().await.clone());
        }
        let constraints = table.constraints().cloned().unwrap_or_default();
        let copy =
            Arc::new(MemTable::try_new(table.schema(), partitions)?.with_constraints(constraints));

        statement.target = provider_as_source(copy.clone());
        let counted = self.collect(LogicalPlan::Dml(statement)).await?;
        self.check_keys(&copy).await?;
        for (partition, changed) in table.batches.iter().zip(&copy.batches) {
            *partition.write().await = changed.read().await.clone();
        }
        Ok(counted)
    }

    async fn check_keys(&self, table: &Arc<MemTable>) -> EngineResult<()> {
        let schema = table.schema();
        for constraint in table.constraints().into_iter().flat_map(|all| all.iter()) {
            let (Constraint::PrimaryKey(positions) | Constraint::Unique(positions)) = constraint;
            let names: Vec<_> = positions
                .iter()
                .map(|&position| schema.field(position).name().as_str())
                .collect();
            let key: Vec<_> = names
                .iter()
                .map(|name| Expr::Column(Column::new_unqualified(*name)))
                .collect();
            let rows = LogicalPlanBuilder::scan("rows", provider_as_source(table.clone()), None)?;

            let has_null =
                disjunction(key.iter().cloned().map(Expr::is_null)).unwrap_or(lit(false));
            if matches!(constraint, Constraint::PrimaryKey(_))
                && self.has_rows(rows.clone().filter(has_null)?).await?
            {
                return plan_err!(
                    "the key ({}) would be NULL; nothing was changed",
                    names.join(", ")
                );
            }
            let is_whole =
                conjunction(key.iter().cloned().map(Expr::is_not_null)).unwrap_or(lit(true));
            let counts = rows
                .filter(is_whole)?
                .aggregate(key, [count(lit(1)).alias("__rows")])?;
            if self
                .has_rows(counts.filter(ident("__rows").gt(lit(1_i64)))?)
                .await?
            {
                return plan_err!(
                    "two rows would have the same key ({}); nothing was changed",
                    names.join(", ")
                );
            }
        }
        Ok(())
    }

    async fn has_rows(&self, query: LogicalPlanBuilder) -> EngineResult<bool> {
        let batches = self.collect(query.limit(0, Some(1))?.build()?).await?;
        Ok(batches.iter().any(|batch| batch.num_rows() > 0))
    }

    async fn collect(&self, plan: LogicalPlan) -> EngineResult<Vec<RecordBatch>> {
        let (plan, task) = prepare(&self.state, plan).await?;
        collect(plan, task).await
    }
}
