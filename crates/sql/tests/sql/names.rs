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

#[test]
fn a_dotted_name_is_a_table_before_it_is_a_struct() {
    database().check(
        "SELECT r.s.v FROM (VALUES (1)) s(v), (VALUES ({'v': 2})) r(s) => 2
        SELECT s.v FROM (VALUES (1)) s(v), (VALUES ({'v': 2})) r(s) => 1
        SELECT (SELECT s.v FROM (VALUES ({'v': 2})) r(s)) FROM (VALUES (1)) s(v) => 2
        SELECT (SELECT t.info.inner.leaf + x FROM u) FROM t => 7
        SELECT [info][1].inner.leaf, (info).inner['leaf'] FROM t => 5 5
        SELECT other.t.kind FROM t => error: unknown column \"other.t.kind\"
        SELECT (SELECT v.x FROM (SELECT x FROM (VALUES (2)) v(x))) FROM (VALUES (1)) v(x) => 1
        SELECT (SELECT userid FROM t a, t b) FROM t => error: ambiguous",
    );
}

#[test]
fn a_column_beats_an_alias_wherever_it_can_stand() {
    Database::new("CREATE TABLE t (g TEXT, x INT); INSERT INTO t VALUES ('b', 1), ('a', 2), ('c', 3), ('c', 4)").check(
        "SELECT -x AS x FROM t ORDER BY x => -4 | -3 | -2 | -1
        SELECT -x AS x FROM t ORDER BY x + 0 => -1 | -2 | -3 | -4
        SELECT -x AS x FROM (FROM t) ORDER BY x + 0 LIMIT 1 => -1
        SELECT -x AS y FROM t ORDER BY y + 0, (1) LIMIT 1 => -4
        SELECT -sum(x) AS x FROM t GROUP BY g ORDER BY x + 0 => -7 | -2 | -1
        SELECT -sum(x) AS x FROM t GROUP BY g ORDER BY max(x) => -1 | -2 | -7
        SELECT sum(x) AS x FROM t GROUP BY g HAVING x > 4 AND min(x) = 3 => 7
        SELECT x + 1 AS x FROM t GROUP BY x + 1 HAVING x + 1 > 4 => 5
        SELECT -x AS x FROM t GROUP BY x HAVING x > 3 => -4",
    );
}

#[test]
fn using_joins_any_number_of_tables() {
    let tables = ["a", "b", "c", "d"].into_iter().zip(1..);
    let create = |(name, own)| {
        format!("CREATE TABLE {name} AS FROM (VALUES (0, {own}), ({own}, 0)) v(id, {name});")
    };
    Database::new(&tables.map(create).collect::<String>()).check(
        "SELECT * FROM a JOIN b USING (id) JOIN c USING (id) JOIN d USING (id) => 0 1 2 3 4
        SELECT id FROM a FULL JOIN b USING (id) FULL JOIN c USING (id) NATURAL FULL JOIN d ORDER BY id => 0 | 1 | 2 | 3 | 4
        SELECT id, a.id FROM a RIGHT JOIN b USING (id) JOIN b e USING (id) ORDER BY id => 0 0 | 2 NULL
        SELECT * FROM (a FULL JOIN b USING (id)) j WHERE j.id = 2 => 2 NULL 0
        SELECT * FROM a JOIN (b FULL JOIN c USING (id)) USING (id) => 0 1 2 3
        SELECT (SELECT max(d) FROM (SELECT d FROM d) WHERE id = 2) FROM a FULL JOIN b USING (id) ORDER BY id => NULL | NULL | 4
        SELECT * EXCLUDE (a.id) FROM a JOIN b ON a.id = b.id => 1 0 2
        SELECT id FROM a JOIN b USING (id), c => error: ambiguous
        SELECT 1 FROM a JOIN b ON true JOIN c USING (id) => error: ambiguous
        SELECT 1 FROM a JOIN b USING (a) => error: on the right side of USING",
    );
}

#[test]
fn update_sets_the_field_that_it_names() {
    let db = Database::new(
        "CREATE TABLE t AS SELECT 'top' AS source, {'source': 'old', 'deep': {'n': 1, 'm': 2}} AS meta;
         CREATE TABLE u (source TEXT)",
    );
    db.check(
        "UPDATE t SET meta.source = 'X', T.META.deep.n = meta.deep.m + 1 => 1
        FROM t => top {source: X, deep: {n: 3, m: 2}}
        UPDATE t AS v SET v.source = 'new' => 1
        UPDATE t SET u.source = 'X' => error: unknown column \"u.source\"
        UPDATE t SET meta.sorce = 'X' => error: did you mean \"source\"
        UPDATE t SET source.x = 'X' => error: not a struct
        UPDATE t SET meta = NULL, meta.source = 'X' => error: more than once
        SELECT source FROM t => new",
    );
}

#[test]
fn a_null_struct_has_null_fields() {
    // `nullif` leaves the fields of what it hides as they were.
    Database::new("CREATE TABLE t AS SELECT id, nullif({'a': id, 'b': {'c': id}}, {'a': 2, 'b': {'c': 2}}) AS s FROM range(1, 4) r(id)")
        .check(
            "SELECT s['a'], s.b.c, get_field(s, 'b', 'c') FROM t ORDER BY id => 1 1 1 | NULL NULL NULL | 3 3 3
            SELECT unnest(s) FROM t ORDER BY id => 1 {c: 1} | NULL NULL | 3 {c: 3}
            SELECT count(s.a) FROM t => 2",
        );
}

#[test]
fn order_by_finds_the_column_that_is_meant() {
    let database = Database::new(
        "CREATE TABLE t (g TEXT, x INT); INSERT INTO t VALUES ('b', 1), ('a', 2), ('a', 3)",
    );
    database.check(
        "SELECT *, -x AS x FROM t ORDER BY x => a 3 -3 | a 2 -2 | b 1 -1
        SELECT x, x % 2 AS x FROM t ORDER BY x, 1 DESC => 2 0 | 3 1 | 1 1
        SELECT unnest({'g': g, 'y': -x}), x FROM t ORDER BY 2 => a -3 3 | a -2 2 | b -1 1
        SELECT unnest({'g': g, 'y': -x}) FROM t ORDER BY 1, x => a -2 | a -3 | b -1
        SELECT unnest({'g': g, 'y': -x}) FROM t ORDER BY ALL => a -3 | a -2 | b -1
        SELECT unnest([x, NULL]), g FROM t WHERE x < 3 ORDER BY ALL DESC => 2 a | 1 b | NULL b | NULL a
        SELECT x FROM t UNION SELECT 9 ORDER BY t.x => error: without its table",
    );
}
