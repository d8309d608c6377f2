//! Writes to the tier. Any number of threads may share a writer, and their writes then share a
//! sync.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use pennon_format::mem_wal::{Layout, Lock};
use pennon_format::{Error, ErrorKind, Manifest, Result, Store, TableSchema, batch_bytes};

use super::maintenance::{Maintenance, Upkeep};
use super::shape::Given;
use super::target::Target;
use crate::{Job, Snapshot};

/// Writes that wait together become one entry of up to about this size.
const GROUP_BYTES: usize = 16 << 20;

struct Request {
    layout: Arc<Layout>,
    rows: RecordBatch,
    outcome: OnceLock<Result<bool>>,
}

/// Appends upserts and deletes to a table's fresh tier.
pub struct Writer {
    /// For the columns that the table had when it was last seen.
    layout: Mutex<Arc<Layout>>,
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
    /// With `upkeep`, the writer flushes and compacts in the background.
    pub fn open(store: &Store, upkeep: Option<Upkeep>, job: &Job) -> Result<Self> {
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
            maintenance: upkeep.map(|upkeep| Maintenance::new(store, upkeep, job)),
        };
        Ok(Self {
            layout: Mutex::new(layout),
            waiting: Mutex::default(),
            state: Mutex::new(state),
        })
    }

    pub(super) fn layout(&self) -> Arc<Layout> {
        held(&self.layout).clone()
    }

    /// The table's columns when the writer last saw them.
    pub fn schema(&self) -> Arc<TableSchema> {
        self.layout().manifest.schema.clone()
    }

    /// The table's columns now.
    pub fn current_schema(&self) -> Result<Arc<TableSchema>> {
        self.catch_up(&self.layout()).map(|_| self.schema())
    }

    /// Whether the writer is still usable: the table has the same key, and no other writer has taken
    /// over.
    ///
    /// Does not wait for a write that is under way, since that write makes the same checks.
    pub fn is_current(&self) -> Result<bool> {
        let manifest = &self.layout().manifest;
        let has_same_key = manifest
            .schema
            .has_key_like(&Manifest::latest(&manifest.store)?.schema);
        let is_ours =
            |mut state: MutexGuard<State>| state.target.as_mut().is_none_or(Target::is_ours);
        Ok(has_same_key && self.state.try_lock().ok().is_none_or(is_ours))
    }

    /// Waits for the work in the background, and reports its failure.
    pub fn finish(&self) -> Result<()> {
        held(&self.state)
            .maintenance
            .as_mut()
            .map_or(Ok(()), Maintenance::finish)
    }

    /// Takes on the table's latest columns. Says whether they differ from those of `seen`.
    pub(super) fn catch_up(&self, seen: &Layout) -> Result<bool> {
        let store = &seen.manifest.store;
        let latest = Manifest::latest(store)?;
        if seen.suits(&latest) {
            return Ok(false);
        }
        if let Some(target) = &mut held(&self.state).target {
            target.check()?;
        }
        if !latest.schema.has_key_like(&seen.manifest.schema) {
            let cause = format!(
                "the columns of {} have changed since this writer was opened",
                store.root()
            );
            let message =
                format!("{cause}, its key among them; nothing was written, so start a new writer");
            return Err(Error::new(ErrorKind::Conflict, message));
        }
        let layout = Layout::of(&latest)?;
        layout.check_writable()?;
        *held(&self.layout) = layout;
        Ok(true)
    }

    /// Logs rows. False if they must be made anew, since the table's columns have changed.
    ///
    /// Group commit: the thread that gets to the log first writes for all that are waiting by then.
    pub(super) fn append(
        &self,
        layout: &Arc<Layout>,
        rows: RecordBatch,
        job: &Job,
    ) -> Result<bool> {
        let request = Arc::new(Request {
            layout: layout.clone(),
            rows,
            outcome: OnceLock::new(),
        });
        held(&self.waiting).push(request.clone());
        let mut state = held(&self.state);
        loop {
            if let Some(outcome) = request.outcome.get() {
                return outcome.clone();
            }
            let lock = state.take_turn(&layout.manifest.store, job);
            let lock = lock.inspect_err(|_| {
                held(&self.waiting).retain(|other| !Arc::ptr_eq(other, &request))
            })?;
            let group = self.next_group();
            let first = group
                .first()
                .ok_or_else(|| Error::internal("no write is waiting"))?;
            let outcome = state.append(&first.layout, lock, job, |target, lock| {
                let rows = group.iter().map(|request| &request.rows);
                target.append(&first.layout, rows, lock, job).map(|()| true)
            });
            group
                .iter()
                .for_each(|request| drop(request.outcome.set(outcome.clone())));
        }
    }

    /// Like [`Self::append`], for partial rows. No other writer gets between the reading of the old
    /// rows and the logging of the new ones.
    pub(super) fn append_patches(&self, layout: &Layout, given: &Given, job: &Job) -> Result<bool> {
        let store = &layout.manifest.store;
        let mut state = held(&self.state);
        let lock = state.take_turn(store, job)?;
        state.append(layout, lock, job, |target, lock| {
            target.claim_for(&given.keys(layout)?, lock, job)?;
            let snapshot = Snapshot::latest(store)?;
            if !layout.suits(&snapshot.manifest) {
                return Ok(false);
            }
            let rows = given.patched(layout, &snapshot, job)?;
            target
                .append(layout, [&rows].into_iter(), lock, job)
                .map(|()| true)
        })
    }

    fn next_group(&self) -> Vec<Arc<Request>> {
        let mut waiting = held(&self.waiting);
        let Some(layout) = waiting.first().map(|first| first.layout.clone()) else {
            return Vec::new();
        };
        // With a dictionary column, each request is written alone, so that one whose values
        // overflow the dictionary's keys can't fail the others.
        let fields = layout.manifest.schema.arrow.flattened_fields();
        let has_dictionary = fields
            .iter()
            .any(|field| matches!(field.data_type(), DataType::Dictionary(..)));
        let mut bytes = 0;
        let fits = |request: &&Arc<Request>| {
            bytes += batch_bytes(&request.rows);
            bytes <= GROUP_BYTES && !has_dictionary && Arc::ptr_eq(&request.layout, &layout)
        };
        let count = 1 + waiting.iter().skip(1).take_while(fits).count();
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

    /// Runs `write`, unless the table's columns are no longer the layout's. False if they were not so
    /// throughout.
    fn append(
        &mut self,
        layout: &Layout,
        lock: Lock,
        job: &Job,
        write: impl FnOnce(&mut Target, &Lock) -> Result<bool>,
    ) -> Result<bool> {
        // A row under a dropped column's id could show up in a new column that got the same id.
        if !layout.suits(&*Manifest::latest(&layout.manifest.store)?) {
            return Ok(false);
        }
        let target = match &mut self.target {
            Some(target) => target,
            None => self.target.insert(Target::open(layout, &lock, job)?),
        };
        let appended = target
            .follow(layout, job)
            .and_then(|()| write(target, &lock));
        drop(lock);
        target.fenced = appended
            .as_ref()
            .err()
            .filter(|error| error.kind() == ErrorKind::Conflict)
            .cloned();
        let is_done = appended? && layout.suits(&target.base);
        let written = std::mem::take(&mut target.written);
        self.maintenance
            .iter_mut()
            .for_each(|maintenance| maintenance.note(written));
        Ok(is_done)
    }
}
