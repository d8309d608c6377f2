//! Literals, mixed types and overflow.

use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal64Array, Int64Array, RecordBatch};
use datafusion::common::DFSchema;
use datafusion::prelude::{col, lit};

use crate::fixture::Database;

fn database() -> Database {
    Database::new(
        "CREATE TABLE t (i INT, b BIGINT, d DECIMAL(15,2), f FLOAT, x DOUBLE, v FLOAT[2]);
         INSERT INTO t VALUES (7, 9223372036854775807, 2.50, 0.1, 0.30000000000000004, [3.0, 4.0])",
    )
}

#[test]
fn literals() {
    database().check(
        "SELECT 0.1 + 0.2 = 0.3, 0.05, 1 - 0.05 => true 0.05 0.95
        SELECT 1e300, -1.5E-300, 1e3, 1e300 > 0.5 => 1e300 -1.5e-300 1000.0 true
        SELECT 0.1234567890123456789012345678901234567890 => 0.12345678901234568
        SELECT x, 0.9007199254740993::double FROM t => 0.30000000000000004 0.9007199254740993
        VALUES (0.5), (1e300) => 0.5 | 1e300
        SELECT 0.5 AS x UNION ALL SELECT 1e300 ORDER BY x => 0.5 | 1e300
        SELECT arrow_typeof('a'::VARCHAR), arrow_typeof(1::UINTEGER) => Utf8 UInt32",
    );
}

#[test]
fn floats_win_over_decimals() {
    database().check(
        "SELECT f = 0.1, f = 1e-1, f IN (0.1, 0.2), x > 0.3, x < d FROM t => true false true true true
        SELECT arrow_typeof(f * 0.5), arrow_typeof(x + d) FROM t => Float32 Float64
        SELECT coalesce(x * 1e300, 0.5) > 1e299, CASE WHEN i = 0 THEN 0.5 ELSE x END FROM t => true 0.30000000000000004
        SELECT count(*) FROM t WHERE 1e300 * x NOT IN (SELECT d FROM t) => 1
        SELECT lag(x, 1, 0.5) OVER (ORDER BY i) FROM t => 0.5",
    );
}

#[test]
fn division() {
    database().check(
        "SELECT i / 2, d / 3, 1 / 3.0, i / d, d / 0 FROM t => 3 0.8333333333333334 0.3333333333333333 2.8 inf
        SELECT d / 4 FROM t a JOIN t b USING (d) => 0.625
        SELECT i / 0 FROM t => error: division by zero",
    );
}

#[test]
fn functions_take_decimal_literals() {
    database().check(
        "SELECT sqrt(2.25), power(6.25, 0.5), power(2, 0.5), ln(1.0), log(100.0), exp(0.0) => 1.5 2.5 1.4142135623730951 0.0 2.0 1.0
        SELECT sqrt(2.0), atan2(1.0, 1.0), nanvl(0.1, 0.2), log(2.0, 8) => 1.4142135623730951 0.7853981633974483 0.1 3.0
        SELECT round(2.55, 1), floor(2.5), ceil(2.5), abs(-2.5), trunc(2.5), isnan(2.5) => 2.6 2.0 3.0 2.5 2.0 false
        SELECT array_distance(v, [0.0, 0.0]), inner_product(v, [0.5, 1]), cosine_distance(v, [3.0, 4e0]) FROM t => 5.0 5.5 0.0
        SELECT [0.1, -2, 1e-30], array_has([2.5], d::DOUBLE) FROM t => [0.1, -2.0, 1e-30] true
        SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY i), approx_percentile_cont(i, 0.5) FROM t => 7.0 7.0
        SELECT stddev_pop(d), median(d), corr(d, d) FROM t => 0.0 2.50 NULL
        SELECT to_timestamp(1.5) => 1970-01-01T00:00:01.500Z",
    );
}

#[test]
fn casts_round() {
    database().check(
        "SELECT d::INT, (-d)::INT, 2.7::DOUBLE::INT, 2.5::DOUBLE::INT, 2.55::DECIMAL(3,1) FROM t => 3 -3 3 2 2.6
        SELECT count(*) FROM t WHERE d::INT = 3 AND d::DECIMAL(5,0) = 3 => 1",
    );
}

#[test]
fn comparisons_leave_the_column_bare() {
    let db = database();
    for (condition, filter) in [
        ("i = 7.0", "t.i = Int32(7)"),
        ("i > 2.5", "t.i > Int32(2)"),
        ("-2.5 > i", "t.i <= Int32(-3)"),
        ("i >= 1e3", "t.i >= Int32(1000)"),
        ("i = 2.5", "t.i < Int32(-2147483648)"),
        ("i IN (1.5, 2, 5000000000)", "t.i = Int32(2)"),
        (
            "i BETWEEN 0.5 AND 1.5",
            "t.i > Int32(0) AND t.i <= Int32(1)",
        ),
        ("d < 24", "t.d < Decimal128(Some(2400),15,2)"),
        ("d >= 0.06 - 0.005", "t.d > Decimal128(Some(5),15,2)"),
    ] {
        db.check_filter(&format!("SELECT i FROM t WHERE {condition}"), filter);
    }
}

#[test]
fn comparisons_agree_with_exact_arithmetic() {
    let db = Database::new(
        "CREATE TABLE t (i TINYINT); INSERT INTO t VALUES (-128), (-1), (0), (1), (127), (NULL)",
    );
    type Holds = fn(&f64, &f64) -> bool;
    let operators: [(&str, Holds); 6] = [
        ("=", f64::eq),
        ("<>", f64::ne),
        ("<", f64::lt),
        ("<=", f64::le),
        (">", f64::gt),
        (">=", f64::ge),
    ];
    for bound in [
        -1000.0, -128.5, -128.0, -0.5, 0.0, 0.5, 126.5, 127.0, 127.5, 1000.0,
    ] {
        for (op, holds) in operators {
            let rows = [-128.0, -1.0, 0.0, 1.0, 127.0]
                .map(|i| format!("{0} {0}", holds(&i, &bound)))
                .join(" | ");
            db.check(&format!(
                "SELECT i {op} {bound:.1}, i {op} {bound:e} FROM t ORDER BY i => {rows} | NULL NULL"
            ));
        }
    }
}

#[test]
fn integer_overflow_is_an_error() {
    database().check(
        "SELECT b + 1 FROM t => error: overflow in 9223372036854775807 + 1
        SELECT 9223372036854775807 + 1 => error: overflow
        SELECT -(-b - 1) FROM t => error: overflow
        SELECT i FROM t WHERE b * 2 < 0 => error: overflow
        SELECT max(b + i) FROM t => error: overflow
        SELECT i FROM t ORDER BY b * i => error: overflow
        SELECT 1 FROM t a JOIN t c ON a.b + 1 = c.b => error: overflow
        SELECT min(b + 1) OVER () FROM t => error: overflow
        SELECT (SELECT b + 1 FROM t) => error: overflow
        SELECT b - 1 + 1, -i, CASE WHEN i = 0 THEN b + 1 ELSE 0 END FROM t => 9223372036854775807 -7 0
        SELECT i + 1, count(*) FROM t GROUP BY ROLLUP (i + 1) ORDER BY 1 => 8 1 | NULL 1
        SELECT i FROM t LIMIT 1 + 1 => 7",
    );
}

#[test]
fn pushed_filters_can_be_checked() {
    let batch =
        RecordBatch::try_from_iter([("b", Arc::new(Int64Array::from(vec![i64::MAX])) as ArrayRef)])
            .unwrap();
    let schema = DFSchema::try_from(batch.schema()).unwrap();
    let filter = database()
        .context
        .create_physical_expr((col("b") + lit(1_i64)).lt(lit(0_i64)), &schema)
        .unwrap();
    let error = pennon_sql::checked(filter)
        .unwrap()
        .evaluate(&batch)
        .unwrap_err();
    assert_eq!(
        pennon_sql::message(&error),
        "overflow in 9223372036854775807 + 1"
    );
}

#[test]
fn narrow_decimals_are_widened() {
    let db = database();
    let narrow: ArrayRef = Arc::new(
        Decimal64Array::from(vec![5])
            .with_precision_and_scale(15, 2)
            .unwrap(),
    );
    db.context
        .register_batch(
            "narrow",
            RecordBatch::try_from_iter([("x", narrow)]).unwrap(),
        )
        .unwrap();
    db.check(
        "SELECT 1 - x, arrow_typeof(x) FROM narrow => 0.95 Decimal128(15, 2)
        SELECT 1 - arrow_cast(0.05, 'Decimal32(5, 2)') => 0.95",
    );
}

#[test]
fn counts_are_signed_in_arithmetic() {
    let setup = "CREATE TABLE t (a INT, u BIGINT UNSIGNED);
        INSERT INTO t VALUES (2, 7), (3, 18446744073709551615);
        CREATE VIEW v AS SELECT *, rank() OVER (ORDER BY a) AS r, rank() OVER (ORDER BY a DESC) AS s FROM t";
    Database::new(setup).check(
        "SELECT r / 2, (r - 1) / 2, r / a, r - s, -r FROM v ORDER BY a => 0 0 0 -1 -1 | 1 0 0 1 -2
        SELECT i / 2 FROM (SELECT max(r) + 1 AS i FROM v) => 1
        SELECT coalesce(r, 0) / 2, CASE WHEN a = 2 THEN r ELSE -3 END / 2 FROM v ORDER BY a => 0 0 | 1 -1
        SELECT x / 2 FROM (SELECT r AS x FROM v UNION ALL SELECT -3) ORDER BY x => -1 | 0 | 1
        SELECT ((SELECT max(r) FROM v) + 1) / 2 => 1
        SELECT [5, 6, 7][array_length([1, 2, 3]) - 1], array_length([1, 2, 3]) / 2 => 6 1
        SELECT substr('abc', r + 1), DATE '2024-01-01' + (r - 1) FROM v ORDER BY a => bc 2024-01-01 | c 2024-01-02
        SELECT u / 2, u / -a, u - a FROM v ORDER BY a => 3 -3 5 | 9223372036854775807 -6148914691236517205 18446744073709551612
        SELECT a FROM (SELECT a, max(u) AS m FROM t GROUP BY a) WHERE a * m > m AND m / a < m ORDER BY a => 2 | 3",
    );
}

#[test]
fn a_count_alone_comes_out_unsigned() {
    let database = Database::new("CREATE VIEW v AS SELECT rank() OVER () AS r, [1] AS l");
    let sql =
        "SELECT r, list_length(l), (SELECT max(r) FROM v), r::BIGINT AS b, r - 2 FROM v ORDER BY r";
    let schema = database.run(sql).unwrap()[0].schema();
    let types: Vec<_> = schema
        .fields()
        .iter()
        .map(|field| field.data_type().to_string())
        .collect();
    assert_eq!(types, ["UInt64", "UInt64", "UInt64", "Int64", "Int64"]);
}
