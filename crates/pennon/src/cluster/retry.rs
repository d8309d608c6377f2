//! Runs a query again on the other workers, if it loses one before it has given a row.
//!
//! Only queries come here: a write never runs on a cluster, so none can be repeated.

use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use futures::{StreamExt, TryStreamExt, stream};

use super::crew::Crew;
use crate::error::{EngineResult, to_engine};
use crate::run;

/// The `rows` of a query that the `crew` has started, or those of a later run.
///
/// Every run is planned in the same `state`, whose statement holds each dataset's snapshot.
pub(super) fn until_first_row(
    mut rows: SendableRecordBatchStream,
    mut crew: Crew,
    state: SessionState,
    plan: LogicalPlan,
) -> SendableRecordBatchStream {
    let schema = rows.schema();
    let all_rows = async move {
        // Each new run has fewer workers, so this ends.
        loop {
            let error = match rows.next().await {
                None => return EngineResult::Ok(stream::empty().boxed()),
                Some(Ok(batch)) if batch.num_rows() == 0 => continue,
                Some(Ok(batch)) => return Ok(stream::iter([Ok(batch)]).chain(rows).boxed()),
                Some(Err(error)) => error,
            };
            let known = crew.losses();
            drop(rows);
            // The error may have come through another worker, as text. So ask who is still there.
            let losses = crew.regroup(known).await.map_err(to_engine)?;
            if losses.is_empty() {
                return Err(error);
            }
            for loss in losses {
                crew.warn(&format!("{loss}. The query runs again on the others."));
            }
            rows = match crew.start(&state, &plan).await.map_err(to_engine)? {
                Some(rows) => rows,
                None => run::query(&state, plan.clone()).await.map_err(to_engine)?,
            };
        }
    };
    let batches = stream::once(all_rows).try_flatten();
    Box::pin(RecordBatchStreamAdapter::new(schema, batches))
}
