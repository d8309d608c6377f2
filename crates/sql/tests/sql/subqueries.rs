//! NULLs in subqueries, joins and orderings.

use crate::fixture::Database;

fn database() -> Database {
    Database::new(
        "CREATE TABLE o (g INT, x INT); INSERT INTO o VALUES (1, 4), (1, 5), (2, 4), (2, NULL), (3, NULL);
         CREATE TABLE i (g INT, x INT); INSERT INTO i VALUES (1, 5), (1, NULL), (2, 5)",
    )
}

#[test]
fn not_in_with_nulls() {
    database().check(
        "SELECT x FROM o WHERE x NOT IN (5, NULL) =>
        SELECT x FROM o WHERE x IN (4, 5) AND x NOT IN (5, NULL) =>
        SELECT x FROM o WHERE x IN (g + 3, 7) AND x IN (4, 8) => 4
        SELECT x FROM o WHERE x IN (CASE WHEN g = 1 THEN 5 WHEN g = 7 THEN x END, 6, 7, 8) => 5
        SELECT x FROM o WHERE x NOT IN (SELECT x FROM i) =>
        SELECT x FROM o WHERE x NOT IN (SELECT x FROM i) AND x < 5 =>
        SELECT x FROM o WHERE x + 1 NOT IN (SELECT x FROM i) =>
        SELECT x FROM o WHERE 3 NOT IN (SELECT x FROM i) =>
        SELECT x FROM o WHERE NOT (x IN (SELECT x FROM i)) =>
        SELECT x FROM o WHERE x NOT IN (SELECT x FROM i WHERE g = 2) => 4 | 4
        SELECT count(*) FROM o WHERE x NOT IN (SELECT x FROM i WHERE g = 9) => 5
        SELECT g FROM o WHERE x NOT IN (SELECT x FROM i) OR g = 3 => 3
        SELECT count(*) FROM o WHERE (x IN (SELECT x FROM i)) IS NULL => 4
        SELECT g, x FROM o WHERE x NOT IN (SELECT x FROM i WHERE i.g = o.g) ORDER BY g => 2 4 | 3 NULL
        SELECT x FROM o WHERE x + 1 NOT IN (SELECT x FROM o WHERE g = 1) => 5
        SELECT x FROM o WHERE x <> ALL (SELECT x FROM i) =>",
    );
}

#[test]
fn correlation_on_an_expression() {
    database().check(
        "SELECT (SELECT count(*) FROM i WHERE i.g + 1 = o.g) FROM o ORDER BY g => 0 | 0 | 2 | 2 | 1
        SELECT g FROM o WHERE x < (SELECT max(x) FROM i WHERE o.g = 2 / (i.g - 1) AND i.g > 1) => 2
        SELECT g FROM o WHERE x::DOUBLE IN (SELECT x FROM i WHERE i.x > o.g) => 1
        SELECT g FROM o WHERE g = 3 OR x::DOUBLE IN (SELECT x FROM i WHERE i.x > o.g) ORDER BY g => 1 | 3
        SELECT count(*) FROM o WHERE x > 9 GROUP BY 'k' =>
        SELECT max(x), sum(DISTINCT 3) FROM o WHERE x > 9 => NULL NULL",
    );
}

#[test]
fn correlated_subqueries_of_any_shape() {
    database().check(
        "SELECT (SELECT x FROM i WHERE i.g = o.g AND x > 0) FROM o ORDER BY g => 5 | 5 | 5 | 5 | NULL
        SELECT (SELECT x FROM i WHERE i.g = o.g) FROM o => error: more than one row
        SELECT (SELECT x FROM i WHERE i.g = o.g) FROM o WHERE g > 1 ORDER BY g => 5 | 5 | NULL
        SELECT (SELECT g, x FROM i WHERE i.g = o.g) FROM o => error: one column
        SELECT (SELECT count(*) FROM i WHERE i.g < o.g) FROM o ORDER BY g => 0 | 0 | 2 | 2 | 3
        SELECT (SELECT g FROM i WHERE i.g <= o.g ORDER BY x, g DESC LIMIT 1) FROM o ORDER BY g => 1 | 1 | 2 | 2 | 2
        SELECT count(*) FROM o WHERE EXISTS (SELECT count(*) FROM i WHERE i.g = o.g) => 5
        SELECT count(*) FROM o WHERE EXISTS (SELECT 1 FROM i WHERE i.g = o.g LIMIT 1 OFFSET 1) => 2
        SELECT g FROM o WHERE 0 IN (SELECT count(*) FROM i WHERE i.g = o.g) => 3
        SELECT count(*) FROM o WHERE 1 IN (SELECT row_number() OVER (ORDER BY g) FROM i WHERE i.g = o.g) => 4
        SELECT count(*) FROM o WHERE EXISTS (SELECT 1 FROM (SELECT x FROM i WHERE i.g = o.g) d WHERE d.x > 1) => 4
        SELECT count(*) FROM o WHERE EXISTS (FROM i, o p WHERE p.g = o.g AND i.g + 1 = p.g) => 3
        SELECT count(*) FROM o WHERE EXISTS (FROM i WHERE EXISTS (FROM o p WHERE p.x = i.x AND p.g < o.g)) => 3
        SELECT count(*) FROM o JOIN i ON o.x < (SELECT max(x) FROM i j WHERE j.g >= i.g + o.g - 1) => 5
        SELECT count(*), count(i.g) FROM o LEFT JOIN i ON o.g = i.g AND i.g = (SELECT max(g) FROM i j WHERE j.x = i.x) => 5 2
        SELECT count(*) FROM o, LATERAL (FROM i WHERE i.g IN (SELECT p.g FROM o p WHERE p.g < o.g)) l => 7
        SELECT g FROM o ORDER BY (SELECT count(*) FROM i WHERE i.g >= o.g), g LIMIT 2 => 3 | 2
        SELECT o.g, l.g FROM o, LATERAL (FROM i WHERE i.g < o.g ORDER BY g DESC LIMIT 1) l ORDER BY 1 => 2 1 | 2 1 | 3 2
        SELECT n, v FROM (VALUES (1, [5, 5]), (2, [7])) t (n, l), unnest(t.l) u (v) ORDER BY n => 1 5 | 1 5 | 2 7
        SELECT count(*) FROM (SELECT g / 2.0 AS h FROM o) d WHERE EXISTS (FROM i WHERE i.g = d.h) => 2",
    );
}

#[test]
fn outer_rows_that_vary_are_computed_once() {
    let rows = "SELECT random() AS r FROM range(50)";
    let sql = format!("SELECT sum((SELECT count(*) FROM i WHERE i.g + 1 > r)) FROM ({rows})");
    assert_eq!(database().rows(&sql), "150");
}

#[test]
fn subqueries_as_values() {
    database().check(
        "SELECT EXISTS (FROM i WHERE i.g = o.g), x IN (SELECT x FROM i) FROM o ORDER BY g, x => true NULL | true true | true NULL | true NULL | false NULL
        SELECT x + (SELECT min(g) FROM i) FROM (FROM o UNION FROM i) ORDER BY g DESC, x => NULL | 5 | 6 | NULL | 5 | 6 | NULL
        SELECT count(*) FILTER (WHERE g IN (SELECT g FROM i)), NOT EXISTS (FROM i) FROM o => 4 false
        SELECT count(*) FROM o WHERE g::DOUBLE > ALL (SELECT g FROM i) => 1
        SELECT count(*) FROM o WHERE x > ALL (SELECT x FROM o WHERE g > 9) => 5
        SELECT x < ANY (SELECT x FROM i), x >= ALL (SELECT x FROM i) FROM o WHERE g = 1 ORDER BY x => true false | NULL NULL
        SELECT (SELECT value FROM range(3) WHERE value > 9), (SELECT 1 FROM i WHERE g = 9) IS NULL => NULL true
        SELECT (SELECT value FROM range(3)) => error: more than one row
        SELECT g FROM o ORDER BY g DESC OFFSET 1 ROW FETCH NEXT 2 ROWS ONLY => 2 | 2
        SELECT g FROM o ORDER BY g FETCH FIRST 1 ROW WITH TIES => error: not supported",
    );
}

#[test]
fn a_condition_without_columns_stays_above_its_aggregate() {
    database().check(
        "SELECT count(*) FROM o HAVING (SELECT max(g) FROM i) > 9 =>
        SELECT count(*) FROM o HAVING count(*) NOT IN (1, NULL) =>
        SELECT g, count(*) FROM o GROUP BY ROLLUP (g) HAVING (SELECT max(g) FROM i) > 9 =>
        SELECT min(n) FROM (SELECT count(*) AS n FROM range(999) GROUP BY value / 9 HAVING random() < 0.5) => 9",
    );
}

#[test]
fn joins() {
    database().check(
        "SELECT count(*) FROM (SELECT x FROM i WHERE g = 1) a JOIN (SELECT x FROM i WHERE g = 1) b ON a.x IS NOT DISTINCT FROM b.x => 2
        SELECT false IS DISTINCT FROM true AND false, 1 IS NOT DISTINCT FROM 2 - 1 OR false => false true
        FROM o WHERE x IN (SELECT x FROM i) ORDER BY g LIMIT 1 => 1 5
        SELECT count(*) FROM o JOIN i ON o.x = i.x JOIN i j ON j.g IS NOT DISTINCT FROM o.g => 4
        SELECT count(*) FROM o JOIN i ON o.x IS NOT DISTINCT FROM i.x JOIN i j ON j.g = o.g => 5
        SELECT count(*) FROM o JOIN i ON o.g - 1 IS NOT DISTINCT FROM i.g WHERE o.x = i.x => 0
        SELECT DISTINCT g FROM i FULL JOIN o USING (g) ORDER BY g => 1 | 2 | 3
        SELECT g, count(*) FROM i RIGHT JOIN o USING (g) GROUP BY g ORDER BY g => 1 4 | 2 2 | 3 1
        SELECT * FROM i FULL JOIN o USING (g) WHERE g = 3 => 3 NULL NULL
        SELECT * FROM o LEFT JOIN i USING (g) WHERE g = 3 => 3 NULL NULL
        SELECT o.g FROM o LEFT JOIN (SELECT g, 1 AS one FROM i WHERE g > 1) i USING (g) ORDER BY one, 1 => 2 | 2 | 1 | 1 | 3
        SELECT one, count(*) FROM o LEFT JOIN (SELECT g, 1 AS one FROM i) i ON o.g = i.g + 1 GROUP BY 1 ORDER BY 1 => 1 5 | NULL 2",
    );
}

#[test]
fn nulls_come_last_in_both_directions() {
    database().check(
        "SELECT x FROM i ORDER BY x => 5 | 5 | NULL
        SELECT x FROM i ORDER BY x DESC => 5 | 5 | NULL
        SELECT x FROM i ORDER BY x NULLS FIRST LIMIT 1 => NULL
        SELECT * FROM (SELECT g FROM o ORDER BY g DESC) LIMIT 1 => 3",
    );
}

#[test]
fn a_recursive_query_keeps_the_types_of_its_first_select() {
    Database::new("").check(
        "WITH RECURSIVE c (n) AS (SELECT 4 UNION ALL SELECT CASE WHEN n = 4 THEN 3 ELSE 0.75e0 END FROM c WHERE n > 1) SELECT n FROM c ORDER BY n => 1 | 3 | 4
        WITH RECURSIVE c (n) AS (SELECT CASE WHEN true THEN 4 ELSE 0.5e0 END UNION ALL SELECT n - 3 FROM c WHERE n > 1) SELECT n FROM c => error: give it one with CAST",
    );
}

#[test]
fn a_recursive_query_with_random_rows_is_computed_once() {
    Database::new("").check(
        "WITH RECURSIVE c (n, r) AS (SELECT 1, random() UNION ALL SELECT n + 1, random() FROM c WHERE n < 3) SELECT count(*) FROM c a JOIN c b USING (n, r) => 3",
    );
}

#[test]
fn a_lateral_unnest_takes_no_join() {
    let db =
        Database::new("CREATE TABLE t AS VALUES (1, [1, 2]), (1, [1, 2]), (2, NULL), (3, [3])");
    let query = "SELECT column1, v FROM t JOIN unnest(t.column2) u (v) ON v >= column1 + (SELECT 0) ORDER BY ALL";
    assert_eq!(db.rows(query), "1 1 | 1 1 | 1 2 | 1 2 | 3 3");
    let plan = db
        .rows("EXPLAIN SELECT v FROM t, unnest(t.column2) WITH ORDINALITY u (v) WHERE column1 = 1");
    assert!(
        plan.contains("UnnestExec") && !plan.contains("Join"),
        "{plan}"
    );
}
