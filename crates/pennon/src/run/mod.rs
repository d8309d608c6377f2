//! Runs one statement: a query in DataFusion, and a write as a query that feeds the table's own commit.

mod change;
mod copy;
mod create;

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use datafusion::execution::{SendableRecordBatchStream, SessionState, TaskContext};
use datafusion::logical_expr::{DdlStatement, LogicalPlan};
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::sql::parser::Statement as Syntax;
use pennon_sql::{OwnTables, Parameters};
use pennon_table::Job;

use crate::error::{from_engine, from_panic, interrupted};
use crate::rows::block_on;
use crate::statement::Statement;
use crate::{Error, Query, Result, Rows, Session, rules};

pub(crate) fn start(
    Query {
        session,
        sql,
        parameters,
        tables,
    }: Query,
) -> impl Future<Output = Result<Rows>> {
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
    let (own_session, own_job, own_workers) = (session.clone(), job.clone(), workers.clone());
    Rows::spawn(session, job, workers, async move {
        // An interruption from before the task listened for one has reached only the meter.
        own_job.meter.check()?;
        let tables = tables
            .into_iter()
            .map(|(name, table)| Ok((name, table?)))
            .collect::<Result<_>>()?;
        let mut state = own_session.0.context.state();
        Statement::begin(&mut state, &own_job, None);
        state
            .config_mut()
            .set_extension(Arc::new(OwnTables(Arc::new(
                own_session.0.catalog.with_only(tables),
            ))));
        Run {
            session: own_session,
            job: own_job,
            state,
            workers: own_workers,
        }
        .statement(&sql, &parameters)
        .await
    })
}

struct Run {
    session: Session,
    job: Job,
    state: SessionState,
    #[cfg_attr(not(feature = "distributed"), allow(dead_code))]
    workers: Vec<(String, Job)>,
}

impl Run {
    async fn statement(
        self,
        sql: &str,
        parameters: &Parameters,
    ) -> Result<SendableRecordBatchStream> {
        let mut syntax = pennon_sql::parse_with(sql, parameters).map_err(from_engine)?;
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
            plan @ (LogicalPlan::Ddl(_) | LogicalPlan::Statement(_)) => self
                .session
                .0
                .context
                .execute_logical_plan(plan)
                .await
                .map_err(from_engine)?
                .into_unoptimized_plan(),
            plan => plan,
        };
        #[cfg(feature = "distributed")]
        if let Some(cluster) = &self.session.0.cluster
            && let Some(rows) = cluster.query(&self.state, &plan, &self.workers).await?
        {
            return Ok(rows);
        }
        query(&self.state, plan).await
    }

    /// Runs a write off the session's workers, which its query needs. It gives its count of rows.
    async fn write(
        self,
        write: impl FnOnce(&Self) -> Result<u64> + Send + 'static,
    ) -> Result<SendableRecordBatchStream> {
        let written = tokio::task::spawn_blocking(move || write(&self)).await;
        let count = written.map_err(|error| {
            error
                .try_into_panic()
                .map_or_else(|_| interrupted(), from_panic)
        })??;
        let batch = RecordBatch::try_from_iter([(
            "count",
            Arc::new(Int64Array::from(vec![count as i64])) as _,
        )])?;
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            batch.schema(),
            futures::stream::iter([Ok(batch)]),
        )))
    }

    fn rows(&self, state: SessionState, plan: LogicalPlan) -> Result<Rows> {
        let start = async move { query(&state, plan).await };
        let rows = block_on(Rows::spawn(
            self.session.clone(),
            self.job.clone(),
            Vec::new(),
            start,
        ))?;
        // An interruption from before the query began has reached only the meter.
        self.job.meter.check().map(|()| rows)
    }
}

async fn query(state: &SessionState, plan: LogicalPlan) -> Result<SendableRecordBatchStream> {
    let plan = rules::optimize(plan, state).map_err(from_engine)?;
    let plan = state
        .query_planner()
        .create_physical_plan(&plan, state)
        .await
        .map_err(from_engine)?;
    // The state's own context would copy its hundreds of functions, which a plan has looked up already.
    let (id, (scalar, higher_order, aggregate, window)) =
        (state.session_id().to_owned(), Default::default());
    let (config, runtime) = (state.config().clone(), state.runtime_env().clone());
    let context = TaskContext::new(
        None,
        id,
        config,
        scalar,
        higher_order,
        aggregate,
        window,
        runtime,
    );
    execute_stream(plan, Arc::new(context)).map_err(from_engine)
}
