//! Datasets and files, as tables that DataFusion can plan a scan of.

mod files;
mod lance;
mod prune;

pub(crate) use files::FileTable;
pub(crate) use lance::{Fused, Hints, LanceTable};
