//! The rules put Pennon's nodes where they pay, and EXPLAIN shows them.

use crate::fixture::Database;

fn database() -> Database {
    let database = Database::new(2);
    database.rows("CREATE TABLE t AS SELECT value AS id, value % 7 AS kind, 'row ' || value AS note FROM range(40000)");
    database.rows("CREATE TABLE few AS SELECT value * 20000 AS id FROM range(2)");
    database
}

fn plan(database: &Database, sql: &str) -> String {
    database.rows(&format!("EXPLAIN {sql}")).pop().unwrap()
}

#[test]
fn take_is_planned_only_where_it_pays() {
    let database = database();
    let late = plan(&database, "SELECT * FROM t ORDER BY id DESC LIMIT 10");
    assert!(late.contains("PennonTake: columns=[kind, note]") && late.contains("first=greatest id"), "{late}");
    for sql in [
        "SELECT id FROM t ORDER BY id LIMIT 10",
        "SELECT * FROM t ORDER BY id LIMIT 30000",
        "SELECT * FROM t ORDER BY id",
    ] {
        assert!(!plan(&database, sql).contains("PennonTake"), "{sql}");
    }
}

#[test]
fn aggregates_are_fused_when_they_can_be() {
    let database = database();
    let fused = plan(&database, "SELECT kind, avg(id * 2) FROM t WHERE id > 5 GROUP BY kind");
    assert!(fused.contains("keys=[kind], fused_aggregate=[avg("), "{fused}");
    assert!(!plan(&database, "SELECT median(id) FROM t").contains("fused_aggregate"));
    assert!(!plan(&database, "SELECT count(*) FROM t").contains("PennonScan"));
}

#[test]
fn dynamic_filters_skip_zones() {
    let database = database();
    for (sql, rows) in [
        ("SELECT note FROM t JOIN few USING (id)", 2),
        ("SELECT note FROM few JOIN t USING (id)", 2),
        ("SELECT * FROM (SELECT id, count(*) FROM t GROUP BY id) JOIN few USING (id)", 2),
    ] {
        assert!(plan(&database, sql).contains("dynamic_filter="), "{sql}");
        let (answer, stats) = database.attempt(sql).unwrap();
        assert_eq!((answer.len(), stats.zones_skipped), (rows, 8), "{sql}");
    }
    database.switch_off(&["fused_aggregate"]);
    let (answer, stats) = database.attempt("SELECT min(id) FROM t").unwrap();
    assert!(answer == [["0"]] && stats.zones_skipped > 0, "{answer:?} {stats:?}");
}
