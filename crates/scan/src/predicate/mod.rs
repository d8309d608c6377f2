//! Conditions on rows, in the form that both statistics and encoded blocks can answer.
//!
//! There is no NOT. A host pushes negation down to the tests, each of which says whether NULL
//! passes, so a predicate is simply true or false of every row.

mod bitmap;
mod integers;
mod like;
mod set;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use arrow::array::ArrayRef;
use arrow::buffer::BooleanBuffer;
use pennon_format::{Affixes, Result, unique_id};

pub(crate) use bitmap::SetBitmap;
pub use integers::Integers;
pub use like::Like;
pub use set::{Comparison, Set};

use crate::zones::{KeyHash, Zone};
use crate::{Key, Order};

/// A test that passes at most this many values is a lookup, which can use Bloom filters.
const MOST_SOUGHT: usize = 32;

/// A condition that only the host can evaluate. It may raise an error, so it sees only live rows
/// that the other conditions let through.
pub trait Opaque: Send + Sync {
    fn columns(&self) -> &[usize];
    /// Which rows pass. The answer for a row depends on that row alone.
    fn evaluate(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<BooleanBuffer>;

    /// The column, if [`Self::may_pass`] can judge its zones.
    fn bounded_column(&self) -> Option<usize> {
        None
    }

    /// False only if no value from the least to the greatest passes.
    fn may_pass(&self, _bounds: &[Key; 2]) -> bool {
        true
    }
}

/// A condition that tightens while the scan runs. It only spares work: the scan may ignore it, so
/// the host must still drop unwanted rows.
pub trait Dynamic: Send + Sync {
    /// Changes whenever [`Self::current`] does.
    fn generation(&self) -> u64;
    fn current(&self) -> Predicate;

    /// Whether the condition will change no more, which makes it worth a search of indices.
    fn is_final(&self) -> bool {
        false
    }
}

/// A condition on rows. Columns are positions in the table's schema.
#[derive(Clone)]
pub enum Predicate {
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    Test(Arc<Test>),
    Opaque(Arc<dyn Opaque>),
}

/// A condition on one orderable column, or on a list of orderable items.
pub struct Test {
    /// Unique to this test. Keys its cached answers on a dictionary.
    pub(crate) id: u64,
    pub(crate) column: usize,
    pub(crate) order: Order,
    pub(crate) nulls_pass: bool,
    pub(crate) values: Matcher,
    /// The hashes of the only values that pass, if the test is a lookup.
    pub(crate) sought: Option<Vec<KeyHash>>,
    /// If set, every string that lacks these gets the answer of the empty string.
    pub(crate) affixes: Option<Affixes>,
}

/// Which non-NULL values pass a test. A large set gets a bitmap on first use.
pub(crate) enum Matcher {
    Set(Set, OnceLock<Option<SetBitmap>>),
    Like {
        pattern: Like,
        negated: bool,
    },
    Among(Arc<Integers>),
    /// Passes the lists that have an item which passes, or else those that have none.
    AnyItem {
        item: Arc<Test>,
        negated: bool,
    },
}

/// Which rows of a zone pass, as far as statistics show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Verdict {
    None,
    Unknown,
    All,
}

impl Default for Predicate {
    fn default() -> Self {
        Self::constant(true)
    }
}

impl Predicate {
    pub fn constant(passes: bool) -> Self {
        if passes {
            Self::All(Vec::new())
        } else {
            Self::Any(Vec::new())
        }
    }

    pub fn is_true(&self) -> bool {
        matches!(self, Self::All(terms) if terms.is_empty())
    }

    fn test(column: usize, order: Order, nulls_pass: bool, values: Matcher) -> Self {
        Self::Test(Test::new(column, order, nulls_pass, values))
    }

    /// Passes the rows whose list has an item in the set, or with `negated` has none. A NULL list
    /// never passes. The column must have [flat items](pennon_format::Column::flat_items).
    pub fn any_item(column: usize, order: Order, set: Set, negated: bool) -> Self {
        let item = Test::new(column, order, false, Matcher::Set(set, OnceLock::new()));
        Self::test(column, order, false, Matcher::AnyItem { item, negated })
    }

    /// Passes the rows whose value is in the set.
    pub fn within(column: usize, order: Order, set: Set, nulls_pass: bool) -> Self {
        if set.cuts.is_empty() && set.starts_inside == nulls_pass {
            return Self::constant(nulls_pass);
        }
        Self::test(
            column,
            order,
            nulls_pass,
            Matcher::Set(set, OnceLock::new()),
        )
    }

    /// Passes the rows whose value is among the integers, and perhaps others, so it suits only a
    /// dynamic filter. The column must hold integers of at most 64 bits.
    pub fn among(column: usize, order: Order, integers: Arc<Integers>, nulls_pass: bool) -> Self {
        Self::test(column, order, nulls_pass, Matcher::Among(integers))
    }

    pub fn like(column: usize, pattern: Like, negated: bool) -> Self {
        let within = |set: Set| {
            Self::within(
                column,
                Order::Bytes,
                if negated { set.complement() } else { set },
                false,
            )
        };
        let Some(suffix) = &pattern.suffix else {
            return within(Set::points(vec![Key::Bytes(pattern.prefix.into())]));
        };
        let by_prefix =
            (!pattern.prefix.is_empty()).then(|| within(Set::starting_with(&pattern.prefix)));
        if suffix.is_empty() && pattern.anchor().is_none() {
            return by_prefix.unwrap_or_else(|| within(Set::everything()));
        }
        let terms = by_prefix.into_iter().chain([Self::test(
            column,
            Order::Bytes,
            false,
            Matcher::Like { pattern, negated },
        )]);
        if negated {
            Self::any(terms)
        } else {
            Self::all(terms)
        }
    }

    pub fn all(terms: impl IntoIterator<Item = Self>) -> Self {
        Self::join(true, terms)
    }

    pub fn any(terms: impl IntoIterator<Item = Self>) -> Self {
        Self::join(false, terms)
    }

    /// Builds an AND (if `all`) or an OR. Flattens nested terms, merges each column's set tests
    /// into one, and sorts by cost. Terms that can raise an error go last, in their given order.
    fn join(all: bool, given: impl IntoIterator<Item = Self>) -> Self {
        let mut terms = Vec::new();
        let mut sets = BTreeMap::<usize, Vec<Arc<Test>>>::new();
        let flatten = |term| match (term, all) {
            (Self::All(inner), true) | (Self::Any(inner), false) => inner,
            (other, _) => vec![other],
        };
        for term in given.into_iter().flat_map(flatten) {
            match term {
                Self::All(inner) | Self::Any(inner) if inner.is_empty() => {
                    return Self::constant(!all);
                }
                Self::Test(test) if test.set().is_some() => {
                    sets.entry(test.column).or_default().push(test)
                }
                other => terms.push(other),
            }
        }
        for (column, mut tests) in sets {
            if tests.len() == 1 {
                terms.extend(tests.pop().map(Self::Test));
                continue;
            }
            let sets = tests
                .iter()
                .filter_map(|test| test.set().cloned())
                .collect();
            let nulls_pass = tests.iter().any(|test| test.nulls_pass != all) != all;
            terms.push(Self::within(
                column,
                tests[0].order,
                if all {
                    Set::intersection(sets)
                } else {
                    Set::union(sets)
                },
                nulls_pass,
            ));
        }
        terms.sort_by_key(Self::cost);
        match <[Self; 1]>::try_from(terms) {
            Ok([only]) => only,
            Err(terms) if all => Self::All(terms),
            Err(terms) => Self::Any(terms),
        }
    }

    /// Roughly what one row costs, or [`Self::CAN_FAIL`].
    pub(crate) fn cost(&self) -> u32 {
        match self {
            Self::All(terms) | Self::Any(terms) => {
                terms.iter().map(Self::cost).fold(0, u32::saturating_add)
            }
            Self::Opaque(_) => Self::CAN_FAIL,
            Self::Test(test) => test.cost(),
        }
    }

    /// The cost of a predicate that can raise an error, which sorts it last.
    pub(crate) const CAN_FAIL: u32 = u32::MAX;

    /// Appends the columns that the predicate reads. With `only_tested`, appends just those of
    /// tests that use statistics.
    pub(crate) fn columns(&self, only_tested: bool, found: &mut Vec<usize>) {
        match self {
            Self::All(terms) | Self::Any(terms) => terms
                .iter()
                .for_each(|term| term.columns(only_tested, found)),
            Self::Test(test) if !only_tested || test.uses_statistics() => found.push(test.column),
            Self::Opaque(opaque) if !only_tested => found.extend(opaque.columns()),
            _ => {}
        }
    }

    /// Whether no row can pass, given that `fails` tells which tests no row passes.
    pub(crate) fn is_hopeless(&self, fails: &impl Fn(&Test) -> bool) -> bool {
        match self {
            Self::All(terms) => terms.iter().any(|term| term.is_hopeless(fails)),
            Self::Any(terms) => terms.iter().all(|term| term.is_hopeless(fails)),
            Self::Test(test) => fails(test),
            Self::Opaque(_) => false,
        }
    }

    pub(crate) fn verdict<'a>(&self, zone_of: &impl Fn(usize) -> Option<&'a Zone>) -> Verdict {
        let (terms, decisive, mut verdict) = match self {
            Self::All(terms) => (terms, Verdict::None, Verdict::All),
            Self::Any(terms) => (terms, Verdict::All, Verdict::None),
            Self::Test(test) if test.uses_statistics() => {
                return zone_of(test.column).map_or(Verdict::Unknown, |zone| test.verdict(zone));
            }
            Self::Opaque(opaque) => {
                let zone = opaque
                    .bounded_column()
                    .and_then(zone_of)
                    .filter(|zone| zone.nulls == 0);
                let is_ruled_out = zone
                    .and_then(|zone| zone.bounds.as_ref())
                    .is_some_and(|bounds| !opaque.may_pass(bounds));
                return if is_ruled_out {
                    Verdict::None
                } else {
                    Verdict::Unknown
                };
            }
            Self::Test(_) => return Verdict::Unknown,
        };
        for term in terms {
            match term.verdict(zone_of) {
                found if found == decisive => return found,
                Verdict::Unknown => verdict = Verdict::Unknown,
                _ => {}
            }
        }
        verdict
    }
}

impl Test {
    fn new(column: usize, order: Order, nulls_pass: bool, values: Matcher) -> Arc<Self> {
        let sought = match &values {
            Matcher::Set(set, _) if !nulls_pass => set
                .keys(MOST_SOUGHT)
                .map(|keys| keys.iter().map(KeyHash::of).collect()),
            _ => None,
        };
        let affixes = match &values {
            Matcher::Set(set, _) if order == Order::Bytes => set.affixes(),
            Matcher::Like { pattern, .. } => Affixes::new(
                &pattern.prefix,
                pattern.suffix.as_deref().unwrap_or_default(),
            ),
            _ => None,
        };
        Arc::new(Self {
            id: unique_id(),
            column,
            order,
            nulls_pass,
            values,
            sought,
            affixes,
        })
    }

    pub fn order(&self) -> Order {
        self.order
    }

    /// Roughly what one row costs, where 1 is the cost of comparing a number.
    pub(crate) fn cost(&self) -> u32 {
        match self.set() {
            None if self.uses_statistics() => 2,
            None => 32,
            Some(set) if set.cuts.len() > 16 || self.order == Order::Bytes => 6,
            Some(_) => 1,
        }
    }

    pub(crate) fn set(&self) -> Option<&Set> {
        if let Matcher::Set(set, _) = &self.values {
            Some(set)
        } else {
            None
        }
    }

    pub(crate) fn uses_statistics(&self) -> bool {
        !matches!(self.values, Matcher::Like { .. } | Matcher::AnyItem { .. })
    }

    pub(crate) fn verdict(&self, zone: &Zone) -> Verdict {
        let values_pass = match (&zone.bounds, &self.values) {
            (None, _) => self.nulls_pass,
            (Some([least, greatest]), Matcher::Among(integers))
                if !integers.meets(least.number(), greatest.number()) =>
            {
                false
            }
            (Some([least, greatest]), Matcher::Set(set, _)) => match set.between(least, greatest) {
                (inside, []) => inside,
                _ => return Verdict::Unknown,
            },
            _ => return Verdict::Unknown,
        };
        match values_pass {
            _ if zone.nulls > 0 && values_pass != self.nulls_pass => Verdict::Unknown,
            true => Verdict::All,
            false => Verdict::None,
        }
    }
}
