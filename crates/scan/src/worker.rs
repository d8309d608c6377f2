//! Drains a plan's morsels: prune, filter, take.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use pennon_format::{Error, READ_BYTES, Result, Selection};

use crate::ahead::{Ahead, Requested};
use crate::filter::Filter;
use crate::reader::Reader;
use crate::{Counters, Meter, Plan, Window, in_parallel};

const BATCH_ROWS: usize = 8192;

/// One run of a plan, shared by its workers.
pub struct Queue {
    pub plan: Arc<Plan>,
    pub meter: Arc<Meter>,
    schema: SchemaRef,
    next: AtomicUsize,
    pub(crate) ahead: Option<Ahead>,
}

impl Queue {
    pub fn new(plan: Arc<Plan>, meter: &Arc<Meter>) -> Arc<Self> {
        meter.add(Counters {
            partitions: plan.workers() as u64,
            zones_skipped: plan.zones_skipped,
            ..Counters::default()
        });
        Arc::new(Self {
            schema: plan.scan.output_schema(),
            ahead: Ahead::of(&plan),
            plan,
            meter: meter.clone(),
            next: AtomicUsize::new(0),
        })
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// The share of the morsels that have been claimed, from 0 to 1.
    pub fn progress(&self) -> f64 {
        (self.next.load(Ordering::Relaxed) as f64 / self.plan.morsels().max(1) as f64).min(1.0)
    }

    /// Shows `visit` every batch, in no particular order, on threads of its own.
    pub fn for_each(
        self: &Arc<Self>,
        visit: impl Fn(RecordBatch) -> Result<()> + Sync,
    ) -> Result<()> {
        let workers = self.plan.workers();
        let drain = |_| {
            let drained = Worker::new(self).try_for_each(|batch| visit(batch?));
            drained.inspect_err(|_| self.next.store(self.plan.morsels(), Ordering::Relaxed))
        };
        in_parallel(workers, workers, drain).map(drop)
    }
}

/// The morsel that a worker is in.
struct Progress {
    morsel: usize,
    zones_done: usize,
    window: Window,
    requested: Requested,
    /// Rows that have passed the filter, and did not fit in the last batch.
    left_over: Option<Selection>,
}

/// As an iterator it claims morsel after morsel. A lone worker gives the rows in the plan's order.
pub struct Worker {
    queue: Arc<Queue>,
    filter: Filter,
    reader: Option<Reader>,
    progress: Option<Progress>,
}

impl Worker {
    pub fn new(queue: &Arc<Queue>) -> Self {
        Self {
            queue: queue.clone(),
            filter: Filter::new(&queue.plan.scan),
            reader: None,
            progress: None,
        }
    }

    /// Moves on to the next morsel that nobody has, and gives its place in the plan.
    pub fn claim(&mut self) -> Option<usize> {
        let (plan, index) = (
            &self.queue.plan,
            self.queue.next.fetch_add(1, Ordering::Relaxed),
        );
        self.progress = None;
        let morsel = plan.morsels.get(index)?;
        let source = &plan.scan.sources[morsel.source];
        if self
            .reader
            .as_ref()
            .is_none_or(|reader| !Arc::ptr_eq(&reader.source, source))
        {
            self.reader = Some(Reader::new(
                &plan.scan.schema,
                source,
                plan.scan.options,
                &self.queue.meter,
            ));
        }
        self.progress = Some(Progress {
            morsel: index,
            zones_done: 0,
            window: morsel.window,
            requested: Requested::default(),
            left_over: None,
        });
        self.queue
            .ahead
            .iter()
            .for_each(|ahead| ahead.pass(&self.queue, index));
        Some(index)
    }

    /// The wanted rows of the morsel's next zone that has any.
    pub(crate) fn next_zone(&mut self) -> Result<Option<(Selection, &mut Reader)>> {
        let (Some(progress), Some(reader)) = (&mut self.progress, &mut self.reader) else {
            return Ok(None);
        };
        let (plan, morsel) = (&*self.queue.plan, &self.queue.plan.morsels[progress.morsel]);
        self.queue.meter.check()?;
        self.filter.refresh();
        while let Some(&zone) = morsel
            .zones
            .get(progress.zones_done)
            .filter(|_| progress.window.fetch != Some(0))
        {
            if let Some(ahead) = &self.queue.ahead {
                ahead.request(
                    (plan, morsel, progress.zones_done),
                    &mut progress.requested,
                    &self.filter,
                    reader,
                )?;
            }
            progress.zones_done += 1;
            if self.filter.rules_out(reader, zone) {
                reader.counters.zones_skipped += 1;
                continue;
            }
            let mut selection = self.filter.passing(reader, zone)?;
            self.queue
                .ahead
                .iter()
                .for_each(|ahead| ahead.note_zone(!selection.is_empty()));
            cut(&mut selection, &mut progress.window);
            if !selection.is_empty() {
                return Ok(Some((selection, reader)));
            }
        }
        reader.report();
        Ok(None)
    }

    /// The next rows of the morsel that was claimed last.
    pub fn next_in_morsel(&mut self) -> Result<Option<RecordBatch>> {
        let queue = self.queue.clone();
        let scan = &queue.plan.scan;
        let decodes = scan
            .columns
            .iter()
            .any(|&column| column < scan.schema.columns.len());
        let (mut selections, mut rows) = (Vec::new(), 0);
        // A top-k filter tightens only when it sees rows, and preferred zones don't ascend.
        while rows < BATCH_ROWS && (rows == 0 || scan.preference.is_none()) {
            let mut selection = match self
                .progress
                .as_mut()
                .and_then(|progress| progress.left_over.take())
            {
                Some(left_over) => left_over,
                None => match self.next_zone()? {
                    Some((selection, reader)) if decodes => {
                        reader.count_as_scanned(&selection);
                        selection
                    }
                    Some((selection, _)) => selection,
                    None => break,
                },
            };
            let (progress, reader) = self.at_work()?;
            let room = (READ_BYTES / reader.row_bytes(&scan.columns)?.max(1))
                .saturating_sub(rows)
                .max(1);
            let count = selection.count();
            rows += count.min(room);
            if count > room {
                selections.push(selection.split_front(room));
                progress.left_over = Some(selection);
                break;
            }
            selections.push(selection);
        }
        if rows == 0 {
            return Ok(None);
        }
        let (progress, reader) = self.at_work()?;
        let columns = reader.read(
            queue.plan.morsels[progress.morsel].source,
            &scan.columns,
            &selections,
        )?;
        reader.report();
        let batch = RecordBatch::try_new_with_options(
            queue.schema.clone(),
            columns,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        );
        batch.map(Some).map_err(|error| {
            Error::damaged(format!(
                "stored rows do not fit the table's schema: {error}"
            ))
        })
    }

    fn at_work(&mut self) -> Result<(&mut Progress, &mut Reader)> {
        self.progress
            .as_mut()
            .zip(self.reader.as_mut())
            .ok_or_else(|| Error::internal("a worker has no morsel"))
    }
}

/// Keeps the rows that are in the window, and moves the window past the others.
fn cut(selection: &mut Selection, window: &mut Window) {
    if window.skip > 0 {
        window.skip -= selection.split_front(window.skip).count();
    }
    if let Some(fetch) = &mut window.fetch {
        *selection = selection.split_front(*fetch);
        *fetch -= selection.count();
    }
}

impl Iterator for Worker {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(batch) = self.next_in_morsel().transpose() {
                return Some(batch);
            }
            self.claim()?;
        }
    }
}
