//! Sets of keys, as the ranges that they cover.

use pennon_format::Affixes;

use crate::{Key, Order};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// Any set of keys: every comparison, IN list and prefix is one, and so is any logic over those on
/// one column.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Set {
    /// Whether the keys below the first cut are in the set.
    pub(crate) starts_inside: bool,
    /// Ascending keys at which membership flips. A cut belongs to the range that it starts.
    pub(crate) cuts: Vec<Key>,
}

impl Set {
    pub fn nothing() -> Self {
        Self::default()
    }

    pub fn everything() -> Self {
        Self::nothing().complement()
    }

    /// The keys `x` for which `x comparison key` holds.
    pub fn comparing(comparison: Comparison, key: Key) -> Self {
        let from = |cut| Self {
            starts_inside: false,
            cuts: vec![cut],
        };
        match comparison {
            Comparison::Equal => Self::points(vec![key]),
            Comparison::NotEqual => Self::points(vec![key]).complement(),
            Comparison::Less => from(key).complement(),
            Comparison::LessOrEqual => Self::comparing(Comparison::Greater, key).complement(),
            Comparison::Greater => key.successor().map_or_else(Self::nothing, from),
            Comparison::GreaterOrEqual => from(key),
        }
    }

    pub fn points(mut keys: Vec<Key>) -> Self {
        keys.sort_unstable();
        keys.dedup();
        let mut cuts = Vec::new();
        for key in keys {
            let next = key.successor();
            // A key right after the previous one just extends that key's range.
            if cuts.pop_if(|end| *end == key).is_none() {
                cuts.push(key);
            }
            cuts.extend(next);
        }
        Self {
            starts_inside: false,
            cuts,
        }
    }

    pub fn starting_with(prefix: &[u8]) -> Self {
        let cuts = [Key::Bytes(prefix.into())]
            .into_iter()
            .chain(Key::past_prefix(prefix))
            .collect();
        Self {
            starts_inside: false,
            cuts,
        }
    }

    pub fn complement(self) -> Self {
        Self {
            starts_inside: !self.starts_inside,
            ..self
        }
    }

    pub fn union(sets: Vec<Self>) -> Self {
        Self::in_at_least(1, sets)
    }

    pub fn intersection(sets: Vec<Self>) -> Self {
        Self::in_at_least(sets.len() as isize, sets)
    }

    /// The keys that are in at least `needed` of the sets, found by a sweep over all their cuts.
    fn in_at_least(needed: isize, sets: Vec<Self>) -> Self {
        let mut depth = sets.iter().filter(|set| set.starts_inside).count() as isize;
        let mut combined = Self {
            starts_inside: depth >= needed,
            cuts: Vec::new(),
        };
        let steps = |set: Self| {
            set.cuts.into_iter().zip(
                if set.starts_inside { [-1, 1] } else { [1, -1] }
                    .into_iter()
                    .cycle(),
            )
        };
        let mut steps: Vec<(Key, isize)> = sets.into_iter().flat_map(steps).collect();
        steps.sort();
        for (cut, step) in steps {
            let flips = (depth >= needed) != (depth + step >= needed);
            depth += step;
            if flips && combined.cuts.pop_if(|last| *last == cut).is_none() {
                combined.cuts.push(cut);
            }
        }
        combined
    }

    /// The floats whose canonical value is in this set: the zeros are equal, and every NaN is above
    /// all numbers.
    pub fn of_canonical(self, order: Order) -> Self {
        if !matches!(order, Order::Float(_)) {
            return self;
        }
        let (infinity, nan) = order.infinity_and_nan();
        let range = |start, end| Self {
            starts_inside: false,
            cuts: vec![Key::Number(start), Key::Number(end)],
        };
        let numbers = range(!infinity, infinity + 1);
        let negative_zero = range(-1, 0);
        let twins = [
            (0, negative_zero.clone()),
            (nan, numbers.clone().complement()),
        ];
        let mut parts: Vec<_> = twins
            .into_iter()
            .filter(|twin| self.contains(&Key::Number(twin.0)))
            .map(|twin| twin.1)
            .collect();
        parts.push(Self::intersection(vec![
            self,
            numbers,
            negative_zero.complement(),
        ]));
        Self::union(parts)
    }

    /// Lists the set's keys, unless there are more than `most`.
    pub(crate) fn keys(&self, most: usize) -> Option<Vec<Key>> {
        let (ranges, []) = self.cuts.as_chunks::<2>() else {
            return None;
        };
        let keys = ranges.iter().flat_map(|[start, end]| {
            std::iter::successors(Some(start.clone()), move |key| {
                key.successor().filter(|next| next < end)
            })
        });
        let keys = (!self.starts_inside && ranges.len() <= most)
            .then(|| keys.take(most + 1).collect::<Vec<_>>());
        keys.filter(|keys| keys.len() <= most)
    }

    /// What all the strings from the first cut to the last have in common. `None` unless the strings
    /// on either side of those are alike, both in or both out.
    pub(crate) fn affixes(&self) -> Option<Affixes> {
        let first = self.cuts.first()?;
        let last = self
            .cuts
            .last()
            .filter(|_| self.cuts.len().is_multiple_of(2))?;
        if first.successor().as_ref() == Some(last) {
            return Affixes::new(first.bytes(), first.bytes());
        }
        let pairs = first.bytes().iter().zip(last.bytes());
        let shared = pairs.take_while(|(a, b)| a == b).count();
        let longer = first.bytes().get(..shared + 1);
        let longer = longer.filter(|prefix| Key::past_prefix(prefix).as_ref() == Some(last));
        Affixes::new(longer.unwrap_or(&first.bytes()[..shared]), &[])
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.between(key, key).0
    }

    /// Whether `least` is in the set, and the cuts above it up to `greatest`.
    #[inline]
    pub(crate) fn between(&self, least: &Key, greatest: &Key) -> (bool, &[Key]) {
        let passed = self.cuts.partition_point(|cut| cut <= least);
        let rest = &self.cuts[passed..];
        (
            self.starts_inside ^ (passed % 2 == 1),
            &rest[..rest.partition_point(|cut| cut <= greatest)],
        )
    }
}
