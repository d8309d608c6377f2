use std::fmt;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::{Precision, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use pennon_files::Input;

use crate::error::EngineResult;
use crate::exec::{leaf_properties, stream_of};
use crate::source::read_parts;

/// Parquet, CSV, JSON Lines or Arrow files.
#[derive(Clone)]
pub(crate) struct FileTable {
    path: String,
    input: Arc<Input>,
    is_ordered: bool,
}

impl FileTable {
    pub(crate) fn new(path: &str, input: Input) -> Self {
        Self { path: path.to_owned(), input: Arc::new(input), is_ordered: false }
    }

    pub(crate) fn ordered(&self) -> Self {
        Self { is_ordered: true, ..self.clone() }
    }
}

impl fmt::Debug for FileTable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("FileTable").field(&self.path).finish()
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.input.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(Statistics::new_unknown(&self.schema()).with_num_rows(Precision::Inexact(self.input.rows()? as usize)))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let schema = datafusion::common::project_schema(&self.schema(), projection)?;
        let threads = if self.is_ordered || limit.is_some() { 1 } else { state.config().target_partitions() };
        let properties = leaf_properties(schema, threads.min(self.input.parts()).max(1));
        Ok(Arc::new(FilesExec { table: self.clone(), columns: projection.cloned(), properties }))
    }
}

#[derive(Debug)]
struct FilesExec {
    table: FileTable,
    columns: Option<Vec<usize>>,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for FilesExec {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "PennonFiles: {}, partitions={}",
            self.table.path,
            self.properties.partitioning.partition_count()
        )
    }
}

impl ExecutionPlan for FilesExec {
    fn name(&self) -> &str {
        "PennonFiles"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn partition_statistics(&self, partition: Option<usize>) -> EngineResult<Arc<Statistics>> {
        let rows = self.table.statistics().filter(|_| partition.is_none()).map(|statistics| statistics.num_rows);
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows.unwrap_or_default())))
    }

    fn execute(&self, partition: usize, _: Arc<TaskContext>) -> EngineResult<SendableRecordBatchStream> {
        let input = self.table.input.clone();
        let first_part = |partition| input.parts() * partition / self.properties.partitioning.partition_count();
        let parts = first_part(partition)..first_part(partition + 1);
        Ok(stream_of(self.schema(), read_parts(input, parts, self.columns.clone())))
    }
}
