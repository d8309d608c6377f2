//! PIVOT, UNPIVOT, SUMMARIZE, COLUMNS and samples.

use crate::fixture::Database;

const NUMBERS: &str = "CREATE TABLE n AS SELECT value AS v, value % 2 AS odd FROM range(1000)";

fn database() -> Database {
    Database::new(&format!(
        r#"CREATE TABLE sales (shop TEXT, year INT, amount INT);
         INSERT INTO sales VALUES ('a', 2023, 1), ('a', 2024, 2), ('a', 2024, 4), ('it''s "b"', 2024, 8), ('c', NULL, NULL);
         {NUMBERS}"#
    ))
}

#[test]
fn pivot_makes_a_column_of_each_value() {
    let db = database();
    db.check(
        r#"PIVOT sales ON year USING sum(amount) ORDER BY shop => a 1 6 | c NULL NULL | it's "b" NULL 8
        PIVOT sales ON year IN (2024, NULL) GROUP BY shop ORDER BY 1 LIMIT 2 => a 2 0 | c 0 1
        PIVOT sales ON shop USING max(amount) + 1 GROUP BY year ORDER BY year LIMIT 2 => 2023 2 NULL NULL | 2024 5 NULL 9
        WITH s AS (FROM sales WHERE shop = 'a'), p AS (PIVOT s ON year USING list(amount ORDER BY amount)) SELECT "2024" FROM p => [2, 4]
        FROM sales PIVOT (sum(amount) FOR year IN (2023 AS old, 2024)) p WHERE p.old = 1 => a 1 6
        PIVOT sales ON year IN (SELECT year FROM sales WHERE year > 2023) USING count_if(amount > 2) ORDER BY 1 LIMIT 1 => a 1
        PIVOT (FROM sales WHERE false) ON year USING sum(amount) =>
        PIVOT sales ON year USING amount => error: takes aggregates
        PIVOT range(5000) ON value => error: limit of 4096
        CREATE VIEW p AS PIVOT sales ON year => error: in a view
        SELECT pivot.pivot FROM (SELECT 1 AS pivot) AS pivot JOIN n ON v = 0 => 1"#,
    );
    assert_eq!(
        db.names("PIVOT sales ON shop, year IN (2024) USING sum(amount) AS total"),
        ["a_2024_total", "c_2024_total", "it's \"b\"_2024_total"]
    );
}

#[test]
fn unpivot_stacks_columns() {
    database().check(
        "UNPIVOT (SELECT 'x' k, 1 a, NULL::INT b, 3 c) ON a, b, c AS other ORDER BY value => x a 1 | x other 3
        SELECT n, v FROM (UNPIVOT (SELECT 'x' k, 1 a, 2 b) ON COLUMNS(* EXCLUDE k) INTO NAME n VALUE v) ORDER BY n => a 1 | b 2
        FROM (SELECT 1 a, NULL::INT b) UNPIVOT INCLUDE NULLS (v FOR n IN (a, b)) ORDER BY n => a 1 | b NULL
        UNPIVOT (SELECT 1 a, 2 b, 3 c, 4 d) ON (a, b), (c, d) INTO NAME n VALUE x, y ORDER BY n => a_b 1 2 | c_d 3 4
        SELECT n FROM (SELECT 1 a) UNPIVOT INCLUDE NULLS (v FOR n IN (a)) u JOIN sales ON v = amount => a
        UNPIVOT sales ON amont => error: did you mean \"amount\"",
    );
}

#[test]
fn summarize_has_a_row_for_each_column() {
    database().check(
        "SELECT column_name, column_type, min, max, approx_unique, avg, count, null_percentage FROM (SUMMARIZE sales) LIMIT 2 OFFSET 1 => year INTEGER 2023 2024 2 2023.75 5 20.00 | amount INTEGER 1 8 4 3.75 5 20.00
        SUMMARIZE SELECT DATE '2024-01-02' AS \"it's\" => it's DATE 2024-01-02 2024-01-02 1 2024-01-02 NULL 2024-01-02 2024-01-02 2024-01-02 1 0.00
        SUMMARIZE SELECT [1] l WHERE false => l BIGINT[] NULL NULL 0 NULL NULL NULL NULL NULL 0 NULL
        SELECT q50 FROM (SUMMARIZE FROM range(5)) => 2",
    );
}

#[test]
fn columns_repeats_an_item() {
    let db = database();
    db.check(
        r#"SELECT max(COLUMNS(*)) FROM sales => it's "b" 2024 8
        SELECT COLUMNS('^(y|a)') + 1 FROM sales WHERE amount = 1 => 2024 2
        SELECT count(COLUMNS(['Year'])) FROM sales => 4
        SELECT count(*) FROM sales WHERE shop <> 'a' AND COLUMNS(*) IS NOT NULL => 1
        SELECT COLUMNS('none') FROM sales => error: matches no column"#,
    );
    assert_eq!(
        db.names(r#"SELECT min(COLUMNS(*)) AS "min_\0" FROM n"#),
        ["min_v", "min_odd"]
    );
    assert_eq!(db.names("SELECT * RENAME (v AS w) FROM n"), ["w", "odd"]);
}

#[test]
fn a_sample_has_the_size_that_was_asked_for() {
    database().check(
        "SELECT count(*), count(DISTINCT v), max(v) > 10 FROM n USING SAMPLE 10 => 10 10 true
        SELECT count(*) FROM n TABLESAMPLE reservoir(12.5%) => 125
        SELECT count(*) BETWEEN 150 AND 450 FROM n USING SAMPLE 30% (bernoulli) => true
        SELECT count(*) BETWEEN 150 AND 450 FROM (SELECT odd FROM n) TABLESAMPLE BERNOULLI (30) REPEATABLE (1) => true
        SELECT count(*) < 100 FROM n WHERE odd = 1 USING SAMPLE 100 ROWS => true
        SELECT count(a.v), count(b.v) FROM n a TABLESAMPLE 7 ROWS JOIN n b USING (v) => 7 7
        SELECT count(b.v) FROM n a JOIN n b USING (v) USING SAMPLE 7 => 7
        WITH s AS (FROM n USING SAMPLE 20) SELECT count(*) FROM s a JOIN s b USING (v) => 20
        DELETE FROM n TABLESAMPLE 10% USING sales => error: or a sample
        UPDATE n TABLESAMPLE 10% SET v = 0 => error: not supported
        UPDATE n SET v = 0 FROM sales USING SAMPLE 1 => error: put it in a subquery
        FROM range(10) ORDER BY 1 DESC LIMIT 25% OFFSET 1 => 8 | 7
        WITH r AS (FROM range(3)) SELECT * FROM r UNION SELECT 9 ORDER BY 1 LIMIT 50 PERCENT => 0 | 1
        FROM n LIMIT 101% => error: from 0 to 100
        SELECT count(*) FROM (FROM n LIMIT 10 % 3) => 1
        FROM n USING SAMPLE 101% => error: 0 to 100 percent
        FROM n USING SAMPLE 0.5 => error: whole number of rows",
    );
}

#[test]
fn a_seed_gives_one_sample_on_any_number_of_threads() {
    let sample =
        |seed| format!("SELECT list(v ORDER BY v) FROM n USING SAMPLE 10 ROWS (reservoir, {seed})");
    let alone = Database::on_one_thread(NUMBERS);
    assert_eq!(database().rows(&sample(1)), alone.rows(&sample(1)));
    assert_ne!(alone.rows(&sample(1)), alone.rows(&sample(2)));
}
