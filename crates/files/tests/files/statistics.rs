//! A part's statistics are given only where they are surely right.

use std::path::Path;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::Int8Type;
use parquet::arrow::ArrowWriter;
use parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::properties::WriterProperties;
use parquet::file::statistics::Statistics;
use pennon_files::{FileFormat, Input, ReadOptions};

use crate::support::*;

/// A file of one column, with two rows in each row group.
fn parquet(name: &str, column: impl Array + 'static, created_by: &str) -> Vec<u8> {
    let rows = RecordBatch::try_from_iter([(name, Arc::new(column) as ArrayRef)]).unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(2))
        .set_statistics_truncate_length(Some(4))
        .set_created_by(created_by.to_owned());
    let mut writer =
        ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build())).unwrap();
    writer.write(&rows).unwrap();
    writer.into_inner().unwrap()
}

fn with_statistics(file: &[u8], statistics: Statistics) -> Vec<u8> {
    let metadata = ParquetMetaDataReader::new()
        .parse_and_finish(&bytes::Bytes::copy_from_slice(file))
        .unwrap();
    let mut builder = metadata.into_builder();
    let mut groups = builder.take_row_groups();
    let chunk = &mut groups[0].columns_mut()[0];
    *chunk = chunk
        .clone()
        .into_builder()
        .set_statistics(statistics)
        .build()
        .unwrap();
    let mut file = file.to_vec();
    ParquetMetaDataWriter::new(&mut file, &builder.set_row_groups(groups).build())
        .finish()
        .unwrap();
    file
}

/// The minimums, maximums and NULL counts of the parts.
fn shown(input: &Input, column: usize) -> String {
    let statistics = input.statistics(column).unwrap();
    let columns = [
        statistics.mins,
        statistics.maxes,
        Arc::new(statistics.null_counts),
    ];
    let columns = show(Ok(RecordBatch::try_from_iter(
        columns.map(|column| ("", column)),
    )
    .unwrap()));
    columns
        .iter()
        .map(|column| column.rsplit_once(": ").unwrap().1)
        .collect::<Vec<_>>()
        .join("; ")
}

fn of_file(file: &[u8]) -> String {
    shown(
        &Input::spool(
            file,
            &ReadOptions::default().format(FileFormat::Parquet),
            None,
        )
        .unwrap(),
        0,
    )
}

fn of_column(column: impl Array + 'static) -> String {
    of_file(&parquet("x", column, "a writer"))
}

fn open(folder: &Path, files: &[(&str, Vec<u8>)]) -> Input {
    let mut paths = Vec::new();
    for (name, bytes) in files {
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        paths.push(path);
    }
    Input::open(&paths, &ReadOptions::default(), None).unwrap()
}

#[test]
fn bounds_follow_the_order_of_the_type() {
    assert_eq!(
        of_column(Int32Array::from(vec![Some(3), Some(-1), None, None])),
        "-1|NULL; 3|NULL; 0|2"
    );
    assert_eq!(
        of_column(UInt32Array::from(vec![u32::MAX, 1])),
        "1; 4294967295; 0"
    );
    assert_eq!(of_column(StringArray::from(vec!["é", "a"])), "a; é; 0");
    assert_eq!(
        of_column(StringArray::from(vec!["aaaaaa", "bbbbbb"])),
        "aaaa; bbbc; 0"
    );
    assert_eq!(
        of_column(DictionaryArray::<Int8Type>::from_iter(["b", "a"])),
        "a; b; 0"
    );
    assert_eq!(
        of_column(Float64Array::from(vec![1.0, f64::NAN])),
        "NULL; NULL; 0"
    );
}

#[test]
fn what_a_writer_may_have_got_wrong_is_unknown() {
    let strings = parquet("x", StringArray::from(vec!["é", "a"]), "a writer");
    let signed_bytes = Statistics::byte_array(Some("é".into()), Some("a".into()), None, None, true);
    let decimals = Decimal128Array::from(vec![-1, 1])
        .with_precision_and_scale(30, 0)
        .unwrap();
    let decimals = parquet("x", decimals, "a writer");
    let short = |byte| Some(parquet::data_type::ByteArray::from(vec![byte]).into());
    let shortened = Statistics::fixed_len_byte_array(short(0), short(1), None, None, false);
    assert_eq!(
        of_file(&with_statistics(&decimals, shortened)),
        "NULL; NULL; NULL"
    );
    assert_eq!(
        of_file(&with_statistics(&strings, signed_bytes)),
        "NULL; NULL; NULL"
    );

    let by = |writer| of_file(&parquet("x", Int32Array::from(vec![1, 2]), writer));
    assert_eq!(by("parquet-cpp version 1.5.1-SNAPSHOT"), "NULL; NULL; NULL");
    assert_eq!(by("parquet-cpp-arrow version 5.0.0"), "NULL; NULL; NULL");
    assert_eq!(by("parquet-cpp-arrow version 21.0.0"), "1; 2; 0");
}

#[test]
fn files_of_other_types_folders_and_missing_columns() {
    let folder = tempfile::tempdir().unwrap();
    let numbers = (
        "k=1/a.parquet",
        parquet("x", Int8Array::from(vec![9, 10, 11]), ""),
    );
    let wider = (
        "k=2/b.parquet",
        parquet("X", Int64Array::from(vec![500]), ""),
    );
    let lacking = ("c.parquet", parquet("y", Int8Array::from(vec![1, 2]), ""));
    let text = ("k=3/d.csv", b"x\n7\n".to_vec());
    let input = open(folder.path(), &[numbers.clone(), wider, lacking, text]);
    assert_eq!(
        shown(&input, 0),
        "9|11|500|NULL|NULL; 10|11|500|NULL|NULL; 0|0|0|2|NULL"
    );
    assert_eq!(shown(&input, 2), "1|1|2|NULL|3; 1|1|2|NULL|3; 0|0|0|2|0");

    // As text, 10 comes before 9.
    let words = ("e.parquet", parquet("x", StringArray::from(vec!["w"]), ""));
    assert_eq!(
        shown(&open(folder.path(), &[numbers, words]), 0),
        "NULL|NULL|w; NULL|NULL|w; 0|0|0"
    );
}
