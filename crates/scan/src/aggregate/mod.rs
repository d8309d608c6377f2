//! Scan, filter and aggregate as one operator.
//!
//! Each worker reduces its morsels into partial rows: the keys, and then a value for each measure.
//! The host's own aggregate merges those, summing counts and sums, so a key may come any number of
//! times. A worker whose hash table fills up therefore just emits its groups and starts again, or
//! stops grouping if grouping gained little.

mod estimate;
mod groups;
mod load;
mod program;
mod shortcut;
mod totals;
mod vector;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use pennon_format::{Result, Selection, TableSchema, ZONE_ROWS};

pub use estimate::has_many_groups;
pub use program::{Condition, Expr, Operator};

use self::groups::Groups;
use self::load::Slots;
use self::program::{Evaluator, Program};
use self::totals::{Function, SINK, Totals};
use crate::reader::Reader;
use crate::{Order, Queue, Worker};

/// A table of this many groups stays in a core's cache.
const MOST_GROUPS: usize = 1 << 15;
/// Combinations of keys take little room each, so there may be more of those.
const MOST_COMBINATIONS: usize = 250_000;
/// Grouping pays while each group has at least this many rows.
const LEAST_ROWS_PER_GROUP: usize = 2;

/// An aggregate function. NULLs are ignored, and a sum, a minimum or a maximum of no values is
/// NULL. Floats sort as in SQL.
#[derive(Clone, Debug, PartialEq)]
pub enum Measure {
    Rows,
    Count(Expr),
    Sum(Expr),
    Min(Expr),
    Max(Expr),
}

/// The keys and measures to compute, shared by all workers.
pub struct Aggregation {
    keys: Vec<usize>,
    /// For each key, see [`Self::with_units`].
    units: Vec<i64>,
    program: Program,
    /// Each distinct function and its argument's node, computed once however many measures need it.
    functions: Vec<(Function, usize)>,
    /// For each measure, its index in `functions`, or `None` for the count of rows.
    measures: Vec<Option<usize>>,
    schema: SchemaRef,
}

impl Aggregation {
    /// Keys are flat columns, compared by their bytes. `None` if something is not supported.
    ///
    /// Each measure comes with its flat output type. The computed integer or float becomes that
    /// type's stored value without rescaling. An integer that does not fit is an overflow error.
    pub fn new(
        table: &TableSchema,
        keys: Vec<usize>,
        wanted: Vec<(Measure, DataType)>,
    ) -> Option<Arc<Self>> {
        Self::with_units(table, (keys, Vec::new()), wanted)
    }

    /// A key of 64-bit integers whose unit is over 1 may be rounded down to a multiple of that.
    pub fn with_units(
        table: &TableSchema,
        (keys, units): (Vec<usize>, Vec<i64>),
        wanted: Vec<(Measure, DataType)>,
    ) -> Option<Arc<Self>> {
        let flat = |&key: &usize| table.get(key).filter(|column| column.is_flat());
        let mut fields = keys
            .iter()
            .map(|key| Some(flat(key)?.field.clone()))
            .collect::<Option<Vec<_>>>()?;
        let mut program = Program::default();
        let mut functions = Vec::new();
        let mut measures = Vec::new();
        for (index, (measure, data_type)) in wanted.into_iter().enumerate() {
            let output = Order::of(&data_type)?;
            fields.push(Arc::new(Field::new(
                format!("__pennon_partial_{index}"),
                data_type,
                true,
            )));
            let (function, expr) = match &measure {
                Measure::Count(Expr::Column(column)) if !flat(column)?.field.is_nullable() => {
                    (None, None)
                }
                Measure::Rows => (None, None),
                Measure::Count(expr) => (Some(Function::Count), Some(expr)),
                Measure::Sum(expr) => (Some(Function::Sum), Some(expr)),
                Measure::Min(expr) => (Some(Function::Min), Some(expr)),
                Measure::Max(expr) => (Some(Function::Max), Some(expr)),
            };
            let Some((function, expr)) = function.zip(expr) else {
                measures.push(None);
                continue;
            };
            let node = program.add(table, expr)?;
            function
                .supports(program.kind(node), output, keys.is_empty())
                .then_some(())?;
            let known = functions
                .iter()
                .position(|known| *known == (function, node));
            measures.push(known.or(Some(functions.len())));
            functions.extend(known.is_none().then_some((function, node)));
        }
        Some(Arc::new(Self {
            keys,
            units,
            program,
            functions,
            measures,
            schema: Arc::new(Schema::new(fields)),
        }))
    }

    /// The columns for the scan to list, so that it fetches them ahead.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns: Vec<_> = self
            .keys
            .iter()
            .copied()
            .chain(self.program.columns())
            .collect();
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// The schema of the partial rows.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// One worker's iterator of partial rows. It yields a batch, often empty, at least once a morsel.
/// Without keys, the last batch has exactly one row.
pub struct Aggregator {
    worker: Worker,
    state: Option<State>,
}

struct State {
    aggregation: Arc<Aggregation>,
    evaluator: Evaluator,
    /// `None` once grouping has been left to the host.
    groups: Option<Groups>,
    /// The group of each slot.
    ids: Vec<u32>,
    rows: Totals,
    totals: Vec<Totals>,
}

impl Aggregator {
    pub fn new(aggregation: &Arc<Aggregation>, queue: &Arc<Queue>) -> Self {
        let state = State {
            aggregation: aggregation.clone(),
            evaluator: Evaluator::new(&aggregation.program),
            groups: Some(Groups::new(&aggregation.keys, &aggregation.units)),
            ids: vec![0; ZONE_ROWS],
            rows: Totals::default(),
            totals: aggregation
                .functions
                .iter()
                .map(|_| Totals::default())
                .collect(),
        };
        Self {
            worker: Worker::new(queue),
            state: Some(state),
        }
    }

    fn step(&mut self) -> Result<Option<RecordBatch>> {
        let Some(state) = &mut self.state else {
            return Ok(None);
        };
        while let Some((selection, reader)) = self.worker.next_zone()? {
            if let Some(batch) = state.add(reader, &selection)? {
                return Ok(Some(batch));
            }
        }
        if self.worker.claim().is_some() {
            return Ok(Some(RecordBatch::new_empty(state.aggregation.schema())));
        }
        self.state.take().map(|mut state| state.flush()).transpose()
    }
}

impl Iterator for Aggregator {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.step().inspect_err(|_| self.state = None).transpose()
    }
}

impl State {
    /// Adds a zone's selected rows. Returns partial rows if the table of groups is full, or if
    /// grouping has been left to the host.
    fn add(&mut self, reader: &mut Reader, selection: &Selection) -> Result<Option<RecordBatch>> {
        let Self {
            aggregation,
            evaluator,
            groups,
            ids,
            rows,
            totals,
        } = self;
        let slots = Slots::new(
            selection,
            reader.source.zone_rows(selection.zone()),
            groups.is_some(),
        );
        let ids = &mut ids[..slots.len];
        let is_grouped = !aggregation.keys.is_empty();
        // Without keys, statistics may answer every measure, and then no slot is ever looked at.
        let mut has_ids = is_grouped;
        let group_count = match groups {
            Some(groups) if is_grouped => groups.assign(reader, &slots, ids)?,
            Some(_) => 1,
            None => ids
                .iter_mut()
                .zip(SINK + 1..)
                .map(|(id, own)| *id = own)
                .count(),
        };
        rows.resize(group_count);
        if is_grouped {
            rows.count_rows(slots.sink_absent(ids))
        } else {
            rows.counts[1] += selection.count() as u64
        }
        evaluator.start_zone();
        for (&(function, node), totals) in aggregation.functions.iter().zip(totals) {
            totals.resize(group_count);
            let column = aggregation.program.column(node).filter(|_| !is_grouped);
            if column.map_or(Ok(false), |(column, order)| {
                totals.shortcut(function, reader, column, order, selection)
            })? {
                continue;
            }
            if !std::mem::replace(&mut has_ids, true) {
                ids.fill(SINK + 1);
                slots.sink_absent(ids);
            }
            totals.add(
                function,
                evaluator.evaluate(&aggregation.program, node, reader, &slots)?,
                ids,
            )?;
        }
        if groups.is_none() {
            let keys = reader
                .read(
                    0,
                    &aggregation.keys,
                    std::slice::from_ref(selection),
                    usize::MAX,
                )?
                .columns;
            return self
                .emit(keys, &(1..=slots.len).collect::<Vec<_>>())
                .map(Some);
        }
        let values = groups.as_ref().map_or(0, Groups::most_values);
        if values < MOST_GROUPS && group_count < MOST_COMBINATIONS {
            return Ok(None);
        }
        let pays = self.rows.counts[1..].iter().sum::<u64>() as usize
            >= group_count * LEAST_ROWS_PER_GROUP;
        let batch = self.flush()?;
        self.groups = pays.then(|| Groups::new(&self.aggregation.keys, &self.aggregation.units));
        Ok(Some(batch))
    }

    fn flush(&mut self) -> Result<RecordBatch> {
        let Some(groups) = self.groups.take() else {
            return Ok(RecordBatch::new_empty(self.aggregation.schema()));
        };
        if self.aggregation.keys.is_empty() {
            self.totals
                .iter_mut()
                .chain([&mut self.rows])
                .for_each(|totals| totals.resize(1));
            return self.emit(Vec::new(), &[1]);
        }
        // Rows that were not selected may have made groups of their own.
        let live: Vec<_> = (1..self.rows.counts.len())
            .filter(|&group| self.rows.counts[group] > 0)
            .collect();
        self.emit(groups.keys(&self.aggregation.schema, &live)?, &live)
    }

    /// Builds the partial rows of `groups` after their key `columns`, and resets every total.
    fn emit(&mut self, mut columns: Vec<ArrayRef>, groups: &[usize]) -> Result<RecordBatch> {
        let Aggregation {
            program,
            functions,
            measures,
            schema,
            ..
        } = &*self.aggregation;
        for (measure, field) in measures.iter().zip(&schema.fields()[columns.len()..]) {
            columns.push(match *measure {
                Some(index) => {
                    let (function, node) = functions[index];
                    self.totals[index].finish(
                        function,
                        program.kind(node),
                        &self.rows,
                        groups,
                        field.data_type(),
                    )?
                }
                None => self.rows.finish_rows(groups, field.data_type())?,
            });
        }
        self.totals
            .iter_mut()
            .chain([&mut self.rows])
            .for_each(Totals::clear);
        let options = RecordBatchOptions::new().with_row_count(Some(groups.len()));
        Ok(RecordBatch::try_new_with_options(
            schema.clone(),
            columns,
            &options,
        )?)
    }
}
