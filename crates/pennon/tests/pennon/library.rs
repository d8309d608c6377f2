//! The Rust API, and a table in a DataFusion context of the caller's.

use pennon::datafusion::physical_plan::{collect, displayable};
use pennon::datafusion::prelude::SessionContext;
use pennon::{ErrorKind, MergeOptions, Source, UpsertOptions, Version};

use crate::fixture::{Database, text};

fn database() -> Database {
    let database = Database::new(2);
    database.rows(
        "CREATE TABLE t AS SELECT value AS id, nullif(value % 3, 0) AS kind FROM range(10000)",
    );
    database
}

#[tokio::test]
async fn a_callers_context_gets_pushdown_and_later_writes() {
    let database = database();
    let context = SessionContext::new();
    context
        .register_table(
            "t",
            database
                .session
                .open(&database.path("t"))
                .unwrap()
                .provider()
                .unwrap(),
        )
        .unwrap();
    let run = async |sql| {
        let plan = context
            .sql(sql)
            .await
            .unwrap()
            .create_physical_plan()
            .await
            .unwrap();
        let rows = text(&collect(plan.clone(), context.task_ctx()).await.unwrap());
        (
            rows.concat(),
            displayable(plan.as_ref()).indent(false).to_string(),
        )
    };
    let (rows, plan) = run("SELECT id FROM t WHERE kind = 2 ORDER BY id DESC LIMIT 2").await;
    assert_eq!(rows, ["9998", "9995"]);
    assert!(
        plan.contains("filter=kind = 2") && plan.contains("dynamic_filter=DynamicFilter [ id@0"),
        "{plan}"
    );

    let join = "SELECT count(*) FROM (SELECT kind FROM t WHERE id < 2) a JOIN t b ON a.kind IS NOT DISTINCT FROM b.kind";
    let (rows, plan) = run(join).await;
    assert!(
        rows == ["6667"] && plan.contains("dynamic_filter="),
        "{rows:?} {plan}"
    );

    database.rows("DELETE FROM t WHERE id < 5");
    assert_eq!(run("SELECT id FROM t LIMIT 2").await.0, ["5", "6"]);
}

#[test]
fn a_result_feeds_a_merge_and_an_old_version_stays() {
    let database = database();
    let session = &database.session;
    let path = &database.path("t");
    let source = || {
        Source::batches(
            session
                .sql("SELECT id + 9999 AS id FROM t LIMIT 3")
                .unwrap()
                .into_reader(),
        )
    };
    let change = session
        .open(path)
        .unwrap()
        .merge(source(), MergeOptions::default().on(["id"]))
        .unwrap();
    assert_eq!((change.version, change.inserted, change.updated), (2, 2, 1));

    let first = session.open_at(path, Version::Number(1)).unwrap();
    session.register_table("first", &first).unwrap();
    assert_eq!(
        database.rows("SELECT (SELECT count(*) FROM first), count(*) FROM t"),
        ["10000 10002"]
    );
    assert_eq!(
        first
            .merge(source(), MergeOptions::default().on(["id"]))
            .unwrap_err()
            .kind(),
        ErrorKind::Invalid
    );
    assert_eq!(
        database.attempt("DELETE FROM first").unwrap_err().kind(),
        ErrorKind::Invalid
    );
    assert_eq!(
        session.open("absent.lance").err().map(|error| error.kind()),
        Some(ErrorKind::NotFound)
    );
}

#[test]
fn a_table_takes_a_key_and_changes_and_goes_back_to_a_tag() {
    let database = database();
    let table = database.session.open(&database.path("t")).unwrap();
    let source = |sql| Source::batches(database.session.sql(sql).unwrap().into_reader());
    let first_rows = || database.rows("FROM t WHERE id < 3 ORDER BY id");
    database.rows("ALTER TABLE t ADD PRIMARY KEY (id)");
    let tens = source("SELECT id, id * 10 AS tens FROM t WHERE id > 0");
    table.add_columns(tens, None).unwrap();
    table.tag("before", None).unwrap();

    let options = UpsertOptions::default().partial(true).delete_when("gone");
    let changes = source("FROM (VALUES (1, 7, false), (2, 7, true)) c(id, kind, gone)");
    table.upsert_with(changes, &options).unwrap();
    assert_eq!(first_rows(), ["0 NULL NULL", "1 7 10"]);
    table.restore(Version::Tag("before".into())).unwrap();
    assert_eq!(first_rows(), ["0 NULL NULL", "1 1 10", "2 2 20"]);
}

#[test]
fn an_interruption_ends_a_query_and_spares_the_next() {
    let database = database();
    let mut rows = database
        .session
        .sql("SELECT sum(a.id + b.id + c.id) FROM t a, t b, t c")
        .unwrap();
    database.session.interrupt();
    assert_eq!(
        rows.next().unwrap().unwrap_err().kind(),
        ErrorKind::Interrupted
    );
    assert_eq!(database.rows("SELECT max(id) FROM t"), ["9999"]);
}

#[test]
fn copy_takes_options_in_parentheses() {
    let database = database();
    let copy = |ids, options| {
        database.attempt(&format!(
            "COPY (SELECT * FROM t WHERE id IN ({ids})) TO '{}' ({options})",
            database.path("c")
        ))
    };
    copy("1, 2", "FORMAT lance, KEY 'id'").unwrap();
    assert!(
        copy("2, 3", "MODE 'append'")
            .unwrap_err()
            .to_string()
            .contains("id = 2")
    );
    copy("2, 3", "MODE 'upsert'").unwrap();
    assert_eq!(
        database.rows(&format!(
            "SELECT id FROM '{}' ORDER BY id",
            database.path("c")
        )),
        ["1", "2", "3"]
    );
    assert_eq!(
        copy("1", "COMPRESSION 'gzip'").unwrap_err().kind(),
        ErrorKind::Unsupported
    );
}

#[test]
fn the_functions_can_be_listed() {
    let listed = database().rows("SHOW FUNCTIONS");
    for name in ["sqrt ", "sum ", "row_number "] {
        assert!(listed.iter().any(|row| row.starts_with(name)), "{name}");
    }
}

#[test]
fn a_view_has_the_dialect_of_a_query() {
    let database = Database::new(1);
    database.rows("CREATE TABLE t AS SELECT value AS id, 'inf'::DOUBLE AS x FROM range(2)");
    database.rows("CREATE VIEW v AS SELECT 1");
    assert!(
        database
            .attempt("CREATE VIEW v AS SELECT 2")
            .is_err_and(|error| error.to_string().contains("exists"))
    );
    database
        .rows("CREATE OR REPLACE VIEW v AS SELECT id, x > 0.5, (SELECT id FROM t u WHERE u.id > t.id) AS next FROM t");
    assert_eq!(
        database.rows("FROM v ORDER BY id"),
        ["0 true 1", "1 true NULL"]
    );
}
