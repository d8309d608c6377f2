//! Large SQL works up to the stated limits, and is refused past them.

use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionConfig;
use pennon_sql::MAX_SQL_BYTES;

use crate::fixture::Database;

fn database() -> Database {
    let config = SessionConfig::new().with_target_partitions(2);
    Database::with(
        config,
        RuntimeEnv::default(),
        "CREATE TABLE t (a BIGINT); INSERT INTO t VALUES (1)",
    )
}

fn list(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

fn nest(depth: usize, open: &str, core: &str, close: &str) -> String {
    format!("{}{core}{}", open.repeat(depth), close.repeat(depth))
}

/// A chain of CTEs, in each of which `@` stands for the one before.
fn ctes(count: usize, body: &str) -> String {
    let links = list(count, ", ", |i| {
        format!("c{} AS ({})", i + 1, body.replace('@', &format!("c{i}")))
    });
    format!("WITH c0 AS (SELECT a FROM t), {links} SELECT a FROM c{count} WHERE a > 0")
}

#[test]
fn long_lists_work() {
    let db = database();
    assert_eq!(
        db.rows(&format!(
            "SELECT a FROM t WHERE a IN ({})",
            list(100_000, ", ", |i| i.to_string())
        )),
        "1"
    );
    assert_eq!(
        db.rows(&format!(
            "SELECT count(*) FROM (VALUES {})",
            list(100_000, ", ", |i| format!("({i})"))
        )),
        "100000"
    );
}

#[test]
fn long_chains_work() {
    let db = database();
    for (sql, answer) in [
        (
            format!(
                "SELECT a FROM t WHERE {}",
                list(1_000, " OR ", |i| format!("a = {i}"))
            ),
            "1",
        ),
        (
            format!(
                "SELECT a FROM t WHERE {}",
                list(300, " AND ", |i| format!("a % {} > 0", i + 2))
            ),
            "1",
        ),
        (format!("SELECT a{} FROM t", " + a".repeat(100)), "101"),
        (
            format!(
                "SELECT count(*) FROM ({})",
                list(300, " UNION ALL ", |i| format!("SELECT {i}"))
            ),
            "300",
        ),
        (format!("SELECT {} FROM t", nest(64, "(", "a", ")")), "1"),
        (
            format!("SELECT a FROM {}", nest(64, "(SELECT a FROM ", "t", ")")),
            "1",
        ),
        (
            format!(
                "SELECT count(*) FROM t {}",
                list(20, " ", |i| format!("JOIN t t{i} ON t.a = t{i}.a"))
            ),
            "1",
        ),
        (ctes(50, "SELECT a + 1 AS a FROM @"), "51"),
        (
            ctes(
                20,
                "SELECT (SELECT count(*) FROM t WHERE t.a <= u.a) AS a FROM @ u LIMIT 5",
            ),
            "1",
        ),
    ] {
        assert_eq!(db.rows(&sql), answer);
    }
}

#[test]
fn past_a_limit_is_refused() {
    let db = database();
    for (sql, limit) in [
        (
            format!("SELECT '{}'", "x".repeat(MAX_SQL_BYTES)),
            "16777216 bytes",
        ),
        (
            format!("SELECT 1{}", " ".repeat(4_000_000)),
            "4000000 words",
        ),
        (
            format!("SELECT {}", nest(100_000, "(", "1", ")")),
            "64 levels",
        ),
        (format!("SELECT {}true", "NOT ".repeat(10_000)), "limit of"),
        (format!("SELECT {}1", "- ".repeat(10_000)), "64 levels"),
        (
            format!("SELECT {}1", "INTERVAL ".repeat(10_000)),
            "64 levels",
        ),
        (
            format!("{}SELECT 1", "EXPLAIN ".repeat(10_000)),
            "64 levels",
        ),
        (
            format!("SELECT NULL::{}INT", "ARRAY<".repeat(10_000)),
            "64 levels",
        ),
        (
            format!("SELECT NULL::INT{}", "[]".repeat(10_000)),
            "64 levels",
        ),
        (format!("SELECT 1{}", "+1".repeat(200_000)), "100000 words"),
        (format!("SELECT 1{}", "+1".repeat(49_000)), "256 chained"),
        (
            format!("SELECT 1{}", " IS NULL".repeat(40_000)),
            "256 chained",
        ),
        (
            format!("SELECT 1{}", " IS DISTINCT FROM 1".repeat(20_000)),
            "256 chained",
        ),
        (
            format!("SELECT true{}", " OR true".repeat(40_000)),
            "uses of AND, OR",
        ),
        (
            format!("SELECT 1, 2{}", " UNION ALL SELECT 1, 2".repeat(10_000)),
            "1000 uses of UNION",
        ),
        (format!("SELECT 1{}", ", 1".repeat(10_000)), "4096 items"),
        (
            format!("SELECT 1 FROM t{}", ", t".repeat(10_000)),
            "64 tables",
        ),
        (
            format!("SELECT 1 FROM t GROUP BY CUBE (a{})", ", a".repeat(30)),
            "12 columns",
        ),
        (
            format!(
                "SELECT 1 FROM t GROUP BY ROLLUP (a{})",
                ", a".repeat(100_000)
            ),
            "64 columns",
        ),
        (
            format!("SELECT 1 FROM t GROUP BY a{}", ", ROLLUP (a)".repeat(13)),
            "4096 grouping sets",
        ),
        (
            format!(
                "SELECT {} FROM t",
                list(1_000, ", ", |i| format!("sum(a) OVER (ORDER BY a + {i})"))
            ),
            "64 different",
        ),
        (
            format!(
                "SELECT arrow_cast(NULL, '{}')",
                nest(100_000, "List(", "Int64", ")")
            ),
            "256 pairs",
        ),
        (ctes(100_000, "SELECT a FROM t"), "tables and SELECTs"),
        (
            format!("SELECT {}", nest(30, "(SELECT ", "1", ")")),
            "8 levels of subqueries",
        ),
        (
            format!("SELECT * FROM {}", nest(30, "((SELECT * FROM ", "!", "))")),
            "doubled parentheses",
        ),
        (
            format!("SELECT {} FROM t", nest(40, "coalesce(", "a", ", 1)")),
            "100000 terms",
        ),
        (
            ctes(
                20,
                "SELECT a FROM @ u WHERE EXISTS (FROM (FROM t WHERE t.a <= u.a) d)",
            ),
            "subqueries into joins",
        ),
        (ctes(1_000, "SELECT a FROM @"), "128 joins"),
        (
            ctes(40, "SELECT a FROM @ UNION ALL SELECT a FROM @"),
            "tables and SELECTs",
        ),
        (ctes(60, "SELECT a + a AS a FROM @"), "100000 terms"),
    ] {
        let error = db.answer(&sql).unwrap_err();
        assert!(
            error.contains("past the limit") && error.contains(limit),
            "{sql:.80}: {error}"
        );
    }
}

#[test]
fn a_deep_syntax_error_does_not_hang_the_parser() {
    let error = database()
        .answer(&format!("SELECT {}", nest(60, "CAST(", "1 +", " AS INT)")))
        .unwrap_err();
    assert!(error.starts_with("syntax error"), "{error}");
}

#[test]
fn views_that_double_are_refused() {
    let db = database();
    db.answer("CREATE VIEW v0 AS SELECT a FROM t").unwrap();
    let double = |i: usize| {
        db.answer(&format!(
            "CREATE VIEW v{} AS SELECT a FROM v{i} UNION ALL SELECT a FROM v{i}",
            i + 1
        ))
    };
    let error = (0..16).find_map(|i| double(i).err()).unwrap();
    assert!(error.contains("counting a CTE or a view"), "{error}");
}
