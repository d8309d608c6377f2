//! Unnests one list with no copy of its items, which DataFusion's operator takes one by one.

use std::fmt;
use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch, UInt32Array};
use arrow::compute::{filter_record_batch, is_not_null, take};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::unnest::UnnestExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt};

type Node = Arc<dyn ExecutionPlan>;

#[derive(Clone, Debug)]
pub(crate) struct FlattenExec {
    input: Node,
    /// The place of the lists in the input, and of their items in the output.
    column: usize,
    properties: Arc<PlanProperties>,
}

impl FlattenExec {
    /// Takes the place of each `unnest` of a finished plan that it can do.
    pub(crate) fn substitute(plan: Node) -> Result<Node> {
        let replace = |node: Node| match node.downcast_ref().and_then(Self::like) {
            Some(flatten) => Ok(Transformed::yes(Arc::new(flatten) as Node)),
            None => Ok(Transformed::no(node)),
        };
        plan.transform_up(replace).data()
    }

    fn like(unnest: &UnnestExec) -> Option<Self> {
        let [list] = unnest.list_column_indices() else {
            return None;
        };
        let column = list.index_in_input_schema;
        let schema = unnest.input().schema();
        let fits = matches!(schema.field(column).data_type(), DataType::List(_))
            && list.depth == 1
            && unnest.struct_column_indices().is_empty()
            && !unnest.options().preserve_nulls;
        fits.then(|| Self {
            input: unnest.input().clone(),
            column,
            properties: unnest.properties().clone(),
        })
    }
}

/// A row for each item, with the other columns repeated.
fn flatten(mut batch: RecordBatch, column: usize, schema: SchemaRef) -> Result<RecordBatch> {
    // A NULL list may still span items.
    if batch.column(column).null_count() > 0 {
        batch = filter_record_batch(&batch, &is_not_null(batch.column(column))?)?;
    }
    let lists = batch.column(column).as_list::<i32>();
    let first = lists.offsets()[0] as usize;
    let end = lists.offsets()[lists.len()] as usize;
    let items = lists.values().slice(first, end - first);
    if batch.num_columns() == 1 {
        return Ok(RecordBatch::try_new(schema, vec![items])?);
    }

    let mut rows = Vec::with_capacity(items.len());
    for (row, len) in (0..).zip(lists.offsets().lengths()) {
        rows.extend(repeat_n(row, len));
    }
    let rows = UInt32Array::from(rows);
    let mut columns = Vec::new();
    for (place, values) in batch.columns().iter().enumerate() {
        columns.push(match place == column {
            true => items.clone(),
            false => take(values, &rows, None)?,
        });
    }
    Ok(RecordBatch::try_new(schema, columns)?)
}

impl DisplayAs for FlattenExec {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl ExecutionPlan for FlattenExec {
    fn name(&self) -> &str {
        "PennonFlatten"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Node> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Node>) -> Result<Node> {
        Ok(Arc::new(Self {
            input: children.swap_remove(0),
            ..Self::clone(&self)
        }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (column, schema) = (self.column, self.schema());
        let batches = self
            .input
            .execute(partition, context)?
            .map(move |batch| flatten(batch?, column, schema.clone()))
            .try_filter(|batch| std::future::ready(batch.num_rows() > 0));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }
}
