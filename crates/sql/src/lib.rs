//! Pennon's SQL dialect: everything that makes stock DataFusion give right answers.
//! `docs/dialect.md` describes it.
//!
//! A statement goes through [`parse`], then [`plan`], then the rules that [`session_state`]
//! installs.
//!
//! This crate is internal to Pennon. Its API may change in any release.

mod ahead;
mod bind;
mod condition;
mod context;
mod counts;
mod delete;
mod functions;
mod growth;
mod limits;
mod merge;
mod message;
mod planners;
mod relations;
mod rules;
mod session;
mod syntax;
mod vectors;

pub use condition::columns_of_condition;
pub use context::OwnTables;
pub use functions::{CANONICAL, EQUALS_ANY, as_vector, extremes, is_framed, is_lambda};
pub use limits::{MAX_SQL_BYTES, STACK_BYTES};
pub use merge::{Effect, Merge, SOURCE, TARGET, Target};
pub use message::{is_internal, message};
pub use rules::{
    ForgetExec, PruneColumns, checked, checked_plan, physical_rules, rules_for_lookups,
    window_calls,
};
pub use session::{plan, session_state};
pub use syntax::{
    AlterAction, AlterTable, IndexStatement, Parameters, Template, is_complete, parse, parse_with,
    split,
};
pub use vectors::parse_vector;
