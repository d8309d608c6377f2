//! Makes ranks, lengths and other counts BIGINT while a statement computes with them.
//!
//! DataFusion gives them the type UBIGINT, which meets a signed integer only as a decimal. So
//! `(row_number() OVER () - 1) / 2` would have a fraction, and could not be a list's index. A
//! result's column that is just such a count stays UBIGINT, since programs read it as that.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::utils::take_function_args;
use datafusion::common::{Column, Result};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, DdlStatement, Distinct, Expr, LogicalPlan, Projection, ReturnFieldArgs,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, cast,
};

/// The functions whose calls the binder wraps in [`SIGNED`].
pub(crate) const FUNCTIONS: [&str; 10] = [
    "approx_distinct",
    "array_length",
    "array_ndims",
    "array_position",
    "cardinality",
    "dense_rank",
    "ntile",
    "rank",
    "regr_count",
    "row_number",
];

/// A cast to BIGINT that can be told from one that the user wrote.
pub(crate) const SIGNED: &str = "signed_count";

pub(crate) fn function() -> Arc<ScalarUDF> {
    Arc::new(Signed(Signature::any(1, Volatility::Immutable)).into())
}

/// Casts back those columns of a statement's result, or of the table that it makes, that are counts.
pub(crate) fn as_unsigned(plan: LogicalPlan) -> Result<LogicalPlan> {
    if let LogicalPlan::Ddl(DdlStatement::CreateMemoryTable(_)) = plan {
        let table = plan.map_children(|query| as_unsigned(query).map(Transformed::yes))?;
        return Ok(table.data);
    }
    let counts = count_columns(&plan);
    if counts.is_empty() {
        return Ok(plan);
    }
    let output = |column: Column| {
        let value = Expr::Column(column.clone());
        if counts.contains(&column) {
            cast(value, DataType::UInt64).alias_qualified(column.relation, column.name)
        } else {
            value
        }
    };
    let outputs = plan.schema().columns().into_iter().map(output).collect();
    Projection::try_new(outputs, Arc::new(plan)).map(LogicalPlan::Projection)
}

/// The columns of a plan that hold a count, unchanged.
fn count_columns(plan: &LogicalPlan) -> Vec<Column> {
    let inputs = plan.inputs();
    let by_input: Vec<_> = inputs.iter().map(|input| count_columns(input)).collect();
    let below = by_input.concat();
    let column = |plan: &LogicalPlan, place| Column::from(plan.schema().qualified_field(place));
    let width = plan.schema().fields().len();
    let is_among = |exprs: &[Expr], first: usize, place: usize| {
        let expr = place.checked_sub(first).and_then(|index| exprs.get(index));
        expr.is_some_and(|expr| is_count(expr, &below))
    };
    let holds_count = |&place: &usize| match plan {
        LogicalPlan::Projection(projection) => is_among(&projection.expr, 0, place),
        LogicalPlan::Distinct(Distinct::On(on)) => is_among(&on.select_expr, 0, place),
        LogicalPlan::Aggregate(aggregate) => {
            let calls = &aggregate.aggr_expr;
            is_among(&aggregate.group_expr, 0, place) || is_among(calls, width - calls.len(), place)
        }
        _ if below.is_empty() => false,
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => inputs
            .iter()
            .zip(&by_input)
            .all(|(input, counts)| counts.contains(&column(input, place))),
        LogicalPlan::Filter(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_)
        | LogicalPlan::Join(_)
        | LogicalPlan::Window(_)
        | LogicalPlan::Unnest(_)
        | LogicalPlan::Subquery(_)
        | LogicalPlan::Distinct(_) => below.contains(&column(plan, place)),
        _ => false,
    };
    let places = (0..width).filter(holds_count);
    places.map(|place| column(plan, place)).collect()
}

fn is_count(expr: &Expr, columns: &[Column]) -> bool {
    match expr {
        Expr::Column(column) => columns.contains(column),
        Expr::Alias(alias) => is_count(&alias.expr, columns),
        Expr::ScalarFunction(call) => call.name() == SIGNED,
        Expr::AggregateFunction(call) if matches!(call.func.name(), "min" | "max") => {
            call.params.args.iter().all(|arg| is_count(arg, columns))
        }
        Expr::ScalarSubquery(value) => !count_columns(&value.subquery).is_empty(),
        _ => false,
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Signed(Signature);

impl ScalarUDFImpl for Signed {
    fn name(&self) -> &str {
        SIGNED
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int64)
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let [count] = take_function_args(SIGNED, args.arg_fields)?;
        Ok(Field::new(SIGNED, DataType::Int64, count.is_nullable()).into())
    }

    /// The optimizer knows that a cast keeps an order.
    fn simplify(&self, args: Vec<Expr>, _: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let [count] = take_function_args(SIGNED, args)?;
        Ok(ExprSimplifyResult::Simplified(cast(count, DataType::Int64)))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [count] = take_function_args(SIGNED, args.args)?;
        count.cast_to(&DataType::Int64, None)
    }
}
