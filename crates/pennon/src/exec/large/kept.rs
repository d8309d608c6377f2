//! Batches that an operator holds: in memory while its share lasts, and then in mapped files.

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use futures::TryStreamExt;
use pennon_format::{batch_bytes, spill};

use super::once::in_tasks;
use super::{Node, Task, partitions_of};
use crate::error::to_engine;

pub(super) struct Kept {
    pub(super) batches: Vec<RecordBatch>,
    /// How many of the first batches are in files.
    spilled: usize,
    memory: MemoryReservation,
    task: Task,
}

/// A reservation that the pool refuses early, since its owner can do without.
pub(super) fn optional_memory(task: &Task, operator: &str) -> MemoryReservation {
    let consumer = MemoryConsumer::new(operator).with_can_spill(true);
    consumer.register(task.context.memory_pool())
}

impl Kept {
    pub(super) fn new(task: &Task) -> Self {
        Self {
            batches: Vec::new(),
            spilled: 0,
            memory: optional_memory(task, "held rows"),
            task: task.without_inputs(),
        }
    }

    /// All the rows of each partition of a node.
    pub(super) async fn all_of(node: Node, task: Task) -> Result<Vec<Self>> {
        let keep = |partition| {
            let (node, task) = (node.clone(), task.clone());
            async move {
                let mut kept = Self::new(&task);
                let mut batches = node.execute(partition, task.context)?;
                while let Some(batch) = batches.try_next().await? {
                    kept.push(batch)?;
                }
                kept.finish()
            }
        };
        in_tasks((0..partitions_of(&node)).map(keep)).await
    }

    pub(super) fn push(&mut self, batch: RecordBatch) -> Result<()> {
        let fits = self.memory.try_grow(batch_bytes(&batch)).is_ok();
        self.batches.push(batch);
        if fits { Ok(()) } else { self.spill() }
    }

    /// Once some rows have spilled the rest follow, to leave the memory to whatever reads them.
    pub(super) fn finish(mut self) -> Result<Self> {
        if self.spilled > 0 || self.task.is_stressed() {
            self.spill()?;
        }
        Ok(self)
    }

    pub(super) fn spill(&mut self) -> Result<()> {
        let mapped = spill(&self.batches[self.spilled..]).map_err(to_engine)?;
        self.task
            .spilled_bytes
            .add(mapped.iter().map(batch_bytes).sum());
        self.batches.splice(self.spilled.., mapped);
        self.spilled = self.batches.len();
        self.memory.free();
        Ok(())
    }
}
