//! Keeps a dataset fast, small and sound, without changing its rows.

mod analyze;
mod check;
mod compact;
mod vacuum;

pub use analyze::{Analysis, analyze};
pub use check::{Check, check, check_latest};
pub use compact::{Compaction, compact};
pub use vacuum::{Vacuum, VacuumOptions, vacuum};
