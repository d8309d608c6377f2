//! Writing each format, and reading it back.

use std::io::ErrorKind;
use std::sync::Arc;

use arrow::array::*;
use arrow::compute::cast;
use arrow::datatypes::DataType::*;
use arrow::datatypes::{Field, Int8Type, Int32Type, IntervalUnit, TimeUnit, UnionFields};
use pennon_files::{Error, FileFormat, Output, ReadOptions};

use crate::support::*;

const FORMATS: [FileFormat; 4] = [
    FileFormat::Csv,
    FileFormat::JsonLines,
    FileFormat::Arrow,
    FileFormat::Parquet,
];

/// A batch of `values` beside a column that is never NULL.
fn beside_ids(values: ArrayRef) -> RecordBatch {
    let ids = Arc::new(Int64Array::from_iter_values(0..values.len() as i64));
    RecordBatch::try_from_iter_with_nullable([("id", ids as ArrayRef, true), ("v", values, true)])
        .unwrap()
}

fn text(format: FileFormat, batch: &RecordBatch) -> String {
    String::from_utf8(write(format, batch)).unwrap()
}

fn every_type() -> Vec<ArrayRef> {
    let texts = ["", " padded ", "a,\"b\"\r\n\\", "NULL", "é;\t\u{1}"].map(Some);
    let texts = StringArray::from_iter(texts.into_iter().chain([None]));
    let integers = Int32Array::from(vec![Some(0), None, Some(100)]);
    let floats = Float64Array::from(vec![
        0.1,
        -1e300,
        f64::NAN,
        f64::INFINITY,
        f64::NEG_INFINITY,
    ]);
    let longs = Int64Array::from(vec![Some(0), None, Some(-1_500), Some(1_700_000_000_123)]);
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>([
        Some([Some(1), None]),
        None,
        Some([Some(2); 2]),
    ]);
    let item = Arc::new(Field::new_list_field(Int32, true));
    let zoned = Timestamp(TimeUnit::Millisecond, Some("Europe/Paris".into()));
    let casts: [(&dyn Array, Vec<_>); 7] = [
        (
            &texts,
            vec![Utf8, LargeUtf8, Utf8View, Binary, LargeBinary, BinaryView],
        ),
        (&texts, vec![Dictionary(Box::new(Int8), Box::new(Utf8))]),
        (
            &integers,
            vec![
                Boolean,
                Int8,
                UInt64,
                Date32,
                Time32(TimeUnit::Second),
                Interval(IntervalUnit::YearMonth),
            ],
        ),
        (
            &integers,
            vec![
                Decimal32(9, 2),
                Decimal64(18, 0),
                Decimal128(38, 30),
                Decimal256(70, 50),
            ],
        ),
        (&floats, vec![Float16, Float32, Float64]),
        (
            &longs,
            vec![
                zoned,
                Timestamp(TimeUnit::Nanosecond, None),
                Duration(TimeUnit::Millisecond),
            ],
        ),
        (
            &lists,
            vec![
                List(item.clone()),
                LargeList(item.clone()),
                ListView(item.clone()),
                FixedSizeList(item, 2),
            ],
        ),
    ];
    let casts = casts
        .iter()
        .flat_map(|(array, types)| types.iter().map(|to| cast(*array, to).unwrap()));
    let mut arrays: Vec<ArrayRef> = casts.collect();

    let mut map = MapBuilder::new(None, Int32Builder::new(), StringBuilder::new());
    map.keys().append_value(7);
    map.values().append_value("seven");
    map.append(true).unwrap();
    map.append(false).unwrap();
    arrays.push(Arc::new(map.finish()));
    arrays.push(Arc::new(StructArray::from(beside_ids(Arc::new(texts)))));
    arrays.push(Arc::new(RunArray::<Int32Type>::from_iter([
        Some("a"),
        Some("a"),
        None,
    ])));
    arrays.push(Arc::new(FixedSizeBinaryArray::from(vec![&[0, 255]])));
    arrays
}

#[test]
fn text_formats_carry_every_type() {
    for batch in every_type().into_iter().map(beside_ids) {
        for line in text(FileFormat::JsonLines, &batch).lines() {
            serde_json::from_str::<serde_json::Value>(line).unwrap();
        }
        for batch in [batch.slice(1, batch.num_rows() - 1), batch] {
            for (format, options) in [(FileFormat::Csv, csv()), (FileFormat::JsonLines, json())] {
                let read_back = read_as(write(format, &batch), &options, batch.schema_ref());
                // Dictionaries are read with 32-bit keys.
                let expected = show(Ok(batch.clone()))
                    .join("\n")
                    .replace("Dictionary(Int8", "Dictionary(Int32");
                assert_eq!(show(read_back).join("\n"), expected, "{format}");
            }
        }
    }
}

#[test]
fn exact_text() {
    let fields = UnionFields::try_new(
        [3, 5],
        [
            Field::new("f", Float64, true),
            Field::new("b", Binary, true),
        ],
    )
    .unwrap();
    let floats = Float64Array::from(vec![Some(f64::NAN), None]);
    let children: Vec<ArrayRef> = vec![
        Arc::new(floats),
        Arc::new(BinaryArray::from_vec(vec![b"\x01\xff", b""])),
    ];
    let union = UnionArray::try_new(
        fields,
        vec![3, 3, 5, 5].into(),
        Some(vec![0, 1, 0, 1].into()),
        children,
    );
    let batch = beside_ids(Arc::new(union.unwrap()));
    assert_eq!(
        text(FileFormat::Csv, &batch),
        "id,v\n0,NaN\n1,\n2,01ff\n3,\"\"\n"
    );
    assert_eq!(
        text(FileFormat::JsonLines, &batch.slice(0, 2)),
        "{\"id\":0,\"v\":\"NaN\"}\n{\"id\":1,\"v\":null}\n"
    );
    assert_eq!(text(FileFormat::Csv, &batch.slice(0, 0)), "id,v\n");
}

#[test]
fn repeated_names_lose_no_column() {
    let batch = read("a,b\n1,2\n", &csv()).unwrap();
    let batch = RecordBatch::try_new(
        Arc::new(schema([("a", Int64), ("a", Int64)])),
        batch.columns().into(),
    )
    .unwrap();
    for format in FORMATS {
        let second = if format == FileFormat::Arrow {
            "a Int64: 2"
        } else {
            "a_2 Int64: 2"
        };
        assert_eq!(
            show(read(
                write(format, &batch),
                &ReadOptions::default().format(format)
            )),
            ["a Int64: 1", second]
        );
    }
}

#[test]
fn an_arrow_file_takes_dictionaries_that_change() {
    let batches =
        ["a", "b"].map(|word| beside_ids(Arc::new(DictionaryArray::<Int8Type>::from_iter([word]))));
    let mut bytes = Vec::new();
    let mut output = Output::arrow_file(&mut bytes, batches[0].schema()).unwrap();
    batches
        .iter()
        .for_each(|batch| output.write(batch).unwrap());
    output.finish().unwrap();
    assert!(bytes.starts_with(b"ARROW1"));
    assert_eq!(
        show(read(
            bytes,
            &ReadOptions::default().format(FileFormat::Arrow)
        ))[1],
        "v Utf8: a|b"
    );
}

#[test]
fn a_closed_pipe_is_an_io_error() {
    for (format, rows) in FORMATS
        .into_iter()
        .flat_map(|format| [(format, 1), (format, 20_000)])
    {
        let batch = beside_ids(new_null_array(&Utf8, rows));
        let (_, writer) = std::io::pipe().unwrap();
        let outcome = Output::new(format, writer, batch.schema()).and_then(|mut output| {
            output.write(&batch)?;
            output.finish()
        });
        let is_broken = matches!(&outcome, Err(Error::Io { source, .. }) if source.kind() == ErrorKind::BrokenPipe);
        assert!(is_broken, "{format}: {outcome:?}");
    }
}
