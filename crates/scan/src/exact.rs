//! Casts and arithmetic on integers and decimals, as the scan's expressions. Every host's
//! translator builds on these.
//!
//! A decimal is computed as its unscaled integer: 12.50 at a scale of 2 is 1250. An integer has a
//! scale of 0.

use crate::Order;
use crate::aggregate::{Expr, Operator};

/// An integer or decimal type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ExactType {
    /// The least and the greatest unscaled value.
    range: (i128, i128),
    scale: u8,
}

impl ExactType {
    pub fn integer(order: Order) -> Self {
        Self {
            range: order.limits(),
            scale: 0,
        }
    }

    /// `None` if so many digits do not fit in 128 bits.
    pub fn decimal(precision: u8, scale: u8) -> Option<Self> {
        let greatest = 10_i128.checked_pow(precision.into())? - 1;
        Some(Self {
            range: (-greatest, greatest),
            scale,
        })
    }

    /// The same scale with all the room of 128 bits, for a host that does not hold a result to its
    /// precision.
    pub fn unbounded(self) -> Self {
        Self {
            range: (i128::MIN, i128::MAX),
            ..self
        }
    }

    /// The number of digits after the point.
    pub fn scale(self) -> u8 {
        self.scale
    }

    pub fn contains(self, unscaled: i128) -> bool {
        (self.range.0..=self.range.1).contains(&unscaled)
    }

    /// What a cast multiplies unscaled values by, if it can neither fail nor round.
    pub fn widening(self, to: Self) -> Option<i128> {
        let factor = self.factor(to)?;
        let least = self.range.0.checked_mul(factor)?;
        let greatest = self.range.1.checked_mul(factor)?;
        (to.contains(least) && to.contains(greatest)).then_some(factor)
    }

    /// What a cast multiplies unscaled values by, unless it rounds.
    fn factor(self, to: Self) -> Option<i128> {
        let added_digits = to.scale.checked_sub(self.scale)?;
        10_i128.checked_pow(added_digits.into())
    }
}

/// An expression that gives the unscaled values of an exact type.
#[derive(Clone, Debug, PartialEq)]
pub struct ExactExpr {
    pub expr: Expr,
    pub exact_type: ExactType,
}

impl ExactExpr {
    pub fn new(expr: Expr, exact_type: ExactType) -> Self {
        Self { expr, exact_type }
    }

    /// A cast that overflows on any value outside the new type. `None` if it would round.
    pub fn checked_cast(self, to: ExactType) -> Option<Self> {
        if self.exact_type.widening(to) == Some(1) {
            return Some(Self::new(self.expr, to));
        }
        let factor = self.exact_type.factor(to)?;
        Some(self.multiplied(factor, to))
    }

    /// A cast to a type that has at least the range of this one, done at once for a constant.
    ///
    /// `None` if it would round, or if the constant does not fit.
    pub fn rescale(self, to: ExactType) -> Option<Self> {
        let factor = self.exact_type.factor(to)?;
        match self.expr {
            _ if factor == 1 => Some(Self::new(self.expr, to)),
            Expr::Integer(constant) => {
                let rescaled = constant
                    .checked_mul(factor)
                    .filter(|&rescaled| to.contains(rescaled))?;
                Some(Self::new(Expr::Integer(rescaled), to))
            }
            _ => Some(self.multiplied(factor, to)),
        }
    }

    /// `self operator right`, which overflows outside the type of the result.
    ///
    /// `None` unless the scales line up: a sum's terms must have the result's scale, and the scales
    /// of a product's factors must add up to it.
    pub fn apply(self, operator: Operator, right: Self, result: ExactType) -> Option<Expr> {
        let scales = [self.exact_type.scale, right.exact_type.scale];
        let scales_line_up = match operator {
            Operator::Multiply => scales[0].checked_add(scales[1]) == Some(result.scale),
            Operator::Add | Operator::Subtract => scales == [result.scale; 2],
        };
        scales_line_up
            .then(|| Expr::Exact(operator, Box::new([self.expr, right.expr]), result.range))
    }

    fn multiplied(self, factor: i128, to: ExactType) -> Self {
        let operands = Box::new([self.expr, Expr::Integer(factor)]);
        Self::new(Expr::Exact(Operator::Multiply, operands, to.range), to)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decimal(precision: u8, scale: u8) -> ExactType {
        ExactType::decimal(precision, scale).unwrap()
    }

    fn column(exact_type: ExactType) -> ExactExpr {
        ExactExpr::new(Expr::Column(0), exact_type)
    }

    fn column_times(factor: i128, greatest: i128) -> Expr {
        let operands = Box::new([Expr::Column(0), Expr::Integer(factor)]);
        Expr::Exact(Operator::Multiply, operands, (-greatest, greatest))
    }

    #[test]
    fn a_decimal_has_at_most_38_digits() {
        assert!(decimal(38, 0).contains(1 - 10_i128.pow(38)));
        assert!(!decimal(38, 0).contains(10_i128.pow(38)));
        assert_eq!(ExactType::decimal(39, 0), None);
    }

    #[test]
    fn a_widening_neither_fails_nor_rounds() {
        let int = ExactType::integer(Order::Signed(4));
        assert_eq!(int.widening(decimal(12, 2)), Some(100));
        assert_eq!(int.widening(decimal(11, 2)), None);
        assert_eq!(int.widening(ExactType::integer(Order::Unsigned(8))), None);
        assert_eq!(decimal(5, 2).widening(decimal(5, 2)), Some(1));
        assert_eq!(decimal(5, 2).widening(decimal(38, 1)), None);
        assert_eq!(decimal(38, 0).widening(decimal(38, 38)), None);
    }

    #[test]
    fn a_checked_cast_checks_whatever_may_not_fit() {
        let cast = |to| Some(column(decimal(4, 1)).checked_cast(to)?.expr);
        assert_eq!(cast(decimal(5, 1)), Some(Expr::Column(0)));
        assert_eq!(cast(decimal(3, 1)), Some(column_times(1, 999)));
        assert_eq!(cast(decimal(4, 3)), Some(column_times(100, 9999)));
        assert_eq!(cast(decimal(9, 0)), None);
    }

    #[test]
    fn rescaling_folds_constants() {
        let rescale = |expr, to| Some(ExactExpr::new(expr, decimal(2, 0)).rescale(to)?.expr);
        assert_eq!(
            rescale(Expr::Column(0), decimal(4, 0)),
            Some(Expr::Column(0))
        );
        assert_eq!(
            rescale(Expr::Column(0), decimal(4, 2)),
            Some(column_times(100, 9999))
        );
        assert_eq!(
            rescale(Expr::Integer(-7), decimal(4, 2)),
            Some(Expr::Integer(-700))
        );
        assert_eq!(
            rescale(Expr::Integer(99), decimal(38, 38).unbounded()),
            None
        );
    }

    #[test]
    fn arithmetic_needs_scales_that_line_up() {
        let is_translated = |operator, [left, right, result]: [u8; 3]| {
            column(decimal(9, left))
                .apply(operator, column(decimal(9, right)), decimal(18, result))
                .is_some()
        };
        assert!(is_translated(Operator::Add, [2, 2, 2]));
        assert!(!is_translated(Operator::Subtract, [2, 1, 2]));
        assert!(is_translated(Operator::Multiply, [2, 1, 3]));
        assert!(!is_translated(Operator::Multiply, [2, 2, 2]));
    }
}
