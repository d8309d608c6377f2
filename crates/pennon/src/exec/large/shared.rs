//! Rows that several parts of a plan read, and that are computed once.

use std::sync::{Arc, OnceLock};

use datafusion::common::Result;

use super::kept::Kept;
use super::once::Once;
use super::{Batches, LargeExec, Node, Operator, Task, partitions_of};
use crate::exec::{leaf_properties, stream_of};

/// The plan is no child of its readers, so that the rules for those can't change it.
pub(crate) struct Shared {
    name: String,
    plan: Node,
    /// Never reaches its count of users, so the rows stay until the plan goes.
    rows: Once<Vec<Kept>>,
    is_shown: OnceLock<()>,
}

pub(crate) struct Reader {
    shared: Arc<Shared>,
    columns: Vec<usize>,
}

impl Shared {
    pub(crate) fn new(name: String, plan: Node) -> Arc<Self> {
        Arc::new(Self {
            name,
            plan,
            rows: Once::default(),
            is_shown: OnceLock::new(),
        })
    }

    pub(crate) fn reader(self: &Arc<Self>, columns: Option<&Vec<usize>>) -> Result<Node> {
        let schema = self.plan.schema();
        let columns = columns
            .cloned()
            .unwrap_or_else(|| (0..schema.fields().len()).collect());
        let schema = Arc::new(schema.project(&columns)?);
        let reader = Reader {
            shared: self.clone(),
            columns,
        };
        let properties = leaf_properties(schema, partitions_of(&self.plan));
        Ok(LargeExec::node(Arc::new(reader), Vec::new(), properties))
    }

    /// Gives the first reader of a finished plan the shared plan as its child, for EXPLAIN.
    pub(crate) fn shown(node: &Node) -> Option<Node> {
        let operator = node.downcast_ref::<LargeExec>()?.operator();
        let reader: &Reader = (&**operator as &dyn std::any::Any).downcast_ref()?;
        reader.shared.is_shown.set(()).ok()?;
        let inputs = vec![reader.shared.plan.clone()];
        Some(LargeExec::node(
            operator.clone(),
            inputs,
            node.properties().clone(),
        ))
    }
}

impl Operator for Reader {
    fn describe(&self) -> String {
        format!("PennonShared: {}", self.shared.name)
    }

    fn execute(self: Arc<Self>, task: Task) -> Result<Batches> {
        let rows = Kept::all_of(self.shared.plan.clone(), task.without_inputs());
        let rows = self.shared.rows.get(usize::MAX, rows);
        Ok(task.clone().later(async move {
            let batches = rows.await?[task.partition].batches.clone();
            let batches = batches
                .into_iter()
                .map(move |batch| Ok(batch.project(&self.columns)?));
            Ok(stream_of(task.schema, batches))
        }))
    }
}
