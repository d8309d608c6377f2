//! The columns and fields that a source has, and its table lacks.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use pennon_format::{Alteration, Error, Manifest, NewField, Result, TableSchema};

use super::members::{Lacking, addable, find_extra, with_members};
use super::{Feed, MARKS};

/// What becomes of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extra {
    #[default]
    Refuse,
    Add,
    Ignore,
}

fn extra_fields(source: &Schema, table: &TableSchema) -> Vec<NewField> {
    let mut extra = Vec::new();
    for field in source.fields().iter().filter(|field| field.name() != MARKS) {
        match table
            .find(field.name())
            .map(|column| table.arrow.field(column))
        {
            Some(known) if known.data_type().is_nested() => {
                let path = &mut vec![known.name().clone()];
                find_extra(field.data_type(), known.data_type(), path, &mut extra)
            }
            Some(_) => {}
            None => extra.push(NewField {
                parents: Vec::new(),
                field: Field::clone(field),
            }),
        }
    }
    extra
}

/// Fails if there are any.
pub(super) fn refuse(source: &Schema, table: &TableSchema) -> Result<()> {
    let Some(NewField { mut parents, field }) = extra_fields(source, table).into_iter().next()
    else {
        return Ok(());
    };
    parents.push(field.name().clone());
    Err(Error::invalid(format!(
        "the table has no column {}; --add-columns adds it, and --ignore-extra leaves it out",
        parents.join(".")
    )))
}

impl Extra {
    /// The choice after one is turned on or off.
    pub fn with(self, choice: Self, is_on: bool) -> Self {
        match is_on {
            true => choice,
            false if self == choice => Self::Refuse,
            false => self,
        }
    }

    /// The columns that a version must have to take a source. `None` if those are its own.
    pub(crate) fn widened(
        self,
        source: &Schema,
        manifest: &Manifest,
    ) -> Result<Option<Arc<TableSchema>>> {
        if self != Self::Add {
            return Ok(None);
        }
        let mut alteration = None;
        for NewField { parents, field } in extra_fields(source, &manifest.schema) {
            if let Some(field) = addable(&field) {
                let alteration = alteration.get_or_insert_with(|| Alteration::of(manifest));
                alteration.add(&NewField { parents, field })?;
            }
        }
        alteration.map(Alteration::finish).transpose()
    }

    /// Leaves out what the table lacks, unless that is to be refused.
    pub(crate) fn trim(self, batch: RecordBatch, table: &TableSchema) -> Result<RecordBatch> {
        if self == Self::Refuse {
            return Ok(batch);
        }
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for (field, values) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            let values = match table
                .find(field.name())
                .map(|column| table.arrow.field(column))
            {
                Some(known) => with_members(values, known.data_type(), Lacking::StaysOut)?,
                None if field.name() == MARKS => values.clone(),
                None => continue,
            };
            fields.push(Field::clone(field).with_data_type(values.data_type().clone()));
            columns.push(values);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        Ok(RecordBatch::try_new_with_options(
            Arc::new(Schema::new(fields)),
            columns,
            &options,
        )?)
    }

    pub(crate) fn trim_feed<'a>(
        self,
        feed: Feed<'a>,
        table: &Arc<TableSchema>,
    ) -> Result<Feed<'a>> {
        let table = table.clone();
        Ok(Feed {
            schema: self
                .trim(RecordBatch::new_empty(feed.schema), &table)?
                .schema(),
            rows: feed.rows,
            batches: Box::new(feed.batches.map(move |batch| self.trim(batch?, &table))),
        })
    }
}
