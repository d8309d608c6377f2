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
        SELECT j.a[0], j['a'][-1]::INT + 1, j."$/", (j ->> 'a')[1] FROM (SELECT column2::JSON AS j FROM t WHERE column1 = 1) => 1 2 NULL [
        SELECT t.column2.a FROM t => error: if it holds JSON, use ->
        SELECT sum((column2 -> 'a')::INT) FROM t WHERE column1 = 2 => 2
        SELECT json_array(from_json('{"a": "x", "b": "x"}', '{"a": "JSON", "b": "TEXT"}')) => [{"a":"x","b":"x"}]"#,
    );
}

#[test]
fn json_is_read_as_a_type() {
    Database::new("").check(
        r#"SELECT '{"a": 1.0}'::JSON::STRUCT(a INT), TRY_CAST('5'::JSON AS INT[]) => {a: 1} NULL
        SELECT '{"a": 1, "b": 2}'::JSON::STRUCT(a INT) => error: the key "b" is no field
        SELECT from_json('{"a": [1, "x"]}', '{"a": ["INT"], "b": "DATE"}').a[1] => 1
        SELECT from_json_strict('{}', '{"a": "INT"}') => error: has no key "a"
        SELECT from_json('1', '"INT); DROP"') => error: syntax error
        SELECT from_json('1', '["INT", "INT"]') => error: a structure is
        SELECT from_json('1', s) FROM (SELECT '"INT"' AS s) => error: its structure in quotes
        SELECT json_group_object(k, v ORDER BY v) FROM (VALUES ('b', 2), ('a"', 1), ('c', NULL)) t (k, v) => {"a\"":1,"b":2,"c":null}"#,
    );
}

#[test]
fn json_gives_rows() {
    let db = Database::new(
        r#"CREATE TABLE t (n INT, j TEXT); INSERT INTO t VALUES (1, '{"a": [1, "x"], "b c": null}'), (2, '7'), (3, NULL)"#,
    );
    db.check(
        r#"SELECT n, e.* FROM t, json_each(j) e ORDER BY n, id => 1 a [1,"x"] ARRAY NULL 2 NULL $.a $ | 1 b c null NULL NULL 6 NULL $."b c" $ | 2 NULL 7 UBIGINT 7 0 NULL $ $
        SELECT fullkey, parent FROM t, json_tree(t.j, '$.a') ORDER BY id => $.a NULL | $.a[0] 2 | $.a[1] 2
        SELECT n FROM t WHERE EXISTS (FROM json_each(j, 'a') WHERE value ->> '$' = 'x') => 1
        SELECT n, count(e.type) FROM t LEFT JOIN LATERAL json_each(j) e ON true GROUP BY n ORDER BY n => 1 2 | 2 1 | 3 0
        SELECT sum(json_each.value::INT) FROM json_each('[1, "2"]') => 3
        FROM json_each('[]', '$[*]') => error: no wildcard"#,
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

#[test]
fn list_functions_take_items_that_cannot_be_null() {
    Database::new("CREATE TABLE t AS SELECT arrow_cast([1, 2], 'List(non-null Int64, field: ''element'')') AS l").check(
        "SELECT l[2:], array_append(l, NULL), l || l, array_replace(l, 1, NULL), array_repeat(l, 1) FROM t => [2] [1, 2, NULL] [1, 2, 1, 2] [NULL, 2] [[1, 2]]
        SELECT array_pop_back(l), array_resize(l, 3), flatten([l, l]), len(l), 2 IN l FROM t => [1] [1, 2, NULL] [1, 2, 1, 2] 2 true",
    );
}

#[test]
fn list_functions_take_each_layout() {
    Database::new("CREATE TABLE t AS SELECT arrow_cast(column1, 'FixedSizeList(2 x Int64)') AS v FROM (VALUES ([1, 2]), (NULL))").check(
        "SELECT array_append(v, 3), array_prepend(0, v) FROM t ORDER BY v => [1, 2, 3] [0, 1, 2] | [3] [0]
        SELECT array_slice(arrow_cast(v, 'LargeList(Int64)'), 9, -9, -1) FROM t ORDER BY v => [2, 1] | NULL
        SELECT array_resize(v, -1) FROM t => error: no negative size",
    );
}

#[test]
fn functions_take_a_dictionary_of_any_values() {
    let db = Database::new("");
    db.register(
        "t",
        "SELECT arrow_cast(n, 'Dictionary(Int32, Int64)') AS n, arrow_cast(f, 'Dictionary(Int32, Float64)') AS f,
            arrow_cast(arrow_cast(d, 'Date32'), 'Dictionary(Int32, Date32)') AS d, arrow_cast(s, 'Dictionary(Int32, Utf8)') AS s
        FROM (VALUES (7, '0'::DOUBLE, '2024-02-29', 'a'), (300, '-0.0'::DOUBLE, '9999-12-31', 'b')) v (n, f, d, s)",
    );
    db.check(
        "SELECT n & 5, s || 1, f = 0, TRY(n::TINYINT), date_trunc('year', d)::DATE, d - INTERVAL 1 DAY FROM t ORDER BY n => 5 a1 true 7 2024-01-01 2024-02-28 | 4 b1 true NULL 9999-01-01 9999-12-30
        SELECT count(DISTINCT f), median(f) = 0, bit_or(n) FROM t => 1 true 303
        SELECT count(*) FROM t GROUP BY f => 2
        SELECT count(*) FROM t a JOIN t b USING (f) => 4
        SELECT n FROM t ORDER BY f, n => 7 | 300
        SELECT arrow_cast(DATE '2024-02-29', 'Date64')::TEXT, map(arrow_cast(['a'], 'LargeList(Utf8)'), [1]) => 2024-02-29 {a: 1}",
    );
}
