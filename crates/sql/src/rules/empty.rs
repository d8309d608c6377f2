//! Drops a union's empty inputs. If one input is left, DataFusion selects its columns without their
//! tables' names, and a filter that is pushed down then finds another table's.

use datafusion::common::tree_node::Transformed;
use datafusion::common::{Column, Result};
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::propagate_empty_relation::PropagateEmptyRelation;
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

#[derive(Debug, Default)]
pub(super) struct PropagateEmpty(PropagateEmptyRelation);

impl OptimizerRule for PropagateEmpty {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let is_union = matches!(plan, LogicalPlan::Union(_));
        let mut rewritten = self.0.rewrite(plan, config)?;
        if is_union && let LogicalPlan::Projection(projection) = &mut rewritten.data {
            for output in &mut projection.expr {
                let Expr::Column(named) = output else {
                    continue;
                };
                let input = projection.input.schema();
                let source = Column::from(input.qualified_field_from_column(named)?);
                if source != *named {
                    *output = Expr::Column(source).alias(&named.name);
                }
            }
        }
        Ok(rewritten)
    }
}
