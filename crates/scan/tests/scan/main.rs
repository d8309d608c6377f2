//! The scan on rows in memory, against a plain loop over the same rows.

mod filters;
mod fixture;
mod morsels;
