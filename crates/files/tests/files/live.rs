//! Reading a pipe while its writer is still at work.

use std::io::{Cursor, Write, pipe};

use arrow::datatypes::{DataType, Schema};
use pennon_files::{FileFormat, Output, ReadOptions, stream};

use crate::support::*;

fn table() -> Schema {
    schema([("id", DataType::Int32), ("name", DataType::Utf8)])
}

#[test]
fn complete_rows_are_yielded_while_the_writer_pauses() {
    let cases = [
        (
            csv(),
            ["ID,name\r\n1,007\r", "\n2,b\r\n3,\"c\n", "d\"\r\nx,e\r\n"],
            "line 6",
        ),
        (
            json(),
            [
                "{\"ID\":1,\"name\":\"007\"}\n",
                "{\"id\":2,\"name\":\"b\"}\n{\"id\":3",
                "}\n{\"k\":1}\n",
            ],
            "line 4",
        ),
    ];
    for (options, [first, second, third], line) in cases {
        let (reader, mut writer) = pipe().unwrap();
        writer.write_all(first.as_bytes()).unwrap();
        let mut batches = stream(reader, &options, &table(), 100).unwrap();
        assert_eq!(
            show(batches.next().unwrap()),
            ["id Int32: 1", "name Utf8: 007"]
        );
        writer.write_all(second.as_bytes()).unwrap();
        assert_eq!(
            show(batches.next().unwrap()),
            ["id Int32: 2", "name Utf8: b"]
        );
        writer.write_all(third.as_bytes()).unwrap();
        assert_fails(batches.next().unwrap(), &[line]);
        assert!(batches.next().is_none());
    }
}

#[test]
fn an_arrow_batch_is_yielded_while_the_writer_pauses() {
    let rows = read("id\n1\n2\n", &csv()).unwrap();
    let (reader, writer) = pipe().unwrap();
    let mut output = Output::new(FileFormat::Arrow, writer, rows.schema()).unwrap();
    output.write(&rows).unwrap();
    let mut batches = stream(
        reader,
        &ReadOptions::default().format(FileFormat::Arrow),
        &table(),
        100,
    )
    .unwrap();
    assert_eq!(batches.next().unwrap().unwrap(), rows);
    output.finish().unwrap();
    assert!(batches.next().is_none());
}

#[test]
fn input_that_is_ready_comes_in_full_batches() {
    let rows = read(format!("id\n{}", "1\n".repeat(250)), &csv()).unwrap();
    for format in [
        FileFormat::Csv,
        FileFormat::JsonLines,
        FileFormat::Arrow,
        FileFormat::Parquet,
    ] {
        let batches = stream(
            Cursor::new(write(format, &rows)),
            &ReadOptions::default().format(format),
            &table(),
            100,
        );
        let sizes: Vec<_> = batches
            .unwrap()
            .map(|batch| batch.unwrap().num_rows())
            .collect();
        assert_eq!(sizes, [100, 100, 50], "{format}");
    }
}

#[test]
fn batches_before_a_bad_row_are_kept() {
    let mut batches = stream(&b"id\n1\n2\n3\n4,4\n"[..], &csv(), &table(), 2).unwrap();
    assert_eq!(show(batches.next().unwrap()), ["id Int32: 1|2"]);
    assert_fails(batches.next().unwrap(), &["line 5"]);
}

#[test]
fn an_empty_pipe_has_no_batches() {
    for options in [csv(), json()] {
        assert_eq!(
            stream(std::io::empty(), &options, &table(), 2)
                .unwrap()
                .count(),
            0
        );
    }
}
