//! Reading several files as one table.

use std::io::ErrorKind;

use pennon_files::{Error, FileFormat, Input, ReadOptions, Result, expand};
use tempfile::TempDir;

use crate::support::*;

fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    folder
}

fn open(folder: &TempDir, pattern: &str) -> Result<Input> {
    Input::open(
        &expand(&format!("{}/{pattern}", folder.path().display()))?,
        &ReadOptions::default(),
        None,
    )
}

#[test]
fn columns_are_matched_by_name_and_widened() {
    let parquet = write(
        FileFormat::Parquet,
        &read("late,n\ntrue,4\n", &csv()).unwrap(),
    );
    let files = folder(&[
        ("1.CSV", b"n,code,day\n1,1.50,\n"),
        ("2.tsv", b"Code\tn\tday\nx\t2.5\t2024-01-31\n"),
        ("3.ndjson", b"{\"n\":3}"),
        ("4.pq", &parquet),
        ("5.csv", b""),
    ]);
    let input = open(&files, "*").unwrap();
    let columns = [
        "n Float64: 1.0|2.5|3.0|4.0",
        "code Utf8: 1.50|x|NULL|NULL",
        "day Date32: NULL|2024-01-31|NULL|NULL",
        "late Boolean: NULL|NULL|NULL|true",
    ];
    assert_eq!(show(whole(&input)), columns);
    assert_eq!(
        show(input.read(1, Some(&[0, 1])).unwrap().next().unwrap()),
        ["n Float64: 2.5", "code Utf8: x"]
    );
    let counts: Vec<_> = batches(&input, Some(&[]))
        .unwrap()
        .iter()
        .map(|batch| batch.num_rows())
        .collect();
    assert_eq!(counts, [1; 4]);
}

#[test]
fn columns_that_cannot_be_joined_name_the_file() {
    let files = folder(&[
        ("a.csv", b"n\n9007199254740993\n"),
        ("b.csv", b"n\n0.5\n"),
        ("c.json", b"{\"n\":[1]}"),
    ]);
    assert_fails(
        whole(&open(&files, "*.csv").unwrap()),
        &["a.csv", "\"n\"", "rounded"],
    );
    assert_fails(open(&files, "*"), &["c.json", "\"n\""]);
}

#[test]
fn paths_and_patterns() {
    let files = folder(&[
        ("a[1].csv", b"x\n1\n"),
        ("a1.csv", b"x\n2\n"),
        ("a.dat", b""),
    ]);
    assert_eq!(
        show(whole(&open(&files, "a[1].csv").unwrap())),
        ["x Int64: 1"]
    );
    assert_fails(open(&files, "a.dat"), &["a.dat", "--input-format"]);
    assert_fails(open(&files, "."), &["folder"]);
    for pattern in ["*.parquet", "[.csv"] {
        let Err(Error::Io { path, source }) = open(&files, pattern) else {
            panic!("{pattern} matched")
        };
        assert!(path.ends_with(pattern));
        assert_eq!(source.kind(), ErrorKind::NotFound);
    }
}
