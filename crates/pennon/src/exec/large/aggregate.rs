//! The two steps of an aggregate, with tables that stay in the cache. DataFusion's grow for as long
//! as any keys repeat.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::group_values::GroupValues;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateMode, aggregate_expressions, evaluate_group_by,
};
use futures::{StreamExt, TryStreamExt, stream};

use super::kept::optional_memory;
use super::keys::{table_for, types_of};
use super::{Batches, Node, Operator, Shortcut, Task, line_of};

const MOST_GROUPS: usize = 120_000;
/// If a full table has had fewer rows than this for each group, grouping here does not pay.
const LEAST_ROWS_A_GROUP: f64 = 1.8;
/// It is tried again after this many times the table's rows, in case the keys have changed.
const PAUSE: usize = 32;

/// The node, if it is such a step and its functions can all work on many groups at once.
fn step(node: &Node, mode: AggregateMode) -> Option<AggregateExec> {
    let aggregate = node.downcast_ref::<AggregateExec>()?;
    let mut calls = aggregate.aggr_expr().iter();
    // A grouping set of no keys has a group even with no rows.
    let has_keys = |left_out: &Vec<bool>| left_out.contains(&false);
    let fits = *aggregate.mode() == mode
        && aggregate.limit_options().is_none()
        && aggregate.group_expr().groups().iter().all(has_keys)
        && calls.all(|call| call.groups_accumulator_supported() && call.order_bys().is_empty());
    fits.then(|| aggregate.clone())
}

pub(crate) struct FinalAggregate(AggregateExec);

impl FinalAggregate {
    pub(crate) fn like(node: &Node) -> Option<Self> {
        step(node, AggregateMode::FinalPartitioned).map(Self)
    }
}

impl Shortcut for FinalAggregate {
    fn apply(&self, states: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
        let (by, calls) = (self.0.group_expr(), self.0.aggr_expr());
        let keys = evaluate_group_by(by, states)?.swap_remove(0);
        let mut table = table_for(&types_of(&keys), states.num_rows())?;
        let mut groups = Vec::new();
        table.intern(&keys, &mut groups)?;
        let count = table.len();
        let mut columns = table.emit(EmitTo::All)?;
        let inputs = aggregate_expressions(calls, self.0.mode(), by.num_group_exprs())?;
        for (call, inputs) in calls.iter().zip(inputs) {
            let mut totals = call.create_groups_accumulator()?;
            totals.merge_batch(
                &evaluate_expressions_to_arrays(&inputs, states)?,
                &groups,
                None,
                count,
            )?;
            columns.push(totals.evaluate(EmitTo::All)?);
        }
        Ok(RecordBatch::try_new(schema.clone(), columns)?)
    }
}

pub(crate) struct PartialAggregate(AggregateExec);

impl PartialAggregate {
    pub(crate) fn like(node: &Node) -> Option<Self> {
        step(node, AggregateMode::Partial).map(Self)
    }
}

impl Operator for PartialAggregate {
    fn describe(&self) -> String {
        format!(
            "PennonPartial: {}",
            line_of(&(Arc::new(self.0.clone()) as Node))
        )
    }

    fn execute(self: Arc<Self>, task: Task) -> Result<Batches> {
        let input = task.inputs[0].execute(task.partition, task.context.clone())?;
        let keys = RecordBatch::new_empty(self.0.group_expr().group_schema(&input.schema())?);
        let calls = self.0.aggr_expr().iter();
        let mut table = Table {
            keys: table_for(&types_of(keys.columns()), 0)?,
            totals: calls
                .map(|call| call.create_groups_accumulator())
                .collect::<Result<_>>()?,
            most_groups: if task.is_stressed() { 3 } else { MOST_GROUPS },
            memory: optional_memory(&task, "an aggregate"),
            aggregate: self,
            groups: Vec::new(),
            rows: 0,
            rows_to_pass: 0,
        };
        let batches = input.map_ok(Some).chain(stream::iter([Ok(None)]));
        let states = batches.map(move |batch| -> Result<_> {
            let states = match batch? {
                Some(batch) => table.add(&batch)?,
                None => table.flush()?,
            };
            Ok(stream::iter(states.into_iter().map(Ok)))
        });
        Ok(task.stream(states.try_flatten()))
    }
}

struct Table {
    aggregate: Arc<PartialAggregate>,
    keys: Box<dyn GroupValues>,
    totals: Vec<Box<dyn GroupsAccumulator>>,
    most_groups: usize,
    memory: MemoryReservation,
    /// The group of each row of a batch.
    groups: Vec<usize>,
    /// How many rows the table has taken.
    rows: usize,
    /// How many more rows become a group each, with no look at the table.
    rows_to_pass: usize,
}

/// An aggregate's arguments, and the rows that it counts.
type Arguments = (Vec<ArrayRef>, Option<BooleanArray>);

impl Table {
    fn arguments(&self, batch: &RecordBatch) -> Result<Vec<Arguments>> {
        let aggregate = &self.aggregate.0;
        let mut all = Vec::new();
        for (call, filter) in aggregate.aggr_expr().iter().zip(aggregate.filter_expr()) {
            let filter = evaluate_expressions_to_arrays(filter, batch)?.pop();
            let filter = filter.and_then(|filter| filter.as_boolean_opt().cloned());
            all.push((
                evaluate_expressions_to_arrays(&call.expressions(), batch)?,
                filter,
            ));
        }
        Ok(all)
    }

    /// Returns the states of any groups that leave the table.
    fn add(&mut self, batch: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let sets = evaluate_group_by(self.aggregate.0.group_expr(), batch)?;
        let arguments = self.arguments(batch)?;
        if self.rows_to_pass > 0 {
            self.rows_to_pass = self
                .rows_to_pass
                .saturating_sub(batch.num_rows() * sets.len());
            let mut states = Vec::new();
            for (totals, (values, filter)) in self.totals.iter().zip(&arguments) {
                states.extend(totals.convert_to_state(values, filter.as_ref())?);
            }
            let with_keys = |keys| self.batch_of([keys, states.clone()].concat());
            return sets.into_iter().map(with_keys).collect();
        }

        for keys in sets {
            self.keys.intern(&keys, &mut self.groups)?;
            for (totals, (values, filter)) in self.totals.iter_mut().zip(&arguments) {
                totals.update_batch(values, &self.groups, filter.as_ref(), self.keys.len())?;
            }
            self.rows += batch.num_rows();
        }
        let bytes = self.keys.size()
            + self
                .totals
                .iter()
                .map(|totals| totals.size())
                .sum::<usize>();
        if self.keys.len() < self.most_groups && self.memory.try_resize(bytes).is_ok() {
            return Ok(Vec::new());
        }
        let pays = self.rows as f64 >= self.keys.len() as f64 * LEAST_ROWS_A_GROUP;
        if !pays
            && self
                .totals
                .iter()
                .all(|totals| totals.supports_convert_to_state())
        {
            self.rows_to_pass = self.rows * PAUSE;
        }
        self.flush()
    }

    fn flush(&mut self) -> Result<Vec<RecordBatch>> {
        let groups = self.keys.len();
        if groups == 0 {
            return Ok(Vec::new());
        }
        let mut columns = self.keys.emit(EmitTo::All)?;
        for totals in &mut self.totals {
            columns.extend(totals.state(EmitTo::All)?);
        }
        self.keys.clear_shrink(groups);
        self.rows = 0;
        self.memory.free();
        Ok(vec![self.batch_of(columns)?])
    }

    fn batch_of(&self, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(self.aggregate.0.schema(), columns)?)
    }
}
