//! Search: a table's call, SQL's functions, and the table and the plan node behind them.

mod exec;
mod function;
mod highlight;
mod table;

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::prelude::SessionContext;
use pennon_scan::{Scan, Window};
use pennon_table::{Ending, Hits, Job, Snapshot, TextQuery, VectorQuery};

pub(crate) use highlight::highlight;
pub(crate) use table::SearchTable;

use crate::catalog::{Catalog, Entry};
use crate::exec::stream_of;
use crate::provider::LanceTable;
use crate::rows::block_on;
use crate::settings::Settings;
use crate::{Error, Query, Result, Rows, Table, run};

pub(crate) fn register_functions(context: &SessionContext, catalog: &Arc<Catalog>) {
    function::register(context, catalog);
    context.register_udf(highlight());
}

/// A search of a table, from [`Table::search`], for words, a vector or both. Its rows come best
/// first, each with its `_score`, or its `_distance` if there are no words.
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
    vectors: Option<Vec<Vec<f64>>>,
    is_batch: bool,
    vector_column: Option<String>,
    metric: Option<String>,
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
            vectors: None,
            is_batch: false,
            vector_column: None,
            metric: None,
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

    /// Finds the rows whose vectors are nearest to this one. With words too, the two rankings are
    /// fused.
    pub fn vector(self, items: impl IntoIterator<Item = impl Into<f64>>) -> Self {
        Self {
            is_batch: false,
            ..self.vectors([items])
        }
    }

    /// Searches for each of several vectors, on all threads. The limit and the offset apply to each,
    /// and the column `query_index` tells their rows apart.
    pub fn vectors<Item: Into<f64>>(
        self,
        vectors: impl IntoIterator<Item = impl IntoIterator<Item = Item>>,
    ) -> Self {
        let vectors = vectors
            .into_iter()
            .map(|of| of.into_iter().map(Into::into).collect());
        Self {
            vectors: Some(vectors.collect()),
            is_batch: true,
            ..self
        }
    }

    /// Where the vectors are. By default, in the only column that has a vector index, or else the
    /// only one of vectors.
    pub fn vector_column(self, column: impl Into<String>) -> Self {
        Self {
            vector_column: Some(column.into()),
            ..self
        }
    }

    /// `l2`, `cosine` or `dot`. By default, the metric of the column's index, or else L2.
    pub fn metric(self, metric: impl Into<String>) -> Self {
        Self {
            metric: Some(metric.into()),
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
        let settings = Settings::of_session(&self.table.session);
        let mut search = settings.tune(self.take_request(&snapshot)?);
        if self.is_batch {
            search.batch = Some(std::mem::take(&mut self.window));
        }
        search.check(snapshot.schema())?;
        let scan = Scan {
            window: self.window,
            options: settings.scan(),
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
        let mut hits = Hits::new(&search, &snapshot, scan, Ending::Window, job);
        // With its first rows ready, the caller is woken once.
        let first = hits.next().transpose()?;
        Ok(stream_of(schema, first.map(Ok).into_iter().chain(hits)))
    }

    /// What to search for, and in which columns.
    fn take_request(&mut self, snapshot: &Snapshot) -> Result<pennon_table::Search> {
        let mut search = pennon_table::Search::new(None, None);
        if let Some(words) = self.words.take() {
            let mut columns = std::mem::take(&mut self.text_columns);
            if columns.is_empty() {
                columns.push(TextQuery::only_column(snapshot)?);
            }
            search.text = Some(TextQuery { columns, words });
        }
        if let Some(vectors) = self.vectors.take() {
            if vectors.iter().any(Vec::is_empty) {
                return Err(Error::invalid("a query vector has no items"));
            }
            let column = self.vector_column.take();
            search.vector = Some(VectorQuery {
                column: column.map_or_else(|| VectorQuery::only_column(snapshot), Ok)?,
                vectors: vectors.into(),
                metric: self.metric.take(),
            });
        }
        Ok(search)
    }

    /// The positions of the columns to give, the search's own among them.
    fn positions(&self, search: &pennon_table::Search, snapshot: &Snapshot) -> Result<Vec<usize>> {
        let schema = snapshot.schema();
        let Some(names) = &self.columns else {
            return Ok(search.all_columns(schema));
        };
        let mut positions = Vec::new();
        for name in names {
            let stored = || {
                schema
                    .find_path(name)
                    .filter(|&at| at < schema.columns.len())
            };
            let position = search.own_column(schema, name).or_else(stored);
            positions.push(
                position.ok_or_else(|| Error::invalid(format!("unknown column \"{name}\"")))?,
            );
        }
        let mut own = search.own_columns(schema);
        own.retain(|position| !positions.contains(position));
        Ok([positions, own].concat())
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
