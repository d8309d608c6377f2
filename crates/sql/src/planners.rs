//! Hooks into DataFusion's SQL planner, for what must be settled while types are first worked out.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion::common::{Column, DFSchema, Result, ScalarValue, TableReference, plan_err};
use datafusion::functions::core::expr_fn::get_field;
use datafusion::functions_nested::expr_fn::make_array;
use datafusion::logical_expr::planner::{
    ExprPlanner, PlannedRelation, PlannerResult, RawBinaryExpr, RawFieldAccessExpr,
    RelationPlanner, RelationPlannerContext, RelationPlanning, TypePlanner,
};
use datafusion::logical_expr::{
    Expr, ExprSchemable, GetFieldAccess, LogicalPlan, LogicalPlanBuilder, cast,
};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, SetExpr, TableAlias, TableFactor};

use crate::bind::{alias_of, bare_values, spelling};
use crate::message::{closest, unknown};
use crate::rules::{Operands, decimal_literal_as_float};

#[derive(Debug)]
pub(crate) struct Expressions;

impl ExprPlanner for Expressions {
    fn plan_binary_op(
        &self,
        mut expr: RawBinaryExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawBinaryExpr>> {
        // A column of a USING join has no type yet. The analyzer sees to those.
        if expr.op == BinaryOperator::Divide
            && let Ok(operands) = Operands::new([&mut expr.left, &mut expr.right], schema)
        {
            operands.in_floating_point();
        }
        // The right side is the short one in a long sum, and rules out most.
        if matches!(expr.op, BinaryOperator::Plus | BinaryOperator::Minus)
            && expr
                .right
                .get_type(schema)
                .is_ok_and(|data_type| data_type.is_temporal())
        {
            keep_time_of_day(&mut expr.left, &expr.right, schema);
            keep_time_of_day(&mut expr.right, &expr.left, schema);
        }
        Ok(PlannerResult::Original(expr))
    }

    /// An array of numbers with decimal points is a vector, so it holds doubles.
    fn plan_array_literal(
        &self,
        items: Vec<Expr>,
        _: &DFSchema,
    ) -> Result<PlannerResult<Vec<Expr>>> {
        let as_double =
            |item: Expr| decimal_literal_as_float(&item, &DataType::Float64).unwrap_or(item);
        Ok(PlannerResult::Planned(make_array(
            items.into_iter().map(as_double).collect(),
        )))
    }

    fn plan_field_access(
        &self,
        mut access: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        if let GetFieldAccess::NamedStructField {
            name: ScalarValue::Utf8(Some(name)),
        } = &mut access.field_access
            && let Ok(parent) = access.expr.get_type(schema)
            && let Some(field) = struct_field(&parent, name)?
        {
            name.clone_from(field.name());
        }
        Ok(PlannerResult::Original(access))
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
            let field = struct_field(data_type, name)?;
            expr = get_field(expr, field.map_or(name, Field::name).as_str());
            data_type = field.map_or(&DataType::Null, Field::data_type);
        }
        Ok(PlannerResult::Planned(expr))
    }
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

#[derive(Debug)]
pub(crate) struct Relations;

impl RelationPlanner for Relations {
    fn plan_relation(
        &self,
        mut factor: TableFactor,
        context: &mut dyn RelationPlannerContext,
    ) -> Result<RelationPlanning> {
        let (plan, alias) = if let Some(alias) =
            alias_of(&mut factor).and_then(|a| a.take_if(|a| !a.columns.is_empty()))
        {
            let plan = rename_columns(context.plan(factor)?, &alias)?;
            (
                plan,
                Some(TableAlias {
                    columns: Vec::new(),
                    ..alias
                }),
            )
        } else if let TableFactor::Derived {
            subquery, alias, ..
        } = &mut factor
            && bare_values(subquery)
            && let SetExpr::Values(values) = subquery.body.as_mut()
        {
            (plan_values(values, context)?, alias.take())
        } else {
            return Ok(RelationPlanning::Original(Box::new(factor)));
        };
        Ok(RelationPlanning::Planned(Box::new(PlannedRelation::new(
            plan, alias,
        ))))
    }
}

/// DataFusion's own renaming folds the old names to lower case, and then fails to find them.
fn rename_columns(plan: LogicalPlan, alias: &TableAlias) -> Result<LogicalPlan> {
    let columns = plan.schema().columns();
    if alias.columns.len() > columns.len() {
        let (name, names) = (&alias.name.value, alias.columns.len());
        return plan_err!(
            "\"{name}\" has {} columns, but {names} names were given for them",
            columns.len()
        );
    }
    let renamed = columns.into_iter().enumerate().map(|(position, column)| {
        match alias.columns.get(position) {
            Some(new) => Expr::Column(column).alias(&new.name.value),
            None => Expr::Column(column),
        }
    });
    LogicalPlanBuilder::from(plan).project(renamed)?.build()
}

/// DataFusion would turn a column's floats into decimals if one row held a decimal.
fn plan_values(
    values: &mut ast::Values,
    context: &mut dyn RelationPlannerContext,
) -> Result<LogicalPlan> {
    let schema = DFSchema::empty();
    let mut rows = Vec::with_capacity(values.rows.len());
    for row in values.rows.drain(..) {
        rows.push(
            row.content
                .into_iter()
                .map(|cell| context.sql_to_expr(cell, &schema))
                .collect::<Result<Vec<_>>>()?,
        );
    }
    for column in 0..rows.first().map_or(0, Vec::len) {
        Operands::new(
            rows.iter_mut().filter_map(|row| row.get_mut(column)),
            &schema,
        )?
        .unify(context.context_provider().options());
    }
    LogicalPlanBuilder::values(rows)?.build()
}

/// DuckDB's names for types that DataFusion spells otherwise.
#[derive(Debug)]
pub(crate) struct Types;

impl TypePlanner for Types {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        let data_type = match sql_type {
            ast::DataType::UTinyInt => DataType::UInt8,
            ast::DataType::USmallInt => DataType::UInt16,
            ast::DataType::Custom(name, _) if name.to_string().eq_ignore_ascii_case("uinteger") => {
                DataType::UInt32
            }
            ast::DataType::UBigInt => DataType::UInt64,
            ast::DataType::Blob(None) => DataType::Binary,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}
