//! Reserves memory on behalf of an operator that buffers all its input without reserving any.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use futures::{Stream, StreamExt};
use pennon_format::batch_bytes;

use super::Relay;
use crate::error::EngineResult;

/// The operator holds the input batches, and then their concatenation too.
const COPIES: usize = 2;

/// Reserves memory for each batch that passes.
#[derive(Clone, Debug)]
pub(crate) struct Reserve {
    /// The name of the operator above, for out-of-memory errors.
    pub(crate) operator: &'static str,
}

impl Relay for Reserve {
    const NAME: &str = "PennonReserve";

    fn relay(
        self,
        batches: SendableRecordBatchStream,
        context: Arc<TaskContext>,
    ) -> impl Stream<Item = EngineResult<RecordBatch>> + Send + 'static {
        let reservation = MemoryConsumer::new(self.operator).register(context.memory_pool());
        batches.map(move |batch| {
            let batch = batch?;
            reservation.try_grow(COPIES * batch_bytes(&batch))?;
            Ok(batch)
        })
    }
}
