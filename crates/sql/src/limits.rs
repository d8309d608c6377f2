//! The limits that keep any statement from overflowing the stack, hanging the planner or exhausting
//! memory.

use datafusion::common::{DataFusionError, Result, plan_datafusion_err};

/// The longest statement, in bytes.
pub const MAX_SQL_BYTES: usize = 16 << 20;

/// The stack that a thread needs in order to parse, plan, run and drop any statement within the
/// limits.
pub const STACK_BYTES: usize = 256 << 20;

/// A stated maximum, with the words that name it in an error.
pub(crate) struct Limit {
    pub max: usize,
    what: &'static str,
}

pub(crate) const BYTES: Limit = Limit {
    max: MAX_SQL_BYTES,
    what: "bytes",
};
pub(crate) const TOKENS: Limit = Limit {
    max: 4_000_000,
    what: "words, symbols and spaces",
};
pub(crate) const NESTING: Limit = Limit {
    max: 64,
    what: "levels of nesting",
};
pub(crate) const TYPE_PARTS: Limit = Limit {
    max: 256,
    what: "pairs of parentheses in a type of arrow_cast",
};
pub(crate) const RUN: Limit = Limit {
    max: 100_000,
    what: "words and symbols in one expression",
};
pub(crate) const REREADS: Limit = Limit {
    max: 256,
    what: "ways to read the doubled parentheses in FROM",
};
pub(crate) const EXPRESSION_DEPTH: Limit = Limit {
    max: 256,
    what: "chained operators other than AND and OR",
};
pub(crate) const CONDITIONS: Limit = Limit {
    max: 5_000,
    what: "uses of AND, OR and WHEN",
};
pub(crate) const SUBQUERY_DEPTH: Limit = Limit {
    max: 8,
    what: "levels of subqueries inside expressions",
};
pub(crate) const SET_OPERATIONS: Limit = Limit {
    max: 1_000,
    what: "uses of UNION, INTERSECT and EXCEPT",
};
pub(crate) const COLUMNS: Limit = Limit {
    max: 4_096,
    what: "items in one SELECT, GROUP BY or ORDER BY list",
};
pub(crate) const CUBE_COLUMNS: Limit = Limit {
    max: 12,
    what: "columns in a CUBE",
};
pub(crate) const ROLLUP_COLUMNS: Limit = Limit {
    max: 64,
    what: "columns in a ROLLUP",
};
pub(crate) const GROUPING_SETS: Limit = Limit {
    max: 4_096,
    what: "grouping sets",
};
pub(crate) const WINDOWS: Limit = Limit {
    max: 64,
    what: "different partitions and orders of windows in one SELECT",
};
pub(crate) const RESHAPINGS: Limit = Limit {
    max: 64,
    what: "uses of PIVOT, UNPIVOT, SUMMARIZE and USING SAMPLE",
};
pub(crate) const ASKED_AHEAD: Limit = Limit {
    max: 64,
    what: "subqueries that run while it is planned",
};
pub(crate) const SUMMARIZED: Limit = Limit {
    max: 512,
    what: "columns in SUMMARIZE",
};
pub(crate) const LAMBDAS: Limit = Limit {
    max: 8,
    what: "levels of lambdas",
};
pub(crate) const JOINS: Limit = Limit {
    max: 64,
    what: "tables in one FROM clause",
};
pub(crate) const PLAN_DEPTH: Limit = Limit {
    max: 128,
    what: "joins, subqueries and CTEs stacked on one another",
};
pub(crate) const PLAN_SIZE: Limit = Limit {
    max: 5_000,
    what: "tables and SELECTs, counting a CTE or a view at each use",
};
pub(crate) const UNNESTED: Limit = Limit {
    max: 20_000,
    what: "steps added by turning subqueries into joins",
};
pub(crate) const GROWTH: Limit = Limit {
    max: 100_000,
    what: "terms added by writing out aliases and CTEs at each use",
};

impl Limit {
    pub fn check(&self, amount: usize) -> Result<()> {
        if amount > self.max {
            Err(self.exceeded())
        } else {
            Ok(())
        }
    }

    pub fn exceeded(&self) -> DataFusionError {
        plan_datafusion_err!(
            "the statement is past the limit of {} {}",
            self.max,
            self.what
        )
    }
}
