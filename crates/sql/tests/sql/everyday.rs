//! What a user of DuckDB or PostgreSQL types gets their answer, or an error.

use crate::fixture::Database;

fn database() -> Database {
    Database::new(
        "CREATE TABLE z (id INT, k TEXT); INSERT INTO z VALUES (1, 'x'), (2, 'y');
         CREATE TABLE a (k TEXT, n INT); INSERT INTO a VALUES ('x', 10), ('w', 20)",
    )
}

#[test]
fn a_star_keeps_the_left_column_of_a_using_pair() {
    database().check(
        "SELECT * FROM z JOIN a USING (k) => 1 x 10
        SELECT * FROM z LEFT JOIN a USING (k) ORDER BY id => 1 x 10 | 2 y NULL
        SELECT * FROM z NATURAL LEFT JOIN (SELECT k AS K FROM a) ORDER BY k => 1 x | 2 y
        SELECT * FROM (FROM z) FULL JOIN (FROM a) USING (k) ORDER BY k => NULL w 20 | 1 x 10 | 2 y NULL
        SELECT * FROM z LEFT JOIN a USING (k) LEFT JOIN a b USING (k) WHERE id = 2 => 2 y NULL NULL
        SELECT * EXCLUDE (ID) REPLACE (n + 1 AS n), a.k FROM z LEFT JOIN a USING (k) ORDER BY 1 => x 11 x | y NULL NULL
        SELECT * FROM (SELECT z.*, y.id FROM z, z y WHERE y.id = 1) s LEFT JOIN a USING (k) WHERE n IS NULL => 2 y 1 NULL
        SELECT * FROM (SELECT * FROM z LEFT JOIN a USING (k)) s (p, q, r) WHERE p = 2 => 2 y NULL
        SELECT * FROM z LEFT ANTI JOIN a USING (k) => 2 y
        SELECT * FROM z RIGHT SEMI JOIN a USING (k) => x 10
        SELECT a.* FROM z JOIN a USING (k) => x 10
        SELECT * EXCLUDE (idd) FROM z JOIN a USING (k) => error: unknown column",
    );
}

#[test]
fn order_by_all() {
    database().check(
        "SELECT n > 0, k, count(*) FROM a GROUP BY ALL ORDER BY ALL => true w 1 | true x 1
        SELECT * FROM z LEFT JOIN a USING (k) ORDER BY ALL DESC => 2 y NULL | 1 x 10
        SELECT k FROM z UNION SELECT k FROM a ORDER BY ALL => w | x | y",
    );
}

#[test]
fn delete_knows_its_alias() {
    database().check(
        "DELETE FROM z AS Gone WHERE gone.id = 2 => 1
        DELETE FROM z gone WHERE id = 3 => 0
        FROM z => 1 x",
    );
}

#[test]
fn a_change_in_memory_never_loses_its_condition() {
    database().check(
        "DELETE FROM z WHERE 1 = 0 => 0
        UPDATE z SET id = 9 WHERE NULL => 0
        DELETE FROM z WHERE k IN (SELECT k FROM a) => error: temporary table
        UPDATE z SET id = 9 WHERE id < (SELECT min(n) - 8 FROM a) => error: temporary table
        DELETE FROM z LIMIT 1 => error: temporary table
        FROM z ORDER BY id => 1 x | 2 y",
    );
}

#[test]
fn intervals_count_by_their_length() {
    database().check(
        "SELECT INTERVAL '1 day' = INTERVAL '24 hours', INTERVAL '1 month' > INTERVAL '40 days' => true false
        SELECT id FROM z WHERE to_timestamp(id * 86400) - to_timestamp(0) > INTERVAL '1 day' => 2
        SELECT id FROM z WHERE to_timestamp(id * 86400) - to_timestamp(0) IN (INTERVAL '1 day', NULL) => 1
        SELECT i FROM (VALUES (1, INTERVAL '36 hours'), (2, INTERVAL '1 day')) v(i, span) ORDER BY span => 2 | 1
        SELECT DATE '2024-01-31' + INTERVAL '36 hours' => 2024-02-01T12:00:00
        SELECT INTERVAL '1 hour' + DATE '2024-01-31' => 2024-01-31T01:00:00
        SELECT DATE '9999-01-01' - INTERVAL '1 minute' => 9998-12-31T23:59:00
        SELECT DATE '2024-01-31' + INTERVAL '1 month' => 2024-02-29",
    );
}

#[test]
fn lists_and_literals() {
    database().check(
        "SELECT length([id, 22, 333]), length([1, 2]::FLOAT[2]), length(k) FROM z WHERE id = 1 => 3 2 1
        SELECT list_sort([3, NULL, 1]), list_sort([1, NULL, 3], 'DESC') => [1, 3, NULL] [3, 1, NULL]
        SELECT 1_000, 1_000.5 + 1 LIMIT 1_0 => 1000 1001.5
        SELECT to_char(DATE '2024-01-31', '%Y-%m') => 2024-01",
    );
}

#[test]
fn what_would_mean_something_else_is_refused() {
    database().check(
        "SELECT -2 ^ 2 => error: write (-a) ^ b
        SELECT k SIMILAR TO 'x%' FROM z => error: not supported: % in SIMILAR TO
        SELECT to_char(DATE '2024-01-31', 'YYYY-MM') => error: strftime
        SELECT k COLLATE nocase FROM z => error: not supported: COLLATE
        SELECT 1 FROM z LEFT JOIN a ON EXISTS (SELECT 1 FROM a b WHERE b.k = z.k OR b.k = a.k) => error: both its sides",
    );
}

#[test]
fn a_comment_ends_at_any_line_end() {
    for end in ["\n", "\r\n", "\r"] {
        let db = Database::new(&format!(
            "-- title{end}CREATE TABLE t AS SELECT 1 -- one{end}+ 1 AS n, '\r' AS s;{end}"
        ));
        assert_eq!(db.rows("SELECT n, ascii(s) FROM t"), "2 13");
    }
}

#[test]
fn a_query_may_start_with_from_in_any_place() {
    database().check(
        "WITH c AS (FROM z) FROM c WHERE id = 2 => 2 y
        FROM z WHERE id = 1 UNION ALL FROM z WHERE id = 2 ORDER BY id => 1 x | 2 y
        FROM z WHERE id = 1 UNION DISTINCT SELECT 1, 'x' => 1 x
        FROM z EXCEPT FROM z WHERE id IS DISTINCT FROM 2 => 2 y
        FROM z WHERE id = 1 UNION ALL BY NAME FROM a WHERE n = 20 ORDER BY k => NULL w 20 | 1 x NULL
        SELECT (WITH c AS (SELECT n FROM a) FROM c ORDER BY n DESC LIMIT 1) => 20
        SELECT count FROM (SUMMARIZE FROM z WHERE id = 1) => 1 | 1
        SELECT trim('b' FROM 'ab'), substring(k FROM 1), 1 AS union FROM z WHERE id = 1 => a x 1
        INSERT INTO z FROM z WHERE id = 1 => 1
        DELETE FROM z WHERE id = 1 => 2
        TABLE z => 2 y",
    );
}

#[test]
fn a_setting_of_duckdb_is_refused_with_advice() {
    database().check("SET threads = 2 => error: chosen as it starts");
}

#[test]
fn a_comma_may_end_a_clause() {
    database().check(
        "SELECT k, count(*), FROM z, WHERE id IN (2, 3,) GROUP BY k, HAVING true ORDER BY k, LIMIT 1 => y 1
        FROM (SELECT k FROM z GROUP BY k,) GROUP BY k, ORDER BY k, => x | y
        SELECT id FROM (SELECT id, 0 AS limit FROM z) ORDER BY 1 DESC, limit => 2 | 1
        FROM z WHERE id IN (1,,) => error: syntax error",
    );
}

#[test]
fn an_insert_matches_columns_by_name_or_position() {
    database().check(
        "DELETE FROM z => 2
        INSERT INTO z BY NAME SELECT 'p' AS K, 3 AS id => 1
        INSERT INTO z BY NAME FROM (SELECT k FROM a) WHERE k = 'w' => 1
        INSERT INTO z BY NAME SELECT * FROM (SELECT 'q' AS k) JOIN (SELECT 4 AS id, 'q' AS k) USING (k) => 1
        INSERT INTO z BY POSITION SELECT 5 AS k, 'r' AS id => 1
        WITH c AS (SELECT 6 AS id) INSERT INTO z BY NAME FROM c => 1
        FROM z ORDER BY id => 3 p | 4 q | 5 r | 6 NULL | NULL w
        INSERT INTO z BY NAME FROM a => error: unknown column
        INSERT INTO z BY NAME VALUES (1, 'x') => error: have no names
        COPY z FROM 'z.csv' => error: INSERT INTO",
    );
}
