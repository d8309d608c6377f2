//! The zeros are equal; every NaN is equal to every other, and above all numbers.

use crate::fixture::Database;

/// Runs a test on a column `x` of each float type that holds -0.0, 0.0, NaN, -NaN, 1, NULL and
/// -infinity.
fn for_each_width(test: impl Fn(&Database)) {
    for float in ["DOUBLE", "FLOAT"] {
        test(&Database::new(&format!(
            "CREATE TABLE t AS SELECT id, CASE WHEN id = 4 THEN -x::{float} ELSE x::{float} END AS x FROM
               (VALUES (1, '-0.0'), (2, '0.0'), (3, 'NaN'), (4, 'NaN'), (5, '1'), (6, NULL), (7, '-inf')) v(id, x)"
        )));
    }
}

#[test]
fn comparisons() {
    for_each_width(|db| {
        db.check(
            "SELECT id FROM t WHERE x = 0 ORDER BY id => 1 | 2
            SELECT id FROM t WHERE x < 0 => 7
            SELECT id FROM t WHERE x > 50 ORDER BY id => 3 | 4
            SELECT id FROM t WHERE x = 'NaN' ORDER BY id => 3 | 4
            SELECT id FROM t WHERE x = -x ORDER BY id => 1 | 2 | 3 | 4
            SELECT id FROM t WHERE x IN (0, 1.0, 7, 8, 9) ORDER BY id => 1 | 2 | 5
            SELECT id FROM t WHERE x NOT IN (-0e0, 'NaN'::double) ORDER BY id => 5 | 7
            SELECT id FROM t WHERE x BETWEEN 0 AND 0.5 ORDER BY id => 1 | 2
            SELECT id FROM t WHERE x IS DISTINCT FROM 0 ORDER BY id => 3 | 4 | 5 | 6 | 7
            SELECT count(CASE x WHEN 0 THEN 1 END), count(nullif(x, 0)) FROM t => 2 4
            SELECT greatest(x, 5), least(x, 5) FROM t WHERE id = 4 => NaN 5.0
            SELECT x FROM t WHERE id = 1 AND x = 0 => -0.0",
        );
    });
}

#[test]
fn joins_and_subqueries() {
    for_each_width(|db| {
        db.check(
            "SELECT count(*) FROM t a JOIN t b ON a.x = b.x => 10
            SELECT count(*) FROM t a JOIN t b USING (x) => 10
            SELECT count(*) FROM (SELECT DISTINCT * FROM t a JOIN (SELECT x FROM t) b USING (x)) => 6
            SELECT count(*) FROM t a JOIN t b ON a.x IS NOT DISTINCT FROM b.x => 11
            SELECT id FROM t WHERE x IN (SELECT x FROM t WHERE id IN (1, 4)) ORDER BY id => 1 | 2 | 3 | 4
            SELECT id FROM t WHERE x NOT IN (SELECT x FROM t WHERE id IN (1, 4)) ORDER BY id => 5 | 7
            SELECT id FROM t a WHERE x IN (SELECT x FROM t b WHERE b.x = a.x AND b.id = 1) ORDER BY id => 1 | 2
            SELECT id FROM t a WHERE EXISTS (SELECT 1 FROM t b WHERE a.x = b.x AND b.id = 1) ORDER BY id => 1 | 2
            SELECT (SELECT count(*) FROM t b WHERE a.x = b.x) FROM t a ORDER BY id => 2 | 2 | 2 | 2 | 1 | 0 | 1
            SELECT id FROM t WHERE x = (SELECT x FROM t WHERE id = 4) ORDER BY id => 3 | 4",
        );
    });
}

#[test]
fn groups_and_sets() {
    for_each_width(|db| {
        db.check(
            "SELECT x, count(*) FROM t GROUP BY x ORDER BY x => -inf 1 | 0.0 2 | 1.0 1 | NaN 2 | NULL 1
            SELECT x * 2 AS y, count(*) FROM t GROUP BY y HAVING y = 0 => 0.0 2
            SELECT x, count(DISTINCT id) FROM t GROUP BY x HAVING x > 1 => NaN 2
            SELECT count(*) FROM t GROUP BY ROLLUP (x) ORDER BY grouping(x), x => 1 | 2 | 1 | 2 | 1 | 7
            SELECT DISTINCT x FROM t ORDER BY x => -inf | 0.0 | 1.0 | NaN | NULL
            SELECT DISTINCT ON (x) id FROM t ORDER BY x, id => 7 | 1 | 5 | 3 | 6
            SELECT count(DISTINCT x), count(DISTINCT id) FROM t => 4 7
            SELECT count(*) FROM (SELECT x FROM t UNION SELECT -x FROM t) => 7
            SELECT x FROM t WHERE id < 4 INTERSECT SELECT -x FROM t WHERE id = 3 => NaN
            SELECT x FROM t WHERE id IN (1, 5) EXCEPT SELECT x FROM t WHERE id = 2 => 1.0",
        );
    });
}

#[test]
fn order() {
    for_each_width(|db| {
        db.check(
            "SELECT id FROM t ORDER BY x, id DESC => 7 | 2 | 1 | 5 | 4 | 3 | 6
            SELECT id FROM t ORDER BY x DESC, id LIMIT 3 => 3 | 4 | 5
            SELECT rank() OVER (ORDER BY x)::INT FROM t ORDER BY id => 2 | 2 | 5 | 5 | 4 | 7 | 1
            SELECT count(*) OVER (PARTITION BY x) FROM t ORDER BY id => 2 | 2 | 2 | 2 | 1 | 1 | 1
            SELECT min(x), max(x) FROM t => -inf NaN
            SELECT min(x), max(x) FROM t GROUP BY id / 2 ORDER BY id / 2 => 0.0 0.0 | 0.0 NaN | 1.0 NaN | -inf -inf
            SELECT max(x) OVER (ORDER BY id ROWS 1 PRECEDING) FROM t ORDER BY id OFFSET 4 => NaN | 1.0 | -inf
            SELECT sum(x) OVER (ORDER BY id ROWS 1 PRECEDING) FROM t ORDER BY id OFFSET 4 => NaN | 1.0 | -inf
            SELECT first_value(id ORDER BY x) FROM t => 7",
        );
    });
}

#[test]
fn names_and_filters_stay_plain() {
    let db = Database::new("CREATE TABLE t AS SELECT 1.5::double AS x, 1.5::float AS f");
    assert_eq!(
        db.names("SELECT x, x > 0, max(f) FROM t GROUP BY x"),
        ["x", "x > 0", "max(f)"]
    );
    db.check_filter(
        "SELECT * FROM t WHERE x > 0.1",
        "canonical(t.x) > Float64(0.1)",
    );
    db.check_filter(
        "SELECT * FROM t WHERE 0.1 < f",
        "Float32(0.1) < canonical(t.f)",
    );
    db.check_filter(
        "SELECT * FROM (SELECT DISTINCT x FROM t) WHERE x = 1",
        "canonical(t.x) = Float64(1)",
    );
    db.check_filter(
        "SELECT x FROM t GROUP BY x HAVING x = 1",
        "canonical(t.x) = Float64(1)",
    );
    assert!(
        db.rows("EXPLAIN SELECT * FROM t ORDER BY x LIMIT 1")
            .contains("expr=[canonical(x@0) ASC NULLS LAST]")
    );
}
