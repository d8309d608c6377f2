//! The crate's behaviour, through its API and real files.

mod binary;
mod csv;
mod json;
mod live;
mod output;
mod several;
mod support;
