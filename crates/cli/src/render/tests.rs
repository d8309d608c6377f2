//! Tables as a terminal shows them.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, FixedSizeListArray, Int64Array, StringArray, StructArray,
};
use arrow::datatypes::Float32Type;
use unicode_width::UnicodeWidthStr;

use super::text::shorten;
use super::*;

fn numbers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn texts<const N: usize>(values: [&str; N]) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

fn batch<const N: usize>(columns: [(&str, ArrayRef); N]) -> RecordBatch {
    RecordBatch::try_from_iter(columns).unwrap()
}

fn shown_in_batches(
    batch: &RecordBatch,
    batch_rows: usize,
    terminal_width: Option<usize>,
) -> String {
    let starts = (0..batch.num_rows()).step_by(batch_rows);
    let batches =
        starts.map(|start| Ok(batch.slice(start, batch_rows.min(batch.num_rows() - start))));
    let mut out = Vec::new();
    table(&mut out, &batch.schema(), batches, terminal_width).unwrap();
    String::from_utf8(out).unwrap()
}

fn shown(batch: &RecordBatch, terminal_width: Option<usize>) -> String {
    shown_in_batches(batch, 8192, terminal_width)
}

fn first_cells(table: &str) -> Vec<&str> {
    table
        .lines()
        .filter_map(|line| line.split('│').nth(1))
        .skip(1)
        .map(str::trim)
        .collect()
}

#[test]
fn numbers_align_right_and_text_by_its_width() {
    let counts = Arc::new(Int64Array::from(vec![Some(7), None, Some(12345)]));
    let result = batch([("n", counts), ("city", texts(["東京", "Zürich", ""]))]);
    let expected = "\
┌───────┬────────┐
│     n │ city   │
├───────┼────────┤
│     7 │ 東京   │
│  NULL │ Zürich │
│ 12345 │        │
└───────┴────────┘
";
    assert_eq!(shown(&result, None), expected);
    assert_eq!(shown(&result, Some(80)), format!("{expected}3 rows\n"));
}

#[test]
fn an_empty_result_keeps_its_header() {
    assert_eq!(
        shown(&batch([("n", numbers([]))]), Some(80)),
        "┌───┐\n│ n │\n├───┤\n└───┘\n0 rows\n"
    );
}

#[test]
fn control_characters_are_spelled_out() {
    let result = batch([("a\tb", texts(["x\ny\u{1b}[2J\u{202e}"]))]);
    for table in [shown(&result, None), shown(&result, Some(80))] {
        assert!(table.contains(r"a\tb"));
        assert_eq!(first_cells(&table), [r"x\ny\u{1b}[2J\u{202e}"]);
    }
}

#[test]
fn a_terminal_shows_both_ends_however_the_rows_are_batched() {
    let result = batch([("n", numbers(0..1000))]);
    let ends = |range: std::ops::Range<i32>| range.map(|n| n.to_string());
    let expected: Vec<_> = ends(0..20)
        .chain(["…".into()])
        .chain(ends(980..1000))
        .collect();
    for batch_rows in [1, 7, 20, 33, 999, 1000] {
        let table = shown_in_batches(&result, batch_rows, Some(80));
        assert_eq!(first_cells(&table), expected);
        assert!(table.ends_with("1,000 rows (40 shown)\n"));
    }
    assert_eq!(
        first_cells(&shown(&result.slice(0, 40), Some(80))),
        ends(0..40).collect::<Vec<_>>()
    );
}

#[test]
fn a_table_fits_any_terminal_and_cuts_text_before_numbers() {
    let long = "長い❤️ text ".repeat(40);
    let result = batch([
        ("text", texts([&long])),
        ("n", numbers([i64::MAX])),
        ("more", texts([&long])),
    ]);
    for width in 5..200 {
        let table = shown(&result, Some(width));
        let frame: Vec<_> = table.lines().take(5).map(|line| line.width()).collect();
        assert!(
            frame.iter().all(|&line| line == frame[0] && line <= width),
            "{table}"
        );
        assert_eq!(
            table.contains("922"),
            table.contains("9223372036854775807"),
            "{table}"
        );
    }
    assert!(shown(&result, Some(40)).ends_with("1 row, 3 columns (2 shown)\n"));
    assert_eq!(shorten("東京都", 4), "東…");
}

#[test]
fn a_pipe_gets_every_row_and_all_of_its_text() {
    let rows = 200_000;
    let table = shown(&batch([("n", numbers(0..rows))]), None);
    assert!(
        first_cells(&table)
            .iter()
            .map(|cell| cell.parse::<i64>().unwrap())
            .eq(0..rows)
    );

    let long = "x".repeat(100_000);
    let table = shown(&batch([("text", texts([&long, "short"]))]), None);
    assert_eq!(first_cells(&table), [&long, "short"]);
    assert!(
        table.len() < 2 * long.len(),
        "one long cell must not pad the others"
    );
}

#[test]
fn vectors_and_blobs_are_shortened_at_any_depth() {
    let vectors = |size: i32| -> ArrayRef {
        let rows = [Some((0..size).map(|n| Some(n as f32))), None];
        Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(rows, size))
    };
    let blobs: ArrayRef = Arc::new(BinaryArray::from_iter_values([&[0xab; 2048][..], &[0, 1]]));
    let nested = Arc::new(StructArray::from(batch([("v", vectors(768))])));
    let cases: [(ArrayRef, _); 4] = [
        (vectors(2), ["[0.0, 1.0]", "NULL"]),
        (vectors(768), ["[0.0, 1.0, 2.0, … 768 values]", "NULL"]),
        (blobs, ["0xabababababababab… (2.00 KiB)", "0x0001"]),
        (nested, ["{v: [0.0, 1.0, 2.0, … 768 values]}", "{v: NULL}"]),
    ];
    for (column, expected) in cases {
        assert_eq!(first_cells(&shown(&batch([("c", column)]), None)), expected);
    }
}

#[test]
fn a_plan_is_printed_whole_as_plain_lines() {
    let result = batch([
        ("plan_type", texts(["physical_plan"])),
        ("plan", texts(["SortExec: by a\n  Scan: t\n"])),
    ]);
    assert_eq!(
        shown(&result, Some(10)),
        "physical_plan:\nSortExec: by a\n  Scan: t\n"
    );
}

#[test]
fn markdown_shows_text_as_text() {
    let result = batch([
        ("row_id", numbers([1, 2])),
        ("a|b", texts(["<b>&\r\nx\\|", "_a_ *b* [c](d)\u{7}"])),
    ]);
    let mut out = Vec::new();
    markdown(&mut out, &result.schema(), [Ok(result.clone())].into_iter()).unwrap();
    let expected = r"| row_id | a\|b |
| ---: | --- |
| 1 | &lt;b&gt;&amp;<br>x\\\| |
| 2 | \_a\_ \*b\* \[c\](d)\u{7} |
";
    assert_eq!(String::from_utf8(out).unwrap(), expected);
}
