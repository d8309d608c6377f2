//! Lets an interrupt stop a nested-loop join, which never yields its thread while its condition
//! matches no pair.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{FieldRef, Schema};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::NestedLoopJoinExec;
use datafusion::physical_plan::joins::utils::JoinFilter;
use pennon_scan::Meter;

use crate::error::{EngineResult, to_engine};

type Node = Arc<dyn ExecutionPlan>;
type Expr = Arc<dyn PhysicalExpr>;

pub(super) fn watch_joins(plan: Node, meter: &Arc<Meter>) -> EngineResult<Node> {
    let watched = plan.transform_up(|node| {
        let join = node.downcast_ref::<NestedLoopJoinExec>();
        let Some((join, filter)) = join.and_then(|join| Some((join, join.filter()?))) else {
            return Ok(Transformed::no(node));
        };
        let condition = Arc::new(Interruptible {
            condition: filter.expression().clone(),
            meter: meter.clone(),
        });
        let filter = JoinFilter::new(
            condition,
            filter.column_indices().to_vec(),
            filter.schema().clone(),
        );
        let projection = join.projection().as_ref().map(|columns| columns.to_vec());
        let left = join.left().clone();
        let join = NestedLoopJoinExec::try_new(
            left,
            join.right().clone(),
            Some(filter),
            join.join_type(),
            projection,
        )?;
        Ok(Transformed::yes(Arc::new(join)))
    })?;
    Ok(watched.data)
}

/// A join's condition as it was before [`watch_joins`].
pub(super) fn unwatched(condition: &Expr) -> &Expr {
    condition
        .downcast_ref::<Interruptible>()
        .map_or(condition, |watched| &watched.condition)
}

/// A condition that fails once its statement has been interrupted.
#[derive(Debug)]
struct Interruptible {
    condition: Expr,
    meter: Arc<Meter>,
}

impl PartialEq for Interruptible {
    fn eq(&self, other: &Self) -> bool {
        self.condition.eq(&other.condition)
    }
}

impl Eq for Interruptible {}

impl Hash for Interruptible {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.condition.hash(state);
    }
}

impl fmt::Display for Interruptible {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.condition, formatter)
    }
}

impl PhysicalExpr for Interruptible {
    fn return_field(&self, input: &Schema) -> EngineResult<FieldRef> {
        self.condition.return_field(input)
    }

    fn evaluate(&self, batch: &RecordBatch) -> EngineResult<ColumnarValue> {
        self.meter.check().map_err(to_engine)?;
        self.condition.evaluate(batch)
    }

    fn children(&self) -> Vec<&Expr> {
        vec![&self.condition]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Expr>) -> EngineResult<Expr> {
        Ok(Arc::new(Self {
            condition: children.swap_remove(0),
            meter: self.meter.clone(),
        }))
    }

    fn fmt_sql(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.condition.fmt_sql(formatter)
    }
}
