//! MERGE, and what amounts to one: `UPDATE ... FROM`, `DELETE ... USING` and `ON CONFLICT`. Each
//! clause becomes a query for the rows that it changes.

mod convert;
mod parse;
mod queries;

use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{Assignment, Expr, Ident, TableWithJoins, With};

pub use queries::{Effect, Target};

/// The name under which the queries read a source that was computed beforehand.
pub const SOURCE: &str = "__pennon_source";
/// The name under which they read the table, with each row's address.
pub const TARGET: &str = "__pennon_target";

#[derive(Clone)]
pub struct Merge {
    /// A name or a path.
    pub table: String,
    /// For `ON CONFLICT`, the INSERT whose rows are the source.
    pub insert: Option<Statement>,
    with: Option<With>,
    alias: Ident,
    source: Vec<TableWithJoins>,
    on: On,
    clauses: Vec<Clause>,
}

#[derive(Clone)]
enum On {
    Condition(Box<Expr>),
    /// Columns that both sides have.
    Columns(Vec<Ident>),
    /// The table's key, which the user may have named.
    Key(Option<Vec<Ident>>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Case {
    Matched,
    /// A row of the source that matches none of the table.
    NotMatched,
    NotMatchedBySource,
}

#[derive(Clone)]
struct Clause {
    case: Case,
    condition: Option<Expr>,
    action: Action,
}

#[derive(Clone)]
enum Action {
    Nothing,
    Delete,
    Update(Values),
    Insert(Values),
}

#[derive(Clone)]
enum Values {
    Assigned(Vec<Assignment>),
    /// A value for each column in turn.
    Listed(Vec<Expr>),
    SourceByPosition,
    SourceByName,
}

impl Merge {
    /// Whether rows of the source that repeat a key are to be left out, as under `DO NOTHING`.
    pub fn skips_repeats(&self) -> bool {
        let updates = |clause: &Clause| matches!(clause.action, Action::Update(_));
        !self.clauses.iter().any(updates)
    }
}
