//! Tests the candidates of one batch of a range join's probe side.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use arrow::array::{AsArray, RecordBatch, UInt32Array};
use datafusion::common::{JoinSide, JoinType, Result};

use super::tree::Bound;
use super::{Alone, Index, RangeJoin, Task, assemble};

pub(super) struct Probe {
    join: Arc<RangeJoin>,
    index: Arc<Index>,
    task: Task,
    batch: RecordBatch,
    /// For each bound, the rows' keys.
    keys: Vec<Vec<Option<u128>>>,
    matched: Vec<bool>,
    next_row: u32,
    /// The untested candidates of the row before `next_row`.
    candidates: Vec<u32>,
    /// What is left to give once all pairs are tested.
    last: Option<Vec<RecordBatch>>,
}

impl Probe {
    pub(super) fn new(
        join: Arc<RangeJoin>,
        index: Arc<Index>,
        batch: RecordBatch,
        task: Task,
    ) -> Self {
        // A bound that fails rules nothing out. The filter decides whether that is an error.
        let unbounded = |_| vec![Some(0); batch.num_rows()];
        let keys = |bound: &Bound| bound.keys(&bound.probe, &batch).unwrap_or_else(unbounded);
        Self {
            keys: join.bounds.iter().map(keys).collect(),
            matched: vec![false; batch.num_rows()],
            next_row: 0,
            candidates: Vec::new(),
            last: None,
            join,
            index,
            task,
            batch,
        }
    }

    fn gives_pairs(&self) -> bool {
        use JoinType::{Full, Inner, Left, Right};
        matches!(self.join.kind, Inner | Left | Right | Full)
    }

    /// Up to a batch of pairs to test, as rows of each side.
    fn next_pairs(&mut self) -> (Vec<u32>, Vec<u32>) {
        let step = self.task.context.session_config().batch_size();
        let minds_build = Alone::of_build(self.join.kind) != Alone::Nothing;
        let (mut built, mut probed, mut least) = (Vec::new(), Vec::new(), Vec::new());
        while built.len() < step {
            if self.candidates.is_empty() {
                let row = self.next_row as usize;
                if row == self.batch.num_rows() {
                    break;
                }
                least.clear();
                least.extend(self.keys.iter().filter_map(|keys| keys[row]));
                if least.len() == self.keys.len() {
                    self.index.tree.find(&least, &mut self.candidates);
                }
                self.next_row += 1;
            } else if !self.gives_pairs()
                && !minds_build
                && self.matched[self.next_row as usize - 1]
            {
                self.candidates.clear();
            }
            let kept = self.candidates.len().saturating_sub(step - built.len());
            built.extend(self.candidates.drain(kept..));
            probed.resize(built.len(), self.next_row - 1);
        }
        (built, probed)
    }

    pub(super) fn next(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(last) = &mut self.last {
            return Ok(last.pop());
        }
        let (built, probed) = self.next_pairs();
        let empty = RecordBatch::new_empty(self.task.schema.clone());
        if built.is_empty() {
            self.last =
                Some(
                    self.join
                        .alone(JoinSide::Right, &self.batch, &self.matched, &self.task)?,
                );
            return Ok(Some(empty));
        }
        let (built, probed) = (UInt32Array::from(built), UInt32Array::from(probed));
        let filter = &self.join.filter;
        let sides = [
            Some((&self.index.rows, &built)),
            Some((&self.batch, &probed)),
        ];
        let pairs = assemble(filter.schema(), filter.column_indices(), sides, &[])?;
        let passes = filter
            .expression()
            .evaluate(&pairs)?
            .into_array(pairs.num_rows())?;
        let passing = |rows: &UInt32Array| -> Result<UInt32Array> {
            Ok(arrow::compute::filter(rows, passes.as_boolean())?
                .as_primitive()
                .clone())
        };
        let (built, probed) = (passing(&built)?, passing(&probed)?);
        if Alone::of_build(self.join.kind) != Alone::Nothing {
            let matched = built
                .values()
                .iter()
                .map(|&row| &self.index.matched[row as usize]);
            matched.for_each(|is_matched| is_matched.store(true, Ordering::Relaxed));
        }
        probed
            .values()
            .iter()
            .for_each(|&row| self.matched[row as usize] = true);
        if !self.gives_pairs() {
            return Ok(Some(empty));
        }
        let sides = [
            Some((&self.index.rows, &built)),
            Some((&self.batch, &probed)),
        ];
        assemble(&self.task.schema, &self.join.columns, sides, &[]).map(Some)
    }
}
