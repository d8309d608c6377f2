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
        SELECT x FROM o EXCEPT ALL SELECT x FROM i => error: not supported: EXCEPT ALL
        SELECT x FROM o TABLESAMPLE (1 ROWS) => error: not supported: TABLESAMPLE",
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
