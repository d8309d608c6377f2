//! Drains a plan's morsels: prune, filter, take.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use pennon_format::{Error, Result, Selection};

use crate::ahead::{Ahead, Requested};
use crate::filter::Filter;
use crate::index::Candidates;
use crate::nearest::Best;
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
    /// What indices say of each dynamic filter, once it is final.
    searched: Vec<OnceLock<Arc<Candidates>>>,
    best: Best,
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
            searched: vec![OnceLock::new(); plan.scan.dynamic.len()],
            best: Best::default(),
            plan,
            meter: meter.clone(),
            next: AtomicUsize::new(0),
        })
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Searches indices for the dynamic filters that have become final, once for all workers.
    fn search_indices(&self) {
        for (filter, found) in self.plan.scan.dynamic.iter().zip(&self.searched) {
            if filter.is_final() {
                found.get_or_init(|| Arc::new(self.plan.search(&filter.current(), &self.meter)));
            }
        }
    }

    pub(crate) fn known_candidates(&self) -> Vec<Arc<Candidates>> {
        let late = self.searched.iter().filter_map(OnceLock::get);
        let all = late.chain([&self.plan.candidates]);
        all.filter(|found| found.narrow_any()).cloned().collect()
    }

    /// The share of the morsels that have been claimed, from 0 to 1.
    pub fn progress(&self) -> f64 {
        (self.next.load(Ordering::Relaxed) as f64 / self.plan.morsels().max(1) as f64).min(1.0)
    }

    /// Drains the queue on its own threads, and calls `visit` with every batch, in no set order.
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

/// A worker's position in its current morsel.
struct Progress {
    morsel: usize,
    zones_done: usize,
    window: Window,
    requested: Requested,
    /// Rows that have passed the filter, and did not fit in the last batch.
    left_over: VecDeque<Selection>,
}

impl Progress {
    fn put_back(&mut self, selections: Vec<Selection>) {
        selections
            .into_iter()
            .rev()
            .for_each(|selection| self.left_over.push_front(selection));
    }
}

/// One thread's part of a scan. As an iterator it claims morsel after morsel. A lone worker yields
/// the rows in the plan's order.
pub struct Worker {
    queue: Arc<Queue>,
    filter: Filter,
    reader: Option<Reader>,
    progress: Option<Progress>,
}

impl Worker {
    pub fn new(queue: &Arc<Queue>) -> Self {
        let mut filter = Filter::new(&queue.plan.scan);
        filter.candidates = queue.known_candidates();
        Self {
            queue: queue.clone(),
            filter,
            reader: None,
            progress: None,
        }
    }

    /// Claims the next unclaimed morsel, and returns its index in the plan.
    pub fn claim(&mut self) -> Option<usize> {
        let plan = &self.queue.plan;
        let index = self.queue.next.fetch_add(1, Ordering::Relaxed);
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
            left_over: VecDeque::new(),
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
        let plan = &*self.queue.plan;
        let morsel = &self.queue.plan.morsels[progress.morsel];
        self.queue.meter.check()?;
        if self.filter.refresh() {
            self.queue.search_indices();
            self.filter.candidates = self.queue.known_candidates();
        }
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
            if let Some(nearest) = &plan.scan.nearest {
                nearest.keep(&self.queue.best, reader, &mut selection)?;
            }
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
        let mut selections = self.select_batch()?;
        if selections.is_empty() {
            return Ok(None);
        }
        let queue = self.queue.clone();
        let (progress, reader) = self.at_work()?;
        let source = queue.plan.morsels[progress.morsel].source;
        let columns = &queue.plan.scan.columns;
        let rows = reader.rows_in_place(columns, &selections)?;
        progress.put_back(Selection::truncate_all(&mut selections, rows));
        let decoded = reader.read_batch(source, columns, &selections)?;
        reader.report();
        progress.put_back(Selection::truncate_all(&mut selections, decoded.rows));

        let options = RecordBatchOptions::new().with_row_count(Some(decoded.rows));
        let batch =
            RecordBatch::try_new_with_options(queue.schema.clone(), decoded.columns, &options);
        batch.map(Some).map_err(|error| {
            Error::damaged(format!(
                "stored rows do not fit the table's schema: {error}"
            ))
        })
    }

    /// As many of the morsel's next wanted rows as are likely to fit in a batch.
    fn select_batch(&mut self) -> Result<Vec<Selection>> {
        let queue = self.queue.clone();
        let scan = &queue.plan.scan;
        let mut selections = Vec::new();
        let mut rows = 0;
        while let Some(selection) = self.next_selection()? {
            rows += selection.count();
            selections.push(selection);
            let (progress, reader) = self.at_work()?;
            let most_rows = reader.rows_per_batch(&scan.columns)?;
            if rows > most_rows {
                progress.put_back(Selection::truncate_all(&mut selections, most_rows));
            }
            // With a preference, emit each zone alone: a top-k filter tightens only when it sees
            // rows, and the zones are not in ascending order.
            if rows >= most_rows.min(BATCH_ROWS) || scan.preference.is_some() {
                break;
            }
        }
        Ok(selections)
    }

    fn next_selection(&mut self) -> Result<Option<Selection>> {
        if let Some(left_over) = self
            .progress
            .as_mut()
            .and_then(|progress| progress.left_over.pop_front())
        {
            return self.queue.meter.check().map(|()| Some(left_over));
        }
        let scan = &self.queue.plan.scan;
        let decodes = scan
            .columns
            .iter()
            .any(|&column| scan.schema.get(column).is_some());
        let Some((selection, reader)) = self.next_zone()? else {
            return Ok(None);
        };
        if decodes {
            reader.count_as_scanned(&selection);
        }
        Ok(Some(selection))
    }

    fn at_work(&mut self) -> Result<(&mut Progress, &mut Reader)> {
        self.progress
            .as_mut()
            .zip(self.reader.as_mut())
            .ok_or_else(|| Error::internal("a worker has no morsel"))
    }
}

/// Keeps the rows that are in the window, and advances the window past the selection.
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
