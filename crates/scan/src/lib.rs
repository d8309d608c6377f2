//! The scan: prune zones by statistics, filter encoded blocks, and decode what survives.
//!
//! A [`Scan`] says what to read. Its [`Plan`] cuts that into morsels, and any number of [`Worker`]s
//! drain a [`Queue`] of them on the host's threads. Internal to Pennon: only the `pennon` crate is
//! a stable API.

pub mod aggregate;
mod ahead;
mod bloom;
mod exact;
mod filter;
mod hits;
pub mod index;
mod key;
mod mask;
mod meter;
mod nearest;
mod operand;
mod parallel;
mod plan;
mod positions;
mod predicate;
mod preference;
mod reader;
mod sample;
mod source;
mod take;
mod worker;
pub mod zones;

pub use bloom::BloomFilter;
pub use exact::{ExactExpr, ExactType};
pub use hits::{Addresses, Hit, Top};
pub use key::{Key, Order};
pub use mask::Mask;
pub use meter::{Counters, Meter, OnWarning};
pub use nearest::Nearest;
pub use operand::Operand;
pub use parallel::in_parallel;
pub use plan::{Options, Plan, Scan, Window};
pub use positions::addresses_at;
pub use predicate::{Comparison, Dynamic, Integers, Like, Opaque, Predicate, Set, Test};
pub use preference::Preference;
pub use sample::{range_of, row_bytes, selectivity};
pub use source::{Hidden, Source, Sources, address, locate};
pub use take::{Take, take};
pub use worker::{Queue, Worker};
