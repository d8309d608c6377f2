//! Finds the parts of files, such as Parquet row groups, in which no row can pass a query's
//! filters.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use datafusion::catalog::Session;
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};
use datafusion::physical_optimizer::pruning::PruningPredicate;
use pennon_files::{ColumnStatistics, Input};

use crate::error::EngineResult;

/// The most terms in one filter, counting each AND and OR, since `PruningPredicate` recurses
/// through them.
const MAX_TERMS: usize = 128;

/// Whether the filter only compares bare columns with constants.
///
/// `PruningPredicate` takes more, but it assumes that any cast or negation of a column keeps the
/// order of its values.
pub(super) fn can_prune(filter: &Expr) -> bool {
    let mut pending = vec![filter];
    for _ in 0..=MAX_TERMS {
        match pending.pop() {
            None => return true,
            Some(Expr::BinaryExpr(BinaryExpr {
                left,
                op: Operator::And | Operator::Or,
                right,
            })) => {
                pending.extend([left.as_ref(), right.as_ref()]);
            }
            Some(term) if is_simple_term(term) => {}
            Some(_) => return false,
        }
    }
    false
}

fn is_simple_term(term: &Expr) -> bool {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    let is_column = |expr: &Expr| matches!(expr, Expr::Column(_));
    let is_literal = |expr: &Expr| matches!(expr, Expr::Literal(..));
    match term {
        Expr::Column(_) => true,
        Expr::Not(operand) | Expr::IsNull(operand) | Expr::IsNotNull(operand) => is_column(operand),
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
            let compares = matches!(
                op,
                Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
            );
            compares
                && ((is_column(left) && is_literal(right))
                    || (is_literal(left) && is_column(right)))
        }
        Expr::InList(list) => is_column(&list.expr) && list.list.iter().all(is_literal),
        Expr::Like(Like {
            negated: false,
            case_insensitive: false,
            escape_char: None,
            expr,
            pattern,
        }) => {
            let pattern = pattern
                .as_literal()
                .and_then(|pattern| pattern.try_as_str().flatten());
            is_column(expr) && pattern.is_some_and(|pattern| !pattern.contains('\\'))
        }
        _ => false,
    }
}

/// The parts that may have a row that passes all the filters, in order.
pub(super) fn parts_to_read(input: &Input, filters: &[Expr], state: &dyn Session) -> Vec<usize> {
    let filters: Vec<Expr> = filters
        .iter()
        .filter(|filter| can_prune(filter))
        .cloned()
        .map(unnormalize_col)
        .collect();
    let mut parts: Vec<usize> = (0..input.parts()).collect();
    let Ok(schema) = DFSchema::try_from(input.schema()) else {
        return parts;
    };
    let statistics = PartStatistics::new(input, &filters);
    for filter in filters {
        // The filter is applied to the rows as well, so an error here only loses the pruning.
        if let Ok(may_match) = statistics.may_match(filter, &schema, state) {
            parts.retain(|&part| may_match[part]);
        }
    }
    parts
}

/// The statistics of the columns that some filters name.
struct PartStatistics<'a> {
    input: &'a Input,
    by_name: HashMap<String, ColumnStatistics>,
}

impl<'a> PartStatistics<'a> {
    fn new(input: &'a Input, filters: &[Expr]) -> Self {
        let schema = input.schema();
        let columns: HashSet<&Column> = filters.iter().flat_map(Expr::column_refs).collect();
        let by_name = columns.into_iter().filter_map(|column| {
            let index = schema.index_of(&column.name).ok()?;
            Some((column.name.clone(), input.statistics(index)?))
        });
        Self {
            input,
            by_name: by_name.collect(),
        }
    }

    /// For each part, whether some row may pass the filter.
    fn may_match(
        &self,
        filter: Expr,
        schema: &DFSchema,
        state: &dyn Session,
    ) -> EngineResult<Vec<bool>> {
        let filter = state.create_physical_expr(filter, schema)?;
        PruningPredicate::try_new(filter, self.input.schema())?.prune(self)
    }
}

impl PruningStatistics for PartStatistics<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.by_name.get(&column.name)?.mins.clone())
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        Some(self.by_name.get(&column.name)?.maxes.clone())
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        Some(Arc::new(
            self.by_name.get(&column.name)?.null_counts.clone(),
        ))
    }

    fn num_containers(&self) -> usize {
        self.input.parts()
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        let counts = (0..self.input.parts()).map(|part| self.input.part_rows(part));
        Some(Arc::new(counts.collect::<UInt64Array>()))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
