//! A join on inequalities, which tests only the pairs that a tree of the build side leaves.
//! DataFusion tests every pair.

mod probe;
mod tree;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use arrow::array::{
    ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array, new_null_array,
};
use arrow::compute::{concat_batches, take};
use arrow::datatypes::SchemaRef;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter, build_join_schema};
use futures::{StreamExt, TryStreamExt, stream};
use pennon_format::batch_bytes;

use self::probe::Probe;
use self::tree::{Bound, Tree};
use super::kept::optional_memory;
use super::once::Once;
use super::spill_join::Start;
use super::{Batches, Node, Operator, Task, line_of};
use crate::error::from_engine;
use crate::exec::stream_of;

/// With fewer build rows, DataFusion's pass over the probe side for each of them is faster.
const LEAST_ROWS: usize = 32;

pub(crate) struct RangeJoin {
    /// DataFusion's, for a build side that is tiny or too large for memory.
    looped: Node,
    kind: JoinType,
    filter: JoinFilter,
    bounds: Arc<[Bound]>,
    columns: Vec<ColumnIndex>,
    build: Once<Build>,
}

enum Build {
    Looped(Node),
    Indexed(Arc<Index>),
}

struct Index {
    rows: RecordBatch,
    tree: Tree,
    matched: Vec<AtomicBool>,
    partitions_left: AtomicUsize,
    _memory: MemoryReservation,
}

/// Some rows of a side, or `None` for NULLs.
type Picked<'a> = Option<(&'a RecordBatch, &'a UInt32Array)>;

/// What the result has of one side's rows, apart from the pairs.
#[derive(Clone, Copy, PartialEq)]
enum Alone {
    Nothing,
    Matched,
    Unmatched,
    /// All of them, with a column that tells which have a match.
    Marked,
}

impl Alone {
    fn of_build(kind: JoinType) -> Self {
        match kind {
            JoinType::Left | JoinType::Full | JoinType::LeftAnti => Self::Unmatched,
            JoinType::LeftSemi => Self::Matched,
            JoinType::LeftMark => Self::Marked,
            _ => Self::Nothing,
        }
    }

    fn takes(self, is_matched: bool) -> bool {
        self == Self::Marked
            || self
                == if is_matched {
                    Self::Matched
                } else {
                    Self::Unmatched
                }
    }
}

fn assemble(
    schema: &SchemaRef,
    columns: &[ColumnIndex],
    [build, probe]: [Picked; 2],
    marks: &[bool],
) -> Result<RecordBatch> {
    let rows = build.or(probe).map_or(0, |(_, rows)| rows.len());
    let mut values: Vec<ArrayRef> = Vec::new();
    for (column, field) in columns.iter().zip(schema.fields()) {
        values.push(match (column.side, build, probe) {
            (JoinSide::Left, Some((batch, rows)), _)
            | (JoinSide::Right, _, Some((batch, rows))) => {
                take(batch.column(column.index), rows, None)?
            }
            (JoinSide::None, ..) => Arc::new(BooleanArray::from(marks.to_vec())),
            _ => new_null_array(field.data_type(), rows),
        });
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        values,
        &options,
    )?)
}

impl RangeJoin {
    /// `condition` is that of the join's filter.
    pub(crate) fn like(node: &Node, condition: &Arc<dyn PhysicalExpr>) -> Option<Self> {
        let join = node.downcast_ref::<NestedLoopJoinExec>()?;
        let filter = join.filter()?;
        let bounds = Some(Bound::all_in(condition, filter)).filter(|all| !all.is_empty())?;
        let kind = *join.join_type();
        let (_, all) = build_join_schema(&join.left().schema(), &join.right().schema(), &kind);
        Some(Self {
            looped: node.clone(),
            kind,
            filter: filter.clone(),
            bounds: bounds.into(),
            columns: match join.projection() {
                Some(picked) => picked.iter().map(|&column| all[column].clone()).collect(),
                None => all,
            },
            build: Once::default(),
        })
    }

    async fn build(looped: Node, bounds: Arc<[Bound]>, task: Task) -> Result<Build> {
        let (left, right) = (task.inputs[0].clone(), task.inputs[1].clone());
        let start = Start::read(left.execute(0, task.context.clone())?, &task).await?;
        let count: usize = start.batches.iter().map(RecordBatch::num_rows).sum();
        let bytes: usize = start.batches.iter().map(batch_bytes).sum();
        let memory = optional_memory(&task, "a join");
        let fits = start.fits && memory.try_grow(2 * bytes + count * Tree::ROW_BYTES).is_ok();
        if fits && (count >= LEAST_ROWS || task.is_stressed()) {
            let rows = concat_batches(&left.schema(), &start.batches)?;
            let keys = bounds.iter().map(|bound| bound.keys(&bound.build, &rows));
            // Another term of the filter may be there to keep a bound from failing.
            if let Ok(keys) = keys.collect::<Result<Vec<_>>>() {
                return Ok(Build::Indexed(Arc::new(Index {
                    rows,
                    tree: Tree::new(&keys),
                    matched: (0..count).map(|_| AtomicBool::new(false)).collect(),
                    partitions_left: AtomicUsize::new(task.partitions),
                    _memory: memory,
                })));
            }
        }
        let inputs = vec![start.into_node(left), right];
        looped.with_new_children(inputs).map(Build::Looped)
    }

    /// The result's rows that have only one side, in batches.
    fn alone(
        &self,
        side: JoinSide,
        batch: &RecordBatch,
        matched: &[bool],
        task: &Task,
    ) -> Result<Vec<RecordBatch>> {
        let is_build = side == JoinSide::Left;
        let alone = Alone::of_build(if is_build {
            self.kind
        } else {
            self.kind.swap()
        });
        let rows = (0..batch.num_rows() as u32).filter(|&row| alone.takes(matched[row as usize]));
        let some = |rows: &[u32]| {
            let marks: Vec<_> = rows.iter().map(|&row| matched[row as usize]).collect();
            let rows = UInt32Array::from(rows.to_vec());
            let own = Some((batch, &rows));
            let sides = if is_build { [own, None] } else { [None, own] };
            assemble(&task.schema, &self.columns, sides, &marks)
        };
        let step = task.context.session_config().batch_size();
        rows.collect::<Vec<_>>().chunks(step).map(some).collect()
    }

    fn probe(self: Arc<Self>, index: Arc<Index>, task: Task) -> Result<Batches> {
        let input = task.inputs[1].execute(task.partition, task.context.clone())?;
        let outer = task.clone();
        let each = move |batch: Result<Option<RecordBatch>>| -> Result<Batches> {
            let schema = task.schema.clone();
            if let Some(batch) = batch? {
                let mut probe = Probe::new(self.clone(), index.clone(), batch, task.clone());
                let batches =
                    std::iter::from_fn(move || probe.next().map_err(from_engine).transpose());
                return Ok(stream_of(schema, batches));
            }
            // Only the last partition to end knows all the build rows that have a match.
            let mut batches = Vec::new();
            if index.partitions_left.fetch_sub(1, Ordering::AcqRel) == 1 {
                let matched = index.matched.iter().map(|is| is.load(Ordering::Relaxed));
                batches = self.alone(
                    JoinSide::Left,
                    &index.rows,
                    &matched.collect::<Vec<_>>(),
                    &task,
                )?;
            }
            Ok(stream_of(schema, batches.into_iter().map(Ok)))
        };
        let batches = input.map_ok(Some).chain(stream::iter([Ok(None)]));
        Ok(outer.stream(batches.map(each).try_flatten()))
    }
}

impl Operator for RangeJoin {
    fn describe(&self) -> String {
        format!("PennonRangeJoin: {}", line_of(&self.looped))
    }

    fn execute(self: Arc<Self>, task: Task) -> Result<Batches> {
        let build = self.build.get(
            task.partitions,
            Self::build(self.looped.clone(), self.bounds.clone(), task.clone()),
        );
        Ok(task.clone().later(async move {
            match &*build.await? {
                Build::Looped(join) => join.execute(task.partition, task.context),
                Build::Indexed(index) => self.probe(index.clone(), task),
            }
        }))
    }
}
