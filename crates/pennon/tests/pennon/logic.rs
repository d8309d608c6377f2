//! Runs the sqllogictest files with every switch on, with each off, and with all off, on one thread
//! and on several.

use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

use crate::fixture::{Database, SWITCHES};

impl DB for Database {
    type Error = pennon::Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, pennon::Error> {
        let (rows, _) = self.attempt(sql)?;
        Ok(DBOutput::Rows {
            types: vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)],
            rows,
        })
    }
}

fn run(name: &str) {
    let path = format!("{}/tests/sql/{name}.slt", env!("CARGO_MANIFEST_DIR"));
    let each_off = SWITCHES
        .iter()
        .map(std::slice::from_ref)
        .zip([1, 3].into_iter().cycle());
    for (off, threads) in [(&[][..], 1), (&[], 3), (&SWITCHES, 1), (&SWITCHES, 3)]
        .into_iter()
        .chain(each_off)
    {
        let connect = async || {
            let database = Database::new(threads);
            database.switch_off(off);
            Ok(database)
        };
        if let Err(error) = Runner::new(connect).run_file(&path) {
            panic!("on {threads} threads, without {off:?}: {error}");
        }
    }
}

#[test]
fn filters() {
    run("filters");
}

#[test]
fn ordering() {
    run("ordering");
}

#[test]
fn aggregates() {
    run("aggregates");
}

#[test]
fn joins() {
    run("joins");
}

#[test]
fn writes() {
    run("writes");
}
