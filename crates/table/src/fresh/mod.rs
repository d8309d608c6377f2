//! The fresh tier: small writes that every query sees at once, in the layout of Lance's MemWAL.
//!
//! A write is an entry in a shard's log. Flushing turns entries into a generation, and folding
//! moves the rows into the base. To a reader, runs of entries and generations are
//! [`Layer`](layer::Layer)s: sources like any other, whose keys become masks on the older ones.

mod allowance;
mod flush;
mod fold;
mod key_set;
mod layer;
mod log;
mod maintenance;
mod pin;
mod put_back;
mod restore;
mod route;
mod set_aside;
mod shadow;
mod shape;
mod stored_masks;
mod sweep;
mod tail;
mod target;
mod upsert;
mod view;
mod writer;

pub use flush::{Flush, flush};
pub(crate) use flush::{flush_own, take_over};
pub(crate) use fold::{Fold, fold, trim};
pub(crate) use log::retire_dead_shards;
pub use maintenance::Upkeep;
pub(crate) use restore::{on_settled, pending_restore, settle};
pub(crate) use set_aside::{SetAside, statement_warning};
pub use set_aside::{drop_set_aside, keep_set_aside, set_aside_warning};
pub(crate) use sweep::sweep;
pub use upsert::{Upserts, Write, Written};
pub(crate) use view::{Fresh, forget, latest};
pub use writer::Writer;
