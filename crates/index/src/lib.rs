//! Reads and writes Lance's scalar indices: BTREE, BITMAP and LABEL_LIST.
//!
//! Each is a sorted list of entries, a key and a row. They differ only in how they store it.
//!
//! Internal to Pennon. Only the `pennon` crate is a stable API.

#![forbid(unsafe_code)]

mod bitmap;
mod btree;
mod build;
mod catalog;
mod check;
mod entries;
mod files;
mod row_set;
mod segment;
mod sort;

pub use build::{build, key_order};
pub use catalog::{Catalog, KeyIndex, kind_name};
pub use segment::Segment;
