//! What the sweep against DuckDB can't show of the functions of JSON, text and dates: their plans,
//! their limits and their errors.

use crate::fixture::Database;

#[test]
fn parts_of_dates_become_ranges() {
    let db = Database::new("CREATE TABLE t AS SELECT DATE '2024-02-29' AS d, 'abc' AS s");
    db.check_filter(
        "SELECT * FROM t WHERE year(d) = 2024",
        "t.d >= Date32(\"2024-01-01\") AND t.d < Date32(\"2025-01-01\")",
    );
    db.check_filter(
        "SELECT * FROM t WHERE prefix(s, 'a')",
        "t.s LIKE Utf8(\"a%\")",
    );
}

#[test]
fn json_is_traced_through_a_query() {
    let db = Database::new(r#"CREATE TABLE t AS VALUES (1, '{"a": [1]}'), (2, '{"a": "2"}')"#);
    db.check(
        r#"SELECT json_array(column2 -> 'a', column2 ->> 'a') FROM t ORDER BY column1 => [[1],"[1]"] | ["2","2"]
        WITH o AS (SELECT column1 AS n, json_object('n', column1) AS j FROM t) SELECT to_json(array_agg(j ORDER BY n)) FROM o => [{"n":1},{"n":2}]
        SELECT json_array(j) FROM (SELECT unnest('[{}, "a"]' -> '$[*]') AS j) => [{}] | ["a"]
        SELECT json_array(b.j) FROM t JOIN (SELECT 1 AS n, '[ ]'::JSON AS j) b ON n = column1 => [[]]
        SELECT json_array(j, count(*)) FROM (SELECT json('{}') AS j FROM t) GROUP BY j => [{},2]
        SELECT json_array((SELECT json('1')), CASE WHEN true THEN json('2') END, json('3')::VARCHAR) => [1,2,"3"]
        SELECT sum((column2 -> 'a')::INT) FROM t WHERE column1 = 2 => 2
        SELECT '{"a": 1}'::JSON::STRUCT<a INT> => error: a cast of JSON to a struct"#,
    );
}

#[test]
fn folding_constants_changes_no_type() {
    Database::new("").check(
        "SELECT date_part(p, DATE '2020-01-01') FROM (SELECT 'year' AS p) => 2020.0
        SELECT date_part('ye' || 'ar', DATE '2020-01-01') => 2020.0
        SELECT json_extract('[1]', p) FROM (SELECT '$[*]' AS p) => error: must be a constant
        SELECT strptime('2020', f) FROM (SELECT '%Y' AS f) => 2020-01-01T00:00:00
        SELECT strptime('+01', f) FROM (SELECT '%z' AS f) => error: must be a constant",
    );
}

#[test]
fn limits() {
    Database::new("").check(
        "SELECT length(json(repeat('[', 500) || repeat(']', 500))) => 1000
        SELECT json_valid(repeat('[', 501)) => error: limit of 500 levels
        SELECT json_extract(repeat('{\"a\":', 1000000), 'a') => error: limit of 500 levels
        SELECT printf('%2000000000d', 1) => error: from 0 to 10000
        SELECT format('{:.{}f}', 1.5, 99999999999) => error: from 0 to 10000
        SELECT damerau_levenshtein(repeat('a', 9999), repeat('b', 9999)) => error: limit of 25000000
        SELECT regexp_matches('a', '(a{1000}){1000}') => error: size limit
        SELECT date_add(DATE '2020-01-01', INTERVAL '2000000000 months') => error: out of range
        SELECT time_bucket(INTERVAL '2000000000 months', DATE '1990-01-01') => error: out of range",
    );
}

#[test]
fn errors_name_their_cause() {
    Database::new("").check(
        r#"SELECT year(1) => error: year takes (timestamp) or (time) or (interval), not (Int64)
        SELECT make_date('a') => error: make_date takes (integer) or
        SELECT date_diff('eon', now(), now()) => error: unknown date part 'eon'
        SELECT strftime(now(), '%Q') => error: unknown specifier %Q
        SELECT strptime('2020-13', '%Y-%m') => error: 13 is out of range for %m
        SELECT '{"a": }' -> 'a' => error: malformed JSON at byte 6
        SELECT '{}' -> '$.a[' => error: '$.a[' is not a valid JSON path
        SELECT json_object('a') => error: pairs of a text and a value
        SELECT printf('%d %d', 1) => error: needs more values
        SELECT regexp_full_match('a', 'a)(b') => error: invalid regular expression"#,
    );
}
