//! Lets a window be ordered by a type that DataFusion's RANGE frames don't take, such as a struct
//! or an interval.

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, not_impl_err};
use datafusion::logical_expr::type_coercion::is_datetime;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, WindowFrame, WindowFrameBound, WindowFrameUnits,
};
use datafusion::optimizer::AnalyzerRule;

use super::rewrite_parts;

#[derive(Debug)]
pub(super) struct PeerFrames;

impl AnalyzerRule for PeerFrames {
    fn name(&self) -> &str {
        "peer_frames"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let is_range = |part: &Expr| matches!(part, Expr::WindowFunction(call) if call.params.window_frame.units == WindowFrameUnits::Range);
        let amended = plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::Window(_) => rewrite_parts(node, is_range, as_groups),
            other => Ok(Transformed::no(other)),
        })?;
        Ok(amended.data)
    }
}

/// Without an offset, a RANGE frame has the same rows as the GROUPS frame with its bounds.
fn as_groups(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::WindowFunction(call) = &mut expr else {
        return Ok(Transformed::no(expr));
    };
    let Some(key) = call.params.order_by.first() else {
        return Ok(Transformed::no(expr));
    };
    let key_type = key.expr.get_type(schema)?;
    if has_ranges(&key_type) {
        return Ok(Transformed::no(expr));
    }
    let WindowFrame {
        start_bound,
        end_bound,
        ..
    } = call.params.window_frame.clone();
    let has_offset =
        |bound: &WindowFrameBound| !bound.is_unbounded() && *bound != WindowFrameBound::CurrentRow;
    if has_offset(&start_bound) || has_offset(&end_bound) {
        return not_impl_err!("RANGE with an offset, in a window that is ordered by {key_type}");
    }
    call.params.window_frame =
        WindowFrame::new_bounds(WindowFrameUnits::Groups, start_bound, end_bound);
    Ok(Transformed::yes(expr))
}

fn has_ranges(key: &DataType) -> bool {
    match key {
        DataType::Dictionary(_, values) => has_ranges(values),
        other => {
            other.is_numeric()
                || other.is_string()
                || is_datetime(other)
                || matches!(other, DataType::Null | DataType::Boolean)
        }
    }
}
