//! EXPLAIN of a write.
//!
//! DataFusion would run an analyzed write by itself, in place and with no check of keys. So the
//! write takes its usual path, and the plans that it ran are printed afterwards.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{RecordBatch, StringArray};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::sql::parser::{ExplainStatement, Statement as Syntax};
use datafusion::sql::sqlparser::ast::Statement::{Delete, Insert, Truncate, Update};

use super::{Run, copy, stream_of};
use crate::Result;

/// The plans that an analyzed write has run.
#[derive(Default)]
struct Plans(Mutex<Vec<Arc<dyn ExecutionPlan>>>);

impl Plans {
    fn with_metrics(&self, verbose: bool) -> String {
        let plans = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let print = |plan: &Arc<dyn ExecutionPlan>| {
            DisplayableExecutionPlan::with_metrics(plan.as_ref())
                .indent(verbose)
                .to_string()
        };
        plans.iter().map(print).collect()
    }
}

/// Keeps a plan that is about to run, if its statement is an analyzed write.
pub(super) fn record(state: &SessionState, plan: &Arc<dyn ExecutionPlan>) {
    if let Some(plans) = state.config().get_extension::<Plans>() {
        let mut plans = plans.0.lock().unwrap_or_else(PoisonError::into_inner);
        plans.push(plan.clone());
    }
}

fn is_write(syntax: &Syntax) -> bool {
    match syntax {
        Syntax::CopyTo(_) => true,
        Syntax::Statement(statement) => {
            matches!(**statement, Insert(_) | Update(_) | Delete(_) | Truncate(_))
        }
        _ => false,
    }
}

impl Run {
    pub(super) async fn explain(
        self,
        mut explain: ExplainStatement,
    ) -> Result<SendableRecordBatchStream> {
        // DataFusion refuses a FORMAT beside ANALYZE.
        if explain.analyze && explain.format.is_none() && is_write(&explain.statement) {
            return self.analyze(*explain.statement, explain.verbose).await;
        }
        if let Syntax::CopyTo(statement) = &*explain.statement {
            *explain.statement = copy::query(statement)?;
        }
        self.execute(Syntax::Explain(explain)).await
    }

    async fn analyze(mut self, write: Syntax, verbose: bool) -> Result<SendableRecordBatchStream> {
        let plans = Arc::new(Plans::default());
        self.state.config_mut().set_extension(plans.clone());
        // A write is over by the time that it gives its count.
        drop(self.execute(write).await?);
        let columns = ["Plan with Metrics".to_owned(), plans.with_metrics(verbose)];
        let columns = columns.map(|text| Arc::new(StringArray::from(vec![text])) as _);
        let batch = RecordBatch::try_new(LogicalPlan::explain_schema(), columns.to_vec())?;
        Ok(stream_of(batch))
    }
}
