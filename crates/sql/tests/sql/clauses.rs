//! Each clause, modifier and qualifier is honoured, or refused by name.

use datafusion::common::internal_datafusion_err;
use pennon_sql::{is_internal, message};

use crate::fixture::Database;

fn database() -> Database {
    Database::new(
        "CREATE TABLE t (g TEXT, x INT); INSERT INTO t VALUES ('b', 1), ('a', 2), ('c', 3), ('c', 4);
         CREATE TABLE empty (g TEXT, v INT)",
    )
}

#[test]
fn named_windows() {
    database().check(
        "SELECT sum(x) OVER (w ORDER BY x) FROM t WINDOW w AS (PARTITION BY g) ORDER BY x => 1 | 2 | 3 | 7
        SELECT sum(x) OVER v FROM t WINDOW w AS (PARTITION BY g), v AS (w ORDER BY x DESC) ORDER BY x => 1 | 2 | 7 | 4
        SELECT sum(x) OVER (W ROWS 1 PRECEDING) FROM t WINDOW w AS (ORDER BY x) ORDER BY x => 1 | 3 | 5 | 7
        SELECT x FROM t WINDOW w AS (PARTITION BY g) QUALIFY sum(x) OVER w > 2 ORDER BY x => 3 | 4
        SELECT x FROM t WINDOW w AS (PARTITION BY g) ORDER BY sum(x) OVER w DESC, x => 3 | 4 | 2 | 1
        SELECT sum(x) OVER (nosuch ORDER BY x) FROM t => error: unknown window \"nosuch\"
        SELECT sum(x) OVER (w ORDER BY g) FROM t WINDOW w AS (ORDER BY x) => error: has its ORDER BY already
        SELECT 1 FROM t WINDOW w AS (w) => error: unknown window
        SELECT rank() OVER w FROM t WINDOW w AS (ORDER BY rank() OVER w) => error: window function inside it
        SELECT count(*) OVER (ORDER BY {'k': g}) FROM t ORDER BY x => 2 | 1 | 4 | 4
        SELECT count(*) OVER (ORDER BY DATE '2024-01-01' + x RANGE INTERVAL 1 DAY PRECEDING) FROM t ORDER BY x => 1 | 2 | 2 | 2
        SELECT lag(max(x) IGNORE NULLS) OVER (ORDER BY g) FROM t GROUP BY g ORDER BY g => NULL | 2 | 1",
    );
}

#[test]
fn a_call_takes_only_its_own_modifiers() {
    database().check(
        "SELECT abs(x) FILTER (WHERE x > 1) FROM t => error: FILTER with the function abs
        SELECT abs(x) OVER () FROM t => error: OVER with the function abs
        SELECT upper(DISTINCT g) FROM t => error: DISTINCT with the function upper
        SELECT abs(x ORDER BY g) FROM t => error: ORDER BY among the arguments
        SELECT abs(x IGNORE NULLS) FROM t => error: IGNORE NULLS
        SELECT rank() FILTER (WHERE x > 1) OVER (ORDER BY x) FROM t => error: FILTER with the function rank
        SELECT first_value(DISTINCT x) OVER () FROM t => error: DISTINCT with the function first_value
        SELECT rank() FROM t => error: needs OVER
        SELECT count(DISTINCT *) FROM t => error: count(DISTINCT *)
        SELECT max(*) FROM t => error: max does not take *
        SELECT count(e.*) FROM t LEFT JOIN empty e USING (g) => error: after an outer join
        SELECT sum(1)(x) FROM t => error: a second list of arguments
        SELECT trim('xay', 'x', 'y') => error: more than two arguments
        SELECT sum(max(x)) FROM t => error: another aggregate
        SELECT x FROM t WHERE rank() OVER () = 1 => error: a window function in this clause
        SELECT array_agg(x ORDER BY 1, x DESC) FROM t => [4, 3, 2, 1]
        SELECT array_agg(DISTINCT g ORDER BY g DESC)[2] FROM t => b",
    );
}

#[test]
fn what_the_planner_would_drop_is_refused() {
    database().check(
        "SELECT * FROM t POSITIONAL JOIN empty => error: not supported: POSITIONAL JOIN
        SELECT * FROM t ANY JOIN empty USING (g) => error: not supported: ANY JOIN
        SELECT * FROM t LEFT JOIN empty => error: needs ON or USING
        SELECT * FROM t FOR UPDATE => error: FOR UPDATE
        SELECT * FROM t WITH (NOLOCK) => error: hints
        SELECT * FROM t PARTITION (p) => error: PARTITION
        SELECT * FROM t DISTRIBUTE BY x => error: DISTRIBUTE BY
        SELECT * FROM t AS u (g INT) => error: types among
        SELECT * FROM (SELECT x INTO u FROM t) => error: INTO
        SELECT * FROM t ORDER BY 'x' => error: orders nothing
        SELECT * REPLACE (1 AS y) FROM t => error: unknown column \"y\"
        SELECT (SELECT max(t.x)) FROM t => error: an aggregate of outer columns alone
        UPDATE t JOIN empty USING (g) SET x = 1 => error: UPDATE of a join
        UPDATE t SET x = 1, X = 2 => error: more than once
        INSERT INTO t VALUES ('a', 1) ON CONFLICT DO NOTHING => error: ON CONFLICT
        CREATE TABLE u (s TEXT COLLATE nocase) => error: COLLATE
        CREATE TABLE u (n INT GENERATED ALWAYS AS (1)) => error: GENERATED
        BEGIN => error: transactions
        ALTER TABLE t ADD COLUMN y INT => error: not supported: ALTER TABLE",
    );
}

#[test]
fn operators_bind_as_in_postgresql() {
    database().check(
        "SELECT 1 | 2 & 4, 'a' || 1 + 2, 1 << 1 + 1, true = 1 IN (1, 2) => 0 a3 4 true
        SELECT 'ab' ~ 'a' || 'b' = true, 1 <=> 1, NULL <=> NULL => true true true
        SELECT x ISNULL, x NOTNULL FROM t WHERE x = 1 => false true
        SELECT 16777217::FLOAT(53), U&'\\0061' => 16777217.0 a",
    );
}

#[test]
fn groups() {
    database().check(
        "SELECT count(*) FROM t GROUP BY () => 4
        SELECT 1 FROM empty GROUP BY () => 1
        SELECT 1 FROM t HAVING 1 < 2 => 1
        SELECT g, x FROM t WHERE x > 2 GROUP BY (g, x) ORDER BY x => c 3 | c 4
        SELECT 'all', count(*) FROM empty GROUP BY ALL => all 0
        SELECT g, rank() OVER (ORDER BY g), count(*) FROM t GROUP BY ALL ORDER BY g => a 1 1 | b 2 1 | c 3 2
        SELECT upper(g), sum(x) FROM t GROUP BY ROLLUP (1) ORDER BY 1 => A 2 | B 1 | C 7 | NULL 10
        SELECT count(*) FROM (SELECT 1 FROM t GROUP BY ROLLUP ((g, x))) => 5
        SELECT count(*) FROM (SELECT 1 FROM t GROUP BY CUBE (g, g)) => 10
        SELECT count(*) FROM t GROUP BY GROUPING SETS (()) => 4
        SELECT count(*) FROM (SELECT sum(v) FROM empty GROUP BY ROLLUP (g)) => 1
        SELECT count(*), min(g) FROM (SELECT g FROM empty GROUP BY CUBE (g, v)) => 1 NULL",
    );
}

#[test]
fn distinct_on() {
    database().check(
        "SELECT DISTINCT ON (1) g, x FROM t ORDER BY 1, 2 DESC => a 2 | b 1 | c 4
        SELECT DISTINCT ON (g) -x AS y FROM t ORDER BY g, y => -2 | -1 | -4
        SELECT DISTINCT ON (g) x FROM t ORDER BY x DESC => 4 | 2 | 1
        SELECT DISTINCT ON (x) x % 2 AS x FROM t ORDER BY x => 0 | 1
        SELECT DISTINCT ON (count(*)) g FROM t GROUP BY g ORDER BY count(*), g => a | c
        SELECT DISTINCT ON (3) g FROM t => error: not the position of a result column",
    );
}

#[test]
fn ctes() {
    database().check(
        "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 4) SELECT count(*) FROM r => 4
        WITH RECURSIVE r AS (SELECT 1 AS n, 1 AS f UNION SELECT n + 1, f * (n + 1) FROM r WHERE n < 4) SELECT max(f) FROM r => 24
        WITH RECURSIVE r AS (SELECT x FROM t UNION SELECT 9 ORDER BY 1 DESC LIMIT 2) FROM r ORDER BY x => 4 | 9
        WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT n + 1 FROM r LIMIT 2) FROM r => error: LIMIT on the whole
        WITH RECURSIVE r(n) AS (SELECT 1 UNION SELECT x FROM t WHERE x IN (FROM r)) FROM r => error: inside a subquery
        WITH c AS (SELECT 1 AS j) SELECT (WITH C AS (SELECT j + 1 AS j FROM c) SELECT c.j FROM c) => 2
        WITH c AS (SELECT 1 AS j) SELECT (WITH c AS (SELECT j + 1 AS j FROM c) SELECT c.j FROM c) => 2
        WITH t AS (SELECT 7 AS x) SELECT [(SELECT max(x) FROM t)] => [7]
        WITH r AS (SELECT random() AS v FROM t) SELECT count(*) FROM r a JOIN r b USING (v) => 4",
    );
}

#[test]
fn values_and_unnest() {
    database().check(
        "SELECT * FROM (VALUES ((SELECT max(x) FROM t)), (1)) ORDER BY 1 => 1 | 4
        SELECT (SELECT max(v) FROM (VALUES (x), (2)) u(v)) FROM t ORDER BY x => 2 | 2 | 3 | 4
        SELECT unnest(s) FROM (SELECT 1 AS id, {'a': 1} AS s) ORDER BY id => 1
        SELECT unnest([x, x]) AS v FROM t WHERE x < 3 ORDER BY g, -v => 2 | 2 | 1 | 1
        SELECT x, v FROM t LEFT JOIN LATERAL unnest(range(x - 3)) u(v) ON true WHERE x > 2 ORDER BY x => 3 NULL | 4 0
        SELECT (SELECT sum(v) FROM unnest([x, 1]) u(v)) FROM t ORDER BY x => 2 | 3 | 4 | 5
        SELECT i, j, k FROM (VALUES (1)) a(i), (VALUES (2)) b(j) JOIN LATERAL (SELECT i + j) c(k) ON true => 1 2 3
        INSERT INTO t VALUES ('d', (SELECT max(x) + 1 FROM t)) => 1
        SELECT x FROM t WHERE g = 'd' => 5",
    );
}

#[test]
fn the_time_zone_can_be_set() {
    database().check(
        "SET TIME ZONE 'Asia/Tokyo' =>
        SHOW TIME ZONE => datafusion.execution.time_zone Asia/Tokyo
        SET timezone = 'Mars/Olympus' => error: unknown time zone
        RESET timezone =>
        SHOW timezone => datafusion.execution.time_zone UTC",
    );
}

#[test]
fn the_engines_own_faults_are_told_apart_and_have_no_dump() {
    let fault = internal_datafusion_err!(
        "Assertion failed: the schema changed: Projection: t.x\n  TableScan: t"
    );
    let fault = fault.context("Optimizer rule 'some_rule' failed");
    assert!(is_internal(&fault));
    assert_eq!(message(&fault), "Assertion failed: the schema changed");
    for mistake in [
        "SELECT y FROM t",
        "SELECT 1 / (x - x) FROM t",
        "SELECT sqrt(g, g) FROM t",
        "SELECT g::INT FROM t",
    ] {
        assert!(
            !is_internal(&database().run(mistake).unwrap_err()),
            "{mistake}"
        );
    }
}

#[test]
fn a_syntax_error_points_at_its_token() {
    database().check(
        "SELECT count(*) FROM (SELECT * FROM t WHERE x > > 3) => error: found: > at Line: 1, Column: 49
        SELECT 1 FROM t WHERE x IN (SELECT x FROM (SELECT x FROM t GROUP x)) => error: found: GROUP at Line: 1, Column: 60
        SELECT CASE WHEN x > 1 THEN * END FROM t => error: found: * at Line: 1, Column: 29
        SELECT 1 + CAST(x AS INT y) FROM t => error: found: y at Line: 1, Column: 26
        SELECT x x x FROM (SELECT > 1) => error: found: x at Line: 1, Column: 12
        FROM (SELECT * FROM t WHERE => error: found: EOF",
    );
}
