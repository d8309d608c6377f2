//! A scan and the operators above it that treat each row alone: projections, aliases and filters.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};

use crate::error::EngineResult;
use crate::provider::LanceTable;

pub(super) struct Chain<'a> {
    /// From the top down.
    pub(super) steps: Vec<&'a LogicalPlan>,
    pub(super) scan: &'a TableScan,
}

impl<'a> Chain<'a> {
    pub(super) fn of(mut plan: &'a LogicalPlan) -> Option<Self> {
        let mut steps = Vec::new();
        loop {
            let input = match plan {
                LogicalPlan::TableScan(scan) => return Some(Self { steps, scan }),
                LogicalPlan::Projection(step) => &step.input,
                LogicalPlan::SubqueryAlias(step) => &step.input,
                LogicalPlan::Filter(step) => &step.input,
                _ => return None,
            };
            steps.push(std::mem::replace(&mut plan, input));
        }
    }

    /// The scanned dataset, unless another rule has already given this scan hints.
    pub(super) fn table(&self) -> Option<&'a LanceTable> {
        LanceTable::of(&self.scan.source).filter(|table| table.hints.is_empty())
    }

    /// Whether a filter stayed above the scan.
    pub(super) fn drops_rows(&self) -> bool {
        self.steps
            .iter()
            .any(|step| matches!(step, LogicalPlan::Filter(_)))
    }

    /// The chain over another provider that has the same columns.
    pub(super) fn with_provider(
        &self,
        provider: Arc<dyn TableProvider>,
    ) -> EngineResult<LogicalPlan> {
        self.with_scan(TableScan {
            source: provider_as_source(provider),
            ..self.scan.clone()
        })
    }

    pub(super) fn with_scan(&self, scan: TableScan) -> EngineResult<LogicalPlan> {
        let scan = LogicalPlan::TableScan(scan);
        self.steps
            .iter()
            .rev()
            .try_fold(scan, |input, step| with_input(step, input))
    }

    /// Rewrites an expression on the chain's output as one on the scan's.
    pub(super) fn inline(&self, expr: &Expr) -> EngineResult<Expr> {
        inline(&self.steps, expr)
    }
}

/// Rewrites an expression on the output of some steps, listed from the top down, as one on their input.
pub(super) fn inline(steps: &[&LogicalPlan], expr: &Expr) -> EngineResult<Expr> {
    const MOST_NODES: usize = 10_000;
    let mut expr = expr.clone();
    let mut nodes = 0;
    for step in steps {
        let inputs = step.inputs()[0].schema();
        let replace = |part: Expr| {
            nodes += 1;
            let column = match &part {
                // Projections that each use their input twice would double the expression at
                // every step.
                _ if nodes > MOST_NODES => {
                    return datafusion::common::plan_err!("too large to inline");
                }
                Expr::Column(column) => step.schema().index_of_column(column)?,
                _ => return Ok(Transformed::no(part)),
            };
            Ok(Transformed::yes(match step {
                LogicalPlan::Projection(projection) => projection.expr[column].clone(),
                _ => Expr::from(inputs.qualified_field(column)),
            }))
        };
        expr = expr.transform_up(replace)?.data;
    }
    Ok(expr.unalias_nested().data)
}

/// Replaces a node's input without recomputing its schema.
pub(super) fn with_input(node: &LogicalPlan, input: LogicalPlan) -> EngineResult<LogicalPlan> {
    Ok(node
        .clone()
        .map_children(|_| Ok(Transformed::yes(input.clone())))?
        .data)
}

/// Aliases `expr` to the qualifier and name of a column of `plan`.
pub(super) fn named_as(expr: Expr, plan: &datafusion::common::DFSchema, column: usize) -> Expr {
    let (qualifier, field) = plan.qualified_field(column);
    expr.alias_qualified(qualifier.cloned(), field.name())
}
