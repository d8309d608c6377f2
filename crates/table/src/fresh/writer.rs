//! Writes to the tier. Any number of threads may share a writer, and their writes then share a
//! sync.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use arrow::array::{RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Schema};
use pennon_format::mem_wal::{Layout, Lock};
use pennon_format::{Error, ErrorKind, Manifest, Result, Store, TableSchema, batch_bytes};

use super::maintenance::Maintenance;
use super::target::Target;
use crate::feed::Fit;
use crate::{Feed, Job, Stats};

/// Writes that wait together become one entry of up to about this size.
const GROUP_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    /// Each row replaces the whole row that has its key, if there is one.
    Upsert,
    /// Each row deletes the row that has its key. Other columns are ignored.
    Delete,
}

/// What an upsert or a delete did.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Written {
    /// Rows of the input, all of which are durable.
    pub rows: u64,
    pub stats: Stats,
}

struct Request {
    rows: RecordBatch,
    outcome: OnceLock<Result<()>>,
}

/// Appends upserts and deletes to a table's fresh tier.
pub struct Writer {
    layout: Arc<Layout>,
    waiting: Mutex<Vec<Arc<Request>>>,
    state: Mutex<State>,
}

struct State {
    /// `None` until the first write, so that bad input changes nothing.
    target: Option<Target>,
    maintenance: Option<Maintenance>,
}

fn held<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Writer {
    /// A writer that `maintains` flushes and compacts in the background.
    pub fn open(store: &Store, maintains: bool, job: &Job) -> Result<Self> {
        let manifest = Manifest::latest(store)?;
        let layout = Layout::of(&manifest)?;
        if manifest.schema.key.is_empty() {
            return Err(Error::invalid(format!(
                "{} has no key, which upserts and deletes need; import it with one",
                store.root()
            )));
        }
        layout.check_writable()?;
        let state = State {
            target: None,
            maintenance: maintains.then(|| Maintenance::new(store, job)),
        };
        Ok(Self {
            layout,
            waiting: Mutex::default(),
            state: Mutex::new(state),
        })
    }

    /// The table's columns when the writer was opened.
    pub fn schema(&self) -> &Arc<TableSchema> {
        &self.layout.manifest.schema
    }

    /// Whether the writer is still usable: the table has the same columns, and no other writer has
    /// taken over.
    ///
    /// Does not wait for a write that is under way, since that write makes the same checks.
    pub fn is_current(&self) -> Result<bool> {
        Ok(self
            .layout
            .suits(&*Manifest::latest(&self.layout.manifest.store)?)
            && self
                .state
                .try_lock()
                .ok()
                .is_none_or(|mut state| state.target.as_mut().is_none_or(Target::is_ours)))
    }

    /// Writes each batch whole or not at all, and tells `acknowledge` how many rows are durable
    /// after each.
    pub fn write(
        &self,
        kind: Write,
        feed: Feed,
        mut acknowledge: impl FnMut(u64) -> Result<()>,
        job: &Job,
    ) -> Result<Written> {
        let mut shape = self
            .shaper(kind, &feed.schema)
            .map_err(|error| self.explain_misfit(error))?;
        let tally = job.tally(feed.rows);
        let mut rows = 0;
        for batch in feed.batches {
            let batch = shape(&batch?)?;
            let count = batch.num_rows();
            if count > 0 {
                self.append(batch, job)?;
                rows += count as u64;
                acknowledge(rows)?;
            }
            tally.add(count)?;
        }
        Ok(Written {
            rows,
            stats: job.stats(),
        })
    }

    /// Waits for the work in the background, and reports its failure.
    pub fn finish(&self) -> Result<()> {
        held(&self.state)
            .maintenance
            .as_mut()
            .map_or(Ok(()), Maintenance::finish)
    }

    /// Turns the error into a conflict if the table's columns have changed since the writer was
    /// opened, since the source may well fit the new ones.
    fn explain_misfit(&self, error: Error) -> Error {
        let store = &self.layout.manifest.store;
        if Manifest::latest(store)
            .ok()
            .is_none_or(|latest| latest.schema.same_columns(self.schema()))
        {
            return error;
        }
        let cause = format!(
            "the columns of {} have changed since this writer was opened",
            store.root()
        );
        Error::new(
            ErrorKind::Conflict,
            format!("{cause}; nothing was written, so start a new writer"),
        )
    }

    /// Returns a function that converts the source's batches to the form in which they are logged.
    fn shaper(
        &self,
        kind: Write,
        source: &Schema,
    ) -> Result<impl FnMut(&RecordBatch) -> Result<RecordBatch> + use<'_>> {
        let table = self.schema();
        let is_used = |&place: &usize| {
            kind == Write::Upsert
                || table
                    .find(source.field(place).name())
                    .is_some_and(|column| table.key.contains(&column))
        };
        let used: Vec<_> = (0..source.fields().len()).filter(is_used).collect();
        let source = source.project(&used)?;
        let given = Fit::partial(&source, table)?;
        if let Some(&lacking) = table
            .key
            .iter()
            .find(|column| !given.columns.contains(column))
        {
            return Err(Error::invalid(format!(
                "the source lacks the key column {}",
                table.arrow.field(lacking).name()
            )));
        }
        let mut fit = if kind == Write::Upsert {
            Fit::whole(&source, table)?
        } else {
            given
        };
        Ok(move |batch: &RecordBatch| {
            let given = fit.apply(&batch.project(&used)?)?;
            let values = |column| match fit.columns.binary_search(&column) {
                Ok(place) => given.column(place).clone(),
                Err(_) => new_null_array(table.arrow.field(column).data_type(), given.num_rows()),
            };
            self.layout.stored_rows(
                (0..table.columns.len()).map(values).collect(),
                kind == Write::Delete,
            )
        })
    }

    /// Group commit: the thread that gets to the log first writes for all that are waiting by then.
    fn append(&self, rows: RecordBatch, job: &Job) -> Result<()> {
        let request = Arc::new(Request {
            rows,
            outcome: OnceLock::new(),
        });
        held(&self.waiting).push(request.clone());
        let mut state = held(&self.state);
        loop {
            if let Some(outcome) = request.outcome.get() {
                return outcome.clone();
            }
            let lock = state.take_turn(&self.layout.manifest.store, job);
            let lock = lock.inspect_err(|_| {
                held(&self.waiting).retain(|other| !Arc::ptr_eq(other, &request))
            })?;
            let group = self.next_group();
            let outcome = state.append(&self.layout, &group, lock, job);
            group
                .iter()
                .for_each(|request| drop(request.outcome.set(outcome.clone())));
        }
    }

    fn next_group(&self) -> Vec<Arc<Request>> {
        // With a dictionary column, each request is written alone, so that one whose values
        // overflow the dictionary's keys can't fail the others.
        let has_dictionary = self
            .schema()
            .arrow
            .flattened_fields()
            .iter()
            .any(|field| matches!(field.data_type(), DataType::Dictionary(..)));
        let mut waiting = held(&self.waiting);
        let mut bytes = 0;
        let fits = |request: &&Arc<Request>| {
            bytes += batch_bytes(&request.rows);
            bytes <= GROUP_BYTES && !has_dictionary
        };
        let count = waiting
            .len()
            .min(1 + waiting.iter().skip(1).take_while(fits).count());
        waiting.drain(..count).collect()
    }
}

impl State {
    fn take_turn(&mut self, store: &Store, job: &Job) -> Result<Lock> {
        if let Some(fenced) = self
            .target
            .as_ref()
            .and_then(|target| target.fenced.clone())
        {
            return Err(fenced);
        }
        self.maintenance
            .as_mut()
            .map_or(Ok(()), Maintenance::hold_back)?;
        job.lock(store)
    }

    fn append(
        &mut self,
        layout: &Layout,
        group: &[Arc<Request>],
        lock: Lock,
        job: &Job,
    ) -> Result<()> {
        let target = match &mut self.target {
            Some(target) => target,
            None => self.target.insert(Target::open(layout, &lock, job)?),
        };
        let appended = target.append(
            layout,
            group.iter().map(|request| &request.rows),
            &lock,
            job,
        );
        drop(lock);
        target.fenced = appended
            .as_ref()
            .err()
            .filter(|error| error.kind() == ErrorKind::Conflict)
            .cloned();
        appended.map(|written| {
            self.maintenance
                .iter_mut()
                .for_each(|maintenance| maintenance.note(written))
        })
    }
}
