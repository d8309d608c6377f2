//! Conditions mean the same after they are simplified.

use crate::fixture::Database;

fn database() -> Database {
    Database::new(
        r"CREATE TABLE t AS SELECT * FROM (VALUES (1, 1, 'a\b'), (2, 3, 'ab'), (3, NULL, NULL)) v(id, x, s)",
    )
}

#[test]
fn lists_on_one_value_are_null_for_null() {
    database().check(
        "SELECT x IN (1, 2) AND x IN (3, 4) FROM t ORDER BY id => false | false | NULL
        SELECT x IN (1, 2, 5, 6) AND x NOT IN (1, 2, 5, 6, 7) FROM t ORDER BY id => false | false | NULL
        SELECT (x = 1 OR x = 2) AND (x = 3 OR 4 = x) FROM t ORDER BY id => false | false | NULL
        SELECT NOT (x <> 1 AND x <> 2) AND true AND x IN (3, 4) FROM t ORDER BY id => false | false | NULL
        SELECT x + 1 IN (1, 2) AND x + 1 IN (3, 4) FROM t ORDER BY id => false | false | NULL
        SELECT s ~ '^(a|ab)$' AND s IN ('c', 'd') FROM t ORDER BY id => false | false | NULL
        SELECT id FROM t WHERE x NOT IN (1, 2) OR x NOT IN (3, 4) ORDER BY id => 1 | 2
        SELECT id FROM t WHERE NOT (x IN (1, 2) AND x IN (3, 4)) ORDER BY id => 1 | 2
        SELECT id FROM t WHERE x IN (1, 3) AND x IN (3, 4) => 2
        SELECT a AND b FROM (SELECT id, x IN (1, 2) AS a, x IN (3, 4) AS b FROM t) ORDER BY id => false | false | NULL
        SELECT count(x IN (1, 2) AND x IN (3, 4)) FROM t => 2
        SELECT x IN (1, 2) AND x IN (3, 4) AS b, count(*) FROM t GROUP BY 1 ORDER BY 1 => false 2 | NULL 1
        SELECT count(*) FROM t JOIN t u ON t.id = u.id AND (t.x NOT IN (1, 2) OR t.x NOT IN (3, 4)) => 2",
    );
}

#[test]
fn a_chain_of_equalities_still_becomes_a_list() {
    database().check_filter(
        "SELECT id FROM t WHERE x = 1 OR x = 2 OR x = 3 OR x = 4",
        "t.x IN ([Int64(1), Int64(2), Int64(3), Int64(4)])",
    );
}

#[test]
fn regular_expressions() {
    database().check(
        r"SELECT s ~ '.*', s !~ '.*', regexp_like(s, '.' || '*') FROM t ORDER BY id => true false true | true false true | NULL NULL NULL
        SELECT id FROM t WHERE NOT (s ~* '.*') =>
        SELECT id FROM t WHERE s ~ 'a\\b' => 1
        SELECT id FROM t WHERE s ~* '^A[\\]B$' => 1
        SELECT id FROM t WHERE s !~ 'z|^a\x5c' => 2
        SELECT id FROM t WHERE regexp_like(s, '\\') => 1
        SELECT s ~ p FROM (SELECT id, s, 'a\\b' AS p FROM t) ORDER BY id => true | false | NULL
        SELECT id FROM t WHERE s ~ '\' => error: regex",
    );
}
