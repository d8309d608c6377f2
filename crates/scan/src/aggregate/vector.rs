//! A value for each slot of a zone. Integers take 64 bits while their bounds prove that safe, and
//! 128 otherwise.

use multiversion::multiversion;
use pennon_format::{Error, Result, Selection, ZONE_ROWS};

use super::Operator;
use super::load::Slots;

/// Which of a vector's buffers holds its values.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Form {
    /// No values: only the vector's NULLs are known.
    #[default]
    Blank,
    /// 64-bit integers, with bounds that hold for every slot, even unselected or NULL ones.
    Narrow(i64, i64),
    Wide,
    Float,
}

/// The buffer that `form` names has room for a whole zone. A NULL slot may hold any value.
#[derive(Default)]
pub(super) struct Vector {
    pub(super) form: Form,
    pub(super) narrow: Vec<i64>,
    pub(super) wide: Vec<i128>,
    pub(super) floats: Vec<f64>,
    pub(super) nulls: Option<Selection>,
}

/// Sizes the buffer for a whole zone, and returns its first `len` slots.
pub(super) fn room<T: Clone + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    buffer.resize(ZONE_ROWS, T::default());
    &mut buffer[..len]
}

pub(super) fn overflow() -> Error {
    Error::invalid("overflow: a value is out of the range of its type")
}

impl Operator {
    fn checked(self, a: i128, b: i128) -> Option<i128> {
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
        }
    }

    /// The least and the greatest result, if both fit in 64 bits and in the range.
    fn bounds(self, a: Form, b: Form, (least, greatest): (i128, i128)) -> Option<Form> {
        let (Form::Narrow(a0, a1), Form::Narrow(b0, b1)) = (a, b) else {
            return None;
        };
        let mut bounds = (i64::MAX, i64::MIN);
        for (a, b) in [(a0, b0), (a0, b1), (a1, b0), (a1, b1)] {
            let corner = self
                .checked(a.into(), b.into())
                .filter(|corner| (least..=greatest).contains(corner))?;
            let corner = i64::try_from(corner).ok()?;
            bounds = (bounds.0.min(corner), bounds.1.max(corner));
        }
        Some(Form::Narrow(bounds.0, bounds.1))
    }
}

impl Vector {
    #[inline(always)]
    pub(super) fn integer(&self, slot: usize) -> i128 {
        if self.form == Form::Wide {
            self.wide[slot]
        } else {
            self.narrow[slot].into()
        }
    }

    /// Fills the vector with a constant. Only the first call does any work.
    pub(super) fn repeat_integer(&mut self, number: i128) {
        match (self.form, i64::try_from(number)) {
            (Form::Blank, Ok(number)) => {
                self.form = Form::Narrow(number, number);
                self.narrow = vec![number; ZONE_ROWS];
            }
            (Form::Blank, Err(_)) => (self.form, self.wide) = (Form::Wide, vec![number; ZONE_ROWS]),
            _ => {}
        }
    }

    pub(super) fn repeat_float(&mut self, number: f64) {
        self.form = Form::Float;
        self.floats.resize(ZONE_ROWS, number);
    }

    fn take_nulls(&mut self, a: &Self, b: &Self) {
        self.nulls = a.nulls.clone().or_else(|| b.nulls.clone());
        self.nulls
            .iter_mut()
            .zip(&b.nulls)
            .for_each(|(nulls, more)| nulls.add(more));
    }

    /// Integer arithmetic: unchecked in 64 bits if the operands' bounds allow, and otherwise
    /// checked against `range` in 128. Overflow in a NULL, unselected or `untaken` slot is ignored.
    pub(super) fn exact(
        &mut self,
        operator: Operator,
        [a, b]: [&Self; 2],
        range: (i128, i128),
        slots: &Slots,
        untaken: Option<&Selection>,
    ) -> Result<()> {
        self.take_nulls(a, b);
        self.form = operator.bounds(a.form, b.form, range).unwrap_or(Form::Wide);
        if self.form != Form::Wide {
            let out = room(&mut self.narrow, slots.len);
            let a = &a.narrow[..];
            let b = &b.narrow[..];
            match operator {
                Operator::Add => combine(out, a, b, i64::wrapping_add),
                Operator::Subtract => combine(out, a, b, i64::wrapping_sub),
                Operator::Multiply => combine(out, a, b, i64::wrapping_mul),
            }
            return Ok(());
        }
        for (slot, out) in room(&mut self.wide, slots.len).iter_mut().enumerate() {
            let is_ignored = || {
                [self.nulls.as_ref(), slots.absent.as_ref(), untaken]
                    .into_iter()
                    .flatten()
                    .any(|ignored| ignored.window(slot, 1) == 1)
            };
            let result = operator.checked(a.integer(slot), b.integer(slot));
            let result = result.filter(|result| (range.0..=range.1).contains(result));
            *out = result
                .or_else(|| is_ignored().then_some(0))
                .ok_or_else(overflow)?;
        }
        Ok(())
    }

    pub(super) fn inexact(&mut self, operator: Operator, a: &Self, b: &Self, len: usize) {
        self.take_nulls(a, b);
        self.form = Form::Float;
        let out = room(&mut self.floats, len);
        let a = &a.floats[..];
        let b = &b.floats[..];
        match operator {
            Operator::Add => combine(out, a, b, |a, b| a + b),
            Operator::Subtract => combine(out, a, b, |a, b| a - b),
            Operator::Multiply => combine(out, a, b, |a, b| a * b),
        }
    }

    /// Takes the `failing` slots from `otherwise`, or makes them NULL.
    pub(super) fn choose(
        &mut self,
        then: &Self,
        otherwise: Option<&Self>,
        failing: Selection,
        len: usize,
    ) {
        let other = otherwise.unwrap_or(then);
        self.form = match (then.form, other.form) {
            (Form::Narrow(a0, a1), Form::Narrow(b0, b1)) => Form::Narrow(a0.min(b0), a1.max(b1)),
            (Form::Float, _) => Form::Float,
            _ => Form::Wide,
        };
        match self.form {
            Form::Float => blend(
                room(&mut self.floats, len),
                &then.floats,
                &other.floats,
                &failing,
            ),
            Form::Wide => {
                for (slot, out) in room(&mut self.wide, len).iter_mut().enumerate() {
                    *out = if failing.window(slot, 1) == 1 {
                        other
                    } else {
                        then
                    }
                    .integer(slot);
                }
            }
            _ => blend(
                room(&mut self.narrow, len),
                &then.narrow,
                &other.narrow,
                &failing,
            ),
        }

        let mut nulls = then.nulls.clone().unwrap_or(Selection::none(0));
        nulls.remove(&failing);
        let mut others = failing;
        if let Some(otherwise) = otherwise {
            others.intersect(otherwise.nulls.as_ref().unwrap_or(&Selection::none(0)));
        }
        nulls.add(&others);
        self.nulls = (!nulls.is_empty()).then_some(nulls);
    }

    pub(super) fn convert(&mut self, integers: &Self, divisor: f64, len: usize) {
        self.form = Form::Float;
        self.nulls = integers.nulls.clone();
        let out = room(&mut self.floats, len).iter_mut();
        match integers.form {
            Form::Wide => out
                .zip(&integers.wide)
                .for_each(|(out, &integer)| *out = integer as f64 / divisor),
            _ => out
                .zip(&integers.narrow)
                .for_each(|(out, &integer)| *out = integer as f64 / divisor),
        }
    }
}

#[multiversion(targets = "simd")]
fn combine<T: Copy, F: Fn(T, T) -> T>(out: &mut [T], a: &[T], b: &[T], operation: F) {
    for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *out = operation(a, b);
    }
}

#[multiversion(targets = "simd")]
fn blend<T: Copy>(out: &mut [T], then: &[T], otherwise: &[T], failing: &Selection) {
    let windows = out
        .chunks_mut(64)
        .zip(then.chunks(64))
        .zip(otherwise.chunks(64));
    for (window, ((out, then), otherwise)) in windows.enumerate() {
        let bits = failing.window(window * 64, out.len());
        for (bit, ((out, &then), &otherwise)) in out.iter_mut().zip(then).zip(otherwise).enumerate()
        {
            *out = if bits >> bit & 1 == 1 {
                otherwise
            } else {
                then
            };
        }
    }
}
