//! Translates an aggregate's argument into the scan's arithmetic, where that gives exactly Arrow's
//! values and errors.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, Operator};
use pennon_scan::aggregate::{self, Condition, Expr as Fused};
use pennon_scan::{ExactExpr, ExactType, Key, Order};

pub(super) struct Arithmetic<'a> {
    pub(super) schema: &'a DFSchema,
    /// Finds a column's position in the table's schema by its name.
    pub(super) position: &'a dyn Fn(&str) -> Option<usize>,
    /// A condition as the scan would test it, if it can.
    pub(super) condition: &'a dyn Fn(&Expr) -> Option<Condition>,
}

/// `None` for anything but an integer, or a decimal whose scale is not negative.
fn exact_type(data_type: &DataType) -> Option<ExactType> {
    match data_type {
        DataType::Decimal128(precision, scale) => {
            ExactType::decimal(*precision, u8::try_from(*scale).ok()?)
        }
        integer if integer.is_integer() => Order::of(integer).map(ExactType::integer),
        _ => None,
    }
}

/// A constant of an exact type that is not NULL.
fn exact_constant(value: &ScalarValue) -> Option<Fused> {
    let data_type = value.data_type();
    exact_type(&data_type)?;
    let array = value.to_array().ok()?;
    let key = Order::of(&data_type)?.keys(&array).ok()?.pop()?;
    match key? {
        Key::Number(unscaled) => Some(Fused::Integer(unscaled)),
        Key::Bytes(_) => None,
    }
}

impl Arithmetic<'_> {
    pub(super) fn translate(&self, expr: &Expr) -> Option<Fused> {
        match expr {
            Expr::Column(column) => (self.position)(&column.name).map(Fused::Column),
            Expr::Literal(ScalarValue::Float64(number), _) => number.map(Fused::Float),
            Expr::Literal(value, _) => exact_constant(value),
            Expr::Cast(cast) => self.cast(&cast.expr, cast.field.data_type()),
            Expr::BinaryExpr(binary) => self.binary(binary, &expr.get_type(self.schema).ok()?),
            Expr::Case(case) => self.case(case),
            _ => None,
        }
    }

    fn case(&self, case: &Case) -> Option<Fused> {
        const MOST_BRANCHES: usize = 32;
        let branches = Some(&case.when_then_expr).filter(|all| all.len() <= MOST_BRANCHES)?;
        let otherwise = case.else_expr.as_deref();
        let mut value =
            match otherwise.filter(|of| !of.as_literal().is_some_and(ScalarValue::is_null)) {
                Some(otherwise) => Some(self.translate(otherwise)?),
                None => None,
            };
        for (when, then) in branches.iter().rev() {
            let test = match &case.expr {
                Some(operand) => (**operand).clone().eq((**when).clone()),
                None => (**when).clone(),
            };
            let then = Box::new(self.translate(then)?);
            value = Some(Fused::Choice(
                (self.condition)(&test)?,
                then,
                value.map(Box::new),
            ));
        }
        value
    }

    fn cast(&self, expr: &Expr, to: &DataType) -> Option<Fused> {
        let value = self.translate(expr)?;
        let from = expr.get_type(self.schema).ok()?;
        if matches!(
            (&from, to),
            (DataType::Float32 | DataType::Float64, DataType::Float64)
        ) {
            return Some(value);
        }
        let from = exact_type(&from)?;
        if *to == DataType::Float64 {
            let divisor = 10_f64.powi(from.scale().into());
            return Some(Fused::ToFloat(Box::new(value), divisor));
        }
        let to = exact_type(to)?;
        // A cast that may fail stays with DataFusion, which words its error differently.
        from.widening(to)?;
        Some(ExactExpr::new(value, from).rescale(to)?.expr)
    }

    fn binary(&self, binary: &BinaryExpr, result: &DataType) -> Option<Fused> {
        let operator = match binary.op {
            Operator::Plus => aggregate::Operator::Add,
            Operator::Minus => aggregate::Operator::Subtract,
            Operator::Multiply => aggregate::Operator::Multiply,
            _ => return None,
        };
        let left = self.translate(&binary.left)?;
        let right = self.translate(&binary.right)?;
        let left_type = binary.left.get_type(self.schema).ok()?;
        let right_type = binary.right.get_type(self.schema).ok()?;
        let types = [&left_type, &right_type, result];
        if types == [&DataType::Float64; 3] {
            return Some(Fused::Inexact(operator, Box::new([left, right])));
        }

        let mut left = ExactExpr::new(left, exact_type(&left_type)?);
        let mut right = ExactExpr::new(right, exact_type(&right_type)?);
        if result.is_integer() && types == [result; 3] {
            return left.apply(operator, right, exact_type(result)?);
        }
        if !types
            .iter()
            .all(|data_type| matches!(data_type, DataType::Decimal128(..)))
        {
            return None;
        }
        // Arrow lets a decimal outgrow its precision, and brings the terms of a sum to one scale by
        // itself.
        let result = exact_type(result)?.unbounded();
        if operator != aggregate::Operator::Multiply {
            left = left.rescale(result)?;
            right = right.rescale(result)?;
        }
        left.apply(operator, right, result)
    }
}
