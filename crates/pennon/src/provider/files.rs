use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::{Precision, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use pennon_files::Input;
use pennon_table::{Batches, Feed};

use crate::error::EngineResult;
use crate::exec::{leaf_properties, stream_of};
use crate::source::read_parts;
use crate::{Error, Result};

/// Parquet, CSV, JSON Lines or Arrow files, or batches in memory.
#[derive(Clone)]
pub(crate) struct FileTable {
    path: String,
    input: Parts,
    is_ordered: bool,
}

/// Rows in runs that can be read apart.
#[derive(Clone)]
enum Parts {
    Files(Arc<Input>),
    Memory(SchemaRef, Arc<[RecordBatch]>),
}

impl Parts {
    fn count(&self) -> usize {
        match self {
            Self::Files(input) => input.parts(),
            Self::Memory(_, batches) => batches.len(),
        }
    }

    fn rows(&self) -> Option<u64> {
        match self {
            Self::Files(input) => input.rows(),
            Self::Memory(_, batches) => {
                Some(batches.iter().map(|batch| batch.num_rows() as u64).sum())
            }
        }
    }

    fn read(self, parts: Range<usize>, columns: Option<Vec<usize>>) -> Batches<'static> {
        match self {
            Self::Files(input) => Box::new(read_parts(input, parts, columns)),
            Self::Memory(_, batches) => Box::new(parts.map(move |part| match &columns {
                Some(columns) => Ok(batches[part].project(columns)?),
                None => Ok(batches[part].clone()),
            })),
        }
    }
}

impl FileTable {
    pub(crate) fn new(path: &str, input: Input) -> Self {
        Self {
            path: path.to_owned(),
            input: Parts::Files(Arc::new(input)),
            is_ordered: false,
        }
    }

    pub(crate) fn in_memory(
        name: &str,
        schema: SchemaRef,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Result<Self> {
        let mut parts = Vec::new();
        for batch in batches {
            if batch.schema_ref().fields() != schema.fields() {
                return Err(Error::invalid(format!(
                    "a batch of {name} does not have the columns of its schema"
                )));
            }
            let starts = (0..batch.num_rows()).step_by(Feed::BATCH_ROWS);
            parts.extend(
                starts.map(|start| {
                    batch.slice(start, Feed::BATCH_ROWS.min(batch.num_rows() - start))
                }),
            );
        }
        Ok(Self {
            path: format!("{name} in memory"),
            input: Parts::Memory(schema, parts.into()),
            is_ordered: false,
        })
    }

    pub(crate) fn ordered(&self) -> Self {
        Self {
            is_ordered: true,
            ..self.clone()
        }
    }
}

impl fmt::Debug for FileTable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_tuple("FileTable")
            .field(&self.path)
            .finish()
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        match &self.input {
            Parts::Files(input) => input.schema(),
            Parts::Memory(schema, _) => schema.clone(),
        }
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        Some(
            Statistics::new_unknown(&self.schema())
                .with_num_rows(Precision::Inexact(self.input.rows()? as usize)),
        )
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let schema = datafusion::common::project_schema(&self.schema(), projection)?;
        let threads = if self.is_ordered || limit.is_some() {
            1
        } else {
            state.config().target_partitions()
        };
        let properties = leaf_properties(schema, threads.min(self.input.count()).max(1));
        Ok(Arc::new(FilesExec {
            table: self.clone(),
            columns: projection.cloned(),
            properties,
        }))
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

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn partition_statistics(&self, partition: Option<usize>) -> EngineResult<Arc<Statistics>> {
        let rows = self
            .table
            .statistics()
            .filter(|_| partition.is_none())
            .map(|statistics| statistics.num_rows);
        Ok(Arc::new(
            Statistics::new_unknown(&self.schema()).with_num_rows(rows.unwrap_or_default()),
        ))
    }

    fn execute(
        &self,
        partition: usize,
        _: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let input = self.table.input.clone();
        let first_part =
            |partition| input.count() * partition / self.properties.partitioning.partition_count();
        let parts = first_part(partition)..first_part(partition + 1);
        Ok(stream_of(
            self.schema(),
            input.read(parts, self.columns.clone()),
        ))
    }
}
