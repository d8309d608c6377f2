//! Search: a table's call, SQL's functions, and the table and the plan node behind them.

mod exec;
mod function;
mod highlight;
mod table;

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::execution::SendableRecordBatchStream;
use pennon_scan::{Scan, Window};
use pennon_table::{Hits, Job, Snapshot};

pub(crate) use function::SearchFunction;
pub(crate) use highlight::highlight;
pub(crate) use table::SearchTable;

use crate::catalog::Entry;
use crate::exec::stream_of;
use crate::provider::LanceTable;
use crate::rows::block_on;
use crate::settings::Settings;
use crate::{Error, Query, Result, Rows, Table, run};

/// A search of a table, from [`Table::search`]. Its rows come best first, each with its `_score`.
///
/// ```
/// # fn main() -> pennon::Result<()> {
/// # let folder = tempfile::tempdir().expect("a temporary folder");
/// # let path = &format!("{}/docs.lance", folder.path().display());
/// let session = pennon::Session::new()?;
/// session.sql(&format!("CREATE TABLE '{path}' AS FROM (VALUES ('Red foxes'), ('Dogs')) t(text)"))?;
/// for batch in session.open(path)?.search().text("fox").limit(10).run()? {
///     assert_eq!(batch?.num_rows(), 1);
/// }
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Search {
    table: Table,
    words: Option<String>,
    text_columns: Vec<String>,
    columns: Option<Vec<String>>,
    filter: Option<String>,
    /// Holds the filter's parameters.
    query: Query,
    window: Window,
}

fn names(names: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    names.into_iter().map(Into::into).collect()
}

impl Search {
    pub(crate) fn new(table: &Table) -> Self {
        Self {
            table: table.clone(),
            words: None,
            text_columns: Vec::new(),
            columns: None,
            filter: None,
            query: table.session.query(""),
            window: Window::default(),
        }
    }

    /// Finds the rows that have any of some words. `"red fox"` is a phrase, `+fox` is required and
    /// `-fox` is excluded.
    pub fn text(self, words: impl Into<String>) -> Self {
        Self {
            words: Some(words.into()),
            ..self
        }
    }

    /// Where to look for the words. By default, in the only column that has an inverted index, or
    /// else the only one of text.
    pub fn text_columns(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            text_columns: names(columns),
            ..self
        }
    }

    /// The columns to give before the score. By default, all.
    pub fn columns(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            columns: Some(names(columns)),
            ..self
        }
    }

    /// A condition in SQL, which applies before the limit.
    pub fn filter(self, condition: impl Into<String>) -> Self {
        Self {
            filter: Some(condition.into()),
            ..self
        }
    }

    /// Gives the filter's next `?` its value.
    pub fn bind(self, value: impl Into<ScalarValue>) -> Self {
        Self {
            query: self.query.bind(value),
            ..self
        }
    }

    /// Gives the filter's `$name` its value.
    pub fn bind_named(self, name: &str, value: impl Into<ScalarValue>) -> Self {
        Self {
            query: self.query.bind_named(name, value),
            ..self
        }
    }

    /// The most rows to give. By default, all.
    pub fn limit(mut self, rows: usize) -> Self {
        self.window.fetch = Some(rows);
        self
    }

    /// How many of the best rows to skip.
    pub fn offset(mut self, rows: usize) -> Self {
        self.window.skip = rows;
        self
    }

    /// Runs the search.
    pub fn run(self) -> Result<Rows> {
        block_on(self.start())
    }

    /// Starts the search on the session's threads, as [`Query::start`] does a statement.
    pub fn start(self) -> impl Future<Output = Result<Rows>> + Send + 'static {
        let session = self.table.session.clone();
        let job = session.job();
        Rows::spawn(session, job.clone(), Vec::new(), self.stream(job))
    }

    async fn stream(mut self, job: Job) -> Result<SendableRecordBatchStream> {
        job.meter.check()?;
        let snapshot = self.table.snapshot()?;
        let Some(words) = self.words.take() else {
            return Err(Error::invalid("a search needs a text to look for"));
        };
        let mut columns = std::mem::take(&mut self.text_columns);
        if columns.is_empty() {
            columns.push(pennon_table::Search::only_text_column(&snapshot.manifest)?);
        }
        let search = pennon_table::Search { columns, words };
        search.check(snapshot.schema())?;
        let scan = Scan {
            window: self.window,
            options: Settings::of_session(&self.table.session).scan(),
            ..snapshot.scan(self.positions(&search, &snapshot)?)
        };
        let parameters = &self.query.parameters;
        let has_parameters = !parameters.positional.is_empty() || !parameters.named.is_empty();
        if self.filter.is_some() || has_parameters {
            let query = self.into_query(search, snapshot, &scan);
            return run::stream(query, job, Vec::new()).await;
        }

        // Planning would take longer than the search.
        let warning = snapshot
            .set_aside_warning()
            .filter(|_| self.table.writable().is_ok());
        warning.iter().for_each(|warning| job.warn(warning));
        let schema = Hits::schema(&search, &scan);
        let mut hits = Hits::new(&search, &snapshot, scan, false, job);
        // With its first rows ready, the caller is woken once.
        let first = hits.next().transpose()?;
        Ok(stream_of(schema, first.map(Ok).into_iter().chain(hits)))
    }

    /// The positions of the columns to give, where that of the addresses stands for the score.
    fn positions(&self, search: &pennon_table::Search, snapshot: &Snapshot) -> Result<Vec<usize>> {
        let schema = snapshot.schema();
        let rank = search.rank_field();
        let rank_position = schema.columns.len();
        let Some(names) = &self.columns else {
            return Ok(search.all_columns(schema));
        };
        let mut positions = Vec::new();
        for name in names {
            let position = match schema.find_path(name) {
                _ if name == rank.name() => Some(rank_position),
                found => found.filter(|&position| position < rank_position),
            };
            let unknown = || Error::invalid(format!("unknown column \"{name}\""));
            positions.push(position.ok_or_else(unknown)?);
        }
        if !positions.contains(&rank_position) {
            positions.push(rank_position);
        }
        Ok(positions)
    }

    /// The same search as a statement, whose planner reads the filter.
    fn into_query(
        self,
        search: pennon_table::Search,
        snapshot: Arc<Snapshot>,
        scan: &Scan,
    ) -> Query {
        let schema = Hits::schema(&search, scan);
        let quoted = |name: &String| format!("\"{}\"", name.replace('"', "\"\""));
        let columns: Vec<_> = schema.fields().iter().map(|of| quoted(of.name())).collect();
        let filter = self.filter.as_deref().unwrap_or("true");
        let count = |rows: usize| rows.min(i64::MAX as usize);
        let mut query = self.query;
        // The line break ends a comment.
        query.sql = format!("SELECT {} FROM t WHERE ({filter}\n)", columns.join(", "));
        query.sql.extend(
            self.window
                .fetch
                .map(|rows| format!(" LIMIT {}", count(rows))),
        );
        query.sql += &format!(" OFFSET {}", count(self.window.skip));
        let table = SearchTable::new(LanceTable::fixed(snapshot), search);
        query
            .tables
            .push(("t".to_owned(), Ok(Entry::Provider(Arc::new(table)))));
        query
    }
}
