//! Expressions and their operators. What a call may have depends on its function, which is the
//! binder's to check.

use datafusion::common::{Result, not_impl_err};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, Array, BinaryOperator, CeilFloorKind, DateTimeField, Expr, Function,
    FunctionArgumentClause, FunctionArgumentList, FunctionArguments, Interval, Subscript,
    TypedString, UnaryOperator, Value, WindowSpec, WindowType,
};

use super::queries::sort_keys;
use super::refuse;

pub(super) fn expression(expr: &Expr) -> Result<()> {
    use Expr::*;
    match expr {
        Identifier(_)
        | CompoundIdentifier(_)
        | Nested(_)
        | Subquery(_)
        | Tuple(_)
        | Dictionary(_)
        | Map(_) => Ok(()),
        IsFalse(_) | IsNotFalse(_) | IsTrue(_) | IsNotTrue(_) | IsUnknown(_) | IsNotUnknown(_) => {
            Ok(())
        }
        IsNull(_) | IsNotNull(_) | IsDistinctFrom(_, _) | IsNotDistinctFrom(_, _) => Ok(()),
        GroupingSets(_) | Cube(_) | Rollup(_) => Ok(()),
        InList {
            expr: _,
            list: _,
            negated: _,
        }
        | Between {
            expr: _,
            negated: _,
            low: _,
            high: _,
        }
        | Exists {
            subquery: _,
            negated: _,
        }
        | Case {
            case_token: _,
            end_token: _,
            operand: _,
            conditions: _,
            else_result: _,
        }
        | AtTimeZone {
            timestamp: _,
            time_zone: _,
        }
        | Extract {
            field: _,
            syntax: _,
            expr: _,
        }
        | Position { expr: _, r#in: _ }
        | Overlay {
            expr: _,
            overlay_what: _,
            overlay_from: _,
            overlay_for: _,
        }
        | Named { expr: _, name: _ }
        | Array(self::Array { elem: _, named: _ })
        | TypedString(self::TypedString {
            data_type: _,
            value: _,
            uses_odbc_syntax: _,
        }) => Ok(()),
        InSubquery {
            expr: _,
            subquery: _,
            negated: _,
        } => Ok(()),
        Value(literal) => value(&literal.value),
        Function(function) => call(function),
        CompoundFieldAccess {
            root: _,
            access_chain,
        } => access_chain.iter().try_for_each(access),
        BinaryOp {
            left: _,
            op,
            right: _,
        } => binary_operator(op),
        AnyOp {
            left: _,
            compare_op,
            right: _,
            is_some: _,
        }
        | AllOp {
            left: _,
            compare_op,
            right: _,
        } => {
            use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
            match compare_op {
                Eq | NotEq | Lt | LtEq | Gt | GtEq => Ok(()),
                other => not_impl_err!("{other} before ANY or ALL"),
            }
        }
        // The parser negates the power, where DuckDB and PostgreSQL negate its base.
        UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } if matches!(
            **expr,
            BinaryOp {
                op: BinaryOperator::BitwiseXor,
                ..
            }
        ) =>
        {
            not_impl_err!("-a ^ b; write (-a) ^ b or -(a ^ b)")
        }
        UnaryOp { op, expr: _ } => match op {
            UnaryOperator::Plus | UnaryOperator::Minus | UnaryOperator::Not => Ok(()),
            other => not_impl_err!("the operator {other}"),
        },
        Like {
            negated: _,
            any,
            expr: _,
            pattern: _,
            escape_char: _,
        }
        | ILike {
            negated: _,
            any,
            expr: _,
            pattern: _,
            escape_char: _,
        } => refuse([(*any, "LIKE ANY")]),
        Cast {
            kind: _,
            expr: _,
            data_type: _,
            array,
            format,
        } => refuse([
            (*array, "CAST to a type and ARRAY; write type[]"),
            (format.is_some(), "CAST with FORMAT"),
        ]),
        Ceil { expr: _, field } | Floor { expr: _, field } => refuse([(
            *field != CeilFloorKind::DateTimeField(DateTimeField::NoDateTime),
            "ceil or floor with a second argument; use round or date_trunc",
        )]),
        Substring {
            expr: _,
            substring_from,
            substring_for,
            special: _,
            shorthand: _,
        } => refuse([(
            substring_from.is_none() && substring_for.is_none(),
            "substring with no start and no length",
        )]),
        Trim {
            trim_where: _,
            trim_what: _,
            expr: _,
            trim_characters,
        } => {
            let has_several = trim_characters
                .as_ref()
                .is_some_and(|arguments| arguments.len() > 1);
            refuse([(has_several, "trim with more than two arguments")])
        }
        Struct { values: _, fields } => {
            refuse([(!fields.is_empty(), "STRUCT<...>(...); use CAST")])
        }
        Interval(interval) => interval_literal(interval),
        SimilarTo {
            negated: _,
            expr: _,
            pattern,
            escape_char,
        } => refuse([
            (escape_char.is_some(), "SIMILAR TO with ESCAPE"),
            (
                has_bare_percent(pattern),
                "% in SIMILAR TO, which takes a regular expression; write .* or [%]",
            ),
        ]),
        RLike { .. } => not_impl_err!("RLIKE and REGEXP; use ~"),
        JsonAccess { .. } => not_impl_err!("a path after a colon"),
        IsNormalized { .. } => not_impl_err!("IS NORMALIZED"),
        InUnnest { .. } => not_impl_err!("IN UNNEST; write = ANY (list)"),
        Convert { .. } => not_impl_err!("CONVERT; use CAST"),
        Collate { .. } => not_impl_err!("COLLATE"),
        Prefixed { .. } => not_impl_err!("a character set before a text"),
        MatchAgainst { .. } => not_impl_err!("MATCH ... AGAINST"),
        Wildcard(_) | QualifiedWildcard(_, _) => not_impl_err!("* inside an expression"),
        OuterJoin(_) => not_impl_err!("(+); write LEFT JOIN"),
        Prior(_) => not_impl_err!("PRIOR"),
        Lambda(_) => Ok(()),
        MemberOf(_) => not_impl_err!("MEMBER OF; use array_has"),
    }
}

/// Whether a pattern has a `%` that is a wildcard in PostgreSQL, and plain text in DuckDB.
fn has_bare_percent(pattern: &Expr) -> bool {
    let Expr::Value(pattern) = pattern else {
        return false;
    };
    let text = pattern.to_string();
    text.match_indices('%')
        .any(|(at, _)| !text[..at].ends_with(['[', '\\']))
}

/// An operator that is not listed is refused, and so is any that the parser gains.
fn binary_operator(operator: &BinaryOperator) -> Result<()> {
    use BinaryOperator::*;
    match operator {
        Plus | Minus | Multiply | Divide | Modulo | StringConcat | And | Or => Ok(()),
        Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship | AtArrow | ArrowAt => Ok(()),
        Xor | BitwiseOr | BitwiseAnd | PGBitwiseXor | PGBitwiseShiftLeft | PGBitwiseShiftRight => {
            Ok(())
        }
        PGRegexMatch | PGRegexIMatch | PGRegexNotMatch | PGRegexNotIMatch => Ok(()),
        PGLikeMatch | PGILikeMatch | PGNotLikeMatch | PGNotILikeMatch => Ok(()),
        Custom(operator) if crate::vectors::OPERATORS.contains(&operator.as_str()) => Ok(()),
        Custom(operator) if operator == crate::syntax::GLOB => Ok(()),
        BitwiseXor | DuckIntegerDivide | PGOverlap | PGStartsWith => Ok(()),
        Arrow | LongArrow => Ok(()),
        other => not_impl_err!("the operator {other}"),
    }
}

fn value(value: &Value) -> Result<()> {
    use Value::*;
    match value {
        Number(_, _) | Boolean(_) | Null | Placeholder(_) | HexStringLiteral(_) => Ok(()),
        SingleQuotedString(_) | DoubleQuotedString(_) | DollarQuotedString(_) => Ok(()),
        EscapedStringLiteral(_) | UnicodeStringLiteral(_) | NationalStringLiteral(_) => Ok(()),
        other => not_impl_err!("the prefix or the quotes of {other}"),
    }
}

fn interval_literal(interval: &Interval) -> Result<()> {
    let Interval {
        value,
        leading_field,
        leading_precision,
        last_field,
        fractional_seconds_precision,
    } = interval;
    let mut amount = value.as_ref();
    while let Expr::UnaryOp { op: _, expr } = amount {
        amount = expr;
    }
    refuse([
        (
            leading_precision.is_some() || fractional_seconds_precision.is_some(),
            "an INTERVAL with a precision",
        ),
        (last_field.is_some(), "an INTERVAL from one unit TO another"),
        (
            !matches!(amount, Expr::Value(_)) && leading_field.is_none(),
            "an INTERVAL whose amount is computed and has no unit",
        ),
    ])
}

fn access(step: &AccessExpr) -> Result<()> {
    match step {
        AccessExpr::Dot(Expr::Identifier(_) | Expr::Value(_) | Expr::Function(_)) => Ok(()),
        AccessExpr::Dot(_) => not_impl_err!("this after a dot"),
        AccessExpr::Subscript(Subscript::Index { index: _ }) => Ok(()),
        AccessExpr::Subscript(Subscript::Slice {
            lower_bound,
            upper_bound,
            stride,
        }) => refuse([(
            stride.is_some() && (lower_bound.is_none() || upper_bound.is_none()),
            "a slice with a step but without both its ends",
        )]),
    }
}

fn call(function: &Function) -> Result<()> {
    let Function {
        name,
        uses_odbc_syntax: _,
        parameters,
        args,
        filter: _,
        null_treatment: _,
        over,
        within_group,
    } = function;
    if *parameters != FunctionArguments::None {
        return not_impl_err!("a second list of arguments for {name}");
    }
    sort_keys(within_group)?;
    match over {
        Some(WindowType::WindowSpec(WindowSpec {
            window_name: _,
            partition_by: _,
            order_by,
            window_frame: _,
        })) => {
            sort_keys(order_by)?;
        }
        Some(WindowType::NamedWindow(_)) | None => {}
    }
    match args {
        FunctionArguments::None => Ok(()),
        // The parser takes a bare query only for ARRAY.
        FunctionArguments::Subquery(_) => Ok(()),
        FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: _,
            args: _,
            clauses,
        }) => clauses.iter().try_for_each(argument_clause),
    }
}

fn argument_clause(clause: &FunctionArgumentClause) -> Result<()> {
    use FunctionArgumentClause::*;
    match clause {
        IgnoreOrRespectNulls(_) => Ok(()),
        OrderBy(keys) => sort_keys(keys),
        Limit(_)
        | OnOverflow(_)
        | Having(_)
        | Separator(_)
        | JsonNullClause(_)
        | JsonReturningClause(_) => {
            not_impl_err!("{clause} among a function's arguments")
        }
    }
}
