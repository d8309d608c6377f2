//! `sum` and `avg` are exact, or an error.

use datafusion::execution::runtime_env::{RuntimeEnv, RuntimeEnvBuilder};
use datafusion::prelude::SessionConfig;

use crate::fixture::Database;

#[test]
fn sums_never_wrap() {
    for (data_type, large) in [
        ("BIGINT", "4611686018427387904"),
        ("UBIGINT", "9223372036854775807"),
        ("DECIMAL(38,0)", "99999999999999999999999999999999999990"),
        ("DECIMAL(38,0)", "40000000000000000000000000000000000000"),
    ] {
        let values =
            format!("SELECT i, ({large} + i)::{data_type} AS x FROM (VALUES (0), (1), (2)) v(i)");
        let values = values.replace(" + i", " + i::DECIMAL(1,0)");
        Database::new(&format!("CREATE TABLE t AS {values}")).check(&format!(
            "SELECT sum(x) FROM t => error: overflow
            SELECT sum(x) FROM t GROUP BY i < 5 => error: overflow
            SELECT sum(DISTINCT x) FROM t => error: overflow
            SELECT sum(DISTINCT x), count(DISTINCT i) FROM t => error: overflow
            SELECT sum(x) OVER (ORDER BY i) FROM t => error: overflow
            SELECT sum(x) OVER (ORDER BY i ROWS 2 PRECEDING) FROM t => error: overflow
            SELECT sum(x) FILTER (WHERE i = 0) FROM t => {large}"
        ));
    }
}

#[test]
fn every_form_gives_the_exact_value() {
    let db = Database::new(
        "CREATE TABLE t (i INT, g INT, d DECIMAL(15,2));
         INSERT INTO t VALUES (1, 1, 0.01), (2, 1, 0.01), (3, 1, 0.02), (4, 2, NULL), (5, 3, -7.50)",
    );
    db.check(
        "SELECT sum(d), avg(d), mean(d) FROM t WHERE g = 1 => 0.04 0.013333333333333334 0.013333333333333334
        SELECT sum(d), avg(d) FROM t GROUP BY g ORDER BY g => 0.04 0.013333333333333334 | NULL NULL | -7.50 -7.5
        SELECT sum(DISTINCT d), avg(DISTINCT d), sum(DISTINCT g) FROM t WHERE g = 1 => 0.03 0.015 1
        SELECT sum(DISTINCT d), sum(i) FROM t => -7.47 15
        SELECT avg(d) OVER (ORDER BY i ROWS 1 PRECEDING) FROM t ORDER BY i => 0.01 | 0.01 | 0.015 | 0.02 | -7.5
        SELECT sum(DISTINCT d) OVER (ORDER BY i ROWS 1 PRECEDING) FROM t ORDER BY i => 0.01 | 0.01 | 0.03 | 0.02 | -7.50
        SELECT count(*), sum(i), sum(d), avg(d) FROM t WHERE i > 9 => 0 NULL NULL NULL
        SELECT sum(i) FROM t WHERE i > 9 GROUP BY g =>
        SELECT arrow_typeof(sum(i)), arrow_typeof(sum(d)), arrow_typeof(avg(d)) FROM t => Int64 Decimal128(38, 2) Float64
        SELECT sum(i + 1), sum(i + 2), avg(i), sum(i * 0.5), sum(i * 5e-1) FROM t => 20 25 3.0 7.5 7.5",
    );
}

/// 100,000 groups of two rows. The filter keeps the second row of the odd groups.
const MANY_GROUPS: &str = "SELECT count(s), sum(s), max(a) FROM (
    SELECT sum(value) FILTER (WHERE value >= 100000 AND value % 2 = 1) AS s, avg(value * 0.01) AS a
    FROM range(200000) GROUP BY value % 100000)";
const MANY_GROUPS_ANSWER: &str = "50000 7500000000 1499.99";

#[test]
fn partial_aggregation_can_be_skipped() {
    let config = SessionConfig::new().with_target_partitions(2).set_usize(
        "datafusion.execution.skip_partial_aggregation_probe_rows_threshold",
        1,
    );
    assert_eq!(
        Database::with(config, RuntimeEnv::default(), "").rows(MANY_GROUPS),
        MANY_GROUPS_ANSWER
    );
}

#[test]
fn groups_spill() {
    let environment = RuntimeEnvBuilder::new()
        .with_memory_limit(3 << 20, 1.0)
        .build()
        .unwrap();
    let db = Database::with(
        SessionConfig::new()
            .with_target_partitions(1)
            .with_batch_size(1024),
        environment,
        "",
    );
    assert_eq!(db.rows(MANY_GROUPS), MANY_GROUPS_ANSWER);
    let report = db.rows(&format!("EXPLAIN ANALYZE {MANY_GROUPS}"));
    assert!(
        report
            .split("spill_count=")
            .skip(1)
            .any(|count| !count.starts_with('0')),
        "{report}"
    );
}

#[test]
fn a_sliding_frame_of_nulls_has_no_extreme() {
    let rows = "FROM (VALUES (1, 3), (2, NULL), (3, NULL), (4, 7)) v (id, x)";
    let sql = format!(
        "SELECT min(x) OVER w, max(x) OVER w {rows} WINDOW w AS (ORDER BY id ROWS 1 PRECEDING) ORDER BY id"
    );
    assert_eq!(Database::new("").rows(&sql), "3 3 | 3 3 | NULL NULL | 7 7");
}

#[test]
fn frames_and_orders() {
    let db = Database::new(
        "CREATE TABLE s (day INT, x INT); INSERT INTO s VALUES (1, 1), (2, 2), (9, 4), (10, NULL)",
    );
    db.check(
        "SELECT sum(x) OVER (ORDER BY day RANGE BETWEEN 3 PRECEDING AND 1 PRECEDING) FROM s ORDER BY day => NULL | 1 | NULL | 4
        SELECT count(*) FILTER (WHERE x > 0) OVER (ORDER BY day RANGE BETWEEN 1 FOLLOWING AND 2 FOLLOWING) FROM s ORDER BY day => 1 | 0 | 0 | 0
        SELECT bool_or(x = 1) OVER (ORDER BY day ROWS 1 PRECEDING) FROM s ORDER BY day => true | true | false | false
        SELECT stddev_pop(nullif(x, 2)) OVER (ORDER BY day ROWS CURRENT ROW) FROM s ORDER BY day => 0.0 | NULL | 0.0 | NULL
        SELECT var_pop(nullif(x, 2)) OVER w, var_samp(nullif(x, 2)) OVER w FROM s WINDOW w AS (ORDER BY day ROWS CURRENT ROW) ORDER BY day => 0.0 NULL | NULL NULL | 0.0 NULL | NULL NULL
        SELECT bit_xor(x) OVER (ORDER BY day ROWS CURRENT ROW) FROM s ORDER BY day => 1 | 2 | 4 | NULL
        SELECT regr_count(x, day) OVER (ORDER BY day ROWS BETWEEN 1 FOLLOWING AND 1 FOLLOWING) FROM s ORDER BY day => 1 | 1 | 0 | 0
        SELECT (regr_count(x, day) OVER w)::INT, (approx_distinct(x) OVER w)::INT FROM s WINDOW w AS (ORDER BY day ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) ORDER BY day => 0 0 | 1 1 | 2 2 | 3 3
        SELECT lead(x, 2) IGNORE NULLS OVER (ORDER BY day) FROM s ORDER BY day => 4 | NULL | NULL | NULL
        SELECT lead(x, 1) IGNORE NULLS OVER (ORDER BY day) FROM s ORDER BY day => 2 | 4 | NULL | NULL
        SELECT first_value(x ORDER BY day % 2, day % 2 DESC, day) FROM s => 2
        SELECT DISTINCT ON (day % 2) x FROM s ORDER BY day % 2, day % 2, day => 2 | 1
        SELECT max(x) FROM s GROUP BY day ORDER BY 1 DESC LIMIT 4 => 4 | 2 | 1 | NULL
        SELECT 'a' AS part, day FROM s UNION ALL SELECT 'b', day + 10 FROM s ORDER BY part DESC, day LIMIT 1 => b 11",
    );
}

#[test]
fn a_null_condition_filters_a_row_out_of_first_and_last() {
    Database::new("CREATE TABLE t AS SELECT value % 2 AS g, value AS v, nullif(value, 5) AS n FROM range(6)").check(
        "SELECT first_value(v ORDER BY v DESC) FILTER (WHERE n < 9), last_value(v ORDER BY v) FILTER (WHERE n < 9) FROM t GROUP BY g ORDER BY g => 4 4 | 3 3",
    );
}

#[test]
fn a_median_of_huge_doubles_is_finite() {
    Database::new("").check("SELECT median(v) FROM (VALUES (1.7e308), (1.7e308)) t (v) => 1.7e308");
}
