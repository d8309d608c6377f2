//! The order in which a top-k reads zones.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use crate::Key;
use crate::reader::Reader;
use crate::zones::Zone;

/// A remote top-k fetches up to this many of its best zones at once. Their rows usually rule out
/// all the other zones.
pub(crate) const LEADING_ZONES: usize = 16;

/// A top-k's sort order. The scan reads the most promising zones first, since their rows tighten
/// the top-k's filter most.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preference {
    /// An orderable column.
    pub column: usize,
    pub descending: bool,
    pub nulls_first: bool,
}

impl Preference {
    /// Removes the best zones from `zones`, and returns them by source. Stops at `LEADING_ZONES`,
    /// or at the first zone whose bounds don't overlap those of the very best.
    pub(crate) fn take_leaders(
        self,
        zones: &mut [Vec<u32>],
        readers: &[Reader],
    ) -> BTreeMap<usize, Vec<u32>> {
        let of = |&(source, zone): &(usize, u32)| readers[source].zone(self.column, zone);
        let bounds = |place: &(usize, u32)| of(place)?.bounds.as_ref();
        let all = zones
            .iter()
            .enumerate()
            .flat_map(|(source, zones)| zones.iter().map(move |&zone| (source, zone)));
        let mut best: Vec<_> = all.filter(|place| bounds(place).is_some()).collect();
        best.sort_by(|a, b| self.compare(of(a), of(b)));
        let overlaps = |place: &&(usize, u32)| {
            bounds(place)
                .zip(bounds(&best[0]))
                .is_some_and(|(own, first)| own[0] <= first[1] && first[0] <= own[1])
        };
        let mut leaders: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for &(source, zone) in best.iter().take(LEADING_ZONES).take_while(overlaps) {
            zones[source].retain(|&other| other != zone);
            leaders.entry(source).or_default().push(zone);
        }
        leaders
    }

    /// Sorts the more promising zone first. Zones without statistics must be read anyway, and
    /// follow those with bounds. Zones of only NULLs go last, unless NULLs come first.
    pub(crate) fn compare(self, a: Option<&Zone>, b: Option<&Zone>) -> Ordering {
        fn class(zone: Option<&Zone>, wanted: Preference) -> (u8, Option<&Key>) {
            match zone {
                Some(zone) if wanted.nulls_first && zone.nulls > 0 => (0, None),
                Some(Zone {
                    bounds: Some(bounds),
                    ..
                }) => (1, Some(&bounds[usize::from(wanted.descending)])),
                Some(_) => (3, None),
                None => (2, None),
            }
        }
        let a = class(a, self);
        let b = class(b, self);
        a.0.cmp(&b.0).then_with(|| {
            if self.descending {
                b.1.cmp(&a.1)
            } else {
                a.1.cmp(&b.1)
            }
        })
    }
}
