use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use pennon::{ImportOptions, Interrupt, Mode, Version};
use pyo3::prelude::*;

use crate::call::{call, call_under, wait};
use crate::errors::InvalidError;
use crate::input::{Input, Parameter};
use crate::owned::Owned;
use crate::rows::Rows;
use crate::table::Table;

type StorageOptions = BTreeMap<String, String>;

#[derive(FromPyObject)]
enum Moment {
    Number(u64),
    Tag(String),
    Time(SystemTime),
}

impl From<Moment> for Version {
    fn from(moment: Moment) -> Self {
        match moment {
            Moment::Number(number) => Self::Number(number),
            Moment::Tag(tag) => Self::Tag(tag),
            // Python drops the nanoseconds of a commit's time, which must still find that commit.
            Moment::Time(time) => Self::Time(time + Duration::from_nanos(999)),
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
    session: Owned<pennon::Session>,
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
        builder = threads
            .into_iter()
            .fold(builder, pennon::SessionBuilder::threads);
        builder = memory_limit
            .into_iter()
            .fold(builder, pennon::SessionBuilder::memory_limit);
        Ok(Self {
            session: Owned::new(call(py, || builder.build())?),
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
        let (session, interrupt) = (self.session.get()?, Interrupt::new());
        let (own_interrupt, scope) = (interrupt.clone(), interrupt.clone());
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
                query = table.name_in(query, &name, &own_interrupt)?;
            }
            Ok(query.start())
        };
        let rows = match has_streams {
            true => wait(py, &interrupt, call_under(py, &interrupt, start)?),
            false => wait(py, &interrupt, async move { scope.scope(start)?.await }),
        }?;
        Ok(Rows::new(rows, interrupt))
    }

    fn open(
        &self,
        py: Python,
        path: String,
        moment: Option<Moment>,
        storage: StorageOptions,
    ) -> PyResult<Table> {
        let session = self.session.get()?.with_storage_options(storage);
        let table = call(py, move || match moment {
            Some(moment) => session.open_at(&path, moment.into()),
            None => session.open(&path),
        })?;
        Ok(Table(Owned::new(table)))
    }

    #[expect(
        clippy::too_many_arguments,
        reason = "they are those of the Python function"
    )]
    fn write(
        &self,
        py: Python,
        rows: Input,
        path: String,
        mode: &str,
        key: Option<Vec<String>>,
        rows_per_fragment: Option<usize>,
        storage: StorageOptions,
    ) -> PyResult<()> {
        let modes = [
            ("create", Mode::Create),
            ("append", Mode::Append),
            ("overwrite", Mode::Overwrite),
        ];
        let mut options = ImportOptions::default().mode(choose("mode", mode, &modes)?);
        options = key.into_iter().fold(options, ImportOptions::key);
        options = rows_per_fragment
            .into_iter()
            .fold(options, ImportOptions::rows_per_fragment);
        let session = self.session.get()?.with_storage_options(storage);
        call(py, move || {
            session.import(rows.source()?, &path, options).map(drop)
        })
    }
}
