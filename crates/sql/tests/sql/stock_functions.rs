//! For each function that is corrected or replaced, a case that stock DataFusion gets wrong.
//!
//! When a case fails because DataFusion now has it right, its correction can go.

use datafusion::prelude::SessionContext;

use crate::fixture::Database;

/// Checks lines of the form `query => rows` as `Database::check` does, and that DataFusion alone
/// fails each.
#[track_caller]
fn check(setup: &[&str], cases: &str) {
    let ours = Database::new(&setup.join(";"));
    ours.check(cases);
    let stock = SessionContext::new();
    for statement in setup {
        ours.stock_answer(&stock, statement).unwrap();
    }
    let mut fixed = Vec::new();
    for case in cases.lines().map(str::trim) {
        let (sql, right) = case.rsplit_once(" => ").unwrap();
        let is_right = match (ours.stock_answer(&stock, sql), right.starts_with("error: ")) {
            (Ok(rows), false) => rows == right,
            (Err(error), true) => !error.contains("panicked"),
            _ => false,
        };
        fixed.extend(is_right.then_some(case));
    }
    assert!(
        fixed.is_empty(),
        "DataFusion now gets these right: {fixed:#?}"
    );
}

#[test]
fn arithmetic() {
    check(
        &["CREATE TABLE t (n BIGINT, f DOUBLE, nothing DOUBLE) AS VALUES (9223372036854775807, -2, NULL)"],
        "SELECT n + 1 FROM t => error: overflow
        SELECT -2 - n FROM t => error: overflow
        SELECT n * 2 FROM t => error: overflow
        SELECT f * 0 = 0 FROM t => true
        SELECT '99999999999999999999999999999999999999'::DECIMAL(38, 0) + n FROM t => error: overflow
        SELECT -(NULL::DECIMAL(5, 2)) => NULL
        SELECT round(f, 400) FROM t => -2.0
        SELECT trunc(f, -400) FROM t => 0.0
        SELECT trunc('4.35'::DECIMAL(3, 2), 2) => 4.35
        SELECT trunc(16777217, 0) => 16777217.0
        SELECT ceil(9.5::DECIMAL(2, 1)) => 10.0
        SELECT floor('-9.5'::DECIMAL(2, 1)) => -10.0
        SELECT round(asinh(1.7e308)) => 710.0
        SELECT round(acosh(1.7e308)) => 710.0
        SELECT atan2(1, 0) => 1.5707963267948966
        SELECT nanvl(16777217, 0) => 16777217.0
        SELECT CASE WHEN d <> 0 THEN 1 / d > 0 ELSE false END FROM (VALUES (1), (0)) v(d) ORDER BY d => false | true
        SELECT power(nothing, 0) FROM t => NULL
        SELECT power(2, log(2, f)) FROM t => NaN
        SELECT log(nothing, 1) FROM t => NULL
        SELECT log(nothing, nothing) FROM t => NULL",
    );
}

#[test]
fn casts() {
    check(
        &[
            "CREATE TABLE t (padded TEXT, n BIGINT, f DOUBLE) AS VALUES (' 12 ', 1000, 1.7)",
            "CREATE TABLE u AS SELECT TIMESTAMP '2025-05-05 09:00:00.0007' AS ts, 1.5::DECIMAL(2, 1) AS d",
        ],
        "SELECT TRY_CAST(padded AS INT), TRY_CAST(' 12 ' AS INT), padded::DOUBLE FROM t => 12 12 12.0
        SELECT TRY_CAST('' AS DECIMAL(5, 2)) => NULL
        SELECT '1.25e-1'::DECIMAL(5, 3), '-12e2'::DECIMAL(5, 0), '1_000'::INT => 0.125 -1200 1000
        SELECT TIMESTAMP '2024-2-9 13:05' => 2024-02-09T13:05:00
        SELECT TRY_CAST(n AS TINYINT) > 5::TINYINT FROM t => NULL
        SELECT f::INT FROM t => 2
        SELECT [f]::INT[] FROM t => [2]
        SELECT cast_to_type(f, n) FROM t => 2
        SELECT (f * 1e300)::FLOAT FROM t => error: overflow
        SELECT ts::TIMESTAMP(3) = '2025-05-05 09:00:00'::TIMESTAMP(3) FROM u => true
        SELECT TIMESTAMP '1969-12-31 23:59:59.5'::TIMESTAMP(0) => 1969-12-31T23:59:59
        SELECT arrow_cast(d, 'Int64') = 1 FROM u => true
        SELECT arrow_try_cast(n, 'Int8') > 5::TINYINT FROM t => NULL",
    );
}

#[test]
fn times() {
    check(
        &["CREATE TABLE t AS SELECT TIMESTAMP '2024-01-02 03:04:05' AS ts"],
        "SELECT (TIMESTAMPTZ '2024-01-01 03:00:00+00' AT TIME ZONE 'America/New_York')::TIMESTAMP => 2023-12-31T22:00:00
        SELECT TIMESTAMP '2024-03-10 02:30:00' AT TIME ZONE 'America/New_York' => 2024-03-10T03:30:00-04:00
        SELECT TIMESTAMP '2024-11-03 01:30:00' AT TIME ZONE 'America/New_York' => 2024-11-03T01:30:00-05:00
        SELECT extract(minute FROM ts - TIMESTAMP '2024-01-01') FROM t => 4
        SELECT extract(epoch FROM INTERVAL '1 year') => 31557600.0
        SELECT extract(year FROM ts) < 9999 FROM t => true
        SELECT date_trunc('month', DATE '9999-12-31') => 9999-12-01T00:00:00
        SELECT date_bin(INTERVAL '1 month', TIMESTAMP '1969-12-31 23:59:59.5') => 1969-12-01T00:00:00
        SELECT date_bin(INTERVAL '1 hour', '9999-12-31 23:59:59'::TIMESTAMP(6)) => 9999-12-31T23:00:00
        SELECT TIME '23:00:00' + INTERVAL '2 hours' => 01:00:00
        SELECT to_timestamp(NULL::TEXT, '%Y') => NULL
        SELECT to_date(NULL::TEXT, '%Y') => NULL
        SELECT to_unixtime(NULL::TEXT, '%Y') => NULL
        SELECT to_time(arrow_cast('13:05:00', 'Dictionary(Int8, Utf8)')) => 13:05:00
        SELECT extract(hour FROM ts - TIMESTAMP '2024-01-01' + INTERVAL '1 hour') FROM t => 4
        SELECT least(INTERVAL '1 day', INTERVAL '49 hours') => 1 days
        SELECT min(i) FROM (VALUES (INTERVAL '1 day'), (INTERVAL '49 hours')) v(i) => 1 days
        SELECT INTERVAL '1 day' = INTERVAL '24 hours' => true",
    );
    check(
        &[
            "SET datafusion.execution.time_zone = 'Asia/Tokyo'",
            "CREATE TABLE t AS SELECT TIMESTAMP '2024-01-01 09:00:00' AS clock, '2024-01-02' AS day,
                arrow_cast(1704067200, 'Timestamp(Second, Some(\"America/New_York\"))') AS instant",
        ],
        "SELECT clock = TIMESTAMPTZ '2024-01-01 00:00:00+00:00' FROM t => true
        SELECT instant::TIMESTAMP FROM t => 2024-01-01T09:00:00
        SELECT instant::DATE FROM t => 2024-01-01
        SELECT extract(hour FROM instant) FROM t => 9
        SELECT to_char(instant, '%H') FROM t => 09
        SELECT to_timestamp(day) FROM t => 2024-01-02T00:00:00+09:00
        SELECT to_timestamp(0), to_timestamp_millis(0) => 1970-01-01T09:00:00+09:00 1970-01-01T09:00:00+09:00",
    );
    check(
        &["SET datafusion.execution.time_zone = 'America/New_York'"],
        "SELECT TIMESTAMPTZ '2024-03-09 02:30:00' + INTERVAL '1 day' => 2024-03-10T03:30:00-04:00
        SELECT TIMESTAMPTZ '2024-11-04 01:30:00' - INTERVAL '1 day 1 minute' => 2024-11-03T01:29:00-05:00",
    );
}

#[test]
fn text() {
    check(
        &["CREATE TABLE t (s TEXT, nothing TEXT) AS VALUES ('price 5', NULL)"],
        r"SELECT regexp_replace(s, '(\d)', '$\1') FROM t => price $5
        SELECT repeat(s, 9223372036854775807) FROM t => error: at most
        SELECT replace(s, '', '-') FROM t => price 5
        SELECT concat_ws(s, NULL::TEXT) = '' FROM t => true
        SELECT regexp_like(s, 'p', nothing) FROM t => NULL
        SELECT regexp_match(s, 'p', '') FROM t => [p]
        SELECT regexp_count(nothing, 'p') FROM t => NULL
        SELECT regexp_instr(s, 'r', 1, 1, nothing) FROM t => NULL
        SELECT regexp_replace(s, '(\d)', '\10') FROM t => price 50
        SELECT regexp_replace(s, '(\d)', '\\1') FROM t => price \1",
    );
}

#[test]
fn lists_and_structs() {
    check(
        &["CREATE TABLE t (n BIGINT, zero DOUBLE) AS VALUES (2, 0)"],
        "SELECT {'x': NULL::INT} > {'x': 1} => true
        SELECT [zero] = [-zero] FROM t => true
        SELECT greatest([1, NULL], [1, 2]) => [1, NULL]
        SELECT l FROM (VALUES ([1, 2]), (NULL), ([1, NULL])) v(l) ORDER BY l DESC NULLS LAST => [1, NULL] | [1, 2] | NULL
        SELECT list_has_any([1, NULL], [NULL, 2]) => false
        SELECT list_has_all([1], [1, NULL]) => true
        SELECT list_has([1, NULL], n) FROM t => false
        SELECT list_distinct([1, NULL]) => [1]
        SELECT list_intersect([1, NULL], [NULL, 2]) => []
        SELECT list_any_value(l) FROM (VALUES (1, []), (2, [7])) v(i, l) ORDER BY i => NULL | 7
        SELECT [1][9223372036854775807] => NULL
        SELECT [1][1:9223372036854775807] => [1]
        SELECT list_remove([1], nullif(n, 2)) FROM t => NULL
        SELECT list_remove_n([1], nullif(n, 2), 1) FROM t => NULL
        SELECT list_remove_all([1], nullif(n, 2)) FROM t => NULL
        SELECT concat([1], [2]) => [1, 2]
        SELECT map(['a'], [n]) FROM t => {a: 2}
        SELECT map_extract(MAP {'a': 1}, 'b') => []
        SELECT array_repeat(n, 9223372036854775807) FROM t => error: at most
        SELECT array_resize([n], 9223372036854775807) FROM t => error: at most
        SELECT 2 = ANY([1, NULL]) => NULL
        SELECT 0 > ANY([1, NULL]) => NULL",
    );
}

#[test]
fn decimals_among_floats() {
    let cases = "SELECT list_has(l, d) FROM t => true
        SELECT list_position(l, d) FROM t => 1
        SELECT list_positions(l, d) FROM t => [1]
        SELECT list_append(l, d) FROM t => [1.5, 1.5]
        SELECT list_prepend(d, l) FROM t => [1.5, 1.5]
        SELECT list_replace(l, d, 2) FROM t => [2.0]
        SELECT list_replace_n(l, d, 2, 1) FROM t => [2.0]
        SELECT list_replace_all(l, d, 2) FROM t => [2.0]";
    check(
        &["CREATE TABLE t AS SELECT [1.5::DOUBLE] AS l, 1.5::DECIMAL(2, 1) AS d"],
        cases,
    );
}

#[test]
fn aggregates_and_windows() {
    check(
        &[
            "CREATE TABLE t (i BIGINT, f DOUBLE, n BIGINT) AS VALUES (1, 1, 1), (2, 1, NULL), (3, 5, NULL), (4, 7, 4), (5, 9, 5)",
        ],
        "SELECT sum(9223372036854775807 - i) FROM t => error: overflow
        SELECT avg(d::DECIMAL(15, 2)) FROM (VALUES (0.01), (0.01), (0.02)) v(d) => 0.013333333333333334
        SELECT max(f) FROM (VALUES (1, '-inf'::DOUBLE)) v(g, f) GROUP BY g => -inf
        SELECT min(f) FROM (VALUES (1, 'inf'::DOUBLE)) v(g, f) GROUP BY g => inf
        SELECT sum(NULL) => NULL
        SELECT avg(NULL) => NULL
        SELECT median(NULL) => NULL
        SELECT regr_r2(0, i) FROM t => 1.0
        SELECT var_samp(CASE i WHEN 1 THEN 1e12 ELSE i END) OVER (ORDER BY i ROWS 2 PRECEDING) FROM t ORDER BY i DESC LIMIT 1 => 1.0
        SELECT string_agg(i::TEXT, '' ORDER BY i), string_agg(i::TEXT, '' ORDER BY i % 2, i) FROM t => 12345 24135
        SELECT array_agg(i)[0] FROM t => NULL
        SELECT rank() OVER (ORDER BY {'n': n}) FROM t ORDER BY i => 1 | 4 | 4 | 2 | 3
        SELECT max({'n': n}) FROM t => {n: NULL}
        SELECT percentile_cont(0.95) WITHIN GROUP (ORDER BY f) FROM t => 8.6
        SELECT quantile_cont(f, 0.95) FROM t GROUP BY i > 0 => 8.6
        SELECT bit_and(i) OVER (ORDER BY i ROWS 1 PRECEDING) FROM t ORDER BY i => 1 | 0 | 2 | 0 | 4
        SELECT lag(n, 0, -1) IGNORE NULLS OVER (ORDER BY i) FROM t ORDER BY i => 1 | NULL | NULL | 4 | 5
        SELECT lead(n, 0, -1) IGNORE NULLS OVER (ORDER BY i) FROM t ORDER BY i => 1 | NULL | NULL | 4 | 5
        SELECT lag(n, i - 1, i) OVER (ORDER BY i) FROM t ORDER BY i => 1 | 1 | 1 | 1 | 1",
    );
}
