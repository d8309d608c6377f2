//! Answers an ungrouped `count`, `min` or `max` of a column from statistics, where they are exact.

use pennon_format::{Result, Selection};

use super::totals::{Function, Totals, float_key};
use crate::reader::Reader;
use crate::zones::{Zone, measure};
use crate::{Key, Order};

impl Totals {
    /// Tries to add the selected rows without loading a vector, and returns whether it did. `min`
    /// and `max` of strings always succeed, since they have no other path.
    pub(super) fn shortcut(
        &mut self,
        function: Function,
        reader: &mut Reader,
        column: usize,
        order: Order,
        selection: &Selection,
    ) -> Result<bool> {
        if function == Function::Sum {
            return Ok(false);
        }
        reader.learn(column, order, selection)?;
        let is_whole = selection.count() == reader.source.zone_rows(selection.zone());
        if let Some(zone) = reader.zone(column, selection.zone())
            && (is_whole && self.take(function, order, zone) || self.ignores(function, order, zone))
        {
            return Ok(true);
        }
        if matches!(order, Order::Float(_)) {
            return Ok(false);
        }
        Ok(self.take(
            function,
            order,
            &measure(reader.decoding(column, selection)?, order, selection)?,
        ))
    }

    /// Adds all the rows that `zone` describes. Returns false if its bounds don't give their exact
    /// extreme.
    fn take(&mut self, function: Function, order: Order, zone: &Zone) -> bool {
        if function != Function::Count && zone.bounds.is_some() {
            let Some(bound) = bound(function, order, zone)
                .filter(|_| !zone.shortened[usize::from(function == Function::Max)])
            else {
                return false;
            };
            match bound {
                bound if !self.is_beaten(function, &bound) => {}
                Key::Number(number) => self.integers(function)[1] = number,
                bytes => self.bytes = Some(bytes),
            }
        }
        self.counts[1] += u64::from(zone.nulls);
        true
    }

    /// Whether none of the zone's rows, whichever are selected, could change the answer.
    fn ignores(&mut self, function: Function, order: Order, zone: &Zone) -> bool {
        match function {
            Function::Count => zone.nulls == 0,
            // For `min` and `max`, NULLs are counted only to tell whether any value exists. If the
            // running extreme can't be beaten, one does.
            _ => {
                bound(function, order, zone).is_some_and(|bound| !self.is_beaten(function, &bound))
            }
        }
    }

    /// Whether `by` would replace the running minimum or maximum.
    fn is_beaten(&mut self, function: Function, by: &Key) -> bool {
        let ordering = match by {
            Key::Number(number) => Some(number.cmp(&self.integers(function)[1])),
            bytes => self.bytes.as_ref().map(|extreme| bytes.cmp(extreme)),
        };
        ordering.is_none_or(|ordering| {
            if function == Function::Min {
                ordering.is_lt()
            } else {
                ordering.is_gt()
            }
        })
    }
}

/// The lower bound for `min` or the upper for `max`, in the form that totals keep. `None` if the
/// lower bound is a NaN: a negative NaN sorts lowest in a zone map but highest in SQL.
fn bound(function: Function, order: Order, zone: &Zone) -> Option<Key> {
    let bounds = zone.bounds.as_ref()?;
    let bound = &bounds[usize::from(function == Function::Max)];
    let float = |key: &Key| match (order, order.reflect(key.number())) {
        (Order::Float(4), bits) => f32::from_bits(bits as u32).into(),
        (_, bits) => f64::from_bits(bits as u64),
    };
    match order {
        Order::Float(_) => {
            (!float(&bounds[0]).is_nan()).then(|| Key::Number(float_key(float(bound))))
        }
        _ => Some(bound.clone()),
    }
}
