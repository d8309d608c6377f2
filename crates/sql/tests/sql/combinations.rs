//! Features that work alone, and that DataFusion gets wrong together.

use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::SessionConfig;

use crate::fixture::Database;

const SETUP: &str =
    "CREATE TABLE t (g TEXT, x INT); INSERT INTO t VALUES ('b', 1), ('a', 2), ('c', 3), ('c', 4);
    CREATE TABLE u (x INT, d DECIMAL(4, 1) NOT NULL); INSERT INTO u VALUES (1, 2.5), (3, 4.0)";

fn check(cases: &str) {
    Database::new(SETUP).check(cases);
    Database::on_one_thread(SETUP).check(cases);
}

#[test]
fn calls_and_keys_may_differ_only_in_their_subqueries() {
    check(
        "SELECT sum(x + (SELECT max(x) FROM t)), sum(x + (SELECT max(x) FROM u)) FROM t => 26 22
        SELECT count(*) FILTER (WHERE x > (SELECT min(x) FROM u)), count(*) FILTER (WHERE x > (SELECT max(x) FROM u)) FROM t => 3 1
        SELECT count(*) FILTER (WHERE x > ANY (SELECT x FROM u)), count(*) FILTER (WHERE x > ANY (SELECT x + 1 FROM u)) FROM t => 3 2
        SELECT lag(x + (SELECT min(x) FROM u)) OVER w, lag(x + (SELECT max(x) FROM u)) OVER w FROM t WINDOW w AS (ORDER BY x) ORDER BY x DESC LIMIT 1 => 4 6
        SELECT x IN (SELECT x FROM u), x IN (SELECT x + 1 FROM u), count(*) FROM t GROUP BY 1, 2 ORDER BY 1 => false true 2 | true false 2
        SELECT sum((SELECT count(*) FROM u WHERE u.x = t.x)), sum((SELECT count(*) FROM u WHERE u.x < t.x)) FROM t => 2 4",
    );
}

#[test]
fn a_subquery_may_be_correlated_on_several_computed_keys() {
    check(
        "SELECT (SELECT count(*) FROM u WHERE u.x + 1 = t.x AND u.x * 2 = t.x) FROM t ORDER BY x => 0 | 1 | 0 | 0",
    );
}

#[test]
fn decimals_keep_their_type_beside_zero_and_one() {
    check(
        "SELECT count(*) FROM u WHERE 0 >= d * 0.0 => 2
        SELECT d % 1, d * 0, 1.0 * d FROM u ORDER BY x => 0.5 0.0 2.50 | 0.0 0.0 4.00",
    );
}

#[test]
fn ranks_meet_signed_numbers() {
    check(
        "SELECT list_has(array_agg(n), 2), list_has(array_agg(n), -1) FROM (SELECT rank() OVER (ORDER BY x) AS n FROM t) => true false
        SELECT count(*) FROM (SELECT DISTINCT x AS y FROM t UNION ALL SELECT DISTINCT x FROM u UNION SELECT rank() OVER () FROM u) => 4",
    );
}

#[test]
fn a_distinct_aggregate_may_sort_by_a_using_column() {
    check(
        "SELECT array_agg(DISTINCT x ORDER BY x DESC) FROM u RIGHT JOIN t USING (x) => [4, 3, 2, 1]
        SELECT array_agg(DISTINCT x ORDER BY x DESC) FROM u FULL JOIN t USING (x) => [4, 3, 2, 1]",
    );
}

#[test]
fn a_window_may_be_partitioned_by_a_column_that_has_a_twin() {
    check(
        "SELECT DISTINCT ON (f, g) f, x FROM (SELECT g, x, (x % 2)::DOUBLE AS f FROM t) ORDER BY x => 1.0 1 | 0.0 2 | 1.0 3 | 0.0 4",
    );
}

#[test]
fn a_limited_distinct_may_have_an_ordered_input() {
    check(
        "SET datafusion.optimizer.prefer_hash_join = false; SELECT count(*) FROM (SELECT DISTINCT t.x FROM t JOIN u USING (x) LIMIT 9) => 2",
    );
}

#[test]
fn calls_and_keys_may_differ_only_in_their_casts() {
    check(
        "SELECT max(x * 3), max((x * 3)::TEXT), max(TRY_CAST(x * 3 AS DOUBLE)) FROM t => 12 9 12.0
        SELECT max(x * 3) OVER (), max((x * 3)::TEXT) OVER () FROM t LIMIT 1 => 12 9
        SELECT d::INT, d::TEXT, count(*) FROM u GROUP BY d::INT, d::TEXT HAVING d::INT > 3 ORDER BY d::TEXT => 4 4.0 1
        SELECT count(DISTINCT x) FROM t GROUP BY g::BYTEA, g ORDER BY 1 => 1 | 1 | 2
        SELECT grouping(d::INT), d::INT AS n FROM u GROUP BY ROLLUP (d::INT) ORDER BY n => 0 3 | 0 4 | 1 NULL",
    );
}

#[test]
fn a_null_inside_a_key_is_above_every_value_everywhere() {
    check(
        "SELECT DISTINCT ON (g) x FROM t WHERE g = 'c' ORDER BY g, [nullif(x, 3)] NULLS FIRST => 4
        SELECT DISTINCT ON ([nullif(x, 3)]) x FROM t ORDER BY [nullif(x, 3)] DESC, g => 3 | 4 | 2 | 1
        SELECT count(*) OVER (ORDER BY g, {'a': 1, 'b': nullif(x, 3)}) FROM t ORDER BY x => 2 | 1 | 4 | 3
        SELECT value FROM range(9) ORDER BY [1, nullif(value, 0)] LIMIT 2 => 1 | 2
        SELECT first_value(value ORDER BY {'a': nullif(value, 0)}) FROM range(9) => 1",
    );
}

#[test]
fn grouping_sets_may_have_equal_calls() {
    check(
        "SELECT array_agg(x ORDER BY x DESC, x), array_agg(x ORDER BY x DESC) FROM u GROUP BY CUBE (d) ORDER BY d => [1] [1] | [3] [3] | [3, 1] [3, 1]",
    );
}

#[test]
fn windows_may_have_opposite_orders() {
    check(
        "SELECT bool_or(x = 2) OVER (ORDER BY x), rank() OVER (ORDER BY x DESC NULLS FIRST), bit_or(x) OVER (ORDER BY x) FROM t ORDER BY x => false 4 1 | true 3 3 | true 2 3 | true 1 7",
    );
}

#[test]
fn a_distinct_list_keeps_its_order_on_rows_sorted_the_other_way() {
    check(
        "SELECT array_agg(DISTINCT x ORDER BY x DESC NULLS FIRST), array_agg(x) FROM (FROM u ORDER BY x) => [3, 1] [1, 3]",
    );
}

#[test]
fn dictionaries_with_any_keys_meet_in_a_call() {
    check(
        "SELECT coalesce(arrow_cast(nullif(g, 'b'), 'Dictionary(UInt64, Utf8)'), arrow_cast(upper(g), 'Dictionary(Int32, Utf8)')) FROM t ORDER BY x LIMIT 2 => B | a",
    );
}

#[test]
fn window_calls_may_become_equal() {
    check(
        "SELECT rank() OVER (PARTITION BY 1 + 1 ORDER BY x), rank() OVER (PARTITION BY 2 ORDER BY x) AS r FROM t QUALIFY r > 3 => 4 4",
    );
}

#[test]
fn a_subquery_with_a_lateral_join_is_not_correlated() {
    check(
        "SELECT count(*) FILTER (WHERE x > ALL (SELECT v FROM u, unnest([u.x]) AS n(v))) FROM t => 1
        SELECT sum(x + (SELECT max(v) FROM u, unnest([u.x]) AS n(v))) FROM t => 22",
    );
}

#[test]
fn each_of_many_sort_keys_keeps_its_order() {
    let ties: Vec<_> = (1..=40).map(|n| format!("x / {}", n + 10)).collect();
    let ties = ties.join(", ");
    check(&format!(
        "SELECT x FROM t ORDER BY {ties}, g DESC, x => 3 | 4 | 1 | 2
        SELECT x FROM t ORDER BY {ties}, nullif(g, 'b') NULLS FIRST, x DESC LIMIT 3 => 1 | 2 | 4
        SELECT x FROM t ORDER BY {ties}, nullif(g, 'c') DESC, [x] DESC => 1 | 2 | 4 | 3
        SELECT x FROM t ORDER BY {ties}, (x - 2.5e0) * 0, x DESC => 4 | 3 | 2 | 1"
    ));
}

#[test]
fn lists_of_one_group_may_have_opposite_orders() {
    check(
        "SELECT array_agg(x ORDER BY x NULLS FIRST), array_agg(x ORDER BY x DESC) FROM u GROUP BY ROLLUP (d) ORDER BY d => [1] [1] | [3] [3] | [1, 3] [3, 1]
        SELECT array_agg(g ORDER BY x DESC, g), array_agg(x ORDER BY x NULLS FIRST) FROM t GROUP BY x > 0 => [c, c, a, b] [1, 2, 3, 4]",
    );
}

#[test]
fn a_join_key_may_span_tables() {
    check(
        "SELECT count(*) FROM t a CROSS JOIN u JOIN t b ON a.g = b.g AND a.x + u.x = b.x => 1
        SELECT count(*) FROM t a, u, t b WHERE a.g = b.g AND a.x + u.x = b.x => 1",
    );
}

#[test]
fn a_merge_join_keeps_a_constant_condition() {
    let mut config = SessionConfig::new().with_target_partitions(3);
    config.options_mut().optimizer.prefer_hash_join = false;
    Database::with(config, RuntimeEnv::default(), SETUP)
        .check("SELECT count(*) FROM t FULL JOIN u ON t.x = u.x AND u.x <> NULL::INT => 6");
}

#[test]
fn an_aggregate_over_a_moving_frame_is_not_sorted() {
    check(
        "SELECT count(*) OVER (ORDER BY g GROUPS BETWEEN 1 PRECEDING AND 1 PRECEDING) AS n FROM (FROM t UNION ALL SELECT 'a', 0) ORDER BY n => 0 | 0 | 1 | 1 | 2
        SELECT count(*) OVER (PARTITION BY x > 2 ORDER BY x ROWS 1 PRECEDING) AS n FROM t ORDER BY n => 1 | 1 | 2 | 2
        SELECT max(nullif(x, 1)) OVER (ORDER BY x) AS m FROM t ORDER BY m => 2 | 3 | 4 | NULL
        SELECT max(x) OVER (ORDER BY x ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) AS m FROM t ORDER BY m DESC NULLS FIRST => NULL | 4 | 4 | 4",
    );
}

#[test]
fn an_offset_may_have_more_digits_than_its_key() {
    check(
        "SELECT count(*) OVER (ORDER BY d RANGE BETWEEN 5000 PRECEDING AND CURRENT ROW) FROM u ORDER BY x => 1 | 2",
    );
}

#[test]
fn a_repeated_subquery_is_the_same_expression() {
    check(
        "SELECT DISTINCT x + (SELECT max(x) FROM (FROM u), (SELECT 1)) FROM t ORDER BY x + (SELECT max(x) FROM (FROM u), (SELECT 1)) DESC LIMIT 1 => 7",
    );
}

#[test]
fn a_union_gives_every_batch_its_own_schema() {
    let sql = "SELECT d FROM u UNION ALL SELECT nullif(d, 2.5) FROM u";
    let batches = Database::on_one_thread(SETUP).run(sql).unwrap();
    assert!(batches.len() > 1);
    assert!(
        batches
            .iter()
            .all(|batch| batch.schema().field(0).is_nullable())
    );
}

#[test]
fn bounds_on_one_column_all_hold() {
    check(
        "SELECT count(*) FROM t WHERE x <= 2 AND 1 + 1 > x => 1
        SELECT count(*) FROM t WHERE x = 2 AND 1 + 1 = x => 1
        SELECT count(*) FROM (SELECT x, 2::INT AS n FROM t) WHERE x >= 2 AND n < x => 2
        SELECT count(*) FROM (SELECT x, NULL::INT AS n FROM t) WHERE x > n AND x > 1 => 0
        SELECT count(*) FROM t JOIN u ON t.x = u.x AND 1 < t.x WHERE t.x >= 1 => 1",
    );
}

#[test]
fn a_subquery_without_rows_is_null_whatever_its_column_folds_to() {
    check(
        "SELECT c FROM (SELECT (SELECT grouping(g) FROM t WHERE x > 9 GROUP BY g) c) GROUP BY c => NULL
        SELECT c FROM (SELECT (SELECT CASE WHEN 1 = 1 THEN 1 END FROM t WHERE x > 9) c) GROUP BY c => NULL
        SELECT c FROM (SELECT (SELECT d FROM t LEFT JOIN u USING (x) WHERE d > 9) c) GROUP BY c => NULL",
    );
}

#[test]
fn calls_and_keys_may_differ_in_the_cast_of_a_constant() {
    check(
        "SELECT count(*) + count(CAST(1 AS VARCHAR)) FROM t => 8
        SELECT concat(max(DATE '2020-1-2'), ' ', max('2020-1-2')) FROM t => 2020-01-02 2020-1-2
        SELECT concat(x / 2::DOUBLE, ' ', x / 2) FROM u GROUP BY x / 2::DOUBLE, x / 2 ORDER BY 1 => 0.5 0 | 1.5 1",
    );
}

#[test]
fn a_backward_slice_stays_within_its_list() {
    check(
        "SELECT array_slice([1, 2, 3], 9, -9, -1) => [3, 2, 1]
        SELECT array_slice([1, 2, 3], 2, 0, -1) => [2, 1]
        SELECT array_slice([1, 2, 3], 9, 3, -1) => [3]
        SELECT array_slice([1, 2, 3], 9, 4, -1) => []
        SELECT array_slice([1, 2, 3], -7, -9, -1) => []",
    );
}

#[test]
fn calls_of_a_table_function_may_differ_only_in_their_arguments() {
    check(
        "SELECT (SELECT max(value) FROM range(3)), (SELECT max(value) FROM range(5)) => 2 4
        SELECT x FROM u WHERE x IN (FROM range(2)) OR x IN (FROM range(4)) ORDER BY x => 1 | 3
        SELECT count(*) FROM u WHERE EXISTS (FROM range(1) r) AND EXISTS (FROM range(0) r) => 0",
    );
}

#[test]
fn a_cte_may_say_whether_it_is_materialized() {
    check(
        "WITH a AS MATERIALIZED (FROM u), b AS NOT MATERIALIZED (SELECT 1 AS x) SELECT count(*) FROM a JOIN b USING (x) => 1
        SELECT y FROM (SELECT 2) AS materialized (y) => 2",
    );
}
