//! Answers an ungrouped `count`, `min` or `max` of a column from statistics, where they are exact.

use pennon_format::{Result, Selection};

use super::totals::{Fold, Totals, float_key};
use crate::reader::Reader;
use crate::zones::{Zone, measure};
use crate::{Key, Order};

impl Totals {
    /// Says whether it has dealt with the selected rows. For the extremes of strings, it always has.
    pub(super) fn shortcut(
        &mut self,
        fold: Fold,
        reader: &mut Reader,
        column: usize,
        order: Order,
        selection: &Selection,
    ) -> Result<bool> {
        if fold == Fold::Sum {
            return Ok(false);
        }
        reader.learn(column, order, selection)?;
        let is_whole = selection.count() == reader.source.zone_rows(selection.zone());
        if let Some(zone) = reader.zone(column, selection.zone())
            && (is_whole && self.take(fold, order, zone) || self.ignores(fold, order, zone))
        {
            return Ok(true);
        }
        if matches!(order, Order::Float(_)) {
            return Ok(false);
        }
        Ok(self.take(
            fold,
            order,
            &measure(reader.decoding(column, selection)?, order, selection)?,
        ))
    }

    /// Adds the rows that the zone describes, if its bounds give their extreme.
    fn take(&mut self, fold: Fold, order: Order, zone: &Zone) -> bool {
        if fold != Fold::Count && zone.bounds.is_some() {
            let Some(bound) = bound(fold, order, zone)
                .filter(|_| !zone.shortened[usize::from(fold == Fold::Max)])
            else {
                return false;
            };
            match bound {
                bound if !self.is_beaten(fold, &bound) => {}
                Key::Number(number) => self.integers(fold)[1] = number,
                bytes => self.bytes = Some(bytes),
            }
        }
        self.counts[1] += u64::from(zone.nulls);
        true
    }

    /// Whether none of the zone's rows, whichever are selected, could change the answer.
    fn ignores(&mut self, fold: Fold, order: Order, zone: &Zone) -> bool {
        match fold {
            Fold::Count => zone.nulls == 0,
            // NULLs are counted only to tell whether there is an extreme, and one that can't be beaten exists.
            _ => bound(fold, order, zone).is_some_and(|bound| !self.is_beaten(fold, &bound)),
        }
    }

    fn is_beaten(&mut self, fold: Fold, by: &Key) -> bool {
        let ordering = match by {
            Key::Number(number) => Some(number.cmp(&self.integers(fold)[1])),
            bytes => self.bytes.as_ref().map(|extreme| bytes.cmp(extreme)),
        };
        ordering.is_none_or(|ordering| {
            if fold == Fold::Min {
                ordering.is_lt()
            } else {
                ordering.is_gt()
            }
        })
    }
}

/// The bound that matters to the fold, as totals keep it. A NaN at the low end hides both extremes.
fn bound(fold: Fold, order: Order, zone: &Zone) -> Option<Key> {
    let bounds = zone.bounds.as_ref()?;
    let bound = &bounds[usize::from(fold == Fold::Max)];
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
