//! Refuses a plan whose expressions the optimizer would blow up.
//!
//! DataFusion copies a CTE to each use, inlines an alias into each filter pushed past it, and
//! repeats the operands of BETWEEN and `coalesce`. Nested, each of these is exponential.

use std::collections::HashMap;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan};

use crate::limits;

/// For each computed column, by name, the number of terms in its definition when that is written
/// out in full.
type Definitions = HashMap<String, usize>;

pub(crate) fn check(plan: &LogicalPlan) -> Result<()> {
    Growth::default().measure(plan).map(drop)
}

#[derive(Default)]
struct Growth {
    written: usize,
    added: usize,
}

impl Growth {
    fn measure(&mut self, plan: &LogicalPlan) -> Result<Definitions> {
        let mut below = Definitions::new();
        for input in plan.inputs() {
            for (name, terms) in self.measure(input)? {
                let known = below.entry(name).or_default();
                *known = terms.max(*known);
            }
        }
        plan.apply_subqueries(|subquery| {
            self.measure(subquery).map(|_| TreeNodeRecursion::Continue)
        })?;

        let is_pushed_down = matches!(plan, LogicalPlan::Filter(_) | LogicalPlan::Join(_));
        let none = Definitions::new();
        plan.apply_expressions(|expr| {
            let (written, expanded) = terms(expr, if is_pushed_down { &below } else { &none })?;
            self.written += written;
            // Doubling is free, since one BETWEEN or `coalesce` around everything is ordinary.
            self.added = self
                .added
                .saturating_add(expanded.saturating_sub(2 * written));
            limits::GROWTH.check(
                self.added
                    .max(self.written.saturating_sub(limits::TOKENS.max)),
            )?;
            Ok(TreeNodeRecursion::Continue)
        })?;

        let LogicalPlan::Projection(projection) = plan else {
            return Ok(below);
        };
        let outputs = projection.schema.fields().iter().zip(&projection.expr);
        let mut definitions = Definitions::new();
        for (field, expr) in outputs {
            if let (_, expanded @ 2..) = terms(expr, &below)? {
                definitions.insert(field.name().clone(), expanded);
            }
        }
        Ok(definitions)
    }
}

/// The number of terms in an expression as it is written, and once expanded.
fn terms(expr: &Expr, definitions: &Definitions) -> Result<(usize, usize)> {
    let mut copies = match expr {
        Expr::Column(column) => {
            return Ok((1, definitions.get(&column.name).copied().unwrap_or(1)));
        }
        Expr::Alias(alias) => return terms(&alias.expr, definitions),
        Expr::Between(_) => 2,
        Expr::ScalarFunction(call) if call.func.short_circuits() => 2,
        _ => 1,
    };
    let mut written = 1;
    let mut expanded = 1_usize;
    let mut position = 0;
    expr.apply_children(|child| {
        position += 1;
        if matches!(expr, Expr::ScalarFunction(call) if position == call.args.len()) {
            copies = 1;
        }
        let inner = terms(child, definitions)?;
        written += inner.0;
        expanded = expanded.saturating_add(inner.1.saturating_mul(copies));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok((written, expanded))
}
