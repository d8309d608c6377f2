//! Runs one statement: a query in DataFusion, and a write as a query that feeds the table's own
//! commit.

mod alter;
mod change;
mod copy;
mod create;
mod explain;
mod index;
mod merge;
mod temporary;

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, RecordBatch};
use arrow::datatypes::{Schema, UInt64Type};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{DdlStatement, DmlStatement, LogicalPlan};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::SessionConfig;
use datafusion::sql::parser::Statement as Syntax;
use pennon_scan::Scan;
use pennon_sql::{AlterTable, IndexStatement, Merge, OwnTables, Parameters, TARGET};
use pennon_table::{Job, Snapshot};
use tracing::Instrument;

use crate::catalog::Catalog;
use crate::error::{EngineResult, from_engine, interrupted};
use crate::provider::LanceTable;
use crate::rows::block_on;
use crate::statement::Statement;
use crate::{Error, Query, Result, Rows, Session, lookup, rules};

pub(crate) fn start(query: Query) -> impl Future<Output = Result<Rows>> {
    let session = query.session.clone();
    let job = session.job();
    #[cfg(feature = "distributed")]
    let workers: Vec<_> = session
        .0
        .cluster
        .iter()
        .flat_map(|cluster| cluster.parts(&job))
        .collect();
    #[cfg(not(feature = "distributed"))]
    let workers = Vec::new();
    let rows = stream(query, job.clone(), workers.clone());
    Rows::spawn(session, job, workers, rows)
}

/// Runs a statement, on the `workers` if it has any.
pub(crate) async fn stream(
    query: Query,
    job: Job,
    workers: Vec<(String, Job)>,
) -> Result<SendableRecordBatchStream> {
    let Query {
        session,
        sql,
        parameters,
        tables,
    } = query;
    // An interrupt that came before the task began listening shows only in the meter.
    job.meter.check()?;
    let tables = tables
        .into_iter()
        .map(|(name, table)| Ok((name, table?)))
        .collect::<Result<_>>()?;
    let own_tables = Arc::new(session.0.catalog.with_only(tables));
    if let Some(rows) = lookup::run(&session, (&sql, &parameters), &own_tables, &job).await? {
        return Ok(rows);
    }
    let run = Run {
        state: session.state_for(&job, &own_tables),
        session,
        job,
        own_tables,
        workers,
    };
    run.statement(&sql, &parameters).await
}

struct Run {
    session: Session,
    job: Job,
    state: SessionState,
    own_tables: Arc<Catalog>,
    #[cfg_attr(not(feature = "distributed"), allow(dead_code))]
    workers: Vec<(String, Job)>,
}

impl Run {
    async fn statement(
        self,
        sql: &str,
        parameters: &Parameters,
    ) -> Result<SendableRecordBatchStream> {
        if let Some(statement) = IndexStatement::parse(sql, parameters).map_err(from_engine)? {
            return self.index(statement).await;
        }
        if let Some(statement) =
            AlterTable::parse(sql, parameters, Scan::ADDRESS).map_err(from_engine)?
        {
            self.blocking(|run| run.alter(statement)).await?;
            return Ok(stream_of(RecordBatch::new_empty(Arc::new(Schema::empty()))));
        }
        if let Some(merge) = Merge::parse(sql, parameters).map_err(from_engine)? {
            return self.write(move |run| run.merge(&merge)).await;
        }
        let syntax = pennon_sql::parse_with(sql, parameters).map_err(from_engine)?;
        if let Some(merge) = Merge::of(&syntax).map_err(from_engine)? {
            return self.write(move |run| run.merge(&merge)).await;
        }
        match syntax {
            Syntax::Explain(explain) => self.explain(explain).await,
            syntax => self.execute(syntax).await,
        }
    }

    /// Runs a statement that DataFusion plans.
    async fn execute(self, mut syntax: Syntax) -> Result<SendableRecordBatchStream> {
        if let Syntax::CopyTo(statement) = syntax {
            let plan = pennon_sql::plan(&self.state, copy::query(&statement)?)
                .await
                .map_err(from_engine)?;
            return self.write(move |run| run.copy(&statement, plan)).await;
        }
        let is_temporary = create::take_temporary(&mut syntax);
        let plan = match pennon_sql::plan(&self.state, syntax)
            .await
            .map_err(from_engine)?
        {
            LogicalPlan::Dml(statement) if change::is_ours(&statement)? => {
                return self.write(|run| run.change(statement)).await;
            }
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) if !is_temporary => {
                return self.write(|run| run.create(table)).await;
            }
            LogicalPlan::Dml(statement) => return self.write_temporary(statement).await,
            LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(table)) => self
                .create_temporary(table)
                .await
                .map(|()| LogicalPlan::default())
                .map_err(from_engine)?,
            LogicalPlan::Ddl(DdlStatement::CreateView(view)) => {
                self.create_view(view).map(|()| LogicalPlan::default())?
            }
            // DataFusion would take the catalog's refusal to mean that there is no such table.
            LogicalPlan::Ddl(DdlStatement::DropTable(table))
                if let Some(path) = self.session.0.catalog.stored_at(table.name.table()) =>
            {
                return Err(Error::invalid(format!(
                    "{} is stored at {path}, and DROP removes no files",
                    table.name
                )));
            }
            plan @ (LogicalPlan::Ddl(_) | LogicalPlan::Statement(_)) => {
                let done = self.session.0.context.execute_logical_plan(plan).await;
                self.session.0.lookups.forget();
                done.map_err(from_engine)?.into_unoptimized_plan()
            }
            plan => plan,
        };
        if writes(&plan).map_err(from_engine)? {
            return self.inner_write(plan).await;
        }
        #[cfg(feature = "distributed")]
        if let Some(cluster) = &self.session.0.cluster
            && !self.workers.is_empty()
            && let Some(rows) = cluster.query(&self.state, &plan, &self.workers).await?
        {
            return Ok(rows);
        }
        query(&self.state, plan).await
    }

    /// Runs a write, whose result is its row count.
    async fn write(
        self,
        write: impl FnOnce(&Self) -> Result<u64> + Send + 'static,
    ) -> Result<SendableRecordBatchStream> {
        count_of_rows(self.blocking(write).await?)
    }

    /// Runs a write that another statement holds. DataFusion must not run one by itself: it would
    /// write in place, and check no keys.
    async fn inner_write(&self, plan: LogicalPlan) -> Result<SendableRecordBatchStream> {
        let what = match plan {
            LogicalPlan::Explain(_) => return query(&self.state, plan).await,
            // A prepared plan is optimized, so `change` would miss a filter that is in its scan.
            LogicalPlan::Dml(statement) if change::is_ours(&statement)? => {
                "EXECUTE of a write to a dataset; run it by itself, with parameters"
            }
            LogicalPlan::Dml(statement) => return self.write_temporary(statement).await,
            _ => "EXPLAIN ANALYZE of a write, inside another statement",
        };
        Err(Error::unsupported(format!("not supported: {what}")))
    }

    async fn write_temporary(&self, statement: DmlStatement) -> Result<SendableRecordBatchStream> {
        let counted = self
            .change_temporary(statement)
            .await
            .map_err(from_engine)?;
        let counts = counted
            .iter()
            .flat_map(|batch| batch.column(0).as_primitive_opt::<UInt64Type>());
        count_of_rows(counts.flatten().flatten().sum())
    }

    /// Runs some work on a blocking thread, since it may need the session's workers for a query.
    async fn blocking<T: Send + 'static>(
        self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let span = tracing::Span::current();
        let done = tokio::task::spawn_blocking(move || span.in_scope(|| work(&self))).await;
        done.map_err(|error| {
            error
                .try_into_panic()
                .map_or_else(|_| interrupted(), Error::from_panic)
        })?
    }

    fn dataset(&self, name: &str) -> Result<LanceTable> {
        self.session.0.catalog.dataset(name, Some(&self.own_tables))
    }

    /// The state for the queries of a change. They read its dataset at `snapshot`, which is also
    /// [`TARGET`], and may name one more table.
    fn state_on(
        &self,
        snapshot: &Arc<Snapshot>,
        more: Option<(&str, Arc<dyn TableProvider>)>,
    ) -> SessionState {
        let tables = self.own_tables.copy();
        tables.register_provider(
            TARGET,
            Arc::new(LanceTable::fixed(snapshot.clone()).with_addresses()),
        );
        more.into_iter()
            .for_each(|(name, table)| tables.register_provider(name, table));
        let mut state = self.state.clone();
        Statement::begin(state.config_mut(), &self.job, Some(snapshot));
        state
            .config_mut()
            .set_extension(Arc::new(OwnTables(Arc::new(tables))));
        state
    }

    fn rows(&self, state: SessionState, plan: LogicalPlan) -> Result<Rows> {
        let start = async move { query(&state, plan).await };
        let rows = block_on(Rows::spawn(
            self.session.clone(),
            self.job.clone(),
            Vec::new(),
            start,
        ))?;
        // An interrupt that came before the query began shows only in the meter.
        self.job.meter.check().map(|()| rows)
    }
}

/// Plans a statement on a thread that may block.
fn plan_now(state: &SessionState, syntax: Syntax) -> Result<LogicalPlan> {
    block_on(pennon_sql::plan(state, syntax)).map_err(from_engine)
}

fn count_of_rows(count: u64) -> Result<SendableRecordBatchStream> {
    let batch = RecordBatch::try_from_iter([(
        "count",
        Arc::new(Int64Array::from(vec![count as i64])) as _,
    )])?;
    Ok(stream_of(batch))
}

fn stream_of(batch: RecordBatch) -> SendableRecordBatchStream {
    let schema = batch.schema();
    Box::pin(RecordBatchStreamAdapter::new(
        schema,
        futures::stream::iter([Ok(batch)]),
    ))
}

/// Runs a query in this process alone.
pub(crate) async fn query(
    state: &SessionState,
    plan: LogicalPlan,
) -> Result<SendableRecordBatchStream> {
    let (plan, context) = prepare(state, plan).await.map_err(from_engine)?;
    execute_stream(plan, context).map_err(from_engine)
}

/// The physical plan, and the context to run it in.
async fn prepare(
    state: &SessionState,
    plan: LogicalPlan,
) -> EngineResult<(Arc<dyn ExecutionPlan>, Arc<TaskContext>)> {
    let needs_functions = reads_catalog(&plan)?;
    let planning = async {
        let plan = rules::optimize(plan, state)?;
        state
            .query_planner()
            .create_physical_plan(&plan, state)
            .await
    };
    let plan = planning.instrument(tracing::debug_span!("plan")).await?;
    explain::record(state, &plan);
    let context = if needs_functions {
        state.task_ctx()
    } else {
        context_without_functions(state, rules::with_sort_batches(&plan, state.config()))
    };
    Ok((plan, context))
}

/// A task context without the function registry. `task_ctx` would copy hundreds of functions that
/// the plan has already resolved.
fn context_without_functions(state: &SessionState, config: SessionConfig) -> Arc<TaskContext> {
    let id = state.session_id().to_owned();
    let (scalar, higher_order, aggregate, window) = Default::default();
    let runtime = state.runtime_env().clone();
    Arc::new(TaskContext::new(
        None,
        id,
        config,
        scalar,
        higher_order,
        aggregate,
        window,
        runtime,
    ))
}

fn writes(plan: &LogicalPlan) -> EngineResult<bool> {
    plan.exists(|node| Ok(matches!(node, LogicalPlan::Copy(_) | LogicalPlan::Dml(_))))
}

/// Whether a plan reads `information_schema`, which lists functions from the task context.
fn reads_catalog(plan: &LogicalPlan) -> EngineResult<bool> {
    let found = plan.apply_with_subqueries(|node| match node {
        LogicalPlan::TableScan(scan) if scan.table_name.schema() == Some("information_schema") => {
            Ok(TreeNodeRecursion::Stop)
        }
        _ => Ok(TreeNodeRecursion::Continue),
    })?;
    Ok(found == TreeNodeRecursion::Stop)
}
