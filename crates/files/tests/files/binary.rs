//! Reading Parquet and Arrow files, whole and damaged.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use pennon_files::{FileFormat, Input, ReadOptions};

use crate::support::*;

fn table(rows: i64) -> RecordBatch {
    let names: StringArray = (0..rows)
        .map(|row| (row % 3 > 0).then(|| format!("name {}", row % 7)))
        .collect();
    let ids = Int64Array::from_iter_values(0..rows);
    RecordBatch::try_from_iter([("id", Arc::new(ids) as ArrayRef), ("name", Arc::new(names))])
        .unwrap()
}

fn open(format: FileFormat, bytes: &[u8]) -> pennon_files::Result<Input> {
    Input::spool(bytes, &ReadOptions::default().format(format), None)
}

fn sizes(input: &Input, columns: Option<&[usize]>) -> Vec<usize> {
    batches(input, columns)
        .unwrap()
        .iter()
        .map(RecordBatch::num_rows)
        .collect()
}

fn feather(batch: &RecordBatch, compression: CompressionType) -> Vec<u8> {
    let options = IpcWriteOptions::default()
        .try_with_compression(Some(compression))
        .unwrap();
    let mut writer =
        FileWriter::try_new_with_options(Vec::new(), batch.schema_ref(), options).unwrap();
    writer.write(batch).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn row_groups_are_parts_that_threads_can_share() {
    let all = table(25_000);
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(10_000))
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), all.schema(), Some(properties)).unwrap();
    writer.write(&all).unwrap();
    let input = open(FileFormat::Parquet, &writer.into_inner().unwrap()).unwrap();
    assert_eq!(
        (input.parts(), input.rows(), input.part_rows(2)),
        (3, Some(25_000), Some(5_000))
    );
    assert_eq!(sizes(&input, Some(&[])), [8192, 1808, 8192, 1808, 5000]);
    assert_eq!(
        batches(&input, Some(&[1])).unwrap()[4],
        all.slice(20_000, 5_000).project(&[1]).unwrap()
    );
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(whole(&input).unwrap(), all));
        }
    });
    assert_fails(input.read(3, None), &["no part 3"]);
}

#[test]
fn both_arrow_formats_are_read_in_batches() {
    let all = table(10_000);
    for bytes in [
        write(FileFormat::Arrow, &all),
        feather(&all, CompressionType::LZ4_FRAME),
    ] {
        let input = open(FileFormat::Arrow, &bytes).unwrap();
        assert_eq!(whole(&input).unwrap(), all);
        assert_eq!(sizes(&input, Some(&[])), [8192, 1808]);
        assert_eq!(
            batches(&input, Some(&[1])).unwrap()[0],
            all.slice(0, 8192).project(&[1]).unwrap()
        );
    }
}

#[test]
fn damage_is_an_error_that_names_the_file() {
    let all = table(40);
    let files = [
        (FileFormat::Parquet, write(FileFormat::Parquet, &all)),
        (FileFormat::Arrow, write(FileFormat::Arrow, &all)),
        (FileFormat::Arrow, feather(&all, CompressionType::ZSTD)),
    ];
    for (format, bytes) in files {
        let read = |bytes: &[u8]| batches(&open(format, bytes)?, None);
        for length in [0, 3, bytes.len() / 2, bytes.len() - 1] {
            assert_fails(read(&bytes[..length]), &["standard input", "truncated"]);
        }
        // Neither format has checksums, so many changes just give other values.
        for (at, byte) in (0..bytes.len()).flat_map(|at| [(at, 0), (at, 0x7f), (at, 0xff)]) {
            let mut damaged = bytes.clone();
            damaged[at] = byte;
            if let Err(error) = read(&damaged) {
                assert!(error.to_string().starts_with("standard input: "), "{error}");
            }
        }
    }
}
