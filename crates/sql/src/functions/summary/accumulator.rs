//! Gathers the rows of all groups together, and shrinks them whenever they have doubled.

use std::fmt;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{take, take_arrays};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, EmitTo, GroupsAccumulator};

use super::frequencies::first_of_each;
use super::grouped::{Grouped, Loose, indices};
use super::{Call, Method};
use crate::functions::lists::list_of;

/// Fewer new rows than this are not worth shrinking.
const FEW_ROWS: usize = 1024;

pub(super) struct Keeper {
    method: &'static dyn Method,
    call: Call,
    /// Whether the rows are the distinct values, which the method sees only at the end.
    is_distinct: bool,
    shrunk: Grouped,
    later: Vec<Loose>,
    later_rows: usize,
    group_count: usize,
    bytes: usize,
}

impl fmt::Debug for Keeper {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.method.fmt(formatter)
    }
}

fn bytes_of(columns: &[ArrayRef]) -> usize {
    let bytes = columns.iter().map(|column| column.get_array_memory_size());
    bytes.sum()
}

impl Keeper {
    /// `nothing` has the kept columns of no rows.
    pub fn new(
        method: &'static dyn Method,
        call: Call,
        nothing: Vec<ArrayRef>,
        is_distinct: bool,
    ) -> Self {
        Self {
            method,
            call,
            is_distinct,
            shrunk: Grouped {
                columns: nothing,
                lengths: Vec::new(),
            },
            later: Vec::new(),
            later_rows: 0,
            group_count: 0,
            bytes: 0,
        }
    }

    /// The constant is NULL until a row has brought it.
    fn note_constant(&mut self, column: Option<&ArrayRef>) -> Result<()> {
        if let (Some(constant), Some(column)) = (&mut self.call.constant, column)
            && constant.is_null(0)
            && let Some(row) = (0..column.len()).find(|row| column.is_valid(*row))
        {
            *constant = take(column, &indices([row]), None)?;
        }
        Ok(())
    }

    /// The rows that count, and the columns to keep for them.
    fn start(
        &self,
        arguments: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<(BooleanBuffer, Vec<ArrayRef>)> {
        let values = &arguments[..self.method.skips_nulls().len()];
        let mut passes = filter.map_or_else(
            || BooleanBuffer::new_set(values[0].len()),
            |filter| filter.values().clone(),
        );
        let skipped = values
            .iter()
            .zip(self.method.skips_nulls())
            .filter(|(_, skips)| **skips);
        let nulls = skipped
            .map(|(column, _)| column.logical_nulls())
            .chain(filter.map(Array::logical_nulls));
        for nulls in nulls.flatten() {
            passes &= nulls.inner();
        }
        let values = take_arrays(values, &indices(passes.set_indices()), None)?;
        Ok((
            passes,
            if self.is_distinct {
                values
            } else {
                self.method.start(&values)?
            },
        ))
    }

    fn add(&mut self, rows: Loose, group_count: usize) -> Result<()> {
        self.group_count = self.group_count.max(group_count);
        if rows.groups.is_empty() {
            return Ok(());
        }
        self.later_rows += rows.groups.len();
        self.bytes += bytes_of(&rows.columns) + size_of_val(&rows.groups[..]);
        self.later.push(rows);
        let can_shrink = self.is_distinct || self.method.can_shrink();
        if can_shrink && self.later_rows > self.shrunk.rows() + self.group_count + FEW_ROWS {
            self.shrink()?;
        }
        Ok(())
    }

    fn shrink(&mut self) -> Result<()> {
        self.shrunk.lengths.resize(self.group_count, 0);
        if self.later.is_empty() {
            return Ok(());
        }
        let all = self
            .shrunk
            .with(&std::mem::take(&mut self.later), self.group_count)?;
        self.shrunk = match self.is_distinct {
            true => first_of_each(&all, all.columns.len())?.0,
            false => self.method.shrink(all, &self.call)?,
        };
        self.later_rows = 0;
        self.bytes = bytes_of(&self.shrunk.columns);
        Ok(())
    }

    fn emit(&mut self, emit_to: EmitTo) -> Result<Grouped> {
        self.shrink()?;
        let groups = match emit_to {
            EmitTo::All => self.group_count,
            EmitTo::First(groups) => groups,
        };
        let emitted = self.shrunk.split_off_first(groups)?;
        self.group_count -= groups;
        self.bytes = bytes_of(&self.shrunk.columns);
        Ok(emitted)
    }

    /// A list for each kept column, and then the constant.
    fn as_state(&self, kept: Grouped, constant: Option<&ArrayRef>) -> Result<Vec<ArrayRef>> {
        let lists = kept
            .columns
            .into_iter()
            .map(|column| list_of(column, kept.lengths.iter().copied().map(Some)));
        let repeated = |constant: &ArrayRef| {
            Ok(take(
                constant,
                &indices(kept.lengths.iter().map(|_| 0)),
                None,
            )?)
        };
        lists.chain(constant.map(repeated)).collect()
    }

    fn results(&self, mut kept: Grouped) -> Result<ArrayRef> {
        if self.is_distinct {
            kept.columns = self.method.start(&kept.columns)?;
            kept = self.method.shrink(kept, &self.call)?;
        }
        self.method.finish(&kept, &self.call)
    }
}

impl GroupsAccumulator for Keeper {
    fn update_batch(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.note_constant(arguments.get(self.method.skips_nulls().len()))?;
        let (passes, columns) = self.start(arguments, filter)?;
        let groups = passes.set_indices().map(|row| groups[row]).collect();
        self.add(Loose { columns, groups }, group_count)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        _: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        let (lists, constant) = states.split_at(self.shrunk.columns.len());
        self.note_constant(constant.first())?;
        // The lists of one state all have the same length.
        let first = lists[0].as_list::<i32>();
        let lengths = || first.offsets().lengths();
        let groups = groups
            .iter()
            .zip(lengths())
            .flat_map(|(group, length)| std::iter::repeat_n(*group, length));
        let items = |lists: &ArrayRef| {
            let lists = lists.as_list::<i32>();
            let start = lists.value_offsets()[0] as usize;
            take(
                lists.values(),
                &indices(start..start + lengths().sum::<usize>()),
                None,
            )
        };
        let columns = lists.iter().map(items).collect::<Result<_, _>>()?;
        self.add(
            Loose {
                columns,
                groups: groups.collect(),
            },
            group_count,
        )
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let kept = self.emit(emit_to)?;
        self.as_state(kept, self.call.constant.as_ref())
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let kept = self.emit(emit_to)?;
        self.results(kept)
    }

    fn convert_to_state(
        &self,
        arguments: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let (passes, columns) = self.start(arguments, filter)?;
        let lengths = passes.iter().map(usize::from).collect();
        let constant = arguments
            .get(self.method.skips_nulls().len())
            .filter(|_| self.call.constant.is_some());
        self.as_state(Grouped { columns, lengths }, constant)
    }

    fn supports_convert_to_state(&self) -> bool {
        true
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.bytes + size_of_val(&self.shrunk.lengths[..])
    }
}

/// A [`Keeper`] of one group. Unlike that, it keeps its rows when it gives a result, for a window.
#[derive(Debug)]
pub(super) struct OneGroup(pub Keeper);

impl OneGroup {
    fn kept(&mut self) -> Result<Grouped> {
        self.0.group_count = 1;
        self.0.shrink().map(|()| self.0.shrunk.clone())
    }
}

impl Accumulator for OneGroup {
    fn update_batch(&mut self, arguments: &[ArrayRef]) -> Result<()> {
        self.0
            .update_batch(arguments, &vec![0; arguments[0].len()], None, 1)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0
            .merge_batch(states, &vec![0; states[0].len()], None, 1)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let kept = self.kept()?;
        let state = self.0.as_state(kept, self.0.call.constant.as_ref())?;
        state
            .iter()
            .map(|column| ScalarValue::try_from_array(column, 0))
            .collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let kept = self.kept()?;
        ScalarValue::try_from_array(&self.0.results(kept)?, 0)
    }

    fn size(&self) -> usize {
        self.0.size()
    }
}
