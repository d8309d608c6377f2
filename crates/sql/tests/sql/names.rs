//! Names are case-insensitive, and results keep the stored spelling.

use crate::fixture::Database;

fn database() -> Database {
    Database::new(
        "CREATE TABLE t AS SELECT 1 AS UserId, 'a' AS Kind, {'Inner': {'Leaf': 5}} AS Info, [7, 8] AS Tags;
         CREATE TABLE u AS SELECT 1 AS userid, 2 AS x, 3 AS X",
    )
}

#[test]
fn any_case_finds_a_name() {
    database().check(
        r#"SELECT UserId, userid, "UserId", "USERID", T.USERID, public.t.userid FROM t => 1 1 1 1 1 1
        SELECT x, X FROM u => 2 3
        SELECT A.userid, b.USERID FROM t a JOIN u B ON a.USERID = b.UserId => 1 1
        SELECT USERID, kind FROM t JOIN u USING (USERID) => 1 a
        SELECT count(*) FROM t NATURAL JOIN (SELECT 2 AS userid) v => 0
        SELECT kind AS K, SUM(userid) AS Total FROM t GROUP BY k HAVING TOTAL > 0 ORDER BY total => a 1
        SELECT userid + 1 AS USERID FROM t WHERE USERID = 1 ORDER BY userid => 2
        WITH Cte (One) AS (SELECT userid FROM t) SELECT CTE.one FROM cte => 1
        WITH RECURSIVE R (N) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT sum(N) FROM r => 6
        SELECT a, kind FROM t AS v (A) => 1 a
        SELECT info.inner.leaf, T.INFO.Inner.LEAF, info['inner']['leaf'], T.tags[2] FROM t => 5 5 5 8
        SELECT X FROM u WHERE EXISTS (SELECT 1 FROM t WHERE t.USERID = U.USERID AND KIND = 'a') => 3
        SELECT T.* EXCLUDE (info, TAGS) REPLACE (upper(KIND) AS kind) FROM t => 1 A
        SELECT "UPPER"(kind), Row_Number() OVER W FROM t WINDOW w AS (ORDER BY USERID) => A 1
        SELECT VALUE FROM RANGE(2) => 0 | 1
        SELECT unnest(TAGS) FROM t => 7 | 8
        SELECT userid FROM t UNION ALL SELECT x FROM u ORDER BY USERID => 1 | 2
        SELECT USERID FROM t, u => error: column "USERID" is ambiguous"#,
    );
}

#[test]
fn changes_find_columns_too() {
    Database::new("CREATE TABLE t (UserId INT, Kind TEXT)").check(
        "INSERT INTO t (KIND, userid) VALUES ('a', 1), ('b', 2) => 2
        UPDATE t SET kind = upper(KIND) WHERE USERID = 1 => 1
        DELETE FROM t WHERE userid = 2 => 1
        FROM t => 1 A",
    );
}

#[test]
fn result_columns() {
    let db = database();
    assert_eq!(
        db.names("SELECT userid, T.KIND, 1 AS MixedCase, info.inner FROM t"),
        ["UserId", "Kind", "MixedCase", "Inner"]
    );
    assert_eq!(
        db.names("SELECT count(*), sum(userid) + 0.5 FROM t"),
        ["count(*)", "sum(userid) + 0.5"]
    );
    assert_eq!(
        db.names("SELECT x, x, 1, 1, * FROM u"),
        ["x_1", "x_2", "1", "1_1", "userid", "x", "X"]
    );
    db.check(
        "SELECT DISTINCT x + 1 FROM u ORDER BY x + 1 => 3
        SELECT x + 1, max(X) FROM u GROUP BY ALL ORDER BY max(X), x + 1 => 3 3
        SELECT x + 1, count(*) FROM u GROUP BY 1 ORDER BY count(*) => 3 1",
    );
}

#[test]
fn a_path_is_one_name() {
    let db = database();
    db.register("Some/Path.v1.lance", "SELECT 1 AS Id");
    db.register("Events.lance", "SELECT 2 AS Id");
    db.check(
        "SELECT id FROM 'Some/Path.v1.lance' => 1
        SELECT p.id, events.id FROM 'Some/Path.v1.lance' p, 'Events.lance' => 1 2
        SELECT id, sum(id) FROM 'Some/Path.v1.lance' GROUP BY id ORDER BY id => 1 1",
    );
}

#[test]
fn unknown_names_get_a_suggestion() {
    let db = database();
    for (sql, message) in [
        (
            "SELECT usrid FROM t",
            r#"unknown column "usrid"; did you mean "UserId"?"#,
        ),
        ("SELECT 1 FROM t WHERE zzz = 1", r#"unknown column "zzz""#),
        (
            "SELECT u.Kind FROM t, u",
            r#"unknown column "u.Kind"; did you mean "t.Kind"?"#,
        ),
        (
            "SELECT info.iner FROM t",
            r#"unknown struct field "iner"; did you mean "Inner"?"#,
        ),
        (
            "SELECT * FROM tt",
            r#"unknown table "tt"; did you mean "t"?"#,
        ),
        (
            "SELECT 1 +",
            "syntax error: Expected: an expression, found: EOF",
        ),
    ] {
        assert_eq!(db.answer(sql), Err(message.to_owned()));
    }
}

#[test]
fn the_catalog_can_be_listed() {
    let db = database();
    assert!(db.rows("SHOW TABLES").contains("public u BASE TABLE"));
    assert!(db.rows("SHOW COLUMNS FROM t").contains("UserId Int64"));
    assert!(db.rows("SHOW FUNCTIONS LIKE 'sqrt'").starts_with("sqrt"));
    db.check(
        "DESCRIBE u => userid Int64 NO | x Int64 NO | X Int64 NO
        SHOW datafusion.execution.batch_size => datafusion.execution.batch_size 2
        SELECT count(*) FROM INFORMATION_SCHEMA.COLUMNS WHERE TABLE_NAME = 't' => 4",
    );
}
