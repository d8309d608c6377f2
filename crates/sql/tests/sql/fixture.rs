//! A database to run SQL in, and the assertions that the tests make of it.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::{Result, TableReference};
use datafusion::datasource::MemTable;
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::prelude::{SessionConfig, SessionContext};
use pennon_sql::{STACK_BYTES, message, parse, plan, session_state, split};
use tokio::runtime::{Builder, Runtime};

pub struct Database {
    pub context: SessionContext,
    runtime: Runtime,
}

impl Database {
    /// Batches of two rows and several partitions make even tiny tables go through partial
    /// aggregates.
    pub fn new(setup: &str) -> Self {
        Self::with(
            SessionConfig::new()
                .with_target_partitions(3)
                .with_batch_size(2),
            RuntimeEnv::default(),
            setup,
        )
    }

    /// Without a repartition, more of DataFusion's beliefs about order reach the top of a plan.
    pub fn on_one_thread(setup: &str) -> Self {
        Self::with(
            SessionConfig::new().with_target_partitions(1),
            RuntimeEnv::default(),
            setup,
        )
    }

    pub fn with(config: SessionConfig, environment: RuntimeEnv, setup: &str) -> Self {
        Self::with_state(session_state(config, Arc::new(environment)).build(), setup)
    }

    pub fn with_state(state: SessionState, setup: &str) -> Self {
        let context = SessionContext::new_with_state(state);
        let runtime = Builder::new_multi_thread()
            .worker_threads(1)
            .thread_stack_size(STACK_BYTES)
            .build()
            .unwrap();
        let database = Self { context, runtime };
        for statement in split(setup).unwrap() {
            database.rows(statement);
        }
        database
    }

    /// Makes a table under a name that SQL would have to quote.
    pub fn register(&self, name: &str, query: &str) {
        let batches = self.run(query).unwrap();
        let table = MemTable::try_new(batches[0].schema(), vec![batches]).unwrap();
        self.context
            .register_table(TableReference::bare(name), Arc::new(table))
            .unwrap();
    }

    pub fn run(&self, sql: &str) -> Result<Vec<RecordBatch>> {
        let context = self.context.clone();
        let sql = sql.to_owned();
        let task = self.runtime.spawn(async move {
            let plan = plan(&context.state(), parse(&sql)?).await?;
            context.execute_logical_plan(plan).await?.collect().await
        });
        self.runtime.block_on(task).unwrap()
    }

    /// The result, with a space between values and ` | ` between rows; or else the error.
    /// The query may follow a `SET` on its line.
    pub fn answer(&self, mut sql: &str) -> Result<String, String> {
        if let Some((setting, query)) = sql.split_once("; ").filter(|_| sql.starts_with("SET ")) {
            self.run(setting).unwrap();
            sql = query;
        }
        self.run(sql)
            .map(|batches| spell(&batches))
            .map_err(|error| message(&error))
    }

    /// The answer of another context, without the dialect. A panic counts as an error.
    pub fn stock_answer(&self, context: &SessionContext, sql: &str) -> Result<String, String> {
        let context = context.clone();
        let sql = sql.to_owned();
        let task = self
            .runtime
            .spawn(async move { context.sql(&sql).await?.collect().await });
        let result = self
            .runtime
            .block_on(task)
            .map_err(|panic| panic.to_string())?;
        result
            .map(|batches| spell(&batches))
            .map_err(|error| error.to_string())
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> String {
        self.answer(sql)
            .unwrap_or_else(|error| panic!("{sql:.200}: {error}"))
    }

    pub fn names(&self, sql: &str) -> Vec<String> {
        self.run(sql).unwrap()[0]
            .schema()
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect()
    }

    /// Checks each line of the form `query => rows`, or `query => error: part of the message`.
    #[track_caller]
    pub fn check(&self, cases: &str) {
        let failures = self.failures(cases);
        assert!(failures.is_empty(), "\n{}", failures.join("\n"));
    }

    pub fn failures(&self, cases: &str) -> Vec<String> {
        let mut failures = Vec::new();
        for case in cases.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let (sql, expected) = case.rsplit_once(" =>").unwrap();
            let answer = self.answer(sql);
            let is_right = match (&answer, expected.strip_prefix(" error: ")) {
                (Err(error), Some(part)) => error.contains(part),
                (Ok(rows), None) => rows == expected.trim(),
                _ => false,
            };
            if !is_right {
                failures.push(format!("{case}\n    but got {answer:?}"));
            }
        }
        failures
    }

    /// Checks that the optimizer puts exactly this filter right above the scan of `t`.
    #[track_caller]
    pub fn check_filter(&self, query: &str, expected: &str) {
        let plan = self.rows(&format!("EXPLAIN {query}"));
        let lines: Vec<_> = plan.lines().collect();
        let scan = lines
            .iter()
            .position(|line| line.trim().starts_with("TableScan: t"))
            .unwrap();
        assert!(
            lines[..scan]
                .last()
                .is_some_and(|line| line.ends_with(&format!("Filter: {expected}"))),
            "{plan}"
        );
    }
}

fn spell(batches: &[RecordBatch]) -> String {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in batches {
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|c| ArrayFormatter::try_new(c, &options).unwrap())
            .collect();
        for row in 0..batch.num_rows() {
            rows.push(
                columns
                    .iter()
                    .map(|column| column.value(row).to_string())
                    .collect::<Vec<_>>()
                    .join(" "),
            );
        }
    }
    rows.join(" | ")
}
