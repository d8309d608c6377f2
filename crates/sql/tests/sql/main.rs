//! The dialect on in-memory tables.

mod aggregates;
mod conditions;
mod everyday;
mod fixture;
mod floats;
mod limits;
mod names;
mod numbers;
mod scripts;
mod subqueries;
mod times;
mod tpch;
