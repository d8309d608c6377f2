//! Batches are sized by their decoded bytes, whatever the file stores.

use std::io::Cursor;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, DictionaryArray, FixedSizeBinaryArray, Int32Array, Int64Array, ListArray,
    RecordBatch, StringArray,
};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::properties::WriterProperties;
use pennon_files::{FileFormat, Input, ReadOptions, stream};

use crate::support::*;

const MIB: usize = 1 << 20;
/// The limit, and the eighth by which a batch may miss it.
const MOST_BYTES: usize = 18 * MIB;
const FORMATS: [FileFormat; 4] = [
    FileFormat::Csv,
    FileFormat::JsonLines,
    FileFormat::Arrow,
    FileFormat::Parquet,
];

fn table(column: impl Array + 'static) -> RecordBatch {
    RecordBatch::try_from_iter([("value", Arc::new(column) as ArrayRef)]).unwrap()
}

/// Key 0 is a short string, and key 1 one of `length` bytes.
fn strings(
    keys: impl IntoIterator<Item = i32>,
    length: usize,
) -> DictionaryArray<arrow::datatypes::Int32Type> {
    let values = StringArray::from(vec!["short".to_owned(), "x".repeat(length)]);
    DictionaryArray::new(Int32Array::from_iter_values(keys), Arc::new(values))
}

fn read_batches(format: FileFormat, bytes: &[u8]) -> Vec<RecordBatch> {
    let input = Input::spool(bytes, &ReadOptions::default().format(format), None).unwrap();
    batches(&input, None).unwrap()
}

fn row_counts(batches: &[RecordBatch]) -> Vec<usize> {
    batches.iter().map(RecordBatch::num_rows).collect()
}

/// A file whose dictionaries are read as plain strings.
fn parquet(rows: &RecordBatch) -> Vec<u8> {
    let properties = WriterProperties::builder()
        .set_dictionary_page_size_limit(64 * MIB)
        .build();
    let options = ArrowWriterOptions::new()
        .with_properties(properties)
        .with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), rows.schema(), options).unwrap();
    writer.write(rows).unwrap();
    writer.into_inner().unwrap()
}

/// The same file as older writers make it, with no record of how long its strings are.
fn without_size_statistics(file: &[u8]) -> Vec<u8> {
    let metadata = ParquetMetaDataReader::new()
        .parse_and_finish(&bytes::Bytes::copy_from_slice(file))
        .unwrap();
    let mut builder = metadata.into_builder();
    let mut groups = builder.take_row_groups();
    for chunk in groups.iter_mut().flat_map(|group| group.columns_mut()) {
        *chunk = chunk
            .clone()
            .into_builder()
            .set_unencoded_byte_array_data_bytes(None)
            .build()
            .unwrap();
    }
    let mut file = file.to_vec();
    ParquetMetaDataWriter::new(&mut file, &builder.set_row_groups(groups).build())
        .finish()
        .unwrap();
    file
}

#[test]
fn long_strings_in_a_parquet_dictionary_are_decoded_a_few_at_a_time() {
    let length = MIB / 16;
    let equal = table(strings([1; 1100], length));
    let bunched = table(strings(
        (0..30_000).map(|row| i32::from((9000..10_100).contains(&row))),
        length,
    ));
    let items = strings([1; 1100], length);
    let item = Arc::new(Field::new_list_field(items.data_type().clone(), true));
    let nested = table(ListArray::new(
        item,
        OffsetBuffer::from_lengths([10; 110]),
        Arc::new(items),
        None,
    ));
    for rows in [equal, bunched, nested] {
        let file = parquet(&rows);
        for file in [without_size_statistics(&file), file] {
            let batches = read_batches(FileFormat::Parquet, &file);
            assert_eq!(row_counts(&batches).iter().sum::<usize>(), rows.num_rows());
            // This counts whole buffers, so a slice of a huge batch would not pass.
            assert!(
                batches
                    .iter()
                    .all(|batch| batch.get_array_memory_size() <= MOST_BYTES)
            );
        }
    }
}

#[test]
fn one_long_string_leaves_the_other_batches_full() {
    let rows = table(strings((0..20_000).map(|row| i32::from(row == 7)), MIB));
    let file = without_size_statistics(&parquet(&rows));
    assert_eq!(
        row_counts(&read_batches(FileFormat::Parquet, &file)),
        [8192, 8192, 3616]
    );
}

#[test]
fn an_arrow_dictionary_counts_as_its_values() {
    let file = write(FileFormat::Arrow, &table(strings([1; 40], MIB)));
    assert_eq!(
        row_counts(&read_batches(FileFormat::Arrow, &file)),
        [15, 15, 10]
    );
}

#[test]
fn a_row_over_the_limit_comes_alone() {
    let file = write(
        FileFormat::Arrow,
        &table(strings([0, 0, 1, 1, 0], 20 * MIB)),
    );
    assert_eq!(
        row_counts(&read_batches(FileFormat::Arrow, &file)),
        [2, 1, 1, 1]
    );
    let options = ReadOptions::default().format(FileFormat::Arrow);
    let streamed = stream(Cursor::new(file), &options, &schema([]), 100).unwrap();
    assert_eq!(
        streamed
            .map(|batch| batch.unwrap().num_rows())
            .collect::<Vec<_>>(),
        [2, 1, 1, 1]
    );
}

#[test]
fn fixed_widths_count_in_full() {
    let blobs = table(FixedSizeBinaryArray::new(
        1 << 20,
        vec![0u8; 40 * MIB].into(),
        None,
    ));
    for format in [FileFormat::Parquet, FileFormat::Arrow] {
        assert_eq!(
            row_counts(&read_batches(format, &write(format, &blobs))),
            [16, 16, 8],
            "{format}"
        );
    }
}

#[test]
fn many_columns_make_short_batches() {
    let nulls: ArrayRef = Arc::new(Int64Array::new_null(1100));
    let rows =
        RecordBatch::try_from_iter((0..2000).map(|index| (format!("c{index}"), nulls.clone())))
            .unwrap();
    for format in [FileFormat::Parquet, FileFormat::Arrow] {
        assert_eq!(
            row_counts(&read_batches(format, &write(format, &rows))),
            [1048, 52],
            "{format}"
        );
    }
}

#[test]
fn wide_rows_cut_a_stream_unless_its_batch_size_was_chosen() {
    let rows = table(StringArray::from(vec!["x".repeat(MIB / 4); 80]));
    let expected = schema([("value", DataType::Utf8)]);
    for format in FORMATS {
        let file = write(format, &rows);
        let streamed = |options: ReadOptions| {
            let batches = stream(
                Cursor::new(file.clone()),
                &options.format(format),
                &expected,
                100,
            )
            .unwrap();
            batches
                .map(|batch| batch.unwrap().num_rows())
                .collect::<Vec<_>>()
        };
        let counts = streamed(ReadOptions::default());
        assert_eq!(counts.iter().sum::<usize>(), 80);
        assert!(
            counts.iter().all(|rows| rows * MIB / 4 <= MOST_BYTES),
            "{format}: {counts:?}"
        );
        // The other formats may pause between batches, which depends on timing.
        if format == FileFormat::Parquet {
            assert_eq!(streamed(ReadOptions::default().batch_rows(75)), [75, 5]);
        }
    }
}

#[test]
fn wide_rows_cut_a_text_file_unless_its_batch_size_was_chosen() {
    let file = format!("{{\"value\":\"{}\"}}\n", "x".repeat(MIB)).repeat(20);
    let counts = |options| {
        row_counts(
            &batches(
                &Input::spool(file.as_bytes(), &options, None).unwrap(),
                None,
            )
            .unwrap(),
        )
    };
    assert_eq!(counts(json()), [16, 4]);
    assert_eq!(counts(json().batch_rows(19)), [19, 1]);
}
