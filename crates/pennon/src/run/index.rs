//! CREATE INDEX, DROP INDEX and SHOW INDEXES.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Schema;
use datafusion::execution::SendableRecordBatchStream;
use pennon_format::member_name;
use pennon_sql::IndexStatement;
use pennon_table::{create_index, drop_index, list_indices};

use super::{Run, stream_of};
use crate::error::from_engine;
use crate::provider::LanceTable;
use crate::{IndexInfo, IndexOptions, Result};

impl Run {
    pub(super) async fn index(
        self,
        statement: IndexStatement,
    ) -> Result<SendableRecordBatchStream> {
        let (IndexStatement::Create { table, .. }
        | IndexStatement::Drop { table, .. }
        | IndexStatement::Show { table }) = &statement;
        let dataset = self.dataset(table)?;
        let rows = self
            .blocking(move |run| run.on_indices(&dataset, statement))
            .await?;
        Ok(stream_of(rows))
    }

    fn on_indices(&self, dataset: &LanceTable, statement: IndexStatement) -> Result<RecordBatch> {
        match statement {
            IndexStatement::Create {
                name,
                table: _,
                column,
                kind,
                options: settings,
                or_replace,
                if_not_exists,
            } => {
                let mut options = IndexOptions::default()
                    .replace(or_replace)
                    .if_not_exists(if_not_exists);
                if let Some(name) = name {
                    options = options.name(name);
                }
                if let Some(kind) = kind {
                    options = options.kind(kind);
                }
                for (name, value) in settings {
                    options = options.option(name, value);
                }
                let column = column
                    .into_iter()
                    .reduce(|parent, name| member_name(&parent, &name));
                create_index(
                    dataset.writable()?,
                    &column.unwrap_or_default(),
                    &options,
                    &self.job,
                )?;
            }
            IndexStatement::Drop {
                name,
                table: _,
                if_exists,
            } => {
                drop_index(dataset.writable()?, &name, if_exists, &self.job)?;
            }
            IndexStatement::Show { table: _ } => {
                let snapshot = dataset.snapshot(&self.state).map_err(from_engine)?;
                return as_rows(&list_indices(&snapshot, &self.job)?);
            }
        }
        Ok(RecordBatch::new_empty(Arc::new(Schema::empty())))
    }
}

fn as_rows(indices: &[IndexInfo]) -> Result<RecordBatch> {
    let text = |of: fn(&IndexInfo) -> String| {
        Arc::new(StringArray::from_iter_values(indices.iter().map(of))) as ArrayRef
    };
    let count = |of: fn(&IndexInfo) -> u64| {
        Arc::new(Int64Array::from_iter_values(
            indices.iter().map(|index| of(index) as i64),
        )) as ArrayRef
    };
    Ok(RecordBatch::try_from_iter([
        ("name", text(|index| index.name.clone())),
        ("kind", text(|index| index.kind.clone())),
        ("columns", text(|index| index.columns.join(", "))),
        ("rows_covered", count(|index| index.rows_covered)),
        ("rows_not_covered", count(|index| index.rows_not_covered)),
        ("bytes", count(|index| index.bytes)),
        ("status", text(|index| index.status.clone())),
    ])?)
}
