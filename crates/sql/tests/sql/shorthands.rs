//! DuckDB's short ways to write joins, set operations, aliases and subqueries.

use crate::fixture::Database;

fn database() -> Database {
    Database::new(
        "CREATE TABLE trades (k TEXT, ts INT); INSERT INTO trades VALUES ('a', 1), ('a', 5), ('b', 5), ('b', NULL), ('c', 9);
         CREATE TABLE quotes (k TEXT, ts INT, price INT);
         INSERT INTO quotes VALUES ('a', 2, 20), ('a', 5, 50), ('a', 5, 50), ('b', 3, 30), ('b', 4, NULL), ('b', NULL, 0)",
    )
}

#[test]
fn an_asof_join_takes_the_nearest_row() {
    database().check(
        "SELECT k, t.ts, q.ts FROM trades t ASOF JOIN quotes q USING (k, ts) ORDER BY k => a 5 5 | b 5 4
        SELECT price FROM trades t ASOF LEFT JOIN quotes q ON t.k = q.k AND t.ts > q.ts AND price IS NOT NULL ORDER BY t.k, t.ts => NULL | 20 | 30 | NULL | NULL
        SELECT t.ts, q.ts FROM trades t ASOF JOIN quotes q ON q.ts >= t.ts ORDER BY 1 => 1 2 | 5 5 | 5 5
        SELECT count(*), count(t.k) FROM trades t ASOF RIGHT JOIN quotes q USING (k, ts) => 6 2
        SELECT k, ts FROM trades t ASOF ANTI JOIN quotes USING (k, ts) ORDER BY ALL => a 1 | b NULL | c 9
        SELECT (SELECT q.ts FROM (SELECT t.ts) o ASOF JOIN (FROM quotes WHERE k = t.k) q USING (ts)) AS m FROM trades t ORDER BY k, ts => NULL | 5 | 4 | NULL | NULL
        FROM trades ASOF JOIN quotes q ON trades.k = q.k => error: exactly one inequality
        FROM trades t ASOF JOIN quotes q ON t.ts >= q.ts AND t.k <> q.k => error: a condition on both sides
        FROM trades GLOBAL JOIN quotes USING (k, ts) => error: GLOBAL JOIN
        FROM trades SEMI JOIN quotes USING (k, ts) => a 5",
    );
}

#[test]
fn set_operations_with_all_count_repeats() {
    database().check(
        "SELECT k FROM quotes INTERSECT ALL SELECT k FROM trades ORDER BY k => a | a | b | b
        SELECT k, k FROM quotes EXCEPT ALL SELECT k, k FROM trades ORDER BY 1 => a a | b b
        VALUES (NULL), (NULL), (1) EXCEPT ALL VALUES (NULL) ORDER BY 1 => 1 | NULL",
    );
}

#[test]
fn a_row_is_compared_member_by_member() {
    database().check(
        "SELECT (k, ts) IN (SELECT k, ts FROM quotes) FROM trades ORDER BY k, ts => false | true | NULL | NULL | false
        FROM trades WHERE (k, ts) NOT IN (SELECT k, ts FROM quotes) ORDER BY k => a 1 | c 9
        SELECT k FROM trades t WHERE (k, 50) IN (SELECT k, price FROM quotes q WHERE q.ts = t.ts) => a
        SELECT (1, 2) < ALL (SELECT * FROM (VALUES (1, 3), (2, NULL))), (1, 2) <> ANY (SELECT 1, NULL::INT) => true NULL
        SELECT (1, 2, 3) IN (SELECT 1, 2) => error: a row of 3 with a subquery of 2",
    );
}

#[test]
fn an_alias_may_be_used_where_no_column_has_its_name() {
    database().check(
        "SELECT ts * 2 AS twice, twice + 1 FROM trades WHERE Twice > 10 => 18 19
        SELECT ts + 1 AS ts, ts FROM trades WHERE ts = 9 => 10 9
        SELECT sum(ts) AS total, total * 2 FROM trades => 20 40
        SELECT ts::DOUBLE AS d, sum(d), sum(ts) FROM trades WHERE ts = 5 GROUP BY ALL => 5.0 10.0 10
        SELECT (SELECT 1 AS ts WHERE ts = 9) AS one FROM trades ORDER BY ts DESC LIMIT 2 => 1 | NULL
        SELECT later, 1 AS later => error: unknown column
        SELECT count(*) AS n FROM trades WHERE n > 1 => error: use HAVING
        SELECT random() AS r FROM trades WHERE r < 0.5 => error: may differ at each use
        SELECT by * 2 FROM (SELECT 2 AS by) GROUP BY * => 4
        SELECT range, col1 FROM range(1), (VALUES (1, 2)) => 0 2
        SELECT later FROM trades, (SELECT ts + 1 AS later) WHERE k = 'c' => 10
        SELECT k FROM trades t ORDER BY t.st => error: unknown column \"t.st\"",
    );
}

#[test]
fn a_list_and_a_table_are_operands() {
    database().check(
        "SELECT 2 IN [1, 2], 3 NOT IN [1, 2] AND 'b' IN 'abc', position('b' IN 'abc'), 2 ** 3 => true true 2 8.0
        SELECT t, to_json(T) FROM trades t WHERE ts = 9 => {k: c, ts: 9} {\"k\":\"c\",\"ts\":9}
        SELECT json_group_array(ts ORDER BY ts) FROM trades => [1,5,5,9,null]",
    );
}

#[test]
fn subqueries_give_lists_and_limits() {
    database().check(
        "SELECT ARRAY(SELECT ts FROM quotes q WHERE q.k = t.k ORDER BY ts DESC) FROM trades t WHERE ts > 1 ORDER BY k => [5, 5, 2] | [4, 3, NULL] | []
        WITH n AS (SELECT 2) SELECT ts FROM trades ORDER BY ts LIMIT (FROM n) OFFSET (SELECT min(ts) FROM trades) => 5 | 5",
    );
}

#[test]
fn a_name_is_suggested_only_if_it_is_close() {
    let db = database();
    db.check("SELECT lenght('a') => error: unknown function \"lenght\"; did you mean \"length\"?");
    let far = db.answer("SELECT nextval('s')").unwrap_err();
    assert_eq!(far, "unknown function \"nextval\"");
}

#[test]
fn an_alias_may_come_first() {
    let db = database();
    db.check(
        "SELECT n: count(*), top: left(max(k), 1), n + 1 FROM t: trades WHERE t.ts = 5 => 2 b 3
        SELECT q.x FROM trades LEFT JOIN q: (SELECT x: 1 IS DISTINCT FROM 2) ON true LIMIT 1 => true
        SELECT list_reduce([1, 2], lambda a, b: a + b), [1, 2, 3][ts:ts], {a: 1, b: 2}.b FROM trades WHERE ts = 1 => 3 [1] 2",
    );
    assert_eq!(
        db.names(r#"SELECT DISTINCT "a b": k, c: 1 FROM trades"#),
        ["a b", "c"]
    );
}

#[test]
fn columns_are_picked_by_their_names() {
    database().check(
        "SELECT * LIKE 'p%', * NOT SIMILAR TO '.{2,}' FROM quotes WHERE ts = 2 => 20 a
        SELECT max(COLUMNS(lambda c: len(c) > 1)) FROM quotes => 5 50
        SELECT greatest(*COLUMNS('ts|price'), 0), [*COLUMNS(* EXCLUDE k)] FROM quotes WHERE 2 IN (*COLUMNS('ts')) => 20 [2, 20]
        SELECT * GLOB 'z*' FROM quotes => error: matches no column
        SELECT COLUMNS(lambda c: c = k) FROM quotes => error: a column in the lambda
        SELECT 1, *COLUMNS(*) FROM quotes => error: *COLUMNS outside a call
        SELECT column_name, data_type FROM (DESCRIBE trades) => k Utf8 | ts Int32
        SELECT count(*) FROM (DESCRIBE SELECT * FROM trades, quotes) => 5",
    );
}

#[test]
fn a_struct_spreads_into_its_fields() {
    let db = Database::new(
        "CREATE TABLE t AS SELECT 1 AS n, {'a': 2, 'b': {'c': [3]}} AS s UNION ALL SELECT 2, NULL",
    );
    db.check(
        "SELECT s.* EXCLUDE B, t.s.b.* FROM t ORDER BY n => 2 [3] | NULL NULL
        WITH u AS (FROM t) SELECT max(A) FROM (SELECT s.* FROM u) => 2
        SELECT s.* FROM t AS s WHERE n = 2 => 2 NULL
        SELECT (struct_insert(s.b, d := n)).* FROM t WHERE n = 1 => [3] 1
        SELECT a, c FROM (SELECT unnest([[s], [s]], recursive := true) FROM t WHERE n = 1) => 2 [3] | 2 [3]
        SELECT unnest([[[1], [2]]], max_depth := 2) AS x => [1] | [2]
        SELECT n.* FROM t => error: has no fields
        SELECT s.* EXCLUDE z FROM t => error: unknown struct field
        SELECT unnest(s, deep := true) FROM t => error: recursive := true
        SELECT unnest(unnest([s])) FROM t => error: recursive := true",
    );
}

#[test]
fn ordinality_counts_from_one() {
    database().check(
        "FROM unnest(['a', NULL]) WITH ORDINALITY => a 1 | NULL 2
        SELECT range, ordinality FROM range(5, 7) WITH ORDINALITY => 5 1 | 6 2
        SELECT x, n FROM trades t, unnest([ts, 0]) WITH ORDINALITY u (x, n) WHERE k = 'c' ORDER BY n => 9 1 | 0 2
        FROM unnest([1], [2]) WITH ORDINALITY => error: unnest of one list",
    );
}

#[test]
fn a_list_over_a_window_has_its_own_order() {
    database().check(
        "SELECT list(ts ORDER BY k DESC, ts NULLS FIRST) OVER () FROM trades LIMIT 1 => [9, NULL, 5, 1, 5]
        SELECT string_agg(DISTINCT k, '' ORDER BY k DESC) FILTER (WHERE ts > 1) OVER (ORDER BY ts) FROM trades ORDER BY ts => NULL | ba | ba | cba | cba
        SELECT list(DISTINCT k ORDER BY ts) OVER () FROM trades => error: only by its argument
        SELECT approx_top_k(k, 1), approx_top_k(ts, 1) FROM quotes WHERE ts <> 4 => [a] [5]",
    );
}
