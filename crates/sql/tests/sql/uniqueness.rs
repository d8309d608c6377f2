//! No DISTINCT, group key or sort key is dropped because a column is taken to be unique.

use crate::fixture::Database;

#[test]
fn a_group_key_is_unique_only_where_it_is() {
    let setup = "CREATE TABLE t (g TEXT, x INT); INSERT INTO t VALUES ('b', 1), ('a', 2), ('c', 3), ('c', 4);
        CREATE VIEW counts AS SELECT count(*) AS n, g FROM t GROUP BY g";
    for database in [Database::new(setup), Database::on_one_thread(setup)] {
        database.check(
            "SELECT count(*) AS n, g FROM t GROUP BY g ORDER BY n, g => 1 a | 1 b | 2 c
            SELECT DISTINCT n FROM counts ORDER BY n => 1 | 2
            WITH k AS (SELECT g FROM t GROUP BY g) SELECT DISTINCT k.g FROM k JOIN t ON k.g = t.g ORDER BY 1 => a | b | c
            SELECT n, count(*) FROM counts GROUP BY n ORDER BY n => 1 2 | 2 1
            SELECT count(*) FROM (SELECT n FROM counts GROUP BY n, g) => 3
            SELECT n, g FROM counts GROUP BY n => error: must be in GROUP BY
            SELECT count(*) OVER (ORDER BY n) FROM counts ORDER BY g => 2 | 2 | 3
            SELECT n, g, rank() OVER (ORDER BY n) FROM counts ORDER BY n, g => 1 a 1 | 1 b 1 | 2 c 3
            SELECT * FROM (FROM counts ORDER BY n LIMIT 9) ORDER BY n, g => 1 a | 1 b | 2 c
            SELECT DISTINCT g FROM (SELECT g, unnest(array_agg(x)) FROM t GROUP BY g) ORDER BY g => a | b | c
            SELECT g, v FROM (SELECT g, unnest(array_agg(x ORDER BY x)) AS v FROM t GROUP BY g) ORDER BY g DESC, v DESC LIMIT 2 => c 4 | c 3
            SELECT count(*) FROM (SELECT DISTINCT k.g, t.x FROM (SELECT DISTINCT g FROM t) k JOIN t ON k.g <= t.g) => 9
            SELECT g FROM t WHERE g = 'a' GROUP BY ROLLUP (g) ORDER BY g NULLS FIRST => NULL | a",
        );
    }
}

#[test]
fn a_group_key_may_be_selected_twice_under_distinct_on() {
    Database::new("CREATE TABLE t AS SELECT value % 3 AS id FROM range(100)").check(
        "SELECT DISTINCT ON (m, id) c FROM (SELECT id, id AS c, min(id) AS m FROM t GROUP BY id) g ORDER BY m, id, 1 DESC => 0 | 1 | 2
        SELECT DISTINCT ON (m, id) c FROM (SELECT id, id AS c, count(*) AS n, min(id) AS m FROM (SELECT value % 3 AS id FROM range(100)) GROUP BY id) g ORDER BY m, id, 1 DESC => 0 | 1 | 2",
    );
}

#[test]
fn a_key_that_was_declared_is_not_trusted() {
    Database::new(
        "CREATE TABLE t (id INT PRIMARY KEY, x INT); INSERT INTO t VALUES (1, 2), (1, 1)",
    )
    .check(
        "SELECT DISTINCT id FROM t => 1
        SELECT x FROM t ORDER BY id, x => 1 | 2",
    );
}

#[test]
fn a_subquerys_order_decides_which_rows_a_limit_takes() {
    let setup = "CREATE TABLE t (g TEXT, x INT); INSERT INTO t VALUES ('b', 1), ('a', 2), ('c', 3), ('c', 4);
        CREATE VIEW sorted AS SELECT x FROM t ORDER BY g, x DESC";
    for database in [Database::new(setup), Database::on_one_thread(setup)] {
        database.check(
            "FROM (FROM sorted OFFSET 2) ORDER BY x => 3 | 4
            FROM (FROM sorted OFFSET 1) ORDER BY x DESC LIMIT 9 => 4 | 3 | 1
            FROM (FROM sorted LIMIT 2 OFFSET 1) ORDER BY x => 1 | 4
            FROM (FROM t ORDER BY g, x OFFSET 1) ORDER BY x DESC => c 4 | c 3 | b 1
            SELECT g FROM t JOIN (FROM sorted OFFSET 1) USING (x) ORDER BY g => b | c | c
            SELECT sum(x) FROM (FROM (FROM sorted LIMIT 3) OFFSET 1) => 5
            SELECT (FROM sorted LIMIT 1 OFFSET 2) => 4",
        );
    }
}
