//! A grouped aggregate whose state is one value of the input's type, such as a sum or a maximum.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowPrimitiveType, DataType};
use datafusion::common::Result;
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};
use datafusion::physical_expr::NullState;

use super::total::{check_precision, overflow};

pub(super) struct Fold<T: ArrowPrimitiveType, F> {
    values: Vec<T::Native>,
    seen: NullState,
    data_type: DataType,
    identity: T::Native,
    /// Gives `None` on overflow.
    combine: F,
}

impl<T, F> Fold<T, F>
where
    T: ArrowPrimitiveType + Send,
    F: Fn(T::Native, T::Native) -> Option<T::Native> + Send + Sync + 'static,
{
    pub fn boxed(
        data_type: &DataType,
        identity: T::Native,
        combine: F,
    ) -> Box<dyn GroupsAccumulator> {
        Box::new(Self {
            values: Vec::new(),
            seen: NullState::new(),
            data_type: data_type.clone(),
            identity,
            combine,
        })
    }

    fn emit(&mut self, emit_to: EmitTo) -> ArrayRef {
        let values = PrimitiveArray::<T>::new(
            emit_to.take_needed(&mut self.values).into(),
            self.seen.build(emit_to),
        );
        Arc::new(values.with_data_type(self.data_type.clone()))
    }
}

impl<T, F> GroupsAccumulator for Fold<T, F>
where
    T: ArrowPrimitiveType + Send,
    F: Fn(T::Native, T::Native) -> Option<T::Native> + Send + Sync + 'static,
{
    fn update_batch(
        &mut self,
        input: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.values.resize(group_count, self.identity);
        let values = self.values.as_mut_slice();
        let combine = &self.combine;
        let mut overflowed = false;
        self.seen.accumulate(
            groups,
            input[0].as_primitive::<T>(),
            filter,
            group_count,
            |group, value| match combine(values[group], value) {
                Some(combined) => values[group] = combined,
                None => overflowed = true,
            },
        );
        if overflowed {
            Err(overflow(&self.data_type))
        } else {
            Ok(())
        }
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.update_batch(states, groups, filter, group_count)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let values = self.emit(emit_to);
        check_precision(&values)?;
        Ok(values)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.emit(emit_to)])
    }

    fn convert_to_state(
        &self,
        input: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let values = input[0].as_primitive::<T>();
        let passed = filter
            .and_then(|mask| NullBuffer::union(Some(&mask.values().clone().into()), mask.nulls()));
        let state = PrimitiveArray::<T>::new(
            values.values().clone(),
            NullBuffer::union(values.nulls(), passed.as_ref()),
        );
        Ok(vec![Arc::new(state.with_data_type(self.data_type.clone()))])
    }

    fn supports_convert_to_state(&self) -> bool {
        true
    }

    fn size(&self) -> usize {
        self.values.capacity() * size_of::<T::Native>() + self.seen.size()
    }
}
