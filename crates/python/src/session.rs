//! A session: it runs statements, and opens and creates tables.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use pennon::{ImportOptions, Interrupt, Mode, Version};
use pyo3::prelude::*;

use crate::call::{call, call_under, wait};
use crate::errors::InvalidError;
use crate::feed::Feed;
use crate::input::{Input, Parameter};
use crate::owned::ProcessLocal;
use crate::rows::Rows;
use crate::table::{Table, Taking};

type StorageOptions = BTreeMap<String, String>;

#[derive(FromPyObject)]
pub enum VersionArgument {
    Number(u64),
    Tag(String),
    Time(SystemTime),
}

impl From<VersionArgument> for Version {
    fn from(version: VersionArgument) -> Self {
        match version {
            VersionArgument::Number(number) => Self::Number(number),
            VersionArgument::Tag(tag) => Self::Tag(tag),
            // Python drops the nanoseconds of a commit's time, which must still find that commit.
            VersionArgument::Time(time) => Self::Time(time + Duration::from_nanos(999)),
        }
    }
}

/// The value that goes with a word, among those that an argument takes.
pub fn choose<T: Copy>(argument: &str, word: &str, choices: &[(&str, T)]) -> PyResult<T> {
    choices
        .iter()
        .find(|(name, _)| *name == word)
        .map(|(_, value)| *value)
        .ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            InvalidError::new_err(format!(
                "{argument} is one of {}, not '{word}'",
                names.join(", ")
            ))
        })
}

#[pyclass(frozen, module = "pennon._pennon")]
pub struct Session {
    session: ProcessLocal<pennon::Session>,
    warnings: Arc<Mutex<Vec<String>>>,
}

#[pymethods]
impl Session {
    #[new]
    fn new(
        py: Python,
        threads: Option<usize>,
        memory_limit: Option<usize>,
        sync: bool,
        storage: StorageOptions,
    ) -> PyResult<Self> {
        let warnings = Arc::<Mutex<Vec<String>>>::default();
        let noted = warnings.clone();
        let note = move |warning: &str| {
            noted
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push(warning.to_owned())
        };
        let mut builder = pennon::Session::builder()
            .sync(sync)
            .storage_options(storage)
            .on_warning(note);
        if let Some(threads) = threads {
            builder = builder.threads(threads);
        }
        if let Some(memory_limit) = memory_limit {
            builder = builder.memory_limit(memory_limit);
        }
        let session = call(py, || builder.build())?;
        Ok(Self {
            session: ProcessLocal::new(session),
            warnings,
        })
    }

    fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn sql(
        &self,
        py: Python,
        sql: String,
        positional: Vec<Parameter>,
        named: Vec<(String, Parameter)>,
        tables: Vec<(String, Input)>,
    ) -> PyResult<Rows> {
        let session = self.session.get()?;
        let interrupt = Interrupt::new();
        let input_interrupt = interrupt.clone();
        let has_streams = tables.iter().any(|(_, table)| table.is_stream());
        let start = move || {
            let mut query = session.query(&sql);
            for parameter in positional {
                query = query.bind(parameter.value()?);
            }
            for (name, parameter) in named {
                query = query.bind_named(&name, parameter.value()?);
            }
            for (name, table) in tables {
                query = table.register_in(query, &name, &input_interrupt)?;
            }
            Ok(query.start())
        };
        let rows = if has_streams {
            // Reading a stream blocks, so the statement starts on a helper thread.
            let started = call_under(py, &interrupt, start)?;
            wait(py, &interrupt, started)?
        } else {
            let scope = interrupt.clone();
            wait(py, &interrupt, async move { scope.scope(start)?.await })?
        };
        Ok(Rows::new(rows, interrupt))
    }

    fn open(
        &self,
        py: Python,
        path: String,
        version: Option<VersionArgument>,
        storage: StorageOptions,
    ) -> PyResult<Table> {
        let session = self.session.get()?.with_storage_options(storage);
        let table = call(py, move || match version {
            Some(version) => session.open_at(&path, version.into()),
            None => session.open(&path),
        })?;
        Ok(Table(ProcessLocal::new(table)))
    }

    #[expect(
        clippy::too_many_arguments,
        reason = "they are those of the Python function"
    )]
    fn write(
        &self,
        py: Python,
        rows: Feed,
        path: String,
        mode: &str,
        key: Option<Vec<String>>,
        rows_per_fragment: Option<usize>,
        storage: StorageOptions,
        taking: Taking,
    ) -> PyResult<()> {
        let modes = [
            ("create", Mode::Create),
            ("append", Mode::Append),
            ("overwrite", Mode::Overwrite),
        ];
        let mut options = ImportOptions::default()
            .mode(choose("mode", mode, &modes)?)
            .add_columns(taking.add_columns)
            .ignore_extra(taking.ignore_extra);
        if let Some(key) = key {
            options = options.key(key);
        }
        if let Some(rows_per_fragment) = rows_per_fragment {
            options = options.rows_per_fragment(rows_per_fragment);
        }
        let session = self.session.get()?.with_storage_options(storage);
        rows.write(py, move |rows| {
            session.import(rows, &path, options).map(drop)
        })
    }
}
