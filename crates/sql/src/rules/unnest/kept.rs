//! Materializes outer rows that could differ between two reads, since each domain reads them again.

use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Column, DataFusionError, Result};
use datafusion::datasource::provider_as_source;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Distinct, Expr, LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::optimizer::Analyzer;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, TryFutureExt, TryStreamExt, stream};

use super::domain::{new_name, outer_columns};
use crate::rules::{analyzer, columns};

/// A node's input, made [`repeatable`] if its subqueries have domains.
pub(super) fn input_of(node: &LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
    let mut input = node.inputs()[0].clone();
    let mut used = Vec::new();
    node.apply_subqueries(|subquery| {
        used.extend(outer_columns(subquery)?);
        Ok(TreeNodeRecursion::Continue)
    })?;
    if used.is_empty() {
        return Ok(input);
    }
    // Drop unused columns now, since the optimizer can't prune materialized rows.
    if let LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_) = node {
        used.extend(
            node.expressions()
                .iter()
                .flat_map(Expr::column_refs)
                .cloned(),
        );
        let is_used = |column: &Column| used.iter().any(|used| used.name == column.name);
        let wanted = input
            .schema()
            .columns()
            .into_iter()
            .filter(is_used)
            .map(Expr::Column);
        input = LogicalPlanBuilder::from(input.clone())
            .project(wanted)?
            .build()?;
    }
    repeatable(input, options)
}

/// A plan with the same columns, which gives the same rows wherever it is used.
pub(in crate::rules) fn repeatable(
    plan: LogicalPlan,
    options: &ConfigOptions,
) -> Result<LogicalPlan> {
    if !may_vary(&plan)? {
        return Ok(plan);
    }
    let names = plan.schema().columns();
    let numbered = columns(&plan)
        .into_iter()
        .enumerate()
        .map(|(place, column)| column.alias(format!("c{place}")));
    let plan = LogicalPlanBuilder::from(plan.clone())
        .project(numbered)?
        .build()?;
    let typed =
        Analyzer::with_rules(analyzer()).execute_and_check(plan.clone(), options, |_, _| {})?;
    let fields = typed
        .schema()
        .fields()
        .iter()
        .map(|field| field.as_ref().clone().with_nullable(true));
    let kept = Kept {
        plan,
        schema: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
        reader: OnceLock::new(),
    };
    let scan =
        LogicalPlanBuilder::scan(new_name("kept"), provider_as_source(Arc::new(kept)), None)?;
    let restore = |(column, name): (Expr, Column)| column.alias_qualified(name.relation, name.name);
    let outputs: Vec<_> = columns(scan.plan())
        .into_iter()
        .zip(names)
        .map(restore)
        .collect();
    scan.project(outputs)?.build()
}

/// Whether two runs could give different rows, through ties, float summation order or `random()`.
fn may_vary(plan: &LogicalPlan) -> Result<bool> {
    use LogicalPlan::*;
    let found = plan.apply_with_subqueries(|node| {
        let is_exact = match node {
            TableScan(_) | Values(_) | EmptyRelation(_) | Subquery(_) | SubqueryAlias(_)
            | Unnest(_) => true,
            Projection(_) | Filter(_) | Join(_) | Union(_) | Sort(_) => true,
            Distinct(distinct) => matches!(distinct, self::Distinct::All(_)),
            _ => false,
        };
        let varies = !is_exact || node.expressions().iter().any(Expr::is_volatile);
        Ok(if varies {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    })?;
    Ok(found == TreeNodeRecursion::Stop)
}

type Rows = Shared<
    BoxFuture<'static, Result<Arc<(Vec<RecordBatch>, MemoryReservation)>, Arc<DataFusionError>>>,
>;

/// A table whose rows are a plan's result, computed once and held in memory.
#[derive(Debug)]
struct Kept {
    plan: LogicalPlan,
    schema: SchemaRef,
    reader: OnceLock<Arc<Reader>>,
}

#[async_trait]
impl TableProvider for Kept {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let reader = match self.reader.get() {
            Some(reader) => reader,
            None => {
                let plan = state.create_physical_plan(&self.plan).await?;
                self.reader.get_or_init(|| {
                    Arc::new(Reader {
                        plan,
                        schema: self.schema(),
                        rows: OnceLock::new(),
                    })
                })
            }
        };
        let reader = Arc::clone(reader);
        Ok(Arc::new(StreamingTableExec::try_new(
            self.schema(),
            vec![reader],
            projection,
            None,
            false,
            limit,
        )?))
    }
}

/// Runs the plan when the first scan starts, and shares its rows among all scans.
#[derive(Debug)]
struct Reader {
    plan: Arc<dyn ExecutionPlan>,
    schema: SchemaRef,
    rows: OnceLock<Rows>,
}

impl PartitionStream for Reader {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let plan = Arc::clone(&self.plan);
        let schema = Arc::clone(&self.schema);
        let collect = async move {
            let memory =
                MemoryConsumer::new("the outer rows of a subquery").register(context.memory_pool());
            let mut batches = execute_stream(plan, context)?;
            let mut kept = Vec::new();
            while let Some(batch) = batches.try_next().await? {
                memory.try_grow(batch.get_array_memory_size())?;
                kept.push(RecordBatch::try_new(
                    Arc::clone(&schema),
                    batch.columns().to_vec(),
                )?);
            }
            Ok(Arc::new((kept, memory)))
        };
        let rows = self
            .rows
            .get_or_init(|| collect.map_err(Arc::new).boxed().shared())
            .clone();
        let batches = rows
            .map_err(DataFusionError::Shared)
            .map_ok(|rows| stream::iter(rows.0.clone().into_iter().map(Ok)));
        Box::pin(RecordBatchStreamAdapter::new(
            Arc::clone(&self.schema),
            batches.try_flatten_stream(),
        ))
    }
}
