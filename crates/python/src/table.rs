//! An open table, and a writer to its fresh tier.

use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use pennon::{
    Error, IndexOptions, Interrupt, MergeOptions, Result, Source, UpsertOptions, VacuumOptions,
    WhenMatched, WhenNotMatched, WriterOptions, Written,
};
use pyo3::prelude::*;

use crate::call::{call, call_under, wait};
use crate::feed::Feed;
use crate::frame::Frame;
use crate::owned::ProcessLocal;
use crate::reports::Report;
use crate::rows::Rows;
use crate::search::SearchRequest;
use crate::session::{VersionArgument, choose};

/// How to take a source's rows.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Taking {
    pub partial: bool,
    pub add_columns: bool,
    pub ignore_extra: bool,
    pub delete_when: Option<String>,
}

impl Taking {
    fn upsert_options(self) -> UpsertOptions {
        let options = UpsertOptions::default()
            .partial(self.partial)
            .add_columns(self.add_columns)
            .ignore_extra(self.ignore_extra);
        self.delete_when
            .into_iter()
            .fold(options, UpsertOptions::delete_when)
    }
}

#[pyclass(frozen, module = "pennon._pennon")]
pub struct Table(pub ProcessLocal<pennon::Table>);

impl Table {
    fn call<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&pennon::Table) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let table = self.0.get()?;
        call(py, move || work(&table))
    }

    fn write<T: Send + 'static>(
        &self,
        py: Python,
        rows: Feed,
        write: impl FnOnce(&pennon::Table, Source) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let table = self.0.get()?;
        rows.write(py, move |rows| write(&table, rows))
    }
}

#[pymethods]
impl Table {
    fn path(&self) -> PyResult<String> {
        Ok(self.0.get()?.path().to_owned())
    }

    fn version(&self, py: Python) -> PyResult<u64> {
        self.call(py, pennon::Table::version)
    }

    fn key(&self, py: Python) -> PyResult<Vec<String>> {
        self.call(py, pennon::Table::key)
    }

    /// The columns, with no rows.
    fn header(&self, py: Python) -> PyResult<Frame> {
        self.call(py, pennon::Table::schema).map(Frame::empty)
    }

    fn count_rows(&self, py: Python) -> PyResult<u64> {
        self.call(py, pennon::Table::count_rows)
    }

    fn take(
        &self,
        py: Python,
        positions: Vec<u64>,
        columns: Option<Vec<String>>,
    ) -> PyResult<Rows> {
        let table = self.0.get()?;
        let interrupt = Interrupt::new();
        let take = move || table.take(&positions, columns.as_deref());
        Ok(Rows::new(call_under(py, &interrupt, take)?, interrupt))
    }

    fn search(&self, py: Python, request: SearchRequest) -> PyResult<Rows> {
        let table = self.0.get()?;
        let interrupt = Interrupt::new();
        let scope = interrupt.clone();
        let start = move || Ok::<_, Error>(request.on(&table)?.start());
        let rows = wait(py, &interrupt, async move { scope.scope(start)?.await })?;
        Ok(Rows::new(rows, interrupt))
    }

    fn info(&self, py: Python) -> PyResult<Py<PyAny>> {
        self.call(py, pennon::Table::info)?.report(py)
    }

    fn history(&self, py: Python) -> PyResult<Vec<Py<PyAny>>> {
        self.call(py, pennon::Table::history)?
            .into_iter()
            .map(|commit| commit.report(py))
            .collect()
    }

    fn merge(
        &self,
        py: Python,
        rows: Feed,
        on: Option<Vec<String>>,
        when_matched: &str,
        when_not_matched: &str,
        taking: Taking,
    ) -> PyResult<Py<PyAny>> {
        let matched = [
            ("update", WhenMatched::Update),
            ("delete", WhenMatched::Delete),
            ("ignore", WhenMatched::Ignore),
        ];
        let not_matched = [
            ("insert", WhenNotMatched::Insert),
            ("ignore", WhenNotMatched::Ignore),
        ];
        let mut options = MergeOptions::default()
            .partial(taking.partial)
            .add_columns(taking.add_columns)
            .ignore_extra(taking.ignore_extra)
            .when_matched(choose("when_matched", when_matched, &matched)?)
            .when_not_matched(choose("when_not_matched", when_not_matched, &not_matched)?);
        if let Some(on) = on {
            options = options.on(on);
        }
        self.write(py, rows, move |table, rows| table.merge(rows, options))?
            .report(py)
    }

    fn add_columns(&self, py: Python, rows: Feed, on: Option<Vec<String>>) -> PyResult<()> {
        self.write(py, rows, move |table, rows| {
            table.add_columns(rows, on.as_deref()).map(drop)
        })
    }

    fn upsert(&self, py: Python, rows: Feed, taking: Taking) -> PyResult<Py<PyAny>> {
        self.write(py, rows, move |table, rows| {
            table.upsert_with(rows, &taking.upsert_options())
        })?
        .report(py)
    }

    fn tag(&self, py: Python, name: String, version: Option<VersionArgument>) -> PyResult<u64> {
        self.call(py, move |table| table.tag(&name, version.map(Into::into)))
    }

    fn tags(&self, py: Python) -> PyResult<Vec<Py<PyAny>>> {
        let tags = self.call(py, pennon::Table::tags)?.into_iter();
        tags.map(|tag| tag.report(py)).collect()
    }

    fn delete_tag(&self, py: Python, name: String) -> PyResult<()> {
        self.call(py, move |table| table.delete_tag(&name))
    }

    fn restore(&self, py: Python, version: VersionArgument) -> PyResult<u64> {
        Ok(self
            .call(py, move |table| table.restore(version.into()))?
            .version)
    }

    fn create_branch(
        &self,
        py: Python,
        name: String,
        version: Option<VersionArgument>,
    ) -> PyResult<Self> {
        let branch = self.call(py, move |table| {
            table.create_branch(&name, version.map(Into::into))
        })?;
        Ok(Self(ProcessLocal::new(branch)))
    }

    fn branch(&self, py: Python, name: String) -> PyResult<Self> {
        Ok(Self(ProcessLocal::new(
            self.call(py, move |table| table.branch(&name))?,
        )))
    }

    fn branches(&self, py: Python) -> PyResult<Vec<Py<PyAny>>> {
        let branches = self.call(py, pennon::Table::branches)?.into_iter();
        branches.map(|branch| branch.report(py)).collect()
    }

    fn delete_branch(&self, py: Python, name: String) -> PyResult<()> {
        self.call(py, move |table| table.delete_branch(&name))
    }

    fn delete(&self, py: Python, keys: Feed) -> PyResult<Py<PyAny>> {
        self.write(py, keys, pennon::Table::delete)?.report(py)
    }

    fn writer(
        &self,
        py: Python,
        batch_rows: Option<usize>,
        maintenance: bool,
        retention: Option<Duration>,
    ) -> PyResult<Writer> {
        let mut options = WriterOptions::default().maintenance(maintenance);
        if let Some(batch_rows) = batch_rows {
            options = options.batch_rows(batch_rows);
        }
        if let Some(retention) = retention {
            options = options.retention(retention);
        }
        let writer = self.call(py, |table| table.writer(options))?;
        Ok(Writer(ProcessLocal::new(RwLock::new(Some(writer)))))
    }

    fn flush(&self, py: Python) -> PyResult<Py<PyAny>> {
        self.call(py, pennon::Table::flush)?.report(py)
    }

    fn keep_set_aside(&self, py: Python) -> PyResult<Py<PyAny>> {
        self.call(py, pennon::Table::keep_set_aside)?.report(py)
    }

    fn drop_set_aside(&self, py: Python) -> PyResult<bool> {
        self.call(py, pennon::Table::drop_set_aside)
    }

    fn compact(&self, py: Python) -> PyResult<Py<PyAny>> {
        self.call(py, pennon::Table::compact)?.report(py)
    }

    fn create_index(
        &self,
        py: Python,
        column: String,
        kind: Option<String>,
        name: Option<String>,
        replace: bool,
        settings: Vec<(String, String)>,
    ) -> PyResult<Py<PyAny>> {
        let mut options = IndexOptions::default().replace(replace);
        for (name, value) in settings {
            options = options.option(name, value);
        }
        if let Some(kind) = kind {
            options = options.kind(kind);
        }
        if let Some(name) = name {
            options = options.name(name);
        }
        self.call(py, move |table| table.create_index(&column, options))?
            .report(py)
    }

    fn drop_index(&self, py: Python, name: String) -> PyResult<()> {
        self.call(py, move |table| table.drop_index(&name))
    }

    fn indexes(&self, py: Python) -> PyResult<Vec<Py<PyAny>>> {
        let indices = self.call(py, pennon::Table::indexes)?.into_iter();
        indices.map(|index| index.report(py)).collect()
    }

    fn analyze(&self, py: Python) -> PyResult<Py<PyAny>> {
        self.call(py, pennon::Table::analyze)?.report(py)
    }

    fn check(&self, py: Python) -> PyResult<Py<PyAny>> {
        self.call(py, pennon::Table::check)?.report(py)
    }

    fn vacuum(
        &self,
        py: Python,
        older_than: Option<Duration>,
        dry_run: bool,
    ) -> PyResult<Py<PyAny>> {
        let mut options = VacuumOptions::default().dry_run(dry_run);
        if let Some(older_than) = older_than {
            options = options.older_than(older_than);
        }
        self.call(py, |table| table.vacuum(options))?.report(py)
    }
}

/// `None` once it is closed.
#[pyclass(frozen, module = "pennon._pennon")]
pub struct Writer(ProcessLocal<RwLock<Option<pennon::Writer>>>);

impl Writer {
    fn write(
        &self,
        py: Python,
        rows: Feed,
        write: impl FnOnce(&pennon::Writer, Source) -> Result<Written> + Send + 'static,
    ) -> PyResult<Py<PyAny>> {
        let writer = self.0.get()?;
        let written = rows.write(py, move |rows| {
            let writer = writer.read().unwrap_or_else(PoisonError::into_inner);
            let open = writer
                .as_ref()
                .ok_or_else(|| Error::invalid("the writer is closed"))?;
            write(open, rows)
        });
        written?.report(py)
    }
}

#[pymethods]
impl Writer {
    fn upsert(&self, py: Python, rows: Feed, taking: Taking) -> PyResult<Py<PyAny>> {
        self.write(py, rows, |writer, rows| {
            writer.upsert_with(rows, &taking.upsert_options())
        })
    }

    fn delete(&self, py: Python, keys: Feed) -> PyResult<Py<PyAny>> {
        self.write(py, keys, pennon::Writer::delete)
    }

    fn close(&self, py: Python) -> PyResult<()> {
        let writer = self.0.get()?;
        call(py, move || {
            let open = writer
                .write()
                .unwrap_or_else(PoisonError::into_inner)
                .take();
            open.map_or(Ok(()), pennon::Writer::close)
        })
    }
}
