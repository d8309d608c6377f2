//! The engine through its Rust API.

mod fixture;
mod generated;
mod growth;
mod library;
mod logic;
mod memory;
mod plans;
