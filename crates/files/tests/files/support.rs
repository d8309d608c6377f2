//! Shorthand for reading bytes as a table and for looking at the result.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Schema};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use pennon_files::{FileFormat, Input, Output, ReadOptions, Result};

pub fn csv() -> ReadOptions {
    ReadOptions::default().format(FileFormat::Csv)
}

pub fn json() -> ReadOptions {
    ReadOptions::default().format(FileFormat::JsonLines)
}

pub fn schema<const N: usize>(columns: [(&str, DataType); N]) -> Schema {
    Schema::new(Vec::from(
        columns.map(|(name, data_type)| Field::new(name, data_type, true)),
    ))
}

pub fn batches(input: &Input, columns: Option<&[usize]>) -> Result<Vec<RecordBatch>> {
    let parts = (0..input.parts())
        .map(|part| input.read(part, columns))
        .collect::<Result<Vec<_>>>()?;
    parts.into_iter().flatten().collect()
}

pub fn whole(input: &Input) -> Result<RecordBatch> {
    let batch = concat_batches(&input.schema(), &batches(input, None)?).unwrap();
    assert!(
        input
            .rows()
            .is_none_or(|rows| rows == batch.num_rows() as u64)
    );
    Ok(batch)
}

pub fn read(bytes: impl AsRef<[u8]>, options: &ReadOptions) -> Result<RecordBatch> {
    whole(&Input::spool(bytes.as_ref(), options, None)?)
}

pub fn read_as(
    bytes: impl AsRef<[u8]>,
    options: &ReadOptions,
    expected: &Schema,
) -> Result<RecordBatch> {
    whole(&Input::spool(bytes.as_ref(), options, Some(expected))?)
}

pub fn write(format: FileFormat, batch: &RecordBatch) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut output = Output::new(format, &mut bytes, Arc::clone(batch.schema_ref())).unwrap();
    output.write(batch).unwrap();
    output.finish().unwrap();
    bytes
}

/// Each column as `name Type: value|value`.
#[track_caller]
pub fn show(batch: Result<RecordBatch>) -> Vec<String> {
    let batch = batch.unwrap();
    let columns = batch.schema_ref().fields().iter().zip(batch.columns());
    let columns = columns.map(|(field, column)| {
        let formatter =
            ArrayFormatter::try_new(column, &FormatOptions::new().with_null("NULL")).unwrap();
        let values: Vec<String> = (0..column.len())
            .map(|row| formatter.value(row).to_string())
            .collect();
        format!(
            "{} {}: {}",
            field.name(),
            field.data_type(),
            values.join("|")
        )
    });
    columns.collect()
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, parts: &[&str]) {
    let message = result.err().expect("an error").to_string();
    for part in parts {
        assert!(message.contains(part), "{part:?} is not in {message:?}");
    }
}
