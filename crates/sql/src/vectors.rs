//! pgvector's operators: `<->` is the Euclidean distance, `<=>` the cosine distance, and `<#>` the
//! negative of the inner product.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, plan_datafusion_err};
use datafusion::logical_expr::planner::RawBinaryExpr;
use datafusion::logical_expr::{Expr, ExprSchemable, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use pennon_distance::Metric;

use crate::functions::distance;

const L2: &str = "<->";
const NEGATIVE_DOT: &str = "<#>";
/// The operators that the parser does not know by itself.
pub(crate) const OPERATORS: [&str; 2] = [L2, NEGATIVE_DOT];

/// Joins the two tokens that the tokenizer makes of `<->` and of `<#>`.
pub(crate) fn join_operators(tokens: &mut Vec<TokenWithSpan>) {
    tokens.dedup_by(|second, first| {
        let operator = match (&first.token, &second.token) {
            (Token::Lt, Token::Arrow) => L2,
            (Token::Lt, Token::HashArrow) => NEGATIVE_DOT,
            _ => return false,
        };
        first.token = Token::CustomBinaryOperator(operator.to_owned());
        true
    });
}

/// `None` for any other operator. Unless a side is a list, `<=>` is MySQL's equality.
pub(crate) fn plan_operator(expr: &RawBinaryExpr, schema: &DFSchema) -> Result<Option<Expr>> {
    let sides = [&expr.left, &expr.right];
    let is_list = |side: &&Expr| side.get_type(schema).is_ok_and(|of| of.is_list());
    let metric = match &expr.op {
        BinaryOperator::Custom(operator) if operator == L2 => Metric::L2,
        BinaryOperator::Custom(operator) if operator == NEGATIVE_DOT => Metric::Dot,
        BinaryOperator::Spaceship if sides.iter().any(is_list) => Metric::Cosine,
        _ => return Ok(None),
    };
    let call = distance(metric).call(sides.into_iter().map(operand).collect::<Result<_>>()?);
    Ok(Some(if metric == Metric::Dot { -call } else { call }))
}

/// Reads a vector as pgvector spells it, such as `[1, 2.5]`.
pub fn parse_vector(text: &str) -> Option<Vec<f64>> {
    let items = text.trim().strip_prefix('[')?.strip_suffix(']')?;
    items
        .split(',')
        .map(|item| item.trim().parse().ok())
        .collect()
}

fn operand(side: &Expr) -> Result<Expr> {
    let Some(text) = side.as_literal().and_then(|value| value.try_as_str()?) else {
        return Ok(side.clone());
    };
    let malformed =
        || plan_datafusion_err!("a vector in quotes is numbers in brackets, such as '[1, 2.5]'");
    let items = parse_vector(text).ok_or_else(malformed)?;
    let items: Vec<_> = items.into_iter().map(ScalarValue::from).collect();
    Ok(lit(ScalarValue::List(ScalarValue::new_list_nullable(
        &items,
        &DataType::Float64,
    ))))
}
