//! Dates and timestamps compare as instants, whatever their units and zones.

use crate::fixture::Database;

#[test]
fn each_unit_and_zone_against_literals() {
    for (unit, ticks_a_second) in [
        ("Second", 1_i64),
        ("Millisecond", 1_000),
        ("Microsecond", 1_000_000),
        ("Nanosecond", 1_000_000_000),
    ] {
        for zone in ["None", "Some(\"UTC\")", "Some(\"America/New_York\")"] {
            // 23:30 UTC on 1 January 2024.
            let ticks = 1_704_151_800 * ticks_a_second;
            let db = Database::new(&format!(
                "CREATE TABLE t AS SELECT arrow_cast({ticks}, 'Timestamp({unit}, {zone})') AS at"
            ));
            for kind in ["", "TIMESTAMP", "TIMESTAMPTZ"] {
                db.check(&format!(
                    "SELECT at >= {kind} '2024-01-02 08:00:00+09:00', at = {kind} '2024-01-02 08:30:00+09:00' FROM t => true true
                    SELECT at >= {kind} '2024-01-01 23:30:00.000000001', at = {kind} '2024-01-01 23:30:00.5' FROM t => false false
                    SELECT at BETWEEN {kind} '0001-01-01' AND {kind} '9999-12-31' FROM t => true
                    SELECT at IN ({kind} '2024-01-01 23:30:00.000000001', {kind} '2020-01-01') FROM t => false"
                ));
            }
            db.check(
                "SELECT at > DATE '2024-01-01', at < DATE '9999-12-31', at < now() FROM t => true true true
                SELECT at < TIMESTAMP '2024-01-01 23:30:00' + INTERVAL '1 microsecond' FROM t => true",
            );
            let plan = db.rows("EXPLAIN SELECT * FROM t WHERE at >= '2024-01-02 08:30:00+09:00'");
            assert!(
                plan.contains(&format!("Filter: t.at >= Timestamp{unit}({ticks},")),
                "{plan}"
            );
        }
    }
}

#[test]
fn columns_of_different_types() {
    let db = Database::new(
        "CREATE TABLE t (day DATE, coarse TIMESTAMP(0), fine TIMESTAMP(3));
         INSERT INTO t VALUES ('2024-01-01', '2024-01-01 00:00:00', '2024-01-01 00:00:00.5')",
    );
    db.check(
        "SELECT coarse < fine, day < fine, day = coarse FROM t => true true true
        SELECT coarse FROM t UNION SELECT fine FROM t ORDER BY 1 => 2024-01-01T00:00:00 | 2024-01-01T00:00:00.500
        SELECT fine - coarse FROM t => PT0.5S",
    );
    db.check_filter(
        "SELECT * FROM t WHERE day < TIMESTAMP '2024-01-01 12:00:00'",
        "t.day <= Date32(\"2024-01-01\")",
    );
    db.check_filter(
        "SELECT * FROM t WHERE day < DATE '2024-01-01' + INTERVAL '1' MONTH",
        "t.day < Date32(\"2024-02-01\")",
    );
}

#[test]
fn text_columns_become_zoned_timestamps() {
    let db = Database::new("CREATE TABLE t AS SELECT '2024-01-02' AS day");
    db.check("SELECT to_timestamp(day), to_timestamp_seconds(day, '%Y-%d-%m') FROM t => 2024-01-02T00:00:00Z 2024-02-01T00:00:00Z");
    db.rows("SET datafusion.execution.time_zone = '+09:00'");
    db.check("SELECT to_timestamp(day) FROM t => 2024-01-02T00:00:00+09:00");
}

#[test]
fn the_epoch_is_one_instant_in_any_zone() {
    Database::new("").check("SET TIME ZONE 'Asia/Tokyo'; SELECT epoch('epoch'::TIMESTAMPTZ), epoch('epoch'::TIMESTAMP) => 0.0 0.0");
}
