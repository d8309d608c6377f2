//! Files, and batches in memory, as a table.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::{Precision, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use pennon_files::Input;
use pennon_format::{normal_schema, normalize};
use pennon_table::{Batches, Feed};

use super::prune;
use crate::error::EngineResult;
use crate::exec::{leaf_properties, stream_of};
use crate::settings::Settings;
use crate::source::read_parts;
use crate::{Error, Result};

/// Parquet, CSV, JSON Lines or Arrow files, or batches in memory.
#[derive(Clone)]
pub(crate) struct FileTable {
    path: String,
    input: Parts,
    is_ordered: bool,
}

/// A table's rows, split into parts that can be read independently.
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

    /// The rows in some parts, if that is known for all of them.
    fn rows(&self, parts: impl IntoIterator<Item = usize>) -> Option<u64> {
        let part_rows = |part| match self {
            Self::Files(input) => input.part_rows(part),
            Self::Memory(_, batches) => Some(batches[part].num_rows() as u64),
        };
        parts
            .into_iter()
            .try_fold(0u64, |sum, part| sum.checked_add(part_rows(part)?))
    }

    fn read(self, parts: Vec<usize>, columns: Option<Vec<usize>>) -> Batches<'static> {
        let parts = parts.into_iter();
        let batches: Batches =
            match self {
                Self::Files(input) => Box::new(parts.flat_map(move |part| {
                    read_parts(input.clone(), part..part + 1, columns.clone())
                })),
                Self::Memory(_, batches) => Box::new(parts.map(move |part| match &columns {
                    Some(columns) => Ok(batches[part].project(columns)?),
                    None => Ok(batches[part].clone()),
                })),
            };
        Box::new(batches.map(|batch| normalize(batch?)))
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
        let input = Parts::Memory(normal_schema(&schema), parts.into());
        Ok(Self {
            path: format!("{name} in memory"),
            input,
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
        let rows = self.input.rows(0..self.input.count())?;
        Some(
            Statistics::new_unknown(&self.schema())
                .with_num_rows(Precision::Inexact(rows as usize)),
        )
    }

    /// A filter only rules out whole parts, so it must still be applied to the rows of the others.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> EngineResult<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match self.input {
            Parts::Files(_) if prune::can_prune(filter) => TableProviderFilterPushDown::Inexact,
            _ => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> EngineResult<Arc<dyn ExecutionPlan>> {
        let schema = datafusion::common::project_schema(&self.schema(), projection)?;
        let prunes = !filters.is_empty() && Settings::of(state.config_options()).pruning;
        let parts = match &self.input {
            Parts::Files(input) if prunes => prune::parts_to_read(input, filters, state),
            input => (0..input.count()).collect(),
        };
        let threads = if self.is_ordered || limit.is_some() {
            1
        } else {
            state.config().target_partitions()
        };
        let properties = leaf_properties(schema, threads.min(parts.len()).max(1));
        Ok(Arc::new(FilesExec {
            table: self.clone(),
            parts,
            columns: projection.cloned(),
            properties,
        }))
    }
}

#[derive(Debug)]
struct FilesExec {
    table: FileTable,
    /// The parts that the filters left, in order. Each partition reads a run of them.
    parts: Vec<usize>,
    columns: Option<Vec<usize>>,
    properties: Arc<PlanProperties>,
}

impl DisplayAs for FilesExec {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter) -> fmt::Result {
        let partitions = self.properties.partitioning.partition_count();
        write!(
            formatter,
            "PennonFiles: {}, partitions={partitions}",
            self.table.path
        )?;
        if let Parts::Files(input) = &self.table.input {
            write!(
                formatter,
                ", row_groups={}/{}",
                self.parts.len(),
                input.parts()
            )?;
        }
        Ok(())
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
            .input
            .rows(self.parts.iter().copied())
            .filter(|_| partition.is_none());
        let rows = rows.map_or(Precision::Absent, |rows| Precision::Inexact(rows as usize));
        Ok(Arc::new(
            Statistics::new_unknown(&self.schema()).with_num_rows(rows),
        ))
    }

    fn execute(
        &self,
        partition: usize,
        _: Arc<TaskContext>,
    ) -> EngineResult<SendableRecordBatchStream> {
        let start = |partition| {
            self.parts.len() * partition / self.properties.partitioning.partition_count()
        };
        let parts = self.parts[start(partition)..start(partition + 1)].to_vec();
        let batches = self.table.input.clone().read(parts, self.columns.clone());
        Ok(stream_of(self.schema(), batches))
    }
}
