//! Work that is several times larger than the memory limit gives the right rows, in small batches.

use std::sync::Arc;

use pennon::arrow::array::{Int64Array, RecordBatch, StringArray};
use pennon::{MergeOptions, Session, Source, Table, WriterOptions};

use crate::fixture::{Database, source};

const LIMIT: usize = 16 << 20;
const LONG_ROWS: i64 = 400;
const LONG_BYTES: usize = 100_000;
const NARROW_ROWS: usize = 400_000;

fn limited() -> Database {
    Database::with(Session::builder().threads(2).memory_limit(LIMIT))
}

/// Texts that compress to almost nothing, so that their stored size says nothing of their decoded
/// size.
fn long_rows(letter: &str) -> RecordBatch {
    let texts = (0..LONG_ROWS).map(|_| letter.repeat(LONG_BYTES));
    RecordBatch::try_from_iter([
        (
            "id",
            Arc::new(Int64Array::from_iter_values(0..LONG_ROWS)) as _,
        ),
        (
            "v",
            Arc::new(Int64Array::from_iter_values((0..LONG_ROWS).rev())) as _,
        ),
        ("text", Arc::new(StringArray::from_iter_values(texts)) as _),
    ])
    .unwrap()
}

fn with_long_rows() -> (Database, Table) {
    let database = limited();
    database.rows("CREATE TABLE t (id BIGINT PRIMARY KEY, v BIGINT, text VARCHAR)");
    let table = database.session.open(&database.path("t")).unwrap();
    table
        .merge(source(long_rows("a")), MergeOptions::default())
        .unwrap();
    (database, table)
}

fn with_narrow_rows() -> Database {
    let database = limited();
    database.rows("CREATE TABLE t (id BIGINT PRIMARY KEY, g BIGINT, s VARCHAR)");
    database.rows(&format!(
        "INSERT INTO t SELECT value, value % 2, 'a rather long name ' || lpad((value * 7 % {NARROW_ROWS})::VARCHAR, 6, '0')
         FROM range({NARROW_ROWS})"
    ));
    database
}

/// The rows in all, and in the longest batch.
fn batch_rows(database: &Database, sql: &str) -> (usize, usize) {
    let batches = database.session.sql(sql).unwrap().map(Result::unwrap);
    let rows: Vec<_> = batches.map(|batch| batch.num_rows()).collect();
    (rows.iter().sum(), *rows.iter().max().unwrap())
}

#[test]
fn scans_takes_and_sorts_cut_long_values_into_short_batches() {
    let (database, _) = with_long_rows();
    for off in [&[][..], &["fast_decode"]] {
        database.switch_off(off);
        for (sql, expected) in [
            ("SELECT * FROM t", 400),
            ("SELECT * FROM t WHERE v % 2 = 0", 200),
            ("SELECT * FROM t ORDER BY v LIMIT 300", 300),
            ("SELECT * FROM t ORDER BY v", 400),
        ] {
            let (rows, longest) = batch_rows(&database, sql);
            assert_eq!(rows, expected, "{sql}");
            assert!(
                longest * LONG_BYTES < LIMIT / 4,
                "{sql}: a batch of {longest} rows"
            );
        }
    }
}

#[test]
fn long_values_survive_a_partial_merge_an_upsert_and_a_compaction() {
    let (database, table) = with_long_rows();
    let summary =
        "SELECT count(*), sum(v), min(left(text, 1)), max(left(text, 1)), sum(length(text)) FROM t";

    let changes = database
        .session
        .sql("SELECT value AS id, 1 AS v FROM range(400)")
        .unwrap();
    table
        .merge(
            Source::batches(changes.into_reader()),
            MergeOptions::default(),
        )
        .unwrap();
    assert_eq!(database.rows(summary), ["400 400 a a 40000000"]);

    table.upsert(source(long_rows("b"))).unwrap();
    assert_eq!(database.rows(summary), ["400 79800 b b 40000000"]);
    table.compact().unwrap();
    assert_eq!(database.rows(summary), ["400 79800 b b 40000000"]);
}

#[test]
fn an_unflushed_tier_past_the_limit_is_read_flushed_and_compacted() {
    let database = with_narrow_rows();
    let table = database.session.open(&database.path("t")).unwrap();
    let writer = table
        .writer(WriterOptions::default().maintenance(false))
        .unwrap();
    for group in [5, 7] {
        let sql = format!(
            "SELECT value * 2 AS id, {group} AS g, repeat('x', 40) AS s FROM range({NARROW_ROWS})"
        );
        writer
            .upsert(Source::batches(
                database.session.sql(&sql).unwrap().into_reader(),
            ))
            .unwrap();
    }
    writer.close().unwrap();

    let check = || {
        let groups = database.rows("SELECT g, count(*), max(id) FROM t GROUP BY g ORDER BY g");
        assert_eq!(groups, ["1 200000 399999", "7 400000 799998"]);
    };
    check();
    table.flush().unwrap();
    check();
    table.compact().unwrap();
    check();
}

#[test]
fn queries_past_the_limit_spill() {
    let database = with_narrow_rows();
    database.rows("CREATE TEMPORARY TABLE kept AS SELECT * FROM t");
    for (sql, expected) in [
        (
            "SELECT count(*), max(s) FROM kept",
            "400000 a rather long name 399999",
        ),
        (
            "SELECT s FROM t ORDER BY s LIMIT 1 OFFSET 300000",
            "a rather long name 300000",
        ),
        (
            "SELECT count(DISTINCT id), count(DISTINCT s), count(*) FROM t GROUP BY g HAVING g = 1",
            "200000 200000 200000",
        ),
        (
            "SELECT max(s), min(total) FROM (SELECT s, sum(g) OVER () AS total FROM t)",
            "a rather long name 399999 200000",
        ),
        (
            "SELECT count(*) FROM (SELECT * FROM t WHERE id < 300000 UNION SELECT * FROM t WHERE id > 9)",
            "400000",
        ),
    ] {
        assert_eq!(database.rows(sql), [expected], "{sql}");
    }
}

#[test]
fn an_operator_that_cannot_spill_names_itself_and_the_limit_and_frees_its_memory() {
    let database = with_narrow_rows();
    let sql = "SELECT max(s), max(last) FROM (SELECT s, last_value(id) OVER () AS last FROM t)";
    let message = database.attempt(sql).unwrap_err().to_string();
    assert!(
        message.contains("window") && message.contains("16.0 MB"),
        "{message}"
    );
    assert_eq!(
        database.rows("SELECT s FROM t ORDER BY s LIMIT 1 OFFSET 399999"),
        ["a rather long name 399999"]
    );
}

#[test]
fn an_unnest_repeats_wide_columns_in_short_batches() {
    let database = limited();
    database.rows("CREATE TABLE t AS SELECT repeat('x', 1000) || value AS text, range(value, value + 50) AS l FROM range(500)");
    for from in [
        "t, unnest(l) u (item)",
        "t, unnest(l) WITH ORDINALITY u (item)",
    ] {
        let (all, longest) = batch_rows(&database, &format!("SELECT text, u.* FROM {from}"));
        assert_eq!(all, 25_000);
        assert!(longest <= 300, "{longest} rows in a batch from {from}");
    }
}
