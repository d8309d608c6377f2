//! The dialect on in-memory tables.

mod aggregates;
mod clauses;
mod combinations;
mod conditions;
mod everyday;
mod fixture;
mod floats;
mod functions;
mod lambdas;
mod limits;
mod names;
mod numbers;
mod patches;
mod reshaping;
mod scripts;
mod shorthands;
mod stock_functions;
mod subqueries;
mod times;
mod tpch;
mod uniqueness;
