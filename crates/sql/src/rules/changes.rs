//! Guards UPDATE and DELETE of a table in memory.
//!
//! DataFusion gives such a table only the filters that it finds in the optimized plan. When the
//! condition has become a join or an empty relation it finds none, and changes every row.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, not_impl_err};
use datafusion::logical_expr::{DmlStatement, LogicalPlan, LogicalPlanBuilder, WriteOp, lit};

pub(super) fn guard(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    use LogicalPlan::{Dml, EmptyRelation, Filter, Projection, SubqueryAlias, TableScan};
    let Dml(DmlStatement {
        op: WriteOp::Update | WriteOp::Delete,
        input,
        ..
    }) = &node
    else {
        return Ok(Transformed::no(node));
    };
    let mut is_empty = false;
    input.apply(|part| {
        let has_subquery =
            part.apply_subqueries(|_| Ok(TreeNodeRecursion::Stop))? == TreeNodeRecursion::Stop;
        match part {
            EmptyRelation(_) => is_empty = true,
            Filter(_) | Projection(_) | SubqueryAlias(_) | TableScan(_) if !has_subquery => {}
            _ => {
                return not_impl_err!(
                    "a subquery or LIMIT in UPDATE or DELETE of a temporary table"
                );
            }
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    if is_empty {
        return LogicalPlanBuilder::empty(true)
            .project([lit(0_u64).alias("count")])?
            .build()
            .map(Transformed::yes);
    }
    Ok(Transformed::no(node))
}
