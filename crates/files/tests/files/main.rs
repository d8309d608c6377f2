//! The crate's behaviour, through its API and real files.

mod batch_size;
mod binary;
mod csv;
mod json;
mod libraries;
mod live;
mod output;
mod several;
mod statistics;
mod support;
