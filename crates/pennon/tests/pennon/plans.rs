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
    assert!(
        late.contains("PennonTake: columns=[kind, note]") && late.contains("first=greatest id"),
        "{late}"
    );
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
    let fused = plan(
        &database,
        "SELECT kind, avg(id * 2) FROM t WHERE id > 5 GROUP BY kind",
    );
    assert!(
        fused.contains("keys=[kind], fused_aggregate=[avg("),
        "{fused}"
    );
    assert!(!plan(&database, "SELECT median(id) FROM t").contains("fused_aggregate"));
    assert!(!plan(&database, "SELECT count(*) FROM t").contains("PennonScan"));
}

#[test]
fn joins_on_ranges_are_not_reordered_into_a_cross_join() {
    let database = database();
    database.rows("CREATE TABLE ranges AS SELECT value AS low, value + 1 AS high FROM range(900)");
    let joins =
        "JOIN ranges a ON id BETWEEN a.low AND a.high JOIN ranges b ON id BETWEEN b.low AND b.high";
    let plan = plan(&database, &format!("SELECT count(*) FROM t {joins}"));
    assert_eq!(plan.matches("filter=").count(), 2, "{plan}");
    assert!(!plan.contains("CrossJoinExec"), "{plan}");
}

#[test]
fn lookups_learn_which_zones_lack_a_value() {
    let database = Database::new(2);
    let shuffled = "SELECT value * 7919 % 40000 AS id FROM range(40000)";
    let columns = "id, 'k' || id AS name, -(id / 2.0::DOUBLE) AS half, nullif(id, 5) AS most";
    database.rows(&format!(
        "CREATE TABLE t AS SELECT {columns} FROM ({shuffled})"
    ));
    database.rows("DELETE FROM t WHERE id + 1 = 20002");
    let look_up = |condition: &str| {
        let (rows, stats) = database
            .attempt(&format!("SELECT id FROM t WHERE {condition}"))
            .unwrap();
        (rows.concat().join(" "), stats.zones_skipped)
    };
    for id in 20_010..20_016 {
        for condition in [
            format!("id = {id}"),
            format!("name = 'k{id}'"),
            format!("half = -{id} / 2.0"),
            format!("most = {id}"),
        ] {
            let (found, skipped) = look_up(&condition);
            assert_eq!(found, id.to_string());
            assert!(
                id > 20_012 || skipped == 0,
                "{condition} skipped {skipped} zones before any filter was due"
            );
        }
    }
    for (condition, found, skipped) in [
        ("id = 30000", "30000", 9),
        ("id = 20001", "", 9),
        ("name = 'k30000'", "30000", 9),
        ("name = 'k3000x'", "", 10),
        ("half = 0", "0", 9),
        (
            "id IN (7919, 15838) OR name = 'k23757'",
            "7919 15838 23757",
            9,
        ),
        ("id = 30000 AND name = 'k7919'", "", 10),
        ("most = 0 OR most IS NULL", "0 5", 8),
    ] {
        assert_eq!(
            look_up(condition),
            (found.to_owned(), skipped),
            "{condition}"
        );
    }
    database.switch_off(&["pruning"]);
    assert_eq!(look_up("id = 30000"), ("30000".to_owned(), 0));
}

#[test]
fn dynamic_filters_skip_zones() {
    let database = database();
    for (sql, rows) in [
        ("SELECT note FROM t JOIN few USING (id)", 2),
        ("SELECT note FROM few JOIN t USING (id)", 2),
        (
            "SELECT * FROM (SELECT id, count(*) FROM t GROUP BY id) JOIN few USING (id)",
            2,
        ),
    ] {
        assert!(plan(&database, sql).contains("dynamic_filter="), "{sql}");
        let (answer, stats) = database.attempt(sql).unwrap();
        assert_eq!((answer.len(), stats.zones_skipped), (rows, 8), "{sql}");
    }
    database.switch_off(&["fused_aggregate"]);
    let (answer, stats) = database.attempt("SELECT min(id) FROM t").unwrap();
    assert!(
        answer == [["0"]] && stats.zones_skipped > 0,
        "{answer:?} {stats:?}"
    );
}
