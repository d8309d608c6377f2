//! A statement with its parameters and its own tables, before it runs.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use pennon_sql::Parameters;

use crate::catalog::Entry;
use crate::provider::FileTable;
use crate::rows::block_on;
use crate::{Result, Rows, Session, Table, run};

/// A statement with parameters, or with tables of its own, from [`Session::query`].
///
/// Its tables hide those of the session that have the same names.
#[must_use]
pub struct Query {
    pub(crate) session: Session,
    pub(crate) sql: String,
    pub(crate) parameters: Parameters,
    pub(crate) tables: Vec<(String, Result<Entry>)>,
}

impl Query {
    /// Gives the next `?` its value, which is also that of `$1`, `$2` and so on in turn.
    ///
    /// A parameter means what the same constant would mean in its place. A list may follow `IN`.
    pub fn bind(mut self, value: impl Into<ScalarValue>) -> Self {
        self.parameters.positional.push(value.into());
        self
    }

    /// Gives `$name` its value.
    pub fn bind_named(mut self, name: &str, value: impl Into<ScalarValue>) -> Self {
        self.parameters.named.insert(name.to_owned(), value.into());
        self
    }

    /// Names a table that is open.
    pub fn table(self, name: &str, table: &Table) -> Self {
        self.with(name, Ok(table.entry()))
    }

    /// Names a dataset, a file or a glob.
    pub fn path(self, name: &str, path: &str) -> Self {
        self.with(name, Ok(Entry::Path(path.to_owned())))
    }

    /// Names rows that are in memory, for reading.
    pub fn batches(
        self,
        name: &str,
        schema: SchemaRef,
        batches: impl IntoIterator<Item = RecordBatch>,
    ) -> Self {
        self.with(
            name,
            FileTable::in_memory(name, schema, batches)
                .map(|table| Entry::Provider(Arc::new(table))),
        )
    }

    fn with(mut self, name: &str, entry: Result<Entry>) -> Self {
        self.tables.push((name.to_owned(), entry));
        self
    }

    /// Runs the statement, as [`Session::sql`] does.
    pub fn run(self) -> Result<Rows> {
        block_on(self.start())
    }

    /// Starts the statement on the session's threads. Any runtime can await the future, which gives
    /// what [`Self::run`] does.
    ///
    /// Dropping the future stops a query, but not a write: use an [`Interrupt`](crate::Interrupt)
    /// for that.
    pub fn start(self) -> impl Future<Output = Result<Rows>> + Send + 'static {
        run::start(self)
    }
}
