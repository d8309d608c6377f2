//! Lambdas, list comprehensions and TRY.

use crate::fixture::Database;

fn database() -> Database {
    Database::new(
        "CREATE TABLE t (x INT, l INT[], lambda INT);
         INSERT INTO t VALUES (1, [1, 2, 3], 7), (2, [], 8), (3, NULL, 9), (4, [NULL, 5], 0)",
    )
}

#[test]
fn a_lambda_sees_its_parameters_first_and_then_the_query() {
    database().check(
        r#"SELECT list_transform(l, lambda x: x + t.x) FROM t ORDER BY x => [2, 3, 4] | [] | NULL | [NULL, 9]
        SELECT list_filter(l, (v, i) -> i > 1 AND v > x + 1) FROM t ORDER BY x => [3] | [] | NULL | []
        SELECT [[a * b FOR a IN [1, 2]] FOR b IN l IF b > 2] FROM t WHERE x = 1 => [[3, 6]]
        SELECT l.list_transform(V -> v * 2).list_sum() FROM t WHERE x = 1 => 12
        SELECT list_transform([{'a': 1}], s -> s.A + sum(x)) FROM t => [11]
        SELECT list_transform([1], v -> v + rank() OVER (ORDER BY x DESC)) FROM t ORDER BY x LIMIT 1 => [5]
        SELECT (SELECT list_transform([10], v -> v + x)) FROM t ORDER BY x LIMIT 1 => [11]
        SELECT lambda, l[lambda - 6:2] FROM t WHERE x = 1 => 7 [1, 2]
        SELECT list_transform(['{"a": 1}'], j -> j -> 'a') => [1]
        SELECT list_transform(l, v -> sum(v)) FROM t => error: parameter inside an aggregate
        SELECT list_transform(l, v -> (SELECT v)) FROM t => error: a subquery inside a lambda
        SELECT list_transform(x, v -> v) FROM t => error: goes over a list, not INTEGER
        SELECT list_transform(l, 1) FROM t => error: is called as
        SELECT abs(lambda v: v) => error: abs takes no lambda"#,
    );
}

#[test]
fn different_lambdas_are_different_calls() {
    database().check(
        "SELECT sum(len(list_filter(l, v -> v > 1))), sum(len(list_filter(l, v -> v > 2))) FROM t => 3 2
        SELECT list_transform(l, v -> 0 * v) z, count(*) FROM t WHERE x < 3 GROUP BY list_transform(l, w -> 0 * w) ORDER BY z => [] 1 | [0, 0, 0] 1
        SELECT list_transform(l, v -> v + 1), list_transform([10], v -> v + 1) FROM t WHERE x = 1 => [2, 3, 4] [11]
        SELECT list_unique(list_transform(range(5), v -> random())) => 5",
    );
}

#[test]
fn a_body_follows_the_dialect() {
    database().check(
        "SELECT list_transform([9223372036854775807], v -> v + 1) => error: overflow
        SELECT list_transform([2.5, 3.5], v -> v::INT) => [2, 4]
        SELECT list_transform([0, 2], v -> CASE WHEN v > 0 THEN 4 / v END) => [NULL, 2]
        SELECT list_sum(list_transform(range(10000), (v, i) -> i - v)) => 10000",
    );
}

#[test]
fn reduce_widens_its_result() {
    database().check(
        "SELECT list_reduce(l, (a, v) -> a + v, 0.5) FROM t ORDER BY x => 6.5 | 0.5 | NULL | NULL
        SELECT list_reduce([1, 2], (a, v) -> a + v / 4e0) => 1.5
        SELECT list_reduce([5, 6, 7], (a, v, i) -> a * 10 + i) => 523
        SELECT list_reduce(l, (a, v) -> a + v) FROM t => error: empty list needs an initial value",
    );
}

#[test]
fn try_gives_null_for_the_rows_that_fail() {
    database().check(
        "SELECT TRY(72 / lambda), TRY((x * 50)::TINYINT) FROM t ORDER BY x => 10 50 | 9 100 | 8 NULL | NULL NULL
        SELECT TRY('a'::INT), TRY(1 / 0), TRY(1) => NULL NULL 1
        SELECT TRY(nothing) FROM t => error: unknown column",
    );
}

#[test]
fn a_lambda_may_use_a_computed_group_key() {
    Database::new("CREATE TABLE t AS SELECT value AS n, [value] AS l FROM range(4)").check(
        "SELECT n % 2, list_transform(list(n ORDER BY n), lambda x: x + n % 2) FROM t GROUP BY 1 ORDER BY 1 => 0 [0, 2] | 1 [2, 4]
        SELECT TRY(len(l) + 1), max(list_filter([1], lambda x: x = len(l))) FROM t GROUP BY (len(l)) => 2 [1]
        SELECT TRY(1 // n) AS q, count(*) FROM t GROUP BY 1 ORDER BY q => 0 2 | 1 1 | NULL 1
        SELECT list_transform([5], lambda n: n % 2) FROM t GROUP BY n % 2 => [1] | [1]",
    );
}
