//! Lets a window be ordered by a type that DataFusion's RANGE frames don't take, such as a struct
//! or an interval, or by a decimal with fewer digits than its frame's offset.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::Transformed;
use datafusion::common::{DFSchema, Result, not_impl_err};
use datafusion::logical_expr::type_coercion::is_datetime;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, WindowFrame, WindowFrameBound, WindowFrameUnits, cast,
};
use datafusion::optimizer::AnalyzerRule;

use super::{rewrite_parts, update};

#[derive(Debug)]
pub(super) struct PeerFrames;

impl AnalyzerRule for PeerFrames {
    fn name(&self) -> &str {
        "peer_frames"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        let is_range = |part: &Expr| matches!(part, Expr::WindowFunction(call) if call.params.window_frame.units == WindowFrameUnits::Range);
        let amended = plan.transform_up_with_subqueries(|node| match node {
            LogicalPlan::Window(_) => rewrite_parts(node, is_range, amend_range),
            other => Ok(Transformed::no(other)),
        })?;
        Ok(amended.data)
    }
}

fn amend_range(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::WindowFunction(call) = &mut expr else {
        return Ok(Transformed::no(expr));
    };
    let Some(key) = call.params.order_by.first_mut() else {
        return Ok(Transformed::no(expr));
    };
    let frame = &mut call.params.window_frame;
    let is_offset =
        |bound: &WindowFrameBound| !bound.is_unbounded() && *bound != WindowFrameBound::CurrentRow;
    let has_offset = is_offset(&frame.start_bound) || is_offset(&frame.end_bound);
    match key.expr.get_type(schema)? {
        // DataFusion gives an offset the key's type.
        DataType::Decimal128(_, scale) if has_offset => {
            let widest = DataType::Decimal128(DECIMAL128_MAX_PRECISION, scale);
            update(&mut key.expr, |key| cast(key, widest));
        }
        key_type if has_ranges(&key_type) => return Ok(Transformed::no(expr)),
        key_type if has_offset => {
            return not_impl_err!(
                "RANGE with an offset, in a window that is ordered by {key_type}"
            );
        }
        // Without an offset, a RANGE frame has the same rows as the GROUPS frame with its bounds.
        _ => {
            let (start, end) = (frame.start_bound.clone(), frame.end_bound.clone());
            *frame = WindowFrame::new_bounds(WindowFrameUnits::Groups, start, end);
        }
    }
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
