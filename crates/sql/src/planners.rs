//! Hooks into DataFusion's SQL planner, for what must be settled while types are first worked out.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{
    Column, DFSchema, Result, ScalarValue, TableReference, not_impl_err, plan_err,
};
use datafusion::functions::expr_fn::contains;
use datafusion::functions_nested::expr_fn::{array_element, array_has, make_array};
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr, TypePlanner,
};
use datafusion::logical_expr::{Expr, ExprSchemable, GetFieldAccess, cast, lit};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, ExactNumberInfo};

use crate::bind::spelling;
use crate::functions::{
    DIVIDE_INTERVAL, MULTIPLY_INTERVAL, TEXT_SLICE, date_part, field, json_field,
    plan_json_operator,
};
use crate::message::{closest, unknown};
use crate::rules::{Operands, decimal_literal_as_float, decode_if};
use crate::syntax::Marker;
use crate::vectors;

#[derive(Debug)]
pub(crate) struct Expressions;

impl ExprPlanner for Expressions {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        decode_dictionaries(&mut expr, schema);
        if let Some(distance) = vectors::plan_operator(&expr, schema)? {
            return Ok(PlannerResult::Planned(distance));
        }
        if let Some(call) = plan_by_types(&expr, schema) {
            return Ok(PlannerResult::Planned(call));
        }
        if let Some(extraction) = plan_json_operator(&expr) {
            return Ok(PlannerResult::Planned(extraction));
        }
        // An alias that ORDER BY uses may have no type yet. The analyzer handles that case later.
        if expr.op == BinaryOperator::Divide
            && let Ok(operands) = Operands::new([&mut expr.left, &mut expr.right], schema)
        {
            operands.in_floating_point();
        }
        // Test the right operand first: it is the short one in a long sum, and rules out most
        // cases.
        if matches!(expr.op, BinaryOperator::Plus | BinaryOperator::Minus)
            && expr
                .right
                .get_type(schema)
                .is_ok_and(|data_type| data_type.is_temporal())
        {
            if let Some(moved) = move_time(&expr, schema) {
                return Ok(PlannerResult::Planned(moved));
            }
            keep_time_of_day(&mut expr.left, &expr.right, schema);
            keep_time_of_day(&mut expr.right, &expr.left, schema);
        }
        Ok(PlannerResult::Original(expr))
    }

    fn plan_extract(&self, args: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        Ok(PlannerResult::Planned(date_part(args)))
    }

    /// An array of numbers with decimal points is a vector, so it holds doubles.
    fn plan_array_literal(
        &self,
        items: Vec<Expr>,
        _: &DFSchema,
    ) -> Result<PlannerResult<Vec<Expr>>> {
        if let Some(texts) = literal_texts(&items) {
            return Ok(PlannerResult::Planned(texts));
        }
        let as_double =
            |item: Expr| decimal_literal_as_float(&item, &DataType::Float64).unwrap_or(item);
        Ok(PlannerResult::Planned(make_array(
            items.into_iter().map(as_double).collect(),
        )))
    }

    fn plan_field_access(
        &self,
        access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        // DataFusion would turn `array_agg(DISTINCT x)[2]` into an `nth_value` that ignores the
        // DISTINCT.
        if let (Expr::AggregateFunction(_), GetFieldAccess::ListIndex { key }) =
            (&access.expr, &access.field_access)
        {
            return Ok(PlannerResult::Planned(array_element(
                access.expr,
                key.as_ref().clone(),
            )));
        }
        if let Some(part) = plan_subscript(&access, schema)? {
            return Ok(PlannerResult::Planned(part));
        }
        let GetFieldAccess::NamedStructField {
            name: ScalarValue::Utf8(Some(name)),
        } = &access.field_access
        else {
            return Ok(PlannerResult::Original(access));
        };
        let parent = access.expr.get_type(schema).unwrap_or(DataType::Null);
        let name = struct_field(&parent, name)?.map_or(name, Field::name);
        Ok(PlannerResult::Planned(field(access.expr, name)))
    }

    fn plan_compound_identifier(
        &self,
        column: &Field,
        qualifier: Option<&TableReference>,
        path: &[String],
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let mut expr = Expr::Column(Column::new(qualifier.cloned(), column.name()));
        let mut data_type = column.data_type();
        for name in path {
            let child = struct_field(data_type, name)?;
            expr = field(expr, child.map_or(name, Field::name).as_str());
            data_type = child.map_or(&DataType::Null, Field::data_type);
        }
        Ok(PlannerResult::Planned(expr))
    }
}

/// `contains(whole, part)` as an operator, which unlike a function is planned with its types.
pub(crate) const CONTAINS: &str = "CONTAINS";

/// The call that an operator stands for with the types of these operands, if any.
fn plan_by_types(
    RawBinaryExpr { op, left, right }: &RawBinaryExpr,
    schema: &DFSchema,
) -> Option<Expr> {
    let is = |operand: &Expr, test: fn(&DataType) -> bool| {
        operand.get_type(schema).is_ok_and(|found| test(&found))
    };
    let is_interval =
        |found: &DataType| matches!(found, DataType::Interval(_) | DataType::Duration(_));
    let is_number = |found: &DataType| found.is_numeric() || found.is_null();
    // A chain of operators leans left, so the right operand's type is the quick one to find.
    let scales = || is(right, is_number) && is(left, is_interval);
    let operands = || vec![left.clone(), right.clone()];
    Some(match op {
        BinaryOperator::Custom(name) if name == CONTAINS => match is(left, DataType::is_list) {
            true => array_has(left.clone(), right.clone()),
            false => contains(left.clone(), right.clone()),
        },
        BinaryOperator::Multiply if is(right, is_interval) && is(left, is_number) => {
            MULTIPLY_INTERVAL.call(vec![right.clone(), left.clone()])
        }
        BinaryOperator::Multiply if scales() => MULTIPLY_INTERVAL.call(operands()),
        BinaryOperator::Divide if scales() => DIVIDE_INTERVAL.call(operands()),
        _ => return None,
    })
}

/// DataFusion refuses most operators on dictionaries as soon as it plans them.
fn decode_dictionaries(RawBinaryExpr { op, left, right }: &mut RawBinaryExpr, schema: &DFSchema) {
    use BinaryOperator::{Eq, Gt, GtEq, Lt, LtEq, NotEq, StringConcat};
    let test: fn(&DataType) -> bool = match op {
        Eq | NotEq | Lt | LtEq | Gt | GtEq => return,
        StringConcat => |_| true,
        _ => |values| !values.is_string(),
    };
    decode_if(left, schema, test);
    decode_if(right, schema, test);
}

/// A subscript or a slice of a text, or a subscript of an alias that has no type yet.
fn plan_subscript(access: &RawFieldAccessExpr, schema: &DFSchema) -> Result<Option<Expr>> {
    let whole = || access.expr.clone();
    let is_text = match (&access.field_access, access.expr.get_type(schema)) {
        (GetFieldAccess::NamedStructField { .. }, _) => return Ok(None),
        (GetFieldAccess::ListIndex { key }, Err(_)) => {
            return Ok(Some(array_element(whole(), *key.clone())));
        }
        (_, Ok(DataType::Dictionary(_, values))) => values.is_string(),
        (_, other) => other.is_ok_and(|found| found.is_string()),
    };
    let (first, last) = match &access.field_access {
        GetFieldAccess::ListIndex { key } if is_text => (key, key),
        GetFieldAccess::ListRange {
            start,
            stop,
            stride,
        } if is_text && **stride == lit(1_i64) => (start, stop),
        _ if is_text => return not_impl_err!("a slice of a text with a step"),
        _ => return Ok(None),
    };
    Ok(Some(TEXT_SLICE.call(vec![
        whole(),
        *first.clone(),
        *last.clone(),
    ])))
}

/// A list of quoted texts as one literal. Only a literal can decide the type of a call, as the
/// names of a struct's fields do in `regexp_extract`.
fn literal_texts(items: &[Expr]) -> Option<Expr> {
    let text = |item: &Expr| match item.as_literal()? {
        text @ ScalarValue::Utf8(Some(_)) => Some(text.clone()),
        _ => None,
    };
    let texts: Vec<_> = items.iter().map(text).collect::<Option<_>>()?;
    let list = ScalarValue::new_list_nullable(&texts, &texts.first()?.data_type());
    Some(Expr::Literal(ScalarValue::List(list), None))
}

/// A time of day that moves by an interval wraps around midnight. DataFusion would give an
/// interval.
fn move_time(RawBinaryExpr { op, left, right }: &RawBinaryExpr, schema: &DFSchema) -> Option<Expr> {
    use DataType::{Int64, Interval, Time32, Time64, Timestamp};
    let (time, step) = match (left.get_type(schema).ok()?, right.get_type(schema).ok()?) {
        (Time32(_) | Time64(_), Interval(_)) => (left.clone(), right.clone()),
        (Interval(_), Time32(_) | Time64(_)) if *op == BinaryOperator::Plus => {
            (right.clone(), left.clone())
        }
        _ => return None,
    };
    let nanoseconds = cast(cast(time, Time64(TimeUnit::Nanosecond)), Int64);
    let on_first_day = cast(nanoseconds, Timestamp(TimeUnit::Nanosecond, None));
    let moved = if *op == BinaryOperator::Plus {
        on_first_day + step
    } else {
        on_first_day - step
    };
    Some(cast(moved, Time64(TimeUnit::Nanosecond)))
}

/// A date that moves by what may not be whole days becomes a timestamp. Arrow would drop the hours.
fn keep_time_of_day(date: &mut Expr, step: &Expr, schema: &DFSchema) {
    let whole_days = matches!(step, Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(step)), _) if step.nanoseconds == 0);
    if !whole_days
        && matches!(
            step.get_type(schema),
            Ok(DataType::Interval(_) | DataType::Duration(_))
        )
        && matches!(
            date.get_type(schema),
            Ok(DataType::Date32 | DataType::Date64)
        )
    {
        *date = cast(
            std::mem::take(date),
            DataType::Timestamp(TimeUnit::Microsecond, None),
        );
    }
}

/// The field that `name` means, or `None` if the parent is not a struct.
fn struct_field<'a>(parent: &'a DataType, name: &str) -> Result<Option<&'a Field>> {
    let DataType::Struct(fields) = parent else {
        return Ok(None);
    };
    let names = || fields.iter().map(|field| field.name().as_str());
    match spelling(name, names())?.and_then(|name| fields.find(name)) {
        Some((_, field)) => Ok(Some(field)),
        None => plan_err!("{}", unknown("struct field", name, closest(name, names()))),
    }
}

/// DuckDB's names for types that DataFusion spells otherwise.
#[derive(Debug)]
pub(crate) struct Types;

impl TypePlanner for Types {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        let data_type = match sql_type {
            ast::DataType::Custom(name, _)
                if name.0[0]
                    .as_ident()
                    .is_some_and(|name| Marker::JSON.is(name)) =>
            {
                return Ok(Some(Arc::new(json_field(""))));
            }
            ast::DataType::Datetime(None) => DataType::Timestamp(TimeUnit::Nanosecond, None),
            ast::DataType::UTinyInt => DataType::UInt8,
            ast::DataType::USmallInt => DataType::UInt16,
            ast::DataType::Custom(name, _) => match name.to_string().to_lowercase().as_str() {
                "uinteger" => DataType::UInt32,
                "int1" => DataType::Int8,
                "short" => DataType::Int16,
                "long" => DataType::Int64,
                "timestamp_s" => DataType::Timestamp(TimeUnit::Second, None),
                "timestamp_ms" => DataType::Timestamp(TimeUnit::Millisecond, None),
                "timestamp_us" => DataType::Timestamp(TimeUnit::Microsecond, None),
                "timestamp_ns" => DataType::Timestamp(TimeUnit::Nanosecond, None),
                _ => return Ok(None),
            },
            ast::DataType::Int16 => DataType::Int16,
            ast::DataType::Int32 => DataType::Int32,
            ast::DataType::Int64 => DataType::Int64,
            ast::DataType::HugeInt => DataType::Decimal128(38, 0),
            ast::DataType::UBigInt => DataType::UInt64,
            // The precision is in bits, and a 32-bit float has 24.
            ast::DataType::Float(ExactNumberInfo::Precision(25..)) => DataType::Float64,
            ast::DataType::Blob(None) => DataType::Binary,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}
